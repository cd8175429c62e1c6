//! The one way to open a file that is not ours.
//!
//! Outside Windows, closing any descriptor of a file releases all the record locks that the process has on it. A
//! SQLite connection of the caller's would then lose its rows to the next program that opens the database. So a
//! descriptor is not closed while the caller may have a lock. It is kept, is used for the next read of that file, and
//! is closed once the caller has closed the file too. SQLite treats its own descriptors in the same way.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read, Seek},
    mem,
    ops::Deref,
    path::{Path, PathBuf},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use super::{
    database,
    platform::{self, Descriptor},
    privacy,
    special::{self, ReaderAt},
};

/// A file that is open for reading. Share it by reference, since a clone of its descriptor would be closed unchecked.
pub struct UserFile {
    /// Only `drop` takes it.
    file: Option<File>,
    path: PathBuf,
    metadata: Metadata,
}

/// A descriptor that cannot be closed yet.
struct Kept {
    file: File,
    path: PathBuf,
    /// The caller's descriptor of the same file. While that stays open, no other need be looked for.
    beside: Option<Descriptor>,
}

static KEPT: Mutex<Vec<Kept>> = Mutex::new(Vec::new());
/// Spares the usual read the mutex.
static IS_ANY_KEPT: AtomicBool = AtomicBool::new(false);

impl UserFile {
    /// Refuses a symlink, and does not wait for the other end of a named pipe.
    pub fn open(path: &Path) -> io::Result<Self> {
        let open = || platform::without_following(File::options().read(true)).open(path);
        Self::of(take_kept(path).map_or_else(open, Ok)?, path)
    }

    /// For a path that the caller has named, which may also be a link or a pipe.
    pub fn open_any(path: &Path) -> io::Result<Self> {
        if path.is_file() {
            platform::patiently(|| Self::open(&platform::canonicalize(path)?))
        } else {
            Self::of(platform::open(path)?, path)
        }
    }

    fn of(file: File, path: &Path) -> io::Result<Self> {
        Ok(Self { metadata: file.metadata()?, file: Some(file), path: path.to_owned() })
    }

    /// What `stat` said when the file was opened.
    pub fn as_opened(&self) -> &Metadata {
        &self.metadata
    }

    /// The first `count` bytes, or all of a shorter file.
    pub fn start(&self, count: usize) -> io::Result<Vec<u8>> {
        let mut start = Vec::with_capacity(count.min(usize::try_from(self.metadata.len()).unwrap_or(count)));
        ReaderAt { file: self, offset: 0 }.take(count as u64).read_to_end(&mut start).map(|_| start)
    }

    /// Whether the caller has this file open too, or any program has a record lock on it.
    pub fn is_in_use(&self) -> bool {
        platform::has_record_lock(self) || Descriptor::callers_of(self).is_some()
    }

    /// A database counts even without a lock, since a connection may take one just before the descriptor is closed.
    fn may_be_locked(&self) -> bool {
        let is_database = || {
            database::is_shared_memory(self.path.as_os_str().as_encoded_bytes())
                || self.start(database::MAGIC.len()).is_ok_and(|start| start == database::MAGIC)
        };
        database::has_whole_pages(&self.metadata) && is_database()
            || self.metadata.is_file() && platform::has_record_lock(self)
    }
}

impl Deref for UserFile {
    type Target = File;

    fn deref(&self) -> &File {
        self.file.as_ref().expect("the file is there until it is dropped")
    }
}

impl Read for UserFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&**self).read(buffer)
    }

    fn read_to_end(&mut self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        (&**self).read_to_end(buffer)
    }
}

impl Drop for UserFile {
    fn drop(&mut self) {
        if platform::CLOSING_RELEASES_LOCKS && self.may_be_locked() {
            let mut kept = kept();
            kept.extend(self.file.take().map(|file| Kept { file, path: mem::take(&mut self.path), beside: None }));
            close_unneeded_among(&mut kept);
        }
    }
}

/// Copies a file with its permissions to where nothing is yet. The two share their blocks if the disk allows it.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let original = UserFile::open(from)?;
    if !original.metadata.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    if reflink_copy::reflink_file_to_path(&original, to).is_err() {
        let mut copy = platform::create_new_with_mode(to, 0o600, None)?;
        io::copy(&mut &*original, &mut copy)?;
        platform::close(copy)?;
    }
    set_permissions_like(to, &original.metadata)
}

/// As [`copy`], with another content than the original's.
pub fn write_like(to: &Path, content: &[u8], original: &Metadata) -> io::Result<()> {
    let mut copy = platform::create_new_with_mode(to, 0o600, None)?;
    io::Write::write_all(&mut copy, content)?;
    platform::close(copy)?;
    set_permissions_like(to, original)
}

fn set_permissions_like(copy: &Path, original: &Metadata) -> io::Result<()> {
    if platform::HAS_POSIX_MODES {
        special::set_mode(copy, privacy::mode_for_copy(original, copy)?)
    } else {
        fs::set_permissions(copy, original.permissions())
    }
}

/// Closes the kept descriptors of the files that the caller has closed since.
pub fn close_unneeded() {
    if IS_ANY_KEPT.load(Ordering::Relaxed) {
        close_unneeded_among(&mut kept());
    }
}

fn kept() -> MutexGuard<'static, Vec<Kept>> {
    KEPT.lock().unwrap_or_else(PoisonError::into_inner)
}

fn take_kept(path: &Path) -> Option<File> {
    let mut kept = IS_ANY_KEPT.load(Ordering::Relaxed).then(kept)?;
    let is_usable = |it: &Kept| {
        it.path == path && platform::is_file_at(&it.file, path).unwrap_or(false) && (&it.file).rewind().is_ok()
    };
    let position = kept.iter().position(is_usable)?;
    Some(kept.swap_remove(position).file)
}

/// A process that has a lock on a file also has a descriptor of it.
fn close_unneeded_among(kept: &mut Vec<Kept>) {
    kept.retain_mut(|Kept { file, beside, .. }| {
        *beside = beside.filter(|it| it.is_callers_of(file)).or_else(|| Descriptor::callers_of(file));
        // The descriptors may not be listable, or the caller may have opened the file since they were listed.
        beside.is_some() || platform::may_have_own_record_lock(file)
    });
    IS_ANY_KEPT.store(!kept.is_empty(), Ordering::Relaxed);
}
