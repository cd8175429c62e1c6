//! The one error type. Callers branch on its [`Code`], which never changes meaning; the message is for people.

use std::{fmt, io, path::Path};

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! codes {
    ($($variant:ident = $text:literal,)*) => {
        /// What went wrong. `ErrorCode` in `index.d.ts` documents each value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code {
            $($variant,)*
        }

        impl Code {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }
    };
}

codes! {
    InvalidArgument = "ERR_INVALID_ARGUMENT",
    LimitExceeded = "ERR_LIMIT_EXCEEDED",
    Locked = "ERR_LOCKED",
    UnsafePath = "ERR_UNSAFE_PATH",
    FileChanged = "ERR_FILE_CHANGED",
    UnsupportedFormat = "ERR_UNSUPPORTED_FORMAT",
    Internal = "ERR_INTERNAL",

    NotARepository = "ERR_NOT_A_REPOSITORY",
    NotAWorktree = "ERR_NOT_A_WORKTREE",
    FolderOccupied = "ERR_FOLDER_OCCUPIED",
    BranchExists = "ERR_BRANCH_EXISTS",
    WrongBranch = "ERR_WRONG_BRANCH",
    WorktreeLocked = "ERR_WORKTREE_LOCKED",
    UncommittedWork = "ERR_UNCOMMITTED_WORK",
    NestedRepository = "ERR_NESTED_REPOSITORY",
    OutsideRepository = "ERR_OUTSIDE_REPOSITORY",
    MergeConflict = "ERR_MERGE_CONFLICT",
    MergeInProgress = "ERR_MERGE_IN_PROGRESS",
    WouldOverwrite = "ERR_WOULD_OVERWRITE",
    NoIdentity = "ERR_NO_IDENTITY",
    Interrupted = "ERR_INTERRUPTED",
    GitRequired = "ERR_GIT_REQUIRED",
    GitFailed = "ERR_GIT_FAILED",

    CheckpointNotFound = "ERR_CHECKPOINT_NOT_FOUND",
    CheckpointWithoutFiles = "ERR_CHECKPOINT_WITHOUT_FILES",
    CheckpointDamaged = "ERR_CHECKPOINT_DAMAGED",

    SnapshotConflict = "ERR_SNAPSHOT_CONFLICT",
    SnapshotNotFound = "ERR_SNAPSHOT_NOT_FOUND",
    SnapshotDamaged = "ERR_SNAPSHOT_DAMAGED",
    SessionNotReady = "ERR_SESSION_NOT_READY",
    StoreNotFound = "ERR_STORE_NOT_FOUND",
    StoreAccessDenied = "ERR_STORE_ACCESS_DENIED",
    StoreUnavailable = "ERR_STORE_UNAVAILABLE",
    StoreClosed = "ERR_STORE_CLOSED",
    StoreFailed = "ERR_STORE_FAILED",

    // The operating system's errors keep the names that Node gives them.
    NoEntry = "ENOENT",
    Exists = "EEXIST",
    AccessDenied = "EACCES",
    IsDirectory = "EISDIR",
    NotDirectory = "ENOTDIR",
    NotEmpty = "ENOTEMPTY",
    NoSpace = "ENOSPC",
    QuotaExceeded = "EDQUOT",
    FileTooLarge = "EFBIG",
    ReadOnly = "EROFS",
    NameTooLong = "ENAMETOOLONG",
    Io = "EIO",
}

impl From<io::ErrorKind> for Code {
    fn from(kind: io::ErrorKind) -> Self {
        use io::ErrorKind::*;
        match kind {
            NotFound => Self::NoEntry,
            AlreadyExists => Self::Exists,
            PermissionDenied => Self::AccessDenied,
            IsADirectory => Self::IsDirectory,
            NotADirectory => Self::NotDirectory,
            DirectoryNotEmpty => Self::NotEmpty,
            StorageFull => Self::NoSpace,
            QuotaExceeded => Self::QuotaExceeded,
            FileTooLarge => Self::FileTooLarge,
            ReadOnlyFilesystem => Self::ReadOnly,
            InvalidFilename => Self::NameTooLong,
            _ => Self::Io,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Error {
    pub code: Code,
    /// Names the cause and the object.
    pub message: String,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// The runtime dropped a task before it ran.
    pub fn cancelled() -> Self {
        Self::new(Code::Internal, "The call was cancelled because the process is ending")
    }

    /// "Cannot `action` `path`: `cause`", under the cause's own code.
    pub fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        Self::new(cause.kind().into(), format!("Cannot {action} {}: {cause}", path.display()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// `fail!(Locked, "...")` returns an error with that code and formatted message.
macro_rules! fail {
    ($code:ident, $($message:tt)*) => {
        return Err($crate::error::Error::new($crate::error::Code::$code, format!($($message)*)))
    };
}
pub(crate) use fail;

/// Says what an I/O call was doing, and to what: `fs::read(path).cannot("read", path)?`.
pub trait IoContext<T> {
    fn cannot(self, action: &str, path: &Path) -> Result<T>;

    /// As [`cannot`](Self::cannot), but a path that leads nowhere gives `None`.
    fn unless_missing(self, action: &str, path: &Path) -> Result<Option<T>>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn cannot(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::io(action, path, &cause))
    }

    fn unless_missing(self, action: &str, path: &Path) -> Result<Option<T>> {
        match self {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            other => other.map(Some).cannot(action, path),
        }
    }
}
