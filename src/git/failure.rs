//! Git and libgit2 report failures as text. This finds the cause in it that a caller can act on.

use crate::error::{Code, Error};

const CAUSES: &[(&str, Code)] = &[
    (".lock': File exists", Code::Locked),
    ("No space left on device", Code::NoSpace),
    ("Out of diskspace", Code::NoSpace),
    ("Disk quota exceeded", Code::QuotaExceeded),
    ("File too large", Code::FileTooLarge),
    ("Read-only file system", Code::ReadOnly),
    ("Permission denied", Code::AccessDenied),
    ("insufficient permission", Code::AccessDenied),
    ("error: invalid path", Code::UnsafePath),
    // A checkout says no more than this when the disk fills up.
    ("error: unable to write file", Code::NoSpace),
];

pub fn cause_in(message: &str) -> Option<Code> {
    CAUSES.iter().find(|(phrase, _)| message.contains(phrase)).map(|(_, code)| *code)
}

pub fn from_text(message: String) -> Error {
    Error::new(cause_in(&message).unwrap_or(Code::GitFailed), message)
}
