//! Turning the paths that an agent reports, some of them made up, into the scope of a commit.

use std::{fs, path::Path};

use crate::{
    error::{Result, fail},
    fs::{RepoPath, RepoPathBuf, confined, paths, spelling},
    git::{IfDamaged, Mode, PathClass, Repository, Scope, names, respell_as_tracked},
    tree::own_folders::BOOKKEEPING,
};

/// Also gives the paths that were left out because git ignores them, as the caller spelled them.
pub fn scope(tree: &Repository, cwd: &Path, given: &[String]) -> Result<(Scope, Vec<String>)> {
    let cwd = paths::resolved(cwd);
    if given.is_empty() {
        let folder = RepoPath::within(tree.top(), &cwd).unwrap_or_default();
        return Ok((Scope::of(vec![folder.clone()]).without([folder.join(BOOKKEEPING)]), Vec::new()));
    }
    let (mut spellings, mut located) = (Vec::new(), Vec::new());
    for spelling in given {
        if let Some(path) = locate(tree, &cwd, spelling)? {
            spellings.push(spelling);
            located.push(path);
        }
    }
    let mut classes = tree.classify(&located)?;
    if classes.iter().any(|it| *it != PathClass::Tracked) && tree.layout.folds_names() {
        located = located.iter().map(|path| spelling::as_listed(tree.top(), path)).collect::<Result<_>>()?;
        respell_as_tracked(&mut located, &tree.tracked()?);
        classes = tree.classify(&located)?;
    }
    let (mut kept, mut ignored) = (Vec::new(), Vec::new());
    let (mut with_staged, mut nested_files) = (Vec::new(), Vec::new());
    for ((class, path), spelling) in classes.into_iter().zip(located).zip(spellings) {
        match class {
            PathClass::Ignored => {
                ignored.push(spelling.clone());
                // It may have been untracked just now.
                with_staged.push(path);
            }
            PathClass::Tracked => kept.push(path),
            PathClass::InSubmodule if fs::symlink_metadata(path.under(tree.top())).is_err() => {}
            PathClass::InSubmodule => fail!(NestedRepository, "{spelling} lies in a submodule. Commit it there"),
            PathClass::Other if is_in_new_repository(tree, &path)? => {
                nested_files.push(path.clone());
                kept.push(path);
            }
            // One that does not exist may still be a deletion that is already staged.
            PathClass::Other => kept.extend(is_committable(tree, &path)?.then_some(path)),
        }
    }
    let mut scope = Scope::of(kept);
    scope.with_staged = with_staged;
    scope.nested_files = nested_files;
    Ok((scope, ignored))
}

/// `None` for a path that can name no file of the working tree.
fn locate(tree: &Repository, cwd: &Path, spelling: &str) -> Result<Option<RepoPathBuf>> {
    let full = paths::normalized(&cwd.join(spelling));
    let found = fs::symlink_metadata(&full);
    if spelling.is_empty()
        || spelling.contains('\0')
        || found.as_ref().is_err_and(|cause| cause.kind() == std::io::ErrorKind::InvalidFilename)
    {
        return Ok(None);
    }
    match paths::below(tree.top(), &full) {
        None if found.is_ok() => {
            fail!(OutsideRepository, "{spelling} is outside the repository {}", tree.top().display())
        }
        None => Ok(None),
        Some(inside) => {
            let real = found.is_ok().then(|| behind_links(tree, &full)).flatten();
            let path = RepoPath::new(real.as_ref().unwrap_or(&inside))?;
            Ok(path.parents_and_self().all(|part| part.name() != names::DOT_GIT).then(|| path.to_owned()))
        }
    }
}

/// The path without the symbolic links among its folders, if that lies in the working tree too.
fn behind_links(tree: &Repository, full: &Path) -> Option<Vec<u8>> {
    let mut folders = full.ancestors().skip(1).take_while(|folder| folder.starts_with(tree.top()));
    folders.find(|folder| folder.is_symlink())?;
    paths::below(tree.top(), &paths::resolved(full.parent()?).join(full.file_name()?))
}

/// Whether it is a file in a repository that has no commit, as a project generator leaves one. No other commit can
/// hold that file.
fn is_in_new_repository(tree: &Repository, path: &RepoPath) -> Result<bool> {
    let mut is_inside = false;
    for folder in path.parents().filter(|folder| !folder.is_top()) {
        if let Ok(Some(nested)) = Repository::at(&folder.under(tree.top()), &tree.call) {
            if !nested.head().map(|head| head.commit.is_none()).if_damaged(false)? {
                return Ok(false);
            }
            is_inside = true;
        }
    }
    let is_file = is_inside && confined::inspect(tree.top(), path)?.is_some_and(|found| !found.is_dir());
    Ok(is_file && names::require_safe_path(path, Mode::Tree).is_ok())
}

/// Rejects an existing file that git could not add, rather than pass over the caller's work in silence.
fn is_committable(tree: &Repository, path: &RepoPath) -> Result<bool> {
    let full = path.under(tree.top());
    let exists = fs::symlink_metadata(&full).is_ok();
    if exists && confined::inspect(tree.top(), path)?.is_none() {
        fail!(UnsafePath, "{} lies beyond a symbolic link. Give its real path", full.display());
    }
    if exists && !path.is_empty() {
        names::require_safe_path(path, Mode::Tree)?;
    }
    let is_repository = |folder: &&RepoPath| {
        !folder.is_top() && matches!(Repository::at(&folder.under(tree.top()), &tree.call), Ok(Some(_)))
    };
    match path.parents_and_self().find(is_repository) {
        Some(nested) if exists => {
            fail!(NestedRepository, "{} belongs to the nested repository {nested}", full.display())
        }
        nested => Ok(nested.is_none()),
    }
}

/// Names the repositories that a commit left out, as seen from `cwd`. Other worktrees of this one are no loss.
pub fn of_repositories(tree: &Repository, cwd: &Path, repositories: &[RepoPathBuf]) -> Vec<String> {
    let is_sibling = |path: &RepoPath| matches!(Repository::at(&path.under(tree.top()), &tree.call), Ok(Some(it)) if it.layout.common_dir == tree.layout.common_dir);
    let spelled = |path: &RepoPathBuf| {
        let full = path.under(tree.top());
        RepoPath::within(&paths::resolved(cwd), &full).map_or_else(|| full.display().to_string(), |it| it.to_string())
    };
    repositories.iter().filter(|path| !is_sibling(path)).map(spelled).collect()
}
