//! Whose a worktree is once it has left its branch, and what it holds that its branch lacks.

use std::{collections::HashSet, fs, path::Path};

use super::{nested, refused_commit};
use crate::{
    error::{IoContext, Result, error, fail},
    git::{BranchName, HeadMove, Id, IfDamaged, Mode, Prediction, Registration, Repository},
};

/// In a registration: the branch that the worktree was made or last opened for.
const OWNER_FILE: &str = "item-branch";

fn owner(tree: &Repository) -> Result<Option<BranchName>> {
    let file = tree.layout.git_dir.join(OWNER_FILE);
    let text = fs::read(&file).unless_missing("read", &file)?.unwrap_or_default();
    Ok(BranchName::new(String::from_utf8_lossy(&text).trim_end()).ok())
}

pub fn record(tree: &Repository, branch: &BranchName) -> Result<()> {
    let file = tree.layout.git_dir.join(OWNER_FILE);
    if owner(tree)?.as_ref() == Some(branch) {
        Ok(())
    } else {
        fs::write(&file, format!("{branch}\n")).cannot("write", &file)
    }
}

/// Whether the worktree is on `branch`, or was until its agent left it. `tree` need only have its refs.
pub fn belongs_to(tree: &Repository, branch: &BranchName) -> Result<bool> {
    let current = tree.branch()?;
    if current.as_ref() == Some(branch) {
        return Ok(true);
    }
    if let Some(owner) = owner(tree)? {
        return Ok(owner == *branch);
    }
    // Git or the original made it, so only the reflog can tell.
    let moves = tree.head_moves()?;
    let origins: Vec<_> = moves.iter().filter_map(HeadMove::origin).collect();
    Ok(origins.contains(&&**branch)
        || registration_of(tree).will_return_to(branch)
        || current.is_none() && origins.is_empty() && tree.unfinished()?.is_none_or(|it| !it.is_rebase()))
}

fn registration_of(tree: &Repository) -> Registration {
    Registration { git_dir: tree.layout.git_dir.clone(), folder: tree.top().to_owned() }
}

pub fn require_own(tree: &Repository, branch: &BranchName) -> Result<()> {
    if !belongs_to(tree, branch).if_damaged(true)? {
        let other = tree.branch()?.map_or_else(|| "another branch".to_owned(), |other| other.to_string());
        fail!(WrongBranch, "{} is the worktree of {other}, not of {branch}, so it was kept", tree.top().display());
    }
    Ok(())
}

/// An outcome that speaks of the branch alone would tell the caller that the worktree may go.
pub fn require_all_on_branch(
    root: &Repository,
    folder: &Path,
    branch: &BranchName,
    base: impl Fn() -> Result<Option<Id>>,
) -> Result<()> {
    let found = Repository::at(folder, &root.call).if_damaged(None)?;
    let (tree, is_live) = match found {
        Some(tree) if tree.layout.common_dir == root.layout.common_dir && tree.layout != root.layout => (tree, true),
        other => match Registration::find(&root.layout, folder)? {
            None => return Ok(()),
            Some(_) if other.is_some() => fail!(
                NotAWorktree,
                "{} has become a repository of its own, whose commits {branch} lacks",
                folder.display()
            ),
            Some(stale) => (root.registered(&stale), false),
        },
    };
    if tree.branch()?.as_ref() == Some(branch) {
        if is_live {
            refused_commit::require_none(&tree)?;
        }
        require_none_left_behind(root, &tree, folder, branch, &base)?;
        return require_pinned_commits_pushed(root, &tree, branch, base);
    }
    if !belongs_to(&tree, branch)? {
        return Ok(());
    }
    let (head, beyond) = (tree.head()?, Vec::from_iter(base()?.into_iter().chain(root.branch_tip(branch)?)));
    let has_commits = head.commit.map(|commit| root.count_commits(commit, &beyond)).transpose()?.is_some_and(|n| n > 0);
    if has_commits || is_live && !tree.is_clean()? {
        let place = head.branch.map_or_else(|| "a detached HEAD".to_owned(), |other| format!("the branch {other}"));
        let left_out = error!(WrongBranch, "{} has work on {place} that {branch} lacks", folder.display());
        return Err(left_out.advising(format!("Bring it onto {branch}, and switch back to that branch")));
    }
    require_none_left_behind(root, &tree, folder, branch, &base)
}

/// The agent may have committed on a detached HEAD, and then have switched away. Only the reflog has those commits.
fn require_none_left_behind(
    root: &Repository,
    tree: &Repository,
    folder: &Path,
    branch: &BranchName,
    base: impl Fn() -> Result<Option<Id>>,
) -> Result<()> {
    for commit in left_behind(&tree.head_moves()?) {
        if !is_taken_in(root, commit, branch, base()?).if_damaged(true)? {
            let left_out = error!(
                WrongBranch,
                "{} left the commit {commit} on a detached HEAD, and {branch} lacks it",
                folder.display()
            );
            return Err(
                left_out.advising(format!("Merge it into {branch}, or set it aside with git branch <name> {commit}"))
            );
        }
    }
    Ok(())
}

/// The detached commits that a switch has left, where the agent had committed, and had not just looked around.
fn left_behind(moves: &[HeadMove]) -> Vec<Id> {
    const MAKERS: [&str; 4] = ["commit", "cherry-pick", "revert", "am"];
    let (mut made, mut left) = (HashSet::new(), Vec::new());
    for moved in moves {
        if MAKERS.iter().any(|maker| moved.reason.starts_with(maker)) || moved.reason.contains(": Merge made") {
            made.insert(moved.to);
        }
        // To go back to such a commit is to take it up again, as an amend does.
        left.retain(|commit| *commit != moved.to);
        left.extend(moved.left_behind().filter(|commit| made.contains(commit) && *commit != moved.to));
    }
    left
}

/// Whether a ref has the commit, or the branch has had it, a copy of it, or its changes.
fn is_taken_in(root: &Repository, commit: Id, branch: &BranchName, base: Option<Id>) -> Result<bool> {
    if root.is_under_a_ref(commit, None)? {
        return Ok(true);
    }
    let left = root.read_commit(commit)?;
    let own = root.commits(commit, &Vec::from_iter(root.branch_tip(branch)?.into_iter().chain(base)))?;
    let is_own = |id: &Id| own.iter().any(|commit| commit.id == *id);
    let fork = own.iter().flat_map(|commit| &commit.parents).find(|parent| !is_own(parent));
    let has_it = |tip: Id| -> Result<bool> {
        let then = root.read_commit(tip)?;
        if then.author == left.author && then.message == left.message || root.count_commits(commit, &[tip])? == 0 {
            return Ok(true);
        }
        let merged = fork.map(|fork| root.merge_trees(*fork, tip, commit)).transpose()?;
        Ok(matches!(merged, Some(Prediction::Clean { tree }) if tree == then.tree))
    };
    for tip in root.former_tips(branch)?.into_iter().rev() {
        if has_it(tip).if_damaged(false)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The base branch must not come to point at a submodule's commit that only this worktree has.
fn require_pinned_commits_pushed(
    root: &Repository,
    tree: &Repository,
    branch: &BranchName,
    base: impl Fn() -> Result<Option<Id>>,
) -> Result<()> {
    if !nested::MODULES.under(&tree.layout.git_dir).exists() {
        return Ok(());
    }
    let Some((base, tip)) = base()?.zip(root.branch_tip(branch)?) else { return Ok(()) };
    let changes = root.changes(root.merge_bases(base, tip)?.first().copied(), tip)?;
    let moves_a_pointer = changes.iter().filter_map(|change| change.new).any(|entry| entry.mode == Mode::Submodule);
    if moves_a_pointer { nested::require_submodules_pushed(root, &registration_of(tree)) } else { Ok(()) }
}
