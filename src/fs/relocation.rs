//! Making links and installed files work in another working tree than the one that they were made in.
//!
//! A virtual environment that still named the old tree would run that tree's code, and a build folder would compile it.
//! Only the files in which tools are known to write such paths are read.

use std::{
    fs::{self, Metadata},
    path::{Component, Path, PathBuf},
};

use bstr::ByteSlice;

use super::{RepoPath, RepoPathBuf, paths, platform, user_file::UserFile};
use crate::error::{IoContext, Result, fail};

/// These hold commands: their first lines, the scripts that activate an environment, and pnpm's wrappers.
const COMMAND_FOLDERS: [&str; 3] = ["bin", ".bin", "Scripts"];
const NAMES: [&str; 8] = [
    "direct_url.json",
    "package_config.json",
    "CMakeCache.txt",
    "compile_commands.json",
    "config.status",
    "Makefile",
    "link.txt",
    "DependInfo.cmake",
];
const ENDINGS: [&str; 6] = [".pth", ".egg-link", ".cmake", ".make", ".ninja", ".o.d"];
/// A file is text if this much of its start has no NUL.
const START_BYTES: usize = 512;
const MOST_BYTES: u64 = 64 << 20;
/// Linux before 5.1 reads no more of a script's first line.
const LONGEST_FIRST_LINE: usize = 127;

/// Both folders are resolved. `from` need no longer exist.
#[derive(Clone, Copy)]
pub struct Relocation<'a> {
    pub from: &'a Path,
    pub to: &'a Path,
}

/// What a link is to say in the new tree.
pub struct Link {
    pub target: PathBuf,
    /// The place in either tree that it leads to. `None` if it leads out.
    pub inside: Option<RepoPathBuf>,
}

impl Relocation<'_> {
    /// A link into the old tree is to lead into the new one, and any other to where it did.
    pub fn link(&self, path: &RepoPath, target: &Path) -> Link {
        // The link's own folders are real, so the steps up at the start of its target can be taken by their text.
        let mut place = path.parent().under(self.from);
        let mut rest = target.components();
        let mut has_left = target.is_absolute();
        while let Some(step @ (Component::ParentDir | Component::CurDir)) = rest.clone().next() {
            if step == Component::ParentDir {
                place.pop();
            }
            has_left |= !place.starts_with(self.from);
            rest.next();
        }
        let place = place.join(rest.as_path());
        let inside = paths::below(self.from, &place);
        let inside = inside.and_then(|inside| RepoPath::new(&inside).ok().map(RepoPath::to_owned));
        let target = match &inside {
            _ if !has_left => target.to_owned(),
            Some(inside) => inside.under(self.to),
            None => place,
        };
        Link { target, inside }
    }

    /// Whether a tool may have written the tree's path into a file of this name.
    pub fn concerns(path: &RepoPath) -> bool {
        let name = path.name().as_bytes();
        let is_editable_install = name.contains_str("editable") && name.ends_with(b".py");
        is_command(path)
            || is_editable_install
            || NAMES.iter().any(|known| name == known.as_bytes())
            || ENDINGS.iter().any(|ending| name.ends_with(ending.as_bytes()))
    }

    /// What the `file` at `path` is to hold in the new tree. `None` if that is what it holds.
    pub fn content(&self, path: &RepoPath, file: &Path, metadata: &Metadata) -> Result<Option<Vec<u8>>> {
        if !metadata.is_file() || metadata.len() > MOST_BYTES || !Self::concerns(path) {
            return Ok(None);
        }
        let read = || {
            let file = UserFile::open(file)?;
            let is_text = !file.start(START_BYTES)?.contains(&0);
            is_text.then(|| file.start(MOST_BYTES as usize)).transpose()
        };
        read().cannot("read", file)?.map_or(Ok(None), |text| self.text(path, &text))
    }

    fn text(&self, path: &RepoPath, text: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut text = text.to_vec();
        let mut is_changed = false;
        for (from, to) in spellings(self.from).into_iter().zip(spellings(self.to)) {
            let starts: Vec<_> = text.find_iter(&from).filter(|start| is_whole_path(&text, *start, &from)).collect();
            if starts.is_empty() {
                continue;
            }
            // What both paths begin with is known to do no harm in this file.
            let shared = from.iter().zip(&to).take_while(|(one, other)| one == other).count();
            if to[shared..].to_str_lossy().contains(['"', '\'', '`', '$', '\n']) {
                let to = self.to.display();
                fail!(UnsafePath, "{path} names its own folder, and cannot name {to}, which has a quote or a $ in it");
            }
            for start in starts.into_iter().rev() {
                let line = &text[text[..start].rfind_byte(b'\n').map_or(0, |end| end + 1)..start];
                let is_bare = is_command(path) && line != b"#!" && line.find_byteset("\"'").is_none();
                let to = if is_bare && !is_one_word(&to) { [b"\"", &to[..], b"\""].concat() } else { to.clone() };
                text.splice(start..start + from.len(), to);
            }
            is_changed = true;
        }
        Ok(is_changed.then(|| self.with_usable_first_line(text)))
    }

    /// The system cannot start a Python whose path is long or has a space. Pip then has the shell start it, like this.
    fn with_usable_first_line(&self, text: Vec<u8>) -> Vec<u8> {
        let to = platform::to_bytes(self.to);
        let (line, rest) = text.split_once_str("\n").unwrap_or((&text, b""));
        let Some(below) = line.strip_prefix(&[b"#!", &*to].concat()[..]) else { return text };
        let (program, arguments) = below.split_at(below.find_byte(b' ').unwrap_or(below.len()));
        if cfg!(windows) || !program.contains_str("python") || !to.contains(&b' ') && line.len() <= LONGEST_FIRST_LINE {
            return text;
        }
        [b"#!/bin/sh\n'''exec' \"", &*to, program, b"\"", arguments, b" \"$0\" \"$@\"\n' '''\n", rest].concat()
    }

    /// Whether what is at `path` in the new tree is what becomes of the old tree's.
    pub fn has_made(&self, path: &RepoPath, original: &Metadata) -> bool {
        let (from, to) = (path.under(self.from), path.under(self.to));
        if original.is_symlink() {
            return fs::read_link(from).is_ok_and(|it| fs::read_link(to).ok() == Some(self.link(path, &it).target));
        }
        let Ok(Some(content)) = self.content(path, &from, original) else { return false };
        UserFile::open(&to).and_then(|file| file.start(content.len() + 1)).is_ok_and(|found| found == content)
    }
}

fn is_command(path: &RepoPath) -> bool {
    COMMAND_FOLDERS.iter().any(|folder| path.parent().name().as_bytes() == folder.as_bytes())
}

fn is_one_word(path: &[u8]) -> bool {
    cfg!(windows) || path.find_byteset(" \t;&|<>()*?[]#\\").is_none()
}

/// On Windows, a path has backslashes, slashes, or backslashes that a language has doubled.
fn spellings(folder: &Path) -> Vec<Vec<u8>> {
    let path = platform::to_bytes(folder).into_owned();
    if cfg!(windows) { vec![path.replace("/", "\\"), path.replace("/", "\\\\"), path] } else { vec![path] }
}

/// Whether `folder`, which `text` has at `start`, is not just a part of another path's names.
fn is_whole_path(text: &[u8], start: usize, folder: &[u8]) -> bool {
    let is_in_a_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-+~@".contains(byte) || !byte.is_ascii();
    let before = text[..start].rsplit(|byte| !is_in_a_name(byte)).next().unwrap_or_default();
    // A compiler's option, such as `-I`, has no space before its path.
    (before.is_empty() || before.len() == 2 && before[0] == b'-')
        && !text.get(start + folder.len()).is_some_and(is_in_a_name)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::{error::Code, fs::testing::path};

    fn moved(to: &str, name: &str, text: &str) -> Result<Option<String>> {
        let relocation = Relocation { from: Path::new("/none/root"), to: Path::new(to) };
        Ok(relocation.text(path(name), text.as_bytes())?.map(|text| text.to_str_lossy().into_owned()))
    }

    #[test]
    fn a_link_into_the_tree_moves_with_it_and_any_other_keeps_its_place() {
        let relocation = Relocation { from: Path::new("/none/root"), to: Path::new("/none/root/items/a") };
        for (target, expected) in [
            ("../src", "../src"),
            ("/none/root/src", "/none/root/items/a/src"),
            ("../../root/src", "/none/root/items/a/src"),
            ("./../../shared/env", "/none/shared/env"),
            ("/none/rooted", "/none/rooted"),
        ] {
            assert_eq!(relocation.link(path("deps/link"), Path::new(target)).target, Path::new(expected), "{target}");
        }
    }

    #[test]
    fn only_a_whole_path_is_replaced() {
        let text = "/none/root/src:/none/root -I/none/root/a /none/root2 /mnt/none/root file:///none/root";
        let expected = "/b/src:/b -I/b/a /none/root2 /mnt/none/root file:///b";
        assert_eq!(moved("/b", "a.pth", text).unwrap().unwrap(), expected);
        assert_eq!(moved("/b", "a.pth", "/none/root2").unwrap(), None);
    }

    #[test]
    fn a_folder_stays_text_in_a_command() {
        let script = "A=/none/root/v\nB=\"/none/root/v\"\n";
        assert_eq!(moved("/a b", "bin/activate", script).unwrap().unwrap(), "A=\"/a b\"/v\nB=\"/a b/v\"\n");
        assert_eq!(moved("/$(a)", "bin/activate", script).unwrap_err().code, Code::UnsafePath);
    }
}
