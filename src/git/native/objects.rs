//! The object database. Libgit2 writes objects and walks history; gix-odb reads, which it does about twice as fast.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::HashMap,
    fmt::Display,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Once,
};

use flate2::read::ZlibDecoder;
use git2::{ConfigLevel, ObjectType, RepositoryOpenFlags};
use gix_object::{FindExt, Kind};
use gix_odb::store::prefix::disambiguate::Candidate;
use sha1::{Digest, Sha1};

use super::decline;
use crate::{
    error::{Error, IoContext, Result},
    git::{config::Config, failure, model::Id},
};

/// Per thread, for the bases of deltas.
const DELTA_CACHE_BYTES: usize = 48 << 20;
const SMALL_OBJECT: u64 = 64 << 10;
/// After this many in a row, the objects are taken to be packed.
const MOST_LOOSE_MISSES: u32 = 32;
const FEW_COMMITS: usize = 4;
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
    });
}

/// The id that an object would have. For comparing only: writing goes through libgit2's hardened SHA-1.
pub fn id_of(kind: Kind, content: &[u8]) -> Id {
    Id::Sha1(Sha1::new_with_prefix(format!("{kind} {}\0", content.len())).chain_update(content).finalize().into())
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
    libgit2: OnceCell<git2::Repository>,
    reader: OnceCell<gix_odb::Handle>,
    loose_misses: Cell<u32>,
    imagined_trees: RefCell<HashMap<Id, Vec<u8>>>,
}

impl Objects {
    pub fn new(common_dir: &Path) -> Self {
        Self {
            common_dir: common_dir.to_owned(),
            libgit2: OnceCell::new(),
            reader: OnceCell::new(),
            loose_misses: Cell::new(0),
            imagined_trees: RefCell::default(),
        }
    }

    fn libgit2(&self) -> Result<&git2::Repository> {
        if let Some(repository) = self.libgit2.get() {
            return Ok(repository);
        }
        init_libgit2();
        let exactly_there = RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT | RepositoryOpenFlags::BARE;
        match git2::Repository::open_ext(&self.common_dir, exactly_there, [""; 0]) {
            Ok(repository) => Ok(self.libgit2.get_or_init(|| repository)),
            Err(cause) => decline!("what libgit2 cannot open ({})", cause.message()),
        }
    }

    fn reader(&self) -> Result<&gix_odb::Handle> {
        if let Some(reader) = self.reader.get() {
            return Ok(reader);
        }
        let folder = self.common_dir.join("objects");
        let options = gix_odb::store::init::Options { current_dir: Some(folder.clone()), ..Default::default() };
        let reader = gix_odb::at_opts(&folder, gix_hash::Kind::Sha1, None, options).cannot("open", &folder)?;
        let cache = || Box::new(gix_pack::cache::lru::MemoryCappedHashmap::new(DELTA_CACHE_BYTES)) as _;
        Ok(self.reader.get_or_init(|| reader.with_pack_cache(cache)))
    }

    fn failed(&self, action: impl Display, cause: impl Display) -> Error {
        failure::from_text(format!("Cannot {action} in {}: {cause}", self.common_dir.display()))
    }

    fn read_any(&self, id: Id) -> Result<(Kind, Vec<u8>)> {
        if let Some(tree) = self.imagined_trees.borrow().get(&id) {
            return Ok((Kind::Tree, tree.clone()));
        }
        if let Some(loose) = self.read_loose(id) {
            return Ok(loose);
        }
        let mut content = Vec::new();
        let found = self.reader()?.find(&id, &mut content).map_err(|cause| self.failed(format!("read {id}"), cause))?;
        Ok((found.kind, found.data.to_vec()))
    }

    /// Gix-odb maps a loose object into memory, which for a small one is slower than reading it. Whatever is not
    /// plainly there is left to it.
    fn read_loose(&self, id: Id) -> Option<(Kind, Vec<u8>)> {
        let misses = self.loose_misses.get();
        if misses == MOST_LOOSE_MISSES {
            return None;
        }
        self.loose_misses.set(misses + 1);
        let hex = id.to_string();
        let file = File::open(self.common_dir.join("objects").join(&hex[..2]).join(&hex[2..])).ok()?;
        self.loose_misses.set(0);
        let mut object = Vec::new();
        ZlibDecoder::new(file).take(SMALL_OBJECT).read_to_end(&mut object).ok()?;
        let (kind, size, start) = gix_object::decode::loose_header(&object).ok()?;
        let is_whole = (object.len() - start) as u64 == size && (object.len() as u64) < SMALL_OBJECT;
        is_whole.then(|| (kind, object.split_off(start)))
    }

    pub fn read(&self, expected: Kind, id: Id) -> Result<Vec<u8>> {
        match self.read_any(id)? {
            (kind, content) if kind == expected => Ok(content),
            (kind, _) => Err(self.failed(format!("read {id}"), format!("it is a {kind}, not a {expected}"))),
        }
    }

    pub fn blob(&self, id: Id) -> Result<Vec<u8>> {
        self.read(Kind::Blob, id)
    }

    /// A commit's tree, or a tree itself.
    pub fn tree_of(&self, id: Id) -> Result<Id> {
        match self.read_any(id)? {
            (Kind::Tree, _) => Ok(id),
            (_, commit) => {
                let hex = commit.strip_prefix(b"tree ").and_then(|rest| rest.get(..40)).unwrap_or_default();
                Id::from_hex(hex).map_err(|_| self.failed(format!("read {id}"), "it is not a commit"))
            }
        }
    }

    pub fn write(&self, kind: Kind, content: &[u8]) -> Result<Id> {
        let written = self.libgit2()?.odb().and_then(|database| write_object(&database, kind, content));
        written.map(from_libgit2).map_err(|cause| self.failed(format!("write a {kind}"), cause.message()))
    }

    /// Makes a tree readable through this value without storing it, so that a read can stay a read.
    pub fn imagine_tree(&self, content: &[u8]) -> Id {
        let id = id_of(Kind::Tree, content);
        self.imagined_trees.borrow_mut().insert(id, content.to_vec());
        id
    }

    /// Whether `tip` is `base` with a few commits on top, which is the usual case and needs no walk of the history.
    fn is_just_ahead(&self, tip: Id, base: Id) -> bool {
        let first_parent = |id: &Id| {
            let commit = self.read(Kind::Commit, *id).ok()?;
            gix_object::CommitRefIter::from_bytes(&commit, id.kind()).parent_ids().next()
        };
        // A shallow clone has commits whose parents do not count.
        !self.common_dir.join("shallow").exists()
            && std::iter::successors(Some(tip), first_parent).take(FEW_COMMITS).any(|id| id == base)
    }

    pub fn merge_bases(&self, one: Id, other: Id) -> Result<Vec<Id>> {
        if self.is_just_ahead(other, one) {
            return Ok(vec![one]);
        }
        let repository = self.libgit2()?;
        match to_libgit2(one).and_then(|one| repository.merge_bases(one, to_libgit2(other)?)) {
            Ok(bases) => Ok(bases.iter().copied().map(from_libgit2).collect()),
            Err(cause) => decline!("a history without a common ancestor ({})", cause.message()),
        }
    }

    pub fn count_commits(&self, tip: Id, beyond: Option<Id>) -> Result<usize> {
        let count = |repository: &git2::Repository| {
            let mut walk = repository.revwalk()?;
            walk.push(to_libgit2(tip)?)?;
            beyond.map(|beyond| walk.hide(to_libgit2(beyond)?)).transpose()?;
            walk.try_fold(0, |count, commit| commit.map(|_| count + 1))
        };
        count(self.libgit2()?).or_else(|cause| decline!("a history that libgit2 cannot read ({})", cause.message()))
    }

    /// As long as `core.abbrev` says or the number of packed objects suggests, and then until it is unique.
    pub fn abbreviate(&self, id: Id, config: &Config) -> Result<String> {
        let failed = |cause| self.failed(format!("abbreviate {id}"), cause);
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

fn to_libgit2(id: Id) -> Result<git2::Oid, git2::Error> {
    git2::Oid::from_bytes(id.as_bytes())
}

fn from_libgit2(id: git2::Oid) -> Id {
    Id::from_bytes_or_panic(id.as_bytes())
}
