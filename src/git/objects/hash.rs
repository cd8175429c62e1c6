//! The id of an object, from its content.
//!
//! [`ObjectHasher`] is for comparing. What goes into a repository also passes git's check for a forged SHA-1
//! collision, which costs about a fifth more.

pub use gix_hash::Kind as HashKind;
use gix_object::encode::loose_header;
use sha1::{Digest, Sha1};
use sha2::Sha256;

use crate::{
    call::Call,
    error::{Result, error},
    fs::body::Body,
    git::model::{Id, ObjectKind},
};

/// Takes an object's content in pieces.
pub struct ObjectHasher(Algorithm);

enum Algorithm {
    Sha1(Sha1),
    Sha256(Sha256),
}

impl ObjectHasher {
    /// `size` is the length of all the pieces together.
    pub fn new(hash_kind: HashKind, kind: ObjectKind, size: u64) -> Self {
        let header = loose_header(kind, size);
        Self(match hash_kind {
            HashKind::Sha256 => Algorithm::Sha256(Sha256::new_with_prefix(header)),
            _ => Algorithm::Sha1(Sha1::new_with_prefix(header)),
        })
    }

    pub fn update(&mut self, piece: &[u8]) {
        match &mut self.0 {
            Algorithm::Sha1(hasher) => hasher.update(piece),
            Algorithm::Sha256(hasher) => hasher.update(piece),
        }
    }

    pub fn finish(self) -> Id {
        match self.0 {
            Algorithm::Sha1(hasher) => Id::Sha1(hasher.finalize().into()),
            Algorithm::Sha256(hasher) => Id::Sha256(hasher.finalize().into()),
        }
    }
}

/// As [`ObjectHasher`], with git's check for a collision.
pub(super) struct CheckedHasher(gix_hash::Hasher);

impl CheckedHasher {
    pub fn new(hash_kind: HashKind, kind: ObjectKind, size: u64) -> Self {
        let mut hasher = gix_hash::hasher(hash_kind);
        hasher.update(&loose_header(kind, size));
        Self(hasher)
    }

    pub fn update(&mut self, piece: &[u8]) {
        self.0.update(piece);
    }

    pub fn finish(self) -> Result<Id> {
        self.0.try_finalize().map_err(|cause| error!(GitFailed, "Cannot store an object").caused_by(cause))
    }
}

/// The hash with which a file of git's ends, such as the index.
pub fn checksum_of(hash_kind: HashKind, bytes: &[u8]) -> Id {
    match hash_kind {
        HashKind::Sha256 => Id::Sha256(Sha256::digest(bytes).into()),
        _ => Id::Sha1(Sha1::digest(bytes).into()),
    }
}

/// The id of a content that is in memory.
pub fn id_of(hash_kind: HashKind, kind: ObjectKind, content: &[u8]) -> Id {
    let mut hasher = ObjectHasher::new(hash_kind, kind, content.len() as u64);
    hasher.update(content);
    hasher.finish()
}

/// The id of a file's content, which is read in pieces.
pub fn id_of_body(call: &Call, hash_kind: HashKind, kind: ObjectKind, body: &Body<'_>) -> Result<Id> {
    let mut hasher = ObjectHasher::new(hash_kind, kind, body.size);
    body.read(call, &mut |piece| {
        hasher.update(piece);
        Ok(())
    })?;
    Ok(hasher.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blob_has_the_id_that_git_gives_it_under_either_hash() {
        let id = |hash_kind| id_of(hash_kind, ObjectKind::Blob, b"hello\n").to_string();
        assert_eq!(id(HashKind::Sha1), "ce013625030ba8dba906f756967f9e9ca394464a");
        assert_eq!(id(HashKind::Sha256), "2cf8d83d9ee29543b34a87727421fdecb7e3f3a183d337639025de576db9ebb4");
    }
}
