//! The bound on calls that run at once, which keeps hundreds of calls from using up the file descriptors and the
//! threads.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Call, log};
use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Slots {
    free: Arc<Semaphore>,
    are_kept_while_blocked: bool,
}

impl Slots {
    pub fn new(count: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(count)), are_kept_while_blocked: false }
    }

    /// Slots that bound the threads too: a call keeps its slot while it waits with a blocked thread.
    pub fn kept_while_blocked(count: usize) -> Self {
        Self { are_kept_while_blocked: true, ..Self::new(count) }
    }
}

/// A call's right to run, which it gives back while it waits.
pub(super) struct Slot {
    slots: Slots,
    permit: Mutex<Option<OwnedSemaphorePermit>>,
    /// Several requests of a call may end their waits at once, and must not take a permit each.
    taking: tokio::sync::Mutex<()>,
}

impl Call {
    /// Waits for a slot. It is free again once the returned call and its clones are dropped.
    pub async fn in_slot(&self, slots: &Slots) -> Result<Self> {
        self.check()?;
        let slot = Slot { slots: slots.clone(), permit: None.into(), taking: ().into() };
        let call = Self { slot: Some(Arc::new(slot)), ..self.clone() };
        call.take_slot().await.map(|()| call)
    }

    /// The same call, for a wait that blocks its thread.
    pub(super) fn for_blocking(&self) -> Self {
        Self { slot: self.slot.clone().filter(|slot| !slot.slots.are_kept_while_blocked), ..self.clone() }
    }

    pub(super) fn release_slot(&self) {
        self.hold(None);
    }

    pub(super) async fn take_slot(&self) -> Result<()> {
        let Some(Slot { slots, permit, taking }) = self.slot.as_deref() else { return Ok(()) };
        let _taking = self.unless_aborted(taking.lock()).await?;
        if permit.lock().unwrap_or_else(PoisonError::into_inner).is_some() {
            return Ok(());
        }
        if slots.free.available_permits() == 0 {
            log!(self, "waiting for one of the running calls to end");
        }
        let permit = self.unless_aborted(slots.free.clone().acquire_owned()).await?;
        self.hold(Some(permit.map_err(|_| Error::process_is_ending())?));
        Ok(())
    }

    fn hold(&self, permit: Option<OwnedSemaphorePermit>) {
        if let Some(slot) = &self.slot {
            *slot.permit.lock().unwrap_or_else(PoisonError::into_inner) = permit;
        }
    }
}
