//! Checkpoints: a conversation saved in `.codeep/checkpoints`, and optionally the workspace's files.
//!
//! - `conversation` has the folder and its checkpoint files: saving, loading, listing and deleting them.
//! - `capture` takes the workspace's files into a private object store, and compares them.
//! - `restore` brings captured files back.
//! - `prune` deletes old checkpoints, and frees what only they needed.
//! - `backup` keeps all of that in the git folder too, and `repair` carries it over the removal of a worktree.
//! - `unreadable` tells a file that cannot be read from a system that has failed.

mod backup;
mod capture;
mod conversation;
mod prune;
mod repair;
mod restore;
mod unreadable;

pub use capture::{
    create::{DEFAULT_MAX_FILE_BYTES, create_with_files},
    diff::{ChangedFile, Diff, diff},
};
pub use conversation::{
    delete::{IfLocked, delete},
    document::{Conversation, Draft, Header, MOST_BYTES},
    folder::Folder,
    layout::Layout,
    listing::list,
    load::load,
    markdown,
    save::create,
    shared::logs::folder_of as messages_folder,
};
pub use prune::{Limits, prune};
pub use repair::{folders_in, renew_backup, repair_all_in};
pub use restore::run::{Effect, Request, Restored, restore};
