//! `git diff base...tip`, byte for byte. Libgit2 finds the hunks; its headers, renames and stat differ from git's.

mod patch;
mod rename;
mod stat;

use bstr::ByteSlice;

use super::{
    Native,
    allow::Topic,
    attributes::{Attributes, State},
    content::LARGEST_FILE,
    decline,
    eol::has_early_nul,
    tree,
};
use crate::{error::Result, git::model::*};

/// One side of a changed file.
struct Version {
    path: RepoPath,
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
    fn path(&self) -> &[u8] {
        self.new.as_ref().or(self.old.as_ref()).map_or(&[], |version| &version.path)
    }
}

pub fn run(native: &Native, base: Option<Id>, tip: Id) -> Result<Diff> {
    native.allow(&[Topic::Diff, Topic::History])?;
    let Some(base) = base else { decline!("a diff against a branch without commits") };
    let [base] = native.objects.merge_bases(base, tip)?[..] else { decline!("a diff with several merge bases") };
    let attributes = Attributes::on_disk(native)?;
    let mut pairs = Vec::new();
    for Change { path, old, new } in tree::changes(&native.objects, Some(base), tip)? {
        let read = |entry| read_version(native, &attributes, &path, entry);
        pairs.push(Pair { old: old.map(read).transpose()?, new: new.map(read).transpose()?, similarity: None });
    }
    rename::detect(&mut pairs)?;

    let mut diff = Diff::default();
    for pair in &pairs {
        let lines = patch::write(native, pair, &mut diff.patch)?;
        diff.files.push(ChangedFile { path: pair.path().to_vec(), lines });
    }
    diff.stat = stat::format(&pairs, &diff.files).into_bytes();
    Ok(diff)
}

fn read_version(native: &Native, attributes: &Attributes<'_>, path: &[u8], entry: Entry) -> Result<Version> {
    if entry.mode == Mode::Submodule {
        decline!("the submodule {}", path.as_bstr());
    }
    if !path.is_ascii() && native.config.is_false("core.quotepath") {
        decline!("the setting core.quotePath");
    }
    let content = native.objects.blob(entry.id)?;
    if content.len() as u64 > LARGEST_FILE {
        decline!("the very large file {}", path.as_bstr());
    }
    let is_binary = match attributes.of(path)?.get("diff") {
        _ if !entry.mode.is_regular_file() => has_early_nul(&content),
        State::Unspecified => has_early_nul(&content),
        State::Set => false,
        State::Unset => true,
        State::Value(driver) => decline!("the {driver} diff driver of {}", path.as_bstr()),
    };
    Ok(Version { path: path.to_vec(), entry, content, is_binary })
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
