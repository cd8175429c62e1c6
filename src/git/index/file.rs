//! Reading and writing the index file.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
    path::Path,
    sync::Arc,
    time::SystemTime,
};

use bstr::ByteSlice;
use gix_index::{
    State, Version,
    entry::{Flags, Stat},
};

use super::{
    Index,
    cache::{self, Parsed},
    trees::CachedTree,
};
use crate::{
    error::{IoContext, Result, error},
    fs::{RepoPath, platform, stamp::Stamp},
    git::{
        config::Config,
        native::{Attempt, decline, windows},
        objects::hash::checksum_of,
    },
};

const LONGEST_COUNTED_PATH: usize = 0xfff;

impl Index {
    pub fn load(path: &Path, config: &Config) -> Attempt<Self> {
        let now = SystemTime::now();
        let Some(mut file) = platform::open(path).unless_missing("read", path)? else {
            return Ok(Self::empty(config));
        };
        let stamp = Stamp::of(&file.metadata().cannot("read", path)?);
        let parsed = match cache::recall(path) {
            Some(known) if known.proof == Some(stamp) => known,
            known => {
                let proof = (stamp.is_settled(now) && platform::is_local_disk(path)).then_some(stamp);
                match known {
                    Some(known) if holds(&mut file, &stamp, &known.bytes).cannot("read", path)? => {
                        Parsed { proof, ..known }
                    }
                    _ => {
                        let mut bytes = Vec::new();
                        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).cannot("read", path)?;
                        Parsed { index: Self::decode(&bytes, config)?, bytes: bytes.into(), proof }
                    }
                }
            }
        };
        let Self { state, trees, shortens_paths, skips_hash, .. } = parsed.index.clone();
        cache::note(path, parsed);
        let index = Self { state, trees, stamp: Some(stamp), shortens_paths, skips_hash, ..Self::empty(config) };
        windows::allow_entries(config, index.all().map(|at| (index.path(at), index.entry(at).mode)))?;
        Ok(index)
    }

    fn decode(bytes: &[u8], config: &Config) -> Attempt<Self> {
        let options = gix_index::decode::Options { thread_limit: Some(1), ..Default::default() };
        let Ok((mut state, _)) = State::from_bytes(bytes, filetime::FileTime::zero(), config.hash_kind(), options)
        else {
            decline!("an index that is damaged or of an unknown kind");
        };
        if state.link().is_some() || state.is_sparse() {
            decline!("a split or sparse index");
        }
        let special = Flags::STAGE_MASK | Flags::ASSUME_VALID | Flags::SKIP_WORKTREE | Flags::INTENT_TO_ADD;
        if let Some(entry) = state.entries().iter().find(|entry| entry.flags.intersects(special)) {
            decline!("the unmerged, skipped or intended file {}", entry.path(&state));
        }
        if !RepoPath::are_valid(state.path_backing(), state.entries().iter().map(|entry| entry.path(&state).as_bytes()))
        {
            decline!("an index with an invalid path");
        }
        // Gix-index loses its place after one.
        if state.entries().iter().any(|entry| entry.path(&state).len() >= LONGEST_COUNTED_PATH) {
            decline!("an index with a very long path");
        }
        let trees = state.remove_tree().map(CachedTree::of).unwrap_or_default();
        let shortens_paths = state.version() == Version::V4;
        let skips_hash = bytes.ends_with(state.object_hash().null().as_bytes());
        Ok(Self { state: state.into(), trees, shortens_paths, skips_hash, ..Self::empty(config) })
    }

    /// Does without a checksum if the index at `other` does, and the settings still say so. That proves a git that can.
    pub fn skip_hash_like(&mut self, other: &Path, config: &Config) {
        let null = self.state.object_hash().null();
        let ending = || {
            let mut file = platform::open(other)?;
            let mut ending = Vec::new();
            file.seek(io::SeekFrom::End(-(null.as_bytes().len() as i64)))?;
            file.read_to_end(&mut ending).map(|_| ending)
        };
        let is_wanted = config.is_true("index.skiphash")
            || config.is_true("feature.manyfiles") && !config.is_false("index.skiphash");
        self.skips_hash = is_wanted && ending().is_ok_and(|ending| ending == null.as_bytes());
    }

    /// As [`encode`](Self::encode), for bytes that are to become the file at `path`. They then need no parsing.
    pub fn encode_for(&self, path: &Path) -> Result<Arc<Vec<u8>>> {
        let bytes = Arc::new(self.encode()?);
        // The bytes leave those conflicts out.
        if !self.remembers_conflicts() {
            cache::note(path, Parsed { index: self.clone(), bytes: bytes.clone(), proof: None });
        }
        Ok(bytes)
    }

    /// Gix-index does not write version 4, and takes four times as long for version 2.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let (version, count) = (if self.shortens_paths { 4u32 } else { 2 }, self.all().len());
        let mut bytes = Vec::with_capacity(self.state.path_backing().len() + count * 128);
        bytes.extend([*b"DIRC", version.to_be_bytes(), (count as u32).to_be_bytes()].as_flattened());
        let mut previous = &b""[..];
        for entry in self.state.entries() {
            let (path, start) = (entry.path(&self.state).as_bytes(), bytes.len());
            let Stat { ctime, mtime, dev, ino, uid, gid, size } = entry.stat;
            let numbers =
                [ctime.secs, ctime.nsecs, mtime.secs, mtime.nsecs, dev, ino, entry.mode.bits(), uid, gid, size];
            bytes.extend(numbers.map(u32::to_be_bytes).as_flattened());
            bytes.extend(entry.id.as_bytes());
            // No flag is set, since an index that has one is declined.
            bytes.extend((path.len().min(LONGEST_COUNTED_PATH) as u16).to_be_bytes());
            if self.shortens_paths {
                push_shortened(&mut bytes, std::mem::replace(&mut previous, path), path);
            } else {
                bytes.extend(path);
                bytes.resize(start + (bytes.len() - start + 1).next_multiple_of(8), 0);
            }
        }
        bytes.extend(b"TREE\0\0\0\0");
        let start = bytes.len();
        self.trees.encode(&mut bytes);
        let length = u32::try_from(bytes.len() - start).map_err(|_| error!(LimitExceeded, "The index is too large"))?;
        bytes[start - 4..start].copy_from_slice(&length.to_be_bytes());
        let hash_kind = self.state.object_hash();
        let checksum = if self.skips_hash { hash_kind.null() } else { checksum_of(hash_kind, &bytes) };
        bytes.extend(checksum.as_bytes());
        Ok(bytes)
    }
}

/// Whether the file has exactly these bytes.
fn holds(file: &mut File, stamp: &Stamp, mut expected: &[u8]) -> io::Result<bool> {
    if stamp.size != expected.len() as u64 {
        return Ok(false);
    }
    let mut reader = BufReader::with_capacity(64 << 10, file);
    loop {
        let piece = reader.fill_buf()?;
        let length = piece.len();
        match expected.strip_prefix(piece) {
            Some(rest) if length > 0 => expected = rest,
            rest => return Ok(rest.is_some_and(<[u8]>::is_empty)),
        }
        reader.consume(length);
    }
}

/// How much of `previous` to drop, as git's variable-length number, and then what follows.
fn push_shortened(bytes: &mut Vec<u8>, previous: &[u8], path: &[u8]) {
    // Neighbours share most of their bytes, so whole words are compared first.
    let words = previous.as_chunks::<8>().0.iter().zip(path.as_chunks::<8>().0);
    let in_words = 8 * words.take_while(|(a, b)| a == b).count();
    let shared = in_words + previous[in_words..].iter().zip(&path[in_words..]).take_while(|(a, b)| a == b).count();
    let (mut dropped, start) = (previous.len() - shared, bytes.len());
    bytes.push(dropped as u8 & 127);
    while dropped > 127 {
        dropped = (dropped >> 7) - 1;
        bytes.insert(start, dropped as u8 | 128);
    }
    bytes.extend(&path[shared..]);
    bytes.push(0);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fs::testing::path,
        git::{index::EntryUpdate, model::*},
    };

    #[test]
    fn short_and_long_paths_are_read_back_in_both_versions() {
        let names = [1, 2, 3, 9, 10, 300, 4094].map(|length| "a".repeat(length));
        let names = [&names[..], &["b".to_owned()]].concat();
        for version in ["2", "4"] {
            let (config, file) = (Config::of(&[("index.version", version)]), tempfile::NamedTempFile::new().unwrap());
            let (mut index, entry) =
                (Index::empty(&config), Some(Entry { mode: Mode::Submodule, id: Id::Sha1([7; 20]) }));
            index.apply(names.iter().map(|name| EntryUpdate { path: path(name).to_owned(), entry, stamp: None }));
            std::fs::write(&file, index.encode().unwrap()).unwrap();
            let read = Index::load(file.path(), &config).unwrap();
            assert_eq!(read.all().map(|at| read.path(at).to_string()).collect::<Vec<_>>(), names);
        }
    }
}
