//! A commit builds on old packs without reading them, so one with altered bytes would stay unnoticed until a hydrate.
//!
//! So every few commits read a share of the packs. The draft then stores again whatever it finds damaged.

use std::collections::HashSet;

use tokio::task::block_in_place;

use super::manifest::{Manifest, Pack, Placed};
use crate::{
    call::{Call, log},
    error::Result,
    snapshot::{
        Chain, Sessions, Version,
        archive::{Digest, SegmentFile},
    },
};

const COMMITS_APART: u64 = 4;
/// About how much is read at a time.
const SHARE_BYTES: u64 = 2 << 20;
const FEWEST_SHARES: u64 = 4;

/// The share of a segment follows from its place alone, so that any worker can go on where another has stopped.
fn share_of(pack: &Pack, placed: &Placed, shares: u64) -> u64 {
    let random = pack.name.to_bytes().last_chunk().copied().map_or(0, u32::from_le_bytes);
    (u64::from(random) + u64::from(placed.offset) / SHARE_BYTES) % shares
}

impl Sessions {
    /// The segments that are gone or damaged, among those that the commit of `version` has to check.
    pub(super) async fn scrub(
        &self,
        call: &Call,
        chain: &Chain,
        manifest: &Manifest,
        version: Version,
    ) -> Result<HashSet<Digest>> {
        if !version.get().is_multiple_of(COMMITS_APART) {
            return Ok(HashSet::new());
        }
        let bytes: u64 = manifest.records().map(|record| u64::from(record.size)).sum();
        let shares = bytes.div_ceil(SHARE_BYTES).max(FEWEST_SHARES);
        let due = version.get() / COMMITS_APART % shares;
        let all = manifest.packs.iter().flat_map(|pack| pack.segments.iter().map(move |placed| (pack, placed)));
        let keys: HashSet<_> =
            all.filter(|(pack, placed)| share_of(pack, placed, shares) == due).map(|(_, it)| it.record.key).collect();
        if keys.is_empty() {
            return Ok(keys);
        }
        let mut segments = block_in_place(|| SegmentFile::create(&self.settings.state_dir))?;
        let damaged = self.download_segments(call, chain, manifest, &keys, &mut segments).await?;
        if !damaged.is_empty() {
            log!(call, "{} segments of {chain} are gone or damaged", damaged.len());
        }
        Ok(damaged)
    }
}
