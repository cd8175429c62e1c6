//! `--stat=80`, laid out by the arithmetic of git's `show_stats`.

use super::{patch::FilePair, quote::quoted};
use crate::git::model::{ChangedFile, LineCounts};

const WIDTH: usize = 80;
/// The spaces and the bar between the three columns.
const SEPARATORS: usize = 6;

pub fn format(pairs: &[FilePair], files: &[ChangedFile]) -> String {
    if files.is_empty() {
        return String::new();
    }
    let names: Vec<_> = pairs.iter().map(name).collect();
    let binary_notes: Vec<_> =
        pairs.iter().zip(files).map(|(pair, file)| file.lines.is_none().then(|| sizes(pair))).collect();
    let counts = || files.iter().filter_map(|file| file.lines);
    let largest = counts().map(|lines| lines.added + lines.removed).max().unwrap_or(0);

    let note_width = binary_notes.iter().flatten().map(|note| note.len().max(" 0 -> 0 bytes".len()) - 1).max();
    let number_width = largest.to_string().len().max(if note_width.is_some() { "Bin".len() } else { 0 });
    let mut bar_width = largest.max(note_width.unwrap_or(0));
    let mut name_width = names.iter().map(String::len).max().unwrap_or(0);
    let room = WIDTH - number_width - SEPARATORS;
    if name_width + bar_width > room {
        bar_width = bar_width.min((WIDTH * 3 / 8 - number_width - SEPARATORS).max(6));
        name_width = name_width.min(room - bar_width);
        bar_width = room - name_width;
    }

    let mut text = String::new();
    for ((name, file), note) in names.iter().zip(files).zip(binary_notes) {
        let (number, rest) = match file.lines {
            None => ("Bin".to_owned(), note.unwrap_or_default()),
            Some(lines) => ((lines.added + lines.removed).to_string(), bar(lines, bar_width, largest)),
        };
        text += &format!(" {:name_width$} | {number:>number_width$}{rest}\n", shortened(name, name_width));
    }
    text + &summary(files.len(), counts().map(|lines| lines.added).sum(), counts().map(|lines| lines.removed).sum())
}

/// A rename shows the folders that both names share only once: `src/{old => new}/a.txt`.
fn name(pair: &FilePair) -> String {
    let new = quoted(pair.path());
    let Some(old) = pair.old.as_ref().filter(|_| pair.similarity.is_some()).map(|old| quoted(&old.path)) else {
        return new;
    };
    if old.starts_with('"') || new.starts_with('"') {
        return format!("{old} => {new}");
    }
    let shared = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
    let prefix = old[..shared].rfind('/').map_or(0, |slash| slash + 1);
    // The prefix and the suffix may share one slash.
    let (old_rest, new_rest) = (&old[prefix.saturating_sub(1)..], &new[prefix.saturating_sub(1)..]);
    let shared = old_rest.bytes().rev().zip(new_rest.bytes().rev()).take_while(|(a, b)| a == b).count();
    let suffix = old[old.len() - shared..].find('/').map_or(0, |slash| shared - slash);
    let middle = |name: &str| name.get(prefix..name.len() - suffix).unwrap_or_default().to_owned();
    match prefix + suffix {
        0 => format!("{old} => {new}"),
        _ => format!("{}{{{} => {}}}{}", &old[..prefix], middle(&old), middle(&new), &old[old.len() - suffix..]),
    }
}

fn shortened(name: &str, width: usize) -> String {
    if name.len() <= width {
        return name.to_owned();
    }
    let end = &name[name.len() - width.saturating_sub("...".len())..];
    format!("...{}", &end[end.find('/').unwrap_or(0)..])
}

fn sizes(pair: &FilePair) -> String {
    let [old, new] = [&pair.old, &pair.new].map(|side| side.as_ref().map_or(0, |version| version.size));
    if pair.contents_differ() { format!(" {old} -> {new} bytes") } else { String::new() }
}

fn bar(LineCounts { mut added, mut removed }: LineCounts, width: usize, largest: usize) -> String {
    if added + removed == 0 {
        return String::new();
    }
    if width <= largest {
        let scaled = |count: usize| if count == 0 { 0 } else { 1 + count * (width - 1) / largest };
        let total = scaled(added + removed).max(if added > 0 && removed > 0 { 2 } else { 0 });
        (added, removed) = if added < removed {
            (scaled(added), total - scaled(added))
        } else {
            (total - scaled(removed), scaled(removed))
        };
    }
    format!(" {}{}", "+".repeat(added), "-".repeat(removed))
}

fn summary(files: usize, added: usize, removed: usize) -> String {
    let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let mut text = format!(" {} changed", counted(files, "file"));
    if added > 0 || removed == 0 {
        text += &format!(", {}(+)", counted(added, "insertion"));
    }
    if removed > 0 || added == 0 {
        text += &format!(", {}(-)", counted(removed, "deletion"));
    }
    text + "\n"
}
