//! One table of a reftable, as git's `Documentation/technical/reftable` describes it. A table never changes.
//!
//! Refs and reflog lines lie in two sections of sorted blocks. A large section has an index, so a question reads only a
//! few blocks however many refs there are. An error without a number of the system's means that the table is damaged.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use bstr::ByteSlice;
use flate2::{Crc, Decompress, FlushDecompress, Status};

use crate::{
    fs::platform,
    git::{HashKind, HeadMove, Id},
};

/// This much is read at once, which is all of most tables.
const FIRST_BYTES: u64 = 8 << 10;
/// After a copy of the header, the footer has five positions and a checksum.
const FOOTER_BYTES: u64 = 5 * 8 + 4;
/// A block begins with its kind and its length.
const BLOCK_HEADER_BYTES: u64 = 4;
const INDEX: u8 = b'i';

/// Each value is the first byte of that section's blocks.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Section {
    Refs = b'r',
    Logs = b'g',
}

pub enum Record {
    /// It hides what older tables have under the same key.
    Deleted,
    Direct(Id),
    Symbolic(Vec<u8>),
    /// Only a loose file can be damaged by itself.
    Damaged,
    Logged(HeadMove),
    /// In an index, where the block lies that ends with this key.
    Position(u64),
}

pub struct Table {
    file: File,
    first_bytes: Vec<u8>,
    header_bytes: u64,
    block_size: u64,
    hash_kind: HashKind,
    /// Where the footer begins.
    end: u64,
    /// Each of these positions is 0 if there is no such part.
    ref_index: u64,
    log_start: u64,
    log_index: u64,
}

struct Block {
    records: Vec<u8>,
    next: u64,
}

fn damaged() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

impl Table {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = platform::open(path)?;
        let size = file.metadata()?.len();
        let mut first_bytes = vec![0; size.min(FIRST_BYTES) as usize];
        file.read_exact(&mut first_bytes)?;
        let (header_bytes, hash_kind) = match (first_bytes.get(..5), first_bytes.get(24..28)) {
            (Some(b"REFT\x01"), Some(_)) => (24, HashKind::Sha1),
            (Some(b"REFT\x02"), Some(b"sha1")) => (28, HashKind::Sha1),
            (Some(b"REFT\x02"), Some(b"s256")) => (28, HashKind::Sha256),
            _ => return Err(damaged()),
        };
        let block_size = big_endian(&first_bytes[5..8]);
        let end = size.checked_sub(header_bytes + FOOTER_BYTES).ok_or_else(damaged)?;
        let table = Self {
            file,
            first_bytes,
            header_bytes,
            block_size,
            hash_kind,
            end,
            ref_index: 0,
            log_start: 0,
            log_index: 0,
        };

        let footer = table.bytes_at(end, header_bytes + FOOTER_BYTES)?;
        let (checked, checksum) = footer.split_at(footer.len() - 4);
        let (header, positions) = checked.split_at(header_bytes as usize);
        let mut crc = Crc::new();
        crc.update(checked);
        let [ref_index, log_start, log_index] = [0, 3, 4].map(|field| big_endian(&positions[field * 8..][..8]));
        if u64::from(crc.sum()) != big_endian(checksum)
            || !table.first_bytes.starts_with(header)
            || ref_index.max(log_start).max(log_index) > end
        {
            return Err(damaged());
        }
        Ok(Self { ref_index, log_start, log_index, ..table })
    }

    /// Gives `visit` the records from the key `from` on, in order, for as long as it returns true.
    pub fn scan(&self, section: Section, from: &[u8], visit: impl FnMut(&[u8], Record) -> bool) -> io::Result<()> {
        let (start, index) = match section {
            Section::Refs => (0, self.ref_index),
            Section::Logs => (self.log_start, self.log_index),
        };
        let mut position = if index == 0 { start } else { index };
        while self.kind_at(position)? == Some(INDEX) {
            let mut below = None;
            self.scan_blocks(INDEX, position, from, |_, record| {
                below = Some(record);
                false
            })?;
            match below {
                // An index comes after the blocks that it names.
                Some(Record::Position(earlier)) if earlier < position => position = earlier,
                Some(_) => return Err(damaged()),
                None => return Ok(()),
            }
        }
        self.scan_blocks(section as u8, position, from, visit)
    }

    fn scan_blocks(
        &self,
        kind: u8,
        mut position: u64,
        from: &[u8],
        mut visit: impl FnMut(&[u8], Record) -> bool,
    ) -> io::Result<()> {
        while self.kind_at(position)? == Some(kind) {
            let Block { records, next } = self.block_at(kind, position)?;
            let mut reader = Records { rest: &records, key: Vec::new(), hash_kind: self.hash_kind };
            while !reader.rest.is_empty() {
                let record = reader.record(kind).ok_or_else(damaged)?;
                if *reader.key >= *from && !visit(&reader.key, record) {
                    return Ok(());
                }
            }
            position = next;
        }
        Ok(())
    }

    /// The first block counts the table's header as its own beginning.
    fn start_of(&self, position: u64) -> u64 {
        if position == 0 { self.header_bytes } else { position }
    }

    /// `None` after the last block.
    fn kind_at(&self, position: u64) -> io::Result<Option<u8>> {
        let start = self.start_of(position);
        if start >= self.end {
            return Ok(None);
        }
        let kind = self.bytes_at(start, 1)?[0];
        if b"rgio".contains(&kind) { Ok(Some(kind)) } else { Err(damaged()) }
    }

    fn block_at(&self, kind: u8, position: u64) -> io::Result<Block> {
        let start = self.start_of(position);
        let length = big_endian(&self.bytes_at(start + 1, 3)?);
        let body = start + BLOCK_HEADER_BYTES;
        let body_length = (position + length).checked_sub(body).ok_or_else(damaged)?;
        let mut block = if kind == Section::Logs as u8 {
            self.inflate(body, body_length)?
        } else {
            // The one byte more shows whether zeros fill the block up. The footer follows even the last block.
            let mut records = self.bytes_at(body, body_length + 1)?.into_owned();
            let is_padded = records.pop() == Some(0);
            Block { records, next: position + if is_padded { self.block_size.max(length) } else { length } }
        };
        // The block ends with the places of some of its records, of three bytes each, and their count.
        let (rest, count) = block.records.split_last_chunk::<2>().ok_or_else(damaged)?;
        let records_length = rest.len().checked_sub(3 * big_endian(count) as usize).ok_or_else(damaged)?;
        block.records.truncate(records_length);
        Ok(block)
    }

    /// A block of the log states only its inflated length, and the next block follows at once.
    fn inflate(&self, position: u64, length: u64) -> io::Result<Block> {
        let most_deflated = length + length / 4 + 64;
        let deflated = self.bytes_at(position, most_deflated.min(self.end.saturating_sub(position)))?;
        let mut inflater = Decompress::new(true);
        let mut records = Vec::with_capacity(length as usize);
        match inflater.decompress_vec(&deflated, &mut records, FlushDecompress::Finish) {
            Ok(Status::StreamEnd) if inflater.total_out() == length => {
                Ok(Block { records, next: position + inflater.total_in() })
            }
            _ => Err(damaged()),
        }
    }

    fn bytes_at(&self, position: u64, length: u64) -> io::Result<Cow<'_, [u8]>> {
        if position + length <= self.first_bytes.len() as u64 {
            return Ok(self.first_bytes[position as usize..][..length as usize].into());
        }
        let mut bytes = vec![0; length as usize];
        (&self.file).seek(SeekFrom::Start(position))?;
        (&self.file).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// Reads a block's records. Each method gives `None` for damage.
struct Records<'a> {
    rest: &'a [u8],
    /// The last record's key. The next key leaves out what it shares with this one.
    key: Vec<u8>,
    hash_kind: HashKind,
}

impl<'a> Records<'a> {
    fn record(&mut self, kind: u8) -> Option<Record> {
        let shared = usize::try_from(self.number()?).ok().filter(|shared| *shared <= self.key.len())?;
        let length_and_type = self.number()?;
        let suffix = self.bytes(length_and_type >> 3)?;
        self.key.truncate(shared);
        self.key.extend(suffix);
        match (kind, length_and_type & 7) {
            (INDEX, 0) => self.number().map(Record::Position),
            (b'r', value_type) => self.value_of_ref(value_type),
            (b'g', 0) => Some(Record::Deleted),
            (b'g', 1) => self.line_of_log(),
            _ => None,
        }
    }

    fn value_of_ref(&mut self, value_type: u64) -> Option<Record> {
        let _update_index = self.number()?;
        match value_type {
            0 => Some(Record::Deleted),
            1 => self.id().map(Record::Direct),
            // An annotated tag, and then the object that it names.
            2 => self.id().zip(self.id()).map(|(tag, _)| Record::Direct(tag)),
            3 => self.text().map(|target| Record::Symbolic(target.to_vec())),
            _ => None,
        }
    }

    fn line_of_log(&mut self) -> Option<Record> {
        let from = Some(self.id()?).filter(|id| !id.is_null());
        let to = self.id()?;
        let (_name, _email, _time, _zone) = (self.text()?, self.text()?, self.number()?, self.bytes(2)?);
        let reason = self.text()?.to_str_lossy().trim_end_matches('\n').to_owned();
        // A line from nothing to nothing only says that the log exists.
        Some(if from.is_none() && to.is_null() {
            Record::Deleted
        } else {
            Record::Logged(HeadMove { from, to, reason })
        })
    }

    fn bytes(&mut self, count: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(count).ok()?)
    }

    /// Git's variable-length number.
    fn number(&mut self) -> Option<u64> {
        let mut number = 0u64;
        loop {
            let byte = *self.rest.split_off_first()?;
            number |= u64::from(byte & 127);
            if byte < 128 {
                return Some(number);
            }
            number = number.checked_add(1)?.checked_mul(128)?;
        }
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.bytes(length)
    }

    fn id(&mut self) -> Option<Id> {
        Id::try_from(self.bytes(self.hash_kind.len_in_bytes() as u64)?).ok()
    }
}
