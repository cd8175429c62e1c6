//! Git and libgit2 report failures as text. This finds the cause in it that a caller can act on.
//!
//! Callers that were written for git's own output match on its phrases, so each kind of damage is also given one fixed
//! phrase of git's, whichever route or command met it.

use super::cli::GitFailure;
use crate::error::{Code, Error, Result, Source, error};

pub(super) const BAD_OBJECT: &str = "bad object";
pub(super) const EMPTY_OBJECT: &str = "bad object, object file is empty";
pub(super) const UNWRITABLE_INDEX: &str = "unable to write new index file";
pub(super) const UNWRITABLE_REF: &str = "unable to write ref";

const CAUSES: &[(&str, Code)] = &[
    (".lock': File exists", Code::Locked),
    ("cannot lock references", Code::Locked),
    ("data is locked", Code::Locked),
    ("exists; cannot create", Code::BranchExists),
    ("reference already exists", Code::BranchExists),
    ("No space left on device", Code::NoSpace),
    ("Out of diskspace", Code::NoSpace),
    ("Disk quota exceeded", Code::QuotaExceeded),
    ("File too large", Code::FileTooLarge),
    ("Read-only file system", Code::ReadOnly),
    ("Permission denied", Code::AccessDenied),
    ("insufficient permission", Code::AccessDenied),
    ("error: invalid path", Code::UnsafePath),
    ("Out of memory", Code::LimitExceeded),
    ("Too many open files", Code::Io),
    ("Cannot allocate memory", Code::Io),
    ("reftable: transaction prepare: I/O error", Code::Io),
    // This is how the system refuses another thread or process.
    ("Resource temporarily unavailable", Code::Io),
    // Git says no more than this when the disk fills up under a checkout, a ref or its settings.
    ("error: unable to write file", Code::NoSpace),
    ("couldn't write '", Code::NoSpace),
    ("couldn't close '", Code::NoSpace),
    ("failed to write new configuration file", Code::NoSpace),
    ("reftable: transaction failure: I/O error", Code::NoSpace),
    ("reftable: transaction failure: general error", Code::NoSpace),
];

/// What git's plumbing says, and the phrase for it. The first match wins.
const PHRASES: &[(&[&str], &str)] = &[
    (&["object file ", " is empty"], EMPTY_OBJECT),
    (&["bad tree object"], BAD_OBJECT),
    (&["invalid object "], BAD_OBJECT),
    (&["unable to read tree"], BAD_OBJECT),
    (&["could not parse HEAD"], BAD_OBJECT),
    (&["Could not read "], BAD_OBJECT),
    (&["index file smaller than expected"], "index file corrupt"),
    (&["index.lock' write error"], UNWRITABLE_INDEX),
    (&["cannot update the ref"], UNWRITABLE_REF),
    (&["cannot update ref"], UNWRITABLE_REF),
    (&["reftable: transaction "], UNWRITABLE_REF),
    (&["couldn't set "], UNWRITABLE_REF),
    (&["couldn't write "], UNWRITABLE_REF),
];

pub fn cause_in(message: &str) -> Option<Code> {
    CAUSES.iter().find(|(phrase, _)| message.contains(phrase)).map(|(_, code)| *code)
}

pub(super) fn phrase_for(message: &str) -> Option<&'static str> {
    PHRASES.iter().find(|(signs, _)| signs.iter().all(|sign| message.contains(sign))).map(|(_, phrase)| *phrase)
}

/// The failure of a library, under the code that its text tells.
pub(super) fn of_library(summary: String, source: impl Into<Box<Source>>) -> Error {
    let source = source.into();
    Error::new(cause_in(&source.to_string()).unwrap_or(Code::GitFailed), summary).caused_by(source)
}

/// Whether the failure says that the repository or the folder is damaged or closed to us. Any other, such as a full
/// disk or an abort, says nothing about it.
pub fn is_damage(failure: &Error) -> bool {
    match failure.code {
        Code::GitFailed => failure.source_of_type::<GitFailure>().is_none_or(|command| command.status.is_some()),
        Code::NotARepository | Code::NotAWorktree | Code::UnsafePath | Code::UnsupportedFormat => true,
        Code::InvalidArgument | Code::AccessDenied | Code::IsDirectory | Code::NameTooLong => true,
        _ => false,
    }
}

/// For the questions that have a safe answer where a repository is [damaged](is_damage).
pub trait IfDamaged<T> {
    /// Every other failure stays a failure.
    fn if_damaged(self, answer: T) -> Result<T>;

    /// For an `answer` that has work kept, which is also right where only git could tell and there is none.
    fn or_keep(self, answer: T) -> Result<T>;
}

impl<T> IfDamaged<T> for Result<T> {
    fn if_damaged(self, answer: T) -> Result<T> {
        self.or_else(|failure| if is_damage(&failure) { Ok(answer) } else { Err(failure) })
    }

    fn or_keep(self, answer: T) -> Result<T> {
        match self {
            Err(failure) if matches!(failure.code, Code::GitRequired | Code::LimitExceeded) => Ok(answer),
            other => other.if_damaged(answer),
        }
    }
}

pub fn unmerged(paths: impl IntoIterator<Item: AsRef<[u8]>>) -> Error {
    error!(MergeInProgress, "There are unmerged files").with_paths(paths).advising("Resolve their conflicts first")
}
