//! What surrounds the segments: the stream's first bytes, and the metadata blocks and last byte that end it.

use std::{
    fs::File,
    io::{self, Read},
};

use bytes::{Buf, BufMut};

use crate::{fs::special::ReaderAt, snapshot::staging::unique_name};

pub const WINDOW_BITS: i32 = 22;
/// Declares that window, then an empty metadata block, which pads to a whole byte.
pub const STREAM_START: [u8; 2] = [0x6b, 0x00];
/// An empty last block.
pub const STREAM_END: u8 = 0x03;

/// A metadata block that begins a segment if nothing from there on refers to the bytes before it.
pub const RESTART: [u8; 10] = *b"\xd6\x01agstnew\x01";

/// The last byte is the format's version.
const MAGIC: [u8; 8] = *b"agstidx\x01";
/// The body's digest and length, the magic, and the stream's end.
const FOOTER: usize = size_of::<Digest>() + 4 + MAGIC.len() + 1;
/// A metadata block holds 16 MiB. Segments beyond these are not listed, and so not reused.
const MOST_RECORDS: usize = 400_000;
const MOST_BODY: u64 = 1 << 24;
/// Well above any that we write. It bounds what a forged index can make us allocate.
const LARGEST_SEGMENT: u32 = 1 << 26;

/// The first half of a BLAKE3 or SHA-256 hash.
pub type Digest = [u8; 16];

pub fn digest(hasher: &blake3::Hasher) -> Digest {
    let mut digest = Digest::default();
    hasher.finalize_xof().fill(&mut digest);
    digest
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Record {
    /// Of what the segment was made from.
    pub key: Digest,
    /// Of the compressed bytes and the key together, so that neither can be paired with another's.
    check: Digest,
    pub size: u32,
}

impl Record {
    pub fn new(key: Digest, compressed: &[u8]) -> Self {
        let check = digest(blake3::Hasher::new().update(compressed).update(&key));
        Self { key, check, size: compressed.len() as u32 }
    }

    pub fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self { key: take(bytes)?, check: take(bytes)?, size: bytes.try_get_u32_le().ok()? })
    }

    pub fn put(&self, bytes: &mut Vec<u8>) {
        bytes.put_slice(&self.key);
        bytes.put_slice(&self.check);
        bytes.put_u32_le(self.size);
    }

    /// The segment's compressed bytes, if they check out.
    pub fn read(&self, archive: &File, offset: u64) -> Option<Vec<u8>> {
        let mut bytes = (self.size <= LARGEST_SEGMENT).then(|| vec![0; self.size as usize])?;
        ReaderAt { file: archive, offset }.read_exact(&mut bytes).ok()?;
        (Self::new(self.key, &bytes) == *self).then_some(bytes)
    }
}

pub fn damaged(offset: u64) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the segment at byte {offset} is damaged"))
}

/// An earlier version of the chain. A writer whose reply was lost can look itself up among these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ancestor {
    pub version: u64,
    hash: Digest,
}

impl Ancestor {
    /// How many a snapshot records.
    pub const MOST: usize = 16;

    pub fn new(version: u64, content_hash: &str) -> Option<Self> {
        Some(Self { version, hash: *hex::decode(content_hash).ok()?.first_chunk()? })
    }

    pub fn take_list(bytes: &mut &[u8]) -> Option<Vec<Self>> {
        let count = bytes.try_get_u8().ok()?;
        (0..count).map(|_| Some(Self { version: bytes.try_get_u64_le().ok()?, hash: take(bytes)? })).collect()
    }

    /// Leaves the oldest out of a long list.
    pub fn put_list(ancestors: &[Self], bytes: &mut Vec<u8>) {
        bytes.put_u8(ancestors.len().min(Self::MOST) as u8);
        for ancestor in ancestors.iter().take(Self::MOST) {
            bytes.put_u64_le(ancestor.version);
            bytes.put_slice(&ancestor.hash);
        }
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Index {
    pub ancestors: Vec<Ancestor>,
    /// In the order of the stream, from its start.
    pub records: Vec<Record>,
}

impl Index {
    /// `None` if the archive has none, or a damaged one, or one of a later format.
    pub fn read(archive: &File) -> Option<Self> {
        let read = |offset, length| {
            let mut bytes = vec![0; length];
            ReaderAt { file: archive, offset }.read_exact(&mut bytes).ok().map(|()| bytes)
        };
        let footer_at = archive.metadata().ok()?.len().checked_sub(FOOTER as u64)?;
        let mut footer = &read(footer_at, FOOTER)?[..];
        let (check, length) = (take::<16>(&mut footer)?, u64::from(footer.try_get_u32_le().ok()?));
        if take(&mut footer)? != MAGIC || length > MOST_BODY {
            return None;
        }
        let body = read(footer_at.checked_sub(length)?, length as usize)?;
        (digest(blake3::Hasher::new().update(&body)) == check).then(|| Self::parse(&body))?
    }

    pub fn parse(mut body: &[u8]) -> Option<Self> {
        let _nonce: [u8; 32] = take(&mut body)?;
        let mut index = Self { ancestors: Ancestor::take_list(&mut body)?, records: Vec::new() };
        while !body.is_empty() {
            index.records.push(Record::take(&mut body)?);
        }
        Some(index)
    }

    pub fn lists_every_segment(&self) -> bool {
        self.records.len() < MOST_RECORDS
    }

    /// Each record with its segment's offset.
    pub fn located(&self) -> impl Iterator<Item = (u64, Record)> {
        self.records.iter().scan(STREAM_START.len() as u64, |next, record| {
            Some((std::mem::replace(next, *next + u64::from(record.size)), *record))
        })
    }

    /// The rest of the stream.
    pub fn to_trailer(&self) -> Vec<u8> {
        // The nonce gives every archive bytes of its own. S3's ETags, and telling our write from a twin's, rely on it.
        let mut body = unique_name().into_bytes();
        Ancestor::put_list(&self.ancestors, &mut body);
        self.records.iter().take(MOST_RECORDS).for_each(|record| record.put(&mut body));
        let (check, length) = (digest(blake3::Hasher::new().update(&body)), body.len() as u32);
        body.put_slice(&check);
        body.put_u32_le(length);
        body.put_slice(&MAGIC);
        let mut trailer = metadata_block(&body);
        trailer.push(STREAM_END);
        trailer
    }
}

pub fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

/// Up to 16 MiB that a decoder skips: RFC 7932, section 9.2.
pub fn metadata_block(content: &[u8]) -> Vec<u8> {
    let Some(last) = (content.len() as u32).checked_sub(1) else { return Vec::new() };
    let length_bytes = (u32::BITS - last.leading_zeros()).div_ceil(8).max(1);
    let header = 0b0110 | length_bytes << 4 | last << 6;
    [&header.to_le_bytes()[..=length_bytes as usize], content].concat()
}

/// The same tar in other bytes: each segment ends in a metadata block that holds `mark`.
#[cfg(test)]
pub fn with_marked_segments(archive: &std::path::Path, mark: &str) -> Vec<u8> {
    let (bytes, index) = (std::fs::read(archive).unwrap(), Index::read(&File::open(archive).unwrap()).unwrap());
    let (mut marked, mut records) = (STREAM_START.to_vec(), Vec::new());
    for (offset, record) in index.located() {
        let segment = [&bytes[offset as usize..][..record.size as usize], &metadata_block(mark.as_bytes())].concat();
        records.push(Record::new(record.key, &segment));
        marked.extend(segment);
    }
    [marked, Index { records, ..index }.to_trailer()].concat()
}
