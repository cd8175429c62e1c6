//! Small JSON files with a format number, which are whole or absent.

use std::{fs, path::Path};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    error::{IoContext, Result, fail},
    fs::{
        atomic::{self, Survives},
        remove,
    },
};

const FORMAT: u32 = 1;
pub const STAGING_EXTENSION: &str = "journal.new";
/// In a registration, while its worktree is getting submodules and ignored files. The checkout itself is complete.
pub const EXTRAS: &str = "item-extras.json";

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    #[serde(flatten)]
    note: T,
}

pub fn write(file: &Path, note: &impl Serialize) -> Result<()> {
    let text = serde_json::to_vec(&Stored { format: FORMAT, note }).map_err(Into::into).cannot("write", file)?;
    atomic::write(file, &file.with_extension(STAGING_EXTENSION), &text, Survives::Kill)
}

pub fn delete(file: &Path) -> Result<()> {
    remove::file(file)
}

pub fn read<T: DeserializeOwned>(file: &Path) -> Result<Option<T>> {
    let Some(text) = fs::read(file).unless_missing("read", file)? else { return Ok(None) };
    match serde_json::from_slice(&text) {
        Ok(Stored { format: FORMAT, note }) => Ok(Some(note)),
        _ => fail!(
            UnsupportedFormat,
            "{} notes an interrupted step, but is damaged or from a later release. Check the working tree with git status, then delete that file",
            file.display()
        ),
    }
}
