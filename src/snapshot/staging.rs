//! Work in progress, kept where a rename can finish it and where the next worker can collect it after a crash.
//!
//! Below a root, [`FOLDER`] holds a `NAME.lock` and a `NAME.tmp` for each claim. The operating system releases the
//! lock when its holder dies, so whoever can take it may delete the rest. The folder exists only while it is in use.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use crate::{
    error::{Code, IoContext, Result},
    fs::{mutex::FileMutex, platform, remove},
};

pub const FOLDER: &str = ".agent-state-staging";

/// Inside a claim: what was moved out of the root and has no replacement yet. It is put back, never deleted.
pub const DISPLACED: &str = "displaced";

const SCRATCH: &str = "scratch-";

/// An exclusive name. Dropping it deletes whatever is at its path.
#[derive(Debug)]
pub struct Claim {
    root: PathBuf,
    path: PathBuf,
    mutex: Option<FileMutex>,
}

impl Claim {
    /// A new, empty folder. Also collects what dead processes left below `root`.
    pub fn scratch(root: &Path) -> Result<Self> {
        collect(root);
        loop {
            if let Some(claim) = Self::try_named(root, &format!("{SCRATCH}{}", unique_name()))? {
                platform::create_private_folder(&claim.path).cannot("create", &claim.path)?;
                return Ok(claim);
            }
        }
    }

    /// `None` while a live holder has the name. Nothing is at the claim's path yet.
    pub fn try_named(root: &Path, name: &str) -> Result<Option<Self>> {
        let folder = root.join(FOLDER);
        if !root.is_dir() {
            fs::create_dir_all(root).cannot("create", root)?;
        }
        let mutex = loop {
            match fs::create_dir(&folder) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
                created => created.cannot("create", &folder)?,
            }
            match FileMutex::try_acquire(&folder.join(format!("{name}.lock"))) {
                // The folder's last user has just removed it.
                Err(error) if error.code == Code::NoEntry && !folder.is_symlink() => {}
                attempt => break attempt.inspect_err(|_| drop(fs::remove_dir(&folder)))?,
            }
        };
        let Some(mutex) = mutex else { return Ok(None) };
        let claim = Self { root: root.to_owned(), path: folder.join(format!("{name}.tmp")), mutex: Some(mutex) };
        claim.clear()?;
        Ok(Some(claim))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn clear(&self) -> Result<()> {
        for displaced in fs::read_dir(self.path.join(DISPLACED)).into_iter().flatten().flatten() {
            let home = self.root.join(displaced.file_name());
            if fs::symlink_metadata(&home).unless_missing("inspect", &home)?.is_none() {
                fs::rename(displaced.path(), &home).cannot("put back", &home)?;
            }
        }
        // The plain way needs no threads, but stops at a read-only folder.
        fs::remove_dir_all(&self.path).or_else(|_| remove::tree(&self.path))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // What cannot be deleted now is collected later.
        let _ = self.clear();
        self.mutex = None;
        // Windows keeps a lock's file for its next holder, and a scratch name has none.
        if !platform::CAN_UNLINK_OPEN_FILES
            && self.path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SCRATCH))
        {
            let _ = fs::remove_file(self.path.with_extension("lock"));
        }
        let _ = fs::remove_dir(self.root.join(FOLDER));
    }
}

/// Differs between processes even where they share a process id and a clock, as containers can.
pub fn unique_name() -> String {
    use std::hash::{BuildHasher, RandomState};
    let draw = || RandomState::new().hash_one(());
    format!("{:016x}{:016x}", draw(), draw())
}

/// Deletes the claims of dead processes.
pub fn collect(root: &Path) {
    for entry in fs::read_dir(root.join(FOLDER)).into_iter().flatten().flatten() {
        if let Some(name) = entry.path().file_stem().and_then(|stem| stem.to_str()) {
            drop(Claim::try_named(root, name));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dead_claim_is_collected_and_a_live_one_is_not() {
        let root = tempfile::tempdir().unwrap();
        let live = Claim::scratch(root.path()).unwrap();
        let dead = root.path().join(FOLDER).join("dead.tmp");
        fs::create_dir(&dead).unwrap();
        collect(root.path());
        assert_eq!((live.path().exists(), dead.exists()), (true, false));
        drop(live);
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
    }

    #[test]
    fn a_displaced_folder_comes_back_unless_it_was_replaced() {
        let root = tempfile::tempdir().unwrap();
        let displaced = root.path().join(FOLDER).join("dead.tmp").join(DISPLACED);
        for path in [displaced.join("lost/old"), displaced.join("replaced/old"), root.path().join("replaced/new")] {
            fs::create_dir_all(path).unwrap();
        }
        collect(root.path());
        let present = ["lost/old", "replaced/old", "replaced/new", FOLDER].map(|path| root.path().join(path).exists());
        assert_eq!(present, [true, false, true, false]);
    }
}
