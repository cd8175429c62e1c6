//! Reading one pack and its index, which threads can share.

use std::{
    cell::RefCell,
    collections::HashSet,
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
    ops::Range,
    path::{Path, PathBuf},
};

use flate2::{Decompress, FlushDecompress, bufread::ZlibDecoder};
use gix_pack::Bundle;

use super::{hash::HashKind, unreadable::system_error_in};
use crate::{
    error::{IoContext, Result},
    git::model::{Id, ObjectKind},
};

/// A larger object is read from the file, since mapped pages would count as the process's memory.
const MOST_MAPPED_BYTES: u64 = 1 << 20;

pub struct PackFile(Bundle);

/// An object whose header has been read.
pub struct OpenObject<'a> {
    pub kind: ObjectKind,
    /// The size that the header states. A damaged object may have another.
    pub size: u64,
    pub content: Box<dyn Read + 'a>,
}

/// Where an object lies in a pack.
pub struct PackEntry {
    pub id: Id,
    pub range: Range<u64>,
    crc32: Option<u32>,
}

impl PackFile {
    pub const EXTENSIONS: [&str; 2] = ["pack", "idx"];

    /// `None` if either file is missing or damaged, or if they do not belong together.
    pub fn open(index: &Path, hash_kind: HashKind) -> Result<Option<Self>> {
        match Bundle::at(index, hash_kind) {
            Ok(bundle) => Ok((bundle.index.pack_checksum() == bundle.pack.checksum()).then_some(Self(bundle))),
            Err(cause) => system_error_in(&cause).map_or(Ok(()), Err).unless_missing("read", index).map(|_| None),
        }
    }

    /// The pack, and then its index.
    pub fn files(&self) -> [PathBuf; 2] {
        [self.0.pack.path().to_owned(), self.0.index.path().to_owned()]
    }

    /// The name of its files, without the extension.
    pub fn name(&self) -> &str {
        self.0.pack.path().file_stem().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub fn object_count(&self) -> usize {
        self.0.index.num_objects() as usize
    }

    /// The length of the pack, without its index.
    pub fn bytes(&self) -> u64 {
        self.0.pack.data_len() as u64
    }

    pub fn holds(&self, id: Id) -> bool {
        self.0.index.lookup(id).is_some()
    }

    /// How many of these objects it holds.
    pub fn count_among(&self, ids: &HashSet<Id>) -> usize {
        match self.object_count() < ids.len() {
            true => self.0.index.iter().filter(|entry| ids.contains(&entry.oid)).count(),
            false => ids.iter().filter(|id| self.holds(**id)).count(),
        }
    }

    /// In the order of the pack.
    pub fn entries(&self) -> Vec<PackEntry> {
        let entry = |it: gix_pack::index::Entry| PackEntry { id: it.oid, range: it.pack_offset..0, crc32: it.crc32 };
        let mut entries: Vec<_> = self.0.index.iter().map(entry).collect();
        entries.sort_unstable_by_key(|entry| entry.range.start);
        let mut end = self.0.pack.pack_end() as u64;
        for entry in entries.iter_mut().rev() {
            entry.range.end = end.max(entry.range.start);
            end = end.min(entry.range.start);
        }
        entries
    }

    /// An entry's bytes, if they are sound and mean the same in any other pack.
    pub fn copyable(&self, entry: &PackEntry) -> Option<&[u8]> {
        let bytes = self.0.pack.entry_slice(entry.range.clone())?;
        let is_whole = self.0.pack.entry(entry.range.start).ok()?.header.is_base();
        let mut crc = flate2::Crc::new();
        crc.update(bytes);
        (is_whole && Some(crc.sum()) == entry.crc32).then_some(bytes)
    }

    fn header(&self, id: Id) -> Option<gix_pack::data::Entry> {
        self.0.pack.entry(self.0.index.pack_offset_at_index(self.0.index.lookup(id)?)).ok()
    }

    /// A delta is built in memory when it is read.
    pub fn is_delta(&self, id: Id) -> bool {
        self.header(id).is_some_and(|entry| entry.header.is_delta())
    }

    /// The size of an object's content. `None` if the object is absent, or its header is damaged.
    pub fn size_of(&self, id: Id) -> Option<u64> {
        let entry = self.header(id)?;
        if entry.header.is_base() {
            return Some(entry.decompressed_size);
        }
        size_after_delta(self.0.pack.entry_slice(entry.data_offset..self.bytes())?)
    }

    /// An error that is not the system's, here or from the content, means that the object is damaged.
    pub fn open_object(&self, id: Id) -> io::Result<OpenObject<'_>> {
        let entry = self.header(id).ok_or(io::ErrorKind::InvalidData)?;
        let Some(kind) = entry.header.as_kind() else { return self.resolve_delta(id) };
        let size = entry.decompressed_size;
        let content: Box<dyn Read> = if size <= MOST_MAPPED_BYTES {
            let rest = self.0.pack.entry_slice(entry.data_offset..self.bytes());
            Box::new(ZlibDecoder::new(rest.ok_or(io::ErrorKind::InvalidData)?))
        } else {
            let mut file = File::open(self.0.pack.path())?;
            file.seek(SeekFrom::Start(entry.data_offset))?;
            Box::new(ZlibDecoder::new(BufReader::new(file)))
        };
        Ok(OpenObject { kind, size, content })
    }

    fn resolve_delta(&self, id: Id) -> io::Result<OpenObject<'_>> {
        let mut content = Vec::new();
        let (kind, length) = match self.0.find(&id, &mut content, &mut Default::default(), &mut gix_pack::cache::Never)
        {
            Ok(Some((object, _))) => (object.kind, object.data.len()),
            Err(cause) if cause.is_resource_exhausted() => return Err(io::ErrorKind::OutOfMemory.into()),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        content.truncate(length);
        Ok(OpenObject { kind, size: length as u64, content: Box::new(io::Cursor::new(content)) })
    }
}

/// A delta begins with the size of its base, and then that of its result. Gix-pack would follow its whole chain too.
fn size_after_delta(compressed: &[u8]) -> Option<u64> {
    thread_local!(static INFLATER: RefCell<Decompress> = RefCell::new(Decompress::new(true)));
    // A size has seven bits to a byte, the lowest first. Only its last byte lacks the eighth bit.
    let is_last = |byte: &u8| byte & 0x80 == 0;
    let mut start = [0; 18];
    let length = INFLATER.with_borrow_mut(|inflater| {
        inflater.reset(true);
        inflater.decompress(compressed, &mut start, FlushDecompress::None).ok().map(|_| inflater.total_out())
    })?;
    let size = start.get(..length as usize)?.split_inclusive(is_last).nth(1)?;
    size.last().is_some_and(is_last).then(|| size.iter().rfold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)))
}
