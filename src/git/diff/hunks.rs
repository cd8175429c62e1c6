//! The hunks between two texts, laid out as by git's `xemit.c`.

use std::ops::Range;

use bstr::ByteSlice;

use super::xdiff::Edit;
use crate::git::model::LineCounts;

const CONTEXT: usize = 3;

pub fn count(edits: &[Edit]) -> LineCounts {
    LineCounts {
        added: edits.iter().map(|edit| edit.new.len()).sum(),
        removed: edits.iter().map(|edit| edit.old.len()).sum(),
    }
}

pub fn write(before: &[u8], after: &[u8], edits: &[Edit], out: &mut Vec<u8>) {
    let [old, new] = [before, after].map(|text| text.lines_with_terminator().collect::<Vec<_>>());
    let mut heading = &b""[..];
    // The lines before this one have been searched for a heading.
    let mut searched = 0;
    for hunk in edits.chunk_by(|a, b| b.old.start - a.old.end <= 2 * CONTEXT) {
        let (first, last) = (&hunk[0], &hunk[hunk.len() - 1]);
        let above = first.old.start.min(CONTEXT);
        let below = (old.len() - last.old.end).min(CONTEXT);
        let from = first.old.start - above..last.old.end + below;
        let to = first.new.start - above..last.new.end + below;
        heading = old[searched..from.start].iter().rev().find_map(|line| as_heading(line)).unwrap_or(heading);
        searched = from.start;
        out.extend(format!("@@ -{} +{} @@", span(&from), span(&to)).bytes());
        out.extend([if heading.is_empty() { &b""[..] } else { b" " }, heading, b"\n"].concat());

        let mut next = from.start;
        for edit in hunk {
            write_lines(b' ', &old[next..edit.old.start], out);
            write_lines(b'-', &old[edit.old.clone()], out);
            write_lines(b'+', &new[edit.new.clone()], out);
            next = edit.old.end;
        }
        write_lines(b' ', &old[next..from.end], out);
    }
}

fn span(lines: &Range<usize>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => format!("{}", lines.start + 1),
        count => format!("{},{count}", lines.start + 1),
    }
}

fn write_lines(mark: u8, lines: &[&[u8]], out: &mut Vec<u8>) {
    for line in lines {
        out.push(mark);
        out.extend(*line);
        if !line.ends_with(b"\n") {
            out.extend(b"\n\\ No newline at end of file\n");
        }
    }
}

/// Git heads a hunk with the nearest line above it that starts like an identifier: up to 80 bytes of valid UTF-8.
fn as_heading(line: &[u8]) -> Option<&[u8]> {
    line.first().filter(|first| first.is_ascii_alphabetic() || b"_$".contains(first))?;
    let text = &line[..line.len().min(80)];
    let text = &text[..text.rfind_not_byteset(" \t\r\n").map_or(0, |last| last + 1)];
    Some(text.utf8_chunks().next()?.valid().as_bytes())
}
