//! An archive that is never written whole: a list of keys, and those of its segments that somebody lacks.

use std::{collections::HashSet, fs::File, io::Read, time::SystemTime};

use super::{
    Framing, Index, Inventory, SegmentFile,
    index::{self, Digest, Record},
    pieces::{self, Folder, Owners, Reading},
    segment::{Content, Segment},
    unpack::unreadable,
};
use crate::{call::Call, error::Result, fault, fs::special::ReaderAt};

/// How another program's archive is cut.
const SLICE: u64 = 1 << 20;

pub struct Parts {
    /// In the order of the stream.
    pub keys: Vec<Digest>,
    pub framing: Framing,
    /// The tar's length, if it is known.
    pub raw_size: Option<u64>,
    pub inventory: Inventory,
}

/// Compresses into `new` what is neither there nor `is_stored`.
pub fn pack_parts(
    call: &Call,
    folder: Folder,
    is_stored: impl Fn(&Digest) -> bool + Sync,
    reusable: Option<&SegmentFile>,
    new: &mut SegmentFile,
) -> Result<Parts> {
    let at_hand: HashSet<_> = new.keys().collect();
    let make = |content: &Content| {
        let key = content.key()?;
        let is_lacking = !is_stored(&key) && !at_hand.contains(&key);
        Ok((key, is_lacking.then(|| content.compressed(call, reusable)).transpose()?))
    };
    pieces::until_steady(call, |began| {
        let mut keys = Vec::new();
        let reading = Reading { phase: "packing", folder, owners: Owners::Nobody, began };
        let (raw_size, inventory) = pieces::read(call, reading, make, |(key, segment)| {
            keys.push(key);
            fault::point("commit-packing");
            segment.iter().try_for_each(|segment| new.add(segment))
        })?;
        Ok(Parts { keys, framing: Framing::Bare, raw_size: Some(raw_size), inventory })
    })
}

/// Makes those of the `wanted` segments whose content the folder holds. They are not compressed, which is quicker to
/// make and to unpack. What was added stays good after a failure.
pub fn take_from_folder(call: &Call, folder: Folder, wanted: &[Digest], into: &mut SegmentFile) -> Result<()> {
    let wanted: HashSet<_> = wanted.iter().collect();
    let make = |content: &Content| wanted.contains(&content.key()?).then(|| content.uncompressed()).transpose();
    let add = |segment: Option<Segment>| segment.iter().try_for_each(|segment| into.add(segment));
    let reading = Reading { phase: "comparing", folder, owners: Owners::Nobody, began: SystemTime::now() };
    pieces::read(call, reading, make, add).map(drop)
}

/// Takes a whole archive apart: into its own segments if it is one of ours, and otherwise into slices.
pub fn split(call: &Call, archive: &File, session: &str, into: &mut SegmentFile) -> Result<(Vec<Digest>, Framing)> {
    let mut keys = Vec::new();
    let mut add = |segment: Segment| {
        keys.push(segment.record.key);
        call.check().and_then(|()| into.add(&segment))
    };
    if let Some(index) = Index::read(archive).filter(Index::lists_every_segment) {
        for (offset, record) in index.located().filter(|(_, record)| record.size > 0) {
            let bytes = record.read(archive, offset).ok_or_else(|| unreadable(session, index::damaged(offset)))?;
            add(Segment { record, bytes })?;
        }
        return Ok((keys, Framing::Bare));
    }
    let mut reader = ReaderAt { file: archive, offset: 0 };
    loop {
        let mut bytes = Vec::new();
        if (&mut reader).take(SLICE).read_to_end(&mut bytes).map_err(|cause| unreadable(session, cause))? == 0 {
            return Ok((keys, Framing::Included));
        }
        let key = index::digest(blake3::Hasher::new_derive_key("agent-state 2026 slice of an archive").update(&bytes));
        add(Segment { record: Record::new(key, &bytes), bytes })?;
    }
}
