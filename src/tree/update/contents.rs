//! Where the applier gets an update's files from, and where it leaves the old ones.

use std::{
    fs::{self, Metadata},
    path::{Path, PathBuf},
};

use super::{
    backups::Backups,
    plan::{FileChange, FileSource, Update},
};
use crate::{
    call::Call,
    error::{IoContext, Result, error},
    fs::{
        RepoPath,
        apply::{self, Permissions, Sink, Source},
        body::Body,
        confined::Kind,
        special,
        stamp::Stamp,
    },
    git::{Change, Content, ContentReader, Convert, HashKind, Layout, Repository},
};

pub enum Version {
    New { content: Content, permissions: Permissions },
    Backup(PathBuf),
}

pub struct Contents<'a> {
    pub layout: &'a Layout,
    pub hash_kind: HashKind,
    pub update: &'a Update,
    /// Without these, a file that has been replaced stays so.
    pub backups: Option<&'a Backups>,
}

impl Contents<'_> {
    /// Has the files converted, by the attributes that are on disk now.
    pub fn prepare(&self, tree: &Repository, files: &[&FileChange]) -> Result<Vec<apply::Change<Version>>> {
        let convert = |how, is_meant: fn(&FileSource) -> bool| {
            let meant = files.iter().filter(|file| is_meant(&file.source) && file.is_written());
            let blobs: Vec<_> = meant.map(|file| Change { path: file.path.clone(), old: None, new: file.to }).collect();
            if blobs.is_empty() { Ok(Vec::new()) } else { tree.convert(&blobs, how) }.map(Vec::into_iter)
        };
        let mut checked_out = convert(Convert::AsCheckout, |source| matches!(source, FileSource::Checkout))?;
        let mut verbatim = convert(Convert::Verbatim, |source| matches!(source, FileSource::Verbatim { .. }))?;

        let change = |FileChange { path, to, source }: &FileChange| {
            let new = |content: Option<Content>, is_private| {
                let content = content.ok_or_else(|| error!(Internal, "{path} was not converted"))?;
                let permissions = match (is_private, content.kind) {
                    (true, Kind::Executable) => Permissions::Exactly(0o700),
                    (true, _) => Permissions::Exactly(0o600),
                    _ if self.update.edited.contains(path) => Permissions::OfReplacedFile,
                    _ => Permissions::OfNewFile,
                };
                Result::Ok(Version::New { content, permissions })
            };
            let to = match source {
                _ if !to.is_some_and(|entry| entry.is_blob()) => None,
                FileSource::Checkout => Some(new(checked_out.next(), false)?),
                FileSource::Verbatim { is_private } => Some(new(verbatim.next(), *is_private)?),
                FileSource::Backup(file) => Some(Version::Backup(file.clone())),
            };
            let from = self.backups.map(|backups| Version::Backup(backups.place_of(path)));
            Ok(apply::Change { path: path.clone(), from, to })
        };
        files.iter().copied().map(change).collect()
    }
}

fn describe_backup(file: &Path) -> Option<(Kind, Permissions)> {
    let found = fs::symlink_metadata(file).ok()?;
    Some((Kind::of(&found)?, Permissions::Exactly(special::mode(&found))))
}

impl<'a> Source for Contents<'a> {
    type Version = Version;
    type Worker = ContentReader<'a>;

    fn worker(&self) -> Self::Worker {
        ContentReader::new(&self.layout.common_dir, self.hash_kind)
    }

    /// A file that has gone since the plan is no loss.
    fn is_unchanged(
        &self,
        _: &Self::Worker,
        change: &apply::Change<Version>,
        found: Option<&Metadata>,
    ) -> Result<bool> {
        let is_as_planned = |found: &Metadata| {
            let (now, planned) = (Stamp::of(found), self.update.stamps.get(&change.path));
            // Keeping a file gives it another link, and so does keeping one that shares its inode.
            let is_linked = special::shared_identity(&change.path.under(&self.layout.top), found).is_some();
            planned.is_some_and(|planned| *planned == now || is_linked && planned.is_same_but_for_links(&now))
        };
        Ok(found.is_none_or(is_as_planned))
    }

    fn describe(&self, version: &Version) -> (Kind, Permissions) {
        match version {
            Version::New { content, permissions } => (content.kind, *permissions),
            // Reading it will say why it is not there.
            Version::Backup(file) => describe_backup(file).unwrap_or((Kind::File, Permissions::OfNewFile)),
        }
    }

    fn read(&self, reader: &Self::Worker, _: &RepoPath, version: &Version, sink: Sink) -> Result<()> {
        match version {
            Version::New { content, .. } => reader.read(content, sink),
            Version::Backup(file) => {
                Body::open(file, self.describe(version).0).cannot("read", file)?.read(&Call::default(), sink)
            }
        }
    }

    fn back_up(&self, path: &RepoPath) -> Result<()> {
        self.backups.map_or(Ok(()), |backups| backups.add(&self.layout.top, path))
    }

    fn original(&self, _: &RepoPath, version: &Version) -> Option<PathBuf> {
        if let Version::Backup(file) = version { Some(file.clone()) } else { None }
    }
}
