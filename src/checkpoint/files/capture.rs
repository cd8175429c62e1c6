//! A capture as it is stored: a commit whose tree is the workspace and whose message is the manifest.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    ignored::RuleFiles,
    objects::{self, Id, ObjectKind, Objects},
};
use crate::{
    checkpoint::{document::Files, summary::Summary},
    error::{Result, fail},
    fs::confined,
};

const TITLE: &str = "agent-state capture ";
const VERSION: &str = "1";
/// Without a time, so that equal captures have equal ids.
const SIGNATURE: &str = "agent-state <agent-state@localhost> 0 +0000";

/// What a restore must know beyond the files: why a file may be missing from them.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub max_file_bytes: u64,
    pub skipped: BTreeSet<Bytes>,
    pub ignore: RuleFiles,
    /// Paths that the rules ignore, but that are known not to have existed: the restore being undone made them.
    pub absent: BTreeSet<Bytes>,
}

impl Manifest {
    /// Whether `path` was skipped, itself or with a folder above it.
    pub fn skips(&self, path: &[u8]) -> bool {
        confined::parents(path).chain([path]).any(|part| self.skipped.contains(part))
    }
}

pub struct Capture {
    pub tree: Id,
    pub manifest: Manifest,
}

pub fn write(objects: &Objects, tree: &Id, manifest: &Manifest) -> Result<Files> {
    let (tree, json) = (hex::encode(tree), serde_json::json!(manifest));
    let commit = format!("tree {tree}\nauthor {SIGNATURE}\ncommitter {SIGNATURE}\n\n{TITLE}{VERSION}\n\n{json}\n");
    let id = objects::id_of(ObjectKind::Commit, commit.as_bytes());
    objects.put(&id, ObjectKind::Commit, commit.as_bytes())?;
    Ok(Files { id: hex::encode(id), skipped: shown(manifest.skipped.iter().map(|path| &path.0[..])) })
}

pub fn read(objects: &Objects, id: &Id) -> Result<Capture> {
    let commit = objects.get(id, ObjectKind::Commit)?;
    let mut paragraphs = commit.splitn_str(3, "\n\n");
    let tree = paragraphs.next().and_then(|header| objects::parse_id(header.lines().next()?.strip_prefix(b"tree ")?));
    let version = paragraphs.next().and_then(|title| title.strip_prefix(TITLE.as_bytes()));
    let manifest = paragraphs.next().and_then(|json| serde_json::from_slice(json).ok());
    match (tree, version, manifest) {
        (_, Some(version), _) if version != VERSION.as_bytes() => {
            let (id, version) = (hex::encode(id), version.as_bstr());
            fail!(UnsupportedFormat, "The capture {id} has format version {version}, which needs a newer agent-state")
        }
        (Some(tree), Some(_), Some(manifest)) => Ok(Capture { tree, manifest }),
        _ => fail!(CheckpointDamaged, "The commit {} is not a capture", hex::encode(id)),
    }
}

/// The capture that a checkpoint's `files` key names, if it names one.
pub fn named_by(summary: &Summary) -> Option<Id> {
    #[derive(Deserialize)]
    struct Key {
        id: String,
    }
    objects::parse_id(Key::deserialize(summary.files.as_deref()?).ok()?.id.as_bytes())
}

/// Paths as callers get them, in JavaScript's order.
pub fn shown<'a>(paths: impl Iterator<Item = &'a [u8]>) -> Vec<String> {
    let mut paths: Vec<_> = paths.map(|path| path.to_str_lossy().into_owned()).collect();
    paths.sort_by(|one, other| one.encode_utf16().cmp(other.encode_utf16()));
    paths
}

/// A path or an ignore file. Neither need be UTF-8, so in JSON it is percent-encoded.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub Vec<u8>);

impl std::borrow::Borrow<[u8]> for Bytes {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
        serializer.collect_str(&percent_encode(&self.0, ESCAPED))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(percent_decode_str(&String::deserialize(deserializer)?).collect()))
    }
}
