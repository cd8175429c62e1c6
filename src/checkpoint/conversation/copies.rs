//! Which side has the true copy of a checkpoint's file: the folder, or its backup.
//!
//! We never change such a file. A program that edits it in place changes both links, and a tool such as `sed -i` puts
//! another file in the folder's place. A record of shared messages is a copy, and its checksum decides.

use std::{
    fs::{self, Metadata},
    path::{Path, PathBuf},
};

use serde::de::IgnoredAny;

use super::{layout::Layout, shared::record::Record};
use crate::{
    checkpoint::backup::{Backup, By},
    error::Code,
    fs::{atomic::Survives, special},
};

/// The true copy of a checkpoint's file.
pub struct TrueCopy {
    pub file: PathBuf,
    pub metadata: Metadata,
    pub side: Side,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// Nothing is to be copied either way.
    Both,
    Folder,
    Backup,
}

impl TrueCopy {
    /// For a file that both sides have. `file` and `metadata` are the folder's.
    pub fn of_both(backup: &Backup, file: PathBuf, metadata: Metadata) -> Self {
        let is_linked = special::shared_identity(&file, &metadata).is_some();
        let other = (metadata.is_file() && !is_linked).then(|| backup.if_other(name_of(&file), &metadata)).flatten();
        let Some((copy, of_copy)) = other else { return Self { file, metadata, side: Side::Both } };
        let is_own_true = Layout::of_file(&file) == Some(Layout::Shared) && is_sound(&file);
        match is_own_true || !is_sound(&copy) {
            true => Self { file, metadata, side: Side::Folder },
            false => Self { file: copy, metadata: of_copy, side: Side::Backup },
        }
    }
}

fn is_sound(file: &Path) -> bool {
    fs::read(file).is_ok_and(|text| match Layout::of_file(file) {
        Some(Layout::Shared) => Record::decode(file, &text).err().is_none_or(|it| it.code != Code::CheckpointDamaged),
        _ => serde_json::from_slice::<IgnoredAny>(&text).is_ok(),
    })
}

/// A checkpoint's name on either side.
pub fn name_of(file: &Path) -> &Path {
    Path::new(file.file_name().unwrap_or_default())
}

/// How a checkpoint's file gets to the other side.
pub fn way_for(file: &Path, survives: Survives) -> By {
    match (Layout::of_file(file), survives) {
        (Some(Layout::Shared), _) => By::Copy,
        (_, Survives::Kill) => By::Link,
        (_, Survives::PowerLoss) => By::DurableLink,
    }
}
