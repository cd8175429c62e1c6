//! Removing and evicting a worktree: what must be on its branch first, what is kept, and whether the branch goes too.

use super::{
    commit::staging,
    item::IsolatedWorktree,
    own::forks,
    spares::{self, Return},
};
use crate::{
    error::Result,
    fault,
    fs::RepoPath,
    git::{BranchName, Id, IfDamaged, Look},
    tree::{
        Intent, ItemRecord, LockedFolder, LockedTree, Removing,
        discarded::{self, Reason, Survey, Work},
        folder, guards,
        nested::{self, Nested},
        own_folders,
    },
};

/// What becomes of the work that exists nowhere else.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unsaved {
    Keep,
    Delete,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Branch {
    Delete,
    Keep,
    /// Keep it, and bring the ignored work back when it is next checked out.
    Evict,
}

impl IsolatedWorktree {
    pub fn remove(&self, unsaved: Unsaved) -> Result<()> {
        if self.is_nowhere()? {
            return Ok(());
        }
        let branch = self.branch()?;
        let locked = &self.lock(Intent::Discard(branch))?;
        let is_base = [branch.to_string(), branch.full_name(), format!("heads/{branch}")].contains(&self.base);
        let fate = if is_base { Branch::Keep } else { Branch::Delete };
        // Without this note, an item that is stacked on this one is merged as git would.
        let _ = forks::note_landed(&locked.root, branch, || self.base_commit(&locked.root));
        Target { locked, branch }.discard(fate, &self.safe_commits(&locked.root)?, unsaved)
    }

    /// Gives the commit that preserves the uncommitted work, if there was any.
    pub fn evict(&self) -> Result<Option<Id>> {
        if self.is_nowhere()? {
            return Ok(None);
        }
        let branch = self.branch()?;
        let locked = &self.lock(Intent::Evict(branch))?;
        let target = Target { locked, branch };
        let nested = target.require_committable()?;
        let preserve = |tree: &LockedTree| discarded::keeping_staged(tree, |_| true, || staging::preserve(tree));
        let preserved = locked.tree().map(preserve).transpose()?.flatten();
        fault::point("work-preserved");
        // A hook, or an agent that is still running, may have written more.
        let survey = target.survey_clean(&nested)?;
        target.remove(Branch::Evict, &self.safe_commits(&locked.root)?, Some(survey))?;
        ItemRecord::update(&locked.root, branch, |record| record.is_evicted = true);
        Ok(preserved)
    }

    /// Whether there is no folder, and can be no branch.
    fn is_nowhere(&self) -> Result<bool> {
        Ok(self.root_and_branch()?.is_none() && folder::is_vacant(&self.resolved_folder())?)
    }
}

/// An item's folder, which has been locked to be removed.
pub struct Target<'a> {
    pub locked: &'a LockedFolder,
    pub branch: &'a BranchName,
}

impl Target<'_> {
    /// Rejects where work that the caller expects on the branch could not get there by a commit.
    pub fn require_committable(&self) -> Result<Nested> {
        let LockedFolder { root, path, .. } = self.locked;
        let nested = Nested::find(&root.call, path)?;
        match (self.locked.tree(), self.locked.registration()?) {
            (Some(tree), Some(registration)) => {
                guards::require_on_branch(tree, self.branch)?;
                nested.require_none_expected_on_branch(tree)?;
                nested::require_submodules_pushed(root, &registration)?;
            }
            (None, Some(stale)) => guards::require_forgettable(root, &stale, self.branch)?,
            _ => {}
        }
        nested.checkpoints.iter().try_for_each(|checkpoints| own_folders::ignore(&checkpoints.under(path)))?;
        Ok(nested)
    }

    /// Rejects if anything is uncommitted.
    pub fn require_clean(&self, nested: &Nested) -> Result<()> {
        if let Some(tree) = self.locked.tree() {
            let is_conversation = |path: &RepoPath| nested.checkpoints.iter().any(|folder| path.is_within(folder));
            let mut uncommitted = tree.status(Look::Everything)?.uncommitted();
            uncommitted.retain(|path| !is_conversation(path));
            if !uncommitted.is_empty() {
                return Err(guards::uncommitted_work(tree).with_paths(uncommitted));
            }
        }
        Ok(())
    }

    /// As [`require_clean`](Self::require_clean), and gives the work that no commit holds.
    pub fn survey_clean(&self, nested: &Nested) -> Result<Survey> {
        Survey::of_clean(self.locked, spares::caches(&self.locked.root), nested, || self.require_clean(nested))
    }

    /// Removes it with whatever is in it. The commits of `safe` are held by branches that stay.
    pub fn discard(&self, fate: Branch, safe: &[Id], unsaved: Unsaved) -> Result<()> {
        let root = &self.locked.root;
        if unsaved == Unsaved::Keep {
            return self.remove(
                fate,
                safe,
                Some(root.call.step("status", || Survey::of(self.locked, spares::caches(root)))?),
            );
        }
        let evicted = discarded::waiting_for(root, self.branch)?;
        self.remove(fate, safe, None)?;
        // What resists expires in time.
        evicted.iter().for_each(|id| drop(root.call.shielding(|| discarded::delete(root, id))));
        Ok(())
    }

    /// Without a survey, nothing is kept.
    pub fn remove(&self, fate: Branch, safe: &[Id], survey: Option<Survey>) -> Result<()> {
        let &Self { locked, branch } = self;
        let root = &locked.root;
        let registration = locked.registration()?;
        // A damaged branch is left for someone to mend, and a branch of another spelling to its owner.
        let mut tip = root.branch_tip(branch).if_damaged(None)?;
        if registration.is_none() && root.layout.twin_of(branch)?.is_some() {
            tip = None;
        }
        let is_doomed =
            fate == Branch::Delete && tip.is_some() && guards::holder_of(root, branch, &locked.path)?.is_none();
        let reason = if fate == Branch::Evict { Reason::Evicted } else { Reason::Removed };
        let work = Work { branch, tip, is_doomed, registration: registration.as_ref(), safe, reason };
        let (entry, second_look) = survey.map_or(Ok((None, None)), |survey| survey.into_entry(locked, work))?;
        let recycler = Return::prepare(locked, entry.as_ref())?;
        locked.remove(Removing {
            entry,
            second_look,
            branch: tip.filter(|_| is_doomed).map(|tip| (branch, tip)),
            recycler,
        })
    }
}
