//! `git diff base...tip`, byte for byte. Libgit2 finds the hunks; its headers, renames and stat differ from git's.

mod patch;
mod rename;
mod stat;

use bstr::ByteSlice;

use super::{
    Attempt, Native,
    allow::Topic,
    attributes::{Attributes, State},
    decline,
    eol::is_binary,
    tree,
};
use crate::{
    fs::{RepoPath, RepoPathBuf},
    git::model::*,
};

/// One side of a changed file.
struct Version {
    path: RepoPathBuf,
    entry: Entry,
    content: Vec<u8>,
    is_binary: bool,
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
    let attributes = Attributes::on_disk(native)?;
    let (mut pairs, mut bytes) = (Vec::new(), 0);
    for Change { path, old, new } in tree::changes(native, Some(base), tip)? {
        let mut read = |entry: Entry| {
            native.call.check()?;
            native.allow_size(&path, native.objects.size(entry.id))?;
            let version = read_version(native, &attributes, &path, entry)?;
            bytes += version.content.len();
            if bytes > MOST_BYTES {
                decline!("a very large diff");
            }
            Ok(version)
        };
        pairs.push(Pair { old: old.map(&mut read).transpose()?, new: new.map(read).transpose()?, similarity: None });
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
    if entry.mode == Mode::Submodule {
        decline!("the submodule {path}");
    }
    if !path.is_ascii() && native.config.is_false("core.quotepath") {
        decline!("the setting core.quotePath");
    }
    let content = native.objects.blob(entry.id)?;
    let is_binary = match attributes.of(path)?.get("diff") {
        _ if !entry.mode.is_regular_file() => is_binary(&content),
        State::Unspecified => is_binary(&content),
        State::Set => false,
        State::Unset => true,
        State::Value(driver) => decline!("the {driver} diff driver of {path}"),
    };
    Ok(Version { path: path.to_owned(), entry, content, is_binary })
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
