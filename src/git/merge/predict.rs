//! Working out a merge. Git follows renamed files and folders, so wherever a rename could change the outcome, this declines.

use std::collections::{HashMap, HashSet};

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
struct Side {
    commit: Id,
    changes: Vec<Change>,
}

impl Side {
    fn added(&self) -> impl Iterator<Item = &RepoPath> {
        self.changes.iter().filter(|change| change.old.is_none()).map(|change| &*change.path)
    }

    /// Declines if what `other` added runs into a file of ours, or lands in a folder that we may have renamed.
    fn allow_additions_of(&self, other: &Side, native: &Native) -> Attempt<()> {
        let files: HashSet<_> =
            self.changes.iter().filter(|change| change.new.is_some()).map(|change| &*change.path).collect();
        let deleted = self.changes.iter().filter(|change| change.new.is_none());
        let thinned: HashSet<_> = deleted.flat_map(|change| change.path.parents()).collect();
        let may_have_renamed = self.added().next().is_some();
        for folder in other.added().flat_map(RepoPath::parents).collect::<HashSet<_>>() {
            if files.contains(folder) {
                decline!("a merge in which {folder} is both a file and a folder");
            }
            if may_have_renamed
                && thinned.contains(folder)
                && native.entry_at(self.commit, folder)?.is_none_or(|entry| entry.mode != Mode::Tree)
            {
                decline!("a merge in which the folder {folder} may have been renamed");
            }
        }
        Ok(())
    }
}

fn predict(native: &Native, incoming: Incoming<'_>) -> Attempt<Prediction> {
    allow_merge(native, incoming.head)?;
    let Some(head) = incoming.head.commit else { decline!("a merge into a branch without commits") };
    if let Some(ancestor) = incoming.ancestor {
        return merge_trees(native, ancestor, head, incoming.tip);
    }
    let [base] = native.merge_bases(head, incoming.tip)?[..] else { decline!("a merge with several bases") };
    merge_trees(native, base, head, incoming.tip)
}

fn merge_trees(native: &Native, base: Id, head: Id, tip: Id) -> Attempt<Prediction> {
    let side = |commit| tree::changes(native, Some(base), commit).map(|changes| Side { commit, changes });
    let (ours, theirs) = (side(head)?, side(tip)?);
    ours.allow_additions_of(&theirs, native)?;
    theirs.allow_additions_of(&ours, native)?;

    let (we_added, they_added) = (ours.added().next().is_some(), theirs.added().next().is_some());
    let has_deletions = ours.changes.iter().chain(&theirs.changes).any(|change| change.new.is_none());
    let our_entries: HashMap<_, _> = ours.changes.iter().map(|change| (&change.path, change.new)).collect();
    let attributes = Attributes::on_disk(native)?;
    let (mut changes, mut conflicts) = (Vec::new(), Vec::new());
    for change @ Change { path, old: base, new: their_entry } in &theirs.changes {
        let Some(&our_entry) = our_entries.get(path) else {
            changes.push(change.clone());
            continue;
        };
        if our_entry.is_none() && we_added
            || their_entry.is_none() && they_added
            || base.is_none() && has_deletions && our_entry != *their_entry
        {
            decline!("a merge in which {path} may have been renamed");
        }
        if our_entry == *their_entry {
            continue;
        }
        let both = our_entry.zip(*their_entry);
        match both
            .map(|(ours, theirs)| merge_file(native, &attributes, path, *base, ours, theirs))
            .transpose()?
            .flatten()
        {
            None => conflicts.push(path.clone()),
            merged => changes.push(Change { path: path.clone(), old: our_entry, new: merged }),
        }
    }
    if !conflicts.is_empty() {
        return Ok(Prediction::Conflicts(conflicts));
    }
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
