//! SQLite keeps part of a database in side files, and applies them to whatever file has the database's name. So a
//! database and its side files are captured together or not at all, and are restored in the same way.

use std::{
    collections::BTreeSet,
    fs::{self, Metadata},
    io,
    path::{Path, PathBuf},
};

pub use crate::fs::database::{MAGIC, is_shared_memory, members, owner_of};
use crate::{
    checkpoint::unreadable::unless_unreadable,
    error::{IoContext, Result},
    fs::{
        RepoPath, RepoPathBuf,
        database::{LOG, SIDE_MAGICS},
        user_file::UserFile,
        walk::Entry,
    },
};

/// The [`members`] that exist.
pub fn on_disk(workspace: &Path, database: &RepoPath) -> Result<Vec<(RepoPathBuf, Metadata)>> {
    let mut existing = Vec::new();
    for member in members(database) {
        let full = member.under(workspace);
        let found = unless_unreadable(fs::symlink_metadata(&full).cannot("inspect", &full))?;
        existing.extend(found.filter(|found| !found.is_dir()).map(|found| (member, found)));
    }
    Ok(existing)
}

/// The names of the databases that have side files among a folder's entries. The database itself may be gone.
pub fn among(
    folder: impl Fn() -> PathBuf,
    entries: &[Entry],
    is_ignored: impl Fn(&RepoPath) -> bool,
) -> Result<BTreeSet<&RepoPath>> {
    let sides: BTreeSet<_> =
        entries.iter().filter(|it| !it.is_folder).map(Entry::name).filter(|it| owner_of(it).is_some()).collect();
    let begins = |name: &RepoPath, magics| begins_with(&name.under(&folder()), magics);
    let mut databases = BTreeSet::new();
    for &side in &sides {
        let Some(owner) = owner_of(side) else { continue };
        let is_proof = match is_shared_memory(side) {
            true => members(owner).any(|member| member.ends_with(LOG.as_bytes()) && sides.contains(&*member)),
            false => begins(side, &SIDE_MAGICS[..])?,
        };
        if is_proof || !is_ignored(owner) && begins(owner, &[MAGIC])? {
            databases.insert(owner);
        }
    }
    Ok(databases)
}

fn begins_with(file: &Path, magics: &[&[u8]]) -> Result<bool> {
    let start =
        |file: UserFile| if file.as_opened().is_file() { file.start(MAGIC.len()) } else { io::Result::Ok(Vec::new()) };
    let start = unless_unreadable(UserFile::open(file).and_then(start).cannot("read", file))?;
    Ok(start.is_some_and(|start| magics.iter().any(|magic| start.starts_with(magic))))
}

/// Whether the caller has the database open, or another program has it open with a log or is in a transaction. Either
/// would go on writing to the files that a restore replaces.
pub fn is_in_use(database: &Path) -> Result<bool> {
    let file = unless_unreadable(UserFile::open(database).cannot("read", database))?;
    Ok(file.is_some_and(|file| file.is_in_use()))
}

/// As [`is_in_use`], for a file that may be no database.
pub fn is_open_database(file: &Path) -> Result<bool> {
    Ok(begins_with(file, &[MAGIC])? && is_in_use(file)?)
}
