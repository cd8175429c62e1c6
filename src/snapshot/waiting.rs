//! Waits that hold no thread.

use std::{
    fmt::Display,
    sync::LazyLock,
    time::{Duration, Instant},
};

use tokio::{task::block_in_place, time::sleep};

use crate::{
    call::{Call, Slots},
    error::Result,
};

/// As [`Call::wait_until`], but asleep between the attempts, since hundreds of sessions may wait at once.
pub async fn until<T>(call: &Call, what: impl Display, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    call.check()?;
    if let Some(value) = block_in_place(&mut attempt)? {
        return Ok(value);
    }
    let started = Instant::now();
    let polling = async {
        loop {
            // Short at first, since most locks are held for milliseconds.
            sleep((started.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(25))).await;
            if let Some(value) = block_in_place(&mut attempt)? {
                return Ok(value);
            }
        }
    };
    call.wait(what, polling).await?
}

/// Packs or unpacks, which takes threads and buffers of its own, so only a few do it at once.
pub async fn heavy<T>(call: &Call, work: impl FnOnce(&Call) -> Result<T>) -> Result<T> {
    static RUNNING: LazyLock<Slots> = LazyLock::new(|| Slots::new(8));
    let call = call.in_slot(&RUNNING).await?;
    block_in_place(|| work(&call))
}
