//! A large file's content, as the hashes of its blocks.
//!
//! Each block has one hash for the whole commit. Segments refer back into the ones before them, so they decode rightly
//! only if all were made from the same bytes: a block that reads differently a second time ends the pass.

use std::{io::Read, ops::Range, sync::OnceLock};

use super::{
    index::{self, Digest},
    scan::{Entry, Since, changed, reading},
};
use crate::{
    call::Call,
    error::{Result, fail},
    fs::special::ReaderAt,
};

/// Every range below starts at a multiple of this, and ends at one or with the file.
pub const BLOCK: u64 = 64 << 10;

/// Bounds the memory for a file's hashes, whatever `maxUnpackedBytes` allows.
const LARGEST: u64 = 1 << 40;

pub struct Body<'a> {
    call: &'a Call,
    pub entry: &'a Entry,
    hashes: Vec<OnceLock<Digest>>,
}

impl<'a> Body<'a> {
    pub fn new(call: &'a Call, entry: &'a Entry) -> Result<Self> {
        let size = entry.attributes.stamp.size;
        if size > LARGEST {
            fail!(LimitExceeded, "{} passes the limit of 1 TiB for one file", entry.path.display());
        }
        Ok(Self { call, entry, hashes: vec![OnceLock::new(); size.div_ceil(BLOCK) as usize] })
    }

    pub fn size(&self) -> u64 {
        self.entry.attributes.stamp.size
    }

    pub fn read(&self, range: &Range<u64>) -> Result<Vec<u8>> {
        let (file, mut bytes) = (self.entry.open_large()?, vec![0; (range.end - range.start) as usize]);
        reading(ReaderAt { file: &file, offset: range.start }.read_exact(&mut bytes), &self.entry.path)?;
        blocks(range).zip(bytes.chunks(BLOCK as usize)).try_for_each(|(block, bytes)| self.note(block, bytes))?;
        Ok(bytes)
    }

    /// Stands for the bytes in `range`, of which the first `context` are only referred to.
    pub fn key(&self, range: &Range<u64>, context: u64) -> Result<Digest> {
        // Last block first: meanwhile, another thread hashes the context as its own content.
        self.hash(blocks(range).rev().filter(|block| self.hashes[*block].get().is_none()))?;
        let mut hasher = blake3::Hasher::new_derive_key("agent-state 2026 segment of a large file");
        hasher.update(&context.to_le_bytes());
        for hash in self.hashes[blocks(range)].iter().filter_map(OnceLock::get) {
            hasher.update(hash);
        }
        Ok(index::digest(&hasher))
    }

    /// The file was read over time. That was one state of it if it is untouched, or has only grown.
    pub fn check_steady(&self) -> Result<()> {
        match self.entry.since_listed()? {
            Since::Untouched => Ok(()),
            Since::Grown => self.hash(0..self.hashes.len()),
            Since::Changed => Err(changed(&self.entry.path)),
        }
    }

    /// Reads through one buffer, which stays in the processor's cache.
    fn hash(&self, blocks: impl Iterator<Item = usize>) -> Result<()> {
        let mut blocks = blocks.peekable();
        if blocks.peek().is_none() {
            return Ok(());
        }
        let (file, mut buffer) = (self.entry.open_large()?, [0; BLOCK as usize]);
        blocks.try_for_each(|block| {
            self.call.check()?;
            let offset = block as u64 * BLOCK;
            let bytes = &mut buffer[..(self.size() - offset).min(BLOCK) as usize];
            reading(ReaderAt { file: &file, offset }.read_exact(bytes), &self.entry.path)?;
            self.note(block, bytes)
        })
    }

    fn note(&self, block: usize, bytes: &[u8]) -> Result<()> {
        let hash = index::digest(blake3::Hasher::new().update(bytes));
        if *self.hashes[block].get_or_init(|| hash) == hash { Ok(()) } else { Err(changed(&self.entry.path)) }
    }
}

fn blocks(range: &Range<u64>) -> Range<usize> {
    (range.start / BLOCK) as usize..range.end.div_ceil(BLOCK) as usize
}
