//! Writes an archive: segments are made in parallel, and hashed and written in order as they arrive.

use std::{
    collections::VecDeque,
    fs::File,
    io::{Seek, Write},
    ops::Range,
    path::Path,
    sync::mpsc,
    time::{Duration, SystemTime},
};

use sha2::{Digest, Sha256};

use super::{
    Ancestor, Limits, Tally,
    body::Body,
    index::{self, Index},
    plan::{self, Piece},
    scan,
    segment::{self, Reusable, Segment},
};
use crate::{
    call::Call,
    error::{Code, IoContext, Result, fail},
    fault,
    fs::special,
    parallel,
};

/// How often a folder that changes under us is read.
const MOST_PASSES: u32 = 3;
/// Small pieces go to a thread in batches of at least this many bytes.
const BATCH: u64 = 256 << 10;
/// How many bytes of the tar may be on their way at once. This bounds memory.
const IN_FLIGHT: u64 = 24 << 20;
const FLUSH_EVERY: u64 = 1 << 20;

pub struct Packing<'a> {
    pub source: &'a Path,
    /// The folder's name in the tar.
    pub root_name: &'a str,
    /// Any archive with segments that may be worth reusing.
    pub previous: Option<&'a File>,
    /// The version that this one follows.
    pub parent: Option<Ancestor>,
    /// Whether `previous` is that version, so that its ancestors are this one's too.
    pub previous_is_parent: bool,
    /// Text to carry uncompressed, beside the tar.
    pub note: &'a str,
    pub limits: Limits,
    /// The store's limit on the archive.
    pub most_bytes: u64,
    /// Whether the file is to be flushed afterwards. The disk then works while we do.
    pub is_durable: bool,
}

pub struct Packed {
    pub content_hash: String,
    pub size: u64,
    pub raw_size: u64,
    /// Where in the archive the note is.
    pub note_at: Range<u64>,
}

pub fn pack(call: &Call, packing: &Packing, mut file: &File, path: &Path) -> Result<Packed> {
    let previous = packing.previous.and_then(|file| Some((file, Index::read(file)?)));
    let reusable = previous.as_ref().map(|(file, index)| Reusable::new(file, index));
    let mut ancestors = Vec::from_iter(packing.parent);
    ancestors.extend(previous.iter().filter(|_| packing.previous_is_parent).flat_map(|(_, index)| &index.ancestors));

    let (mut passes, began) = (1, SystemTime::now());
    loop {
        let output = Output { packing, began, file, path, hasher: Sha256::new(), size: 0 };
        match pass(call, output, reusable.as_ref(), ancestors.clone()) {
            Err(error) if error.code == Code::FileChanged && passes < MOST_PASSES => passes += 1,
            outcome => return outcome,
        }
        file.set_len(0).and_then(|()| file.rewind()).cannot("write", path)?;
        call.pause("files that changed while they were read", Duration::from_millis(10) * passes)?;
    }
}

fn pass(call: &Call, mut output: Output, reusable: Option<&Reusable>, ancestors: Vec<Ancestor>) -> Result<Packed> {
    let Packing { source, root_name, note, limits, .. } = *output.packing;
    let entries = scan::scan(source, root_name, Tally::new(call, root_name, limits))?;
    let large_files = entries.iter().filter(|entry| entry.has_own_segments());
    let bodies = large_files.map(|entry| Body::new(call, entry)).collect::<Result<Vec<_>>>()?;
    let pieces = plan::cut(&entries, &bodies);
    let (mut records, mut raw_size) = (Vec::with_capacity(pieces.len()), 0);
    let phase = call.phase("packing", Some(pieces.iter().map(Piece::weight).sum()));

    output.write(&index::STREAM_START)?;
    make_in_order(call, &pieces, reusable, |segment| {
        let piece = &pieces[records.len()];
        records.push(segment.record);
        raw_size += segment.raw_size;
        output.write(&segment.bytes)?;
        fault::point("commit-packing");
        phase.advance(piece.weight())
    })?;
    bodies.iter().try_for_each(Body::check_steady)?;
    scan::check_complete(&entries, output.began, Tally::new(call, root_name, limits))?;

    output.write(&index::metadata_block(note.as_bytes()))?;
    let note_at = output.size - note.len() as u64..output.size;
    output.write(&Index { ancestors, records }.to_trailer())?;
    phase.finish();
    Ok(Packed { content_hash: hex::encode(output.hasher.finalize()), size: output.size, raw_size, note_at })
}

fn make_in_order(
    call: &Call,
    mut pieces: &[Piece],
    reusable: Option<&Reusable>,
    mut consume: impl FnMut(Segment) -> Result<()>,
) -> Result<()> {
    parallel::pool(parallel::thread_count())?.in_place_scope_fifo(|scope| {
        let (mut waiting, mut in_flight) = (VecDeque::new(), 0);
        loop {
            while !pieces.is_empty() && in_flight < IN_FLIGHT {
                let (batch, weight) = next_batch(&mut pieces);
                let (sender, receiver) = mpsc::sync_channel(1);
                scope.spawn_fifo(move |_| {
                    let make = |piece| call.check().and_then(|()| segment::make(call, piece, reusable));
                    let _ = sender.send(batch.iter().map(make).collect::<Result<Vec<_>>>());
                });
                waiting.push_back((receiver, weight));
                in_flight += weight;
            }
            let Some((receiver, weight)) = waiting.pop_front() else { return Ok(()) };
            let Ok(segments) = receiver.recv() else { fail!(Internal, "A thread stopped while compressing") };
            segments?.into_iter().try_for_each(&mut consume)?;
            in_flight -= weight;
        }
    })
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

struct Output<'a> {
    packing: &'a Packing<'a>,
    began: SystemTime,
    file: &'a File,
    path: &'a Path,
    hasher: Sha256,
    size: u64,
}

impl Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let Packing { root_name, most_bytes, .. } = self.packing;
        self.size += bytes.len() as u64;
        if self.size > *most_bytes {
            let mebibytes = most_bytes >> 20;
            fail!(
                LimitExceeded,
                "The archive of session {root_name} passes this store's size limit of {mebibytes} MiB"
            );
        }
        self.hasher.update(bytes);
        self.file.write_all(bytes).cannot("write", self.path)?;
        if self.packing.is_durable && self.size % FLUSH_EVERY < bytes.len() as u64 {
            special::start_flushing(self.file);
        }
        Ok(())
    }
}
