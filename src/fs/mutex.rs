//! A lock between threads and processes, which the operating system releases when its holder dies.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use super::platform;
use crate::{
    call::{Call, Hold, Lock, waits_for_its_caller},
    error::{IoContext, Result},
};

/// Held until dropped. Its file exists only while it is held, or after its holder was killed.
#[derive(Debug)]
pub struct FileMutex {
    file: File,
    path: PathBuf,
    /// Its file was there already, so the last holder has probably been killed.
    pub was_abandoned: bool,
    hold: Option<Hold>,
}

impl FileMutex {
    /// Ends the names of the mutexes in the git folder.
    pub const EXTENSION: &str = "mutex";

    /// Waits for as long as a live holder has it.
    pub fn acquire(call: &Call, path: &Path) -> Result<Self> {
        call.wait_until(format_args!("the lock {}", path.display()), || Self::attempt(call, path))
    }

    /// One attempt of a call that goes on to wait. Fails if the holder waits for that call.
    pub fn attempt(call: &Call, path: &Path) -> Result<Option<Self>> {
        let mut mutex = Self::try_acquire(path)?;
        match &mut mutex {
            Some(mutex) => mutex.count_as_held_by(call),
            None => Self::require_worth_waiting(call, path)?,
        }
        Ok(mutex)
    }

    pub fn count_as_held_by(&mut self, call: &Call) {
        self.hold = Some(call.count_as_held(Lock::File(self.path.clone())));
    }

    pub fn require_worth_waiting(call: &Call, path: &Path) -> Result<()> {
        if call.is_held_by_caller(path) {
            return Err(waits_for_its_caller(format_args!("the lock {}", path.display())));
        }
        Ok(())
    }

    /// `None` while a live holder has it.
    pub fn try_acquire(path: &Path) -> Result<Option<Self>> {
        let was_abandoned = path.exists();
        let held = platform::try_hold(path).cannot("take the lock", path)?;
        Ok(held.map(|file| Self { file, path: path.to_owned(), was_abandoned, hold: None }))
    }

    /// Whether a live holder has it. This makes no file.
    pub fn is_held(path: &Path) -> bool {
        platform::is_held(path)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A handle for a child process, which then keeps the lock if this process is killed before it ends.
    pub fn share(&self) -> Result<File> {
        self.file.try_clone().cannot("share the lock", &self.path)
    }
}

impl Drop for FileMutex {
    fn drop(&mut self) {
        self.hold = None;
        let _ = fs::remove_file(&self.path);
        // Closing is not enough while a child still has a shared handle.
        let _ = self.file.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_holder_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let (lock, counter) = (folder.path().join("mutex"), folder.path().join("counter"));
        fs::write(&counter, "0").unwrap();
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    for _ in 0..50 {
                        let _held = FileMutex::acquire(&Call::default(), &lock).unwrap();
                        assert!(FileMutex::try_acquire(&lock).unwrap().is_none());
                        let count: u32 = fs::read_to_string(&counter).unwrap().parse().unwrap();
                        fs::write(&counter, (count + 1).to_string()).unwrap();
                    }
                });
            }
        });
        assert_eq!(fs::read_to_string(&counter).unwrap(), "400");
        assert!(!lock.exists());
    }
}
