//! Making a worktree. A failure leaves no branch, folder or registration.

use std::{collections::HashMap, fs, path::Path};

use super::{
    copy_ignored,
    guards::{self, listed},
    journal::{Creation, Hex, Step},
    overwrite, remove,
    site::{Site, State},
    turn,
};
use crate::{
    error::{Code, IoContext, Result, fail},
    fault,
    fs::{self as filesystem, confined},
    git::{GitLock, NewWorktree, RepoPath, names},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Branch {
    /// Starts at the root's HEAD.
    New,
    Existing,
}

pub fn require_branch_name(branch: &str) -> Result<()> {
    if !names::is_branch_name(branch) {
        fail!(InvalidArgument, "{branch:?} is not a valid branch name");
    }
    Ok(())
}

pub fn create(site: &Site, branch: &str, kind: Branch, copy_patterns: &[String]) -> Result<()> {
    let (root, folder) = (&site.root, &site.folder);
    let State::Missing(stale) = site.state()? else {
        fail!(FolderOccupied, "{} already exists, and is not empty", folder.display())
    };
    let tip = match (kind, root.branch_tip(branch)?) {
        (Branch::New, Some(_)) => fail!(BranchExists, "The branch {branch} already exists"),
        (Branch::New, None) => root.head()?.commit,
        (Branch::Existing, tip) => tip,
    };
    if (kind == Branch::Existing || tip.is_none())
        && let Some(holder) = remove::holder_of(root, branch, folder)?
    {
        fail!(BranchExists, "The branch {branch} is checked out in {}", holder.display());
    }
    if let Some(stale) = stale {
        guards::require_forgettable(root, &stale, branch)?;
        site.forget(&stale)?;
    }

    let new_tip = tip.filter(|_| kind == Branch::New);
    let creation = Creation {
        branch: branch.to_owned(),
        tip: tip.map(Hex),
        is_new_branch: new_tip.is_some(),
        is_new_folder: !folder.exists(),
        root: root.top().to_string_lossy().into_owned(),
    };
    let new_parents: Vec<_> = folder.ancestors().skip(1).take_while(|parent| !parent.exists()).collect();
    let has_branch = std::cell::Cell::new(false);
    let work = || {
        new_tip.map_or(Ok(()), |tip| root.create_branch(branch, tip))?;
        has_branch.set(new_tip.is_some());
        fault::point("branch-created");
        root.check_out(&NewWorktree { folder, branch, tip })?;
        fault::point("worktree-filled");
        copy_ignored::copy(site, copy_patterns)
    };
    turn::noted(&site.journal, Step::Create(creation.clone()), work, || {
        undo(site, &Creation { is_new_branch: has_branch.get(), ..creation.clone() })?;
        let _ = new_parents.iter().try_for_each(fs::remove_dir);
        Ok(())
    })
}

fn undo(site: &Site, Creation { branch, tip, is_new_branch, is_new_folder, .. }: &Creation) -> Result<()> {
    let folder = &site.folder;
    if folder.is_dir() {
        // The `.git` file goes last, so that a kill leaves the rest recognisable.
        let mut entries: Vec<_> = fs::read_dir(folder).and_then(Iterator::collect).cannot("list", folder)?;
        entries.sort_by_key(|entry: &fs::DirEntry| entry.file_name() == ".git");
        entries.iter().try_for_each(|entry| filesystem::remove::tree(&entry.path()))?;
    }
    if *is_new_folder {
        fs::remove_dir(folder).unless_missing("delete", folder)?;
    } else {
        fs::create_dir_all(folder).cannot("create", folder)?;
    }
    site.registration()?.map_or(Ok(()), |registration| site.forget(&registration))?;
    if *is_new_branch && site.root.branch_tip(branch)? == tip.map(|tip| tip.0) {
        remove::delete_branch(site, branch)?;
    }
    Ok(())
}

/// Undoes a creation that was killed, unless someone has since begun to work in the folder.
pub fn recover(site: &Site, creation: &Creation) -> Result<()> {
    GitLock::clear_abandoned(&site.root.layout, Some(&creation.branch))?;
    let registration = site.registration()?;
    // Git locks a worktree while it fills it.
    registration.as_ref().map_or(Ok(()), |registration| registration.unlock())?;
    let strangers = files_of_others(site, creation)?;
    let has_new_commits =
        site.root.branch_tip(&creation.branch)?.is_some_and(|now| creation.tip.is_none_or(|tip| tip.0 != now));
    // The index is written after the files.
    let is_complete = registration.is_some_and(|registration| registration.git_dir.join("index").exists());
    if is_complete && (has_new_commits || !strangers.is_empty()) {
        return Ok(());
    }
    if !strangers.is_empty() {
        fail!(
            Interrupted,
            "Creating {} stopped half-way, and it now holds files that are not the commit's: {}. Move them away, then call again",
            site.folder.display(),
            listed(&strangers)
        );
    }
    undo(site, creation)
}

/// The files in the folder that are not empty, not the commit's, and not copies of the root's.
fn files_of_others(site: &Site, creation: &Creation) -> Result<Vec<RepoPath>> {
    let commit = creation.tip.map(|tip| site.root.changes(None, tip.0)).transpose()?.unwrap_or_default();
    let entries: HashMap<_, _> = overwrite::files(&commit, |change| change.new).into_iter().collect();
    let (mut strangers, mut checked_out) = (Vec::new(), Vec::new());
    confined::walk(&site.folder, b"", |path, is_folder| {
        let is_empty = || Ok(confined::inspect(&site.folder, path)?.is_none_or(|found| found.len() == 0));
        if !is_folder && path != b".git" && !is_empty()? {
            match entries.get_key_value(path) {
                Some((path, entry)) => checked_out.push((*path, *entry)),
                None if copy_ignored::is_copy(Path::new(&creation.root), &site.folder, path) => {}
                None => strangers.push(path.to_vec()),
            }
        }
        Ok(true)
    })?;
    match site.tree().or_else(|cause| if cause.code == Code::NotAWorktree { Ok(None) } else { Err(cause) })? {
        Some(tree) if !checked_out.is_empty() => strangers.extend(overwrite::not_checked_out(&tree, &checked_out)?),
        _ => strangers.extend(checked_out.iter().map(|(path, _)| path.to_vec())),
    }
    strangers.sort();
    Ok(strangers)
}
