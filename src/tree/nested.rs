//! What lies in a worktree that no commit of it can hold: other repositories, and checkpoints.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use super::{folder, own_folders};
use crate::{
    call::Call,
    error::{IoContext, Result, error, fail},
    fs::{
        RepoPath, RepoPathBuf,
        walk::{self, Choice, Entry, Listing, Lstat, Visitor, Walk},
    },
    git::{Mode, PathClass, Registration, Repository, names::DOT_GIT},
};

pub const MODULES: &RepoPath = RepoPath::from_checked(b"modules");

/// Found at any depth, in ignored folders too.
#[derive(Default)]
pub struct Nested {
    pub repositories: Vec<RepoPathBuf>,
    /// The folders that hold at least one.
    pub checkpoints: Vec<RepoPathBuf>,
}

struct Search;

impl Visitor for Search {
    type State = ();
    type Output = Nested;
    const LSTAT: Lstat = Lstat::Nothing;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, (): ()) -> Result<Nested> {
        let (mut found, mut folders) = (Nested::default(), Vec::new());
        // What cannot be listed cannot be deleted either.
        if listing.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::PermissionDenied) {
            return Ok(found);
        }
        let listing = listing.unless_missing("list", &walk.on_disk(folder))?.unwrap_or_default();
        if own_folders::is_for_checkpoints(folder) {
            let is_checkpoint = |entry: &Entry| !entry.is_folder && !entry.name().starts_with(b".");
            found.checkpoints.extend(listing.iter().any(is_checkpoint).then(|| folder.to_owned()));
            return Ok(found);
        }
        for entry in listing.iter().filter(|entry| entry.is_folder || entry.name() == DOT_GIT) {
            let path = folder.join(entry.name());
            // Some tools mark their caches with an empty `.git` file.
            let is_marker = || walk.on_disk(&path).metadata().is_ok_and(|found| found.is_file() && found.len() == 0);
            if entry.name() != DOT_GIT {
                folders.push((path, ()));
            } else if !folder.is_top() && !is_marker() {
                found.repositories.push(folder.to_owned());
            }
        }
        for below in walk.descend(folders)? {
            found.repositories.extend(below.repositories);
            found.checkpoints.extend(below.checkpoints);
        }
        Ok(found)
    }
}

impl Nested {
    pub fn find(call: &Call, top: &Path) -> Result<Self> {
        Walk::new(call, top, &Search).remembering().enter(RepoPath::TOP, ())
    }

    /// Rejects what the caller would expect on the branch: a repository that is not ignored, or a submodule's work.
    pub fn require_none_expected_on_branch(&self, tree: &Repository) -> Result<()> {
        let submodules = submodules(tree)?;
        for path in &submodules {
            if has_own_work(&tree.call, &path.under(tree.top()))? {
                fail!(
                    NestedRepository,
                    "The submodule {} has uncommitted or unpushed work",
                    path.under(tree.top()).display()
                );
            }
        }
        let is_in_submodule = |path: &&RepoPathBuf| submodules.iter().any(|submodule| path.is_within(submodule));
        let others: Vec<_> = self.repositories.iter().filter(|path| !is_in_submodule(path)).cloned().collect();
        let classes = if others.is_empty() { Vec::new() } else { tree.classify(&others)? };
        let visible: Vec<_> = others.iter().zip(classes).filter(|(_, it)| *it != PathClass::Ignored).collect();
        if !visible.is_empty() {
            let found = error!(
                NestedRepository,
                "{} holds a nested repository, which no commit can preserve",
                tree.top().display()
            );
            return Err(found
                .with_paths(visible.iter().map(|(path, _)| path))
                .advising("Move it away or ignore it first"));
        }
        Ok(())
    }
}

pub fn submodules(tree: &Repository) -> Result<Vec<RepoPathBuf>> {
    Ok(tree.tracked()?.into_iter().filter(|(_, mode)| *mode == Mode::Submodule).map(|(path, _)| path).collect())
}

/// Files count too where there is no repository, as in a submodule that is not checked out.
pub fn has_own_work(call: &Call, folder: &Path) -> Result<bool> {
    match Repository::at(folder, call)? {
        None => Ok(!folder::is_vacant(folder)?),
        Some(repository) => Ok(!repository.is_clean()? || repository.has_unpushed_commits()?),
    }
}

pub fn require_submodules_pushed(root: &Repository, registration: &Registration) -> Result<()> {
    let Some(git_dir) = unpushed_submodule(root, registration)? else { return Ok(()) };
    fail!(
        NestedRepository,
        "A submodule of {} has unpushed commits, which only {} holds. Push them first",
        registration.folder.display(),
        git_dir.display()
    )
}

/// The git folder of a submodule that has unpushed commits. Those folders lie in the worktree's registration, even once
/// the submodules' own are gone.
pub fn unpushed_submodule(root: &Repository, registration: &Registration) -> Result<Option<PathBuf>> {
    let is_head = |path: &RepoPath| path.name().as_bytes() == b"HEAD";
    let is_storage = |path: &RepoPath| {
        matches!(path.name().as_bytes(), b"objects" | b"refs" | b"logs")
            && path.parent().under(&registration.git_dir).join("HEAD").is_file()
    };
    let heads = walk::paths(&root.call, &registration.git_dir, MODULES, |path, is_folder| match is_folder {
        true if !is_storage(path) => Choice::Enter,
        false if is_head(path) => Choice::Take,
        _ => Choice::Skip,
    })?;
    for git_dir in heads.iter().map(|head| head.parent().under(&registration.git_dir)) {
        if let Some(submodule) = Repository::bare(&git_dir, &root.call)?
            && submodule.has_unpushed_commits()?
        {
            return Ok(Some(git_dir));
        }
    }
    Ok(None)
}
