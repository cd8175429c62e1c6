//! Git's rules for branch names, file names, trees and messages.

use std::{cmp::Ordering, fmt, ops::Deref};

use bstr::ByteSlice;
use gix_validate::path::component;

use super::model::Mode;
use crate::{
    error::{Result, fail},
    fs::{RepoPath, confined::Kind, platform, special},
};

pub const ATTRIBUTES_NAME: &str = ".gitattributes";
pub const ATTRIBUTES: &RepoPath = RepoPath::from_checked(ATTRIBUTES_NAME.as_bytes());
pub const DOT_GIT: &RepoPath = RepoPath::from_checked(b".git");

/// A name that git accepts for a branch, without `refs/heads/`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct BranchName(String);

impl BranchName {
    const PREFIX: &str = "refs/heads/";

    pub fn new(name: &str) -> Result<Self> {
        let branch = Self(name.to_owned());
        if name.starts_with('-')
            || matches!(name, "HEAD" | "@")
            || gix_validate::reference::name(branch.full_name().as_bytes().as_bstr()).is_err()
        {
            fail!(InvalidArgument, "{name:?} is not a valid branch name");
        }
        // A branch is a file.
        if !name.split('/').all(|part| special::is_plain_name(part.as_bytes())) {
            fail!(UnsafePath, "The branch {name:?} has a part that is no file name on this platform");
        }
        Ok(branch)
    }

    /// `None` unless the ref is a branch.
    pub fn of_ref(full_name: &str) -> Option<Self> {
        Self::new(full_name.strip_prefix(Self::PREFIX)?).ok()
    }

    pub fn full_name(&self) -> String {
        format!("{}{}", Self::PREFIX, self.0)
    }

    /// The names that cannot be branches beside this one: `a` and `a/b`, for `a/b/c`.
    pub(super) fn parents(&self) -> impl Iterator<Item = Self> {
        self.0.match_indices('/').filter_map(|(end, _)| Self::new(&self.0[..end]).ok())
    }
}

impl TryFrom<String> for BranchName {
    type Error = crate::error::Error;

    fn try_from(name: String) -> Result<Self> {
        Self::new(&name)
    }
}

impl Deref for BranchName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for BranchName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Whether one part of a path is safe to check out: not `..`, nor `.git` as any filesystem might spell it.
pub fn is_safe_name(name: &[u8], mode: Mode) -> bool {
    let link = (mode == Mode::Blob(Kind::Symlink)).then_some(component::Mode::Symlink);
    let protections =
        component::Options { protect_windows: !platform::HAS_POSIX_MODES, protect_hfs: true, protect_ntfs: true };
    let is_safe = |name: &[u8]| gix_validate::path::component(name.as_bstr(), link, protections).is_ok();
    // Windows would read a backslash as the start of another name.
    is_safe(name)
        && special::is_plain_name(name)
        && (!name.contains(&b'\\')
            || name.split_str("\\").all(|part| matches!(part, b"" | b"." | b"..") || is_safe(part)))
}

pub fn require_safe_path(path: &RepoPath, mode: Mode) -> Result<()> {
    let mut names = path.rsplit_str("/");
    if !(names.next().is_some_and(|last| is_safe_name(last, mode)) && names.all(|name| is_safe_name(name, Mode::Tree)))
    {
        fail!(UnsafePath, "The path {path:?} is one that git refuses, since some filesystem would take it for another");
    }
    Ok(())
}

/// Compares two names, each with whether it is a folder's. Git sorts a folder as if its name ended in a slash.
pub fn tree_order(a: (&[u8], bool), b: (&[u8], bool)) -> Ordering {
    let shared = a.0.len().min(b.0.len());
    let next = |(name, is_folder): (&[u8], bool)| name.get(shared).copied().or(is_folder.then_some(b'/'));
    a.0[..shared].cmp(&b.0[..shared]).then_with(|| next(a).cmp(&next(b)))
}

/// Adds one line to a tree's content. Lines must come in [`tree_order`].
pub fn push_tree_line(content: &mut Vec<u8>, mode: Mode, name: &[u8], id: &[u8]) {
    let mode: &[u8] = match mode {
        Mode::Tree => b"40000 ",
        Mode::Blob(Kind::File) => b"100644 ",
        Mode::Blob(Kind::Executable) => b"100755 ",
        Mode::Blob(Kind::Symlink) => b"120000 ",
        Mode::Submodule => b"160000 ",
    };
    for part in [mode, name, b"\0", id] {
        content.extend_from_slice(part);
    }
}

/// Git's whitespace clean-up: no trailing spaces, no blank lines at the ends, and no two in a row.
pub fn strip_space(message: &[u8]) -> Vec<u8> {
    let trimmed = |line| <[u8]>::trim_end_with(line, |end| matches!(end, ' ' | '\t' | '\r'));
    let lines: Vec<_> = message.split_str("\n").map(trimmed).collect();
    let paragraphs = lines.split(|line| line.is_empty()).filter(|paragraph| !paragraph.is_empty());
    bstr::join("\n", paragraphs.map(|paragraph| [&paragraph.join(&b'\n')[..], b"\n"].concat()))
}

/// [`strip_space`], for text.
pub fn clean_message(message: &str) -> String {
    strip_space(message.as_bytes()).to_str_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_name_is_never_an_option_a_path_or_a_revision() {
        for name in ["", "-f", "HEAD", "@", "a..b", "../a", "a b", "a^", "a.lock", "a/", "a\0"] {
            assert!(BranchName::new(name).is_err(), "{name:?}");
        }
        assert_eq!(BranchName::of_ref("refs/heads/ws/zoë").unwrap().parents().next(), BranchName::new("ws").ok());
        assert_eq!(BranchName::of_ref("refs/tags/v1"), None);
    }

    #[test]
    fn a_folder_sorts_as_if_its_name_ended_in_a_slash() {
        assert!(tree_order((b"a", false), (b"a.b", false)).is_lt());
        assert!(tree_order((b"a", true), (b"a.b", false)).is_gt());
        assert!(tree_order((b"a", true), (b"a0", false)).is_lt());
    }

    #[test]
    fn a_message_loses_only_whitespace() {
        assert_eq!(clean_message("\n\n  subject \n\n\n# body\t\r\n\n"), "  subject\n\n# body\n");
        assert_eq!(clean_message(" \n\t"), "");
    }
}
