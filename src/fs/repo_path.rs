//! A path below the top of a working tree or a workspace, as git spells it: bytes, with forward slashes.
//!
//! It is checked once, where it comes in. No part of it is empty, `.` or `..`, or holds a NUL, so it cannot lead out
//! of its top except through a link. The top itself is the empty path.

use std::{
    borrow::Borrow,
    fmt,
    ops::Deref,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use ref_cast::{RefCastCustom, ref_cast_custom};
use serde::{Deserialize, Serialize};

use super::platform;
use crate::error::{Error, Result, fail};

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash, RefCastCustom)]
#[repr(transparent)]
pub struct RepoPath([u8]);

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct RepoPathBuf(Vec<u8>);

impl RepoPath {
    pub const TOP: &Self = Self::from_checked(b"");

    pub fn new(bytes: &[u8]) -> Result<&Self> {
        let is_name = |name: &[u8]| !matches!(name, b"" | b"." | b"..");
        if !bytes.is_empty() && (bytes.contains(&0) || !bytes.split(|byte| *byte == b'/').all(is_name)) {
            fail!(UnsafePath, "The path {:?} has a part that is empty or leads out of its folder", bytes.as_bstr());
        }
        Ok(Self::from_checked(bytes))
    }

    /// Whether [`new`](Self::new) accepts each of `paths`, which all lie in `text`. An index has too many to take each apart.
    pub fn are_valid<'a>(text: &[u8], mut paths: impl Iterator<Item = &'a [u8]>) -> bool {
        let is_odd_inside = ["//", "/./", "/../"].iter().any(|odd| text.contains_str(odd));
        let is_plain_end = |end: Option<&u8>| !matches!(end, Some(b'.' | b'/'));
        let has_nul = text.contains(&0);
        paths.all(|path| {
            let is_plain = !is_odd_inside && is_plain_end(path.first()) && is_plain_end(path.last());
            is_plain && !(has_nul && memchr::memchr(0, path).is_some()) || Self::new(path).is_ok()
        })
    }

    /// For a literal, and for bytes that have been through [`new`](Self::new) before.
    #[ref_cast_custom]
    pub const fn from_checked(bytes: &[u8]) -> &Self;

    /// Where `path` lies in `top`, by their text alone. `None` if it lies outside.
    pub fn within(top: &Path, path: &Path) -> Option<RepoPathBuf> {
        Self::new(&platform::to_bytes(path.strip_prefix(top).ok()?)).ok().map(Self::to_owned)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn is_top(&self) -> bool {
        self.0.is_empty()
    }

    /// Its place on disk.
    pub fn under(&self, top: &Path) -> PathBuf {
        top.join(platform::from_bytes(&self.0))
    }

    /// The folders above it, outermost first and without the top: `a`, then `a/b`, for `a/b/c`.
    pub fn parents(&self) -> impl DoubleEndedIterator<Item = &Self> {
        memchr::memchr_iter(b'/', &self.0).map(|end| Self::from_checked(&self.0[..end]))
    }

    /// [`parents`](Self::parents), then the path itself.
    pub fn parents_and_self(&self) -> impl DoubleEndedIterator<Item = &Self> {
        self.parents().chain([self])
    }

    pub fn parent(&self) -> &Self {
        self.parents().next_back().unwrap_or(Self::TOP)
    }

    /// Its last part.
    pub fn name(&self) -> &Self {
        memchr::memrchr(b'/', &self.0).map_or(self, |slash| Self::from_checked(&self.0[slash + 1..]))
    }

    pub fn join(&self, below: &Self) -> RepoPathBuf {
        let slash: &[u8] = if self.is_top() || below.is_top() { b"" } else { b"/" };
        RepoPathBuf([&self.0, slash, &below.0].concat())
    }

    /// The same path, seen from `folder`. `None` unless it is `folder` or lies below it.
    pub fn relative_to(&self, folder: &Self) -> Option<&Self> {
        match self.0.strip_prefix(&folder.0)? {
            rest if folder.is_top() || rest.is_empty() => Some(Self::from_checked(rest)),
            rest => rest.strip_prefix(b"/").map(Self::from_checked),
        }
    }

    pub fn is_within(&self, folder: &Self) -> bool {
        self.relative_to(folder).is_some()
    }

    /// Whether it is, holds or lies in one of `others`.
    pub fn overlaps(&self, others: &[RepoPathBuf]) -> bool {
        others.iter().any(|other| other.is_within(self) || self.is_within(other))
    }
}

impl Deref for RepoPath {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Deref for RepoPathBuf {
    type Target = RepoPath;

    fn deref(&self) -> &RepoPath {
        RepoPath::from_checked(&self.0)
    }
}

impl Borrow<RepoPath> for RepoPathBuf {
    fn borrow(&self) -> &RepoPath {
        self
    }
}

impl ToOwned for RepoPath {
    type Owned = RepoPathBuf;

    fn to_owned(&self) -> RepoPathBuf {
        RepoPathBuf(self.0.to_vec())
    }
}

/// In JSON a path is a string, or an array of bytes if it is not UTF-8.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<RepoPathBuf> for Stored {
    fn from(path: RepoPathBuf) -> Self {
        String::from_utf8(path.0).map_or_else(|invalid| Self::Bytes(invalid.into_bytes()), Self::Text)
    }
}

impl TryFrom<Stored> for RepoPathBuf {
    type Error = Error;

    fn try_from(stored: Stored) -> Result<Self> {
        let bytes = match &stored {
            Stored::Text(text) => text.as_bytes(),
            Stored::Bytes(bytes) => bytes,
        };
        RepoPath::new(bytes).map(RepoPath::to_owned)
    }
}

macro_rules! as_bytes_and_text {
    ($($path:ty),*) => {$(
        impl AsRef<[u8]> for $path {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }

        impl fmt::Display for $path {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self.0.as_bstr(), formatter)
            }
        }

        impl fmt::Debug for $path {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self.0.as_bstr(), formatter)
            }
        }
    )*};
}
as_bytes_and_text!(RepoPath, RepoPathBuf);

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> &RepoPath {
        RepoPath::new(text.as_bytes()).unwrap()
    }

    #[test]
    fn no_path_leads_out_of_its_top() {
        for text in ["..", "a/../b", "/a", "a/", "a//b", "./a", "a\0b"] {
            assert!(RepoPath::new(text.as_bytes()).is_err(), "{text:?}");
            assert!(!RepoPath::are_valid(text.as_bytes(), [text.as_bytes()].into_iter()), "{text:?}");
        }
        assert!(RepoPath::are_valid(b".a/b.c/d", [&b".a/b."[..], b"c/d"].into_iter()));
        assert_eq!(path("..a/b..").parents().collect::<Vec<_>>(), [path("..a")]);
    }

    #[test]
    fn a_folder_holds_whole_names_only() {
        assert_eq!(path("a/b/c").relative_to(path("a")), Some(path("b/c")));
        assert_eq!(path("a").relative_to(path("a")), Some(RepoPath::TOP));
        assert_eq!(path("a").relative_to(RepoPath::TOP), Some(path("a")));
        assert!(!path("ab/c").is_within(path("a")));
        assert_eq!(&*RepoPath::TOP.join(path("a")).join(path("b")), path("a/b"));
    }
}
