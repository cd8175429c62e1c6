//! The next manifest of a chain, and the packs that must be stored before it.

use std::{collections::HashSet, sync::Arc};

use bytes::BytesMut;
use jiff::Timestamp;
use tokio::task::block_in_place;

use super::{
    Lost, compaction,
    manifest::{self, Kept, Manifest, Placed},
    packing,
};
use crate::{
    call::{Call, log},
    error::{Code, Result, error},
    fault,
    snapshot::{
        Chain, Sessions,
        archive::{self, Ancestor, Digest, Folder, Inventory, Parts, SegmentFile},
        cache,
        privacy::Denied,
        store::{Form, NewVersion, PackName, Parent, Stored},
        waiting::heavy,
    },
};

#[derive(Clone, Copy)]
pub struct Drafting<'a> {
    pub chain: &'a Chain,
    pub folder: Folder<'a>,
    /// Any segments that may be worth copying.
    pub reusable: Option<&'a SegmentFile>,
    pub new: &'a NewVersion,
    /// What the new version is to replace.
    pub stored: Option<&'a Stored>,
    /// How many earlier versions to keep.
    pub history: usize,
}

pub struct Draft {
    pub manifest: Arc<Manifest>,
    pub parent: Parent,
    pub archive_size: u64,
    pub inventory: Arc<Inventory>,
    /// What its new packs are made of.
    segments: SegmentFile,
    /// The new packs are the manifest's last, from this one on.
    first_new: usize,
    first_unsent: usize,
}

impl Draft {
    pub fn new_packs(&self) -> Vec<PackName> {
        self.manifest.packs[self.first_new..].iter().map(|pack| pack.name).collect()
    }
}

impl Sessions {
    /// `None` if the chain has changed since the look, or has turned out to lack segments, which are then in `lost`.
    pub(in crate::snapshot) async fn draft(
        &self,
        call: &Call,
        drafting: &Drafting<'_>,
        lost: &mut Lost,
    ) -> Result<Option<Draft>> {
        let (Drafting { chain, folder, reusable, .. }, parent) = (*drafting, Parent::of(drafting.stored));
        let mut segments = block_in_place(|| SegmentFile::create(&self.settings.state_dir))?;
        let mut earlier = match self.predecessor(call, drafting, &mut segments).await {
            Ok(Some(earlier)) => earlier,
            Ok(None) => return Ok(None),
            // Nothing can be read from it, so nothing is lost with it.
            Err(error) if error.code == Code::SnapshotDamaged => Manifest::default(),
            Err(error) => return Err(error),
        };
        lost.add(parent, self.scrub(call, chain, &earlier, drafting.new.version()).await?);
        earlier.retain_segments(|key| !lost.has(parent, key));
        let stored: HashSet<_> = earlier.records().map(|record| record.key).collect();
        let is_stored = |key: &Digest| stored.contains(key);
        let parts = heavy(call, |call| archive::pack_parts(call, folder, is_stored, reusable, &mut segments)).await?;

        let mut manifest = successor(earlier, drafting, &parts, |key| is_stored(key) || segments.record(key).is_some());
        // The newest version's come first, so that they lie together in the new packs.
        let mut needed = HashSet::new();
        let order: Vec<_> = manifest.versions.iter().flat_map(Kept::own_keys).filter(|it| needed.insert(*it)).collect();
        manifest.retain_segments(|key| needed.contains(key));
        let unplaced = order.iter().filter_map(|key| segments.record(key)).map(|record| u64::from(record.size)).sum();
        let moved = compaction::segments_to_move(&manifest.packs, &parts.keys.into_iter().collect(), unplaced);
        let gone = self.download_segments(call, chain, &manifest, &moved, &mut segments).await?;
        if !gone.is_empty() {
            log!(call, "{} segments of {chain} are gone or damaged", gone.len());
            lost.add(parent, gone);
            return Ok(None);
        }
        manifest.retain_segments(|key| !moved.contains(key));
        let first_new = manifest.packs.len();
        manifest.packs.extend(packing::fill(parent, order.iter().filter_map(|key| segments.record(key))));
        let (archive_size, manifest) = (manifest.archive_size(), Arc::new(manifest));
        let inventory = Arc::new(parts.inventory);
        Ok(Some(Draft { manifest, parent, archive_size, inventory, segments, first_new, first_unsent: first_new }))
    }

    /// What is stored, as a manifest. A whole archive becomes one without packs, whose segments go `into` the file.
    /// `None` if the chain has changed.
    async fn predecessor(
        &self,
        call: &Call,
        drafting: &Drafting<'_>,
        into: &mut SegmentFile,
    ) -> Result<Option<Manifest>> {
        let Drafting { chain, stored, history, .. } = *drafting;
        let Some(stored) = stored.filter(|it| it.form == Form::Manifest || (it.is_versioned() && history > 0)) else {
            return Ok(Some(Manifest::default()));
        };
        let is_same = |found: &Stored| Parent::of(Some(found)) == Parent::of(Some(stored));
        if stored.form == Form::Manifest {
            let found = self.look_into(call, chain, Some(stored.clone())).await?.filter(|it| is_same(&it.stored));
            return Ok(found.and_then(|found| found.manifest).map(Arc::unwrap_or_clone));
        }
        let recent = cache::archives().get(&self.folder(&chain.session).path);
        let file = match recent.filter(|it| it.content_hash.is_some() && it.content_hash == stored.content_hash) {
            Some(recent) => recent.file,
            None => match self.download(call, chain).await? {
                Some((found, file)) if is_same(&found) => Arc::new(file),
                _ => return Ok(None),
            },
        };
        let (keys, framing) = heavy(call, |call| {
            archive::verify(call, &file, stored.content_hash.as_deref(), chain.session.as_str())?;
            archive::split(call, &file, chain.session.as_str(), into)
        })
        .await?;
        let Stored { version, turn_key, stored_at, raw_size, .. } = stored.clone();
        let kept = Kept { version, turn_key, stored_at, raw_size, framing, steps: manifest::steps(&keys, &[]) };
        let ancestors = block_in_place(|| archive::Index::read(&file)).unwrap_or_default().ancestors;
        Ok(Some(Manifest { ancestors, packs: Vec::new(), versions: vec![kept] }))
    }

    /// After a failure, this goes on where it was.
    pub(in crate::snapshot) async fn send_packs(
        &self,
        call: &Call,
        chain: &Chain,
        draft: &mut Draft,
        denied: Denied,
    ) -> Result<()> {
        let Draft { manifest, segments, first_unsent, .. } = draft;
        let unsent = &manifest.packs[*first_unsent..];
        let phase = call.phase("uploading", Some(unsent.iter().map(|pack| u64::from(pack.size)).sum()));
        // One buffer serves all packs. The allocator would keep a freed one for each thread that this task visits.
        let mut bytes = BytesMut::with_capacity(unsent.iter().map(|pack| pack.size as usize).max().unwrap_or(0));
        for pack in unsent {
            bytes.reserve(pack.size as usize);
            let append =
                |placed: &Placed| segments.read(&placed.record.key).map(|it| bytes.extend_from_slice(&it.bytes));
            block_in_place(|| pack.segments.iter().try_for_each(append))
                .ok_or_else(|| error!(Io, "Cannot read back the segments of {chain} that were just written"))?;
            fault::point("commit-uploading");
            call.check()?;
            self.backend.put_pack(call, chain, pack.name, bytes.split().freeze(), denied).await?;
            *first_unsent += 1;
            fault::point("commit-pack-stored");
            phase.advance(pack.size.into())?;
        }
        phase.finish();
        Ok(())
    }
}

/// Puts the new version in front of those that are kept. The packs are still `earlier`'s.
fn successor(earlier: Manifest, drafting: &Drafting, parts: &Parts, is_at_hand: impl Fn(&Digest) -> bool) -> Manifest {
    let Drafting { new, stored, history, .. } = *drafting;
    let newest = Kept {
        version: new.version(),
        turn_key: Some(new.turn_key.clone()),
        stored_at: Timestamp::now(),
        raw_size: parts.raw_size,
        framing: parts.framing,
        steps: manifest::steps(&parts.keys, &[]),
    };
    // A version that is written again, since its packs were lost, takes its own place.
    let replaced = earlier.versions.iter().take_while(|kept| kept.version >= newest.version).count();
    let previous_steps = manifest::steps(&earlier.keys_of(replaced), &parts.keys);
    let mut versions: Vec<_> = earlier.versions.into_iter().skip(replaced).take(history).collect();
    if let Some(previous) = versions.first_mut() {
        previous.steps = previous_steps;
    }
    // Each builds on the one before, so the first that lacks a segment ends the list.
    let whole = versions.into_iter().take_while(|kept| kept.own_keys().all(|key| is_at_hand(&key)));
    let mut ancestors = Vec::from_iter(stored.and_then(Stored::as_ancestor));
    ancestors.extend(earlier.ancestors);
    ancestors.retain(|Ancestor { version, .. }| *version < newest.version.get());
    ancestors.truncate(Ancestor::MOST);
    Manifest { ancestors, packs: earlier.packs, versions: [newest].into_iter().chain(whole).collect() }
}
