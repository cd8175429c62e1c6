//! Bringing files such as `.env`, which git does not know, into a new worktree.

use std::{fs, path::Path};

use crate::{
    error::{IoContext, Result},
    fs::confined::{self, Kind},
    git::{RepoPath, Repository, Standing, ignore::Rules},
};

/// Copies the root's ignored files that `patterns` match, in gitignore syntax. The checkout's own files win.
pub fn copy(root: &Repository, worktree: &Path, patterns: &[String]) -> Result<()> {
    if patterns.is_empty() {
        return Ok(());
    }
    let candidates = matching(root.top(), &Rules::default().with(b"", patterns.join("\n").as_bytes()))?;
    let ignored =
        candidates.iter().zip(root.standings(&candidates)?).filter(|(_, standing)| *standing == Standing::Ignored);
    for (path, _) in ignored {
        let (from, to) = (confined::join(root.top(), path), confined::join(worktree, path));
        let Some(metadata) = fs::symlink_metadata(&from).unless_missing("copy", &from)? else { continue };
        confined::make_parents(worktree, path)?;
        match Kind::of(&metadata).filter(|_| fs::symlink_metadata(&to).is_err()) {
            None => Ok(()),
            Some(Kind::Symlink) => confined::read(&from, Kind::Symlink)
                .and_then(|target| confined::create(&to, Kind::Symlink, &target))
                .map(drop),
            Some(_) => {
                reflink_copy::reflink_or_copy(&from, &to).and_then(|_| fs::set_permissions(&to, metadata.permissions()))
            }
        }
        .cannot("copy", &from)?;
    }
    Ok(())
}

/// Never enters another repository or worktree.
fn matching(top: &Path, patterns: &Rules) -> Result<Vec<RepoPath>> {
    let (mut files, mut matched_folders) = (Vec::new(), std::collections::HashSet::new());
    confined::walk(top, b"", |path, is_folder| {
        let full = confined::join(top, path);
        if path == b".git" || is_folder && full.join(".git").exists() {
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
