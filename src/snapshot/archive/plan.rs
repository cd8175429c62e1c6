//! Where the tar is cut. The cuts follow from the folder alone, so an archive does not degrade over many turns, and
//! they stay where they are when a file elsewhere changes.

use std::ops::Range;

use super::{
    body::{self, Body},
    header::{self, BLOCK},
    scan::{Entry, Kind},
};
use crate::snapshot::ledger;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// The length of a piece, and how much of the file before it the piece may refer to. Without that context, a
/// transcript grows by a fifth.
type Stride = (u64, u64);

/// A file is cut into the longest of these that fit, so that an append disturbs only short pieces, and rarely others.
const STRIDES: &[Stride] = &[(2 * MIB, 512 * KIB), (MIB, MIB), (256 * KIB, MIB), (body::BLOCK, MIB)];
/// Every append makes this piece again, and context takes time too.
const REMAINDER: Stride = (body::BLOCK, 512 * KIB);
/// A changed page also costs every piece that has it as context.
const DATABASE_STRIDE: Stride = (body::BLOCK, body::BLOCK);

/// A piece that starts at a multiple of this may do without its context, so that a file can be decoded side by side.
const RESTART_EVERY: u64 = 4 * MIB;

/// Bounds what is fetched to read one small file.
const LONGEST_RUN: u64 = 3 * MIB / 2;

/// What one segment is made from.
pub enum Piece<'a> {
    /// Zeros that end the body before, then headers with the content of small files, then zeros that end the tar.
    Entries { leading_zeros: usize, entries: &'a [Entry], trailing_zeros: usize },
    /// Part of a large file. The first `context` bytes of the range belong to the pieces before.
    Body { body: &'a Body<'a>, range: Range<u64>, context: u64 },
}

impl Piece<'_> {
    /// About how many bytes of the tar it covers.
    pub fn weight(&self) -> u64 {
        match self {
            Self::Entries { entries, .. } => entries.iter().map(weight).sum(),
            Self::Body { range, context, .. } => range.end - range.start - context,
        }
    }
}

fn weight(entry: &Entry) -> u64 {
    BLOCK + if matches!(entry.kind, Kind::SmallFile) { entry.attributes.stamp.size } else { 0 }
}

/// `bodies` has one for each entry with segments of its own, in their order.
pub fn cut<'a>(entries: &'a [Entry], bodies: &'a [Body]) -> Vec<Piece<'a>> {
    let mut bodies = bodies.iter();
    // More small files make longer runs, which compress better.
    let usual_run = (entries.iter().map(weight).sum::<u64>() / 8).next_power_of_two().clamp(128 * KIB, MIB);
    let (mut pieces, mut start, mut run, mut leading_zeros) = (Vec::new(), 0, 0, 0);
    for (position, entry) in entries.iter().enumerate() {
        run += weight(entry);
        let is_beside_loner = entries[position..].iter().take(2).any(stands_alone);
        if is_beside_loner || run > LONGEST_RUN.min(2 * usual_run) || scatter(&entry.name) % usual_run < weight(entry) {
            pieces.push(Piece::Entries { leading_zeros, entries: &entries[start..=position], trailing_zeros: 0 });
            (start, run, leading_zeros) = (position + 1, 0, 0);
        }
        if entry.has_own_segments()
            && let Some(body) = bodies.next()
        {
            cut_body(body, &mut pieces);
            leading_zeros = header::padding(body.size());
        }
    }
    pieces.push(Piece::Entries { leading_zeros, entries: &entries[start..], trailing_zeros: 2 * BLOCK as usize });
    pieces
}

/// A large file's header changes with nearly every turn. The earlier turns seldom change, but their neighbours do.
fn stands_alone(entry: &Entry) -> bool {
    entry.has_own_segments() || entry.inside() == ledger::EARLIER
}

/// A number that is as good as random, but always the same for a name.
fn scatter(name: &[u8]) -> u64 {
    let mut bytes = [0; 8];
    bytes.copy_from_slice(&blake3::hash(name).as_bytes()[..8]);
    u64::from_le_bytes(bytes)
}

/// Whether the piece with this content may do without its context. No later piece reaches back past one so long.
pub fn may_restart(content: Range<u64>) -> bool {
    content.start.is_multiple_of(RESTART_EVERY) && content.end - content.start >= 2 * MIB
}

fn cut_body<'a>(body: &'a Body, pieces: &mut Vec<Piece<'a>>) {
    let (strides, remainder) = match body.entry.kind {
        Kind::Database => (&[][..], DATABASE_STRIDE),
        _ => (STRIDES, REMAINDER),
    };
    let (mut start, size) = (0, body.size());
    while start < size {
        let (length, context) = strides.iter().find(|(length, _)| *length <= size - start).unwrap_or(&remainder);
        // A database has little context to lose.
        let reach = if strides.is_empty() { start % RESTART_EVERY } else { start };
        let (end, context) = (size.min(start + length), reach.min(*context));
        pieces.push(Piece::Body { body, range: start - context..end, context });
        start = end;
    }
}
