//! The process's watches. One thread reads their events, so that the system's queue does not overflow between two walks.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    thread,
    time::{Duration, Instant},
};

use super::Watch;
use crate::{
    fs::platform::{self, notifier::Notifier},
    parallel,
};

/// How long a watch that nobody holds outlives its last use.
const MOST_IDLE_TIME: Duration = Duration::from_secs(120);
/// How late the thread may notice that a watch has begun or ended.
const LONGEST_WAIT: Duration = Duration::from_millis(200);
/// Lets events gather, so that a busy tree does not wake the thread for each.
const PAUSE: Duration = Duration::from_millis(4);

struct Registry {
    watches: Vec<Registered>,
    has_thread: bool,
}

struct Registered {
    top: PathBuf,
    watch: Weak<Watch>,
    /// Keeps the watch until that time.
    lease: Option<(Arc<Watch>, Instant)>,
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> = Mutex::new(Registry { watches: Vec::new(), has_thread: false });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Watch {
    /// The tree's watch, if it has one.
    pub fn find(top: &Path) -> Option<Arc<Self>> {
        registry().find(top)
    }

    /// The tree's watch, or a new one. `None` where the system does not report every change.
    pub fn start(top: &Path) -> Option<Arc<Self>> {
        if !cfg!(target_os = "linux") || !platform::is_local_disk(top) {
            return None;
        }
        let mut registry = registry();
        registry.has_thread = registry.has_thread || parallel::spawn("agent-state-watch", read_events).is_ok();
        registry.find(top).or_else(|| {
            let watch = registry.has_thread.then(|| Arc::new(Self { top: top.to_owned(), state: Mutex::default() }))?;
            registry.watches.push(Registered { top: top.to_owned(), watch: Arc::downgrade(&watch), lease: None });
            Some(watch)
        })
    }

    /// As [`start`](Self::start), and the watch goes on until it has been idle for a while.
    pub fn lease(top: &Path) -> Option<Arc<Self>> {
        let watch = Self::start(top)?;
        for registered in registry().watches.iter_mut().filter(|it| it.watch.as_ptr() == Arc::as_ptr(&watch)) {
            registered.lease = Some((watch.clone(), Instant::now() + MOST_IDLE_TIME));
        }
        Some(watch)
    }
}

impl Registry {
    fn find(&self, top: &Path) -> Option<Arc<Watch>> {
        self.watches.iter().filter(|it| it.top == top).find_map(|it| it.watch.upgrade())
    }

    /// Ends the leases that have run out. An idle watch is among the result, so that it ends outside the lock.
    fn take_stock(&mut self) -> Vec<Arc<Watch>> {
        self.watches.retain(|registered| registered.watch.strong_count() > 0);
        let watches: Vec<_> = self.watches.iter().filter_map(|registered| registered.watch.upgrade()).collect();
        let now = Instant::now();
        for registered in &mut self.watches {
            registered.lease.take_if(|(_, end)| *end <= now);
        }
        self.has_thread = !watches.is_empty();
        watches
    }
}

/// Ends with the last watch.
fn read_events() {
    loop {
        let watches = registry().take_stock();
        if watches.is_empty() {
            return;
        }
        let read = |watch: Arc<Watch>| watch.state().with(|tracker| tracker.read_events().map(|()| tracker.share()));
        let shares: Vec<_> = watches.into_iter().filter_map(read).collect();
        thread::sleep(PAUSE);
        Notifier::wait_for_any(shares.iter().map(|share| &share.notifier), LONGEST_WAIT);
    }
}
