//! Compare-and-swap: look at what is stored, judge, and write only if that is still what is stored.

use std::{fs::File, sync::Arc};

use tokio::task::block_in_place;

use super::{
    Chain, Sessions, Version,
    archive::{self, Ancestor, Packing},
    cache::{self, Recent},
    meta::Remarks,
    retry::{Attempts, Retry},
    staging::Claim,
    store::{Head, MOST_REMOTE_BYTES, NewVersion, PointOfNoReturn, Stage, Stored, Swap, Upload},
    waiting::heavy,
};
use crate::{
    call::{Call, log},
    error::{Code, Error, IoContext, Result, fail},
    fault,
};

/// How often a write may find that the store has changed, in a way that still allows it.
const MOST_LOST_RACES: u32 = 5;

#[derive(Debug, PartialEq)]
pub enum Commit {
    Landed(Stored),
    /// Another attempt of the same turn is stored.
    Already(Stored),
    Conflict(Stored),
}

/// What keeps `new` from being written over `stored`, if anything does. `None` is a write without a version.
fn obstacle(stored: Option<&Stored>, new: Option<&NewVersion>) -> Option<Commit> {
    let stored = stored?;
    if new.is_some_and(|new| stored.version == new.version() && stored.turn_key.as_ref() == Some(&new.turn_key)) {
        return Some(Commit::Already(stored.clone()));
    }
    (stored.version != new.map_or(Version::NONE, |new| new.base)).then(|| Commit::Conflict(stored.clone()))
}

/// One write, across its attempts.
struct Publication<'a> {
    sessions: &'a Sessions,
    /// Shielded once a write is on its way that nobody can call back.
    call: Call,
    chain: &'a Chain,
    new: Option<NewVersion>,
    remarks: Remarks,
    upload: Option<Upload>,
    /// A write failed without saying whether it took effect.
    is_in_doubt: bool,
}

impl Sessions {
    pub(super) async fn publish(
        &self,
        call: &Call,
        policy: Retry,
        chain: &Chain,
        new: Option<NewVersion>,
        remarks: Remarks,
    ) -> Result<Commit> {
        let call = call.clone();
        let mut publication =
            Publication { sessions: self, call, chain, new, remarks, upload: None, is_in_doubt: false };
        match publication.run(policy).await {
            Err(abort) if abort.code == Code::Aborted && publication.is_in_doubt => publication.last_look(abort).await,
            outcome => outcome,
        }
    }
}

impl Publication<'_> {
    async fn run(&mut self, policy: Retry) -> Result<Commit> {
        let (mut attempts, mut lost_races) = (Attempts::new(policy), 0);
        while lost_races < MOST_LOST_RACES {
            match self.attempt().await {
                Ok(Some(commit)) => return Ok(commit),
                Ok(None) => {
                    log!(self.call, "another writer changed {}, so looking again", self.chain);
                    lost_races += 1;
                }
                Err(error) => attempts.after(&self.call, error).await?,
            }
        }
        let chain = self.chain;
        fail!(StoreUnavailable, "Cannot store {chain}: other writers changed it {MOST_LOST_RACES} times in a row")
    }

    /// An abort must not be reported for a write that landed.
    async fn last_look(&mut self, abort: Error) -> Result<Commit> {
        self.call = self.call.shielded();
        let stored = self.sessions.probe(&self.call, self.chain).await?;
        self.earlier_attempt(stored.as_ref()).await?.ok_or(abort)
    }

    /// `None` if the store changed between the look and the write.
    async fn attempt(&mut self) -> Result<Option<Commit>> {
        self.call.check()?;
        let Head { stored, write } = self.sessions.backend.head(&self.call, self.chain).await?;
        if let Some(landed) = self.earlier_attempt(stored.as_ref()).await? {
            return Ok(Some(landed));
        }
        if let Some(obstacle) = obstacle(stored.as_ref(), self.new.as_ref()) {
            self.sessions.backend.tidy_up(&self.chain.session);
            return Ok(Some(obstacle));
        }
        let upload = match self.upload.take() {
            Some(upload) => upload,
            None => self.pack(stored.as_ref()).await?,
        };
        fault::point("commit-staged");
        let point = PointOfNoReturn::default();
        let swap = write.swap(&self.call, &upload, &point).await;
        match &swap {
            Ok(Swap::Done) => return Ok(Some(self.landed(&upload).await)),
            Ok(Swap::Stale) => {}
            Err(error) => self.note_failure(error, point.give_up()),
        }
        // A folder's swap consumes the staged archive, so after a failure there it is packed anew.
        self.upload = upload.path.exists().then_some(upload);
        swap.map(|_| None)
    }

    fn note_failure(&mut self, error: &Error, stage: Stage) {
        self.is_in_doubt |= stage != Stage::GivenUp && error.code == Code::StoreUnavailable;
        if stage == Stage::Passed {
            log!(self.call, "the write of {} may have landed, so it goes on whatever the signal says", self.chain);
            self.call = self.call.shielded();
        }
    }

    async fn landed(&self, upload: &Upload) -> Commit {
        self.sessions.backend.announce(&self.call.shielded(), self.chain, upload).await;
        let stored = upload.as_stored();
        self.sessions.remember(self.chain, Recent::new(upload.file.clone(), &stored));
        Commit::Landed(stored)
    }

    /// The commit of an earlier attempt, if it landed although it seemed to fail.
    async fn earlier_attempt(&self, stored: Option<&Stored>) -> Result<Option<Commit>> {
        Ok(match self.upload.as_ref().zip(stored) {
            Some((upload, stored)) if self.has_landed(upload, stored).await? => Some(self.landed(upload).await),
            _ => None,
        })
    }

    /// No two archives have the same bytes, so the hash tells this write from any other, a twin's included.
    async fn has_landed(&self, upload: &Upload, stored: &Stored) -> Result<bool> {
        let own_hash = &upload.packed.content_hash;
        let own_version = self.new.as_ref().map(NewVersion::version);
        let Some(version) = own_version.filter(|own| self.is_in_doubt && stored.version > *own) else {
            return Ok(stored.content_hash.as_ref() == Some(own_hash));
        };
        let latest = self.sessions.download(&self.call, self.chain).await?;
        let ancestors = latest.map(|(_, file)| block_in_place(|| archive::ancestors(&file))).unwrap_or_default();
        let Some(ancestor) = ancestors.iter().find(|ancestor| ancestor.version == version.get()) else {
            let (chain, now) = (self.chain, stored.version);
            fail!(
                StoreFailed,
                "Cannot tell whether version {version} of {chain} is this write, whose reply was lost: the store is now at version {now}"
            );
        };
        Ok(Some(*ancestor) == Ancestor::new(version.get(), own_hash))
    }

    async fn pack(&self, stored: Option<&Stored>) -> Result<Upload> {
        let Sessions { backend, settings } = self.sessions;
        let (folder, store_folder) = (self.sessions.folder(&self.chain.session), backend.folder());
        let previous = match store_folder {
            None => cache::shared().get(&folder.path),
            // An archive that cannot be opened only costs a full commit.
            Some(root) if stored.is_some() => (backend.fetch(&self.call, self.chain, root).await.ok().flatten())
                .map(|(fetched, file)| Recent::new(Arc::new(file), &fetched)),
            Some(_) => None,
        };
        let packing = Packing {
            source: &folder.path,
            root_name: folder.id.as_str(),
            previous: previous.as_ref().map(|recent| &*recent.file),
            parent: stored.and_then(|it| Ancestor::new(it.version.get(), it.content_hash.as_ref()?)),
            previous_is_parent: previous.as_ref().zip(stored).is_some_and(|(a, b)| a.content_hash == b.content_hash),
            note: self.new.as_ref().map_or("", |new| new.turn_key.json()),
            limits: settings.limits,
            most_bytes: if store_folder.is_some() { u64::MAX } else { MOST_REMOTE_BYTES },
            is_durable: store_folder.is_some(),
        };
        heavy(&self.call, |call| {
            let scratch = store_folder.map_or_else(|| Claim::scratch(&settings.state_dir), Claim::scratch_in_store)?;
            let path = scratch.path().join("archive");
            let file = File::create_new(&path).cannot("create", &path)?;
            let packed = archive::pack(call, &packing, &file, &path)?;
            let (new, remarks) = (self.new.clone(), self.remarks.clone());
            Ok(Upload { new, remarks, packed, file: Arc::new(file), path, scratch })
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::TurnKey;

    #[test]
    fn the_first_rule_that_matches_decides() {
        let version = |number| Version::new("version", number).unwrap();
        let new = |base, key| NewVersion { base: version(base), turn_key: TurnKey::from_text(key).unwrap() };
        let stored = Stored { version: version(3.0), turn_key: TurnKey::from_text("third"), ..Stored::default() };
        let judge = |new: Option<NewVersion>| obstacle(Some(&stored), new.as_ref());

        assert_eq!(obstacle(None, Some(&new(7.0, "any"))), None);
        assert_eq!(judge(Some(new(2.0, "third"))), Some(Commit::Already(stored.clone())));
        for stale in [Some(new(2.0, "other")), Some(new(1.0, "third")), Some(new(4.0, "fifth")), None] {
            assert_eq!(judge(stale), Some(Commit::Conflict(stored.clone())));
        }
        assert_eq!(judge(Some(new(3.0, "third"))), None);
        assert_eq!(obstacle(Some(&Stored::default()), None), None);
    }
}
