//! Bringing files such as `.env` and `node_modules`, which git does not know, into a new worktree.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Mutex, PoisonError},
    time::SystemTime,
};

use super::ignored_file::{Bringer, Place};
use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPath, RepoPathBuf, confined,
        copy::{Copier, Original, is_copy},
        database, privacy,
        walk::{Entry, Listing, Lstat, Visitor, Walk},
    },
    git::{IfDamaged, PathClass, Registration, Repository, ignore::Rules, names::DOT_GIT},
};

/// Brings the root's ignored files that the patterns match, in gitignore syntax. The worktree's own files win, so doing
/// it again finishes a copy that was cut short. No file of the checkout is older than `checked_out`.
pub fn copy(
    root: &Repository,
    tree: &Repository,
    lists: [(&[String], Original); 2],
    checked_out: SystemTime,
) -> Result<()> {
    let (call, from, to) = (&root.call, root.top(), tree.top());
    let (phase, borrowing) = (call.phase("copy", None), Mutex::default());
    let bringer = |original| Bringer {
        copier: Copier { call, from, to, original, phase: &phase },
        checked_out,
        borrowing: &borrowing,
    };
    for (patterns, original) in lists.into_iter().filter(|(patterns, _)| !patterns.is_empty()) {
        copy_matches(root, tree, patterns, &bringer(original))?;
    }
    let links = std::mem::take(&mut *borrowing.lock().unwrap_or_else(PoisonError::into_inner));
    for (link, target) in links.iter().filter(|(link, _)| link.under(to).is_symlink() && !link.under(to).exists()) {
        // A tracked file that this commit lacks is the root's code, which the worktree must not run.
        if confined::inspect(from, target)?.is_some()
            && root.classify(std::slice::from_ref(target))? != [PathClass::Tracked]
        {
            bringer(Original::StaysInUse).borrow(link, target)?;
        }
    }
    phase.finish();
    Ok(())
}

fn copy_matches(root: &Repository, tree: &Repository, patterns: &[String], bringer: &Bringer<'_>) -> Result<()> {
    let Copier { call, from, to, .. } = bringer.copier;
    let worktrees = &Worktrees { registered: Registration::all(&root.layout)?, common_dir: &root.layout.common_dir };
    let patterns = Rules::default().with(RepoPath::TOP, patterns.join("\n").as_bytes());
    let (search, fill) = (Search { patterns, worktrees, to }, Fill { bringer, worktrees });
    let (search, fill) = (Walk::new(call, from, &search), Walk::new(call, from, &fill));
    let is_ignored = |path: &RepoPath| Ok(classify(tree, &[path.to_owned()])? == [PathClass::Ignored]);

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
        for Match { path, is_folder, is_made } in &mut ignored {
            let Some(metadata) = confined::inspect(from, path)? else { continue };
            path.parents().try_for_each(|folder| bringer.copier.make_folder(folder))?;
            if *is_folder {
                bringer.copier.make_folder(path)?;
            } else {
                *is_made = bringer.file(path, &metadata, Place::Alone(&is_ignored))?;
            }
        }
        // The worktree's own rules may not cover a copy, and its next commit would then take in what may be a secret.
        let mut whole = Vec::new();
        for (class, Match { path, is_folder, is_made }) in classes(tree, ignored)? {
            if class == PathClass::Other && (is_folder || is_made || is_copy(call, from, to, &path)) {
                let mut copies =
                    database::members(&path).filter(|it| *it == path || is_made && is_copy(call, from, to, it));
                copies.try_for_each(|copy| confined::delete(to, &copy))?;
            }
            match class {
                PathClass::Ignored if is_folder => {
                    privacy::close_like(&path.parent().under(from), &path.under(to))
                        .cannot("protect", &path.under(to))?;
                    whole.push((path, ()));
                }
                _ if is_folder => mixed.push((path, true)),
                _ => {}
            }
        }
        fill.descend(whole)?;
        matches = search.descend(mixed)?.into_iter().flatten().collect();
    }
    Ok(())
}

struct Match {
    path: RepoPathBuf,
    is_folder: bool,
    /// Whether this call has put it into the worktree.
    is_made: bool,
}

fn classes(tree: &Repository, matches: Vec<Match>) -> Result<impl Iterator<Item = (PathClass, Match)>> {
    let paths: Vec<_> = matches.iter().map(|found| found.path.clone()).collect();
    Ok(classify(tree, &paths)?.into_iter().zip(matches))
}

/// A submodule that is checked out answers for the paths in it.
fn classify(tree: &Repository, paths: &[RepoPathBuf]) -> Result<Vec<PathClass>> {
    let mut classes = if paths.is_empty() { Vec::new() } else { tree.classify(paths)? };
    let mut by_submodule = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for (position, path) in paths.iter().enumerate().filter(|(at, _)| classes[*at] == PathClass::InSubmodule) {
        if let Some(submodule) = path.parents().find(|folder| has_git(&folder.under(tree.top()))) {
            let below = path.relative_to(submodule).unwrap_or(path).to_owned();
            by_submodule.entry(submodule).or_default().extend([(position, below)]);
        }
    }
    for (submodule, (positions, below)) in by_submodule {
        let Some(inner) = Repository::at(&submodule.under(tree.top()), &tree.call)? else { continue };
        positions.into_iter().zip(classify(&inner, &below)?).for_each(|(position, class)| classes[position] = class);
    }
    Ok(classes)
}

fn has_git(folder: &Path) -> bool {
    DOT_GIT.under(folder).exists()
}

/// The repository's own working trees, which may lie in the root's ignored folders.
struct Worktrees<'a> {
    registered: Vec<Registration>,
    common_dir: &'a Path,
}

impl Worktrees<'_> {
    fn has(&self, folder: &Path) -> bool {
        let is_ours = |git_dir: &Path| git_dir.parent() == Some(&self.common_dir.join("worktrees"));
        self.registered.iter().any(|worktree| worktree.folder == folder)
            || has_git(folder) && Registration::named_by(folder).is_ok_and(|it| it.is_some_and(|it| is_ours(&it)))
    }
}

/// Finds the outermost paths that the patterns match.
struct Search<'a> {
    patterns: Rules,
    worktrees: &'a Worktrees<'a>,
    to: &'a Path,
}

impl Visitor for Search<'_> {
    /// Whether the patterns match the folder.
    type State = bool;
    type Output = Vec<Match>;
    const LSTAT: Lstat = Lstat::Nothing;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, is_matched: bool) -> Result<Self::Output> {
        let (full, mut matches, mut folders) = (walk.on_disk(folder), Vec::new(), Vec::new());
        // Of the repositories inside the root, only a submodule that the worktree has too is searched.
        let is_anothers = || has_git(&full) && !has_git(&folder.under(self.to)) || self.worktrees.has(&full);
        // A folder that nobody asked for, such as a container's data, may be closed to us.
        if !folder.is_top() && (listing.is_err() && !is_matched || is_anothers()) {
            return Ok(matches);
        }
        let entries = listing.unless_missing("list", &full)?.unwrap_or_default();
        for entry @ &Entry { is_folder, .. } in entries.iter().filter(|entry| entry.name() != DOT_GIT) {
            let path = folder.join(entry.name());
            if is_matched || self.patterns.excludes(&path, is_folder) {
                let is_skipped = is_folder && self.worktrees.has(&walk.on_disk(&path));
                matches.extend((!is_skipped).then_some(Match { path, is_folder, is_made: false }));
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
    bringer: &'a Bringer<'a>,
    worktrees: &'a Worktrees<'a>,
}

impl Fill<'_> {
    /// A clone's copy is a repository of its own. It gets none of the original's locks or worktrees, and no `.git` file
    /// through which git would change the original.
    fn is_originals_own(&self, path: &RepoPath) -> Result<bool> {
        let from = self.bringer.copier.from;
        if path.name() != DOT_GIT {
            let is_in_git_folder = || path.parents().any(|folder| folder.name() == DOT_GIT);
            let is_list_of_worktrees = path.name().as_bytes() == b"worktrees" && path.parent().name() == DOT_GIT;
            return Ok(is_list_of_worktrees || path.ends_with(b".lock") && is_in_git_folder());
        }
        let folder = path.parent().under(from);
        let Some(git_dir) = Registration::named_by(&folder).if_damaged(None)? else { return Ok(false) };
        // A clone's submodule names a place in that clone, by a relative path.
        let is_clone_around = |above: &RepoPath| git_dir.starts_with(DOT_GIT.under(&above.under(from)).join("modules"));
        let is_relative =
            confined::read(&path.under(from), confined::Kind::File).is_ok_and(|it| it.starts_with(b"gitdir: .."));
        Ok(!is_relative || !path.parents().any(is_clone_around))
    }
}

impl Visitor for Fill<'_> {
    type State = ();
    type Output = ();
    const LSTAT: Lstat = Lstat::AllButFolders;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, (): ()) -> Result<()> {
        let full = walk.on_disk(folder);
        if self.worktrees.has(&full) {
            return Ok(());
        }
        self.bringer.copier.make_folder(folder)?;
        let mut folders = Vec::new();
        for entry in listing.unless_missing("list", &full)?.unwrap_or_default() {
            let path = folder.join(entry.name());
            if self.is_originals_own(&path)? {
                continue;
            }
            if entry.is_folder {
                folders.push((path, ()));
            } else if let Some(metadata) = entry.metadata.unless_missing("list", &full)? {
                self.bringer.file(&path, &metadata, Place::InFolder)?;
            }
        }
        walk.descend(folders)?;
        self.bringer.date_folder(folder)
    }
}
