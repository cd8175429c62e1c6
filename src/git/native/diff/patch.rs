//! One file's part of the patch.

use bstr::ByteSlice;
use git2::{DiffOptions, Patch};

use super::{Pair, Version, content_of, quoted};
use crate::{
    error::Result,
    git::{
        failure,
        model::LineCounts,
        native::{Attempt, Native, init_libgit2},
    },
};

/// Gives `None` for a binary file.
pub fn write(native: &Native, pair: &Pair, out: &mut Vec<u8>) -> Attempt<Option<LineCounts>> {
    let (old, new) = (pair.old.as_ref(), pair.new.as_ref());
    // Git prints a file that became a link, or the reverse, as a deletion and an addition. It still counts it as one.
    if old.zip(new).is_some_and(|(old, new)| old.entry.mode.is_regular_file() != new.entry.mode.is_regular_file()) {
        write_file(native, old, None, None, out)?;
        write_file(native, None, new, None, out)?;
        return Ok(write_hunks(old, new, &mut Vec::new())?);
    }
    write_file(native, old, new, pair.similarity, out)
}

fn write_file(
    native: &Native,
    old: Option<&Version>,
    new: Option<&Version>,
    similarity: Option<u64>,
    out: &mut Vec<u8>,
) -> Attempt<Option<LineCounts>> {
    let (Some(from), Some(to)) = (old.or(new), new.or(old)) else { return Ok(None) };
    let (old_name, new_name) = (quoted(&[b"a/", &from.path[..]].concat()), quoted(&[b"b/", &to.path[..]].concat()));
    let (old_mode, new_mode) = (from.entry.mode.bits(), to.entry.mode.bits());
    let mut header = format!("diff --git {old_name} {new_name}\n");
    match (old, new) {
        (None, _) => header += &format!("new file mode {new_mode:o}\n"),
        (_, None) => header += &format!("deleted file mode {old_mode:o}\n"),
        _ if old_mode != new_mode => header += &format!("old mode {old_mode:o}\nnew mode {new_mode:o}\n"),
        _ => {}
    }
    if let Some(percent) = similarity {
        header += &format!(
            "similarity index {percent}%\nrename from {}\nrename to {}\n",
            quoted(&from.path),
            quoted(&to.path)
        );
    }
    let [old_id, new_id] = [old, new].map(|side| side.map_or(from.entry.id.kind().null(), |version| version.entry.id));
    if old_id != new_id {
        let short = |id| native.objects.abbreviate(id, &native.config);
        let mode = if old.is_some() && new.is_some() && old_mode == new_mode {
            format!(" {old_mode:o}")
        } else {
            String::new()
        };
        header += &format!("index {}..{}{mode}\n", short(old_id)?, short(new_id)?);
    }

    let mut hunks = Vec::new();
    let lines = write_hunks(old, new, &mut hunks)?;
    let (old_name, new_name) = (old.map_or("/dev/null", |_| &old_name), new.map_or("/dev/null", |_| &new_name));
    if lines.is_none() && content_of(old) != content_of(new) {
        header += &format!("Binary files {old_name} and {new_name} differ\n");
    } else if !hunks.is_empty() {
        let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
        header += &format!("--- {old_name}{}\n+++ {new_name}{}\n", end(old_name), end(new_name));
    }
    out.extend(header.as_bytes());
    out.extend(hunks);
    Ok(lines)
}

fn write_hunks(old: Option<&Version>, new: Option<&Version>, out: &mut Vec<u8>) -> Result<Option<LineCounts>> {
    if old.iter().chain(&new).any(|version| version.is_binary) {
        return Ok(None);
    }
    let (before, after) = (content_of(old), content_of(new));
    init_libgit2();
    let mut attempt = || -> Result<_, git2::Error> {
        let patch = Patch::from_buffers(
            before,
            None,
            after,
            None,
            Some(DiffOptions::new().force_text(true).indent_heuristic(true)),
        )?;
        let (mut counts, mut heading) = (LineCounts::default(), &b""[..]);
        let (mut old_lines, mut lines_passed) = (before.lines_with_terminator(), 0);
        for number in 0..patch.num_hunks() {
            let (hunk, length) = patch.hunk(number)?;
            let lines_above = hunk.old_start().saturating_sub(1) as usize;
            heading =
                old_lines.by_ref().take(lines_above - lines_passed).filter_map(as_heading).last().unwrap_or(heading);
            lines_passed = lines_above;
            let span = |start, count| if count == 1 { format!("{start}") } else { format!("{start},{count}") };
            out.extend(
                format!(
                    "@@ -{} +{} @@",
                    span(hunk.old_start(), hunk.old_lines()),
                    span(hunk.new_start(), hunk.new_lines())
                )
                .bytes(),
            );
            out.extend([if heading.is_empty() { &b""[..] } else { b" " }, heading, b"\n"].concat());
            for position in 0..length {
                let line = patch.line_in_hunk(number, position)?;
                counts.added += usize::from(line.origin() == '+');
                counts.removed += usize::from(line.origin() == '-');
                // Any other origin is the note about a missing newline, which is complete as it is.
                out.extend(matches!(line.origin(), '+' | '-' | ' ').then_some(line.origin() as u8));
                out.extend(line.content());
            }
        }
        Ok(counts)
    };
    attempt().map(Some).map_err(|cause| failure::of_library("Cannot compare two files".to_owned(), cause.message()))
}

/// Git heads a hunk with the nearest line above it that starts like an identifier: up to 80 bytes of valid UTF-8.
fn as_heading(line: &[u8]) -> Option<&[u8]> {
    line.first().filter(|first| first.is_ascii_alphabetic() || b"_$".contains(first))?;
    let text = &line[..line.len().min(80)];
    let text = &text[..text.rfind_not_byteset(" \t\r\n").map_or(0, |last| last + 1)];
    Some(text.utf8_chunks().next()?.valid().as_bytes())
}
