//! Turns one piece of the tar into compressed bytes, taken from the previous archive where it has them.

use std::{collections::HashMap, fs::File, io::Read};

use brotli::enc::{BrotliEncoderParams, StandardAlloc};

use super::{
    header,
    index::{self, Digest, Index, Record},
    plan::Piece,
    scan::{Entry, Kind, reading},
};
use crate::{
    error::{Code, Error, Result},
    fs::special::ReaderAt,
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
        // Brotli never grows its input by much, so the index cannot make us allocate more than that.
        let mut bytes = (u64::from(record.size) <= 2 * raw_size + 1024).then(|| vec![0; record.size as usize])?;
        ReaderAt { file: self.file, offset }.read_exact(&mut bytes).ok()?;
        (Record::new(key, &bytes) == record).then_some(Segment { record, bytes, raw_size })
    }
}

pub fn make(piece: &Piece, reusable: Option<&Reusable>) -> Result<Segment> {
    let (input, context) = match piece {
        Piece::Entries { leading_zeros, entries, trailing_zeros } => {
            let mut tar = vec![0; *leading_zeros];
            entries.iter().try_for_each(|entry| append_entry(&mut tar, entry))?;
            tar.resize(tar.len() + trailing_zeros, 0);
            if let Some(reused) = reusable.and_then(|it| it.take(key_of(&tar, 0), tar.len() as u64)) {
                return Ok(reused);
            }
            (tar, 0)
        }
        Piece::Body { entry, range, context } => {
            if let Some(reusable) = reusable
                && let Some(reused) = reusable.take(current_key(entry, range, *context)?, piece.weight())
            {
                return Ok(reused);
            }
            let (file, offset) = (entry.open_large()?, range.start - context);
            let mut input = vec![0; (range.end - offset) as usize];
            reading(ReaderAt { file: &file, offset }.read_exact(&mut input), &entry.path)?;
            (input, *context as usize)
        }
    };
    // The key is taken from the very bytes that are compressed, whatever the file holds by now.
    let bytes = compress(&input[..context], &input[context..])?;
    let record = Record::new(key_of(&input, context as u64), &bytes);
    Ok(Segment { record, bytes, raw_size: (input.len() - context) as u64 })
}

fn append_entry(tar: &mut Vec<u8>, entry: &Entry) -> Result<()> {
    if matches!(entry.kind, Kind::SmallFile) {
        let (attributes, content) = entry.read_whole()?;
        header::append(tar, entry, attributes);
        header::append_padded(tar, &content);
    } else {
        header::append(tar, entry, entry.attributes);
    }
    Ok(())
}

/// Equal keys mean equal context and equal content, so that the same compressed bytes decode to the same.
fn finish_key(mut hasher: blake3::Hasher, context: u64) -> Digest {
    // The length goes last, which keeps BLAKE3 on its fast path for whole chunks.
    index::digest(hasher.update(&context.to_le_bytes()))
}

fn key_of(input: &[u8], context: u64) -> Digest {
    let mut hasher = blake3::Hasher::new();
    hasher.update(input);
    finish_key(hasher, context)
}

/// The key of a part of a file, through a buffer that stays in the processor's cache.
pub fn current_key(entry: &Entry, range: &std::ops::Range<u64>, context: u64) -> Result<Digest> {
    let (file, mut hasher, mut buffer) = (entry.open_large()?, blake3::Hasher::new(), [0; 64 << 10]);
    let mut reader = ReaderAt { file: &file, offset: range.start - context };
    while reader.offset < range.end {
        let length = (range.end - reader.offset).min(buffer.len() as u64) as usize;
        reading(reader.read_exact(&mut buffer[..length]), &entry.path)?;
        hasher.update(&buffer[..length]);
    }
    Ok(finish_key(hasher, context))
}

fn compress(context: &[u8], mut content: &[u8]) -> Result<Vec<u8>> {
    let parameters = BrotliEncoderParams {
        // Never 0 or 1: at those, Node decodes joined segments to wrong bytes without an error.
        quality: 4,
        lgwin: index::WINDOW_BITS,
        // Together: no stream header, no last block, and nothing that depends on the place in the stream.
        catable: true,
        bare_stream: true,
        // Keeps the encoder to its small hash table.
        size_hint: 1,
        ..BrotliEncoderParams::default()
    };
    let mut compressed = Vec::with_capacity(content.len() / 3);
    brotli::BrotliCompressCustomIoCustomDict(
        &mut brotli::IoReaderWrapper(&mut content),
        &mut brotli::IoWriterWrapper(&mut compressed),
        &mut [0; 64 << 10],
        &mut [0; 64 << 10],
        &parameters,
        StandardAlloc::default(),
        &mut |_, _, _, _| (),
        context,
        std::io::ErrorKind::UnexpectedEof.into(),
    )
    .map_err(|cause| Error::new(Code::Internal, format!("Cannot compress a segment: {cause}")))?;
    Ok(compressed)
}
