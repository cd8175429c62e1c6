//! Git and libgit2 report failures as text. This finds the cause in it that a caller can act on.
//!
//! Callers that were written for git's own output match on its phrases, so each kind of damage is also given one fixed
//! phrase of git's, whichever route or command met it.

use crate::error::{Code, Error, Source, error};

pub(super) const BAD_OBJECT: &str = "bad object";
pub(super) const EMPTY_OBJECT: &str = "bad object, object file is empty";
pub(super) const UNWRITABLE_INDEX: &str = "unable to write new index file";
pub(super) const UNWRITABLE_REF: &str = "unable to write ref";

const CAUSES: &[(&str, Code)] = &[
    (".lock': File exists", Code::Locked),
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
    ("Cannot allocate memory", Code::Io),
    ("Too many open files", Code::Io),
    // A checkout says no more than this when the disk fills up.
    ("error: unable to write file", Code::NoSpace),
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

pub fn unmerged(paths: impl IntoIterator<Item: AsRef<[u8]>>) -> Error {
    error!(MergeInProgress, "There are unmerged files").with_paths(paths).advising("Resolve their conflicts first")
}
