//! What can be asked of git. Both routes answer every verb, and [`Repository`] offers each as a method.
//!
//! The in-process route may decline with `ERR_GIT_REQUIRED`, but only before it has changed a ref, the index or a
//! file. The verb then runs on the `git` executable.

use std::sync::Arc;

use super::{Repository, config::Config, model::*};
use crate::error::Result;

macro_rules! verbs {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $kind:ty),*) -> $output:ty;)*) => {
        pub(super) trait Verbs {
            $(fn $name(&self, $($argument: $kind),*) -> Result<$output>;)*
        }

        impl Repository {
            $(
                $(#[$doc])*
                pub fn $name(&self, $($argument: $kind),*) -> Result<$output> {
                    self.route(|git| git.$name($($argument),*))
                }
            )*
        }
    };
}

verbs! {
    fn config() -> Arc<Config>;
    fn has_hook(name: &str) -> bool;

    fn head() -> Head;
    /// The branch's commit, even if a tag has the same name.
    fn branch_tip(branch: &str) -> Option<Id>;
    /// The commit that any revision names.
    fn resolve(revision: &str) -> Option<Id>;
    fn create_branch(branch: &str, tip: Id) -> ();
    fn delete_branch(branch: &str) -> ();

    /// The shortest form that git would print.
    fn abbreviate(id: Id) -> String;
    fn merge_bases(one: Id, other: Id) -> Vec<Id>;
    /// How many commits `tip` has that `beyond` lacks.
    fn count_commits(tip: Id, beyond: Option<Id>) -> usize;
    /// Whether HEAD, a branch or the stash has a commit that did not come from a remote, and has not gone to one.
    fn has_unpushed_commits() -> bool;
    fn blob(id: Id) -> Vec<u8>;
    /// From one commit or tree to another, without looking for renames.
    fn changes(from: Option<Id>, to: Id) -> Vec<Change>;
    /// `git diff base...tip`. Without a base, all of `tip` is new.
    fn diff(base: Option<Id>, tip: Id) -> Diff;

    /// The index's paths, sorted.
    fn tracked() -> Vec<(RepoPath, Mode)>;
    fn standings(paths: &[RepoPath]) -> Vec<Standing>;
    fn unfinished() -> Option<Unfinished>;
    /// Nothing is staged, edited or untracked. Edits that an index flag hides count too.
    fn is_clean() -> bool;
    /// From HEAD to the index. Fails if a path is unmerged.
    fn staged_changes() -> Vec<Change>;
    /// The paths at which something is on disk, but not the given entry.
    fn differing(entries: &[(&[u8], Entry)]) -> Vec<RepoPath>;

    /// Registers a worktree and fills its folder. After a failure the caller clears up.
    fn check_out(worktree: &NewWorktree<'_>) -> ();
    /// Writes the drafts, and changes nothing else. The caller holds the index's lock.
    fn stage(head: &Head, scope: &Scope, drafts: &Drafts) -> Staged;
    /// Makes the commit and moves HEAD to it.
    fn record(commit: &Commit<'_>) -> ();
    /// The outcome of a true merge. Writes objects only.
    fn predict_merge(incoming: Incoming<'_>) -> Prediction;
    /// Updates the files, then the index, then HEAD. Gives the paths of conflicts that the prediction missed.
    fn merge(merge: &Merge<'_>) -> Vec<RepoPath>;
    /// Forgets that a merge of `tip` is under way, if one is.
    fn quit_merge(tip: Id) -> ();
    /// Puts these index entries back to HEAD's.
    fn unstage(paths: &[RepoPath]) -> ();
    /// Overwrites these files with the index's.
    fn restore_files(paths: &[RepoPath]) -> ();
}
