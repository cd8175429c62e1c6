//! The private object store: a bare git repository of packs, without refs.
//!
//! - `objects` reads what is on disk, and `writer` adds packs.
//! - `lender` links the packs of the workspace's repository.
//! - `repack` merges packs and thins them out, and `usage` weighs their objects.
//! - `mirror` keeps the packs in the backup too.

mod lender;
mod mirror;
mod objects;
mod repack;
pub mod usage;
mod writer;

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock},
};

use crate::{
    call::{Call, log},
    checkpoint::{
        backup::Backup,
        conversation::{document::MOST_BYTES, folder::Folder},
    },
    error::{Code, IoContext, Result, fail},
    fault,
    fs::{
        apply::Sink,
        atomic::{self, Survives},
        body::Body,
        confined,
        mutex::FileMutex,
        platform, remove, spelling,
    },
    git::{self, Home, Id, LooseObjects, ObjectKind, PackFile},
};
use lender::Lender;
pub use objects::{HASH_KIND, parse_id};
use objects::{Objects, entries_of};
use repack::Repack;
use usage::Usage;
use writer::PackWriter;

const NAME: &str = ".files.git";
/// The first file keeps the store out of the user's repository. The other files let git open the store, and keep
/// `git gc` from taking its objects for garbage.
const FIXED_FILES: [(&str, &str); 3] = [
    (".gitignore", "*\n"),
    ("HEAD", "ref: refs/heads/none\n"),
    ("config", "[core]\n\trepositoryformatversion = 1\n\tbare = true\n[extensions]\n\tpreciousObjects = true\n"),
];
/// Each of these files would lead a reader to the objects of another repository.
const REDIRECTIONS: [&str; 2] = ["commondir", "objects/info/alternates"];
/// Each capture adds a pack. Once this many are smaller than `SMALL_PACK_BYTES`, they are merged.
const MOST_SMALL_PACKS: usize = 16;
const SMALL_PACK_BYTES: u64 = 1 << 20;

pub struct Store {
    path: PathBuf,
    /// `None` while the files are being changed, since Windows cannot delete a file that is mapped.
    objects: RwLock<Option<Arc<Objects>>>,
    writer: PackWriter,
    /// It has packs only during a first capture.
    lender: Lender,
    backup: Option<Backup>,
    home: Option<Home>,
    call: Call,
    _lock: FileMutex,
}

impl Store {
    /// Waits for the store, and makes or brings back whatever it lacks.
    pub fn lock(folder: &Folder, call: &Call) -> Result<Self> {
        folder.make_folders()?;
        let path = folder.path().join(NAME);
        confined::make_folder(&path)?;
        let lock = FileMutex::acquire(call, &path.join("mutex"))?;
        for (name, text) in FIXED_FILES {
            let file = path.join(name);
            if confined::read(&file, confined::Kind::File).ok().as_deref() != Some(text.as_bytes()) {
                match atomic::write(&file, &path.join("staging"), text.as_bytes(), Survives::Kill) {
                    // Pruning must work on a full disk.
                    Err(cause) if cause.is_disk_full() && file.is_file() => {}
                    written => written?,
                }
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
        let packs = objects.join("pack");
        confined::make_folder(&packs)?;
        for (_, entry) in entries_of(&packs)?.iter().filter(|(name, _)| name.starts_with(PackWriter::STAGING_PREFIX)) {
            remove::file(&entry.path())?;
        }
        let backup = folder.backup()?.cloned();
        backup.iter().try_for_each(|backup| mirror::bring_back(backup, &packs))?;
        Self::open(path, backup, folder.home()?.cloned(), call, lock)
    }

    /// As [`lock`](Self::lock), unless there is no store.
    pub fn lock_existing(folder: &Folder, call: &Call) -> Result<Option<Self>> {
        let exists = Self::is_in(folder.path())? || Self::only_in_backup(folder)?.is_some();
        let store = exists.then(|| Self::lock(folder, call)).transpose()?;
        store.iter().try_for_each(Self::back_up)?;
        Ok(store)
    }

    /// As [`lock_existing`](Self::lock_existing), for a call that writes nothing. A lost store is read in the backup.
    pub fn lock_to_read(folder: &Folder, call: &Call) -> Result<Option<Self>> {
        if Self::is_in(folder.path())? {
            return Self::lock(folder, call).map(Some);
        }
        let Some(path) = Self::only_in_backup(folder)? else { return Ok(None) };
        let lock = FileMutex::acquire(call, &path.join("mutex"))?;
        Self::open(path, None, None, call, lock).map(Some)
    }

    fn is_in(folder: &Path) -> Result<bool> {
        let path = folder.join(NAME);
        Ok(fs::symlink_metadata(&path).unless_missing("inspect", &path)?.is_some())
    }

    /// Where the backup's store is, if it has any packs.
    fn only_in_backup(folder: &Folder) -> Result<Option<PathBuf>> {
        let Some(backup) = folder.backup()? else { return Ok(None) };
        Ok((!backup.names_in(mirror::PACKS)?.is_empty()).then(|| backup.path().join(NAME)))
    }

    fn open(path: PathBuf, backup: Option<Backup>, home: Option<Home>, call: &Call, lock: FileMutex) -> Result<Self> {
        let objects = RwLock::new(Some(Objects::open(&path.join("objects"))?.into()));
        let writer = PackWriter::new(path.join("objects/pack"));
        Ok(Self { path, objects, writer, lender: Lender::default(), backup, home, call: call.clone(), _lock: lock })
    }

    /// Lets a store without packs link those of the repository, and says whether there are any. Later captures copy
    /// what is new, since a link for a few objects would keep a whole pack alive after git has replaced it.
    pub fn borrow_from_repository(&mut self) -> Result<bool> {
        if self.objects()?.packs.is_empty() {
            self.lender = Lender::of(self.home.as_ref())?;
        }
        Ok(!self.lender.is_empty())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn objects(&self) -> Result<Arc<Objects>> {
        if let Some(objects) = &*self.objects.read().unwrap_or_else(PoisonError::into_inner) {
            return Ok(objects.clone());
        }
        let objects = Arc::new(Objects::open(&self.path.join("objects"))?);
        *self.objects.write().unwrap_or_else(PoisonError::into_inner) = Some(objects.clone());
        Ok(objects)
    }

    fn close_objects(&self) {
        *self.objects.write().unwrap_or_else(PoisonError::into_inner) = None;
    }

    /// Whether the workspace's disk takes two names for the same name.
    pub fn takes_for_one(&self, name: &[u8], other: &[u8]) -> bool {
        spelling::takes_for_one(&self.path.join("objects").join(LooseObjects::STAGING_PREFIX), name, other)
    }

    /// Whether a pack holds the object. It is not read. A loose object does not count, since it was never flushed.
    pub fn has(&self, id: Id) -> Result<bool> {
        Ok(self.objects()?.pack_of(id).is_some())
    }

    /// A name always stands for the same objects.
    pub fn pack_names(&self) -> Result<HashSet<String>> {
        Ok(self.objects()?.packs.iter().map(|pack| pack.name().to_owned()).collect())
    }

    /// Whether the repository lends an object of this id and size, which the next [`flush`](Self::flush) then adds.
    pub fn borrow(&self, id: Id, size: u64) -> bool {
        self.lender.lend_if_of_size(&self.writer, id, size)
    }

    /// After the next [`flush`](Self::flush) the store holds `body`, even if its copy had been damaged.
    pub fn put(&self, kind: ObjectKind, body: &Body) -> Result<Id> {
        let id = id_of(&self.call, kind, body)?;
        if self.lender.lend(&self.writer, id, body.size)
            || self.writer.has(id)
            || self.objects()?.has_sound(&self.call, id, |_| true)?
        {
            return Ok(id);
        }
        // A large file is read again, and may have changed since.
        let id = self.writer.add(kind, body.size, |sink| body.read(&self.call, sink))?;
        fault::point("checkpoint-object-written");
        Ok(id)
    }

    /// Makes what was put readable, and has it survive a power loss. Until then it goes with this value.
    pub fn flush(&self) -> Result<()> {
        self.call.check()?;
        self.publish()?;
        match self.merge_small_packs() {
            Err(cause) if cause.code != Code::Aborted => log!(self.call, "the packs were not merged: {cause}"),
            merged => merged?,
        }
        Ok(())
    }

    fn publish(&self) -> Result<()> {
        let is_first = self.objects()?.packs.is_empty();
        if self.writer.publish()? {
            self.close_objects();
            if is_first {
                // The folders from `objects` up to the workspace may be new.
                self.path.join("objects").ancestors().take(5).try_for_each(atomic::sync_folder)?;
            }
        }
        self.back_up()
    }

    fn back_up(&self) -> Result<()> {
        self.backup.iter().try_for_each(|backup| mirror::save(backup, &self.path.join("objects/pack")))
    }

    /// Also packs the loose objects of earlier formats, which then have a backup too.
    fn merge_small_packs(&self) -> Result<()> {
        let objects = self.objects()?;
        let is_small = |pack: &&PackFile| pack.bytes() < SMALL_PACK_BYTES && !PackWriter::is_linked(pack);
        let small: HashSet<_> = objects.packs.iter().filter(is_small).map(|pack| pack.name().to_owned()).collect();
        if small.len() < MOST_SMALL_PACKS && objects.loose_ids.is_empty() {
            return Ok(());
        }
        drop(objects);
        self.repack(&small, None, Lender::default())
    }

    /// Frees every object that is not `needed`, except in the packs that the repository has too.
    pub fn retain(&self, needed: &HashSet<Id>) -> Result<()> {
        let lender = Lender::of(self.home.as_ref())?;
        let objects = self.objects()?;
        let mut unneeded = HashSet::new();
        let mut thinned = HashSet::new();
        for pack in &objects.packs {
            match pack.count_among(needed) {
                0 => unneeded.insert(pack.name().to_owned()),
                count if count == pack.object_count() || lender.shares(pack) => continue,
                _ => thinned.insert(pack.name().to_owned()),
            };
        }
        // A pack that does not open may yet be mended, so it stays while any needed object is missing.
        let sound = self.pack_names()?;
        let is_complete = needed.iter().all(|id| objects.places_of(*id).next().is_some());
        // What needs no space comes first.
        self.delete_loose(&objects, |id| !needed.contains(id))?;
        drop(objects);
        self.delete_packs(|name| unneeded.contains(name) || is_complete && !sound.contains(name))?;
        match self.repack(&thinned, Some(needed), lender) {
            Err(cause) if cause.is_disk_full() => {
                log!(self.call, "there is no room to thin the packs out")
            }
            repacked => repacked?,
        }
        Ok(())
    }

    fn repack(&self, leaving: &HashSet<String>, needed: Option<&HashSet<Id>>, lender: Lender) -> Result<()> {
        let objects = self.objects()?;
        Repack { call: &self.call, objects: &objects, writer: &self.writer, lender: &lender, leaving, needed }.run()?;
        self.publish()?;
        self.delete_loose(&objects, |_| true)?;
        drop((objects, lender));
        self.delete_packs(|name| leaving.contains(name))
    }

    fn delete_loose(&self, objects: &Objects, is_doomed: impl Fn(&Id) -> bool) -> Result<()> {
        let mut doomed = objects.loose_ids.iter().filter(|id| is_doomed(id)).peekable();
        while let Some(id) = doomed.next() {
            fault::point("checkpoint-freeing");
            remove::file(&objects.loose.file_of(*id))?;
            if doomed.peek().is_none_or(|next| next.first_byte() != id.first_byte()) {
                // The folder goes only if it is empty.
                let _ = fs::remove_dir(objects.loose.group_folder(id.first_byte()));
            }
        }
        Ok(())
    }

    /// Deletes every file whose name, without its extension, is doomed.
    fn delete_packs(&self, is_doomed: impl Fn(&str) -> bool) -> Result<()> {
        self.close_objects();
        for (name, entry) in entries_of(&self.path.join("objects/pack"))? {
            if is_doomed(name.rsplit_once('.').map_or(&name, |(stem, _)| stem)) {
                fault::point("checkpoint-freeing");
                self.backup.iter().try_for_each(|it| it.delete(&Path::new(mirror::PACKS).join(&name)).map(drop))?;
                remove::file(&entry.path())?;
            }
        }
        Ok(())
    }

    /// Gives `sink` the content, and fails afterwards if that was not the object's.
    pub fn read(&self, call: &Call, id: Id, kind: ObjectKind, sink: Sink) -> Result<()> {
        self.objects()?.read(call, id, kind, sink)
    }

    pub fn verify(&self, id: Id, kind: ObjectKind) -> Result<()> {
        self.read(&self.call, id, kind, &mut |_| Ok(()))
    }

    pub fn get(&self, id: Id, kind: ObjectKind) -> Result<Vec<u8>> {
        in_memory(format_args!("The {kind} {id}"), |sink| self.read(&self.call, id, kind, sink))
    }

    pub fn usage(&self) -> Result<Usage> {
        Ok(Usage::new(&self.path, self.objects()?, Lender::of(self.home.as_ref())?))
    }
}

/// The id that a content has in a store.
pub fn id_of(call: &Call, kind: ObjectKind, body: &Body) -> Result<Id> {
    git::id_of_body(call, HASH_KIND, kind, body)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::folder_with;

    #[test]
    fn an_object_is_read_only_when_it_is_flushed_whole_and_of_its_kind() {
        let (workspace, call) = (folder_with(&[]), Call::default());
        let store = Store::lock(&Folder::new(&call, workspace.path().to_owned()), &call).unwrap();
        let id = store.put(ObjectKind::Blob, &Body::of(&b"hello\n"[..])).unwrap();
        assert_eq!(id.to_string(), "ce013625030ba8dba906f756967f9e9ca394464a");
        assert!(!store.has(id).unwrap());
        store.flush().unwrap();
        assert_eq!(store.get(id, ObjectKind::Blob).unwrap(), b"hello\n");
        assert_eq!(store.verify(id, ObjectKind::Tree).unwrap_err().code, Code::CheckpointDamaged);

        // No flipped bit in either file gives another content, or a panic.
        let files = store.objects().unwrap().packs[0].files();
        for file in files {
            let whole = fs::read(&file).unwrap();
            for at in (0..whole.len()).chain([whole.len()]) {
                store.close_objects();
                let mut flipped = whole.clone();
                flipped.get_mut(at).into_iter().for_each(|byte| *byte ^= 0x81);
                remove::file(&file).unwrap();
                fs::write(&file, flipped).unwrap();
                match store.get(id, ObjectKind::Blob) {
                    Ok(content) => assert_eq!(content, b"hello\n", "at {at}"),
                    Err(failure) => assert_eq!(failure.code, Code::CheckpointDamaged, "at {at}"),
                }
            }
        }
    }
}
