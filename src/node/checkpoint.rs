//! The checkpoint functions, as `lib/checkpoint.js` calls them.

use napi::bindgen_prelude::{Either, Latin1String, Utf16String};
use napi_derive::napi;

use super::outcome::Outcome;
use crate::{
    checkpoint::{self, Conversation, Draft, Folder, Header, Utf16, markdown},
    environment::Environment,
};

#[napi(object, object_to_js = false)]
pub struct CheckpointDraft {
    pub name: Option<Utf16String>,
    pub pieces: Vec<String>,
    pub long_strings: Vec<Utf16String>,
}

impl From<CheckpointDraft> for Draft {
    fn from(CheckpointDraft { name, pieces, long_strings }: CheckpointDraft) -> Self {
        let boxed = |text: Utf16String| Box::new(text) as Utf16;
        let long_strings = long_strings.into_iter().map(boxed).collect();
        Self { name: name.map(boxed), conversation: Conversation { pieces, long_strings } }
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
    fn from(Header { id, created_at, git_head, files }: Header) -> Self {
        Self {
            id,
            created_at,
            git_head,
            files: files.map(|files| CapturedFiles { id: files.id, skipped: files.skipped }),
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
    workspace: String,
    draft: CheckpointDraft,
    environment: String,
) -> Outcome<CheckpointHeader> {
    let (folder, environment) = (Folder::new(workspace.into()), Environment::parse(&environment));
    Outcome::of(|| checkpoint::create(&folder, &draft.into(), &environment).map(Into::into))
}

#[napi]
pub fn read_checkpoint_sync(workspace: String, id: String) -> Outcome<Option<Either<Latin1String, Utf16String>>> {
    Outcome::of(|| Ok(Folder::new(workspace.into()).read(&id).unwrap_or_default().map(decode)))
}

#[napi]
pub fn list_checkpoints_sync(workspace: String) -> Outcome<String> {
    Outcome::of(|| checkpoint::list(&Folder::new(workspace.into())))
}

/// The contract has this one answer false rather than throw.
#[napi]
pub fn delete_checkpoint_sync(workspace: String, id: String) -> Outcome<bool> {
    Outcome::of(|| Ok(Folder::new(workspace.into()).delete(&id).unwrap_or(false)))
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
