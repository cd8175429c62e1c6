//! Names, links and modes, as each platform has them.

pub use imp::*;

/// A file without a name, which can be written while the disk is full.
#[cfg(target_os = "linux")]
pub fn memory_file() -> std::io::Result<std::fs::File> {
    Ok(rustix::fs::memfd_create("agent-state", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

/// Only Linux has such files. The folder for temporary ones is the next best.
#[cfg(not(target_os = "linux"))]
pub fn memory_file() -> std::io::Result<std::fs::File> {
    tempfile::tempfile()
}

/// Whether something is mounted at `folder`. A bind mount has the device of the folder around it, so only this tells.
#[cfg(target_os = "linux")]
pub fn is_mount_point(folder: &std::path::Path) -> bool {
    use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
    let found = statx(CWD, folder, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
    found.is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// Elsewhere a mount has a device of its own, or is a link.
#[cfg(not(target_os = "linux"))]
pub fn is_mount_point(_: &std::path::Path) -> bool {
    false
}

#[cfg(unix)]
mod imp {
    use std::{
        borrow::Cow,
        ffi::OsStr,
        fs::{self, File, Metadata, OpenOptions},
        io,
        os::unix::{
            ffi::OsStrExt,
            fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
        },
        path::{Path, PathBuf},
    };

    use rustix::{fs::OFlags, process};

    pub const CAN_UNLINK_OPEN_FILES: bool = true;
    /// Whether files have an executable bit, and anyone may make a symlink.
    pub const HAS_POSIX_MODES: bool = true;

    /// A path as git and tar spell it: bytes, with forward slashes.
    pub fn to_bytes(path: &Path) -> Cow<'_, [u8]> {
        Cow::Borrowed(path.as_os_str().as_bytes())
    }

    pub fn from_bytes(bytes: &[u8]) -> Cow<'_, Path> {
        Cow::Borrowed(Path::new(OsStr::from_bytes(bytes)))
    }

    pub fn canonicalize(path: &Path) -> io::Result<PathBuf> {
        fs::canonicalize(path)
    }

    pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
        std::os::unix::fs::symlink(target, link)
    }

    pub fn is_executable(metadata: &Metadata) -> bool {
        metadata.mode() & 0o100 != 0
    }

    pub fn is_own(metadata: &Metadata) -> bool {
        metadata.uid() == process::geteuid().as_raw()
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

    /// Creates a folder that only its owner may enter.
    pub fn create_private_folder(path: &Path) -> io::Result<()> {
        fs::DirBuilder::new().mode(0o700).create(path)
    }

    /// Flushes a file, which may be read-only.
    pub fn sync_file(path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    /// Refuses a symlink, and does not wait for the other end of a named pipe.
    pub fn without_following(options: &mut OpenOptions) -> &mut OpenOptions {
        options.custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed())
    }

    pub fn is_file_at(file: &File, path: &Path) -> io::Result<bool> {
        let (open, named) = (file.metadata()?, fs::symlink_metadata(path)?);
        Ok((open.dev(), open.ino()) == (named.dev(), named.ino()))
    }

    /// By the record locks that SQLite takes. The locks of this process do not show.
    pub fn is_locked_by_another_process(file: &File) -> bool {
        matches!(process::fcntl_getlk(file, &process::FlockType::WriteLock.into()), Ok(Some(_)))
    }

    /// Lets the owner empty a folder.
    pub fn make_writable(folder: &Path) -> io::Result<()> {
        fs::set_permissions(folder, fs::Permissions::from_mode(0o700))
    }

    pub fn open_file_limit() -> u64 {
        process::getrlimit(process::Resource::Nofile).current.unwrap_or(u64::MAX)
    }
}

#[cfg(windows)]
mod imp {
    use std::{
        borrow::Cow,
        fs::{self, File, Metadata, OpenOptions},
        io,
        path::{Path, PathBuf},
    };

    pub const CAN_UNLINK_OPEN_FILES: bool = false;
    pub const HAS_POSIX_MODES: bool = false;

    pub fn to_bytes(path: &Path) -> Cow<'_, [u8]> {
        Cow::Owned(path.to_string_lossy().replace('\\', "/").into_bytes())
    }

    pub fn from_bytes(bytes: &[u8]) -> Cow<'_, Path> {
        Cow::Owned(String::from_utf8_lossy(bytes).into_owned().into())
    }

    /// Without the `\\?\` prefix, which git does not accept.
    pub fn canonicalize(path: &Path) -> io::Result<PathBuf> {
        dunce::canonicalize(path)
    }

    pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
        if link.with_file_name(target).is_dir() {
            std::os::windows::fs::symlink_dir(target, link)
        } else {
            std::os::windows::fs::symlink_file(target, link)
        }
    }

    pub fn is_executable(_: &Metadata) -> bool {
        false
    }

    /// Ownership is a matter of access lists here, which we do not read.
    pub fn is_own(_: &Metadata) -> bool {
        false
    }

    pub fn is_program(path: &Path) -> bool {
        path.is_file()
    }

    pub fn create_new(path: &Path, _executable: bool) -> io::Result<File> {
        File::create_new(path)
    }

    pub fn create_new_with_mode(path: &Path, _mode: u32, _like: Option<&Metadata>) -> io::Result<File> {
        File::create_new(path)
    }

    pub fn create_private_folder(path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    /// Flushing needs a handle that may write.
    pub fn sync_file(path: &Path) -> io::Result<()> {
        make_writable(path)?;
        File::options().write(true).open(path)?.sync_all()
    }

    pub fn without_following(options: &mut OpenOptions) -> &mut OpenOptions {
        options
    }

    /// Lock files are never unlinked here, so the name still means the open file.
    pub fn is_file_at(_: &File, path: &Path) -> io::Result<bool> {
        fs::symlink_metadata(path).map(|_| true)
    }

    /// Here a file that a program has open cannot be replaced in the first place.
    pub fn is_locked_by_another_process(_: &File) -> bool {
        false
    }

    pub fn make_writable(folder: &Path) -> io::Result<()> {
        let mut permissions = fs::metadata(folder)?.permissions();
        #[expect(clippy::permissions_set_readonly_false, reason = "on Windows this only clears an attribute")]
        permissions.set_readonly(false);
        fs::set_permissions(folder, permissions)
    }

    pub fn open_file_limit() -> u64 {
        u64::MAX
    }
}
