//! The index's entries: finding them, comparing them with files, and editing them.

mod cache;
pub mod drafts;
pub mod edit;
mod file;
pub mod scope;
pub mod stage;
mod trees;
pub mod verbatim;

use std::{collections::HashSet, fs::Metadata, ops::Range, sync::Arc};

use bstr::ByteSlice;
use gix_index::{
    State,
    entry::{self, Flags, Stat, stat::Time},
};

use super::{config::Config, model::*};
use crate::fs::{
    RepoPath, RepoPathBuf,
    confined::Kind,
    stamp::{self, Stamp},
};
use trees::CachedTree;

/// Cheap to clone. The first edit of a clone copies the entries.
#[derive(Clone)]
pub struct Index {
    state: Arc<State>,
    /// The ids of the folders' trees, as far as they are known.
    trees: Arc<CachedTree>,
    /// Of the file that this was read from.
    stamp: Option<Stamp>,
    /// Version 4, in which a path leaves out what it shares with the one before.
    shortens_paths: bool,
    /// Only if git has written an index like that, since a git before 2.40 takes it for damage.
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

#[derive(Clone)]
pub struct EntryUpdate {
    pub path: RepoPathBuf,
    /// `None` removes the path.
    pub entry: Option<Entry>,
    /// Of the file that is known to hold `entry`.
    pub stamp: Option<Stamp>,
}

impl EntryUpdate {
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
            state: State::new(config.hash_kind()).into(),
            trees: Arc::default(),
            stamp: None,
            shortens_paths: version.map_or(config.is_true("feature.manyfiles"), |version| version == 4),
            skips_hash: false,
            ignores_executable_bit: config.is_false("core.filemode"),
            has_symlinks: !config.is_false("core.symlinks"),
        }
    }

    pub fn all(&self) -> Range<usize> {
        0..self.state.entries().len()
    }

    /// Roughly, with a folder's tree for each entry.
    pub fn size_in_memory(&self) -> u64 {
        (self.all().len() * (size_of::<gix_index::Entry>() + size_of::<CachedTree>()) + self.state.path_backing().len())
            as u64
    }

    /// The paths that only one of two indexes has, or that they describe differently.
    pub fn paths_unlike<'a>(&'a self, other: &'a Self) -> Vec<&'a RepoPath> {
        if Arc::ptr_eq(&self.state, &other.state) {
            return Vec::new();
        }
        let described = |index: &Self, at| {
            let entry = index.state.entry(at);
            (entry.stat, entry.id, entry.mode)
        };
        let mut unlike = Vec::new();
        let mut others = other.all().peekable();
        for at in self.all() {
            let path = self.path(at);
            unlike.extend(std::iter::from_fn(|| others.next_if(|it| other.path(*it) < path)).map(|it| other.path(it)));
            if others.next_if(|it| other.path(*it) == path).is_none_or(|it| described(other, it) != described(self, at))
            {
                unlike.push(path);
            }
        }
        unlike.extend(others.map(|at| other.path(at)));
        unlike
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
        within.start + start..self.end_of_run(prefix, within.start + start..within.end)
    }

    /// Where the entries end that begin `range` and start with `prefix`. Most runs are short, so the search widens.
    fn end_of_run(&self, prefix: &[u8], range: Range<usize>) -> usize {
        let entries = &self.state.entries()[range.clone()];
        let is_in_run = |entry: &gix_index::Entry| entry.path(&self.state).starts_with(prefix);
        let (mut inside, mut probe) = (0, 1);
        while entries.get(probe).is_some_and(is_in_run) {
            inside = probe;
            probe *= 2;
        }
        range.start + inside + entries[inside..probe.min(entries.len())].partition_point(is_in_run)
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
            range.start = self.end_of_run(&path[..=start + length], range.clone());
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
    pub fn apply(&mut self, updates: impl IntoIterator<Item = EntryUpdate>) {
        let (mut added, mut removed) = (Vec::new(), HashSet::new());
        for EntryUpdate { path, entry, stamp } in updates {
            let (at, stat) = (self.find(&path), stamp.as_ref().map(stat_of).unwrap_or_default());
            if at.map(|at| self.entry(at)) != entry {
                self.trees.forget(&path);
            }
            match (at, entry) {
                (Some(at), Some(entry)) => {
                    let stored = &mut Arc::make_mut(&mut self.state).entries_mut()[at];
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
            let state = Arc::make_mut(&mut self.state);
            removed.iter().for_each(|at| state.entries_mut()[*at].flags.insert(Flags::REMOVE));
            state.remove_entries(|_, _, entry| entry.flags.contains(Flags::REMOVE));
        }
        for (path, Entry { mode, id }, stat) in &added {
            Arc::make_mut(&mut self.state).dangerously_push_entry(
                *stat,
                *id,
                Flags::empty(),
                entry::Mode::from_bits_retain(mode.bits()),
                path.as_bstr(),
            );
        }
        if !added.is_empty() {
            Arc::make_mut(&mut self.state).sort_entries();
        }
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
