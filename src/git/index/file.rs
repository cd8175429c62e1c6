//! Reading and writing the index file.

use std::{io::Read, path::Path};

use bstr::ByteSlice;
use gix_index::{
    State, Version,
    entry::{Flags, Stat},
};
use sha1::{Digest, Sha1};

use super::{Index, trees::unknown_tree};
use crate::{
    error::{IoContext, Result, error},
    fs::{RepoPath, platform, stamp::Stamp},
    git::{
        config::Config,
        model::Mode,
        native::{Attempt, decline, windows},
    },
};

const NO_HASH: [u8; 20] = [0; 20];
const LONGEST_COUNTED_PATH: usize = 0xfff;

impl Index {
    /// Gives `earlier` back if the file is still the one that it was read from.
    pub fn load(path: &Path, config: &Config, earlier: Option<Self>) -> Attempt<Self> {
        let Some(mut file) = platform::open(path).unless_missing("read", path)? else {
            return Ok(Self::empty(config));
        };
        let stamp = Some(Stamp::of(&file.metadata().cannot("read", path)?));
        // A backup of the index is another link to it.
        let is_current =
            |earlier: &Self| earlier.stamp.zip(stamp).is_some_and(|(was, is)| was.is_same_but_for_links(&is));
        if let Some(earlier) = earlier.filter(is_current) {
            return Ok(earlier);
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).cannot("read", path)?;
        let options = gix_index::decode::Options { thread_limit: Some(1), ..Default::default() };
        let Ok((mut state, _)) = State::from_bytes(&bytes, filetime::FileTime::zero(), gix_hash::Kind::Sha1, options)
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
        let described =
            |entry: &gix_index::Entry| (RepoPath::from_checked(entry.path(&state)), Mode::from_bits(entry.mode.bits()));
        windows::allow_entries(config, state.entries().iter().map(described))?;
        // Gix-index loses its place after one.
        if state.entries().iter().any(|entry| entry.path(&state).len() >= LONGEST_COUNTED_PATH) {
            decline!("an index with a very long path");
        }
        let trees = state.remove_tree().unwrap_or_else(|| unknown_tree(b""));
        let (shortens_paths, skips_hash) = (state.version() == Version::V4, bytes.ends_with(&NO_HASH));
        Ok(Self { state, trees, stamp, shortens_paths, skips_hash, ..Self::empty(config) })
    }

    /// Gix-index does not write version 4, and takes four times as long for version 2.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let (version, count) = (if self.shortens_paths { 4u32 } else { 2 }, self.all().len());
        let mut bytes = Vec::with_capacity(self.state.path_backing().len() + count * 80);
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
        let written = self.trees.write_to(&mut bytes);
        written.map_err(|cause| error!(LimitExceeded, "The index is too large").caused_by(cause.to_string()))?;
        let checksum = if self.skips_hash { NO_HASH } else { Sha1::digest(&bytes).into() };
        bytes.extend(checksum);
        Ok(bytes)
    }
}

/// How much of `previous` to drop, as git's variable-length number, and then what follows.
fn push_shortened(bytes: &mut Vec<u8>, previous: &[u8], path: &[u8]) {
    let shared = previous.iter().zip(path).take_while(|(a, b)| a == b).count();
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
            let read = Index::load(file.path(), &config, None).unwrap();
            assert_eq!(read.all().map(|at| read.path(at).to_string()).collect::<Vec<_>>(), names);
        }
    }
}
