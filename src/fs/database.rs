//! Reading a SQLite database as it was at one moment.
//!
//! SQLite keeps part of a database in side files, and applies them to whatever file has the database's name. The files
//! of one moment are what a crash would leave, and SQLite recovers from that. Files of two moments are damaged.

use std::{
    collections::BTreeSet,
    fs::Metadata,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{RepoPath, RepoPathBuf, stamp::Stamp, user_file::UserFile};
use crate::{
    call::Call,
    error::{Error, IoContext, Result, error},
};

pub const MAGIC: &[u8] = b"SQLite format 3\0";
const SMALLEST_PAGE: u64 = 512;
pub const LOG: &str = "-wal";
const JOURNAL: &str = "-journal";
const SHARED_MEMORY: &str = "-shm";
const SUFFIXES: [&str; 3] = [LOG, SHARED_MEMORY, JOURNAL];
/// How a write-ahead log begins, in its two byte orders, and a rollback journal. That holds with encryption too.
pub const SIDE_MAGICS: [&[u8]; 3] = [b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83", b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"];
/// This much of a file's start holds a database's count of changes, and the random numbers of a log or a journal.
const HEADER_BYTES: usize = 32;
/// How often a database is read that changes meanwhile.
const ATTEMPTS: u32 = 8;

/// The database that `path` would be a side file of, by its name alone.
pub fn owner_of(path: &RepoPath) -> Option<&RepoPath> {
    let owner = SUFFIXES.iter().find_map(|suffix| path.strip_suffix(suffix.as_bytes()))?;
    RepoPath::new(owner).ok().filter(|owner| !owner.is_top())
}

/// The database's own file, then the names that its side files would have.
pub fn members(database: &RepoPath) -> impl Iterator<Item = RepoPathBuf> {
    let suffixes = [""].into_iter().chain(SUFFIXES);
    suffixes.map(|suffix| RepoPath::from_checked(&[database.as_bytes(), suffix.as_bytes()].concat()).to_owned())
}

/// The shared memory is mapped, so `stat` does not show its changes. SQLite rebuilds it from the log.
pub fn is_shared_memory(path: &[u8]) -> bool {
    path.ends_with(SHARED_MEMORY.as_bytes())
}

/// Runs `read` until it has seen one state of the database, and fails with `FileChanged` if it never does.
///
/// `read` is given those of the database, its log and its journal that exist. It must read each to its end before it
/// opens the next, and must replace all that an earlier attempt has made.
pub fn at_one_moment<T>(call: &Call, database: &Path, mut read: impl FnMut(&[PathBuf]) -> Result<T>) -> Result<T> {
    let read = |moment: &Moment| read(&moment.files().map(|(path, _)| path.to_owned()).collect::<Vec<_>>());
    until(call, database, read, Moment::has_the_log_of)
}

/// As [`at_one_moment`], for a `read` that takes the database without its side files.
pub fn alone_at_one_moment<T>(call: &Call, database: &Path, mut read: impl FnMut() -> Result<T>) -> Result<T> {
    until(call, database, |_| read(), |after, before| after.states[0] == before.states[0])
}

/// For a `read` of many files, which gives the paths that it took. If side files are among them, it runs again until
/// their databases have stood still for a whole run.
pub fn all_at_one_moment(call: &Call, top: &Path, mut read: impl FnMut() -> Result<Vec<RepoPathBuf>>) -> Result<()> {
    let (mut before, mut attempt) = (Vec::new(), 0);
    loop {
        let paths = read()?;
        let owners: BTreeSet<_> = paths.iter().filter_map(|path| owner_of(path)).collect();
        let mut after = owners.iter().map(|owner| Moment::now(&owner.under(top))).collect::<Result<Vec<_>>>()?;
        after.retain(Moment::is_of_a_database);
        let Some(changed) = after.iter().find(|moment| !before.contains(*moment)) else { return Ok(()) };
        if attempt == ATTEMPTS {
            return Err(kept_changing(&changed.paths[0]));
        }
        (before, attempt) = (after, attempt + 1);
        call.check()?;
    }
}

/// The log and the journal of the file at `path`, as far as they exist and it is a database.
pub fn side_files(top: &Path, path: &RepoPath, metadata: &Metadata) -> Result<Vec<RepoPathBuf>> {
    if !has_whole_pages(metadata) {
        return Ok(Vec::new());
    }
    let is_there = |side: &RepoPathBuf| side.under(top).symlink_metadata().is_ok_and(|found| found.is_file());
    let sides: Vec<_> = members(path).skip(1).filter(|side| !is_shared_memory(side) && is_there(side)).collect();
    Ok(if !sides.is_empty() && Moment::now(&path.under(top))?.is_of_a_database() { sides } else { Vec::new() })
}

/// Whether SQLite would roll the database back by this journal. Any other is left over, or not in force yet.
pub fn is_needed_journal(journal: &Path) -> io::Result<bool> {
    Ok(UserFile::open(journal)?.start(SIDE_MAGICS[2].len())? == SIDE_MAGICS[2])
}

/// Whether this has the size of a database or of its shared memory, as few other files do.
pub fn has_whole_pages(file: &Metadata) -> bool {
    file.is_file() && is_whole_pages(file.len())
}

pub fn is_whole_pages(size: u64) -> bool {
    size > 0 && size.is_multiple_of(SMALLEST_PAGE)
}

fn until<T>(
    call: &Call,
    database: &Path,
    mut read: impl FnMut(&Moment) -> Result<T>,
    is_close_enough: impl Fn(&Moment, &Moment) -> bool,
) -> Result<T> {
    for attempt in 1..=ATTEMPTS {
        let before = Moment::now(database)?;
        let outcome = read(&before);
        let after = Moment::now(database)?;
        if after == before || outcome.is_ok() && is_close_enough(&after, &before) {
            return outcome;
        }
        call.pause("a database that changed while it was read", Duration::from_millis(5) * attempt)?;
    }
    Err(kept_changing(database))
}

pub fn kept_changing(database: &Path) -> Error {
    error!(FileChanged, "The database {} changed while it was being read. Try again", database.display())
}

/// The state of a database and its side files. What was read between two equal moments belongs together.
#[derive(PartialEq, Eq)]
pub struct Moment {
    paths: [PathBuf; 3],
    /// Of the database, its log and its journal.
    states: [Option<FileState>; 3],
}

#[derive(PartialEq, Eq)]
struct FileState {
    stamp: Stamp,
    /// Shows a change within one tick of the clock, which the stamp does not.
    header: Vec<u8>,
}

impl Moment {
    pub fn now(database: &Path) -> Result<Self> {
        let paths = ["", LOG, JOURNAL].map(|suffix| {
            let mut path = database.to_owned();
            path.as_mut_os_string().push(suffix);
            path
        });
        let states = [FileState::of(&paths[0])?, FileState::of(&paths[1])?, FileState::of(&paths[2])?];
        Ok(Self { paths, states })
    }

    /// Whether the files are SQLite's, and not just named like them.
    pub fn is_of_a_database(&self) -> bool {
        let is_known = |header: &[u8]| [MAGIC].iter().chain(&SIDE_MAGICS).any(|magic| header.starts_with(magic));
        self.states.iter().flatten().any(|state| is_known(&state.header))
    }

    /// Those of the database, its log and its journal that existed.
    pub fn files(&self) -> impl Iterator<Item = (&Path, Stamp)> {
        self.paths.iter().zip(&self.states).filter_map(|(path, state)| Some((&**path, state.as_ref()?.stamp)))
    }

    /// Until a log starts over, with a new header, it only grows and holds every page that is written to the database.
    /// So it mends a copy of the database that was read before it, and a busy writer need not fall silent.
    fn has_the_log_of(&self, earlier: &Self) -> bool {
        let ([Some(database), Some(log), None], [Some(earlier_database), Some(earlier_log), None]) =
            (&self.states, &earlier.states)
        else {
            return false;
        };
        let is_log = log.header.len() == HEADER_BYTES && SIDE_MAGICS.iter().any(|magic| log.header.starts_with(magic));
        is_log && log.header == earlier_log.header && database.stamp.inode == earlier_database.stamp.inode
    }
}

impl FileState {
    /// `None` unless a regular file is there.
    fn of(path: &Path) -> Result<Option<Self>> {
        let look = || {
            if !path.symlink_metadata()?.is_file() {
                return Ok(None);
            }
            let file = UserFile::open(path)?;
            io::Result::Ok(Some(Self { stamp: Stamp::of(file.as_opened()), header: file.start(HEADER_BYTES)? }))
        };
        match look() {
            // The database's name is so long that no side file can exist.
            Err(cause) if cause.kind() == io::ErrorKind::InvalidFilename => Ok(None),
            state => Ok(state.unless_missing("read", path)?.flatten()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::{
        error::Code,
        fs::testing::{folder_with, path},
    };

    #[test]
    fn a_side_file_is_named_after_a_whole_name() {
        let owners = ["a/b.db-wal", "b-journal", "b.db", "-shm", "a/-wal", "..-wal"].map(|name| owner_of(path(name)));
        assert_eq!(owners, [Some(path("a/b.db")), Some(path("b")), None, None, None, None]);
        assert!(members(path("b")).skip(1).all(|side| owner_of(&side) == Some(path("b"))));
    }

    #[test]
    fn a_database_is_read_again_unless_its_log_has_only_grown() {
        let top = folder_with(&[("db", "pages")]);
        let write_log = |salt: u8, frames: usize| {
            let log = [SIDE_MAGICS[0], &[salt; HEADER_BYTES], &vec![0; frames]].concat();
            fs::write(top.path().join("db-wal"), log).unwrap();
        };
        let attempts = |change: &dyn Fn(u8)| {
            write_log(0, 0);
            let mut count = 0;
            at_one_moment(&Call::default(), &top.path().join("db"), |files| {
                assert!(files[0].ends_with("db") && files[1].ends_with("db-wal"));
                count += 1;
                change(count);
                Ok(count)
            })
        };
        assert_eq!(attempts(&|count| write_log(0, count.into())).unwrap(), 1);
        assert_eq!(attempts(&|count| write_log(1, count.into())).unwrap(), 2);
        assert_eq!(attempts(&|count| write_log(count, 0)).unwrap_err().code, Code::FileChanged);
    }
}
