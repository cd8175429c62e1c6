//! The folder's checkpoints, newest first.

use std::{
    borrow::Cow,
    cell::RefCell,
    cmp::Reverse,
    fs::Metadata,
    path::PathBuf,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    document::MOST_BYTES,
    folder::Folder,
    memo::{Memo, Reading},
    summary::{self, Summary},
};
use crate::{
    call::Call,
    checkpoint::unreadable::is_failure_of_the_system,
    error::{Result, fail},
    parallel, timestamp,
};

/// Starting threads costs more than reading this much.
const BYTES_WORTH_THREADS: u64 = 1 << 20;

/// One file of the folder. Its value is `None` if the file is no checkpoint.
pub type ListedFile = Reading<Option<Arc<Summary>>>;

/// The metadata of every checkpoint, newest first, as a JSON array. A file that is damaged or unreadable is left out.
pub fn list(call: &Call, folder: &Folder) -> Result<String> {
    let files = read(call, folder)?;
    let mut failures = files.iter().filter_map(|file| file.value.as_ref().err());
    if let Some(failure) = failures.find(|failure| is_failure_of_the_system(failure)) {
        return Err(failure.clone());
    }
    let summaries: Vec<_> = files.iter().filter_map(ListedFile::to_json).collect();
    let json = format!("[{}]", summaries.join(","));
    if json.len() > MOST_BYTES {
        fail!(LimitExceeded, "The list of {} passes the size limit of {MOST_BYTES} bytes", folder.path().display());
    }
    Ok(json)
}

pub fn read(call: &Call, folder: &Folder) -> Result<Vec<ListedFile>> {
    static SUMMARIES: Memo<Option<Arc<Summary>>> = Memo::new();
    let mut entries = SUMMARIES.read(folder, |files| summarize(call, files))?;
    entries.sort_by_cached_key(|entry| Reverse((entry.created_at(), entry.file.file_name().map(ToOwned::to_owned))));
    Ok(entries)
}

fn summarize(call: &Call, files: Vec<(PathBuf, Metadata)>) -> Result<Vec<ListedFile>> {
    let phase = call.phase("list", Some(files.len() as u64));
    let read = |text: &mut Vec<u8>, (file, metadata): (PathBuf, Metadata)| {
        let value = Summary::of_file(&file, &metadata, text).map(|summary| summary.map(Arc::new));
        phase.advance(1).map(|()| ListedFile { file, metadata, value })
    };
    let bytes = files.iter().fold(0, |sum: u64, (_, metadata)| sum.saturating_add(metadata.len()));
    let entries = if files.len() < 2 || bytes < BYTES_WORTH_THREADS {
        let mut text = Vec::new();
        files.into_iter().map(|file| read(&mut text, file)).collect()
    } else {
        parallel::map_with(&files, RefCell::default, |text, file| read(&mut text.borrow_mut(), file.clone()))
    };
    entries.inspect(|_| phase.finish())
}

/// What `index.d.ts` calls `CheckpointMeta`.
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

impl ListedFile {
    pub fn checkpoint(&self) -> Option<&Summary> {
        self.value.as_ref().ok()?.as_deref()
    }

    /// `None` if the file is unreadable or no checkpoint.
    fn to_json(&self) -> Option<String> {
        let summary = self.checkpoint()?;
        let time_of_file = || serde_json::value::to_raw_value(&self.time_of_file()).ok();
        let created_at = self.stated_time().map(Cow::Borrowed).or_else(|| time_of_file().map(Cow::Owned))?;
        let meta = Meta {
            id: summary.id.as_deref()?,
            name: summary.name.as_deref(),
            created_at: &created_at,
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

    /// The file's time to the nearest millisecond, as Node's `stat` has it.
    fn time_of_file(&self) -> String {
        let rounded = self.metadata.modified().ok().and_then(|time| time.checked_add(Duration::from_micros(500)));
        timestamp::iso(rounded.unwrap_or(UNIX_EPOCH))
    }
}
