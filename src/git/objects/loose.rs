//! A folder of loose objects, which are written and read in pieces.
//!
//! This is the only writer of loose objects. Libgit2's needs an open repository, and loses the cause of a failure.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
};

use flate2::{Compression, read::ZlibDecoder, write::ZlibEncoder};
use gix_object::{decode, encode};

use super::hash::{CheckedHasher, HashKind};
use crate::{
    call::Call,
    error::{Error, Result},
    fs::{apply::Sink, body::Body, platform},
    git::model::{Id, ObjectKind},
};

/// The fastest level that builds Huffman tables, as git's own level for loose objects does.
const LEVEL: Compression = Compression::new(2);
const MOST_HEADER_BYTES: u64 = 32;

pub struct LooseObjects {
    folder: PathBuf,
    hash_kind: HashKind,
}

/// An object whose header has been read.
pub struct LooseObject {
    pub kind: ObjectKind,
    /// The size that the header states. A damaged object may have another.
    pub size: u64,
    pub content: BufReader<ZlibDecoder<File>>,
}

impl LooseObjects {
    /// How an object's name begins while it is being written. `git gc` deletes such a file once it is old.
    pub const STAGING_PREFIX: &str = "tmp_object_";

    pub fn new(folder: PathBuf, hash_kind: HashKind) -> Self {
        Self { folder, hash_kind }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn hash_kind(&self) -> HashKind {
        self.hash_kind
    }

    /// The folder of the objects whose ids begin with this byte.
    pub fn group_folder(&self, first_byte: u8) -> PathBuf {
        self.folder.join(format!("{first_byte:02x}"))
    }

    pub fn file_of(&self, id: Id) -> PathBuf {
        let hex = id.to_string();
        self.folder.join(&hex[..2]).join(&hex[2..])
    }

    /// An error without a number of the system's, here or from the content, means that the object is damaged.
    pub fn open(&self, id: Id) -> io::Result<LooseObject> {
        let mut content = BufReader::new(ZlibDecoder::new(File::open(self.file_of(id))?));
        let mut header = Vec::new();
        content.by_ref().take(MOST_HEADER_BYTES).read_until(0, &mut header)?;
        let (kind, size, _) = decode::loose_header(&header).map_err(|_| io::ErrorKind::InvalidData)?;
        Ok(LooseObject { kind, size, content })
    }

    /// Stores a content whose id the caller has worked out. A file of that id is replaced.
    pub fn write(&self, id: Id, kind: ObjectKind, content: &[u8]) -> Result<()> {
        let staged = self.stage(kind, content.len() as u64, |sink| sink(content))?;
        self.publish(staged, kind, id)
    }

    /// Stores a file that may change meanwhile, and gives the id of what was read.
    ///
    /// That id is known only at the end. `is_needed` then says whether to keep the new object.
    pub fn write_body(
        &self,
        call: &Call,
        kind: ObjectKind,
        body: &Body<'_>,
        is_needed: impl FnOnce(Id) -> bool,
    ) -> Result<Id> {
        let mut hasher = CheckedHasher::new(self.hash_kind, kind, body.size);
        let staged = self.stage(kind, body.size, |sink| {
            body.read(call, &mut |piece| {
                hasher.update(piece);
                sink(piece)
            })
        })?;
        let id = hasher.finish()?;
        if is_needed(id) {
            self.publish(staged, kind, id)?;
        }
        Ok(id)
    }

    /// Compresses what `pour` gives into a file of a temporary name.
    fn stage(&self, kind: ObjectKind, size: u64, pour: impl FnOnce(Sink) -> Result<()>) -> Result<StagedFile> {
        let failed = |cause| self.unwritable(kind, cause);
        let path = self.folder.join(format!("{}{:016x}", Self::STAGING_PREFIX, fastrand::u64(..)));
        let file = platform::create_read_only(&path).map_err(failed)?;
        let staged = StagedFile { path, is_published: false };
        let mut encoder = ZlibEncoder::new(file, LEVEL);
        encoder.write_all(&encode::loose_header(kind, size)).map_err(failed)?;
        pour(&mut |piece| encoder.write_all(piece).map_err(failed))?;
        encoder.finish().and_then(platform::close).map_err(failed)?;
        Ok(staged)
    }

    fn publish(&self, mut staged: StagedFile, kind: ObjectKind, id: Id) -> Result<()> {
        let rename = || platform::rename(&staged.path, self.file_of(id));
        let make_group = || fs::create_dir_all(self.group_folder(id.first_byte()));
        let renamed = rename().or_else(|_| make_group().and_then(|()| rename()));
        staged.is_published = renamed.is_ok();
        renamed.map_err(|cause| self.unwritable(kind, cause))
    }

    fn unwritable(&self, kind: ObjectKind, cause: io::Error) -> Error {
        Error::io(&format!("write a {kind} in"), &self.folder, cause)
    }
}

/// The file is deleted with this value, unless it has become an object.
struct StagedFile {
    path: PathBuf,
    is_published: bool,
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        if !self.is_published {
            let _ = platform::unlink(&self.path);
        }
    }
}
