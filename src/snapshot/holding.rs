//! What a session's folder holds, and how that stands to what is stored.
//!
//! Every call that builds on a folder, stores it, replaces it or removes it asks here first:
//!
//! | Question | Answer |
//! | --- | --- |
//! | May a turn build on it? | [`Holding::warm`]: only on exactly the snapshot that it came from, with no file lost. |
//! | Is it a finished turn that only needs storing? | [`Holding::unstored_turn`] |
//! | May it be deleted? | [`Holding::worth`]: only if a snapshot has all of it, but for what a failed turn wrote. |

use std::path::Path;

use super::{
    Chain, Epoch, Sessions, TurnKey, Version,
    archive::{self, Ancestor, Comparison, Drift, Inventory},
    fetched::Fetched,
    folder::SessionFolder,
    inheritance::Provenance,
    ledger::Ledger,
    local::{self, Ended, NAMES_FILE, SENTINEL_FILE, Sentinel},
    marker::{self, Marker},
    store::Stored,
};
use crate::{
    call::Call,
    error::{Code, Error, Result, error},
    fs::stamp::Time,
};

const END_OF_TIME: Time = (i64::MAX, 0);

/// What says where a folder came from.
pub struct Sources {
    marker: Option<Marker>,
    /// Only a marker of a caller's own can be older than this.
    attached: Option<Marker>,
    /// For a folder of which `dehydrate` has left only the excluded files.
    pub left_by: Option<Provenance>,
    /// This worker has deleted the session since the folder's last turn began.
    pub is_deleted: bool,
}

impl Sources {
    pub fn read(folder: &Path) -> Result<Self> {
        let marker = Marker::read(folder)?;
        let is_ours = marker.as_ref().is_some_and(|marker| marker.owner.is_some());
        if is_ours {
            return Ok(Self { marker, attached: None, left_by: None, is_deleted: local::is_deleted(folder) });
        }
        let mut sources = Self { marker, attached: Marker::read_attached(folder), left_by: None, is_deleted: false };
        if !sources.name_a_snapshot() {
            sources.left_by = Provenance::read(folder)?;
        }
        Ok(sources)
    }

    fn iter(&self) -> impl Iterator<Item = &Marker> {
        self.attached.iter().chain(&self.marker)
    }

    /// Whether a turn keeps the marker up to date.
    pub fn has_own_marker(&self) -> bool {
        self.marker.as_ref().is_some_and(|marker| marker.owner.is_some())
    }

    pub fn owner(&self) -> Option<&str> {
        self.iter().find_map(|source| source.owner.as_deref())
    }

    pub fn is_foreign_to(&self, owner: &str) -> bool {
        self.owner().is_some_and(|own| own != owner)
    }

    pub fn epoch(&self) -> Epoch {
        self.iter().find_map(|source| source.epoch).unwrap_or(Epoch::FIRST)
    }

    pub fn name_a_snapshot(&self) -> bool {
        self.iter().any(Marker::names_a_snapshot)
    }

    /// The [id](Stored::id) of the snapshot that the folder came from, if that is known.
    pub fn snapshot_id(&self) -> Option<String> {
        self.iter().find_map(|source| source.content_hash.clone().or(source.snapshot.clone()))
    }

    pub fn written(&self) -> Option<Time> {
        self.iter().map(|source| source.written).max()
    }
}

/// A turn that began in the folder, and did not leave it clean.
struct Unfinished {
    sentinel: Sentinel,
    ended: Option<Ended>,
    /// Its body has returned, and the ledger has its line.
    has_result: bool,
}

pub struct Holding<'a> {
    sessions: &'a Sessions,
    pub chain: &'a Chain,
    pub folder: SessionFolder,
    pub owner: String,
    pub sources: Sources,
    pub ledger: Ledger,
    unfinished: Option<Unfinished>,
}

/// A folder that a turn can build on.
#[derive(Default)]
pub struct Warm {
    /// The list of its names, as it was last written.
    pub names: Option<Vec<u8>>,
    /// Whether it is known to have no file beyond those of its snapshot.
    pub has_nothing_new: bool,
}

/// A turn whose body has returned, and whose commit failed.
pub struct Unstored {
    pub attempt: String,
    pub turn_commit: String,
    pub lacks_code: bool,
}

/// What a folder is beside a snapshot.
pub enum Worth {
    /// It has just the files of the snapshot.
    Identical(Inventory),
    /// Nothing is lost with it.
    Spent,
    /// It has all of a snapshot without a version and more, and is not known to come from any other.
    Ahead,
    /// It may have the only copy of something.
    OnlyCopy,
}

impl<'a> Holding<'a> {
    pub fn read(sessions: &'a Sessions, chain: &'a Chain) -> Result<Self> {
        let folder = sessions.folder(&chain.session);
        let (sources, ledger) = (Sources::read(&folder.path)?, Ledger::read(&folder.path, chain)?);
        let mut unfinished = None;
        if let Some(sentinel) = Sentinel::read(&folder.path)? {
            let attempt = sentinel.attempt.as_deref();
            let ended = attempt.map(|attempt| Ended::read(&folder.path, attempt)).transpose()?.flatten();
            let has_result = ledger.last().is_some_and(|line| Some(line.attempt) == attempt);
            unfinished = Some(Unfinished { sentinel, ended, has_result });
        }
        Ok(Self { sessions, chain, owner: sessions.owner(&chain.session), folder, sources, ledger, unfinished })
    }

    /// Whether another store has the folder's session, as when two tenants use one id and one state folder.
    pub fn is_foreign(&self) -> bool {
        self.sources.is_foreign_to(&self.owner)
    }

    pub fn refusal_as_foreign(&self) -> Error {
        error!(SnapshotConflict, "{} is a session of another store", self.folder.path.display())
            .advising("Give each store its own state folder. commitSnapshot() moves a session to a store that lacks it")
    }

    /// `None` for a folder whose session has never been stored or deleted, as far as it knows.
    pub fn origin(&self) -> Option<Provenance> {
        let epoch = self.sources.epoch();
        let Some(source) = self.sources.iter().find(|source| source.names_a_snapshot()) else {
            return self
                .sources
                .left_by
                .clone()
                .or(self.sources.is_deleted.then(|| Provenance::without_version(epoch)));
        };
        let version = source.version.unwrap_or(Version::NONE);
        let attempt = self.ledger.attempt_up_to(version).map(str::to_owned);
        Some(Provenance { epoch, version, content_hash: source.content_hash.clone(), attempt })
    }

    /// Whether it has the work of a turn with a worktree, whose code has not been saved into it.
    pub fn lacks_code(&self) -> bool {
        let lacks = |turn: &Unfinished| turn.ended.as_ref().map_or(turn.sentinel.has_worktree, |it| it.lacks_code);
        self.unfinished.as_ref().is_some_and(lacks)
    }

    /// Whether it is just as it was when it was marked.
    pub fn is_untouched(&self, call: &Call) -> Result<bool> {
        let now = self.sessions.inventory(call, &self.folder)?.fingerprint;
        Ok(self.sources.iter().any(|source| source.fingerprint.as_ref() == Some(&now)))
    }

    /// Whether `runTurn` has been here. Any other folder is in the hands of a caller that runs the protocol itself.
    pub fn has_had_turn(&self) -> bool {
        self.sources.has_own_marker() || self.has_unfinished_turn()
    }

    pub fn has_unfinished_turn(&self) -> bool {
        self.unfinished.as_ref().is_some_and(|turn| turn.sentinel.run_turn)
    }

    /// Whether it came from exactly `stored`. With nothing stored, whether it came from no snapshot at all.
    pub fn is_at(&self, stored: Option<&Stored>) -> bool {
        match stored {
            Some(stored) => self.sources.iter().any(|source| self.names(source, stored)),
            None => self.origin().is_none() && !self.is_foreign() && self.sources.epoch() == self.chain.epoch,
        }
    }

    /// No two archives are equal, so a hash tells more than the store's address, which may have changed.
    fn names(&self, source: &Marker, stored: &Stored) -> bool {
        let is_same = match (&source.content_hash, &stored.content_hash) {
            _ if !stored.is_versioned() => source.snapshot == Some(stored.id()),
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => !self.is_foreign(),
        };
        is_same && source.version == Some(stored.version) && source.epoch == Some(self.chain.epoch)
    }

    /// Whether its files can be taken as they are. A folder that never came from a store, and that none can replace, is
    /// the caller's own start even after a power loss.
    fn is_sound(&self, is_stored: bool) -> Result<bool> {
        let marker = self.sources.marker.as_ref();
        let is_in_doubt = (is_stored || marker.is_some()) && marker::is_from_earlier_boot(&self.folder.path, marker);
        Ok(!is_in_doubt && self.folder.shortcoming(&self.sessions.settings.required_files)?.is_none())
    }

    pub fn warm(&self, stored: Option<&Stored>) -> Result<Option<Warm>> {
        let is_at_it = match stored.filter(|stored| stored.is_versioned()) {
            // Only a marker promises that a sentinel would have told of a turn since.
            Some(stored) => {
                self.sources.marker.as_ref().is_some_and(|marker| self.names(marker, stored))
                    && !self.ledger.is_ahead_of(stored.version)
            }
            None => self.is_at(stored),
        };
        if !is_at_it || self.unfinished.is_some() || !self.is_sound(stored.is_some())? {
            return Ok(None);
        }
        let top = &self.folder.path;
        let names = if self.sources.has_own_marker() { local::read_bytes(&top.join(NAMES_FILE))? } else { None };
        let drift = names.as_ref().map(|names| Drift::since(names, top, &self.sessions.settings.exclude));
        Ok(match drift.transpose()?.flatten() {
            Some(Drift { has_lost: true, .. }) => None,
            Some(Drift { has_gained, .. }) => Some(Warm { names, has_nothing_new: !has_gained }),
            None => Some(Warm::default()),
        })
    }

    /// The finished attempt at `key`, if it can still be stored as the version after `stored`.
    pub fn unstored_turn(&self, key: &TurnKey, stored: Option<&Stored>) -> Result<Option<Unstored>> {
        let next = stored.map_or(Version::NONE, |stored| stored.version).next();
        let line = self.ledger.last().filter(|line| line.has_key(key) && line.version == next);
        let Some((turn, line)) = self.unfinished.as_ref().filter(|turn| turn.has_result).zip(line) else {
            return Ok(None);
        };
        if !self.sources.has_own_marker() || !self.is_at(stored) || !self.is_sound(true)? {
            return Ok(None);
        }
        let lacks_code = turn.ended.as_ref().is_some_and(|ended| ended.lacks_code);
        let turn_commit = local::read_turn_commit(&self.folder.path)?.and_then(|commit| commit.if_of(key));
        Ok(turn_commit.map(|turn_commit| Unstored { attempt: line.attempt.to_owned(), turn_commit, lacks_code }))
    }

    /// Whether all that it adds to its snapshot is the work of a turn whose body never returned.
    pub fn is_cut_short(&self) -> bool {
        self.unfinished.as_ref().is_some_and(|turn| {
            let has_returned = turn.has_result || turn.ended.as_ref().is_some_and(|ended| ended.has_returned);
            turn.sentinel.from_snapshot && !has_returned
        })
    }

    pub fn worth(&self, call: &Call, fetched: &Fetched) -> Result<Worth> {
        if !self.folder.exists()? {
            return Ok(Worth::Spent);
        }
        match self.weigh(call, fetched) {
            // A folder that cannot be read to its end is kept.
            Err(error)
                if matches!(
                    error.code,
                    Code::AccessDenied | Code::FileChanged | Code::NoEntry | Code::LimitExceeded
                ) =>
            {
                Ok(Worth::OnlyCopy)
            }
            worth => worth,
        }
    }

    fn weigh(&self, call: &Call, fetched: &Fetched) -> Result<Worth> {
        let inventory = self.sessions.inventory(call, &self.folder)?;
        if self.is_accounted_for(call, fetched, &inventory)? {
            return Ok(Worth::Spent);
        }
        let comparison = self.compare(call, fetched, &inventory)?;
        let is_own_start = || self.unfinished.is_none() && self.is_at(None) && !fetched.stored.is_versioned();
        Ok(match comparison {
            _ if comparison.is_identical() => Worth::Identical(inventory),
            Comparison { adds: false, .. } => Worth::Spent,
            Comparison { lacks: false, rewrites: false, .. } if is_own_start() && self.is_sound(true)? => Worth::Ahead,
            _ => Worth::OnlyCopy,
        })
    }

    pub fn compare(&self, call: &Call, fetched: &Fetched, inventory: &Inventory) -> Result<Comparison> {
        let folder = self.sessions.to_pack(self.chain, &self.folder.path);
        archive::compare(call, &self.sessions.to_unpack(self.chain, fetched), folder, inventory)
    }

    /// Whether the folder's own records show that it may go, although its files differ from the snapshot's.
    fn is_accounted_for(&self, call: &Call, fetched: &Fetched, now: &Inventory) -> Result<bool> {
        let is_unchanged = |fingerprint: &Option<String>| fingerprint.as_ref() == Some(&now.fingerprint);
        let is_untouched = self.sources.marker.as_ref().is_some_and(|marker| is_unchanged(&marker.fingerprint));
        let Some(turn) = self.unfinished.as_ref().filter(|_| !is_untouched) else {
            let is_as_marked = |source: &&Marker| match source.fingerprint {
                Some(_) => is_unchanged(&source.fingerprint),
                None => source.owner.is_none() && !now.has_file_written(source.written..END_OF_TIME),
            };
            // Beside its own snapshot, the files themselves are compared.
            let source = self.sources.iter().find(is_as_marked).filter(|it| !self.names(it, &fetched.stored));
            return source.map_or(Ok(false), |source| self.leads_to(call, source, fetched));
        };
        // Nobody knows what a killed turn had done, or what came after it.
        let Some(ended) = turn.ended.as_ref().filter(|ended| is_unchanged(&ended.fingerprint)) else {
            return Ok(false);
        };
        if turn.has_result {
            let is_newest = self.ledger.last().is_some_and(|line| line.version == fetched.stored.version);
            return Ok(!is_newest && self.sessions.ledger_of(call, self.chain, fetched)?.has_attempt(&ended.attempt));
        }
        let Some(marker) = self.sources.marker.as_ref().filter(|_| self.is_cut_short()) else { return Ok(false) };
        let between_turns = marker.written..local::time_of(&self.folder.path, SENTINEL_FILE);
        Ok(!now.has_file_written(between_turns) && self.leads_to(call, marker, fetched)?)
    }

    /// Whether the snapshot is the one that `source` names, or descends from it.
    fn leads_to(&self, call: &Call, source: &Marker, fetched: &Fetched) -> Result<bool> {
        if !source.names_a_snapshot() || self.names(source, &fetched.stored) {
            return Ok(true);
        }
        let Some(version) = source.version.filter(|it| *it < fetched.stored.version) else { return Ok(false) };
        let hash = source.content_hash.as_ref().or(source.snapshot.as_ref());
        if hash.and_then(|hash| Ancestor::new(version.get(), hash)).is_some_and(|it| fetched.ancestors().contains(&it))
        {
            return Ok(true);
        }
        // A snapshot names only its last few ancestors, but its ledger has the last thousand turns.
        match self.ledger.last().filter(|line| line.version == version) {
            Some(line) => Ok(self.sessions.ledger_of(call, self.chain, fetched)?.has_attempt(line.attempt)),
            None => Ok(false),
        }
    }
}
