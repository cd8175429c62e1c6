//! Loading a checkpoint that shares its messages. This takes no lock.

use std::path::Path;

use super::{
    lines::{self, SEPARATOR},
    log::Log,
    logs,
    record::Record,
};
use crate::{
    checkpoint::conversation::folder::Folder,
    error::{Code, Error, Result, error},
};

/// The checkpoint's whole JSON.
pub fn load(folder: &Folder, Record { reference, skeleton }: Record) -> Result<Vec<u8>> {
    let Some(name) = &reference.log else { return Ok(skeleton) };
    let (head, tail) =
        lines::around_messages(&skeleton).ok_or_else(|| error!(CheckpointDamaged, "A checkpoint has no messages"))?;
    let read_in = |side: &Path| {
        let mut text = head.to_vec();
        reference.read(&Log::open(&side.join(logs::checked_name(name)?))?, &mut text, tail.len())?;
        text.truncate(text.len() - SEPARATOR.len());
        text.extend_from_slice(tail);
        Ok(text)
    };
    read_in(folder.path()).or_else(|failure: Error| match folder.backup()? {
        Some(backup) if failure.code == Code::CheckpointDamaged => {
            read_in(backup.path()).map_err(|second| if second.code == failure.code { failure } else { second })
        }
        _ => Err(failure),
    })
}
