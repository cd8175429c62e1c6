//! Carrying an update out: the files, and then the index. A failure or an abort leaves both as they were.

use std::{
    cell::OnceCell,
    collections::{BTreeSet, HashMap, HashSet},
    fs,
};

use super::{
    backups::Backups,
    contents::Contents,
    lossy,
    plan::{FileChange, FileSource, Update},
};
use crate::{
    call::{Call, log},
    error::{Code, IoContext, Result},
    fault,
    fs::{
        RepoPath, RepoPathBuf,
        apply::{self, Applier, Failure},
        confined, platform, spelling,
        stamp::Stamp,
        walk,
    },
    git::{Drafts, EntryUpdate, IndexEdit, IndexLock, Repository, WriteVerbs, names::ATTRIBUTES},
    tree::{discarded, journal::guard::Displaced, locked::LockedTree},
};

/// How often an update is planned while someone keeps saving one of its files.
const MOST_ATTEMPTS: usize = 4;

/// Repeats `attempt` while it fails because a file was saved between its plan and its update.
pub fn despite_saves<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 1..MOST_ATTEMPTS {
        match attempt() {
            Err(failure) if failure.code == Code::FileChanged && !failure.paths().is_empty() => {}
            outcome => return outcome,
        }
    }
    attempt()
}

impl LockedTree {
    /// The caller ends the step with [`release_backups`](Self::release_backups), or with an undo.
    pub(in crate::tree) fn update(
        &self,
        update: &Update,
        lock: &IndexLock,
        phase: &'static str,
    ) -> Result<Displaced, Failure> {
        let backups = Backups::of(&self.layout);
        backups.begin(&self.layout)?;
        let outcome = self.apply(update, lock, phase, Some(&backups));
        if outcome.as_ref().is_err_and(|failure| failure.stuck.is_empty()) {
            let _ = backups.discard();
        }
        outcome
    }

    /// As [`update`](Self::update), for an undo. That makes no backups, and is repeated if it fails.
    pub(super) fn apply(
        &self,
        update: &Update,
        lock: &IndexLock,
        phase: &'static str,
        backups: Option<&Backups>,
    ) -> Result<Displaced, Failure> {
        let displaced = [update.displaced.clone(), lossy::edits(self, update)?].concat();
        let entry = discarded::displace(self, self.top(), displaced)?;
        if entry.is_some() {
            fault::point("edits-displaced");
        }
        let outcome = self.write(update, lock, phase, backups);
        let _ = Drafts::of(&self.layout).discard_converted();
        match (outcome, entry) {
            (Err(failure), Some(entry)) if failure.stuck.is_empty() => {
                entry.withdraw(self);
                Err(failure)
            }
            (outcome, entry) => outcome.map(|()| entry.map(|entry| entry.files())),
        }
    }

    fn write(
        &self,
        update: &Update,
        lock: &IndexLock,
        phase: &'static str,
        backups: Option<&Backups>,
    ) -> Result<(), Failure> {
        let skipped = skipped_paths(self, update)?;
        let files = files_to_write(self, update, &skipped);
        let hash_kind = self.config()?.hash_kind();
        let contents = Contents { layout: &self.layout, hash_kind, update, backups };
        let phase = self.call.phase(phase, Some(files.len() as u64));
        Drafts::of(&self.layout).discard_converted()?;

        let batches: [OnceCell<_>; 3] = Default::default();
        apply::all_or_nothing(self.top(), &contents, &self.content_reader()?, |applier| {
            let mut written = HashMap::new();
            let mut write = |number: usize, batch: &[&FileChange]| {
                let prepared = contents.prepare(self, batch)?;
                applier.apply(batches[number].get_or_init(|| prepared), &phase).map(|files| written.extend(files))
            };
            let (attributes, others) = attributes_first(&files);
            write(0, &attributes)?;
            let (plain, filtered) = filters_last(self, &others)?;
            write(1, &plain)?;
            write(2, &filtered)?;
            for submodule in files.iter().filter(|file| file.to.is_some_and(|entry| !entry.is_blob())) {
                applier.make_folder(&submodule.path)?;
            }
            if self.layout.folds_names() {
                respell_folders(self, &files, applier)?;
            }
            fault::point("files-updated");
            if update.keeps_index {
                return Ok(());
            }
            // A backup may hold an edit, so only a file that was just made from its entry gets a stamp.
            let made = files.iter().filter(|file| matches!(file.source, FileSource::Checkout));
            let stamps: HashMap<_, _> =
                made.filter_map(|file| Some((&file.path, (file.to, Stamp::of(written.get(&*file.path)?))))).collect();
            let stamped = |entry: &EntryUpdate| {
                let stamp = stamps.get(&entry.path).filter(|(to, _)| *to == entry.entry).map(|(_, stamp)| *stamp);
                EntryUpdate { stamp, ..entry.clone() }
            };
            let entries = update.index.entries.iter().map(stamped).collect();
            self.edit_index(&IndexEdit { entries, skipped: Vec::from_iter(skipped), ..update.index.clone() }, lock)
        })?;
        // As under git, the folder of a submodule that has gone goes only if it is empty.
        for gone in files.iter().filter(|file| file.to.is_none() && !update.stamps.contains_key(&file.path)) {
            if gone.path.under(self.top()).symlink_metadata().is_ok_and(|found| found.is_dir()) {
                let _ = confined::delete(self.top(), &gone.path);
            }
        }
        phase.finish();
        Ok(())
    }

    /// Ends an update that stands. A program that had a file open may have written to its backup, which is then kept.
    pub(in crate::tree) fn release_backups(&self, update: &Update) {
        let backups = Backups::of(&self.layout);
        let keep_edited = || {
            let edited_folder = backups.folder().join("edited");
            let already_kept = HashSet::<_>::from_iter(&update.displaced);
            let mut edited = Vec::new();
            for (path, planned) in update.stamps.iter().filter(|(path, _)| !already_kept.contains(path)) {
                let place = backups.place_of(path);
                let Some(found) = fs::symlink_metadata(&place).unless_missing("inspect", &place)? else { continue };
                let now = Stamp::of(&found);
                let is_link = (now.device, now.inode) == (planned.device, planned.inode) && now.inode != 0;
                if is_link && !now.is_same_but_for_links(planned) {
                    confined::make_folder(&edited_folder)?;
                    confined::make_parents(&edited_folder, path)?;
                    platform::rename(&place, path.under(&edited_folder)).cannot("keep", &place)?;
                    edited.push(path.clone());
                }
            }
            discarded::displace(self, &edited_folder, edited)
        };
        if let Err(cause) = keep_edited().and_then(|_| backups.discard()) {
            log!(self.call, "the replaced files stay in {}, for {}", backups.folder().display(), cause.code.as_str());
        }
    }
}

/// The entries that a sparse checkout, or a flag in the index, keeps git from checking out. A conflict is never one.
fn skipped_paths(tree: &Repository, update: &Update) -> Result<BTreeSet<RepoPathBuf>> {
    let entries = update.index.entries.iter().filter(|update| update.entry.is_some());
    let paths: Vec<_> = entries.map(|update| update.path.clone()).collect();
    Ok(if paths.is_empty() { BTreeSet::new() } else { tree.skipped_among(&paths)?.into_iter().collect() })
}

fn files_to_write<'a>(tree: &Repository, update: &'a Update, skipped: &BTreeSet<RepoPathBuf>) -> Vec<&'a FileChange> {
    let is_left_out = |file: &FileChange| {
        let entries = &update.index.entries;
        skipped.contains(&file.path)
            && matches!(file.source, FileSource::Checkout)
            && !update.stamps.contains_key(&file.path)
            && (update.carried.is_none() || entries.iter().any(|it| it.path == file.path && it.entry == file.to))
    };
    let mut files: Vec<_> = update.files.iter().filter(|file| !is_left_out(file)).collect();
    if tree.layout.folds_names() {
        // Of two new files that the disk takes for one, git leaves the later.
        let mut seen = HashSet::new();
        files.reverse();
        files.retain(|file| file.to.is_none() || seen.insert(spelling::fold(&file.path)));
        files.reverse();
    }
    files
}

/// Attributes decide how the other files are converted. So they are written first, after the deletions that make room.
fn attributes_first<'a>(files: &[&'a FileChange]) -> (Vec<&'a FileChange>, Vec<&'a FileChange>) {
    let is_attributes = |file: &&FileChange| file.path.name() == ATTRIBUTES;
    let has_attributes = files.iter().any(is_attributes);
    files.iter().copied().partition(|file| has_attributes && (is_attributes(file) || !file.is_written()))
}

/// A filter's script or its settings, such as `.lfsconfig`, may be among the other files.
fn filters_last<'a>(tree: &Repository, files: &[&'a FileChange]) -> Result<(Vec<&'a FileChange>, Vec<&'a FileChange>)> {
    let converted = files.iter().filter(|file| file.is_written() && matches!(file.source, FileSource::Checkout));
    let filtered = tree.filtered_among(&Vec::from_iter(converted.map(|file| &*file.path)))?;
    Ok(files.iter().copied().partition(|file| !filtered.contains(&file.path)))
}

/// On a disk that folds names, a folder whose files have all moved to another spelling of it gets that spelling.
fn respell_folders(tree: &Repository, files: &[&FileChange], applier: &Applier<'_, '_, Contents<'_>>) -> Result<()> {
    let arriving: Vec<&RepoPath> = files.iter().filter(|file| file.to.is_some()).map(|file| &*file.path).collect();
    let folded: HashSet<_> = arriving.iter().map(|path| spelling::fold(path)).collect();
    for folder in arriving.iter().flat_map(|path| path.parents()).collect::<BTreeSet<_>>() {
        if let Some(name) = spelling::other_name(&folder.under(tree.top()))?
            && walk::files(&Call::default(), tree.top(), folder)?.iter().all(|it| folded.contains(&spelling::fold(it)))
        {
            applier.respell(folder, &name)?;
        }
    }
    Ok(())
}
