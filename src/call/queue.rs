//! Calls of this process that concern one folder, in the order in which they joined. One that waits here holds no
//! thread and no file, so only the first of them ever polls the folder's lock.

use std::{
    collections::{BTreeMap, VecDeque},
    path::PathBuf,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use futures_util::future::{Either, select};
use tokio::sync::Notify;

use super::{Call, Hold, Lock, waits_for_its_caller};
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
    hold: OnceLock<Hold>,
}

impl Queue {
    pub const fn new() -> Self {
        Self(Mutex::new(Lines::new()))
    }

    pub fn join(&'static self, folder: PathBuf) -> Place {
        let is_first = Arc::new(Notify::new());
        self.lines().entry(folder.clone()).or_default().push_back(is_first.clone());
        Place { queue: self, folder, is_first, hold: OnceLock::new() }
    }

    fn lines(&self) -> MutexGuard<'_, Lines> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Place {
    /// Waits until all before it have left. Fails if the first of them waits for this call.
    pub async fn reach_front(&self, call: &Call) -> Result<()> {
        let lock = Lock::Line(std::ptr::from_ref(self.queue).addr(), self.folder.clone());
        self.wait(call, &lock).await?;
        self.hold.get_or_init(|| call.count_as_held(lock));
        Ok(())
    }

    async fn wait(&self, call: &Call, lock: &Lock) -> Result<()> {
        let front = self.queue.lines().get(&self.folder).and_then(|line| line.front().cloned());
        if front.is_some_and(|front| Arc::ptr_eq(&front, &self.is_first)) {
            return call.check();
        }
        let what = format!("earlier calls on {}", self.folder.display());
        match call.wait(&what, select(pin!(self.is_first.notified()), pin!(call.until_held_by_caller(lock)))).await? {
            Either::Left(_) => Ok(()),
            Either::Right(_) => Err(waits_for_its_caller(&what)),
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.hold.take();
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
