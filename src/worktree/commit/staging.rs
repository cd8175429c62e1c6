//! Staging the caller's paths, or everything for an eviction, and deciding whether that may be committed.

use std::path::Path;

use super::{
    conflicts::{self, EVICTION_MESSAGE},
    paths,
    unwanted::Unwanted,
};
use crate::{
    error::{Result, fail},
    fs::RepoPathBuf,
    git::{Id, Identities, Look, Repository, Scope, Staged, Unfinished, Verify, failure::unmerged, names},
    tree::{CommitDetails, Draft, Intent, LockedTree, Owner, guards, own_folders, submodules, sync_note::SyncNote},
    worktree::item::IsolatedWorktree,
};

/// The name and the address for a commit where git's settings have none.
pub const FALLBACK_IDENTITY: (&str, &str) = ("GoodVibes", "goodvibes@local");
const EVICTION_IDENTITY: (&str, &str) = ("goodvibes-eviction", "goodvibes@localhost");

pub struct Committed {
    /// `None` if there was nothing to commit.
    pub id: Option<Id>,
    /// The given paths that git ignores, and then the nested repositories that were left out.
    pub skipped: Vec<String>,
}

#[derive(Clone, Copy)]
enum Purpose<'a> {
    Work {
        message: &'a str,
        owner: Owner,
        /// The paths whose conflicts, unless they are marked, the caller has settled by naming them.
        decided: &'a [RepoPathBuf],
    },
    /// Takes open conflicts too, and says so.
    Eviction,
}

impl IsolatedWorktree {
    pub fn commit(&self, message: &str, paths: &[String]) -> Result<Committed> {
        require_message(message)?;
        commit_paths(&self.lock_tree(Intent::Work(self.branch()?))?, &self.folder, Owner::Item, message, paths)
    }
}

pub fn require_message(message: &str) -> Result<()> {
    if names::clean_message(message).is_empty() || message.contains('\0') {
        fail!(InvalidArgument, "The commit message is blank or holds a NUL character");
    }
    Ok(())
}

/// Commits `given`, or everything in `cwd` if that is empty.
pub fn commit_paths(tree: &LockedTree, cwd: &Path, owner: Owner, message: &str, given: &[String]) -> Result<Committed> {
    let (mut scope, mut skipped) = paths::scope(tree, cwd, given)?;
    let mut decided = Vec::new();
    // The files of a sync's conflicts go in, whether or not the agent has reported them.
    if !given.is_empty() && SyncNote::under_way(tree)?.is_some() {
        decided = scope.paths().to_vec();
        scope = scope.with(tree.status(Look::Conflicts)?.unmerged());
    }
    let purpose = Purpose::Work { message, owner, decided: &decided };
    let (id, staged) = tree.commit(|draft| prepare(tree, draft, scope, purpose))?;
    skipped.extend(paths::of_repositories(tree, cwd, &staged.repositories));
    Ok(Committed { id, skipped })
}

/// Commits everything that git does not ignore, and so concludes an unfinished merge.
pub fn preserve(tree: &LockedTree) -> Result<Option<Id>> {
    Ok(tree.commit(|draft| prepare(tree, draft, Scope::everything(), Purpose::Eviction))?.0)
}

fn prepare(
    tree: &Repository,
    draft: &Draft<'_>,
    mut scope: Scope,
    purpose: Purpose<'_>,
) -> Result<(Staged, Option<CommitDetails>)> {
    let unfinished = tree.unfinished()?;
    let is_users = matches!(purpose, Purpose::Work { owner: Owner::User, .. });
    if let Some(unfinished) = unfinished.filter(|it| is_users || it.is_rebase()) {
        return Err(guards::in_the_middle(tree, unfinished));
    }
    scope.with_all_staged = unfinished.is_some_and(Unfinished::ends_with_a_commit);
    let status = tree.status(Look::Conflicts)?;
    let unseen: Vec<_> = status.unmerged().into_iter().filter(|path| !scope.contains(path)).collect();
    if !unseen.is_empty() {
        return Err(unmerged(unseen));
    }
    let is_merge = unfinished == Some(Unfinished::MERGE);
    // To stage a submodule that has stayed behind would take the move of its pointer back.
    let mut lagging = submodules::catch_up(tree, if is_users { Owner::User } else { Owner::Item })?;
    lagging.retain(|path| scope.contains(path));
    let mut staged = tree.call.step("stage", || stage(tree, draft, scope.without(lagging.clone())))?;
    staged.repositories.extend(lagging);

    let mut open = conflicts::still_open(tree, &status.conflicts, draft.head.commit, staged.tree)?;
    let (message, fallback, verify) = match purpose {
        Purpose::Work { message, decided, .. } => {
            open.retain(|open| open.has_markers || !decided.contains(&open.path));
            if !open.is_empty() {
                return Err(unmerged(open.iter().map(|open| &open.path)));
            }
            (message.to_owned(), FALLBACK_IDENTITY, Verify::WithHooks)
        }
        Purpose::Eviction => {
            (format!("{EVICTION_MESSAGE}\n{}", conflicts::trailers(&open, is_merge)), EVICTION_IDENTITY, Verify::Skip)
        }
    };
    let identities = Identities::configured_or(&draft.config, tree.call.environment(), fallback);
    let is_needed = is_merge || !staged.changes.is_empty();
    Ok((staged, is_needed.then_some(CommitDetails { message, identities, verify })))
}

/// Stages once more in the rare case that the first try took in what no commit should hold.
fn stage(tree: &Repository, draft: &Draft<'_>, scope: Scope) -> Result<Staged> {
    let staged = draft.stage(&scope)?;
    let unwanted = Unwanted::among(tree, &staged.changes, staged.tree)?;
    if unwanted.is_empty() {
        return Ok(staged);
    }
    // The original leaves such a folder unignored.
    unwanted.conversations.iter().try_for_each(|folder| own_folders::ignore(&folder.under(tree.top())))?;
    let mut staged = draft.stage(&scope.without(unwanted.pointers.clone()).without(unwanted.conversations))?;
    staged.repositories.extend(unwanted.pointers);
    Ok(staged)
}
