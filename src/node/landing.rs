//! Bindings for syncing an item, and for landing it.

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use napi_derive::napi;

use super::{
    call::NativeCall,
    outcome::Outcome,
    schedule::{blocking, queued_behind},
    worktree::{IntegrationOutcome, Item, changing, texts},
};
use crate::{
    call::{Call, Place, Queue},
    error::{Result, error},
    tree::Synced,
    worktree::{LandRequest, SyncStrategy, Verification},
};

#[napi(discriminant = "status", discriminant_case = "lowercase", object_from_js = false)]
pub enum SyncOutcome {
    Current,
    Updated { hash: String },
    Conflict { files: Vec<String> },
}

#[napi(object, object_to_js = false)]
pub struct LandChoices {
    pub strategy: Option<String>,
    pub message: Option<String>,
}

impl LandChoices {
    fn check(&self) -> Result<LandRequest> {
        LandRequest::new(self.strategy.as_deref(), self.message.clone())
    }
}

#[napi]
pub async fn item_sync(call: &NativeCall, item: Item, strategy: Option<String>) -> Outcome<SyncOutcome> {
    changing(call, item, |item| {
        Ok(match item.sync(SyncStrategy::named(strategy.as_deref())?)? {
            Synced::Current => SyncOutcome::Current,
            Synced::Updated(id) => SyncOutcome::Updated { hash: id.to_string() },
            Synced::Conflict(paths) => SyncOutcome::Conflict { files: texts(&paths) },
        })
    })
    .await
}

#[napi]
pub async fn item_abort_sync(call: &NativeCall, item: Item) -> Outcome<()> {
    changing(call, item, |item| item.abort_sync()).await
}

/// Landings on one branch take turns, and in these queues they hold no file while they wait.
fn queues_of(item: &Item) -> [PathBuf; 2] {
    [item.folder(), Path::new(&item.root).join(".git/landings").join(&item.base)]
}

#[napi]
pub async fn item_land(call: &NativeCall, item: Item, choices: LandChoices) -> Outcome<IntegrationOutcome> {
    queued_behind(call.call(), queues_of(&item), |call| item.for_call(call).land(&choices.check()?).map(Into::into))
        .await
}

/// A landing whose check runs in JavaScript, between two calls of `advance`. Its turn also ends with this object, so a
/// worker thread that is terminated does not keep the queue.
#[napi]
pub struct VerifiedLanding {
    item: Item,
    choices: LandChoices,
    /// Has this process's landings draw their tickets in the order of the calls.
    arrival: Mutex<Option<Place>>,
    verification: Mutex<Option<Verification>>,
}

#[napi]
impl VerifiedLanding {
    #[napi(constructor)]
    pub fn new(item: Item, choices: LandChoices) -> Self {
        static ARRIVALS: Queue = Queue::new();
        let [_, base] = queues_of(&item);
        let arrival = Some(ARRIVALS.join(base)).into();
        Self { item, choices, arrival, verification: Mutex::default() }
    }

    fn verification(&self) -> MutexGuard<'_, Option<Verification>> {
        self.verification.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the verified landings that were asked for before it, in any process.
    #[napi]
    pub async fn begin(&self, call: &NativeCall) -> Outcome<()> {
        Outcome(self.wait_for_turn(call.call()).await)
    }

    async fn wait_for_turn(&self, call: &Call) -> Result<()> {
        let arrival = self.arrival.lock().unwrap_or_else(PoisonError::into_inner).take();
        let arrival = arrival.ok_or_else(|| error!(Internal, "The landing has begun already"))?;
        let request = self.choices.check()?;
        arrival.reach_front(call).await?;
        let Outcome(ticket) = blocking(call, |call| Verification::join_queue(&self.item.clone().for_call(call))).await;
        drop(arrival);
        let turn = match ticket? {
            Some(ticket) => Some(ticket.wait(call).await?),
            None => None,
        };
        *self.verification() = Some(Verification::begin(request, turn));
        Ok(())
    }

    /// Null asks for the item's folder to be verified.
    #[napi]
    pub async fn advance(&self, call: &NativeCall) -> Outcome<Option<IntegrationOutcome>> {
        queued_behind(call.call(), queues_of(&self.item), |call| {
            let mut verification = self.verification();
            let verification = verification.as_mut().ok_or_else(|| error!(Internal, "The landing has ended"))?;
            Ok(verification.advance(&self.item.clone().for_call(call))?.map(Into::into))
        })
        .await
    }

    #[napi]
    pub async fn end(&self, call: &NativeCall) -> Outcome<()> {
        let Some(verification) = self.verification().take() else { return Outcome(Ok(())) };
        blocking(&call.call().shielded(), |call| {
            verification.end(&self.item.clone().for_call(call));
            Ok(())
        })
        .await
    }
}
