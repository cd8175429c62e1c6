//! Which of a commit's packs each segment goes into.

use super::manifest::{Pack, Placed};
use crate::snapshot::{
    archive::Record,
    store::{PackName, Parent},
};

/// A pack is held in memory on its way, and is moved whole when it has become too empty.
const LARGEST_PACK: u32 = 4 << 20;
/// Longer segments are mostly the settled part of a growing file. A database's pages and a file's end make shorter ones.
const LONGEST_VOLATILE: u32 = 80 << 10;
/// Less than this is cheaper to move later than to send in a request of its own.
const WORTH_A_PACK: u64 = 512 << 10;

/// Segments that will last are kept apart from those that will soon be dead, so that no compaction has to move them.
pub fn fill(parent: Parent, records: impl Iterator<Item = Record>) -> Vec<Pack> {
    let records: Vec<_> = records.collect();
    let (lasting, volatile): (Vec<Record>, Vec<_>) = records.iter().partition(|it| it.size > LONGEST_VOLATILE);
    if lasting.iter().map(|record| u64::from(record.size)).sum::<u64>() < WORTH_A_PACK {
        return in_order(parent, records);
    }
    [lasting, volatile].into_iter().flat_map(|records| in_order(parent, records)).collect()
}

fn in_order(parent: Parent, records: Vec<Record>) -> Vec<Pack> {
    let mut packs: Vec<Pack> = Vec::new();
    for record in records {
        let placed = |offset| Placed { offset, record };
        match packs.last_mut().filter(|pack| pack.size + record.size <= LARGEST_PACK) {
            Some(pack) => {
                pack.segments.push(placed(pack.size));
                pack.size += record.size;
            }
            None => packs.push(Pack { name: PackName::new(parent), size: record.size, segments: vec![placed(0)] }),
        }
    }
    packs
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sizes are in KiB.
    fn filled(sizes: &[usize]) -> Vec<Vec<u32>> {
        let records = sizes.iter().map(|size| Record::new([0; 16], &vec![0; size << 10]));
        let sizes = |pack: Pack| pack.segments.iter().map(|placed| placed.record.size >> 10).collect();
        fill(Parent::default(), records).into_iter().map(sizes).collect()
    }

    #[test]
    fn a_turn_makes_one_pack_and_long_segments_get_their_own_once_they_are_many() {
        assert_eq!(filled(&[1, 400, 64]), [[1, 400, 64]]);
        assert_eq!(filled(&[1, 400, 64, 400]), [[400, 400], [1, 64]]);
        assert_eq!(filled(&[2048, 2048, 100]), [vec![2048, 2048], vec![100]]);
    }
}
