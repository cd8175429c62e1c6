//! The checkpoint functions, as `lib/checkpoint.js` calls them.

use napi::bindgen_prelude::{Either, Latin1String, Null, Utf16String};
use napi_derive::napi;

use super::{call::NativeCall, outcome::Outcome, schedule};
use crate::{
    call::Call,
    checkpoint::{
        self, Conversation, Draft, Folder, Header,
        files::{self, Effect},
        markdown,
    },
    error,
    fs::atomic::Survives,
    number,
};

#[napi(object, object_to_js = false)]
pub struct CheckpointDraft {
    pub name: Option<String>,
    pub pieces: Vec<String>,
    pub long_strings: Vec<String>,
}

impl From<CheckpointDraft> for Draft {
    fn from(CheckpointDraft { name, pieces, long_strings }: CheckpointDraft) -> Self {
        Self { name, conversation: Conversation { pieces, long_strings } }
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
    fn from(Header { id, created_at, git_head, additions }: Header) -> Self {
        Self {
            id,
            created_at,
            git_head,
            files: additions.files.map(|files| CapturedFiles { id: files.id, skipped: files.skipped }),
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
fn decode(text: Vec<u8>) -> Either<Latin1String, Utf16String> {
    if text.is_ascii() {
        return Either::A(String::from_utf8(text).unwrap_or_default().into());
    }
    let mut units = vec![0; text.len() + 1];
    let length = encoding_rs::mem::convert_utf8_to_utf16(&text, &mut units);
    units.truncate(length);
    Either::B(units.into())
}

#[napi]
pub fn create_checkpoint_sync(
    call: &NativeCall,
    workspace: String,
    draft: CheckpointDraft,
) -> Outcome<CheckpointHeader> {
    let folder = Folder::new(workspace.into());
    Outcome::of(|| checkpoint::create(call.call(), &folder, &draft.into(), Survives::Kill).map(Into::into))
}

#[napi]
pub fn read_checkpoint_sync(
    call: &NativeCall,
    workspace: String,
    id: String,
) -> Outcome<Option<Either<Latin1String, Utf16String>>> {
    Outcome::of(|| Ok(checkpoint::load(call.call(), &Folder::new(workspace.into()), &id)?.map(decode)))
}

#[napi]
pub fn list_checkpoints_sync(call: &NativeCall, workspace: String) -> Outcome<String> {
    Outcome::of(|| checkpoint::list(call.call(), &Folder::new(workspace.into())))
}

/// The contract has this one answer false rather than throw.
#[napi]
pub fn delete_checkpoint_sync(call: &NativeCall, workspace: String, id: String) -> Outcome<bool> {
    Outcome::of(|| Ok(checkpoint::delete(call.call(), &Folder::new(workspace.into()), &id).unwrap_or(false)))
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
    let folder = Folder::new(workspace.into());
    schedule::blocking(call.call(), move |call| {
        checkpoint::create(call, &folder, &draft.into(), Survives::PowerLoss).map(Into::into)
    })
    .await
}

#[napi]
pub async fn create_checkpoint_with_files(
    call: &NativeCall,
    workspace: String,
    draft: CheckpointDraft,
    max_file_bytes: Option<f64>,
) -> Outcome<CheckpointHeader> {
    with_store(call, workspace, move |folder, call| {
        let most =
            max_file_bytes.map_or(Ok(files::DEFAULT_MAX_FILE_BYTES), |most| number::limit("maxFileBytes", most))?;
        files::create(call, folder, &draft.into(), most).map(Into::into)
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
        Ok(checkpoint::load(call, &Folder::new(workspace.into()), &id)?.map(decode))
    })
    .await
}

#[napi]
pub async fn list_checkpoints(call: &NativeCall, workspace: String) -> Outcome<String> {
    schedule::blocking(call.call(), move |call| checkpoint::list(call, &Folder::new(workspace.into()))).await
}

#[napi]
pub async fn delete_checkpoint(call: &NativeCall, workspace: String, id: String) -> Outcome<bool> {
    schedule::blocking(call.call(), move |call| checkpoint::delete(call, &Folder::new(workspace.into()), &id)).await
}

#[napi]
pub async fn restore_checkpoint_files(
    call: &NativeCall,
    workspace: String,
    id: String,
    paths: Option<Vec<String>>,
    dry_run: bool,
) -> Outcome<RestoredFiles> {
    let effect = if dry_run { Effect::DryRun } else { Effect::Change };
    with_store(call, workspace, move |folder, call| {
        let files::Restored { written, deleted, skipped, undo_id } =
            files::restore(call, folder, &id, paths.as_deref(), effect)?;
        Ok(RestoredFiles { written, deleted, skipped, undo_id: undo_id.map_or(Either::B(Null), Either::A) })
    })
    .await
}

#[napi]
pub async fn prune_checkpoints(call: &NativeCall, workspace: String, keep_last: f64) -> Outcome<Vec<String>> {
    with_store(call, workspace, move |folder, call| {
        files::prune(call, folder, number::limit("keepLast", keep_last)? as usize)
    })
    .await
}

/// Runs work that takes the lock of the folder's object store.
async fn with_store<T: Send + 'static>(
    call: &NativeCall,
    workspace: String,
    work: impl FnOnce(&Folder, &Call) -> error::Result<T> + Send + 'static,
) -> Outcome<T> {
    let folder = Folder::new(workspace.into());
    schedule::queued(call.call(), folder.path().to_owned(), move |call| work(&folder, call)).await
}
