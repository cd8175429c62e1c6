//! Telling a conflict in the index that is still open from one that is resolved. An eviction commits an open one, and
//! its message says so.

use bstr::ByteSlice;

use super::versions::Versions;
use crate::{
    error::Result,
    fs::{RepoPath, RepoPathBuf},
    git::{CommitSummary, Conflict, Entry, Id, Repository},
};

pub const EVICTION_MESSAGE: &str = "preserve uncommitted work at kept-cap eviction";
/// Starts the lines of an eviction's message that name the conflicts in it.
const UNMERGED: &str = "Unmerged: ";
/// Starts the line after each of those, which has the id of the file as it was left.
const BLOB: &str = "Unmerged-Blob: ";
/// Starts the lines of a later message that settle such a conflict without a change to its file.
const RESOLVED: &str = "Resolved: ";

pub struct Open {
    pub path: RepoPathBuf,
    pub id: Id,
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
        let Some(entry) = tree.entry_at(staged, &conflict.path)? else { continue };
        let versions = Versions::of(tree, &conflict.path)?;
        let has_markers = match versions.marked(Some(entry))? {
            Some(text) => text.has_conflict_of(&versions.texts(conflict.sides())?),
            None => false,
        };
        if has_markers || is_undecided(tree, conflict, entry)? {
            open.push(Open { path: conflict.path.clone(), id: entry.id, has_markers });
        }
    }
    Ok(open)
}

/// Git marks no conflict in a binary or deleted file, and a merge driver need not. Until someone changes or stages the
/// file, nobody has decided.
fn is_undecided(tree: &Repository, conflict: &Conflict, entry: Entry) -> Result<bool> {
    if conflict.is_resolved {
        return Ok(false);
    }
    let sides = conflict.sides();
    if !sides.contains(&entry) {
        let merged = tree.merged_files()?.map(|merged| tree.entry_at(merged, &conflict.path)).transpose()?;
        return Ok(merged.flatten() == Some(entry));
    }
    let mut is_marked = sides.len() == 2;
    for side in &sides {
        is_marked = is_marked && side.mode.is_regular_file() && tree.text(side.id)?.is_some();
    }
    Ok(!(is_marked && tree.merges_by_lines(&conflict.path)?))
}

/// What an eviction adds to its message. Markers in a merge commit need no help to be found.
pub fn unmerged_trailers(open: &[Open], is_merge: bool) -> String {
    let named = open.iter().filter(|open| !(is_merge && open.has_markers));
    named.map(|open| format!("\n{UNMERGED}{}\n{BLOB}{}", open.path, open.id)).collect()
}

/// What a commit adds to its message when it keeps the files of evicted conflicts as they are.
pub fn resolved_trailers(paths: &[RepoPathBuf]) -> String {
    paths.iter().map(|path| format!("\n{RESOLVED}{path}")).collect()
}

fn named<'a>(commit: &'a CommitSummary, trailer: &'a str) -> impl Iterator<Item = &'a RepoPath> {
    commit.message.lines().filter_map(|line| RepoPath::new(line.strip_prefix(trailer.as_bytes())?).ok())
}

/// The conflicts that the commit names, if it is an eviction's.
pub fn evicted(commit: &CommitSummary) -> impl Iterator<Item = &RepoPath> {
    named(commit, UNMERGED).filter(|_| commit.message.starts_with(EVICTION_MESSAGE.as_bytes()))
}

/// Whether the eviction left a conflict as this blob. Its tree cannot say, since the agent may have amended it. The
/// messages of 0.1.0 name no blobs.
pub fn was_left_as(eviction: &CommitSummary, id: Id) -> Option<bool> {
    let mut ids = eviction.message.lines().filter_map(|line| line.strip_prefix(BLOB.as_bytes())).peekable();
    ids.peek().is_some().then(|| ids.any(|hex| Id::from_hex(hex).is_ok_and(|left| left == id)))
}

pub fn resolves(commit: &CommitSummary, path: &RepoPath) -> bool {
    named(commit, RESOLVED).any(|resolved| resolved == path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_merge_commit_cannot_show_is_named() {
        let id = Id::empty_blob(gix_hash::Kind::Sha1);
        let open = |name, has_markers| Open { path: crate::fs::testing::path(name).to_owned(), id, has_markers };
        let both = [open("a.txt", true), open("b.png", false)];
        let [text, image] = ["a.txt", "b.png"].map(|name| format!("\nUnmerged: {name}\nUnmerged-Blob: {id}"));
        assert_eq!(unmerged_trailers(&both, true), image);
        assert_eq!(unmerged_trailers(&both, false), text + &image);
    }
}
