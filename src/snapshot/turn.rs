//! A turn: bring the folder up to date, let the caller work in it, and store the outcome once.
//!
//! The sentinel stands from before the work until the marker names the new version, so a worker that dies in between
//! leaves a folder that the next turn does not trust.

use tokio::task::block_in_place;

use super::{
    Chain, Commit, Epoch, Sessions, TurnKey, Version,
    folder::{FolderLock, SessionFolder},
    local::{self, SentinelWriter},
    retry::Retry,
    staging,
    store::{NewVersion, Stored},
};
use crate::{
    call::{Call, Place, Queue, log},
    error::{Result, fail},
    fault,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Fresh,
    Warm,
    Hydrated,
}

impl Start {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Fresh => "fresh",
            Self::Warm => "warm",
            Self::Hydrated => "hydrated",
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Beginning {
    /// The caller does its work, and then calls [`Turn::finish`].
    Run { start: Start, base: Version },
    /// The turn was stored already.
    Over(Ending),
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    Committed(Version),
    /// `turn_commit` is the stored turn-commit file. A twin that did not go through a turn may have written none.
    Replayed {
        version: Version,
        turn_commit: Option<String>,
    },
    Superseded(Stored),
}

/// Holds up the later turns in its folder until it is dropped.
pub struct Turn {
    sessions: Sessions,
    chain: Chain,
    key: TurnKey,
    folder: SessionFolder,
    /// The version that the caller's work builds on, once it may start.
    base: Option<Version>,
    // Released in this order, so that the next in line finds the lock free.
    lock: Option<FolderLock>,
    place: Place,
}

/// A folder that no turn was interrupted in.
struct Clean {
    version: Version,
    content_hash: Option<String>,
    /// A power loss may have damaged it.
    is_in_doubt: bool,
}

impl Clean {
    /// The version that a turn can build on without restoring.
    fn warm_version(&self, stored: Option<&Stored>) -> Option<Version> {
        if self.is_in_doubt {
            return None;
        }
        let Some(stored) = stored else { return Some(self.version) };
        let hashes_agree = self.content_hash.as_ref().zip(stored.content_hash.as_ref()).is_none_or(|(a, b)| a == b);
        (!stored.is_versioned() || (self.version == stored.version && hashes_agree)).then_some(stored.version)
    }
}

impl Turn {
    /// Turns in one folder run in the order in which they were made.
    pub fn new(sessions: &Sessions, chain: Chain, key: TurnKey) -> Self {
        static TURNS: Queue = Queue::new();
        let folder = sessions.folder(&chain.session);
        let place = TURNS.join(folder.path.clone());
        Self { sessions: sessions.clone(), chain, key, folder, base: None, lock: None, place }
    }

    pub fn session_dir(&self) -> &std::path::Path {
        &self.folder.path
    }

    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// The store's `maxUnpackedBytes`, which all that the turn stores counts against.
    pub fn most_unpacked_bytes(&self) -> u64 {
        self.sessions.settings.limits.unpacked_bytes
    }

    pub async fn begin(&mut self, call: &Call) -> Result<Beginning> {
        let beginning = self.prepare(call).await?;
        self.start(call, beginning)
    }

    /// The first half of [`begin`](Self::begin). A turn that ends here leaves a folder that the next one trusts.
    pub async fn prepare(&mut self, call: &Call) -> Result<Beginning> {
        self.place.reach_front(call).await?;
        let lock = self.folder.lock_for_turn(call).await?;
        let beginning = self.bring_up_to_date(call, &lock).await?;
        self.lock = Some(lock);
        Ok(beginning)
    }

    pub fn start(&mut self, call: &Call, beginning: Beginning) -> Result<Beginning> {
        if let Beginning::Run { start, base } = beginning {
            log!(call, "starting {} at version {base} of {}", start.as_str(), self.chain);
            block_in_place(|| local::write_sentinel(&self.folder.path, Some(&self.key), SentinelWriter::Turn))?;
            fault::point("turn-begun");
            self.base = Some(base);
        }
        Ok(beginning)
    }

    async fn bring_up_to_date(&self, call: &Call, lock: &FolderLock) -> Result<Beginning> {
        let stored = self.sessions.probe(call, &self.chain).await?;
        fault::point("turn-probed");
        let holds_this_turn = stored.as_ref().is_some_and(|stored| self.is_in(stored));
        let clean = if holds_this_turn { None } else { block_in_place(|| self.inspect(stored.is_some()))? };
        call.check()?;
        if let Some(base) = clean.as_ref().and_then(|clean| clean.warm_version(stored.as_ref())) {
            return self.run_unless_kept(call, stored.as_ref(), Start::Warm, base).await;
        }
        // A clean folder may be newer than a snapshot without a version.
        if stored.as_ref().is_none_or(|stored| clean.is_some() && !stored.is_versioned()) {
            block_in_place(|| if stored.is_none() { lock.start_afresh() } else { lock.set_aside() })?;
        }
        if stored.is_none() {
            return Ok(Beginning::Run { start: Start::Fresh, base: Version::NONE });
        }
        let (restored, turn_commit) = self.restore(call, lock).await?;
        // A twin may also have landed between the probe and the download.
        if turn_commit.is_some()
            && let Some(version) = self.own_version([Some(&restored), stored.as_ref()].into_iter().flatten())
        {
            // The attempt that was stored may have died just after its commit point.
            self.sessions.backend.tidy_up(&self.chain.session);
            if self.sessions.may_have_packs(&restored) {
                let _ = self.sessions.sweep(call, &self.chain).await;
            }
            return Ok(Beginning::Over(Ending::Replayed { version, turn_commit }));
        }
        self.run_unless_kept(call, Some(&restored), Start::Hydrated, restored.version).await
    }

    /// The folder holds `stored`, whose history may have this turn.
    async fn run_unless_kept(
        &self,
        call: &Call,
        stored: Option<&Stored>,
        start: Start,
        base: Version,
    ) -> Result<Beginning> {
        let replay = self.sessions.kept_turn(call, &self.chain, stored, &self.key).await?;
        call.check().map(|()| replay.map_or(Beginning::Run { start, base }, Beginning::Over))
    }

    /// `turn_commit` is the JSON of the turn's key and result.
    pub async fn finish(&self, call: &Call, turn_commit: &str) -> Result<Ending> {
        let (Some(base), Some(lock)) = (self.base, &self.lock) else { fail!(Internal, "The turn has not begun") };
        fault::point("turn-worked");
        call.check()?;
        self.check_folder()?;
        block_in_place(|| local::write_turn_commit(&self.folder.path, turn_commit))?;
        fault::point("turn-result-written");
        let new = NewVersion { base, turn_key: self.key.clone() };
        match self.sessions.commit_with(call, Retry::StoreFailures, &self.chain, new).await? {
            Commit::Landed(stored) => {
                fault::point("turn-committed");
                // The turn is stored whatever happens here. A folder that stays dirty only costs the next one a restore.
                let _ = block_in_place(|| self.mark_clean(&stored));
                Ok(Ending::Committed(stored.version))
            }
            // The turn is stored, if by a twin, so an abort comes too late.
            Commit::Already(twin) => self.adopt_twin(&call.shielded(), lock, &twin).await,
            // A twin may have landed, and other turns on top of it.
            Commit::Conflict(stored) => {
                match self.sessions.kept_turn(call, &self.chain, Some(&stored), &self.key).await? {
                    Some(replay) => self.restore(&call.shielded(), lock).await.map(|_| replay),
                    None => Ok(Ending::Superseded(stored)),
                }
            }
        }
    }

    /// Further turns may land before the twin's files are here.
    async fn adopt_twin(&self, call: &Call, lock: &FolderLock, twin: &Stored) -> Result<Ending> {
        let (restored, turn_commit) = self.restore(call, lock).await?;
        if (turn_commit.is_some() || self.is_in(&restored))
            && let Some(version) = self.own_version([&restored, twin])
        {
            return Ok(Ending::Replayed { version, turn_commit });
        }
        let replay = self.sessions.kept_turn(call, &self.chain, Some(&restored), &self.key).await?;
        Ok(replay.unwrap_or(Ending::Superseded(restored)))
    }

    /// Fails if the caller's work has removed the folder.
    pub fn check_folder(&self) -> Result<()> {
        block_in_place(|| self.folder.check_ready(&[], "commit"))
    }

    fn is_in(&self, stored: &Stored) -> bool {
        stored.turn_key.as_ref() == Some(&self.key)
    }

    /// The first of these that this turn stored. A revert to it has its files too, but is another version.
    fn own_version<'a>(&self, seen: impl IntoIterator<Item = &'a Stored>) -> Option<Version> {
        seen.into_iter().find(|stored| self.is_in(stored)).map(|stored| stored.version)
    }

    fn inspect(&self, is_stored: bool) -> Result<Option<Clean>> {
        staging::collect(&self.folder.state_dir);
        let is_complete = self.folder.shortcoming(&self.sessions.settings.required_files)?.is_none();
        if !is_complete || local::read_sentinel(&self.folder.path).is_some() {
            return Ok(None);
        }
        let marker = local::read_marker(&self.folder.path)?;
        // A folder that never came from a store, and that none can replace, is the caller's own start.
        let is_in_doubt =
            (is_stored || marker.is_some()) && local::is_from_earlier_boot(&self.folder.path, marker.as_ref());
        let (version, content_hash) = match marker {
            None => ((self.chain.epoch == Epoch::FIRST).then_some(Version::NONE), None),
            Some(marker) => (marker.version.filter(|_| marker.epoch == Some(self.chain.epoch)), marker.content_hash),
        };
        Ok(version.map(|version| Clean { version, content_hash, is_in_doubt }))
    }

    /// Gives what was restored, and its turn-commit file if that is this turn's.
    async fn restore(&self, call: &Call, lock: &FolderLock) -> Result<(Stored, Option<String>)> {
        let restored = self.sessions.hydrate_holding(call, &self.chain, Some(lock)).await?;
        block_in_place(|| {
            self.mark_clean(&restored)?;
            let own = local::read_turn_commit(&self.folder.path)?.filter(|commit| commit.turn_key == self.key);
            Ok((restored, own.map(|commit| commit.json)))
        })
    }

    fn mark_clean(&self, stored: &Stored) -> Result<()> {
        local::write_marker(&self.folder.path, &local::marker_fields(stored, self.chain.epoch))?;
        fault::point("turn-marked");
        local::clear_sentinel(&self.folder.path);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clean_folder_is_warm_unless_the_store_has_another_version_or_hash() {
        let version = |number| Version::new("version", number).unwrap();
        let clean = Clean { version: version(2.0), content_hash: Some("ours".into()), is_in_doubt: false };
        let warm = |number, hash: Option<&str>| {
            let stored = Stored { version: version(number), content_hash: hash.map(Into::into), ..Stored::default() };
            clean.warm_version(Some(&stored)).map(Version::get)
        };
        assert_eq!(clean.warm_version(None), Some(version(2.0)));
        assert_eq!([warm(0.0, Some("other")), warm(2.0, Some("ours")), warm(2.0, None)], [Some(0), Some(2), Some(2)]);
        assert_eq!([warm(2.0, Some("other")), warm(3.0, Some("ours"))], [None, None]);
    }
}
