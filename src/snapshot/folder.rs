//! A session's folder on this machine. It is replaced and removed by renaming, so it is never seen half done.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    SessionId, local,
    retry::lock_pause,
    staging::{self, Claim},
};
use crate::{
    error::{IoContext, Result, fail},
    fault,
    fs::{platform, swap},
    timestamp,
};

const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct SessionFolder {
    pub state_dir: PathBuf,
    pub id: SessionId,
    pub path: PathBuf,
    /// Whether this value belongs to a turn, which has the folder to itself.
    pub is_in_turn: bool,
}

impl SessionFolder {
    pub fn new(state_dir: &Path, id: &SessionId) -> Self {
        Self { state_dir: state_dir.to_owned(), id: id.clone(), path: state_dir.join(id.as_str()), is_in_turn: false }
    }

    /// `None` while a turn runs in the folder.
    pub fn try_lock(&self) -> Result<Option<Claim>> {
        Claim::try_named(&self.state_dir, &format!("turn-{}", self.id))
    }

    /// Taking the folder from under a turn would lose its work. The wait is short, since that turn may be the caller.
    fn keep_turns_out(&self) -> Result<Option<Claim>> {
        if self.is_in_turn {
            return Ok(None);
        }
        let started = Instant::now();
        loop {
            match self.try_lock()? {
                None if started.elapsed() > PATIENCE => {
                    fail!(Locked, "A turn is running in {}, so it was kept", self.path.display())
                }
                None => std::thread::sleep(lock_pause(started.elapsed())),
                held => return Ok(held),
            }
        }
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(fs::metadata(&self.path).unless_missing("inspect", &self.path)?.is_some_and(|found| found.is_dir()))
    }

    /// Why the folder cannot be stored, if it cannot.
    pub fn shortcoming(&self, required_files: &[String]) -> Result<Option<String>> {
        if !self.exists()? {
            return Ok(Some("is not a folder".to_owned()));
        }
        for name in required_files {
            let path = self.path.join(name);
            if fs::metadata(&path).unless_missing("inspect", &path)?.is_none() {
                return Ok(Some(format!("lacks {name}")));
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

    /// Has `fill` make a new folder at the path that it is given, and puts that in the place of this one.
    pub fn replace(&self, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let scratch = Claim::scratch(&self.state_dir)?;
        let new = scratch.path().join("new");
        fill(&new)?;
        fault::point("hydrate-unpacked");
        let _held = self.keep_turns_out()?;
        let swapped = match swap::exchange(&new, &self.path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => fs::rename(&new, &self.path),
            Err(cause) if cause.kind() == ErrorKind::Unsupported => {
                self.move_into(&scratch.path().join(staging::DISPLACED))?;
                fs::rename(&new, &self.path)
            }
            exchanged => exchanged,
        };
        fault::point("hydrate-swapped");
        swapped.cannot("replace", &self.path)
    }

    pub fn remove(&self) -> Result<()> {
        let scratch = Claim::scratch(&self.state_dir)?;
        let _held = self.keep_turns_out()?;
        self.move_into(scratch.path())?;
        fault::point("dehydrate-moved");
        Ok(())
    }

    /// Whether it is there, and holds nothing that a snapshot would.
    pub fn is_bare(&self) -> bool {
        let is_bookkeeping = |entry: fs::DirEntry| {
            entry.file_type().is_ok_and(|kind| kind.is_file())
                && local::is_local_only(&platform::to_bytes(Path::new(&entry.file_name())))
        };
        fs::read_dir(&self.path).is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(is_bookkeeping)))
    }

    /// Clears the folder's place. One with content is renamed, since no store has a copy of it.
    pub fn start_afresh(&self) -> Result<()> {
        if self.is_bare() {
            self.remove()?;
        } else {
            fs::rename(&self.path, self.aside()).unless_missing("set aside", &self.path)?;
        }
        Ok(())
    }

    fn aside(&self) -> PathBuf {
        let id = self.id.as_str();
        let (id, time) = (&id[..id.floor_char_boundary(200)], timestamp::now_for_file_name());
        self.state_dir.join(format!("{id}.set-aside-{time}-{}", &staging::unique_name()[..6]))
    }

    fn move_into(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder).cannot("create", folder)?;
        fs::rename(&self.path, folder.join(self.id.as_str())).unless_missing("move", &self.path).map(drop)
    }
}
