//! What a new checkpoint must know of the earlier checkpoints. Of a large file, only the start is read.

use std::{
    fs::{File, Metadata},
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use bstr::ByteSlice;
use jiff::Timestamp;
use serde_json::value::RawValue;

use super::{
    folder::Folder,
    layout::Layout,
    memo::{Memo, Reading},
    summary::{self, Summary},
};
use crate::{
    call::{Call, log},
    error::Result,
    timestamp,
};

/// This is enough for the keys before `messages`, unless the name is very long.
const START_BYTES: u64 = 1024;
const MILLISECOND: Duration = Duration::from_millis(1);

#[derive(Clone)]
struct Predecessor {
    time: Option<Timestamp>,
    /// The whole summary, for a checkpoint that shares its messages.
    shared: Option<Arc<Summary>>,
}

pub struct EarlierCheckpoints(Vec<Predecessor>);

impl EarlierCheckpoints {
    pub fn read(call: &Call, folder: &Folder) -> Result<Self> {
        static PREDECESSORS: Memo<Predecessor> = Memo::new();
        let read = |(file, metadata): (PathBuf, Metadata)| {
            call.check().map(|()| Reading { value: read_predecessor(&file, &metadata), file, metadata })
        };
        let readings = PREDECESSORS.read(folder, |files| files.into_iter().map(read).collect())?;
        // One unreadable checkpoint must not prevent every later checkpoint.
        Ok(Self(readings.into_iter().filter_map(|reading| reading.value.ok()).collect()))
    }

    /// The log that this session used last, or else that any session used last, and whether it is this session's.
    pub fn log_for(&self, session_id: Option<&RawValue>) -> Option<(&str, bool)> {
        let logs = self.0.iter().filter_map(|earlier| {
            let summary = earlier.shared.as_deref()?;
            let is_own = summary.session_id.as_deref().map(RawValue::get) == session_id.map(RawValue::get);
            Some((is_own, earlier.time, summary.shared.as_ref()?.log.as_deref()?))
        });
        logs.max().map(|(is_own, _, name)| (name, is_own))
    }

    /// Now, unless that would not sort after every other checkpoint. The list has nothing else to order them by.
    pub fn next_time(&self, call: &Call) -> String {
        let newest = self.0.iter().filter_map(|earlier| earlier.time).max();
        // A time after which no other can be written has no say.
        let earliest = newest.and_then(|newest| newest.checked_add(MILLISECOND).ok()).unwrap_or_default();
        let now = timestamp::now();
        match Duration::try_from(earliest.duration_since(now.parse().unwrap_or_default())) {
            Err(_) => return now,
            Ok(ahead) if ahead <= MILLISECOND => thread::sleep(ahead),
            Ok(ahead) => log!(call, "the clock is {} ms behind the newest checkpoint", ahead.as_millis()),
        }
        format!("{earliest:.3}")
    }
}

fn read_predecessor(file: &Path, metadata: &Metadata) -> Result<Predecessor> {
    if let Some(time) = time_at_start(file, metadata) {
        return Ok(Predecessor { time: Some(time), shared: None });
    }
    let summary = Summary::of_file(file, metadata, &mut Vec::new())?;
    let time = summary.as_ref().and_then(|it| summary::text_of(it.created_at.as_deref()?)?.parse().ok());
    Ok(Predecessor { time, shared: summary.filter(|it| it.shared.is_some()).map(Arc::new) })
}

/// In a whole checkpoint that we wrote, the time comes early, and only the top level has an indent of two.
fn time_at_start(file: &Path, metadata: &Metadata) -> Option<Timestamp> {
    let mut start = Vec::new();
    let file = Some(file).filter(|file| metadata.is_file() && Layout::of_file(file) == Some(Layout::Whole))?;
    File::open(file).ok()?.take(START_BYTES).read_to_end(&mut start).ok()?;
    let (_, rest) = start.split_once_str("\n  \"createdAt\": \"")?;
    rest.split_once_str("\"")?.0.to_str().ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::folder_with;

    fn time_after(texts: [&str; 2]) -> String {
        let names = [".codeep/checkpoints/a.json", ".codeep/checkpoints/b.json"];
        let workspace = folder_with(&Vec::from_iter(names.into_iter().zip(texts)));
        let call = Call::default();
        EarlierCheckpoints::read(&call, &Folder::new(&call, workspace.path().to_owned())).unwrap().next_time(&call)
    }

    #[test]
    fn a_new_time_follows_the_newest_however_its_file_is_spaced() {
        let ours = "{\n  \"id\": \"a\",\n  \"createdAt\": \"2999-01-01T00:00:00.000Z\"\n}";
        let compact = r#"{"id":"b","createdAt":"2999-12-31T23:59:59.999Z"}"#;
        assert_eq!(time_after([ours, "damaged"]), "2999-01-01T00:00:00.001Z");
        assert_eq!(time_after([ours, compact]), "3000-01-01T00:00:00.000Z");
    }

    #[test]
    fn a_past_or_a_senseless_time_leaves_the_clock_in_charge() {
        let before = timestamp::now();
        let time = time_after([r#"{"id":"a","createdAt":"2001-01-01T00:00:00Z"}"#, r#"{"id":"b","createdAt":"soon"}"#]);
        assert!(before <= time && time <= timestamp::now());
    }
}
