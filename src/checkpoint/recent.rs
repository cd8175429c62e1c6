//! What a new checkpoint must know of the earlier ones. Only the start of each file is read.

use std::{
    fs::{File, Metadata},
    io::Read,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use bstr::ByteSlice;
use jiff::Timestamp;

use super::{
    Folder, folder,
    memo::{Memo, Reading},
    summary::{self, Summary},
};
use crate::{
    call::{Call, log},
    error::Result,
    timestamp,
};

/// Enough for the keys before `messages`, unless the name is very long.
const START_BYTES: u64 = 1024;
const MILLISECOND: Duration = Duration::from_millis(1);

pub struct Recent(Vec<Reading<Option<Timestamp>>>);

impl Recent {
    pub fn read(call: &Call, folder: &Folder) -> Result<Self> {
        static TIMES: Memo<Option<Timestamp>> = Memo::new();
        let glance = |(file, metadata): (PathBuf, Metadata)| {
            call.check().map(|()| Reading { value: Ok(stated_time(&file, &metadata)), file, metadata })
        };
        TIMES.read(folder, |files| files.into_iter().map(glance).collect()).map(Self)
    }

    /// Now, unless that would not sort after every other checkpoint. The list has nothing else to order them by.
    pub fn next_time(&self, call: &Call) -> String {
        let newest = self.0.iter().filter_map(|reading| *reading.value.as_ref().ok()?).max();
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

fn stated_time(file: &Path, metadata: &Metadata) -> Option<Timestamp> {
    let mut text = Vec::new();
    File::open(Some(file).filter(|_| metadata.is_file())?).ok()?.take(START_BYTES).read_to_end(&mut text).ok()?;
    // As we write it, only the top level has an indent of two.
    if let Some((time, _)) =
        text.split_once_str("\n  \"createdAt\": \"").and_then(|(_, rest)| rest.split_once_str("\""))
    {
        return time.to_str().ok()?.parse().ok();
    }
    folder::read_text(file, metadata, &mut text).ok()?;
    summary::text_of(Summary::parse(&text)?.created_at.as_deref()?)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::folder_with;

    fn time_after(texts: [&str; 2]) -> String {
        let names = [".codeep/checkpoints/a.json", ".codeep/checkpoints/b.json"];
        let (workspace, call) = (folder_with(&Vec::from_iter(names.into_iter().zip(texts))), Call::default());
        Recent::read(&call, &Folder::new(workspace.path().to_owned())).unwrap().next_time(&call)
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
