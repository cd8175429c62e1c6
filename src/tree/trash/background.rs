//! The thread that unlinks what the calls of this process have put into a bin. The process waits for it as it ends.

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::{
        Condvar, LazyLock, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use crate::{fs::platform, parallel};

/// With this many folders waiting, a call deletes its own. So no program removes faster than the disk can follow.
const MOST_PENDING: usize = 16;
/// Past this many repositories, the earliest keeps its empty bin until another process ends.
const MOST_BINS: usize = 256;
/// The call that has started the thread is not to compete with it for the disk.
const HEAD_START: Duration = Duration::from_millis(20);

type Close = fn(&Path);

struct State {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    /// The [`Turn`]s that are not over yet.
    pending: usize,
    has_thread: bool,
    bins: VecDeque<(PathBuf, Close)>,
}

static STATE: Mutex<State> =
    Mutex::new(State { jobs: VecDeque::new(), pending: 0, has_thread: false, bins: VecDeque::new() });
static THREAD_ENDED: Condvar = Condvar::new();
static IS_AWAITED: AtomicBool = AtomicBool::new(false);
static WAITS_AT_EXIT: LazyLock<bool> = LazyLock::new(|| platform::at_exit(finish));

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether the process is ending, and so a job should take all the help that it can get.
pub fn is_awaited() -> bool {
    IS_AWAITED.load(Ordering::Relaxed)
}

/// The right to leave one folder to the background.
pub struct Turn(());

/// `None` if the caller must do the deleting itself.
pub fn reserve() -> Option<Turn> {
    let is_possible = *WAITS_AT_EXIT;
    let mut state = state();
    (is_possible && state.pending < MOST_PENDING).then(|| {
        state.pending += 1;
        Turn(())
    })
}

/// Has `close` run on a bin when the process ends, and all is deleted.
pub fn close_at_exit(bin: &Path, close: Close) {
    LazyLock::force(&WAITS_AT_EXIT);
    let bins = &mut state().bins;
    if bins.iter().all(|(known, _)| known != bin) {
        bins.push_front((bin.to_owned(), close));
        bins.truncate(MOST_BINS);
    }
}

impl Turn {
    pub fn start(self, job: impl FnOnce() + Send + 'static) {
        let mut state = state();
        state.has_thread = state.has_thread || parallel::spawn("agent-state-trash", serve).is_ok();
        if state.has_thread {
            state.jobs.push_back(Box::new(job));
            // The thread ends the turn.
            std::mem::forget(self);
        } else {
            drop(state);
            job();
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        state().pending -= 1;
    }
}

fn serve() {
    thread::sleep(HEAD_START);
    loop {
        let mut state = state();
        let Some(job) = state.jobs.pop_front() else {
            state.has_thread = false;
            return THREAD_ENDED.notify_all();
        };
        drop(state);
        let _turn = Turn(());
        // The process could never end if this thread died.
        let _ = catch_unwind(AssertUnwindSafe(job));
    }
}

/// The exiting thread has lost its thread-local values by now, so it cannot join in the work.
extern "C" fn finish() {
    IS_AWAITED.store(true, Ordering::Relaxed);
    let state = THREAD_ENDED.wait_while(state(), |state| state.has_thread).unwrap_or_else(PoisonError::into_inner);
    state.bins.iter().for_each(|(bin, close)| close(bin));
}
