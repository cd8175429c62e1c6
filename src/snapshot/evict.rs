//! Frees a worker's disk of the session folders that it can do without.

use std::time::{Duration, SystemTime};

use tokio::task::block_in_place;

use super::{
    Chain, SessionId, Sessions, archive, aside,
    fetched::{Wanted, if_kept},
    folder_names,
    holding::{Holding, Sources},
    local,
    replace::Fate,
    waiting::heavy,
};
use crate::{
    call::{Call, log},
    error::{Code, Result, fail},
    fs::stamp::{self, Time},
};

struct Candidate {
    chain: Chain,
    last_used: Time,
    bytes: u64,
}

impl Sessions {
    /// Removes folders, least recently used first, until none is `older_than` that and all have `most_bytes` at most.
    pub async fn evict_local(
        &self,
        call: &Call,
        older_than: Option<Duration>,
        most_bytes: Option<u64>,
    ) -> Result<Vec<SessionId>> {
        if older_than.is_none() && most_bytes.is_none() {
            fail!(InvalidArgument, "evictLocal needs olderThanMs or maxBytes");
        }
        let too_old = older_than.and_then(|age| SystemTime::now().checked_sub(age)).map(stamp::time_of);
        let candidates = heavy(call, |call| {
            self.expire_set_aside(call);
            self.candidates(call, most_bytes.is_some())
        })
        .await?;
        let mut bytes: u64 = candidates.iter().map(|candidate| candidate.bytes).sum();
        let (phase, mut evicted) = (call.phase("evicting", None), Vec::new());
        for Candidate { chain, last_used, bytes: size } in candidates {
            if too_old.is_none_or(|limit| last_used > limit) && most_bytes.is_none_or(|most| bytes <= most) {
                break;
            }
            match self.evict(call, &chain).await {
                Ok(true) => {
                    bytes -= size;
                    evicted.push(chain.session);
                    phase.advance(size)?;
                }
                Ok(false) => {}
                Err(error) if concerns_one_session(error.code) => {
                    log!(call, "keeping {chain}: {}", error.code.as_str())
                }
                Err(error) => return Err(error),
            }
        }
        phase.finish();
        Ok(evicted)
    }

    /// The folders that came from a snapshot, and not from another store's. Least recently used first.
    fn candidates(&self, call: &Call, is_measured: bool) -> Result<Vec<Candidate>> {
        let mut candidates = Vec::new();
        for name in folder_names::starting_with(&self.settings.state_dir, "")? {
            call.check()?;
            let Some(session) = SessionId::new(&name).ok().filter(|_| aside::parse(&name).is_none()) else { continue };
            let folder = self.folder(&session);
            let sources = Sources::read(&folder.path)?;
            let Some(marked) = sources.written().filter(|_| !sources.is_foreign_to(&self.owner(&session))) else {
                continue;
            };
            let bytes = match is_measured.then(|| self.inventory(call, &folder)).transpose() {
                Err(error) if concerns_one_session(error.code) => continue,
                inventory => inventory?.map_or(0, |inventory| inventory.bytes),
            };
            let last_used = marked.max(local::time_of(&folder.path, local::SENTINEL_FILE));
            candidates.push(Candidate { chain: Chain { session, epoch: sources.epoch() }, last_used, bytes });
        }
        candidates.sort_by_key(|candidate| candidate.last_used);
        Ok(candidates)
    }

    /// Whether it did. A folder in which a turn runs is passed over.
    async fn evict(&self, call: &Call, chain: &Chain) -> Result<bool> {
        let folder = self.folder(&chain.session);
        let Some(lock) = folder.lock_unless(call, || Ok(true)).await? else { return Ok(false) };
        let holding = block_in_place(|| Holding::read(self, chain))?;
        let fetched = if_kept(self.fetch(call, chain, None, Wanted::Proof).await)?;
        heavy(call, |call| {
            let is_known_as_ours = holding.sources.owner() == Some(&holding.owner);
            let may_go = match &fetched {
                None => is_known_as_ours && holding.origin().is_some_and(|origin| origin.epoch == chain.epoch),
                Some(fetched) => {
                    // A snapshot without a hash proves whole only when it is read.
                    if fetched.stored.content_hash.is_none() {
                        archive::read_through(call, &self.to_unpack(chain, fetched))?;
                    }
                    !holding.is_foreign()
                        && self.settings.exclude.find(call, &folder.path)?.is_empty()
                        && holding.worth(call, fetched)?.fate() == Fate::Deleted
                }
            };
            if !may_go || !folder.exists()? {
                return Ok(false);
            }
            call.check()?;
            super::cache::forget(&folder.path);
            // A session that the store has lost looks just like one that another worker has deleted.
            if fetched.is_none() && !(holding.sources.is_deleted && holding.is_untouched(call)?) {
                return self.set_aside(call, &lock, &holding).map(|()| true);
            }
            lock.remove().map(|()| true)
        })
        .await
    }
}

/// The other folders may still be freed after such a failure. That may also make the room that this one lacked.
fn concerns_one_session(code: Code) -> bool {
    use Code::*;
    matches!(
        code,
        SnapshotDamaged
            | UnsupportedFormat
            | UnsafePath
            | LimitExceeded
            | AccessDenied
            | FileChanged
            | NoSpace
            | Locked
    )
}
