//! A capture as it is stored: a commit whose tree is the workspace and whose message is the manifest.

use std::{collections::BTreeSet, ops::Bound};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::{
    encoding::StoredPath,
    ignored::RuleFiles,
    modes::Modes,
    selection::has_any_within,
    store::{self, Store},
};
use crate::{
    checkpoint::conversation::{document::Files, summary::Summary},
    error::{Result, fail},
    fs::{RepoPath, body::Body},
    git::{self, Id, ObjectKind},
};

const TITLE: &str = "agent-state capture ";
const VERSION: &str = "3";
/// Their objects were loose. The first also has no permissions, databases or nested repositories.
const EARLIER_VERSIONS: [&str; 2] = ["1", "2"];

/// What a restore must know beyond the tree: above all, why a file may be missing from it.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub max_file_bytes: u64,
    pub skipped: BTreeSet<StoredPath>,
    pub ignore: RuleFiles,
    /// Paths that the rules ignore, but that are known not to have existed: the restore being undone made them.
    pub absent: BTreeSet<StoredPath>,
    /// The SQLite databases that had side files. `None` in the first version, which did not look for them.
    pub databases: Option<BTreeSet<StoredPath>>,
    /// `None` in the first version, and where files have no modes.
    pub modes: Option<Modes>,
    /// The commit that an unfinished merge was bringing in. Its changes are in the files, though HEAD lacks it.
    #[serde(default, with = "git::hex", skip_serializing_if = "Option::is_none")]
    pub merging: Option<Id>,
}

impl Manifest {
    /// Whether `path` was skipped, itself or with a folder above it.
    pub fn skips(&self, path: &RepoPath) -> bool {
        path.parents_and_self().any(|part| self.skipped.contains(part))
    }

    /// Whether a file, or anything in a folder, is among the [`absent`](Self::absent) paths.
    pub fn knows_as_absent(&self, path: &RepoPath, is_folder: bool) -> bool {
        let onwards = self.absent.range::<RepoPath, _>((Bound::Included(path), Bound::Unbounded));
        if is_folder { has_any_within(onwards.map(|it| &*it.0), path) } else { self.absent.contains(path) }
    }

    pub fn is_first_version(&self) -> bool {
        self.databases.is_none()
    }
}

pub struct Capture {
    pub tree: Id,
    pub manifest: Manifest,
}

pub fn write(store: &Store, tree: Id, manifest: &Manifest) -> Result<Files> {
    let message = format!("{TITLE}{VERSION}\n\n{}", serde_json::json!(manifest));
    // Such a commit has no time, so equal captures have equal ids.
    let commit = git::stand_in_commit(tree, &[], &message);
    let id = store.put(ObjectKind::Commit, &Body::of(commit))?;
    Ok(Files { id: id.to_string(), skipped: paths_for_caller(manifest.skipped.iter().map(|path| &*path.0)) })
}

pub fn read(store: &Store, id: Id) -> Result<Capture> {
    let commit = store.get(id, ObjectKind::Commit)?;
    let mut paragraphs = commit.splitn_str(3, "\n\n");
    let tree = paragraphs.next().and_then(|header| store::parse_id(header.lines().next()?.strip_prefix(b"tree ")?));
    let version = paragraphs.next().and_then(|title| title.strip_prefix(TITLE.as_bytes())).map(ByteSlice::as_bstr);
    let manifest = paragraphs.next().and_then(|json| serde_json::from_slice(json).ok());
    match (tree, version, manifest) {
        (_, Some(version), _) if version != VERSION && EARLIER_VERSIONS.iter().all(|earlier| version != earlier) => {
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
    store::parse_id(Key::deserialize(summary.files.as_deref()?).ok()?.id.as_bytes())
}

/// Paths as callers get them, in JavaScript's order.
pub fn paths_for_caller<'a>(paths: impl Iterator<Item = &'a RepoPath>) -> Vec<String> {
    let mut paths: Vec<_> = paths.map(|path| path.to_str_lossy().into_owned()).collect();
    paths.sort_by(|a, b| a.encode_utf16().cmp(b.encode_utf16()));
    paths.dedup();
    paths
}
