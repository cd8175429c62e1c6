//! The lock that is shared with TypeScript workers: a folder `S.cas.lock` with a token in its file `owner`.
//!
//! Our workers first take a lock of the operating system's. Whoever has that, and finds one of our tokens, knows that
//! its holder is dead. Any other token is respected until it is a minute old.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    error::{IoContext, Result, fail},
    fs::swap,
    snapshot::{
        SessionId, meta,
        staging::{self, Claim},
    },
};

pub const PATIENCE: Duration = Duration::from_secs(10);
const STALE_AFTER: Duration = Duration::from_secs(60);
/// Some network mounts keep locks to one machine. A holder elsewhere gets this long, which is many times its need.
const GRACE_FOR_OTHER_HOSTS: Duration = Duration::from_millis(1500);
const OWNER: &str = "owner";
const TOKEN_PREFIX: &str = "agent-state:";

pub fn path(root: &Path, session: &SessionId) -> PathBuf {
    root.join(format!("{session}.cas.lock"))
}

/// Held until dropped.
pub struct SessionLock {
    path: PathBuf,
    token: String,
    claim: Claim,
}

impl SessionLock {
    /// `None` while another worker has it. After taking it from a dead one, runs `tidy_up`.
    pub fn try_acquire(root: &Path, session: &SessionId, tidy_up: impl FnOnce()) -> Result<Option<Self>> {
        let Some(claim) = Claim::try_named(root, &format!("cas-{session}"))? else { return Ok(None) };
        let (path, host) = (path(root, session), meta::host_name());
        let was_held = fs::symlink_metadata(&path).unless_missing("inspect", &path)?.is_some();
        if was_held {
            if !is_abandoned(&path, &host) {
                return Ok(None);
            }
            fs::rename(&path, claim.path()).unless_missing("take over", &path)?;
            fs::remove_dir_all(claim.path()).unless_missing("delete", claim.path())?;
        }
        let token = format!("{TOKEN_PREFIX}{host}:{}", staging::unique_name());
        match create(&path, claim.path(), &token) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Ok(None),
            created => created.cannot("create the lock", &path)?,
        }
        let lock = Self { path, token, claim };
        if was_held {
            tidy_up();
        }
        Ok(Some(lock))
    }

    /// Fails if this process stood still for so long that another worker took the lock over.
    pub fn check(&self) -> Result<()> {
        if owner(&self.path).as_ref() != Some(&self.token) {
            fail!(Locked, "Another worker took over the lock {}", self.path.display());
        }
        Ok(())
    }
}

impl Drop for SessionLock {
    fn drop(&mut self) {
        // Renamed away whole: a kill must not leave the folder without our token.
        if self.check().is_ok() && fs::rename(&self.path, self.claim.path()).is_err() {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

fn owner(lock: &Path) -> Option<String> {
    fs::read_to_string(lock.join(OWNER)).ok()
}

fn is_abandoned(lock: &Path, own_host: &str) -> bool {
    let token = owner(lock).unwrap_or_default();
    let lifetime = match token.strip_prefix(TOKEN_PREFIX).and_then(|rest| rest.rsplit_once(':')) {
        Some((host, _)) if host == own_host => return true,
        Some(_) => GRACE_FOR_OTHER_HOSTS,
        None => STALE_AFTER,
    };
    let age = fs::symlink_metadata(lock).and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
    // The second look at the token makes sure that the age is that same holder's.
    age.is_some_and(|age| age > lifetime) && owner(lock).unwrap_or_default() == token
}

/// The folder appears with its token already inside, where the filesystem allows it.
fn create(lock: &Path, draft: &Path, token: &str) -> io::Result<()> {
    let make = |folder: &Path| {
        fs::create_dir(folder)?;
        fs::write(folder.join(OWNER), token).inspect_err(|_| drop(fs::remove_dir_all(folder)))
    };
    make(draft)?;
    match swap::rename_to_vacant(draft, lock) {
        Err(cause) if cause.kind() == ErrorKind::Unsupported => fs::remove_dir_all(draft).and_then(|()| make(lock)),
        renamed => renamed,
    }
}
