//! Brings any kept version onto this machine's disk, whichever form its chain has.

use std::{
    collections::HashSet,
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::task::block_in_place;

use super::{
    Chain, Sessions, Version,
    archive::{self, Digest, Index, SegmentFile, Stream, Unpacking},
    history::{Found, Manifest},
    staging::Claim,
    store::Stored,
    waiting::heavy,
};
use crate::{
    call::{Call, log},
    error::{Code, Error, Result, error, fail},
};

/// A version's files, in a scratch folder that goes with this.
pub(super) struct Unpacked {
    /// The chain's newest version, which need not be this one.
    pub stored: Stored,
    pub version: Version,
    pub path: PathBuf,
    pub scratch: Claim,
    pub origin: Origin,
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

impl Sessions {
    /// Unpacks `version`, or else the newest.
    pub(super) async fn unpack(&self, call: &Call, chain: &Chain, version: Option<Version>) -> Result<Unpacked> {
        let (mut gathered, mut incomplete) = (None, None);
        loop {
            let (stored, file) = self.download(call, chain).await?.ok_or_else(|| not_found(chain, version))?;
            let Found { stored, manifest } = self.open(chain, stored, &file)?;
            let wanted = version.unwrap_or(stored.version);
            let Some(manifest) = manifest else {
                if wanted != stored.version {
                    return Err(not_found(chain, version));
                }
                let (file, hash) = (Arc::new(file), stored.content_hash.as_deref());
                heavy(call, |call| archive::verify(call, &file, hash, chain.session.as_str())).await?;
                let (scratch, path) = self.extract(call, chain, &Stream::whole(file.clone()), stored.raw_size).await?;
                return Ok(Unpacked { stored, version: wanted, path, scratch, origin: Origin::Archive(file) });
            };
            drop(file);
            let place = manifest.versions.iter().position(|kept| kept.version == wanted);
            let place = place.ok_or_else(|| not_found(chain, version))?;
            let (kept, keys) = (&manifest.versions[place], manifest.keys_of(place));
            let mut segments = match gathered.take() {
                Some(segments) => segments,
                None => self.take_from_folder(call, chain, &keys).await?,
            };
            let distinct = keys.iter().copied().collect();
            if self.download_segments(call, chain, &manifest, &distinct, &mut segments).await?.is_empty() {
                let stream = block_in_place(|| segments.join(&keys, kept.framing))?;
                let (scratch, path) = self.extract(call, chain, &stream, kept.raw_size).await?;
                return Ok(Unpacked {
                    stored,
                    version: wanted,
                    path,
                    scratch,
                    origin: Origin::Segments(segments, manifest),
                });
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

    async fn extract(
        &self,
        call: &Call,
        chain: &Chain,
        archive: &Stream,
        raw_size: Option<u64>,
    ) -> Result<(Claim, PathBuf)> {
        let unpacking =
            Unpacking { archive, raw_size, root_name: chain.session.as_str(), limits: self.settings.limits };
        heavy(call, |call| {
            let scratch = Claim::scratch(&self.settings.state_dir)?;
            let path = scratch.path().join("new");
            archive::unpack(call, &unpacking, &path).map(|()| (scratch, path))
        })
        .await
    }

    /// The files at `path`, as those of the chain's session.
    pub(super) fn to_pack<'a>(&self, chain: &'a Chain, path: &'a Path) -> archive::Folder<'a> {
        archive::Folder { path, root_name: chain.session.as_str(), limits: self.settings.limits }
    }
}
