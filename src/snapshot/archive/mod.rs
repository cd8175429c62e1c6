//! A session's folder as one ordinary `.tar.br`, made so that the next one can reuse most of it.
//!
//! The tar is cut into segments, and each is compressed on its own into a piece of a brotli stream that can follow any
//! other. An index in a metadata block, which decoders skip, says what each segment was made from.
//! `docs/internals/formats.md` has the bytes. Any tar in brotli or gzip can be read.

mod ahead;
mod body;
mod databases;
mod decode;
mod header;
mod index;
mod inspect;
mod inventory;
mod pack;
mod parts;
mod pieces;
mod plan;
mod reader;
mod scan;
mod segment;
mod segment_file;
mod table;
mod unpack;

use std::{
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

pub use decode::Stream;
#[cfg(test)]
pub use index::with_marked_segments;
pub use index::{Ancestor, Digest, Index, Record, take};
pub use inspect::{Comparison, Found, compare, find_file, read_through};
pub use inventory::{Drift, Inventory};
pub use pack::{Packed, Packing, pack};
pub use parts::{Parts, pack_parts, split, take_from_folder};
pub use pieces::Folder;
pub use segment_file::{Framing, SegmentFile};
use sha2::{Digest as _, Sha256};
pub use table::Table;
pub use unpack::{Unpacking, is_of, unpack, unpack_tar, verify};

use crate::{
    call::{Call, Phase},
    error::{IoContext, Result, fail},
    fs::user_file::UserFile,
};

/// What a session may hold. Packing checks them as well, so that nothing is stored that cannot be hydrated.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub unpacked_bytes: u64,
    pub entries: u64,
}

impl Limits {
    pub const NONE: Self = Self { unpacked_bytes: u64::MAX, entries: u64::MAX };
}

impl Default for Limits {
    fn default() -> Self {
        Self { unpacked_bytes: 64 << 30, entries: 1_000_000 }
    }
}

/// Leaves room below `PATH_MAX` for the folder that an archive is unpacked in.
const LONGEST_PATH: usize = 3072;

/// Counts a session's content against the limits, and notices an abort as it goes.
struct Tally<'a> {
    call: &'a Call,
    session: &'a str,
    limits: Limits,
    bytes: u64,
    entries: u64,
}

impl<'a> Tally<'a> {
    fn new(call: &'a Call, session: &'a str, limits: Limits) -> Self {
        Self { call, session, limits, bytes: 0, entries: 0 }
    }

    fn add_entry(&mut self, name: &[u8]) -> Result<()> {
        let (session, most) = (self.session, self.limits.entries);
        self.entries += 1;
        if self.entries > most {
            fail!(LimitExceeded, "Session {session} passes the limit of {most} entries (maxEntries)");
        }
        if name.len() > LONGEST_PATH {
            fail!(LimitExceeded, "A path in session {session} passes the limit of {LONGEST_PATH} bytes");
        }
        self.call.check()
    }

    fn add_bytes(&mut self, count: u64) -> Result<()> {
        let (session, most) = (self.session, self.limits.unpacked_bytes);
        self.bytes = self.bytes.saturating_add(count);
        if self.bytes > most {
            fail!(LimitExceeded, "Session {session} passes the limit of {most} unpacked bytes (maxUnpackedBytes)");
        }
        Ok(())
    }
}

/// Reports what is read as progress, and fails once the caller has aborted.
struct Counted<'a, R>(R, &'a Phase);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.advance(count as u64).map(|()| count).map_err(io::Error::other)
    }
}

pub fn sha256_file(path: &Path) -> Result<String> {
    UserFile::open_any(path).and_then(sha256).cannot("read", path)
}

fn sha256(source: impl Read) -> io::Result<String> {
    let (mut source, mut hasher) = (BufReader::with_capacity(128 << 10, source), Sha256::new());
    loop {
        let count = match source.fill_buf() {
            Ok([]) => return Ok(hex::encode(hasher.finalize())),
            Ok(bytes) => {
                hasher.update(bytes);
                bytes.len()
            }
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => 0,
            Err(cause) => return Err(cause),
        };
        source.consume(count);
    }
}
