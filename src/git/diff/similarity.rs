//! How alike two files are, scored as git's `diffcore-delta.c` scores them.

use std::cmp::Ordering;

use crate::git::model::{Entry, Id, Mode};

pub const FULL_SCORE: u64 = 60_000;
/// From this score on, a deleted file may have become an added one.
pub const RENAME_SCORE: u64 = FULL_SCORE / 2;
/// From this score on, git takes a file of the same name without looking at the others.
pub const SAME_NAME_SCORE: u64 = FULL_SCORE * 3 / 4;
/// Git keeps this many sources for each added file.
pub const BEST_SOURCES: usize = 4;
/// Among identical files, git looks at this many for one of the same name.
pub const MOST_IDENTICAL: usize = 100;

/// Two entries are identical for a rename if this is the same. The executable bit does not count.
pub fn identity(entry: Entry) -> (Id, Option<u32>) {
    (entry.id, Some(entry.mode).filter(|mode| !mode.is_regular_file()).map(Mode::bits))
}

/// Whether files of these sizes can reach [`RENAME_SCORE`].
pub fn are_comparable(one: u64, other: u64) -> bool {
    one.min(other) > 0 && one.min(other) * 2 >= one.max(other)
}

/// How many bytes fall under each hash, with the file cut after every newline or 64 bytes.
pub struct Fingerprint {
    pub size: u64,
    /// Sorted by hash.
    chunks: Vec<(u32, u32)>,
}

impl Fingerprint {
    pub fn of(content: &[u8], is_binary: bool) -> Self {
        let mut chunks = Vec::new();
        let (mut low, mut high) = (0u32, 0u32);
        let mut length = 0;
        for (position, &byte) in content.iter().enumerate() {
            let next = content.get(position + 1);
            if !is_binary && byte == b'\r' && next == Some(&b'\n') {
                continue;
            }
            (low, high) = (((low << 7) ^ (high >> 25)).wrapping_add(byte.into()), (high << 7) ^ (low >> 25));
            length += 1;
            if length == 64 || byte == b'\n' || next.is_none() {
                chunks.push((low.wrapping_add(high.wrapping_mul(0x61)) % 107_927, length));
                (low, high) = (0, 0);
                length = 0;
            }
        }
        chunks.sort_unstable();
        let sum = |same: &[(u32, u32)]| (same[0].0, same.iter().map(|chunk| chunk.1).sum());
        Self { size: content.len() as u64, chunks: chunks.chunk_by(|a, b| a.0 == b.0).map(sum).collect() }
    }

    pub fn score(&self, other: &Self) -> u64 {
        if !are_comparable(self.size, other.size) {
            return 0;
        }
        let (mut ours, mut theirs) = (&self.chunks[..], &other.chunks[..]);
        let mut shared = 0;
        while let ([one, ours_after @ ..], [another, theirs_after @ ..]) = (ours, theirs) {
            match one.0.cmp(&another.0) {
                Ordering::Less => ours = ours_after,
                Ordering::Greater => theirs = theirs_after,
                Ordering::Equal => {
                    shared += u64::from(one.1.min(another.1));
                    (ours, theirs) = (ours_after, theirs_after);
                }
            }
        }
        shared * FULL_SCORE / self.size.max(other.size)
    }
}
