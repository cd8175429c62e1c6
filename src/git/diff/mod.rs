//! Git's diffs, byte for byte. Libgit2's headers, renames and stat differ from git's, so they are ours.
//!
//! This file reads both sides of each change, and `uncommitted` finds the changes in a working tree.
//!
//! - `rename` joins a deleted file to the file that it became.
//! - `patch` writes one file's part of the patch, with `quote`, `hunks` and `binary`. Checkpoints use it too.
//! - `xdiff` compares and merges lines.
//! - `stat` writes the summary.

mod binary;
mod hunks;
pub mod patch;
mod quote;
mod rename;
mod stat;
pub mod uncommitted;
pub mod xdiff;

use super::{
    convert::attributes::{AttributeState, Attributes},
    model::*,
    native::{
        Attempt, Native,
        allow::{LARGEST_FILE, Topic},
        decline,
    },
    objects::tree,
};
use crate::fs::RepoPath;
use patch::{FilePair, FileVersion};

/// All versions are in memory at once, where git holds one pair at a time.
const MOST_BYTES: usize = 256 << 20;

impl Native {
    /// `git diff base...tip`
    pub fn diff(&self, base: Option<Id>, tip: Id) -> Attempt<Diff> {
        self.allow(&[Topic::Diff, Topic::History])?;
        let Some(base) = base else { decline!("a diff against a branch without commits") };
        let [base] = self.merge_bases(base, tip)?[..] else { decline!("a diff with several merge bases") };
        of_changes(self, tree::changes(self, Some(base), tip)?)
    }
}

pub fn of_changes(native: &Native, changes: Vec<Change>) -> Attempt<Diff> {
    native.allow(&[Topic::Diff])?;
    let attributes = Attributes::on_disk(native)?;
    let mut pairs = Vec::new();
    let mut bytes = 0;
    for Change { path, old, new } in changes {
        if old.zip(new).is_some_and(|(old, new)| (old.mode == Mode::Submodule) != (new.mode == Mode::Submodule)) {
            decline!("{path}, which is a submodule on one side only");
        }
        let mut read = |entry: Entry| {
            native.call.check()?;
            let version = read_version(native, &attributes, &path, entry)?;
            bytes += version.content.len();
            if bytes > MOST_BYTES {
                decline!("a very large diff");
            }
            Ok(version)
        };
        pairs.push(FilePair {
            old: old.map(&mut read).transpose()?,
            new: new.map(read).transpose()?,
            similarity: None,
        });
    }
    let finds_copies = native.config.get("diff.renames").is_some_and(|value| value.starts_with("cop"));
    if finds_copies && pairs.iter().any(|pair| pair.old.is_none()) && pairs.iter().any(|pair| pair.old.is_some()) {
        decline!("the setting diff.renames");
    }
    rename::detect(&native.call, &mut pairs)?;

    let mut diff = Diff::default();
    for pair in &pairs {
        native.call.check()?;
        let lines = pair.write_as_git(native, &mut diff.patch)?;
        diff.files.push(ChangedFile { path: pair.path().to_owned(), lines });
    }
    diff.stat = stat::format(&pairs, &diff.files).into_bytes();
    diff.check_size()?;
    Ok(diff)
}

fn read_version(native: &Native, attributes: &Attributes<'_>, path: &RepoPath, entry: Entry) -> Attempt<FileVersion> {
    if !path.is_ascii() && native.config.is_false("core.quotepath") {
        decline!("the setting core.quotePath");
    }
    if entry.mode == Mode::Submodule {
        if native.may_ignore_submodules() || native.config.get("diff.submodule").is_some_and(|form| form != "short") {
            decline!("the settings for showing the submodule {path}");
        }
        let content = format!("Subproject commit {}\n", entry.id).into_bytes();
        return Ok(FileVersion { path: path.to_owned(), entry, size: content.len() as u64, content, is_binary: false });
    }
    let blob = native.objects.open_blob(entry.id)?;
    let size = blob.size;
    let looks_binary = blob.is_binary() || size > LARGEST_FILE;
    let is_binary = match attributes.of(path)?.get("diff") {
        _ if !entry.mode.is_regular_file() => looks_binary,
        AttributeState::Unspecified => looks_binary,
        AttributeState::Set => false,
        AttributeState::Unset => true,
        // LFS names a driver that it does not define.
        AttributeState::Value(driver)
            if **driver == *"lfs" && native.config.key_starting_with("diff.lfs.").is_none() =>
        {
            looks_binary
        }
        AttributeState::Value(driver) => decline!("the {driver} diff driver of {path}"),
    };
    let content = if is_binary && !blob.is_whole() {
        Vec::new()
    } else {
        native.allow_size(path, size)?;
        blob.into_whole()?
    };
    Ok(FileVersion { path: path.to_owned(), entry, size, content, is_binary })
}
