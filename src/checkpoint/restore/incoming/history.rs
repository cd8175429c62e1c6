//! Telling the commits that were made in a working tree from those that came into it.
//!
//! The reflog says how HEAD has moved since the checkpoint. That holds whatever became of the ids of the agent's commits.
//! Where the reflog is silent, the refs and the authors decide.

use std::collections::{HashMap, HashSet};

use super::moves::Move;
use crate::{
    error::{Error, Result, error},
    fs::RepoPath,
    git::{Head, HeadMove, Id, Identities, ObjectKind, Repository},
    tree::{ItemRecord, Rewrites},
};

/// Where the working tree stood at the checkpoint.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    /// How the id of HEAD's commit began. `None` if there was none.
    pub short: Option<&'a str>,
    pub merging: Option<Id>,
}

/// Work that came in, as the change from one commit to another.
#[derive(Clone, Copy, PartialEq)]
pub struct Arrival {
    /// It may be the empty tree.
    pub from: Id,
    pub to: Id,
    is_switch: bool,
    /// Some of it may be the agent's.
    pub is_doubtful: bool,
}

impl Arrival {
    fn new(from: Option<Id>, to: Id) -> Self {
        Self { from: from.unwrap_or(Id::empty_tree(to.kind())), to, is_switch: false, is_doubtful: false }
    }
}

#[derive(Default)]
pub struct Since {
    /// HEAD's commit at the checkpoint, if it has moved.
    pub start: Option<Id>,
    /// Oldest first.
    pub arrivals: Vec<Arrival>,
}

/// `merging` is the commit of a merge that is unfinished now, whose changes are in the files already.
pub fn since(
    repository: &Repository,
    prefix: &RepoPath,
    start: Start,
    head: &Head,
    merging: Option<Id>,
) -> Result<Since> {
    let Some(tip) = head.commit else { return Ok(Since::default()) };
    let mut replay = Replay::new(repository, head, start.merging);
    let is_start = |id: Id| start.short.is_some_and(|short| !short.is_empty() && id.to_string().starts_with(short));
    if is_start(tip) {
        replay.begin_at(Some(tip));
    } else {
        let position = |log: &[HeadMove]| {
            let resting = log.iter().rposition(|it| is_start(it.to) && !Move::of(it).is_passing());
            resting.or_else(|| log.iter().rposition(|it| is_start(it.to)))
        };
        let mut log = repository.head_moves()?;
        // An eviction ends HEAD's log, while the branch's goes on.
        if start.short.is_some() && head.branch.is_some() && position(&log).is_none() {
            log = repository.moves_of(head.branch.as_ref())?;
        }
        let is_tracked = || Result::Ok(prefix.is_top() || repository.entry_at(tip, prefix)?.is_some());
        let (first, moves) = match (start.short, position(&log)) {
            (None, _) => (None, &log[..]),
            (_, Some(at)) => (Some(log[at].to), &log[at + 1..]),
            (Some(short), None) => match repository.resolve(short)?.filter(|id| is_start(*id)) {
                None if !is_tracked()? || replay.has_only_own_work(tip)? => (Some(tip), &[][..]),
                None => return Err(start_is_gone(short)),
                found => (found, &[][..]),
            },
        };
        replay.begin_at(first);
        moves.iter().try_for_each(|moved| replay.follow(moved))?;
        replay.step(Move::Jump, tip)?;
    }
    merging.into_iter().try_for_each(|other| replay.bring(other, false))?;
    replay.finish()
}

fn start_is_gone(short: &str) -> Error {
    error!(CommitNotFound, "Its commit {short} is gone, so the work that others have added since cannot be told apart")
        .advising("Fetch that commit, or take single files from the checkpoint's diff")
}

/// Follows HEAD from the checkpoint on.
struct Replay<'a> {
    repository: &'a Repository,
    head: &'a Head,
    /// The commit that was being merged at the checkpoint.
    merging: Option<Id>,
    /// The commits that were made here since.
    made: HashSet<Id>,
    start: Option<Id>,
    at: Option<Id>,
    arrivals: Vec<Arrival>,
    /// What had come in at each commit where HEAD has rested. Going back there drops what came later.
    visited: HashMap<Id, Vec<Arrival>>,
    /// Where a rebase began, and what had come in by then, if its new base may have the agent's work and git has done
    /// all of it alone.
    before_rebase: Option<(Option<Id>, Vec<Arrival>)>,
}

impl<'a> Replay<'a> {
    fn new(repository: &'a Repository, head: &'a Head, merging: Option<Id>) -> Self {
        let (made, arrivals, visited) = Default::default();
        Self { repository, head, merging, made, start: None, at: None, arrivals, visited, before_rebase: None }
    }

    fn begin_at(&mut self, start: Option<Id>) {
        (self.start, self.at) = (start, start);
        self.visited.extend(start.map(|id| (id, Vec::new())));
    }

    fn follow(&mut self, moved: &HeadMove) -> Result<()> {
        // The log has a gap where lines have expired, or the branch was moved from another working tree.
        moved.from.into_iter().try_for_each(|from| self.step(Move::Jump, from))?;
        if moved.to.is_null() { Ok(()) } else { self.step(Move::of(moved), moved.to) }
    }

    fn step(&mut self, kind: Move, to: Id) -> Result<()> {
        self.repository.call.check()?;
        if self.at == Some(to) && kind != Move::RebaseFinish {
            return Ok(());
        }
        let before_rebase = self.before_rebase.take();
        match (kind, self.visited.get(&to).filter(|_| !kind.is_passing())) {
            (_, Some(arrivals)) => self.arrivals = arrivals.clone(),
            (Move::Commit | Move::RebaseEdit, _) => {}
            (Move::RebasePick, _) => self.before_rebase = before_rebase,
            (Move::Import, _) => self.push(Arrival::new(self.at, to)),
            (Move::Landing, _) => self.join(self.landed_on(to)?, to)?,
            (Move::Switch, _) => self.push(Arrival { is_switch: true, ..Arrival::new(self.at, to) }),
            (Move::Merge, _) => self.merge(to)?,
            (Move::Resolution, _) => {
                let parents = self.repository.read_commit(to)?.parents;
                parents.into_iter().skip(1).try_for_each(|other| self.bring(other, false))?;
            }
            (Move::RebaseStart, _) => {
                let before = self.arrivals.clone();
                self.bring(to, false)?;
                let has_copies = self.arrivals != before && self.may_have_own_work(to)?;
                self.before_rebase = has_copies.then_some((self.at, before));
            }
            (Move::RebaseFinish, _) => {
                // A branch's log has only this line of a rebase.
                let (from, arrivals) = before_rebase.unwrap_or_else(|| (self.at, self.arrivals.clone()));
                self.arrivals = arrivals;
                self.push(Arrival::new(from, to));
            }
            (Move::Jump, _) => {
                for other in self.others_commits(self.at, to)? {
                    if self.is_reworded(other)? {
                        continue;
                    }
                    let is_doubtful = !self.written_here(other, self.at.as_slice())?.is_empty();
                    self.bring(other, is_doubtful)?;
                }
            }
        }
        self.at = Some(to);
        if matches!(kind, Move::Commit | Move::Resolution | Move::RebaseEdit) {
            self.made.insert(to);
        }
        if !kind.is_passing() {
            self.visited.insert(to, self.arrivals.clone());
        }
        Ok(())
    }

    /// Two arrivals in a row count as one, so that what the second takes back cannot conflict.
    fn push(&mut self, mut arrival: Arrival) {
        if let Some(last) = self.arrivals.pop_if(|last| last.to == arrival.from) {
            arrival.from = last.from;
            arrival.is_switch |= last.is_switch;
            arrival.is_doubtful |= last.is_doubtful;
        }
        self.arrivals.extend((arrival.from != arrival.to).then_some(arrival));
    }

    /// A branch that the agent has made since brings only what had come into it.
    fn merge(&mut self, to: Id) -> Result<()> {
        let parents = self.repository.read_commit(to)?.parents;
        let side = match parents[..] {
            [first, second] if Some(first) == self.at => self.visited.get(&second).cloned(),
            _ => None,
        };
        match side.filter(|side| side.iter().chain(&self.arrivals).all(|arrival| !arrival.is_switch)) {
            Some(mut side) => {
                side.retain(|arrival| !self.arrivals.contains(arrival));
                self.arrivals.extend(side);
            }
            None => self.join(self.merged_in(&parents).unwrap_or(to), to)?,
        }
        Ok(())
    }

    /// The other parent, if these are the parents of a merge with HEAD.
    fn merged_in(&self, parents: &[Id]) -> Option<Id> {
        match *parents {
            [own, other] | [other, own] if Some(own) == self.at => Some(other),
            _ => None,
        }
    }

    /// The commit on which `to` has the agent's commits, their copies or their squash.
    fn landed_on(&self, to: Id) -> Result<Id> {
        let (repository, mut commit) = (self.repository, self.repository.read_commit(to)?);
        let Some(at) = self.at else { return Ok(to) };
        if let Some(other) = self.merged_in(&commit.parents) {
            return Ok(other);
        }
        let originals: Vec<_> = repository.commits(at, &[to])?.iter().map(|original| original.id).collect();
        let mut originals = repository.read_commits(&originals)?;
        let rewritten = Rewrites::read(&repository.layout)?.copies_of(at);
        while let [parent] = commit.parents[..] {
            // Two agents may commit in the same second and with the same words, so each original has only one copy.
            let mut original = None;
            for (position, candidate) in originals.iter().enumerate() {
                if candidate.message == commit.message && repository.is_rewrite(candidate, &commit)? {
                    original = Some(position);
                }
            }
            if original.map(|position| originals.swap_remove(position)).is_none() && !rewritten.contains(&commit.id) {
                break;
            }
            commit = repository.read_commit(parent)?;
        }
        Ok(commit.id)
    }

    /// For a move to `to`, which joins HEAD and `other`. The other side's own changes count, so that one stays which the
    /// agent has made too. Only where that side may have the agent's work is it the move's change of the files.
    fn join(&mut self, other: Id, to: Id) -> Result<()> {
        if !self.may_have_own_work(other)? {
            return self.bring(other, false);
        }
        self.push(Arrival::new(self.at, to));
        Ok(())
    }

    /// Whether `other` has HEAD's commits, or changes every file that the first of them does, as their squash would.
    fn may_have_own_work(&self, other: Id) -> Result<bool> {
        let repository = self.repository;
        let Some(at) = self.at else { return Ok(true) };
        let [base] = repository.merge_bases(at, other)?[..] else { return Ok(true) };
        if base == at || repository.commits(other, &[at])?.iter().any(|it| self.made.contains(&it.id)) {
            return Ok(true);
        }
        let paths_up_to = |tip| -> Result<HashSet<_>> {
            Ok(repository.changes(Some(base), tip)?.into_iter().map(|change| change.path).collect())
        };
        let (ours, theirs) = (paths_up_to(at)?, paths_up_to(other)?);
        let own = repository.commits(at, &[other])?;
        let ids: HashSet<_> = own.iter().map(|commit| commit.id).collect();
        let first: Vec<_> = own.iter().filter(|commit| !commit.parents.iter().any(|id| ids.contains(id))).collect();
        let changes = repository.changes_of_each(&first)?;
        Ok(changes.iter().all(|change| theirs.contains(&change.path) || !ours.contains(&change.path)))
    }

    /// Adds what `other` has that HEAD lacks.
    fn bring(&mut self, other: Id, is_doubtful: bool) -> Result<()> {
        let repository = self.repository;
        let mut base =
            self.at.map(|at| repository.merge_bases(at, other)).transpose()?.and_then(|it| it.first().copied());
        // The checkpoint's files have this much of it already.
        if let Some(merging) = self.merging
            && repository.missing(ObjectKind::Commit, &[merging])?.is_empty()
            && repository.count_commits(merging, &[other])? == 0
            && repository.count_commits(merging, base.as_slice())? > 0
        {
            base = Some(merging);
        }
        self.push(Arrival { is_doubtful, ..Arrival::new(base, other) });
        Ok(())
    }

    /// The newest of the commits past `from` that are not known to be the agent's. A commit is known to be if the log says
    /// so, or if it has this working tree's author and no other branch has it.
    fn others_commits(&self, from: Option<Id>, to: Id) -> Result<Vec<Id>> {
        let repository = self.repository;
        let commits = repository.commits(to, from.as_slice())?;
        let mut parents: HashMap<_, _> = commits.into_iter().map(|commit| (commit.id, commit.parents)).collect();
        if parents.keys().all(|id| self.made.contains(id)) {
            return Ok(Vec::new());
        }
        let other_branches =
            repository.branches()?.into_iter().filter(|(name, _)| Some(name) != self.head.branch.as_ref());
        let shared: Vec<_> = other_branches.map(|(_, tip)| tip).collect();
        let private = repository.commits_not_under(&["refs/remotes"], &[to], &shared)?;
        let written_here = self.written_here(to, from.as_slice())?;
        let (mut pending, mut others) = (vec![to], Vec::new());
        while let Some(id) = pending.pop() {
            let Some(above) = parents.remove(&id) else { continue };
            if self.made.contains(&id) || private.contains(&id) && written_here.contains(&id) {
                pending.extend(above);
            } else {
                others.push(id);
            }
        }
        let mut newest = Vec::new();
        while let Some(id) = others.pop() {
            if repository.count_commits(id, &[&others[..], &newest[..]].concat())? > 0 {
                newest.push(id);
            }
        }
        Ok(newest)
    }

    /// Whether HEAD has this commit under another id, with the same author and the same files. It then brings nothing.
    fn is_reworded(&self, other: Id) -> Result<bool> {
        let repository = self.repository;
        let Some(at) = self.at else { return Ok(false) };
        let copy = repository.read_commit(other)?;
        let ids: Vec<_> = repository.commits(at, &[other])?.iter().map(|commit| commit.id).collect();
        Ok(repository.read_commits(&ids)?.iter().any(|it| it.tree == copy.tree && it.author == copy.author))
    }

    /// Whether nothing has ever come in: all commits are the agent's, but for those that its item was started on.
    fn has_only_own_work(&self, tip: Id) -> Result<bool> {
        let branch = self.head.branch.as_ref();
        let record = branch.map(|branch| ItemRecord::read(&self.repository.layout, branch)).transpose()?.flatten();
        let fork = record.filter(|record| record.synced.is_none()).and_then(|record| Some(record.fork?.commit));
        Ok(self.others_commits(fork, tip)?.is_empty())
    }

    /// The commits of `tip` past `beyond` that have this working tree's author.
    fn written_here(&self, tip: Id, beyond: &[Id]) -> Result<HashSet<Id>> {
        let repository = self.repository;
        let identities = Identities::configured(&*repository.config()?, repository.call.environment());
        let ids: Vec<_> = repository.commits(tip, beyond)?.iter().map(|commit| commit.id).collect();
        let commits = repository.read_commits(&ids)?;
        Ok(commits.iter().filter(|commit| identities.is_author(&commit.author)).map(|commit| commit.id).collect())
    }

    /// A switch to a branch without the agent's new commits leaves those behind, so it counts from the checkpoint.
    fn finish(self) -> Result<Since> {
        let Self { repository, start, mut arrivals, made, .. } = self;
        if let (Some(start), Some(at)) = (start, arrivals.iter().rposition(|arrival| arrival.is_switch)) {
            let gained = repository.commits(arrivals[at].to, &[start])?;
            if !gained.iter().any(|commit| made.contains(&commit.id)) && !has_copies(repository, &arrivals[at], start)?
            {
                arrivals.drain(..at);
                arrivals[0].from = start;
            }
        }
        Ok(Since { start, arrivals })
    }
}

/// Whether the arrival ends with a file as the agent has made it since `start`, as after a squash of its commits.
fn has_copies(repository: &Repository, arrival: &Arrival, start: Id) -> Result<bool> {
    let changes = repository.changes(Some(arrival.from), arrival.to)?;
    let changed: HashSet<_> = changes.iter().map(|change| &change.path).collect();
    Ok(repository.changes(Some(start), arrival.from)?.iter().any(|change| !changed.contains(&change.path)))
}
