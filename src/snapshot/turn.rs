//! A turn: bring the folder up to date, let the caller work in it, and store the outcome once.
//!
//! The sentinel stands from before the work until the marker names the new version, so a worker that dies in between
//! leaves a folder that the next turn does not build on. The turn's line in the ledger says that its work is complete,
//! and that only the commit is left to do.

use std::path::Path;

use tokio::task::block_in_place;

use super::{
    Chain, Commit, Sessions, TurnKey, Version,
    fetched::if_kept,
    folder::{FolderLock, SessionFolder},
    holding::{Holding, Unstored, Warm},
    ledger::{Ledger, UNKNOWN_ATTEMPT},
    local::{self, Ended, Sentinel, TURN_COMMIT_FILE, TurnCommit},
    marker::{Mark, Marker},
    publish::Written,
    replace::{Fate, Remains},
    retry::Retry,
    staged::Requires,
    staging,
    store::{NewVersion, Stored},
};
use crate::{
    call::{Call, Place, Queue, log},
    error::{Result, error, fail},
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
    /// An earlier attempt has done the work in this folder, and only [`Turn::store`] is left.
    Resume { turn_commit: String, lacks_code: bool },
    /// The turn was stored already.
    Over(Ending),
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    Committed(Version),
    /// `turn_commit` is a JSON object with the stored turn's `result`.
    Replayed {
        version: Version,
        turn_commit: String,
    },
    /// By another turn, or by a delete.
    Superseded(Stored),
}

/// How far the caller's work came in a turn that has failed.
#[derive(Clone, Copy)]
pub enum Body<'a> {
    Failed,
    /// With the JSON of the turn's key and result, unless the result is no JSON.
    Returned(Option<&'a str>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// The folder is not this turn's to answer for: its work has not begun, or is stored.
    Idle,
    Working,
    /// The ledger has its line.
    Finished,
}

/// Holds up the later turns in its folder until it is dropped.
pub struct Turn {
    sessions: Sessions,
    chain: Chain,
    key: TurnKey,
    attempt: String,
    folder: SessionFolder,
    stage: Stage,
    /// What the folder came from.
    base: Option<Stored>,
    ledger: Ledger,
    warm: Warm,
    is_marked: bool,
    has_worktree: bool,
    // Released in this order, so that the next in line finds the lock free.
    lock: Option<FolderLock>,
    place: Place,
}

impl Turn {
    /// Turns in one folder run in the order in which they were made.
    pub fn new(sessions: &Sessions, chain: Chain, key: TurnKey) -> Self {
        static TURNS: Queue = Queue::new();
        let folder = sessions.folder(&chain.session);
        Self {
            sessions: sessions.clone(),
            ledger: Ledger::empty(&chain),
            chain,
            key,
            attempt: staging::unique_name()[..12].to_owned(),
            stage: Stage::Idle,
            base: None,
            warm: Warm::default(),
            is_marked: false,
            has_worktree: false,
            lock: None,
            place: TURNS.join(folder.path.clone()),
            folder,
        }
    }

    pub fn session_dir(&self) -> &Path {
        &self.folder.path
    }

    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// From here on, the folder is whole only with the worktree's code.
    pub fn take_worktree_along(&mut self) {
        self.has_worktree = true;
    }

    /// Tells this attempt at the turn from every other.
    pub fn attempt(&self) -> &str {
        &self.attempt
    }

    /// The newest attempt that the folder's snapshot has.
    pub fn last_attempt(&self) -> Option<&str> {
        self.ledger.last().map(|line| line.attempt).filter(|attempt| *attempt != UNKNOWN_ATTEMPT)
    }

    /// Whether the folder's snapshot has that attempt, or had it before a revert.
    pub fn has_stored(&self, attempt: &str) -> bool {
        self.ledger.has_attempt(attempt)
    }

    /// The store's `maxUnpackedBytes`, which all that the turn stores counts against.
    pub fn most_unpacked_bytes(&self) -> u64 {
        self.sessions.settings.limits.unpacked_bytes
    }

    /// Brings the folder up to date. A turn that ends here leaves a folder that the next one trusts.
    pub async fn prepare(&mut self, call: &Call) -> Result<Beginning> {
        self.place.reach_front(call).await?;
        self.lock = Some(self.folder.lock_for_turn(call).await?);
        self.bring_up_to_date(call, true).await
    }

    /// Gives up a [`Beginning::Resume`]. The earlier attempt's folder is set aside.
    pub async fn start_over(&mut self, call: &Call) -> Result<Beginning> {
        (self.stage, self.attempt) = (Stage::Idle, staging::unique_name()[..12].to_owned());
        self.bring_up_to_date(call, false).await
    }

    /// Comes just before the caller's work.
    pub fn start(&mut self, call: &Call, beginning: Beginning) -> Result<Beginning> {
        if let Beginning::Run { start, base } = beginning {
            log!(call, "starting {} at version {base} of {}", start.as_str(), self.chain);
            let (attempt, from_snapshot) = (Some(self.attempt.clone()), self.warm.has_nothing_new);
            let has_worktree = self.has_worktree;
            let sentinel = Sentinel { run_turn: true, attempt, from_snapshot, has_worktree, ..Sentinel::default() };
            block_in_place(|| sentinel.write(&self.folder.path, Some(&self.key)))?;
            self.stage = Stage::Working;
            if !self.is_marked {
                let (owner, stored) = (&self.sessions.owner(&self.chain.session), self.base.as_ref());
                let mark = Mark { owner, epoch: self.chain.epoch, stored, inventory: None };
                block_in_place(|| mark.write(&self.folder.path, None))?;
            }
            fault::point("turn-begun");
        }
        Ok(beginning)
    }

    async fn bring_up_to_date(&mut self, call: &Call, may_resume: bool) -> Result<Beginning> {
        let (sessions, chain) = (&self.sessions.clone(), &self.chain.clone());
        self.base = sessions.probe(call, chain).await?;
        fault::point("turn-probed");
        let (holding, unstored, warm) = block_in_place(|| -> Result<_> {
            staging::collect(&self.folder.state_dir);
            sessions.expire_set_aside_if_due(call);
            let holding = Holding::read(sessions, chain)?;
            let unstored = holding.unstored_turn(&self.key, self.base.as_ref())?.filter(|_| may_resume);
            let warm = holding.warm(self.base.as_ref())?;
            if holding.sources.is_deleted && self.base.is_some() && holding.is_at(self.base.as_ref()) {
                local::forget_deleted(&self.folder.path);
            }
            Ok((holding, unstored, warm))
        })?;
        call.check()?;
        if let Some(Unstored { attempt, turn_commit, lacks_code }) = unstored {
            log!(call, "storing the attempt at this turn that has finished in {}", self.folder.path.display());
            (self.stage, self.attempt, self.ledger) = (Stage::Finished, attempt, holding.ledger);
            return Ok(Beginning::Resume { turn_commit, lacks_code });
        }
        let start = match warm {
            Some(warm) => {
                self.is_marked = holding.sources.has_own_marker() && !holding.is_foreign();
                (self.warm, self.ledger) = (warm, holding.ledger.up_to(self.base_version()));
                Start::Warm
            }
            None => self.replace_folder(call, &holding).await?,
        };
        let Some(replay) = self.replay(call).await? else {
            return call.check().map(|()| Beginning::Run { start, base: self.base_version() });
        };
        // The attempt that was stored may have died just after its commit point.
        sessions.backend.tidy_up(&chain.session);
        if start == Start::Hydrated && self.base.as_ref().is_some_and(|stored| sessions.may_have_packs(stored)) {
            let _ = sessions.sweep(call, chain).await;
        }
        Ok(Beginning::Over(replay))
    }

    /// Gives the folder what is stored now, which may be nothing.
    async fn replace_folder(&mut self, call: &Call, holding: &Holding<'_>) -> Result<Start> {
        let Some(lock) = &self.lock else { fail!(Internal, "The turn has not begun") };
        let restored = match self.base {
            Some(_) => if_kept(self.sessions.restore(call, &self.chain, lock, holding).await)?,
            None => None,
        };
        let start = match &restored {
            Some((_, true)) => Start::Warm,
            Some((_, false)) => Start::Hydrated,
            None => {
                let inherits = self.sessions.inherits(call, holding, None).await?;
                block_in_place(|| {
                    let is_empty = !holding.is_foreign()
                        && self.sessions.inventory(call, &self.folder).is_ok_and(|inventory| inventory.is_empty());
                    self.sessions.clear(
                        call,
                        lock,
                        holding,
                        if is_empty { Fate::Deleted } else { Fate::SetAside },
                        Remains::NewFolder { inherits },
                    )
                })?;
                Start::Fresh
            }
        };
        (self.stage, self.base) = (Stage::Idle, restored.map(|(stored, _)| stored));
        (self.is_marked, self.warm) =
            (start == Start::Hydrated, Warm { names: None, has_nothing_new: start != Start::Warm });
        self.ledger = block_in_place(|| Ledger::read(&self.folder.path, &self.chain))?.up_to(self.base_version());
        Ok(start)
    }

    fn base_version(&self) -> Version {
        self.base.as_ref().map_or(Version::NONE, |stored| stored.version)
    }

    /// This turn as it was stored before, if it was. The folder holds the newest version.
    async fn replay(&self, call: &Call) -> Result<Option<Ending>> {
        let (Self { sessions, chain, key, .. }, line) = (self, self.ledger.find(&self.key));
        let version = match (line, &self.base) {
            (Some(line), _) => Some(line.version),
            (None, Some(stored)) => sessions.version_of(call, chain, stored, key).await?,
            (None, None) => None,
        };
        let Some(version) = version else { return Ok(None) };
        let mut turn_commit = line.and_then(|line| line.turn_commit());
        if turn_commit.is_none() {
            turn_commit = block_in_place(|| local::read_turn_commit(&self.folder.path))?.and_then(|it| it.if_of(key));
        }
        // Only a history has a version other than the newest.
        let may_be_kept = |stored: &Stored| stored.version == version || sessions.may_have_packs(stored);
        if turn_commit.is_none() && self.base.as_ref().is_some_and(may_be_kept) {
            let stored = if_kept(sessions.read_file(call, chain, Some(version), TURN_COMMIT_FILE).await)?;
            turn_commit = stored.flatten().and_then(TurnCommit::parse).and_then(|it| it.if_of(key));
        }
        let lost = || {
            error!(ResultNotKept, "This turn is stored as version {version} of {chain}, but its result is not kept")
                .advising("Give a turn that should run again a new key")
        };
        Ok(Some(Ending::Replayed { version, turn_commit: turn_commit.ok_or_else(lost)? }))
    }

    /// `turn_commit` is the JSON of the turn's key and result.
    pub async fn finish(&mut self, call: &Call, turn_commit: &str) -> Result<Ending> {
        fault::point("turn-worked");
        block_in_place(|| self.note_result(turn_commit))?;
        fault::point("turn-result-written");
        self.store(call).await
    }

    fn note_result(&mut self, turn_commit: &str) -> Result<()> {
        if self.stage != Stage::Working {
            fail!(Internal, "The turn has not begun");
        }
        self.folder.check_ready(&[], "commit")?;
        self.follow_own_commits()?;
        let (path, base) = (&self.folder.path, self.base_version());
        // A write that has failed before may have added the line.
        self.ledger = std::mem::replace(&mut self.ledger, Ledger::empty(&self.chain)).up_to(base);
        self.base.iter().try_for_each(|stored| self.ledger.catch_up(path, stored))?;
        local::write_turn_commit(path, turn_commit)?;
        self.ledger.add(&self.key, &self.attempt, base.next(), Some(turn_commit));
        self.ledger.save(path)?;
        self.stage = Stage::Finished;
        Ok(())
    }

    /// A body may save its progress with `commitSnapshot`. The rest of its work then builds on that version.
    fn follow_own_commits(&mut self) -> Result<()> {
        let Some(Marker { version: Some(version), epoch, owner, content_hash, .. }) = Marker::read(&self.folder.path)?
        else {
            return Ok(());
        };
        let is_ours = epoch == Some(self.chain.epoch) && owner == Some(self.sessions.owner(&self.chain.session));
        if is_ours && version > self.base_version() {
            self.base = Some(Stored { version, content_hash, ..Stored::default() });
            self.warm.names = None;
        }
        Ok(())
    }

    /// Stores a turn that has finished.
    pub async fn store(&mut self, call: &Call) -> Result<Ending> {
        call.check()?;
        let (sessions, chain) = (&self.sessions.clone(), &self.chain.clone());
        let new = NewVersion { base: self.base_version(), turn_key: self.key.clone() };
        let (version, requires) = (new.version(), Requires::exactly(self.base.as_ref()));
        let Written { commit, inventory } =
            sessions.commit_with(call, Retry::StoreFailures, chain, new, requires).await?;
        let rival = match commit {
            Commit::Landed(stored) => {
                fault::point("turn-committed");
                self.stage = Stage::Idle;
                let (owner, path) = (&sessions.owner(&chain.session), &self.folder.path);
                let mark = Mark { owner, epoch: chain.epoch, stored: Some(&stored), inventory: inventory.as_deref() };
                // The turn is stored whatever happens here. A folder that stays dirty only costs the next one a restore.
                let _ = block_in_place(|| {
                    mark.write(path, self.warm.names.as_deref()).map(|()| local::clear_sentinel(path))
                });
                return Ok(Ending::Committed(stored.version));
            }
            Commit::Already(twin) => twin,
            // A twin may have landed, and other turns on top of it.
            Commit::Conflict(rival) if rival.version > version && self.is_stored_below(call, &rival).await? => rival,
            Commit::Conflict(rival) => return Ok(Ending::Superseded(rival)),
        };
        // The turn is stored, if by a twin, so an abort comes too late.
        let (call, holding) = (&call.shielded(), block_in_place(|| Holding::read(sessions, chain))?);
        self.base = Some(rival);
        self.replace_folder(call, &holding).await?;
        Ok(self.replay(call).await?.unwrap_or_else(|| Ending::Superseded(self.base.clone().unwrap_or_default())))
    }

    async fn is_stored_below(&self, call: &Call, newest: &Stored) -> Result<bool> {
        if self.sessions.version_of(call, &self.chain, newest, &self.key).await?.is_some() {
            return Ok(true);
        }
        let ledger = if_kept(self.sessions.stored_ledger(call, &self.chain).await)?;
        Ok(ledger.is_some_and(|ledger| ledger.find(&self.key).is_some()))
    }

    /// Fails if the caller's work has removed the folder.
    pub fn check_folder(&self) -> Result<()> {
        block_in_place(|| self.folder.check_ready(&[], "commit"))
    }

    /// Notes how a turn has ended that leaves its folder dirty. Without the note, the folder is set aside in any case.
    pub fn end(&mut self, body: Body, lacks_code: bool) {
        if self.stage == Stage::Idle {
            return;
        }
        let has_returned = self.stage == Stage::Finished || matches!(body, Body::Returned(_));
        let mut ended = Ended { attempt: self.attempt.clone(), has_returned, lacks_code, fingerprint: None };
        // The note comes first, or a kill could leave a finished turn that seems to have its code.
        if let (Stage::Working, Body::Returned(Some(turn_commit))) = (self.stage, body) {
            let _ = ended.write(&self.folder.path).and_then(|()| self.note_result(turn_commit));
        }
        ended.fingerprint = self.sessions.inventory(&Call::default(), &self.folder).ok().map(|it| it.fingerprint);
        let _ = ended.write(&self.folder.path);
    }
}
