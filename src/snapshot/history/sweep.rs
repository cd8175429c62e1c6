//! Deleting packs, which is safe beside any number of writers and readers.
//!
//! A pack is named after the snapshot that its writer means to replace. List the packs, and only then look at the chain:
//! one that is neither in the manifest nor named after it has been dropped, or belongs to a write that can no longer land.
//!
//! Only a delete makes an exception. It leaves the chain absent, as it may have been before, and some servers accept any
//! precondition on an absent object. So a write can land whose packs are being deleted, and both sides look again
//! afterwards: the writer stores its version anew, and the deleter deletes it.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicU64, Ordering},
};

use super::{Found, Manifest, manifest::Pack};
use crate::{
    call::{Call, log},
    error::{Code, Result},
    fault,
    snapshot::{
        Chain, History, Sessions,
        archive::Digest,
        retry::through_outages,
        store::{Form, PackName, PackRead, PackSizes, Parent, Stored},
    },
};

/// Segments that a manifest names, and that the store turned out not to have.
#[derive(Default)]
pub struct Lost(HashSet<(Parent, Digest)>);

impl Lost {
    pub(super) fn has(&self, manifest: Parent, key: &Digest) -> bool {
        self.0.contains(&(manifest, *key))
    }

    pub(super) fn add(&mut self, manifest: Parent, keys: impl IntoIterator<Item = Digest>) {
        self.0.extend(keys.into_iter().map(|key| (manifest, key)));
    }
}

impl Sessions {
    /// Whether a sweep is worth its cost. In a folder it costs next to nothing.
    pub(in crate::snapshot) fn may_have_packs(&self, stored: &Stored) -> bool {
        stored.form != Form::Archive || self.backend.folder().is_some()
    }

    pub(in crate::snapshot) async fn sweep(&self, call: &Call, chain: &Chain) -> Result<()> {
        let listed = self.backend.list_packs(call, chain).await?;
        self.delete_dead(call, chain, listed).await
    }

    /// Follows the swap of `manifest`. Sweeps, unless some of its packs are gone: then it adds to `lost`, and says so.
    pub(in crate::snapshot) async fn finds_losses(
        &self,
        call: &Call,
        chain: &Chain,
        (stored, manifest): (&Stored, &Manifest),
        lost: &mut Lost,
    ) -> Result<bool> {
        let mut listed = self.backend.list_packs(call, chain).await?;
        let is_suspect = |pack: &&Pack| listed.remove(&pack.name).is_none_or(|size| size < pack.size.into());
        let suspects: Vec<_> = manifest.packs.iter().filter(is_suspect).collect();
        let gone = self.without_last_byte(call, chain, suspects).await?;
        if gone.is_empty() {
            return self.delete_dead(call, chain, listed).await.map(|()| false);
        }
        lost.add(Parent::of(Some(stored)), gone.iter().flat_map(|pack| &pack.segments).map(|it| it.record.key));
        Ok(true)
    }

    /// A list may lag behind, and versions are given up for a lost pack. So a read has to confirm the loss.
    async fn without_last_byte<'a>(&self, call: &Call, chain: &Chain, packs: Vec<&'a Pack>) -> Result<Vec<&'a Pack>> {
        if packs.is_empty() {
            return Ok(packs);
        }
        let last_byte = |pack: &&Pack| PackRead { name: pack.name, range: u64::from(pack.size) - 1..pack.size.into() };
        let reads: Vec<_> = packs.iter().map(last_byte).collect();
        let ends: Vec<_> = packs.iter().map(|_| AtomicU64::new(0)).collect();
        let note = |number: usize, offset: u64, bytes: &[u8]| {
            if let Some(end) = ends.get(number).filter(|_| !bytes.is_empty()) {
                end.fetch_max(offset + bytes.len() as u64, Ordering::Relaxed);
            }
            Ok(())
        };
        self.backend.read_packs(call, chain, &reads, &note).await?;
        let if_short = |(pack, end): (&'a Pack, AtomicU64)| (end.into_inner() < pack.size.into()).then_some(pack);
        Ok(packs.into_iter().zip(ends).filter_map(if_short).collect())
    }

    /// `listed` must have been listed before this call.
    async fn delete_dead(&self, call: &Call, chain: &Chain, listed: PackSizes) -> Result<()> {
        if listed.is_empty() {
            return Ok(());
        }
        let stored = self.backend.head(call, chain).await?.stored;
        let found = self.look_into(call, chain, stored).await?;
        let (current, named) = (Parent::of(found.as_ref().map(|it| &it.stored)), named_packs(found));
        let dead: Vec<_> = listed.into_keys().filter(|name| name.parent != current && !named.contains(name)).collect();
        fault::point("commit-sweeping");
        if !dead.is_empty() {
            log!(call, "deleting {} packs that {chain} no longer needs", dead.len());
            self.backend.delete_packs(call, chain, &dead).await?;
        }
        Ok(())
    }

    /// A worker that stores whole archives may lack the right to see packs, and must still be able to delete.
    pub(in crate::snapshot) fn if_packs_are_visible<T: Default>(&self, listed: Result<T>) -> Result<T> {
        match listed {
            Err(error)
                if error.code == Code::StoreAccessDenied && !matches!(self.settings.history, History::Keep(_)) =>
            {
                Ok(T::default())
            }
            listed => listed,
        }
    }

    /// Follows the deletion of the chain's snapshot. False if one has landed since that names a pack which is now gone.
    pub(in crate::snapshot) async fn delete_all_packs(&self, call: &Call, chain: &Chain) -> Result<bool> {
        let listed = self.if_packs_are_visible(through_outages(call, || self.backend.list_packs(call, chain)).await)?;
        let listed: Vec<_> = listed.into_keys().collect();
        if listed.is_empty() {
            return Ok(true);
        }
        fault::point("delete-packs-listed");
        through_outages(call, || self.backend.delete_packs(call, chain, &listed)).await?;
        let named = named_packs(self.look_into(call, chain, self.probe(call, chain).await?).await?);
        Ok(!listed.iter().any(|name| named.contains(name)))
    }
}

fn named_packs(found: Option<Found>) -> HashSet<PackName> {
    found.and_then(|found| found.manifest).map(|manifest| manifest.pack_names()).unwrap_or_default()
}
