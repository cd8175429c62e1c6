//! Where snapshots are kept. A back end knows names and requests; every rule is in [`Sessions`](super::Sessions).

mod filesystem;
mod object;
mod postgres;
mod remote;

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
pub use filesystem::Filesystem;
pub use object::{AzureAccount, Objects, S3Bucket, S3Credentials};
pub use postgres::Postgres;

use super::{Chain, SessionId, TurnKey, archive::Packed, meta::Remarks, staging::Claim};
use crate::error::Result;

/// The largest archive that a remote store takes. It goes up in one request, which is what makes the write atomic.
pub const MOST_REMOTE_BYTES: u64 = 256 << 20;

/// A failure that may pass has the code `StoreUnavailable`. No method retries, and none takes a failure for absence.
#[async_trait]
pub trait Backend: Send + Sync {
    fn place(&self) -> Place<'_> {
        Place::Remote
    }

    /// Describes the chain's snapshot without transferring it.
    async fn head(&self, chain: &Chain) -> Result<Option<Stored>>;

    /// The archive, and the description of that very archive. A download is kept below `scratch_root`.
    async fn fetch(&self, chain: &Chain, scratch_root: &Path) -> Result<Option<(Stored, File)>>;

    /// Stores `upload` in one atomic step, if the chain is still as `seen`.
    async fn swap(&self, chain: &Chain, seen: Option<&Stored>, upload: &Arc<Upload>) -> Result<Swap>;

    /// Called once a write is known to have landed.
    async fn announce(&self, _chain: &Chain, _upload: &Upload) {}

    /// Called in the place of a write that is not needed: the writer before may have died just after its commit point.
    async fn tidy_up(&self, _session: &SessionId) {}

    /// Deletes `only` one epoch, or all.
    async fn delete(&self, session: &SessionId, only: Option<u64>) -> Result<()>;

    fn close(&self) {}
}

pub enum Place<'a> {
    /// Archives are staged in this folder, and fetching one costs nothing.
    Folder(&'a Path),
    Remote,
}

pub enum Swap {
    Done,
    /// The chain is no longer as it was seen, and nothing was written.
    Stale,
}

/// A snapshot, as its store describes it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    /// 0 for a snapshot from `checkpoint` or `dehydrate`.
    pub version: u64,
    pub turn_key: Option<TurnKey>,
    pub content_hash: Option<String>,
    /// The archive's length.
    pub size: u64,
    /// The lengths of the archive and of its tar as the writer recorded them, if it did.
    pub recorded_size: Option<u64>,
    pub raw_size: Option<u64>,
    /// The back end's own handle on this state: an ETag, or the archive's file name.
    pub tag: String,
}

impl Stored {
    pub fn is_versioned(&self) -> bool {
        self.version > 0
    }
}

/// The version that a turn means to write.
#[derive(Clone)]
pub struct Step {
    pub version: u64,
    pub turn_key: TurnKey,
}

/// A staged archive.
pub struct Upload {
    /// `None` for a snapshot without a version.
    pub(super) step: Option<Step>,
    pub(super) remarks: Remarks,
    pub(super) packed: Packed,
    pub(super) file: Arc<File>,
    pub(super) path: PathBuf,
    pub(super) scratch: Claim,
}

impl Upload {
    pub(super) fn as_stored(&self) -> Stored {
        Stored {
            version: self.step.as_ref().map_or(0, |step| step.version),
            turn_key: self.step.as_ref().map(|step| step.turn_key.clone()),
            content_hash: Some(self.packed.content_hash.clone()),
            size: self.packed.size,
            recorded_size: Some(self.packed.size),
            raw_size: Some(self.packed.raw_size),
            tag: String::new(),
        }
    }
}
