//! What an entry of discarded work says about itself, in its `record.json`.

use std::{fs, path::Path, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    error::{IoContext, Result, fail},
    fs::{
        RepoPathBuf,
        atomic::{self, Survives},
    },
    git::{BranchName, Id, hex},
    timestamp,
};

const FORMAT: u32 = 1;
const FILE_NAME: &str = "record.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    format: u32,
    pub path: String,
    pub branch: BranchName,
    /// The commit that the files go with.
    #[serde(default, with = "hex")]
    pub head: Option<Id>,
    pub discarded_at: String,
    /// Sorted, and none lies within another.
    pub files: Vec<RepoPathBuf>,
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
    pub fn new(folder: &Path, branch: &BranchName) -> Self {
        Self {
            format: FORMAT,
            path: folder.to_string_lossy().into_owned(),
            branch: branch.clone(),
            head: None,
            discarded_at: timestamp::now(),
            files: Vec::new(),
            deleted: Vec::new(),
            other_commits: Vec::new(),
            has_index: false,
            has_submodules: false,
            awaits_open: false,
        }
    }

    /// One for some of a working tree's files, which go with the commit `head`.
    pub fn of_files(folder: &Path, branch: &BranchName, head: Option<Id>, files: Vec<RepoPathBuf>) -> Self {
        Self { head, files, ..Self::new(folder, branch) }
    }

    pub fn read(entry: &Path) -> Result<Option<Self>> {
        let file = entry.join(FILE_NAME);
        let Some(text) = fs::read(&file).unless_missing("read", &file)? else { return Ok(None) };
        match serde_json::from_slice(&text) {
            Ok(record @ Self { format: FORMAT, .. }) => Ok(Some(record)),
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

    pub fn awaits(&self, branch: &BranchName) -> bool {
        self.awaits_open && self.branch == *branch
    }

    /// Zero if the time is unreadable or lies ahead, so that a wrong clock deletes nothing early.
    pub fn age(&self) -> Duration {
        let since = |time: jiff::Timestamp| jiff::Timestamp::now().duration_since(time).try_into().ok();
        self.discarded_at.parse().ok().and_then(since).unwrap_or_default()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::{error::Code, fs::RepoPath};

    #[test]
    fn a_name_that_is_not_utf8_comes_back_and_another_format_is_refused() {
        let entry = tempfile::tempdir().unwrap();
        let mut record = Record::new(Path::new("/w"), &BranchName::new("ws/one").unwrap());
        record.files =
            [&b"caf\xe9"[..], "café".as_bytes()].map(|name| RepoPath::new(name).unwrap().to_owned()).to_vec();
        record.write(entry.path()).unwrap();
        assert_eq!(Record::read(entry.path()).unwrap().unwrap().files, record.files);
        Record { format: 2, ..record }.write(entry.path()).unwrap();
        assert_eq!(Record::read(entry.path()).unwrap_err().code, Code::UnsupportedFormat);
    }
}
