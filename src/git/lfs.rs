//! Git LFS keeps a file's content beside the objects, and only a pointer to it in the blob.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashSet},
    path::PathBuf,
};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::{Id, PackContent, Repository};
use crate::{
    error::Result,
    fs::{RepoPath, RepoPathBuf},
};

const MOST_POINTER_BYTES: usize = 1024;

/// The SHA-256 of a content.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Oid(String);

impl TryFrom<String> for Oid {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_oid = text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        is_oid.then_some(Self(text)).ok_or("not a SHA-256")
    }
}

/// The size of the content that a blob points to. `None` if it is no pointer.
pub fn size_of(blob: &[u8]) -> Option<u64> {
    Oid::of_pointer(blob)?;
    blob.lines().find_map(|line| line.strip_prefix(b"size "))?.to_str().ok()?.parse().ok()
}

impl Oid {
    /// `None` if the blob is no pointer.
    pub fn of_pointer(blob: &[u8]) -> Option<Self> {
        let is_pointer = blob.len() < MOST_POINTER_BYTES && blob.starts_with(b"version ");
        let named = is_pointer.then(|| blob.lines().find_map(|line| line.strip_prefix(b"oid sha256:")))??;
        named.to_str().ok()?.to_owned().try_into().ok()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Where the content lies, below [`Repository::lfs_objects`].
    pub fn path(&self) -> RepoPathBuf {
        RepoPath::from_checked(format!("{}/{}/{}", &self.0[..2], &self.0[2..4], self.0).as_bytes()).to_owned()
    }
}

impl Repository {
    /// The folder in which this clone stores the contents.
    pub fn lfs_objects(&self) -> Result<PathBuf> {
        Ok(self.layout.common_dir.join(self.config()?.get("lfs.storage").unwrap_or("lfs")).join("objects"))
    }

    /// The contents that the pointers among these objects name, as far as this clone has them.
    pub fn lfs_contents(&self, among: PackContent<'_>) -> Result<Vec<Oid>> {
        let objects = self.lfs_objects()?;
        if !objects.exists() {
            return Ok(Vec::new());
        }
        let named = RefCell::new(BTreeSet::new());
        self.each_blob(&blobs_of(self, among)?, &|_, blob| {
            named.borrow_mut().extend(Oid::of_pointer(blob));
            Ok(())
        })?;
        Ok(named.take().into_iter().filter(|oid| oid.path().under(&objects).is_file()).collect())
    }
}

/// Of a merge, only those that none of its parents has.
fn blobs_of(tree: &Repository, PackContent { tips, beyond, blobs }: PackContent<'_>) -> Result<Vec<Id>> {
    let mut all = blobs.to_vec();
    for tip in tips {
        for commit in tree.commits(*tip, beyond)? {
            let added_since = |parent| -> Result<HashSet<_>> {
                let entries = tree.changes(parent, commit.id)?.into_iter().filter_map(|change| change.new);
                Ok(entries.filter(|entry| entry.mode.is_regular_file()).map(|entry| entry.id).collect())
            };
            let mut added = added_since(commit.parents.first().copied())?;
            for parent in commit.parents.iter().skip(1) {
                added = &added & &added_since(Some(*parent))?;
            }
            all.extend(added);
        }
    }
    Ok(all)
}
