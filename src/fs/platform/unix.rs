//! Linux and macOS.

use std::{
    borrow::Cow,
    ffi::{OsStr, OsString},
    fs::{self, DirEntry, File, Metadata, OpenOptions, TryLockError},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
        io::{AsRawFd, IntoRawFd, RawFd},
    },
    path::{Path, PathBuf},
    time::SystemTime,
};

use rustix::{
    fs::{AtFlags, CWD, OFlags, Timespec, Timestamps, UTIME_NOW, utimensat},
    process,
};

/// Whether files have an executable bit, and anyone may make a symlink.
pub const HAS_POSIX_MODES: bool = true;

/// A path as git and tar spell it: bytes, with forward slashes.
pub fn to_bytes(path: &Path) -> Cow<'_, [u8]> {
    Cow::Borrowed(path.as_os_str().as_bytes())
}

pub fn from_bytes(bytes: &[u8]) -> Cow<'_, Path> {
    Cow::Borrowed(Path::new(OsStr::from_bytes(bytes)))
}

/// For a command's argument or variable that is no path on this disk, and so keeps its slashes.
pub fn argument(bytes: &[u8]) -> OsString {
    OsStr::from_bytes(bytes).to_owned()
}

pub fn canonicalize(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path)
}

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// For a target that may not be there yet. `like` is the link that this one stands for.
pub fn symlink_like(target: &Path, link: &Path, _like: &Metadata) -> io::Result<()> {
    symlink(target, link)
}

/// The disk that a file takes, and how many names it has.
pub fn bytes_and_links(metadata: &Metadata) -> (u64, u64) {
    (metadata.blocks() * 512, metadata.nlink())
}

pub fn is_executable(metadata: &Metadata) -> bool {
    metadata.mode() & 0o100 != 0
}

/// Whether a file has a hard link, through which it can be written too.
pub fn has_other_names(metadata: &Metadata) -> bool {
    metadata.nlink() > 1
}

/// Whether git takes a folder for this user's.
pub fn is_own(folder: &Path) -> bool {
    fs::metadata(folder).is_ok_and(|found| found.uid() == process::geteuid().as_raw())
}

/// What `lstat` says of an entry now.
pub fn current_metadata(entry: &DirEntry) -> io::Result<Metadata> {
    entry.metadata()
}

/// Tries again where a file is busy for a moment, which here it never is.
pub fn patiently<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    attempt()
}

/// Opens a file for reading, also while someone replaces it. A folder fails as `IsADirectory`, now or at the first read.
pub fn open(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Replaces a file, also a read-only one, or an empty folder by a folder.
pub fn rename(from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
    fs::rename(from, to)
}

/// Deletes a file, or a link to anything.
pub fn unlink(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

/// Whether git would run this file, as a hook or from the `PATH`.
pub fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0)
}

/// Creates a file that must not exist yet, with the mode that the umask allows.
pub fn create_new(path: &Path, executable: bool) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(if executable { 0o777 } else { 0o666 }).open(path)
}

/// Creates a file with this very mode, and with the owner of `like` where we may say so.
pub fn create_new_with_mode(path: &Path, mode: u32, like: Option<&Metadata>) -> io::Result<File> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    let _ = like.map(|like| std::os::unix::fs::fchown(&file, Some(like.uid()), Some(like.gid())));
    file.set_permissions(fs::Permissions::from_mode(mode)).map(|()| file)
}

/// Creates a file that only this handle may write.
pub fn create_read_only(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o444).open(path)
}

/// Closes a file that was written. A network disk may report a failed write only now.
#[expect(unsafe_code, reason = "dropping a file discards the error")]
pub fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is ours, and is closed only here.
    let status = unsafe { libc::close(file.into_raw_fd()) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Sets the time of a file, which may be read-only, to now.
pub fn touch(path: &Path) -> io::Result<()> {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    Ok(utimensat(CWD, path, &Timestamps { last_access: now, last_modification: now }, AtFlags::empty())?)
}

/// Sets the time of a file, a folder or a link itself, which may be read-only.
pub fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    filetime::set_symlink_file_times(path, filetime::FileTime::now(), time.into())
}

/// Creates a folder that only its owner may enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().mode(0o700).create(path)
}

/// An extended attribute of up to 1 KiB.
pub fn attribute(path: &Path, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 1024];
    rustix::fs::getxattr(path, name, &mut value[..]).ok().map(|length| value[..length].to_vec())
}

pub fn set_attribute(path: &Path, name: &str, value: &[u8]) -> io::Result<()> {
    Ok(rustix::fs::setxattr(path, name, value, rustix::fs::XattrFlags::empty())?)
}

/// Flushes a file, which may be read-only.
pub fn sync_file(path: &Path) -> io::Result<()> {
    super::flush(&File::open(path)?)
}

/// Refuses a symlink, and does not wait for the other end of a named pipe.
pub fn without_following(options: &mut OpenOptions) -> &mut OpenOptions {
    options.custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed())
}

pub fn is_file_at(file: &File, path: &Path) -> io::Result<bool> {
    let (open, named) = match file.metadata() {
        // NFS and FUSE say this of a file that has been unlinked.
        Err(cause) if cause.kind() == io::ErrorKind::StaleNetworkFileHandle => return Ok(false),
        open => (open?, fs::symlink_metadata(path)?),
    };
    Ok((open.dev(), open.ino()) == (named.dev(), named.ino()))
}

/// Takes a lock that ends with the process, and that keeps nobody from reading or writing the file.
pub fn lock(file: &File) -> io::Result<()> {
    file.lock()
}

/// As [`lock`], but `false` if someone has it.
pub fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(false),
        locked => locked.map(|()| true).map_err(io::Error::from),
    }
}

/// Opens or creates a file that has one holder at a time. `None` while it has one. A child that inherits the handle
/// holds it too. The holder unlinks the file before it lets go.
pub fn try_hold(path: &Path) -> io::Result<Option<File>> {
    loop {
        let file = without_following(File::options().read(true).write(true).create(true).truncate(false)).open(path)?;
        if !try_lock(&file)? {
            return Ok(None);
        }
        // A lock on a file that its last holder has unlinked excludes nobody.
        match is_file_at(&file, path) {
            Ok(true) => return Ok(Some(file)),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
            _ => {}
        }
    }
}

/// Whether [`try_hold`] would find a holder. This makes no file.
pub fn is_held(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Whether closing one descriptor of a file releases the record locks that the process took through another.
pub const CLOSING_RELEASES_LOCKS: bool = true;

/// Whether any process, this one included, has a record lock on the file. SQLite's locks are of that kind.
pub fn has_record_lock(file: &File) -> bool {
    lock_holder(file, libc::F_OFD_GETLK).or_else(|_| lock_holder(file, libc::F_GETLK)).is_ok_and(|it| it.is_some())
}

/// The system names only one holder of a lock, so another process may hide ours.
pub fn may_have_own_record_lock(file: &File) -> bool {
    let is_own = |holder| holder == process::getpid().as_raw_pid() || fs::read_dir(DESCRIPTORS).is_err();
    lock_holder(file, libc::F_OFD_GETLK).is_ok_and(|holder| holder.is_some_and(is_own))
}

/// `F_GETLK` passes over the locks of this process, and `F_OFD_GETLK` does not.
#[expect(unsafe_code, reason = "rustix has no F_OFD_GETLK")]
fn lock_holder(file: &File, command: libc::c_int) -> io::Result<Option<libc::pid_t>> {
    // SAFETY: the struct holds only numbers. Zeros stand for the whole file.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = libc::F_WRLCK as libc::c_short;
    // SAFETY: `lock` outlives the call, and `file` keeps the descriptor open.
    if unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((lock.l_type != libc::F_UNLCK as libc::c_short).then_some(lock.l_pid))
}

const DESCRIPTORS: &str = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };

/// The number of one of this process's descriptors, which its owner may close at any time.
#[derive(Clone, Copy)]
pub struct Descriptor(RawFd);

impl Descriptor {
    /// A descriptor that the caller has of the same file, under any name. `None` also if they cannot be listed.
    pub fn callers_of(file: &File) -> Option<Self> {
        let identity = Self(file.as_raw_fd()).identity()?;
        let listing = fs::read_dir(DESCRIPTORS).ok()?.flatten();
        let mut all = listing.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Self);
        all.find(|it| it.identity() == Some(identity) && it.is_callers())
    }

    pub fn is_callers_of(self, file: &File) -> bool {
        self.identity().is_some_and(|it| Some(it) == Self(file.as_raw_fd()).identity()) && self.is_callers()
    }

    /// Ours are read-only, and have the flag of [`without_following`] that no database has a use for.
    #[expect(unsafe_code, reason = "a borrowed descriptor would have to stay open")]
    fn is_callers(self) -> bool {
        // SAFETY: the call takes no pointer, and fails for a number that is not open.
        let flags = unsafe { libc::fcntl(self.0, libc::F_GETFL) };
        flags >= 0 && flags & (libc::O_ACCMODE | libc::O_NONBLOCK) != libc::O_RDONLY | libc::O_NONBLOCK
    }

    #[expect(unsafe_code, reason = "a borrowed descriptor would have to stay open")]
    fn identity(self) -> Option<(libc::dev_t, libc::ino_t)> {
        let mut found = std::mem::MaybeUninit::<libc::stat>::uninit();
        // SAFETY: the call fails for a number that is not open, and otherwise fills all of `found`.
        let found = unsafe { (libc::fstat(self.0, found.as_mut_ptr()) == 0).then(|| found.assume_init()) }?;
        Some((found.st_dev, found.st_ino))
    }
}

/// Lets the owner empty a folder.
pub fn make_writable(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700))
}

/// Whether an error comes from a lack of resources or a failing device, and so says nothing about the file.
pub fn is_failure_of_the_system(cause: &io::Error) -> bool {
    use libc::{EAGAIN, EIO, EMFILE, ENFILE};
    cause.kind() == io::ErrorKind::OutOfMemory || matches!(cause.raw_os_error(), Some(EMFILE | ENFILE | EAGAIN | EIO))
}

pub fn open_file_limit() -> u64 {
    process::getrlimit(process::Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Whether files below `folder` can wait to be deleted: its disk has a twentieth of its space and of its inodes free,
/// and at least 1 GiB. 20 GiB are enough on any disk.
pub fn can_delete_later(folder: &Path) -> bool {
    rustix::fs::statvfs(folder).is_ok_and(|disk| {
        let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
        bytes(disk.f_bavail) >= (bytes(disk.f_blocks) / 20).clamp(1 << 30, 20 << 30)
            && disk.f_favail >= disk.f_files / 20
    })
}

/// Has `handler` run when the process ends by itself, whichever thread ends it. `false` if that cannot be arranged.
#[expect(unsafe_code, reason = "the standard library has no such call")]
pub fn at_exit(handler: extern "C" fn()) -> bool {
    // Bun ends this way on Linux.
    #[cfg(target_os = "linux")]
    {
        unsafe extern "C" {
            safe fn at_quick_exit(handler: extern "C" fn()) -> libc::c_int;
        }
        at_quick_exit(handler);
    }
    // SAFETY: the C library runs or forgets the handler before it would unload the code.
    unsafe { libc::atexit(handler) == 0 }
}
