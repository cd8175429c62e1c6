//! What the last turn in a worktree has left there. It decides whether the next turn rolls the item back.
//!
//! An item that a stored turn has left is taken as it is, with whatever a person or a landing has done to it since. It
//! is rolled back only after a turn that was not stored, or when the store has other code by now.

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
};

use serde::{Deserialize, Serialize};

use super::saved::Saved;
use crate::{
    error::{IoContext, Result},
    fs::stamp::{Stamp, Time},
    git::Repository,
};

/// In a registration.
const FILE: &str = "turn-note.json";
/// In a registration: the states that turns began from, where no snapshot has them.
const STARTS: &str = "turn-start";
const FORMAT: u32 = 1;
/// Each note has this length, so that one write replaces the last.
const LENGTH: usize = 400;

/// What a session knows of the turn that is about to use the item.
pub struct Visitor<'a> {
    pub session: &'a str,
    /// Differs once the machine has started again.
    pub boot: &'a str,
    /// The attempt whose body is to run, if one is.
    pub attempt: Option<&'a str>,
    /// The newest attempt that the session has stored.
    pub last_stored: Option<&'a str>,
    pub has_stored: &'a dyn Fn(&str) -> bool,
}

/// A code is a [`Saved::digest`].
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnNote {
    #[serde(skip)]
    registration: PathBuf,
    #[serde(skip)]
    pub(super) written: Time,
    format: u32,
    session: String,
    boot: String,
    /// The stored code that the item is, or was, at.
    code: Option<String>,
    /// An attempt that the session had stored by then. It is in no later session of that name.
    lineage: Option<String>,
    /// False from before a rollback or a body, until the item is at rest again.
    is_settled: bool,
    attempt: Option<String>,
    /// The code that the attempt has saved.
    saved: Option<String>,
    /// The attempt began from a state of its own, and not from `code`.
    pub(super) has_start: bool,
    /// The item has stored files that this clone ignores.
    pub(super) has_unlisted: bool,
}

/// Where an item has to be for a turn.
pub(super) enum Target {
    AsItIs,
    Stored,
    /// Where the last turn began, which was not stored.
    LastStart,
    /// Where it was before the session stored any code.
    FirstStart,
}

impl TurnNote {
    /// The note of a new visit, which is not written yet.
    pub(super) fn new(tree: &Repository, visitor: &Visitor, code: Option<String>) -> Self {
        Self {
            registration: tree.layout.git_dir.clone(),
            format: FORMAT,
            session: blake3::hash(visitor.session.as_bytes()).to_hex()[..16].to_owned(),
            boot: visitor.boot.to_owned(),
            code,
            lineage: visitor.last_stored.map(str::to_owned),
            ..Self::default()
        }
    }

    /// `None` also if it is damaged, or of another format.
    pub(super) fn read(tree: &Repository) -> Result<Option<Self>> {
        let (registration, path) = (tree.layout.git_dir.clone(), tree.layout.git_dir.join(FILE));
        let Some(text) = fs::read(&path).unless_missing("read", &path)? else { return Ok(None) };
        let written = Stamp::of(&fs::metadata(&path).cannot("inspect", &path)?).modified;
        let note = serde_json::from_slice::<Self>(&text).ok().filter(|note| note.format == FORMAT);
        Ok(note.map(|note| Self { registration, written, ..note }))
    }

    /// Where the item has to be for the visit of this note, after that of `last`.
    pub(super) fn target(&self, last: Option<&Self>, visitor: &Visitor) -> Target {
        let without_history = if self.code.is_some() { Target::Stored } else { Target::AsItIs };
        let Some(last) = last else {
            // The first release left only the start of a first turn that failed.
            let has_failed = self.code.is_none() && self.first_start().manifest_if_sound().is_ok_and(|it| it.is_some());
            return if has_failed { Target::FirstStart } else { without_history };
        };
        if last.session != self.session {
            return without_history;
        }
        // The worker may have died, or lost the store's reply, before it could settle the note.
        let has_landed = last.attempt.as_deref().is_some_and(visitor.has_stored);
        let code = if has_landed { &last.saved } else { &last.code };
        match (&self.code, *code == self.code) {
            (_, true) if has_landed || last.is_settled => Target::AsItIs,
            (Some(_), true) if last.has_start => Target::LastStart,
            (Some(_), _) => Target::Stored,
            (None, true) => Target::FirstStart,
            // A revert has gone back to before the first code. After a delete, the item is simply the caller's.
            (None, false) if has_landed || last.lineage.as_deref().is_some_and(visitor.has_stored) => {
                Target::FirstStart
            }
            (None, false) => Target::AsItIs,
        }
    }

    pub(super) fn is_from_other_boot_than(&self, other: &Self) -> bool {
        self.boot != other.boot
    }

    pub(super) fn is_of(&self, attempt: &str) -> bool {
        self.attempt.as_deref() == Some(attempt)
    }

    pub(super) fn all_starts(&self) -> Saved {
        Saved(self.registration.join(STARTS))
    }

    pub(super) fn first_start(&self) -> Saved {
        Saved(self.all_starts().0.join(&self.session))
    }

    pub(super) fn last_start(&self) -> Saved {
        Saved(self.all_starts().0.join("last"))
    }

    /// Comes before the item is changed, by a rollback or by the body of `attempt`.
    pub(super) fn unsettle(&mut self, attempt: Option<&str>) -> Result<()> {
        (self.is_settled, self.attempt) = (false, attempt.map(str::to_owned));
        self.write()
    }

    /// The attempt has saved its code in `saved`.
    pub fn note_saved(&mut self, saved: &Saved) -> Result<()> {
        self.saved = saved.digest()?;
        self.write()
    }

    /// The attempt is stored. Without this, the session's ledger says so.
    pub fn note_stored(&mut self) {
        (self.code, self.lineage) = (self.saved.take(), self.attempt.clone());
        self.settle();
    }

    /// No body runs, or will. A note that cannot be written costs at most a rollback to where the item is.
    pub fn settle(&mut self) {
        let had_start = std::mem::take(&mut self.has_start);
        (self.is_settled, self.attempt) = (true, None);
        if self.write().is_ok() && had_start {
            let _ = self.last_start().delete();
        }
    }

    fn write(&self) -> Result<()> {
        let path = self.registration.join(FILE);
        let mut text = serde_json::to_vec(self).map_err(Into::into).cannot("write", &path)?;
        text.resize(text.len().max(LENGTH), b' ');
        let file = File::options().write(true).create(true).truncate(false).open(&path);
        file.and_then(|mut file| file.write_all(&text)).cannot("write", &path)
    }
}
