//! An archive's tar as a stream, decoded on a thread of its own if one can be started.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    ops::Range,
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    thread::{Builder, Scope},
};

use flate2::bufread::GzDecoder;

use super::Counted;
use crate::{call::Phase, fs::special::ReaderAt};

const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 0x08];
const CHUNK: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 8;

/// An archive's bytes: these ranges of a file, one after the other.
pub struct Stream {
    pub(super) file: Arc<File>,
    pub(super) ranges: Vec<Range<u64>>,
    /// If these are only some of its segments: where in their tar the first header is.
    pub excerpt_start: Option<usize>,
}

impl Stream {
    pub fn whole(file: Arc<File>) -> Self {
        Self { file, ranges: std::iter::once(0..u64::MAX).collect(), excerpt_start: None }
    }

    fn reader(&self) -> impl Read {
        StreamReader { file: &self.file, current: 0..0, later: self.ranges.iter() }
    }
}

struct StreamReader<'a> {
    file: &'a File,
    current: Range<u64>,
    later: std::slice::Iter<'a, Range<u64>>,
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

/// Decodes ahead of the reader, or else as it reads.
pub fn tar<'scope>(
    scope: &'scope Scope<'scope, '_>,
    archive: &'scope Stream,
    phase: &'scope Phase,
) -> Box<dyn BufRead + 'scope> {
    match Decoded::start(scope, archive, phase) {
        Ok(decoded) => Box::new(decoded),
        Err(_) => Box::new(BufReader::with_capacity(CHUNK, Counted(decoder(archive), phase))),
    }
}

/// Dropping it stops the thread.
struct Decoded {
    filled: Receiver<io::Result<Vec<u8>>>,
    spent: Sender<Vec<u8>>,
    chunk: Vec<u8>,
    position: usize,
}

impl Decoded {
    fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        archive: &'scope Stream,
        phase: &'scope Phase,
    ) -> io::Result<Self> {
        let ((send, filled), (spent, reusable)) = (mpsc::sync_channel(CHUNKS_AHEAD), mpsc::channel::<Vec<u8>>());
        Builder::new().spawn_scoped(scope, move || {
            let mut decoder = Counted(decoder(archive), phase);
            loop {
                let mut chunk = reusable.try_recv().unwrap_or_default();
                chunk.resize(CHUNK, 0);
                let outcome = match decoder.read(&mut chunk) {
                    Ok(0) => return,
                    outcome => outcome.inspect(|count| chunk.truncate(*count)),
                };
                let failed = outcome.is_err();
                if send.send(outcome.map(|_| chunk)).is_err() || failed {
                    return;
                }
            }
        })?;
        Ok(Self { filled, spent, chunk: Vec::new(), position: 0 })
    }
}

impl BufRead for Decoded {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position == self.chunk.len() {
            let next = self.filled.recv().unwrap_or(Ok(Vec::new()))?;
            let _ = self.spent.send(std::mem::replace(&mut self.chunk, next));
            self.position = 0;
        }
        Ok(&self.chunk[self.position..])
    }

    fn consume(&mut self, count: usize) {
        self.position += count;
    }
}

impl Read for Decoded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
