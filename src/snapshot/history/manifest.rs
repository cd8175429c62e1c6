//! A chain's kept versions, and where their segments are.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use jiff::Timestamp;

use crate::snapshot::{
    TurnKey, Version,
    archive::{Ancestor, Digest, Framing, Record},
    store::PackName,
};

/// Every segment of its versions is in exactly one of its packs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    pub(in crate::snapshot) ancestors: Vec<Ancestor>,
    pub(in crate::snapshot) packs: Vec<Pack>,
    /// Newest first.
    pub(in crate::snapshot) versions: Vec<Kept>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pack {
    pub name: PackName,
    pub size: u32,
    /// Those that are still needed, in the order of their offsets.
    pub segments: Vec<Placed>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placed {
    pub offset: u32,
    pub record: Record,
}

impl Placed {
    pub fn range(&self) -> Range<u64> {
        self.offset.into()..u64::from(self.offset) + u64::from(self.record.size)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Kept {
    pub version: Version,
    pub turn_key: Option<TurnKey>,
    pub stored_at: Timestamp,
    pub raw_size: Option<u64>,
    pub framing: Framing,
    /// Its segments, told by how they differ from the next newer version's. So dropping the oldest changes no other.
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Segment(Digest),
    /// These places in the list of the next newer version.
    Copy(Range<u32>),
}

impl Kept {
    /// The segments that the next newer version lacks.
    pub fn own_keys(&self) -> impl Iterator<Item = Digest> {
        self.steps.iter().filter_map(|step| if let Step::Segment(key) = step { Some(*key) } else { None })
    }
}

/// The steps that make `keys` from `newer`.
pub fn steps(keys: &[Digest], newer: &[Digest]) -> Vec<Step> {
    let places: HashMap<_, _> = newer.iter().enumerate().rev().map(|(place, key)| (key, place as u32)).collect();
    let mut steps = Vec::new();
    for key in keys {
        match (steps.last_mut(), places.get(key)) {
            (Some(Step::Copy(run)), _) if newer.get(run.end as usize) == Some(key) => run.end += 1,
            (_, Some(&place)) => steps.push(Step::Copy(place..place + 1)),
            (_, None) => steps.push(Step::Segment(*key)),
        }
    }
    steps
}

impl Manifest {
    /// The segments of `versions[place]`, in the order of its stream.
    pub fn keys_of(&self, place: usize) -> Vec<Digest> {
        self.versions.iter().take(place + 1).fold(Vec::new(), |newer, kept| {
            let mut keys = Vec::with_capacity(newer.len());
            for step in &kept.steps {
                match step {
                    Step::Segment(key) => keys.push(*key),
                    Step::Copy(run) => keys.extend_from_slice(&newer[run.start as usize..run.end as usize]),
                }
            }
            keys
        })
    }

    pub(in crate::snapshot) fn records(&self) -> impl Iterator<Item = Record> {
        self.packs.iter().flat_map(|pack| &pack.segments).map(|placed| placed.record)
    }

    pub(super) fn pack_names(&self) -> HashSet<PackName> {
        self.packs.iter().map(|pack| pack.name).collect()
    }

    /// Forgets the other segments, and the packs that then hold none.
    pub(super) fn retain_segments(&mut self, is_wanted: impl Fn(&Digest) -> bool) {
        self.packs.iter_mut().for_each(|pack| pack.segments.retain(|placed| is_wanted(&placed.record.key)));
        self.packs.retain(|pack| !pack.segments.is_empty());
    }

    /// The length of the archive that the newest version would make.
    pub(super) fn archive_size(&self) -> u64 {
        let sizes: HashMap<_, _> = self.records().map(|record| (record.key, u64::from(record.size))).collect();
        let framing = self.versions.first().map_or(0, |newest| newest.framing.size());
        framing + self.keys_of(0).iter().filter_map(|key| sizes.get(key)).sum::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_told_by_the_runs_that_it_shares_with_a_newer_one() {
        let keys = |text: &str| text.bytes().map(|letter| [letter; 16]).collect::<Vec<_>>();
        let expected = [Step::Copy(0..2), Step::Segment([b'x'; 16]), Step::Copy(3..6), Step::Copy(0..1)];
        assert_eq!(steps(&keys("abxdaaa"), &keys("abcdaa")), expected);
    }
}
