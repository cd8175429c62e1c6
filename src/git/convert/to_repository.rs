//! Reading files as git would store them.

use std::{
    fs::{self, Metadata},
    path::Path,
};

use super::{
    attributes::{Attributes, Conversion},
    eol::Endings,
};
use crate::{
    call::Call,
    error::{IoContext, Result, fail},
    fs::{
        RepoPath, RepoPathBuf,
        body::Body,
        confined::{self, Kind},
        stamp::Stamp,
    },
    git::{
        ignore,
        index::{EntryUpdate, Index},
        model::*,
        names::{ATTRIBUTES, ATTRIBUTES_NAME},
        native::{Attempt, Native, decline},
        objects::{
            Objects,
            hash::{ObjectHasher, id_of},
            tree,
        },
    },
};

pub struct FileOnDisk<'a> {
    pub path: &'a RepoPath,
    pub metadata: &'a Metadata,
    /// What git has for this path, if anything.
    pub known: Option<Entry>,
}

impl FileOnDisk<'_> {
    fn known_blob(&self) -> Option<Id> {
        self.known.filter(|known| known.mode != Mode::Submodule).map(|known| known.id)
    }

    /// Unless it is binary, which is all that is asked of it.
    pub fn known_text(&self, objects: &Objects) -> Result<Option<Vec<u8>>> {
        self.known_blob().map_or(Ok(None), |id| objects.text(id))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blobs {
    Store,
    OnlyHash,
}

impl Native {
    /// The entry that `git add` would make for each file.
    pub fn entries_for(&self, index: &Index, files: &[FileOnDisk<'_>], blobs: Blobs) -> Attempt<Vec<Entry>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let top = &self.layout.top;
        let attributes = Attributes::new(self, |folder| match ignore::read_rule_file(top, folder, ATTRIBUTES_NAME)? {
            None => self.indexed_attributes(index, folder),
            on_disk => Ok(on_disk),
        })?;
        let (mut entries, mut own, mut filtered) = (Vec::with_capacity(files.len()), Vec::new(), Vec::new());
        for (at, file) in files.iter().enumerate() {
            let known = file.known.map(|known| known.mode);
            let kind = match Kind::of(file.metadata) {
                Some(kind) => kind,
                None if file.metadata.is_dir() && known == Some(Mode::Submodule) => {
                    entries.push(self.pointer_to(file.path)?);
                    continue;
                }
                None => decline!("the special file {}", file.path),
            };
            entries.push(Entry { mode: index.mode_for(kind, known), id: self.objects.hash_kind().null() });
            match if kind == Kind::Symlink { Conversion::NONE } else { attributes.of_regular_file(file.path)? } {
                Conversion::Endings(endings) => own.push((at, kind, endings)),
                Conversion::ByGit(endings) => filtered.push((at, (file, endings))),
            }
        }
        let (places, filtered): (Vec<_>, Vec<_>) = filtered.into_iter().unzip();
        let by_git = places.into_iter().zip(self.clean(&attributes, &filtered, blobs)?);
        let reader = Reader { call: &self.call, top, blobs };
        let ignores_ctime =
            self.config.is_false("core.trustctime") || self.config.get("core.checkstat") == Some("minimal");
        let read = self.map(&own, own.len(), |objects, &(at, kind, endings)| {
            let file = &files[at];
            let is_trusted = ignores_ctime && index.has_same_mtime(file.path, file.metadata);
            Ok((at, reader.blob_of(objects, file, kind, endings, is_trusted)?))
        })?;
        read.into_iter().chain(by_git).for_each(|(at, id)| entries[at].id = id);
        Ok(entries)
    }

    pub fn tree_with_files(&self, base: Id, paths: &[RepoPathBuf]) -> Attempt<Id> {
        let mut found = Vec::new();
        for path in paths {
            let metadata = confined::inspect(&self.layout.top, path)?.filter(|found| !found.is_dir());
            found.push((path, metadata, self.entry_at(base, path)?.filter(Entry::is_blob)));
        }
        let files: Vec<_> = (found.iter())
            .filter_map(|(path, metadata, known)| {
                Some(FileOnDisk { path, metadata: metadata.as_ref()?, known: *known })
            })
            .collect();
        let mut stored = self.with_index(|index| self.entries_for(index, &files, Blobs::Store))?.into_iter();
        let changes = found.iter().map(|(path, metadata, known)| {
            let new = metadata.as_ref().and_then(|_| stored.next());
            Change { path: (*path).clone(), old: *known, new }
        });
        Ok(tree::patched(&self.objects, base, &changes.filter(|change| change.old != change.new).collect::<Vec<_>>())?)
    }

    pub fn indexed_attributes(&self, index: &Index, folder: &RepoPath) -> Result<Option<Vec<u8>>> {
        let entry = index.find(&folder.join(ATTRIBUTES)).map(|at| index.entry(at));
        // Git skips a byte order mark only in a file on disk. After a blank line, so does our parser.
        let read = |entry: Entry| Ok([&b"\n"[..], &self.objects.blob(entry.id)?].concat());
        entry.filter(|entry| entry.mode.is_regular_file()).map(read).transpose()
    }

    /// Makes the index safe to write again: each recent entry is checked against its file, and loses its `stat` data
    /// unless it matches. `is_checked` names the paths that the caller has just looked at.
    pub fn settle(&self, index: &mut Index, is_checked: impl Fn(&RepoPath) -> bool) -> Result<()> {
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
        let update = |(position, file): (usize, &FileOnDisk<'_>)| EntryUpdate {
            path: file.path.to_owned(),
            entry: file.known,
            stamp: (actual.get(position) == file.known.as_ref()).then(|| Stamp::of(file.metadata)),
        };
        let updates: Vec<_> = files.iter().enumerate().map(update).collect();
        index.apply(updates);
        Ok(())
    }
}

struct Reader<'a> {
    call: &'a Call,
    top: &'a Path,
    blobs: Blobs,
}

impl Reader<'_> {
    /// `is_trusted` says that git would not read the file, and so would not convert it by rules that came later.
    fn blob_of(
        &self,
        objects: &Objects,
        file: &FileOnDisk<'_>,
        kind: Kind,
        endings: Endings,
        is_trusted: bool,
    ) -> Result<Id> {
        let full = file.path.under(self.top);
        let Some(body) = Body::open(&full, kind).unless_missing("read", &full)? else {
            fail!(FileChanged, "{} vanished while it was being read. Try again", full.display());
        };
        let mut hasher = ObjectHasher::new(objects.hash_kind(), ObjectKind::Blob, body.size);
        let mut has_cr = false;
        body.read(self.call, &mut |piece| {
            has_cr = has_cr || memchr::memchr(b'\r', piece).is_some();
            hasher.update(piece);
            Ok(())
        })?;
        let as_it_is = hasher.finish();
        let is_new = |id: Id| self.blobs == Blobs::Store && file.known_blob() != Some(id);
        let is_whole = body.start.len() as u64 == body.size;
        if !has_cr || !endings.may_apply_to(&body.start) || is_trusted && file.known_blob() == Some(as_it_is) {
            return match is_new(as_it_is) {
                false => Ok(as_it_is),
                true => objects.write_large(self.call, &body),
            };
        }
        let content =
            if is_whole { body.start.into_owned() } else { confined::read(&full, kind).cannot("read", &full)? };
        let content = endings.to_repository(content, || file.known_text(objects))?;
        let id = id_of(objects.hash_kind(), ObjectKind::Blob, &content);
        if is_new(id) { objects.write(ObjectKind::Blob, &content) } else { Ok(id) }
    }
}
