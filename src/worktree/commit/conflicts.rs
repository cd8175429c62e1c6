//! Telling a conflict that is still open from one that is resolved, and from a file that only quotes the markers.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use crate::{
    error::Result,
    fs::{RepoPath, RepoPathBuf},
    git::{Change, CommitSummary, Conflict, Entry, Id, Repository},
};

pub const EVICTION_MESSAGE: &str = "preserve uncommitted work at kept-cap eviction";
/// Starts the lines of an eviction's message that name the conflicts in it.
const TRAILER: &str = "Unmerged: ";
/// Git's default. An attribute can ask for longer ones.
const MARKER_LENGTH: usize = 7;
const CLOSING: &str = ">>>>>>> ";

/// The lines that open or close a conflict.
fn count_markers(content: &[u8]) -> usize {
    let is_marker = |line: &&[u8]| {
        let length = line.iter().take_while(|byte| matches!(byte, b'<' | b'>') && **byte == line[0]).count();
        length >= MARKER_LENGTH && line.get(length).is_none_or(u8::is_ascii_whitespace)
    };
    content.lines().filter(is_marker).count()
}

/// Empty for anything but a text file.
fn text_of(repository: &Repository, entry: Option<Entry>) -> Result<Vec<u8>> {
    let file = entry.filter(|entry| entry.mode.is_regular_file());
    Ok(file.map(|file| repository.text(file.id)).transpose()?.flatten().unwrap_or_default())
}

/// Whether `entry` has markers beyond those that the sides already quoted.
fn has_new_markers(repository: &Repository, entry: Option<Entry>, sides: &[Entry]) -> Result<bool> {
    let markers = count_markers(&text_of(repository, entry)?);
    for side in sides {
        if markers == 0 || count_markers(&text_of(repository, Some(*side))?) >= markers {
            return Ok(false);
        }
    }
    Ok(markers > 0)
}

/// Git marks no conflict in a binary or deleted file. Until someone changes or stages it, nobody has decided.
fn is_undecided(tree: &Repository, conflict: &Conflict, entry: Option<Entry>) -> Result<bool> {
    let sides = conflict.sides();
    if conflict.is_resolved || !entry.is_some_and(|entry| sides.contains(&entry)) {
        return Ok(false);
    }
    let mut is_marked = sides.len() == 2;
    for side in &sides {
        is_marked = is_marked && side.mode.is_regular_file() && tree.text(side.id)?.is_some();
    }
    Ok(!(is_marked && tree.merges_by_lines(&conflict.path)?))
}

pub struct Open {
    pub path: RepoPathBuf,
    pub has_markers: bool,
}

/// The conflicts that a commit of `staged` would hold.
pub fn still_open(tree: &Repository, conflicts: &[Conflict], head: Option<Id>, staged: Id) -> Result<Vec<Open>> {
    let mut open = Vec::new();
    for conflict in conflicts {
        // Git goes on remembering a conflict after its resolution has been committed.
        let committed =
            head.filter(|_| conflict.is_resolved).map(|head| tree.entry_at(head, &conflict.path)).transpose()?;
        if committed.flatten().is_some_and(|entry| !conflict.sides().contains(&entry)) {
            continue;
        }
        let entry = tree.entry_at(staged, &conflict.path)?;
        let has_markers = has_new_markers(tree, entry, &conflict.sides())?;
        if has_markers || is_undecided(tree, conflict, entry)? {
            open.push(Open { path: conflict.path.clone(), has_markers });
        }
    }
    Ok(open)
}

/// What an eviction adds to its message, so that [`committed`] finds them. Markers in a merge commit need no help.
pub fn trailers(open: &[Open], is_merge: bool) -> String {
    let named = open.iter().filter(|open| !(is_merge && open.has_markers));
    named.map(|open| format!("\n{TRAILER}{}", open.path)).collect()
}

/// The conflicts that were committed on the way from `beyond` to `tip`, and are still open there. Sorted.
pub fn committed(repository: &Repository, tip: Id, beyond: &[Id]) -> Result<Vec<RepoPathBuf>> {
    let mut open = BTreeSet::new();
    for commit in repository.commits(tip, beyond)? {
        for (path, is_named) in suspects(repository, &commit)? {
            let sides = commit.parents.iter().filter_map(|parent| repository.entry_at(*parent, &path).transpose());
            let sides: Vec<_> = sides.collect::<Result<_>>()?;
            let has_markers = |at| has_new_markers(repository, repository.entry_at(at, &path)?, &sides);
            // Without markers, any later commit is the only sign that someone has looked.
            let is_open = if has_markers(commit.id)? { has_markers(tip)? } else { is_named && commit.id == tip };
            if is_open {
                open.insert(path);
            }
        }
    }
    Ok(open.into_iter().collect())
}

/// The edits that add a marker with a label that only git writes. They come from a rebase, a cherry-pick, a revert or
/// a stash, whose conflicts end up in plain commits.
pub fn labelled(repository: &Repository, from: Id, to: Id, changes: &[Change]) -> Result<Vec<RepoPathBuf>> {
    let count = |entry| text_of(repository, entry).map(|text| count_labelled(&text));
    let (suspects, mut open) = (repository.edits_mentioning(from, to, changes, CLOSING)?, Vec::new());
    for Change { path, old, new } in changes.iter().filter(|change| suspects.contains(&change.path)) {
        open.extend((count(*new)? > count(*old)?).then(|| path.clone()));
    }
    Ok(open)
}

fn count_labelled(content: &[u8]) -> usize {
    let is_gits = |label: &&[u8]| {
        let commit = label.strip_prefix(b"parent of ").unwrap_or(label).split_once_str(" (").map(|(id, _)| id);
        *label == b"Stashed changes" || commit.is_some_and(|id| id.len() >= 4 && id.iter().all(u8::is_ascii_hexdigit))
    };
    content.lines().filter_map(|line| line.strip_prefix(CLOSING.as_bytes())).filter(is_gits).count()
}

/// The paths that the message names, and those at which a merge commit is like none of its parents.
fn suspects(repository: &Repository, commit: &CommitSummary) -> Result<Vec<(RepoPathBuf, bool)>> {
    let named = commit.message.lines().filter_map(|line| RepoPath::new(line.strip_prefix(TRAILER.as_bytes())?).ok());
    let is_eviction = commit.message.starts_with(EVICTION_MESSAGE.as_bytes());
    let mut suspects: Vec<_> = named.filter(|_| is_eviction).map(|path| (path.to_owned(), true)).collect();
    if let [first, second, ..] = commit.parents[..] {
        let unlike_first: BTreeSet<_> =
            repository.changes(Some(first), commit.id)?.into_iter().map(|it| it.path).collect();
        let unlike_second = repository.changes(Some(second), commit.id)?.into_iter().map(|it| it.path);
        suspects.extend(unlike_second.filter(|path| unlike_first.contains(path)).map(|path| (path, false)));
    }
    Ok(suspects)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_is_a_whole_run_at_the_start_of_a_line() {
        assert_eq!(count_markers(b"<<<<<<< HEAD\r\na\r\n=======\r\nb\r\n>>>>>>>\r\n"), 2);
        assert_eq!(count_markers(b"<<<<<<<<<<<< longer\n"), 1);
        assert_eq!(count_markers(b"Title\n=======\n <<<<<<< a\n<<<<<<b\n>>>>>>>x\n<><><><> c\n\n"), 0);
    }

    #[test]
    fn a_label_is_gits_if_it_names_a_commit_or_the_stash() {
        let labels = ["1a2b3c4 (Fix it)", "parent of 1a2b3c4 (Fix it)", "Stashed changes", "main", "mine (yours)"];
        assert_eq!(labels.map(|label| count_labelled(format!(">>>>>>> {label}\r\n").as_bytes())), [1, 1, 1, 0, 0]);
    }

    #[test]
    fn only_what_a_merge_commit_cannot_show_is_named() {
        let open = |name, has_markers| Open { path: crate::fs::testing::path(name).to_owned(), has_markers };
        let both = [open("a.txt", true), open("b.png", false)];
        assert_eq!(trailers(&both, true), "\nUnmerged: b.png");
        assert_eq!(trailers(&both, false), "\nUnmerged: a.txt\nUnmerged: b.png");
    }
}
