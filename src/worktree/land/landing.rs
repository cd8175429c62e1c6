//! A landing, while both of its branches are locked.

use std::collections::HashMap;

use super::{
    candidate::{Candidate, Form, Search},
    integrate::Integration,
    plan::{MergePlan, until_head_stays},
    request::{Request, Strategy},
};
use crate::{
    error::{Result, error},
    git::{BranchName, Id, MERGE_HOOK, Repository, Upcoming, Verify},
    tree::{
        Fork, Intent, ItemRecord, Landed, Location, LockedBranch, LockedTree, OnEdit, Owner, Switch, lock_branch,
        ownership,
    },
    worktree::{
        item::{IsolatedWorktree, no_base},
        own::base,
    },
};

impl IsolatedWorktree {
    pub fn land(&self, request: &Request) -> Result<Integration> {
        until_head_stays(&self.base, || {
            let Some(landing) = Landing::lock(self, request)? else { return Ok(Some(Integration::Empty)) };
            match landing.candidate(landing.at)? {
                Ok(candidate) => landing.finish(&candidate),
                Err(outcome) => Ok(Some(outcome)),
            }
        })
    }
}

pub struct Landing<'a> {
    request: &'a Request,
    pub item: LockedBranch,
    pub base: LockedBranch,
    /// The item's commit.
    pub at: Id,
}

impl<'a> Landing<'a> {
    /// `None` where the item can have no commit to land.
    pub fn lock(item: &IsolatedWorktree, request: &'a Request) -> Result<Option<Self>> {
        let Some((root, branch)) = item.root_and_branch()?.filter(|(_, branch)| ***branch != item.base) else {
            return Ok(None);
        };
        let base_name = base_branch(item)?;
        let folder = item.resolved_folder();
        let (own, base) = loop {
            let own = (Location::of_item(&root, branch, &folder)?, Intent::Export(branch));
            let base = (Location::of_base(&root, &base_name)?, Intent::Change);
            // Every call that takes two such locks takes the later path's first, so none waits for another in a circle.
            let is_item_first = own.0.folder > base.0.folder;
            let [first, second] = if is_item_first { [own, base] } else { [base, own] };
            if let Some(first) = lock_branch(&root, &first.0, first.1)?
                && let Some(second) = lock_branch(&root, &second.0, second.1)?
            {
                break if is_item_first { (first, second) } else { (second, first) };
            }
        };
        ownership::require_all_on_branch(&root, &folder, branch, || base::tip(&root, &base_name))?;
        Ok(own.tip()?.map(|at| Self { request, item: own, base, at }))
    }

    /// What would land of the commit `tip`, or else the outcome.
    pub fn candidate(&self, tip: Id) -> Result<Result<Box<Candidate>, Integration>> {
        let Self { item, base, .. } = self;
        let repository = base.repository();
        let onto = self.onto()?;
        if onto.is_none() && base.tree().is_none() {
            return Err(no_base(repository, &base.name, "land on"));
        }
        let Some(plan) = MergePlan::new(repository, base.at(onto), &item.name, tip)? else {
            return Ok(Err(Integration::Empty));
        };
        Ok(match Candidate::find(repository, plan, self.request)? {
            Search::Found(candidate) => Ok(candidate),
            Search::Conflict(paths) => Err(Integration::Conflict(paths)),
            Search::Redundant { is_dropping } => {
                repository.call.check()?;
                if let Some(onto) = onto
                    && (is_dropping || has_earlier_versions(repository, self.at, onto)?)
                {
                    item.keep_commits(self.at, onto)?;
                }
                // The item follows, as if its changes had landed just now.
                onto.map(|onto| self.move_base(self.landed(onto), || Ok(Some(onto)))).transpose()?;
                Err(Integration::Empty)
            }
        })
    }

    /// `None` if the base branch is no longer where the candidate was made for.
    pub fn finish(&self, candidate: &Candidate) -> Result<Option<Integration>> {
        let local = self.base.tip()?;
        if local.map_or_else(|| self.onto(), |_| Ok(local))? != candidate.plan.head.commit {
            return Ok(None);
        }
        let landed = match self.base.tree() {
            Some(tree) if self.request.strategy == Strategy::Merge => self.merge(tree, candidate)?,
            _ => self.advance_base(candidate, local)?,
        };
        landed.inspect(|to| {
            ItemRecord::update(self.item.repository(), &self.item.name, |record| {
                record.synced = Some(Fork::new(*to, &self.base.name))
            })
        });
        Ok(landed.map(Integration::Merged))
    }

    /// The base branch's commit. A landing makes the branch if it is only a remote one so far.
    fn onto(&self) -> Result<Option<Id>> {
        base::tip(self.base.repository(), &self.base.name)
    }

    /// As `integrate` does it, with all of a merge's hooks.
    fn merge(&self, holder: &LockedTree, Candidate { plan, tree, changes, .. }: &Candidate) -> Result<Option<Id>> {
        plan.require_identity(holder)?;
        let merged_into = plan.head.commit.filter(|_| !plan.is_fast_forward);
        let merge = plan.merge(Owner::User, *tree, changes);
        self.move_base(Landed { merged_into, ..self.landed(plan.tip) }, || holder.merge(&merge))
    }

    fn advance_base(&self, candidate: &Candidate, from: Option<Id>) -> Result<Option<Id>> {
        let Self { item, base, at, request } = self;
        let Candidate { plan, tree, form, .. } = candidate;
        // An item that could not follow would still have commits that have landed under other ids.
        if let (Some(own), Form::Squash(_) | Form::Rebase(..)) = (item.tree(), form) {
            let from = &item.at(Some(*at));
            own.check_switch(Switch { from, to: *tree, owner: Owner::Item, on_edit: OnEdit::Carry, reason: "" })?;
        }
        // Git does not ask the hook about a fast-forward.
        let is_new = !matches!(form, Form::Written(commit) if *commit == plan.tip);
        let asks_hook = is_new && plan.config.merge_options(Some(&base.name)).verify() == Verify::WithHooks;
        if asks_hook && base.tree().is_none() {
            self.ask_hook_in_stand_in(candidate)?;
        }
        let to = candidate.write(base)?;
        let reason = &format!("land {}: {}", item.name, request.strategy.name());
        let switch = Switch { from: &base.at(from), to, owner: Owner::User, on_edit: OnEdit::Refuse, reason };
        if candidate.is_dropping {
            item.keep_commits(plan.tip, to)?;
        }
        let landed = self.move_base(self.landed(to), || {
            let is_moved = if asks_hook { base.advance_as_merge(switch)? } else { base.advance(switch)? };
            if is_moved && let Some(holder) = base.tree() {
                let is_squash = if request.strategy == Strategy::Squash { "1" } else { "0" };
                // Neither this hook's failure nor an abort takes the landing back.
                let _ = holder.hooks().and_then(|hooks| hooks.run("post-merge", &[is_squash.as_ref()]));
            }
            Ok(is_moved.then_some(to))
        })?;
        if landed.is_some() {
            base.repository().maintain(&plan.config);
        }
        Ok(landed)
    }

    /// For a base branch that is checked out nowhere. The hook finds the files that would land, staged on that branch.
    fn ask_hook_in_stand_in(&self, Candidate { plan, tree, form, .. }: &Candidate) -> Result<()> {
        let repository = self.base.repository();
        if matches!(form, Form::Merge) {
            plan.require_identity(repository)?;
        }
        let upcoming = Upcoming { branch: &self.base.name, tree: *tree, merged: None, needs_files: true };
        let Some(stand_in) = repository.stand_in(upcoming, &[MERGE_HOOK])? else { return Ok(()) };
        repository.hooks()?.inside(Some(&stand_in)).for_commit(None).run(MERGE_HOOK, &[])
    }

    fn move_base(&self, landed: Landed, work: impl FnOnce() -> Result<Option<Id>>) -> Result<Option<Id>> {
        self.item.land(landed, self.request.strategy != Strategy::Merge, work)
    }

    fn landed(&self, to: Id) -> Landed {
        Landed { branch: self.item.name.clone(), from: self.at, base: self.base.name.clone(), to, merged_into: None }
    }
}

pub fn base_branch(item: &IsolatedWorktree) -> Result<BranchName> {
    BranchName::new(&item.base)
        .map_err(|_| error!(WrongBranch, "Nothing can land on {:?}, which is no branch", item.base))
}

/// Whether the commits that `tip` has beyond `base` hold a version of a file that `tip` itself no longer has.
fn has_earlier_versions(repository: &Repository, tip: Id, base: Id) -> Result<bool> {
    let commits = repository.commits(tip, &[base])?;
    let plain: Vec<_> = commits.iter().filter(|commit| commit.parents.len() <= 1).collect();
    let changes = repository.changes_of_each(&plain)?;
    let mut versions = HashMap::new();
    Ok(changes
        .into_iter()
        .any(|change| versions.insert(change.path, change.new).is_some_and(|other| other != change.new)))
}
