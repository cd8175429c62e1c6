//! `checkpoint` and `dehydrate`, which store a folder without a version.
//!
//! Both look at the folder and store it under its lock, so neither stores the files of a turn that has not finished.

use tokio::task::block_in_place;

use super::{
    Chain, Epoch, Sessions, archive, cache, folder::SessionFolder, meta::Remarks, retry::Retry, store::Stored,
    waiting::heavy,
};
use crate::{
    call::{Call, log},
    error::{Result, fail},
    fault,
};

impl Sessions {
    /// Stores the folder, if there is one. Does nothing once the chain has versions, or while a turn is unfinished.
    pub async fn checkpoint(&self, call: &Call, chain: &Chain) -> Result<()> {
        let (folder, stored) = (self.folder(&chain.session), self.probe_first(call, chain, "checkpoint").await?);
        if stored.as_ref().is_some_and(Stored::is_versioned) || !block_in_place(|| folder.exists())? {
            return Ok(());
        }
        // The turn may be the caller, so it is not waited for.
        let lock = folder.lock_unless(call, || folder.has_unfinished_turn()).await?;
        if lock.is_none() || block_in_place(|| folder.has_unfinished_turn())? {
            log!(call, "storing nothing, since a turn in {chain} has not finished");
            return Ok(());
        }
        // A marker or a sentinel that is written after `dehydrate` brings the folder back, but not the session.
        let holds_session = || -> Result<bool> { Ok(folder.exists()? && !(stored.is_some() && folder.is_bare()?)) };
        if block_in_place(holds_session)? {
            self.publish(call, Retry::Outages, chain, None, Remarks::reason("checkpoint")).await?;
        }
        Ok(())
    }

    /// As [`checkpoint`](Self::checkpoint) with the caller's `meta`, and then removes the folder.
    pub async fn dehydrate(&self, call: &Call, chain: &Chain, meta: &str) -> Result<()> {
        let (folder, remarks) = (self.folder(&chain.session), Remarks::parse(meta)?);
        let stored = self.probe_first(call, chain, "dehydrate").await?;
        let lock = folder.lock_between_turns(call).await?;
        call.check()?;
        if !stored.is_some_and(|stored| stored.is_versioned()) {
            if block_in_place(|| folder.has_unfinished_turn())? {
                log!(call, "setting the folder aside, since a turn in {chain} has not finished");
                return block_in_place(|| lock.set_aside());
            }
            self.store_whole(call, chain, &folder, remarks).await?;
        }
        fault::point("dehydrate-stored");
        cache::forget(&folder.path);
        block_in_place(|| lock.remove())
    }

    /// Fails if the folder then holds anything that was not stored.
    async fn store_whole(&self, call: &Call, chain: &Chain, folder: &SessionFolder, remarks: Remarks) -> Result<()> {
        block_in_place(|| folder.check_ready(&self.settings.required_files, "dehydrate"))?;
        let fingerprint =
            |call: &Call| archive::fingerprint(call, &folder.path, folder.id.as_str(), self.settings.limits);
        let before = heavy(call, fingerprint).await?;
        self.publish(call, Retry::Outages, chain, None, remarks).await?;
        if heavy(&call.shielded(), fingerprint).await? != before {
            fail!(
                FileChanged,
                "{} changed while it was being stored, and so is kept; try again",
                folder.path.display()
            );
        }
        Ok(())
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
