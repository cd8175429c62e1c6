//! Renames, scored as git's `diffcore-delta.c` scores them. Where a file has several matches, git chooses.

use std::collections::HashMap;

use super::patch::{FilePair, FileVersion};
use crate::{
    call::Call,
    git::native::{Attempt, decline},
};

const FULL_SCORE: u64 = 60_000;
/// The lowest rename limit that git has had as its default.
const MOST_COMPARISONS: usize = 400 * 400;

/// Joins each deleted file to the added file that it became.
pub fn detect(call: &Call, pairs: &mut Vec<FilePair>) -> Attempt<()> {
    join(pairs, |deleted, added| {
        let is_same = |old: &FileVersion, new: &FileVersion| {
            old.entry == new.entry
                || old.entry.id == new.entry.id && old.entry.mode.is_regular_file() && new.entry.mode.is_regular_file()
        };
        matches(call, deleted, added, |old, new| is_same(deleted[old].1, added[new].1).then_some(FULL_SCORE))
    })?;
    join(pairs, |deleted, added| {
        let is_comparable = |old: &FileVersion, new: &FileVersion| {
            let (smaller, larger) = (old.size.min(new.size), old.size.max(new.size));
            smaller > 0 && smaller * 2 >= larger && old.entry.mode.is_regular_file() && new.entry.mode.is_regular_file()
        };
        let is_unread = |file: &FileVersion| file.content.len() as u64 != file.size;
        for (file, others) in deleted.iter().map(|it| (it.1, added)).chain(added.iter().map(|it| (it.1, deleted))) {
            if is_unread(file) && others.iter().any(|other| is_comparable(file, other.1)) {
                decline!("finding out whether the large file {} was renamed", file.path);
            }
        }
        let chunks_of = |files: &[Candidate<'_>]| files.iter().map(|(_, file)| chunks(file)).collect::<Vec<_>>();
        let (old_chunks, new_chunks) = (chunks_of(deleted), chunks_of(added));
        matches(call, deleted, added, |old, new| {
            let (before, after) = (deleted[old].1, added[new].1);
            if !is_comparable(before, after) {
                return None;
            }
            let shared = old_chunks[old]
                .iter()
                .map(|(hash, bytes)| new_chunks[new].get(hash).map_or(0, |other| *bytes.min(other)));
            Some(shared.sum::<u64>() * FULL_SCORE / before.size.max(after.size))
                .filter(|score| *score >= FULL_SCORE / 2)
        })
    })
}

/// A position among the pairs, and the file there.
type Candidate<'a> = (usize, &'a FileVersion);

struct Match {
    from: usize,
    to: usize,
    score: u64,
}

fn join(
    pairs: &mut Vec<FilePair>,
    find: impl Fn(&[Candidate<'_>], &[Candidate<'_>]) -> Attempt<Vec<Match>>,
) -> Attempt<()> {
    let (mut deleted, mut added) = (Vec::new(), Vec::new());
    for (position, pair) in pairs.iter().enumerate() {
        match (&pair.old, &pair.new) {
            (Some(old), None) => deleted.push((position, old)),
            (None, Some(new)) => added.push((position, new)),
            _ => {}
        }
    }
    if deleted.is_empty() || added.is_empty() {
        return Ok(());
    }
    if deleted.len() * added.len() > MOST_COMPARISONS {
        decline!("finding renames among so many files");
    }
    for Match { from, to, score } in find(&deleted, &added)? {
        pairs[to].old = pairs[from].old.take();
        pairs[to].similarity = Some(score * 100 / FULL_SCORE);
    }
    pairs.retain(|pair| pair.old.is_some() || pair.new.is_some());
    Ok(())
}

fn matches(
    call: &Call,
    deleted: &[Candidate<'_>],
    added: &[Candidate<'_>],
    score: impl Fn(usize, usize) -> Option<u64>,
) -> Attempt<Vec<Match>> {
    let mut found: Vec<Match> = Vec::new();
    for (old, &(from, file)) in deleted.iter().enumerate() {
        call.check()?;
        for (new, &(to, _)) in added.iter().enumerate() {
            let Some(score) = score(old, new) else { continue };
            if found.iter().any(|earlier| earlier.from == from || earlier.to == to) {
                decline!("choosing what {} was renamed to", file.path);
            }
            found.push(Match { from, to, score });
        }
    }
    Ok(found)
}

/// How many bytes fall under each hash, with the file cut after every newline or 64 bytes.
fn chunks(file: &FileVersion) -> HashMap<u32, u64> {
    let mut bytes_by_hash = HashMap::new();
    let (mut low, mut high) = (0u32, 0u32);
    let mut length = 0;
    for (position, &byte) in file.content.iter().enumerate() {
        let next = file.content.get(position + 1);
        if !file.is_binary && byte == b'\r' && next == Some(&b'\n') {
            continue;
        }
        (low, high) = (((low << 7) ^ (high >> 25)).wrapping_add(byte.into()), (high << 7) ^ (low >> 25));
        length += 1;
        if length == 64 || byte == b'\n' || next.is_none() {
            *bytes_by_hash.entry(low.wrapping_add(high.wrapping_mul(0x61)) % 107_927).or_default() += length;
            (low, high) = (0, 0);
            length = 0;
        }
    }
    bytes_by_hash
}
