//! Staging and committing.

use std::{fs, path::Path};

use super::{
    Attempt, Native, Plan,
    allow::Topic,
    content::{Blobs, FileOnDisk},
    decline,
    index::{Index, Update},
    refs::HeadUpdate,
    signature,
};
use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPathBuf,
        atomic::{self, Survives},
        stamp::Stamp,
    },
    git::{
        drafts::{Drafts, unwritable},
        identity::Identities,
        lock::IndexLock,
        model::*,
        names,
        scope::Scope,
    },
};

impl Native {
    /// The index, to be changed and written again.
    pub(super) fn take_index_to_write(&self) -> Attempt<Index> {
        self.allow_without_hooks(&["post-index-change"])?;
        let index = self.take_index()?;
        if index.remembers_conflicts() {
            decline!("keeping the sides of a resolved conflict");
        }
        Ok(index)
    }

    /// The caller holds the index's lock.
    pub(super) fn publish(&self, index: &Index) -> Result<()> {
        let draft = Drafts::of(&self.layout).next;
        atomic::write(&self.layout.index(), &draft, &index.encode()?, Survives::Kill).map_err(unwritable)
    }

    fn write_tree(&self, index: &mut Index) -> Result<Id> {
        index.write_tree(|content| self.objects.write(ObjectKind::Tree, content))
    }

    pub(super) fn write_commit(&self, tree: Id, parents: &[Id], identities: &Identities, message: &str) -> Attempt<Id> {
        self.allow(&[Topic::Commit])?;
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let author = signature::of(&identities.author, self.call.environment())?;
        let committer = signature::of(&identities.committer, self.call.environment())?;
        let content = format!("tree {tree}\n{parents}author {author}\ncommitter {committer}\n\n{message}");
        self.store(ObjectKind::Commit, content.as_bytes())
    }

    pub fn stage<'a>(&'a self, head: &Head, scope: &Scope, drafts: &'a Drafts) -> Attempt<Plan<'a, Staged>> {
        let mut index = self.take_index_to_write()?;
        self.objects.libgit2()?;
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
                partial.apply(outside.into_iter().map(Update::undoing));
                staged.tree = self.write_tree(&mut partial)?;
                write_draft(&partial, &drafts.partial)?;
            }
            if is_index_changed {
                write_draft(&index, &drafts.next)?;
            }
            Ok(staged)
        })
    }

    fn read_changed_files(&self, index: &Index, scope: &Scope) -> Attempt<Vec<Update>> {
        let suspects = self.scan(index, scope)?;
        let (mut files, mut updates) = (Vec::new(), Vec::new());
        for suspect in &suspects {
            let known = suspect.tracked.map(|at| index.entry(at));
            match &suspect.found {
                Some(metadata) => files.push(FileOnDisk { path: &suspect.path, metadata, known }),
                None => updates.push(Update { path: suspect.path.clone(), entry: None, stamp: None }),
            }
        }
        for (file, entry) in files.iter().zip(self.entries_for(index, &files, Blobs::Store)?) {
            if file.known != Some(entry) && names::require_safe_path(file.path, entry.mode).is_err() {
                decline!("the file name {:?}", file.path);
            }
            let stamp = Some(Stamp::of(file.metadata));
            updates.push(Update { path: file.path.to_owned(), entry: Some(entry), stamp });
        }
        Ok(updates)
    }

    pub fn record<'a>(&'a self, commit: &Commit<'a>) -> Attempt<Plan<'a>> {
        self.allow_without_hooks(&["prepare-commit-msg", "post-commit"])?;
        if commit.verify == Verify::WithHooks {
            self.allow_without_hooks(&["pre-commit", "commit-msg"])?;
        }
        let left_by_git = Unfinished::ALL.map(|kind| kind.marker).into_iter().chain(["MERGE_MSG", "SQUASH_MSG"]);
        if let Some(name) = left_by_git.into_iter().find(|name| self.layout.git_dir.join(name).exists()) {
            decline!("concluding what {name} describes");
        }
        let message = names::clean_message(commit.message);
        if message.starts_with("Signed-off-by: ") || message.contains("--- >8 ---") {
            decline!("a message that git may take for empty, or cut short");
        }
        let parents = commit.head.commit.as_slice();
        let id = self.write_commit(commit.staged.tree, parents, commit.identities, &message)?;
        let kind = if parents.is_empty() { "commit (initial)" } else { "commit" };
        let reason = format!("{kind}: {}", message.lines().next().unwrap_or_default());
        let update = HeadUpdate::lock(self, commit.head, &reason)?;
        Plan::to(move || update.commit(id))
    }

    pub fn unstage(&self, paths: &[RepoPathBuf]) -> Attempt<Plan<'_>> {
        let lock = IndexLock::acquire(&self.call, &self.layout)?;
        let (mut index, scope) = (self.take_index_to_write()?, Scope::of(paths.to_vec()));
        let staged = self.staged_in(&index, self.head()?.commit)?;
        self.settle(&mut index, |_| false)?;
        index.apply(staged.into_iter().filter(|change| scope.contains(&change.path)).map(Update::undoing));
        Plan::to(move || {
            let _lock = lock;
            self.publish(&index)
        })
    }
}

fn write_draft(index: &Index, path: &Path) -> Result<()> {
    fs::write(path, index.encode()?).cannot("write", path).map_err(unwritable)
}
