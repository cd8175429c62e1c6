//! The parallel part of a call. The calling thread does the work, and the threads of one bounded pool help it.
//!
//! | Module | Job |
//! | --- | --- |
//! | `pool` | Which thread helps whom |
//! | `budget` | How many threads there may be |
//! | `stack` | Stacks that are large enough for the deepest tree |

mod budget;
mod pool;
mod stack;
#[cfg(test)]
mod tests;

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError, mpsc},
};

pub use budget::Budget;
use pool::{Load, Pool};
pub use stack::{LARGE_STACK_BYTES, note_large_stack, spawn};

use crate::error::{Result, fail};

/// Runs `work` on a large stack. Each walk inside it asks for help from its start, and all share the call's helpers.
pub fn run<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    stack::on_large_stack(|| if is_running() { work() } else { Pool::shared().in_new_team(Load::Processor, work) })
}

/// As [`run`], for work that waits on the disk, such as unlinking or flushing. It gets many more helpers.
pub fn run_on_disk<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    stack::on_large_stack(|| match pool::current_load() {
        Some(Load::Disk) => work(),
        _ => Pool::shared().in_new_team(Load::Disk, work),
    })
}

/// Whether this thread is inside [`run`] or [`run_on_disk`], or helps a thread that is.
pub fn is_running() -> bool {
    pool::current_load().is_some()
}

/// Maps `items`, and gives the results in their order. After an error, no further item is begun.
pub fn map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator + Send>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    map_with_state(items.into_iter(), || (), |(), item| work(item))
}

/// As [`map`], without results.
pub fn for_each<T: Send>(
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator + Send>,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    map(items, work).map(drop)
}

/// As [`map`]. Each thread has one `state`, which need not be shareable.
pub fn map_with<S, T: Sync, R: Send>(
    items: &[T],
    state: impl Fn() -> S + Sync,
    work: impl Fn(&S, &T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    map_with_state(items.iter(), state, work)
}

fn map_with_state<S, T: Send, R: Send>(
    items: impl ExactSizeIterator<Item = T> + Send,
    new_state: impl Fn() -> S + Sync,
    work: impl Fn(&S, T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let count = items.len();
    if count == 0 {
        return Ok(Vec::new());
    }
    let unclaimed = Mutex::new(Some(items.enumerate()));
    let claim = || lock(&unclaimed).as_mut()?.next();
    let outcomes = Mutex::new(Vec::from_iter(std::iter::repeat_with(|| None).take(count)));
    let work_off = || {
        let mut state = None;
        while let Some((position, item)) = claim() {
            let outcome = work(state.get_or_insert_with(&new_state), item);
            if outcome.is_err() {
                *lock(&unclaimed) = None;
            }
            lock(&outcomes)[position] = Some(outcome);
        }
    };
    run(|| {
        if count == 1 {
            work_off()
        } else {
            pool::share(&work_off, work_off)
        }
        Ok(())
    })?;
    // Only items after an error have no outcome.
    outcomes.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().flatten().collect()
}

/// Makes something of each item in parallel, and consumes the results on this thread, in order.
///
/// Each item comes with its weight. No item is begun while `most_weight` has been begun and not yet consumed.
pub fn pipeline<T: Send, R: Send>(
    items: impl Iterator<Item = (T, u64)>,
    most_weight: u64,
    make: impl Fn(T) -> Result<R> + Sync,
    mut consume: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let mut items = items.peekable();
    let Some(first) = items.next() else { return Ok(()) };
    if items.peek().is_none() {
        return consume(make(first.0)?);
    }
    let mut items = std::iter::once(first).chain(items);

    let (post, tasks) = mpsc::channel();
    let tasks = Mutex::new(tasks);
    let perform = |(item, reply): (T, mpsc::SyncSender<Result<R>>)| drop(reply.send(make(item)));
    let wait_for_task = || lock(&tasks).recv().ok();
    // A helper that holds the lock is about to take the next task.
    let spare_task = || tasks.try_lock().ok()?.try_recv().ok();
    let help = || std::iter::from_fn(wait_for_task).for_each(perform);

    pool::share(&help, || {
        // Dropping the sender sends the helpers home.
        let post = post;
        let mut awaited = VecDeque::new();
        let mut begun_weight = 0;
        loop {
            while (awaited.is_empty() || begun_weight < most_weight)
                && let Some((item, weight)) = items.next()
            {
                let (reply, result) = mpsc::sync_channel(1);
                let _ = post.send((item, reply));
                awaited.push_back((result, weight));
                begun_weight += weight;
            }
            let Some((result, weight)) = awaited.pop_front() else { return Ok(()) };
            let made = loop {
                if let Ok(made) = result.try_recv() {
                    break Ok(made);
                }
                let Some(task) = spare_task() else { break result.recv() };
                perform(task);
            };
            let Ok(made) = made else { fail!(Internal, "A thread stopped in the middle of its work") };
            consume(made?)?;
            begun_weight -= weight;
        }
    })
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
