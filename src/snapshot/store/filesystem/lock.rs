//! The lock that is shared with TypeScript workers: a folder `S.cas.lock` with a token in its file `owner`.
//!
//! Our workers first take a file lock for their machine. Whoever has that, and finds a token of the same machine, knows
//! that its holder is dead. Any other token is respected until it is a minute old, as TypeScript workers do.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    error::{IoContext, Result, fail},
    fs::{platform, swap},
    snapshot::{
        SessionId, machine,
        staging::{self, Claim},
    },
};

pub const PATIENCE: Duration = Duration::from_secs(10);
const STALE_AFTER: Duration = Duration::from_secs(60);
const OWNER: &str = "owner";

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
        let name = format!("cas-{session}");
        let Some(claim) = Claim::try_named(root, &staging::on_this_machine(&name))? else { return Ok(None) };
        let (path, own_prefix) = (path(root, session), format!("agent-state@{}:", machine::id()));
        let was_held = fs::symlink_metadata(&path).unless_missing("inspect", &path)?.is_some();
        if was_held {
            let holder = owner(&path).unwrap_or_default();
            // The first release has one file lock for all machines, and names only the host in its token.
            let is_dead = holder.starts_with(&own_prefix)
                || (holder.starts_with(&format!("agent-state:{}:", machine::host_name()))
                    && Claim::try_named(root, &name)?.is_some());
            // The second look at the token makes sure that the verdict is on that same holder.
            if !(is_dead || is_stale(&path, claim.path())) || owner(&path).unwrap_or_default() != holder {
                return Ok(None);
            }
            platform::rename(&path, claim.path()).unless_missing("take over", &path)?;
            fs::remove_dir_all(claim.path()).unless_missing("delete", claim.path())?;
        }
        let token = format!("{own_prefix}{}:{}", machine::host_name(), staging::unique_name());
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
        if self.check().is_ok() && platform::rename(&self.path, self.claim.path()).is_err() {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

fn owner(lock: &Path) -> Option<String> {
    fs::read_to_string(lock.join(OWNER)).ok()
}

/// Tells the time by making the folder `probe`, since the clock of a file server may differ from ours.
fn is_stale(lock: &Path, probe: &Path) -> bool {
    let modified = |path| fs::symlink_metadata(path).and_then(|found| found.modified());
    let now = fs::create_dir(probe).and_then(|()| modified(probe));
    let _ = fs::remove_dir(probe);
    let age = now.ok().zip(modified(lock).ok()).and_then(|(now, then)| now.duration_since(then).ok());
    age.is_some_and(|age| age > STALE_AFTER)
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
