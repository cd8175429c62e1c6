//! Threads for the parallel part of one call.

use crate::error::{Code, Error, Result};

/// Beyond this, the work here is bound by the filesystem, and many calls at once would only add threads.
const MOST_THREADS: usize = 8;

pub fn thread_count() -> usize {
    static COUNT: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS));
    *COUNT
}

pub fn pool(threads: usize) -> Result<rayon::ThreadPool> {
    let built = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    built.map_err(|cause| Error::new(Code::Io, format!("Cannot start {threads} threads: {cause}")))
}

/// Runs `work`, and rayon's iterators inside it, on threads of its own: in a shared pool a small call would queue
/// behind a large one.
pub fn run<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    pool(thread_count())?.install(work)
}
