//! The folder that holds all entries of discarded work.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::record::Record;
use crate::{
    error::{IoContext, Result},
    git::{IfDamaged, Layout, Repository},
};

pub const FILES: &str = "files";

pub fn folder(layout: &Layout) -> PathBuf {
    layout.common_dir.join("discarded-work")
}

pub fn files_of(layout: &Layout, id: &str) -> PathBuf {
    folder(layout).join(id).join(FILES)
}

/// Only ids of this shape become paths.
pub fn is_id(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

pub fn is_complete(entry: &Path, record: &Record) -> bool {
    !record.has_paths() || entry.join(FILES).exists()
}

/// Newest first. One whose record is damaged is left out, and so is never deleted.
pub fn all(root: &Repository) -> Result<Vec<(String, Record)>> {
    Ok(listable(root, records(root, ids(&root.layout)?)?))
}

pub fn ids(layout: &Layout) -> Result<Vec<String>> {
    let (folder, mut ids) = (folder(layout), Vec::new());
    for listed in fs::read_dir(&folder).unless_missing("list", &folder)?.into_iter().flatten() {
        ids.extend(listed.cannot("list", &folder)?.file_name().into_string());
    }
    Ok(ids)
}

/// A record is `None` if it is damaged or not written yet.
pub fn records(root: &Repository, ids: impl IntoIterator<Item = String>) -> Result<Vec<(String, Option<Record>)>> {
    let read = |id: String| {
        root.call.check()?;
        let record = Record::read(&folder(&root.layout).join(&id)).if_damaged(None)?;
        Ok((id, record))
    };
    ids.into_iter().filter(|id| is_id(id)).map(read).collect()
}

/// Those of the entries that are whole, newest first.
pub fn listable(root: &Repository, records: Vec<(String, Option<Record>)>) -> Vec<(String, Record)> {
    let mut found: Vec<_> = records.into_iter().filter_map(|(id, record)| Some((id, record?))).collect();
    found.retain(|(id, record)| is_complete(&folder(&root.layout).join(id), record));
    found.sort_by(|(a, one), (b, other)| (&other.discarded_at, b).cmp(&(&one.discarded_at, a)));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_never_leads_out_of_the_folder() {
        assert_eq!(["20261227115102-0a1b2c3d", "", "..", "a/b"].map(is_id), [true, false, false, false]);
    }
}
