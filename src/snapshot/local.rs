//! The protocol's files in a session folder: the marker, the sentinel and the turn-commit file.

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::Path,
};

use serde::Serialize;

use super::{
    Epoch, TurnKey, Version,
    json::{self, Object},
    machine,
    store::Stored,
};
use crate::{
    error::{IoContext, Result, fail},
    fs::{
        atomic::{self, Survives},
        platform,
        stamp::Stamp,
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

/// Says which stored version the folder holds. A version or an epoch that no store could have is `None`.
pub struct Marker {
    pub json: String,
    pub version: Option<Version>,
    pub epoch: Option<Epoch>,
    pub content_hash: Option<String>,
    boot_id: Option<String>,
}

/// Whether the machine has started again since the folder was marked, or without a marker since it last changed.
/// Nothing in it is flushed, so a power loss may have left any file cut short, and the sentinel unwritten.
pub fn is_from_earlier_boot(folder: &Path, marker: Option<&Marker>) -> bool {
    if let Some((then, now)) = marker.and_then(|marker| marker.boot_id.as_deref()).zip(machine::boot_id()) {
        return then != now;
    }
    let stamp = |path: &Path| fs::metadata(path).ok().map(|found| Stamp::of(&found));
    let written = match marker {
        Some(_) => stamp(&folder.join(MARKER_FILE)).map(|stamp| stamp.modified),
        // A hydrate sets the folder's modification time back.
        None => stamp(folder).map(|stamp| stamp.modified.max(stamp.changed)),
    };
    written.is_none_or(machine::has_booted_since)
}

pub fn read_marker(folder: &Path) -> Result<Option<Marker>> {
    Ok(read(folder, MARKER_FILE)?.and_then(Marker::from_object))
}

impl Marker {
    fn from_object(object: Object) -> Option<Self> {
        Some(Self {
            version: Version::stored(object.get("version")?),
            epoch: object.raw("epoch").map_or(Some(Epoch::FIRST), |_| Epoch::new(object.get("epoch")?).ok()),
            content_hash: object.get("contentHash"),
            boot_id: object.get("bootId"),
            json: object.text,
        })
    }
}

/// What [`write_marker`] takes for a folder that holds `stored`.
pub fn marker_fields(stored: &Stored, epoch: Epoch) -> String {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Fields<'a> {
        version: Version,
        #[serde(skip_serializing_if = "Option::is_none")]
        turn_key: Option<&'a TurnKey>,
        #[serde(skip_serializing_if = "Option::is_none")]
        content_hash: Option<&'a String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        epoch: Option<Epoch>,
        #[serde(skip_serializing_if = "Option::is_none")]
        boot_id: Option<&'a str>,
    }

    json::to_text(&Fields {
        version: stored.version,
        turn_key: stored.turn_key.as_ref(),
        content_hash: stored.content_hash.as_ref().filter(|_| stored.is_versioned()),
        epoch: epoch.if_later(),
        boot_id: machine::boot_id(),
    })
}

/// `fields` is a compact JSON object, which stays text so that a caller's own fields keep their order. This adds the time.
pub fn write_marker(folder: &Path, fields: &str) -> Result<()> {
    let Some(open) = fields.strip_suffix('}').filter(|open| *open != "{") else {
        fail!(InvalidArgument, "marker must be an object with a version");
    };
    fs::create_dir_all(folder).cannot("create", folder)?;
    write(folder, MARKER_FILE, &format!(r#"{open},"updatedAt":"{}"}}"#, timestamp::now()))
}

/// The sentinel's JSON. Whatever stands under its name marks the folder as dirty, readable or not.
pub fn read_sentinel(folder: &Path) -> Option<String> {
    let path = folder.join(SENTINEL_FILE);
    if matches!(fs::symlink_metadata(&path).unless_missing("inspect", &path), Ok(None)) {
        return None;
    }
    let sentinel = read(folder, SENTINEL_FILE).unwrap_or(None);
    Some(sentinel.map_or_else(|| r#"{"startedAt":""}"#.to_owned(), |object| object.text))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SentinelWriter {
    /// A caller that runs the protocol by hand, and decides for itself what to store.
    Caller {
        fresh_chain: bool,
    },
    Turn,
}

pub fn has_sentinel_of_turn(folder: &Path) -> Result<bool> {
    Ok(read(folder, SENTINEL_FILE)?.is_some_and(|sentinel| sentinel.get("runTurn") == Some(true)))
}

pub fn write_sentinel(folder: &Path, turn_key: Option<&TurnKey>, writer: SentinelWriter) -> Result<()> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Sentinel<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        turn_key: Option<&'a TurnKey>,
        started_at: String,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        run_turn: bool,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        fresh_chain: bool,
    }

    fs::create_dir_all(folder).cannot("create", folder)?;
    let turn_key = turn_key.filter(|key| key.json() != r#""""#);
    let fresh_chain = writer == SentinelWriter::Caller { fresh_chain: true };
    let sentinel =
        Sentinel { turn_key, started_at: timestamp::now(), run_turn: writer == SentinelWriter::Turn, fresh_chain };
    write(folder, SENTINEL_FILE, &json::to_text(&sentinel))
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

pub fn read_turn_commit(folder: &Path) -> Result<Option<TurnCommit>> {
    let Some(object) = read(folder, TURN_COMMIT_FILE)? else { return Ok(None) };
    let turn_key = object.raw("turnKey").and_then(TurnKey::from_json);
    Ok(turn_key.map(|turn_key| TurnCommit { turn_key, json: object.text }))
}

pub fn write_turn_commit(folder: &Path, json: &str) -> Result<()> {
    write(folder, TURN_COMMIT_FILE, json)
}

/// `None` if nothing under the name can ever be read as an object. A failure that may pass is an error.
///
/// An archive may have put a link or a pipe under the name: neither is followed or waited for.
fn read(folder: &Path, name: &str) -> Result<Option<Object>> {
    let path = folder.join(name);
    let file = platform::without_following(File::options().read(true)).open(&path);
    let cause = match file.and_then(json::read) {
        Ok(bytes) => return Ok(Object::parse(bytes)),
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => return Ok(None),
        Err(cause) => cause,
    };
    let is_file = fs::symlink_metadata(&path).unless_missing("inspect", &path)?.is_some_and(|found| found.is_file());
    if is_file { Err(cause).cannot("read", &path) } else { Ok(None) }
}

fn write(folder: &Path, name: &str, json: &str) -> Result<()> {
    if json.len() as u64 > json::MOST_BYTES {
        fail!(LimitExceeded, "{name} would pass the limit of {} bytes, and could not be read back", json::MOST_BYTES);
    }
    atomic::write(&folder.join(name), &folder.join(format!("{name}.tmp")), json.as_bytes(), Survives::Kill)
}
