//! The log of which commits a squash or a rebase has copied, and into which. Items stacked on them need to know.
//!
//! A line is written before the branch moves. It counts only for a branch that has the copy, so a landing that fails or is
//! killed leaves nothing untrue.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::Write,
    path::PathBuf,
};

use bstr::ByteSlice;

use super::item_record;
use crate::{
    error::{IoContext, Result},
    fs::platform,
    git::{Id, Layout},
};

/// Some 1,500 commits. A full log takes the place of the older one.
const MOST_BYTES: u64 = 128 << 10;

/// The current log, and the older one.
fn files(layout: &Layout) -> [PathBuf; 2] {
    ["rewrites", "rewrites.old"].map(|name| item_record::folder(layout).join(name))
}

pub struct Rewrites(Vec<u8>);

impl Rewrites {
    pub fn read(layout: &Layout) -> Result<Self> {
        let mut text = Vec::new();
        for file in files(layout) {
            text.extend(fs::read(&file).unless_missing("read", &file)?.unwrap_or_default());
        }
        Ok(Self(text))
    }

    /// Each pair is an original, and a commit that has its changes.
    pub fn append(layout: &Layout, pairs: impl IntoIterator<Item = (Id, Id)>) -> Result<()> {
        let [file, older] = files(layout);
        if fs::metadata(&file).is_ok_and(|found| found.len() > MOST_BYTES) {
            platform::rename(&file, older).unless_missing("move", &file)?;
        }
        // Each line begins with its newline, so one that was cut short spoils no other.
        let lines: String = pairs.into_iter().map(|(original, copy)| format!("\n{original} {copy}")).collect();
        let append = || File::options().append(true).create(true).open(&file)?.write_all(lines.as_bytes());
        fs::create_dir_all(item_record::folder(layout)).and_then(|()| append()).cannot("write", &file)
    }

    pub fn copies_of(&self, original: Id) -> BTreeSet<Id> {
        let start = format!("\n{original} ");
        let rests = self.0.find_iter(&start).filter_map(|at| self.0[at + start.len()..].lines().next());
        rests
            .filter_map(|rest| Id::from_hex(rest).ok())
            .filter(|copy| copy.kind() == original.kind() && *copy != original)
            .collect()
    }
}
