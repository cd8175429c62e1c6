//! Staging the caller's paths, or everything for an eviction, and deciding whether that may be committed.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use super::{
    committed::Brought,
    conflicts::{self, EVICTION_MESSAGE},
    paths,
    unwanted::Unwanted,
};
use crate::{
    error::{Code, Error, Result, fail},
    fs::RepoPathBuf,
    git::{
        Change, Head, Id, Identities, IfDamaged, Look, Mode, Repository, Scope, Staged, Unfinished, Verify,
        failure::unmerged, names,
    },
    tree::{
        CommitDetails, Draft, Intent, LockedTree, Owner, guards, own_folders, refused_commit, submodules,
        sync_note::SyncNote,
    },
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

type Base<'a> = &'a dyn Fn() -> Result<Option<Id>>;

#[derive(Clone, Copy)]
enum Purpose<'a> {
    Work {
        message: &'a str,
        owner: Owner,
        /// The paths whose conflicts, unless they are marked, the caller has settled by naming them.
        named: &'a [RepoPathBuf],
        /// Gives an item's base, for the conflicts that an eviction has committed since.
        base: Base<'a>,
    },
    /// Takes open conflicts too, and says so.
    Eviction,
}

impl IsolatedWorktree {
    pub fn commit(&self, message: &str, paths: &[String]) -> Result<Committed> {
        let attempt = || {
            require_message(message)?;
            let tree = self.lock_tree(Intent::Work(self.branch()?))?;
            let committed = commit_as(&tree, &self.folder, Owner::Item, &|| self.base_commit(&tree), message, paths)?;
            // The commit stands, and a note that stays is about an earlier HEAD.
            let _ = refused_commit::forget(&tree);
            Ok(committed)
        };
        attempt().inspect_err(|failure: &Error| {
            if failure.code != Code::Aborted {
                self.note_failed_commit();
            }
        })
    }

    /// Keeps the item from landing without the work that the commit was to take.
    pub fn note_failed_commit(&self) {
        if let Ok(tree) = self.tree() {
            refused_commit::note(&tree);
        }
    }
}

pub fn require_message(message: &str) -> Result<()> {
    if names::clean_message(message).is_empty() || message.contains('\0') {
        fail!(InvalidArgument, "The commit message is blank or holds a NUL character");
    }
    Ok(())
}

/// Commits `given` in the user's own working tree, or everything in `cwd` if that is empty.
pub fn commit_paths(tree: &LockedTree, cwd: &Path, message: &str, given: &[String]) -> Result<Committed> {
    commit_as(tree, cwd, Owner::User, &|| Ok(None), message, given)
}

fn commit_as(
    tree: &LockedTree,
    cwd: &Path,
    owner: Owner,
    base: Base<'_>,
    message: &str,
    given: &[String],
) -> Result<Committed> {
    let (mut scope, mut skipped) = paths::scope(tree, cwd, given)?;
    let named = if given.is_empty() { Vec::new() } else { scope.paths().to_vec() };
    // The files of a sync's conflicts go in, whether or not the agent has reported them.
    if !given.is_empty() && SyncNote::under_way(tree)?.is_some() {
        scope = scope.with(tree.status(Look::Conflicts)?.unmerged());
    }
    if owner == Owner::Item {
        submodules::unstage_lagging(tree)?;
    }
    let purpose = Purpose::Work { message, owner, named: &named, base };
    let (id, staged) = tree.commit(|draft| prepare(tree, draft, scope.trusting_watch(), purpose))?;
    skipped.extend(paths::of_repositories(tree, cwd, &staged.repositories));
    Ok(Committed { id, skipped })
}

/// Commits everything that git does not ignore, and so concludes an unfinished merge.
pub fn preserve(tree: &LockedTree) -> Result<Option<Id>> {
    submodules::unstage_lagging(tree)?;
    Ok(tree.commit(|draft| prepare(tree, draft, Scope::everything(), Purpose::Eviction))?.0)
}

fn prepare(
    tree: &Repository,
    draft: &Draft<'_>,
    mut scope: Scope,
    purpose: Purpose<'_>,
) -> Result<(Staged, Option<CommitDetails>)> {
    let is_items_work = matches!(purpose, Purpose::Work { owner: Owner::Item, .. });
    let is_users = matches!(purpose, Purpose::Work { owner: Owner::User, .. });
    let unfinished = if is_items_work { tree.unfinished_but_for_am()? } else { tree.unfinished()? };
    if let Some(unfinished) = unfinished.filter(|it| is_users || it.is_rebase()) {
        return Err(guards::in_the_middle(tree, unfinished));
    }
    // In an item, what the agent has staged is its work too.
    if !is_users {
        scope.with_staged = vec![RepoPathBuf::default()];
    }
    let status = tree.status(Look::Conflicts)?;
    let unseen: Vec<_> = status.unmerged().into_iter().filter(|path| !scope.contains(path)).collect();
    if !unseen.is_empty() {
        return Err(unmerged(unseen));
    }
    let is_merge = unfinished == Some(Unfinished::MERGE);
    // To stage a submodule that has stayed behind would take the move of its pointer back.
    let mut lagging = submodules::catch_up(tree, if is_users { Owner::User } else { Owner::Item })?;
    lagging.retain(|path| scope.contains(path));
    let scope = scope.without(lagging.clone());
    let mut staged = tree.call.step("stage", || stage(tree, draft, scope.clone(), unfinished))?;
    // An eviction must take everything, since the folder goes.
    if matches!(purpose, Purpose::Work { .. }) {
        let ignored = ignored_moves(tree, &staged)?;
        if !ignored.is_empty() {
            let mut scope = scope.without(ignored.clone());
            scope.with_staged.extend(ignored.iter().cloned());
            staged = stage(tree, draft, scope, unfinished)?;
            staged.repositories.extend(ignored);
        }
    }
    staged.repositories.extend(lagging);

    let mut open = conflicts::still_open(tree, &status.conflicts, draft.head.commit, staged.tree)?;
    let mut settled = Vec::new();
    let (message, fallback, verify) = match purpose {
        Purpose::Work { message, named, base, .. } => {
            open.retain(|open| open.has_markers || !named.contains(&open.path));
            if !open.is_empty() {
                return Err(unmerged(open.iter().map(|open| &open.path)));
            }
            settled = settled_as_they_are(tree, &draft.head, base, named, &staged)?;
            let message = if settled.is_empty() {
                message.to_owned()
            } else {
                names::clean_message(message) + &conflicts::resolved_trailers(&settled)
            };
            (message, FALLBACK_IDENTITY, Verify::WithHooks)
        }
        Purpose::Eviction => (
            format!("{EVICTION_MESSAGE}\n{}", conflicts::unmerged_trailers(&open, is_merge)),
            EVICTION_IDENTITY,
            Verify::Skip,
        ),
    };
    let identities = Identities::configured_or(&draft.config, tree.call.environment(), fallback);
    let is_needed = is_merge || !staged.changes.is_empty() || !settled.is_empty();
    Ok((staged, is_needed.then_some(CommitDetails { message, identities, verify })))
}

/// The submodules whose pointers `staged` has moved, though `git add` would have left them as the index has them.
fn ignored_moves(tree: &Repository, staged: &Staged) -> Result<Vec<RepoPathBuf>> {
    let pointer_of = |change: &Change| change.new.filter(|new| new.mode == Mode::Submodule).map(|new| new.id);
    let moves: HashMap<_, _> = staged.changes.iter().filter_map(|it| Some((&it.path, pointer_of(it)?))).collect();
    let mut ignored = if moves.is_empty() { Vec::new() } else { tree.submodules_not_added()? };
    if !ignored.is_empty() {
        let indexed = tree.pointers()?;
        ignored.retain(|path| moves.get(path).zip(indexed.get(path)).is_some_and(|(new, old)| new != old));
    }
    Ok(ignored)
}

/// Those of the `named` files that an eviction has committed with a conflict, and that this commit does not change.
fn settled_as_they_are(
    tree: &Repository,
    head: &Head,
    base: Base<'_>,
    named: &[RepoPathBuf],
    staged: &Staged,
) -> Result<Vec<RepoPathBuf>> {
    let changed: HashSet<_> = staged.changes.iter().map(|change| &change.path).collect();
    let is_file = |path: &RepoPathBuf| path.under(tree.top()).symlink_metadata().is_ok_and(|found| !found.is_dir());
    let mut unchanged: Vec<_> = named.iter().filter(|path| !changed.contains(path) && is_file(path)).cloned().collect();
    let Some((branch, tip)) = head.branch.as_ref().zip(head.commit).filter(|_| !unchanged.is_empty()) else {
        return Ok(Vec::new());
    };
    let Some(base) = base().if_damaged(None)? else { return Ok(Vec::new()) };
    let (bases, commits) = (&[base], &tree.commits(tip, &[base]).if_damaged(Vec::new())?);
    let open = Brought { repository: tree, branch, tip, bases, commits }.untouched_since_eviction()?;
    unchanged.retain(|path| open.contains(path));
    Ok(unchanged)
}

/// Stages once more in the rare case that the first try took in what no commit should hold.
fn stage(tree: &Repository, draft: &Draft<'_>, scope: Scope, unfinished: Option<Unfinished>) -> Result<Staged> {
    let staged = draft.stage(&scope)?;
    let unwanted = Unwanted::among(tree, &staged.changes, staged.tree)?;
    if unwanted.is_empty() {
        return Ok(staged);
    }
    // The original leaves such a folder unignored.
    unwanted.conversations.iter().try_for_each(|folder| own_folders::ignore(&folder.under(tree.top())))?;
    let paths: Vec<_> = unwanted.pointers.iter().cloned().chain(unwanted.conversations).collect();
    // The conclusion of a merge must take all that is staged, which may be the other branch's.
    let takes_all = unfinished.is_some_and(Unfinished::ends_with_a_commit);
    let mut staged = draft.stage(&if takes_all { scope.without(paths) } else { scope.barring(paths) })?;
    staged.repositories.extend(unwanted.pointers);
    Ok(staged)
}
