//! Making a worktree, and taking it back if that fails or is killed.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use super::remove;
use crate::{
    error::{Code, Error, IoContext, Result, error},
    fault,
    fs::{
        RepoPath, RepoPathBuf,
        confined::{self, Kind, STAGING_NAME},
        copy::is_copy,
        walk,
    },
    git::{BranchName, Entry, FileSupplier, Id, NewWorktree, Repository, WriteVerbs, names::DOT_GIT},
    tree::{
        discarded::{self, Record},
        folder::not_a_worktree,
        journal::step::{Creation, Step},
        locked::{LockedFolder, LockedTree},
        trash,
        update::plan::files,
    },
};

pub struct NewCheckout<'a> {
    pub branch: &'a BranchName,
    /// `None` in a repository without commits.
    pub tip: Option<Id>,
    /// What the reflog calls the start of a new branch. `None` for a branch that exists.
    pub start: Option<&'a str>,
    pub supplier: Option<&'a dyn FileSupplier>,
    /// The ids of the discarded work that is brought back.
    pub discarded: Vec<String>,
    /// A post-checkout hook that always fails must not keep anyone from work that they already have.
    pub outlives_its_hook: bool,
}

impl LockedFolder {
    /// Checks the branch out, and then runs `fill`. Also gives the failure of a hook that the worktree has outlived.
    pub fn create<T>(
        &self,
        NewCheckout { branch, tip, start, supplier, discarded, outlives_its_hook }: NewCheckout<'_>,
        fill: impl FnOnce(&LockedTree) -> Result<T>,
    ) -> Result<(T, Option<Error>)> {
        let Self { root, path: folder, .. } = self;
        // A repository without commits has no ref to write.
        let new_branch = tip.zip(start);
        let mut creation = Creation {
            branch: branch.clone(),
            tip,
            is_new_branch: new_branch.is_some(),
            is_new_folder: !folder.exists(),
            root: root.top().to_string_lossy().into_owned(),
            discarded,
            inherited: Vec::new(),
        };
        let new_parents: Vec<_> = folder.ancestors().skip(1).take_while(|parent| !parent.exists()).collect();
        let guard = self.journal.begin(&root.call, &Step::Create(creation.clone()))?;
        let branched = new_branch.map_or(Ok(()), |(tip, start)| root.create_branch(branch, tip, start));
        // After any failure but an abort, a branch of that name is someone else's.
        creation.is_new_branch &= branched.as_ref().err().is_none_or(|cause| cause.code == Code::Aborted);
        let filled = branched.and_then(|()| {
            fault::point("branch-created");
            let hook_failure = match root.check_out(&NewWorktree { folder, branch, tip, supplier }) {
                Err(cause) if outlives_its_hook && cause.code == Code::GitFailed && is_checked_out(self)? => {
                    Some(cause)
                }
                other => other.map(|()| None)?,
            };
            fault::point("worktree-filled");
            let tree = Repository::at(folder, &root.call)?.ok_or_else(|| not_a_worktree(folder))?;
            Ok((fill(&self.hold(tree))?, hook_failure))
        });
        match filled {
            Ok(filled) => guard.commit_part(|| Ok(filled)),
            Err(failure) => Err(guard.roll_back(failure, || {
                undo(self, &creation)?;
                let _ = new_parents.iter().try_for_each(fs::remove_dir);
                Ok(None)
            })),
        }
    }

    /// Tells the creation that is under way which ignored paths a spare passes on.
    pub fn note_inherited(&self, inherited: &[RepoPathBuf]) -> Result<()> {
        let Some(Step::Create(creation)) = self.journal.pending()? else { return Ok(()) };
        self.journal.write(&Step::Create(Creation { inherited: inherited.to_vec(), ..creation }))
    }
}

/// Whether the file holds the start of `entry`, as a checkout leaves it that is killed or meets a full disk.
fn is_cut_short(repository: &Repository, file: &Path, entry: Entry) -> Result<bool> {
    let Ok(start) = confined::read(file, Kind::File) else { return Ok(false) };
    Ok(entry.mode.is_regular_file() && repository.blob(entry.id)?.starts_with(&start))
}

/// The index is written after the files.
fn is_checked_out(lock: &LockedFolder) -> Result<bool> {
    Ok(lock.registration()?.is_some_and(|registration| registration.git_dir.join("index").exists()))
}

fn undo(lock: &LockedFolder, Creation { branch, tip, is_new_branch, is_new_folder, .. }: &Creation) -> Result<()> {
    let LockedFolder { root, path: folder, .. } = lock;
    if *is_new_folder {
        trash::delete_folder(lock)?;
    } else {
        // The folder is the caller's, and stays. Its `.git` file goes last, so that a kill leaves the rest recognisable.
        fs::create_dir_all(folder).cannot("create", folder)?;
        let mut entries: Vec<_> = fs::read_dir(folder).and_then(Iterator::collect).cannot("list", folder)?;
        entries.sort_by_key(|entry: &fs::DirEntry| entry.file_name() == ".git");
        entries.iter().try_for_each(|entry| crate::fs::remove::tree(&entry.path()))?;
    }
    lock.registration()?.map_or(Ok(()), |registration| trash::forget(lock, &registration))?;
    trash::empty(root, folder);
    tip.filter(|_| *is_new_branch).map_or(Ok(()), |tip| remove::delete_branch(lock, branch, tip))
}

/// Undoes a creation that was killed, unless someone has since begun to work in the folder.
pub fn recover(lock: &LockedFolder, creation: &Creation) -> Result<()> {
    // Git locks a worktree while it fills it.
    lock.registration()?.map_or(Ok(()), |registration| registration.unlock())?;
    let mut strangers = files_of_others(lock, creation)?;
    let has_new_commits =
        lock.root.branch_tip(&creation.branch)?.is_some_and(|now| creation.tip.is_none_or(|tip| tip != now));
    if is_checked_out(lock)? && (has_new_commits || !strangers.is_empty()) {
        return Ok(());
    }
    let mut cut_short = Vec::new();
    for path in std::mem::take(&mut strangers) {
        let entry = creation.tip.map(|tip| lock.root.entry_at(tip, &path)).transpose()?.flatten();
        match entry.map(|entry| is_cut_short(&lock.root, &path.under(&lock.path), entry)).transpose()? {
            _ if confined::inspect(&lock.path, &path)?.is_none_or(|found| found.len() == 0) => {}
            Some(true) => cut_short.push(path),
            _ => strangers.push(path),
        }
    }
    if !strangers.is_empty() {
        let folder = lock.path.display();
        let edited =
            error!(Interrupted, "Creating {folder} stopped half-way, and it now holds files that are not the commit's");
        return Err(edited.with_paths(strangers).advising("Move them away, then call again"));
    }
    // Most likely the kill did that, but a person's edit can look the same.
    discarded::keep_files(
        &lock.root,
        &lock.path,
        Record::of_files(&lock.path, &creation.branch, creation.tip, cut_short),
    )?;
    undo(lock, creation)
}

/// The files in the folder that are neither the commit's, nor copies, nor a spare's.
fn files_of_others(lock: &LockedFolder, creation: &Creation) -> Result<Vec<RepoPathBuf>> {
    let LockedFolder { root, path: folder, .. } = lock;
    let commit = creation.tip.map(|tip| root.changes(None, tip)).transpose()?.unwrap_or_default();
    let entries: HashMap<_, _> = files(&commit, |change| change.new).into_iter().collect();
    let (mut strangers, mut tracked) = (Vec::new(), Vec::new());
    for path in walk::files(&root.call, folder, RepoPath::TOP)? {
        match entries.get_key_value(&*path) {
            Some((path, entry)) => tracked.push((*path, *entry)),
            None if *path == *DOT_GIT || path.name().as_bytes() == STAGING_NAME.as_bytes() => {}
            None => strangers.push(path),
        }
    }
    match lock.open_tree()? {
        Some(tree) if !tracked.is_empty() => strangers.extend(tree.files_unlike(&tracked)?),
        _ => strangers.extend(tracked.iter().map(|(path, _)| (*path).to_owned())),
    }
    let kept: Vec<_> = creation.discarded.iter().map(|id| discarded::files_of(&root.layout, id)).collect();
    let is_from_root = |path: &RepoPath| {
        !entries.contains_key(path) && is_copy(&root.call, &PathBuf::from(&creation.root), folder, path)
    };
    strangers.retain(|path| !is_from_root(path) && !kept.iter().any(|files| is_copy(&root.call, files, folder, path)));
    let modified = |path: &RepoPath| fs::symlink_metadata(path.under(folder)).and_then(|it| it.modified()).ok();
    let is_inherited = |path: &RepoPath| {
        creation.inherited.iter().any(|inherited| path.is_within(inherited))
            && !entries.contains_key(path)
            && modified(path).is_some_and(|time| Some(time) <= modified(DOT_GIT))
    };
    strangers.retain(|path| !is_inherited(path));
    strangers.sort();
    Ok(strangers)
}
