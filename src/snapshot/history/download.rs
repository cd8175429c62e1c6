//! Gets segments out of packs: few requests, little besides what is wanted, and every segment checked.

use std::{
    collections::HashSet,
    sync::{Mutex, PoisonError},
};

use tokio::task::block_in_place;

use super::manifest::{Manifest, Pack, Placed};
use crate::{
    call::Call,
    error::Result,
    fault,
    snapshot::{
        Chain, Sessions,
        archive::{Digest, SegmentFile},
        retry::{Attempts, Retry},
        store::PackRead,
    },
};

/// Up to this many requests, none fetches anything that is not wanted.
const USUAL_READS: usize = 16;

/// One request, and the wanted segments in it.
type Read = (PackRead, Vec<Placed>);

/// One read for each pack, split at the widest gaps while there are requests to spare.
fn plan(packs: &[Pack], is_wanted: impl Fn(&Digest) -> bool) -> Vec<Read> {
    let wanted_in = |pack: &Pack| pack.segments.iter().filter(|it| is_wanted(&it.record.key)).copied().collect();
    let mut wanted: Vec<(_, Vec<Placed>)> = packs.iter().map(|pack| (pack.name, wanted_in(pack))).collect();
    wanted.retain(|(_, segments)| !segments.is_empty());
    // With the segment after it, so that no two gaps are equal.
    let gap = |before: &Placed, after: &Placed| (after.range().start - before.range().end, after.record.key);
    let mut gaps: Vec<_> = wanted.iter().flat_map(|(_, it)| it.windows(2)).map(|it| gap(&it[0], &it[1])).collect();
    gaps.sort_unstable_by(|one, other| other.cmp(one));
    let spare = USUAL_READS.saturating_sub(wanted.len()).max(wanted.len() / 4);
    let widest_bridged = gaps.get(spare).copied().unwrap_or_default().max((0, [u8::MAX; 16]));

    let mut reads = Vec::new();
    for (name, segments) in wanted {
        for run in segments.chunk_by(|before, after| gap(before, after) <= widest_bridged) {
            let range = run[0].range().start..run[run.len() - 1].range().end;
            reads.push((PackRead { name, range }, run.to_vec()));
        }
    }
    reads
}

impl Sessions {
    /// Adds the `wanted` segments that `into` lacks. Gives those that are gone from the store, or damaged there.
    pub(in crate::snapshot) async fn download_segments(
        &self,
        call: &Call,
        chain: &Chain,
        manifest: &Manifest,
        wanted: &HashSet<Digest>,
        into: &mut SegmentFile,
    ) -> Result<HashSet<Digest>> {
        let mut attempts = Attempts::new(Retry::Outages);
        loop {
            let reads = plan(&manifest.packs, |key| wanted.contains(key) && into.record(key).is_none());
            let had = into.keys().count();
            match self.read_into(call, chain, reads, into).await {
                Ok(()) => return Ok(wanted.iter().filter(|key| into.record(key).is_none()).copied().collect()),
                Err(error) => {
                    // The request for the rest is another one, with a budget of its own.
                    if into.keys().count() > had {
                        attempts = Attempts::new(Retry::Outages);
                    }
                    attempts.after(call, error).await?;
                }
            }
        }
    }

    /// Keeps what has arrived even if the rest has not.
    async fn read_into(&self, call: &Call, chain: &Chain, reads: Vec<Read>, into: &mut SegmentFile) -> Result<()> {
        if reads.is_empty() {
            return Ok(());
        }
        let (reads, segments): (Vec<_>, Vec<_>) = reads.into_iter().unzip();
        let lengths = reads.iter().map(|read| read.range.end - read.range.start);
        let places: Vec<_> = lengths.clone().map(|length| into.reserve(length)).collect();
        let (downloading, file) = (call.phase("downloading", Some(lengths.sum())), Mutex::new(&mut *into));
        let deliver = |number: usize, offset: u64, bytes: &[u8]| {
            let Some(PackRead { range, .. }) = reads.get(number) else { return Ok(()) };
            let (start, end) = (offset.max(range.start), range.end.min(offset + bytes.len() as u64));
            if start >= end {
                return call.check();
            }
            let (place, bytes) = (places[number] + start - range.start, &bytes[(start - offset) as usize..]);
            let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
            block_in_place(|| file.write_at(place, &bytes[..(end - start) as usize]))?;
            fault::point("hydrate-downloading");
            downloading.advance(end - start)
        };
        let outcome = self.backend.read_packs(call, chain, &reads, &deliver).await.map(|()| downloading.finish());

        let sizes = segments.iter().flatten().map(|placed| u64::from(placed.record.size));
        let verifying = call.phase("verifying", Some(sizes.sum()));
        block_in_place(|| {
            for ((read, place), segments) in reads.iter().zip(places).zip(segments) {
                for placed in segments {
                    verifying.advance(placed.record.size.into())?;
                    into.adopt(place + placed.range().start - read.range.start, placed.record);
                }
            }
            outcome.map(|()| verifying.finish())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::{
        archive::Record,
        store::{PackName, Parent},
    };

    #[test]
    fn reads_are_exact_while_they_are_few_and_then_bridge_the_narrowest_gaps() {
        let placed = |number: u8| Placed { offset: number.into(), record: Record::new([number; 16], b"x") };
        let packs =
            [Pack { name: PackName::new(Parent::default()), size: 200, segments: (0..200).map(placed).collect() }];
        let ranges = |is_wanted: fn(u8) -> bool| {
            plan(&packs, |key| is_wanted(key[0])).into_iter().map(|(read, _)| read.range).collect::<Vec<_>>()
        };
        assert_eq!(ranges(|number| matches!(number, 3..=5 | 7)), [3..6, 7..8]);
        let scattered = ranges(|number| number % 2 == 0 && !(100..150).contains(&number));
        assert_eq!(scattered.len(), USUAL_READS);
        assert!(!scattered.iter().any(|range| range.contains(&125)));
    }
}
