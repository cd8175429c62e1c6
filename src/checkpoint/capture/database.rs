//! SQLite keeps part of a database in side files, and applies them to whatever file has the database's name. So a
//! database and its side files are captured together or not at all, and are restored in the same way.

use std::{
    collections::BTreeSet,
    fs::{self, File, Metadata},
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::{
    checkpoint::unreadable::unless_unreadable,
    error::{IoContext, Result},
    fs::{RepoPath, RepoPathBuf, platform, walk::Entry},
};

pub const MAGIC: &[u8] = b"SQLite format 3\0";
/// How a write-ahead log begins, in its two byte orders, and a rollback journal. That holds with encryption too.
const SIDE_MAGICS: [&[u8]; 3] = [b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83", b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"];
const LOG: &[u8] = b"-wal";
const SHARED_MEMORY: &[u8] = b"-shm";
const SUFFIXES: [&[u8]; 3] = [LOG, SHARED_MEMORY, b"-journal"];

/// The database that `path` would be a side file of, by its name alone.
pub fn owner_of(path: &RepoPath) -> Option<&RepoPath> {
    let owner = SUFFIXES.iter().find_map(|suffix| path.strip_suffix(*suffix))?;
    RepoPath::new(owner).ok().filter(|owner| !owner.is_top())
}

/// The database's own file, then the names that its side files would have.
pub fn members(database: &RepoPath) -> impl Iterator<Item = RepoPathBuf> {
    let suffixes = [&b""[..]].into_iter().chain(SUFFIXES);
    suffixes.map(|suffix| RepoPath::from_checked(&[database.as_bytes(), suffix].concat()).to_owned())
}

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

/// The shared memory is mapped, so `stat` does not show its changes. SQLite rebuilds it from the log.
pub fn is_shared_memory(path: &RepoPath) -> bool {
    path.ends_with(SHARED_MEMORY)
}

/// The names of the databases that have side files among a folder's entries. The database itself may be gone.
///
/// Closing a file releases this process's locks on it, and SQLite locks the database and its shared memory. So an
/// ignored database, which may well be the caller's own, is never opened.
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
            true => members(owner).any(|member| member.ends_with(LOG) && sides.contains(&*member)),
            false => begins(side, &SIDE_MAGICS[..])?,
        };
        if is_proof || !is_ignored(owner) && begins(owner, &[MAGIC])? {
            databases.insert(owner);
        }
    }
    Ok(databases)
}

fn begins_with(file: &Path, magics: &[&[u8]]) -> Result<bool> {
    let mut start = Vec::new();
    let read = open(file).and_then(|file| file.take(MAGIC.len() as u64).read_to_end(&mut start));
    // A named pipe that has a writer gives this, and is no database.
    if !read.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock) {
        unless_unreadable(read.cannot("read", file))?;
    }
    Ok(magics.iter().any(|magic| start.starts_with(magic)))
}

/// Whether another program has the database open with a log, or is in a transaction. It would go on writing to the
/// files that a restore replaces.
pub fn is_in_use(database: &Path) -> Result<bool> {
    let file = unless_unreadable(open(database).cannot("read", database))?;
    Ok(file.is_some_and(|file| platform::is_locked_by_another_process(&file)))
}

fn open(file: &Path) -> io::Result<File> {
    platform::without_following(File::options().read(true)).open(file)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::path;

    #[test]
    fn a_side_file_is_named_after_a_whole_name() {
        let owners = ["a/b.db-wal", "b-journal", "b.db", "-shm", "a/-wal", "..-wal"].map(|name| owner_of(path(name)));
        assert_eq!(owners, [Some(path("a/b.db")), Some(path("b")), None, None, None, None]);
        assert!(members(path("b")).skip(1).all(|side| owner_of(&side) == Some(path("b"))));
    }
}
