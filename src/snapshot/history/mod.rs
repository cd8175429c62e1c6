//! Chains that store only what changed, and keep earlier versions.
//!
//! A commit puts its new segments into immutable packs, and then swaps a [`Manifest`] in where an archive would be.
//! That swap is still the only commit point. A manifest names only its own packs and those that its predecessor named,
//! so a pack that it has dropped is never needed again, and no clock or store-wide sweep has to find it.
//!
//! | Module | Job |
//! | --- | --- |
//! | `manifest`, `format` | What a manifest says, and its bytes |
//! | `draft`, `compaction`, `packing` | The next manifest, which segments move into its packs, and into which |
//! | `download` | Segments from packs, in few requests |
//! | `scrub` | Finding damage in old packs, a little at a time |
//! | `sweep` | Deleting the packs that no manifest names or ever will |

mod compaction;
mod download;
mod draft;
#[cfg(test)]
mod exploration;
mod format;
mod manifest;
mod packing;
mod scrub;
mod sweep;

use std::{fs::File, sync::Arc};

pub(super) use draft::{Draft, Drafting};
pub use manifest::Manifest;
pub(super) use sweep::Lost;
use tokio::task::block_in_place;

use super::{
    Chain, Sessions, cache,
    store::{Form, Stored},
};
use crate::{call::Call, error::Result};

/// A chain's snapshot, with its manifest if it is one.
pub(super) struct Found {
    pub stored: Stored,
    pub manifest: Option<Arc<Manifest>>,
}

impl Sessions {
    /// Adds the manifest to what a look has found. If another has taken its place since, the answer is about that one.
    pub(super) async fn look_into(&self, call: &Call, chain: &Chain, stored: Option<Stored>) -> Result<Option<Found>> {
        let Some(stored) = stored else { return Ok(None) };
        let known = cache::manifests().get(&self.folder(&chain.session).path);
        let manifest = known.filter(|(hash, _)| stored.content_hash.as_ref() == Some(hash)).map(|(_, it)| it);
        if stored.form != Form::Manifest || manifest.is_some() {
            return Ok(Some(Found { stored, manifest }));
        }
        let Some((stored, file)) = self.download(call, chain).await? else { return Ok(None) };
        self.open(chain, stored, &file).map(Some)
    }

    /// Reads a download, if it is a manifest.
    pub(super) fn open(&self, chain: &Chain, stored: Stored, file: &File) -> Result<Found> {
        let manifest = block_in_place(|| Manifest::read(chain, &stored, file))?.map(Arc::new);
        manifest.iter().for_each(|manifest| self.remember_manifest(chain, &stored, manifest));
        Ok(Found { stored, manifest })
    }

    pub(super) fn remember_manifest(&self, chain: &Chain, stored: &Stored, manifest: &Arc<Manifest>) {
        if let Some(hash) = stored.content_hash.clone() {
            cache::manifests().put(&self.folder(&chain.session).path, (hash, manifest.clone()), stored.size);
        }
    }
}
