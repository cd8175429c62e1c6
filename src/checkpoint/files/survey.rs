//! Walking the workspace: which files count, and what each holds.

use std::{
    fs::{self, Metadata},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use rayon::prelude::*;

use super::{
    Effect,
    capture::{Bytes, Manifest},
    objects::{self, Id, ObjectKind, Objects},
    scope::{self, Scope},
    stamps::{self, Key, Known, Stamps},
    tree::{self, Content, Extent, Node},
};
use crate::{
    error::{Error, IoContext, Result},
    fs::{
        confined::{self, Kind},
        stamp::Stamp,
    },
    git::ignore::{self, Rules},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Capture,
    Restore(Effect),
}

impl Purpose {
    fn stores(self) -> bool {
        self != Self::Restore(Effect::DryRun)
    }
}

/// The workspace as it is now. Paths are relative to it.
pub struct Survey {
    pub tree: Id,
    pub manifest: Manifest,
    /// Empty for a plain capture, which needs only the tree.
    pub files: Vec<(Vec<u8>, Content)>,
    /// Staging files of a restore that was killed.
    pub leftovers: Vec<Vec<u8>>,
}

impl Survey {
    /// Unless it is for a dry run, all that it finds is in the store afterwards.
    pub fn take(scope: &Scope, objects: &Objects, purpose: Purpose) -> Result<Self> {
        let walk = Walk { scope, objects, purpose, stamps: Stamps::load(objects), started: SystemTime::now() };
        let prefix = &scope.rule_files.prefix.0;
        let rules = scope.rule_files.judge().rules_above(&confined::child(prefix, ignore::FILE_NAME.as_bytes()));
        let listing = list(&scope.workspace, prefix).cannot("list", &scope.workspace)?;
        let (tree, found) = walk.folder(prefix, listing, rules.as_ref(), 0)?;
        if purpose.stores() {
            walk.stamps.replace(&found.stamp_sections);
        }
        let mut ignore = scope.rule_files.clone();
        ignore.folders.extend(found.rule_files);
        let skipped = found.skipped.into_iter().collect();
        let manifest = Manifest { max_file_bytes: scope.max_file_bytes, skipped, ignore, absent: Default::default() };
        Ok(Self { tree, manifest, files: found.files, leftovers: found.leftovers })
    }
}

/// What lies in one folder and below.
#[derive(Default)]
struct Found {
    files: Vec<(Vec<u8>, Content)>,
    stamp_sections: Vec<Vec<u8>>,
    skipped: Vec<Bytes>,
    rule_files: Vec<(Bytes, Bytes)>,
    leftovers: Vec<Vec<u8>>,
    extent: Extent,
}

impl Found {
    fn add(&mut self, path: Vec<u8>, outcome: Outcome, purpose: Purpose) -> Result<()> {
        match outcome {
            Outcome::Omitted => {}
            Outcome::Skipped => self.skipped.push(Bytes(path)),
            Outcome::Leftover => self.leftovers.push(path),
            Outcome::File(content, _) => {
                self.extent.add(confined::name(&path), None)?;
                self.files.extend((purpose != Purpose::Capture).then_some((path, content)));
            }
            Outcome::Folder(_, inside) => {
                self.extent.add(confined::name(&path), Some(inside.extent))?;
                self.files.extend(inside.files);
                self.stamp_sections.extend(inside.stamp_sections);
                self.skipped.extend(inside.skipped);
                self.rule_files.extend(inside.rule_files);
                self.leftovers.extend(inside.leftovers);
            }
        }
        Ok(())
    }
}

enum Outcome {
    Omitted,
    Skipped,
    Leftover,
    /// With its key, if its stamp can vouch for it next time.
    File(Content, Option<Key>),
    Folder(Id, Box<Found>),
}

/// Each entry's path and what `lstat` says of it. The folder is closed before any below it is opened.
type Listing = Vec<(Vec<u8>, io::Result<Metadata>)>;

fn list(full: &Path, path: &[u8]) -> io::Result<Listing> {
    let describe =
        |entry: fs::DirEntry| (confined::child(path, entry.file_name().as_encoded_bytes()), entry.metadata());
    fs::read_dir(full)?.map(|entry| entry.map(describe)).collect()
}

/// Its paths are relative to the repository's top, as ignore rules need them. No `rules` means an ignored folder.
struct Walk<'a> {
    scope: &'a Scope,
    objects: &'a Objects,
    purpose: Purpose,
    stamps: Stamps<'a>,
    started: SystemTime,
}

impl Walk<'_> {
    fn folder(&self, path: &[u8], listing: Listing, rules: Option<&Rules>, depth: usize) -> Result<(Id, Found)> {
        let known = self.stamps.of(self.scope.local(path));
        let visit = |(path, metadata): &(Vec<u8>, io::Result<Metadata>)| match metadata {
            Ok(metadata) => self.entry(path, metadata, rules, known, depth),
            Err(cause) => self.unreadable(path, cause),
        };
        let mut outcomes = Vec::new();
        listing.par_iter().map(visit).collect_into_vec(&mut outcomes);
        let outcomes: Vec<_> = outcomes.into_iter().collect::<Result<_>>()?;

        let nodes = listing.iter().zip(&outcomes).filter_map(|((path, _), outcome)| match outcome {
            Outcome::File(content, _) => Some((confined::name(path), Node::File(*content))),
            Outcome::Folder(id, _) => Some((confined::name(path), Node::Folder(*id))),
            _ => None,
        });
        let tree = tree::encode(nodes.collect());
        let id = objects::id_of(ObjectKind::Tree, &tree);
        if self.purpose.stores() && self.stamps.if_still_stored(known.tree())? != Some(id) {
            self.objects.put(&id, ObjectKind::Tree, &tree)?;
        }

        let mut vouched = Vec::with_capacity(outcomes.len());
        vouched.extend(outcomes.iter().filter_map(|outcome| match outcome {
            Outcome::File(content, key) => key.map(|key| (key, content.id)),
            _ => None,
        }));
        let mut found = Found::default();
        found.stamp_sections.push(stamps::section(self.scope.local(path), id, vouched));
        for ((mut path, _), outcome) in listing.into_iter().zip(outcomes) {
            path.drain(..path.len() - self.scope.local(&path).len());
            found.add(path, outcome, self.purpose)?;
        }
        Ok((id, found))
    }

    fn entry(
        &self,
        path: &[u8],
        metadata: &Metadata,
        rules: Option<&Rules>,
        known: Known,
        depth: usize,
    ) -> Result<Outcome> {
        let (name, is_folder) = (confined::name(path), metadata.is_dir());
        if tree::is_reserved(name) {
            let is_leftover = name == tree::STAGING_NAME.as_bytes() && !is_folder;
            return Ok(if is_leftover { Outcome::Leftover } else { Outcome::Omitted });
        }
        let rules = rules.filter(|rules| !rules.excludes(path, is_folder));
        if rules.is_none() && !self.scope.wants(path, is_folder)? {
            return Ok(Outcome::Omitted);
        }
        match Kind::of(metadata) {
            _ if !tree::is_safe(name) => Ok(Outcome::Skipped),
            Some(kind) => self.file(path, kind, metadata, known),
            None if is_folder && depth < tree::MOST_DEPTH => self.subfolder(path, rules, depth + 1),
            None => Ok(Outcome::Skipped),
        }
    }

    fn subfolder(&self, path: &[u8], rules: Option<&Rules>, depth: usize) -> Result<Outcome> {
        let listing = match list(&self.full(path), path) {
            Ok(listing) => listing,
            Err(cause) => return self.unreadable(path, &cause),
        };
        let holds = |wanted: &str| listing.iter().any(|(path, _)| confined::name(path) == wanted.as_bytes());
        if holds(".git") {
            return Ok(Outcome::Skipped);
        }
        let has_rules = rules.is_some() && holds(ignore::FILE_NAME);
        let text = has_rules.then(|| scope::read_rules(&self.scope.workspace, self.scope.local(path))).flatten();
        let extended = rules.zip(text.as_ref()).map(|(rules, text)| rules.with(path, &text.0));
        let (id, mut found) = self.folder(path, listing, extended.as_ref().or(rules), depth)?;
        found.rule_files.extend(text.map(|text| (Bytes(path.to_vec()), text)));
        Ok(Outcome::Folder(id, Box::new(found)))
    }

    fn file(&self, path: &[u8], kind: Kind, metadata: &Metadata, known: Known) -> Result<Outcome> {
        let is_too_large = |size: u64| kind != Kind::Symlink && size > self.scope.max_file_bytes;
        if is_too_large(metadata.len()) {
            return Ok(Outcome::Skipped);
        }
        let stamp = Stamp::of(metadata);
        let key = stamps::file_key(path, &stamp);
        let id = match self.stamps.if_still_stored(known.file(key))? {
            Some(id) => id,
            None => match confined::read(&self.full(path), kind) {
                Ok(bytes) if is_too_large(bytes.len() as u64) => return Ok(Outcome::Skipped),
                Ok(bytes) => self.store(&bytes)?,
                Err(cause) => return self.unreadable(path, &cause),
            },
        };
        Ok(Outcome::File(Content { kind, id }, stamp.is_settled(self.started).then_some(key)))
    }

    fn store(&self, bytes: &[u8]) -> Result<Id> {
        let id = objects::id_of(ObjectKind::Blob, bytes);
        if self.purpose.stores() {
            self.objects.put(&id, ObjectKind::Blob, bytes)?;
        }
        Ok(id)
    }

    /// A fault of the entry's own skips it. Any other, such as too many open files, fails the call.
    fn unreadable(&self, path: &[u8], cause: &io::Error) -> Result<Outcome> {
        use io::ErrorKind::*;
        let full = self.full(path);
        match cause.kind() {
            NotFound => Ok(Outcome::Omitted),
            PermissionDenied | InvalidFilename => Ok(Outcome::Skipped),
            // It has become another kind of thing since it was listed.
            IsADirectory | NotADirectory | InvalidInput => Ok(Outcome::Skipped),
            _ if full.is_symlink() => Ok(Outcome::Skipped),
            _ => Err(Error::io("read", &full, io::Error::new(cause.kind(), cause.to_string()))),
        }
    }

    fn full(&self, path: &[u8]) -> PathBuf {
        confined::join(&self.scope.workspace, self.scope.local(path))
    }
}
