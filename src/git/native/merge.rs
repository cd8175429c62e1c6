//! Merging. Git follows renamed files and folders, so wherever a rename could change the outcome, this declines.

use std::collections::{HashMap, HashSet};

use super::{
    Attempt, Native, Plan,
    allow::Topic,
    attributes::{Attributes, State},
    decline,
    eol::is_binary,
    index::Update,
    refs::HeadUpdate,
    text_merge, tree,
    update::FileUpdate,
};
use crate::{
    fs::{RepoPath, RepoPathBuf},
    git::{identity::Identities, model::*},
};

fn allow_merge(native: &Native, head: &Head) -> Attempt<()> {
    native.allow(&[Topic::Merge, Topic::History])?;
    let is_known = |option: &&str| matches!(*option, "--ff" | "--no-ff" | "--ff-only" | "--no-edit");
    match native.config.merge_options(head.branch.as_deref()).find(|option| !is_known(option)) {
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
    let [base] = native.merge_bases(head, incoming.tip)?[..] else { decline!("a merge with several bases") };
    native.objects.libgit2()?;
    let side = |commit| tree::changes(native, Some(base), commit).map(|changes| Side { commit, changes });
    let (ours, theirs) = (side(head)?, side(incoming.tip)?);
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
        State::Unspecified | State::Set => {}
        State::Unset => return Ok(None),
        State::Value(driver) => decline!("the {driver} merge driver of {path}"),
    }
    let objects = &native.objects;
    for entry in base.iter().chain([&ours, &theirs]) {
        native.allow_size(path, objects.size(entry.id))?;
    }
    let texts = [
        base.map(|base| objects.blob(base.id)).transpose()?.unwrap_or_default(),
        objects.blob(ours.id)?,
        objects.blob(theirs.id)?,
    ];
    if texts.iter().any(|text| is_binary(text)) {
        return Ok(None);
    }
    let merged = text_merge::merge(&texts, native.config.get("merge.conflictstyle"))?;
    merged.map(|text| Ok(Entry { mode, id: objects.write(ObjectKind::Blob, &text)? })).transpose()
}

impl Native {
    pub fn predict_merge(&self, incoming: Incoming<'_>) -> Attempt<Prediction> {
        predict(self, incoming)
    }

    pub fn merge<'a>(&'a self, merge: &Merge<'a>) -> Attempt<Plan<'a, Vec<RepoPathBuf>>> {
        let &Merge { incoming: incoming @ Incoming { head, branch, tip, .. }, tree, changes, checked, .. } = merge;
        allow_merge(self, head)?;
        self.allow_without_hooks_after(changes, &["post-merge", "post-index-change", "reference-transaction"])?;
        let (result, reason) = match (tree, head.commit) {
            (Some(tree), Some(parent)) => {
                self.allow_without_hooks_after(changes, &["pre-merge-commit", "prepare-commit-msg", "commit-msg"])?;
                let identities = Identities::configured(&self.config, self.call.environment());
                (self.write_commit(tree, &[parent, tip], &identities, &incoming.message())?, "Merge made")
            }
            _ => (tip, "Fast-forward"),
        };

        let mut index = self.take_index_to_write()?;
        self.settle(&mut index, |_| false)?;
        index.apply(changes.iter().map(Update::pending));
        index.learn_trees(tree.map_or_else(|| self.objects.tree_of(tip), Ok)?)?;
        let files = FileUpdate::new(self, &index, changes, checked.clone())?;
        let update = HeadUpdate::lock(self, head, &format!("merge {branch}: {reason}"))?;
        Plan::to(move || {
            let phase = self.call.phase("merge", Some(changes.len() as u64));
            files.apply(self, index, &phase, || update.remember_origin().and_then(|()| update.commit(result)))?;
            phase.finish();
            Ok(Vec::new())
        })
    }

    pub fn quit_merge(&self, _tip: Id) -> Attempt<Plan<'_>> {
        if self.unfinished()? == Some(Unfinished::MERGE) {
            decline!("an unfinished merge");
        }
        Ok(Plan::Done(()))
    }
}
