//! Reads the entries of a tar that GNU tar, bsdtar or we wrote.
//!
//! The `tar` crate parses the header fields. Its own entry reader will not do for untrusted data from those writers:
//! it loads long names of any size, takes a missing end marker for the end, and does not know pax sparse files.

use std::{
    io::{self, BufRead, ErrorKind, Read},
    ops::Range,
};

use bstr::ByteSlice;
use tar::{EntryType, GnuExtSparseHeader, GnuSparseHeader, Header};

use super::header::{BLOCK, padding};

/// All that may describe one entry: long names, pax records, and the map of a sparse file.
const MOST_DESCRIPTION: u64 = 16 << 20;

#[derive(Debug, PartialEq, Eq)]
pub enum Kind {
    Folder,
    /// Its data follows, one extent after another. What lies between them is zeros.
    File {
        size: u64,
        extents: Vec<Range<u64>>,
    },
    Symlink(Vec<u8>),
    HardLink(Vec<u8>),
    Fifo,
    Device,
}

#[derive(Debug)]
pub struct Entry {
    pub name: Vec<u8>,
    pub kind: Kind,
    pub mode: u32,
    pub modified: i64,
    /// How many bytes of data follow in the tar.
    pub stored_size: u64,
}

/// What earlier headers say about the next entry.
#[derive(Default)]
struct Overrides {
    name: Option<Vec<u8>>,
    target: Option<Vec<u8>>,
    size: Option<u64>,
    modified: Option<i64>,
    sparse_name: Option<Vec<u8>>,
    sparse_size: Option<u64>,
}

fn invalid(flaw: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, flaw)
}

fn cut_short() -> io::Error {
    invalid("the tar is cut short")
}

fn number<T: std::str::FromStr>(digits: &[u8]) -> io::Result<T> {
    digits.to_str().ok().and_then(|text| text.parse().ok()).ok_or_else(|| invalid("a header holds a bad number"))
}

pub struct TarReader<R> {
    source: R,
    /// What is left of the current entry's data, and the padding after it.
    unread: u64,
    padding: u64,
    /// How many bytes of headers described the current entry.
    pub overhead: u64,
}

impl<R: BufRead> TarReader<R> {
    pub fn new(source: R) -> Self {
        Self { source, unread: 0, padding: 0, overhead: 0 }
    }

    /// `None` at the end marker.
    pub fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        for length in [self.unread, self.padding] {
            if io::copy(&mut (&mut self.source).take(length), &mut io::sink())? < length {
                return Err(cut_short());
            }
        }
        (self.unread, self.padding, self.overhead) = (0, 0, 0);
        let mut overrides = Overrides::default();
        loop {
            let Some(header) = self.header()? else { return Ok(None) };
            let before_nul = |text: Vec<u8>| text.split(|byte| *byte == 0).next().map(<[u8]>::to_vec);
            match header.entry_type() {
                EntryType::GNULongName => overrides.name = before_nul(self.text(&header)?),
                EntryType::GNULongLink => overrides.target = before_nul(self.text(&header)?),
                EntryType::XHeader => overrides.apply_pax(&self.text(&header)?)?,
                EntryType::XGlobalHeader => drop(self.text(&header)?),
                _ => return self.entry(&header, overrides).map(Some),
            }
        }
    }

    /// The next of the current entry's data, at most `most` bytes and never none. [`Self::consume`] must follow.
    pub fn data(&mut self, most: u64) -> io::Result<&[u8]> {
        let available = self.source.fill_buf()?;
        match most.min(self.unread).min(available.len() as u64) {
            0 => Err(cut_short()),
            count => Ok(&available[..count as usize]),
        }
    }

    pub fn consume(&mut self, count: usize) {
        self.source.consume(count);
        self.unread -= count as u64;
    }

    /// What follows the end marker.
    pub fn into_rest(self) -> R {
        self.source
    }

    fn describe(&mut self, length: u64) -> io::Result<Vec<u8>> {
        self.overhead = self.overhead.saturating_add(length);
        if self.overhead > MOST_DESCRIPTION {
            return Err(io::Error::new(ErrorKind::FileTooLarge, "16 MiB of headers for one entry"));
        }
        let mut bytes = Vec::with_capacity(BLOCK as usize);
        (&mut self.source).take(length).read_to_end(&mut bytes)?;
        if bytes.len() as u64 == length { Ok(bytes) } else { Err(cut_short()) }
    }

    fn header(&mut self) -> io::Result<Option<Header>> {
        let block = self.describe(BLOCK)?;
        if block.iter().all(|byte| *byte == 0) {
            return Ok(None);
        }
        let mut header = Header::from_byte_slice(&block).clone();
        let recorded = header.cksum().ok();
        header.set_cksum();
        if header.cksum().ok() == recorded { Ok(Some(header)) } else { Err(invalid("a header fails its checksum")) }
    }

    fn text(&mut self, header: &Header) -> io::Result<Vec<u8>> {
        let size = header.entry_size()?;
        let text = self.describe(size)?;
        self.describe(padding(size) as u64)?;
        Ok(text)
    }

    fn entry(&mut self, header: &Header, overrides: Overrides) -> io::Result<Entry> {
        let name = overrides.sparse_name.or(overrides.name).unwrap_or_else(|| header.path_bytes().into_owned());
        let target = || overrides.target.or_else(|| header.link_name_bytes().map(Into::into)).unwrap_or_default();
        // As in GNU tar, a folder or a hard link has no data, whatever its header says.
        let has_data = !matches!(header.entry_type(), EntryType::Directory | EntryType::Link);
        self.unread = if has_data { overrides.size.map_or_else(|| header.entry_size(), Ok)? } else { 0 };
        self.padding = padding(self.unread) as u64;
        let kind = match header.entry_type() {
            EntryType::Directory => Kind::Folder,
            EntryType::Regular if name.ends_with(b"/") => Kind::Folder,
            EntryType::Regular | EntryType::Continuous => match overrides.sparse_size {
                None => Kind::File { size: self.unread, extents: std::iter::once(0..self.unread).collect() },
                Some(size) => self.pax_sparse_map().and_then(|map| self.sparse_file(size, &map))?,
            },
            EntryType::GNUSparse => self.gnu_sparse_map(header).and_then(|(size, map)| self.sparse_file(size, &map))?,
            EntryType::Symlink => Kind::Symlink(target()),
            EntryType::Link => Kind::HardLink(target()),
            EntryType::Fifo => Kind::Fifo,
            EntryType::Char | EntryType::Block => Kind::Device,
            _ => return Err(io::Error::new(ErrorKind::Unsupported, "an entry of an unknown type")),
        };
        let modified = overrides.modified.map_or_else(|| header.mtime().map(u64::cast_signed), Ok)?;
        Ok(Entry { name, kind, mode: header.mode()?, modified, stored_size: self.unread })
    }

    /// `map` has an offset and a length for each extent.
    fn sparse_file(&self, size: u64, map: &[u64]) -> io::Result<Kind> {
        let (mut extents, mut reached, mut total) = (Vec::new(), 0, 0);
        for &[offset, length] in map.as_chunks().0 {
            let end = offset.checked_add(length).filter(|end| offset >= reached && *end <= size);
            reached = end.ok_or_else(|| invalid("the extents of a sparse file overlap or pass its end"))?;
            total += length;
            extents.push(offset..reached);
        }
        if total == self.unread { Ok(Kind::File { size, extents }) } else { Err(invalid("a sparse map is wrong")) }
    }

    /// Version 1.0: the data starts with decimal lines, which are a count and then that many pairs.
    fn pax_sparse_map(&mut self) -> io::Result<Vec<u64>> {
        let (mut count, mut map, mut line) = (None, Vec::new(), Vec::new());
        loop {
            self.unread = self.unread.checked_sub(BLOCK).ok_or_else(cut_short)?;
            for byte in self.describe(BLOCK)? {
                if byte != b'\n' {
                    line.push(byte);
                    continue;
                }
                let value: u64 = number(&std::mem::take(&mut line))?;
                match count {
                    None => count = Some(value),
                    Some(_) => map.push(value),
                }
                if count.and_then(|count| count.checked_mul(2)) == Some(map.len() as u64) {
                    return Ok(map);
                }
            }
        }
    }

    fn gnu_sparse_map(&mut self, header: &Header) -> io::Result<(u64, Vec<u64>)> {
        let header = header.as_gnu().ok_or_else(|| invalid("a sparse entry lacks its map"))?;
        let mut map = Vec::new();
        let mut add = |slots: &[GnuSparseHeader]| -> io::Result<()> {
            for slot in slots.iter().filter(|slot| !slot.is_empty()) {
                map.extend([slot.offset()?, slot.length()?]);
            }
            Ok(())
        };
        add(&header.sparse)?;
        let mut continues = header.is_extended();
        while continues {
            let mut block = GnuExtSparseHeader::new();
            block.as_mut_bytes().copy_from_slice(&self.describe(BLOCK)?);
            add(&block.sparse)?;
            continues = block.is_extended();
        }
        Ok((header.real_size()?, map))
    }
}

impl Overrides {
    /// Records are `<length> <key>=<value>\n`. The length counts, since a value may hold a line break.
    fn apply_pax(&mut self, mut records: &[u8]) -> io::Result<()> {
        let malformed = || invalid("a pax record is malformed");
        while records.first().is_some_and(|byte| *byte != 0) {
            let (digits, _) = records.split_once_str(" ").ok_or_else(malformed)?;
            let (record, rest) = records.split_at_checked(number(digits)?).ok_or_else(malformed)?;
            let pair = record.get(digits.len() + 1..).and_then(|pair| pair.strip_suffix(b"\n"));
            let (key, value) = pair.and_then(|pair| pair.split_once_str("=")).ok_or_else(malformed)?;
            match key {
                b"path" => self.name = Some(value.to_vec()),
                b"linkpath" => self.target = Some(value.to_vec()),
                b"size" => self.size = Some(number(value)?),
                b"mtime" => self.modified = Some(number(value.split_once_str(".").map_or(value, |(whole, _)| whole))?),
                b"GNU.sparse.name" => self.sparse_name = Some(value.to_vec()),
                b"GNU.sparse.realsize" => self.sparse_size = Some(number(value)?),
                b"GNU.sparse.size" => return Err(io::Error::new(ErrorKind::Unsupported, "a pax 0.x sparse file")),
                _ => {}
            }
            records = rest;
        }
        Ok(())
    }
}
