//! Where snapshots are kept. A back end knows names and requests; every rule is in [`Sessions`](super::Sessions).

mod catalog;
mod filesystem;
#[cfg(test)]
pub mod memory;
mod object;
mod packs;
mod point_of_no_return;
mod postgres;
mod remote;
mod tls;

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
pub use catalog::{Catalog, Listed, Pages};
pub use filesystem::Filesystem;
use jiff::Timestamp;
pub use object::{AzureAccount, AzureToken, Encryption, Issued, Objects, Provider, S3Bucket, S3Credentials, S3Keys};
pub use packs::{Deliver, PackName, PackRead, PackSizes, Packs, Parent};
pub use point_of_no_return::{PointOfNoReturn, Stage};
pub use postgres::Postgres;
pub use remote::Network;

use super::{
    Chain, Epoch, SessionId, TurnKey, Version,
    archive::{Ancestor, Inventory, Packed},
    meta::Remarks,
    privacy::Denied,
    staging::Claim,
};
use crate::{call::Call, error::Result};

/// The largest whole archive that a remote store takes. It goes up in one request, which is what makes the write atomic.
pub const MOST_REMOTE_BYTES: u64 = 256 << 20;

/// A failure that may pass has the code `StoreUnavailable`, and no method takes a failure for absence.
///
/// A method [retries](super::retry) each request that is harmless to repeat. Its caller retries the rest: a write, the
/// start of a delete, and a download that broke off.
#[async_trait]
pub trait Backend: Packs + Catalog + Send + Sync {
    /// The store's own folder, if it is one. Archives are then staged there, and fetching one costs nothing.
    fn folder(&self) -> Option<&Path> {
        None
    }

    /// Tells the store from any other. It holds no secret.
    fn address(&self) -> String;

    /// Looks at the chain's snapshot without transferring it.
    async fn head<'a>(&'a self, call: &Call, chain: &'a Chain) -> Result<Head<'a>>;

    /// The archive or the manifest, and the description of that very one. A download is kept below `scratch_root`.
    async fn fetch(&self, call: &Call, chain: &Chain, scratch_root: &Path) -> Result<Option<(Stored, File)>>;

    /// Called once a write is known to have landed.
    async fn announce(&self, _call: &Call, _chain: &Chain, _upload: &Upload) {}

    /// Called in the place of a write that is not needed: the writer before may have died just after its commit point.
    fn tidy_up(&self, _session: &SessionId) {}

    /// Deletes `only` one epoch, or all. Their packs stay.
    async fn delete(
        &self,
        call: &Call,
        session: &SessionId,
        only: Option<Epoch>,
        point: &PointOfNoReturn,
    ) -> Result<()>;

    fn close(&self) {}
}

/// What a look found, and the way to replace exactly that.
pub struct Head<'a> {
    pub stored: Option<Stored>,
    pub write: Box<dyn ConditionalWrite + 'a>,
}

/// Holds the back end's own precondition, such as an ETag.
#[async_trait]
pub trait ConditionalWrite: Send + Sync {
    /// Stores `upload` in one atomic step, if the chain is still as it was found.
    async fn swap(&self, call: &Call, upload: &Upload, point: &PointOfNoReturn) -> Result<Swap>;
}

pub enum Swap {
    Done,
    /// The chain is no longer as it was found, and nothing was written.
    Stale,
}

/// What lies under a chain's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Archive,
    /// A list of versions, whose segments are in packs.
    Manifest,
    /// An archive whose writer may have died before it deleted the packs of the manifest that it replaced.
    ArchiveAfterManifest,
}

impl Form {
    /// As a store records it, with a version.
    pub(super) fn name(self) -> Option<&'static str> {
        match self {
            Self::Archive => None,
            Self::Manifest => Some("manifest"),
            Self::ArchiveAfterManifest => Some("archive-after-manifest"),
        }
    }

    /// What a later release has named otherwise is left to the manifest's reader to refuse.
    fn named(name: Option<&str>) -> Self {
        [Self::Archive, Self::ArchiveAfterManifest].into_iter().find(|it| it.name() == name).unwrap_or(Self::Manifest)
    }
}

/// A snapshot, as its store describes it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    pub version: Version,
    pub turn_key: Option<TurnKey>,
    pub content_hash: Option<String>,
    pub form: Form,
    /// How many earlier versions the writer of a manifest was told to keep, if it recorded that.
    pub history: Option<usize>,
    /// The length of the archive, or of the manifest.
    pub size: u64,
    /// The lengths of the archive and of its tar as the writer recorded them, if it did.
    pub recorded_size: Option<u64>,
    pub raw_size: Option<u64>,
    pub stored_at: Timestamp,
}

impl Stored {
    pub fn is_versioned(&self) -> bool {
        self.version != Version::NONE
    }

    /// Tells the snapshot from any other of its chain, also from one with the same version before a delete.
    pub(super) fn id(&self) -> String {
        self.content_hash.clone().unwrap_or_else(|| format!("{}@{}", self.size, self.stored_at))
    }

    pub(super) fn as_ancestor(&self) -> Option<Ancestor> {
        Ancestor::new(self.version.get(), self.content_hash.as_ref()?)
    }

    /// For a manifest, the length of the archive that its newest version would make.
    pub fn archive_size(&self) -> u64 {
        self.recorded_size.filter(|_| self.form == Form::Manifest).unwrap_or(self.size)
    }
}

/// The version that a turn means to write.
#[derive(Clone)]
pub struct NewVersion {
    pub base: Version,
    pub turn_key: TurnKey,
}

impl NewVersion {
    pub fn version(&self) -> Version {
        self.base.next()
    }
}

/// A staged archive or manifest.
pub struct Upload {
    /// `None` for a snapshot without a version.
    pub(super) new: Option<NewVersion>,
    pub(super) remarks: Remarks,
    pub(super) form: Form,
    /// See [`Stored::history`].
    pub(super) history: Option<usize>,
    pub(super) packed: Packed,
    pub(super) inventory: Arc<Inventory>,
    /// See [`Stored::archive_size`].
    pub(super) archive_size: u64,
    /// What a folder store takes from the modes of the files that it writes.
    pub(super) denied: Denied,
    pub(super) file: Arc<File>,
    pub(super) path: PathBuf,
    pub(super) scratch: Claim,
}

impl Upload {
    fn version(&self) -> Version {
        self.new.as_ref().map_or(Version::NONE, NewVersion::version)
    }

    pub(super) fn as_stored(&self) -> Stored {
        Stored {
            version: self.version(),
            turn_key: self.new.as_ref().map(|new| new.turn_key.clone()),
            content_hash: Some(self.packed.content_hash.clone()),
            form: self.form,
            history: self.history,
            size: self.packed.size,
            recorded_size: Some(self.archive_size),
            raw_size: Some(self.packed.raw_size),
            stored_at: Timestamp::now(),
        }
    }
}
