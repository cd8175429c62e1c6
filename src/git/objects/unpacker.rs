//! Reading many packed blobs at once, as a checkout does.
//!
//! Gix-odb does not keep the bases of deltas, so it inflates a base again for each file that builds on it. In a real
//! repository that can be ten times the work. Here all threads share the bases, as under git.

use std::{
    cell::RefCell,
    cmp::Reverse,
    collections::HashMap,
    fs, mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use flate2::{Decompress, FlushDecompress, Status};
use gix_pack::{
    Bundle,
    data::{Entry, entry::Header},
};

use super::{Objects, large::Blob};
use crate::{error::Result, git::model::Id};

/// Fewer files than this are not worth opening the packs a second time.
const FILES_WORTH_IT: usize = 256;
/// A larger file is left to the usual reader, which can stream it.
const MOST_FILE_BYTES: u64 = 1 << 20;
/// The same holds for a file with a larger base.
const MOST_BASE_BYTES: usize = 8 << 20;
/// Git makes no longer chain of deltas, so this one may be a circle.
const LONGEST_CHAIN: usize = 4096;
/// Two generations of this size are kept.
const GENERATION_BYTES: usize = 32 << 20;
/// What the map and the allocator take for a blob, besides its content.
const BYTES_PER_BLOB: usize = 128;

/// The number of a pack, and an offset in it.
type Place = (usize, u64);
type Content = Arc<Vec<u8>>;

#[derive(Default)]
pub struct Unpacker {
    /// The largest first.
    packs: Vec<Bundle>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    new: HashMap<Place, Content>,
    new_bytes: usize,
    old: HashMap<Place, Content>,
}

impl Unpacker {
    /// For about this many `files`. A pack that does not open is left to the usual reader, which says why.
    pub fn new(objects: &Objects, files: usize) -> Self {
        if files < FILES_WORTH_IT {
            return Self::default();
        }
        let folders = objects.folders().unwrap_or_default();
        let listed = folders.iter().flat_map(|folder| fs::read_dir(folder.join("pack"))).flatten().flatten();
        let indexes = listed.map(|file| file.path()).filter(|file| file.extension().is_some_and(|last| last == "idx"));
        let mut packs: Vec<_> = indexes.flat_map(|index| Bundle::at(index, objects.hash_kind())).collect();
        packs.retain(|bundle| bundle.index.pack_checksum() == bundle.pack.checksum());
        packs.sort_by_key(|bundle| Reverse(bundle.index.num_objects()));
        Self { packs, known: Mutex::default() }
    }

    /// Gives what [`Objects::open_blob`] does.
    pub fn open_blob<'a>(&self, objects: &'a Objects, id: Id) -> Result<Blob<'a>> {
        let Some(content) = self.read(id) else { return objects.open_blob(id) };
        Ok(Blob::whole(objects, id, Arc::unwrap_or_clone(content)))
    }

    /// `None` unless it is a blob that is packed, sound and not too large.
    fn read(&self, id: Id) -> Option<Content> {
        let (number, mut offset) = self.packs.iter().enumerate().find_map(|(at, it)| Some((at, offset_of(it, id)?)))?;
        let bundle = &self.packs[number];
        let mut deltas = Vec::new();
        let mut content = loop {
            if let Some(known) = self.known().get((number, offset)) {
                break known;
            }
            let entry = bundle.pack.entry(offset).ok().filter(|_| deltas.len() < LONGEST_CHAIN)?;
            let base = match entry.header {
                Header::Blob if deltas.is_empty() && entry.decompressed_size > MOST_FILE_BYTES => return None,
                Header::Blob => break self.remember((number, offset), inflate(bundle, &entry)?),
                Header::OfsDelta { base_distance } => entry.checked_base_pack_offset(base_distance)?,
                Header::RefDelta { base_id } => offset_of(bundle, base_id)?,
                Header::Commit | Header::Tree | Header::Tag => return None,
            };
            deltas.push((mem::replace(&mut offset, base), entry));
        };
        for (offset, entry) in deltas.into_iter().rev() {
            content = self.remember((number, offset), patched(&content, &inflate(bundle, &entry)?)?);
        }
        Some(content)
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn remember(&self, place: Place, content: Vec<u8>) -> Content {
        let content = Arc::new(content);
        self.known().insert(place, content.clone());
        content
    }
}

impl Known {
    fn get(&mut self, place: Place) -> Option<Content> {
        let new = self.new.get(&place).cloned();
        new.or_else(|| self.old.remove(&place).inspect(|content| self.insert(place, content.clone())))
    }

    fn insert(&mut self, place: Place, content: Content) {
        let bytes = content.len() + BYTES_PER_BLOB;
        if self.new_bytes + bytes > GENERATION_BYTES {
            self.old = mem::take(&mut self.new);
            self.new_bytes = 0;
        }
        self.new_bytes += bytes;
        self.new.insert(place, content);
    }
}

fn offset_of(Bundle { index, .. }: &Bundle, id: Id) -> Option<u64> {
    index.lookup(id).map(|position| index.pack_offset_at_index(position))
}

fn inflate(Bundle { pack, .. }: &Bundle, entry: &Entry) -> Option<Vec<u8>> {
    thread_local! {
        /// Setting an inflater up takes longer than inflating a small file.
        static INFLATER: RefCell<Decompress> = RefCell::new(Decompress::new(true));
    }
    let size = usize::try_from(entry.decompressed_size).ok().filter(|size| *size <= MOST_BASE_BYTES)?;
    let input = pack.entry_slice(entry.data_offset..pack.data_len() as u64)?;
    let mut content = vec![0; size];
    INFLATER.with_borrow_mut(|inflater| {
        inflater.reset(true);
        let status = inflater.decompress(input, &mut content, FlushDecompress::Finish).ok()?;
        (status == Status::StreamEnd && inflater.total_out() == size as u64).then_some(content)
    })
}

/// A delta has the sizes of its base and its result, and then orders to copy from the base or to insert bytes.
fn patched(base: &[u8], mut delta: &[u8]) -> Option<Vec<u8>> {
    let base_size = take_size(&mut delta)?;
    let size = take_size(&mut delta).filter(|size| base_size == base.len() && *size <= MOST_BASE_BYTES)?;
    let mut content = Vec::with_capacity(size);
    while let Some(&order) = delta.split_off_first() {
        let piece = if order & 0x80 == 0 {
            delta.split_off(..usize::from(order)).filter(|_| order != 0)?
        } else {
            let start = take_number(&mut delta, order & 0xf)?;
            let length = take_number(&mut delta, order >> 4 & 0x7)?;
            base.get(start..)?.get(..if length == 0 { 0x10000 } else { length })?
        };
        if content.len() + piece.len() > size {
            return None;
        }
        content.extend_from_slice(piece);
    }
    (content.len() == size).then_some(content)
}

/// Seven bits to a byte, the lowest first. Four bytes are enough for any size that is read here.
fn take_size(delta: &mut &[u8]) -> Option<usize> {
    let length = delta.iter().take(4).position(|byte| byte & 0x80 == 0)? + 1;
    Some(delta.split_off(..length)?.iter().rev().fold(0, |size, byte| size << 7 | usize::from(byte & 0x7f)))
}

/// Each bit of `present` says whether one of the number's bytes is stored, the lowest first. The others are zero.
fn take_number(delta: &mut &[u8], present: u8) -> Option<usize> {
    let mut stored = (0..4).filter(|bit| present >> bit & 1 == 1);
    stored.try_fold(0, |number, bit| Some(number | usize::from(*delta.split_off_first()?) << (8 * bit)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delta_copies_and_inserts_and_a_damaged_one_gives_nothing() {
        let delta = b"\x06\x05\x91\x02\x03\x02xy";
        assert_eq!(patched(b"abcdef", delta).unwrap(), b"cdexy");
        assert!((0..delta.len()).all(|end| patched(b"abcdef", &delta[..end]).is_none()));
        for damaged in [&b"\x05\x01\x01x"[..], b"\x06\x03\x91\x05\x03", b"\x06\x00\x00", b"\x06\x01\x02xy"] {
            assert_eq!(patched(b"abcdef", damaged), None);
        }
        let large = vec![7; 0x10000];
        assert_eq!(patched(&large, b"\x80\x80\x04\x80\x80\x04\x80").unwrap(), large);
    }
}
