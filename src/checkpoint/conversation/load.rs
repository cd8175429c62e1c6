//! Loading a conversation.

use super::{
    folder::{Folder, Stored},
    shared,
};
use crate::{
    call::Call,
    checkpoint::unreadable::unless_unreadable,
    error::{Code, Result},
};

/// The JSON text of a checkpoint, unchecked. `None` if its file is missing or unreadable.
///
/// A checkpoint that shares its messages fails if it is damaged, or if the messages cannot be read.
pub fn load(call: &Call, folder: &Folder, id: &str) -> Result<Option<Vec<u8>>> {
    call.step("load", || {
        let stored = match folder.read(id) {
            Err(cause) if matches!(cause.code, Code::CheckpointDamaged | Code::UnsupportedFormat) => return Err(cause),
            read => unless_unreadable(read)?.flatten(),
        };
        match stored {
            None => Ok(None),
            Some(Stored::Whole(text)) => Ok(Some(text)),
            Some(Stored::Shared(record)) => match shared::load::load(folder, record) {
                // The checkpoint was deleted, and its messages were freed, while we read it.
                Err(_) if !folder.may_have(id) => Ok(None),
                loaded => loaded.map(Some),
            },
        }
    })
}
