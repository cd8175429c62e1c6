//! Finding what one side of a merge has renamed the files to that matter to the merge.
//!
//! Git pairs identical files first, then similar files of the same name, and then the most alike. It settles a tie by
//! the order in which its merge has met the files, which comes from a hash table. So this gives only the renames that
//! every order gives, and declines at a tie.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use bstr::ByteSlice;

use crate::{
    fs::RepoPath,
    git::{
        convert::attributes::{AttributeState, Attributes},
        diff::similarity::{
            BEST_SOURCES, Fingerprint, MOST_IDENTICAL, RENAME_SCORE, SAME_NAME_SCORE, are_comparable, identity,
        },
        model::*,
        native::{Attempt, Native, decline},
    },
};

/// Git's default for `merge.renameLimit`.
const RENAME_LIMIT: u64 = 7000;
/// The fingerprints of all sources are in memory at once, and so are their matches.
const MOST_SOURCE_BYTES: u64 = 64 << 20;
const MOST_MATCHES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct File<'a> {
    pub path: &'a RepoPath,
    pub entry: Entry,
}

/// The new file, by the path of the deleted one.
pub type Renames<'a> = HashMap<&'a RepoPath, File<'a>>;

/// The files that the round of identical files leaves, or may leave.
#[derive(Default)]
struct Unpaired<'a> {
    deleted: Vec<File<'a>>,
    added: Vec<File<'a>>,
    /// Those that it leaves only in some orders.
    doubtful: HashSet<&'a RepoPath>,
}

/// Git looks for a similar file only for a deleted file that `matters`.
pub fn find<'a>(
    native: &Native,
    attributes: &Attributes<'_>,
    changes: &'a [Change],
    matters: impl Fn(&RepoPath) -> bool,
) -> Attempt<Renames<'a>> {
    if !changes.iter().any(|change| change.new.is_none() && matters(&change.path)) {
        return Ok(Renames::new());
    }
    let (mut renames, unpaired) = pair_identical(changes);
    renames.retain(|path, _| matters(path));
    let sources: Vec<_> = unpaired.deleted.iter().copied().filter(|file| matters(file.path)).collect();
    if let Some(source) = sources.iter().find(|source| unpaired.doubtful.contains(source.path)) {
        decline!("choosing which of several identical files {} was renamed to", source.path);
    }
    let similar = pair_similar(native, attributes, &sources, &unpaired)?;
    if !similar.is_empty() {
        allow_comparisons(native, sources.len() as u64 * unpaired.added.len() as u64)?;
    }
    renames.extend(similar);
    // Only newer gits heed these settings in a merge.
    let setting = if native.config.get("merge.renames").is_some() { "merge.renames" } else { "diff.renames" };
    if !renames.is_empty() && native.config.get(setting).is_some() && !native.config.is_true(setting) {
        decline!("the setting {setting}");
    }
    Ok(renames)
}

fn allow_comparisons(native: &Native, count: u64) -> Attempt<()> {
    let key = ["merge.renamelimit", "diff.renamelimit"].into_iter().find(|key| native.config.get(key).is_some());
    let limit = match key.map(|key| native.config.integer(key)) {
        None | Some(Some(..=0)) => RENAME_LIMIT,
        Some(limit) => limit.unwrap_or(0).unsigned_abs(),
    };
    if count > limit.saturating_mul(limit) {
        decline!("finding renames among more files than the rename limit");
    }
    Ok(())
}

/// The deleted files and the added files that have the same key.
fn grouped<'a, K: Eq + std::hash::Hash>(
    sides: &[Vec<File<'a>>; 2],
    key: impl Fn(&File<'a>) -> K,
) -> HashMap<K, [Vec<File<'a>>; 2]> {
    let mut groups = HashMap::<K, [Vec<_>; 2]>::new();
    for (side, files) in sides.iter().enumerate() {
        for file in files {
            groups.entry(key(file)).or_default()[side].push(*file);
        }
    }
    groups
}

fn pair_identical(changes: &[Change]) -> (Renames<'_>, Unpaired<'_>) {
    let mut sides = [Vec::new(), Vec::new()];
    for Change { path, old, new } in changes {
        // A merge never takes an empty file for renamed.
        if let Some(entry) = old.xor(*new).filter(|entry| !entry.id.is_empty_blob()) {
            sides[usize::from(old.is_none())].push(File { path, entry });
        }
    }
    let mut groups = Vec::new();
    for group in grouped(&sides, |file| identity(file.entry)).into_values() {
        // Each added file prefers a source of its name. If there are enough of those, no name affects another.
        let by_name = grouped(&group, |file| file.path.name());
        if group[0].len() <= MOST_IDENTICAL && by_name.values().all(|[deleted, added]| deleted.len() >= added.len()) {
            groups.extend(by_name.into_values());
        } else {
            groups.push(group);
        }
    }
    let (mut renames, mut unpaired) = (Renames::new(), Unpaired::default());
    for [deleted, mut added] in groups {
        if let ([source], [target]) = (&deleted[..], &added[..]) {
            renames.insert(source.path, *target);
            continue;
        }
        if !deleted.is_empty() && !added.is_empty() {
            unpaired.doubtful.extend(deleted.iter().chain(&added).map(|file| file.path));
            if added.len() <= deleted.len() {
                added.clear();
            }
        }
        unpaired.deleted.extend(deleted);
        unpaired.added.extend(added);
    }
    (renames, unpaired)
}

/// An added file that is alike enough to be what a source became.
#[derive(Clone, Copy)]
struct Match<'a> {
    target: File<'a>,
    /// The score, and whether the names are the same, which breaks a tie.
    rank: (u64, bool),
}

fn pair_similar<'a>(
    native: &Native,
    attributes: &Attributes<'_>,
    sources: &[File<'a>],
    unpaired: &Unpaired<'a>,
) -> Attempt<Renames<'a>> {
    let matches = matches_of_each(native, attributes, sources, &unpaired.added)?;
    let mut ranks_by_target = HashMap::<_, Vec<_>>::new();
    for found in matches.iter().flatten() {
        ranks_by_target.entry(found.target.path).or_default().push(found.rank);
    }
    let (mut renames, mut taken) = (Renames::new(), HashSet::new());
    for (source, matches) in sources.iter().zip(&matches).filter(|(_, matches)| !matches.is_empty()) {
        // If no two sources choose the same file, each gets its choice.
        let is_certain = |Match { target, rank }: &Match<'a>| {
            let rivals = ranks_by_target[target.path].iter().filter(|other| *other >= rank).count();
            rivals <= BEST_SOURCES && !unpaired.doubtful.contains(target.path) && taken.insert(target.path)
        };
        match choice(source, matches, unpaired).filter(is_certain) {
            Some(chosen) => renames.insert(source.path, chosen.target),
            None => decline!("choosing which of several similar files {} was renamed to", source.path),
        };
    }
    Ok(renames)
}

/// The file that `source` gets unless another source takes it. `matches` come best first.
fn choice<'a>(source: &File<'a>, matches: &[Match<'a>], unpaired: &Unpaired<'a>) -> Option<Match<'a>> {
    let is_named = |found: &&Match<'a>| found.rank.1 && found.rank.0 >= SAME_NAME_SCORE;
    let is_only = |files: &[File<'a>]| files.iter().filter(|it| it.path.name() == source.path.name()).count() == 1;
    if let Some(named) = matches.iter().find(is_named)
        && is_only(&unpaired.deleted)
        && is_only(&unpaired.added)
    {
        return Some(*named);
    }
    // Among several files of the name, git may guess at one from where the source's neighbours went.
    let (best, others) = matches.split_first()?;
    others.iter().all(|other| other.rank < best.rank && !is_named(&other)).then_some(*best)
}

fn matches_of_each<'a>(
    native: &Native,
    attributes: &Attributes<'_>,
    sources: &[File<'a>],
    added: &[File<'a>],
) -> Attempt<Vec<Vec<Match<'a>>>> {
    let mut matches = vec![Vec::new(); sources.len()];
    if added.is_empty() {
        return Ok(matches);
    }
    let mut fingerprints = Vec::new();
    let (mut bytes, mut count) = (0, 0);
    for (position, source) in sources.iter().enumerate().filter(|(_, it)| it.entry.mode.is_regular_file()) {
        let fingerprint = fingerprint(native, attributes, source)?;
        bytes += fingerprint.size;
        if bytes > MOST_SOURCE_BYTES {
            decline!("finding renames among so many files");
        }
        fingerprints.push((position, fingerprint));
    }
    for &target in added.iter().filter(|it| it.entry.mode.is_regular_file() && !fingerprints.is_empty()) {
        native.call.check()?;
        let size = native.objects.header(target.entry.id)?.map(|header| header.size);
        if size.is_some_and(|size| !fingerprints.iter().any(|(_, source)| are_comparable(source.size, size))) {
            continue;
        }
        let new = fingerprint(native, attributes, &target)?;
        for (position, old) in &fingerprints {
            let rank = (old.score(&new), sources[*position].path.name() == target.path.name());
            if rank.0 >= RENAME_SCORE {
                matches[*position].push(Match { target, rank });
                count += 1;
            }
        }
        if count > MOST_MATCHES {
            decline!("finding renames among so many files");
        }
    }
    matches.iter_mut().for_each(|matches| matches.sort_by_key(|found| Reverse(found.rank)));
    Ok(matches)
}

fn fingerprint(native: &Native, attributes: &Attributes<'_>, File { path, entry }: &File<'_>) -> Attempt<Fingerprint> {
    native.call.check()?;
    let blob = native.objects.open_blob(entry.id)?;
    if blob.size > MOST_SOURCE_BYTES {
        decline!("finding out whether the large file {path} was renamed");
    }
    let is_binary = blob.is_binary();
    let content = blob.into_whole()?;
    // Git leaves the CR of a text's line endings out, and this attribute may overrule what counts as text.
    if content.contains_str("\r\n") && *attributes.of(path)?.get("diff") != AttributeState::Unspecified {
        decline!("finding out whether {path}, which has a diff attribute, was renamed");
    }
    Ok(Fingerprint::of(&content, is_binary))
}
