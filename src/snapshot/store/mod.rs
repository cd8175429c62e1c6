//! Where snapshots are kept. A back end knows names and requests; every rule is in [`Sessions`](super::Sessions).

mod filesystem;
#[cfg(test)]
pub mod memory;
mod object;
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
pub use filesystem::Filesystem;
pub use object::{AzureAccount, AzureToken, Issued, Objects, Provider, S3Bucket, S3Credentials, S3Keys};
pub use point_of_no_return::{PointOfNoReturn, Stage};
pub use postgres::Postgres;
pub use remote::Network;

use super::{Chain, Epoch, SessionId, TurnKey, Version, archive::Packed, meta::Remarks, staging::Claim};
use crate::{call::Call, error::Result};

/// The largest archive that a remote store takes. It goes up in one request, which is what makes the write atomic.
pub const MOST_REMOTE_BYTES: u64 = 256 << 20;

/// A failure that may pass has the code `StoreUnavailable`. No method waits one out, or takes a failure for absence.
#[async_trait]
pub trait Backend: Send + Sync {
    /// The store's own folder, if it is one. Archives are then staged there, and fetching one costs nothing.
    fn folder(&self) -> Option<&Path> {
        None
    }

    /// Looks at the chain's snapshot without transferring it.
    async fn head<'a>(&'a self, call: &Call, chain: &'a Chain) -> Result<Head<'a>>;

    /// The archive, and the description of that very archive. A download is kept below `scratch_root`.
    async fn fetch(&self, call: &Call, chain: &Chain, scratch_root: &Path) -> Result<Option<(Stored, File)>>;

    /// Called once a write is known to have landed.
    async fn announce(&self, _call: &Call, _chain: &Chain, _upload: &Upload) {}

    /// Called in the place of a write that is not needed: the writer before may have died just after its commit point.
    fn tidy_up(&self, _session: &SessionId) {}

    /// Deletes `only` one epoch, or all.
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

/// A snapshot, as its store describes it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    pub version: Version,
    pub turn_key: Option<TurnKey>,
    pub content_hash: Option<String>,
    /// The archive's length.
    pub size: u64,
    /// The lengths of the archive and of its tar as the writer recorded them, if it did.
    pub recorded_size: Option<u64>,
    pub raw_size: Option<u64>,
}

impl Stored {
    pub fn is_versioned(&self) -> bool {
        self.version != Version::NONE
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

/// A staged archive.
pub struct Upload {
    /// `None` for a snapshot without a version.
    pub(super) new: Option<NewVersion>,
    pub(super) remarks: Remarks,
    pub(super) packed: Packed,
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
            size: self.packed.size,
            recorded_size: Some(self.packed.size),
            raw_size: Some(self.packed.raw_size),
        }
    }
}
