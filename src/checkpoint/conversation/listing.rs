//! The folder's checkpoints, newest first.

use std::{
    fs::Metadata,
    path::PathBuf,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    memo::{Memo, Reading},
    summary::{self, Summary},
};
use crate::{call::Call, checkpoint::Folder, error::Result, parallel, timestamp};

/// Starting threads costs more than reading this much.
const BYTES_WORTH_THREADS: u64 = 1 << 20;

/// Its value is `None` if the file is no checkpoint.
pub type Entry = Reading<Option<Arc<Summary>>>;

pub fn read(call: &Call, folder: &Folder) -> Result<Vec<Entry>> {
    static SUMMARIES: Memo<Option<Arc<Summary>>> = Memo::new();
    let mut entries = SUMMARIES.read(folder, |files| summarize(call, files))?;
    entries.sort_by_cached_key(|entry| (entry.created_at(), entry.file.clone()));
    entries.reverse();
    Ok(entries)
}

fn summarize(call: &Call, files: Vec<(PathBuf, Metadata)>) -> Result<Vec<Entry>> {
    let phase = call.phase("list", Some(files.len() as u64));
    let read = |text: &mut Vec<u8>, (file, metadata): (PathBuf, Metadata)| {
        let value = Summary::of_file(&file, &metadata, text).map(|summary| summary.map(Arc::new));
        phase.advance(1).map(|()| Entry { file, metadata, value })
    };
    let bytes = files.iter().fold(0, |sum: u64, (_, metadata)| sum.saturating_add(metadata.len()));
    let entries = if files.len() < 2 || bytes < BYTES_WORTH_THREADS {
        let mut text = Vec::new();
        files.into_iter().map(|file| read(&mut text, file)).collect()
    } else {
        parallel::map_with(&files, std::cell::RefCell::default, |text, file| read(&mut text.borrow_mut(), file.clone()))
    };
    entries.inspect(|_| phase.finish())
}

/// `CheckpointMeta`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Meta<'a> {
    id: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a RawValue>,
    created_at: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<&'a RawValue>,
    message_count: usize,
    files_touched_count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    git_head: Option<&'a RawValue>,
}

impl Entry {
    pub fn checkpoint(&self) -> Option<&Summary> {
        self.value.as_ref().ok()?.as_deref()
    }

    /// `None` if the file is unreadable or no checkpoint.
    pub fn to_json(&self) -> Option<String> {
        let summary = self.checkpoint()?;
        let time_of_file = serde_json::value::to_raw_value(&self.time_of_file()).ok()?;
        let meta = Meta {
            id: summary.id.as_deref()?,
            name: summary.name.as_deref(),
            created_at: self.stated_time().unwrap_or(&time_of_file),
            session_id: summary.session_id.as_deref(),
            message_count: summary.message_count,
            files_touched_count: summary.files_touched_count,
            git_head: summary.git_head.as_deref(),
        };
        serde_json::to_string(&meta).ok()
    }

    /// `None` if its `createdAt` is not a time.
    pub fn time(&self) -> Option<jiff::Timestamp> {
        String::from_utf16(&self.created_at()).ok()?.parse().ok()
    }

    fn created_at(&self) -> Vec<u16> {
        self.stated_time().and_then(summary::units_of).unwrap_or_else(|| self.time_of_file().encode_utf16().collect())
    }

    fn stated_time(&self) -> Option<&RawValue> {
        self.checkpoint()?.created_at.as_deref().filter(|json| summary::is_string(json))
    }

    /// To the nearest millisecond, as Node's `stat` has it.
    fn time_of_file(&self) -> String {
        let rounded = self.metadata.modified().ok().and_then(|time| time.checked_add(Duration::from_micros(500)));
        timestamp::iso(rounded.unwrap_or(UNIX_EPOCH))
    }
}
