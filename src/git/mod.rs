//! Git's verbs, over two routes: in process (`native`), and through the executable (`cli`). Knows nothing of agents.

mod checkout;
mod cli;
mod commit;
mod config;
mod convert;
mod diff;
pub mod failure;
pub mod hex;
mod history;
pub mod ignore;
mod index;
mod layout;
pub mod lfs;
mod lock;
mod maintenance;
mod merge;
mod model;
pub mod names;
mod native;
mod objects;
mod refs;
mod repository;
mod status;
mod temporary;
#[cfg(test)]
pub mod testing;
mod twins;
mod verbs;
mod workspace;

pub use checkout::{
    registry::Registration,
    supplier::{Crlf, FileSupplier, Recipe, Reusable},
};
pub use cli::{GitFailure, Hooks, SCRATCH_EXTENSION, StandIn, Upcoming};
pub use config::{Config, identity::Identities};
pub use convert::{
    eol::is_binary,
    to_disk::{Content, ContentReader, Convert},
};
pub use diff::patch::{FilePair, FileVersion};
pub use failure::IfDamaged;
pub use index::{EntryUpdate, drafts::Drafts, edit::IndexEdit, scope::Scope, verbatim::VerbatimIndex};
pub use layout::{Layout, PrivateFile};
pub use lock::{GitLock, IndexLock, killed::clear_reftable_locks};
pub use merge::options::FastForward;
pub use model::*;
pub use names::BranchName;
pub use objects::tree::{decode as decode_tree, encode as encode_tree};
pub use objects::{
    Objects,
    commit::{StoredCommit, stand_in_commit},
    hash::{HashKind, ObjectHasher, id_of, id_of_body},
    init_libgit2,
    loose::LooseObjects,
    pack_file::{OpenObject, PackFile},
};
pub use repository::Repository;
pub use status::{Conflict, FileStatus, Look, OnDisk, PathStatus, Stage, Status};
pub use temporary::collect_if_abandoned;
pub use twins::respell_as_tracked;
pub use verbs::WriteVerbs;
pub use workspace::{Home, Workspace, describe_workspace, home_of, short_head, tracked_files, verbatim_index};
