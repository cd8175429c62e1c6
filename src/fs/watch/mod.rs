//! Knowing where a tree may have changed, so that a walk can leave the rest out.
//!
//! A walk that is [`watched_by`](super::walk::Walk::watched_by) a [`Watch`] has it cover each folder that it enters.
//! The walker takes a [`Mark`] first, and next time asks for the [`Changes`] since then. Where the watch cannot tell,
//! there are none to be had, and the walker enters everything.
//!
//! | Module | Job |
//! | --- | --- |
//! | `tracker` | Turns the system's events into changed paths, and checks what the system does not report |
//! | `registry` | Which trees are watched, and the thread that reads their events between two walks |

mod registry;
mod tracker;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use super::{RepoPath, RepoPathBuf, platform::notifier::WatchId};
use tracker::{Ending, Tracker};

/// How long a walk of everything is built upon. This catches what no event tells of: a write through a mapping that is
/// older than the watch, or through a new hard link to a file that has no watch of its own.
const LONGEST_TRUST: Duration = Duration::from_secs(30);
/// How long a watch that has met a limit waits before it tries again.
const REST: Duration = Duration::from_secs(30);

/// Watches one tree for as long as this value lives.
pub struct Watch {
    top: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    tracker: Option<Tracker>,
    rests_until: Option<Instant>,
}

/// A moment before a walk.
#[derive(Clone, Copy)]
pub struct Mark {
    moment: u64,
    /// When the last walk of everything began.
    walked_whole: Instant,
}

/// Paths that may have changed, each with all that lies below it.
#[derive(Default)]
pub struct Changes {
    paths: HashSet<RepoPathBuf>,
    /// The folders that lead to them, each with the names in it that do.
    names: HashMap<RepoPathBuf, BTreeSet<RepoPathBuf>>,
}

impl Changes {
    pub fn paths(&self) -> impl Iterator<Item = &RepoPath> {
        self.paths.iter().map(|path| &**path)
    }

    pub fn add(&mut self, path: &RepoPath) {
        for step in [path].into_iter().chain(path.parents().rev()) {
            if !self.names.entry(step.parent().to_owned()).or_default().insert(step.name().to_owned()) {
                break;
            }
        }
        self.paths.insert(path.to_owned());
    }

    /// Whether a walk must enter `folder`. It always enters the top.
    pub fn touches(&self, folder: &RepoPath) -> bool {
        self.names_in(folder).is_none_or(|names| !names.is_empty())
    }

    /// The names in `folder` at or below which something may have changed. `None` if that is all of them.
    pub fn names_in(&self, folder: &RepoPath) -> Option<&BTreeSet<RepoPathBuf>> {
        static NO_NAMES: BTreeSet<RepoPathBuf> = BTreeSet::new();
        let is_whole = folder.parents_and_self().chain([RepoPath::TOP]).any(|above| self.paths.contains(above));
        (!is_whole).then(|| self.names.get(folder).unwrap_or(&NO_NAMES))
    }
}

impl Watch {
    /// Sees every write that has ended by now. `None` if the tree cannot be watched at present.
    pub fn changes_since(&self, earlier: Option<Mark>) -> Option<(Mark, Option<Changes>)> {
        let mut state = self.state();
        state.with(Tracker::catch_up);
        if state.tracker.is_none() && state.rests_until.is_none_or(|end| end <= Instant::now()) {
            state.tracker = Tracker::start(&self.top);
            state.rests_until = state.tracker.is_none().then(|| Instant::now() + REST);
        }
        let tracker = state.tracker.as_ref()?;
        let earlier =
            earlier.filter(|it| tracker.knows_all_since(it.moment) && it.walked_whole.elapsed() < LONGEST_TRUST);
        let changes = earlier.map(|earlier| {
            let mut changes = Changes::default();
            tracker.changed_since(earlier.moment).for_each(|path| changes.add(path));
            changes
        });
        let walked_whole = earlier.map_or_else(Instant::now, |earlier| earlier.walked_whole);
        Some((Mark { moment: tracker::next_moment(), walked_whole }, changes))
    }

    /// Whether the changes that came with `mark` still count as complete. The walk itself may have shown otherwise.
    pub fn vouches_for(&self, mark: Mark) -> bool {
        self.state().tracker.as_ref().is_some_and(|tracker| tracker.knows_all_since(mark.moment))
    }

    /// A number that differs after each change. `None` if changes may go unnoticed at present.
    pub fn last_change(&self) -> Option<u64> {
        self.state().with(|tracker| tracker.catch_up().map(|()| tracker.last_change()))
    }

    pub(super) fn cover(&self, folder: &RepoPath) -> Option<WatchId> {
        self.state().with(|tracker| tracker.cover(folder)).flatten()
    }

    /// For the files in a covered folder, each with whether it has a hard link.
    pub(super) fn cover_files<'a>(&self, folder: WatchId, mut files: impl Iterator<Item = (&'a RepoPath, bool)>) {
        self.state()
            .with(|tracker| files.try_for_each(|(name, is_linked)| tracker.cover_file(folder, name, is_linked)));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// A tracker that cannot go on gives all that it holds back to the system.
    fn with<T>(&mut self, work: impl FnOnce(&mut Tracker) -> Result<T, Ending>) -> Option<T> {
        let outcome = work(self.tracker.as_mut()?);
        if let Err(ending) = &outcome {
            self.tracker = None;
            self.rests_until = matches!(ending, Ending::OverLimit).then(|| Instant::now() + REST);
        }
        outcome.ok()
    }
}
