//! Compare-and-swap: look at what is stored, judge, and write only if that is still what is stored.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::future::join;
use tokio::{task::block_in_place, time::timeout};

use super::{
    Chain, Sessions, Version,
    archive::{Ancestor, Index, Inventory},
    cache,
    history::Lost,
    local,
    meta::Remarks,
    retry::{Attempts, Retry},
    staged::{Requires, Staged, Write},
    store::{ConditionalWrite, Head, NewVersion, PackName, Parent, PointOfNoReturn, Stage, Stored, Swap},
};
use crate::{
    call::{Call, log},
    error::{Code, Error, Result, fail},
    fault,
};

/// How long a write goes on tidying up after it has failed or was aborted. The next commit deletes what it leaves.
const CLEAN_UP_TIME: Duration = Duration::from_secs(2);
/// How often a write may find that the store has changed, in a way that still allows it.
const MOST_LOST_RACES: u32 = 5;

#[derive(Debug, PartialEq)]
pub enum Commit {
    Landed(Stored),
    /// Another attempt of the same turn is stored.
    Already(Stored),
    /// A chain that has been deleted is the default `Stored`.
    Conflict(Stored),
}

pub(super) struct Written {
    pub commit: Commit,
    /// What was stored, if this write landed.
    pub inventory: Option<Arc<Inventory>>,
}

/// What keeps `new` from being written over `stored`, if anything does. `None` is a write without a version.
pub(super) fn obstacle(stored: Option<&Stored>, new: Option<&NewVersion>) -> Option<Commit> {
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
    /// The same call, never shielded.
    abortable: &'a Call,
    write: Write<'a>,
    attempts: Attempts,
    staged: Option<Staged>,
    /// A write failed without saying whether it took effect.
    is_in_doubt: bool,
    /// The server has turned every such write away as too busy, so hardly any doubt is left.
    was_only_throttled: bool,
    /// The packs that it has sent, or begun to.
    packs: Vec<PackName>,
    /// Whether a swap has come so far that a stored manifest may name them.
    has_offered_packs: bool,
    lost: Lost,
    /// It has landed as this, but a delete has taken some of its packs. So it is being written again.
    incomplete: Option<Stored>,
    inventory: Option<Arc<Inventory>>,
}

impl Sessions {
    /// Stores the session's folder.
    pub(super) async fn publish(
        &self,
        call: &Call,
        policy: Retry,
        chain: &Chain,
        new: Option<NewVersion>,
        requires: Requires,
        remarks: Remarks,
    ) -> Result<Written> {
        let path = self.folder(&chain.session).path;
        self.write(call, policy, Write { chain, new, remarks, requires, model: None, path, reusable: None }).await
    }

    pub(super) async fn write(&self, call: &Call, policy: Retry, write: Write<'_>) -> Result<Written> {
        let mut publication = Publication {
            sessions: self,
            call: call.clone(),
            abortable: call,
            write,
            attempts: Attempts::new(policy),
            staged: None,
            is_in_doubt: false,
            was_only_throttled: true,
            packs: Vec::new(),
            has_offered_packs: false,
            lost: Lost::default(),
            incomplete: None,
            inventory: None,
        };
        let outcome = match publication.run().await {
            Err(abort) if abort.code == Code::Aborted && publication.is_in_doubt => publication.last_look(abort).await,
            outcome => outcome,
        };
        if !matches!(outcome, Ok(Commit::Landed(_))) || publication.incomplete.is_some() {
            let _ = timeout(CLEAN_UP_TIME, publication.clean_up(outcome.as_ref().ok())).await;
        }
        outcome.map(|commit| Written { commit, inventory: publication.inventory })
    }
}

impl Publication<'_> {
    async fn run(&mut self) -> Result<Commit> {
        let mut lost_races = 0;
        while lost_races < MOST_LOST_RACES {
            match self.attempt().await {
                Ok(Some(commit)) => return Ok(commit),
                Ok(None) => {
                    log!(self.call, "another writer changed {}, so looking again", self.write.chain);
                    lost_races += 1;
                }
                Err(error) => self.attempts.after(&self.call, error).await?,
            }
        }
        let chain = self.write.chain;
        fail!(StoreUnavailable, "Cannot store {chain}: other writers changed it {MOST_LOST_RACES} times in a row")
    }

    /// An abort must not be reported for a write that landed.
    async fn last_look(&mut self, abort: Error) -> Result<Commit> {
        self.call = self.call.shielded();
        let look = self.sessions.probe(&self.call, self.write.chain);
        let stored = match self.was_only_throttled {
            true => timeout(CLEAN_UP_TIME, look).await.ok().and_then(Result::ok).flatten(),
            false => look.await?,
        };
        if !self.has_landed(stored.as_ref()).await? {
            return Err(abort);
        }
        match self.landed().await {
            Some(commit) => Ok(commit),
            None => self.run().await,
        }
    }

    /// `None` if the store changed between the look and the write.
    async fn attempt(&mut self) -> Result<Option<Commit>> {
        let (sessions, chain) = (self.sessions, self.write.chain);
        self.call.check()?;
        let Head { stored, write } = sessions.backend.head(&self.call, chain).await?;
        if self.has_landed(stored.as_ref()).await? {
            return Ok(self.landed().await);
        }
        if let Some(obstacle) = self.obstacle(stored.as_ref()) {
            sessions.backend.tidy_up(&chain.session);
            return Ok(Some(obstacle));
        }
        // A manifest is good only for replacing the snapshot that it was drafted from.
        self.staged.take_if(|it| it.draft.as_ref().is_some_and(|draft| draft.parent != Parent::of(stored.as_ref())));
        if self.staged.is_none() {
            self.staged = sessions.stage(&self.call, &self.write, stored.as_ref(), &mut self.lost).await?;
            self.packs.extend(self.staged.iter().flat_map(|it| &it.draft).flat_map(|draft| draft.new_packs()));
        }
        let Some(Staged { upload, draft }) = &mut self.staged else { return Ok(None) };
        if let Some(draft) = draft {
            sessions.send_packs(&self.call, chain, draft, upload.denied).await?;
        }
        fault::point("commit-staged");
        // A delete leaves no trace in the store of a first turn, so only its folder can tell.
        if matches!(self.write.requires, Requires::Exactly(None)) && local::is_deleted(&self.write.path) {
            return Ok(Some(Commit::Conflict(Stored::default())));
        }
        let has_failed_before = self.is_in_doubt;
        let mut swap = self.swap(&*write).await;
        // A busy server may let one request through after each pause, which must not be the look every time.
        if has_failed_before
            && let Err(error) = swap.as_ref()
            && error.is_throttled()
        {
            self.attempts.after(&self.call, error.clone()).await?;
            swap = self.swap(&*write).await;
        }
        if let Ok(Swap::Done) = swap {
            return Ok(self.landed().await);
        }
        // A folder's swap consumes the staged archive, so after a failure there it is packed anew.
        self.staged.take_if(|staged| !staged.upload.path.exists());
        swap.map(|_| None)
    }

    async fn swap(&mut self, write: &dyn ConditionalWrite) -> Result<Swap> {
        let Some(Staged { upload, draft }) = &self.staged else { return Ok(Swap::Stale) };
        let point = PointOfNoReturn::default();
        let swap = write.swap(&self.call, upload, &point).await;
        let stage = point.give_up();
        self.has_offered_packs |= draft.is_some() && stage != Stage::GivenUp;
        swap.inspect_err(|error| self.note_failure(error, stage))
    }

    fn obstacle(&self, stored: Option<&Stored>) -> Option<Commit> {
        if let Some(own) = &self.incomplete {
            // Whoever has replaced or deleted it has also seen to its packs.
            return (Parent::of(stored) != Parent::of(Some(own))).then(|| Commit::Landed(own.clone()));
        }
        let by_version = obstacle(stored, self.write.new.as_ref());
        match &self.write.requires {
            Requires::NewSession => stored.cloned().map(Commit::Conflict),
            Requires::Exactly(id) if by_version.is_none() && *id != stored.map(Stored::id) => {
                Some(Commit::Conflict(stored.cloned().unwrap_or_default()))
            }
            Requires::NothingBut(id) if by_version.is_none() => {
                stored.filter(|stored| *id != Some(stored.id())).cloned().map(Commit::Conflict)
            }
            _ => by_version,
        }
    }

    fn note_failure(&mut self, error: &Error, stage: Stage) {
        if stage != Stage::GivenUp && error.code == Code::StoreUnavailable {
            self.is_in_doubt = true;
            self.was_only_throttled &= stage == Stage::Answered && error.is_throttled();
        }
        if stage == Stage::Passed {
            let chain = self.write.chain;
            log!(self.call, "the write of {chain} may have landed, so it goes on whatever the signal says");
            self.call = self.call.shielded();
        }
    }

    /// All that follows the commit point, none of which can fail. `None` if the version must be written again.
    async fn landed(&mut self) -> Option<Commit> {
        let (Staged { upload, draft }, sessions, chain) = (self.staged.take()?, self.sessions, self.write.chain);
        fault::point("commit-swapped");
        self.call = self.call.shielded();
        self.inventory = Some(upload.inventory.clone());
        let (call, stored, lost) = (&self.call, upload.as_stored(), &mut self.lost);
        let tidying = async {
            if let Some(draft) = &draft {
                cache::archives().forget(&sessions.folder(&chain.session).path);
                sessions.remember_manifest(chain, &stored, &draft.manifest);
                return sessions.finds_losses(call, chain, (&stored, &draft.manifest), lost).await.unwrap_or(false);
            }
            sessions.remember(chain, &stored, upload.file.clone());
            if sessions.may_have_packs(&stored) {
                let _ = sessions.sweep(call, chain).await;
            }
            false
        };
        let both = join(sessions.backend.announce(call, chain, &upload), tidying);
        if briefly_after_an_abort(self.abortable, both).await.is_some_and(|((), has_losses)| has_losses) {
            log!(call, "packs of {chain} have been deleted meanwhile");
            self.incomplete = Some(stored);
            return None;
        }
        Some(Commit::Landed(stored))
    }

    /// After a write that did not land, or may not have.
    async fn clean_up(&self, outcome: Option<&Commit>) -> Result<()> {
        let (Self { sessions, write: Write { chain, .. }, .. }, call) = (self, &self.call.shielded());
        if !self.has_offered_packs && !self.packs.is_empty() {
            sessions.backend.delete_packs(call, chain, &self.packs).await?;
        }
        // The attempt that was stored may have died just after its commit point.
        if self.has_offered_packs || matches!(outcome, Some(Commit::Already(it)) if sessions.may_have_packs(it)) {
            sessions.sweep(call, chain).await?;
        }
        Ok(())
    }

    /// Whether an earlier attempt landed although it seemed to fail. No two archives or manifests have the same bytes,
    /// so the hash tells this write from any other, a twin's included.
    async fn has_landed(&self, stored: Option<&Stored>) -> Result<bool> {
        let Some((Staged { upload, .. }, stored)) = self.staged.as_ref().zip(stored) else { return Ok(false) };
        let (own_hash, chain) = (&upload.packed.content_hash, self.write.chain);
        let own_version = self.write.new.as_ref().map(NewVersion::version);
        let Some(version) = own_version.filter(|own| self.is_in_doubt && stored.version > *own) else {
            return Ok(stored.content_hash.as_ref() == Some(own_hash));
        };
        let ancestors = match self.sessions.download(&self.call, chain).await? {
            Some((latest, file)) => match self.sessions.open(chain, latest, &file)?.manifest {
                Some(manifest) => manifest.ancestors.clone(),
                None => block_in_place(|| Index::read(&file)).unwrap_or_default().ancestors,
            },
            None => Vec::new(),
        };
        let Some(ancestor) = ancestors.iter().find(|ancestor| ancestor.version == version.get()) else {
            let now = stored.version;
            fail!(
                StoreFailed,
                "Cannot tell whether version {version} of {chain} is this write, whose reply was lost: the store is now at version {now}"
            );
        };
        Ok(Some(*ancestor) == Ancestor::new(version.get(), own_hash))
    }
}

/// For work that the next commit makes up for, and that must not keep an aborted call waiting for a busy server.
async fn briefly_after_an_abort<T>(call: &Call, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    match call.unless_aborted(&mut work).await {
        Ok(value) => Some(value),
        Err(_) => timeout(CLEAN_UP_TIME, work).await.ok(),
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
