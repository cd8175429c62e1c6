//! Where the tar is cut. The cuts follow from the folder alone, so an archive does not degrade over many turns, and
//! they stay where they are when a file elsewhere changes.

use std::ops::Range;

use super::{
    header::{self, BLOCK},
    scan::{Entry, Kind},
};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// A large file is cut into the largest of these that fit, so an append disturbs only small pieces, and rarely others.
const STRIDES: [u64; 4] = [4 * MIB, MIB, 256 * KIB, 64 * KIB];
const DATABASE_STRIDE: u64 = 64 * KIB;
/// How much of the file before a piece it may refer to. Without this, a repetitive transcript grows by a fifth.
const CONTEXT: u64 = 512 * KIB;

/// What one segment is made from.
pub enum Piece<'a> {
    /// Zeros that end the body before, then headers with the content of small files, then zeros that end the tar.
    Entries { leading_zeros: usize, entries: &'a [Entry], trailing_zeros: usize },
    /// Part of a large file, with the `context` bytes before it.
    Body { entry: &'a Entry, range: Range<u64>, context: u64 },
}

impl Piece<'_> {
    /// About how many bytes of the tar it covers.
    pub fn weight(&self) -> u64 {
        match self {
            Self::Entries { entries, .. } => entries.iter().map(weight).sum(),
            Self::Body { range, .. } => range.end - range.start,
        }
    }
}

fn weight(entry: &Entry) -> u64 {
    BLOCK + if matches!(entry.kind, Kind::SmallFile) { entry.attributes.stamp.size } else { 0 }
}

pub fn cut(entries: &[Entry]) -> Vec<Piece<'_>> {
    // More small files make longer runs, which compress better.
    let usual_run = (entries.iter().map(weight).sum::<u64>() / 8).next_power_of_two().clamp(64 * KIB, MIB);
    let (mut pieces, mut start, mut run, mut leading_zeros) = (Vec::new(), 0, 0, 0);
    for (position, entry) in entries.iter().enumerate() {
        run += weight(entry);
        if entry.has_own_segments() || run > 4 * usual_run || lot(&entry.name) % usual_run < weight(entry) {
            pieces.push(Piece::Entries { leading_zeros, entries: &entries[start..=position], trailing_zeros: 0 });
            (start, run, leading_zeros) = (position + 1, 0, 0);
        }
        if entry.has_own_segments() {
            cut_body(entry, &mut pieces);
            leading_zeros = header::padding(entry.attributes.stamp.size);
        }
    }
    pieces.push(Piece::Entries { leading_zeros, entries: &entries[start..], trailing_zeros: 2 * BLOCK as usize });
    pieces
}

/// A number that is as good as random, but always the same for a name.
fn lot(name: &[u8]) -> u64 {
    let mut bytes = [0; 8];
    bytes.copy_from_slice(&blake3::hash(name).as_bytes()[..8]);
    u64::from_le_bytes(bytes)
}

fn cut_body<'a>(entry: &'a Entry, pieces: &mut Vec<Piece<'a>>) {
    let (strides, context) = match entry.kind {
        // With context, one changed page would cost the pieces after it too.
        Kind::Database => (&[DATABASE_STRIDE][..], 0),
        _ => (&STRIDES[..], CONTEXT),
    };
    let (mut start, size) = (0, entry.attributes.stamp.size);
    while start < size {
        let length = strides.iter().copied().find(|stride| *stride <= size - start).unwrap_or(size - start);
        pieces.push(Piece::Body { entry, range: start..start + length, context: context.min(start) });
        start += length;
    }
}
