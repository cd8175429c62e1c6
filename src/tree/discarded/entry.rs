//! One piece of discarded work on disk: a folder in `.git/discarded-work`, and a ref.
//!
//! The record is written first. The worktree is then renamed into the entry whole, which is the one step that counts,
//! and only afterwards thinned out. So a kill leaves all of the work in one place or the other.

use std::{
    collections::{BTreeSet, HashSet},
    fs, io,
    path::{Path, PathBuf},
};

use super::record::Record;
use crate::{
    call::{Call, log},
    error::{IoContext, Result},
    fault,
    fs::{
        RepoPath, RepoPathBuf,
        confined::{self, Kind},
        copy::{Copier, Original},
        mutex::FileMutex,
        platform, remove,
        stamp::Stamp,
        walk::{self, Choice},
    },
    git::{Id, IfDamaged, Layout, Mode, ObjectKind, Registration, Repository, WriteVerbs, names, stand_in_commit},
    timestamp,
    tree::{
        locked::{self, LockedFolder},
        trash,
    },
};

const FILES: &str = "files";
const REGISTRATION: &str = "git";

/// Locked for as long as this value lives.
pub struct DiscardedEntry {
    pub id: String,
    pub record: Record,
    path: PathBuf,
    /// What the ref of a new entry must hold besides the record's commits.
    incoming: Option<Id>,
    staged_blobs: Vec<Id>,
    _lock: FileMutex,
}

pub fn folder(layout: &Layout) -> PathBuf {
    layout.common_dir.join("discarded-work")
}

pub fn files_of(layout: &Layout, id: &str) -> PathBuf {
    folder(layout).join(id).join(FILES)
}

/// For a file of a registration.
pub fn goes_with_the_index(path: &RepoPath) -> bool {
    let starts = ["index", "sharedindex.", "MERGE_HEAD", "MERGE_M", "CHERRY_PICK_HEAD", "REVERT_HEAD"];
    starts.iter().any(|start| path.starts_with(start.as_bytes())) && !path.ends_with(b".lock")
}

fn ref_name(id: &str) -> String {
    format!("refs/discarded/{id}")
}

/// Only ids of this shape become paths.
fn is_id(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn mutex_of(layout: &Layout, id: &str) -> PathBuf {
    locked::mutex_of(layout, &folder(layout).join(id))
}

fn is_complete(path: &Path, record: &Record) -> bool {
    record.files.is_empty() || path.join(FILES).exists()
}

/// Newest first. One whose record is damaged is left out, and so is never deleted.
pub fn all(root: &Repository) -> Result<Vec<(String, Record)>> {
    let (folder, mut found) = (folder(&root.layout), Vec::new());
    for listed in fs::read_dir(&folder).unless_missing("list", &folder)?.into_iter().flatten() {
        root.call.check()?;
        let listed = listed.cannot("list", &folder)?;
        let record =
            Record::read(&listed.path()).if_damaged(None)?.filter(|record| is_complete(&listed.path(), record));
        found.extend(listed.file_name().into_string().ok().filter(|id| is_id(id)).zip(record));
    }
    found.sort_by(|(a, one), (b, other)| (&other.discarded_at, b).cmp(&(&one.discarded_at, a)));
    Ok(found)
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
    let was_there = platform::rename(&path, &place).unless_missing("delete", &path)?.is_some();
    trash::delete(&root.call, &place);
    // It goes only if it is empty.
    let _ = fs::remove_dir(folder(&root.layout));
    ref_deleted.or_else(|_| root.delete_ref(&ref_name(id))).map(|()| was_there)
}

impl DiscardedEntry {
    /// Nothing is written yet.
    pub fn new(root: &Repository, record: Record, incoming: Option<Id>, staged_blobs: Vec<Id>) -> Result<Self> {
        let seconds: String = timestamp::now().chars().filter(char::is_ascii_digit).take(14).collect();
        let id = format!("{seconds}-{:08x}", fastrand::u32(..));
        let _lock = FileMutex::acquire(&root.call, &mutex_of(&root.layout, &id))?;
        Ok(Self { path: folder(&root.layout).join(&id), id, record, incoming, staged_blobs, _lock })
    }

    /// `None` if there is no such entry.
    pub fn lock(root: &Repository, id: &str) -> Result<Option<Self>> {
        if !is_id(id) {
            return Ok(None);
        }
        let (path, _lock) =
            (folder(&root.layout).join(id), FileMutex::acquire(&root.call, &mutex_of(&root.layout, id))?);
        let entry = |record| Self {
            id: id.to_owned(),
            record,
            path: path.clone(),
            incoming: None,
            staged_blobs: Vec::new(),
            _lock,
        };
        Ok(Record::read(&path)?.map(entry))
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
        create().or_else(|_| create()).cannot("create", &self.path)?;
        self.anchor(root)?.map_or(Ok(()), |commit| root.set_ref(&ref_name(&self.id), commit))?;
        fault::point("discarded-ref-written");
        self.rewrite()
    }

    pub fn rewrite(&self) -> Result<()> {
        self.record.write(&self.path)
    }

    /// One commit that reaches all the objects which the entry needs. Usually that is its head.
    fn anchor(&self, root: &Repository) -> Result<Option<Id>> {
        let Record { head, other_commits, branch, .. } = &self.record;
        let commits: Vec<_> = head.iter().chain(other_commits).copied().chain(self.incoming).collect();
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
        if self.record.files.is_empty() {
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
        copy(call, folder, &self.record.files, Original::Goes, &self.files())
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
        copy(&tree.call, git_dir, &files, Original::StaysInUse, &self.registration())
    }

    pub fn needs_registration(&self) -> bool {
        self.record.has_index || self.record.has_submodules
    }

    pub fn take_registration(&self, registration: &Registration) -> Result<()> {
        registration.move_to(&self.registration())
    }

    /// Moves all that is not kept to the same paths below the new folder `to`.
    pub fn move_the_rest(&self, call: &Call, to: &Path) -> Result<()> {
        let files = self.files();
        not_kept(call, &files, &self.record.files).iter().try_for_each(|path| {
            confined::make_folder(to).and_then(|()| confined::make_parents(to, path))?;
            platform::rename(path.under(&files), path.under(to)).cannot("move", &path.under(&files))
        })
    }

    /// Moves all that is not kept to the trash.
    pub fn tidy(&self, LockedFolder { root, path: folder, .. }: &LockedFolder) {
        let (files, place) = (self.files(), trash::new_place(&root.layout, folder));
        let _ = fs::create_dir(&place);
        for (number, path) in not_kept(&root.call, &files, &self.record.files).iter().enumerate() {
            fault::point("discarded-tidying");
            if platform::rename(path.under(&files), place.join(number.to_string())).is_err() {
                remove::as_much_as_possible(&path.under(&files));
            }
        }
    }

    /// Deletes what is not kept from the worktree, where it lies.
    pub(in crate::tree) fn delete_the_rest_in(&self, call: &Call, folder: &Path) {
        for path in not_kept(call, folder, &self.record.files).iter().filter(|path| ***path != *names::DOT_GIT) {
            remove::as_much_as_possible(&path.under(folder));
        }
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
        let mut rest = Record::new(Path::new(&self.record.path), &self.record.branch);
        rest.head = Some(self.record.other_commits.remove(0));
        rest.other_commits = std::mem::take(&mut self.record.other_commits);
        if rest.write(&self.path).is_ok() {
            [self.files(), self.registration()].iter().for_each(|folder| trash::delete(&root.call, folder));
        }
    }
}

/// Makes the folder `to` in one step, unless there are no paths.
fn copy(call: &Call, from: &Path, paths: &[RepoPathBuf], original: Original, to: &Path) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let staging = to.with_extension("new");
    fs::create_dir(&staging).cannot("create", &staging)?;
    let phase = call.phase("keep", None);
    let copier = Copier { call, from, to: &staging, original, phase: &phase };
    paths.iter().try_for_each(|path| copier.copy(path))?;
    phase.finish();
    platform::rename(&staging, to).cannot("create", to)
}

/// The outermost paths that neither are kept nor lead to something that is. None if the folder cannot be read.
fn not_kept(call: &Call, top: &Path, kept: &[RepoPathBuf]) -> Vec<RepoPathBuf> {
    // Git may spell a name otherwise than a disk that folds case does, so the files themselves are compared too.
    let identity = |path: &RepoPath| {
        let Stamp { device, inode, changed, .. } = Stamp::of(&fs::symlink_metadata(path.under(top)).ok()?);
        Some((device, inode, changed))
    };
    let names =
        [kept.iter().map(|path| &**path).collect::<HashSet<_>>(), kept.iter().flat_map(|it| it.parents()).collect()];
    let identities =
        names.each_ref().map(|paths| paths.iter().filter_map(|path| identity(path)).collect::<HashSet<_>>());
    let choose = |path: &RepoPath, _| {
        let is_among =
            |set: usize| names[set].contains(path) || identity(path).is_some_and(|it| identities[set].contains(&it));
        match () {
            () if is_among(0) => Choice::Skip,
            () if is_among(1) => Choice::Enter,
            () => Choice::Take,
        }
    };
    walk::paths(call, top, RepoPath::TOP, choose).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::{folder_with, path};

    #[test]
    fn only_what_is_kept_and_the_way_to_it_stay() {
        let top = folder_with(&[("a/kept", ""), ("a/other", ""), ("app/.git/HEAD", ""), ("deps/x/y", ""), ("z", "")]);
        let doomed = not_kept(&Call::default(), top.path(), &["a/kept", "app"].map(|it| path(it).to_owned()));
        assert_eq!(doomed, ["a/other", "deps", "z"].map(|it| path(it).to_owned()));
    }

    #[test]
    fn an_id_never_leads_out_of_the_folder() {
        assert_eq!(["20261227115102-0a1b2c3d", "", "..", "a/b"].map(is_id), [true, false, false, false]);
    }
}
