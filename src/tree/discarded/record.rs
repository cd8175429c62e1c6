//! What an entry of discarded work says about itself, in its `record.json`.

use std::{
    fs,
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

use crate::{
    error::{IoContext, Result, fail},
    fs::{
        RepoPathBuf,
        atomic::{self, Survives},
    },
    git::{BranchName, Id, Scope, hex},
    timestamp,
};

const FORMAT: u32 = 2;
const FILE_NAME: &str = "record.json";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reason {
    #[default]
    Removed,
    Evicted,
    /// It was in the way of an update, an undo or a rollback.
    Displaced,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Removed => "removed",
            Self::Evicted => "evicted",
            Self::Displaced => "displaced",
        }
    }
}

/// An ignored file, or a folder with all that it holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ignored {
    pub path: RepoPathBuf,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    format: u32,
    #[serde(default)]
    pub reason: Reason,
    pub path: String,
    pub branch: BranchName,
    /// The base branch, if the branch was an item's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// The commit that the files go with.
    #[serde(default, with = "hex")]
    pub head: Option<Id>,
    pub discarded_at: String,
    /// Sorted, and none lies within another.
    pub files: Vec<RepoPathBuf>,
    /// Sorted, and none lies within one of `files`.
    #[serde(default)]
    pub ignored: Vec<Ignored>,
    /// The commit's files that had been deleted.
    pub deleted: Vec<RepoPathBuf>,
    /// The tips of further commits, which `head` lacks.
    #[serde(with = "hex")]
    pub other_commits: Vec<Id>,
    /// Something was staged, so the index is kept.
    pub has_index: bool,
    pub has_submodules: bool,
    /// The files come back when the branch is next checked out.
    pub awaits_open: bool,
}

impl Record {
    /// One that keeps nothing yet.
    pub fn new(folder: &Path, branch: &BranchName, reason: Reason) -> Self {
        Self {
            format: FORMAT,
            reason,
            path: folder.to_string_lossy().into_owned(),
            branch: branch.clone(),
            base: None,
            head: None,
            discarded_at: timestamp::now(),
            files: Vec::new(),
            ignored: Vec::new(),
            deleted: Vec::new(),
            other_commits: Vec::new(),
            has_index: false,
            has_submodules: false,
            awaits_open: false,
        }
    }

    /// One for files that were in a step's way, and that go with the commit `head`.
    pub fn of_files(folder: &Path, branch: &BranchName, head: Option<Id>, files: Vec<RepoPathBuf>) -> Self {
        Self { head, files, ..Self::new(folder, branch, Reason::Displaced) }
    }

    pub fn read(entry: &Path) -> Result<Option<Self>> {
        let file = entry.join(FILE_NAME);
        let Some(text) = fs::read(&file).unless_missing("read", &file)? else { return Ok(None) };
        match serde_json::from_slice(&text) {
            Ok(record @ Self { format: FORMAT, .. }) => Ok(Some(record)),
            Ok(first @ Self { format: 1, .. }) => {
                let is_eviction = first.awaits_open && first.head.is_some();
                Ok(Some(Self {
                    format: FORMAT,
                    reason: if is_eviction { Reason::Evicted } else { Reason::Removed },
                    ..first
                }))
            }
            _ => fail!(
                UnsupportedFormat,
                "{} is damaged or from a later release. The files lie beside it",
                file.display()
            ),
        }
    }

    pub fn write(&self, entry: &Path) -> Result<()> {
        let file = entry.join(FILE_NAME);
        let text = serde_json::to_vec_pretty(self).map_err(Into::into).cannot("write", &file)?;
        atomic::write(&file, &file.with_extension("new"), &text, Survives::PowerLoss)
    }

    /// All that is kept in `files/`.
    pub fn paths(&self) -> impl Iterator<Item = &RepoPathBuf> + Clone {
        self.files.iter().chain(self.ignored.iter().map(|ignored| &ignored.path))
    }

    pub fn ignored_bytes(&self) -> u64 {
        self.ignored.iter().fold(0, |sum, ignored| sum.saturating_add(ignored.bytes))
    }

    pub fn has_paths(&self) -> bool {
        self.paths().next().is_some()
    }

    pub fn has_only_a_head(&self) -> bool {
        !(self.has_paths() || self.has_index || self.has_submodules)
            && self.deleted.is_empty()
            && self.other_commits.is_empty()
    }

    /// Sorts the paths, and leaves out those that lie within one of `files`.
    pub fn sort(&mut self) {
        let files = Scope::of(std::mem::take(&mut self.files));
        self.ignored.retain(|ignored| !files.contains(&ignored.path));
        self.ignored.sort_by(|one, other| one.path.cmp(&other.path));
        self.files = files.paths().to_vec();
    }

    pub fn time(&self) -> Option<SystemTime> {
        UNIX_EPOCH.checked_add(self.discarded_at.parse::<jiff::Timestamp>().ok()?.as_duration().try_into().ok()?)
    }

    /// Whether it lasts as long as its branch. An eviction's commits do, though they do not come back by themselves.
    pub fn is_waiting(&self) -> bool {
        self.awaits_open || self.reason == Reason::Evicted
    }

    /// Zero if the time is unreadable or lies ahead, so that a wrong clock deletes nothing early.
    pub fn age(&self) -> Duration {
        self.time().and_then(|time| time.elapsed().ok()).unwrap_or_default()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::{error::Code, fs::RepoPath};

    #[test]
    fn a_name_that_is_not_utf8_comes_back_and_another_format_is_refused() {
        let entry = tempfile::tempdir().unwrap();
        let mut record = Record::new(Path::new("/w"), &BranchName::new("ws/one").unwrap(), Reason::Removed);
        record.files =
            [&b"caf\xe9"[..], "café".as_bytes()].map(|name| RepoPath::new(name).unwrap().to_owned()).to_vec();
        record.write(entry.path()).unwrap();
        assert_eq!(Record::read(entry.path()).unwrap().unwrap().files, record.files);
        Record { format: FORMAT + 1, ..record }.write(entry.path()).unwrap();
        assert_eq!(Record::read(entry.path()).unwrap_err().code, Code::UnsupportedFormat);
    }
}
