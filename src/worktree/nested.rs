//! Repositories inside a worktree. A commit holds only a pointer to one, so removing the worktree would lose its work.

use std::{collections::HashSet, path::Path};

use super::site;
use crate::{
    error::{Result, fail},
    fs::confined,
    git::{Mode, Registration, Repository},
};

/// None may be there, ignored or not, but for a submodule that is clean and has pushed all of its commits.
pub fn require_no_work(tree: &Repository) -> Result<()> {
    let tracked = tree.tracked()?.into_iter().filter(|(_, mode)| *mode == Mode::Submodule);
    let submodules: HashSet<_> = tracked.map(|(path, _)| path).collect();
    confined::walk(tree.top(), b"", |path, is_folder| {
        let full = || confined::join(tree.top(), path);
        if is_folder && submodules.contains(path) {
            return require_submodule_saved(tree, &full()).map(|()| false);
        }
        // Some tools mark their caches with an empty `.git` file.
        let is_marker = || full().metadata().is_ok_and(|found| found.is_file() && found.len() == 0);
        if path.ends_with(b"/.git") && !is_marker() {
            fail!(
                NestedRepository,
                "{} is a nested repository, which no commit can preserve. Move it away first",
                full().with_file_name("").display()
            );
        }
        Ok(path != b".git")
    })
}

fn require_submodule_saved(tree: &Repository, folder: &Path) -> Result<()> {
    let is_saved = match Repository::at(folder, &tree.call)? {
        None => site::is_vacant(folder)?,
        Some(submodule) => {
            require_no_work(&submodule)?;
            submodule.is_clean()? && !submodule.has_unpushed_commits()?
        }
    };
    if !is_saved {
        fail!(NestedRepository, "The submodule {} has uncommitted or unpushed work", folder.display());
    }
    Ok(())
}

/// The repositories of a worktree's submodules lie in its registration, even once their folders are gone.
pub fn require_submodules_pushed(root: &Repository, registration: &Registration) -> Result<()> {
    confined::walk(&registration.git_dir, b"modules", |path, is_folder| {
        let git_dir = confined::join(&registration.git_dir, path);
        if let Some(submodule) = Repository::bare(&git_dir, &root.call)?
            && submodule.has_unpushed_commits()?
        {
            fail!(
                NestedRepository,
                "A submodule of {} has unpushed commits, which only {} holds. Push them first",
                registration.folder.display(),
                git_dir.display()
            );
        }
        Ok(is_folder && !(path.ends_with(b"/objects") && git_dir.with_file_name("HEAD").exists()))
    })
}
