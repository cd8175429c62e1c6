//! A chain's kept versions: listing them, storing one again, and finding a turn among them.

use jiff::Timestamp;
use tokio::task::block_in_place;

use super::{
    Chain, Commit, Ending, SessionId, Sessions, TurnKey, Version,
    history::Found,
    local,
    meta::Remarks,
    publish,
    retry::{Retry, through_outages},
    staged::Write,
    store::{NewVersion, Stored},
    unpacked::{Unpacked, not_found},
};
use crate::{
    call::Call,
    error::{Code, Result, error},
};

#[derive(Clone, Debug, PartialEq)]
pub struct KeptVersion {
    pub version: Version,
    pub turn_key: Option<TurnKey>,
    pub stored_at: Timestamp,
}

#[derive(PartialEq)]
enum Purpose {
    Fork,
    Revert,
}

impl Sessions {
    /// Newest first. Empty if nothing is stored.
    pub async fn list_versions(&self, call: &Call, chain: &Chain) -> Result<Vec<KeptVersion>> {
        self.versions_of(call, chain, self.probe(call, chain).await?).await
    }

    async fn versions_of(&self, call: &Call, chain: &Chain, stored: Option<Stored>) -> Result<Vec<KeptVersion>> {
        Ok(match self.look_into(call, chain, stored).await? {
            None => Vec::new(),
            Some(Found { stored: Stored { version, turn_key, stored_at, .. }, manifest: None }) => {
                vec![KeptVersion { version, turn_key, stored_at }]
            }
            Some(Found { manifest: Some(manifest), .. }) => (manifest.versions.iter())
                .map(|it| KeptVersion { version: it.version, turn_key: it.turn_key.clone(), stored_at: it.stored_at })
                .collect(),
        })
    }

    /// Copies `version`, or else the newest, to version 1 of `session`. Any epoch that exists there is a conflict.
    pub async fn fork(
        &self,
        call: &Call,
        from: &Chain,
        version: Option<Version>,
        session: &SessionId,
    ) -> Result<Commit> {
        self.require_kept(call, from, self.probe(call, from).await?, version).await?;
        let chain = Chain::first(session);
        let later_epochs = through_outages(call, || self.backend.later_epochs(call, session)).await?;
        for existing in [&chain].into_iter().chain(&later_epochs) {
            if let Some(stored) = self.probe(call, existing).await? {
                return Ok(Commit::Conflict(stored));
            }
        }
        let unpacked = self.unpack(call, from, version).await?;
        let turn_key = TurnKey::from_text(&format!("fork of {from} at version {}", unpacked.version));
        let turn_key = turn_key.ok_or_else(|| error!(Internal, "Cannot spell the turn key of a fork"))?;
        self.store_again(call, &chain, NewVersion { base: Version::NONE, turn_key }, Purpose::Fork, unpacked).await
    }

    /// Stores `version` again as `new`.
    pub async fn revert(&self, call: &Call, chain: &Chain, version: Version, new: NewVersion) -> Result<Commit> {
        // The rule of a commit comes first, since a twin or a rival that has landed may have pushed `version` out.
        let stored = self.probe(call, chain).await?;
        if let Some(obstacle) = publish::obstacle(stored.as_ref(), Some(&new)) {
            return Ok(obstacle);
        }
        self.require_kept(call, chain, stored, Some(version)).await?;
        match self.unpack(call, chain, Some(version)).await {
            Err(error) if error.code == Code::SnapshotNotFound => {
                publish::obstacle(self.probe(call, chain).await?.as_ref(), Some(&new)).ok_or(error)
            }
            unpacked => self.store_again(call, chain, new, Purpose::Revert, unpacked?).await,
        }
    }

    /// Saves a download that could only fail.
    async fn require_kept(
        &self,
        call: &Call,
        chain: &Chain,
        stored: Option<Stored>,
        version: Option<Version>,
    ) -> Result<()> {
        let versions = self.versions_of(call, chain, stored).await?;
        let is_kept = versions.iter().any(|kept| version.is_none_or(|wanted| wanted == kept.version));
        if is_kept { Ok(()) } else { Err(not_found(chain, version)) }
    }

    async fn store_again(
        &self,
        call: &Call,
        chain: &Chain,
        new: NewVersion,
        purpose: Purpose,
        Unpacked { path, scratch, origin, .. }: Unpacked,
    ) -> Result<Commit> {
        let (reusable, must_be_first) = (block_in_place(|| origin.into_reusable()), purpose == Purpose::Fork);
        let remarks = Remarks::reason(if must_be_first { "fork" } else { "revert" });
        let write = Write { chain, new: Some(new), remarks, must_be_first, path, reusable };
        let outcome = self.write(call, Retry::Outages, write).await;
        block_in_place(|| drop(scratch));
        outcome
    }

    /// The replay of a turn that is among the versions which `stored` keeps, with the result that it stored then.
    pub(super) async fn kept_turn(
        &self,
        call: &Call,
        chain: &Chain,
        stored: Option<&Stored>,
        key: &TurnKey,
    ) -> Result<Option<Ending>> {
        let versions = match self.look_into(call, chain, stored.cloned()).await {
            // It keeps nothing that can be read, and a turn from a clean folder replaces it.
            Err(error) if error.code == Code::SnapshotDamaged => None,
            found => found?.and_then(|found| found.manifest),
        };
        for kept in versions.iter().flat_map(|it| &it.versions).filter(|kept| kept.turn_key.as_ref() == Some(key)) {
            let unpacked = match self.unpack(call, chain, Some(kept.version)).await {
                Err(error) if error.code == Code::SnapshotNotFound => continue,
                unpacked => unpacked?,
            };
            let turn_commit = block_in_place(move || {
                let Unpacked { path, scratch: _scratch, .. } = unpacked;
                local::read_turn_commit(&path)
            })?;
            if let Some(commit) = turn_commit.filter(|commit| commit.turn_key == *key) {
                return Ok(Some(Ending::Replayed { version: kept.version, turn_commit: Some(commit.json) }));
            }
        }
        Ok(None)
    }
}
