//! Whose a worktree is once it has left its branch, and what was made off that branch. HEAD's reflog tells both.

use std::path::Path;

use super::state::if_unsure;
use crate::{
    error::{Result, error, fail},
    git::{BranchName, HeadMove, Id, Registration, Repository},
};

/// The branch that a move left, or the id of the detached commit.
fn origin(HeadMove { reason, .. }: &HeadMove) -> Option<&str> {
    let rest = reason.strip_prefix("checkout: moving from ").or(reason.strip_prefix("Branch: renamed refs/heads/"))?;
    rest.split(' ').next()
}

/// Whether the worktree is on `branch`, or was until its agent left it. `tree` need only have its refs.
pub fn belongs_to(tree: &Repository, branch: &BranchName) -> Result<bool> {
    let current = tree.branch()?;
    if current.as_ref() == Some(branch) {
        return Ok(true);
    }
    let moves = tree.head_moves()?;
    let origins: Vec<_> = moves.iter().filter_map(origin).collect();
    let registration = Registration { git_dir: tree.layout.git_dir.clone(), folder: tree.top().to_owned() };
    Ok(origins.contains(&&**branch)
        || registration.will_return_to(branch)
        || current.is_none() && origins.is_empty() && tree.unfinished()?.is_none_or(|it| !it.is_rebase()))
}

pub fn require_own(tree: &Repository, branch: &BranchName) -> Result<()> {
    if !if_unsure(belongs_to(tree, branch), true)? {
        let other = tree.branch()?.map_or_else(|| "another branch".to_owned(), |other| other.to_string());
        fail!(WrongBranch, "{} is the worktree of {other}, not of {branch}, so it was kept", tree.top().display());
    }
    Ok(())
}

/// The detached commits that HEAD has moved away from, newest first.
pub fn commits_left_behind(tree: &Repository) -> Result<Vec<Id>> {
    Ok(tree.head_moves()?.iter().rev().filter_map(|it| origin(it)?.parse().ok()).collect())
}

/// An outcome that speaks of the branch alone would tell the caller that the worktree may go.
pub fn require_no_work_off_branch(
    root: &Repository,
    folder: &Path,
    branch: &BranchName,
    landed: impl FnOnce() -> Result<Vec<Id>>,
) -> Result<()> {
    let live = Repository::at(folder, &root.call).ok().flatten();
    let live = live.filter(|tree| tree.layout.common_dir == root.layout.common_dir && tree.layout != root.layout);
    let is_live = live.is_some();
    let stale = || Registration::find(&root.layout, folder).map(|found| found.map(|stale| root.registered(&stale)));
    let Some(tree) = live.map_or_else(stale, |tree| Ok(Some(tree)))? else { return Ok(()) };
    if tree.branch()?.as_ref() == Some(branch) || !belongs_to(&tree, branch)? {
        return Ok(());
    }
    let (head, mut beyond) = (tree.head()?, landed()?);
    beyond.extend(root.branch_tip(branch)?);
    let has_commits = head.commit.map(|commit| root.count_commits(commit, &beyond)).transpose()?.is_some_and(|n| n > 0);
    if has_commits || is_live && !tree.is_clean()? {
        let place = head.branch.map_or_else(|| "a detached HEAD".to_owned(), |other| format!("the branch {other}"));
        let left_out = error!(WrongBranch, "{} has work on {place} that {branch} lacks", folder.display());
        return Err(left_out.advising(format!("Bring it onto {branch}, and switch back to that branch")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_switch_or_a_rename_says_where_head_came_from() {
        let of = |reason: &str| {
            origin(&HeadMove { to: Id::null(gix_hash::Kind::Sha1), reason: reason.to_owned() }).map(str::to_owned)
        };
        assert_eq!(of("checkout: moving from ws/one to HEAD").as_deref(), Some("ws/one"));
        assert_eq!(of("Branch: renamed refs/heads/ws/one to refs/heads/fix").as_deref(), Some("ws/one"));
        assert_eq!(of("commit: checkout: moving from a to b"), None);
    }
}
