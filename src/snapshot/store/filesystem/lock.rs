//! The lock that is shared with TypeScript workers: a folder `S.cas.lock` with a token in its file `owner`.
//!
//! Our workers first take a file lock for their machine. Whoever has that, and finds a token of the same machine, knows
//! that its holder is dead. Any other token is respected until it is a minute old, as TypeScript workers do.
//!
//! On a full disk there is no room for that folder. A delete then takes the name with an empty file, which needs no block.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use crate::{
    error::{IoContext, Result, fail},
    fs::{platform, remove, swap},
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
    taken_at: Instant,
}

impl SessionLock {
    /// `None` while another worker has it. After taking it from a dead one, runs `tidy_up` with the time at which that had taken it.
    pub fn try_acquire(root: &Path, session: &SessionId, tidy_up: impl FnOnce(SystemTime)) -> Result<Option<Self>> {
        let name = claim_name(session);
        let Some(claim) = Claim::try_named(root, &staging::on_this_machine(&name))? else { return Ok(None) };
        let path = path(root, session);
        let own_prefix = own_prefix();
        let held_since = modified(&path).unless_missing("inspect", &path)?;
        if held_since.is_some() {
            let holder = owner(&path)?;
            // The first release has one file lock for all machines, and names only the host in its token.
            let is_dead = holder.starts_with(&own_prefix)
                || (holder.starts_with(&format!("agent-state:{}:", machine::host_name()))
                    && Claim::try_named(root, &name)?.is_some());
            // The second look at the token makes sure that the verdict is on that same holder.
            if !(is_dead || is_stale(&path, time_by_folder(claim.path())?)) || owner(&path)? != holder {
                return Ok(None);
            }
            platform::rename(&path, claim.path()).unless_missing("take over", &path)?;
            remove_lock(claim.path())?;
        }
        let token = format!("{own_prefix}{}:{}", machine::host_name(), staging::unique_name());
        let taken_at = Instant::now();
        match create(&path, claim.path(), &token) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Ok(None),
            created => created.cannot("create the lock", &path)?,
        }
        let lock = Self { path, token, claim, taken_at };
        held_since.map(tidy_up);
        Ok(Some(lock))
    }

    /// Fails if this process stood still for so long that another worker took the lock over.
    pub fn check(&self) -> Result<()> {
        if owner(&self.path)? != self.token {
            fail!(Locked, "Another worker took over the lock {}", self.path.display());
        }
        Ok(())
    }
}

impl Drop for SessionLock {
    fn drop(&mut self) {
        // If the token cannot be read, as without a free descriptor, a lock this young cannot have been taken over.
        let is_young = self.taken_at.elapsed() < STALE_AFTER / 2;
        let is_ours = owner(&self.path).map_or(is_young, |holder| holder == self.token);
        // It is renamed away whole, since a kill must not leave the folder without our token.
        if is_ours && platform::rename(&self.path, self.claim.path()).is_err() {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

/// The best lock that there is room for. Held until dropped.
pub enum DeleteLock {
    Usual {
        _lock: SessionLock,
    },
    Empty {
        _lock: EmptyLock,
    },
    /// Nobody has the lock, and not even an empty file can be made. So nobody can take the lock either.
    NoRoom,
}

impl DeleteLock {
    /// As [`SessionLock::try_acquire`].
    pub fn try_acquire(root: &Path, session: &SessionId, tidy_up: impl FnOnce(SystemTime)) -> Result<Option<Self>> {
        match SessionLock::try_acquire(root, session, tidy_up) {
            Err(error) if error.is_disk_full() => {}
            attempt => return Ok(attempt?.map(|_lock| Self::Usual { _lock })),
        }
        match EmptyLock::try_acquire(root, session) {
            Err(error) if error.is_disk_full() => Ok(Some(Self::NoRoom)),
            attempt => Ok(attempt?.map(|_lock| Self::Empty { _lock })),
        }
    }
}

/// An empty file under the lock's name. To any other worker it is a lock without a token.
pub struct EmptyLock {
    path: PathBuf,
    /// Tells the file from a lock that has taken its place.
    created: Option<SystemTime>,
}

impl EmptyLock {
    /// `None` while another worker has the lock.
    fn try_acquire(root: &Path, session: &SessionId) -> Result<Option<Self>> {
        let path = path(root, session);
        if fs::symlink_metadata(&path).unless_missing("inspect", &path)?.is_some() {
            let holder = owner(&path)?;
            // A living holder of this machine has its claim.
            let claim = staging::lock_file(root, &staging::on_this_machine(&claim_name(session)));
            let is_dead = holder.starts_with(&own_prefix()) && !claim.try_exists().cannot("inspect", &claim)?;
            if !(is_dead || is_stale(&path, time_by_file(root))) || owner(&path)? != holder {
                return Ok(None);
            }
            remove_lock(&path)?;
        }
        match File::create_new(&path) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Ok(None),
            created => drop(created.cannot("create the lock", &path)?),
        }
        Ok(Some(Self { created: modified(&path).ok(), path }))
    }
}

impl Drop for EmptyLock {
    fn drop(&mut self) {
        if modified(&self.path).ok() == self.created {
            let _ = remove::file(&self.path);
        }
    }
}

fn claim_name(session: &SessionId) -> String {
    format!("cas-{session}")
}

/// How the tokens of this machine begin.
fn own_prefix() -> String {
    format!("agent-state@{}:", machine::id())
}

/// The lock's token. It is empty if the lock has none, or belongs to a user who keeps it from us.
fn owner(lock: &Path) -> Result<String> {
    let file = lock.join(OWNER);
    let token = match fs::read(&file) {
        Err(cause) if matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::IsADirectory) => None,
        // On a network share, the lock has been released since it was looked up.
        Err(cause) if cause.kind() == ErrorKind::StaleNetworkFileHandle => None,
        read => read.unless_missing("read", &file)?,
    };
    Ok(String::from_utf8_lossy(&token.unwrap_or_default()).into_owned())
}

/// Removes a lock of either form.
fn remove_lock(lock: &Path) -> Result<()> {
    if lock.is_dir() { fs::remove_dir_all(lock).unless_missing("delete", lock).map(drop) } else { remove::file(lock) }
}

fn modified(path: &Path) -> io::Result<SystemTime> {
    fs::symlink_metadata(path)?.modified()
}

fn is_stale(lock: &Path, now: SystemTime) -> bool {
    modified(lock).is_ok_and(|then| now.duration_since(then).is_ok_and(|age| age > STALE_AFTER))
}

/// Tells the time by making the folder `probe`, since the clock of a file server may differ from ours.
fn time_by_folder(probe: &Path) -> Result<SystemTime> {
    let now = fs::create_dir(probe).and_then(|()| modified(probe));
    let _ = fs::remove_dir(probe);
    now.cannot("create", probe)
}

/// As [`time_by_folder`], on a full disk. Without room for even an empty file, our own clock must do.
fn time_by_file(root: &Path) -> SystemTime {
    tempfile::tempfile_in(root).and_then(|probe| probe.metadata()?.modified()).unwrap_or_else(|_| SystemTime::now())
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::special::set_modified;

    fn session() -> SessionId {
        SessionId::new("s1").unwrap()
    }

    fn usual(root: &Path) -> Option<SessionLock> {
        SessionLock::try_acquire(root, &session(), drop).unwrap()
    }

    fn empty(root: &Path) -> Option<EmptyLock> {
        EmptyLock::try_acquire(root, &session()).unwrap()
    }

    #[test]
    fn both_forms_of_the_lock_exclude_each_other_and_a_typescript_worker() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        let held = empty(root).unwrap();
        assert!(usual(root).is_none() && empty(root).is_none());
        assert_eq!(fs::create_dir(path(root, &session())).unwrap_err().kind(), ErrorKind::AlreadyExists);
        drop(held);
        let held = usual(root).unwrap();
        assert!(empty(root).is_none());
        drop(held);
        assert_eq!(fs::read_dir(root).unwrap().count(), 0);
    }

    #[test]
    fn an_empty_lock_is_taken_over_once_it_is_stale_and_its_holder_then_leaves_the_new_lock() {
        let root = tempfile::tempdir().unwrap();
        let mut stale = empty(root.path()).unwrap();
        set_modified(&stale.path, 0).unwrap();
        stale.created = modified(&stale.path).ok();
        let successor = usual(root.path()).unwrap();
        drop(stale);
        assert!(successor.check().is_ok());
    }

    #[test]
    fn an_empty_lock_replaces_only_the_lock_of_a_dead_or_stale_holder() {
        let ours = format!("{}host:1", own_prefix());
        for (token, is_old, is_replaced) in [(&*ours, false, true), ("foreign", false, false), ("foreign", true, true)]
        {
            let root = tempfile::tempdir().unwrap();
            let lock = path(root.path(), &session());
            fs::create_dir(&lock).unwrap();
            fs::write(lock.join(OWNER), token).unwrap();
            if is_old {
                set_modified(&lock, 0).unwrap();
            }
            assert_eq!(empty(root.path()).is_some(), is_replaced, "{token} {is_old}");
        }
    }
}
