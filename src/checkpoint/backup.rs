//! The copy of a checkpoints' folder that lies in the git folder, out of reach of what an agent does to the workspace.
//!
//! It has the same names as the folder, mostly as hard links. It is in the working tree's own git folder, so it ends
//! with a linked worktree. A failure to write it only goes to the log, since the folder has everything too.
//!
//! The two are *paired* while both hold the same random id. A checkpoint that a paired folder lacks has been deleted on
//! purpose. Without that id the folder as a whole was lost, and whatever the backup has still counts.

use std::{
    collections::HashSet,
    ffi::OsString,
    fs::{self, File, Metadata},
    io::{self, Write},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use super::unreadable::unless_unreadable;
use crate::{
    call::{Call, log},
    error::{IoContext, Result},
    fault,
    fs::{
        RepoPath, RepoPathBuf,
        confined::{self, Kind},
        platform, remove, special,
        stamp::Stamp,
    },
    git::Home,
};

/// In the git folder. It has a folder for each workspace in the working tree.
pub const FOLDER_NAME: &str = "agent-state-checkpoints";
const ID_NAME: &str = ".backup-id";
const ID_BYTES: usize = 16;
/// Holds the workspace's path in the working tree.
const WORKSPACE_NAME: &str = "workspace";
/// Its time says since when the workspace is known to be gone.
const ABANDONED_NAME: &str = "abandoned";
const ABANDONED_LIFETIME: Duration = Duration::from_secs(14 * 24 * 60 * 60);
/// Ends the name of a file that the backup's side has replaced in the folder.
const REPLACED_EXTENSION: &str = "replaced";
/// A folder that has not changed for this long is not in the middle of being deleted.
const AT_REST_AFTER: Duration = Duration::from_millis(50);

/// How a file gets to the other side.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    /// A hard link, or else a copy.
    Link,
    /// A hard link, or else a copy that is flushed.
    DurableLink,
    /// A copy, which an edit in place does not reach.
    Copy,
}

/// A file's name is its path relative to either side.
#[derive(Clone)]
pub struct Backup {
    original: PathBuf,
    path: PathBuf,
    top: PathBuf,
    prefix: RepoPathBuf,
    call: Call,
}

impl Backup {
    /// The backup of the folder `original`. It need not exist.
    pub fn of(call: &Call, original: &Path, Home { layout, prefix }: &Home) -> Self {
        let path = layout.git_dir.join(FOLDER_NAME).join(&blake3::hash(prefix).to_hex()[..16]);
        Self {
            original: original.to_owned(),
            path,
            top: layout.top.clone(),
            prefix: prefix.clone(),
            call: call.clone(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The names in one of the backup's folders.
    pub fn names_in(&self, folder: impl AsRef<Path>) -> Result<HashSet<OsString>> {
        Ok(unless_unreadable(files_in(&self.path.join(folder)))?.unwrap_or_default())
    }

    /// The backup's side of a file, unless it is missing or the same as the folder's side, which is `own`.
    pub fn if_other(&self, name: &Path, own: &Metadata) -> Option<(PathBuf, Metadata)> {
        let file = self.path.join(name);
        let metadata = fs::symlink_metadata(&file).ok().filter(Metadata::is_file)?;
        let facts = |metadata| Some(Stamp::of(metadata)).map(|stamp| (stamp.size, stamp.modified));
        (facts(&metadata) != facts(own)).then_some((file, metadata))
    }

    /// The id that both sides hold, if they are paired.
    pub fn pairing(&self) -> Result<Option<Vec<u8>>> {
        let Some(id) = read_id(&self.original)? else { return Ok(None) };
        Ok(read_id(&self.path)?.filter(|other| *other == id))
    }

    /// Says that the folder has all that the backup has. The id is new, so that no earlier state of the folder, as in a
    /// stash, passes for this one.
    pub fn pair(&self) -> Result<()> {
        let write = |folder: &Path, id: &[u8]| {
            let file = folder.join(ID_NAME);
            remove::file(&file)?;
            confined::create(&file, Kind::File, id).map(drop).cannot("write", &file)
        };
        fault::point("checkpoint-pairing");
        self.attempt(|| write(&self.path, format!("{:016x}", fastrand::u64(..)).as_bytes()));
        read_id(&self.path)?.inspect(|id| self.attempt(|| write(&self.original, id)));
        Ok(())
    }

    /// Makes the backup's folder, with the permissions that the original is to have if it comes back.
    pub fn make(&self, mode: u32) {
        self.attempt(|| {
            let found = fs::symlink_metadata(&self.path).unless_missing("inspect", &self.path)?;
            // An empty file is what a kill left.
            if !self.path.join(WORKSPACE_NAME).metadata().is_ok_and(|found| found.len() > 0) {
                let all = self.path.parent().unwrap_or(&self.path);
                let _ = platform::create_private_folder(all);
                confined::make_folder(&self.path)?;
                let file = self.path.join(WORKSPACE_NAME);
                fs::write(&file, [self.prefix.as_bytes(), b"\n"].concat()).cannot("write", &file)?;
                self.collect_abandoned();
            }
            if found.is_none_or(|found| special::mode(&found) != mode) {
                special::set_mode(&self.path, mode).cannot("set the permissions of", &self.path)?;
            }
            remove::file(&self.path.join(ABANDONED_NAME))
        });
    }

    /// What [`make`](Self::make) was given.
    pub fn mode(&self) -> Option<u32> {
        fs::symlink_metadata(&self.path).ok().as_ref().map(special::mode)
    }

    /// Puts the folder's file into the backup. Nobody else may be using the name `staging` beside it.
    pub fn save(&self, name: &Path, by: By, staging: &str) {
        self.attempt(|| {
            let to = self.path.join(name);
            let folder = to.parent().unwrap_or(&to);
            // Only `make` may make the backup itself, since that must be private.
            if !folder.is_dir() && self.path.is_dir() {
                fs::create_dir_all(folder).cannot("create", folder)?;
            }
            duplicate(&self.original.join(name), &to, by, staging).cannot("write", &to)
        });
    }

    /// As [`save`](Self::save) by a copy, for a file that was the same on both sides until it gained `bytes`.
    pub fn append(&self, name: &Path, bytes: &[u8], staging: &str) {
        let append = || {
            let own = fs::symlink_metadata(self.original.join(name))?;
            let mut copy = platform::without_following(File::options().append(true)).open(self.path.join(name))?;
            if copy.metadata()?.len() + bytes.len() as u64 != own.len() {
                return Err(io::ErrorKind::InvalidData.into());
            }
            copy.write_all(bytes)?;
            copy.set_modified(own.modified()?)
        };
        if append().is_err() {
            self.save(name, By::Copy, staging);
        }
    }

    /// Puts the backup's file into the folder, unless someone deletes it meanwhile.
    pub fn bring_back(&self, name: &Path, by: By, staging: &str) -> Result<()> {
        let (from, to) = (self.path.join(name), self.original.join(name));
        fault::point("checkpoint-bringing-back");
        let is_written = duplicate(&from, &to, by, staging).unless_missing("write", &to)?.is_some();
        if is_written && fs::symlink_metadata(&from).unless_missing("inspect", &from)?.is_none() {
            remove::file(&to)?;
        }
        Ok(())
    }

    /// Keeps the folder's side of a file, which is about to be replaced, for as long as the backup has that name.
    pub fn keep_replaced(&self, name: &Path, staging: &str) {
        let (own, saved) = (self.original.join(name), self.path.join(name));
        if fs::read(&own).is_ok_and(|text| fs::read(&saved).is_ok_and(|other| other != text)) {
            let to = saved.with_added_extension(REPLACED_EXTENSION);
            self.attempt(|| duplicate(&own, &to, By::Link, staging).cannot("write", &to));
        }
    }

    /// Deletes the backup's side of a file, and says whether it was there. This comes before the folder's side.
    pub fn delete(&self, name: &Path) -> Result<bool> {
        let file = self.path.join(name);
        let _ = platform::unlink(&file.with_added_extension(REPLACED_EXTENSION));
        match platform::unlink(&file).unless_missing("delete", &file) {
            // A paired folder decides alone, and a file that cannot be seen cannot come back.
            Err(_) if self.pairing()?.is_some() || fs::symlink_metadata(&file).is_err() => Ok(false),
            deleted => deleted.map(|found| found.is_some()),
        }
    }

    /// Of the files that only the backup has, those that were lost. The others have been deleted by another program,
    /// and now leave the backup too.
    pub fn lost_among(&self, names: Vec<OsString>) -> Result<Vec<OsString>> {
        if names.is_empty() {
            return Ok(names);
        }
        let Some(id) = self.pairing()? else { return Ok(names) };
        let is_at_rest = self.waits_for_rest();
        let is_gone = |name: &&OsString| matches!(self.original.join(name).try_exists(), Ok(false));
        let deleted: Vec<_> = names.iter().filter(is_gone).collect();
        if self.pairing()? != Some(id) {
            return Ok(names);
        }
        if is_at_rest {
            deleted.into_iter().for_each(|name| self.attempt(|| self.delete(name.as_ref()).map(drop)));
        }
        Ok(Vec::new())
    }

    /// A `git clean` that is under way may have reached a checkpoint, but not yet the id.
    fn waits_for_rest(&self) -> bool {
        let changed = || fs::symlink_metadata(&self.original).and_then(|found| found.modified()).ok();
        let Some(before) = changed() else { return false };
        thread::sleep(AT_REST_AFTER.saturating_sub(before.elapsed().unwrap_or_default()));
        changed() == Some(before)
    }

    /// Deletes the backups in this git folder whose workspace has been gone for long.
    pub fn collect_abandoned(&self) {
        let all = self.path.parent().unwrap_or(&self.path);
        for (backup, prefix) in backups_in(all) {
            let mark = backup.join(ABANDONED_NAME);
            let age = fs::symlink_metadata(&mark).and_then(|found| found.modified()).map(|time| time.elapsed());
            self.attempt(|| match (prefix.under(&self.top).try_exists(), age) {
                (Ok(false), Ok(Ok(age))) if age > ABANDONED_LIFETIME => remove::tree(&backup),
                (Ok(false), Ok(_)) => Ok(()),
                (Ok(false), Err(_)) => fs::write(&mark, "").cannot("write", &mark),
                _ => remove::file(&mark),
            });
        }
    }

    fn attempt(&self, work: impl FnOnce() -> Result<()>) {
        if let Err(cause) = work() {
            log!(self.call, "the checkpoints' backup is not up to date: {cause}");
        }
    }
}

/// Whether a folder has ever had a backup.
pub fn was_made_of(original: &Path) -> bool {
    original.join(ID_NAME).is_file()
}

/// The workspaces that have a backup in a working tree's git folder, relative to the top of that tree.
pub fn workspaces_in(git_dir: &Path) -> impl Iterator<Item = RepoPathBuf> {
    backups_in(&git_dir.join(FOLDER_NAME)).map(|(_, prefix)| prefix)
}

fn backups_in(folder: &Path) -> impl Iterator<Item = (PathBuf, RepoPathBuf)> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let text = confined::read(&entry.path().join(WORKSPACE_NAME), Kind::File).ok()?;
        Some((entry.path(), RepoPath::new(text.strip_suffix(b"\n")?).ok()?.to_owned()))
    })
}

/// The names of a folder's regular files. A missing folder has none.
pub fn files_in(folder: &Path) -> Result<HashSet<OsString>> {
    let mut names = HashSet::new();
    for entry in fs::read_dir(folder).unless_missing("list", folder)?.into_iter().flatten() {
        let entry = entry.cannot("list", folder)?;
        if entry.file_type().is_ok_and(|kind| kind.is_file()) {
            names.insert(entry.file_name());
        }
    }
    Ok(names)
}

fn read_id(folder: &Path) -> Result<Option<Vec<u8>>> {
    let file = folder.join(ID_NAME);
    Ok(unless_unreadable(confined::read(&file, Kind::File).cannot("read", &file))?.filter(|id| id.len() == ID_BYTES))
}

/// Makes `to` the same as `from` in one step. A copy has the permissions and the time of its source.
fn duplicate(from: &Path, to: &Path, by: By, staging: &str) -> io::Result<()> {
    let link = |to: &Path| by != By::Copy && fs::hard_link(from, to).is_ok();
    if link(to) {
        return Ok(());
    }
    let staging = to.with_file_name(staging);
    let copy = || {
        let mut source = platform::without_following(File::options().read(true)).open(from)?;
        let metadata = source.metadata()?;
        let mut copy = platform::create_new_with_mode(&staging, special::mode(&metadata) & 0o777, None)?;
        io::copy(&mut source, &mut copy)?;
        copy.set_modified(metadata.modified()?)?;
        if by == By::DurableLink { platform::flush(&copy) } else { Ok(()) }
    };
    let _ = platform::unlink(&staging);
    let outcome = if link(&staging) { Ok(()) } else { copy() }.and_then(|()| platform::rename(&staging, to));
    // A rename between two links to one file leaves both.
    let _ = platform::unlink(&staging);
    outcome
}
