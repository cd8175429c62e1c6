//! Replaying an item's commits on the base branch, and telling which changes that branch has had already.

use std::collections::HashMap;

use super::{plan::MergePlan, writer::Writer};
use crate::{
    error::{Result, fail},
    fs::RepoPathBuf,
    git::{Id, NewCommit, Prediction, Repository, StoredCommit, Verify},
};

/// The most commits of the base branch that are searched for a conflicting change. Through git, each costs a process.
const MOST_SEARCHED: usize = 100;

/// A commit, and the tree that its copy gets.
pub struct Pick {
    commit: StoredCommit,
    tree: Id,
}

/// The item's commits, oldest first.
pub fn line_of(repository: &Repository, plan: &MergePlan) -> Result<Vec<StoredCommit>> {
    let commits = plan.history(repository)?;
    if let Some(merge) = commits.iter().find(|commit| commit.parents.len() > 1) {
        fail!(
            InvalidArgument,
            "{} holds the merge commit {}, which a rebase cannot keep. Land it with the strategy 'squash'",
            plan.branch,
            merge.id
        );
    }
    Ok(commits)
}

/// As with git, a commit is dropped if the base branch has its changes or its patch, and kept if it never had any.
pub fn replay(repository: &Repository, plan: &MergePlan) -> Result<(Prediction, Vec<Pick>)> {
    let commits = line_of(repository, plan)?;
    let (Some(onto), Some(&fork)) = (plan.head.commit, plan.bases.first()) else {
        fail!(GitFailed, "{} has no commit in common with the base branch", plan.branch);
    };
    let phase = repository.call.phase("rebase", Some(commits.len() as u64));
    let (mut tree, mut picks) = (repository.read_commit(onto)?.tree, Vec::new());
    let mut parent_tree =
        repository.read_commit(commits.first().and_then(|it| it.parents.first()).map_or(fork, |it| *it))?.tree;
    let picked = repository.already_picked(plan.tip, onto)?;
    for commit in commits {
        let parent = commit.parents.first().copied().unwrap_or(fork);
        let was_empty = std::mem::replace(&mut parent_tree, commit.tree) == commit.tree;
        match repository.merge_trees(parent, tree, commit.id)? {
            Prediction::Clean { tree: next } if next == tree && !was_empty => {}
            _ if !was_empty && picked.contains(&commit.id) => {}
            Prediction::Clean { tree: next } => {
                tree = next;
                picks.push(Pick { commit, tree });
            }
            Prediction::Conflicts(paths) if was_made_before(repository, plan, parent, commit.id, &paths)? => {}
            conflicts => return Ok((conflicts, Vec::new())),
        }
        phase.advance(1)?;
    }
    phase.finish();
    Ok((Prediction::Clean { tree }, picks))
}

/// As under `git rebase`, prepare-commit-msg runs, and commit-msg does not.
pub fn write(writer: &Writer<'_>, picks: &[Pick], onto: &[Id]) -> Result<Id> {
    let mut parents = onto.to_vec();
    for Pick { commit: StoredCommit { author, encoding, message, .. }, tree } in picks {
        let plain = writer.commit(*tree, &parents, message);
        let copy = NewCommit { author: Some(author), encoding: encoding.as_deref().or(plain.encoding), ..plain };
        parents = vec![writer.write_with_hooks(copy, "message", Verify::Skip)?];
    }
    let Some(last) = parents.pop() else { fail!(Internal, "A rebase has neither a base nor a commit") };
    Ok(last)
}

/// Whether the base branch has all of the item's changes, or had them and has changed the same lines again.
pub fn is_redundant(repository: &Repository, plan: &MergePlan, merged: &Prediction) -> Result<bool> {
    match (merged, plan.head.commit, &plan.bases[..]) {
        (Prediction::Clean { tree }, Some(onto), _) if !plan.is_fast_forward => {
            Ok(*tree == repository.read_commit(onto)?.tree)
        }
        (Prediction::Conflicts(paths), _, &[fork]) => was_made_before(repository, plan, fork, plan.tip, paths),
        _ => Ok(false),
    }
}

/// Whether one of the base branch's own commits brought in the changes from `ancestor` to `theirs`.
fn was_made_before(
    repository: &Repository,
    plan: &MergePlan,
    ancestor: Id,
    theirs: Id,
    conflicts: &[RepoPathBuf],
) -> Result<bool> {
    let (Some(onto), Some(path)) = (plan.head.commit, conflicts.iter().min()) else { return Ok(false) };
    // It takes one commit to make a change, and another to conflict with it.
    if !(2..=MOST_SEARCHED).contains(&repository.count_commits(onto, &[plan.tip])?) {
        return Ok(false);
    }
    let commits = repository.commits(onto, &[plan.tip])?;
    let entries = commits.iter().map(|commit| Ok((commit.id, repository.entry_at(commit.id, path)?)));
    let entries: HashMap<_, _> = entries.collect::<Result<_>>()?;
    let has_them = |commit| -> Result<bool> {
        let ours = repository.read_commit(commit)?.tree;
        Ok(matches!(repository.merge_trees(ancestor, ours, theirs)?, Prediction::Clean { tree } if tree == ours))
    };
    for commit in &commits {
        if let Some(parent) = commit.parents.first()
            && entries.get(parent) != entries.get(&commit.id)
            && has_them(commit.id)?
            && !has_them(*parent)?
        {
            return Ok(true);
        }
    }
    Ok(false)
}
