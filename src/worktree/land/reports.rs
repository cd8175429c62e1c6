//! The untracked files that a check has left in the item, such as a test report. They do not block the next check.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    fs::{
        RepoPathBuf,
        stamp::{Stamp, Time},
    },
    git::{FileStatus, IfDamaged, PathStatus, Repository, Status},
    tree::note,
};

#[derive(Default, Serialize, Deserialize)]
pub struct Reports {
    files: Vec<Report>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Report {
    path: RepoPathBuf,
    size: u64,
    modified: Time,
}

impl Report {
    fn of(listed: &PathStatus) -> Option<Self> {
        let found = listed.metadata.as_ref().filter(|_| listed.summary() == FileStatus::Untracked)?;
        let Stamp { size, modified, .. } = Stamp::of(found);
        Some(Self { path: listed.path.clone(), size, modified })
    }
}

fn file(tree: &Repository) -> PathBuf {
    tree.layout.git_dir.join("item-reports.json")
}

impl Reports {
    pub fn read(tree: &Repository) -> Result<Self> {
        Ok(note::read(&file(tree)).if_damaged(None)?.unwrap_or_default())
    }

    /// Follows a check, before which the worktree had no other untracked file. Without the note they only block again.
    pub fn note(tree: &Repository, status: &Status) {
        let files: Vec<_> = status.paths.iter().filter_map(Report::of).collect();
        if !files.is_empty() {
            let _ = note::write(&file(tree), &Self { files });
        }
    }

    /// One that someone has written to since is work again.
    pub fn has(&self, listed: &PathStatus) -> bool {
        let known = self.files.binary_search_by(|report| report.path.cmp(&listed.path));
        known.is_ok_and(|at| Report::of(listed).as_ref() == Some(&self.files[at]))
    }
}
