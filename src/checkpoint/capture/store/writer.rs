//! Adding objects to a store, from any number of threads. The packs have no deltas.
//!
//! Nothing is visible until it is published, and all that is published has been flushed. A writer that is dropped
//! leaves nothing behind.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Write},
    mem,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use flate2::{Compression, Crc, write::ZlibEncoder};
use gix_pack::data::{Version, entry::Header, header};
use sha1::{Digest, Sha1};

use super::objects::HASH_KIND;
use crate::{
    error::{Error, IoContext, Result},
    fault,
    fs::{apply::Sink, atomic, platform, special},
    git::{Id, ObjectHasher, ObjectKind, PackFile},
    parallel,
};

/// The fastest level that builds Huffman tables.
const LEVEL: Compression = Compression::new(2);
/// Objects wait in memory until they fill a pack of this size. It also bounds what freeing one object rewrites.
const FULL_PACK_BYTES: usize = 16 << 20;
/// A larger object is streamed into a pack of its own.
const MOST_SHARING_BYTES: u64 = 4 << 20;

pub struct PackWriter {
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    ids: HashSet<Id>,
    waiting: Batch,
    staged: Vec<StagedPack>,
}

/// The objects of one pack, end to end.
#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    rows: Vec<Row>,
}

/// What an index says of one object. No offset needs more than 31 bits, since a large object is alone in its pack.
struct Row {
    id: Id,
    crc32: u32,
    offset: u32,
}

impl PackWriter {
    /// How the name of a file begins until it is published.
    pub const STAGING_PREFIX: &str = "tmp_";
    /// How the name of a pack begins that came from [`link`](Self::link).
    const LINKED_PREFIX: &str = "linked-";
    /// What a pack and its index take besides their objects, and what the index takes for each object.
    pub const BYTES_PER_PACK: u64 = 12 + 20 + 8 + 256 * 4 + 2 * 20;
    pub const BYTES_PER_OBJECT: u64 = 20 + 4 + 4;

    pub fn new(folder: PathBuf) -> Self {
        Self { folder, state: Mutex::default() }
    }

    pub fn is_linked(pack: &PackFile) -> bool {
        pack.name().starts_with(Self::LINKED_PREFIX)
    }

    pub fn can_share_a_pack(size: u64) -> bool {
        size <= MOST_SHARING_BYTES
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the object waits to be published.
    pub fn has(&self, id: Id) -> bool {
        self.state().ids.contains(&id)
    }

    /// Adds the `size` bytes that `pour` gives, and gives their id.
    pub fn add(&self, kind: ObjectKind, size: u64, pour: impl FnOnce(Sink) -> Result<()>) -> Result<Id> {
        if Self::can_share_a_pack(size) {
            let mut entry = Vec::new();
            let id = self.encode(kind, size, pour, &mut entry)?;
            return self.add_entry(id, &entry).map(|()| id);
        }
        let staged = StagedPack::new(&self.folder, "pack-");
        let mut pack = PackStream::begin(&staged, 1).map_err(|cause| self.unwritable(cause))?;
        let id = self.encode(kind, size, pour, &mut pack)?;
        let row = Row { id, crc32: pack.crc.sum(), offset: header::SIZE as u32 };
        pack.finish(&staged, vec![row]).map_err(|cause| self.unwritable(cause))?;
        let mut state = self.state();
        if state.ids.insert(id) {
            state.staged.push(staged);
        }
        Ok(id)
    }

    /// Adds an entry as another pack has it. It must be no delta, and small enough to share a pack.
    pub fn add_entry(&self, id: Id, entry: &[u8]) -> Result<()> {
        let mut crc = Crc::new();
        crc.update(entry);
        let mut state = self.state();
        if !state.ids.insert(id) {
            return Ok(());
        }
        let Batch { bytes, rows } = &mut state.waiting;
        rows.push(Row { id, crc32: crc.sum(), offset: (header::SIZE + bytes.len()) as u32 });
        bytes.extend_from_slice(entry);
        let full = (bytes.len() >= FULL_PACK_BYTES).then(|| mem::take(&mut state.waiting));
        drop(state);
        full.map_or(Ok(()), |batch| self.stage(batch))
    }

    /// Adds all of another folder's pack by hard links, and says whether that worked.
    pub fn link(&self, pack: &PackFile) -> bool {
        let staged = StagedPack::new(&self.folder, Self::LINKED_PREFIX);
        let is_linked = pack.files().iter().zip(staged.files()).all(|(from, to)| fs::hard_link(from, to).is_ok());
        if is_linked {
            self.state().staged.insert(0, staged);
        }
        is_linked
    }

    /// Has all that was added survive a power loss, and says whether there was anything.
    pub fn publish(&self) -> Result<bool> {
        let waiting = mem::take(&mut self.state().waiting);
        if !waiting.rows.is_empty() {
            self.stage(waiting)?;
        }
        let State { staged, .. } = mem::take(&mut *self.state());
        if staged.is_empty() {
            return Ok(false);
        }
        let files: Vec<_> = staged.iter().flat_map(StagedPack::files).collect();
        let flush = |file: &PathBuf| platform::sync_file(file).cannot("flush", file);
        parallel::run_on_disk(|| parallel::for_each(&files, flush))?;
        for pack in &staged {
            // A pack counts once its index is there.
            for (file, extension) in pack.files().iter().zip(PackFile::EXTENSIONS) {
                fault::point("checkpoint-pack-staged");
                platform::rename(file, pack.path.with_extension(extension)).map_err(|cause| self.unwritable(cause))?;
            }
        }
        atomic::sync_folder(&self.folder).map(|()| true)
    }

    fn stage(&self, Batch { bytes, rows }: Batch) -> Result<()> {
        let staged = StagedPack::new(&self.folder, "pack-");
        let write = || {
            let mut pack = PackStream::begin(&staged, rows.len() as u32)?;
            pack.write_all(&bytes)?;
            pack.finish(&staged, rows)
        };
        write().map_err(|cause| self.unwritable(cause))?;
        self.state().staged.push(staged);
        Ok(())
    }

    fn encode(
        &self,
        kind: ObjectKind,
        size: u64,
        pour: impl FnOnce(Sink) -> Result<()>,
        out: &mut impl Write,
    ) -> Result<Id> {
        let failed = |cause| self.unwritable(cause);
        let header = match kind {
            ObjectKind::Blob => Header::Blob,
            ObjectKind::Tree => Header::Tree,
            ObjectKind::Commit => Header::Commit,
            ObjectKind::Tag => Header::Tag,
        };
        header.write_to(size, out).map_err(failed)?;
        let mut hasher = ObjectHasher::new(HASH_KIND, kind, size);
        let mut encoder = ZlibEncoder::new(out, LEVEL);
        pour(&mut |piece| {
            hasher.update(piece);
            encoder.write_all(piece).map_err(failed)
        })?;
        encoder.finish().map_err(failed)?;
        Ok(hasher.finish())
    }

    fn unwritable(&self, cause: io::Error) -> Error {
        Error::io("write a pack in", &self.folder, cause)
    }
}

/// A pack and its index under temporary names, which are deleted with this value.
struct StagedPack {
    /// The place that the files will have, without an extension. A name is never used twice.
    path: PathBuf,
}

impl StagedPack {
    fn new(folder: &Path, prefix: &str) -> Self {
        Self { path: folder.join(format!("{prefix}{:032x}", fastrand::u128(..))) }
    }

    fn files(&self) -> [PathBuf; 2] {
        let name = self.path.file_name().unwrap_or_default().display();
        let prefix = PackWriter::STAGING_PREFIX;
        PackFile::EXTENSIONS.map(|extension| self.path.with_file_name(format!("{prefix}{name}_{extension}")))
    }
}

impl Drop for StagedPack {
    fn drop(&mut self) {
        self.files().iter().for_each(|file| drop(platform::unlink(file)));
    }
}

/// A pack's file while it is being written.
struct PackStream {
    file: File,
    checksum: Sha1,
    /// Of what follows the pack's header.
    crc: Crc,
}

impl PackStream {
    fn begin(staged: &StagedPack, count: u32) -> io::Result<Self> {
        let [path, _] = staged.files();
        let mut pack = Self { file: platform::create_read_only(&path)?, checksum: Sha1::new(), crc: Crc::new() };
        pack.write_all(&header::encode(Version::V2, count))?;
        pack.crc.reset();
        Ok(pack)
    }

    /// Ends the pack, and writes its index.
    fn finish(self, staged: &StagedPack, rows: Vec<Row>) -> io::Result<()> {
        let end = |mut file: File, bytes: &[u8]| {
            file.write_all(bytes)?;
            special::start_flushing(&file);
            platform::close(file)
        };
        let checksum = self.checksum.finalize();
        end(self.file, &checksum)?;
        let [_, index] = staged.files();
        end(platform::create_read_only(&index)?, &encode_index(rows, &checksum))
    }
}

impl Write for PackStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.checksum.update(&bytes[..count]);
        self.crc.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Git's index of version 2. Gix-pack writes one only by inflating the whole pack again.
fn encode_index(mut rows: Vec<Row>, pack_checksum: &[u8]) -> Vec<u8> {
    rows.sort_unstable_by_key(|row| row.id);
    let mut index = b"\xfftOc\0\0\0\x02".to_vec();
    let count_up_to = |byte| rows.partition_point(|row| row.id.first_byte() <= byte) as u32;
    index.extend((0..=u8::MAX).flat_map(|byte| count_up_to(byte).to_be_bytes()));
    index.extend(rows.iter().flat_map(|row| row.id.as_bytes()));
    index.extend(rows.iter().flat_map(|row| row.crc32.to_be_bytes()));
    index.extend(rows.iter().flat_map(|row| row.offset.to_be_bytes()));
    index.extend(pack_checksum);
    let checksum = Sha1::digest(&index);
    index.extend(checksum);
    index
}
