//! The commits of an item or of discarded work, and the files in them. Nothing here needs its worktree.

use std::path::Path;

use super::{
    item::IsolatedWorktree,
    own::{base, range::Range},
};
use crate::{
    call::Call,
    error::{Result, error},
    fs::{RepoPath, paths},
    git::StoredCommit,
    tree::{discarded, folder},
};

/// Which side of the item's diff.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Head,
    Base,
}

impl Side {
    pub fn named(name: Option<&str>) -> Result<Self> {
        match name {
            None | Some("head") => Ok(Self::Head),
            Some("base") => Ok(Self::Base),
            Some(other) => Err(error!(InvalidArgument, "at must be 'head' or 'base', but got {other:?}")),
        }
    }
}

impl IsolatedWorktree {
    /// Its own that have not landed, newest first.
    pub fn commits(&self) -> Result<Vec<StoredCommit>> {
        let Some((root, tip)) = self.root_and_tip()? else { return Ok(Vec::new()) };
        let ids = match self.require_own_work(&root, tip)? {
            Some(work) => work.listed()?,
            None => Range::of(&root, tip, &[])?.0.iter().rev().map(|commit| commit.id).collect(),
        };
        root.read_commits(&ids)
    }

    /// A blob as git has it. `None` if no file or link is there.
    pub fn read_file(&self, path: &str, side: Side) -> Result<Option<Vec<u8>>> {
        let full = paths::normalized(&self.folder.join(Path::new(path)));
        let inside = [paths::normalized(&self.folder), self.resolved_folder()]
            .iter()
            .find_map(|top| RepoPath::within(top, &full));
        let path = inside.ok_or_else(|| error!(InvalidArgument, "{path:?} lies outside {}", self.folder.display()))?;
        let Some((root, tip)) = self.root_and_tip()?.filter(|_| !path.is_top()) else { return Ok(None) };
        let commit = match side {
            Side::Head => Some(tip),
            Side::Base => self.require_own_work(&root, tip)?.map(|work| work.start()).transpose()?.flatten(),
        };
        let entry = commit.map(|commit| root.entry_at(commit, &path)).transpose()?.flatten();
        entry.filter(|entry| entry.is_blob()).map(|entry| root.blob(entry.id)).transpose()
    }
}

/// The commits of an entry of discarded work that no branch has. Those that `recover` checks out come first, newest first.
pub fn discarded_commits(root: &Path, id: &str, call: &Call) -> Result<Vec<StoredCommit>> {
    let root = folder::root_around(root, call)?;
    let record = discarded::record_of(&root, id)?;
    let mut known = Vec::from_iter(root.branches()?.into_iter().map(|(_, tip)| tip));
    if let Some(base) = &record.base {
        known.extend(base::upstream(&root, base)?);
    }
    let mut ids = Vec::new();
    for tip in record.head.into_iter().chain(record.other_commits) {
        ids.extend(Range::of(&root, tip, &known)?.0.iter().rev().map(|commit| commit.id));
        known.push(tip);
    }
    root.read_commits(&ids)
}
