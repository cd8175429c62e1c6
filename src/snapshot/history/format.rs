//! A manifest's bytes, which `docs/internals/formats.md` describes. They are not trusted.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::Read,
    ops::Range,
};

use bytes::{Buf, BufMut};
use jiff::Timestamp;
use sha2::{Digest as _, Sha256};

use super::manifest::{Kept, Manifest, Pack, Placed, Step};
use crate::{
    error::{Error, Result, error, fail},
    fs::special::ReaderAt,
    snapshot::{
        Chain, TurnKey, Version,
        archive::{Ancestor, Digest, Framing, Packed, Record, take},
        staging::unique_name,
        store::{Form, PackName, Stored},
    },
};

/// Neither brotli nor gzip can start with this byte, so a reader that expects an archive fails at once.
const MAGIC: &[u8] = b"\x91agsthis";
const FORMAT: u8 = 1;
const MOST_BYTES: u64 = 128 << 20;
/// In one version. It bounds what a few forged steps can make us allocate.
const MOST_SEGMENTS: u64 = 1 << 22;
/// Marks a step that names one segment.
const IS_SEGMENT: u32 = 1 << 31;
const UNKNOWN_SIZE: u64 = u64::MAX;

impl Manifest {
    /// Whether the file at `path` begins as a manifest does.
    pub(in crate::snapshot) fn is_at(path: &std::path::Path) -> bool {
        let mut start = [0; MAGIC.len()];
        File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == MAGIC
    }

    /// `None` for an archive. The bytes decide, as they do between codecs.
    pub(super) fn read(chain: &Chain, stored: &Stored, file: &File) -> Result<Option<Self>> {
        let read = |most| {
            let mut bytes = Vec::new();
            let outcome = ReaderAt { file, offset: 0 }.take(most).read_to_end(&mut bytes);
            let failed = |cause: std::io::Error| {
                Error::new(cause.kind().into(), format!("Cannot read the snapshot of {chain}")).caused_by(cause)
            };
            outcome.map(|_| bytes).map_err(failed)
        };
        if stored.form != Form::Manifest && read(MAGIC.len() as u64)? != MAGIC {
            return Ok(None);
        }
        let (bytes, session) = (read(MOST_BYTES)?, &chain.session);
        let damaged =
            |flaw| error!(SnapshotDamaged, "Snapshot integrity check failed for {session}: its manifest {flaw}");
        if stored.content_hash.as_ref().is_some_and(|hash| !hash.eq_ignore_ascii_case(&sha256(&bytes))) {
            return Err(damaged("does not have the recorded sha256"));
        }
        if let Some([format, ..]) = bytes.strip_prefix(MAGIC).filter(|rest| !rest.starts_with(&[FORMAT])) {
            fail!(
                UnsupportedFormat,
                "The manifest of {chain} has format {format}, and this release knows only {FORMAT}"
            );
        }
        let manifest = Self::parse(&bytes).filter(|manifest| manifest.versions[0].version == stored.version);
        manifest.map(Some).ok_or_else(|| damaged("is malformed"))
    }

    /// The bytes and their description. Fails rather than give what could not be read back.
    pub(in crate::snapshot) fn pack(&self, chain: &Chain) -> Result<(Vec<u8>, Packed)> {
        let (bytes, note_at) = self.to_bytes();
        if bytes.len() as u64 > MOST_BYTES || Self::parse(&bytes).is_none() {
            let limits = format!("{} MiB or {MOST_SEGMENTS} segments", MOST_BYTES >> 20);
            return Err(error!(LimitExceeded, "The manifest of {chain} passes the limit of {limits}")
                .advising("Keep fewer versions, or use shorter turn keys"));
        }
        let raw_size = self.versions[0].raw_size.unwrap_or_default();
        let packed = Packed { content_hash: sha256(&bytes), size: bytes.len() as u64, raw_size, note_at };
        Ok((bytes, packed))
    }

    /// Also says where the newest version's turn key is.
    pub fn to_bytes(&self) -> (Vec<u8>, Range<u64>) {
        // As in an archive, the nonce makes every manifest unlike any other.
        let mut bytes = [MAGIC, &[FORMAT], unique_name().as_bytes()].concat();
        Ancestor::put_list(&self.ancestors, &mut bytes);
        put_list(&mut bytes, &self.packs, |bytes, pack| {
            bytes.put_slice(&pack.name.to_bytes());
            bytes.put_u32_le(pack.size);
            put_list(bytes, &pack.segments, |bytes, placed| {
                bytes.put_u32_le(placed.offset);
                placed.record.put(bytes);
            });
        });
        let numbers: HashMap<_, _> = self.records().map(|record| record.key).zip(0..).collect();
        let mut turn_key_at = None;
        put_list(&mut bytes, &self.versions, |bytes, kept| {
            bytes.put_u64_le(kept.version.get());
            bytes.put_i64_le(kept.stored_at.as_millisecond());
            bytes.put_u64_le(kept.raw_size.unwrap_or(UNKNOWN_SIZE));
            bytes.put_u8((kept.framing == Framing::Included).into());
            let turn_key = kept.turn_key.as_ref().map_or("", TurnKey::json);
            bytes.put_u32_le(turn_key.len() as u32);
            turn_key_at.get_or_insert(bytes.len() as u64..(bytes.len() + turn_key.len()) as u64);
            bytes.put_slice(turn_key.as_bytes());
            put_list(bytes, &kept.steps, |bytes, step| match step {
                Step::Segment(key) => bytes.put_u32_le(IS_SEGMENT | numbers.get(key).unwrap_or(&u32::MAX)),
                Step::Copy(run) => [run.start, run.end].into_iter().for_each(|place| bytes.put_u32_le(place)),
            });
        });
        (bytes, turn_key_at.unwrap_or_default())
    }

    /// What this gives has a version, and every one of its steps leads somewhere.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = &mut bytes.strip_prefix(MAGIC)?.strip_prefix(&[FORMAT])?;
        let _nonce: [u8; 32] = take(bytes)?;
        let ancestors = Ancestor::take_list(bytes)?;
        let mut manifest = Self { ancestors, packs: take_list(bytes, take_pack)?, versions: Vec::new() };
        let (keys, mut newer_length) = (manifest.records().map(|record| record.key).collect::<Vec<_>>(), 0);
        manifest.versions = take_list(bytes, |bytes| take_version(bytes, &keys, &mut newer_length))?;
        let is_sound = bytes.is_empty()
            && !manifest.versions.is_empty()
            && manifest.versions.is_sorted_by(|newer, older| newer.version > older.version)
            && manifest.pack_names().len() == manifest.packs.len()
            && keys.iter().collect::<HashSet<_>>().len() == keys.len();
        is_sound.then_some(manifest)
    }
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn put_list<T>(bytes: &mut Vec<u8>, items: &[T], mut put: impl FnMut(&mut Vec<u8>, &T)) {
    bytes.put_u32_le(items.len() as u32);
    items.iter().for_each(|item| put(bytes, item));
}

fn take_list<T>(bytes: &mut &[u8], mut take: impl FnMut(&mut &[u8]) -> Option<T>) -> Option<Vec<T>> {
    (0..bytes.try_get_u32_le().ok()?).map(|_| take(bytes)).collect()
}

fn take_pack(bytes: &mut &[u8]) -> Option<Pack> {
    let (name, size) = (PackName::from_bytes(take(bytes)?, take(bytes)?), bytes.try_get_u32_le().ok()?);
    let mut end = 0;
    let segments = take_list(bytes, |bytes| {
        let placed = Placed { offset: bytes.try_get_u32_le().ok()?, record: Record::take(bytes)? };
        let follows = std::mem::replace(&mut end, placed.range().end) <= placed.range().start;
        (follows && placed.record.size > 0).then_some(placed)
    })?;
    (!segments.is_empty() && end <= size.into()).then_some(Pack { name, size, segments })
}

/// `newer_length` is the number of segments in the version before this one in the list, and then in this one.
fn take_version(bytes: &mut &[u8], keys: &[Digest], newer_length: &mut u64) -> Option<Kept> {
    let version = Version::stored(bytes.try_get_u64_le().ok()? as f64)?;
    let stored_at = Timestamp::from_millisecond(bytes.try_get_i64_le().ok()?).ok()?;
    let raw_size = Some(bytes.try_get_u64_le().ok()?).filter(|size| *size != UNKNOWN_SIZE);
    let framing = *[Framing::Bare, Framing::Included].get(usize::from(bytes.try_get_u8().ok()?))?;
    let turn_key = match bytes.try_get_u32_le().ok()? as usize {
        0 => None,
        length => Some(TurnKey::from_json(str::from_utf8(bytes.split_off(..length)?).ok()?)?),
    };
    let mut length = 0;
    let steps = take_list(bytes, |bytes| {
        let first = bytes.try_get_u32_le().ok()?;
        if first & IS_SEGMENT != 0 {
            length += 1;
            return keys.get((first ^ IS_SEGMENT) as usize).copied().map(Step::Segment);
        }
        let run = first..bytes.try_get_u32_le().ok()?;
        length += run.len() as u64;
        (!run.is_empty() && u64::from(run.end) <= *newer_length).then_some(Step::Copy(run))
    })?;
    *newer_length = length;
    (length <= MOST_SEGMENTS).then_some(Kept { version, turn_key, stored_at, raw_size, framing, steps })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIXTURE: &[u8] = include_bytes!("../../../__test__/fixtures/snapshot/history-1/s1.v6.tar.br");

    #[test]
    fn a_manifest_that_is_cut_short_or_has_a_wrong_bit_is_refused_or_usable() {
        let sound = Manifest::parse(FIXTURE).unwrap();
        assert_eq!(Manifest::parse(&sound.to_bytes().0), Some(sound));
        for place in 0..FIXTURE.len() {
            assert_eq!(Manifest::parse(&FIXTURE[..place]), None);
            for bit in 0..8 {
                let mut bytes = FIXTURE.to_vec();
                bytes[place] ^= 1 << bit;
                let Some(manifest) = Manifest::parse(&bytes) else { continue };
                let oldest = manifest.keys_of(manifest.versions.len() - 1);
                assert!(oldest.iter().all(|key| manifest.records().any(|record| record.key == *key)));
            }
        }
    }

    #[test]
    fn a_few_steps_cannot_stand_for_a_vast_list() {
        let mut manifest = Manifest::parse(FIXTURE).unwrap();
        let first = Kept { steps: manifest.versions[0].steps[..1].to_vec(), ..manifest.versions[0].clone() };
        let kept = |doublings: u32| Kept {
            version: Version::stored((100 - doublings).into()).unwrap(),
            steps: if doublings == 0 { first.steps.clone() } else { vec![Step::Copy(0..1 << (doublings - 1)); 2] },
            ..first.clone()
        };
        for (doublings, is_accepted) in [(22, true), (23, false)] {
            manifest.versions = (0..=doublings).map(kept).collect();
            assert_eq!(Manifest::parse(&manifest.to_bytes().0).is_some(), is_accepted);
        }
    }
}
