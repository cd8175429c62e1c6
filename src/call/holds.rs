//! The locks that a call holds, so that a call that it waits for does not wait for them in turn.
//!
//! A call waits for the calls that its hooks, filters and signers make, which learn of its locks through a variable.
//! It also waits for those that a turn's body or a `verify` awaits, of which `lib/bodies.js` tells it.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak},
};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::sync::Notify;

use super::Call;
use crate::error::{Error, error};

/// Lists the lock files, one to a line.
const VARIABLE: &str = "AGENT_STATE_LOCKS";
/// Bounds the walk up the processes, whose ids may have been reused.
const MOST_ANCESTORS: usize = 64;

static INHERITED: LazyLock<Vec<PathBuf>> =
    LazyLock::new(|| std::env::var(VARIABLE).unwrap_or_default().lines().map(PathBuf::from).collect());

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lock {
    File(PathBuf),
    /// The front of one folder's line in a [`Queue`](super::Queue), which is known by its address.
    Line(usize, PathBuf),
}

#[derive(Debug, Default)]
pub(super) struct Holds {
    own: Mutex<Vec<Lock>>,
    /// Those of the calls in this process that await this one.
    callers: Mutex<Vec<Weak<Holds>>>,
    has_new_caller: Notify,
}

/// Counts a lock as the call's until it is dropped.
#[derive(Debug)]
pub struct Hold(Arc<Holds>, Lock);

impl Drop for Hold {
    fn drop(&mut self) {
        locked(&self.0.own).retain(|lock| *lock != self.1);
    }
}

impl Call {
    pub fn count_as_held(&self, lock: Lock) -> Hold {
        locked(&self.holds.own).push(lock.clone());
        Hold(self.holds.clone(), lock)
    }

    /// Notes that `caller` cannot go on before this call has ended.
    pub fn is_awaited_by(&self, caller: &Self) {
        let (caller, mut callers) = (Arc::downgrade(&caller.holds), locked(&self.holds.callers));
        if !callers.iter().any(|known| known.ptr_eq(&caller)) {
            callers.push(caller);
            self.holds.has_new_caller.notify_waiters();
        }
    }

    /// The variable that tells a git command's children which lock files are held for them, if any are.
    pub fn locks_for_children(&self) -> Option<(&'static str, String)> {
        let own = locked(&self.holds.own);
        let files = INHERITED.iter().chain(own.iter().filter_map(Lock::file));
        let lines: Vec<_> = files.filter_map(|file| file.to_str()).collect();
        (!lines.is_empty()).then(|| (VARIABLE, lines.join("\n")))
    }

    /// Whether the holder of this lock file waits for this call.
    pub fn is_held_by_caller(&self, file: &Path) -> bool {
        let is_same = |other: &PathBuf| file.canonicalize().is_ok_and(|it| other.canonicalize().ok() == Some(it));
        self.locks_of_callers().iter().filter_map(Lock::file).any(is_same)
            || INHERITED.iter().any(is_same) && runs_below_git()
    }

    /// Ends once a call that waits for this one turns out to hold `lock`.
    pub(super) async fn until_held_by_caller(&self, lock: &Lock) {
        loop {
            let news = self.holds.has_new_caller.notified();
            if self.locks_of_callers().contains(lock) {
                return;
            }
            news.await;
        }
    }

    fn locks_of_callers(&self) -> Vec<Lock> {
        let callers = locked(&self.holds.callers);
        callers.iter().filter_map(Weak::upgrade).flat_map(|caller| locked(&caller.own).clone()).collect()
    }
}

impl Lock {
    fn file(&self) -> Option<&PathBuf> {
        match self {
            Self::File(file) => Some(file),
            Self::Line(..) => None,
        }
    }
}

/// `what` completes "would wait for ...".
pub fn waits_for_its_caller(what: impl Display) -> Error {
    error!(Locked, "This call would wait for {what}, and so for the call that it runs in, which waits for this one")
        .advising("Make it once that call has ended")
}

/// A hook's background job inherits the variable too. Nobody waits for it, and it has no git above it once the hook ends.
fn runs_below_git() -> bool {
    let Ok(mut system) = System::new() else { return false };
    let mut next = Some(Pid::from_u32(std::process::id()));
    let mut childs_start = u64::MAX;
    for _ in 0..MOST_ANCESTORS {
        let Some(id) = next else { break };
        let facts = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, facts);
        // On Windows a process keeps the id of a parent that has ended, and a later process may have that id now.
        let Some(process) = system.process(id).filter(|it| it.start_time() <= childs_start) else { break };
        childs_start = process.start_time();
        if process.name() == "git" || process.name() == "git.exe" {
            return true;
        }
        next = process.parent();
    }
    false
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
