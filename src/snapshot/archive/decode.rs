//! An archive's tar as a stream: whole, or in runs that can be decoded side by side.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    ops::Range,
    sync::Arc,
};

use flate2::bufread::GzDecoder;

use super::index::{Index, RESTART, STREAM_END, STREAM_START};
use crate::fs::special::ReaderAt;

const WHOLE_FILE: Range<u64> = 0..u64::MAX;
const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 0x08];
pub(super) const CHUNK: usize = 256 << 10;
/// In compressed bytes. A shorter run is not worth setting a decoder up for.
const SHORTEST_RUN: u64 = 384 << 10;

/// An archive's bytes: these ranges of a file, one after the other.
pub struct Stream {
    pub(super) file: Arc<File>,
    pub(super) ranges: Vec<Range<u64>>,
    /// If these are only some of its segments: where in their tar the first header is.
    pub excerpt_start: Option<usize>,
}

impl Stream {
    pub fn whole(file: Arc<File>) -> Self {
        Self { file, ranges: vec![WHOLE_FILE], excerpt_start: None }
    }

    fn reader(&self) -> impl Read {
        StreamReader::new(&self.file, &self.ranges)
    }

    /// All that follows the stream's first bytes, cut where its segments begin. `None` unless we wrote it.
    fn segments(&self) -> Option<Vec<Range<u64>>> {
        let (first, rest) = self.ranges.split_first().filter(|(first, _)| self.has_at(first, &STREAM_START))?;
        if !rest.is_empty() {
            return (first.end - first.start == STREAM_START.len() as u64).then(|| rest.to_vec());
        }
        let index = Index::read(&self.file).filter(|_| *first == WHOLE_FILE)?;
        let mut ranges: Vec<_> = index.located().map(|(start, record)| start..start + u64::from(record.size)).collect();
        ranges.push(ranges.last()?.end..WHOLE_FILE.end);
        Some(ranges)
    }

    fn has_at<const N: usize>(&self, range: &Range<u64>, start: &[u8; N]) -> bool {
        let mut bytes = [0; N];
        StreamReader::new(&self.file, std::slice::from_ref(range)).read_exact(&mut bytes).is_ok() && bytes == *start
    }
}

struct StreamReader<'a> {
    file: &'a File,
    current: Range<u64>,
    later: std::slice::Iter<'a, Range<u64>>,
}

impl<'a> StreamReader<'a> {
    fn new(file: &'a File, ranges: &'a [Range<u64>]) -> Self {
        Self { file, current: 0..0, later: ranges.iter() }
    }
}

impl Read for StreamReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(next) = self.later.next() else { return Ok(0) };
            self.current = next.clone();
        }
        let Range { start, end } = self.current;
        let count = ReaderAt { file: self.file, offset: start }.take(end - start).read(buffer)?;
        self.current.start += count as u64;
        Ok(count)
    }
}

/// The bytes decide the codec. Names and meta files can be wrong or lost, and no brotli writer of ours starts so.
pub fn decoder(archive: &Stream) -> Box<dyn Read + '_> {
    let from_start = || archive.reader();
    let mut magic = [0; GZIP_MAGIC.len()];
    if from_start().read_exact(&mut magic).is_ok() && magic == GZIP_MAGIC {
        Box::new(Gzip(Some(GzDecoder::new(BufReader::new(from_start())))))
    } else {
        Box::new(brotli::Decompressor::new(from_start(), CHUNK))
    }
}

/// One member after another, up to any zeros: bsdtar pads its output, which `MultiGzDecoder` takes for damage.
struct Gzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let has_more = member.get_mut().fill_buf()?.first().is_some_and(|next| *next != 0);
            self.0 = self.0.take().filter(|_| has_more).map(|ended| GzDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}

/// A part of an archive that can be decoded without the rest.
#[derive(Clone)]
pub(super) enum Run<'a> {
    Whole(&'a Stream),
    /// From one restart up to another, or to the stream's own end.
    Segments {
        file: &'a File,
        ranges: Vec<Range<u64>>,
        is_last: bool,
    },
}

impl<'a> Run<'a> {
    /// In their order. An archive that another program wrote, or an earlier release, is a single run.
    pub fn all_of(archive: &'a Stream) -> Vec<Self> {
        let (mut runs, mut ranges, mut size) = (Vec::new(), Vec::new(), 0_u64);
        for range in archive.segments().unwrap_or_default() {
            if size >= SHORTEST_RUN && archive.has_at(&range, &RESTART) {
                runs.push(Self::Segments { file: &archive.file, ranges: std::mem::take(&mut ranges), is_last: false });
                size = 0;
            }
            size = size.saturating_add(range.end - range.start);
            ranges.push(range);
        }
        let last = Self::Segments { file: &archive.file, ranges, is_last: true };
        runs.push(if runs.is_empty() { Self::Whole(archive) } else { last });
        runs
    }

    pub fn decoder(&self) -> Box<dyn Read + '_> {
        match self {
            Self::Whole(archive) => decoder(archive),
            Self::Segments { file, ranges, is_last } => {
                let end: &[u8] = if *is_last { &[] } else { &[STREAM_END] };
                let stream = STREAM_START.as_slice().chain(StreamReader::new(file, ranges)).chain(end);
                Box::new(brotli::Decompressor::new(stream, CHUNK))
            }
        }
    }
}
