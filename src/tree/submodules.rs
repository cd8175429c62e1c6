//! Checking an item's submodules out, from the root's copies where it has them.

use std::path::Path;

use super::{
    folder,
    locked::{LockedTree, mutex_of},
    nested,
    update::plan::untracked_in_the_way,
};
use crate::{
    call::log,
    error::{Error, Result},
    fault,
    fs::{RepoPathBuf, mutex::FileMutex, remove},
    git::{Change, Entry, Id, IfDamaged, Mode, ObjectKind, Repository, Submodule, names::DOT_GIT},
};

/// At every depth. A submodule that is checked out stays as it is.
pub fn check_out(root: &Repository, tree: &LockedTree) -> Result<()> {
    check_out_from(Some(root), tree)
}

/// `original` is the root's counterpart of `tree`.
fn check_out_from(original: Option<&Repository>, tree: &Repository) -> Result<()> {
    let pointers = nested::submodules(tree)?;
    if pointers.is_empty() {
        return Ok(());
    }
    for submodule in tree.named_submodules()?.iter().filter(|it| pointers.contains(&it.path)) {
        let source = original.map(|original| copy_in(original, submodule)).transpose()?.flatten();
        let (folder, git_dir) = (submodule.path.under(tree.top()), git_dir_of(submodule).under(&tree.layout.git_dir));
        // Git writes the index after the files.
        let is_half_made = DOT_GIT.under(&folder).is_file() && git_dir.exists() && !git_dir.join("index").exists();
        if is_half_made || folder::is_vacant(&folder)? {
            if let Some(source) = source.as_ref().filter(|_| !git_dir.exists()) {
                tree.clone_submodule(source, &git_dir)?;
            }
            fault::point("submodule-cloned");
            remove::file(&git_dir.join("index.lock"))?;
            register(tree, submodule)?;
            tree.update_submodule(&submodule.path)?;
        }
        // The settings may tell git to leave this one out.
        if let Some(inner) = Repository::at(&folder, &tree.call)? {
            check_out_from(source.as_ref(), &inner)?;
        }
    }
    Ok(())
}

/// Once the item has moved between two commits, a checked-out submodule that stayed behind would count as an edit, and
/// the next commit would take the base branch's change back. One with work of its own stays, as does one that fails.
pub(super) fn follow(tree: &Repository, from: Option<Id>, to: Id) {
    follow_except(tree, from, to, &[]);
}

/// The commits say only which submodules move. Each goes where the index has it, also in the middle of a merge.
pub(super) fn follow_except(tree: &Repository, from: Option<Id>, to: Id, staying: &[RepoPathBuf]) {
    follow_from(&tree.layout.common_dir, tree, from, to, staying);
}

/// `original` is the git folder of the root's counterpart of `tree`.
fn follow_from(original: &Path, tree: &Repository, from: Option<Id>, to: Id, staying: &[RepoPathBuf]) {
    let attempt = || -> Result<()> {
        if !nested::MODULES.under(&tree.layout.git_dir).exists() {
            return Ok(());
        }
        for submodule in tree.named_submodules()?.into_iter().filter(|it| !staying.contains(&it.path)) {
            let Some(inner) = Repository::at(&submodule.path.under(tree.top()), &tree.call)? else { continue };
            let pinned_at = |commit| Ok::<_, Error>(tree.entry_at(commit, &submodule.path)?.map(|entry| entry.id));
            let (old, new) = (from.map(pinned_at).transpose()?.flatten(), pinned_at(to)?);
            let Some(new) = new.filter(|new| old != Some(*new)) else { continue };
            let shared = git_dir_of(&submodule).under(original);
            let is_at = |commit| inner.head().is_ok_and(|it| it.commit == commit);
            if is_at(old) && inner.is_clean()? {
                Repository::bare(&shared, &tree.call)?.map_or(Ok(()), |source| inner.fetch_copy(&source))?;
                if !inner.missing(ObjectKind::Commit, &[new])?.is_empty() {
                    inner.fetch_commit(new)?;
                }
                // Git would write over an ignored file.
                if !untracked_in_the_way(&inner, &inner.changes(old, new)?)?.is_empty() {
                    continue;
                }
                tree.update_submodule(&submodule.path)?;
                fault::point("submodule-followed");
            }
            // It may have got there before a kill, and its own submodules not.
            if is_at(Some(new)) {
                follow_from(&shared, &inner, old, new, &[]);
            }
        }
        Ok(())
    };
    if let Err(cause) = attempt() {
        log!(tree.call, "a submodule stays where it was, for {}", cause.code.as_str());
    }
}

/// Those that `to` has moved, and that are still checked out where `from` has them.
pub fn lagging(tree: &Repository, from: Id, to: Id) -> Result<Vec<RepoPathBuf>> {
    let mut found = Vec::new();
    for Change { path, old, new } in tree.changes(Some(from), to)? {
        if let (Some(Entry { mode: Mode::Submodule, id }), Some(Entry { mode: Mode::Submodule, .. })) = (old, new)
            && let Some(inner) = Repository::at(&path.under(tree.top()), &tree.call)?
            && inner.head()?.commit == Some(id)
        {
            found.push(path);
        }
    }
    Ok(found)
}

fn git_dir_of(submodule: &Submodule) -> RepoPathBuf {
    nested::MODULES.join(&submodule.name)
}

/// Git keeps a submodule's repository under its name, also while it is not checked out. One that was cloned by hand
/// lies at its path.
fn copy_in(original: &Repository, submodule: &Submodule) -> Result<Option<Repository>> {
    let Repository { layout, call, .. } = original;
    for git_dir in [&layout.git_dir, &layout.common_dir] {
        if let Some(found) = Repository::bare(&git_dir_of(submodule).under(git_dir), call)? {
            return Ok(Some(found));
        }
    }
    Repository::at(&submodule.path.under(original.top()), call).if_damaged(None)
}

/// All worktrees share the settings, and git does not wait for their lock.
fn register(tree: &Repository, submodule: &Submodule) -> Result<()> {
    let settings = tree.layout.common_dir.join("config");
    let _turn = FileMutex::acquire(&tree.call, &mutex_of(&tree.layout, &settings))?;
    tree.init_submodule(&submodule.path)
}
