//! An item's ways to get its worktree: to create it, to open whatever is there, and to recover discarded work.

use super::{
    create::{self, Request, Start},
    extras::Extras,
};
use crate::{
    error::{Result, fail},
    git::Repository,
    tree::{
        Intent, ItemRecord, LockedFolder, LockedTree,
        discarded::{self, DiscardedEntry},
        folder::FolderState,
        leftovers, own_folders, ownership,
        submodules::{self, IfLost},
    },
    worktree::{item::IsolatedWorktree, own::base},
};

#[derive(Default)]
pub struct Setup {
    /// Any revision, at which a new branch starts.
    pub start_point: Option<String>,
    pub extras: Extras,
}

pub enum Opened {
    Created,
    Adopted,
    Restored,
}

impl Setup {
    /// `None` if the caller has not chosen one.
    fn start(&self, root: &Repository) -> Result<Option<Start<'_>>> {
        let Some(name) = self.start_point.as_deref() else { return Ok(None) };
        match base::commit(root, name)? {
            None => fail!(InvalidArgument, "The startPoint {name:?} names no commit in {}", root.top().display()),
            commit => Ok(Some(Start::NewBranch(commit, name))),
        }
    }
}

impl IsolatedWorktree {
    pub fn create(&self, setup: &Setup) -> Result<()> {
        self.branch()?;
        let locked = self.lock(Intent::Create)?;
        let start = setup.start(&locked.root)?.unwrap_or(Start::NewBranch(locked.root.head()?.commit, "HEAD"));
        create::create(&locked, self.request(start, setup.start_point.is_some(), setup)?)
    }

    pub fn open(&self, setup: &Setup) -> Result<Opened> {
        let branch = self.branch()?;
        let mut locked = self.lock(Intent::Open(branch))?;
        if let Some(tree) = locked.tree() {
            return self.adopt(&locked, tree, setup);
        }
        let existing = locked.root.branch_tip(branch)?;
        let (start, opened) = match existing {
            None => (self.start_point(&locked.root, setup)?, Opened::Created),
            Some(_) => (Start::ExistingBranch, Opened::Restored),
        };
        if let FolderState::Foreign(refusal) = locked.state()?
            && !leftovers::is_all_ignored(&locked.root, &locked.path, start.commit(existing))?
        {
            if locked.relink(branch)? {
                locked.admit(Intent::Open(branch))?;
            }
            return self.adopt(&locked, locked.tree().ok_or(refusal)?, setup);
        }
        create::create(&locked, self.request(start, setup.start_point.is_some(), setup)?).map(|()| opened)
    }

    pub fn recover(&self, id: &str, setup: &Setup) -> Result<()> {
        let branch = self.branch()?;
        let locked = self.lock(Intent::Create)?;
        let Some(entry) = DiscardedEntry::lock(&locked.root, id)?.filter(DiscardedEntry::is_complete) else {
            return Err(discarded::unknown(&locked.root, id));
        };
        let start = match (entry.record.head, locked.root.branch_tip(branch)?) {
            (head, tip @ Some(_)) if head.is_none() || head == tip => Start::ExistingBranch,
            (None, _) => self.start_point(&locked.root, setup)?,
            (head, _) => Start::NewBranch(head, id),
        };
        let request = self.request(start, entry.record.head.is_none() && setup.start_point.is_some(), setup)?;
        create::create(&locked, Request { recovering: Some(entry), ..request })
    }

    fn adopt(&self, locked: &LockedFolder, tree: &LockedTree, setup: &Setup) -> Result<Opened> {
        let branch = self.branch()?;
        discarded::bring_back_the_rest(&locked.root, tree, branch)?;
        Extras::finish(&locked.root, tree)?;
        if setup.extras.submodules {
            tree.call.step("submodules", || submodules::check_out(&locked.root, tree, IfLost::Reject))?;
        }
        // This fails if git cannot use the folder.
        tree.call.step("status", || tree.is_clean())?;
        ownership::record(tree, branch)?;
        ItemRecord::resume(tree, branch, &self.base, None)?;
        own_folders::ignore_around(tree.top()).map(|()| Opened::Adopted)
    }

    fn request<'a>(&'a self, start: Start<'a>, is_fork_chosen: bool, setup: &'a Setup) -> Result<Request<'a>> {
        Ok(Request {
            branch: self.branch()?,
            start,
            base: &self.base,
            is_fork_chosen,
            extras: &setup.extras,
            recovering: None,
        })
    }

    /// By default the base branch, since the root may be on another, whose commits would land with the item's.
    fn start_point<'a>(&'a self, root: &Repository, setup: &'a Setup) -> Result<Start<'a>> {
        if let Some(chosen) = setup.start(root)? {
            return Ok(chosen);
        }
        let base = self.base_commit(root)?;
        Ok(match base {
            Some(_) => Start::NewBranch(base, &self.base),
            None => Start::NewBranch(root.head()?.commit, "HEAD"),
        })
    }
}
