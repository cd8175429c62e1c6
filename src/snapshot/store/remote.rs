//! What the stores behind a network share: time limits, failures of the link, and archives on their way.

use std::{
    error::Error as StdError,
    fs::File,
    io::{self, Read, Write},
    path::Path,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use tokio::task::block_in_place;

use super::{Form, Stored, Upload};
use crate::{
    call::{Call, Environment, Phase},
    error::{Error, IoContext, Result, error},
    fault,
    fs::special::ReaderAt,
    snapshot::staging,
};

/// For a request without an archive, and for each pause in a download.
pub const REPLY_TIME: Duration = Duration::from_secs(10);
const SLOWEST_BYTES_PER_SECOND: u64 = 256 << 10;
/// How much of an archive is read, sent or saved at a time.
pub const CHUNK: u64 = 512 << 10;

/// How the caller's Node reaches servers, as it was when the store was opened.
#[derive(Clone, Default)]
pub struct Network {
    pub environment: Environment,
    /// The authorities that Node trusts by itself, as PEM.
    pub node_roots: Arc<str>,
}

impl Network {
    /// `None` also for an empty one.
    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(name).filter(|value| !value.is_empty())
    }
}

pub fn transfer_time(bytes: u64) -> Duration {
    REPLY_TIME + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND)
}

/// `store` names the server in the error.
pub async fn within<T>(limit: Duration, store: &str, request: impl Future<Output = T>) -> Result<T> {
    let timed_out = |_| error!(StoreUnavailable, "Cannot reach {store}: timed out after {} seconds", limit.as_secs());
    tokio::time::timeout(limit, request).await.map_err(timed_out)
}

/// From the outside in. An I/O error's own `source` skips the error that it wraps.
pub fn causes<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |error| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => (*error).source(),
    })
}

/// The first cause, which says what happened. The outer ones quote URLs, which can hold a signature.
pub fn root_cause(error: &(dyn StdError + 'static)) -> String {
    let text = causes(error).last().unwrap_or(error).to_string();
    text.split(' ').filter(|word| !word.contains("://")).collect::<Vec<_>>().join(" ")
}

/// A connection could not be made, or broke. A certificate that is not trusted stays so, and is no outage.
pub fn broken_link(store: &str, cause: &(dyn StdError + 'static)) -> Error {
    let is_untrusted = causes(cause).any(|it| matches!(it.downcast_ref(), Some(rustls::Error::InvalidCertificate(_))));
    let error = match is_untrusted {
        true => {
            error!(StoreFailed, "Cannot trust {store}").advising("Check its name, and the authority that you trust")
        }
        false => error!(StoreUnavailable, "Cannot reach {store}"),
    };
    error.caused_by(root_cause(cause))
}

/// A manifest travels unreported: its packs are what the caller waits for.
fn transfer(call: &Call, phase: &'static str, form: Form, size: u64) -> Phase {
    if form == Form::Manifest { Call::default().phase(phase, None) } else { call.phase(phase, Some(size)) }
}

/// A staged archive, a piece at a time.
pub struct Chunks {
    file: Arc<File>,
    path: Box<Path>,
    offset: u64,
    size: u64,
    /// `None` once all is read.
    phase: Option<Phase>,
}

impl Chunks {
    pub fn new(call: &Call, upload: &Upload) -> Self {
        let (size, path) = (upload.packed.size, upload.path.as_path().into());
        Self {
            file: upload.file.clone(),
            path,
            offset: 0,
            size,
            phase: Some(transfer(call, "uploading", upload.form, size)),
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.offset == self.size
    }

    fn read(&mut self) -> Result<Bytes> {
        let mut bytes = vec![0; CHUNK.min(self.size - self.offset) as usize];
        let mut reader = ReaderAt { file: &self.file, offset: self.offset };
        block_in_place(|| reader.read_exact(&mut bytes)).cannot("read", &self.path)?;
        self.offset = reader.offset;
        fault::point("commit-uploading");
        // An abort is for the sender to notice, which knows whether it is too late.
        let _ = self.phase.as_ref().map(|phase| phase.advance(bytes.len() as u64));
        if self.is_at_end() {
            self.phase.take().into_iter().for_each(Phase::finish);
        }
        Ok(bytes.into())
    }
}

impl Iterator for Chunks {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.is_at_end()).then(|| self.read())
    }
}

/// A download, in a file without a name.
pub struct Spool<'a> {
    file: File,
    root: &'a Path,
    unsaved: Vec<u8>,
    missing: u64,
    phase: Phase,
}

impl<'a> Spool<'a> {
    pub fn new(call: &Call, root: &'a Path, stored: &Stored) -> Result<Self> {
        let file = block_in_place(|| staging::nameless_file(root))?;
        let phase = transfer(call, "downloading", stored.form, stored.size);
        Ok(Self { file, root, unsaved: Vec::new(), missing: stored.size, phase })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.unsaved.extend_from_slice(bytes);
        self.missing = self.missing.saturating_sub(bytes.len() as u64);
        if self.unsaved.len() as u64 >= CHUNK || self.missing == 0 {
            block_in_place(|| self.file.write_all(&self.unsaved)).cannot("save a download in", self.root)?;
            self.unsaved.clear();
        }
        fault::point("hydrate-downloading");
        self.phase.advance(bytes.len() as u64)
    }

    pub fn finish(self, store: &str) -> Result<File> {
        if self.missing > 0 {
            return Err(error!(StoreUnavailable, "A download from {store} was cut short"));
        }
        self.phase.finish();
        Ok(self.file)
    }
}
