//! Calls of this process that concern one folder, in the order in which they joined. One that waits here holds no
//! thread and no file, so only the first of them ever polls the folder's lock.

use std::{
    collections::{BTreeMap, VecDeque},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::Notify;

use super::Call;
use crate::error::Result;

type Lines = BTreeMap<PathBuf, VecDeque<Arc<Notify>>>;

/// One line for each folder.
#[derive(Default)]
pub struct Queue(Mutex<Lines>);

/// Holds up those behind it until it is dropped.
pub struct Place {
    queue: &'static Queue,
    folder: PathBuf,
    is_first: Arc<Notify>,
}

impl Queue {
    pub const fn new() -> Self {
        Self(Mutex::new(Lines::new()))
    }

    pub fn join(&'static self, folder: PathBuf) -> Place {
        let is_first = Arc::new(Notify::new());
        self.lines().entry(folder.clone()).or_default().push_back(is_first.clone());
        Place { queue: self, folder, is_first }
    }

    fn lines(&self) -> MutexGuard<'_, Lines> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Place {
    /// Waits until all before it have left.
    pub async fn reach_front(&self, call: &Call) -> Result<()> {
        let front = self.queue.lines().get(&self.folder).and_then(|line| line.front().cloned());
        if front.is_some_and(|front| Arc::ptr_eq(&front, &self.is_first)) {
            return call.check();
        }
        let what = format!("earlier calls on {}", self.folder.display());
        call.wait(&what, self.is_first.notified()).await
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut lines = self.queue.lines();
        let Some(line) = lines.get_mut(&self.folder) else { return };
        line.retain(|other| !Arc::ptr_eq(other, &self.is_first));
        match line.front() {
            Some(next) => next.notify_one(),
            None => drop(lines.remove(&self.folder)),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_call_that_gives_up_lets_nobody_jump_the_line() {
        static QUEUE: Queue = Queue::new();
        let is_served = |place: &Place| place.reach_front(&Call::default()).now_or_never().is_some();
        let [first, second, third] = [(); 3].map(|()| QUEUE.join("a".into()));
        assert!(is_served(&first) && is_served(&QUEUE.join("b".into())));
        drop(second);
        assert!(!is_served(&third));
        drop(first);
        assert!(is_served(&third));
        drop(third);
        assert!(QUEUE.lines().is_empty());
    }
}
