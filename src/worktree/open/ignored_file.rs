//! Bringing one ignored file from the root, so that it works in the worktree and is no less private there.

use std::{
    fs::{self, Metadata},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use crate::{
    error::{IoContext, Result},
    fault,
    fs::{
        RepoPath, RepoPathBuf,
        confined::{self, STAGING_NAME},
        copy::{Copier, Original},
        database::{self, Moment},
        database_log, platform, privacy,
        relocation::{Link, Relocation},
        remove, user_file,
    },
    git::names::DOT_GIT,
};

/// Some disks keep a file's time only to two seconds.
const CLEARLY_EARLIER: Duration = Duration::from_secs(2);
/// What these hold was installed, and not built from the project's sources.
const INSTALLED: [&str; 2] = ["node_modules", "site-packages"];
/// A database that is empty, encrypted or not SQLite's is known only by its name.
const DATABASE_ENDINGS: [&str; 5] = [".db", ".sqlite", ".sqlite3", ".duckdb", ".mdb"];

pub struct Bringer<'a> {
    pub copier: Copier<'a>,
    /// No file of the checkout is older. A build tool would take a copy that is as new for built from that checkout.
    pub checked_out: SystemTime,
    /// The links that lead into the worktree, but should lead to the root's file if the worktree does not get that.
    pub borrowing: &'a Mutex<Vec<(RepoPathBuf, RepoPathBuf)>>,
}

#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// In a folder that is brought whole, and that the worktree ignores.
    InFolder,
    /// The function says whether the worktree ignores a file that is there.
    Alone(&'a dyn Fn(&RepoPath) -> Result<bool>),
}

impl Bringer<'_> {
    fn relocation(&self) -> Relocation<'_> {
        Relocation { from: self.copier.from, to: self.copier.to }
    }

    /// Its folder is there already. Says whether it made the file, since one that the worktree has stays.
    pub fn file(&self, path: &RepoPath, metadata: &Metadata, place: Place<'_>) -> Result<bool> {
        let is_made = if metadata.is_symlink() {
            self.link(path, metadata, place)?
        } else {
            metadata.is_file() && !self.is_side_file(path)? && self.regular_file(path, metadata, place)?
        };
        fault::point("file-copied");
        self.copier.phase.advance(1).map(|()| is_made)
    }

    /// Follows the folder's last file. Make compares a folder's time too.
    pub fn date_folder(&self, folder: &RepoPath) -> Result<()> {
        let (original, copy) = (folder.under(self.copier.from), folder.under(self.copier.to));
        let Some(found) = fs::metadata(&original).unless_missing("inspect", &original)? else { return Ok(()) };
        platform::set_modified(&copy, self.time_for(&found)).cannot("write", &copy)
    }

    fn link(&self, path: &RepoPath, metadata: &Metadata, place: Place<'_>) -> Result<bool> {
        let (original, copy) = (path.under(self.copier.from), path.under(self.copier.to));
        let Some(said) = fs::read_link(&original).unless_missing("read", &original)? else { return Ok(false) };
        let Link { target, inside } = self.relocation().link(path, &said);
        let is_new = fs::symlink_metadata(&copy).is_err();
        if is_new {
            platform::symlink_like(&target, &copy, metadata).cannot("write", &copy)?;
        }
        // A link among the dependencies may lead to a package that is not built yet, but to an interpreter too.
        let may_borrow = matches!(place, Place::Alone(_)) || said.is_absolute() && original.is_file();
        if let Some(inside) = inside.filter(|_| may_borrow && fs::read_link(&copy).is_ok_and(|it| it == target)) {
            self.borrowing.lock().unwrap_or_else(PoisonError::into_inner).push((path.to_owned(), inside));
        }
        Ok(is_new)
    }

    /// Those come with their database, or not at all. SQLite would apply a log to another version of it.
    fn is_side_file(&self, path: &RepoPath) -> Result<bool> {
        let Some(owner) = database::owner_of(path) else { return Ok(false) };
        Ok(Moment::now(&owner.under(self.copier.from))?.is_of_a_database())
    }

    fn regular_file(&self, path: &RepoPath, metadata: &Metadata, place: Place<'_>) -> Result<bool> {
        let Copier { from, to, .. } = self.copier;
        let (original, copy) = (path.under(from), path.under(to));
        let is_database = database::has_whole_pages(metadata) && Moment::now(&original)?.is_of_a_database();
        let content = self.relocation().content(path, &original, metadata)?;
        let closed = match place {
            Place::Alone(_) => privacy::closed_mode(&path.parent().under(from), &copy, metadata),
            Place::InFolder => None,
        };
        let is_as_it_is = !is_database && content.is_none() && closed.is_none();
        // A hard link is whole at once, so it needs no staging name.
        if is_as_it_is && self.may_share(path, metadata) && fs::hard_link(&original, &copy).is_ok() {
            return Ok(true);
        }
        if fs::symlink_metadata(&copy).is_ok() {
            return Ok(false);
        }
        let (staging, mut time) = (copy.with_file_name(STAGING_NAME), self.time_for(metadata));
        let made = match &content {
            _ if is_database => self.database(path, &staging, place),
            Some(content) => {
                // Python takes a compiled file for current if its source has the same size and time.
                time = time.checked_sub(CLEARLY_EARLIER).unwrap_or(time);
                remove::file(&staging)?;
                user_file::write_like(&staging, content, metadata).cannot("write", &copy)
            }
            None => copy_to(&original, &staging),
        };
        let finish = || {
            if let Place::Alone(_) = place {
                privacy::close_like(&path.parent().under(from), &staging)?;
            }
            platform::set_modified(&staging, time)?;
            platform::rename(&staging, &copy)
        };
        made.and_then(|()| finish().cannot("write", &copy)).inspect_err(|_| drop(fs::remove_file(&staging)))?;
        Ok(true)
    }

    /// Not a file that programs write into, and not one whose time would have to change.
    fn may_share(&self, path: &RepoPath, metadata: &Metadata) -> bool {
        let is_below = |name: &[u8]| path.parents().any(|folder| folder.name().as_bytes() == name);
        let is_older = || metadata.modified().is_ok_and(|time| time < self.checked_out);
        self.copier.original == Original::IsShared
            && !DATABASE_ENDINGS.iter().any(|ending| path.ends_with(ending.as_bytes()))
            && (!is_below(DOT_GIT) || is_below(b"objects"))
            && (is_older() || INSTALLED.iter().any(|name| is_below(name.as_bytes())))
    }

    fn time_for(&self, original: &Metadata) -> SystemTime {
        let latest = self.checked_out.checked_sub(CLEARLY_EARLIER).unwrap_or(self.checked_out);
        original.modified().map_or(latest, |time| time.min(latest))
    }

    /// Leaves the database at `staging`, and its side files in their places, so it never appears without them.
    fn database(&self, path: &RepoPath, staging: &Path, place: Place<'_>) -> Result<()> {
        let Copier { call, from, to, .. } = self.copier;
        let original = path.under(from);
        let sides: Vec<_> = database::members(path).skip(1).collect();
        let copy_of = |file: &PathBuf| path.under(to).with_file_name(file.file_name().unwrap_or_default());
        database::at_one_moment(call, &original, |files| {
            sides.iter().try_for_each(|side| remove::file(&side.under(to)))?;
            files.iter().try_for_each(|file| {
                if *file == original { copy_to(file, staging) } else { copy_to(file, &copy_of(file)) }
            })
        })?;
        let Place::Alone(is_ignored) = place else { return Ok(()) };
        for side in sides.iter().filter(|side| side.under(to).exists()) {
            let file = side.under(to);
            privacy::close_like(&path.parent().under(from), &file).cannot("write", &file)?;
            if is_ignored(side)? {
                continue;
            }
            // The worktree's next commit would take this file in.
            let taken_in = if side.ends_with(database::LOG.as_bytes()) {
                database_log::apply(&file, staging).cannot("write", &path.under(to))
            } else if database::is_needed_journal(&file).cannot("read", &file)? {
                Err(database::kept_changing(&original))
            } else {
                Ok(())
            };
            remove::file(&file).and(taken_in)?;
        }
        Ok(())
    }

    /// Has a link lead to the root's file.
    pub fn borrow(&self, link: &RepoPath, target: &RepoPath) -> Result<()> {
        let Copier { from, to, .. } = self.copier;
        confined::replace_with(to, link, |staging| platform::symlink(&target.under(from), staging))
    }
}

fn copy_to(original: &Path, copy: &Path) -> Result<()> {
    remove::file(copy)?;
    user_file::copy(original, copy).cannot("copy", original)
}
