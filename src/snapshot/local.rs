//! The protocol's files in a session folder, and how they are read and written. The marker has a module of its own.

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::{
    TurnKey,
    json::{self, Object},
    ledger,
};
use crate::{
    error::{IoContext, Result, fail},
    fs::{
        RepoPath,
        atomic::{self, Survives},
        platform,
        stamp::{Stamp, Time},
    },
    timestamp,
};

pub const MARKER_FILE: &str = ".ps-snapshot-version";
pub const SENTINEL_FILE: &str = ".ps-turn-inprogress";
pub const TURN_COMMIT_FILE: &str = ".ps-turn-commit.json";
/// Where a turn saves its worktree.
pub const WORKTREE_FOLDER: &str = ".agent-state-worktree";
// These begin like the marker and the sentinel, so TypeScript workers leave them out of archives too.
pub(super) const NAMES_FILE: &str = ".ps-snapshot-version.names";
const ENDING_FILE: &str = ".ps-turn-inprogress.ending";
const DELETED_FILE: &str = ".ps-snapshot-version.deleted";

/// Whether a name means something only on this machine, and so stays out of archives.
pub fn is_local_only(name: &[u8]) -> bool {
    name.starts_with(MARKER_FILE.as_bytes())
        || name.starts_with(SENTINEL_FILE.as_bytes())
        || name.strip_prefix(b"inuse.").is_some_and(|rest| rest.ends_with(b".lock"))
}

/// Whether a turn itself stores this path.
pub(super) fn belongs_to_turns(path: &RepoPath) -> bool {
    let outermost = path.parents().next().unwrap_or(path).as_bytes();
    [TURN_COMMIT_FILE.as_bytes(), WORKTREE_FOLDER.as_bytes(), ledger::EARLIER, ledger::LATEST].contains(&outermost)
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

/// What a sentinel says besides its key and its time.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Sentinel {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fresh_chain: bool,
    /// False for a caller that runs the protocol by hand, and decides for itself what to store.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub run_turn: bool,
    /// See [`Line::attempt`](ledger::Line::attempt).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<String>,
    /// The folder had no file beyond those of its snapshot when the turn began.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub from_snapshot: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_worktree: bool,
}

impl Sentinel {
    pub(super) fn read(folder: &Path) -> Result<Option<Self>> {
        if read_sentinel(folder).is_none() {
            return Ok(None);
        }
        Ok(Some(read(folder, SENTINEL_FILE)?.and_then(|it| serde_json::from_str(&it.text).ok()).unwrap_or_default()))
    }

    pub fn write(&self, folder: &Path, turn_key: Option<&TurnKey>) -> Result<()> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Fields<'a> {
            #[serde(skip_serializing_if = "Option::is_none")]
            turn_key: Option<&'a TurnKey>,
            started_at: String,
            #[serde(flatten)]
            rest: &'a Sentinel,
        }

        fs::create_dir_all(folder).cannot("create", folder)?;
        let turn_key = turn_key.filter(|key| key.json() != r#""""#);
        let fields = Fields { turn_key, started_at: timestamp::now(), rest: self };
        write_in_order(folder, SENTINEL_FILE, &json::to_text(&fields))
    }
}

/// A sentinel that stays costs only a restore, so failing to remove it is no error.
pub fn clear_sentinel(folder: &Path) {
    for name in [SENTINEL_FILE, ENDING_FILE] {
        let _ = fs::remove_file(folder.join(name));
    }
}

/// Notes that this worker has deleted the folder's session. A delete needs no room, so it does without the note.
pub(super) fn note_deleted(folder: &Path) {
    let _ = File::create_new(folder.join(DELETED_FILE));
}

pub(super) fn is_deleted(folder: &Path) -> bool {
    folder.join(DELETED_FILE).exists()
}

pub(super) fn forget_deleted(folder: &Path) {
    let _ = fs::remove_file(folder.join(DELETED_FILE));
}

/// How an attempt ended that did not leave its folder clean. One that was killed has none.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Ended {
    pub attempt: String,
    pub has_returned: bool,
    /// The folder does not have its worktree's code yet.
    pub lacks_code: bool,
    /// Of the folder as the attempt left it.
    pub fingerprint: Option<String>,
}

impl Ended {
    pub fn read(folder: &Path, attempt: &str) -> Result<Option<Self>> {
        let ended = read(folder, ENDING_FILE)?.and_then(|it| serde_json::from_str::<Self>(&it.text).ok());
        Ok(ended.filter(|ended| ended.attempt == attempt))
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        write(folder, ENDING_FILE, json::to_text(self).as_bytes())
    }
}

/// The result of the last turn, which travels inside its snapshot.
pub struct TurnCommit {
    pub json: String,
    pub turn_key: TurnKey,
}

impl TurnCommit {
    pub(super) fn parse(bytes: Vec<u8>) -> Option<Self> {
        let object = Object::parse(bytes)?;
        Some(Self { turn_key: TurnKey::from_json(object.raw("turnKey")?)?, json: object.text })
    }

    pub(super) fn if_of(self, key: &TurnKey) -> Option<String> {
        (self.turn_key == *key).then_some(self.json)
    }
}

pub fn read_turn_commit(folder: &Path) -> Result<Option<TurnCommit>> {
    Ok(read_bytes(&folder.join(TURN_COMMIT_FILE))?.and_then(TurnCommit::parse))
}

pub fn write_turn_commit(folder: &Path, json: &str) -> Result<()> {
    write(folder, TURN_COMMIT_FILE, json.as_bytes())
}

pub(super) fn read(folder: &Path, name: &str) -> Result<Option<Object>> {
    Ok(read_bytes(&folder.join(name))?.and_then(Object::parse))
}

/// `None` if nothing under the name can ever be read. A failure that may pass is an error.
///
/// An archive may have put a link or a pipe under the name: neither is followed or waited for.
pub(super) fn read_bytes(path: &Path) -> Result<Option<Vec<u8>>> {
    let file = platform::without_following(File::options().read(true)).open(path);
    let cause = match file.and_then(json::read) {
        Ok(bytes) => return Ok(Some(bytes)),
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => return Ok(None),
        Err(cause) => cause,
    };
    let is_file = fs::symlink_metadata(path).unless_missing("inspect", path)?.is_some_and(|found| found.is_file());
    if is_file { Err(cause).cannot("read", path) } else { Ok(None) }
}

/// When the file was written. The start of time if that cannot be told.
pub(super) fn time_of(folder: &Path, name: &str) -> Time {
    fs::symlink_metadata(folder.join(name)).map(|found| Stamp::of(&found).modified).unwrap_or_default()
}

pub(super) fn write(folder: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    if bytes.len() as u64 > json::MOST_BYTES {
        fail!(LimitExceeded, "{name} would pass the limit of {} bytes, and could not be read back", json::MOST_BYTES);
    }
    atomic::write(&folder.join(name), &folder.join(format!("{name}.tmp")), bytes, Survives::Kill)
}

/// As [`write`], for a file whose time is to tell earlier writes from later ones. Linux gives a file a time between two
/// ticks of its clock only if the last one has been looked at.
pub(super) fn write_in_order(folder: &Path, name: &str, json: &str) -> Result<()> {
    write(folder, name, json.as_bytes())?;
    let path = folder.join(name);
    let _ = fs::symlink_metadata(&path).and_then(|_| platform::touch(&path));
    Ok(())
}
