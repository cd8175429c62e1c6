//! Threads for the parallel part of one call.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::{Result, error};

/// Beyond this, the work here is bound by the filesystem, and many calls at once would only add threads.
const MOST_THREADS: usize = 8;
/// Walks recurse once for each nested folder, of which a path can have two thousand.
const STACK_BYTES: usize = 16 << 20;

pub fn thread_count() -> usize {
    static COUNT: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS));
    *COUNT
}

pub fn pool(threads: usize) -> Result<rayon::ThreadPool> {
    let built = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build();
    built.map_err(|cause| error!(Io, "Cannot start {threads} threads").caused_by(cause))
}

/// Runs `work`, and rayon's iterators inside it, on threads of its own: in a shared pool a small call would queue
/// behind a large one.
pub fn run<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    pool(thread_count())?.install(work)
}

/// Maps `items` in order, and stops at an error. Each thread has one `state`, which need not be shareable.
pub fn map_with<S, T: Sync, R: Send>(
    items: &[T],
    state: impl Fn() -> S + Sync,
    work: impl Fn(&S, &T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let shares = pool(thread_count())?.broadcast(|_| {
        let state = state();
        let claimed =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|at| *at < items.len());
        let share: Result<Vec<_>> = claimed.map(|at| Ok((at, work(&state, &items[at])?))).collect();
        share.inspect_err(|_| next.store(items.len(), Ordering::Relaxed))
    });
    let mut results: Vec<_> = shares.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    results.sort_by_key(|(at, _)| *at);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
