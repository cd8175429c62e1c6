//! An archive's last segment may be a table of the names in the others, so that one file can be read from a few.
//!
//! It is a metadata block, which decoders skip.

use std::ops::Range;

use bstr::ByteSlice;
use bytes::{Buf, BufMut};

use super::{index, plan::Piece, scan::Entry};
use crate::fs::RepoPath;

/// The last byte is the format's version.
const MAGIC: &[u8] = b"agsttab\x01";
/// A shorter tar is as quickly read whole.
const WORTH_A_TABLE: u64 = 256 << 10;
/// What a metadata block can hold.
const MOST_BYTES: usize = 1 << 24;

/// Has a row for each segment that holds headers.
#[derive(Default)]
pub struct Table {
    rows: Vec<u8>,
    segments: u32,
}

/// Some segments of an archive, which start and end with an entry.
pub struct Excerpt {
    pub segments: Range<usize>,
    /// The zeros before its first header.
    pub leading_zeros: usize,
}

impl Table {
    /// Takes the piece of each segment in turn.
    pub(super) fn add(&mut self, piece: &Piece) {
        if let Piece::Entries { leading_zeros, entries, .. } = piece {
            self.rows.put_u32_le(self.segments);
            self.rows.put_u16_le(*leading_zeros as u16);
            for name in [entries.first(), entries.last()].map(|entry| entry.map_or(RepoPath::TOP, Entry::inside)) {
                self.rows.put_u16_le(name.len() as u16);
                self.rows.put_slice(name);
            }
        }
        self.segments += 1;
    }

    pub(super) fn into_segment(self, raw_size: u64) -> Option<Vec<u8>> {
        let content = [MAGIC, &self.rows].concat();
        (raw_size >= WORTH_A_TABLE && content.len() <= MOST_BYTES).then(|| index::metadata_block(&content))
    }

    /// The segments that hold `path`, if any does, among the `count` before `segment`. `None` if that is no table.
    pub fn look_up(segment: &[u8], count: usize, path: &RepoPath) -> Option<Excerpt> {
        let content = (2..=4).filter_map(|header| segment.get(header..)).find(|rest| rest.starts_with(MAGIC))?;
        let mut rows = (index::metadata_block(content) == segment).then(|| &content[MAGIC.len()..])?;
        // A tar is sorted folder by folder.
        let is_in_order = |one: &[u8], other: &[u8]| one.split_str("/").le(other.split_str("/"));
        let mut found = Excerpt { segments: count..count, leading_zeros: 0 };
        while !rows.is_empty() {
            let (position, leading_zeros) = (rows.try_get_u32_le().ok()? as usize, rows.try_get_u16_le().ok()?.into());
            let mut name = || rows.try_get_u16_le().ok().and_then(|length| rows.split_off(..usize::from(length)));
            let (first, last) = (name()?, name()?);
            if !found.segments.is_empty() {
                found.segments.end = position;
                break;
            }
            if is_in_order(first, path) && is_in_order(path, last) {
                found = Excerpt { segments: position..count, leading_zeros };
            }
        }
        (found.segments.start <= found.segments.end && found.segments.end <= count).then_some(found)
    }
}
