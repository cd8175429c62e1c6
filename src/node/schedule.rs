//! Where asynchronous calls run. A call that waits for its turn holds no thread and no file.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, LazyLock, Mutex, PoisonError, Weak},
};

use tokio::sync::Semaphore;

use super::outcome::{Outcome, from_panic};
use crate::{
    error::{Error, Result},
    fs::platform,
};

/// A generous count of what one running call has open: locks, packs, pipes, sockets and its threads' files.
const FILES_PER_CALL: u64 = 32;

/// A slot for each call that there are file descriptors for.
fn slots(most: u64) -> Semaphore {
    Semaphore::new((platform::open_file_limit() / FILES_PER_CALL).clamp(2, most) as usize)
}

/// Runs blocking work on this thread, which hands its other tasks on. That saves waking two threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Outcome<T> {
    static RUNNING: LazyLock<Semaphore> = LazyLock::new(|| slots(64));
    let _slot = RUNNING.acquire().await;
    tokio::task::block_in_place(|| Outcome::of(work))
}

/// As [`blocking`], after the calls that are queued for the same folder. They would wait on its lock anyway.
pub async fn blocking_in_turn<T: Send + 'static>(
    folder: PathBuf,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Outcome<T> {
    let queue = queue_for(folder);
    let _turn = queue.lock().await;
    blocking(work).await
}

/// As [`task`], in a slot among the stores' running calls.
pub async fn store_call<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Outcome<T> {
    static RUNNING: LazyLock<Semaphore> = LazyLock::new(|| slots(256));
    let _slot = RUNNING.acquire().await;
    task(work).await
}

/// Runs asynchronous work as a task of its own, so that a panic in it becomes an error.
pub async fn task<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Outcome<T> {
    Outcome(tokio::spawn(work).await.unwrap_or_else(|failure| match failure.try_into_panic() {
        Ok(panic) => Err(from_panic(&*panic)),
        Err(_) => Err(Error::cancelled()),
    }))
}

type Queue = tokio::sync::Mutex<()>;

fn queue_for(folder: PathBuf) -> Arc<Queue> {
    static QUEUES: LazyLock<Mutex<HashMap<PathBuf, Weak<Queue>>>> = LazyLock::new(Mutex::default);

    let mut queues = QUEUES.lock().unwrap_or_else(PoisonError::into_inner);
    queues.retain(|_, queue| queue.strong_count() > 0);
    queues.get(&folder).and_then(Weak::upgrade).unwrap_or_else(|| {
        let queue = Arc::default();
        queues.insert(folder, Arc::downgrade(&queue));
        queue
    })
}
