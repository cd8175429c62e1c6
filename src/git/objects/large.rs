//! Reading a blob in pieces, so that its size neither fills the memory nor delays an abort.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::Path,
};

use flate2::read::ZlibDecoder;
use gix_pack::data::{Entry, entry::Header};

use super::Objects;
use crate::{
    error::Result,
    fs::{apply::Sink, body::PIECE_BYTES},
    git::{convert::eol::is_binary, model::Id},
};

/// A smaller blob is read whole.
const LARGE: u64 = 1 << 20;

pub struct Blob<'a> {
    objects: &'a Objects,
    id: Id,
    pub size: u64,
    /// The first piece, or all of it.
    pub start: Vec<u8>,
    rest: Option<Box<dyn Read>>,
}

impl<'a> Blob<'a> {
    pub fn whole_of(objects: &'a Objects, id: Id, content: Vec<u8>) -> Self {
        Self { objects, id, size: content.len() as u64, start: content, rest: None }
    }

    /// `None` too for one that is stored as a delta, which git also builds in memory.
    pub fn if_large(objects: &'a Objects, folder: &Path, id: Id, size: u64) -> Option<Result<Self>> {
        let (mut rest, mut start) = ((size > LARGE).then(|| open(folder, id))??, vec![0; PIECE_BYTES]);
        let read = rest.read_exact(&mut start).map_err(|cause| objects.unreadable(id, cause));
        Some(read.map(|()| Self { objects, id, size, start, rest: Some(rest) }))
    }

    pub fn is_binary(&self) -> bool {
        is_binary(&self.start)
    }

    pub fn is_whole(&self) -> bool {
        self.rest.is_none()
    }

    pub fn into_whole(self) -> Result<Vec<u8>> {
        if self.is_whole() { Ok(self.start) } else { self.objects.blob(self.id) }
    }

    pub fn into_reader(self) -> impl Read + use<> {
        io::Cursor::new(self.start).chain(self.rest.unwrap_or_else(|| Box::new(io::empty())))
    }

    pub fn pour(self, sink: Sink) -> Result<()> {
        sink(&self.start)?;
        let Self { objects, id, size, start: mut buffer, rest: Some(mut rest) } = self else { return Ok(()) };
        let mut poured = buffer.len() as u64;
        loop {
            match rest.read(&mut buffer).map_err(|cause| objects.unreadable(id, cause))? {
                0 if poured == size => return Ok(()),
                0 => return Err(objects.unreadable(id, "it has another size than it says")),
                count => sink(&buffer[..count]).map(|()| poured += count as u64)?,
            }
        }
    }
}

/// A blob that is loose or is packed whole. `None` for any other, and for one that cannot be opened.
fn open(objects: &Path, id: Id) -> Option<Box<dyn Read>> {
    let hex = id.to_string();
    if let Ok(file) = File::open(objects.join(&hex[..2]).join(&hex[2..])) {
        let (mut content, mut header) = (BufReader::new(ZlibDecoder::new(file)), Vec::new());
        (&mut content).take(32).read_until(0, &mut header).ok()?;
        return header.starts_with(b"blob ").then(|| Box::new(content) as _);
    }
    let files = fs::read_dir(objects.join("pack")).ok()?.flatten().map(|entry| entry.path());
    files.filter(|file| file.extension().is_some_and(|it| it == "idx")).find_map(|file| {
        let index = gix_pack::index::File::at(&file, id.kind()).ok()?;
        let offset = index.pack_offset_at_index(index.lookup(id)?);
        let mut pack = File::open(file.with_extension("pack")).ok()?;
        pack.seek(SeekFrom::Start(offset)).ok()?;
        let entry = Entry::from_read(&mut pack, offset, id.as_bytes().len()).ok()?;
        (entry.header == Header::Blob).then(|| Box::new(ZlibDecoder::new(pack)) as _)
    })
}
