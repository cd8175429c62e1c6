//! Segments in a file on this machine, found by their keys.

use std::{
    collections::HashMap,
    fs::File,
    io::{Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Stream,
    index::{Digest, Index, Record, STREAM_END, STREAM_START},
    segment::Segment,
};
use crate::{
    error::{IoContext, Result, error},
    snapshot::staging,
};

pub struct SegmentFile {
    file: Arc<File>,
    /// Where the file is, for errors.
    folder: PathBuf,
    by_key: HashMap<Digest, (u64, Record)>,
    end: u64,
}

impl SegmentFile {
    /// The segments of a whole archive, to be read only.
    pub fn of_archive(file: Arc<File>, index: &Index) -> Self {
        let by_key = index.located().map(|(offset, record)| (record.key, (offset, record))).collect();
        Self { file, folder: PathBuf::new(), by_key, end: 0 }
    }

    /// An empty one, without a name, on the disk of `root`.
    pub fn create(root: &Path) -> Result<Self> {
        let file = Arc::new(staging::nameless_file(root)?);
        Ok(Self { file, folder: root.to_owned(), by_key: HashMap::new(), end: 0 })
    }

    pub fn keys(&self) -> impl Iterator<Item = Digest> {
        self.by_key.keys().copied()
    }

    pub fn record(&self, key: &Digest) -> Option<Record> {
        self.by_key.get(key).map(|(_, record)| *record)
    }

    /// `None` also if its bytes do not check out.
    pub fn read(&self, key: &Digest) -> Option<Segment> {
        let &(offset, record) = self.by_key.get(key)?;
        Some(Segment { record, bytes: record.read(&self.file, offset)? })
    }

    pub fn add(&mut self, Segment { record, bytes }: &Segment) -> Result<()> {
        if !self.by_key.contains_key(&record.key) {
            let offset = self.append(bytes)?;
            self.by_key.insert(record.key, (offset, *record));
        }
        Ok(())
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&Record) -> bool) {
        self.by_key.retain(|_, (_, record)| is_wanted(record));
    }

    /// Room for bytes that arrive later, and are then [adopted](Self::adopt).
    pub fn reserve(&mut self, length: u64) -> u64 {
        self.end += length;
        self.end - length
    }

    pub fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut file = &*self.file;
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(bytes)).cannot("write a file in", &self.folder)
    }

    /// Takes the bytes at `offset` for that segment, if they check out.
    pub fn adopt(&mut self, offset: u64, record: Record) {
        if record.read(&self.file, offset).is_some() {
            self.by_key.insert(record.key, (offset, record));
        }
    }

    /// The archive that these segments make in this order.
    pub fn join(&mut self, keys: &[Digest], framing: Framing) -> Result<Stream> {
        let place = |key| self.by_key.get(key).map(|(offset, record)| *offset..offset + u64::from(record.size));
        let ranges: Option<Vec<_>> = keys.iter().map(place).collect();
        let mut ranges = ranges.ok_or_else(|| error!(Internal, "A segment of an archive is not at hand"))?;
        if framing == Framing::Bare {
            ranges.insert(0, self.append(&STREAM_START)?..self.end);
            ranges.push(self.append(&[STREAM_END])?..self.end);
        }
        Ok(Stream { file: self.file.clone(), ranges, excerpt_start: None })
    }

    fn append(&mut self, bytes: &[u8]) -> Result<u64> {
        let offset = self.reserve(bytes.len() as u64);
        self.write_at(offset, bytes).map(|()| offset)
    }
}

/// What a list of segments needs to become an archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// The first and the last bytes of a brotli stream.
    Bare,
    /// Nothing: they are slices of an archive that another program wrote.
    Included,
}

impl Framing {
    /// How many bytes it adds.
    pub fn size(self) -> u64 {
        if self == Self::Bare { STREAM_START.len() as u64 + 1 } else { 0 }
    }
}
