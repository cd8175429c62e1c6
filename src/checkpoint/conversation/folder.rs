//! The folder `.codeep/checkpoints`, and the reading, writing and deleting of its files.
//!
//! A cloned repository can bring its own `.codeep`, so nothing is written or deleted through a link.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use super::{document, id, layout::Layout, shared::record::Record};
use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPath,
        atomic::{self, Survives},
        confined,
        mutex::FileMutex,
        platform, remove,
    },
    git::ignore,
};

const LOCATION: &RepoPath = RepoPath::from_checked(b".codeep/checkpoints");
/// A writer holds `.writer-N.mutex` while it fills `.writer-N.staging`.
const WRITER_PREFIX: &str = ".writer-";

pub enum Stored {
    /// The JSON text, unchecked.
    Whole(Vec<u8>),
    Shared(Record),
}

pub struct Folder {
    workspace: PathBuf,
    path: PathBuf,
}

impl Folder {
    pub fn new(workspace: PathBuf) -> Self {
        Self { path: LOCATION.under(&workspace), workspace }
    }

    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the folder is there, and not behind a link.
    pub fn is_real(&self) -> Result<bool> {
        Ok(confined::inspect(&self.workspace, LOCATION)?.is_some_and(|metadata| metadata.is_dir()))
    }

    /// Readies the folder for a write. The folder ignores itself, so that git neither commits, cleans nor stashes it.
    pub fn make(&self) -> Result<()> {
        self.make_folders()?;
        let rules = self.path.join(ignore::FILE_NAME);
        // An empty file is what a kill left. Any other file is ours, or the user's choice.
        if fs::symlink_metadata(&rules).is_ok_and(|found| !found.is_file() || found.len() > 0) {
            return Ok(());
        }
        let opened = platform::without_following(File::options().write(true).create(true).truncate(false)).open(&rules);
        opened.and_then(|mut file| file.write_all(b"*\n")).cannot("write", &rules)
    }

    pub fn make_folders(&self) -> Result<()> {
        fs::create_dir_all(&self.workspace).cannot("create", &self.workspace)?;
        confined::make_parents(&self.workspace, LOCATION)?;
        confined::make_folder(&self.path)
    }

    /// The files that may be checkpoints.
    pub fn checkpoint_files(&self) -> Result<Vec<(PathBuf, Metadata)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path).unless_missing("list", &self.path)?.into_iter().flatten() {
            let entry = entry.cannot("list", &self.path)?;
            let file = entry.path();
            if Layout::of_file(&file).is_some() {
                // A link that leads nowhere stands for itself, and so is no checkpoint.
                let follow = |own: Metadata| if own.is_symlink() { fs::metadata(&file).unwrap_or(own) } else { own };
                let metadata = entry.metadata().map(follow).unless_missing("inspect", &file)?;
                files.extend(metadata.map(|metadata| (file, metadata)));
            }
        }
        Ok(files)
    }

    /// The files that a checkpoint may have. An id of another shape has none.
    fn files_of(&self, id: &str) -> impl Iterator<Item = (Layout, PathBuf)> {
        let layouts = Layout::ALL.into_iter().filter(|_| id::is_valid(id));
        layouts.map(move |layout| (layout, self.path.join(format!("{id}{}", layout.extension()))))
    }

    /// A checkpoint's files that may exist. A file that cannot be inspected is left for the caller to fail on.
    pub fn find(&self, id: &str) -> impl Iterator<Item = (Layout, PathBuf)> {
        self.files_of(id)
            .filter(|(_, file)| !matches!(fs::symlink_metadata(file).unless_missing("inspect", file), Ok(None)))
    }

    /// `false` only if the checkpoint is surely absent.
    pub fn may_have(&self, id: &str) -> bool {
        self.find(id).next().is_some()
    }

    /// `None` if there is no such file.
    pub fn read(&self, id: &str) -> Result<Option<Stored>> {
        for (layout, file) in self.files_of(id) {
            let mut text = Vec::new();
            let found = fs::metadata(&file).and_then(|metadata| read_text(&file, &metadata, &mut text));
            match (found.unless_missing("read", &file)?, layout) {
                (Some(()), Layout::Whole) => return Ok(Some(Stored::Whole(text))),
                (Some(()), Layout::Shared) => return Ok(Some(Stored::Shared(Record::decode(&file, &text)?))),
                (None, _) => {}
            }
        }
        Ok(None)
    }

    pub fn unused_id(&self, created_at: &str) -> String {
        loop {
            let id = id::random(created_at);
            // If the folder cannot be inspected, the write that follows fails.
            if self.files_of(&id).all(|(_, file)| fs::symlink_metadata(file).is_err()) {
                return id;
            }
        }
    }

    /// The file appears only once `first` has succeeded.
    pub fn write(
        &self,
        id: &str,
        layout: Layout,
        text: &[u8],
        survives: Survives,
        first: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.collect_leftovers();
        let (_held, staging) = self.free_slot()?;
        atomic::write_after(&self.path.join(format!("{id}{}", layout.extension())), &staging, text, survives, first)
    }

    /// Says whether a file was deleted.
    pub fn delete_file(&self, file: &Path) -> Result<bool> {
        if !self.is_real()? || fs::symlink_metadata(file).is_ok_and(|metadata| metadata.is_dir()) {
            return Ok(false);
        }
        Ok(fs::remove_file(file).unless_missing("delete", file)?.is_some())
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
    pub fn collect_leftovers(&self) {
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

/// `None` for a file under a name of the user's.
pub fn id_of(file: &Path) -> Option<&str> {
    file.file_stem()?.to_str().filter(|stem| id::is_valid(stem))
}

/// Fills `text` with a file's text, as UTF-8. What cannot be a checkpoint gives no bytes: a pipe would
/// never end, and a UTF-16 unit takes three bytes at most.
pub fn read_text(file: &Path, metadata: &Metadata, text: &mut Vec<u8>) -> io::Result<()> {
    text.clear();
    if metadata.is_file() && metadata.len() <= 3 * document::MOST_BYTES as u64 {
        File::open(file)?.read_to_end(text)?;
    }
    if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(text) {
        *text = encoding.decode(text).0.into_owned().into_bytes();
    }
    Ok(())
}
