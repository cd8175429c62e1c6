//! What an archive records beyond bytes: modes, times, hard links and named pipes.

use std::{fs::File, io, path::Path};

use filetime::FileTime;
pub use imp::*;

/// Sets the modification time of `path` itself, also when it is a link or a pipe.
pub fn set_modified(path: &Path, seconds: i64) -> io::Result<()> {
    filetime::set_symlink_file_times(path, FileTime::now(), FileTime::from_unix_time(seconds, 0))
}

pub fn set_file_modified(file: &File, seconds: i64) -> io::Result<()> {
    filetime::set_file_handle_times(file, None, Some(FileTime::from_unix_time(seconds, 0)))
}

/// Has the disk start on what was written so far, so that a later `fsync` waits less. It promises nothing.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "rustix has no sync_file_range")]
pub fn start_flushing(file: &File) {
    // SAFETY: the call takes no pointer, and `file` keeps the descriptor open.
    unsafe { libc::sync_file_range(std::os::fd::AsRawFd::as_raw_fd(file), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
pub fn start_flushing(_: &File) {}

/// Reads a file from an offset of its own, so that threads can share one handle.
pub struct ReaderAt<'a> {
    pub file: &'a File,
    pub offset: u64,
}

impl io::Read for ReaderAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = imp::read_at(self.file, buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

#[cfg(unix)]
mod imp {
    use std::{
        ffi::CString,
        fs::{self, File, Metadata, Permissions},
        io,
        os::unix::{
            ffi::OsStrExt,
            fs::{FileExt, FileTypeExt, MetadataExt, PermissionsExt},
        },
        path::Path,
    };

    /// Whether a name that has no `/` or NUL, and is not `.` or `..`, means one entry of a folder.
    pub fn is_plain_name(_: &[u8]) -> bool {
        true
    }

    pub fn mode(metadata: &Metadata) -> u32 {
        metadata.mode() & 0o7777
    }

    /// Follows a link.
    pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        fs::set_permissions(path, Permissions::from_mode(mode))
    }

    pub fn set_file_mode(file: &File, mode: u32) -> io::Result<()> {
        file.set_permissions(Permissions::from_mode(mode))
    }

    /// Follows a link.
    pub fn set_group(path: &Path, group: u32) -> io::Result<()> {
        std::os::unix::fs::chown(path, None, Some(group))
    }

    /// The device and the inode of a file that has several names.
    pub fn shared_identity(_: &Path, metadata: &Metadata) -> Option<(u64, u64)> {
        (metadata.nlink() > 1).then(|| (metadata.dev(), metadata.ino()))
    }

    pub fn is_fifo(metadata: &Metadata) -> bool {
        metadata.file_type().is_fifo()
    }

    #[expect(unsafe_code, reason = "rustix has no mkfifo on macOS")]
    pub fn create_fifo(path: &Path) -> io::Result<()> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: `path` ends in NUL and outlives the call.
        if unsafe { libc::mkfifo(path.as_ptr(), 0o600) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    pub(super) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        file.read_at(buffer, offset)
    }
}

#[cfg(windows)]
mod imp {
    use std::{
        fs::{File, Metadata},
        io,
        os::windows::fs::FileExt,
        path::Path,
    };

    /// Windows drops a name's last dots and spaces, reads `\` and `:` as separators, refuses wildcards, and has devices
    /// such as `NUL` and `aux.c` in every folder.
    pub fn is_plain_name(name: &[u8]) -> bool {
        str::from_utf8(name).is_ok()
            && !name.iter().any(|byte| *byte < b' ' || br#"\:<>"|?*"#.contains(byte))
            && !matches!(name.last(), Some(b'.' | b' '))
            && !gix_validate::path::component_is_windows_device(name.into())
    }

    pub fn mode(metadata: &Metadata) -> u32 {
        match (metadata.is_dir(), metadata.permissions().readonly()) {
            (true, _) => 0o755,
            (false, true) => 0o444,
            (false, false) => 0o644,
        }
    }

    /// Folders have no mode here.
    pub fn set_mode(_: &Path, _: u32) -> io::Result<()> {
        Ok(())
    }

    pub fn set_file_mode(file: &File, mode: u32) -> io::Result<()> {
        let mut permissions = file.metadata()?.permissions();
        permissions.set_readonly(mode & 0o200 == 0);
        file.set_permissions(permissions)
    }

    /// Files have no group here.
    pub fn set_group(_: &Path, _: u32) -> io::Result<()> {
        Ok(())
    }

    /// Only an open file tells.
    pub fn shared_identity(path: &Path, metadata: &Metadata) -> Option<(u64, u64)> {
        let found = winapi_util::file::information(metadata.is_file().then(|| File::open(path))?.ok()?).ok()?;
        (found.number_of_links() > 1).then(|| (found.volume_serial_number(), found.file_index()))
    }

    pub fn is_fifo(_: &Metadata) -> bool {
        false
    }

    pub fn create_fifo(_: &Path) -> io::Result<()> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "Windows has no named pipes in folders"))
    }

    pub(super) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        file.seek_read(buffer, offset)
    }
}
