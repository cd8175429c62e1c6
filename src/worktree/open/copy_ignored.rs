//! Bringing files such as `.env` and `node_modules`, which git does not know, into a new worktree.

use std::path::Path;

use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPath, RepoPathBuf, confined,
        copy::{Copier, Original, is_copy},
        walk::{Entry, Listing, Lstat, Visitor, Walk},
    },
    git::{PathClass, Registration, Repository, ignore::Rules, names::DOT_GIT},
};

/// Copies the root's ignored files that `patterns` match, in gitignore syntax. The worktree's own files win, so doing
/// it again finishes a copy that was cut short.
pub fn copy(root: &Repository, tree: &Repository, patterns: &[String], original: Original) -> Result<()> {
    if patterns.is_empty() {
        return Ok(());
    }
    let (call, from, to) = (&root.call, root.top(), tree.top());
    let (worktrees, phase) = (&Registration::all(&root.layout)?, call.phase("copy", None));
    let copier = &Copier { call, from, to, original, phase: &phase };
    let patterns = Rules::default().with(RepoPath::TOP, patterns.join("\n").as_bytes());
    let (search, fill) = (Search { patterns, worktrees }, Fill { copier, worktrees });
    let (search, fill) = (Walk::new(call, from, &search), Walk::new(call, from, &fill));

    // Git is asked about the outermost matches only. A folder that both trees ignore goes whole, and any other is
    // looked into in the next round.
    let mut matches = search.enter(RepoPath::TOP, false)?;
    while !matches.is_empty() {
        let mut ignored = Vec::new();
        let mut mixed = Vec::new();
        for (class, found) in classes(root, matches)? {
            match (class, found.is_folder) {
                (PathClass::Ignored, _) => ignored.push(found),
                (_, true) => mixed.push((found.path, true)),
                (_, false) => {}
            }
        }
        for Match { path, is_folder } in &ignored {
            if *is_folder {
                path.parents_and_self().try_for_each(|folder| copier.make_folder(folder))?;
            } else if confined::inspect(to, path)?.is_none() {
                copier.copy(path)?;
            }
        }
        // The worktree's own rules may not cover a copy, and its next commit would then take in what may be a secret.
        let mut whole = Vec::new();
        for (class, Match { path, is_folder }) in classes(tree, ignored)? {
            if class == PathClass::Other && (is_folder || is_copy(&tree.call, from, to, &path)) {
                confined::delete(to, &path)?;
            }
            match class {
                PathClass::Ignored if is_folder => whole.push((path, ())),
                _ if is_folder => mixed.push((path, true)),
                _ => {}
            }
        }
        fill.descend(whole)?;
        matches = search.descend(mixed)?.into_iter().flatten().collect();
    }
    phase.finish();
    Ok(())
}

struct Match {
    path: RepoPathBuf,
    is_folder: bool,
}

fn classes(tree: &Repository, matches: Vec<Match>) -> Result<impl Iterator<Item = (PathClass, Match)>> {
    let paths: Vec<_> = matches.iter().map(|found| found.path.clone()).collect();
    Ok(if paths.is_empty() { Vec::new() } else { tree.classify(&paths)? }.into_iter().zip(matches))
}

/// Whether the folder is another repository or worktree.
fn is_anothers(folder: &Path, worktrees: &[Registration]) -> bool {
    DOT_GIT.under(folder).exists() || worktrees.iter().any(|worktree| worktree.folder == folder)
}

/// Finds the outermost paths that the patterns match.
struct Search<'a> {
    patterns: Rules,
    worktrees: &'a [Registration],
}

impl Visitor for Search<'_> {
    /// Whether the patterns match the folder.
    type State = bool;
    type Output = Vec<Match>;
    const LSTAT: Lstat = Lstat::Nothing;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, is_matched: bool) -> Result<Self::Output> {
        let (full, mut matches, mut folders) = (walk.on_disk(folder), Vec::new(), Vec::new());
        // A folder that nobody asked for, such as a container's data, may be closed to us.
        if !folder.is_top() && (listing.is_err() && !is_matched || is_anothers(&full, self.worktrees)) {
            return Ok(matches);
        }
        let entries = listing.unless_missing("list", &full)?.unwrap_or_default();
        for entry @ &Entry { is_folder, .. } in entries.iter().filter(|entry| entry.name() != DOT_GIT) {
            let path = folder.join(entry.name());
            if is_matched || self.patterns.excludes(&path, is_folder) {
                let is_skipped = is_folder && is_anothers(&walk.on_disk(&path), self.worktrees);
                matches.extend((!is_skipped).then_some(Match { path, is_folder }));
            } else if is_folder {
                folders.push((path, false));
            }
        }
        matches.extend(walk.descend(folders)?.into_iter().flatten());
        Ok(matches)
    }
}

/// Copies all that a folder holds, a folder to a thread.
struct Fill<'a> {
    copier: &'a Copier<'a>,
    worktrees: &'a [Registration],
}

impl Visitor for Fill<'_> {
    type State = ();
    type Output = ();
    const LSTAT: Lstat = Lstat::AllButFolders;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, (): ()) -> Result<()> {
        let full = walk.on_disk(folder);
        if is_anothers(&full, self.worktrees) {
            return Ok(());
        }
        self.copier.make_folder(folder)?;
        let mut folders = Vec::new();
        for entry in listing.unless_missing("list", &full)?.unwrap_or_default() {
            let path = folder.join(entry.name());
            if entry.is_folder {
                folders.push((path, ()));
            } else if let Some(metadata) = entry.metadata.unless_missing("list", &full)? {
                self.copier.file_unless_there(&path, &metadata)?;
            }
        }
        walk.descend(folders).map(drop)
    }
}
