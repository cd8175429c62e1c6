//! The note that says which step is under way in a working tree. It outlives a killed process.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    error::{IoContext, Result, fail},
    fs::{
        atomic::{self, Survives},
        remove,
    },
    git::{Id, Layout},
};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "camelCase")]
pub enum Step {
    Create(Creation),
    Commit { from: Option<Hex> },
    Merge(Merging),
    Remove,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Creation {
    pub branch: String,
    pub tip: Option<Hex>,
    pub is_new_branch: bool,
    pub is_new_folder: bool,
    /// The working tree that ignored files are copied from.
    pub root: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Merging {
    pub from: Option<Hex>,
    pub tip: Hex,
    /// The commit or tree that the files are being brought to.
    pub to: Hex,
    /// Tracked files that the user had deleted, and that an undo must not bring back.
    pub absent: Vec<String>,
}

/// An id that is stored as its hexadecimal text.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Hex(pub Id);

impl TryFrom<String> for Hex {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self).map_err(|_| "not an object id")
    }
}

impl From<Hex> for String {
    fn from(Hex(id): Hex) -> Self {
        id.to_string()
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(flatten)]
    step: Step,
}

pub struct Journal(PathBuf);

impl Journal {
    pub fn of(layout: &Layout, folder: &Path) -> Self {
        Self(layout.private_file(folder, "journal"))
    }

    pub fn begin(&self, step: Step) -> Result<()> {
        let text = serde_json::to_vec(&Stored { format: FORMAT, step }).map_err(Into::into).cannot("write", &self.0)?;
        atomic::write(&self.0, &self.0.with_added_extension("new"), &text, Survives::Kill)
    }

    pub fn end(&self) -> Result<()> {
        remove::file(&self.0)
    }

    pub fn pending(&self) -> Result<Option<Step>> {
        let Some(text) = fs::read(&self.0).unless_missing("read", &self.0)? else { return Ok(None) };
        match serde_json::from_slice(&text) {
            Ok(Stored { format: FORMAT, step }) => Ok(Some(step)),
            _ => fail!(
                UnsupportedFormat,
                "{} notes an interrupted step, but is damaged or from a later release. Check the working tree with git status, then delete that file",
                self.0.display()
            ),
        }
    }
}
