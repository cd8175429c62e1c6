//! The private object store: a bare git repository of loose objects, without refs.
//!
//! It lies in the workspace, where anyone may have changed it. So every read is checked against its id, and a store
//! that leads elsewhere is refused.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use git2::{
    ErrorClass::{NoMemory, Os},
    Odb, Oid,
};

use super::loose::{self, Id, ObjectKind};
use crate::{
    call::Call,
    checkpoint::{Folder, conversation::document::MOST_BYTES},
    error::{Error, IoContext, Result, error, fail},
    fault,
    fs::{
        apply::Sink,
        atomic::{self, Survives},
        body::Body,
        confined,
        mutex::FileMutex,
        platform, remove, spelling,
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
/// How an object is named while it is being written.
const STAGING_PREFIX: &str = "tmp_object_";

pub struct Objects {
    path: PathBuf,
    /// By the first byte of an id: what its folder held before this call wrote to it, sorted.
    groups: Vec<OnceLock<Result<Vec<Id>>>>,
    call: Call,
    _lock: FileMutex,
}

impl Objects {
    /// Waits for the store, and makes whatever it lacks.
    pub fn lock(folder: &Folder, call: &Call) -> Result<Self> {
        folder.make_folders()?;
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
        Ok(Self { path, groups: vec![OnceLock::new(); 256], call: call.clone(), _lock: lock })
    }

    /// As [`lock`](Self::lock), unless there is no store.
    pub fn lock_existing(folder: &Folder, call: &Call) -> Result<Option<Self>> {
        let path = folder.path().join(NAME);
        fs::symlink_metadata(&path).unless_missing("inspect", &path)?.map(|_| Self::lock(folder, call)).transpose()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the workspace's disk takes two names for one.
    pub fn takes_for_one(&self, one: &[u8], other: &[u8]) -> bool {
        spelling::takes_for_one(&self.path.join("objects").join(STAGING_PREFIX), one, other)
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

    /// Afterwards the store holds `body`, even if its copy had been damaged.
    pub fn put(&self, kind: ObjectKind, body: &Body) -> Result<Id> {
        let id = loose::id_of(&self.call, kind, body)?;
        if self.has(&id)? && self.verify(&id, kind).is_ok() {
            return Ok(id);
        }
        let staging = self.path.join(format!("objects/{STAGING_PREFIX}{:016x}", fastrand::u64(..)));
        let write = || {
            let file = File::create_new(&staging).cannot("write to", &self.path)?;
            let id = loose::write(&self.call, (&file, &self.path), kind, body)?;
            drop(file);
            let rename = || platform::rename(&staging, self.file_of(&id));
            let make_group = || fs::create_dir_all(self.folder_of(id[0]));
            rename().or_else(|_| make_group().and_then(|()| rename())).cannot("write to", &self.path).map(|()| id)
        };
        let id = write().inspect_err(|_| drop(fs::remove_file(&staging)))?;
        fault::point("checkpoint-object-written");
        Ok(id)
    }

    /// Gives `sink` the content, and fails afterwards if that was not the object's.
    pub fn read(&self, call: &Call, id: &Id, kind: ObjectKind, sink: Sink) -> Result<()> {
        // Listing the object's folder refuses links and pipes.
        self.group(id[0])?;
        let path = self.file_of(id);
        let is_sound = match File::open(&path).unless_missing("read", &path)? {
            Some(file) => Some(loose::read(call, (&file, &path), kind, id, sink)?),
            None => self.read_packed(call, id, kind, sink)?,
        };
        let fault = match is_sound {
            Some(true) => return Ok(()),
            Some(false) => "damaged",
            None => "missing",
        };
        fail!(CheckpointDamaged, "The {kind} {} in {} is {fault}", hex::encode(id), self.path.display())
    }

    /// We write no packs, but someone's `git gc` does. `None` if none has the object.
    fn read_packed(&self, call: &Call, id: &Id, kind: ObjectKind, sink: Sink) -> Result<Option<bool>> {
        git::init_libgit2();
        let mut attempt = || {
            // On Windows, libgit2 opens no repository whose path is long, but it does open the objects alone.
            let database = Odb::new()?;
            database.add_disk_alternate(&self.path.join("objects").to_string_lossy())?;
            let object = database.read(Oid::from_bytes(id)?)?;
            let body = Body::of(object.data());
            Ok::<_, git2::Error>(body.read(call, sink).and_then(|()| loose::id_of(call, kind, &body)))
        };
        match attempt() {
            Ok(found) => Ok(Some(found? == *id)),
            // These say nothing against the object, and pruning must not take it for lost.
            Err(cause) if matches!(cause.class(), Os | NoMemory) => {
                Err(error!(Io, "Cannot read from {}", self.path.display()).caused_by(cause))
            }
            Err(_) => Ok(None),
        }
    }

    pub fn verify(&self, id: &Id, kind: ObjectKind) -> Result<()> {
        self.read(&self.call, id, kind, &mut |_| Ok(()))
    }

    pub fn get(&self, id: &Id, kind: ObjectKind) -> Result<Vec<u8>> {
        in_memory(format_args!("The {kind} {}", hex::encode(id)), |sink| self.read(&self.call, id, kind, sink))
    }

    /// Has these objects survive a power loss.
    pub fn flush(&self, ids: &[Id]) -> Result<()> {
        let files: Vec<_> = ids.iter().map(|id| self.file_of(id)).filter(|file| file.exists()).collect();
        let below_workspace = |file| Path::ancestors(file).skip(1).take(6);
        let mut folders: Vec<_> = files.iter().flat_map(|file| below_workspace(file.as_path())).collect();
        folders.sort_unstable();
        folders.dedup();
        parallel::run_on_disk(|| {
            let flush =
                |file: &PathBuf| self.call.check().and_then(|()| platform::sync_file(file).cannot("flush", file));
            parallel::for_each(&files, flush)?;
            parallel::for_each(folders, atomic::sync_folder)
        })
    }

    /// What an object takes on disk.
    pub fn bytes_of(&self, id: &Id) -> Result<u64> {
        self.call.check().map(|()| fs::symlink_metadata(self.file_of(id)).map_or(0, |found| found.len()))
    }

    /// What the store takes besides its objects.
    pub fn own_bytes(&self) -> u64 {
        let entries = entries_of(&self.path).unwrap_or_default().into_iter();
        entries.filter_map(|(_, entry)| entry.metadata().ok().filter(|it| it.is_file())).map(|it| it.len()).sum()
    }

    pub fn retain(&self, is_needed: impl Fn(&Id) -> bool + Sync) -> Result<()> {
        parallel::for_each(0..=u8::MAX, |first_byte| {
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
}

/// All that `read` gives, unless that is too much to hold.
pub fn in_memory(what: impl std::fmt::Display, read: impl FnOnce(Sink) -> Result<()>) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    read(&mut |piece| {
        if content.len() + piece.len() > MOST_BYTES || content.try_reserve(piece.len()).is_err() {
            fail!(LimitExceeded, "{what} is too large to hold in memory, where the limit is {MOST_BYTES} bytes");
        }
        content.extend_from_slice(piece);
        Ok(())
    })?;
    Ok(content)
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

/// Opening it would follow a link, and wait for ever on a pipe.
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
