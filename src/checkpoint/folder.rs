//! The folder `.codeep/checkpoints`, and the reading, writing and deleting of its files.
//!
//! A cloned repository can bring its own `.codeep`, so nothing is written or deleted through a link.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::{
    document::{self, Draft, Files, Header},
    id,
};
use crate::{
    error::{IoContext, Result},
    fault,
    fs::{
        atomic::{self, Survives},
        confined,
        mutex::FileMutex,
        remove,
    },
};

const LOCATION: &[u8] = b".codeep/checkpoints";
pub(super) const EXTENSION: &str = ".json";
/// A writer holds `.writer-N.mutex` while it fills `.writer-N.staging`.
const WRITER_PREFIX: &str = ".writer-";

pub struct Folder {
    workspace: PathBuf,
    path: PathBuf,
}

impl Folder {
    pub fn new(workspace: PathBuf) -> Self {
        Self { path: confined::join(&workspace, LOCATION), workspace }
    }

    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the folder is there, and not behind a link.
    pub(super) fn is_real(&self) -> Result<bool> {
        Ok(confined::inspect(&self.workspace, LOCATION)?.is_some_and(|metadata| metadata.is_dir()))
    }

    pub(super) fn make(&self) -> Result<()> {
        fs::create_dir_all(&self.workspace).cannot("create", &self.workspace)?;
        confined::make_parents(&self.workspace, LOCATION)?;
        confined::make_folder(&self.path)
    }

    fn file_of(&self, id: &str) -> Option<PathBuf> {
        id::is_valid(id).then(|| self.path.join(format!("{id}{EXTENSION}")))
    }

    /// The JSON text of a checkpoint, unchecked. `None` if there is no such file.
    pub fn read(&self, id: &str) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.file_of(id) else { return Ok(None) };
        let mut text = Vec::new();
        let found = fs::metadata(&file).and_then(|metadata| read_text(&file, &metadata, &mut text));
        Ok(found.unless_missing("read", &file)?.map(|()| text))
    }

    pub(super) fn save(
        &self,
        draft: &Draft,
        git_head: Option<String>,
        files: Option<Files>,
        survives: Survives,
    ) -> Result<Header> {
        let created_at = id::creation_time();
        let (id, file) = loop {
            let id = id::random(&created_at);
            let file = self.path.join(format!("{id}{EXTENSION}"));
            if fs::symlink_metadata(&file).is_err() {
                break (id, file);
            }
        };
        let header = Header { id, created_at, git_head, files };
        let text = draft.render(&header)?;

        self.make()?;
        self.collect_leftovers();
        let (_held, staging) = self.free_slot()?;
        atomic::write(&file, &staging, &text, survives)?;
        fault::point("checkpoint-written");
        Ok(header)
    }

    /// Whether a file was deleted.
    pub fn delete(&self, id: &str) -> Result<bool> {
        let Some(file) = self.file_of(id) else { return Ok(false) };
        if !self.is_real()? || fs::symlink_metadata(&file).is_ok_and(|metadata| metadata.is_dir()) {
            return Ok(false);
        }
        Ok(fs::remove_file(&file).unless_missing("delete", &file)?.is_some())
    }

    /// Writers never wait for each other: the synchronous function runs on the event loop.
    fn free_slot(&self) -> Result<(FileMutex, PathBuf)> {
        let mut number = 0;
        loop {
            match self.try_slot(number)? {
                Some(slot) => return Ok(slot),
                None => number += 1,
            }
        }
    }

    fn try_slot(&self, number: u32) -> Result<Option<(FileMutex, PathBuf)>> {
        let file = |extension| self.path.join(format!("{WRITER_PREFIX}{number}.{extension}"));
        Ok(FileMutex::try_acquire(&file("mutex"))?.map(|held| (held, file("staging"))))
    }

    /// Deletes what killed writers left. Whatever resists is left for the next call.
    pub(super) fn collect_leftovers(&self) {
        let slot_of = |name: &str| name.strip_prefix(WRITER_PREFIX)?.split_once('.')?.0.parse().ok();
        for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            if let Some(number) = entry.file_name().to_str().and_then(slot_of)
                && let Ok(Some((_held, staging))) = self.try_slot(number)
            {
                let _ = remove::file(&staging);
            }
        }
    }
}

/// Fills `text` with a file's text, as UTF-8. What cannot be a checkpoint gives no bytes: a pipe would
/// never end, and a UTF-16 unit takes three bytes at most.
pub(super) fn read_text(file: &Path, metadata: &fs::Metadata, text: &mut Vec<u8>) -> io::Result<()> {
    text.clear();
    if metadata.is_file() && metadata.len() <= 3 * document::MOST_BYTES as u64 {
        File::open(file)?.read_to_end(text)?;
    }
    if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(text) {
        *text = encoding.decode(text).0.into_owned().into_bytes();
    }
    Ok(())
}
