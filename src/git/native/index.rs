//! The index: gix-index's codec, with the cache of tree ids kept valid across edits.

use std::{collections::HashSet, fs::Metadata, io::Read, ops::Range, path::Path};

use bstr::ByteSlice;
use gix_index::{
    State, Version,
    entry::{self, Flags, Stat, stat::Time},
    extension::Tree,
};
use sha1::{Digest, Sha1};

use super::{Attempt, decline, id_of, tree, windows};
use crate::{
    error::{IoContext, Result, error},
    fs::{
        RepoPath, RepoPathBuf,
        confined::Kind,
        platform,
        stamp::{self, Stamp},
    },
    git::{config::Config, model::*, names},
};

const NO_HASH: [u8; 20] = [0; 20];
const LONGEST_COUNTED_PATH: usize = 0xfff;

#[derive(Clone)]
pub struct Index {
    state: State,
    /// The ids of the folders' trees, as far as they are known.
    trees: Tree,
    /// Of the file that this was read from.
    stamp: Option<Stamp>,
    /// Version 4, in which a path leaves out what it shares with the one before.
    shortens_paths: bool,
    /// Only if the file was like that, since a git before 2.40 takes it for damage.
    skips_hash: bool,
    ignores_executable_bit: bool,
    /// Otherwise a link is a plain file on disk, which holds its target.
    has_symlinks: bool,
}

/// What the index has directly inside a folder.
pub enum Child {
    File(usize),
    Folder(Range<usize>),
}

pub struct Update {
    pub path: RepoPathBuf,
    /// `None` removes the path.
    pub entry: Option<Entry>,
    /// Of the file that is known to hold `entry`.
    pub stamp: Option<Stamp>,
}

impl Update {
    /// The index's side of a change, before its file is written.
    pub fn pending(change: &Change) -> Self {
        Self { path: change.path.clone(), entry: change.new, stamp: None }
    }

    pub fn undoing(change: Change) -> Self {
        Self { path: change.path, entry: change.old, stamp: None }
    }
}

impl Index {
    pub fn empty(config: &Config) -> Self {
        let version = config.integer("index.version");
        Self {
            state: State::new(gix_hash::Kind::Sha1),
            trees: unknown_tree(b""),
            stamp: None,
            shortens_paths: version.map_or(config.is_true("feature.manyfiles"), |version| version == 4),
            skips_hash: false,
            ignores_executable_bit: config.is_false("core.filemode"),
            has_symlinks: !config.is_false("core.symlinks"),
        }
    }

    /// Gives `earlier` back if the file is still the one that it was read from.
    pub fn load(path: &Path, config: &Config, earlier: Option<Self>) -> Attempt<Self> {
        let Some(mut file) = platform::open(path).unless_missing("read", path)? else {
            return Ok(Self::empty(config));
        };
        let stamp = Some(Stamp::of(&file.metadata().cannot("read", path)?));
        if let Some(earlier) = earlier.filter(|earlier| earlier.stamp == stamp) {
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

    pub fn all(&self) -> Range<usize> {
        0..self.state.entries().len()
    }

    pub fn path(&self, at: usize) -> &RepoPath {
        RepoPath::from_checked(self.state.entry(at).path(&self.state))
    }

    /// Whether it has the sides of conflicts that were resolved by staging them.
    pub fn remembers_conflicts(&self) -> bool {
        self.state.resolve_undo().is_some_and(|paths| !paths.is_empty())
    }

    pub fn entry(&self, at: usize) -> Entry {
        let stored = self.state.entry(at);
        Entry { mode: Mode::from_bits(stored.mode.bits()), id: stored.id }
    }

    pub fn find(&self, path: &[u8]) -> Option<usize> {
        self.state.entries().binary_search_by(|entry| entry.path(&self.state).as_bytes().cmp(path)).ok()
    }

    pub fn below(&self, folder: &[u8]) -> Range<usize> {
        if folder.is_empty() { self.all() } else { self.starting_with(&[folder, b"/"].concat(), self.all()) }
    }

    fn starting_with(&self, prefix: &[u8], within: Range<usize>) -> Range<usize> {
        let entries = &self.state.entries()[within.clone()];
        let start = entries.partition_point(|entry| entry.path(&self.state).as_bytes() < prefix);
        let length = entries[start..].partition_point(|entry| entry.path(&self.state).starts_with(prefix));
        within.start + start..within.start + start + length
    }

    /// The names in the folder that `range` covers, in a tree's order.
    pub fn children(
        &self,
        folder: &[u8],
        mut range: Range<usize>,
    ) -> impl Iterator<Item = (&RepoPath, Child)> + Clone + use<'_> {
        let start = if folder.is_empty() { 0 } else { folder.len() + 1 };
        std::iter::from_fn(move || {
            let first = range.next()?;
            let (path, name) = (self.path(first), self.path(first).get(start..)?);
            let Some(length) = name.find_byte(b'/') else {
                return Some((RepoPath::from_checked(name), Child::File(first)));
            };
            range.start = self.starting_with(&path[..=start + length], range.clone()).end;
            Some((RepoPath::from_checked(&name[..length]), Child::Folder(first..range.start)))
        })
    }

    /// The mode that git would record for a file of this kind.
    pub fn mode_for(&self, kind: Kind, tracked: Option<Mode>) -> Mode {
        if !self.has_symlinks && tracked == Some(Mode::Blob(Kind::Symlink)) {
            return Mode::Blob(Kind::Symlink);
        }
        if self.ignores_executable_bit && kind != Kind::Symlink {
            return tracked.filter(|mode| mode.is_regular_file()).unwrap_or(Mode::Blob(Kind::File));
        }
        Mode::Blob(kind)
    }

    /// What a checkout makes of an entry of this kind.
    pub fn kind_on_disk(&self, kind: Kind) -> Kind {
        if kind == Kind::Symlink && !self.has_symlinks { Kind::File } else { kind }
    }

    /// Whether `stat` alone proves that the file still holds its entry. A file that was last changed no earlier than
    /// the index may have changed again within the same tick of the clock.
    pub fn is_fresh(&self, at: usize, metadata: &Metadata) -> bool {
        let (stored, stamp, mode) = (self.state.entry(at), Stamp::of(metadata), self.entry(at).mode);
        Stat { dev: stored.stat.dev, ..stat_of(&stamp) } == stored.stat
            && Kind::of(metadata).is_some_and(|kind| self.mode_for(kind, Some(mode)) == mode)
            && self.stamp.is_some_and(|index| stamp.changed < index.modified && stamp.modified < index.modified)
            && (stamp.size != 0 || stored.id.is_empty_blob())
    }

    pub fn has_same_mtime(&self, path: &RepoPath, metadata: &Metadata) -> bool {
        self.find(path).is_some_and(|at| self.state.entry(at).stat.mtime == stat_of(&Stamp::of(metadata)).mtime)
    }

    /// Git takes a file of another size for modified without reading it. A size of 0 means "unknown".
    pub fn has_other_size(&self, at: usize, metadata: &Metadata) -> bool {
        let size = self.state.entry(at).stat.size;
        size != 0 && size != metadata.len() as u32 && !metadata.is_dir()
    }

    /// Entries from the very second in which the index was written. Git compares whole seconds, so it would take them
    /// on trust from a later index, whatever has happened to their files.
    pub fn recent(&self) -> impl Iterator<Item = usize> {
        let written = self.stamp.map_or(0, |stamp| stamp.modified.0 as u32);
        self.all().filter(move |at| {
            let stat = self.state.entry(*at).stat;
            stat.mtime.secs.max(stat.ctime.secs) >= written
        })
    }

    /// A file takes the place of any file above it. The caller removes the files below it.
    pub fn apply(&mut self, updates: impl IntoIterator<Item = Update>) {
        let (mut added, mut removed) = (Vec::new(), HashSet::new());
        for Update { path, entry, stamp } in updates {
            let (at, stat) = (self.find(&path), stamp.as_ref().map(stat_of).unwrap_or_default());
            if at.map(|at| self.entry(at)) != entry {
                forget_trees(&mut self.trees, &path);
            }
            match (at, entry) {
                (Some(at), Some(entry)) => {
                    let stored = &mut self.state.entries_mut()[at];
                    (stored.stat, stored.id, stored.mode) =
                        (stat, entry.id, entry::Mode::from_bits_retain(entry.mode.bits()));
                }
                (None, Some(entry)) => {
                    removed.extend(path.parents().filter_map(|parent| self.find(parent)));
                    added.push((path, entry, stat));
                }
                (at, None) => removed.extend(at),
            }
        }
        if !removed.is_empty() {
            removed.iter().for_each(|at| self.state.entries_mut()[*at].flags.insert(Flags::REMOVE));
            self.state.remove_entries(|_, _, entry| entry.flags.contains(Flags::REMOVE));
        }
        for (path, Entry { mode, id }, stat) in &added {
            self.state.dangerously_push_entry(
                *stat,
                *id,
                Flags::empty(),
                entry::Mode::from_bits_retain(mode.bits()),
                path.as_bstr(),
            );
        }
        if !added.is_empty() {
            self.state.sort_entries();
        }
    }

    /// The index as a tree. `store` is given each tree that is not known yet, and must really store it.
    pub fn write_tree(&mut self, store: impl Fn(&[u8]) -> Result<Id>) -> Result<Id> {
        let mut trees = std::mem::replace(&mut self.trees, unknown_tree(b""));
        let root = self.complete(&mut trees, b"", self.all(), &store)?;
        self.trees = trees;
        Ok(root)
    }

    /// Remembers the folders' ids if the entries make up `stored`, whose trees then need not be written.
    pub fn learn_trees(&mut self, stored: Id) -> Result<()> {
        let mut trees = self.trees.clone();
        if self.complete(&mut trees, b"", self.all(), &|content| Ok(id_of(gix_object::Kind::Tree, content)))? == stored
        {
            self.trees = trees;
        }
        Ok(())
    }

    /// As [`write_tree`](Self::write_tree), but remembers nothing, so `store` need not store.
    pub fn peek_tree(&self, store: impl Fn(&[u8]) -> Result<Id>) -> Result<Id> {
        if self.trees.num_entries == Some(self.all().len() as u32) {
            return Ok(self.trees.id);
        }
        self.complete(&mut self.trees.clone(), b"", self.all(), &store)
    }

    fn complete(
        &self,
        node: &mut Tree,
        folder: &[u8],
        range: Range<usize>,
        store: &dyn Fn(&[u8]) -> Result<Id>,
    ) -> Result<Id> {
        if node.num_entries == Some(range.len() as u32) {
            return Ok(node.id);
        }
        tree::require_shallow(folder)?;
        let mut known = std::mem::take(&mut node.children);
        let mut content = Vec::new();
        for (name, child) in self.children(folder, range.clone()) {
            let entry = match child {
                Child::File(at) => self.entry(at),
                Child::Folder(range) => {
                    let mut subtree = unknown_tree(name);
                    if let Some(cached) = subtree_named(&mut known, name) {
                        std::mem::swap(cached, &mut subtree);
                    }
                    let id = self.complete(
                        &mut subtree,
                        &self.path(range.start)[..child_length(folder, name)],
                        range,
                        store,
                    )?;
                    node.children.push(subtree);
                    Entry { mode: Mode::Tree, id }
                }
            };
            names::push_tree_line(&mut content, entry.mode, name, entry.id.as_bytes());
        }
        node.children.sort_by(|a, b| a.name.cmp(&b.name));
        (node.id, node.num_entries) = (store(&content)?, Some(range.len() as u32));
        Ok(node.id)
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

fn child_length(folder: &[u8], name: &[u8]) -> usize {
    folder.len() + usize::from(!folder.is_empty()) + name.len()
}

fn unknown_tree(name: &[u8]) -> Tree {
    Tree { name: name.into(), id: gix_hash::Kind::Sha1.null(), num_entries: None, children: Vec::new() }
}

fn subtree_named<'a>(sorted: &'a mut [Tree], name: &[u8]) -> Option<&'a mut Tree> {
    let position = sorted.binary_search_by(|tree| tree.name[..].cmp(name)).ok()?;
    sorted.get_mut(position)
}

fn forget_trees(root: &mut Tree, path: &[u8]) {
    let (mut names, mut next) = (path.split_str("/"), Some(root));
    while let Some(node) = next {
        node.num_entries = None;
        next = names.next().and_then(|name| subtree_named(&mut node.children, name));
    }
}

/// The index keeps the low 32 bits of each number.
fn stat_of(stamp: &Stamp) -> Stat {
    let time = |(seconds, nanoseconds): stamp::Time| Time { secs: seconds as u32, nsecs: nanoseconds };
    Stat {
        mtime: time(stamp.modified),
        ctime: time(stamp.changed),
        dev: stamp.device as u32,
        ino: stamp.inode as u32,
        uid: stamp.user,
        gid: stamp.group,
        size: stamp.size as u32,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::path;

    #[test]
    fn short_and_long_paths_are_read_back_in_both_versions() {
        let names = [1, 2, 3, 9, 10, 300, 4094].map(|length| "a".repeat(length));
        let names = [&names[..], &["b".to_owned()]].concat();
        for version in ["2", "4"] {
            let (config, file) = (Config::of(&[("index.version", version)]), tempfile::NamedTempFile::new().unwrap());
            let (mut index, entry) =
                (Index::empty(&config), Some(Entry { mode: Mode::Submodule, id: Id::Sha1([7; 20]) }));
            index.apply(names.iter().map(|name| Update { path: path(name).to_owned(), entry, stamp: None }));
            std::fs::write(&file, index.encode().unwrap()).unwrap();
            let read = Index::load(file.path(), &config, None).unwrap();
            assert_eq!(read.all().map(|at| read.path(at).to_string()).collect::<Vec<_>>(), names);
        }
    }
}
