//! Reading a blob in pieces, so that its size neither fills the memory nor delays an abort.

use std::io::{self, Read};

use super::{Objects, unreadable::system_error_in};
use crate::{
    error::Result,
    fs::{apply::Sink, body::PIECE_BYTES},
    git::{
        convert::eol::is_binary,
        model::{Id, ObjectKind},
    },
};

/// A blob up to this size is read whole.
const MOST_WHOLE_BYTES: u64 = 1 << 20;

pub struct Blob<'a> {
    objects: &'a Objects,
    id: Id,
    pub size: u64,
    /// The first piece, or the whole content.
    pub start: Vec<u8>,
    rest: Option<Box<dyn Read>>,
}

impl<'a> Blob<'a> {
    pub(super) fn whole(objects: &'a Objects, id: Id, content: Vec<u8>) -> Self {
        Self { objects, id, size: content.len() as u64, start: content, rest: None }
    }

    /// `None` for a small blob, and for a blob that is stored as a delta, which git also builds in memory.
    pub(super) fn open_if_large(objects: &'a Objects, id: Id) -> Result<Option<Self>> {
        let size = objects.header(id)?.map_or(0, |header| header.size);
        if size <= MOST_WHOLE_BYTES {
            return Ok(None);
        }
        let Some(mut rest) = open_stream(objects, id)? else { return Ok(None) };
        let mut start = vec![0; PIECE_BYTES];
        rest.read_exact(&mut start).map_err(|cause| objects.unreadable(id, cause))?;
        Ok(Some(Self { objects, id, size, start, rest: Some(rest) }))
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

/// The content of a blob that is loose, or is packed whole.
fn open_stream(objects: &Objects, id: Id) -> Result<Option<Box<dyn Read>>> {
    // If a copy is gone or damaged, gix-odb finds another copy or reports the damage.
    let pass_over = |cause: io::Error| match system_error_in(&cause) {
        Some(system) if system.kind() != io::ErrorKind::NotFound => Err(objects.unreadable(id, system)),
        _ => Ok(()),
    };
    match objects.loose.open(id) {
        Ok(object) => return Ok((object.kind == ObjectKind::Blob).then(|| Box::new(object.content) as _)),
        Err(cause) => pass_over(cause)?,
    }
    for pack in objects.packs()?.holding(id) {
        match pack.open_blob(id) {
            Ok(Some(content)) => return Ok(Some(Box::new(content))),
            Ok(None) => {}
            Err(cause) => pass_over(cause)?,
        }
    }
    Ok(None)
}
