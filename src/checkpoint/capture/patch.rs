//! One file's part of a patch that `git apply` accepts. The patch reaches JavaScript as a string, so content that is
//! not UTF-8 is written in git's binary form, as is content with a NUL.

use std::io::Write;

use bstr::ByteSlice;
use flate2::{Compression, write::ZlibEncoder};
use git2::{DiffOptions, Patch};

use super::loose::{self, ObjectKind};
use crate::{
    call::Call,
    error::{Result, error},
    fs::{RepoPath, body::Body, confined::Kind},
    git,
};

const BASE_85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// A line of a binary patch begins with the letter for its count of bytes.
const LINE_LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

pub struct Side {
    pub kind: Kind,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LineCounts {
    pub added: usize,
    pub removed: usize,
}

/// Gives `None` for a binary file.
pub fn write(
    call: &Call,
    out: &mut String,
    path: &RepoPath,
    old: Option<&Side>,
    new: Option<&Side>,
) -> Result<Option<LineCounts>> {
    // A file that became a link, or the reverse, is a deletion and an addition.
    if old.zip(new).is_some_and(|(old, new)| (old.kind == Kind::Symlink) != (new.kind == Kind::Symlink)) {
        let (deleted, added) = (write(call, out, path, old, None)?, write(call, out, path, None, new)?);
        return Ok(deleted.zip(added).map(|(deleted, added)| LineCounts { removed: deleted.removed, ..added }));
    }
    let (old_name, new_name) = (quoted("a", path), quoted("b", path));
    *out += &format!("diff --git {old_name} {new_name}\n");
    let mut same_mode = String::new();
    match (old.map(mode_of), new.map(mode_of)) {
        (None, mode) => *out += &format!("new file mode {}\n", mode.unwrap_or_default()),
        (Some(mode), None) => *out += &format!("deleted file mode {mode}\n"),
        (Some(old), Some(new)) if old != new => *out += &format!("old mode {old}\nnew mode {new}\n"),
        (Some(mode), _) => same_mode = format!(" {mode}"),
    }
    let [before, after] = [old, new].map(|side| side.map_or(&[][..], |side| &side.bytes));
    let id =
        |side: Option<&Side>| side.map(|it| loose::id_of(call, ObjectKind::Blob, &Body::of(&it.bytes))).transpose();
    let (old_id, new_id) = (id(old)?.unwrap_or_default(), id(new)?.unwrap_or_default());
    if old_id != new_id {
        *out += &format!("index {}..{}{same_mode}\n", hex::encode(old_id), hex::encode(new_id));
    }
    let is_text = [before, after].iter().all(|bytes| bytes.is_utf8() && bytes.find_byte(0).is_none());
    if before == after {
        return Ok(is_text.then(LineCounts::default));
    }
    if !is_text {
        *out += "GIT binary patch\n";
        // The second lets the patch be applied in reverse.
        return [after, before].into_iter().try_for_each(|bytes| write_literal(call, out, bytes)).map(|()| None);
    }
    let end = if path.contains(&b' ') { "\t" } else { "" };
    let label = |side: Option<&Side>, name: &str| side.map_or("/dev/null".to_owned(), |_| format!("{name}{end}"));
    *out += &format!("--- {}\n+++ {}\n", label(old, &old_name), label(new, &new_name));
    write_hunks(out, before, after).map(Some).map_err(|cause| error!(Io, "Cannot compare {path}").caused_by(cause))
}

fn mode_of(side: &Side) -> &'static str {
    match side.kind {
        Kind::File => "100644",
        Kind::Executable => "100755",
        Kind::Symlink => "120000",
    }
}

/// In C's quotes if it holds anything unusual.
fn quoted(side: &str, path: &RepoPath) -> String {
    let is_plain = |byte: &u8| (b' '..=b'~').contains(byte) && !b"\"\\".contains(byte);
    let spell = |byte: &u8| if is_plain(byte) { char::from(*byte).to_string() } else { format!("\\{byte:03o}") };
    let name: String = path.iter().map(spell).collect();
    if path.iter().all(is_plain) { format!("{side}/{name}") } else { format!("\"{side}/{name}\"") }
}

fn write_hunks(out: &mut String, before: &[u8], after: &[u8]) -> Result<LineCounts, git2::Error> {
    git::init_libgit2();
    let mut options = DiffOptions::new();
    let mut patch =
        Patch::from_buffers(before, None, after, None, Some(options.force_text(true).indent_heuristic(true)))?;
    let text = patch.to_buf()?;
    *out += &text[text.find("\n@@ ").map_or(text.len(), |end_of_header| end_of_header + 1)..].to_str_lossy();
    patch.line_stats().map(|(_, added, removed)| LineCounts { added, removed })
}

fn write_literal(call: &Call, out: &mut String, bytes: &[u8]) -> Result<()> {
    let failed = |cause| error!(Io, "Cannot compress a file for its patch").caused_by(cause);
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    Body::of(bytes).read(call, &mut |piece| encoder.write_all(piece).map_err(failed))?;
    *out += &format!("literal {}\n", bytes.len());
    for line in encoder.finish().map_err(failed)?.chunks(LINE_LENGTHS.len()) {
        call.check()?;
        out.push(LINE_LENGTHS[line.len() - 1].into());
        for group in line.chunks(4) {
            let number = u32::from_be_bytes(std::array::from_fn(|at| group.get(at).copied().unwrap_or(0)));
            out.extend((0..5).rev().map(|place| char::from(BASE_85[(number / 85_u32.pow(place) % 85) as usize])));
        }
        out.push('\n');
    }
    out.push('\n');
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::path;

    #[test]
    fn a_change_of_mode_alone_has_no_hunk_and_an_unusual_name_is_quoted() {
        let [old, new] = [Kind::File, Kind::Executable].map(|kind| Side { kind, bytes: b"same\n".to_vec() });
        let mut out = String::new();
        let lines = write(&Call::default(), &mut out, path("é\n"), Some(&old), Some(&new)).unwrap();
        let names = r#""a/\303\251\012" "b/\303\251\012""#;
        assert_eq!(out, format!("diff --git {names}\nold mode 100644\nnew mode 100755\n"));
        assert_eq!(lines, Some(LineCounts::default()));
    }
}
