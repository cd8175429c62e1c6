//! The bound on calls that run at once, which keeps hundreds of calls from using up the file descriptors.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Call, log};
use crate::error::{Error, Result};

pub struct Slots(Arc<Semaphore>);

impl Slots {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Semaphore::new(count)))
    }
}

/// A call's right to run, which it gives back while it waits.
pub(super) struct Slot {
    slots: Arc<Semaphore>,
    permit: Mutex<Option<OwnedSemaphorePermit>>,
}

impl Call {
    /// Waits for a slot. It is free again once the returned call and its clones are dropped.
    pub async fn in_slot(&self, Slots(slots): &Slots) -> Result<Self> {
        self.check()?;
        let call = Self { slot: Some(Arc::new(Slot { slots: slots.clone(), permit: None.into() })), ..self.clone() };
        call.take_slot().await.map(|()| call)
    }

    pub(super) fn release_slot(&self) {
        self.hold(None);
    }

    pub(super) async fn take_slot(&self) -> Result<()> {
        let Some(Slot { slots, .. }) = self.slot.as_deref() else { return Ok(()) };
        if slots.available_permits() == 0 {
            log!(self, "waiting for one of the running calls to end");
        }
        let permit = self.unless_aborted(slots.clone().acquire_owned()).await?;
        self.hold(Some(permit.map_err(|_| Error::process_is_ending())?));
        Ok(())
    }

    fn hold(&self, permit: Option<OwnedSemaphorePermit>) {
        if let Some(slot) = &self.slot {
            *slot.permit.lock().unwrap_or_else(PoisonError::into_inner) = permit;
        }
    }
}
