//! What the repository remembers of an item for as long as its branch exists.
//! `docs/internals/formats.md` has the format.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::journal::note;
use crate::{
    call::log,
    error::{IoContext, Result},
    git::{BranchName, Id, IfDamaged, Layout, Repository, hex},
    timestamp,
};

const EXTENSION: &str = "json";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ItemRecord {
    pub branch: BranchName,
    pub base: String,
    /// Relative to the main working tree if it lies there, so that it moves with the project.
    path: String,
    pub created_at: String,
    /// The commit at which the item's own work begins.
    pub fork: Option<Fork>,
    /// The base branch's commit at the item's last sync or landing.
    pub synced: Option<Fork>,
    pub is_evicted: bool,
    /// What its last new worktree was given, which the next one gets too.
    #[serde(default)]
    pub extras: Extras,
}

/// A commit that the item has taken from another branch.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Fork {
    #[serde(with = "hex")]
    pub commit: Id,
    /// That branch, local or remote. Empty if it is not known.
    pub from: String,
}

impl Fork {
    pub fn new(commit: Id, from: &str) -> Self {
        Self { commit, from: from.to_owned() }
    }
}

/// What a new worktree gets besides its checkout.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Extras {
    /// Patterns in gitignore syntax, like `link_ignored`.
    pub copy_ignored: Vec<String>,
    pub link_ignored: Vec<String>,
    pub submodules: bool,
}

pub fn folder(layout: &Layout) -> PathBuf {
    layout.common_dir.join("items")
}

/// A branch's name may be too long for a file, or differ from another only in case.
fn file_of(layout: &Layout, branch: &BranchName) -> PathBuf {
    folder(layout).join(&blake3::hash(branch.as_bytes()).to_hex()[..32]).with_extension(EXTENSION)
}

impl ItemRecord {
    /// Without a record, or with a damaged one, an item's work begins at the merge base.
    pub fn read(layout: &Layout, branch: &BranchName) -> Result<Option<Self>> {
        note::read(&file_of(layout, branch)).if_damaged(None)
    }

    pub fn all(layout: &Layout) -> Result<Vec<Self>> {
        let (folder, mut records) = (folder(layout), Vec::new());
        for entry in fs::read_dir(&folder).unless_missing("list", &folder)?.into_iter().flatten() {
            let file = entry.cannot("list", &folder)?.path();
            if file.extension().is_some_and(|extension| extension == EXTENSION) {
                records.extend(note::read(&file).if_damaged(None)?);
            }
        }
        Ok(records)
    }

    /// For a new branch. It replaces what an earlier one of that name has left.
    pub fn start(
        tree: &Repository,
        branch: &BranchName,
        base: &str,
        fork: Option<Fork>,
        extras: &Extras,
    ) -> Result<()> {
        Self { fork, extras: extras.clone(), ..Self::new(tree, branch, base) }.write(&tree.layout)
    }

    /// For a branch that was there, with or without a record. `extras` are those of a new worktree, if it has one.
    pub fn resume(tree: &Repository, branch: &BranchName, base: &str, extras: Option<&Extras>) -> Result<()> {
        let known = Self::read(&tree.layout, branch)?;
        let fresh = Self::new(tree, branch, base);
        let before = known.clone().unwrap_or_else(|| fresh.clone());
        let extras = extras.cloned().unwrap_or(before.extras);
        let now = Self { created_at: before.created_at, fork: before.fork, synced: before.synced, extras, ..fresh };
        if known.is_some_and(|known| known == now) { Ok(()) } else { now.write(&tree.layout) }
    }

    /// Follows a step that has counted, so a failure here must not fail the call.
    pub fn update(repository: &Repository, branch: &BranchName, change: impl FnOnce(&mut Self)) {
        let attempt = || {
            let Some(known) = Self::read(&repository.layout, branch)? else { return Ok(()) };
            let mut now = known.clone();
            change(&mut now);
            if now == known { Ok(()) } else { now.write(&repository.layout) }
        };
        if let Err(cause) = attempt() {
            log!(repository.call, "the record of {branch} stays as it was, for {}", cause.code.as_str());
        }
    }

    /// The branch has gone. A record without one does no harm, so a failure does not matter.
    pub fn forget(layout: &Layout, branch: &BranchName) {
        let _ = note::delete(&file_of(layout, branch));
    }

    /// The commits that the item has taken from other branches, newest first.
    pub fn forks_of(layout: &Layout, branch: &BranchName) -> Result<Vec<Fork>> {
        Ok(Self::read(layout, branch)?.into_iter().flat_map(|record| [record.synced, record.fork]).flatten().collect())
    }

    pub fn folder(&self, layout: &Layout) -> PathBuf {
        layout.main_top().join(&self.path)
    }

    fn new(tree: &Repository, branch: &BranchName, base: &str) -> Self {
        let path: &Path = tree.top().strip_prefix(tree.layout.main_top()).unwrap_or(tree.top());
        Self {
            branch: branch.clone(),
            base: base.to_owned(),
            path: path.to_string_lossy().into_owned(),
            created_at: timestamp::now(),
            fork: None,
            synced: None,
            is_evicted: false,
            extras: Extras::default(),
        }
    }

    fn write(&self, layout: &Layout) -> Result<()> {
        fs::create_dir_all(folder(layout)).cannot("create", &folder(layout))?;
        note::write(&file_of(layout, &self.branch), self)
    }
}
