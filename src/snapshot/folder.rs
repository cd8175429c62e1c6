//! A session's folder on this machine. It is replaced and removed by renaming, so it is never seen half done.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    SessionId, aside, local, marker,
    staging::{self, Claim},
};
use crate::{
    call::{Call, log},
    error::{Code, IoContext, Result, error, fail},
    fault,
    fs::{platform, spelling, swap},
};

/// How long another call waits for a turn. It is short, since a turn may take any time.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct SessionFolder {
    pub state_dir: PathBuf,
    pub id: SessionId,
    pub path: PathBuf,
}

/// The right to replace or remove a session's folder, across threads and processes.
pub struct FolderLock {
    folder: SessionFolder,
    _turns: Claim,
    _other_calls: Option<Claim>,
}

impl SessionFolder {
    pub fn new(state_dir: &Path, id: &SessionId) -> Self {
        Self { state_dir: state_dir.to_owned(), id: id.clone(), path: state_dir.join(id.as_str()) }
    }

    /// Waits for as long as anyone has the folder.
    pub async fn lock_for_turn(&self, call: &Call) -> Result<FolderLock> {
        let turns = call.poll_until(self.lock_name(), || self.try_claim(call, "turn")).await?;
        Ok(FolderLock { folder: self.clone(), _turns: turns, _other_calls: None })
    }

    /// Fails if a turn keeps the folder: taking it away would lose that turn's work.
    pub async fn lock_between_turns(&self, call: &Call) -> Result<FolderLock> {
        let lock = self.lock_unless(call, || Ok(false)).await?;
        lock.ok_or_else(|| error!(Locked, "A turn is running in {}, so it was kept", self.path.display()))
    }

    /// `None` if a turn keeps the folder, or has it when `is_pointless` says so.
    pub async fn lock_unless(
        &self,
        call: &Call,
        is_pointless: impl Fn() -> Result<bool>,
    ) -> Result<Option<FolderLock>> {
        let started = Instant::now();
        // Calls that are no turns wait for each other here, without a limit. Whoever then has the second lock is a turn.
        let other_calls = call.poll_until(self.lock_name(), || self.try_claim(call, "folder")).await?;
        let attempt = || {
            let claim = match self.try_claim(call, "turn") {
                // The turn's own body is the caller.
                Err(refusal) if refusal.code == Code::Locked => return Ok(Some(None)),
                claim => claim?,
            };
            Ok((claim.is_some() || started.elapsed() > PATIENCE || is_pointless()?).then_some(claim))
        };
        let turns = call.poll_until(format!("the turn in {}", self.path.display()), attempt).await?;
        Ok(turns.map(|turns| FolderLock { folder: self.clone(), _turns: turns, _other_calls: Some(other_calls) }))
    }

    fn lock_name(&self) -> String {
        format!("the lock on {}", self.path.display())
    }

    fn try_claim(&self, call: &Call, kind: &str) -> Result<Option<Claim>> {
        // Where the disk takes two ids for one, they also share this claim.
        let claim = Claim::attempt(call, &self.state_dir, &format!("{kind}-{}", self.id))?;
        spelling::require_exact(&self.path).map(|()| claim)
    }

    pub fn exists(&self) -> Result<bool> {
        spelling::require_exact(&self.path)?;
        Ok(fs::metadata(&self.path).unless_missing("inspect", &self.path)?.is_some_and(|found| found.is_dir()))
    }

    /// Whether a turn is running here, or ended without being stored.
    pub fn has_unfinished_turn(&self) -> Result<bool> {
        Ok(local::Sentinel::read(&self.path)?.is_some_and(|sentinel| sentinel.run_turn))
    }

    /// Why the folder cannot be stored, if it cannot.
    pub fn shortcoming(&self, required_files: &[String]) -> Result<Option<String>> {
        if !self.exists()? {
            return Ok(Some("is not a folder".to_owned()));
        }
        for name in required_files {
            let path = self.path.join(name);
            if fs::metadata(&path).unless_missing("inspect", &path)?.is_none() {
                return Ok(Some(format!("lacks {name}, which the option requiredFiles asks for")));
            }
        }
        Ok(None)
    }

    pub fn check_ready(&self, required_files: &[String], during: &str) -> Result<()> {
        if let Some(flaw) = self.shortcoming(required_files)? {
            let (id, path) = (&self.id, self.path.display());
            fail!(SessionNotReady, "Session state directory not ready during {during}: {id} ({path} {flaw})");
        }
        Ok(())
    }

    /// Whether it is there, and holds nothing that a snapshot would.
    pub fn is_bare(&self) -> Result<bool> {
        let Some(entries) = fs::read_dir(&self.path).unless_missing("list", &self.path)? else { return Ok(false) };
        for entry in entries {
            let entry = entry.cannot("list", &self.path)?;
            let is_file = entry.file_type().is_ok_and(|kind| kind.is_file());
            if !is_file || !local::is_local_only(&platform::to_bytes(Path::new(&entry.file_name()))) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn move_into(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder).cannot("create", folder)?;
        platform::rename(&self.path, folder.join(self.id.as_str())).unless_missing("move", &self.path).map(drop)
    }
}

impl FolderLock {
    /// Puts `new` in the folder's place. The old folder ends up in `scratch`, where `new` lies.
    pub fn swap_in(&self, new: &Path, scratch: &Claim) -> Result<()> {
        let path = &self.folder.path;
        let swapped = match swap::exchange(new, path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => platform::rename(new, path),
            Err(cause) if cause.kind() == ErrorKind::Unsupported => {
                self.folder.move_into(&scratch.path().join(staging::DISPLACED))?;
                platform::rename(new, path)
            }
            exchanged => exchanged,
        };
        fault::point("hydrate-swapped");
        swapped.cannot("replace", path)
    }

    pub fn remove(&self) -> Result<()> {
        let scratch = Claim::scratch(&self.folder.state_dir)?;
        self.folder.move_into(scratch.path())?;
        marker::forget_attached(&self.folder.path);
        fault::point("dehydrate-moved");
        Ok(())
    }

    /// Clears the folder's place, and says where it is now. A folder without content is just removed.
    pub fn set_aside(&self, call: &Call) -> Result<Option<PathBuf>> {
        // A folder that cannot be listed is kept.
        if self.folder.is_bare().unwrap_or(false) {
            return self.remove().map(|()| None);
        }
        let (path, aside) = (&self.folder.path, aside::new_path(&self.folder));
        if platform::rename(path, &aside).unless_missing("set aside", path)?.is_none() {
            return Ok(None);
        }
        log!(call, "set the folder aside as {}, since it may have the only copy of something", aside.display());
        Ok(Some(aside))
    }
}
