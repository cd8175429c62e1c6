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
    git::{Home, Id, IfDamaged, Repository},
};
pub use target::Kept;

pub struct Incoming<'a> {
    home: &'a Home,
    repository: Repository,
    since: history::Since,
}

impl<'a> Incoming<'a> {
    /// `None` if nothing has come in. `merging` has the commit of an unfinished merge at the checkpoint, and now.
    pub fn since(call: &Call, home: &'a Home, checkpoint: &Summary, merging: [Option<Id>; 2]) -> Result<Option<Self>> {
        // Nothing can be committed in a repository that has no HEAD, so nobody's work is at stake there.
        let Some(repository) = Repository::at(&home.layout.top, call).if_damaged(None)? else { return Ok(None) };
        let Some(head) = repository.head().map(Some).or_keep(None)? else { return Ok(None) };
        let short = checkpoint.git_head.as_deref().and_then(summary::text_of);
        let [then, now] = merging;
        let start = history::Start { short: short.as_deref(), merging: then };
        let since = history::since(&repository, &home.prefix, start, &head, now)?;
        Ok((!since.arrivals.is_empty()).then_some(Self { home, repository, since }))
    }

    /// Changes `then`, the files of the checkpoint, by what has come in. Both inventories must list everything.
    pub fn add_to(
        &self,
        then: &mut Inventory,
        now: &Inventory,
        store: &Store,
        selection: &Selection,
        contents: Contents,
    ) -> Result<Kept> {
        let Self { home: Home { prefix, .. }, repository, since } = self;
        let changes = merge::Merge { repository, prefix, store, then, selection }.run(since)?;
        let is_doubtful = since.arrivals.iter().any(|arrival| arrival.is_doubtful);
        target::Target { repository, prefix, store, now, selection, contents }.apply(then, &changes, is_doubtful)
    }
}
