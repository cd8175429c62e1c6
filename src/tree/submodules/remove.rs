//! Taking away the checkout of a submodule that has gone. Its repository stays in the git folder, with its commits.

use std::collections::{BTreeMap, HashSet};

use crate::{
    error::Result,
    fault,
    fs::{
        RepoPath, RepoPathBuf, remove,
        walk::{self, Choice},
    },
    git::{Change, Id, Look, Mode, OnDisk, Repository, names::DOT_GIT},
    tree::{discarded, locked::Owner, nested},
};

/// Whether git has ever checked a submodule out here.
pub fn has_had_any(tree: &Repository) -> bool {
    nested::MODULES.under(&tree.layout.git_dir).exists()
}

/// The index's pointers. A working tree without submodules is spared the look at its index.
pub fn pointers_if_any(tree: &Repository) -> Result<BTreeMap<RepoPathBuf, Id>> {
    if tree.top().join(".gitmodules").exists() || has_had_any(tree) { tree.pointers() } else { Ok(BTreeMap::new()) }
}

/// The submodules whose checkouts can be removed, and must be, since `changes` put files in their place.
pub fn replaced_by_files(tree: &Repository, changes: &[Change], owner: Owner) -> Result<Vec<RepoPathBuf>> {
    let mut replaced = Vec::new();
    for Change { path, .. } in changes.iter().filter(|it| it.old.is_some_and(|old| old.mode == Mode::Submodule)) {
        let is_in_its_place = |it: &Change| it.new.is_some_and(|new| new.is_blob()) && it.path.is_within(path);
        if changes.iter().any(is_in_its_place)
            && tree.pointers()?.contains_key(path)
            && ignored_if_removable(tree, path, owner)?.is_some()
        {
            replaced.push(path.clone());
        }
    }
    Ok(replaced)
}

/// Leaves an empty folder, unless the submodule has uncommitted work. An item's ignored files become discarded work.
pub fn empty(tree: &Repository, path: &RepoPath, owner: Owner) -> Result<()> {
    let Some(ignored) = ignored_if_removable(tree, path, owner)? else { return Ok(()) };
    discarded::displace(tree, tree.top(), ignored)?;
    // Without its `.git` file, what a kill left would look like the working tree's own files.
    let but_git = |path: &RepoPath, _| if path.name() == DOT_GIT { Choice::Skip } else { Choice::Take };
    for entry in walk::paths(&tree.call, tree.top(), path, but_git)? {
        remove::tree(&entry.under(tree.top()))?;
        fault::point("submodule-emptying");
    }
    remove::file(&path.join(DOT_GIT).under(tree.top()))
}

/// `None` if the checkout has to stay. The user's stays for an ignored file too.
fn ignored_if_removable(tree: &Repository, path: &RepoPath, owner: Owner) -> Result<Option<Vec<RepoPathBuf>>> {
    let mut known = HashSet::new();
    if !add_known(tree, path, &mut known)? {
        return Ok(None);
    }
    let mut ignored = walk::files(&tree.call, tree.top(), path)?;
    ignored.retain(|file| !known.contains(file));
    Ok((ignored.is_empty() || owner == Owner::Item).then_some(ignored))
}

/// Adds the files that a checkout would bring back. `false` if the submodule has work, or holds its own repository.
fn add_known(tree: &Repository, path: &RepoPath, known: &mut HashSet<RepoPathBuf>) -> Result<bool> {
    let Some(inner) = Repository::at(&path.under(tree.top()), &tree.call)? else { return Ok(false) };
    if !inner.layout.git_dir.starts_with(nested::MODULES.under(&tree.layout.git_dir)) {
        return Ok(false);
    }
    let pointers = inner.pointers()?;
    // A removal that was killed has deleted some files.
    let status = inner.status(Look::Everything)?;
    if status.paths.iter().any(|listed| listed.is_staged() || listed.disk != OnDisk::Deleted) {
        return Ok(false);
    }
    known.insert(path.join(DOT_GIT));
    known.extend(inner.tracked()?.into_iter().map(|(file, _)| path.join(&file)));
    for below in pointers.keys() {
        // The files of one that is not known count as ignored, and so are kept.
        add_known(tree, &path.join(below), known)?;
    }
    Ok(true)
}
