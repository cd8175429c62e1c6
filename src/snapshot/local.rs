//! The protocol's files in a session folder: the marker, the sentinel and the turn-commit file.

use std::{fs, path::Path};

use serde::Serialize;

use super::{
    TurnKey,
    json::{self, Object},
};
use crate::{
    error::{IoContext, Result},
    fs::{
        atomic::{self, Survives},
        confined::{self, Kind},
    },
    timestamp,
};

pub const MARKER_FILE: &str = ".ps-snapshot-version";
pub const SENTINEL_FILE: &str = ".ps-turn-inprogress";
pub const TURN_COMMIT_FILE: &str = ".ps-turn-commit.json";

/// Whether a name means something only on this machine, and so stays out of archives.
pub fn is_local_only(name: &[u8]) -> bool {
    name.starts_with(MARKER_FILE.as_bytes())
        || name.starts_with(SENTINEL_FILE.as_bytes())
        || name.strip_prefix(b"inuse.").is_some_and(|rest| rest.ends_with(b".lock"))
}

/// Says which stored version the folder holds.
pub struct Marker {
    pub json: String,
    pub version: f64,
    /// NaN, which equals no epoch, if it is not a number.
    pub epoch: f64,
    pub content_hash: Option<String>,
}

pub fn read_marker(folder: &Path) -> Option<Marker> {
    let object = read(folder, MARKER_FILE)?;
    Some(Marker {
        version: object.get("version")?,
        epoch: object.raw("epoch").map_or(0.0, |_| object.get("epoch").unwrap_or(f64::NAN)),
        content_hash: object.get("contentHash"),
        json: object.text,
    })
}

pub fn write_marker(folder: &Path, json: &str) -> Result<()> {
    fs::create_dir_all(folder).cannot("create", folder)?;
    write(folder, MARKER_FILE, json)
}

/// The sentinel's JSON. Whatever stands under its name marks the folder as dirty, readable or not.
pub fn read_sentinel(folder: &Path) -> Option<String> {
    let path = folder.join(SENTINEL_FILE);
    if matches!(fs::symlink_metadata(&path).unless_missing("inspect", &path), Ok(None)) {
        return None;
    }
    Some(read(folder, SENTINEL_FILE).map_or_else(|| r#"{"startedAt":""}"#.to_owned(), |object| object.text))
}

pub fn write_sentinel(folder: &Path, turn_key: Option<&TurnKey>) -> Result<()> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Sentinel<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        turn_key: Option<&'a TurnKey>,
        started_at: String,
    }

    fs::create_dir_all(folder).cannot("create", folder)?;
    let turn_key = turn_key.filter(|key| key.json() != r#""""#);
    write(folder, SENTINEL_FILE, &json::to_text(&Sentinel { turn_key, started_at: timestamp::now() }))
}

/// A sentinel that stays costs only a restore, so failing to remove it is no error.
pub fn clear_sentinel(folder: &Path) {
    let _ = fs::remove_file(folder.join(SENTINEL_FILE));
}

/// The result of the last turn, which travels inside its snapshot.
pub struct TurnCommit {
    pub json: String,
    pub turn_key: TurnKey,
}

pub fn read_turn_commit(folder: &Path) -> Option<TurnCommit> {
    let object = read(folder, TURN_COMMIT_FILE)?;
    Some(TurnCommit { turn_key: TurnKey::from_json(object.raw("turnKey")?)?, json: object.text })
}

pub fn write_turn_commit(folder: &Path, json: &str) -> Result<()> {
    write(folder, TURN_COMMIT_FILE, json)
}

/// An archive may have put a link or a pipe under the name: neither is followed or waited for.
fn read(folder: &Path, name: &str) -> Option<Object> {
    Object::parse(&confined::read(&folder.join(name), Kind::File).ok()?)
}

fn write(folder: &Path, name: &str, json: &str) -> Result<()> {
    atomic::write(&folder.join(name), &folder.join(format!("{name}.tmp")), json.as_bytes(), Survives::Kill)
}
