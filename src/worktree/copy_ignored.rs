//! Bringing files such as `.env`, which git does not know, into a new worktree.

use std::{fs, path::Path};

use super::site::{Site, not_a_worktree};
use crate::{
    error::{IoContext, Result},
    fs::{
        confined::{self, Kind},
        special,
    },
    git::{Registration, RepoPath, Repository, Standing, ignore::Rules},
};

/// Copies the root's ignored files that `patterns` match, in gitignore syntax. The checkout's own files win.
pub fn copy(site: &Site, patterns: &[String]) -> Result<()> {
    let Site { root, folder, .. } = site;
    if patterns.is_empty() {
        return Ok(());
    }
    let mut copies = Vec::new();
    for path in with_standing(root, matching(root, &Rules::default().with(b"", patterns.join("\n").as_bytes()))?, true)?
    {
        copies.extend(copy_file(root.top(), folder, &path)?.then_some(path));
    }
    // The worktree's own rules may not cover a copy, and its next commit would then take in what may be a secret.
    let tree = site.tree()?.ok_or_else(|| not_a_worktree(folder))?;
    with_standing(&tree, copies, false)?.iter().try_for_each(|path| confined::delete(folder, path))
}

fn with_standing(tree: &Repository, paths: Vec<RepoPath>, is_ignored: bool) -> Result<Vec<RepoPath>> {
    let judged = tree.standings(&paths)?.into_iter().zip(paths);
    Ok(judged.filter(|(standing, _)| (*standing == Standing::Ignored) == is_ignored).map(|(_, path)| path).collect())
}

/// Whether a copy was made.
fn copy_file(root: &Path, worktree: &Path, path: &[u8]) -> Result<bool> {
    let (from, to) = (confined::join(root, path), confined::join(worktree, path));
    let Some(metadata) = fs::symlink_metadata(&from).unless_missing("copy", &from)? else { return Ok(false) };
    let new_folders: Vec<_> = confined::parents(path).filter(|it| !confined::join(worktree, it).exists()).collect();
    confined::make_parents(worktree, path)?;
    for folder in new_folders {
        // A private folder stays private, but its owner must be able to fill it.
        let (original, made) = (confined::join(root, folder), confined::join(worktree, folder));
        fs::metadata(&original)
            .and_then(|found| special::set_mode(&made, special::mode(&found) | 0o700))
            .cannot("copy", &original)?;
    }
    match Kind::of(&metadata).filter(|_| fs::symlink_metadata(&to).is_err()) {
        None => return Ok(false),
        Some(Kind::Symlink) => confined::read(&from, Kind::Symlink)
            .and_then(|target| confined::create(&to, Kind::Symlink, &target))
            .map(drop),
        Some(_) => {
            reflink_copy::reflink_or_copy(&from, &to).and_then(|_| fs::set_permissions(&to, metadata.permissions()))
        }
    }
    .cannot("copy", &from)?;
    Ok(true)
}

/// Never enters another repository or worktree.
fn matching(root: &Repository, patterns: &Rules) -> Result<Vec<RepoPath>> {
    let (top, worktrees) = (root.top(), Registration::all(&root.layout)?);
    let (mut files, mut matched_folders) = (Vec::new(), std::collections::HashSet::new());
    confined::walk(top, b"", |path, is_folder| {
        let full = confined::join(top, path);
        if path == b".git" || is_folder && (full.join(".git").exists() || worktrees.iter().any(|it| it.folder == full))
        {
            return Ok(false);
        }
        let is_match = matched_folders.contains(confined::parent(path)) || patterns.excludes(path, is_folder);
        match (is_match, is_folder) {
            (true, true) => drop(matched_folders.insert(path.to_vec())),
            (true, false) => files.push(path.to_vec()),
            // A folder that nobody asked for, such as a container's data, may be closed to us.
            (false, true) => return Ok(fs::read_dir(&full).is_ok()),
            (false, false) => {}
        }
        Ok(true)
    })?;
    Ok(files)
}

/// Whether the worktree's file holds nothing that the root's lacks. A kill can cut a copy short.
pub fn is_copy(root: &Path, worktree: &Path, path: &[u8]) -> bool {
    let read = |top| confined::read(&confined::join(top, path), Kind::of(&confined::inspect(top, path).ok()??)?).ok();
    read(root).zip(read(worktree)).is_some_and(|(original, copy)| original.starts_with(&copy))
}
