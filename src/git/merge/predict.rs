//! Working out a merge, as git's `merge-ort.c` does. It follows a renamed file, and leaves a renamed folder to git.

use std::collections::{HashMap, HashSet};

use super::renames::{self, File, Renames};
use crate::{
    error::Result,
    fs::RepoPath,
    git::{
        convert::attributes::{AttributeState, Attributes},
        diff::xdiff,
        model::*,
        native::{Attempt, Native, allow::Topic, decline},
        objects::{large::Blob, tree},
    },
};

fn allow_merge(native: &Native, head: &Head) -> Attempt<()> {
    native.allow(&[Topic::Merge, Topic::History])?;
    let is_known = |option: &&str| matches!(*option, "--ff" | "--no-ff" | "--ff-only" | "--no-edit");
    match native.config.merge_options(head.branch.as_deref()).words.into_iter().find(|option| !is_known(option)) {
        Some(option) => decline!("the merge option {option}"),
        None => Ok(()),
    }
}

/// What one side has done since the merge base.
struct Side<'a> {
    commit: Id,
    changes: &'a [Change],
    by_path: HashMap<&'a RepoPath, &'a Change>,
}

impl<'a> Side<'a> {
    fn new(commit: Id, changes: &'a [Change]) -> Self {
        Self { commit, changes, by_path: changes.iter().map(|change| (&*change.path, change)).collect() }
    }

    fn paths(&self, is_meant: fn(&Change) -> bool) -> impl Iterator<Item = &'a RepoPath> {
        self.changes.iter().filter(move |change| is_meant(change)).map(|change| &*change.path)
    }

    /// Declines if a file of ours stands where `other` has written into a folder.
    fn allow_folders_of(&self, other: &Self) -> Attempt<()> {
        let is_file = |path: &&RepoPath| self.by_path.get(path).is_some_and(|change| change.new.is_some());
        match other.paths(|change| change.new.is_some()).flat_map(RepoPath::parents).find(is_file) {
            Some(folder) => decline!("a merge in which {folder} is both a file and a folder"),
            None => Ok(()),
        }
    }

    /// The folders that we have removed, and that `other` has added a file to. Git asks only where those went.
    fn removed_under(&self, other: &Self, native: &Native) -> Result<HashSet<&'a RepoPath>> {
        let thinned: HashSet<_> = self.paths(|change| change.new.is_none()).flat_map(RepoPath::parents).collect();
        let added_to: HashSet<_> = other.paths(|change| change.old.is_none()).map(RepoPath::parent).collect();
        let mut removed = HashSet::new();
        for folder in thinned.intersection(&added_to) {
            if tree::entry_at(&native.objects, self.commit, folder)?.is_none_or(|entry| entry.mode != Mode::Tree) {
                removed.insert(*folder);
            }
        }
        Ok(removed)
    }
}

/// For each side, its renames of the files that the other side has changed too. Any other rename gives the same result
/// as a deletion and an addition.
fn find_renames<'a>(native: &Native, attributes: &Attributes<'_>, sides: &[Side<'a>; 2]) -> Attempt<[Renames<'a>; 2]> {
    let [ours, theirs] = sides;
    let removed = &ours.removed_under(theirs, native)? | &theirs.removed_under(ours, native)?;
    let removed_folder = |path: &RepoPath| path.parents().find_map(|folder| removed.get(folder).copied());
    let of = |side: &Side<'a>, other: &Side<'a>| {
        let matters = |path: &RepoPath| other.by_path.contains_key(path) || removed_folder(path).is_some();
        renames::find(native, attributes, side.changes, matters)
    };
    let renames = [of(ours, theirs)?, of(theirs, ours)?];
    if renames.iter().all(Renames::is_empty) {
        return Ok(renames);
    }
    let folders: HashSet<_> = sides.iter().flat_map(|side| side.paths(|_| true)).flat_map(RepoPath::parents).collect();
    for (this, other) in [(0, 1), (1, 0)] {
        for (&from, to) in &renames[this] {
            if let Some(folder) = removed_folder(from) {
                decline!("a merge in which the folder {folder} may have been renamed");
            }
            let is_shared = renames[other].get(from).is_some_and(|theirs| theirs.path == to.path);
            if sides[other].by_path.contains_key(to.path) && !is_shared
                || folders.contains(from)
                || folders.contains(to.path)
            {
                decline!("a merge in which the rename of {from} runs into another file or folder");
            }
        }
    }
    Ok(renames)
}

fn predict(native: &Native, incoming: Incoming<'_>) -> Attempt<Prediction> {
    allow_merge(native, incoming.head)?;
    let Some(head) = incoming.head.commit else { decline!("a merge into a branch without commits") };
    let ancestor = incoming.ancestor.map_or_else(|| ancestor(native, head, incoming.tip, 0), Ok)?;
    merge_trees(native, ancestor, head, incoming.tip)
}

/// The commit or tree to merge from. Git merges several merge bases into one, and keeps the markers of their conflicts.
fn ancestor(native: &Native, one: Id, other: Id, depth: usize) -> Attempt<Id> {
    const MOST_DEPTH: usize = 16;
    match native.merge_bases(one, other)?[..] {
        [base] => Ok(base),
        [one, other] if depth < MOST_DEPTH => {
            match merge_trees(native, ancestor(native, one, other, depth + 1)?, one, other)? {
                Prediction::Clean { tree } => Ok(tree),
                Prediction::Conflicts(_) => decline!("a merge whose bases conflict"),
            }
        }
        _ => decline!("a merge with many bases"),
    }
}

fn merge_trees(native: &Native, base: Id, head: Id, tip: Id) -> Attempt<Prediction> {
    let our_changes = tree::changes(native, Some(base), head)?;
    let their_changes = tree::changes(native, Some(base), tip)?;
    let sides = [Side::new(head, &our_changes), Side::new(tip, &their_changes)];
    let [ours, theirs] = &sides;
    ours.allow_folders_of(theirs)?;
    theirs.allow_folders_of(ours)?;
    let attributes = Attributes::on_disk(native)?;
    let [our_renames, their_renames] = find_renames(native, &attributes, &sides)?;
    let arrivals: HashSet<_> = their_renames.values().map(|file| file.path).collect();

    let (mut changes, mut conflicts) = (Vec::new(), Vec::new());
    for change in their_changes.iter().filter(|change| !arrivals.contains(&*change.path)) {
        let path = &*change.path;
        let Some(our_change) = ours.by_path.get(path) else {
            changes.push(change.clone());
            continue;
        };
        // Each side's version of the file, wherever that side has it now.
        let [our_file, their_file] = [(our_change.new, &our_renames), (change.new, &their_renames)]
            .map(|(entry, renames)| entry.map(|entry| File { path, entry }).or_else(|| renames.get(path).copied()));
        let (our_file, their_file) = match (our_file, their_file) {
            (None, None) => continue,
            (Some(kept), None) | (None, Some(kept)) => {
                conflicts.push(kept.path);
                continue;
            }
            (Some(ours), Some(theirs)) => (ours, theirs),
        };
        let target = if our_file.path == path { their_file.path } else { our_file.path };
        if their_file.path != path && their_file.path != target {
            conflicts.extend([path, our_file.path, their_file.path]);
            continue;
        }
        if our_file.entry == their_file.entry && our_file.path == their_file.path {
            continue;
        }
        let Some(merged) = merge_file(native, &attributes, target, change.old, our_file.entry, their_file.entry)?
        else {
            conflicts.push(target);
            continue;
        };
        let is_moved = our_file.path != target;
        changes.extend(is_moved.then(|| Change { path: path.to_owned(), old: Some(our_file.entry), new: None }));
        changes.push(Change { path: target.to_owned(), old: (!is_moved).then_some(our_file.entry), new: Some(merged) });
    }
    if !conflicts.is_empty() {
        conflicts.sort_unstable();
        return Ok(Prediction::Conflicts(conflicts.into_iter().map(RepoPath::to_owned).collect()));
    }
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(Prediction::Clean { tree: tree::patched(&native.objects, head, &changes)? })
}

fn is_defined(native: &Native, driver: &str) -> bool {
    matches!(driver, "binary" | "union") || native.config.key_starting_with(&format!("merge.{driver}.")).is_some()
}

/// `None` for a conflict.
fn merge_file(
    native: &Native,
    attributes: &Attributes<'_>,
    path: &RepoPath,
    base: Option<Entry>,
    ours: Entry,
    theirs: Entry,
) -> Attempt<Option<Entry>> {
    /// The value that needs no merging: the common one, or that of the only side that changed it.
    fn settled<T: PartialEq + Copy>(base: Option<T>, ours: T, theirs: T) -> Option<T> {
        if ours == theirs || base == Some(theirs) { Some(ours) } else { (base == Some(ours)).then_some(theirs) }
    }

    if !base.iter().chain([&ours, &theirs]).all(|entry| entry.mode.is_regular_file()) {
        decline!("merging the link or submodule {path}");
    }
    let Some(mode) = settled(base.map(|base| base.mode), ours.mode, theirs.mode) else { return Ok(None) };
    if let Some(id) = settled(base.map(|base| base.id), ours.id, theirs.id) {
        return Ok(Some(Entry { mode, id }));
    }
    match attributes.of(path)?.get("merge") {
        AttributeState::Unspecified | AttributeState::Set => {}
        AttributeState::Unset => return Ok(None),
        // Git merges by lines where nobody has defined the driver, as with LFS's.
        AttributeState::Value(driver) if !is_defined(native, driver) => {}
        AttributeState::Value(driver) => decline!("the {driver} merge driver of {path}"),
    }
    let objects = &native.objects;
    let blobs = [base, Some(ours), Some(theirs)].map(|side| side.map(|entry| objects.open_blob(entry.id)).transpose());
    let blobs = blobs.into_iter().collect::<Result<Vec<_>>>()?;
    if blobs.iter().flatten().any(Blob::is_binary) {
        return Ok(None);
    }
    let mut texts = <[Vec<u8>; 3]>::default();
    for (text, blob) in texts.iter_mut().zip(blobs).filter_map(|(text, blob)| Some((text, blob?))) {
        native.allow_size(path, blob.size)?;
        *text = blob.into_whole()?;
    }
    let merged = xdiff::merge(&texts, &native.config)?;
    merged.map(|text| Ok(Entry { mode, id: objects.write(ObjectKind::Blob, &text)? })).transpose()
}

impl Native {
    pub fn predict_merge(&self, incoming: Incoming<'_>) -> Attempt<Prediction> {
        predict(self, incoming)
    }

    pub fn merge_message(&self, incoming: Incoming<'_>) -> Attempt<Vec<u8>> {
        allow_merge(self, incoming.head)?;
        Ok(incoming.message().into())
    }

    pub fn merge_trees(&self, ancestor: Id, ours: Id, theirs: Id) -> Attempt<Prediction> {
        self.allow(&[Topic::Merge, Topic::History])?;
        merge_trees(self, ancestor, ours, theirs)
    }
}
