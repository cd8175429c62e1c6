//! Turns one piece of the tar into bytes of a brotli stream.

use std::{
    borrow::Cow,
    io::{self, Read},
    ops::Range,
};

use brotli::enc::{BrotliEncoderParams, StandardAlloc};

use super::{
    SegmentFile,
    body::Body,
    header,
    index::{self, Digest, Record},
    pieces::Owners,
    plan::{self, Piece},
    scan::{Entry, Kind},
};
use crate::{
    call::Call,
    error::{Result, error},
};

pub struct Segment {
    pub record: Record,
    pub bytes: Vec<u8>,
}

/// A piece's bytes. Those of a large file are read only when they are needed.
pub enum Content<'a> {
    Entries {
        tar: Vec<u8>,
        key: Digest,
    },
    Body {
        body: &'a Body<'a>,
        range: &'a Range<u64>,
        context: u64,
    },
    /// A finished segment that adds nothing to the tar.
    Table(Vec<u8>),
}

impl<'a> Content<'a> {
    pub fn read(piece: &'a Piece, owners: Owners) -> Result<Self> {
        Ok(match piece {
            Piece::Entries { leading_zeros, entries, trailing_zeros } => {
                let mut tar = vec![0; *leading_zeros];
                entries.iter().try_for_each(|entry| append_entry(&mut tar, entry, owners))?;
                tar.resize(tar.len() + trailing_zeros, 0);
                Self::Entries { key: index::digest(blake3::Hasher::new().update(&tar)), tar }
            }
            Piece::Body { body, range, context } => Self::Body { body, range, context: *context },
        })
    }

    pub fn key(&self) -> Result<Digest> {
        match self {
            Self::Entries { key, .. } => Ok(*key),
            Self::Body { body, range, context } => body.key(range, *context),
            Self::Table(bytes) => {
                Ok(index::digest(blake3::Hasher::new_derive_key("agent-state 2026 table").update(bytes)))
            }
        }
    }

    /// Its length in the tar.
    pub fn size(&self) -> u64 {
        match self {
            Self::Entries { tar, .. } => tar.len() as u64,
            Self::Body { range, context, .. } => range.end - range.start - context,
            Self::Table(_) => 0,
        }
    }

    /// Copied from `reusable`, if that has it.
    pub fn compressed(&self, call: &Call, reusable: Option<&SegmentFile>) -> Result<Segment> {
        if let Some(reusable) = reusable
            && let Some(reused) = reusable.read(&self.key()?)
        {
            return Ok(reused);
        }
        match self {
            Self::Entries { tar, .. } => self.segment(compress(call, &[], tar)?, true),
            Self::Body { body, range, context } => {
                let may_restart = plan::may_restart(range.start + context..range.end);
                let input = body.read(range)?;
                let (mut context, content) = input.split_at(*context as usize);
                if may_restart && !gains_much(call, context, content)? {
                    context = &[];
                }
                self.segment(compress(call, context, content)?, context.is_empty())
            }
            Self::Table(bytes) => self.segment(bytes.clone(), false),
        }
    }

    /// In blocks that a decoder only copies: RFC 7932, section 9.2.
    pub fn uncompressed(&self) -> Result<Segment> {
        const BLOCK: usize = 1 << 16;
        const IS_UNCOMPRESSED: usize = 1 << 19;
        let content = match self {
            Self::Entries { tar, .. } => Cow::from(tar),
            Self::Body { body, range, context } => body.read(&(range.start + context..range.end))?.into(),
            Self::Table(bytes) => return self.segment(bytes.clone(), false),
        };
        let mut bytes = Vec::with_capacity(content.len() + 3 * content.len().div_ceil(BLOCK));
        for block in content.chunks(BLOCK) {
            bytes.extend_from_slice(&((block.len() - 1) << 3 | IS_UNCOMPRESSED).to_le_bytes()[..3]);
            bytes.extend_from_slice(block);
        }
        self.segment(bytes, matches!(self, Self::Entries { .. } | Self::Body { context: 0, .. }))
    }

    fn segment(&self, bytes: Vec<u8>, is_restart: bool) -> Result<Segment> {
        let bytes = if is_restart { [&index::RESTART[..], &bytes].concat() } else { bytes };
        Ok(Segment { record: Record::new(self.key()?, &bytes), bytes })
    }
}

fn append_entry(tar: &mut Vec<u8>, entry: &Entry, owners: Owners) -> Result<()> {
    let is_small = matches!(entry.kind, Kind::SmallFile);
    let read = if is_small { entry.read_whole()? } else { Some((entry.attributes, Vec::new())) };
    let Some((mut attributes, content)) = read else { return Ok(()) };
    if owners == Owners::Nobody {
        (attributes.stamp.user, attributes.stamp.group) = (0, 0);
    }
    header::append(tar, entry, attributes);
    header::append_padded(tar, &content);
    Ok(())
}

/// Ends early on an abort: a long piece can take a tenth of a second.
struct UntilAborted<'a>(&'a Call, &'a [u8]);

impl Read for UntilAborted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.check().is_ok() { self.1.read(buffer) } else { Ok(0) }
    }
}

/// Judges by a sample whether the content repeats its context. Such text is also quick to decode on one thread.
fn gains_much(call: &Call, context: &[u8], content: &[u8]) -> Result<bool> {
    let context = &context[context.len().saturating_sub(256 << 10)..];
    let sample = &content[..content.len().min(64 << 10)];
    Ok(!context.is_empty() && 5 * compress(call, context, sample)?.len() < 3 * compress(call, &[], sample)?.len())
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
