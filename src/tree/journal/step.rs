//! What a journal can say. `docs/internals/formats.md` has the format.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{
    fs::RepoPathBuf,
    git::{BranchName, Id, hex},
    tree::reset::state::WorkState,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "camelCase")]
pub enum Step {
    Create(Creation),
    Commit {
        #[serde(default, with = "hex")]
        from: Option<Id>,
    },
    Merge(Merging),
    Remove(Removal),
    Reset(Box<Resetting>),
    Switch {
        merging: Merging,
        /// The landing that this switch completes. The switch is then made again after it has been undone.
        completes: Option<Landed>,
    },
    Land(Landed),
    Sync(Syncing),
}

impl Step {
    /// The step that this one is a part of.
    pub fn outer(&self) -> Option<Self> {
        let Self::Switch { completes, .. } = self else { return None };
        completes.clone().map(Self::Land)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Creation {
    pub branch: BranchName,
    #[serde(default, with = "hex")]
    pub tip: Option<Id>,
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
    /// There until the second look is over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub look: Option<PendingLook>,
}

/// What another call needs to take a removal's second look in its place.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingLook {
    pub path: String,
    pub branch: BranchName,
    #[serde(default, with = "hex")]
    pub head: Option<Id>,
    pub is_eviction: bool,
    /// When the first look began.
    pub began: SystemTime,
    /// The number of the folder's place in the trash.
    pub trash: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DoomedBranch {
    pub name: BranchName,
    #[serde(with = "hex")]
    pub tip: Id,
}

/// The files and the index are being brought from HEAD's commit to another tree. HEAD moves last.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Merging {
    #[serde(default, with = "hex")]
    pub from: Option<Id>,
    /// The commit that HEAD is to have, or to move to.
    #[serde(with = "hex")]
    pub tip: Id,
    /// The commit or tree that the files are being brought to.
    #[serde(with = "hex")]
    pub to: Id,
    /// Tracked files that were not on disk, and that an undo must not bring back.
    pub absent: Vec<String>,
    /// The tree that the files are brought from, if that is not HEAD's, since it has edits that are carried along.
    #[serde(default, with = "hex", skip_serializing_if = "Option::is_none")]
    pub edited: Option<Id>,
    /// Whether it is an item's worktree.
    #[serde(default, rename = "withSubmodules", skip_serializing_if = "std::ops::Not::not")]
    pub is_items: bool,
}

impl Merging {
    /// The commit or tree that the files held.
    pub fn files_from(&self) -> Option<Id> {
        self.edited.or(self.from)
    }

    /// The commit or tree that the index is brought to. It never has the carried edits.
    pub fn index_to(&self) -> Id {
        if self.edited.is_some() { self.tip } else { self.to }
    }
}

/// Once `base` has the commit `to`, the item's `branch` is to move there from `from`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Landed {
    pub branch: BranchName,
    #[serde(with = "hex")]
    pub from: Id,
    pub base: BranchName,
    #[serde(with = "hex")]
    pub to: Id,
    /// With this, the branch moves to the merge of `to` into this commit, whose id is not known beforehand.
    #[serde(default, with = "hex", skip_serializing_if = "Option::is_none")]
    pub merged_into: Option<Id>,
}

/// A merge of `tip` into `from` that is to stop at its conflicts, or that is being given up.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Syncing {
    #[serde(with = "hex")]
    pub from: Id,
    #[serde(with = "hex")]
    pub tip: Id,
    /// What an undo puts back, besides the staged paths.
    pub paths: Vec<RepoPathBuf>,
    pub is_given_up: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resetting {
    pub branch: BranchName,
    pub state: WorkState,
    /// Commits that other refs hold.
    #[serde(with = "hex")]
    pub safe: Vec<Id>,
    /// The id under which what differs is being kept.
    pub discarded: Option<String>,
}
