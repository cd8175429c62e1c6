//! Windows. `unix.rs` says what each item is for, and this file what is different here.

use std::{
    borrow::Cow,
    ffi::OsString,
    fs::{self, DirEntry, File, Metadata, OpenOptions},
    io::{self, ErrorKind},
    os::windows::{
        ffi::OsStrExt,
        fs::{FileTypeExt, OpenOptionsExt},
        io::AsRawHandle,
    },
    path::{self, Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

use windows_sys::Win32::{
    Foundation::{ERROR_ACCESS_DENIED, ERROR_DELETE_PENDING, ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION},
    Storage::FileSystem::{
        FILE_ATTRIBUTE_READONLY, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_SHARE_DELETE,
        FILE_WRITE_ATTRIBUTES, LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, MoveFileExW,
    },
    System::IO::OVERLAPPED,
};

use crate::fs::paths;

pub const HAS_POSIX_MODES: bool = false;

/// In milliseconds, before each further try at a busy file.
const PAUSES: [u64; 9] = [1, 5, 10, 20, 40, 80, 160, 320, 640];
/// The prefixes that lift the limit of 260 characters, each with its usual form.
const VERBATIM_PREFIXES: [(&str, &str); 2] = [(r"\\?\UNC\", r"\\"), (r"\\?\", "")];

pub fn to_bytes(path: &Path) -> Cow<'_, [u8]> {
    Cow::Owned(path.to_string_lossy().replace('\\', "/").into_bytes())
}

/// A link's target works only with backslashes.
pub fn from_bytes(bytes: &[u8]) -> Cow<'_, Path> {
    Cow::Owned(String::from_utf8_lossy(bytes).replace('/', r"\").into())
}

pub fn argument(bytes: &[u8]) -> OsString {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// In the usual form, however long, since git accepts no other and paths are compared by their text. The standard
/// library adds the prefix where it is needed.
pub fn canonicalize(path: &Path) -> io::Result<PathBuf> {
    let full = match fs::canonicalize(path) {
        // Some virtual drives cannot name an open file, and Wine cannot name a long one.
        Err(_) if fs::symlink_metadata(path).is_ok_and(|found| !found.is_symlink()) => {
            let path = path::absolute(path)?;
            let Some((folder, name)) = path.parent().zip(path.file_name()) else { return Ok(path) };
            return Ok(canonicalize(folder)?.join(name));
        }
        full => full?,
    };
    let usual = |(verbatim, usual)| Some(PathBuf::from(format!("{usual}{}", full.to_str()?.strip_prefix(verbatim)?)));
    let means_the_same = |usual: &PathBuf| usual.is_absolute() && paths::require_plain(usual).is_ok();
    Ok(VERBATIM_PREFIXES.into_iter().find_map(usual).filter(means_the_same).unwrap_or(full))
}

/// A form that works at any length for code that calls Windows itself.
pub fn verbatim(path: &Path) -> io::Result<PathBuf> {
    let full = path::absolute(path)?;
    let text = full.to_str().filter(|text| !text.starts_with(r"\\?\"));
    let prefixed = |(verbatim, usual)| Some(PathBuf::from(format!("{verbatim}{}", text?.strip_prefix(usual)?)));
    Ok(VERBATIM_PREFIXES.into_iter().find_map(prefixed).unwrap_or(full))
}

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    if link.with_file_name(target).is_dir() {
        std::os::windows::fs::symlink_dir(target, link)
    } else {
        std::os::windows::fs::symlink_file(target, link)
    }
}

pub fn symlink_like(target: &Path, link: &Path, like: &Metadata) -> io::Result<()> {
    if like.file_type().is_symlink_dir() {
        std::os::windows::fs::symlink_dir(target, link)
    } else {
        std::os::windows::fs::symlink_file(target, link)
    }
}

/// A listing tells neither the blocks nor the links, so each name counts with its file's length.
pub fn bytes_and_links(metadata: &Metadata) -> (u64, u64) {
    (metadata.len(), 1)
}

pub fn is_executable(_: &Metadata) -> bool {
    false
}

/// Only a watch asks, and none runs here.
pub fn has_other_names(_: &Metadata) -> bool {
    false
}

pub fn is_own(folder: &Path) -> bool {
    gix_sec::identity::is_path_owned_by_current_user(folder).unwrap_or(false)
}

/// A listing has the size and the times of when the file was last closed under that name.
pub fn current_metadata(entry: &DirEntry) -> io::Result<Metadata> {
    fs::symlink_metadata(entry.path())
}

fn is_among(cause: &io::Error, codes: &[u32]) -> bool {
    cause.raw_os_error().is_some_and(|code| codes.contains(&code.cast_unsigned()))
}

/// A virus scanner or an indexer opens each new file for a moment. A deleted name may also linger until it is closed.
pub fn patiently<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for pause in PAUSES {
        match attempt() {
            Err(cause) if is_among(&cause, &[ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION, ERROR_DELETE_PENDING]) => {
                thread::sleep(Duration::from_millis(pause));
            }
            outcome => return outcome,
        }
    }
    attempt()
}

/// Windows denies access to a folder, as it does to a busy file.
pub fn open(path: &Path) -> io::Result<File> {
    patiently(|| File::open(path).map_err(|cause| if path.is_dir() { ErrorKind::IsADirectory.into() } else { cause }))
}

/// Windows itself would put a folder in the place of a file, and refuses to replace a read-only file.
pub fn rename(from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
    let (from, to) = (from.as_ref(), to.as_ref());
    let Ok(replaced) = fs::symlink_metadata(to) else { return patiently(|| fs::rename(from, to)) };
    match (fs::symlink_metadata(from)?.is_dir(), replaced.is_dir()) {
        (true, false) => return Err(ErrorKind::NotADirectory.into()),
        (false, true) => return Err(ErrorKind::IsADirectory.into()),
        _ => {}
    }
    if !(replaced.is_file() && replaced.permissions().readonly()) {
        return patiently(|| fs::rename(from, to));
    }
    patiently(|| make_writable(to))?;
    patiently(|| fs::rename(from, to)).inspect_err(|_| drop(fs::set_permissions(to, replaced.permissions())))
}

#[expect(unsafe_code, reason = "the standard library's rename always replaces")]
pub fn rename_to_vacant(from: &Path, to: &Path) -> io::Result<()> {
    let wide = |path| verbatim(path).map(|path| path.as_os_str().encode_wide().chain([0]).collect::<Vec<_>>());
    let (from, to) = (wide(from)?, wide(to)?);
    // SAFETY: both names end in NUL and outlive the call.
    patiently(|| checked(unsafe { MoveFileExW(from.as_ptr(), to.as_ptr(), 0) }))
}

fn checked(success: i32) -> io::Result<()> {
    if success == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// A link to a folder is itself a kind of folder.
pub fn unlink(path: &Path) -> io::Result<()> {
    patiently(|| {
        fs::remove_file(path).or_else(|cause| match fs::symlink_metadata(path) {
            Ok(found) if found.file_type().is_symlink_dir() => fs::remove_dir(path),
            Ok(found) if found.is_dir() => Err(ErrorKind::IsADirectory.into()),
            // The standard library deletes a read-only file only on NTFS.
            Ok(found) if found.is_file() && found.permissions().readonly() => make_writable(path)
                .and_then(|()| fs::remove_file(path))
                .inspect_err(|_| drop(fs::set_permissions(path, found.permissions()))),
            _ => Err(cause),
        })
    })
}

/// Git also runs `pre-commit.exe` as the hook `pre-commit`.
pub fn is_program(path: &Path) -> bool {
    path.is_file() || path.with_added_extension("exe").is_file()
}

pub fn create_new(path: &Path, _executable: bool) -> io::Result<File> {
    File::create_new(path)
}

/// All that a mode can say here is that the file is read-only.
pub fn create_new_with_mode(path: &Path, mode: u32, _like: Option<&Metadata>) -> io::Result<File> {
    let file = File::create_new(path)?;
    crate::fs::special::set_file_mode(&file, mode).map(|()| file)
}

pub fn create_read_only(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).attributes(FILE_ATTRIBUTE_READONLY).open(path)
}

/// Closing reports no failed write here.
pub fn close(file: File) -> io::Result<()> {
    drop(file);
    Ok(())
}

/// This right can be had on a read-only file too.
pub fn touch(path: &Path) -> io::Result<()> {
    File::options().access_mode(FILE_WRITE_ATTRIBUTES).open(path)?.set_modified(SystemTime::now())
}

pub fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    let flags = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;
    File::options().access_mode(FILE_WRITE_ATTRIBUTES).custom_flags(flags).open(path)?.set_modified(time)
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir(path)
}

/// Flushing needs a handle that may write.
pub fn sync_file(path: &Path) -> io::Result<()> {
    make_writable(path)?;
    super::flush(&patiently(|| File::options().write(true).open(path))?)
}

/// The flag for this would also keep OneDrive from fetching a file's content.
pub fn without_following(options: &mut OpenOptions) -> &mut OpenOptions {
    options
}

pub fn is_file_at(file: &File, path: &Path) -> io::Result<bool> {
    let identity = |file| winapi_util::file::information(file).map(|it| (it.volume_serial_number(), it.file_index()));
    match File::open(path) {
        // It has been deleted, and the name lingers because of `file` itself.
        Err(cause) if is_among(&cause, &[ERROR_ACCESS_DENIED, ERROR_DELETE_PENDING]) => Ok(false),
        named => Ok(identity(&named?)? == identity(file)?),
    }
}

pub fn lock(file: &File) -> io::Result<()> {
    lock_far_byte(file, LOCKFILE_EXCLUSIVE_LOCK)
}

pub fn try_lock(file: &File) -> io::Result<bool> {
    match lock_far_byte(file, LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY) {
        Err(cause) if is_among(&cause, &[ERROR_LOCK_VIOLATION]) => Ok(false),
        locked => locked.map(|()| true),
    }
}

/// Nobody else can read locked bytes, so the lock is on one that no file reaches.
#[expect(unsafe_code, reason = "the standard library locks the whole file")]
fn lock_far_byte(file: &File, flags: u32) -> io::Result<()> {
    let mut place = OVERLAPPED::default();
    place.Anonymous.Anonymous.OffsetHigh = 1 << 30;
    // SAFETY: `file` keeps the handle open. It is not for overlapped use, so the call is done with `place` on return.
    checked(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &raw mut place) })
}

/// The hold is an opening that shares nothing but deletion. Unlike a lock, that passes on to a child.
pub fn try_hold(path: &Path) -> io::Result<Option<File>> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false).share_mode(FILE_SHARE_DELETE);
    patiently(|| match options.open(path) {
        Err(cause) if is_among(&cause, &[ERROR_SHARING_VIOLATION]) => Ok(None),
        opened => opened.map(Some),
    })
}

pub fn is_held(path: &Path) -> bool {
    File::open(path).is_err_and(|cause| is_among(&cause, &[ERROR_SHARING_VIOLATION]))
}

/// Here a lock belongs to the handle that took it.
pub const CLOSING_RELEASES_LOCKS: bool = false;

/// Here a database that a program has open cannot be replaced in the first place.
pub fn has_record_lock(_: &File) -> bool {
    false
}

pub fn may_have_own_record_lock(_: &File) -> bool {
    false
}

/// Other handles of a file are never looked for here.
#[derive(Clone, Copy)]
pub enum Descriptor {}

impl Descriptor {
    pub fn callers_of(_: &File) -> Option<Self> {
        None
    }

    pub fn is_callers_of(self, _: &File) -> bool {
        match self {}
    }
}

pub fn make_writable(folder: &Path) -> io::Result<()> {
    let mut permissions = fs::metadata(folder)?.permissions();
    #[expect(clippy::permissions_set_readonly_false, reason = "on Windows this only clears an attribute")]
    permissions.set_readonly(false);
    fs::set_permissions(folder, permissions)
}

pub fn is_failure_of_the_system(cause: &io::Error) -> bool {
    use windows_sys::Win32::Foundation::{ERROR_IO_DEVICE, ERROR_NO_SYSTEM_RESOURCES, ERROR_TOO_MANY_OPEN_FILES};
    cause.kind() == ErrorKind::OutOfMemory
        || is_among(cause, &[ERROR_TOO_MANY_OPEN_FILES, ERROR_NO_SYSTEM_RESOURCES, ERROR_IO_DEVICE])
}

pub fn open_file_limit() -> u64 {
    u64::MAX
}

/// Windows has no extended attributes.
pub fn attribute(_: &Path, _: &str) -> Option<Vec<u8>> {
    None
}

pub fn set_attribute(_: &Path, _: &str, _: &[u8]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// While a folder is being emptied here, nobody else can delete the folders around it.
pub fn can_delete_later(_: &Path) -> bool {
    false
}

/// Windows ends a process's other threads before it runs a library's handlers.
pub fn at_exit(_: extern "C" fn()) -> bool {
    false
}
