//! `git diff base...tip`, byte for byte. Libgit2's headers, renames and stat differ from git's, so they are ours.

mod hunks;
mod patch;
mod rename;
mod stat;
pub mod uncommitted;
pub mod xdiff;

use bstr::ByteSlice;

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
use crate::fs::{RepoPath, RepoPathBuf};

/// One side of a changed file.
struct Version {
    path: RepoPathBuf,
    entry: Entry,
    size: u64,
    /// Empty for a large binary file, which is not read.
    content: Vec<u8>,
    is_binary: bool,
}

impl Version {
    /// A file that is not there is like an empty one.
    fn differ(old: Option<&Self>, new: Option<&Self>) -> bool {
        let id = |side: Option<&Self>| side.filter(|version| version.size > 0).map(|version| version.entry.id);
        id(old) != id(new)
    }
}

/// Empty for the side that lacks the file.
fn content_of(side: Option<&Version>) -> &[u8] {
    side.map_or(&[], |version| &version.content)
}

#[derive(Default)]
struct Pair {
    old: Option<Version>,
    new: Option<Version>,
    /// In percent, for a rename.
    similarity: Option<u64>,
}

impl Pair {
    fn path(&self) -> &RepoPath {
        self.new.as_ref().or(self.old.as_ref()).map_or(RepoPath::TOP, |version| &version.path)
    }
}

impl Native {
    pub fn diff(&self, base: Option<Id>, tip: Id) -> Attempt<Diff> {
        run(self, base, tip)
    }
}

/// All versions are in memory at once. Git holds one pair at a time.
const MOST_BYTES: usize = 256 << 20;

fn run(native: &Native, base: Option<Id>, tip: Id) -> Attempt<Diff> {
    native.allow(&[Topic::Diff, Topic::History])?;
    let Some(base) = base else { decline!("a diff against a branch without commits") };
    let [base] = native.merge_bases(base, tip)?[..] else { decline!("a diff with several merge bases") };
    of_changes(native, tree::changes(native, Some(base), tip)?)
}

pub fn of_changes(native: &Native, changes: Vec<Change>) -> Attempt<Diff> {
    native.allow(&[Topic::Diff])?;
    let attributes = Attributes::on_disk(native)?;
    let (mut pairs, mut bytes) = (Vec::new(), 0);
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
        pairs.push(Pair { old: old.map(&mut read).transpose()?, new: new.map(read).transpose()?, similarity: None });
    }
    let finds_copies = native.config.get("diff.renames").is_some_and(|value| value.starts_with("cop"));
    if finds_copies && pairs.iter().any(|pair| pair.old.is_none()) && pairs.iter().any(|pair| pair.old.is_some()) {
        decline!("the setting diff.renames");
    }
    rename::detect(&native.call, &mut pairs)?;

    let mut diff = Diff::default();
    for pair in &pairs {
        native.call.check()?;
        let lines = patch::write(native, pair, &mut diff.patch)?;
        diff.files.push(ChangedFile { path: pair.path().to_owned(), lines });
    }
    diff.stat = stat::format(&pairs, &diff.files).into_bytes();
    diff.check_size()?;
    Ok(diff)
}

fn read_version(native: &Native, attributes: &Attributes<'_>, path: &RepoPath, entry: Entry) -> Attempt<Version> {
    if !path.is_ascii() && native.config.is_false("core.quotepath") {
        decline!("the setting core.quotePath");
    }
    if entry.mode == Mode::Submodule {
        if native.may_ignore_submodules() || native.config.get("diff.submodule").is_some_and(|form| form != "short") {
            decline!("the settings for showing the submodule {path}");
        }
        let content = format!("Subproject commit {}\n", entry.id).into_bytes();
        return Ok(Version { path: path.to_owned(), entry, size: content.len() as u64, content, is_binary: false });
    }
    let blob = native.objects.open_blob(entry.id)?;
    let (size, looks_binary) = (blob.size, blob.is_binary() || blob.size > LARGEST_FILE);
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
    Ok(Version { path: path.to_owned(), entry, size, content, is_binary })
}

/// A name as git prints it: in C's quotes if it holds anything unusual. The result is ASCII.
fn quoted(name: &[u8]) -> String {
    let escaped: String = (name.iter())
        .map(|&byte| match b"\x07\x08\t\n\x0b\x0c\r\"\\".find_byte(byte) {
            Some(known) => format!("\\{}", char::from(b"abtnvfr\"\\"[known])),
            None if (b' '..=b'~').contains(&byte) => char::from(byte).to_string(),
            None => format!("\\{byte:03o}"),
        })
        .collect();
    if escaped.len() == name.len() { escaped } else { format!("\"{escaped}\"") }
}
