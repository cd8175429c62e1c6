//! Bindings for the list of items, and for an item's commits and committed files.

use napi::bindgen_prelude::Uint8Array;
use napi_derive::napi;

use super::{
    call::NativeCall,
    outcome::Outcome,
    schedule::blocking,
    worktree::{Item, path_text, reading},
};
use crate::{
    git::StoredCommit,
    timestamp,
    worktree::{self, Presence, Side},
};

#[napi(object, object_from_js = false, use_nullable = true)]
pub struct ItemInfo {
    pub path: String,
    pub branch: String,
    pub base_branch: String,
    #[napi(ts_type = "'open' | 'evicted' | 'missing'")]
    pub state: &'static str,
    pub ahead: Option<f64>,
    pub created_at: String,
}

#[napi(object, object_from_js = false)]
pub struct CommitAuthor {
    pub name: String,
    pub email: String,
}

#[napi(object, object_from_js = false)]
pub struct ItemCommit {
    pub id: String,
    pub message: String,
    pub author: CommitAuthor,
    pub date: String,
}

impl From<&StoredCommit> for ItemCommit {
    fn from(commit: &StoredCommit) -> Self {
        let author = commit.written_by();
        Self {
            id: commit.id.to_string(),
            message: commit.decoded(&commit.message).trim_end().to_owned(),
            date: timestamp::of_seconds(author.seconds),
            author: CommitAuthor { name: author.name, email: author.email },
        }
    }
}

#[napi]
pub async fn list_items(call: &NativeCall, root: String) -> Outcome<Vec<ItemInfo>> {
    let mirror = |worktree::ItemInfo { record, folder, presence, ahead }| ItemInfo {
        path: path_text(folder),
        branch: record.branch.to_string(),
        base_branch: record.base,
        state: match presence {
            Presence::Open => "open",
            Presence::Evicted => "evicted",
            Presence::Missing => "missing",
        },
        ahead: ahead.map(|count| count as f64),
        created_at: record.created_at,
    };
    blocking(call.call(), |call| Ok(worktree::list_items(root.as_ref(), call)?.into_iter().map(mirror).collect())).await
}

#[napi]
pub async fn item_commits(call: &NativeCall, item: Item) -> Outcome<Vec<ItemCommit>> {
    reading(call, item, |item| Ok(item.commits()?.iter().map(Into::into).collect())).await
}

#[napi]
pub async fn item_read_file(
    call: &NativeCall,
    item: Item,
    path: String,
    at: Option<String>,
) -> Outcome<Option<Uint8Array>> {
    reading(call, item, |item| Ok(item.read_file(&path, Side::named(at.as_deref())?)?.map(Uint8Array::from))).await
}
