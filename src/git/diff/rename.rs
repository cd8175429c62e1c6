//! The renames of a diff, chosen in the three rounds of git's `diffcore-rename.c`.

use std::{cmp::Reverse, collections::HashMap};

use super::{
    patch::{FilePair, FileVersion},
    similarity::{
        BEST_SOURCES, FULL_SCORE, Fingerprint, MOST_IDENTICAL, RENAME_SCORE, SAME_NAME_SCORE, are_comparable, identity,
    },
};
use crate::{
    call::Call,
    fs::RepoPath,
    git::native::{Attempt, decline},
};

/// The lowest rename limit that git has had as its default.
const MOST_COMPARISONS: usize = 400 * 400;
/// With just so many deleted files, git's table of them grows at the last one, which reverses their order.
const REORDERING_COUNTS: [usize; 3] = [205, 3277, 52_429];

/// A position among the pairs, and the file there.
type Candidate<'a> = (usize, &'a FileVersion);
type Round = fn(&Call, &[Candidate<'_>], &[Candidate<'_>]) -> Attempt<Vec<Match>>;

struct Match {
    from: usize,
    to: usize,
    score: u64,
}

/// Joins each deleted file to the added file that it became.
pub fn detect(call: &Call, pairs: &mut Vec<FilePair>) -> Attempt<()> {
    for round in [identical as Round, of_the_same_name, most_alike] {
        let (mut deleted, mut added) = (Vec::new(), Vec::new());
        for (position, pair) in pairs.iter().enumerate() {
            match (&pair.old, &pair.new) {
                (Some(old), None) => deleted.push((position, old)),
                (None, Some(new)) => added.push((position, new)),
                _ => {}
            }
        }
        if deleted.is_empty() || added.is_empty() {
            break;
        }
        // The matches come best first, and each file takes part in one rename.
        for Match { from, to, score } in round(call, &deleted, &added)? {
            if pairs[from].old.is_some() && pairs[to].old.is_none() {
                pairs[to].old = pairs[from].old.take();
                pairs[to].similarity = Some(score * 100 / FULL_SCORE);
            }
        }
        pairs.retain(|pair| pair.old.is_some() || pair.new.is_some());
    }
    Ok(())
}

fn identical(_: &Call, deleted: &[Candidate<'_>], added: &[Candidate<'_>]) -> Attempt<Vec<Match>> {
    let mut unused = HashMap::<_, Vec<_>>::new();
    for source in deleted {
        unused.entry(identity(source.1.entry)).or_default().push(source);
    }
    let mut found = Vec::new();
    for &(to, new) in added {
        let Some(sources) = unused.get_mut(&identity(new.entry)).filter(|sources| !sources.is_empty()) else {
            continue;
        };
        if sources.len() > 1 && REORDERING_COUNTS.contains(&deleted.len()) {
            decline!("choosing what {} was renamed from", new.path);
        }
        let named = sources.iter().take(MOST_IDENTICAL).position(|(_, old)| old.path.name() == new.path.name());
        found.push(Match { from: sources.remove(named.unwrap_or(0)).0, to, score: FULL_SCORE });
    }
    Ok(found)
}

/// Only for a name that one deleted file and one added file have.
fn of_the_same_name(call: &Call, deleted: &[Candidate<'_>], added: &[Candidate<'_>]) -> Attempt<Vec<Match>> {
    let mut by_name = HashMap::<&RepoPath, [Vec<Candidate<'_>>; 2]>::new();
    for (side, files) in [deleted, added].into_iter().enumerate() {
        for &file in files {
            by_name.entry(file.1.path.name()).or_default()[side].push(file);
        }
    }
    let mut found = Vec::new();
    for [deleted, added] in by_name.values().filter(|sides| sides.iter().all(|files| files.len() == 1)) {
        found.extend(most_alike(call, deleted, added)?.into_iter().filter(|it| it.score >= SAME_NAME_SCORE));
    }
    Ok(found)
}

fn most_alike(call: &Call, deleted: &[Candidate<'_>], added: &[Candidate<'_>]) -> Attempt<Vec<Match>> {
    if deleted.len() * added.len() > MOST_COMPARISONS {
        decline!("finding renames among so many files");
    }
    let sources = deleted.iter().map(|(_, old)| fingerprint(old, added)).collect::<Attempt<Vec<_>>>()?;
    let mut ranked = Vec::new();
    for &(to, new) in added {
        call.check()?;
        let target = fingerprint(new, deleted)?;
        // A better source takes the place of the worst, and those places decide a tie.
        let mut best = [None::<((u64, bool), usize)>; BEST_SOURCES];
        for (&(from, old), source) in deleted.iter().zip(&sources) {
            let score = source.as_ref().zip(target.as_ref()).map_or(0, |(source, target)| source.score(target));
            let rank = (score, old.path.name() == new.path.name());
            let worst = best.iter_mut().min_by_key(|place| place.map(|(rank, _)| rank));
            if let Some(place) = worst.filter(|place| place.is_none_or(|(other, _)| other < rank)) {
                *place = Some((rank, from));
            }
        }
        ranked.extend(best.into_iter().flatten().map(|(rank, from)| (rank, Match { from, to, score: rank.0 })));
    }
    ranked.sort_by_key(|(rank, _)| Reverse(*rank));
    Ok(ranked.into_iter().map(|(_, found)| found).filter(|found| found.score >= RENAME_SCORE).collect())
}

/// `None` for a file that is like none of `others`, whatever it holds.
fn fingerprint(file: &FileVersion, others: &[Candidate<'_>]) -> Attempt<Option<Fingerprint>> {
    let is_file = |version: &FileVersion| version.entry.mode.is_regular_file();
    if !is_file(file) || !others.iter().any(|(_, other)| is_file(other) && are_comparable(file.size, other.size)) {
        return Ok(None);
    }
    if file.content.len() as u64 != file.size {
        decline!("finding out whether the large file {} was renamed", file.path);
    }
    Ok(Some(Fingerprint::of(&file.content, file.is_binary)))
}
