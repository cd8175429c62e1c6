//! Telling a submodule that has stayed behind its pointer from one that someone has moved away from it.
//!
//! Both look the same to git. The reflogs show the difference: a submodule that was moved on purpose has been at its
//! pointer since that last changed. So this also finds one that the agent's own `git merge` has left behind.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    fs::RepoPath,
    git::{Entry, Id, IfDamaged, Repository, hex},
    tree::journal::note,
};

/// How many of the working tree's last commits are searched for a submodule's earlier pointers.
const MOST_MOVES: usize = 100;

/// In the git folder of a submodule that could not follow. It may have been at the same pointer before.
#[derive(Serialize, Deserialize)]
struct Missed {
    #[serde(default, with = "hex")]
    from: Option<Id>,
    #[serde(with = "hex")]
    to: Id,
    /// How long its reflog was then.
    moves: usize,
}

fn note_of(inner: &Repository) -> PathBuf {
    inner.layout.git_dir.join("agent-state-missed.json")
}

pub fn note_missed(inner: &Repository, from: Option<Id>, to: Id) -> Result<()> {
    note::write(&note_of(inner), &Missed { from, to, moves: inner.head_moves()?.len() })
}

pub fn forget_missed(inner: &Repository) -> Result<()> {
    note::delete(&note_of(inner))
}

/// The other commits at which `tree` has had the submodule `inner` lately, newest first.
pub fn earlier_pointers(tree: &Repository, path: &RepoPath, inner: &Repository, pointer: Id) -> Result<Vec<Id>> {
    let missed: Option<Missed> = note::read(&note_of(inner))?;
    let mut pointers = Vec::from_iter(missed.and_then(|missed| missed.from));
    let mut commits = Vec::from_iter(tree.head()?.commit);
    // The entry that led to a move's start may have expired.
    let ends = tree.head_moves()?.into_iter().rev().flat_map(|it| [Some(it.to), it.from]);
    commits.extend(ends.flatten().filter(|commit| !commit.is_null()));
    commits.dedup();
    for commit in commits.into_iter().take(MOST_MOVES) {
        let entry = tree.entry_at(commit, path).if_damaged(None)?;
        pointers.extend(entry.and_then(Entry::pointer));
    }
    pointers.retain(|earlier| *earlier != pointer);
    Ok(pointers)
}

/// Whether to commit the place of the submodule `inner` would take back a move of its `pointer`.
pub fn is_lagging(tree: &Repository, path: &RepoPath, inner: &Repository, pointer: Id) -> Result<bool> {
    let Some(now) = inner.head()?.commit.filter(|now| *now != pointer) else { return Ok(false) };
    let earlier = earlier_pointers(tree, path, inner, pointer)?;
    let visited: Vec<_> = inner.head_moves()?.into_iter().map(|it| it.to).collect();
    let missed = note::read::<Missed>(&note_of(inner))?.filter(|missed| missed.to == pointer);
    let at_earlier = earlier.iter().find_map(|earlier| visited.iter().position(|commit| commit == earlier));
    let Some(since) = missed.map(|missed| missed.moves).or(at_earlier) else { return Ok(earlier.contains(&now)) };
    if visited.iter().skip(since).any(|commit| *commit == pointer) {
        return Ok(false);
    }
    // A commit that builds on the pointer takes nothing back, unless the pointer has moved back from that commit.
    Ok(earlier.contains(&now) || inner.count_commits(pointer, &[now]).if_damaged(1)? > 0)
}
