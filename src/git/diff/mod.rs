//! Git's diffs, byte for byte. Libgit2's headers, renames and stat differ from git's, so they are ours.
//!
//! This file reads both sides of each change, and `uncommitted` finds the changes in a working tree.
//!
//! - `rename` joins a deleted file to the file that it became, by its `similarity`.
//! - `patch` writes one file's part of the patch, with `quote`, `hunks` and `binary`. Checkpoints use it too.
//! - `xdiff` compares and merges lines.
//! - `stat` writes the summary.

mod binary;
mod hunks;
pub mod patch;
mod quote;
mod rename;
pub mod similarity;
mod stat;
pub mod uncommitted;
pub mod xdiff;

use gix_object::CommitRefIter;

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

/// What a diff is made for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Patch,
    /// Only the numbers of lines, on which neither the headings of hunks nor the quoting of names have a bearing.
    Counts,
}

impl Native {
    /// `git diff base...tip`
    pub fn diff(&self, base: Option<Id>, tip: Id) -> Attempt<Diff> {
        of_changes(self, self.changes_since_fork(base, tip)?)
    }

    pub fn changed_files(&self, base: Option<Id>, tip: Id) -> Attempt<Vec<ChangedFile>> {
        let count = |pair: &FilePair| {
            self.call.check()?;
            Ok(ChangedFile { path: pair.path().to_owned(), lines: pair.count_lines(self)? })
        };
        read_pairs(self, self.changes_since_fork(base, tip)?, Purpose::Counts)?.iter().map(count).collect()
    }

    fn changes_since_fork(&self, base: Option<Id>, tip: Id) -> Attempt<Vec<Change>> {
        self.allow(&[Topic::Diff, Topic::History])?;
        let Some(base) = base else { decline!("a diff against a branch without commits") };
        Ok(tree::changes(self, Some(self.newest_merge_base(base, tip)?), tip)?)
    }

    /// Of several merge bases, git's diff starts at the one that was committed last.
    fn newest_merge_base(&self, one: Id, other: Id) -> Attempt<Id> {
        let bases = self.merge_bases(one, other)?;
        if let [base] = bases[..] {
            return Ok(base);
        }
        let mut dated = Vec::new();
        for base in bases {
            let commit = self.objects.read(ObjectKind::Commit, base)?;
            let committer = CommitRefIter::from_bytes(&commit, base.kind()).committer().ok();
            dated.push((committer.and_then(|it| it.time().ok()).map(|time| time.seconds), base));
        }
        dated.sort_unstable();
        match dated[..] {
            [(Some(0..), _), ..] if dated.is_sorted_by(|a, b| a.0 < b.0) => Ok(dated[dated.len() - 1].1),
            _ => decline!("a diff with several merge bases of the same age"),
        }
    }
}

pub fn of_changes(native: &Native, changes: Vec<Change>) -> Attempt<Diff> {
    let pairs = read_pairs(native, changes, Purpose::Patch)?;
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

fn read_pairs(native: &Native, changes: Vec<Change>, purpose: Purpose) -> Attempt<Vec<FilePair>> {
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
            let version = read_version(native, &attributes, &path, entry, purpose)?;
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
    Ok(pairs)
}

/// Whether a file with this diff driver gives the same result as one without.
fn is_without_effect(native: &Native, driver: &str, purpose: Purpose) -> bool {
    let has = |setting| native.config.key_starting_with(&format!("diff.{driver}.{setting}")).is_some();
    match purpose {
        // LFS names a driver that it does not define.
        Purpose::Patch => driver == "lfs" && !has(""),
        // Git counts the lines of the stored text, even where a driver converts it.
        Purpose::Counts => !has("binary") && !has("algorithm"),
    }
}

fn read_version(
    native: &Native,
    attributes: &Attributes<'_>,
    path: &RepoPath,
    entry: Entry,
    purpose: Purpose,
) -> Attempt<FileVersion> {
    if purpose == Purpose::Patch && !path.is_ascii() && native.config.is_false("core.quotepath") {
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
        AttributeState::Value(driver) if is_without_effect(native, driver, purpose) => looks_binary,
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
