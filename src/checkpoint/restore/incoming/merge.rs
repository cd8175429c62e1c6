//! Merging what came in with a checkpoint's files. It is git's own merge, so it follows renames and asks merge drivers.
//!
//! Paths here are relative to the top of the repository. Only the captured files that matter to the merge are stored there.

use std::collections::{BTreeMap, BTreeSet};

use super::history::{Arrival, Since};
use crate::{
    checkpoint::capture::{
        inventory::Inventory,
        selection::Selection,
        store::Store,
        tree::{self, Content},
    },
    error::{Error, Result, error},
    fs::{RepoPath, RepoPathBuf, confined::Kind, platform},
    git::{Change, Entry, Id, Mode, ObjectKind, Prediction, Repository},
};

pub struct Merge<'a> {
    pub repository: &'a Repository,
    pub prefix: &'a RepoPath,
    pub store: &'a Store,
    pub then: &'a Inventory,
    pub selection: &'a Selection,
}

/// The files of a commit.
type Listing = BTreeMap<RepoPathBuf, Entry>;

impl Merge<'_> {
    /// How the arrivals change the captured files and the submodules.
    pub fn run(&self, Since { start, arrivals }: &Since) -> Result<Vec<Change>> {
        let repository = self.repository;
        let mut wanted = BTreeSet::new();
        for Arrival { from, to, .. } in arrivals {
            wanted.extend(repository.changes(Some(*from), *to)?.into_iter().map(|change| change.path));
        }
        if !wanted.iter().any(|path| path.is_within(self.prefix)) {
            return Ok(Vec::new());
        }
        let base = arrivals[0].from;
        let listed = repository.changes(None, base)?;
        let listed: Listing = listed.into_iter().filter_map(|change| Some((change.path, change.new?))).collect();
        // A file that only one side has may have been renamed by the agent, or be in the way of a folder.
        wanted.extend(listed.keys().filter(|path| self.captured(path).is_none()).cloned());
        if let Some(start) = start {
            let gone = repository.changes(Some(*start), base)?.into_iter().filter(|change| change.new.is_none());
            wanted.extend(gone.map(|change| change.path));
        }

        let (mut ours, mut known) = (base, BTreeSet::new());
        let mut pending = wanted.clone();
        loop {
            let paths = self.spoken_for(pending, &listed)?;
            let change = |path: &RepoPathBuf| {
                let old = listed.get(path).copied();
                Ok(Change { path: path.clone(), old, new: self.entry_of(path, old)? })
            };
            ours = repository.tree_with(ours, &paths.iter().map(change).collect::<Result<Vec<_>>>()?)?;
            known.extend(paths);
            let merged = arrivals.iter().try_fold(ours, |tree, arrival| self.add(tree, arrival, &known))?;
            let mut changes = repository.changes(Some(ours), merged)?;
            // A rename may have led the merge to a file that is not yet as the checkpoint has it.
            pending = changes.iter().map(|change| change.path.clone()).filter(|it| wanted.insert(it.clone())).collect();
            if pending.is_empty() {
                changes.retain(|change| known.contains(&change.path) || has_submodule(change));
                return Ok(changes);
            }
        }
    }

    fn captured(&self, path: &RepoPath) -> Option<Content> {
        Some(self.then.files.get(path.relative_to(self.prefix)?)?.content)
    }

    /// Those of the paths of which the capture says what was there.
    fn spoken_for(&self, mut paths: BTreeSet<RepoPathBuf>, listed: &Listing) -> Result<BTreeSet<RepoPathBuf>> {
        let is_submodule = |path: &RepoPath| listed.get(path).is_some_and(|entry| !entry.is_blob());
        let is_seen = |path: &RepoPath| {
            !path.is_top()
                && !self.then.manifest.skips(path)
                && path.parents_and_self().all(|it| tree::is_safe(it.name()))
        };
        paths.retain(|path| {
            path.relative_to(self.prefix).is_some_and(is_seen) && !path.parents_and_self().any(is_submodule)
        });
        let absent: Vec<_> = paths.iter().filter(|path| self.captured(path).is_none()).cloned().collect();
        if !absent.is_empty() {
            for outside_the_checkout in self.repository.skipped_among(&absent)? {
                paths.remove(&outside_the_checkout);
            }
        }
        Ok(paths)
    }

    /// What `git add` would make of the captured file, where git has `tracked`.
    fn entry_of(&self, path: &RepoPath, tracked: Option<Entry>) -> Result<Option<Entry>> {
        let Some(Content { kind, id }) = self.captured(path) else { return Ok(None) };
        let config = self.repository.config()?;
        let ignores_executable_bit = !platform::HAS_POSIX_MODES || config.is_false("core.filemode");
        let mode = match tracked.map(|entry| entry.mode) {
            Some(mode @ Mode::Blob(tracked)) if config.kind_on_disk(tracked) == kind => mode,
            Some(mode) if ignores_executable_bit && mode.is_regular_file() && kind != Kind::Symlink => mode,
            _ => Mode::Blob(kind),
        };
        if tracked.is_some_and(|entry| entry.id == id) {
            return Ok(Some(Entry { mode, id }));
        }
        let content = self.store.get(id, ObjectKind::Blob)?;
        let id = match mode.is_regular_file() {
            true => self.repository.store_as_file(path, &content, tracked.map(|entry| entry.id))?,
            false => self.repository.store(ObjectKind::Blob, &content)?,
        };
        Ok(Some(Entry { mode, id }))
    }

    /// A conflict in a file that is not being restored is settled for the incoming side.
    fn add(&self, tree: Id, &Arrival { from, to, .. }: &Arrival, known: &BTreeSet<RepoPathBuf>) -> Result<Id> {
        let repository = self.repository;
        let mut paths = match repository.merge_trees(from, tree, to)? {
            Prediction::Clean { tree } => return Ok(tree),
            Prediction::Conflicts(paths) => paths,
        };
        let restored = paths.iter().filter(|path| known.contains(*path)).filter_map(|it| it.relative_to(self.prefix));
        let restored: Vec<_> = restored.filter(|path| self.selection.holds(path)).collect();
        if !restored.is_empty() {
            return Err(conflict(restored));
        }
        paths.sort();
        paths.dedup();
        let theirs = |path: RepoPathBuf| {
            let new = repository.entry_at(to, &path)?.filter(|entry| entry.mode != Mode::Tree);
            Ok(Change { path, old: None, new })
        };
        let settled = paths.into_iter().map(theirs).collect::<Result<Vec<_>>>()?;
        match repository.merge_trees(
            repository.tree_with(from, &settled)?,
            repository.tree_with(tree, &settled)?,
            to,
        )? {
            Prediction::Clean { tree } => Ok(tree),
            Prediction::Conflicts(paths) => {
                Err(conflict(paths.iter().map(|path| path.relative_to(self.prefix).unwrap_or(path))))
            }
        }
    }
}

pub fn has_submodule(change: &Change) -> bool {
    change.old.iter().chain(&change.new).any(|entry| !entry.is_blob())
}

pub fn conflict<'a>(paths: impl IntoIterator<Item = &'a RepoPath>) -> Error {
    error!(MergeConflict, "Its files conflict with work that has come in since")
        .with_paths(paths)
        .advising("Nothing has changed. Leave them out of `paths`, or restore a later checkpoint")
}
