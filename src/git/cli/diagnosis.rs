//! Why a git command failed. Hooks, filters and signers write to the same stream as git, and may print anything, so
//! only the lines that are certainly git's own decide the error's code.

use std::{fmt, path::Path};

use crate::{
    error::{Code, Error},
    git::failure,
};

/// The exit status of git's own fatal errors. A hook's refusal makes it exit with 1.
const FATAL: i32 = 128;
/// How git says that a program of the user's failed.
const REFUSALS: [&str; 5] = ["external filter", "filter '", " filter ", "failed to sign", "aborted by hook"];
/// What git says when it meets a neighbour half-way: a worktree being added or removed, or reftable's single lock.
const COLLISIONS: [&str; 5] =
    ["/commondir", "cannot lock references", "data is locked", "data concurrently modified", "tables.list"];

#[derive(Debug)]
pub struct GitFailure {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stderr: String,
    pub(super) has_hooks: bool,
}

impl GitFailure {
    fn own_words(&self) -> String {
        let mut lines = self.stderr.lines().filter(|line| line.starts_with("fatal: ") || line.starts_with("error: "));
        if lines.clone().any(|line| line.contains("fail") && REFUSALS.iter().any(|sign| line.contains(sign))) {
            return String::new();
        }
        if !self.has_hooks {
            return lines.collect::<Vec<_>>().join("\n");
        }
        lines.rfind(|line| self.status == Some(FATAL) && line.starts_with("fatal: ")).unwrap_or_default().to_owned()
    }

    pub(super) fn is_collision(&self) -> bool {
        COLLISIONS.iter().any(|sign| self.own_words().contains(sign))
    }

    pub(super) fn into_error(self, command: &str, top: &Path) -> Error {
        let own_words = self.own_words();
        let phrase = failure::phrase_for(&own_words).map(|phrase| format!(" ({phrase})")).unwrap_or_default();
        let summary = format!("git {command} failed in {}{phrase}", top.display());
        Error::new(failure::cause_in(&own_words).unwrap_or(Code::GitFailed), summary).caused_by(self)
    }
}

impl fmt::Display for GitFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self.stderr.trim() {
            "" => "it gave no reason; a hook may have refused",
            said => said,
        })
    }
}

impl std::error::Error for GitFailure {}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(status: i32, has_hooks: bool, stderr: &str) -> Code {
        GitFailure { status: Some(status), stderr: stderr.to_owned(), has_hooks }.into_error("x", Path::new("")).code
    }

    #[test]
    fn only_gits_own_lines_decide_the_code() {
        let locked = "fatal: cannot lock ref 'HEAD': Unable to create 'HEAD.lock': File exists.";
        assert_eq!(code(1, false, "error: unable to unlink old 'a': Permission denied"), Code::AccessDenied);
        assert_eq!(code(1, true, "fatal: No space left on device"), Code::GitFailed);
        assert_eq!(code(128, true, &format!("fatal: No space left on device\n{locked}")), Code::Locked);
        assert_eq!(code(128, false, "error: Permission denied\nfatal: a: clean filter 'x' failed"), Code::GitFailed);
        assert_eq!(code(128, false, "error: gpg failed to sign the data:\nerror: Permission denied"), Code::GitFailed);
    }
}
