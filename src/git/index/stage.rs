//! Staging: changing the index, or a draft of it.

use std::{fs, path::Path};

use super::{
    EntryUpdate, Index,
    drafts::{Drafts, unwritable},
    scope::Scope,
};
use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPathBuf,
        atomic::{self, Survives},
        stamp::Stamp,
    },
    git::{
        convert::to_repository::{Blobs, FileOnDisk},
        lock::IndexLock,
        model::*,
        names,
        native::{Attempt, Native, Plan, decline},
    },
};

impl Native {
    /// The index, to be changed and written again.
    pub fn take_index_to_write(&self) -> Attempt<Index> {
        self.allow_without_hooks(&["post-index-change"], &[])?;
        let index = self.take_index()?;
        if index.remembers_conflicts() {
            decline!("keeping the sides of a resolved conflict");
        }
        Ok(index)
    }

    /// The caller holds the index's lock.
    pub fn publish(&self, index: &Index) -> Result<()> {
        let (path, draft) = (self.layout.index(), Drafts::of(&self.layout).next);
        atomic::write(&path, &draft, &index.encode_for(&path)?, Survives::Kill).map_err(unwritable)
    }

    fn write_tree(&self, index: &mut Index) -> Result<Id> {
        index.write_tree(|content| self.objects.write(ObjectKind::Tree, content))
    }

    pub fn stage<'a>(&'a self, head: &Head, scope: &Scope, drafts: &'a Drafts) -> Attempt<Plan<'a, Staged>> {
        if !scope.nested_files.is_empty() {
            decline!("a file in a nested repository");
        }
        let mut index = self.take_index_to_write()?;
        let updates = self.read_changed_files(&index, scope)?;
        let is_index_changed = !updates.is_empty();
        self.settle(&mut index, |path| scope.contains(path))?;
        index.apply(updates);

        let whole = self.write_tree(&mut index)?;
        let (changes, outside) = scope.split(self.staged_in(&index, head.commit)?);
        let stored = changes.iter().filter_map(|change| change.new).filter(|entry| entry.mode != Mode::Submodule);
        if !self.objects.has_all(stored.map(|entry| entry.id).chain([whole])) {
            decline!("an index that names a missing object");
        }
        let mut staged = Staged { tree: whole, changes, is_partial: !outside.is_empty(), repositories: Vec::new() };
        Plan::to(move || {
            if staged.is_partial {
                let mut partial = index.clone();
                partial.apply(outside.into_iter().map(EntryUpdate::undoing));
                staged.tree = self.write_tree(&mut partial)?;
                write_draft(&partial.encode()?, &drafts.partial)?;
            }
            if is_index_changed {
                write_draft(&index.encode_for(&self.layout.index())?, &drafts.next)?;
            }
            Ok(staged)
        })
    }

    fn read_changed_files(&self, index: &Index, scope: &Scope) -> Attempt<Vec<EntryUpdate>> {
        let suspects = self.scan(index, scope)?;
        let (mut files, mut updates) = (Vec::new(), Vec::new());
        for suspect in &suspects {
            let known = suspect.tracked.map(|at| index.entry(at));
            match &suspect.found {
                Some(metadata) => files.push(FileOnDisk { path: &suspect.path, metadata, known }),
                None => updates.push(EntryUpdate { path: suspect.path.clone(), entry: None, stamp: None }),
            }
        }
        for (file, entry) in files.iter().zip(self.entries_for(index, &files, Blobs::Store)?) {
            if file.known != Some(entry) && names::require_safe_path(file.path, entry.mode).is_err() {
                decline!("the file name {:?}", file.path);
            }
            let stamp = Some(Stamp::of(file.metadata));
            updates.push(EntryUpdate { path: file.path.to_owned(), entry: Some(entry), stamp });
        }
        Ok(updates)
    }

    pub fn unstage(&self, paths: &[RepoPathBuf]) -> Attempt<Plan<'_>> {
        let lock = IndexLock::acquire(&self.call, &self.layout)?;
        let (mut index, scope) = (self.take_index_to_write()?, Scope::of(paths.to_vec()));
        let staged = self.staged_in(&index, self.head()?.commit)?;
        self.settle(&mut index, |_| false)?;
        index.apply(staged.into_iter().filter(|change| scope.contains(&change.path)).map(EntryUpdate::undoing));
        Plan::to(move || {
            let _lock = lock;
            self.publish(&index)
        })
    }
}

fn write_draft(bytes: &[u8], path: &Path) -> Result<()> {
    fs::write(path, bytes).cannot("write", path).map_err(unwritable)
}
