//! The two ways to store a checkpoint, which the extension of its file tells apart.

use std::path::Path;

/// How a checkpoint is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// The file holds the whole JSON, as the TypeScript module writes it.
    Whole,
    /// The messages are in a log. Readers that take every `*.json` for a whole checkpoint must not see the file.
    Shared,
}

impl Layout {
    pub const ALL: [Self; 2] = [Self::Whole, Self::Shared];

    /// `None` for a file that is no checkpoint by its name.
    pub fn of_file(file: &Path) -> Option<Self> {
        let name = file.as_os_str().as_encoded_bytes();
        Self::ALL.into_iter().find(|layout| name.ends_with(layout.extension().as_bytes()))
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Whole => ".json",
            Self::Shared => ".shared",
        }
    }
}
