//! The stable codes that callers branch on.

use std::io;

macro_rules! codes {
    ($($variant:ident = $text:literal,)*) => {
        /// What went wrong. `docs/errors.md` documents each value.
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
    Aborted = "ABORT_ERR",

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
    CommitNotFound = "ERR_COMMIT_NOT_FOUND",
    GitRequired = "ERR_GIT_REQUIRED",
    GitFailed = "ERR_GIT_FAILED",

    CheckpointNotFound = "ERR_CHECKPOINT_NOT_FOUND",
    CheckpointWithoutFiles = "ERR_CHECKPOINT_WITHOUT_FILES",
    CheckpointDamaged = "ERR_CHECKPOINT_DAMAGED",

    SnapshotConflict = "ERR_SNAPSHOT_CONFLICT",
    SnapshotNotFound = "ERR_SNAPSHOT_NOT_FOUND",
    SnapshotDamaged = "ERR_SNAPSHOT_DAMAGED",
    SessionNotReady = "ERR_SESSION_NOT_READY",
    ResultNotKept = "ERR_RESULT_NOT_KEPT",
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
