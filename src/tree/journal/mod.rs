//! The note that says which step is under way in a working tree. It outlives a killed process.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::update::overwrite;
use crate::{
    call::Call,
    error::{Code, IoContext, Result, fail},
    fs::{
        RepoPath, RepoPathBuf,
        atomic::{self, Survives},
        remove,
        stamp::Stamp,
    },
    git::{BranchName, Change, Id, Layout},
    worktree::{commit::Owner, transfer::Resetting},
};

const FORMAT: u32 = 1;
pub const STAGING_EXTENSION: &str = "journal.new";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "camelCase")]
pub enum Step {
    Create(Creation),
    Commit { from: Option<Hex> },
    Merge(Merging),
    Remove(Removal),
    Reset(Box<Resetting>),
    Switch { merging: Merging, completes: Option<Landed> },
    Land(Landed),
    Sync(Syncing),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Creation {
    pub branch: BranchName,
    pub tip: Option<Hex>,
    pub is_new_branch: bool,
    pub is_new_folder: bool,
    /// The working tree that ignored files are copied from.
    pub root: String,
    /// The ids of the discarded work that is brought back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub discarded: Vec<String>,
    /// The ignored paths that a spare passes on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherited: Vec<RepoPathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Removal {
    /// The id under which its work is kept.
    pub discarded: Option<String>,
    pub branch: Option<DoomedBranch>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DoomedBranch {
    pub name: BranchName,
    pub tip: Hex,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Merging {
    pub from: Option<Hex>,
    pub tip: Hex,
    /// The commit or tree that the files are being brought to.
    pub to: Hex,
    /// Tracked files that the user had deleted, and that an undo must not bring back.
    pub absent: Vec<String>,
    /// The tree that the files are brought from, if that is not HEAD's, since it has edits that are carried along.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edited: Option<Hex>,
    /// Whether checked-out submodules come along, as an item's do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub with_submodules: bool,
}

impl Merging {
    /// `on_disk` has the files among `changes` that are there.
    pub fn new(
        owner: Owner,
        from: Option<Id>,
        tip: Id,
        to: Id,
        changes: &[Change],
        on_disk: &HashMap<&RepoPath, Stamp>,
    ) -> Self {
        let tracked = overwrite::files(changes, |change| change.old).into_iter().map(|(path, _)| path);
        let absent = tracked.filter(|path| !on_disk.contains_key(path)).map(ToString::to_string).collect();
        Self {
            from: from.map(Hex),
            tip: Hex(tip),
            to: Hex(to),
            absent,
            edited: None,
            with_submodules: owner == Owner::Item,
        }
    }
}

/// Once `base` has the commit `to`, the item's `branch` is to move there from `from`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Landed {
    pub branch: BranchName,
    pub from: Hex,
    pub base: BranchName,
    pub to: Hex,
    /// With this, it moves to the merge of `to` into this commit, whose id is not known beforehand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merged_into: Option<Hex>,
}

/// A merge of `tip` into `from` that is to stop at its conflicts, or that is being given up.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Syncing {
    pub from: Hex,
    pub tip: Hex,
    /// What an undo puts back, besides the staged paths.
    pub paths: Vec<RepoPathBuf>,
    pub is_given_up: bool,
}

/// An id that is stored as its hexadecimal text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Hex(pub Id);

impl TryFrom<String> for Hex {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self).map_err(|_| "not an object id")
    }
}

impl From<Hex> for String {
    fn from(Hex(id): Hex) -> Self {
        id.to_string()
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    #[serde(flatten)]
    note: T,
}

/// Writes a journal, or another note of its format, in one step.
pub fn write_note(file: &Path, note: &impl Serialize) -> Result<()> {
    let text = serde_json::to_vec(&Stored { format: FORMAT, note }).map_err(Into::into).cannot("write", file)?;
    atomic::write(file, &file.with_extension(STAGING_EXTENSION), &text, Survives::Kill)
}

pub fn read_note<T: DeserializeOwned>(file: &Path) -> Result<Option<T>> {
    let Some(text) = fs::read(file).unless_missing("read", file)? else { return Ok(None) };
    match serde_json::from_slice(&text) {
        Ok(Stored { format: FORMAT, note }) => Ok(Some(note)),
        _ => fail!(
            UnsupportedFormat,
            "{} notes an interrupted step, but is damaged or from a later release. Check the working tree with git status, then delete that file",
            file.display()
        ),
    }
}

#[derive(Clone)]
pub struct Journal(PathBuf);

impl Journal {
    pub fn of(layout: &Layout, folder: &Path) -> Self {
        Self(layout.private_file(folder, "journal"))
    }

    pub fn begin(&self, step: Step) -> Result<()> {
        write_note(&self.0, &step)
    }

    pub fn end(&self) -> Result<()> {
        remove::file(&self.0)
    }

    /// Runs a step under a note. After a failure or an abort, `undo` does what the next call would do after a kill.
    pub fn journaled<T>(
        &self,
        call: &Call,
        step: Step,
        work: impl FnOnce() -> Result<T>,
        undo: impl FnOnce() -> Result<()>,
    ) -> Result<T> {
        self.begin(step)?;
        let failure = match work() {
            Ok(value) => return self.end().map(|()| value),
            Err(failure) => failure,
        };
        call.pass_point_of_no_return();
        let Err(stuck) = undo() else { return self.end().and(Err(failure)) };
        let retried = "Undoing it failed too, and the next call will try again";
        // An abort promises that all is as it was.
        Err(if stuck.code == Code::Interrupted || failure.code == Code::Aborted {
            stuck.context(format!("{failure}. {retried}"))
        } else {
            failure.advising(format!("{retried}: {stuck}"))
        })
    }

    pub fn pending(&self) -> Result<Option<Step>> {
        read_note(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::error;

    #[test]
    fn the_note_stays_only_if_the_undo_fails() {
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal(folder.path().join("a.journal"));
        let fail_then = |undo: Result<()>| {
            let work = || Err::<(), _>(error!(NoSpace, "full"));
            let failure = journal.journaled(&Call::default(), Step::Commit { from: None }, work, || undo).unwrap_err();
            (failure.code, journal.pending().unwrap().is_some())
        };
        assert_eq!(fail_then(Ok(())), (Code::NoSpace, false));
        assert_eq!(fail_then(Err(error!(Io, "broken"))), (Code::NoSpace, true));
        assert_eq!(fail_then(Err(error!(Interrupted, "edited"))), (Code::Interrupted, true));
    }
}
