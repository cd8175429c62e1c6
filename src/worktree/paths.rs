//! Turning the paths that an agent reports, some of them made up, into the scope of a commit.

use std::{fs, path::Path};

use bstr::ByteSlice;

use crate::{
    error::{Result, fail},
    fs::{confined, paths},
    git::{Mode, RepoPath, Repository, Scope, Standing, names},
};

/// Where agents' bookkeeping and worktrees live, inside the caller's folder.
const BOOKKEEPING: &str = ".goodvibes";
pub const AGENTS_FOLDER: &str = ".goodvibes/.worktrees";

/// Also gives the paths that were left out because git ignores them, as the caller spelled them.
pub fn scope(tree: &Repository, cwd: &Path, given: &[String]) -> Result<(Scope, Vec<String>)> {
    let cwd = paths::resolved(cwd);
    if given.is_empty() {
        let folder = tree.relative(&cwd).unwrap_or_default();
        return Ok((Scope::folder(folder.clone(), confined::child(&folder, BOOKKEEPING.as_bytes())), Vec::new()));
    }
    let (mut spellings, mut located) = (Vec::new(), Vec::new());
    for spelling in given {
        if let Some(path) = locate(tree, &cwd, spelling)? {
            spellings.push(spelling);
            located.push(path);
        }
    }
    let (mut kept, mut ignored) = (Vec::new(), Vec::new());
    for ((standing, path), spelling) in tree.standings(&located)?.into_iter().zip(located).zip(spellings) {
        match standing {
            Standing::Ignored => ignored.push(spelling.clone()),
            Standing::Tracked => kept.push(path),
            Standing::InSubmodule if fs::symlink_metadata(confined::join(tree.top(), &path)).is_err() => {}
            Standing::InSubmodule => fail!(NestedRepository, "{spelling} lies in a submodule. Commit it there"),
            // One that does not exist may still be a deletion that is already staged.
            Standing::Other => kept.extend(is_committable(tree, &path)?.then_some(path)),
        }
    }
    Ok((Scope::of(kept), ignored))
}

/// `None` for a path that can name no file of the working tree.
fn locate(tree: &Repository, cwd: &Path, spelling: &str) -> Result<Option<RepoPath>> {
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
        inside => Ok(inside.filter(|path| !path.split_str("/").any(|name| name == b".git"))),
    }
}

/// Rejects an existing file that git could not add, rather than pass over the caller's work in silence.
fn is_committable(tree: &Repository, path: &[u8]) -> Result<bool> {
    let full = confined::join(tree.top(), path);
    let exists = fs::symlink_metadata(&full).is_ok();
    if exists && confined::inspect(tree.top(), path)?.is_none() {
        fail!(UnsafePath, "{} lies beyond a symbolic link. Give its real path", full.display());
    }
    if exists && !path.is_empty() {
        names::require_safe_path(path, Mode::Tree)?;
    }
    let is_repository =
        |folder: &&[u8]| matches!(Repository::at(&confined::join(tree.top(), folder), &tree.call), Ok(Some(_)));
    match confined::parents(path).find(is_repository) {
        Some(nested) if exists => {
            fail!(NestedRepository, "{} belongs to the nested repository {}", full.display(), nested.as_bstr())
        }
        nested => Ok(nested.is_none()),
    }
}
