//! What can be asked of git. [`Repository`] offers each verb as a method, and picks its route.
//!
//! A verb that changes no ref, index or file is simply tried in process. For one that does, the in-process route first
//! makes a [`Plan`](super::native::Plan), which is its last chance to decline.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    BranchName, Content, Convert, IndexEdit, IndexLock, Registration, Repository, StoredCommit,
    config::Config,
    index::{drafts::Drafts, scope::Scope},
    model::*,
};
use crate::{
    error::Result,
    fs::{RepoPath, RepoPathBuf, confined::Kind},
};

macro_rules! verbs {
    (needs_git $reason:literal: $($(#[$doc:meta])* fn $name:ident($($argument:ident: $kind:ty),*) -> $output:ty;)*) => {
        impl Repository {
            $(
                $(#[$doc])*
                pub fn $name(&self, $($argument: $kind),*) -> Result<$output> {
                    self.only_git(stringify!($name), $reason)?.$name($($argument),*)
                }
            )*
        }
    };
    (reads: $($(#[$doc:meta])* fn $name:ident($($argument:ident: $kind:ty),*) -> $output:ty;)*) => {
        impl Repository {
            $(
                $(#[$doc])*
                pub fn $name(&self, $($argument: $kind),*) -> Result<$output> {
                    self.read(stringify!($name), |native| native.$name($($argument),*), |git| git.$name($($argument),*))
                }
            )*
        }
    };
    (writes: $($(#[$doc:meta])* fn $name:ident($($argument:ident: $kind:ty),*) -> $output:ty;)*) => {
        /// The verbs that change a ref, an index or a working tree. Only the locked tree may use them.
        pub trait WriteVerbs {
            $(
                $(#[$doc])*
                fn $name(&self, $($argument: $kind),*) -> Result<$output>;
            )*
        }

        impl WriteVerbs for Repository {
            $(
                fn $name(&self, $($argument: $kind),*) -> Result<$output> {
                    self.write(stringify!($name), |native| native.$name($($argument),*), |git| git.$name($($argument),*))
                }
            )*
        }
    };
}

verbs! { reads:
    fn config() -> Arc<Config>;
    fn has_hook(name: &str) -> bool;

    fn head() -> Head;
    /// The branch's commit, even if a tag has the same name.
    fn branch_tip(branch: &BranchName) -> Option<Id>;
    /// Every local branch, with its commit.
    fn branches() -> Vec<(BranchName, Id)>;
    /// The commit that any revision names.
    fn resolve(revision: &str) -> Option<Id>;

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
    /// What a checkout would write for a regular file.
    fn checked_out(path: &RepoPath, blob: Id) -> Vec<u8>;
    /// What a commit or a tree has at a path.
    fn entry_at(tree: Id, path: &RepoPath) -> Option<Entry>;
    /// From one commit or tree to another, without looking for renames.
    fn changes(from: Option<Id>, to: Id) -> Vec<Change>;
    /// Whether two commits differ at any of these files.
    fn differ_at(one: Id, other: Id, paths: &HashSet<RepoPathBuf>) -> bool;
    /// Those of each commit, from its first parent, in one list.
    fn changes_of_each(commits: &[&CommitSummary]) -> Vec<Change>;
    /// At least those of the text files among `changes` that have gained one of `words`, which are no patterns.
    fn files_mentioning(from: Option<Id>, to: Id, changes: &[Change], words: &[&str]) -> Vec<RepoPathBuf>;
    /// The commits that `tip` has and `onto` lacks, for which `onto` has another with the same patch id.
    fn already_picked(tip: Id, onto: Id) -> HashSet<Id>;
    /// `git diff base...tip`. Without a base, all of `tip` is new.
    fn diff(base: Option<Id>, tip: Id) -> Diff;
    /// The files of that diff, without its text.
    fn changed_files(base: Option<Id>, tip: Id) -> Vec<ChangedFile>;

    /// The index's paths, sorted.
    fn tracked() -> Vec<(RepoPathBuf, Mode)>;
    /// The index's submodules with their commits, but for those in conflict.
    fn pointers() -> BTreeMap<RepoPathBuf, Id>;
    /// The submodules whose pointers `git add` leaves alone, as newer gits do for `ignore = all`.
    fn submodules_not_added() -> Vec<RepoPathBuf>;
    fn classify(paths: &[RepoPathBuf]) -> Vec<PathClass>;
    /// The paths that a checkout leaves alone: those outside a sparse checkout, or with the flag `skip-worktree`.
    fn skipped_among(paths: &[RepoPathBuf]) -> Vec<RepoPathBuf>;
    /// The paths for which the attributes on disk give the attribute `name` a value.
    fn with_attribute(name: &str, paths: &[&RepoPath]) -> HashSet<RepoPathBuf>;
    /// From a commit to the index, as it would be with `paths` staged. Stores no object.
    fn diff_files(from: Option<Id>, paths: &[RepoPathBuf]) -> Diff;
    /// The paths at which something is on disk, but not the given entry.
    fn files_unlike(entries: &[(&RepoPath, Entry)]) -> Vec<RepoPathBuf>;

    /// The message that git would give a merge commit.
    fn merge_message(incoming: Incoming<'_>) -> Vec<u8>;

    // These write objects that nothing refers to yet, or drafts.

    /// The content of each change's new side, which is a file or a link.
    fn convert(files: &[Change], how: Convert) -> Vec<Content>;
    /// The tree of `base`, with these paths as `git add` would find them. They are sorted.
    fn tree_with_files(base: Id, paths: &[RepoPathBuf]) -> Id;
    /// The tree of `base`, with the new side of each change. They are sorted.
    fn tree_with(base: Id, changes: &[Change]) -> Id;
    /// The blob that `git add` would make of a regular file with this content, where the index has `tracked`.
    fn store_as_file(path: &RepoPath, content: &[u8], tracked: Option<Id>) -> Id;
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
    /// Writes one of this working tree's own refs, such as ORIG_HEAD.
    fn set_pseudo_ref(name: &str, id: Id) -> ();
    /// Moves HEAD, and its branch with it. Fails unless it is at `from`.
    fn move_head(from: &Head, to: Id, reason: &str) -> ();
    /// Puts HEAD on `branch`, and that at `to`, wherever they are. Runs no hook.
    fn reset_head(branch: &BranchName, to: Option<Id>, reason: &str) -> ();

    /// Registers a worktree and fills its folder. After a failure the caller clears up.
    fn check_out(worktree: &NewWorktree<'_>) -> ();
    /// Registers a folder that already has its files. It has no index yet.
    fn register(folder: &Path, branch: &BranchName) -> Registration;

    /// Writes the drafts, and changes nothing else. The caller holds the index's lock.
    fn stage(head: &Head, scope: &Scope, drafts: &Drafts) -> Staged;
    /// Makes the commit and moves HEAD to it.
    fn record(commit: &Commit<'_>) -> ();
    /// Runs no hook.
    fn edit_index(edit: &IndexEdit, lock: &IndexLock) -> ();
    /// Puts these index entries back to HEAD's.
    fn unstage(paths: &[RepoPathBuf]) -> ();
}

// Taking a working tree's state to another repository.

verbs! { reads:
    /// The commit of a remote branch, by its full name.
    fn remote_tip(name: &str) -> Option<Id>;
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

verbs! { needs_git "a submodule":
    /// The paths that the `.gitmodules` of a commit or a tree names.
    fn declared_submodules(tree: Id) -> Vec<Vec<u8>>;
    /// Tells a submodule's git folder and its working tree where the other now is.
    fn link_submodule(git_dir: &Path, folder: &Path) -> ();
}

verbs! { needs_git "checking a submodule out":
    /// What the working tree's `.gitmodules` names.
    fn named_submodules() -> Vec<Submodule>;
    /// Makes a submodule's git folder from a repository on this machine, in one step and without the network.
    fn clone_submodule(source: &Repository, git_dir: &Path) -> ();
    /// Fetches the HEAD and the remote branches of another copy of this repository on this machine.
    fn fetch_copy(source: &Repository) -> ();
    /// Fetches one commit from such a copy, and moves no ref.
    fn fetch_from(source: &Repository, commit: Id) -> ();
    /// Fetches from a submodule's own remote, as `git submodule update` would.
    fn fetch_commit(commit: Id) -> ();
    /// Copies a submodule's address into the settings, unless they have it.
    fn init_submodule(path: &RepoPath) -> ();
    /// Checks a submodule out, over whatever its folder holds. Fetches what its git folder lacks.
    fn update_submodule(path: &RepoPath, has_commit: bool) -> ();
    /// Writes a ref in a submodule's git folder, whose files may be gone.
    fn set_submodule_ref(name: &str, commit: Id) -> ();
    /// Moves this submodule to a commit. Its edits come along, and it fails if one is in the way.
    fn detach_at(commit: Id) -> ();
    /// The folder in which a submodule's repository was last checked out.
    fn folder_of_submodule(git_dir: &Path) -> Option<PathBuf>;
}

verbs! { needs_git "leaving a conflict in the files":
    fn merge_with_markers(incoming: Incoming<'_>) -> MergedTree;
    /// Has git record the conflicts, and offer the resolutions that it knows, if it is set to.
    fn rerere() -> ();
}

verbs! { needs_git "an unfinished merge":
    /// The tree that an unfinished merge wrote to the files, markers and all. An older git does not keep it.
    fn merged_files() -> Option<Id>;
    /// Whether the attributes leave it to git to merge the file's lines, and so to mark a conflict in it.
    fn merges_by_lines(path: &RepoPath) -> bool;
}

verbs! { needs_git "a filter":
    /// What a checkout would write for each of these files. `None` where that is binary.
    fn smudged_texts(files: &[(&RepoPath, Entry)]) -> Vec<Option<Vec<u8>>>;
}

verbs! { needs_git "the setting merge.verifySignatures":
    fn verify_signature(commit: Id) -> ();
}
