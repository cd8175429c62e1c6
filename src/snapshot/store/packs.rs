//! Packs: the immutable objects that hold the segments of a chain with a history.

use std::{collections::BTreeMap, fmt, ops::Range};

use async_trait::async_trait;
use bytes::Bytes;

use super::Stored;
use crate::{
    call::Call,
    error::Result,
    snapshot::{Chain, privacy::Denied, staging},
};

/// Ends the name of the folder that a chain's packs are in.
pub(super) const FOLDER_SUFFIX: &str = ".packs";

/// Stands for the snapshot that a write means to replace. Only while that one is stored can the write land.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Parent([u8; 8]);

impl Parent {
    /// A write may replace one snapshot without a version as well as another, or none.
    pub fn of(stored: Option<&Stored>) -> Self {
        let mut parent = Self::default();
        if let Some(Stored { version, content_hash, .. }) = stored.filter(|stored| stored.is_versioned()) {
            let name = format!("{version} {}", content_hash.as_deref().unwrap_or_default());
            blake3::Hasher::new().update(name.as_bytes()).finalize_xof().fill(&mut parent.0);
        }
        parent
    }
}

/// Never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PackName {
    pub parent: Parent,
    random: [u8; 16],
}

impl PackName {
    pub fn new(parent: Parent) -> Self {
        let mut random = [0; 16];
        blake3::Hasher::new().update(staging::unique_name().as_bytes()).finalize_xof().fill(&mut random);
        Self { parent, random }
    }

    /// `None` for whatever else may lie among packs.
    pub fn parse(text: &str) -> Option<Self> {
        let (parent, random) = text.split_once('-')?;
        let name =
            Self { parent: Parent(hex::FromHex::from_hex(parent).ok()?), random: hex::FromHex::from_hex(random).ok()? };
        (name.to_string() == text).then_some(name)
    }

    pub fn from_bytes(parent: [u8; 8], random: [u8; 16]) -> Self {
        Self { parent: Parent(parent), random }
    }

    pub fn to_bytes(self) -> Vec<u8> {
        [&self.parent.0[..], &self.random].concat()
    }
}

impl fmt::Display for PackName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", hex::encode(self.parent.0), hex::encode(self.random))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PackRead {
    pub name: PackName,
    /// Never empty.
    pub range: Range<u64>,
}

pub type PackSizes = BTreeMap<PackName, u64>;

/// Takes the number of a read, an offset in its pack, and the bytes from there on.
pub type Deliver<'a> = dyn Fn(usize, u64, &[u8]) -> Result<()> + Sync + 'a;

/// Each of these is harmless to repeat, and to give up half-way.
#[async_trait]
pub trait Packs {
    /// The pack is durable once this returns.
    async fn put_pack(&self, call: &Call, chain: &Chain, name: PackName, bytes: Bytes, denied: Denied) -> Result<()>;

    /// Delivers the ranges in any order, and in as few round trips as it can. What is not there is left out.
    async fn read_packs(&self, call: &Call, chain: &Chain, reads: &[PackRead], deliver: &Deliver<'_>) -> Result<()>;

    async fn list_packs(&self, call: &Call, chain: &Chain) -> Result<PackSizes>;

    /// A missing one is no error.
    async fn delete_packs(&self, call: &Call, chain: &Chain, names: &[PackName]) -> Result<()>;
}
