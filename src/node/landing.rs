//! Bindings for an item's status, for syncing it, and for landing it.

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use napi_derive::napi;

use super::{
    call::NativeCall,
    outcome::Outcome,
    schedule::{blocking, queued_behind},
    worktree::{IntegrationOutcome, Item, changing, hex, reading, text, texts},
};
use crate::{
    call::{Place, Queue},
    error::{Result, error},
    git::FileStatus,
    worktree::{LandRequest, Synced, Verification},
};

#[napi(object, object_from_js = false)]
pub struct UncommittedFile {
    pub path: String,
    #[napi(ts_type = "'added' | 'modified' | 'deleted' | 'untracked' | 'conflicted'")]
    pub status: &'static str,
}

#[napi(object, object_from_js = false, use_nullable = true)]
pub struct WorktreeStatus {
    pub branch: Option<String>,
    pub head: Option<String>,
    pub ahead: f64,
    pub behind: f64,
    #[napi(ts_type = "'merge' | 'rebase' | 'cherry-pick' | 'revert' | null")]
    pub unfinished: Option<&'static str>,
    pub files: Vec<UncommittedFile>,
}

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
pub async fn item_status(call: &NativeCall, item: Item) -> Outcome<WorktreeStatus> {
    let name = |status| match status {
        FileStatus::Conflicted => "conflicted",
        FileStatus::Added => "added",
        FileStatus::Deleted => "deleted",
        FileStatus::Modified => "modified",
        FileStatus::Untracked => "untracked",
    };
    reading(call, item, |item| {
        let status = item.status()?;
        let files =
            status.files.iter().map(|(path, status)| UncommittedFile { path: text(path), status: name(*status) });
        Ok(WorktreeStatus {
            head: hex(status.head.as_ref().and_then(|head| head.commit)),
            branch: status.head.and_then(|head| head.branch).map(|branch| branch.to_string()),
            ahead: status.ahead as f64,
            behind: status.behind as f64,
            unfinished: status.unfinished,
            files: files.collect(),
        })
    })
    .await
}

#[napi]
pub async fn item_sync(call: &NativeCall, item: Item) -> Outcome<SyncOutcome> {
    changing(call, item, |item| {
        Ok(match item.sync()? {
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
    state: Mutex<Option<(Verification, Place)>>,
}

#[napi]
impl VerifiedLanding {
    #[napi(constructor)]
    pub fn new(item: Item, choices: LandChoices) -> Self {
        Self { item, choices, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, Option<(Verification, Place)>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the verified landings before it: first this process's, and then any other's.
    #[napi]
    pub async fn begin(&self, call: &NativeCall) -> Outcome<()> {
        static VERIFYING: Queue = Queue::new();
        let [_, base] = queues_of(&self.item);
        let place = VERIFYING.join(base);
        let reach_front = async {
            let request = self.choices.check()?;
            place.reach_front(call.call()).await.map(|()| request)
        };
        let request = match reach_front.await {
            Ok(request) => request,
            Err(refusal) => return Outcome(Err(refusal)),
        };
        blocking(call.call(), |call| {
            let verification = Verification::begin(&self.item.clone().for_call(call), request)?;
            *self.state() = Some((verification, place));
            Ok(())
        })
        .await
    }

    /// Null asks for the item's folder to be verified.
    #[napi]
    pub async fn advance(&self, call: &NativeCall) -> Outcome<Option<IntegrationOutcome>> {
        queued_behind(call.call(), queues_of(&self.item), |call| {
            let mut state = self.state();
            let (verification, _) = state.as_mut().ok_or_else(|| error!(Internal, "The landing has ended"))?;
            Ok(verification.advance(&self.item.clone().for_call(call))?.map(Into::into))
        })
        .await
    }

    #[napi]
    pub async fn end(&self, call: &NativeCall) -> Outcome<()> {
        let Some((verification, _place)) = self.state().take() else { return Outcome(Ok(())) };
        blocking(&call.call().shielded(), |call| {
            verification.end(&self.item.clone().for_call(call));
            Ok(())
        })
        .await
    }
}
