//! The folder's `*.json` files, newest first. A file is read again only when `stat` cannot rule out a change.

use std::{
    collections::{HashMap, VecDeque},
    fs::{self, Metadata},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rayon::prelude::*;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    folder::{self, Folder},
    summary::{self, Summary},
};
use crate::{
    error::{IoContext, Result},
    fs::stamp::Stamp,
    parallel, timestamp,
};

/// Starting threads costs more than reading this much.
const BYTES_WORTH_THREADS: u64 = 1 << 20;
const MOST_REMEMBERED_FOLDERS: usize = 64;

/// The summaries of one folder, each with the stamp that vouches for it. `None` is a file that is no checkpoint.
type Known = HashMap<PathBuf, (Stamp, Option<Arc<Summary>>)>;

/// The most recently listed folder comes first.
static REMEMBERED: Mutex<VecDeque<(PathBuf, Arc<Known>)>> = Mutex::new(VecDeque::new());

pub struct Entry {
    pub file: PathBuf,
    metadata: Metadata,
    /// `None` if the file is no checkpoint.
    pub summary: Result<Option<Arc<Summary>>>,
}

pub fn read(folder: &Folder) -> Result<Vec<Entry>> {
    let started = SystemTime::now();
    let known = recall(folder.path());
    let (mut entries, mut unknown) = (Vec::new(), Vec::new());
    for (file, metadata) in json_files(folder.path())? {
        match known.get(&file).filter(|(stamp, _)| *stamp == Stamp::of(&metadata)) {
            Some((_, summary)) => entries.push(Entry { file, metadata, summary: Ok(summary.clone()) }),
            None => unknown.push((file, metadata)),
        }
    }
    entries.extend(summarize(unknown)?);
    remember(folder.path(), &entries, started);

    entries.sort_by_cached_key(|entry| (entry.created_at(), entry.file.clone()));
    entries.reverse();
    Ok(entries)
}

fn json_files(folder: &Path) -> Result<Vec<(PathBuf, Metadata)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unless_missing("list", folder)?.into_iter().flatten() {
        let entry = entry.cannot("list", folder)?;
        if entry.file_name().as_encoded_bytes().ends_with(folder::EXTENSION.as_bytes()) {
            let file = entry.path();
            // A link that leads nowhere stands for itself, and so is no checkpoint.
            let metadata = fs::metadata(&file).or_else(|_| entry.metadata()).unless_missing("inspect", &file)?;
            files.extend(metadata.map(|metadata| (file, metadata)));
        }
    }
    Ok(files)
}

fn summarize(files: Vec<(PathBuf, Metadata)>) -> Result<Vec<Entry>> {
    let read = |text: &mut Vec<u8>, (file, metadata): (PathBuf, Metadata)| {
        let found = folder::read_text(&file, &metadata, text).unless_missing("read", &file);
        let summary = found.map(|found| found.and_then(|()| Summary::parse(text)).map(Arc::new));
        Entry { file, metadata, summary }
    };
    if files.len() < 2 || files.iter().map(|(_, metadata)| metadata.len()).sum::<u64>() < BYTES_WORTH_THREADS {
        let mut text = Vec::new();
        return Ok(files.into_iter().map(|file| read(&mut text, file)).collect());
    }
    // Unlike a parallel iterator, a bridge gives each thread one buffer.
    parallel::run(|| Ok(files.into_iter().par_bridge().map_init(Vec::new, read).collect()))
}

fn recall(folder: &Path) -> Arc<Known> {
    let remembered = REMEMBERED.lock().unwrap_or_else(PoisonError::into_inner);
    remembered.iter().find(|(path, _)| path == folder).map(|(_, known)| known.clone()).unwrap_or_default()
}

fn remember(folder: &Path, entries: &[Entry], started: SystemTime) {
    let vouched = |entry: &Entry| {
        let (stamp, summary) = (Stamp::of(&entry.metadata), entry.summary.clone().ok()?);
        stamp.is_settled(started).then(|| (entry.file.clone(), (stamp, summary)))
    };
    let known = Arc::new(entries.iter().filter_map(vouched).collect());
    let mut remembered = REMEMBERED.lock().unwrap_or_else(PoisonError::into_inner);
    remembered.retain(|(path, _)| path != folder);
    remembered.push_front((folder.to_owned(), known));
    remembered.truncate(MOST_REMEMBERED_FOLDERS);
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
        self.summary.as_ref().ok()?.as_deref()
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
