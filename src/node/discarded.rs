//! Bindings for discarded work, and for the disk that it and the rest take.

use std::time::Duration;

use napi_derive::napi;

use super::{
    call::NativeCall,
    items::ItemCommit,
    outcome::Outcome,
    schedule::blocking,
    worktree::{hex, text, texts},
};
use crate::{handover, number, tree::discarded, worktree};

#[napi(object, object_from_js = false)]
pub struct DiskUsage {
    pub items: f64,
    pub discarded: f64,
    pub spares: f64,
    pub checkpoints: f64,
}

#[napi(object, object_from_js = false, use_nullable = true)]
pub struct DiscardedWork {
    pub id: String,
    pub path: String,
    pub branch: Option<String>,
    pub base_branch: Option<String>,
    pub head: Option<String>,
    pub discarded_at: String,
    pub files: Vec<String>,
    #[napi(ts_type = "'removed' | 'evicted' | 'displaced'")]
    pub reason: String,
    pub ignored: Vec<String>,
    pub size_bytes: f64,
}

#[napi]
pub async fn list_discarded(call: &NativeCall, root: String) -> Outcome<Vec<DiscardedWork>> {
    let mirror = |discarded::Listed { id, record, bytes }| DiscardedWork {
        id,
        path: record.path,
        branch: Some(record.branch.to_string()),
        base_branch: record.base,
        head: hex(record.head),
        discarded_at: record.discarded_at,
        files: texts(&record.files),
        reason: record.reason.name().to_owned(),
        ignored: record.ignored.iter().map(|ignored| text(&ignored.path)).collect(),
        size_bytes: bytes as f64,
    };
    blocking(call.call(), |call| Ok(discarded::list(root.as_ref(), call)?.into_iter().map(mirror).collect())).await
}

#[napi]
pub async fn prune_discarded(
    call: &NativeCall,
    root: String,
    older_than_ms: Option<f64>,
    dry_run: bool,
) -> Outcome<Vec<String>> {
    blocking(call.call(), |call| {
        let age = older_than_ms.map(|age| number::limit("olderThanMs", age.ceil())).transpose()?;
        let prune = if dry_run { discarded::prunable } else { discarded::prune };
        prune(root.as_ref(), age.map_or(discarded::LIFETIME, Duration::from_millis), call)
    })
    .await
}

#[napi]
pub async fn discarded_commits(call: &NativeCall, root: String, id: String) -> Outcome<Vec<ItemCommit>> {
    blocking(call.call(), |call| {
        Ok(worktree::discarded_commits(root.as_ref(), &id, call)?.iter().map(Into::into).collect())
    })
    .await
}

#[napi]
pub async fn disk_usage(call: &NativeCall, root: String) -> Outcome<DiskUsage> {
    let mirror = |usage: handover::DiskUsage| DiskUsage {
        items: usage.items as f64,
        discarded: usage.discarded as f64,
        spares: usage.spares as f64,
        checkpoints: usage.checkpoints as f64,
    };
    blocking(call.call(), |call| handover::disk_usage(root.as_ref(), call).map(mirror)).await
}
