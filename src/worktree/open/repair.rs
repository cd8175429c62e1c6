//! Joining a folder and its repository again. Nothing here changes a file of the checkout that is there.

use std::{fs, io::ErrorKind, path::Path};

use crate::{
    call::log,
    error::{Result, fail},
    fs::{RepoPathBuf, paths, remove},
    git::{BranchName, Mode, Registration, Repository, names::DOT_GIT},
    tree::{folder, guards, lock::WorktreeLock, nested, ownership},
};

/// Makes the folder the worktree of `branch`, if it evidently was that. Gives `None` for any other folder.
pub fn relink(lock: &WorktreeLock, branch: &BranchName) -> Result<Option<Repository>> {
    let WorktreeLock { root, folder, .. } = lock;
    if !folder.is_dir() || DOT_GIT.under(folder).is_dir() {
        return Ok(None);
    }
    let named = Registration::named_by(folder)?;
    let named = named.as_deref().filter(|git_dir| git_dir.parent().is_some_and(|list| list.ends_with("worktrees")));
    if let Some(git_dir) = named
        && is_linked(&Registration { git_dir: git_dir.to_owned(), folder: folder.clone() })?
    {
        // It is a worktree of another repository, such as the one that this is a copy of.
        return Ok(None);
    }
    let moved = || named.map_or(Ok(None), |git_dir| orphaned_namesake(root, git_dir));
    if let Some(Registration { git_dir, .. }) = lock.registration()?.map_or_else(moved, |known| Ok(Some(known)))? {
        let registration = Registration { git_dir, folder: folder.clone() };
        if !ownership::belongs_to(&root.registered(&registration), branch)? {
            fail!(WrongBranch, "{} was not the worktree of {branch} when it lost its link to git", folder.display());
        }
        log!(root.call, "linking {} to its registration again", folder.display());
        return registration.link().and_then(|()| lock.tree());
    }

    let repository = named.and_then(|git_dir| git_dir.ancestors().nth(2));
    let was_pruned = repository.is_some_and(|named| named == root.layout.common_dir || !named.exists());
    if !was_pruned || root.branch_tip(branch)?.is_none() || guards::holder_of(root, branch, folder)?.is_some() {
        return Ok(None);
    }
    log!(root.call, "registering {} again", folder.display());
    root.call.pass_point_of_no_return();
    root.register(folder, branch)?;
    let Some(tree) = lock.tree()? else { return Ok(None) };
    // The checkout was whole, so a missing file is one that the agent deleted.
    tree.unstage(&[RepoPathBuf::default()])?;
    // The submodules' repositories went with the registration, and git stops at a pointer to one that is gone.
    for submodule in nested::submodules(&tree)?.iter().map(|path| path.under(folder)) {
        if Registration::named_by(&submodule).ok().flatten().is_some_and(|git_dir| !git_dir.exists()) {
            remove::file(&DOT_GIT.under(&submodule))?;
        }
    }
    Ok(Some(tree))
}

fn is_linked(Registration { git_dir, folder }: &Registration) -> Result<bool> {
    Ok(Registration::read(git_dir)?.is_some_and(|read| read.folder == *folder)
        && Registration::named_by(folder).ok().flatten() == Some(paths::resolved(git_dir)))
}

/// This repository's registration of that name, unless it has a folder of its own.
fn orphaned_namesake(root: &Repository, named: &Path) -> Result<Option<Registration>> {
    let namesake = root.layout.common_dir.join("worktrees").join(named.file_name().unwrap_or_default());
    let Some(registration) = Registration::read(&namesake)? else { return Ok(None) };
    Ok((!is_linked(&registration)?).then_some(registration))
}

/// Without an index, a commit would take every missing or ignored file for deleted. So both are brought back.
pub fn mend_index(tree: &Repository) -> Result<()> {
    if folder::is_half_made(tree)? {
        fail!(
            Interrupted,
            "Git has not finished checking {} out. If it is no longer running, move your files away, run git worktree remove --force --force on the folder, and call again",
            tree.top().display()
        );
    }
    if tree.layout.index().exists() {
        return Ok(());
    }
    // With the index but without its files, the next commit would delete them.
    tree.call.pass_point_of_no_return();
    tree.unstage(&[RepoPathBuf::default()])?;
    let is_free = |path: &RepoPathBuf| {
        // Also where a folder is missing, but not where a file or a link has taken its place.
        fs::symlink_metadata(path.under(tree.top())).is_err_and(|cause| cause.kind() == ErrorKind::NotFound)
            && !path.parents().any(|above| above.under(tree.top()).is_symlink())
    };
    let files = tree.tracked()?.into_iter().filter(|(_, mode)| *mode != Mode::Submodule);
    let missing: Vec<_> = files.map(|(path, _)| path).filter(is_free).collect();
    if missing.is_empty() { Ok(()) } else { tree.restore_files(&missing) }
}
