//! Work in progress, kept where a rename can finish it and where the next worker can collect it after a crash.
//!
//! Below a root, [`FOLDER`] holds a `NAME.lock` and a `NAME.tmp` for each claim. The operating system releases the
//! lock when its holder dies, so whoever can take it may delete the rest. The folder exists only while it is in use.
//!
//! A store's folder may lie on a mount that keeps file locks to one machine. Names there start with their machine, and
//! another machine's are deleted only when they are old.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

use super::machine;
use crate::{
    call::Call,
    error::{Code, IoContext, Result, fail},
    fs::{mutex::FileMutex, platform, remove},
};

pub const FOLDER: &str = ".agent-state-staging";

/// Inside a claim: what was moved out of the root and has no replacement yet. It is put back, never deleted.
pub const DISPLACED: &str = "displaced";

const SCRATCH: &str = "scratch-";
const ON_MACHINE: &str = "on-";
/// For work in progress whose writer cannot be asked whether it lives.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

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
        Self::new_folder(root, SCRATCH)
    }

    /// As [`scratch`](Self::scratch), in a folder that other machines may share. That folder is never made anew.
    pub fn scratch_in_store(root: &Path) -> Result<Self> {
        if !root.is_dir() {
            fail!(StoreUnavailable, "The store's folder {} is not there", root.display());
        }
        Self::new_folder(root, &on_this_machine(SCRATCH))
    }

    fn new_folder(root: &Path, prefix: &str) -> Result<Self> {
        collect(root);
        loop {
            if let Some(claim) = Self::try_named(root, &format!("{prefix}{}", unique_name()))? {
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
            match platform::patiently(|| fs::create_dir(&folder)) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
                created => created.cannot("create", &folder)?,
            }
            match FileMutex::try_acquire(&lock_file(root, name)) {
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

    /// As [`try_named`](Self::try_named), for a call that goes on to wait. Fails if the holder waits for that call.
    pub fn attempt(call: &Call, root: &Path, name: &str) -> Result<Option<Self>> {
        let mut claim = Self::try_named(root, name)?;
        match claim.as_mut().and_then(|claim| claim.mutex.as_mut()) {
            Some(mutex) => mutex.count_as_held_by(call),
            None => FileMutex::require_worth_waiting(call, &lock_file(root, name))?,
        }
        Ok(claim)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn clear(&self) -> Result<()> {
        // Deleting nothing, a file or an empty folder needs no descriptor.
        let Some(found) = fs::symlink_metadata(&self.path).unless_missing("inspect", &self.path)? else {
            return Ok(());
        };
        if !found.is_dir() {
            return remove::file(&self.path);
        }
        if fs::remove_dir(&self.path).is_ok() {
            return Ok(());
        }
        self.put_displaced_back()?;
        // The plain way is faster for a few files, but stops at a read-only folder.
        fs::remove_dir_all(&self.path).or_else(|_| remove::tree(&self.path))
    }

    fn put_displaced_back(&self) -> Result<()> {
        let folder = self.path.join(DISPLACED);
        for displaced in fs::read_dir(&folder).unless_missing("list", &folder)?.into_iter().flatten() {
            let displaced = displaced.cannot("list", &folder)?;
            let home = self.root.join(displaced.file_name());
            if fs::symlink_metadata(&home).unless_missing("inspect", &home)?.is_none() {
                platform::rename(displaced.path(), &home).cannot("put back", &home)?;
            }
        }
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // What cannot be deleted now is collected later.
        let _ = self.clear();
        self.mutex = None;
        let _ = fs::remove_dir(self.root.join(FOLDER));
    }
}

/// The file that the holder of the claim `name` holds. It exists for at least as long as the claim does.
pub fn lock_file(root: &Path, name: &str) -> PathBuf {
    root.join(FOLDER).join(format!("{name}.lock"))
}

/// A file on the disk of `root` that vanishes with its last handle.
pub fn nameless_file(root: &Path) -> Result<fs::File> {
    tempfile::tempfile_in(Claim::scratch(root)?.path()).cannot("create a file in", root)
}

/// Differs between processes even where they share a process id and a clock, as containers can.
pub fn unique_name() -> String {
    use std::hash::{BuildHasher, RandomState};
    let draw = || RandomState::new().hash_one(());
    format!("{:016x}{:016x}", draw(), draw())
}

/// A name that other machines leave alone.
pub fn on_this_machine(name: &str) -> String {
    format!("{ON_MACHINE}{}-{name}", machine::id())
}

/// Whether `path`, and what lies directly in it, has gone unwritten for an hour.
pub fn is_abandoned(path: &Path) -> bool {
    let is_recent = |path: &Path| {
        let modified = fs::symlink_metadata(path).and_then(|found| found.modified());
        modified.is_ok_and(|time| !time.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
    };
    !is_recent(path) && !fs::read_dir(path).into_iter().flatten().flatten().any(|entry| is_recent(&entry.path()))
}

/// Deletes the claims of dead processes.
pub fn collect(root: &Path) {
    for path in fs::read_dir(root.join(FOLDER)).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let Some(name) = path.file_stem().and_then(|stem| stem.to_str()) else { continue };
        let is_foreign = name.starts_with(ON_MACHINE) && !name.starts_with(&on_this_machine(""));
        // A claim that has vanished since the listing also counts as abandoned, and its name may be in use again.
        let is_old = || path.exists() && ["lock", "tmp"].iter().all(|kind| is_abandoned(&path.with_extension(kind)));
        if !is_foreign || is_old() {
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
    fn the_claim_of_another_machine_is_collected_only_when_all_of_it_is_old() {
        let root = tempfile::tempdir().unwrap();
        let foreign = root.path().join(FOLDER).join("on-another-scratch-1.tmp");
        fs::create_dir_all(&foreign).unwrap();
        fs::write(foreign.join("archive"), "").unwrap();
        for aged in [foreign.clone(), foreign.join("archive")] {
            collect(root.path());
            assert!(foreign.exists());
            crate::fs::special::set_modified(&aged, 0).unwrap();
        }
        collect(root.path());
        assert!(!foreign.exists());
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
