//! What a checkout would write for some blobs. Working that out changes no file of the working tree.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use super::{
    attributes::{Attributes, Conversion},
    eol::Endings,
};
use crate::{
    call::Call,
    error::{IoContext, Result},
    fs::{RepoPath, RepoPathBuf, apply::Sink, body::Body, confined::Kind},
    git::{
        Drafts, HashKind, Repository,
        model::*,
        native::{Attempt, Native, allow::Topic, windows},
        objects::Objects,
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Convert {
    /// With line endings and filters, by the attributes that are on disk.
    AsCheckout,
    /// Byte for byte.
    Verbatim,
}

/// One file's bytes, or a link's target.
pub struct Content {
    pub kind: Kind,
    origin: Origin,
}

enum Origin {
    Blob(Id, Endings),
    /// Git has written it among the [`Drafts`].
    File(PathBuf),
}

impl Content {
    pub(in crate::git) fn in_file(file: PathBuf, kind: Kind) -> Self {
        Self { kind, origin: Origin::File(file) }
    }
}

/// Reads contents, for one thread.
pub enum ContentReader<'a> {
    Shared(&'a Objects),
    Own(Box<Objects>),
}

impl ContentReader<'_> {
    pub fn new(common_dir: &Path, hash_kind: HashKind) -> Self {
        Self::Own(Box::new(Objects::new(common_dir, hash_kind)))
    }

    pub fn read(&self, content: &Content, sink: Sink) -> Result<()> {
        let objects = match self {
            Self::Shared(objects) => *objects,
            Self::Own(objects) => objects,
        };
        match &content.origin {
            Origin::Blob(id, endings) => endings.check_out(objects.open_blob(*id)?, sink),
            Origin::File(file) => Body::open(file, content.kind).cannot("read", file)?.read(&Call::default(), sink),
        }
    }
}

impl Repository {
    /// The paths to which the attributes on disk give a filter.
    pub fn filtered_among(&self, paths: &[&RepoPath]) -> Result<HashSet<RepoPathBuf>> {
        if paths.is_empty() || !self.config()?.has_filters() {
            return Ok(HashSet::new());
        }
        self.with_attribute("filter", paths)
    }

    /// For the thread that has this value.
    pub fn content_reader(&self) -> Result<ContentReader<'_>> {
        Ok(match self.native() {
            Ok(native) => ContentReader::Shared(&native.objects),
            Err(_) => ContentReader::new(&self.layout.common_dir, self.config()?.hash_kind()),
        })
    }
}

impl Native {
    pub fn with_attribute(&self, name: &str, paths: &[&RepoPath]) -> Attempt<HashSet<RepoPathBuf>> {
        let (attributes, mut found) = (Attributes::on_disk(self)?, HashSet::new());
        for &path in paths {
            found.extend(attributes.of(path)?.get(name).value().map(|_| path.to_owned()));
        }
        Ok(found)
    }

    pub fn convert(&self, files: &[Change], how: Convert) -> Attempt<Vec<Content>> {
        self.allow(&[Topic::Files])?;
        self.allow_reading(files)?;
        windows::allow_checking_out(&self.config, files)?;
        let attributes = Attributes::on_disk(self)?;
        let folder = Drafts::of(&self.layout).converted;
        let mut filtered = Vec::new();
        let mut contents = Vec::with_capacity(files.len());
        for (file, entry, kind) in blobs(files) {
            let kind = self.config.kind_on_disk(kind);
            let conversion =
                if how == Convert::Verbatim { Conversion::NONE } else { attributes.conversion(&file.path, entry)? };
            contents.push(match conversion {
                Conversion::Endings(endings) => Content { kind, origin: Origin::Blob(entry.id, endings) },
                Conversion::ByGit(_) => {
                    filtered.push(file.clone());
                    Content::in_file(file.path.under(&folder), kind)
                }
            });
        }
        self.smudge(&filtered, &folder)?;
        Ok(contents)
    }
}

/// The changes that bring a file or a link.
pub fn blobs(changes: &[Change]) -> impl Iterator<Item = (&Change, Entry, Kind)> {
    changes.iter().filter_map(|change| match change.new? {
        entry @ Entry { mode: Mode::Blob(kind), .. } => Some((change, entry, kind)),
        _ => None,
    })
}
