//! Reading files as git would store them.

use std::fs::{self, Metadata};

use super::{
    Attempt, Native,
    attributes::{self, Attributes},
    decline,
    eol::Endings,
    index::{Index, Update},
    objects::id_of,
};
use crate::{
    error::{IoContext, Result, fail},
    fs::{
        RepoPath,
        confined::{self, Kind},
        stamp::Stamp,
    },
    git::{ignore, model::*},
};

pub struct FileOnDisk<'a> {
    pub path: &'a RepoPath,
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
    pub(super) fn entries_for(&self, index: &Index, files: &[FileOnDisk<'_>], blobs: Blobs) -> Attempt<Vec<Entry>> {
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
            let Some(kind) = Kind::of(file.metadata) else { decline!("the special file {}", file.path) };
            self.allow_size(file.path, file.metadata.len())?;
            let endings =
                if kind == Kind::Symlink { Endings::UNTOUCHED } else { attributes.of_regular_file(file.path)? };
            jobs.push((file, kind, endings));
        }
        let ignores_ctime =
            self.config.is_false("core.trustctime") || self.config.get("core.checkstat") == Some("minimal");
        Ok(self.map(&jobs, jobs.len(), |objects, &(file, kind, endings)| {
            let full = file.path.under(top);
            let Some(content) = confined::read(&full, kind).unless_missing("read", &full)? else {
                fail!(FileChanged, "{} vanished while it was being read. Try again", full.display());
            };
            let mode = index.mode_for(kind, file.known.map(|known| known.mode));
            let known_blob = file.known.filter(|known| known.mode != Mode::Submodule);
            // Git would not read such a file, and so would not convert its line endings by rules that came later.
            if let Some(known) = known_blob
                && ignores_ctime
                && index.has_same_mtime(file.path, file.metadata)
                && id_of(ObjectKind::Blob, &content) == known.id
            {
                return Ok(Entry { mode, id: known.id });
            }
            let content =
                endings.to_repository(content, || known_blob.map(|known| objects.blob(known.id)).transpose())?;
            let mut id = id_of(ObjectKind::Blob, &content);
            if blobs == Blobs::Store && file.known.is_none_or(|known| known.id != id) {
                id = objects.write(ObjectKind::Blob, &content)?;
            }
            Ok(Entry { mode, id })
        })?)
    }

    pub(super) fn indexed_attributes(&self, index: &Index, folder: &RepoPath) -> Result<Option<Vec<u8>>> {
        let entry = index.find(&folder.join(attributes::FILE)).map(|at| index.entry(at));
        // Git skips a byte order mark only in a file on disk. After a blank line, so does our parser.
        let read = |entry: Entry| Ok([&b"\n"[..], &self.objects.blob(entry.id)?].concat());
        entry.filter(|entry| entry.mode.is_regular_file()).map(read).transpose()
    }

    /// Makes the index safe to write again: each recent entry is checked against its file, and loses its `stat` data
    /// unless it matches. `is_checked` names the paths that the caller has just looked at.
    pub(super) fn settle(&self, index: &mut Index, is_checked: impl Fn(&RepoPath) -> bool) -> Result<()> {
        let (top, settled) = (&self.layout.top, &*index);
        let recent: Vec<_> = settled.recent().filter(|at| !is_checked(settled.path(*at))).collect();
        let doubtful = self.map(&recent, recent.len() / 8, |_, &at| {
            let metadata = fs::symlink_metadata(settled.path(at).under(top)).ok();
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
            path: file.path.to_owned(),
            entry: file.known,
            stamp: (actual.get(position) == file.known.as_ref()).then(|| Stamp::of(file.metadata)),
        };
        let updates: Vec<_> = files.iter().enumerate().map(update).collect();
        index.apply(updates);
        Ok(())
    }
}
