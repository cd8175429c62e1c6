//! Learning what a file holds: from its stamp or git's index, or else by reading it.

use std::{
    fs::{self, Metadata},
    io,
    sync::Arc,
    time::SystemTime,
};

use super::{
    database,
    scope::Scope,
    stamps::{self, FolderStamps, Key, Stamps},
    store::{self, Store},
    surveyed::SurveyedFolder,
    tree::Content,
};
use crate::{
    call::log,
    error::{Code, Error, Result},
    fs::{RepoPath, RepoPathBuf, body::Body, confined::Kind, special, stamp::Stamp},
    git::{Id, ObjectKind},
};

/// How often a file is read that changes meanwhile, where a mixture of two states would be useless.
const ATTEMPTS: usize = 3;

/// What a survey does with the contents that it finds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    Store,
    OnlyHash,
}

/// What became of a path in a survey.
pub enum Outcome {
    /// It is gone, or has a reserved name.
    Omitted,
    Ignored,
    Skipped,
    /// It is the staging file of a restore that was killed.
    Leftover,
    /// A file has a key if its stamp can vouch for it next time.
    File(Content, Option<Key>),
    Folder(Arc<SurveyedFolder>),
}

/// A path, what became of it, and its mode.
pub type Finding = (RepoPathBuf, Outcome, u32);

/// Reads the files of one survey.
pub struct Intake<'a> {
    scope: &'a Scope<'a>,
    store: &'a Store,
    contents: Contents,
    stamps: Stamps<'a>,
    started: SystemTime,
}

impl<'a> Intake<'a> {
    pub fn new(scope: &'a Scope<'a>, store: &'a Store, contents: Contents) -> Result<Self> {
        Ok(Self { scope, store, contents, stamps: Stamps::load(store)?, started: SystemTime::now() })
    }

    pub fn known(&self, folder: &RepoPath) -> FolderStamps<'_> {
        self.stamps.of(folder)
    }

    /// Whether this is the tree of the last capture, and no object has left the store since.
    pub fn has_stored_all_of(&self, tree: Id) -> bool {
        self.stamps.has_all_packs && self.known(RepoPath::TOP).tree() == Some(tree)
    }

    /// `None` if the file must be read.
    pub fn recall(&self, path: &RepoPath, metadata: &Metadata, known: FolderStamps) -> Result<Option<Outcome>> {
        let Some(kind) = self.kind_of(metadata) else { return Ok(Some(Outcome::Skipped)) };
        let key = stamps::file_key(path, &Stamp::of(metadata));
        Ok(self.stamps.if_still_stored(known.file(key))?.map(|id| Outcome::File(Content { kind, id }, Some(key))))
    }

    /// `None` unless git's index knows the file's blob, and the repository lends that.
    pub fn borrow(&self, path: &RepoPath, metadata: &Metadata) -> Option<Outcome> {
        let id = self.scope.index.as_ref()?.blob_of(path, metadata)?;
        let (kind, stamp) = (self.kind_of(metadata)?, Stamp::of(metadata));
        let key = stamp.is_settled(self.started).then(|| stamps::file_key(path, &stamp));
        self.store.borrow(id, metadata.len()).then_some(Outcome::File(Content { kind, id }, key))
    }

    /// `None` for what a capture cannot hold.
    fn kind_of(&self, metadata: &Metadata) -> Option<Kind> {
        Kind::of(metadata).filter(|kind| self.fits(*kind, metadata.len()))
    }

    fn fits(&self, kind: Kind, size: u64) -> bool {
        kind == Kind::Symlink || size <= self.scope.max_file_bytes
    }

    pub fn read(&self, path: &RepoPath, metadata: &Metadata) -> Result<Outcome> {
        let Some(kind) = self.kind_of(metadata) else { return Ok(Outcome::Skipped) };
        let full = path.under(self.scope.workspace);
        let mut stamp = Stamp::of(metadata);
        for _ in 0..ATTEMPTS {
            let body = match Body::open(&full, kind) {
                Ok(body) if self.fits(kind, body.size) => body,
                Ok(_) => break,
                Err(cause) => return self.unreadable(path, cause),
            };
            let id = match self.take_in(ObjectKind::Blob, &body) {
                Err(Error { code: Code::FileChanged, .. }) => None,
                outcome => Some(outcome?),
            };
            let before = stamp;
            if body.start.starts_with(database::MAGIC) {
                stamp = fs::symlink_metadata(&full).map_or(stamp, |now| Stamp::of(&now));
            }
            if let Some(id) = id.filter(|_| stamp == before) {
                let can_vouch = stamp.is_settled(self.started) && !database::is_shared_memory(path);
                return Ok(Outcome::File(Content { kind, id }, can_vouch.then(|| stamps::file_key(path, &stamp))));
            }
            log!(self.scope.call, "{path} changed while it was being read");
        }
        Ok(Outcome::Skipped)
    }

    /// Takes in a database and its side files as they were at one instant, or skips them all.
    pub fn database(&self, path: &RepoPath, known: FolderStamps) -> Result<Vec<Finding>> {
        let look = || database::on_disk(self.scope.workspace, path);
        let stamps = |members: &[(RepoPathBuf, Metadata)]| -> Vec<_> {
            members.iter().filter(|(path, _)| !database::is_shared_memory(path)).map(|(_, it)| Stamp::of(it)).collect()
        };
        let take = |(member, metadata): &(RepoPathBuf, Metadata)| {
            let outcome = self.recall(member, metadata, known)?.map_or_else(|| self.read(member, metadata), Ok)?;
            Ok((member.clone(), outcome, special::mode(metadata)))
        };
        for _ in 0..ATTEMPTS {
            let members = look()?;
            if members.iter().any(|(_, metadata)| self.kind_of(metadata).is_none()) {
                break;
            }
            let findings = members.iter().map(take).collect::<Result<Vec<_>>>()?;
            let is_whole = findings.iter().all(|(_, outcome, _)| matches!(outcome, Outcome::File(..)));
            if is_whole && stamps(&look()?) == stamps(&members) {
                return Ok(findings);
            }
            log!(self.scope.call, "the database {path} could not be read in one piece");
        }
        Ok(look()?.into_iter().map(|(member, _)| (member, Outcome::Skipped, 0)).collect())
    }

    pub fn tree(&self, encoded: &[u8], known: FolderStamps) -> Result<Id> {
        let body = Body::of(encoded);
        match self.stamps.if_still_stored(known.tree())? {
            Some(id) if store::id_of(self.scope.call, ObjectKind::Tree, &body)? == id => Ok(id),
            _ => self.take_in(ObjectKind::Tree, &body),
        }
    }

    fn take_in(&self, kind: ObjectKind, body: &Body) -> Result<Id> {
        match self.contents {
            Contents::Store => self.store.put(kind, body),
            Contents::OnlyHash => store::id_of(self.scope.call, kind, body),
        }
    }

    /// A fault of the entry's own skips it. Any other fault, such as too many open files, fails the call.
    pub fn unreadable(&self, path: &RepoPath, cause: io::Error) -> Result<Outcome> {
        use io::ErrorKind::*;
        let full = path.under(self.scope.workspace);
        match cause.kind() {
            NotFound => Ok(Outcome::Omitted),
            PermissionDenied | InvalidFilename => Ok(Outcome::Skipped),
            // It has become another kind of thing since it was listed.
            IsADirectory | NotADirectory | InvalidInput => Ok(Outcome::Skipped),
            _ if full.is_symlink() => Ok(Outcome::Skipped),
            _ => Err(Error::io("read", &full, cause)),
        }
    }
}
