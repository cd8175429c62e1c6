//! `checkpoint` and `dehydrate`, which store a folder without a version.
//!
//! Both look at the folder and store it under its lock, so neither stores the files of a turn that has not finished.

use tokio::task::block_in_place;

use super::{
    Chain, Commit, Epoch, Sessions,
    fetched::{Wanted, if_kept},
    folder::FolderLock,
    holding::Holding,
    meta::Remarks,
    replace::{Fate, Remains},
    retry::Retry,
    staged::Requires,
    store::Stored,
    waiting::heavy,
};
use crate::{
    call::{Call, log},
    error::{Code, Result, error, fail},
    fault,
};

/// Whether a folder may take the place of what is stored.
enum Verdict {
    Allowed(Requires),
    /// Its session has been deleted, or has a version by now.
    Obsolete,
    /// The stored snapshot has work that the folder lacks.
    Behind,
}

impl Sessions {
    /// Stores the folder, if there is one. Does nothing once the chain has versions, or while a turn is unfinished.
    pub async fn checkpoint(&self, call: &Call, chain: &Chain) -> Result<()> {
        let (folder, stored) = (self.folder(&chain.session), self.probe_first(call, chain, "checkpoint").await?);
        if stored.as_ref().is_some_and(Stored::is_versioned) || !block_in_place(|| folder.exists())? {
            return Ok(());
        }
        // The turn may be the caller, so it is not waited for.
        let lock = folder.lock_unless(call, || folder.has_unfinished_turn()).await?;
        let holding = block_in_place(|| Holding::read(self, chain))?;
        if lock.is_none() || holding.has_unfinished_turn() {
            log!(call, "storing nothing, since a turn in {chain} has not finished");
            return Ok(());
        }
        let stored = self.look_again(call, chain, &holding, stored).await?;
        // A marker or a sentinel that is written after `dehydrate` brings the folder back, but not the session.
        let is_empty = || Ok(!folder.exists()? || stored.is_some() && self.inventory(call, &folder)?.is_empty());
        if block_in_place::<_, Result<_>>(is_empty)? {
            return Ok(());
        }
        let verdict = match self.may_store(call, chain, &holding, stored.as_ref()).await? {
            Verdict::Allowed(requires) => self.store(call, chain, requires, Remarks::reason("checkpoint")).await?,
            verdict => Some(verdict),
        };
        match verdict {
            Some(Verdict::Behind) => {
                let behind =
                    error!(SnapshotConflict, "The snapshot of {chain} has work that {} lacks", folder.path.display());
                return Err(behind.advising("Hydrate it first"));
            }
            Some(_) => log!(call, "storing nothing, since {chain} has been deleted or has a version"),
            None => {}
        }
        Ok(())
    }

    /// As [`checkpoint`](Self::checkpoint) with the caller's `meta`, and then removes the folder.
    pub async fn dehydrate(&self, call: &Call, chain: &Chain, meta: &str) -> Result<()> {
        let (folder, remarks) = (self.folder(&chain.session), Remarks::parse(meta)?);
        let stored = self.probe_first(call, chain, "dehydrate").await?;
        let lock = folder.lock_between_turns(call).await?;
        let holding = block_in_place(|| Holding::read(self, chain))?;
        let stored = self.look_again(call, chain, &holding, stored).await?;
        let fate = match stored {
            Some(stored) if stored.is_versioned() => self.fate_beside_version(call, chain, &holding).await?,
            _ if holding.has_unfinished_turn() => Fate::SetAside,
            stored => return self.store_and_clear(call, chain, &lock, &holding, stored, remarks).await,
        };
        call.check()?;
        fault::point("dehydrate-stored");
        block_in_place(|| self.clear(&call.shielded(), &lock, &holding, fate, Remains::ExcludedFiles))
    }

    /// Whoever had the folder's lock while this call waited for it may have stored the folder.
    async fn look_again(
        &self,
        call: &Call,
        chain: &Chain,
        holding: &Holding<'_>,
        seen: Option<Stored>,
    ) -> Result<Option<Stored>> {
        if holding.is_at(seen.as_ref()) { Ok(seen) } else { self.probe(call, chain).await }
    }

    async fn fate_beside_version(&self, call: &Call, chain: &Chain, holding: &Holding<'_>) -> Result<Fate> {
        if !block_in_place(|| holding.folder.exists())? {
            return Ok(Fate::Deleted);
        }
        let Some(fetched) = if_kept(self.fetch(call, chain, None, Wanted::Proof).await)? else {
            return Ok(Fate::SetAside);
        };
        heavy(call, |call| Ok(holding.worth(call, &fetched)?.fate())).await
    }

    /// Fails if the folder changes while it is stored.
    async fn store_and_clear(
        &self,
        call: &Call,
        chain: &Chain,
        lock: &FolderLock,
        holding: &Holding<'_>,
        stored: Option<Stored>,
        remarks: Remarks,
    ) -> Result<()> {
        let (folder, shielded) = (&holding.folder, &call.shielded());
        block_in_place(|| folder.check_ready(&self.settings.required_files, "dehydrate"))?;
        let fingerprint = |call: &Call| self.inventory(call, folder).map(|inventory| inventory.fingerprint);
        let before = heavy(call, fingerprint).await?;
        let verdict = match self.may_store(call, chain, holding, stored.as_ref()).await? {
            Verdict::Allowed(requires) => self.store(call, chain, requires, remarks).await?,
            verdict => Some(verdict),
        };
        if verdict.is_none() && heavy(shielded, fingerprint).await? != before {
            let path = folder.path.display();
            fail!(FileChanged, "{path} changed while it was being stored, and so is kept; try again");
        }
        fault::point("dehydrate-stored");
        let fate = if verdict.is_none() { Fate::Deleted } else { Fate::SetAside };
        block_in_place(|| self.clear(shielded, lock, holding, fate, Remains::ExcludedFiles))
    }

    async fn may_store(
        &self,
        call: &Call,
        chain: &Chain,
        holding: &Holding<'_>,
        stored: Option<&Stored>,
    ) -> Result<Verdict> {
        let has_source = holding.sources.name_a_snapshot();
        match stored {
            Some(stored) if stored.is_versioned() => return Ok(Verdict::Obsolete),
            Some(stored) if holding.is_at(Some(stored)) => {
                return Ok(Verdict::Allowed(Requires::exactly(Some(stored))));
            }
            _ if holding.is_foreign() => return Err(holding.refusal_as_foreign()),
            None => return Ok(if has_source { Verdict::Obsolete } else { Verdict::Allowed(Requires::Version) }),
            Some(_) if has_source => return Ok(Verdict::Behind),
            Some(_) => {}
        }
        // Nothing says where the folder came from. A late write after `dehydrate` leaves one that lacks the rest.
        let lacks_files = async {
            let fetched = self.fetch(call, chain, None, Wanted::Whole).await?;
            heavy(call, |call| Ok(holding.compare(call, &fetched, &self.inventory(call, &holding.folder)?)?.lacks))
                .await
        };
        match lacks_files.await {
            Ok(true) => Ok(Verdict::Behind),
            Err(error) if !matches!(error.code, Code::SnapshotNotFound | Code::SnapshotDamaged) => Err(error),
            _ => Ok(Verdict::Allowed(Requires::Version)),
        }
    }

    /// `None` if it is stored.
    async fn store(&self, call: &Call, chain: &Chain, requires: Requires, remarks: Remarks) -> Result<Option<Verdict>> {
        let written = self.publish(call, Retry::Outages, chain, None, requires, remarks).await?;
        let mut own = match written.commit {
            Commit::Landed(own) => own,
            Commit::Conflict(other) if !other.is_versioned() && other != Stored::default() => {
                return Ok(Some(Verdict::Behind));
            }
            _ => return Ok(Some(Verdict::Obsolete)),
        };
        // A folder store records no hash of such a snapshot, so only a look tells what it is known by.
        if self.backend.folder().is_some() {
            let seen = self.probe(&call.shielded(), chain).await.ok().flatten();
            own = seen.filter(|seen| !seen.is_versioned() && seen.size == own.size).unwrap_or(own);
        }
        block_in_place(|| self.mark_by_hand(chain, &own, written.inventory.as_deref()));
        Ok(None)
    }

    /// Only epoch 0 has a place for a snapshot without a version.
    async fn probe_first(&self, call: &Call, chain: &Chain, method: &str) -> Result<Option<Stored>> {
        let stored = self.probe(call, chain).await?;
        if !stored.as_ref().is_some_and(Stored::is_versioned) && chain.epoch != Epoch::FIRST {
            fail!(SnapshotNotFound, "{method}() cannot start {chain}: an epoch starts with commitSnapshot()");
        }
        Ok(stored)
    }
}
