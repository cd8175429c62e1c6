//! A turn: bring the folder up to date, let the caller work in it, and store the outcome once.
//!
//! The sentinel stands from before the work until the marker names the new version, so a worker that dies in between
//! leaves a folder that the next turn does not trust.

use std::{path::Path, time::Instant};

use serde::Serialize;

use super::{
    Chain, Commit, Sessions, TurnKey,
    folder::SessionFolder,
    json, local,
    retry::{Retry, lock_pause},
    staging::{self, Claim},
    store::{Step, Stored},
    threads::{at_length, briefly},
};
use crate::{error::Result, fault, number, timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Fresh,
    Warm,
    Hydrated,
}

pub enum Beginning {
    /// The caller does its work, and then calls [`Turn::finish`].
    Run { start: Start, base_version: u64 },
    /// The turn was stored already.
    Over(Ending),
}

pub enum Ending {
    Committed {
        version: u64,
    },
    /// `turn_commit` is the stored turn-commit file. A twin that did not go through a turn may have written none.
    Replayed {
        version: u64,
        turn_commit: Option<String>,
    },
    Superseded(Stored),
}

/// Keeps the turns of other threads and processes out of a session's folder.
pub struct TurnLock {
    _claim: Claim,
}

#[derive(Clone)]
pub struct Turn {
    sessions: Sessions,
    chain: Chain,
    key: TurnKey,
    folder: SessionFolder,
}

/// A folder that no turn was interrupted in.
struct Clean {
    version: u64,
    content_hash: Option<String>,
}

impl Clean {
    /// The version that a turn can build on without restoring.
    fn warm_version(&self, stored: Option<&Stored>) -> Option<u64> {
        let Some(stored) = stored else { return Some(self.version) };
        let hashes_agree = self.content_hash.as_ref().zip(stored.content_hash.as_ref()).is_none_or(|(a, b)| a == b);
        (!stored.is_versioned() || (self.version == stored.version && hashes_agree)).then_some(stored.version)
    }
}

impl Turn {
    pub fn new(sessions: &Sessions, chain: Chain, key: TurnKey) -> Self {
        let folder = SessionFolder { is_in_turn: true, ..sessions.folder(&chain) };
        Self { folder, sessions: sessions.clone(), chain, key }
    }

    pub fn session_dir(&self) -> &Path {
        &self.folder.path
    }

    /// Waits for as long as another turn runs in the folder. The lock must be held from `begin` until after `finish`.
    pub async fn lock(&self) -> Result<TurnLock> {
        let started = Instant::now();
        loop {
            if let Some(claim) = self.locally(|turn| turn.folder.try_lock()).await? {
                return Ok(TurnLock { _claim: claim });
            }
            tokio::time::sleep(lock_pause(started.elapsed())).await;
        }
    }

    pub async fn begin(&self) -> Result<Beginning> {
        let stored = self.sessions.probe(&self.chain).await?;
        fault::point("turn-probed");
        let holds_this_turn = stored.as_ref().is_some_and(|stored| self.is_in(stored));
        let clean = if holds_this_turn { None } else { self.locally(Self::inspect).await? };
        let (start, base_version) = match (clean.and_then(|clean| clean.warm_version(stored.as_ref())), stored) {
            (Some(version), _) => (Start::Warm, version),
            (None, None) => {
                let folder = self.folder.clone();
                at_length(move || folder.start_afresh()).await?;
                (Start::Fresh, 0)
            }
            (None, Some(_)) => {
                let (restored, turn_commit) = self.restore().await?;
                // A twin may also have landed between the probe and the download.
                if turn_commit.is_some() && (holds_this_turn || self.is_in(&restored)) {
                    self.sessions.backend.tidy_up(&self.chain.session).await;
                    return Ok(Beginning::Over(Ending::Replayed { version: restored.version, turn_commit }));
                }
                (Start::Hydrated, restored.version)
            }
        };
        self.locally(|turn| local::write_sentinel(&turn.folder.path, Some(&turn.key))).await?;
        fault::point("turn-begun");
        Ok(Beginning::Run { start, base_version })
    }

    /// `turn_commit` is the JSON of the turn's key and result.
    pub async fn finish(&self, base_version: u64, turn_commit: String) -> Result<Ending> {
        fault::point("turn-worked");
        self.locally(move |turn| {
            turn.folder.check_ready(&[], "commit")?;
            local::write_turn_commit(&turn.folder.path, &turn_commit)
        })
        .await?;
        fault::point("turn-result-written");
        let step = Step { version: base_version + 1, turn_key: self.key.clone() };
        match self.sessions.commit_with(Retry::StoreFailures, &self.chain, step).await? {
            Commit::Landed(stored) => {
                fault::point("turn-committed");
                let version = stored.version;
                // The turn is stored whatever happens here. A folder that stays dirty only costs the next one a restore.
                let _ = self.locally(move |turn| turn.mark_clean(&stored)).await;
                Ok(Ending::Committed { version })
            }
            Commit::Already(_) => Ok(match self.restore().await? {
                (restored, None) if !self.is_in(&restored) => Ending::Superseded(restored),
                (restored, turn_commit) => Ending::Replayed { version: restored.version, turn_commit },
            }),
            Commit::Conflict(stored) => Ok(Ending::Superseded(stored)),
        }
    }

    fn is_in(&self, stored: &Stored) -> bool {
        stored.turn_key.as_ref() == Some(&self.key)
    }

    fn inspect(&self) -> Result<Option<Clean>> {
        staging::collect(&self.folder.state_dir);
        let is_complete = self.folder.shortcoming(&self.sessions.settings.required_files)?.is_none();
        if !is_complete || local::read_sentinel(&self.folder.path).is_some() {
            return Ok(None);
        }
        Ok(match local::read_marker(&self.folder.path) {
            None => (self.chain.epoch == 0).then_some(Clean { version: 0, content_hash: None }),
            Some(marker) => (number::whole("version", marker.version).ok())
                .filter(|_| marker.epoch == self.chain.epoch as f64)
                .map(|version| Clean { version, content_hash: marker.content_hash }),
        })
    }

    /// Gives what was restored, and its turn-commit file if that is this turn's.
    async fn restore(&self) -> Result<(Stored, Option<String>)> {
        let restored = self.sessions.hydrate_into(&self.chain, self.folder.clone()).await?;
        self.locally(move |turn| {
            turn.mark_clean(&restored)?;
            let own = local::read_turn_commit(&turn.folder.path).filter(|commit| commit.turn_key == turn.key);
            Ok((restored, own.map(|commit| commit.json)))
        })
        .await
    }

    fn mark_clean(&self, stored: &Stored) -> Result<()> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Marker<'a> {
            version: u64,
            #[serde(skip_serializing_if = "Option::is_none")]
            turn_key: Option<&'a TurnKey>,
            #[serde(skip_serializing_if = "Option::is_none")]
            content_hash: Option<&'a String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            epoch: Option<u64>,
            updated_at: String,
        }

        let marker = Marker {
            version: stored.version,
            turn_key: stored.turn_key.as_ref(),
            content_hash: stored.content_hash.as_ref().filter(|_| stored.is_versioned()),
            epoch: self.chain.later_epoch(),
            updated_at: timestamp::now(),
        };
        local::write_marker(&self.folder.path, &json::to_text(&marker))?;
        fault::point("turn-marked");
        local::clear_sentinel(&self.folder.path);
        Ok(())
    }

    async fn locally<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Result<T> {
        let turn = self.clone();
        briefly(move || work(&turn)).await
    }
}
