//! A log of messages, one on each line.
//!
//! A line keeps for ever the address at which it was appended. Freeing rewrites the file without the lines that are no
//! longer needed, and its title then lists the spans of addresses that remain. So no checkpoint's file ever changes,
//! and a reader needs no lock.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::{
    checkpoint::conversation::document::MOST_BYTES,
    error::{IoContext, Result, error, fail},
    fs::platform,
};

const TITLE: &str = "agent-state messages 1 ";
/// This is far beyond real use. Below it, no sum of addresses overflows.
const LAST_ADDRESS: u64 = 1 << 53;

/// The first address, and the address past the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span(pub u64, pub u64);

impl Span {
    pub fn len(self) -> u64 {
        self.1.saturating_sub(self.0)
    }
}

pub fn total(spans: &[Span]) -> u64 {
    spans.iter().fold(0, |sum, span| sum.saturating_add(span.len()))
}

/// The same addresses in order, each once.
pub fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.retain(|span| span.len() > 0);
    spans.sort_unstable();
    spans.dedup_by(|next, last| {
        let touches = next.0 <= last.1;
        last.1 = if touches { last.1.max(next.1) } else { last.1 };
        touches
    });
    spans
}

#[derive(Default, Serialize, Deserialize)]
struct Title {
    kept: Vec<Span>,
    /// The address of the first byte after the kept spans.
    next: u64,
}

impl Title {
    fn encode(&self) -> Vec<u8> {
        format!("{TITLE}{}\n", serde_json::json!(self)).into_bytes()
    }
}

/// The text of a log that holds nothing yet.
pub fn empty() -> Vec<u8> {
    Title::default().encode()
}

pub struct Log {
    file: File,
    pub path: PathBuf,
    /// The spans in order, each with its place in the file. The last span is what has been appended, and may be empty.
    spans: Vec<(Span, u64)>,
    pub title_bytes: u64,
    pub file_bytes: u64,
    /// The address of the next line. `None` if the file has lost its end, whose addresses must not be given out again.
    pub end: Option<u64>,
}

impl Log {
    pub fn open(path: &Path) -> Result<Self> {
        let damaged = |how| error!(CheckpointDamaged, "The messages in {} are {how}", path.display());
        let opened = platform::without_following(File::options().read(true)).open(path);
        let file = opened.unless_missing("read", path)?.ok_or_else(|| damaged("missing"))?;
        let file_bytes =
            Some(file.metadata().cannot("inspect", path)?).filter(|it| it.is_file()).map_or(0, |it| it.len());
        let mut line = Vec::new();
        BufReader::new((&file).take(file_bytes.min(MOST_BYTES as u64)))
            .read_until(b'\n', &mut line)
            .cannot("read", path)?;
        let title = line.strip_prefix(TITLE.as_bytes()).and_then(|json| serde_json::from_slice::<Title>(json).ok());
        let is_sound = |Title { kept, next }: &Title| {
            *next < LAST_ADDRESS && merged(kept.clone()) == *kept && kept.last().is_none_or(|last| last.1 <= *next)
        };
        let Title { kept, next } =
            title.filter(|it| line.ends_with(b"\n") && is_sound(it)).ok_or_else(|| damaged("damaged"))?;

        let title_bytes = line.len() as u64;
        let end = file_bytes.checked_sub(title_bytes + total(&kept)).map(|appended| next + appended);
        let mut offset = title_bytes;
        let place = |span: Span| {
            offset += span.len();
            (span, offset - span.len())
        };
        let spans = kept.into_iter().chain([Span(next, end.unwrap_or(next))]).map(place).collect();
        Ok(Self { file, path: path.to_owned(), spans, title_bytes, file_bytes, end })
    }

    /// The parts of `wanted` that the log has, each with its place in the file.
    fn parts(&self, wanted: Span) -> impl Iterator<Item = (Span, u64)> {
        let from = self.spans.partition_point(|(span, _)| span.1 <= wanted.0);
        let overlapping = self.spans[from..].iter().take_while(move |(span, _)| span.0 < wanted.1);
        overlapping.map(move |&(span, offset)| {
            let part = Span(span.0.max(wanted.0), span.1.min(wanted.1));
            (part, offset + (part.0 - span.0))
        })
    }

    /// Adds what the log has of `spans` to `out`, and leaves room for `spare` more bytes. The caller checks the result.
    pub fn read(&self, spans: &[Span], out: &mut Vec<u8>, spare: usize) -> Result<()> {
        let parts: Vec<_> = spans.iter().flat_map(|span| self.parts(*span)).collect();
        let size = parts.iter().fold(0, |sum: u64, (part, _)| sum.saturating_add(part.len()));
        if size > 2 * MOST_BYTES as u64 || out.try_reserve(size as usize + spare).is_err() {
            fail!(LimitExceeded, "The messages in {} are too large to hold in memory", self.path.display());
        }
        let mut read = |(part, offset): (Span, u64)| -> io::Result<()> {
            (&self.file).seek(SeekFrom::Start(offset))?;
            (&self.file).take(part.len()).read_to_end(out).map(drop)
        };
        parts.into_iter().try_for_each(&mut read).cannot("read", &self.path)
    }

    /// All that the log holds, for [`lines`](Self::lines).
    pub fn read_all(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read(&[Span(0, u64::MAX)], &mut bytes, 0).map(|()| bytes)
    }

    /// Each line with its address.
    pub fn lines<'a>(&self, mut bytes: &'a [u8]) -> Vec<(u64, &'a [u8])> {
        let mut lines = Vec::new();
        for (span, _) in &self.spans {
            let own = bytes.split_off(..span.len() as usize).unwrap_or_default();
            let mut address = span.0;
            for line in own.lines_with_terminator() {
                lines.push((address, line));
                address += line.len() as u64;
            }
        }
        lines
    }

    /// The text of this log with only the `needed` addresses. `None` if that frees nothing, or if it is damaged.
    pub fn compacted(&self, needed: Vec<Span>) -> Result<Option<Vec<u8>>> {
        let kept = merged(needed.into_iter().flat_map(|span| self.parts(span)).map(|(part, _)| part).collect());
        let Some(next) = self.end.filter(|_| self.title_bytes + total(&kept) < self.file_bytes) else {
            return Ok(None);
        };
        let title = Title { kept, next };
        let mut text = title.encode();
        self.read(&title.kept, &mut text, 0).map(|()| Some(text))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_line_keeps_its_address_when_others_are_freed_and_appended() {
        let folder = tempfile::tempdir().unwrap();
        let reopened = |text: Vec<u8>| {
            fs::write(folder.path().join("log"), text).unwrap();
            Log::open(&folder.path().join("log")).unwrap()
        };
        let log = reopened([empty(), b"a\nb\nc\n".to_vec()].concat());
        assert_eq!(log.compacted(vec![Span(2, 6), Span(0, 4)]).unwrap(), None);
        let compacted = log.compacted(vec![Span(4, 6), Span(0, 2)]).unwrap().unwrap();

        let log = reopened([&compacted[..], b"d\n"].concat());
        assert_eq!(log.lines(&log.read_all().unwrap()), [(0, &b"a\n"[..]), (4, b"c\n"), (6, b"d\n")]);
        let mut read = Vec::new();
        log.read(&[Span(4, 8), Span(0, 2)], &mut read, 0).unwrap();
        assert_eq!((&read[..], log.end), (&b"c\nd\na\n"[..], Some(8)));
        assert_eq!(reopened(compacted[..compacted.len() - 1].to_vec()).end, None);
    }
}
