//! The private object store: a bare git repository of loose objects, without refs.
//!
//! It lies in the workspace, where anyone may have changed it. So every read is checked against its id, and a store
//! that leads elsewhere is refused.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use crate::{
    call::Call,
    checkpoint::conversation::{document::MOST_BYTES, folder::Folder},
    error::{Code, Error, IoContext, Result, fail},
    fault,
    fs::{
        apply::Sink,
        atomic::{self, Survives},
        body::{Body, PIECE_BYTES},
        confined,
        mutex::FileMutex,
        platform, remove, spelling,
        stamp::Stamp,
    },
    git::{self, HashKind, Id, LooseObjects, ObjectHasher, ObjectKind},
    parallel,
};

/// The store's format fixes its hash, whichever hash the workspace's repository has.
pub const HASH_KIND: HashKind = HashKind::Sha1;

const NAME: &str = ".files.git";
/// The first file keeps the store out of the user's repository. The other files let git open the store.
const FIXED_FILES: [(&str, &str); 3] = [
    (".gitignore", "*\n"),
    ("HEAD", "ref: refs/heads/none\n"),
    ("config", "[core]\n\trepositoryformatversion = 0\n\tbare = true\n"),
];
/// Each of these files would lead a reader to the objects of another repository.
const REDIRECTIONS: [&str; 2] = ["commondir", "objects/info/alternates"];

pub struct Store {
    path: PathBuf,
    loose: LooseObjects,
    /// For each first byte of an id, the sorted ids that its folder held when this call first looked.
    groups: Vec<OnceLock<Result<Vec<Id>>>>,
    call: Call,
    _lock: FileMutex,
}

impl Store {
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
        let loose = LooseObjects::new(objects, HASH_KIND);
        Ok(Self { path, loose, groups: vec![OnceLock::new(); 256], call: call.clone(), _lock: lock })
    }

    /// As [`lock`](Self::lock), unless there is no store.
    pub fn lock_existing(folder: &Folder, call: &Call) -> Result<Option<Self>> {
        let path = folder.path().join(NAME);
        fs::symlink_metadata(&path).unless_missing("inspect", &path)?.map(|_| Self::lock(folder, call)).transpose()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the workspace's disk takes two names for the same name.
    pub fn takes_for_one(&self, name: &[u8], other: &[u8]) -> bool {
        spelling::takes_for_one(&self.loose.folder().join(LooseObjects::STAGING_PREFIX), name, other)
    }

    /// Whether the object was there at the start of this call. It is not read.
    pub fn has(&self, id: Id) -> Result<bool> {
        Ok(self.group(id.first_byte())?.binary_search(&id).is_ok())
    }

    fn group(&self, first_byte: u8) -> Result<&[Id]> {
        let list = || list_group(first_byte, &self.loose.group_folder(first_byte));
        self.groups[usize::from(first_byte)].get_or_init(list).as_deref().map_err(Error::clone)
    }

    /// The stamp of each folder of objects, with the first byte of their ids.
    pub fn group_stamps(&self) -> impl Iterator<Item = (u8, Stamp)> {
        (0..=u8::MAX)
            .filter_map(|byte| Some((byte, Stamp::of(&fs::symlink_metadata(self.loose.group_folder(byte)).ok()?))))
    }

    /// Afterwards the store holds `body`, even if its copy had been damaged.
    pub fn put(&self, kind: ObjectKind, body: &Body) -> Result<Id> {
        let id = id_of(&self.call, kind, body)?;
        if self.has(id)? && self.verify(id, kind).is_ok() {
            return Ok(id);
        }
        let id = match body.whole() {
            Some(content) => self.loose.write(id, kind, content).map(|()| id)?,
            // A large file is read again, and may have changed since.
            None => self.loose.write_body(&self.call, kind, body, |_| true)?,
        };
        fault::point("checkpoint-object-written");
        Ok(id)
    }

    /// Gives `sink` the content, and fails afterwards if that was not the object's.
    pub fn read(&self, call: &Call, id: Id, kind: ObjectKind, sink: Sink) -> Result<()> {
        // Listing the object's folder refuses links and pipes.
        self.group(id.first_byte())?;
        let condition = match self.read_loose(call, id, kind, sink)? {
            Condition::Missing => self.read_packed(call, id, kind, sink)?,
            condition => condition,
        };
        let problem = match condition {
            Condition::Sound => return Ok(()),
            Condition::Damaged => "damaged",
            Condition::Missing => "missing",
        };
        fail!(CheckpointDamaged, "The {kind} {id} in {} is {problem}", self.path.display())
    }

    fn read_loose(&self, call: &Call, id: Id, kind: ObjectKind, sink: Sink) -> Result<Condition> {
        let failed = |cause: io::Error| match cause.raw_os_error() {
            None => Ok(Condition::Damaged),
            Some(_) => Err::<(), _>(cause).unless_missing("read", &self.loose.file_of(id)).map(|_| Condition::Missing),
        };
        let object = match self.loose.open(id) {
            Ok(object) if object.kind == kind => object,
            Ok(_) => return Ok(Condition::Damaged),
            Err(cause) => return failed(cause),
        };
        // Asking for one byte more reaches the stream's own checksum.
        let most = object.size.saturating_add(1);
        let mut content = object.content.take(most);
        let mut piece = vec![0; most.min(PIECE_BYTES as u64) as usize];
        let mut hasher = ObjectHasher::new(HASH_KIND, kind, object.size);
        loop {
            call.check()?;
            match content.read(&mut piece) {
                Err(cause) => return failed(cause),
                Ok(0) => return Ok(Condition::of(hasher.finish() == id)),
                Ok(count) => {
                    hasher.update(&piece[..count]);
                    sink(&piece[..count])?;
                }
            }
        }
    }

    /// We write no packs, but someone's `git gc` does.
    fn read_packed(&self, call: &Call, id: Id, kind: ObjectKind, sink: Sink) -> Result<Condition> {
        let body = match git::Objects::new(&self.path, HASH_KIND).read(kind, id) {
            // Any other failure says nothing against the object, and pruning must not take it for lost.
            Err(Error { code: Code::GitFailed, .. }) => return Ok(Condition::Missing),
            content => Body::of(content?),
        };
        body.read(call, sink)?;
        Ok(Condition::of(id_of(call, kind, &body)? == id))
    }

    pub fn verify(&self, id: Id, kind: ObjectKind) -> Result<()> {
        self.read(&self.call, id, kind, &mut |_| Ok(()))
    }

    pub fn get(&self, id: Id, kind: ObjectKind) -> Result<Vec<u8>> {
        in_memory(format_args!("The {kind} {id}"), |sink| self.read(&self.call, id, kind, sink))
    }

    /// Has these objects survive a power loss.
    pub fn flush(&self, ids: &[Id]) -> Result<()> {
        // A packed object has no file. A file that cannot be inspected is left for the flush to fail on.
        let is_absent = |file: &PathBuf| matches!(file.try_exists(), Ok(false));
        let files: Vec<_> = ids.iter().map(|id| self.loose.file_of(*id)).filter(|file| !is_absent(file)).collect();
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

    /// What a loose object takes on disk.
    pub fn bytes_of(&self, id: Id) -> Result<u64> {
        self.call.check()?;
        let file = self.loose.file_of(id);
        Ok(fs::symlink_metadata(&file).unless_missing("inspect", &file)?.map_or(0, |found| found.len()))
    }

    /// What the store takes besides its objects.
    pub fn own_bytes(&self) -> Result<u64> {
        let mut bytes = 0;
        for (_, entry) in entries_of(&self.path)? {
            let found = entry.metadata().unless_missing("inspect", &entry.path())?;
            bytes += found.filter(|found| found.is_file()).map_or(0, |found| found.len());
        }
        Ok(bytes)
    }

    pub fn retain(&self, is_needed: impl Fn(&Id) -> bool + Sync) -> Result<()> {
        parallel::for_each(0..=u8::MAX, |first_byte| {
            for id in self.group(first_byte)?.iter().filter(|id| !is_needed(id)) {
                fault::point("checkpoint-freeing");
                remove::file(&self.loose.file_of(*id))?;
            }
            // The folder goes only if it is empty.
            let _ = fs::remove_dir(self.loose.group_folder(first_byte));
            Ok(())
        })
    }
}

/// What reading an object has shown.
enum Condition {
    Sound,
    Damaged,
    Missing,
}

impl Condition {
    fn of(has_its_id: bool) -> Self {
        if has_its_id { Self::Sound } else { Self::Damaged }
    }
}

/// The id that a content has in a store.
pub fn id_of(call: &Call, kind: ObjectKind, body: &Body) -> Result<Id> {
    git::id_of_body(call, HASH_KIND, kind, body)
}

/// `None` unless the text is a whole id of the store's kind.
pub fn parse_id(text: &[u8]) -> Option<Id> {
    (text.len() == HASH_KIND.len_in_hex()).then(|| Id::from_hex(text).ok()).flatten()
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
        if name.starts_with(LooseObjects::STAGING_PREFIX) {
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
        let mut id = HASH_KIND.null();
        id.as_mut_slice()[0] = first_byte;
        if hex::decode_to_slice(name, &mut id.as_mut_slice()[1..]).is_ok() {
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

/// Refuses an entry of another kind, since opening it would follow a link, or wait for ever on a pipe.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::folder_with;

    #[test]
    fn an_object_is_read_only_when_it_is_whole_and_of_its_kind() {
        let workspace = folder_with(&[]);
        let store = Store::lock(&Folder::new(workspace.path().to_owned()), &Call::default()).unwrap();
        let id = store.put(ObjectKind::Blob, &Body::of(&b"hello\n"[..])).unwrap();
        assert_eq!(id.to_string(), "ce013625030ba8dba906f756967f9e9ca394464a");
        assert_eq!(store.get(id, ObjectKind::Blob).unwrap(), b"hello\n");
        assert_eq!(store.verify(id, ObjectKind::Tree).unwrap_err().code, Code::CheckpointDamaged);

        let file = fs::File::options().write(true).open(store.loose.file_of(id)).unwrap();
        for length in (0..file.metadata().unwrap().len()).rev() {
            file.set_len(length).unwrap();
            assert_eq!(store.verify(id, ObjectKind::Blob).unwrap_err().code, Code::CheckpointDamaged, "{length}");
        }
    }
}
