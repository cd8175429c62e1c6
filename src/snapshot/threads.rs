//! Blocking work, off the async runtime's threads and bounded in how much runs at once.

use tokio::sync::Semaphore;

use crate::error::{Error, Result};

/// A few system calls.
pub async fn briefly<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    static SLOTS: Semaphore = Semaphore::const_new(32);
    run(&SLOTS, work).await
}

/// Packing or unpacking, which takes threads and buffers of its own. Brief work never queues behind it.
pub async fn at_length<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    static SLOTS: Semaphore = Semaphore::const_new(8);
    run(&SLOTS, work).await
}

async fn run<T: Send + 'static>(slots: &Semaphore, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let _slot = slots.acquire().await;
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|failure| match failure.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Err(Error::process_is_ending()),
    })
}
