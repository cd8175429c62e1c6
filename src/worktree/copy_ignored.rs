//! Bringing files such as `.env`, which git does not know, into a new worktree.

use std::fs;

use super::copy::{Copier, Original};
use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPath, RepoPathBuf, confined,
        walk::{Listing, Lstat, Visitor, Walk},
    },
    git::{Registration, Repository, Standing, ignore::Rules, names::DOT_GIT},
};

/// Copies the root's ignored files that `patterns` match, in gitignore syntax. The worktree's own files win.
pub fn copy(root: &Repository, tree: &Repository, patterns: &[String]) -> Result<()> {
    if patterns.is_empty() {
        return Ok(());
    }
    let patterns = Rules::default().with(RepoPath::TOP, patterns.join("\n").as_bytes());
    let search = Search { patterns, worktrees: Registration::all(&root.layout)? };
    let mut files = with_standing(root, Walk::new(&root.call, root.top(), &search).enter(RepoPath::TOP, false)?, true)?;
    files.retain(|path| !matches!(confined::inspect(tree.top(), path), Ok(Some(_))));

    let phase = root.call.phase("copy", Some(files.len() as u64));
    let copier =
        Copier { call: &root.call, from: root.top(), to: tree.top(), original: Original::StaysInUse, phase: &phase };
    files.iter().try_for_each(|path| copier.copy(path))?;
    phase.finish();
    // The worktree's own rules may not cover a copy, and its next commit would then take in what may be a secret.
    with_standing(tree, files, false)?.iter().try_for_each(|path| confined::delete(tree.top(), path))
}

fn with_standing(tree: &Repository, paths: Vec<RepoPathBuf>, is_ignored: bool) -> Result<Vec<RepoPathBuf>> {
    let judged = tree.standings(&paths)?.into_iter().zip(paths);
    Ok(judged.filter(|(standing, _)| (*standing == Standing::Ignored) == is_ignored).map(|(_, path)| path).collect())
}

/// Never enters another repository or worktree.
struct Search {
    patterns: Rules,
    worktrees: Vec<Registration>,
}

impl Visitor for Search {
    /// Whether the patterns match the folder.
    type State = bool;
    type Output = Vec<RepoPathBuf>;
    const LSTAT: Lstat = Lstat::Nothing;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, is_matched: bool) -> Result<Self::Output> {
        let (full, mut files, mut folders) = (walk.on_disk(folder), Vec::new(), Vec::new());
        let is_anothers =
            || fs::exists(DOT_GIT.under(&full)).unwrap_or(false) || self.worktrees.iter().any(|it| it.folder == full);
        // A folder that nobody asked for, such as a container's data, may be closed to us.
        if !folder.is_top() && (listing.is_err() && !is_matched || is_anothers()) {
            return Ok(files);
        }
        for entry in listing.unless_missing("list", &full)?.unwrap_or_default().iter().filter(|it| it.name() != DOT_GIT)
        {
            let path = folder.join(entry.name());
            match (entry.is_folder, is_matched || self.patterns.excludes(&path, entry.is_folder)) {
                (true, is_matched) => folders.push((path, is_matched)),
                (false, true) => files.push(path),
                (false, false) => {}
            }
        }
        files.extend(walk.descend(folders)?.into_iter().flatten());
        Ok(files)
    }
}
