//! Names, links, modes and locks, as each platform has them. Both modules have the same items.

mod folder_watch;
pub mod notifier;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use folder_watch::FolderWatch;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// Whether a child's pipe is certain to reach no other program that starts at the same moment. macOS marks a pipe as
/// private only after it has made it, and Windows hands every inheritable handle to whichever child starts next.
pub const HAS_PRIVATE_PIPES: bool = cfg!(target_os = "linux");

/// Has the disk store a file or a folder for good.
pub fn flush(file: &std::fs::File) -> std::io::Result<()> {
    file.sync_all().or_else(|refusal| flush_plainly(file, refusal))
}

/// As [`flush`], but the file's times may lag.
pub fn flush_data(file: &std::fs::File) -> std::io::Result<()> {
    file.sync_data().or_else(|refusal| flush_plainly(file, refusal))
}

/// The standard library asks macOS for `F_FULLFSYNC`, which SMB, WebDAV and some other disks do not have.
#[cfg(target_os = "macos")]
fn flush_plainly(file: &std::fs::File, refusal: std::io::Error) -> std::io::Result<()> {
    match refusal.raw_os_error() {
        Some(libc::ENOTSUP | libc::EOPNOTSUPP | libc::EINVAL | libc::ENOTTY) => Ok(rustix::fs::fsync(file)?),
        _ => Err(refusal),
    }
}

/// Elsewhere there is only one kind of flush.
#[cfg(not(target_os = "macos"))]
fn flush_plainly(_: &std::fs::File, refusal: std::io::Error) -> std::io::Result<()> {
    Err(refusal)
}

/// As [`open`], for all that the file holds.
pub fn read(path: &std::path::Path) -> std::io::Result<Vec<u8>> {
    let mut content = Vec::new();
    std::io::Read::read_to_end(&mut open(path)?, &mut content).map(|_| content)
}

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

/// Whether a file in `folder` leaves no trace if it is deleted while open. NFS and FUSE keep it under a hidden name.
#[cfg(target_os = "linux")]
pub fn deletes_open_files(folder: &std::path::Path) -> bool {
    use libc::{BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, XFS_SUPER_MAGIC};
    let known = [EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC].map(i128::from);
    rustix::fs::statfs(folder).is_ok_and(|disk| known.contains(&disk.f_type.into()))
}

/// Elsewhere no disk is counted on for that.
#[cfg(not(target_os = "linux"))]
pub fn deletes_open_files(_: &std::path::Path) -> bool {
    false
}

/// Whether only this machine changes the disk, and each change moves a stamp at once.
#[cfg(target_os = "linux")]
pub fn is_local_disk(path: &std::path::Path) -> bool {
    use libc::{
        BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC, XFS_SUPER_MAGIC,
    };
    let known =
        [EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC];
    rustix::fs::statfs(path).is_ok_and(|disk| known.map(i128::from).contains(&disk.f_type.into()))
}

/// Of a Mac's disks, only APFS is counted on for that.
#[cfg(target_os = "macos")]
pub fn is_local_disk(path: &std::path::Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|disk| disk.f_fstypename.map(|letter| letter as u8).starts_with(b"apfs\0"))
}

/// Windows has no change time that programs cannot set.
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn is_local_disk(_: &std::path::Path) -> bool {
    false
}
