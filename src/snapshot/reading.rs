//! Looking into a chain's versions without touching the session's folder: for one file, the ledger, or damage.

use std::collections::HashSet;

use tokio::task::block_in_place;

use super::{
    Chain, Sessions, Version,
    archive::{self, Digest, Found, SegmentFile},
    fetched::{Fetched, Wanted, not_found},
    history::Manifest,
    ledger::{self, Ledger},
    store::Stored,
    waiting::heavy,
};
use crate::{
    call::Call,
    error::{Code, Result, fail},
    fs::{RepoPath, RepoPathBuf},
};

/// A path as a caller gives it, in which `.` and doubled slashes mean nothing.
fn checked(path: &str) -> Result<RepoPathBuf> {
    let separators: &[char] = if cfg!(windows) { &['/', '\\'] } else { &['/'] };
    let parts: Vec<_> = path.split(separators).filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.is_empty() || path.starts_with(separators) || parts.contains(&"..") {
        fail!(InvalidArgument, "path must name a file inside the session folder, but is {path:?}");
    }
    Ok(RepoPath::new(parts.join("/").as_bytes())?.to_owned())
}

impl Sessions {
    /// A file of `version`, or else of the newest. A folder or a symlink is no file.
    pub async fn read_file(
        &self,
        call: &Call,
        chain: &Chain,
        version: Option<Version>,
        path: &str,
    ) -> Result<Option<Vec<u8>>> {
        let path = checked(path)?;
        let fetched = self.fetch(call, chain, version, Wanted::File(&path)).await?;
        let mut found = heavy(call, |call| self.find_in(call, chain, &fetched, &path)).await?;
        if let Found::SameAs(first) = found {
            let fetched = self.fetch_also(call, chain, fetched, &first).await?;
            found = heavy(call, |call| self.find_in(call, chain, &fetched, &first)).await?;
        }
        Ok(found.into_file())
    }

    /// Enough of the same version to read `path`.
    async fn fetch_also(&self, call: &Call, chain: &Chain, fetched: Fetched, path: &RepoPath) -> Result<Fetched> {
        match fetched.is_whole() {
            true => Ok(fetched),
            false => self.fetch(call, chain, Some(fetched.version), Wanted::File(path)).await,
        }
    }

    fn find_in(&self, call: &Call, chain: &Chain, fetched: &Fetched, path: &RepoPath) -> Result<Found> {
        archive::find_file(call, &self.to_unpack(chain, fetched), path)
    }

    /// The ledger of a version that was fetched whole.
    pub(super) fn ledger_of(&self, call: &Call, chain: &Chain, fetched: &Fetched) -> Result<Ledger> {
        let read = |name| self.find_in(call, chain, fetched, name).map(Found::into_file);
        Ledger::parse(chain, read(ledger::EARLIER)?, read(ledger::LATEST)?)
    }

    /// The ledger of the newest version.
    pub(super) async fn stored_ledger(&self, call: &Call, chain: &Chain) -> Result<Ledger> {
        let fetched = self.fetch(call, chain, None, Wanted::File(ledger::LATEST)).await?;
        let latest = heavy(call, |call| self.find_in(call, chain, &fetched, ledger::LATEST)).await?;
        let fetched = self.fetch_also(call, chain, fetched, ledger::EARLIER).await?;
        let earlier = heavy(call, |call| self.find_in(call, chain, &fetched, ledger::EARLIER)).await?;
        Ok(Ledger::parse(chain, earlier.into_file(), latest.into_file())?.up_to(fetched.version))
    }

    /// The kept versions that cannot be hydrated, oldest first.
    pub async fn verify(&self, call: &Call, chain: &Chain) -> Result<Vec<Version>> {
        let mut stored = self.probe(call, chain).await?;
        loop {
            let seen = stored.ok_or_else(|| not_found(chain, None))?;
            let damaged = match self.damaged_versions(call, chain, &seen).await {
                Err(error) if matches!(error.code, Code::SnapshotDamaged | Code::UnsafePath) => vec![seen.version],
                outcome => outcome?,
            };
            if damaged.is_empty() {
                return Ok(damaged);
            }
            // A commit that has landed meanwhile deletes the packs that it no longer needs.
            stored = self.probe(call, chain).await?;
            if stored.as_ref().is_some_and(|now| now.id() == seen.id()) {
                return Ok(damaged);
            }
        }
    }

    async fn damaged_versions(&self, call: &Call, chain: &Chain, stored: &Stored) -> Result<Vec<Version>> {
        // The manifest is read anew, since the copy in memory says nothing of the stored one.
        super::cache::manifests().forget(&self.folder(&chain.session).path);
        let found = self.look_into(call, chain, Some(stored.clone())).await?;
        let Some(manifest) = found.and_then(|found| found.manifest) else {
            let fetched = self.fetch(call, chain, None, Wanted::Proof).await?;
            heavy(call, |call| archive::read_through(call, &self.to_unpack(chain, &fetched))).await?;
            return Ok(Vec::new());
        };
        let gone = self.damaged_segments(call, chain, &manifest).await?;
        let is_damaged = |place: &usize| manifest.keys_of(*place).iter().any(|key| gone.contains(key));
        let places = (0..manifest.versions.len()).rev().filter(|place| !gone.is_empty() && is_damaged(place));
        Ok(places.map(|place| manifest.versions[place].version).collect())
    }

    /// A few packs at a time, so that a long history needs little room on this machine.
    async fn damaged_segments(&self, call: &Call, chain: &Chain, manifest: &Manifest) -> Result<HashSet<Digest>> {
        let mut gone = HashSet::new();
        for packs in manifest.packs.chunks(16) {
            let keys = packs.iter().flat_map(|pack| &pack.segments).map(|placed| placed.record.key).collect();
            let mut segments = block_in_place(|| SegmentFile::create(&self.settings.state_dir))?;
            gone.extend(self.download_segments(call, chain, manifest, &keys, &mut segments).await?);
        }
        Ok(gone)
    }
}
