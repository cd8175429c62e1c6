//! The worktree calls. The JavaScript classes hold only names, and pass them with each call.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use napi_derive::napi;

use super::{
    outcome::Outcome,
    schedule::{blocking, blocking_in_turn},
};
use crate::{
    environment::Environment,
    error::Result,
    git::{Id, RepoPath},
    worktree::{self, AgentWorktree, Committed, Condition, Integration, IsolatedWorktree, Opened},
};

#[napi(object, object_to_js = false)]
pub struct Agents {
    pub cwd: String,
    pub environment: String,
}

impl From<Agents> for AgentWorktree {
    fn from(Agents { cwd, environment }: Agents) -> Self {
        Self { cwd: cwd.into(), environment: Environment::parse(&environment) }
    }
}

#[napi(object, object_to_js = false)]
pub struct Item {
    pub root: String,
    pub path: String,
    pub branch: String,
    pub base: String,
    pub environment: String,
}

impl From<Item> for IsolatedWorktree {
    fn from(Item { root, path, branch, base, environment }: Item) -> Self {
        Self {
            folder: Path::new(&root).join(path),
            root: root.into(),
            branch,
            base,
            environment: Environment::parse(&environment),
        }
    }
}

#[napi(object, object_from_js = false, use_nullable = true)]
pub struct CommitResult {
    pub hash: Option<String>,
    pub skipped_ignored: Vec<String>,
}

impl From<Committed> for CommitResult {
    fn from(Committed { id, skipped_ignored }: Committed) -> Self {
        Self { hash: hex(id), skipped_ignored }
    }
}

#[napi(discriminant = "status", discriminant_case = "lowercase", object_from_js = false)]
pub enum IntegrationOutcome {
    Merged { hash: String },
    Conflict { files: Vec<String> },
    Empty,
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

fn hex(id: Option<Id>) -> Option<String> {
    id.map(|id| id.to_string())
}

fn text(bytes: &[u8]) -> String {
    bytes.to_str_lossy().into_owned()
}

fn texts(paths: &[RepoPath]) -> Vec<String> {
    paths.iter().map(|path| text(path)).collect()
}

fn path_text(path: PathBuf) -> String {
    path.to_string_lossy().into_owned()
}

async fn on_agent<T: Send + 'static>(
    agents: Agents,
    id: String,
    call: fn(&AgentWorktree, &str) -> Result<T>,
) -> Outcome<T> {
    let agents = AgentWorktree::from(agents);
    blocking_in_turn(agents.folder(&id), move || call(&agents, &id)).await
}

async fn changing<T: Send + 'static>(
    item: Item,
    call: impl FnOnce(&IsolatedWorktree) -> Result<T> + Send + 'static,
) -> Outcome<T> {
    let item = IsolatedWorktree::from(item);
    blocking_in_turn(item.folder.clone(), move || call(&item)).await
}

async fn reading<T: Send + 'static>(item: Item, call: fn(&IsolatedWorktree) -> Result<T>) -> Outcome<T> {
    blocking(move || call(&item.into())).await
}

#[napi]
pub async fn agent_create(agents: Agents, id: String) -> Outcome<String> {
    on_agent(agents, id, |agents, id| agents.create(id).map(path_text)).await
}

#[napi]
pub async fn agent_merge(agents: Agents, id: String) -> Outcome<bool> {
    on_agent(agents, id, AgentWorktree::merge).await
}

#[napi]
pub async fn agent_cleanup(agents: Agents, id: String) -> Outcome<()> {
    on_agent(agents, id, AgentWorktree::cleanup).await
}

#[napi]
pub async fn agent_commit(agents: Agents, message: String, paths: Vec<String>) -> Outcome<CommitResult> {
    let agents = AgentWorktree::from(agents);
    blocking_in_turn(agents.cwd.clone(), move || agents.commit(&message, &paths).map(Into::into)).await
}

#[napi]
pub async fn agent_head(agents: Agents) -> Outcome<Option<String>> {
    blocking(move || AgentWorktree::from(agents).head().map(hex)).await
}

#[napi]
pub async fn item_create(item: Item, copy_ignored: Vec<String>) -> Outcome<()> {
    changing(item, move |item| item.create(&copy_ignored)).await
}

#[napi(ts_return_type = "Promise<'created' | 'adopted' | 'restored'>")]
pub async fn item_open(item: Item, copy_ignored: Vec<String>) -> Outcome<&'static str> {
    changing(item, move |item| {
        Ok(match item.open(&copy_ignored)? {
            Opened::Created => "created",
            Opened::Adopted => "adopted",
            Opened::Restored => "restored",
        })
    })
    .await
}

#[napi]
pub async fn item_commit(item: Item, message: String, paths: Vec<String>) -> Outcome<CommitResult> {
    changing(item, move |item| item.commit(&message, &paths).map(Into::into)).await
}

#[napi]
pub async fn item_head(item: Item) -> Outcome<Option<String>> {
    reading(item, |item| item.head().map(hex)).await
}

#[napi]
pub async fn item_is_clean(item: Item) -> Outcome<bool> {
    reading(item, IsolatedWorktree::is_clean).await
}

#[napi]
pub async fn item_has_commits(item: Item) -> Outcome<bool> {
    reading(item, IsolatedWorktree::has_commits).await
}

#[napi]
pub async fn item_diff(item: Item) -> Outcome<BranchDiff> {
    reading(item, |item| {
        let diff = item.diff()?;
        let files = diff.files.iter().map(|file| text(&file.path)).collect();
        Ok(BranchDiff { files, unified_diff: text(&diff.patch), stat: text(diff.stat.trim_ascii()) })
    })
    .await
}

#[napi]
pub async fn item_preview(item: Item) -> Outcome<Preview> {
    reading(item, |item| {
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
pub async fn item_integrate(item: Item) -> Outcome<IntegrationOutcome> {
    let item = IsolatedWorktree::from(item);
    blocking_in_turn(item.root.clone(), move || {
        Ok(match item.integrate()? {
            Integration::Merged(id) => IntegrationOutcome::Merged { hash: id.to_string() },
            Integration::Conflict(paths) => IntegrationOutcome::Conflict { files: texts(&paths) },
            Integration::Empty => IntegrationOutcome::Empty,
        })
    })
    .await
}

#[napi]
pub async fn item_remove(item: Item) -> Outcome<()> {
    changing(item, IsolatedWorktree::remove).await
}

#[napi]
pub async fn item_evict(item: Item) -> Outcome<Option<String>> {
    changing(item, |item| item.evict().map(hex)).await
}

#[napi]
pub async fn list_worktrees(root: String, environment: String) -> Outcome<Vec<WorktreeInfo>> {
    let mirror = |info: worktree::WorktreeInfo| WorktreeInfo {
        path: path_text(info.folder),
        branch: info.head.branch,
        head: hex(info.head.commit),
        state: match info.condition {
            Condition::Clean => "clean",
            Condition::Dirty => "dirty",
            Condition::Missing => "missing",
            Condition::Broken => "broken",
        },
        locked: info.is_locked,
        unmerged_commits: info.unmerged_commits as f64,
    };
    blocking(move || {
        Ok(worktree::list(root.as_ref(), &Environment::parse(&environment))?.into_iter().map(mirror).collect())
    })
    .await
}
