//! Which segments a commit moves into its own packs, so that a chain does not degrade however many turns it has.
//!
//! Each rule waits until its bound is passed, and then restores half of it. So most commits move nothing.

use std::collections::HashSet;

use super::manifest::{Pack, Placed};
use crate::snapshot::archive::Digest;

/// A pack that holds less than this of what a reader wants is not worth a request of its own.
const SMALL: u64 = 2 << 20;
/// How many such packs the newest version may need, and how many more the earlier ones.
const MOST_SMALL: usize = 12;
const MOST_SMALL_OF_EARLIER: usize = 32;
/// Gaps up to this much in all cost a reader less than a round trip does.
const HARMLESS_GAPS: u64 = 128 << 10;

/// `packs` list only what is still needed, and `unplaced` bytes of that are in no pack yet.
pub fn segments_to_move(packs: &[Pack], newest: &HashSet<Digest>, unplaced: u64) -> HashSet<Digest> {
    let mut plan = Plan { packs, moved: HashSet::new() };
    let (is_newest, any) = (|key: &Digest| newest.contains(key), |_: &Digest| true);
    let [newest_bytes, needed_bytes] = [plan.shares(is_newest), plan.shares(any)]
        .map(|shares| unplaced + shares.iter().map(Share::bytes).sum::<u64>());

    // A hydrate makes few requests,
    plan.merge_small(plan.shares(is_newest), MOST_SMALL);
    // and fetches little that it does not want.
    plan.limit_waste(plan.shares(is_newest), Share::span, newest_bytes / 5 + HARMLESS_GAPS);
    // The store holds few packs,
    let mut earlier = plan.shares(any);
    earlier.retain(|share| !share.segments.iter().any(|placed| is_newest(&placed.record.key)));
    plan.merge_small(earlier, MOST_SMALL_OF_EARLIER);
    // and little that nobody needs.
    plan.limit_waste(plan.shares(any), |share| share.pack_size, needed_bytes / 2);
    plan.moved
}

/// What one pack holds of something. Never nothing.
struct Share {
    pack_size: u64,
    segments: Vec<Placed>,
}

impl Share {
    fn bytes(&self) -> u64 {
        self.segments.iter().map(|placed| u64::from(placed.record.size)).sum()
    }

    /// What one request for all of it fetches.
    fn span(&self) -> u64 {
        self.segments[self.segments.len() - 1].range().end - self.segments[0].range().start
    }
}

struct Plan<'a> {
    packs: &'a [Pack],
    moved: HashSet<Digest>,
}

impl Plan<'_> {
    /// Of the segments that stay where they are so far.
    fn shares(&self, counts: impl Fn(&Digest) -> bool) -> Vec<Share> {
        let stays = |placed: &&Placed| counts(&placed.record.key) && !self.moved.contains(&placed.record.key);
        let share = |pack: &Pack| Share {
            pack_size: pack.size.into(),
            segments: pack.segments.iter().filter(stays).copied().collect(),
        };
        self.packs.iter().map(share).filter(|share| !share.segments.is_empty()).collect()
    }

    fn take(&mut self, share: &Share) {
        self.moved.extend(share.segments.iter().map(|placed| placed.record.key));
    }

    /// The smallest go first, so a byte moves only a few times before it rests in a large pack.
    fn merge_small(&mut self, mut shares: Vec<Share>, most: usize) {
        shares.retain(|share| share.bytes() < SMALL);
        if shares.len() > most {
            shares.sort_by_cached_key(Share::bytes);
            shares[..shares.len() - most / 2].iter().for_each(|share| self.take(share));
        }
    }

    /// Waste is what a share `costs` beyond its bytes. Those go first that free the most for each byte moved.
    fn limit_waste(&mut self, mut shares: Vec<Share>, costs: fn(&Share) -> u64, most: u64) {
        let mut waste: u64 = shares.iter().map(|share| costs(share) - share.bytes()).sum();
        if waste <= most {
            return;
        }
        shares.sort_by_cached_key(|share| (share.bytes() << 16) / costs(share));
        for share in &shares {
            if waste > most / 2 {
                waste -= costs(share) - share.bytes();
                self.take(share);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::{
        archive::Record,
        store::{PackName, Parent},
    };

    const KIB: u32 = 1 << 10;

    /// A number, an offset and a size.
    type Segment = (u8, u32, u32);

    /// Each pack has a size and segments. Gives the numbers that move, if those below 100 are the newest.
    fn moved(packs: &[(u32, Vec<Segment>)]) -> Vec<u8> {
        let placed = |&(number, offset, size): &Segment| Placed {
            offset,
            record: Record::new([number; 16], &vec![0; size as usize]),
        };
        let pack = |(size, segments): &(u32, Vec<_>)| Pack {
            name: PackName::new(Parent::default()),
            size: *size,
            segments: segments.iter().map(placed).collect(),
        };
        let newest = (0..100).map(|number| [number; 16]).collect();
        let keys = segments_to_move(&packs.iter().map(pack).collect::<Vec<_>>(), &newest, 0);
        (0..=u8::MAX).filter(|number| keys.contains(&[*number; 16])).collect()
    }

    #[test]
    fn too_many_small_packs_are_merged_from_the_smallest_up() {
        let full = |numbers: std::ops::RangeInclusive<u8>| {
            numbers.map(|number| (number.into(), vec![(number, 0, number.into())])).collect::<Vec<_>>()
        };
        assert!(moved(&[full(1..=12), full(101..=132)].concat()).is_empty());
        assert_eq!(moved(&full(1..=13)), Vec::from_iter(1..=7));
        assert_eq!(moved(&full(101..=133)), Vec::from_iter(101..=117));
    }

    #[test]
    fn the_newest_version_leaves_a_pack_in_which_it_has_wide_gaps() {
        let with_gap = |gap| (gap + 2 * KIB, vec![(1, 0, KIB), (101, KIB, gap), (2, KIB + gap, KIB)]);
        assert!(moved(&[with_gap(100 * KIB)]).is_empty());
        let dense = (1000 * KIB, vec![(102, 0, 1000 * KIB)]);
        assert_eq!(moved(&[with_gap(200 * KIB), dense]), [1, 2]);
    }

    #[test]
    fn the_emptiest_packs_are_given_up_once_a_third_of_all_bytes_is_dead() {
        let large = (1000, vec![(1, 0, 900)]);
        assert!(moved(&[large.clone(), (500, vec![(101, 0, 100)])]).is_empty());
        assert_eq!(moved(&[large, (600, vec![(101, 0, 100)])]), [101]);
    }
}
