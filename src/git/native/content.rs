//! Reading files as git would store them.

use std::fs::{self, Metadata};

use bstr::ByteSlice;
use gix_object::Kind as ObjectKind;

use super::{
    Native,
    attributes::{self, Attributes},
    decline,
    eol::Endings,
    index::{Index, Update},
    objects::id_of,
};
use crate::{
    error::{IoContext, Result, fail},
    fs::{
        confined::{self, Kind},
        stamp::Stamp,
    },
    git::{ignore, model::*},
};

/// Git streams larger files rather than hold them in memory, and treats them as binary.
pub const LARGEST_FILE: u64 = 512 << 20;

pub struct FileOnDisk<'a> {
    pub path: &'a [u8],
    pub metadata: &'a Metadata,
    /// What git has for this path, if anything.
    pub known: Option<Entry>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blobs {
    Store,
    OnlyHash,
}

impl Native {
    /// The entry that `git add` would make for each file.
    pub(super) fn entries_for(&self, index: &Index, files: &[FileOnDisk<'_>], blobs: Blobs) -> Result<Vec<Entry>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let top = &self.layout.top;
        let attributes =
            Attributes::new(self, |folder| match ignore::read_rule_file(top, folder, attributes::FILE_NAME)? {
                None => self.indexed_attributes(index, folder),
                on_disk => Ok(on_disk),
            })?;
        let mut jobs = Vec::with_capacity(files.len());
        for file in files {
            let Some(kind) = Kind::of(file.metadata).filter(|_| file.metadata.len() <= LARGEST_FILE) else {
                decline!("the special or very large file {}", file.path.as_bstr());
            };
            jobs.push((
                file,
                kind,
                if kind == Kind::Symlink { Endings::UNTOUCHED } else { attributes.conversion(file.path)? },
            ));
        }
        self.map(&jobs, jobs.len(), |objects, &(file, kind, endings)| {
            let full = confined::join(top, file.path);
            let Some(content) = confined::read(&full, kind).unless_missing("read", &full)? else {
                fail!(FileChanged, "{} vanished while it was being read. Try again", full.display());
            };
            let known_blob = file.known.filter(|known| known.mode != Mode::Submodule);
            let content =
                endings.to_repository(content, || known_blob.map(|known| objects.blob(known.id)).transpose())?;
            let mut id = id_of(ObjectKind::Blob, &content);
            if blobs == Blobs::Store && file.known.is_none_or(|known| known.id != id) {
                id = objects.write(ObjectKind::Blob, &content)?;
            }
            Ok(Entry { mode: index.mode_for(kind, file.known.map(|known| known.mode)), id })
        })
    }

    pub(super) fn indexed_attributes(&self, index: &Index, folder: &[u8]) -> Result<Option<Vec<u8>>> {
        let entry = index.find(&confined::child(folder, attributes::FILE_NAME.as_bytes())).map(|at| index.entry(at));
        // Git skips a byte order mark only in a file on disk. After a blank line, so does our parser.
        let read = |entry: Entry| Ok([&b"\n"[..], &self.objects.blob(entry.id)?].concat());
        entry.filter(|entry| entry.mode.is_regular_file()).map(read).transpose()
    }

    /// Makes the index safe to write again: each recent entry is checked against its file, and loses its `stat` data
    /// unless it matches. `is_checked` names the paths that the caller has just looked at.
    pub(super) fn settle(&self, index: &mut Index, is_checked: impl Fn(&[u8]) -> bool) -> Result<()> {
        let (top, settled) = (&self.layout.top, &*index);
        let recent: Vec<_> = settled.recent().filter(|at| !is_checked(settled.path(*at))).collect();
        let doubtful = self.map(&recent, recent.len() / 8, |_, &at| {
            let metadata = fs::symlink_metadata(confined::join(top, settled.path(at))).ok();
            Ok(metadata
                .filter(|found| !found.is_dir() && !settled.is_fresh(at, found) && !settled.has_other_size(at, found))
                .map(|found| (at, Box::new(found))))
        })?;
        let files: Vec<_> = (doubtful.iter().flatten())
            .map(|(at, metadata)| FileOnDisk { path: settled.path(*at), metadata, known: Some(settled.entry(*at)) })
            .collect();
        // If they cannot be read here, git will read them when it next looks.
        let actual = self.entries_for(settled, &files, Blobs::OnlyHash).unwrap_or_default();
        let update = |(position, file): (usize, &FileOnDisk<'_>)| Update {
            path: file.path.to_vec(),
            entry: file.known,
            stamp: (actual.get(position) == file.known.as_ref()).then(|| Stamp::of(file.metadata)),
        };
        let updates: Vec<_> = files.iter().enumerate().map(update).collect();
        index.apply(updates);
        Ok(())
    }
}
