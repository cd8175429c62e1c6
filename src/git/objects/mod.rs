//! The object database. Libgit2 writes objects; gix-odb reads, which it does about twice as fast.

pub mod commit;
pub mod hash;
pub mod large;
pub mod pack;
pub mod signature;
pub mod small;
pub mod tree;

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    fs,
    io::Read,
    path::{Path, PathBuf},
    sync::Once,
};

use git2::{ConfigLevel, ObjectType, RepositoryOpenFlags};
use gix_object::{Exists, FindExt, FindHeader, Kind, Write};
use gix_odb::store::prefix::disambiguate::Candidate;

use super::{
    config::Config,
    failure,
    model::Id,
    native::{Attempt, Stop, decline},
};
use crate::{
    call::Call,
    error::{Error, IoContext, Result, Source, error},
    fs::body::Body,
};
use hash::{HashKind, id_of};
use large::Blob;
use small::SmallObjects;

/// Per thread, for the bases of deltas.
const DELTA_CACHE_BYTES: usize = 48 << 20;
const SHORTEST_ID: usize = 7;

/// Sets libgit2's process-wide options. Call it before any use of git2.
#[expect(unsafe_code, reason = "git2 marks the process-wide options unsafe")]
pub fn init_libgit2() {
    static ONCE: Once = Once::new();
    // SAFETY: these race only with other calls into libgit2, and every user of it waits here first.
    ONCE.call_once(|| unsafe {
        // It would look for the user's settings in the process's environment, not the caller's.
        for level in [ConfigLevel::System, ConfigLevel::XDG, ConfigLevel::Global] {
            let _ = git2::opts::set_search_path(level, "");
        }
        // Git does not hash what it reads either.
        git2::opts::strict_hash_verification(false);
        git2::opts::strict_object_creation(false);
        // Whose repository to trust is decided before it is opened, and a missing object is left to git.
        let _ = git2::opts::set_verify_owner_validation(false);
        let _ = git2::opts::set_extensions(&["partialclone"]);
    });
}

pub fn write_object(database: &git2::Odb, kind: Kind, content: &[u8]) -> Result<git2::Oid, git2::Error> {
    let kind = match kind {
        Kind::Blob => ObjectType::Blob,
        Kind::Tree => ObjectType::Tree,
        Kind::Commit => ObjectType::Commit,
        Kind::Tag => ObjectType::Tag,
    };
    match database.write(kind, content) {
        // Libgit2 reads `errno` some calls after a write has failed, and loses the cause if space was freed meanwhile.
        Err(failure) if failure::cause_in(failure.message()).is_none() => database.write(kind, content),
        outcome => outcome,
    }
}

/// For one thread. Nothing is opened until it is needed.
pub struct Objects {
    common_dir: PathBuf,
    hash_kind: HashKind,
    libgit2: OnceCell<git2::Repository>,
    reader: OnceCell<gix_odb::Handle>,
    small: SmallObjects,
    has_cruft: OnceCell<bool>,
    in_memory: RefCell<HashMap<Id, (Kind, Vec<u8>)>>,
}

impl Objects {
    pub fn new(common_dir: &Path, hash_kind: HashKind) -> Self {
        Self {
            common_dir: common_dir.to_owned(),
            hash_kind,
            libgit2: OnceCell::new(),
            reader: OnceCell::new(),
            small: SmallObjects::default(),
            has_cruft: OnceCell::new(),
            in_memory: RefCell::default(),
        }
    }

    pub fn hash_kind(&self) -> HashKind {
        self.hash_kind
    }

    /// A verb that writes objects asks for this while it can still decline.
    pub fn libgit2(&self) -> Attempt<&git2::Repository> {
        self.open().map_err(|cause| Stop::Declined(format!("what libgit2 cannot open ({:?})", cause.class())))
    }

    fn open(&self) -> Result<&git2::Repository, git2::Error> {
        if let Some(repository) = self.libgit2.get() {
            return Ok(repository);
        }
        init_libgit2();
        let exactly_there = RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT | RepositoryOpenFlags::BARE;
        let repository = git2::Repository::open_ext(&self.common_dir, exactly_there, [""; 0])?;
        Ok(self.libgit2.get_or_init(|| repository))
    }

    fn reader(&self) -> Result<&gix_odb::Handle> {
        if let Some(reader) = self.reader.get() {
            return Ok(reader);
        }
        let folder = self.common_dir.join("objects");
        let options = gix_odb::store::init::Options { current_dir: Some(folder.clone()), ..Default::default() };
        let reader = gix_odb::at_opts(&folder, self.hash_kind, None, options).cannot("open", &folder)?;
        let cache = || Box::new(gix_pack::cache::lru::MemoryCappedHashmap::new(DELTA_CACHE_BYTES)) as _;
        Ok(self.reader.get_or_init(|| reader.with_pack_cache(cache)))
    }

    fn loose_file(&self, id: Id) -> PathBuf {
        let hex = id.to_string();
        self.common_dir.join("objects").join(&hex[..2]).join(&hex[2..])
    }

    /// In git's words, since callers match on those.
    pub fn unreadable(&self, id: Id, cause: impl Into<Box<Source>>) -> Error {
        let (file, cause) = (self.loose_file(id), cause.into());
        let mut causes = std::iter::successors(Some(&*cause as &dyn std::error::Error), |cause| cause.source());
        if causes.any(|cause| cause.is::<std::collections::TryReserveError>()) {
            return error!(LimitExceeded, "The object {id} does not fit into memory").caused_by(cause);
        }
        let summary = match file.metadata().map(|found| found.len()) {
            Ok(0) => format!("{}: loose object {id} (stored in {}) is corrupt", failure::EMPTY_OBJECT, file.display()),
            Ok(_) => format!("loose object {id} (stored in {}) is corrupt", file.display()),
            Err(_) => format!("{} {id} in {}", failure::BAD_OBJECT, self.common_dir.display()),
        };
        failure::of_library(summary, cause)
    }

    fn read_any(&self, id: Id) -> Result<(Kind, Vec<u8>)> {
        // Git knows it without storing it.
        if id.is_empty_tree() {
            return Ok((Kind::Tree, Vec::new()));
        }
        if let Some(object) = self.in_memory.borrow().get(&id) {
            return Ok(object.clone());
        }
        self.small.read(id, || self.loose_file(id)).map_or_else(|| self.read_stored(id), Ok)
    }

    fn read_stored(&self, id: Id) -> Result<(Kind, Vec<u8>)> {
        let mut content = Vec::new();
        let found = self.reader()?.find(&id, &mut content).map_err(|cause| self.unreadable(id, cause))?;
        let (kind, length) = (found.kind, found.data.len());
        // It starts the buffer, which saves a copy of what may be a very large file.
        content.truncate(length);
        Ok((kind, content))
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

    /// As [`blob`](Self::blob), but of a large one only the start is read.
    pub fn open_blob(&self, id: Id) -> Result<Blob<'_>> {
        let whole = |object| self.require_kind(Kind::Blob, id, object).map(|content| Blob::whole_of(self, id, content));
        if let Some(object) =
            self.in_memory.borrow().get(&id).cloned().or_else(|| self.small.read(id, || self.loose_file(id)))
        {
            return whole(object);
        }
        let size = self.reader()?.try_header(&id).ok().flatten().map_or(0, |header| header.size);
        Blob::if_large(self, &self.common_dir.join("objects"), id, size).unwrap_or_else(|| whole(self.read_stored(id)?))
    }

    /// `None` for a binary blob, of which only the start is read.
    pub fn text(&self, id: Id) -> Result<Option<Vec<u8>>> {
        Some(self.open_blob(id)?).filter(|blob| !blob.is_binary()).map(Blob::into_whole).transpose()
    }

    /// A commit's tree, or a tree itself.
    pub fn tree_of(&self, id: Id) -> Result<Id> {
        match self.read_any(id)? {
            (Kind::Tree, _) => Ok(id),
            (_, commit) => {
                let hex = commit.strip_prefix(b"tree ").and_then(|rest| rest.get(..40)).unwrap_or_default();
                Id::from_hex(hex).map_err(|_| self.unreadable(id, "it is not a commit"))
            }
        }
    }

    pub fn has_all(&self, mut ids: impl Iterator<Item = Id>) -> bool {
        ids.all(|id| id.is_empty_tree() || self.loose_file(id).exists() || self.has(id))
    }

    /// Looks in the packs first.
    pub fn has(&self, id: Id) -> bool {
        self.reader().is_ok_and(|reader| reader.exists(&id))
    }

    /// A cruft pack has a time for each object, so touching the pack, as libgit2 does, saves none from expiring.
    fn has_cruft(&self) -> bool {
        *self.has_cruft.get_or_init(|| {
            let mut packs = fs::read_dir(self.common_dir.join("objects/pack")).into_iter().flatten().flatten();
            packs.any(|pack| pack.path().extension().is_some_and(|extension| extension == "mtimes"))
        })
    }

    pub fn write(&self, kind: Kind, content: &[u8]) -> Result<Id> {
        let written = self.open().and_then(|repository| write_object(&repository.odb()?, kind, content));
        let id = written.map(from_libgit2).map_err(|cause| self.unwritable(kind, cause.message()))?;
        self.keep_from_expiring(kind, id, content.len() as u64, || Ok(content))
    }

    /// As [`write`](Self::write), for a file that is not held whole.
    pub fn write_large(&self, call: &Call, body: &Body<'_>) -> Result<Id> {
        let failed = |cause: git2::Error| self.unwritable(Kind::Blob, cause.message());
        let database = self.open().and_then(git2::Repository::odb).map_err(failed)?;
        let mut writer = database.writer(body.size as usize, ObjectType::Blob).map_err(failed)?;
        // Libgit2 gives no cause for a failed write.
        let latest = |_| self.unwritable(Kind::Blob, std::io::Error::last_os_error());
        body.read(call, &mut |piece| std::io::Write::write_all(&mut writer, piece).map_err(latest))?;
        let id = from_libgit2(writer.finalize().map_err(failed)?);
        self.keep_from_expiring(Kind::Blob, id, body.size, || self.open_blob(id).map(Blob::into_reader))
    }

    fn keep_from_expiring<R: Read>(
        &self,
        kind: Kind,
        id: Id,
        size: u64,
        open: impl FnOnce() -> Result<R>,
    ) -> Result<Id> {
        if self.has_cruft() && !self.loose_file(id).exists() {
            let loose = gix_odb::loose::Store::at(self.common_dir.join("objects"), id.kind());
            loose.write_stream(kind, size, &mut open()?).map_err(|cause| self.unwritable(kind, cause))?;
        }
        Ok(id)
    }

    fn unwritable(&self, kind: Kind, cause: impl Into<Box<Source>>) -> Error {
        failure::of_library(format!("Cannot write a {kind} in {}", self.common_dir.display()), cause)
    }

    /// Makes an object readable through this value without storing it, so that a read can stay a read.
    pub fn hold_in_memory(&self, kind: Kind, content: &[u8]) -> Id {
        let id = id_of(self.hash_kind, kind, content);
        self.in_memory.borrow_mut().insert(id, (kind, content.to_vec()));
        id
    }

    /// As long as `core.abbrev` says or the number of packed objects suggests, and then until it is unique.
    pub fn abbreviate(&self, id: Id, config: &Config) -> Attempt<String> {
        let failed = |cause| failure::of_library(format!("Cannot abbreviate {id}"), cause);
        let length = match config.get("core.abbrev") {
            None | Some("auto") => {
                let bits = self.reader()?.packed_object_count().map_err(failed)?.checked_ilog2().unwrap_or(0) + 1;
                SHORTEST_ID.max(bits.div_ceil(2) as usize)
            }
            Some(chosen) => match chosen.parse() {
                Ok(length @ 4..=40) => length,
                _ => decline!("the setting core.abbrev"),
            },
        };
        let candidate = Candidate::new(id, length).map_err(failed)?;
        let unique = if id.is_null() { None } else { self.reader()?.disambiguate_prefix(candidate).map_err(failed)? };
        Ok(unique.unwrap_or_else(|| candidate.to_prefix()).to_string())
    }
}

pub fn to_libgit2(id: Id) -> Result<git2::Oid, git2::Error> {
    git2::Oid::from_bytes(id.as_bytes())
}

pub fn from_libgit2(id: git2::Oid) -> Id {
    Id::from_bytes_or_panic(id.as_bytes())
}
