//! Putting an item's commits on the base branch, wherever that is checked out.
//!
//! A landing locks both [branches](branch), works a [candidate] out, and moves the base branch to it. That is the step
//! that counts. The item then [follows](mod@follow). With [`verify`], it tries the candidate on first.

mod candidate;
pub mod integrate;
mod rebase;
mod squash;
mod verify;
mod writer;

use std::collections::HashMap;

use super::{
    IsolatedWorktree,
    commit::{self, Owner},
    open::repair,
};
pub use crate::tree::steps::follow::recover;
use crate::{
    call::log,
    error::{Error, Result, error, fail},
    fault,
    fs::paths,
    git::{BranchName, Id, IndexLock, Repository, StoredCommit},
    tree::{
        branch::{Location, LockedBranch},
        folder,
        journal::{Hex, Landed, Step},
        ownership,
        steps::{
            follow::follow,
            switch::{Edits, Move},
        },
    },
};
use candidate::{Candidate, Form, Prospect};
use integrate::{Integration, MergePlan};
pub use verify::Verification;

/// How often a landing starts again because another program was quicker to move the base branch.
const MOST_ATTEMPTS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    Merge,
    Squash,
    Rebase,
}

pub struct Request {
    strategy: Strategy,
    message: Option<String>,
}

impl Request {
    pub fn new(strategy: Option<&str>, message: Option<String>) -> Result<Self> {
        message.as_deref().map_or(Ok(()), commit::require_message)?;
        let strategy = match strategy {
            None | Some("merge") => Strategy::Merge,
            Some("squash") => Strategy::Squash,
            Some("rebase") => Strategy::Rebase,
            Some(other) => fail!(InvalidArgument, "strategy must be 'merge', 'squash' or 'rebase', but got {other:?}"),
        };
        Ok(Self { strategy, message })
    }
}

pub fn land(item: &IsolatedWorktree, request: &Request) -> Result<Integration> {
    for _ in 0..MOST_ATTEMPTS {
        let Some(landing) = Landing::lock(item, request)? else { return Ok(Integration::Empty) };
        let outcome = match landing.prospect(landing.at)? {
            Ok(candidate) => landing.finish(&candidate)?,
            Err(outcome) => Some(outcome),
        };
        if let Some(outcome) = outcome {
            return Ok(outcome);
        }
    }
    Err(keeps_moving(&item.base))
}

fn keeps_moving(base: &str) -> Error {
    error!(FileChanged, "Another program kept moving {base}, so nothing has landed. Try again")
}

/// Both branches, locked.
struct Landing<'a> {
    request: &'a Request,
    item: LockedBranch,
    base: LockedBranch,
    /// The item's commit.
    at: Id,
}

impl<'a> Landing<'a> {
    /// `None` where the item can have no commit to land.
    fn lock(item: &IsolatedWorktree, request: &'a Request) -> Result<Option<Self>> {
        let Some((root, branch)) = item.root_and_branch()?.filter(|(_, branch)| ***branch != item.base) else {
            return Ok(None);
        };
        let (folder, base) = (paths::resolved(&item.folder), base_branch(item)?);
        let open_root = || folder::root_around(&item.root, &item.call);
        let (own, base) = loop {
            let mut places = [Location::of_item(&root, branch, &folder)?, Location::of_base(&root, &base)?];
            // Every call that takes two such locks takes the later path's first, so none waits for another in a circle.
            let is_item_first = places[0].folder > places[1].folder;
            places.rotate_left(usize::from(!is_item_first));
            if let Some(first) = places[0].lock(open_root()?)?
                && let Some(second) = places[1].lock(open_root()?)?
            {
                break if is_item_first { (first, second) } else { (second, first) };
            }
        };
        ownership::require_all_on_branch(&root, &folder, branch, || base.tip())?;
        if own.is_checked_out {
            repair::mend_index(own.repository())?;
        }
        Ok(own.tip()?.map(|at| Self { request, item: own, base, at }))
    }

    /// What would land of the commit `tip`, or else the outcome.
    fn prospect(&self, tip: Id) -> Result<Result<Box<Candidate>, Integration>> {
        let (Self { item, base, .. }, repository) = (self, self.base.repository());
        let onto = base.tip()?;
        if onto.is_none() && !base.is_checked_out {
            fail!(WrongBranch, "{} has no branch {} to land on", repository.top().display(), base.name);
        }
        let Some(plan) = MergePlan::new(repository, base.at(onto), &item.name, tip)? else {
            return Ok(Err(Integration::Empty));
        };
        Ok(match Candidate::find(repository, plan, self.request)? {
            Prospect::Lands(candidate) => Ok(candidate),
            Prospect::Conflict(paths) => Err(Integration::Conflict(paths)),
            Prospect::Redundant => {
                repository.call.check()?;
                onto.into_iter().for_each(|onto| self.bring_item_to(onto));
                Err(Integration::Empty)
            }
        })
    }

    /// `None` if the base branch is no longer where the candidate was made for.
    fn finish(&self, candidate: &Candidate) -> Result<Option<Integration>> {
        if self.base.tip()? != candidate.plan.head.commit {
            return Ok(None);
        }
        let is_merge = self.request.strategy == Strategy::Merge;
        let outcome =
            if is_merge && self.base.is_checked_out { self.merge(candidate)? } else { self.advance_base(candidate)? };
        if let Some(Integration::Merged(landed)) = outcome {
            self.bring_item_to(landed);
        }
        Ok(outcome)
    }

    /// As `integrate` does it, with all of a merge's hooks.
    fn merge(&self, Candidate { plan, tree, changes, .. }: &Candidate) -> Result<Option<Integration>> {
        let holder = self.base.repository();
        let lock = IndexLock::acquire(&holder.call, &holder.layout)?;
        if holder.head()? != plan.head {
            return Ok(None);
        }
        let staged = plan.require_ready(holder)?;
        let merged_into = plan.head.commit.filter(|_| !plan.is_fast_forward).map(Hex);
        let merge = || plan.apply(&self.base.locked, Owner::User, &lock, &staged, *tree, changes).map(Some);
        self.move_base(Landed { merged_into, ..self.landed(plan.tip) }, merge)
    }

    fn advance_base(&self, candidate: &Candidate) -> Result<Option<Integration>> {
        let (Self { item, base, at, request }, Candidate { plan, tree, form, .. }) = (self, candidate);
        let repository = base.repository();
        // An item that could not follow would still have commits that have landed under other ids.
        if item.is_checked_out && matches!(form, Form::Squash | Form::Rebase(_)) {
            let from = &item.at(Some(*at));
            Move { from, to: *tree, owner: Owner::Item, edits: Edits::Carry, reason: "", completes: None }
                .check(&item.locked)?;
        }
        let to = candidate.write(base)?;
        let how = match request.strategy {
            Strategy::Merge => "merge",
            Strategy::Squash => "squash",
            Strategy::Rebase => "rebase",
        };
        let reason = &format!("land {}: {how}", item.name);
        let step = Move { from: &plan.head, to, owner: Owner::User, edits: Edits::Refuse, reason, completes: None };
        let advance = || Ok(base.advance(step)?.then_some(Integration::Merged(to)));
        let Some(outcome) = self.move_base(self.landed(to), advance)? else { return Ok(None) };
        if base.is_checked_out {
            let is_squash = if request.strategy == Strategy::Squash { "1" } else { "0" };
            // Neither its failure nor an abort takes the landing back.
            let _ = repository.hooks().and_then(|hooks| hooks.run("post-merge", &[is_squash.as_ref()]));
        }
        repository.call.pass_point_of_no_return();
        repository.maintain(&plan.config);
        Ok(Some(outcome))
    }

    /// Runs `work` under a note in the item's journal. If the base branch moves, the note stays until the item has too.
    fn move_base(
        &self,
        landed: Landed,
        work: impl FnOnce() -> Result<Option<Integration>>,
    ) -> Result<Option<Integration>> {
        let journal = &self.item.locked.journal;
        journal.begin(Step::Land(landed))?;
        fault::point("landing-noted");
        let outcome = work();
        if !matches!(outcome, Ok(Some(Integration::Merged(_)))) {
            let ended = journal.end();
            return outcome.and_then(|outcome| ended.map(|()| outcome));
        }
        fault::point("base-moved");
        outcome
    }

    fn landed(&self, to: Id) -> Landed {
        let (branch, base) = (self.item.name.clone(), self.base.name.clone());
        Landed { branch, from: Hex(self.at), base, to: Hex(to), merged_into: None }
    }

    /// The landing stands even if this fails.
    fn bring_item_to(&self, commit: Id) {
        let (call, journal) = (&self.item.repository().call, &self.item.locked.journal);
        call.pass_point_of_no_return();
        let Err(cause) = follow(&self.item, &self.landed(commit)).and_then(|()| journal.end()) else { return };
        log!(call, "{} stays where it was, for {}", self.item.name, cause.code.as_str());
        // The next call tries again only where the item's commits have landed under other ids.
        if self.request.strategy == Strategy::Merge && matches!(journal.pending(), Ok(Some(Step::Land(_)))) {
            let _ = journal.end();
        }
    }
}

fn base_branch(item: &IsolatedWorktree) -> Result<BranchName> {
    BranchName::new(&item.base)
        .map_err(|_| error!(WrongBranch, "Nothing can land on {:?}, which is no branch", item.base))
}

/// The commits that the item has and the base branch lacks. Each comes after its parents, the first parent's line first.
fn history(repository: &Repository, plan: &MergePlan) -> Result<Vec<StoredCommit>> {
    let ids: Vec<_> = repository.commits(plan.tip, &plan.bases)?.iter().map(|commit| commit.id).collect();
    let mut unseen: HashMap<_, _> = repository.read_commits(&ids)?.into_iter().map(|it| (it.id, it)).collect();
    let (mut path, mut ordered) = (Vec::from_iter(unseen.remove(&plan.tip)), Vec::new());
    while let Some(commit) = path.last() {
        match commit.parents.iter().find_map(|parent| unseen.remove(parent)) {
            Some(parent) => path.push(parent),
            None => ordered.extend(path.pop()),
        }
    }
    Ok(ordered)
}
