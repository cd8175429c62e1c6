//! A landing that the caller verifies first, in the item's own folder. It is a merge queue.
//!
//! While the caller's check runs, only the queue is held, so the check may use the item, and others the base branch.
//! The item stands on a trial commit meanwhile, which has all of its own commits behind it. So a kill loses nothing.

use super::{
    candidate::{Candidate, Form},
    integrate::Integration,
    landing::{Landing, base_branch},
    plan::keeps_moving,
    reports::Reports,
    request::Request,
    writer::Writer,
};
use crate::{
    call::log,
    error::{Result, error, fail},
    fault,
    fs::queue,
    git::{FileStatus, Head, Id, Incoming, Look, Repository, Status},
    tree::{Intent, Location, OnEdit, Owner, Switch, folder, guards, lock_branch, mutex_of, place_of, submodules},
    worktree::item::IsolatedWorktree,
};

const MOST_RUNS: usize = 4;

pub struct Verification {
    request: Request,
    /// This landing's turn on the base branch. Outside a repository there is none to take.
    _turn: Option<queue::Turn>,
    trial: Option<Trial>,
    runs: usize,
    /// The check has been asked for, and the files that it leaves have not been noted yet.
    is_checking: bool,
}

struct Trial {
    candidate: Box<Candidate>,
    /// Where the item stands while it is verified. Its tree is the candidate's.
    commit: Id,
}

impl Verification {
    /// Joins the line of verified landings on the base branch. Outside a repository there is no line.
    pub fn join_queue(item: &IsolatedWorktree) -> Result<Option<queue::Ticket>> {
        let draw = |(Repository { layout, .. }, _)| {
            let queue = place_of(&layout, &base_branch(item)?).join("queue");
            queue::Ticket::draw(&mutex_of(&layout, &queue))
        };
        item.root_and_branch()?.map(draw).transpose()
    }

    /// `turn` is what waiting with the ticket of [`join_queue`](Self::join_queue) gave.
    pub fn begin(request: Request, turn: Option<queue::Turn>) -> Self {
        Self { request, _turn: turn, trial: None, runs: 0, is_checking: false }
    }

    /// `None` asks the caller to verify the item's folder, and to call again if that passes.
    pub fn advance(&mut self, item: &IsolatedWorktree) -> Result<Option<Integration>> {
        let Some(landing) = Landing::lock(item, &self.request)? else {
            return if self.trial.is_none() {
                Ok(Some(Integration::Empty))
            } else {
                Err(folder::not_a_worktree(&item.folder))
            };
        };
        let Some(tree) = landing.item.tree().filter(|tree| tree.top() == item.resolved_folder()) else {
            guards::require_on_branch(&item.tree()?, &landing.item.name)?;
            return Err(folder::not_a_worktree(&item.folder));
        };
        guards::require_nothing_unfinished(tree)?;
        let tip = match &self.trial {
            None => {
                submodules::catch_up(tree, Owner::Item)?;
                require_clean(tree).and_then(|()| tree.forget_trial()).map(|()| landing.at)?
            }
            Some(Trial { candidate, commit }) => {
                require_on_trial_commit(tree, landing.at == *commit)?;
                let status = tree.status(Look::Everything)?;
                Reports::note(tree, &status);
                self.is_checking = false;
                require_untouched(tree, &status)?;
                if let Some(outcome) = landing.finish(candidate)? {
                    if matches!(outcome, Integration::Merged(_)) {
                        self.trial = None;
                        // The next trial deletes what stays.
                        let _ = tree.forget_trial();
                    }
                    return Ok(Some(outcome));
                }
                candidate.plan.tip
            }
        };
        let mut candidate = match landing.candidate(tip)? {
            Ok(_) if self.runs == MOST_RUNS => return Err(keeps_moving(&item.base)),
            Ok(candidate) => candidate,
            Err(outcome) => return Ok(Some(outcome)),
        };
        let commit = trial_commit(&landing, &mut candidate)?;
        let (from, reason) = (&landing.item.at(Some(landing.at)), "land: to verify");
        let step = Switch { from, to: commit, owner: Owner::Item, on_edit: OnEdit::Refuse, reason };
        let is_there = commit == landing.at || landing.item.go_on_trial(step)?;
        self.trial = Some(Trial { candidate, commit });
        fault::point("trial-checked-out");
        self.runs += 1;
        require_on_trial_commit(tree, is_there)?;
        // A submodule that could not be brought along would be verified at the wrong commit.
        if commit != landing.at && moves_a_submodule(tree, landing.at, commit)? {
            require_untouched(tree, &tree.status(Look::Everything)?)?;
        }
        submodules::check_out_if_wanted(tree)?;
        self.is_checking = true;
        Ok(None)
    }

    /// Puts the item back where it was, unless it has landed or has been moved since, and lets the next landing in.
    pub fn end(self, item: &IsolatedWorktree) {
        if self.is_checking {
            let _ =
                item.tree().and_then(|tree| tree.status(Look::Everything).map(|status| Reports::note(&tree, &status)));
        }
        let Some(Trial { candidate, commit }) = self.trial.filter(|it| it.commit != it.candidate.plan.tip) else {
            return;
        };
        let (name, to) = (&candidate.plan.branch, candidate.plan.tip);
        let attempt = || {
            let root = item.root()?;
            let location = Location::of_item(&root, name, &item.resolved_folder())?;
            let Some(own) = lock_branch(&root, &location, Intent::Export(name))? else {
                return Ok(false);
            };
            let (from, reason) = (&own.at(Some(commit)), "land: not landed");
            own.return_from_trial(Switch { from, to, owner: Owner::Item, on_edit: OnEdit::Carry, reason })
        };
        if let Err(cause) = attempt() {
            log!(item.call, "{name} stays up to date with the base, for {}", cause.code.as_str());
        }
    }
}

/// A commit with the candidate's tree that loses none of the item's: their copies, or a merge of the base branch.
fn trial_commit(Landing { base, .. }: &Landing<'_>, candidate: &mut Candidate) -> Result<Id> {
    let repository = base.repository();
    if let Form::Written(_) | Form::Rebase(..) = candidate.form {
        let commit = candidate.write(base)?;
        candidate.form = Form::Written(commit);
        return Ok(commit);
    }
    let Candidate { plan, tree, .. } = &*candidate;
    let Some(onto) = plan.head.commit.filter(|_| !plan.is_fast_forward) else { return Ok(plan.tip) };
    if repository.read_commit(plan.tip)?.tree == *tree {
        return Ok(plan.tip);
    }
    let head = &Head { branch: Some(plan.branch.clone()), commit: Some(plan.tip) };
    let message =
        Incoming { head, branch: &base.name, tip: onto, is_checked_out: true, message: None, ancestor: None }.message();
    repository.write_commit(&Writer::new(base, &plan.config).commit(*tree, &[plan.tip, onto], message.as_bytes()))
}

fn require_clean(tree: &Repository) -> Result<()> {
    let mut status = tree.call.step("status", || tree.status(Look::Everything))?;
    if !status.is_clean() {
        let reports = Reports::read(tree)?;
        status.paths.retain(|listed| !reports.has(listed));
    }
    let paths = status.uncommitted();
    if !paths.is_empty() {
        let top = tree.top().display();
        let dirty =
            error!(UncommittedWork, "{top} has uncommitted changes, which would be verified but would not land");
        return Err(dirty.with_paths(paths).advising("Commit them or move them away first"));
    }
    Ok(())
}

fn moves_a_submodule(tree: &Repository, from: Id, to: Id) -> Result<bool> {
    let changes = tree.changes(Some(from), to)?;
    Ok(changes.iter().flat_map(|change| [change.old, change.new]).flatten().any(|entry| !entry.is_blob()))
}

fn require_on_trial_commit(tree: &Repository, is_there: bool) -> Result<()> {
    if !is_there {
        let top = tree.top().display();
        fail!(FileChanged, "The branch in {top} moved while it was being verified, so nothing has landed");
    }
    Ok(())
}

/// Files that a check leaves behind, such as a report, are no change to what it has checked.
fn require_untouched(tree: &Repository, status: &Status) -> Result<()> {
    let top = tree.top().display();
    let tracked = status.paths.iter().filter(|listed| listed.summary() != FileStatus::Untracked);
    let changed: Vec<_> = tracked.map(|listed| &listed.path).collect();
    if !changed.is_empty() {
        let changed =
            error!(FileChanged, "Tracked files in {top} changed while it was being verified").with_paths(changed);
        return Err(changed.advising("Nothing has landed"));
    }
    Ok(())
}
