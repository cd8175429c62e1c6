//! What an item's agent is doing right now. Nothing here takes a lock, or writes to the repository.

use std::{fs, path::Path};

use crate::{
    error::{Code, Result},
    fs::RepoPathBuf,
    git::{BranchName, Diff, FileStatus, Head, Id, Repository, Standing, Unfinished, names::DOT_GIT},
    tree::{
        folder::{self, State},
        journal::{Journal, Step},
        lock::WorktreeLock,
    },
};

/// A file can vanish while it is read, and the whole worktree too.
const LOOKS: usize = 3;

#[derive(Default)]
pub struct Status {
    /// `None` without a worktree.
    pub head: Option<Head>,
    pub ahead: usize,
    pub behind: usize,
    /// The git command's name.
    pub unfinished: Option<&'static str>,
    /// Sorted.
    pub files: Vec<(RepoPathBuf, FileStatus)>,
}

/// Whether a call is making or removing the worktree.
pub fn is_coming_or_going(root: &Repository, folder: &Path) -> bool {
    matches!(Journal::of(&root.layout, folder).pending(), Ok(Some(Step::Create(_) | Step::Remove(_))))
        && WorktreeLock::is_held(&root.layout, folder)
}

/// What `read` makes of the worktree. `None` if there is no whole one, and the folder holds nobody's work.
fn look<T>(root: &Repository, folder: &Path, read: impl Fn(&Repository) -> Result<T>) -> Result<Option<T>> {
    let attempt = || match folder::of(root, folder)? {
        _ if is_coming_or_going(root, folder) => Ok(None),
        State::Missing(_) => Ok(None),
        State::Foreign(cause) => Err(cause),
        // In a folder that was moved away meanwhile, every file looks deleted.
        State::Live(tree, _) => read(&tree).map(|seen| DOT_GIT.under(folder).exists().then_some(seen)),
    };
    (1..LOOKS).fold(attempt(), |seen, _| seen.or_else(|it| if it.code == Code::Aborted { Err(it) } else { attempt() }))
}

/// Without a worktree, the commits are counted on `branch`.
pub fn status(root: &Repository, folder: &Path, branch: Option<&BranchName>, base: Option<Id>) -> Result<Status> {
    let read = |tree: &Repository| {
        let (head, unfinished) = (Some(tree.head()?), tree.unfinished()?.map(|it| command_of(tree, it)));
        Ok(Status { head, unfinished, files: tree.file_statuses()?, ..Status::default() })
    };
    let seen = look(root, folder, read)?.unwrap_or_default();
    let tip = match (&seen.head, branch) {
        (Some(head), _) => head.commit,
        (None, branch) => branch.map(|branch| root.branch_tip(branch)).transpose()?.flatten(),
    };
    let Some(tip) = tip else { return Ok(seen) };
    let behind = base.map_or(Ok(0), |base| root.count_commits(base, &[tip]))?;
    Ok(Status { ahead: root.count_commits(tip, base.as_slice())?, behind, ..seen })
}

fn command_of(tree: &Repository, unfinished: Unfinished) -> &'static str {
    let is_reverting =
        || fs::read(tree.layout.git_dir.join("sequencer/todo")).is_ok_and(|it| it.starts_with(b"revert"));
    match () {
        () if unfinished.is_rebase() => "rebase",
        () if unfinished.ends_with_a_commit() => unfinished.command,
        // Between two commits of a series.
        () if is_reverting() => "revert",
        () => "cherry-pick",
    }
}

/// From the merge base, or without a base from HEAD, to the files as they are. `None` without a worktree.
pub fn diff(root: &Repository, folder: &Path, base: Option<Id>) -> Result<Option<Diff>> {
    look(root, folder, |tree| {
        let from = match (base, tree.head()?.commit) {
            (Some(base), Some(head)) => tree.merge_bases(base, head)?.first().copied(),
            (_, head) => head,
        };
        let mut paths = tree.uncommitted()?.paths;
        let mut standings = if paths.is_empty() { Vec::new() } else { tree.standings(&paths)? }.into_iter();
        // No commit would hold a nested repository, nor an ignored file that has just been untracked.
        paths.retain(|path| match standings.next() {
            Some(Standing::Tracked) => true,
            standing => standing == Some(Standing::Other) && !path.join(DOT_GIT).under(tree.top()).exists(),
        });
        tree.diff_files(from, &paths)
    })
}
