//! A repository's objects.
//!
//! [`Objects`] is the database. It reads through gix-odb, which is about twice as fast as libgit2.
//!
//! - `hash` gives the id of a content.
//! - `loose` writes and streams loose objects. `write` decides whether to write.
//! - `small` and `large` read the objects that gix-odb reads slowly, or would hold whole in memory.
//! - `packed` finds the pack that holds an object.
//! - `pack_file` reads one pack, for the checkpoints' store.
//! - `unpacker` reads the many blobs of a checkout.
//! - `unreadable` tells a damaged object from a failure of the system.
//! - `tree`, `commit` and `signature` know the formats.
//! - `pack` takes objects to another repository, and `libgit2` sets that library up.

pub mod commit;
pub mod hash;
pub mod large;
mod libgit2;
pub mod loose;
pub mod pack;
pub mod pack_file;
mod packed;
pub mod signature;
mod small;
pub mod tree;
pub mod unpacker;
mod unreadable;
mod write;

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    rc::Rc,
};

use git2::RepositoryOpenFlags;
use gix_object::{Exists, Find, FindHeader, Header, Kind};
use gix_odb::store::prefix::disambiguate::Candidate;

use super::{
    config::Config,
    model::Id,
    native::{Attempt, Stop, decline},
};
use crate::error::{Code, IoContext, Result, fail};
use hash::{HashKind, id_of};
use large::Blob;
pub use libgit2::{from_libgit2, init_libgit2, to_libgit2};
use loose::LooseObjects;
use packed::Packs;
use small::SmallObjects;
use unreadable::failure_of;
pub(super) use unreadable::system_error_in;

/// Each thread keeps this much of the bases of deltas.
const DELTA_CACHE_BYTES: usize = 48 << 20;
const SHORTEST_ID: usize = 7;

/// One thread's view of the database. Nothing is opened until it is needed.
pub struct Objects {
    common_dir: PathBuf,
    loose: LooseObjects,
    small: SmallObjects,
    reader: RefCell<Option<Rc<gix_odb::Handle>>>,
    packs: OnceCell<Packs>,
    libgit2: OnceCell<git2::Repository>,
    in_memory: RefCell<HashMap<Id, (Kind, Vec<u8>)>>,
}

impl Objects {
    pub fn new(common_dir: &Path, hash_kind: HashKind) -> Self {
        Self {
            common_dir: common_dir.to_owned(),
            loose: LooseObjects::new(common_dir.join("objects"), hash_kind),
            small: SmallObjects::default(),
            reader: RefCell::default(),
            packs: OnceCell::new(),
            libgit2: OnceCell::new(),
            in_memory: RefCell::default(),
        }
    }

    pub fn hash_kind(&self) -> HashKind {
        self.loose.hash_kind()
    }

    /// The repository as libgit2 has it, for walking history and for packs. Opening it reads the settings again.
    pub fn libgit2(&self) -> Attempt<&git2::Repository> {
        if let Some(repository) = self.libgit2.get() {
            return Ok(repository);
        }
        init_libgit2();
        let exactly_there = RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT | RepositoryOpenFlags::BARE;
        let repository = git2::Repository::open_ext(&self.common_dir, exactly_there, [""; 0])
            .map_err(|cause| Stop::Declined(format!("what libgit2 cannot open ({:?})", cause.class())))?;
        Ok(self.libgit2.get_or_init(|| repository))
    }

    fn reader(&self) -> Result<Rc<gix_odb::Handle>> {
        if let Some(reader) = &*self.reader.borrow() {
            return Ok(reader.clone());
        }
        let folder = self.loose.folder();
        let options = gix_odb::store::init::Options { current_dir: Some(folder.to_owned()), ..Default::default() };
        let reader = gix_odb::at_opts(folder, self.hash_kind(), None, options).cannot("open", folder)?;
        let cache = || Box::new(gix_pack::cache::lru::MemoryCappedHashmap::new(DELTA_CACHE_BYTES)) as _;
        Ok(self.reader.borrow_mut().insert(Rc::new(reader.with_pack_cache(cache))).clone())
    }

    /// The repository's own folder of objects, and then the folders that it borrows from.
    fn folders(&self) -> Result<Vec<PathBuf>> {
        let own = self.loose.folder();
        let alternates = self.reader()?.store_ref().alternate_db_paths();
        let alternates = alternates.map_err(|cause| failure_of(format!("Cannot open {}", own.display()), cause))?;
        Ok([own.to_owned()].into_iter().chain(alternates).collect())
    }

    /// The packs as they were when this was first asked. A repack may have deleted some since.
    fn packs(&self) -> Result<&Packs> {
        if let Some(packs) = self.packs.get() {
            return Ok(packs);
        }
        let packs = Packs::open(&self.folders()?, self.hash_kind())?;
        Ok(self.packs.get_or_init(|| packs))
    }

    /// An id of another hash, such as one that an older checkpoint or note holds, would make gix-odb panic.
    fn could_have(&self, id: Id) -> bool {
        id.kind() == self.hash_kind()
    }

    /// Puts a question about an object to gix-odb. The answer is `None` only if the object is absent.
    fn look_up<T>(
        &self,
        id: Id,
        ask: impl FnOnce(&gix_odb::Handle) -> gix_error::Result<Option<T>>,
    ) -> Result<Option<T>> {
        if !self.could_have(id) {
            return Ok(None);
        }
        let reader = self.reader()?;
        let answer = ask(&reader).map_err(|cause| self.unreadable(id, cause))?;
        if answer.is_none() {
            self.confirm_absence(&reader, id)?;
        }
        Ok(answer)
    }

    /// Gix-odb takes a loose file that it cannot inspect, and a pack whose index it cannot open, for not being there.
    fn confirm_absence(&self, reader: &gix_odb::Handle, id: Id) -> Result<()> {
        let file = self.loose.file_of(id);
        fs::metadata(&file).unless_missing("inspect", &file)?;
        if !has_skipped_an_index(reader) {
            return Ok(());
        }
        let folders = self.folders();
        // This reader would never try that index again, and the undo of a failed step must be able to read.
        self.reader.take();
        if Packs::open(&folders?, self.hash_kind())?.holding(id).next().is_some() {
            fail!(
                Io,
                "Cannot read the object {id} in {}: the index of its pack did not open",
                self.common_dir.display()
            );
        }
        Ok(())
    }

    /// An object's kind and size. `None` if the object is absent.
    pub fn header(&self, id: Id) -> Result<Option<Header>> {
        if id.is_empty_tree() {
            return Ok(Some(Header { kind: Kind::Tree, size: 0 }));
        }
        self.look_up(id, |reader| reader.try_header(&id))
    }

    /// Whether the object is stored, be it sound or damaged. A failure to find that out is an error.
    pub fn contains(&self, id: Id) -> Result<bool> {
        Ok(self.has_all([id].into_iter()) || self.header(id)?.is_some())
    }

    /// Whether the object is surely stored. `false` may also mean a failure, so it is only a reason to decline.
    pub fn has(&self, id: Id) -> bool {
        self.could_have(id) && self.reader().is_ok_and(|reader| reader.exists(&id))
    }

    /// As [`has`](Self::has), for objects that are likely to be loose.
    pub fn has_all(&self, mut ids: impl Iterator<Item = Id>) -> bool {
        ids.all(|id| id.is_empty_tree() || self.loose.file_of(id).exists() || self.has(id))
    }

    /// Whether an object of this kind is stored, with a sound header.
    pub fn holds(&self, kind: Kind, id: Id) -> Result<bool> {
        match self.header(id) {
            Err(damage) if damage.code == Code::GitFailed => Ok(false),
            header => Ok(header?.is_some_and(|header| header.kind == kind)),
        }
    }

    /// Makes an object readable through this value without storing it, so that a read can stay a read.
    pub fn hold_in_memory(&self, kind: Kind, content: &[u8]) -> Id {
        let id = id_of(self.hash_kind(), kind, content);
        self.in_memory.borrow_mut().insert(id, (kind, content.to_vec()));
        id
    }

    /// The object, if it can be had without gix-odb.
    fn read_quickly(&self, id: Id) -> Option<(Kind, Vec<u8>)> {
        // Git knows the empty tree without storing it.
        if id.is_empty_tree() {
            return Some((Kind::Tree, Vec::new()));
        }
        let held = self.in_memory.borrow().get(&id).cloned();
        held.or_else(|| self.small.read(id, || self.loose.file_of(id)))
    }

    fn read_stored(&self, id: Id) -> Result<(Kind, Vec<u8>)> {
        let mut content = Vec::new();
        let found = self.look_up(id, |reader| {
            Ok(reader.try_find(&id, &mut content)?.map(|object| (object.kind, object.data.len())))
        })?;
        let (kind, length) = found.ok_or_else(|| self.absent(id))?;
        // The content starts the buffer, which saves a copy of what may be a very large file.
        content.truncate(length);
        Ok((kind, content))
    }

    fn read_any(&self, id: Id) -> Result<(Kind, Vec<u8>)> {
        self.read_quickly(id).map_or_else(|| self.read_stored(id), Ok)
    }

    pub fn read(&self, expected: Kind, id: Id) -> Result<Vec<u8>> {
        self.require_kind(expected, id, self.read_any(id)?)
    }

    fn require_kind(&self, expected: Kind, id: Id, object: (Kind, Vec<u8>)) -> Result<Vec<u8>> {
        match object {
            (kind, content) if kind == expected => Ok(content),
            (kind, _) => Err(self.unreadable(id, format!("it is a {kind}, not a {expected}"))),
        }
    }

    pub fn blob(&self, id: Id) -> Result<Vec<u8>> {
        self.read(Kind::Blob, id)
    }

    /// As [`blob`](Self::blob), but only the start of a large blob is read.
    pub fn open_blob(&self, id: Id) -> Result<Blob<'_>> {
        let object = match self.read_quickly(id) {
            Some(object) => object,
            None => match Blob::open_if_large(self, id)? {
                Some(large) => return Ok(large),
                None => self.read_stored(id)?,
            },
        };
        Ok(Blob::whole(self, id, self.require_kind(Kind::Blob, id, object)?))
    }

    /// `None` for a binary blob, of which only the start is read.
    pub fn text(&self, id: Id) -> Result<Option<Vec<u8>>> {
        let blob = self.open_blob(id)?;
        if blob.is_binary() { Ok(None) } else { blob.into_whole().map(Some) }
    }

    /// A commit's tree, or a tree itself.
    pub fn tree_of(&self, id: Id) -> Result<Id> {
        match self.read_any(id)? {
            (Kind::Tree, _) => Ok(id),
            (_, commit) => {
                let hex = commit.strip_prefix(b"tree ").and_then(|rest| rest.get(..id.kind().len_in_hex()));
                Id::from_hex(hex.unwrap_or_default()).map_err(|_| self.unreadable(id, "it is not a commit"))
            }
        }
    }

    /// The start of an id: as long as `core.abbrev` or the number of packed objects says, and then until it is unique.
    pub fn abbreviate(&self, id: Id, config: &Config) -> Attempt<String> {
        if !self.could_have(id) {
            decline!("an id of another hash");
        }
        let failed = |cause| failure_of(format!("Cannot abbreviate {id}"), cause);
        let length = match config.get("core.abbrev") {
            None | Some("auto") => {
                let reader = self.reader()?;
                let count = reader.packed_object_count().map_err(failed)?;
                if has_skipped_an_index(&reader) {
                    decline!("a pack whose index cannot be read");
                }
                let bits = count.checked_ilog2().unwrap_or(0) + 1;
                SHORTEST_ID.max(bits.div_ceil(2) as usize)
            }
            Some(chosen) => match chosen.parse() {
                Ok(length) if (4..=id.kind().len_in_hex()).contains(&length) => length,
                _ => decline!("the setting core.abbrev"),
            },
        };
        let candidate = Candidate::new(id, length).map_err(failed)?;
        let unique = if id.is_null() { None } else { self.reader()?.disambiguate_prefix(candidate).map_err(failed)? };
        Ok(unique.unwrap_or_else(|| candidate.to_prefix()).to_string())
    }
}

/// Only a reader that has been through all of its packs can be asked this.
fn has_skipped_an_index(reader: &gix_odb::Handle) -> bool {
    let metrics = reader.store_ref().metrics();
    metrics.open_reachable_indices < metrics.known_reachable_indices
}
