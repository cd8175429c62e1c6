//! Loading a checkpoint that shares its messages. This takes no lock.

use super::{
    lines::{self, SEPARATOR},
    log, logs,
    record::{Record, crc32},
};
use crate::{
    checkpoint::conversation::folder::Folder,
    error::{Result, error},
};

/// The checkpoint's whole JSON.
pub fn load(folder: &Folder, Record { reference, skeleton }: Record) -> Result<Vec<u8>> {
    let Some(name) = &reference.log else { return Ok(skeleton) };
    let log = logs::open(folder, name)?;
    let damaged = || error!(CheckpointDamaged, "The messages in {} are damaged", log.path.display());
    let (head, tail) = lines::around_messages(&skeleton).ok_or_else(damaged)?;
    let mut text = head.to_vec();
    log.read(&reference.spans, &mut text, tail.len())?;
    let lines = &text[head.len()..];
    if lines.len() as u64 != log::total(&reference.spans)
        || crc32(lines) != reference.crc32
        || !lines.ends_with(SEPARATOR)
    {
        return Err(damaged());
    }
    text.truncate(text.len() - SEPARATOR.len());
    text.extend_from_slice(tail);
    Ok(text)
}
