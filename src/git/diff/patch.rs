//! One file's part of the patch.

use super::{Pair, Version, content_of, hunks, quoted};
use crate::git::{
    model::LineCounts,
    native::{Attempt, Native},
};

/// Gives `None` for a binary file.
pub fn write(native: &Native, pair: &Pair, out: &mut Vec<u8>) -> Attempt<Option<LineCounts>> {
    let (old, new) = (pair.old.as_ref(), pair.new.as_ref());
    // Git prints a file that became a link, or the reverse, as a deletion and an addition. It still counts it as one.
    if old.zip(new).is_some_and(|(old, new)| old.entry.mode.is_regular_file() != new.entry.mode.is_regular_file()) {
        write_file(native, old, None, None, out)?;
        write_file(native, None, new, None, out)?;
        return write_hunks(native, old, new, &mut Vec::new());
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
    let lines = write_hunks(native, old, new, &mut hunks)?;
    let (old_name, new_name) = (old.map_or("/dev/null", |_| &old_name), new.map_or("/dev/null", |_| &new_name));
    if lines.is_none() && Version::differ(old, new) {
        header += &format!("Binary files {old_name} and {new_name} differ\n");
    } else if !hunks.is_empty() {
        let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
        header += &format!("--- {old_name}{}\n+++ {new_name}{}\n", end(old_name), end(new_name));
    }
    out.extend(header.as_bytes());
    out.extend(hunks);
    Ok(lines)
}

fn write_hunks(
    native: &Native,
    old: Option<&Version>,
    new: Option<&Version>,
    out: &mut Vec<u8>,
) -> Attempt<Option<LineCounts>> {
    if old.iter().chain(&new).any(|version| version.is_binary) {
        return Ok(None);
    }
    hunks::write(content_of(old), content_of(new), &native.config, out).map(Some)
}
