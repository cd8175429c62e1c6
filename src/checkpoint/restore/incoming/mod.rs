//! The work that has come into the workspace since a checkpoint, which a restore keeps.
//!
//! `history` finds out from HEAD's `moves` what came in, `merge` adds that to the checkpoint's files as a tree of the
//! repository, and `target` turns the result into the files that the restore aims at.

mod history;
mod merge;
mod moves;
mod target;

use crate::{
    call::Call,
    checkpoint::{
        capture::{intake::Contents, inventory::Inventory, selection::Selection, store::Store},
        conversation::summary::{self, Summary},
    },
    error::Result,
    git::{Home, IfDamaged, Repository},
};
pub use target::Kept;

pub struct Incoming<'a> {
    pub call: &'a Call,
    pub home: &'a Home,
    pub store: &'a Store,
    pub now: &'a Inventory,
    pub selection: &'a Selection,
    pub contents: Contents,
}

impl Incoming<'_> {
    /// Changes `then`, the files of the `checkpoint`, by what has come in since.
    pub fn add_to(&self, then: &mut Inventory, checkpoint: &Summary) -> Result<Kept> {
        let Self { call, home, store, now, selection, contents } = *self;
        // Nothing can be committed in a repository that has no HEAD, so nobody's work is at stake there.
        let Some(repository) = &Repository::at(&home.layout.top, call).if_damaged(None)? else {
            return Ok(Kept::default());
        };
        let Some(head) = repository.head().map(Some).or_keep(None)? else { return Ok(Kept::default()) };
        let short = checkpoint.git_head.as_deref().and_then(summary::text_of);
        let start = history::Start { short: short.as_deref(), merging: then.manifest.merging };
        let since = history::since(repository, &home.prefix, start, &head, now.manifest.merging)?;
        let merge = merge::Merge { repository, prefix: &home.prefix, store, then, selection };
        let changes = merge.run(&since)?;
        let is_doubtful = since.arrivals.iter().any(|arrival| arrival.is_doubtful);
        target::Target { repository, prefix: &home.prefix, store, now, selection, contents }.apply(
            then,
            &changes,
            is_doubtful,
        )
    }
}
