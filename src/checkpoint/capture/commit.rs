//! A capture as it is stored: a commit whose tree is the workspace and whose message is the manifest.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::{
    encoding::StoredPath,
    ignored::RuleFiles,
    loose::{self, Id, ObjectKind},
    modes::Modes,
    store::Objects,
};
use crate::{
    checkpoint::conversation::{document::Files, summary::Summary},
    error::{Result, fail},
    fs::{RepoPath, body::Body},
};

const TITLE: &str = "agent-state capture ";
const VERSION: &str = "2";
/// It has no permissions, databases or nested repositories.
const FIRST_VERSION: &str = "1";
/// Without a time, so that equal captures have equal ids.
const SIGNATURE: &str = "agent-state <agent-state@localhost> 0 +0000";

/// What a restore must know beyond the tree: above all, why a file may be missing from it.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub max_file_bytes: u64,
    pub skipped: BTreeSet<StoredPath>,
    pub ignore: RuleFiles,
    /// Paths that the rules ignore, but that are known not to have existed: the restore being undone made them.
    pub absent: BTreeSet<StoredPath>,
    /// The SQLite databases that had side files. `None` in the first version, which did not look for those.
    pub databases: Option<BTreeSet<StoredPath>>,
    /// `None` in the first version, and where files have no modes.
    pub modes: Option<Modes>,
}

impl Manifest {
    /// Whether `path` was skipped, itself or with a folder above it.
    pub fn skips(&self, path: &RepoPath) -> bool {
        path.parents_and_self().any(|part| self.skipped.contains(part))
    }

    pub fn is_first_version(&self) -> bool {
        self.databases.is_none()
    }
}

pub struct Capture {
    pub tree: Id,
    pub manifest: Manifest,
}

pub fn write(objects: &Objects, tree: &Id, manifest: &Manifest) -> Result<Files> {
    let (tree, json) = (hex::encode(tree), serde_json::json!(manifest));
    let commit = format!("tree {tree}\nauthor {SIGNATURE}\ncommitter {SIGNATURE}\n\n{TITLE}{VERSION}\n\n{json}\n");
    let id = objects.put(ObjectKind::Commit, &Body::of(commit.as_bytes()))?;
    Ok(Files { id: hex::encode(id), skipped: shown(manifest.skipped.iter().map(|path| &*path.0)) })
}

pub fn read(objects: &Objects, id: &Id) -> Result<Capture> {
    let commit = objects.get(id, ObjectKind::Commit)?;
    let mut paragraphs = commit.splitn_str(3, "\n\n");
    let tree = paragraphs.next().and_then(|header| loose::parse_id(header.lines().next()?.strip_prefix(b"tree ")?));
    let version = paragraphs.next().and_then(|title| title.strip_prefix(TITLE.as_bytes())).map(ByteSlice::as_bstr);
    let manifest = paragraphs.next().and_then(|json| serde_json::from_slice(json).ok());
    let id = hex::encode(id);
    match (tree, version, manifest) {
        (_, Some(version), _) if version != VERSION && version != FIRST_VERSION => {
            fail!(UnsupportedFormat, "The capture {id} has format version {version}, which needs a newer agent-state")
        }
        (Some(tree), Some(_), Some(manifest)) => Ok(Capture { tree, manifest }),
        _ => fail!(CheckpointDamaged, "The commit {id} is not a capture"),
    }
}

/// The capture that a checkpoint's `files` key names, if it names one.
pub fn named_by(summary: &Summary) -> Option<Id> {
    #[derive(Deserialize)]
    struct Key {
        id: String,
    }
    loose::parse_id(Key::deserialize(summary.files.as_deref()?).ok()?.id.as_bytes())
}

/// Paths as callers get them, in JavaScript's order.
pub fn shown<'a>(paths: impl Iterator<Item = &'a RepoPath>) -> Vec<String> {
    let mut paths: Vec<_> = paths.map(|path| path.to_str_lossy().into_owned()).collect();
    paths.sort_by(|one, other| one.encode_utf16().cmp(other.encode_utf16()));
    paths.dedup();
    paths
}
