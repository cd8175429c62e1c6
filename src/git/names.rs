//! Git's rules for branch names, file names, trees and messages.

use std::cmp::Ordering;

use bstr::ByteSlice;
use gix_validate::path::component;

use super::model::Mode;
use crate::{
    error::{Result, fail},
    fs::{confined::Kind, platform},
};

pub fn is_branch_name(name: &str) -> bool {
    !name.starts_with('-')
        && !matches!(name, "HEAD" | "@")
        && gix_validate::reference::name(format!("refs/heads/{name}").as_bytes().as_bstr()).is_ok()
}

/// Whether one part of a path is safe to check out: not `..`, nor `.git` as any filesystem might spell it.
pub fn is_safe_name(name: &[u8], mode: Mode) -> bool {
    let link = (mode == Mode::Blob(Kind::Symlink)).then_some(component::Mode::Symlink);
    let protections =
        component::Options { protect_windows: !platform::HAS_POSIX_MODES, protect_hfs: true, protect_ntfs: true };
    gix_validate::path::component(name.as_bstr(), link, protections).is_ok()
}

pub fn require_safe_path(path: &[u8], mode: Mode) -> Result<()> {
    let mut names = path.rsplit_str("/");
    if !(names.next().is_some_and(|last| is_safe_name(last, mode)) && names.all(|name| is_safe_name(name, Mode::Tree)))
    {
        fail!(
            UnsafePath,
            "The path {:?} is one that git refuses, since some filesystem would take it for another",
            path.as_bstr()
        );
    }
    Ok(())
}

/// Compares two names, each with whether it is a folder's. Git sorts a folder as if its name ended in a slash.
pub fn tree_order(a: (&[u8], bool), b: (&[u8], bool)) -> Ordering {
    let shared = a.0.len().min(b.0.len());
    let next = |(name, is_folder): (&[u8], bool)| name.get(shared).copied().or(is_folder.then_some(b'/'));
    a.0[..shared].cmp(&b.0[..shared]).then_with(|| next(a).cmp(&next(b)))
}

/// Adds one line to a tree's content. Lines must come in [`tree_order`].
pub fn push_tree_line(content: &mut Vec<u8>, mode: Mode, name: &[u8], id: &[u8]) {
    let mode: &[u8] = match mode {
        Mode::Tree => b"40000 ",
        Mode::Blob(Kind::File) => b"100644 ",
        Mode::Blob(Kind::Executable) => b"100755 ",
        Mode::Blob(Kind::Symlink) => b"120000 ",
        Mode::Submodule => b"160000 ",
    };
    for part in [mode, name, b"\0", id] {
        content.extend_from_slice(part);
    }
}

/// Git's whitespace clean-up: no trailing spaces, no blank lines at the ends, and no two in a row.
pub fn clean_message(message: &str) -> String {
    let lines: Vec<_> = message.split('\n').map(|line| line.trim_end_matches([' ', '\t', '\r'])).collect();
    let paragraphs = lines.split(|line| line.is_empty()).filter(|paragraph| !paragraph.is_empty());
    paragraphs.map(|paragraph| paragraph.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}
