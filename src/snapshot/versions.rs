//! A chain's kept versions: listing them, storing one again, and finding a turn among them.

use jiff::Timestamp;
use tokio::task::block_in_place;

use super::{
    Chain, Commit, SessionId, Sessions, TurnKey, Version,
    fetched::{Fetched, Unpacked, Wanted, not_found},
    history::Found,
    ledger::{Ledger, UNKNOWN_ATTEMPT},
    local::{TURN_COMMIT_FILE, TurnCommit},
    meta::Remarks,
    publish,
    retry::{Retry, through_outages},
    staged::{Requires, Write},
    store::{NewVersion, Stored},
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

/// A revert is the way out of a damaged version, so that damage must not stop it.
fn unless_damaged<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.code == Code::SnapshotDamaged => Ok(None),
        outcome => outcome.map(Some),
    }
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
        let fetched = self.fetch(call, from, version, Wanted::Whole).await?;
        let turn_key = TurnKey::from_text(&format!("fork of {from} at version {}", fetched.version));
        let turn_key = turn_key.ok_or_else(|| error!(Internal, "Cannot spell the turn key of a fork"))?;
        // The source's turns are not the fork's, so their keys are free there.
        let (new, ledger) = (NewVersion { base: Version::NONE, turn_key }, Some(Ledger::empty(&chain)));
        self.store_again(call, (from, fetched), &chain, new, Requires::NewSession, ledger).await
    }

    /// Stores `version` again as `new`.
    pub async fn revert(&self, call: &Call, chain: &Chain, version: Version, new: NewVersion) -> Result<Commit> {
        // The rule of a commit comes first, since a twin or a rival that has landed may have pushed `version` out.
        let stored = self.probe(call, chain).await?;
        if let Some(obstacle) = publish::obstacle(stored.as_ref(), Some(&new)) {
            return Ok(obstacle);
        }
        let requires = Requires::exactly(stored.as_ref());
        self.require_kept(call, chain, stored.clone(), Some(version)).await?;
        let fetching = async {
            // The turns that are taken back stay known, so a late retry of one does not undo the revert.
            let ledger = unless_damaged(self.ledger_through(call, chain, &stored.unwrap_or_default()).await)?;
            self.fetch(call, chain, Some(version), Wanted::Whole).await.map(|fetched| (fetched, ledger))
        };
        match fetching.await {
            Ok((fetched, ledger)) => self.store_again(call, (chain, fetched), chain, new, requires, ledger).await,
            Err(error) if error.code == Code::SnapshotNotFound => {
                publish::obstacle(self.probe(call, chain).await?.as_ref(), Some(&new)).ok_or(error)
            }
            Err(error) => Err(error),
        }
    }

    /// The ledger of the newest version, with that version's own key. One that no turn stored has no line there yet.
    async fn ledger_through(&self, call: &Call, chain: &Chain, newest: &Stored) -> Result<Ledger> {
        let mut ledger = self.stored_ledger(call, chain).await?;
        if let Some(key) = &newest.turn_key
            && ledger.last().is_some_and(|line| line.version < newest.version)
        {
            let file = unless_damaged(self.read_file(call, chain, Some(newest.version), TURN_COMMIT_FILE).await)?;
            let turn_commit = file.flatten().and_then(TurnCommit::parse).and_then(|commit| commit.if_of(key));
            ledger.add(key, UNKNOWN_ATTEMPT, newest.version, turn_commit.as_deref());
        }
        Ok(ledger)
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

    /// `ledger` takes the place of the version's own.
    async fn store_again(
        &self,
        call: &Call,
        (from, fetched): (&Chain, Fetched),
        chain: &Chain,
        new: NewVersion,
        requires: Requires,
        ledger: Option<Ledger>,
    ) -> Result<Commit> {
        let Unpacked { path, scratch } = self.unpack(call, from, &fetched).await?;
        block_in_place(|| ledger.map(|ledger| ledger.copy_to(&path)).transpose())?;
        let is_fork = matches!(requires, Requires::NewSession);
        let (reusable, model) = (block_in_place(|| fetched.origin.into_reusable()), is_fork.then_some(fetched.stored));
        let remarks = Remarks::reason(if is_fork { "fork" } else { "revert" });
        let write = Write { chain, new: Some(new), remarks, requires, model, path, reusable };
        let outcome = self.write(call, Retry::Outages, write).await;
        block_in_place(|| drop(scratch));
        outcome.map(|written| written.commit)
    }

    /// The newest of the versions that `stored` keeps whose turn key this is.
    pub(super) async fn version_of(
        &self,
        call: &Call,
        chain: &Chain,
        stored: &Stored,
        key: &TurnKey,
    ) -> Result<Option<Version>> {
        if stored.turn_key.as_ref() == Some(key) {
            return Ok(Some(stored.version));
        }
        let manifest = match self.look_into(call, chain, Some(stored.clone())).await {
            // It keeps nothing that can be read, and a turn from a clean folder replaces it.
            Err(error) if error.code == Code::SnapshotDamaged => None,
            found => found?.and_then(|found| found.manifest),
        };
        let mut versions = manifest.iter().flat_map(|it| &it.versions).filter(|kept| kept.version <= stored.version);
        Ok(versions.find(|kept| kept.turn_key.as_ref() == Some(key)).map(|kept| kept.version))
    }
}
