//! The private object store: a bare git repository of loose objects, without refs.
//!
//! It lies in the workspace, where anyone may have changed it. So every read is checked against its id, and a store
//! that leads elsewhere is refused.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock, PoisonError},
};

use git2::{
    ErrorClass::{NoMemory, Os},
    ErrorCode, Odb, Oid, Repository,
};
pub use gix_object::Kind as ObjectKind;
use rayon::prelude::*;

use crate::{
    call::Call,
    checkpoint::Folder,
    error::{Code, Error, IoContext, Result, fail},
    fault,
    fs::{
        atomic::{self, Survives},
        confined,
        mutex::FileMutex,
        platform, remove,
        stamp::Stamp,
    },
    git, parallel,
};

const NAME: &str = ".files.git";
/// The first keeps the store out of the user's repository. The others make it one that git can open.
const FIXED_FILES: [(&str, &str); 3] = [
    (".gitignore", "*\n"),
    ("HEAD", "ref: refs/heads/none\n"),
    ("config", "[core]\n\trepositoryformatversion = 0\n\tbare = true\n"),
];
/// Each would have libgit2 take objects for stored that lie in another repository.
const REDIRECTIONS: [&str; 2] = ["commondir", "objects/info/alternates"];
/// How libgit2 names an object that it is still writing.
const STAGING_PREFIX: &str = "tmp_object_";
/// Flushes wait on the disk, which serves many at once.
const FLUSHING_THREADS: usize = 16;

pub type Id = [u8; 20];

pub fn id_of(kind: ObjectKind, content: &[u8]) -> Id {
    git::id_of(kind, content).as_bytes().try_into().unwrap_or_default()
}

pub fn parse_id(text: &[u8]) -> Option<Id> {
    hex::FromHex::from_hex(text).ok()
}

pub struct Objects {
    path: PathBuf,
    /// By the first byte of an id: what its folder held before this call wrote to it, sorted.
    groups: Vec<OnceLock<Result<Vec<Id>>>>,
    /// Libgit2 writes one object at a time through a handle, so each thread borrows its own.
    idle: Mutex<Vec<Repository>>,
    _lock: FileMutex,
}

impl Objects {
    /// Waits for the store, and makes whatever it lacks.
    pub fn lock(folder: &Folder, call: &Call) -> Result<Self> {
        git::init_libgit2();
        folder.make()?;
        let path = folder.path().join(NAME);
        confined::make_folder(&path)?;
        let lock = FileMutex::acquire(call, &path.join("mutex"))?;
        for (name, text) in FIXED_FILES {
            let file = path.join(name);
            if confined::read(&file, confined::Kind::File).ok().as_deref() != Some(text.as_bytes()) {
                atomic::write(&file, &path.join("staging"), text.as_bytes(), Survives::Kill)?;
            }
        }
        fault::point("checkpoint-store-half-made");
        confined::make_folder(&path.join("refs"))?;
        let objects = path.join("objects");
        // It will hold copies of files that only their owner may read.
        let _ = platform::create_private_folder(&objects);
        confined::make_folder(&objects)?;
        if let Some(name) = REDIRECTIONS.iter().find(|name| fs::symlink_metadata(path.join(name)).is_ok()) {
            fail!(UnsafePath, "Cannot use {}: its {name} leads to another repository", path.display());
        }
        check_and_tidy(&objects)?;
        Ok(Self { path, groups: vec![OnceLock::new(); 256], idle: Mutex::default(), _lock: lock })
    }

    /// As [`lock`](Self::lock), unless there is no store.
    pub fn lock_existing(folder: &Folder, call: &Call) -> Result<Option<Self>> {
        let path = folder.path().join(NAME);
        fs::symlink_metadata(&path).unless_missing("inspect", &path)?.map(|_| Self::lock(folder, call)).transpose()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the object was there at the start of this call. It is not read.
    pub fn has(&self, id: &Id) -> Result<bool> {
        Ok(self.group(id[0])?.binary_search(id).is_ok())
    }

    fn group(&self, first_byte: u8) -> Result<&[Id]> {
        let list = || list_group(first_byte, &self.folder_of(first_byte));
        self.groups[usize::from(first_byte)].get_or_init(list).as_deref().map_err(Error::clone)
    }

    /// The stamp of each folder of objects, with the first byte of their ids.
    pub fn group_stamps(&self) -> impl Iterator<Item = (u8, Stamp)> {
        (0..=u8::MAX).filter_map(|byte| Some((byte, Stamp::of(&fs::symlink_metadata(self.folder_of(byte)).ok()?))))
    }

    /// Afterwards the store holds `content`, even if its copy had been damaged.
    pub fn put(&self, id: &Id, kind: ObjectKind, content: &[u8]) -> Result<()> {
        if self.has(id)? {
            if self.get(id, kind).is_ok_and(|stored| stored == content) {
                return Ok(());
            }
            remove::file(&self.file_of(id))?;
        }
        let written = self.with_database(|database| git::write_object(database, kind, content))?;
        written.map_err(|cause| self.failure("write to", &cause))?;
        fault::point("checkpoint-object-written");
        Ok(())
    }

    pub fn get(&self, id: &Id, kind: ObjectKind) -> Result<Vec<u8>> {
        let is_listed = self.has(id)?;
        let read = self.with_database(|database| Ok(database.read(Oid::from_bytes(id)?)?.data().to_vec()))?;
        let fault = match read {
            Ok(content) if id_of(kind, &content) == *id => return Ok(content),
            Err(cause) if cause.code() == ErrorCode::NotFound && !is_listed => "missing",
            // These say nothing against the object, and pruning must not take it for lost.
            Err(cause) if cause.code() == ErrorCode::NotFound || matches!(cause.class(), Os | NoMemory) => {
                return Err(self.failure("read from", &cause));
            }
            _ => "damaged",
        };
        fail!(CheckpointDamaged, "The {kind} {} in {} is {fault}", hex::encode(id), self.path.display())
    }

    /// Has these objects survive a power loss.
    pub fn flush(&self, ids: &[Id]) -> Result<()> {
        let files: Vec<_> = ids.iter().map(|id| self.file_of(id)).filter(|file| file.exists()).collect();
        let below_workspace = |file| Path::ancestors(file).skip(1).take(6);
        let mut folders: Vec<_> = files.iter().flat_map(|file| below_workspace(file.as_path())).collect();
        folders.sort_unstable();
        folders.dedup();
        parallel::pool(FLUSHING_THREADS)?.install(|| {
            files.par_iter().try_for_each(|file| platform::sync_file(file).cannot("flush", file))?;
            folders.into_par_iter().try_for_each(atomic::sync_folder)
        })
    }

    pub fn retain(&self, is_needed: impl Fn(&Id) -> bool + Sync) -> Result<()> {
        (0..=u8::MAX).into_par_iter().try_for_each(|first_byte| {
            for id in self.group(first_byte)?.iter().filter(|id| !is_needed(id)) {
                fault::point("checkpoint-freeing");
                remove::file(&self.file_of(id))?;
            }
            // It goes only if it is empty.
            let _ = fs::remove_dir(self.folder_of(first_byte));
            Ok(())
        })
    }

    fn folder_of(&self, first_byte: u8) -> PathBuf {
        self.path.join(format!("objects/{first_byte:02x}"))
    }

    fn file_of(&self, id: &Id) -> PathBuf {
        self.folder_of(id[0]).join(hex::encode(&id[1..]))
    }

    fn with_database<T>(&self, work: impl FnOnce(&Odb) -> Result<T, git2::Error>) -> Result<Result<T, git2::Error>> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let borrowed = idle().pop();
        let opened = borrowed.map_or_else(|| Repository::open_bare(&self.path), Ok);
        let repository = opened.map_err(|cause| self.failure("open", &cause))?;
        let outcome = work(&repository.odb().map_err(|cause| self.failure("open", &cause))?);
        idle().push(repository);
        Ok(outcome)
    }

    fn failure(&self, action: &str, cause: &git2::Error) -> Error {
        let code = git::failure::cause_in(cause.message()).unwrap_or(Code::Io);
        Error::new(code, format!("Cannot {action} {}: {}", self.path.display(), cause.message()))
    }
}

/// Refuses links among the store's folders, and deletes the objects that a killed writer had begun.
fn check_and_tidy(objects: &Path) -> Result<()> {
    for (name, entry) in entries_of(objects)? {
        if name.starts_with(STAGING_PREFIX) {
            remove::file(&entry.path())?;
        } else if name.len() == 2 || name == "pack" {
            require(&entry, fs::FileType::is_dir)?;
        }
    }
    // We write no packs, but libgit2 reads those that someone's `git repack` made.
    entries_of(&objects.join("pack"))?.iter().try_for_each(|(_, pack)| require(pack, fs::FileType::is_file))
}

fn list_group(first_byte: u8, folder: &Path) -> Result<Vec<Id>> {
    let mut ids = Vec::new();
    for (name, entry) in entries_of(folder)? {
        let mut id = [first_byte; 20];
        if hex::decode_to_slice(name, &mut id[1..]).is_ok() {
            require(&entry, fs::FileType::is_file)?;
            ids.push(id);
        }
    }
    ids.sort_unstable();
    Ok(ids)
}

fn entries_of(folder: &Path) -> Result<Vec<(String, fs::DirEntry)>> {
    let named = |entry: fs::DirEntry| (entry.file_name().into_string().unwrap_or_default(), entry);
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| entry.map(named)).collect());
    Ok(entries.unless_missing("list", folder)?.unwrap_or_default())
}

/// Libgit2 would follow a link, and wait for ever on a pipe.
fn require(entry: &fs::DirEntry, is_expected: fn(&fs::FileType) -> bool) -> Result<()> {
    if !entry.file_type().is_ok_and(|kind| is_expected(&kind)) {
        fail!(
            UnsafePath,
            "Cannot use the checkpoints' files: {} is a link or of the wrong kind",
            entry.path().display()
        );
    }
    Ok(())
}
