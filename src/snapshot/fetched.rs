//! Brings any kept version onto this machine, whichever form its chain has: as an archive, and then as files.

use std::{
    collections::HashSet,
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::task::block_in_place;

use super::{
    Chain, Sessions, Version,
    archive::{self, Ancestor, Digest, Framing, Index, SegmentFile, Stream, Table, Unpacking},
    history::{Found, Manifest},
    staging::Claim,
    store::Stored,
    waiting::heavy,
};
use crate::{
    call::{Call, log},
    error::{Code, Error, Result, error, fail},
    fs::RepoPath,
};

/// How much of a version is wanted. A whole archive always comes whole.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    /// All of it. What the session's folder has is not downloaded.
    Whole,
    /// All of it from the store, which proves that the store has it.
    Proof,
    /// Enough to read this file.
    File(&'a RepoPath),
}

/// A version's archive, which has been checked.
pub(super) struct Fetched {
    /// The chain's newest version, which need not be this one.
    pub stored: Stored,
    pub version: Version,
    pub origin: Origin,
    stream: Stream,
    raw_size: Option<u64>,
}

impl Fetched {
    /// Those of the newest version.
    pub fn ancestors(&self) -> Vec<Ancestor> {
        match &self.origin {
            Origin::Archive(file) => Index::read(file).unwrap_or_default().ancestors,
            Origin::Segments(_, manifest) => manifest.ancestors.clone(),
        }
    }

    pub fn is_whole(&self) -> bool {
        self.stream.excerpt_start.is_none()
    }
}

/// A version's files, in a scratch folder that goes with this.
pub(super) struct Unpacked {
    pub path: PathBuf,
    pub scratch: Claim,
}

pub(super) enum Origin {
    Archive(Arc<File>),
    Segments(SegmentFile, Arc<Manifest>),
}

impl Origin {
    /// The segments that a copy of the version need not compress again.
    pub fn into_reusable(self) -> Option<SegmentFile> {
        match self {
            Self::Archive(file) => Index::read(&file).map(|index| SegmentFile::of_archive(file, &index)),
            Self::Segments(mut segments, manifest) => {
                // Those that came from the session's folder are not compressed.
                let downloaded: HashSet<_> = manifest.records().collect();
                segments.retain(|record| downloaded.contains(record));
                Some(segments)
            }
        }
    }
}

/// `None` is the newest version.
pub(super) fn not_found(chain: &Chain, version: Option<Version>) -> Error {
    let which = version.map(|version| format!(" does not keep version {version}")).unwrap_or_default();
    error!(SnapshotNotFound, "Session archive not found: {chain}{which}")
}

/// `None` for a snapshot or a version that is absent.
pub(super) fn if_kept<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.code == Code::SnapshotNotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Sessions {
    /// Fetches `version`, or else the newest.
    pub(super) async fn fetch(
        &self,
        call: &Call,
        chain: &Chain,
        version: Option<Version>,
        wanted: Wanted<'_>,
    ) -> Result<Fetched> {
        let (mut gathered, mut incomplete) = (None, None);
        loop {
            let (stored, file) = self.download(call, chain).await?.ok_or_else(|| not_found(chain, version))?;
            let Found { stored, manifest } = self.open(chain, stored, &file)?;
            let number = version.unwrap_or(stored.version);
            let Some(manifest) = manifest else {
                if number != stored.version {
                    return Err(not_found(chain, version));
                }
                let (file, hash) = (Arc::new(file), stored.content_hash.as_deref());
                heavy(call, |call| archive::verify(call, &file, hash, chain.session.as_str())).await?;
                let (stream, raw_size) = (Stream::whole(file.clone()), stored.raw_size);
                return Ok(Fetched { stored, version: number, origin: Origin::Archive(file), stream, raw_size });
            };
            drop(file);
            let place = manifest.versions.iter().position(|kept| kept.version == number);
            let place = place.ok_or_else(|| not_found(chain, version))?;
            let (kept, mut keys) = (&manifest.versions[place], manifest.keys_of(place));
            let mut segments = match (gathered.take(), wanted) {
                (Some(segments), _) => segments,
                (None, Wanted::Whole) => self.take_from_folder(call, chain, &keys).await?,
                (None, _) => block_in_place(|| SegmentFile::create(&self.settings.state_dir))?,
            };
            let mut excerpt_start = None;
            if let (Wanted::File(path), Some(&last), Framing::Bare) = (wanted, keys.last(), kept.framing) {
                self.download_segments(call, chain, &manifest, &[last].into(), &mut segments).await?;
                let table = block_in_place(|| segments.read(&last));
                if let Some(excerpt) = table.and_then(|table| Table::look_up(&table.bytes, keys.len() - 1, path)) {
                    (keys, excerpt_start) = (keys[excerpt.segments].to_vec(), Some(excerpt.leading_zeros));
                }
            }
            let distinct = keys.iter().copied().collect();
            if self.download_segments(call, chain, &manifest, &distinct, &mut segments).await?.is_empty() {
                let (mut stream, raw_size) = (block_in_place(|| segments.join(&keys, kept.framing))?, kept.raw_size);
                stream.excerpt_start = excerpt_start;
                let origin = Origin::Segments(segments, manifest);
                return Ok(Fetched { stored, version: number, origin, stream, raw_size });
            }
            if incomplete.as_ref() == Some(&stored) {
                let session = &chain.session;
                fail!(SnapshotDamaged, "Snapshot integrity check failed for {session}: a pack is missing or damaged");
            }
            log!(call, "a pack of {chain} is gone, so reading its manifest again");
            (gathered, incomplete) = (Some(segments), Some(stored));
        }
    }

    /// What the session's folder has of `keys`. Only their content counts, so the folder may be in any state.
    async fn take_from_folder(&self, call: &Call, chain: &Chain, keys: &[Digest]) -> Result<SegmentFile> {
        let folder = self.folder(&chain.session);
        heavy(call, |call| {
            let mut segments = SegmentFile::create(&folder.state_dir)?;
            if folder.path.is_dir() {
                match archive::take_from_folder(call, self.to_pack(chain, &folder.path), keys, &mut segments) {
                    Err(abort) if abort.code == Code::Aborted => return Err(abort),
                    Err(error) => log!(call, "the folder is of no further use: {}", error.code.as_str()),
                    Ok(()) => {}
                }
            }
            Ok(segments)
        })
        .await
    }

    pub(super) async fn unpack(&self, call: &Call, chain: &Chain, fetched: &Fetched) -> Result<Unpacked> {
        heavy(call, |call| {
            let scratch = Claim::scratch(&self.settings.state_dir)?;
            let path = scratch.path().join("new");
            archive::unpack(call, &self.to_unpack(chain, fetched), &path).map(|()| Unpacked { path, scratch })
        })
        .await
    }

    pub(super) fn to_unpack<'a>(&self, chain: &'a Chain, fetched: &'a Fetched) -> Unpacking<'a> {
        let (root_name, limits) = (chain.session.as_str(), self.settings.limits);
        Unpacking { archive: &fetched.stream, raw_size: fetched.raw_size, root_name, limits }
    }

    /// The files at `path`, as those of the chain's session.
    pub(super) fn to_pack<'a>(&'a self, chain: &'a Chain, path: &'a Path) -> archive::Folder<'a> {
        let (root_name, exclude) = (chain.session.as_str(), &self.settings.exclude);
        archive::Folder { path, root_name, limits: self.settings.limits, exclude }
    }
}
