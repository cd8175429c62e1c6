//! One piece of discarded work on disk: a folder in `.git/discarded-work`, and a ref.
//!
//! The record is written first. The worktree is then renamed into the entry whole, which is the one step that counts,
//! and only afterwards thinned out. So a kill leaves all of the work in one place or the other.

use std::{
    collections::{BTreeSet, HashSet},
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    record::{Reason, Record},
    shelf::{self, FILES, folder, is_complete, is_id},
    summary,
};
use crate::{
    call::{Call, log},
    error::{IoContext, Result},
    fault,
    fs::{
        RepoPath, RepoPathBuf,
        confined::Kind,
        copy::{Copier, Original},
        mutex::FileMutex,
        platform, privacy, remove,
        walk::{self, Choice},
    },
    git::{Id, IfDamaged, Layout, Mode, ObjectKind, Registration, Repository, WriteVerbs, names, stand_in_commit},
    timestamp,
    tree::{item_record::ItemRecord, locked, trash},
};

const REGISTRATION: &str = "git";
pub(super) const LFS: &str = "lfs";

/// Locked for as long as this value lives.
pub struct DiscardedEntry {
    pub id: String,
    pub record: Record,
    pub(super) path: PathBuf,
    /// What the ref of a new entry must hold besides the record's commits.
    incoming: Option<Id>,
    pub(super) staged_blobs: Vec<Id>,
    /// Commits of branches that outlive the item's. A new entry keeps the Git LFS contents of all the rest.
    pub(super) safe: Vec<Id>,
    /// A program has written into the folder while it was being removed, and may go on.
    pub(super) has_a_writer: bool,
    _lock: FileMutex,
}

/// For a file of a registration. The marker of an unfinished command goes with it too, but need not be a file.
pub fn goes_with_the_index(path: &RepoPath) -> bool {
    let starts = ["index", "sharedindex.", "MERGE_M"];
    starts.iter().any(|start| path.starts_with(start.as_bytes())) && !path.ends_with(b".lock")
}

fn ref_name(id: &str) -> String {
    format!("refs/discarded/{id}")
}

fn mutex_of(layout: &Layout, id: &str) -> PathBuf {
    locked::mutex_of(layout, &folder(layout).join(id))
}

/// The registrations that entries keep for the sake of their submodules.
pub fn with_submodules(root: &Repository) -> Result<Vec<Registration>> {
    let registration = |(id, record): (String, Record)| {
        let git_dir = folder(&root.layout).join(id).join(REGISTRATION);
        record.has_submodules.then(|| Registration { git_dir, folder: record.path.into() })
    };
    Ok(shelf::all(root)?.into_iter().filter_map(registration).collect())
}

/// The bytes of the files that an entry holds.
pub fn size(root: &Repository, id: &str, record: &Record) -> Result<u64> {
    let entry = folder(&root.layout).join(id);
    let others = [REGISTRATION, LFS].map(|name| entry.join(name));
    let mut bytes = record.ignored_bytes();
    for full in record.files.iter().map(|path| path.under(&entry.join(FILES))).chain(others) {
        let files = match fs::symlink_metadata(&full).is_ok_and(|found| found.is_dir()) {
            true => walk::files(&root.call, &full, RepoPath::TOP)
                .if_damaged(Vec::new())?
                .iter()
                .map(|it| it.under(&full))
                .collect(),
            false => vec![full],
        };
        bytes = files.iter().flat_map(fs::symlink_metadata).fold(bytes, |sum, found| sum.saturating_add(found.len()));
    }
    Ok(bytes)
}

pub fn delete(root: &Repository, id: &str) -> Result<()> {
    let _lock = FileMutex::acquire(&root.call, &mutex_of(&root.layout, id))?;
    delete_locked(root, id).map(drop)
}

/// Deletes the entries that a killed process had begun, and that hold no file yet. The caller holds the mutexes that
/// such processes have `abandoned`.
pub fn delete_unfinished(root: &Repository, abandoned: &[&Path]) -> Result<()> {
    let folder = folder(&root.layout);
    for listed in fs::read_dir(&folder).unless_missing("list", &folder)?.into_iter().flatten() {
        let listed = listed.cannot("list", &folder)?;
        let id = listed.file_name().to_string_lossy().into_owned();
        if abandoned.contains(&&*mutex_of(&root.layout, &id))
            && !listed.path().join(FILES).exists()
            && Record::read(&listed.path())?.is_none_or(|record| !is_complete(&listed.path(), &record))
        {
            delete_locked(root, &id)?;
        }
    }
    Ok(())
}

/// Whether this call deleted it.
pub fn delete_unless_in_use(root: &Repository, id: &str) -> Result<bool> {
    FileMutex::try_acquire(&mutex_of(&root.layout, id))?.map_or(Ok(false), |_lock| delete_locked(root, id))
}

/// The ref goes first, so that a kill cannot leave it behind for ever. On a full disk that works only afterwards.
fn delete_locked(root: &Repository, id: &str) -> Result<bool> {
    let path = folder(&root.layout).join(id);
    let place = trash::new_place(&root.layout, &path);
    let ref_deleted = root.delete_ref(&ref_name(id));
    fault::point("discarded-ref-deleted");
    let was_there = summary::keeping_up(root, id, None, || {
        let moved = platform::rename(&path, &place).unless_missing("delete", &path)?;
        // It goes only if it is empty.
        let _ = fs::remove_dir(folder(&root.layout));
        Ok(moved.is_some())
    })?;
    trash::delete(root, &place);
    ref_deleted.or_else(|_| root.delete_ref(&ref_name(id))).map(|()| was_there)
}

impl DiscardedEntry {
    /// Nothing is written yet.
    pub fn new(root: &Repository, mut record: Record, incoming: Option<Id>, staged_blobs: Vec<Id>) -> Result<Self> {
        record.base = ItemRecord::read(&root.layout, &record.branch)?.map(|item| item.base);
        let seconds: String = timestamp::now().chars().filter(char::is_ascii_digit).take(14).collect();
        let id = format!("{seconds}-{:08x}", fastrand::u32(..));
        let lock = FileMutex::acquire(&root.call, &mutex_of(&root.layout, &id))?;
        Ok(Self { incoming, staged_blobs, ..Self::at(root, id, record, lock) })
    }

    fn at(root: &Repository, id: String, record: Record, lock: FileMutex) -> Self {
        Self {
            path: folder(&root.layout).join(&id),
            id,
            record,
            incoming: None,
            staged_blobs: Vec::new(),
            safe: Vec::new(),
            has_a_writer: false,
            _lock: lock,
        }
    }

    /// `None` if there is no such entry.
    pub fn lock(root: &Repository, id: &str) -> Result<Option<Self>> {
        if is_id(id) {
            Self::read(root, id, FileMutex::acquire(&root.call, &mutex_of(&root.layout, id))?)
        } else {
            Ok(None)
        }
    }

    /// `None` also if another call has it.
    pub(super) fn try_lock(root: &Repository, id: &str) -> Result<Option<Self>> {
        FileMutex::try_acquire(&mutex_of(&root.layout, id))?.map_or(Ok(None), |lock| Self::read(root, id, lock))
    }

    fn read(root: &Repository, id: &str, lock: FileMutex) -> Result<Option<Self>> {
        let record = Record::read(&folder(&root.layout).join(id))?;
        Ok(record.map(|record| Self::at(root, id.to_owned(), record, lock)))
    }

    pub fn is_complete(&self) -> bool {
        is_complete(&self.path, &self.record)
    }

    pub fn files(&self) -> PathBuf {
        self.path.join(FILES)
    }

    pub fn registration(&self) -> PathBuf {
        self.path.join(REGISTRATION)
    }

    /// Writes the ref and the record. The folder comes first, so that no kill leaves a ref that nothing leads to.
    pub fn write(&self, root: &Repository) -> Result<()> {
        // Twice, since someone may delete the folder for all entries in between.
        let create = || fs::create_dir_all(&self.path);
        let create = || create().or_else(|_| create()).cannot("create", &self.path);
        summary::keeping_up(root, &self.id, Some(&self.record), create)?;
        privacy::close_like(Path::new(&self.record.path), &self.path).cannot("protect", &self.path)?;
        self.keep_lfs(root)?;
        self.anchor(root)?.map_or(Ok(()), |commit| root.set_ref(&ref_name(&self.id), commit))?;
        fault::point("discarded-ref-written");
        self.rewrite()
    }

    /// Writes the entry, and has `fill` put its files in. After a failure nothing of it stays.
    pub(super) fn filled(self, root: &Repository, fill: impl FnOnce(&Self) -> Result<()>) -> Result<Self> {
        match self.write(root).and_then(|()| fill(&self)) {
            Ok(()) => Ok(self),
            Err(failure) => {
                self.withdraw(root);
                Err(failure)
            }
        }
    }

    /// From now on the files no longer come back by themselves, and the entry's 14 days run.
    pub(super) fn stop_waiting(&mut self, root: &Repository) -> Result<()> {
        let record = &mut self.record;
        record.awaits_open = false;
        record.discarded_at = timestamp::now();
        if record.reason == Reason::Evicted {
            record.reason = Reason::Removed;
        }
        self.rewrite().map(|()| summary::stop_waiting(root, &self.id, &self.record))
    }

    pub(super) fn drop_ignored(&mut self, root: &Repository, paths: &[&RepoPathBuf]) -> Result<()> {
        let doomed: HashSet<_> = paths.iter().copied().collect();
        self.record.ignored.retain(|ignored| !doomed.contains(&ignored.path));
        self.rewrite()?;
        paths.iter().for_each(|path| trash::delete(root, &path.under(&self.files())));
        Ok(())
    }

    pub(super) fn commits(&self) -> Vec<Id> {
        self.record.head.iter().chain(&self.record.other_commits).copied().chain(self.incoming).collect()
    }

    pub(super) fn kept(&self) -> Vec<RepoPathBuf> {
        self.record.paths().cloned().collect()
    }

    pub fn rewrite(&self) -> Result<()> {
        self.record.write(&self.path)
    }

    /// One commit that reaches all the objects which the entry needs. Usually that is its head.
    fn anchor(&self, root: &Repository) -> Result<Option<Id>> {
        let (commits, branch) = (self.commits(), &self.record.branch);
        if commits.len() <= 1 && self.staged_blobs.is_empty() {
            return Ok(commits.first().copied());
        }
        let mut tree = Vec::new();
        for blob in BTreeSet::from_iter(&self.staged_blobs) {
            let file = Mode::Blob(Kind::File);
            names::push_tree_line(&mut tree, file, blob.to_string().as_bytes(), blob.as_bytes());
        }
        let tree = root.store(ObjectKind::Tree, &tree)?;
        root.store(ObjectKind::Commit, &stand_in_commit(tree, &commits, &format!("Discarded from {branch}"))).map(Some)
    }

    /// Whether the folder was moved. Where it cannot be, as from another disk, the kept files are copied.
    pub fn take_folder(&self, call: &Call, folder: &Path) -> Result<bool> {
        if !self.record.has_paths() {
            return Ok(false);
        }
        match platform::rename(folder, self.files()) {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::CrossesDevices | io::ErrorKind::PermissionDenied) => {
                self.copy_files(call, folder).map(|()| false)
            }
            moved => moved.cannot("remove", folder).map(|()| true),
        }
    }

    /// The originals, below `folder`, are about to be replaced or deleted.
    pub fn copy_files(&self, call: &Call, folder: &Path) -> Result<()> {
        copy(call, folder, &self.kept(), Original::Goes, &self.files())
    }

    /// Keeps the index of a worktree that stays, with the files beside it.
    pub fn copy_registration(&self, tree: &Repository) -> Result<()> {
        if !self.record.has_index {
            return Ok(());
        }
        let git_dir = &tree.layout.git_dir;
        let is_wanted = |path: &RepoPath, is_folder: bool| !is_folder && goes_with_the_index(path);
        let choose = |path: &RepoPath, is_folder| if is_wanted(path, is_folder) { Choice::Take } else { Choice::Skip };
        let files = walk::paths(&tree.call, git_dir, RepoPath::TOP, choose)?;
        copy(&tree.call, git_dir, &files, Original::StaysInUse, &self.registration())?;
        tree.keep_markers_in(&self.registration())
    }

    pub fn needs_registration(&self) -> bool {
        self.record.has_index || self.record.has_submodules
    }

    pub fn take_registration(&self, registration: &Registration) -> Result<()> {
        registration.move_to(&self.registration())
    }

    /// Deletes an entry whose work is where it belongs. No abort keeps it from that.
    pub fn withdraw(self, root: &Repository) {
        if let Err(cause) = root.call.shielding(|| delete_locked(root, &self.id)) {
            log!(root.call, "the discarded work {} stays, for {}", self.id, cause.code.as_str());
        }
    }

    /// Ends an entry whose files and head have been brought back. Further commits stay, as an entry of their own.
    pub fn consume(mut self, root: &Repository) {
        if self.record.other_commits.is_empty() {
            return self.withdraw(root);
        }
        let mut rest = Record::new(Path::new(&self.record.path), &self.record.branch, Reason::Removed);
        rest.base = self.record.base.take();
        rest.head = Some(self.record.other_commits.remove(0));
        rest.other_commits = std::mem::take(&mut self.record.other_commits);
        if rest.write(&self.path).is_ok() {
            [self.files(), self.registration()].iter().for_each(|folder| trash::delete(root, folder));
        }
    }
}

/// Makes the folder `to` in one step, unless there are no paths.
pub(super) fn copy(call: &Call, from: &Path, paths: &[RepoPathBuf], original: Original, to: &Path) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let staging = to.with_extension("new");
    remove::tree(&staging)?;
    fs::create_dir(&staging).cannot("create", &staging)?;
    let phase = call.phase("keep", None);
    let copier = Copier { call, from, to: &staging, original, phase: &phase };
    paths.iter().try_for_each(|path| copier.copy(path))?;
    phase.finish();
    platform::rename(&staging, to).cannot("create", to)
}
