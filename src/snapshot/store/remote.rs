//! What the stores behind a network share: time limits, and archives on their way.

use std::{fs::File, io::Read, path::Path, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{MOST_REMOTE_BYTES, Upload};
use crate::{
    error::{IoContext, Result, fail},
    fs::special::ReaderAt,
    snapshot::{staging::Claim, threads::briefly},
};

/// For a request without an archive, and for each pause in a download.
pub const REPLY_TIME: Duration = Duration::from_secs(10);
const SLOWEST_BYTES_PER_SECOND: u64 = 256 << 10;

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler on every target")]
pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn transfer_time(bytes: u64) -> Duration {
    REPLY_TIME + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND)
}

/// `store` names the server in the error.
pub async fn within<T>(limit: Duration, store: &str, request: impl Future<Output = T>) -> Result<T> {
    match tokio::time::timeout(limit, request).await {
        Ok(reply) => Ok(reply),
        Err(_) => fail!(StoreUnavailable, "Cannot reach {store}: timed out after {} seconds", limit.as_secs()),
    }
}

/// The first cause, which says what happened without the URL that outer ones add.
pub fn root_cause(mut error: &(dyn std::error::Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// Waits until an archive of this size may be held in memory, however many calls run at once.
pub async fn reserve_memory(bytes: u64) -> Option<SemaphorePermit<'static>> {
    static KIBIBYTES: Semaphore = Semaphore::const_new(2 * (MOST_REMOTE_BYTES >> 10) as usize);
    KIBIBYTES.acquire_many((bytes.min(MOST_REMOTE_BYTES) >> 10) as u32).await.ok()
}

pub async fn read_archive(upload: &Arc<Upload>) -> Result<Bytes> {
    let upload = upload.clone();
    briefly(move || {
        let mut bytes = vec![0; upload.packed.size as usize];
        ReaderAt { file: &upload.file, offset: 0 }.read_exact(&mut bytes).cannot("read", &upload.path)?;
        Ok(bytes.into())
    })
    .await
}

/// A download, in a file without a name.
pub struct Spool {
    file: File,
    root: Arc<Path>,
}

impl Spool {
    pub async fn new(root: &Path) -> Result<Self> {
        let root: Arc<Path> = root.into();
        briefly(move || {
            let scratch = Claim::scratch(&root)?;
            Ok(Self { file: tempfile::tempfile_in(scratch.path()).cannot("create a file in", &root)?, root })
        })
        .await
    }

    /// `write` runs on a thread that may block.
    pub async fn append(
        mut self,
        write: impl FnOnce(&mut File) -> std::io::Result<()> + Send + 'static,
    ) -> Result<Self> {
        briefly(move || write(&mut self.file).cannot("save a download in", &self.root).map(|()| self)).await
    }

    pub fn into_file(self) -> File {
        self.file
    }
}
