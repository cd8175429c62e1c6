//! The worktree calls. The JavaScript classes hold only names, and pass them with each call.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use napi_derive::napi;

use super::{
    call::NativeCall,
    outcome::Outcome,
    schedule::{blocking, queued, queued_behind},
};
use crate::{
    call::Call,
    error::Result,
    fs::RepoPathBuf,
    git::{BranchName, Id},
    handover::checkpoints,
    number,
    worktree::{self, AgentWorktree, Committed, Condition, Integration, IsolatedWorktree, Opened, Unsaved},
};

#[napi(object, object_to_js = false)]
#[derive(Clone)]
pub struct Item {
    pub root: String,
    pub path: String,
    pub branch: String,
    pub base: String,
}

impl Item {
    pub(super) fn folder(&self) -> PathBuf {
        Path::new(&self.root).join(&self.path)
    }

    pub(super) fn for_call(self, call: &Call) -> IsolatedWorktree {
        let (folder, Self { root, branch, base, .. }) = (self.folder(), self);
        IsolatedWorktree { folder, root: root.into(), branch: BranchName::new(&branch), base, call: call.clone() }
            .with_plain_base()
    }
}

#[napi(object, object_to_js = false)]
pub struct Setup {
    pub start_point: Option<String>,
    pub copy_ignored: Vec<String>,
    pub link_ignored: Vec<String>,
    pub submodules: bool,
}

impl From<Setup> for worktree::Setup {
    fn from(Setup { start_point, copy_ignored, link_ignored, submodules }: Setup) -> Self {
        Self { start_point, extras: worktree::Extras { copy_ignored, link_ignored, submodules } }
    }
}

#[napi(object, object_from_js = false, use_nullable = true)]
pub struct CommitResult {
    pub hash: Option<String>,
    pub skipped_ignored: Vec<String>,
}

impl From<Committed> for CommitResult {
    fn from(Committed { id, skipped }: Committed) -> Self {
        Self { hash: hex(id), skipped_ignored: skipped }
    }
}

#[napi(discriminant = "status", discriminant_case = "lowercase", object_from_js = false)]
pub enum IntegrationOutcome {
    Merged { hash: String },
    Conflict { files: Vec<String> },
    Empty,
}

impl From<Integration> for IntegrationOutcome {
    fn from(outcome: Integration) -> Self {
        match outcome {
            Integration::Merged(id) => Self::Merged { hash: id.to_string() },
            Integration::Conflict(paths) => Self::Conflict { files: texts(&paths) },
            Integration::Empty => Self::Empty,
        }
    }
}

#[napi(object, object_from_js = false)]
pub struct BranchDiff {
    pub files: Vec<String>,
    pub unified_diff: String,
    pub stat: String,
}

#[napi(object, object_from_js = false, use_nullable = true)]
pub struct PreviewFile {
    pub path: String,
    pub added: Option<f64>,
    pub removed: Option<f64>,
}

#[napi(object, object_from_js = false)]
pub struct Preview {
    pub files: Vec<PreviewFile>,
    pub conflicts: Vec<String>,
}

#[napi(object, object_from_js = false, use_nullable = true)]
pub struct WorktreeInfo {
    pub path: String,
    pub branch: Option<String>,
    pub head: Option<String>,
    #[napi(ts_type = "'clean' | 'dirty' | 'missing' | 'broken'")]
    pub state: &'static str,
    pub locked: bool,
    pub unmerged_commits: f64,
}

pub(super) fn hex(id: Option<Id>) -> Option<String> {
    id.map(|id| id.to_string())
}

pub(super) fn text(bytes: &[u8]) -> String {
    bytes.to_str_lossy().into_owned()
}

pub(super) fn texts(paths: &[RepoPathBuf]) -> Vec<String> {
    paths.iter().map(|path| text(path)).collect()
}

fn unsaved(keep: bool) -> Unsaved {
    if keep { Unsaved::Keep } else { Unsaved::Delete }
}

pub(super) fn path_text(path: PathBuf) -> String {
    path.to_string_lossy().into_owned()
}

fn agents(cwd: &str, call: &Call) -> AgentWorktree {
    AgentWorktree { cwd: cwd.into(), call: call.clone() }
}

async fn on_agent<T>(
    call: &NativeCall,
    cwd: String,
    id: String,
    method: impl FnOnce(&AgentWorktree, &str) -> Result<T>,
) -> Outcome<T> {
    queued(call.call(), agents(&cwd, call.call()).folder(&id), |call| method(&agents(&cwd, call), &id)).await
}

pub(super) async fn changing<T>(
    call: &NativeCall,
    item: Item,
    method: impl FnOnce(&IsolatedWorktree) -> Result<T>,
) -> Outcome<T> {
    queued(call.call(), item.folder(), |call| method(&item.for_call(call))).await
}

pub(super) async fn reading<T>(
    call: &NativeCall,
    item: Item,
    method: impl FnOnce(&IsolatedWorktree) -> Result<T>,
) -> Outcome<T> {
    blocking(call.call(), |call| method(&item.for_call(call))).await
}

#[napi]
pub async fn agent_create(call: &NativeCall, cwd: String, id: String) -> Outcome<String> {
    on_agent(call, cwd, id, |agents, id| agents.create(id).map(path_text)).await
}

#[napi]
pub async fn agent_merge(call: &NativeCall, cwd: String, id: String) -> Outcome<bool> {
    // Merges into one root take turns, and here they hold no file while they wait.
    let queues = [agents(&cwd, call.call()).folder(&id), Path::new(&cwd).join(".git/merges")];
    queued_behind(call.call(), queues, |call| checkpoints::merge(&agents(&cwd, call), &id)).await
}

#[napi]
pub async fn agent_cleanup(call: &NativeCall, cwd: String, id: String, keep: bool) -> Outcome<()> {
    on_agent(call, cwd, id, |agents, id| checkpoints::cleanup(agents, id, unsaved(keep))).await
}

#[napi]
pub async fn agent_commit(
    call: &NativeCall,
    cwd: String,
    message: String,
    paths: Vec<String>,
) -> Outcome<CommitResult> {
    queued(call.call(), cwd.clone().into(), |call| agents(&cwd, call).commit(&message, &paths).map(Into::into)).await
}

#[napi]
pub async fn agent_head(call: &NativeCall, cwd: String) -> Outcome<Option<String>> {
    blocking(call.call(), |call| agents(&cwd, call).head().map(hex)).await
}

#[napi]
pub async fn item_create(call: &NativeCall, item: Item, setup: Setup) -> Outcome<()> {
    changing(call, item, move |item| item.create(&setup.into())).await
}

#[napi(ts_return_type = "Promise<'created' | 'adopted' | 'restored'>")]
pub async fn item_open(call: &NativeCall, item: Item, setup: Setup) -> Outcome<&'static str> {
    changing(call, item, move |item| {
        Ok(match checkpoints::open(item, &setup.into())? {
            Opened::Created => "created",
            Opened::Adopted => "adopted",
            Opened::Restored => "restored",
        })
    })
    .await
}

#[napi]
pub async fn item_recover(call: &NativeCall, item: Item, id: String, setup: Setup) -> Outcome<()> {
    changing(call, item, |item| checkpoints::recover(item, &id, &setup.into())).await
}

#[napi]
pub async fn item_commit(call: &NativeCall, item: Item, message: String, paths: Vec<String>) -> Outcome<CommitResult> {
    changing(call, item, move |item| item.commit(&message, &paths).map(Into::into)).await
}

/// For a commit whose arguments never got here.
#[napi]
pub async fn item_note_failed_commit(call: &NativeCall, item: Item) -> Outcome<()> {
    reading(call, item, |item| {
        item.note_failed_commit();
        Ok(())
    })
    .await
}

#[napi]
pub async fn item_head(call: &NativeCall, item: Item) -> Outcome<Option<String>> {
    reading(call, item, |item| item.head().map(hex)).await
}

#[napi]
pub async fn item_is_clean(call: &NativeCall, item: Item) -> Outcome<bool> {
    reading(call, item, IsolatedWorktree::is_clean).await
}

#[napi]
pub async fn item_has_commits(call: &NativeCall, item: Item) -> Outcome<bool> {
    reading(call, item, IsolatedWorktree::has_commits).await
}

#[napi]
pub async fn item_diff(call: &NativeCall, item: Item, uncommitted: bool) -> Outcome<BranchDiff> {
    reading(call, item, |item| {
        let diff = if uncommitted { item.diff_with_uncommitted() } else { item.diff() }?;
        let files = diff.files.iter().map(|file| text(&file.path)).collect();
        Ok(BranchDiff { files, unified_diff: text(&diff.patch), stat: text(diff.stat.trim_ascii()) })
    })
    .await
}

#[napi]
pub async fn item_preview(call: &NativeCall, item: Item) -> Outcome<Preview> {
    reading(call, item, |item| {
        let preview = item.preview()?;
        let files = preview.files.iter().map(|file| PreviewFile {
            path: text(&file.path),
            added: file.lines.map(|lines| lines.added as f64),
            removed: file.lines.map(|lines| lines.removed as f64),
        });
        Ok(Preview { files: files.collect(), conflicts: texts(&preview.conflicts) })
    })
    .await
}

#[napi]
pub async fn item_integrate(call: &NativeCall, item: Item) -> Outcome<IntegrationOutcome> {
    queued(call.call(), item.root.clone().into(), |call| item.for_call(call).integrate().map(Into::into)).await
}

#[napi]
pub async fn item_remove(call: &NativeCall, item: Item, keep: bool) -> Outcome<()> {
    changing(call, item, |item| checkpoints::remove(item, unsaved(keep))).await
}

#[napi]
pub async fn item_evict(call: &NativeCall, item: Item) -> Outcome<Option<String>> {
    changing(call, item, |item| checkpoints::evict(item).map(hex)).await
}

#[napi]
pub async fn list_worktrees(call: &NativeCall, root: String) -> Outcome<Vec<WorktreeInfo>> {
    let mirror = |info: worktree::WorktreeInfo| WorktreeInfo {
        path: path_text(info.folder),
        branch: info.head.branch.map(|branch| branch.to_string()),
        head: hex(info.head.commit),
        state: match info.condition {
            Condition::Clean => "clean",
            Condition::Dirty => "dirty",
            Condition::Missing => "missing",
            Condition::Broken => "broken",
        },
        locked: info.is_locked,
        unmerged_commits: info.unmerged_commits.map_or(f64::INFINITY, |count| count as f64),
    };
    blocking(call.call(), |call| Ok(worktree::list(root.as_ref(), call)?.into_iter().map(mirror).collect())).await
}

#[napi]
pub async fn keep_spare_worktrees(
    call: &NativeCall,
    root: String,
    count: f64,
    keep_ignored: Vec<String>,
) -> Outcome<()> {
    queued(call.call(), Path::new(&root).join(".git/spares"), |call| {
        let count = usize::try_from(number::whole("count", count)?).unwrap_or(usize::MAX);
        worktree::spares::keep(root.as_ref(), &worktree::spares::Settings { count, keep_ignored }, call)
    })
    .await
}
