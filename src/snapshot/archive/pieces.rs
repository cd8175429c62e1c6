//! Reads a folder as the pieces of its tar. They are worked on in parallel, and handed over in order.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use super::{
    Inventory, Limits, Table, Tally,
    body::Body,
    databases,
    plan::{self, Piece},
    scan,
    segment::Content,
};
use crate::{
    call::Call,
    error::{Code, Result},
    parallel,
    snapshot::exclude::Exclusions,
};

/// How often a folder that changes under us is read.
const MOST_PASSES: u32 = 3;
/// Small pieces go to a thread in batches of at least this many bytes.
const BATCH: u64 = 256 << 10;
/// How many bytes of the tar may be on their way at once. This bounds memory.
const IN_FLIGHT: u64 = 24 << 20;

#[derive(Clone, Copy)]
pub struct Folder<'a> {
    pub path: &'a Path,
    /// Its name in the tar.
    pub root_name: &'a str,
    pub limits: Limits,
    pub exclude: &'a Exclusions,
}

/// Whom the tar's headers name as the owner of a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owners {
    Actual,
    /// User and group 0, so that workers under different users make the same segments.
    Nobody,
}

pub struct Reading<'a> {
    /// What its progress is reported as.
    pub phase: &'static str,
    pub folder: Folder<'a>,
    pub owners: Owners,
    /// When the first pass began.
    pub began: SystemTime,
}

/// Repeats `pass` if the folder changed while it was read. Each is told when the first began.
pub fn until_steady<T>(call: &Call, mut pass: impl FnMut(SystemTime) -> Result<T>) -> Result<T> {
    let (mut passes, began) = (1, SystemTime::now());
    loop {
        match pass(began) {
            Err(error) if error.code == Code::FileChanged && passes < MOST_PASSES => passes += 1,
            outcome => return outcome,
        }
        call.pause("files that changed while they were read", Duration::from_millis(10) * passes)?;
    }
}

/// One pass, in which `make` runs on many threads. Gives the tar's length, and what it holds.
pub fn read<T: Send>(
    call: &Call,
    Reading { phase, folder, owners, began }: Reading,
    make: impl Fn(&Content) -> Result<T> + Sync,
    mut consume: impl FnMut(T) -> Result<()>,
) -> Result<(u64, Inventory)> {
    let Folder { root_name, limits, .. } = folder;
    let (mut entries, mut tally) = scan::list(folder, Tally::new(call, root_name, limits))?;
    let _copies = databases::copy_busy_ones(&mut entries, began, &mut tally)?;
    let entries = scan::examine(entries, tally)?;
    let large_files = entries.iter().filter(|entry| entry.has_own_segments());
    let bodies = large_files.map(|entry| Body::new(call, entry)).collect::<Result<Vec<_>>>()?;
    let (pieces, mut raw_size) = (plan::cut(&entries, &bodies), 0);
    let phase = call.phase(phase, Some(pieces.iter().map(Piece::weight).sum()));
    let make_piece = |piece: &Piece| {
        call.check()?;
        let content = Content::read(piece, owners)?;
        // A piece is empty if all its files have gone since they were listed.
        Ok(((content.size() > 0).then(|| make(&content)).transpose()?, content.size(), piece.weight()))
    };
    let (mut table, mut in_order) = (Table::default(), pieces.iter());
    make_in_order(&pieces, make_piece, |(made, size, weight)| {
        raw_size += size;
        in_order.next().filter(|_| size > 0).into_iter().for_each(|piece| table.add(piece));
        made.map(&mut consume).transpose()?;
        phase.advance(weight)
    })?;
    bodies.iter().try_for_each(Body::check_steady)?;
    databases::check_unchanged(&entries)?;
    scan::check_complete(folder, &entries, began, Tally::new(call, root_name, limits))?;
    if let Some(table) = table.into_segment(raw_size) {
        consume(make(&Content::Table(table))?)?;
    }
    phase.finish();
    Ok((raw_size, Inventory::of(&entries, began)))
}

fn make_in_order<T: Send>(
    mut pieces: &[Piece],
    make: impl Fn(&Piece) -> Result<T> + Sync,
    mut consume: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let batches = std::iter::from_fn(|| (!pieces.is_empty()).then(|| next_batch(&mut pieces)));
    let make_batch = |batch: &[Piece]| batch.iter().map(&make).collect::<Result<Vec<_>>>();
    parallel::pipeline(batches, IN_FLIGHT, make_batch, |made| made.into_iter().try_for_each(&mut consume))
}

fn next_batch<'a, 'b>(pieces: &mut &'a [Piece<'b>]) -> (&'a [Piece<'b>], u64) {
    let (mut count, mut weight) = (0, 0);
    while count < pieces.len() && weight < BATCH {
        weight += pieces[count].weight();
        count += 1;
    }
    let (batch, rest) = pieces.split_at(count);
    *pieces = rest;
    (batch, weight)
}
