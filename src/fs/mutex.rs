//! A lock between threads and processes, which the operating system releases when its holder dies.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use super::platform;
use crate::{
    call::Call,
    error::{IoContext, Result},
};

/// Held until dropped. Its file exists only while it is held, or after its holder was killed.
#[derive(Debug)]
pub struct FileMutex {
    file: File,
    path: PathBuf,
    /// Its file was there already, so the last holder has probably been killed.
    pub was_abandoned: bool,
}

impl FileMutex {
    /// Ends the names of the mutexes in the git folder.
    pub const EXTENSION: &str = "mutex";

    /// Waits for as long as a live holder has it.
    pub fn acquire(call: &Call, path: &Path) -> Result<Self> {
        call.wait_until(format_args!("the lock {}", path.display()), || Self::try_acquire(path))
    }

    /// `None` while a live holder has it.
    pub fn try_acquire(path: &Path) -> Result<Option<Self>> {
        let was_abandoned = path.exists();
        let held = platform::try_hold(path).cannot("take the lock", path)?;
        Ok(held.map(|file| Self { file, path: path.to_owned(), was_abandoned }))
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
