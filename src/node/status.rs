//! Bindings for an item's status, and for watching it.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use napi_derive::napi;
use tokio::{task::block_in_place, time::sleep};

use super::{
    call::NativeCall,
    outcome::Outcome,
    schedule::blocking,
    worktree::{Item, hex, reading, text},
};
use crate::{
    call::Call,
    error::Result,
    git::FileStatus,
    worktree::{ItemStatus, StatusWatch},
};

/// How often a watch is asked whether it is time to look.
const TICK: Duration = Duration::from_millis(50);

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

impl From<ItemStatus> for WorktreeStatus {
    fn from(status: ItemStatus) -> Self {
        let name = |status| match status {
            FileStatus::Conflicted => "conflicted",
            FileStatus::Added => "added",
            FileStatus::Deleted => "deleted",
            FileStatus::Modified => "modified",
            FileStatus::Untracked => "untracked",
        };
        let files =
            status.files.iter().map(|file| UncommittedFile { path: text(&file.path), status: name(file.status) });
        Self {
            head: hex(status.head.as_ref().and_then(|head| head.commit)),
            branch: status.head.and_then(|head| head.branch).map(|branch| branch.to_string()),
            ahead: status.ahead as f64,
            behind: status.behind as f64,
            unfinished: status.unfinished,
            files: files.collect(),
        }
    }
}

#[napi]
pub async fn item_status(call: &NativeCall, item: Item) -> Outcome<WorktreeStatus> {
    reading(call, item, |item| item.status().map(Into::into)).await
}

type Slot = Mutex<Option<StatusWatch>>;

fn lock(slot: &Slot) -> MutexGuard<'_, Option<StatusWatch>> {
    slot.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The watch also ends with this object, so a loop that is abandoned keeps nothing.
#[napi]
pub struct ItemWatch {
    item: Item,
    /// Empty during a look, so that `end` never waits for one.
    slot: Arc<Slot>,
}

#[napi]
impl ItemWatch {
    #[napi(constructor)]
    pub fn new(item: Item) -> Self {
        Self { item, slot: Arc::default() }
    }

    /// Waits for the next look, and gives null if that finds nothing new. So no call outlives its worker thread by long.
    #[napi]
    pub async fn look(&self, call: &NativeCall) -> Outcome<Option<WorktreeStatus>> {
        Outcome(look_when_due(call.call().clone(), self.item.clone(), self.slot.clone()).await)
    }

    #[napi]
    pub fn end(&self) {
        lock(&self.slot).take();
    }
}

async fn look_when_due(call: Call, item: Item, slot: Arc<Slot>) -> Result<Option<WorktreeStatus>> {
    let mut watch = lock(&slot).take().unwrap_or_default();
    let due = async {
        while !block_in_place(|| watch.is_due()) {
            sleep(TICK).await;
        }
    };
    call.wait("a change", due).await?;
    let Outcome(news) = blocking(&call, |call| watch.look(&item.for_call(call))).await;
    *lock(&slot) = Some(watch);
    Ok(news?.map(Into::into))
}
