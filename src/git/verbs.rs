//! What can be asked of git. [`Repository`] offers each verb as a method, and picks its route.
//!
//! A verb that changes no ref, index or file is simply tried in process. For one that does, the in-process route first
//! makes a [`Plan`](super::native::Plan), which is its last chance to decline.

use std::{collections::HashSet, path::Path, sync::Arc};

use super::{
    BranchName, Registration, Repository, StoredCommit,
    config::Config,
    index::{drafts::Drafts, scope::Scope},
    model::*,
    transfer::*,
};
use crate::{
    error::Result,
    fs::{RepoPath, RepoPathBuf, confined::Kind},
};

macro_rules! verbs {
    ($route:ident: $($(#[$doc:meta])* fn $name:ident($($argument:ident: $kind:ty),*) -> $output:ty;)*) => {
        impl Repository {
            $(
                $(#[$doc])*
                pub fn $name(&self, $($argument: $kind),*) -> Result<$output> {
                    verbs!(@$route self $name($($argument),*))
                }
            )*
        }
    };
    (@reads $self:ident $name:ident $arguments:tt) => {
        $self.read(stringify!($name), |native| native.$name $arguments, |git| git.$name $arguments)
    };
    (@writes $self:ident $name:ident $arguments:tt) => {
        $self.write(stringify!($name), |native| native.$name $arguments, |git| git.$name $arguments)
    };
}

verbs! { reads:
    fn config() -> Arc<Config>;
    fn has_hook(name: &str) -> bool;

    fn head() -> Head;
    /// The branch's commit, even if a tag has the same name.
    fn branch_tip(branch: &BranchName) -> Option<Id>;
    /// The commit that any revision names.
    fn resolve(revision: &str) -> Option<Id>;
    /// HEAD's reflog, oldest first.
    fn head_moves() -> Vec<HeadMove>;

    /// The shortest form that git would print.
    fn abbreviate(id: Id) -> String;
    fn merge_bases(one: Id, other: Id) -> Vec<Id>;
    /// How many commits `tip` has that all of `beyond` lack.
    fn count_commits(tip: Id, beyond: &[Id]) -> usize;
    /// Those commits, in no order.
    fn commits(tip: Id, beyond: &[Id]) -> Vec<CommitSummary>;
    /// Whether a tag, a remote branch, or a branch other than `except` has the commit. Symbolic refs do not count.
    fn is_under_a_ref(commit: Id, except: Option<&BranchName>) -> bool;
    /// The commits of HEAD, of any ref and of `also`, but for those of `except` and of the refs in the folders `holders`.
    fn commits_not_under(holders: &[&str], also: &[Id], except: &[Id]) -> HashSet<Id>;
    fn read_commits(ids: &[Id]) -> Vec<StoredCommit>;
    fn blob(id: Id) -> Vec<u8>;
    /// `None` for a binary blob.
    fn text(id: Id) -> Option<Vec<u8>>;
    /// What a commit or a tree has at a path.
    fn entry_at(tree: Id, path: &RepoPath) -> Option<Entry>;
    /// The paths that the `.gitmodules` of a commit or a tree names.
    fn declared_submodules(tree: Id) -> Vec<Vec<u8>>;
    /// What the working tree's `.gitmodules` names.
    fn named_submodules() -> Vec<Submodule>;
    /// From one commit or tree to another, without looking for renames.
    fn changes(from: Option<Id>, to: Id) -> Vec<Change>;
    /// At least those of the edited text files among `changes` in which a new line has `text`, a plain word.
    fn edits_mentioning(from: Id, to: Id, changes: &[Change], text: &str) -> Vec<RepoPathBuf>;
    /// `git diff base...tip`. Without a base, all of `tip` is new.
    fn diff(base: Option<Id>, tip: Id) -> Diff;

    /// The index's paths, sorted.
    fn tracked() -> Vec<(RepoPathBuf, Mode)>;
    fn standings(paths: &[RepoPathBuf]) -> Vec<Standing>;
    fn unfinished() -> Option<Unfinished>;
    /// The index's unmerged paths, and those that were unmerged until someone staged them.
    fn conflicts() -> Vec<Conflict>;
    /// Nothing is staged, edited or untracked. Edits that an index flag hides count too.
    fn is_clean() -> bool;
    /// All that keeps the working tree from being clean.
    fn uncommitted() -> Uncommitted;
    /// The same paths, each with how it differs.
    fn file_statuses() -> Vec<(RepoPathBuf, FileStatus)>;
    /// From a commit to the index, as it would be with `paths` staged. Stores no object.
    fn diff_files(from: Option<Id>, paths: &[RepoPathBuf]) -> Diff;
    /// Where the index differs from HEAD, or is unmerged.
    fn staged_paths() -> Vec<RepoPathBuf>;
    /// The tree that an unfinished merge wrote to the files, markers and all. An older git does not keep it.
    fn merged_files() -> Option<Id>;
    /// From HEAD to the index. Fails if a path is unmerged.
    fn staged_changes() -> Vec<Change>;
    /// The paths at which something is on disk, but not the given entry.
    fn differing(entries: &[(&RepoPath, Entry)]) -> Vec<RepoPathBuf>;

    // These write objects, which nothing refers to yet.

    fn store(kind: ObjectKind, content: &[u8]) -> Id;
    /// Signed, if the settings say so.
    fn write_commit(commit: &NewCommit<'_>) -> Id;
    /// The outcome of a true merge.
    fn predict_merge(incoming: Incoming<'_>) -> Prediction;
    /// `ours` with the changes from `ancestor` to `theirs`, as a cherry-pick makes them. Each is a commit or a tree.
    fn merge_trees(ancestor: Id, ours: Id, theirs: Id) -> Prediction;
}

verbs! { writes:
    /// `start` is how the reflog names the tip.
    fn create_branch(branch: &BranchName, tip: Id, start: &str) -> ();
    fn delete_branch(branch: &BranchName) -> ();
    /// For a branch that is not checked out. Fails unless it is at `from`.
    fn move_branch(branch: &BranchName, from: Option<Id>, to: Id, reason: &str) -> ();
    /// Writes a ref that is no branch, by its full name.
    fn set_ref(name: &str, commit: Id) -> ();
    fn delete_ref(name: &str) -> ();

    /// Registers a worktree and fills its folder. After a failure the caller clears up.
    fn check_out(worktree: &NewWorktree<'_>) -> ();
    /// Registers a folder that already has its files. It has no index yet.
    fn register(folder: &Path, branch: &BranchName) -> Registration;
    /// Tells a submodule's git folder and its working tree where the other now is.
    fn link_submodule(git_dir: &Path, folder: &Path) -> ();
    /// Makes a submodule's git folder from a repository on this machine, in one step and without the network.
    fn clone_submodule(source: &Repository, git_dir: &Path) -> ();
    /// Fetches the HEAD and the remote branches of another copy of this repository on this machine.
    fn fetch_copy(source: &Repository) -> ();
    /// Copies a submodule's address into the settings, unless they have it.
    fn init_submodule(path: &RepoPath) -> ();
    /// Checks a submodule out, over whatever its folder holds. Fetches what its git folder lacks.
    fn update_submodule(path: &RepoPath) -> ();

    /// Writes the drafts, and changes nothing else. The caller holds the index's lock.
    fn stage(head: &Head, scope: &Scope, drafts: &Drafts) -> Staged;
    /// Makes the commit and moves HEAD to it.
    fn record(commit: &Commit<'_>) -> ();
    /// Updates the files, then the index, then HEAD. Gives the paths of conflicts that the prediction missed.
    fn merge(merge: &Merge<'_>) -> Vec<RepoPathBuf>;
    /// Updates the files, then the index, then HEAD.
    fn switch(switch: &Switch<'_>) -> ();
    /// Merges as `git merge` does, which leaves a conflict in the files and the index.
    fn start_merge(incoming: Incoming<'_>) -> ();
    /// Writes HEAD's version of the `missing` files, puts the whole index back to HEAD's, and forgets the merge.
    fn give_up_merge(missing: &[RepoPathBuf]) -> ();
    /// Forgets that a merge of `tip` is under way, if one is.
    fn quit_merge(tip: Id) -> ();
    /// Puts these index entries back to HEAD's.
    fn unstage(paths: &[RepoPathBuf]) -> ();
    /// Overwrites these files with the index's.
    fn restore_files(paths: &[RepoPathBuf]) -> ();
}

// Taking a working tree's state to another repository.

verbs! { reads:
    /// The commit of a remote branch, by its full name.
    fn remote_tip(name: &str) -> Option<Id>;
    fn index_changes() -> IndexChanges;
    /// Those of `ids` that are no object of this kind here.
    fn missing(kind: ObjectKind, ids: &[Id]) -> Vec<Id>;
    /// Whether all is here that `tips` need and `beyond` lack.
    fn is_connected(tips: &[Id], beyond: &[Id]) -> bool;
    /// Gives `take` each blob, with its position in `ids`.
    fn each_blob(ids: &[Id], take: &dyn Fn(usize, &[u8]) -> Result<()>) -> ();
    fn pack(content: PackContent<'_>) -> Vec<u8>;
    /// Adds a pack's objects.
    fn unpack(pack: &[u8]) -> ();
    /// Stores files byte for byte. `None` for one that is gone.
    fn store_unfiltered(files: &[(RepoPathBuf, Kind)]) -> Vec<Option<Id>>;
}

verbs! { writes:
    /// Changes no file of the working tree, and runs no hook.
    fn reset(reset: &Reset<'_>) -> ();
    fn restore_files_without_hooks(paths: &[RepoPathBuf]) -> ();
}
