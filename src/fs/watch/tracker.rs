//! Which paths of one tree have changed, and when.
//!
//! The system reports no write through a memory mapping or through a hard link elsewhere, and none to what is mounted
//! in the tree. So a file that is open or has such a link is inspected each time, and a mount always counts as changed.
//! Only a watch on the file itself tells of a new link. Files get one while watches are plentiful.

use std::{
    collections::HashMap,
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::SystemTime,
};

use crate::fs::{
    RepoPath, RepoPathBuf,
    platform::{
        self,
        notifier::{Action, Event, Notifier, WatchId},
    },
    stamp::Stamp,
};

/// The process takes no more than one in this many of the user's watches.
const SHARE: usize = 4;
/// Files get watches only while less than one in this many of the process's is taken.
const SHARE_WITH_FILES: usize = 4;
/// For all trees together, whatever the system allows. A watch takes about 150 bytes here, and 1 KB in the system.
const MOST_WATCHES: usize = 1 << 18;
const MOST_TREES: usize = 64;
/// A tree takes two descriptors, and all trees together an eighth of the process's.
const DESCRIPTORS_PER_TREE: u64 = 16;
const MOST_CHANGED: usize = 4096;
const MOST_UNREPORTED: usize = 4096;
/// Listing a folder causes events too, so a walk reads them on its way.
const WATCHES_BETWEEN_READS: usize = 512;

static WATCHES: AtomicUsize = AtomicUsize::new(0);
static TREES: AtomicUsize = AtomicUsize::new(0);

/// Orders changes and marks, across all trackers.
pub fn next_moment() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

pub enum Ending {
    /// The top has been moved, deleted or covered.
    TopIsGone,
    OverLimit,
}

/// A notifier, which counts against the process's share until it is closed.
pub struct Share {
    pub notifier: Notifier,
    watches: AtomicUsize,
}

impl Drop for Share {
    fn drop(&mut self) {
        WATCHES.fetch_sub(*self.watches.get_mut(), Relaxed);
        TREES.fetch_sub(1, Relaxed);
    }
}

/// A file that can change without an event.
#[derive(Default)]
struct Unreported {
    times_open: u32,
    is_linked: bool,
    /// From the last inspection, if any later write must change it.
    stamp: Option<Stamp>,
}

pub struct Tracker {
    top: PathBuf,
    identity: (u64, u64),
    share: Arc<Share>,
    most_watches: usize,
    paths: HashMap<WatchId, RepoPathBuf>,
    unreported: HashMap<(WatchId, RepoPathBuf), Unreported>,
    mounts: Vec<RepoPathBuf>,
    log: Log,
}

struct Log {
    /// The moment of each path's last change.
    changed: HashMap<RepoPathBuf, u64>,
    /// Nothing is known of the time before this.
    start: u64,
    last: u64,
}

impl Log {
    fn new() -> Self {
        let start = next_moment();
        Self { changed: HashMap::new(), start, last: start }
    }

    fn note(&mut self, path: RepoPathBuf) {
        if self.changed.len() >= MOST_CHANGED {
            *self = Self::new();
        }
        self.last = next_moment();
        self.changed.insert(path, self.last);
    }
}

fn identity_of(top: &Path) -> Option<(u64, u64)> {
    fs::metadata(top).ok().as_ref().map(Stamp::of).map(|stamp| (stamp.device, stamp.inode))
}

fn mounts_in(top: &Path) -> Option<Vec<RepoPathBuf>> {
    let top = platform::canonicalize(top).ok().filter(|top| platform::is_local_disk(top))?;
    let points = Notifier::mount_points().ok()?;
    Some(points.iter().filter_map(|point| RepoPath::within(&top, point)).filter(|path| !path.is_top()).collect())
}

impl Tracker {
    pub fn start(top: &Path) -> Option<Self> {
        let limits = Notifier::limits();
        let with_descriptors =
            usize::try_from(platform::open_file_limit() / DESCRIPTORS_PER_TREE).unwrap_or(usize::MAX);
        let most_trees = MOST_TREES.min(limits.notifiers / SHARE).min(with_descriptors);
        TREES.fetch_update(Relaxed, Relaxed, |count| (count < most_trees).then_some(count + 1)).ok()?;
        let Ok(notifier) = Notifier::new() else {
            TREES.fetch_sub(1, Relaxed);
            return None;
        };
        let share = Arc::new(Share { notifier, watches: 0.into() });
        Some(Self {
            top: top.to_owned(),
            identity: identity_of(top)?,
            share,
            most_watches: MOST_WATCHES.min(limits.watches / SHARE),
            paths: HashMap::new(),
            unreported: HashMap::new(),
            mounts: mounts_in(top)?,
            log: Log::new(),
        })
    }

    pub fn share(&self) -> Arc<Share> {
        self.share.clone()
    }

    pub fn knows_all_since(&self, moment: u64) -> bool {
        self.log.start < moment
    }

    pub fn changed_since(&self, moment: u64) -> impl Iterator<Item = &RepoPath> {
        let changed = self.log.changed.iter().filter(move |(_, when)| **when > moment).map(|(path, _)| path);
        changed.chain(&self.mounts).map(|path| &**path)
    }

    pub fn last_change(&self) -> u64 {
        self.log.last
    }

    /// `None` for a folder that cannot be watched, which then counts as changed.
    pub fn cover(&mut self, folder: &RepoPath) -> Result<Option<WatchId>, Ending> {
        let id = self.add(folder, Notifier::add)?;
        if id.is_none() {
            self.log.note(folder.to_owned());
        }
        Ok(id)
    }

    pub fn cover_file(&mut self, folder: WatchId, name: &RepoPath, is_linked: bool) -> Result<(), Ending> {
        if is_linked {
            return self.note_linked(folder, name);
        }
        match self.paths.get(&folder).filter(|_| WATCHES.load(Relaxed) < self.most_watches / SHARE_WITH_FILES) {
            Some(folder) => self.add(&folder.join(name), Notifier::add_file).map(drop),
            None => Ok(()),
        }
    }

    fn add(
        &mut self,
        path: &RepoPath,
        add: fn(&Notifier, &Path) -> io::Result<WatchId>,
    ) -> Result<Option<WatchId>, Ending> {
        // The place is taken first, so that the share is not passed even for a moment.
        let has_room = |count| (count < self.most_watches).then_some(count + 1);
        WATCHES.fetch_update(Relaxed, Relaxed, has_room).map_err(|_| Ending::OverLimit)?;
        let added = add(&self.share.notifier, &path.under(&self.top));
        let is_new = added.as_ref().is_ok_and(|id| !self.paths.contains_key(id));
        if is_new {
            self.share.watches.fetch_add(1, Relaxed);
        } else {
            WATCHES.fetch_sub(1, Relaxed);
        }
        let id = match added {
            Ok(id) => id,
            Err(cause) if matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::OutOfMemory) => {
                return Err(Ending::OverLimit);
            }
            Err(_) => return Ok(None),
        };
        // Its events no longer tell of the place where it was seen before.
        if let Some(earlier) = self.paths.insert(id, path.to_owned()).filter(|earlier| **earlier != *path) {
            self.log.note(earlier);
        }
        if is_new && self.paths.len().is_multiple_of(WATCHES_BETWEEN_READS) {
            self.read_events()?;
        }
        Ok(Some(id))
    }

    fn note_linked(&mut self, folder: WatchId, name: &RepoPath) -> Result<(), Ending> {
        let file = self.unreported.entry((folder, name.to_owned())).or_default();
        // Its other name may lie anywhere in the tree, where no event has told of the link.
        if !std::mem::replace(&mut file.is_linked, true) {
            self.log = Log::new();
        }
        self.require_few_unreported()
    }

    fn require_few_unreported(&self) -> Result<(), Ending> {
        if self.unreported.len() > MOST_UNREPORTED { Err(Ending::OverLimit) } else { Ok(()) }
    }

    /// Learns of every write that has ended by now.
    pub fn catch_up(&mut self) -> Result<(), Ending> {
        self.read_events()?;
        // No event tells that a folder above the top was renamed.
        if identity_of(&self.top) != Some(self.identity) {
            return Err(Ending::TopIsGone);
        }
        if self.share.notifier.have_mounts_changed() {
            self.mounts = mounts_in(&self.top).ok_or(Ending::TopIsGone)?;
            self.log = Log::new();
        }
        let now = SystemTime::now();
        self.unreported.retain(|(folder, name), file| {
            let Some(path) = self.paths.get(folder).map(|folder| folder.join(name)) else { return false };
            let stamp = fs::symlink_metadata(path.under(&self.top)).ok().as_ref().map(Stamp::of);
            if stamp.is_some() && stamp != file.stamp {
                self.log.note(path);
            }
            file.stamp = stamp.filter(|stamp| stamp.is_settled(now));
            true
        });
        Ok(())
    }

    pub fn read_events(&mut self) -> Result<(), Ending> {
        let mut outcome = Ok(());
        self.share().notifier.drain(|event| {
            if outcome.is_ok() {
                outcome = self.take(event);
            }
        });
        outcome
    }

    fn take(&mut self, event: Event<'_>) -> Result<(), Ending> {
        match event {
            Event::Overflow => self.log = Log::new(),
            Event::Ended(id) => {
                let Some(path) = self.paths.remove(&id) else { return Ok(()) };
                self.share.watches.fetch_sub(1, Relaxed);
                WATCHES.fetch_sub(1, Relaxed);
                self.log.note(path);
            }
            Event::In(id, name, action) => {
                let Some(folder) = self.paths.get(&id) else { return Ok(()) };
                let name = RepoPath::from_checked(name);
                let path = folder.join(name);
                if path.is_top() && action == Action::Replaced {
                    return Err(Ending::TopIsGone);
                }
                if self.follow_file((id, name.to_owned()), action) {
                    self.log.note(path);
                }
            }
        }
        self.require_few_unreported()
    }

    /// Counts how often a file is open, and tells whether it may have changed.
    fn follow_file(&mut self, key: (WatchId, RepoPathBuf), action: Action) -> bool {
        match action {
            Action::Changed => true,
            Action::Replaced => {
                self.unreported.remove(&key);
                true
            }
            Action::Opened => {
                let file = self.unreported.entry(key).or_default();
                file.times_open = file.times_open.saturating_add(1);
                false
            }
            // The system reports this only once the last mapping has gone too.
            Action::Closed { was_writable } => {
                if let Some(file) = self.unreported.get_mut(&key) {
                    file.times_open = file.times_open.saturating_sub(1);
                    if file.times_open == 0 && !file.is_linked {
                        self.unreported.remove(&key);
                    }
                }
                was_writable
            }
        }
    }
}
