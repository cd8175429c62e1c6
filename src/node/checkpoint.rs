//! The checkpoint functions, as `lib/checkpoint.js` calls them.

use std::time::Duration;

use napi::bindgen_prelude::{Either, Latin1String, Null, Utf16String};
use napi_derive::napi;

use super::{call::NativeCall, outcome::Outcome, schedule};
use crate::{
    call::Call,
    checkpoint::{self, Conversation, Draft, Effect, Folder, Header, IfLocked, Layout, Limits, MOST_BYTES, markdown},
    error,
    fs::atomic::Survives,
    number,
};

#[napi(object, object_to_js = false)]
pub struct CheckpointDraft {
    pub name: Option<String>,
    pub conversation: ConversationJson,
    pub share_messages: bool,
}

impl From<CheckpointDraft> for Draft {
    fn from(CheckpointDraft { name, conversation, share_messages }: CheckpointDraft) -> Self {
        Self { name, conversation: conversation.into(), layout: layout(share_messages) }
    }
}

fn layout(share_messages: bool) -> Layout {
    if share_messages { Layout::Shared } else { Layout::Whole }
}

#[napi(object, object_to_js = false)]
pub struct ConversationJson {
    pub pieces: Vec<String>,
    pub long_strings: Vec<String>,
}

impl From<ConversationJson> for Conversation {
    fn from(ConversationJson { pieces, long_strings }: ConversationJson) -> Self {
        Self { pieces, long_strings }
    }
}

#[napi(object, object_to_js = false)]
pub struct RestoreRequest {
    pub paths: Option<Vec<String>>,
    pub dry_run: bool,
    pub messages: Option<ConversationJson>,
    pub share_messages: bool,
}

#[napi(object, object_to_js = false)]
pub struct PruneLimits {
    pub keep_last: Option<f64>,
    pub older_than_ms: Option<f64>,
    pub max_bytes: Option<f64>,
    pub session_id: Option<Utf16String>,
    pub keep_named: bool,
}

impl PruneLimits {
    fn checked(self) -> error::Result<Limits> {
        let limit = |name, value: Option<f64>| value.map(|value| number::limit(name, value)).transpose();
        Ok(Limits {
            keep_last: limit("keepLast", self.keep_last)?,
            older_than: limit("olderThanMs", self.older_than_ms.map(f64::floor))?.map(Duration::from_millis),
            max_bytes: limit("maxBytes", self.max_bytes.map(f64::floor))?,
            session_id: self.session_id.map(|units| units.to_vec()),
            keeps_named: self.keep_named,
        })
    }
}

#[napi(object, object_from_js = false)]
pub struct CheckpointDiff {
    pub files: Vec<CheckpointDiffFile>,
    pub unified_diff: String,
}

#[napi(object, object_from_js = false, use_nullable = true)]
pub struct CheckpointDiffFile {
    pub path: String,
    #[napi(ts_type = "'added' | 'modified' | 'deleted'")]
    pub status: &'static str,
    pub added: Option<f64>,
    pub removed: Option<f64>,
}

impl From<checkpoint::Diff> for CheckpointDiff {
    fn from(checkpoint::Diff { files, patch }: checkpoint::Diff) -> Self {
        let file = |checkpoint::ChangedFile { path, status, lines }| CheckpointDiffFile {
            path,
            status,
            added: lines.map(|lines| lines.added as f64),
            removed: lines.map(|lines| lines.removed as f64),
        };
        Self { files: files.into_iter().map(file).collect(), unified_diff: patch }
    }
}

#[napi(object, object_from_js = false)]
pub struct CheckpointHeader {
    pub id: String,
    pub created_at: String,
    pub git_head: Option<String>,
    pub files: Option<CapturedFiles>,
}

#[napi(object, object_from_js = false)]
pub struct CapturedFiles {
    pub id: String,
    pub skipped: Vec<String>,
}

impl From<Header> for CheckpointHeader {
    fn from(Header { id, created_at, git_head, extra_keys }: Header) -> Self {
        Self {
            id,
            created_at,
            git_head,
            files: extra_keys.files.map(|files| CapturedFiles { id: files.id, skipped: files.skipped }),
        }
    }
}

#[napi(object, object_to_js = false)]
pub struct CheckpointRow {
    pub id: String,
    pub name: String,
    pub created_at: String,
    pub message_count: f64,
    pub files_touched_count: f64,
    pub git_head: String,
}

#[napi(object, object_from_js = false)]
pub struct RestoredFiles {
    pub written: Vec<String>,
    pub deleted: Vec<String>,
    pub skipped: Vec<String>,
    pub undo_id: Either<String, Null>,
}

/// UTF-8 as one of the two forms in which V8 keeps a string, since its own decoder is several times slower.
/// `None` if it is too long for a string, which makes it unreadable.
fn decode(text: Vec<u8>) -> Option<Either<Latin1String, Utf16String>> {
    if text.is_ascii() {
        return (text.len() <= MOST_BYTES).then(|| Either::A(String::from_utf8(text).unwrap_or_default().into()));
    }
    let mut units = vec![0; text.len() + 1];
    let length = encoding_rs::mem::convert_utf8_to_utf16(&text, &mut units);
    units.truncate(length);
    (length <= MOST_BYTES).then(|| Either::B(units.into()))
}

#[napi]
pub fn create_checkpoint_sync(
    call: &NativeCall,
    workspace: String,
    draft: CheckpointDraft,
) -> Outcome<CheckpointHeader> {
    let folder = Folder::new(call.call(), workspace.into());
    Outcome::of(|| checkpoint::create(call.call(), &folder, &draft.into(), Survives::Kill).map(Into::into))
}

/// The contract has this function answer null rather than throw.
#[napi]
pub fn read_checkpoint_sync(
    call: &NativeCall,
    workspace: String,
    id: String,
) -> Outcome<Option<Either<Latin1String, Utf16String>>> {
    Outcome::of(|| {
        Ok(checkpoint::load(call.call(), &Folder::new(call.call(), workspace.into()), &id)
            .unwrap_or_default()
            .and_then(decode))
    })
}

#[napi]
pub fn list_checkpoints_sync(call: &NativeCall, workspace: String) -> Outcome<String> {
    Outcome::of(|| checkpoint::list(call.call(), &Folder::new(call.call(), workspace.into())))
}

/// The contract has this function answer false rather than throw.
#[napi]
pub fn delete_checkpoint_sync(call: &NativeCall, workspace: String, id: String) -> Outcome<bool> {
    Outcome::of(|| {
        Ok(checkpoint::delete(call.call(), &Folder::new(call.call(), workspace.into()), &id, IfLocked::GoOn)
            .unwrap_or(false))
    })
}

#[napi]
pub fn format_checkpoint_list(rows: Vec<CheckpointRow>) -> Outcome<String> {
    let row = |CheckpointRow { id, name, created_at, message_count, files_touched_count, git_head }| markdown::Row {
        id,
        name,
        created_at,
        message_count,
        files_touched_count,
        git_head,
    };
    Outcome::of(|| Ok(markdown::list(&rows.into_iter().map(row).collect::<Vec<_>>())))
}

#[napi]
pub fn build_rewind_git_hint(git_head: String, files_touched: Vec<String>) -> Outcome<String> {
    Outcome::of(|| Ok(markdown::rewind_hint(&git_head, &files_touched)))
}

#[napi]
pub async fn create_checkpoint(
    call: &NativeCall,
    workspace: String,
    draft: CheckpointDraft,
) -> Outcome<CheckpointHeader> {
    let folder = Folder::new(call.call(), workspace.into());
    let draft = Draft::from(draft);
    let create = |call: &Call| checkpoint::create(call, &folder, &draft, Survives::PowerLoss).map(Into::into);
    match draft.layout {
        Layout::Whole => schedule::blocking(call.call(), create).await,
        Layout::Shared => schedule::queued(call.call(), checkpoint::messages_folder(&folder), create).await,
    }
}

#[napi]
pub async fn create_checkpoint_with_files(
    call: &NativeCall,
    workspace: String,
    draft: CheckpointDraft,
    max_file_bytes: Option<f64>,
) -> Outcome<CheckpointHeader> {
    with_store(call, workspace, move |folder, call| {
        let most = max_file_bytes
            .map_or(Ok(checkpoint::DEFAULT_MAX_FILE_BYTES), |most| number::limit("maxFileBytes", most))?;
        checkpoint::create_with_files(call, folder, &draft.into(), most).map(Into::into)
    })
    .await
}

#[napi]
pub async fn read_checkpoint(
    call: &NativeCall,
    workspace: String,
    id: String,
) -> Outcome<Option<Either<Latin1String, Utf16String>>> {
    schedule::blocking(call.call(), move |call| {
        Ok(checkpoint::load(call, &Folder::new(call, workspace.into()), &id)?.and_then(decode))
    })
    .await
}

#[napi]
pub async fn list_checkpoints(call: &NativeCall, workspace: String) -> Outcome<String> {
    schedule::blocking(call.call(), move |call| checkpoint::list(call, &Folder::new(call, workspace.into()))).await
}

#[napi]
pub async fn delete_checkpoint(call: &NativeCall, workspace: String, id: String) -> Outcome<bool> {
    schedule::blocking(call.call(), move |call| {
        checkpoint::delete(call, &Folder::new(call, workspace.into()), &id, IfLocked::Wait)
    })
    .await
}

#[napi]
pub async fn restore_checkpoint_files(
    call: &NativeCall,
    workspace: String,
    id: String,
    request: RestoreRequest,
) -> Outcome<RestoredFiles> {
    let RestoreRequest { paths, dry_run, messages, share_messages } = request;
    let effect = if dry_run { Effect::DryRun } else { Effect::Change };
    let request =
        checkpoint::Request { paths, effect, messages: messages.map(Into::into), layout: layout(share_messages) };
    with_store(call, workspace, move |folder, call| {
        let checkpoint::Restored { written, deleted, skipped, undo_id } =
            checkpoint::restore(call, folder, &id, request)?;
        Ok(RestoredFiles { written, deleted, skipped, undo_id: undo_id.map_or(Either::B(Null), Either::A) })
    })
    .await
}

#[napi]
pub async fn diff_checkpoint_files(
    call: &NativeCall,
    workspace: String,
    from: String,
    to: Option<String>,
    paths: Option<Vec<String>>,
) -> Outcome<CheckpointDiff> {
    with_store(call, workspace, move |folder, call| {
        checkpoint::diff(call, folder, &from, to.as_deref(), paths.as_deref()).map(Into::into)
    })
    .await
}

#[napi]
pub async fn prune_checkpoints(call: &NativeCall, workspace: String, limits: PruneLimits) -> Outcome<Vec<String>> {
    with_store(call, workspace, move |folder, call| checkpoint::prune(call, folder, &limits.checked()?)).await
}

/// Runs work that takes the lock of the folder's object store.
async fn with_store<T: Send + 'static>(
    call: &NativeCall,
    workspace: String,
    work: impl FnOnce(&Folder, &Call) -> error::Result<T> + Send + 'static,
) -> Outcome<T> {
    let folder = Folder::new(call.call(), workspace.into());
    schedule::queued(call.call(), folder.path().to_owned(), move |call| work(&folder, call)).await
}
