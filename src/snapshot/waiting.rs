//! The bound on the store calls that pack or unpack at once.

use std::sync::LazyLock;

use tokio::task::block_in_place;

use crate::{
    call::{Call, Slots},
    error::Result,
};

/// Packs or unpacks, which takes threads and buffers of its own, so only a few do it at once.
pub async fn heavy<T>(call: &Call, work: impl FnOnce(&Call) -> Result<T>) -> Result<T> {
    static RUNNING: LazyLock<Slots> = LazyLock::new(|| Slots::new(8));
    let call = call.in_slot(&RUNNING).await?;
    block_in_place(|| work(&call))
}
