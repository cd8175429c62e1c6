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
    ignored::RuleFiles,
    objects::{self, Id, ObjectKind, Objects},
    stamps::{self, Record, Stamps},
    tree::{self, Content, Entry, Extent, Node},
};
use crate::{
    checkpoint::Folder,
    environment::Environment,
    error::{Error, IoContext, Result},
    fs::{
        confined::{self, Kind},
        platform,
        stamp::Stamp,
    },
    git::{
        self,
        ignore::{self, Rules},
    },
};

/// What to take in.
pub struct Scope {
    workspace: PathBuf,
    max_file_bytes: u64,
    /// The rules from outside the workspace, and its own `.gitignore`.
    rule_files: RuleFiles,
    /// Taken in even if ignored. Sorted, and relative to the repository's top.
    wanted: Vec<Vec<u8>>,
}

impl Scope {
    pub fn of(folder: &Folder, max_file_bytes: u64, environment: &Environment) -> Result<Self> {
        let workspace = folder.workspace().to_owned();
        let (top, mut rule_files, wanted) = match git::describe_workspace(&workspace, environment)? {
            Some(git::Workspace { top, prefix, tracked, ignore_texts }) => {
                let repository = ignore_texts.into_iter().map(Bytes).collect();
                (top, RuleFiles { prefix: Bytes(prefix), repository, ..RuleFiles::default() }, tracked)
            }
            None => (workspace.clone(), RuleFiles::default(), Vec::new()),
        };
        let prefix = &rule_files.prefix.0[..];
        for above in [b"", prefix].into_iter().chain(confined::parents(prefix)) {
            rule_files.folders.extend(read_rules(&top, above).map(|text| (Bytes(above.to_vec()), text)));
        }
        Ok(Self { workspace, max_file_bytes, rule_files, wanted })
    }

    /// Takes in these files of the workspace too, even if they are ignored.
    pub fn including<'a>(mut self, paths: impl Iterator<Item = &'a Vec<u8>>) -> Self {
        self.wanted.extend(paths.map(|path| confined::child(&self.rule_files.prefix.0, path)));
        self.wanted.sort();
        self
    }

    fn wants(&self, path: &[u8], is_folder: bool) -> bool {
        let start = [path, if is_folder { b"/" } else { b"" }].concat();
        let next = self.wanted.get(self.wanted.partition_point(|wanted| *wanted < start));
        next.is_some_and(|next| if is_folder { next.starts_with(&start) } else { *next == start })
    }

    /// From relative to the top to relative to the workspace.
    fn local<'a>(&self, path: &'a [u8]) -> &'a [u8] {
        let prefix = self.rule_files.prefix.0.len();
        path.get(prefix + usize::from(prefix > 0)..).unwrap_or_default()
    }
}

/// Like git, we go on without the rules of a file that cannot be read.
fn read_rules(root: &Path, folder: &[u8]) -> Option<Bytes> {
    ignore::read_rule_file(root, folder, ignore::FILE_NAME).ok().flatten().map(Bytes)
}

/// The workspace as it is now. Paths are relative to it.
pub struct Survey {
    pub tree: Id,
    pub manifest: Manifest,
    pub files: Vec<(Vec<u8>, Content)>,
    /// Staging files of a restore that was killed.
    pub leftovers: Vec<Vec<u8>>,
}

impl Survey {
    /// With [`Effect::Change`], all that it finds is in the store afterwards.
    pub fn take(scope: &Scope, objects: &Objects, effect: Effect) -> Result<Self> {
        let walk = Walk { scope, objects, effect, stamps: Stamps::load(objects), started: SystemTime::now() };
        let prefix = &scope.rule_files.prefix.0;
        let rules = scope.rule_files.judge().rules_above(&confined::child(prefix, ignore::FILE_NAME.as_bytes()));
        let listing = list(&scope.workspace).cannot("list", &scope.workspace)?;
        let (tree, found) = walk.folder(prefix, listing, rules.as_ref(), 0)?;
        if effect == Effect::Change {
            walk.stamps.replace(objects, found.records);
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
    records: Vec<Record>,
    skipped: Vec<Bytes>,
    rule_files: Vec<(Bytes, Bytes)>,
    leftovers: Vec<Vec<u8>>,
    extent: Extent,
    /// Whether a file had to be read. If none had, the last capture stored these trees.
    has_news: bool,
}

enum Outcome {
    Omitted,
    Skipped,
    Leftover,
    File { content: Content, record: Option<Record>, was_read: bool },
    Folder(Id, Box<Found>),
}

type Listing = Vec<(Vec<u8>, io::Result<Metadata>)>;

fn list(folder: &Path) -> io::Result<Listing> {
    let describe =
        |entry: fs::DirEntry| (platform::to_bytes(entry.file_name().as_ref()).into_owned(), entry.metadata());
    fs::read_dir(folder)?.map(|entry| entry.map(describe)).collect()
}

/// Its paths are relative to the repository's top, as ignore rules need them. No `rules` means an ignored folder.
struct Walk<'a> {
    scope: &'a Scope,
    objects: &'a Objects,
    effect: Effect,
    stamps: Stamps,
    started: SystemTime,
}

impl Walk<'_> {
    fn folder(&self, path: &[u8], listing: Listing, rules: Option<&Rules>, depth: usize) -> Result<(Id, Found)> {
        let visit = |(name, metadata): (Vec<u8>, io::Result<Metadata>)| {
            let path = confined::child(path, &name);
            let outcome = match metadata {
                Ok(metadata) => self.entry(&path, &name, &metadata, rules, depth)?,
                Err(cause) => self.unreadable(&path, &cause)?,
            };
            Ok((name, path, outcome))
        };
        let outcomes: Vec<_> = listing.into_par_iter().map(visit).collect::<Result<_>>()?;

        let (mut found, mut entries) = (Found::default(), Vec::<Entry>::with_capacity(outcomes.len()));
        for (name, mut path, outcome) in outcomes {
            path.drain(..path.len() - self.scope.local(&path).len());
            match outcome {
                Outcome::Omitted => {}
                Outcome::Skipped => found.skipped.push(Bytes(path)),
                Outcome::Leftover => found.leftovers.push(path),
                Outcome::File { content, record, was_read } => {
                    found.extent.add(&name, None)?;
                    found.files.push((path, content));
                    found.records.extend(record);
                    found.has_news |= was_read;
                    entries.push((name, Node::File(content)));
                }
                Outcome::Folder(id, inside) => {
                    found.extent.add(&name, Some(inside.extent))?;
                    found.files.extend(inside.files);
                    found.records.extend(inside.records);
                    found.skipped.extend(inside.skipped);
                    found.rule_files.extend(inside.rule_files);
                    found.leftovers.extend(inside.leftovers);
                    found.has_news |= inside.has_news;
                    entries.push((name, Node::Folder(id)));
                }
            }
        }
        let is_empty = entries.is_empty();
        let tree = tree::encode(entries);
        let id = objects::id_of(ObjectKind::Tree, &tree);
        if self.effect == Effect::Change && (found.has_news || is_empty || !self.objects.has(&id)) {
            self.objects.put(&id, ObjectKind::Tree, &tree)?;
        }
        Ok((id, found))
    }

    fn entry(
        &self,
        path: &[u8],
        name: &[u8],
        metadata: &Metadata,
        rules: Option<&Rules>,
        depth: usize,
    ) -> Result<Outcome> {
        let is_folder = metadata.is_dir();
        if tree::is_reserved(name) {
            let is_leftover = name == tree::STAGING_NAME.as_bytes() && !is_folder;
            return Ok(if is_leftover { Outcome::Leftover } else { Outcome::Omitted });
        }
        let rules = rules.filter(|rules| !rules.excludes(path, is_folder));
        if rules.is_none() && !self.scope.wants(path, is_folder) {
            return Ok(Outcome::Omitted);
        }
        match Kind::of(metadata) {
            _ if !tree::is_safe(name) => Ok(Outcome::Skipped),
            Some(kind) => self.file(path, kind, metadata),
            None if is_folder && depth < tree::MOST_DEPTH => self.subfolder(path, rules, depth + 1),
            None => Ok(Outcome::Skipped),
        }
    }

    fn subfolder(&self, path: &[u8], rules: Option<&Rules>, depth: usize) -> Result<Outcome> {
        let listing = match list(&self.full(path)) {
            Ok(listing) => listing,
            Err(cause) => return self.unreadable(path, &cause),
        };
        let holds = |wanted: &str| listing.iter().any(|(name, _)| name == wanted.as_bytes());
        if holds(".git") {
            return Ok(Outcome::Skipped);
        }
        let has_rules = rules.is_some() && holds(ignore::FILE_NAME);
        let text = has_rules.then(|| read_rules(&self.scope.workspace, self.scope.local(path))).flatten();
        let extended = rules.zip(text.as_ref()).map(|(rules, text)| rules.with(path, &text.0));
        let (id, mut found) = self.folder(path, listing, extended.as_ref().or(rules), depth)?;
        found.rule_files.extend(text.map(|text| (Bytes(path.to_vec()), text)));
        Ok(Outcome::Folder(id, Box::new(found)))
    }

    fn file(&self, path: &[u8], kind: Kind, metadata: &Metadata) -> Result<Outcome> {
        let is_too_large = |size: u64| kind != Kind::Symlink && size > self.scope.max_file_bytes;
        if is_too_large(metadata.len()) {
            return Ok(Outcome::Skipped);
        }
        let stamp = Stamp::of(metadata);
        let key = stamps::key(path, &stamp);
        let known = self.stamps.content_of(&key).filter(|id| self.objects.has(id));
        let id = match known {
            Some(id) => id,
            None => match confined::read(&self.full(path), kind) {
                Ok(bytes) if is_too_large(bytes.len() as u64) => return Ok(Outcome::Skipped),
                Ok(bytes) => self.store(&bytes)?,
                Err(cause) => return self.unreadable(path, &cause),
            },
        };
        let record = stamp.is_settled(self.started).then(|| stamps::record(&key, &id));
        Ok(Outcome::File { content: Content { kind, id }, record, was_read: known.is_none() })
    }

    fn store(&self, bytes: &[u8]) -> Result<Id> {
        let id = objects::id_of(ObjectKind::Blob, bytes);
        if self.effect == Effect::Change {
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
            _ => Err(Error::io("read", &full, cause)),
        }
    }

    fn full(&self, path: &[u8]) -> PathBuf {
        confined::join(&self.scope.workspace, self.scope.local(path))
    }
}
