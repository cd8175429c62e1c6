//! Turns one piece of the tar into compressed bytes, taken from the previous archive where it has them.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
};

use brotli::enc::{BrotliEncoderParams, StandardAlloc};

use super::{
    header,
    index::{self, Digest, Index, Record},
    plan::Piece,
    scan::{Entry, Kind},
};
use crate::{
    call::Call,
    error::{Result, error},
};

pub struct Segment {
    pub record: Record,
    pub bytes: Vec<u8>,
    /// Its length in the tar.
    pub raw_size: u64,
}

/// The segments of the previous archive.
pub struct Reusable<'a> {
    file: &'a File,
    by_key: HashMap<Digest, (u64, Record)>,
}

impl<'a> Reusable<'a> {
    pub fn new(file: &'a File, index: &Index) -> Self {
        Self { file, by_key: index.located().map(|(offset, record)| (record.key, (offset, record))).collect() }
    }

    fn take(&self, key: Digest, raw_size: u64) -> Option<Segment> {
        let &(offset, record) = self.by_key.get(&key)?;
        Some(Segment { record, bytes: record.read(self.file, offset)?, raw_size })
    }
}

pub fn make(call: &Call, piece: &Piece, reusable: Option<&Reusable>) -> Result<Segment> {
    let (key, input, context) = match piece {
        Piece::Entries { leading_zeros, entries, trailing_zeros } => {
            let mut tar = vec![0; *leading_zeros];
            entries.iter().try_for_each(|entry| append_entry(&mut tar, entry))?;
            tar.resize(tar.len() + trailing_zeros, 0);
            let key = index::digest(blake3::Hasher::new().update(&tar));
            if let Some(reused) = reusable.and_then(|it| it.take(key, tar.len() as u64)) {
                return Ok(reused);
            }
            (key, tar, 0)
        }
        Piece::Body { body, range, context } => {
            if let Some(reusable) = reusable
                && let Some(reused) = reusable.take(body.key(range, *context)?, piece.weight())
            {
                return Ok(reused);
            }
            let input = body.read(range)?;
            (body.key(range, *context)?, input, *context as usize)
        }
    };
    let (context, content) = input.split_at(context);
    let bytes = compress(call, context, content)?;
    Ok(Segment { record: Record::new(key, &bytes), bytes, raw_size: content.len() as u64 })
}

fn append_entry(tar: &mut Vec<u8>, entry: &Entry) -> Result<()> {
    if matches!(entry.kind, Kind::SmallFile) {
        let Some((attributes, content)) = entry.read_whole()? else { return Ok(()) };
        header::append(tar, entry, attributes);
        header::append_padded(tar, &content);
    } else {
        header::append(tar, entry, entry.attributes);
    }
    Ok(())
}

/// Ends early on an abort: a long piece can take a tenth of a second.
struct UntilAborted<'a>(&'a Call, &'a [u8]);

impl Read for UntilAborted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.check().is_ok() { self.1.read(buffer) } else { Ok(0) }
    }
}

fn compress(call: &Call, context: &[u8], content: &[u8]) -> Result<Vec<u8>> {
    let reach = context.len() + content.len();
    let parameters = BrotliEncoderParams {
        // Never 0 or 1: at those, Node decodes joined segments to wrong bytes without an error.
        quality: 4,
        // No larger than it needs to be: the encoder clears twice this much memory, and far matches miss the cache.
        lgwin: (reach.next_power_of_two().ilog2() as i32).clamp(16, index::WINDOW_BITS - 1),
        // Together: no stream header, no last block, and nothing that depends on the place in the stream.
        catable: true,
        bare_stream: true,
        // From 1 MiB on, the encoder takes its large hash table, which finds a tenth more but is slow to set up.
        size_hint: reach,
        ..BrotliEncoderParams::default()
    };
    let mut compressed = Vec::with_capacity(content.len() / 3);
    brotli::BrotliCompressCustomIoCustomDict(
        &mut brotli::IoReaderWrapper(&mut UntilAborted(call, content)),
        &mut brotli::IoWriterWrapper(&mut compressed),
        &mut [0; 64 << 10],
        &mut [0; 64 << 10],
        &parameters,
        StandardAlloc::default(),
        &mut |_, _, _, _| (),
        context,
        io::ErrorKind::UnexpectedEof.into(),
    )
    .map_err(|cause| error!(Internal, "Cannot compress a segment").caused_by(cause))?;
    call.check().map(|()| compressed)
}
