//! Where asynchronous calls run.

use std::{path::PathBuf, sync::LazyLock};

use super::outcome::Outcome;
use crate::{
    call::{Call, Queue, Slots},
    error::Result,
    fs::platform,
    parallel::Budget,
};

/// A generous count of what one running call has open: locks, packs, pipes, sockets and its threads' files.
const FILES_PER_CALL: u64 = 32;

/// A slot for each call that there are file descriptors and threads for.
pub fn slots(most: u64) -> Slots {
    let budget = Budget::of_this_process();
    let with_files = (platform::open_file_limit() / FILES_PER_CALL).clamp(2, most) as usize;
    let count = with_files.min(budget.running_calls());
    if budget.is_tight() { Slots::kept_while_blocked(count) } else { Slots::new(count) }
}

/// Runs blocking work on this thread, which hands its other tasks on. That saves waking two threads.
pub async fn blocking<T>(call: &Call, work: impl FnOnce(&Call) -> Result<T>) -> Outcome<T> {
    static RUNNING: LazyLock<Slots> = LazyLock::new(|| slots(64));
    match call.in_slot(&RUNNING).await {
        Ok(call) => tokio::task::block_in_place(|| Outcome::of(|| work(&call))),
        Err(aborted) => Outcome(Err(aborted)),
    }
}

/// As [`blocking`], after the calls that are queued for the same folder. They would wait on its lock anyway.
pub async fn queued<T>(call: &Call, folder: PathBuf, work: impl FnOnce(&Call) -> Result<T>) -> Outcome<T> {
    queued_behind(call, [folder], work).await
}

/// As [`queued`], in one queue after the other.
pub async fn queued_behind<T, const N: usize>(
    call: &Call,
    folders: [PathBuf; N],
    work: impl FnOnce(&Call) -> Result<T>,
) -> Outcome<T> {
    static WRITERS: Queue = Queue::new();
    let mut places = Vec::new();
    for folder in folders {
        let place = WRITERS.join(folder);
        if let Err(aborted) = place.reach_front(call).await {
            return Outcome(Err(aborted));
        }
        places.push(place);
    }
    blocking(call, work).await
}
