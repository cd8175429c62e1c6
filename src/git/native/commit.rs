//! Staging and committing.

use std::{fs, path::Path};

use bstr::ByteSlice;
use gix_object::Kind;

use super::{
    Native,
    allow::Topic,
    content::{Blobs, FileOnDisk},
    decline,
    index::{Index, Update},
    refs::{self, HeadUpdate},
    signature, status,
};
use crate::{
    error::{IoContext, Result},
    fs::{
        atomic::{self, Survives},
        stamp::Stamp,
    },
    git::{identity::Identities, lock::GitLock, model::*, names},
};

impl Native {
    /// The index, to be changed and written again.
    pub(super) fn take_index_to_write(&self) -> Result<Index> {
        self.allow_without_hooks(&["post-index-change"])?;
        self.take_index()
    }

    /// The caller holds the index's lock.
    pub(super) fn publish(&self, index: &Index) -> Result<()> {
        let draft = Drafts::of(&self.layout).next;
        atomic::write(&self.layout.index(), &draft, &index.encode()?, Survives::Kill)
    }

    fn write_tree(&self, index: &mut Index) -> Result<Id> {
        index.write_tree(|content| self.objects.write(Kind::Tree, content))
    }

    pub(super) fn write_commit(&self, tree: Id, parents: &[Id], identities: &Identities, message: &str) -> Result<Id> {
        self.allow(&[Topic::Commit])?;
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let author = signature::of(&identities.author, self.call.environment())?;
        let committer = signature::of(&identities.committer, self.call.environment())?;
        let content = format!("tree {tree}\n{parents}author {author}\ncommitter {committer}\n\n{message}");
        self.objects.write(Kind::Commit, content.as_bytes())
    }
}

pub fn stage(native: &Native, head: &Head, scope: &Scope, drafts: &Drafts) -> Result<Staged> {
    let mut index = native.take_index_to_write()?;
    let updates = read_changed_files(native, &index, scope)?;
    let is_index_changed = !updates.is_empty();
    native.settle(&mut index, |path| scope.contains(path))?;
    index.apply(updates);

    let whole = native.write_tree(&mut index)?;
    let (inside, outside) = scope.split(status::staged_changes(native, &index, head.commit)?);
    let mut staged = Staged { tree: whole, is_empty: inside.is_empty(), is_partial: !outside.is_empty() };
    if staged.is_partial {
        let mut partial = index.clone();
        partial.apply(outside.into_iter().map(undone));
        staged.tree = native.write_tree(&mut partial)?;
        write_draft(&partial, &drafts.partial)?;
    }
    if is_index_changed {
        write_draft(&index, &drafts.next)?;
    }
    Ok(staged)
}

fn read_changed_files(native: &Native, index: &Index, scope: &Scope) -> Result<Vec<Update>> {
    let suspects = native.scan(index, scope)?;
    let (mut files, mut updates) = (Vec::new(), Vec::new());
    for suspect in &suspects {
        let known = suspect.tracked.map(|at| index.entry(at));
        match &suspect.found {
            Some(metadata) => files.push(FileOnDisk { path: &suspect.path, metadata, known }),
            None => updates.push(Update { path: suspect.path.clone(), entry: None, stamp: None }),
        }
    }
    for (file, entry) in files.iter().zip(native.entries_for(index, &files, Blobs::Store)?) {
        if file.known != Some(entry) && names::require_safe_path(file.path, entry.mode).is_err() {
            decline!("the file name {:?}", file.path.as_bstr());
        }
        updates.push(Update { path: file.path.to_vec(), entry: Some(entry), stamp: Some(Stamp::of(file.metadata)) });
    }
    Ok(updates)
}

fn undone(change: Change) -> Update {
    Update { path: change.path, entry: change.old, stamp: None }
}

fn write_draft(index: &Index, path: &Path) -> Result<()> {
    fs::write(path, index.encode()?).cannot("write", path)
}

pub fn record(native: &Native, commit: &Commit<'_>) -> Result<()> {
    native.allow_without_hooks(&["prepare-commit-msg", "post-commit"])?;
    if commit.verify == Verify::WithHooks {
        native.allow_without_hooks(&["pre-commit", "commit-msg"])?;
    }
    let left_by_git = Unfinished::ALL.map(|kind| kind.marker).into_iter().chain(["MERGE_MSG", "SQUASH_MSG"]);
    if let Some(name) = left_by_git.into_iter().find(|name| native.layout.git_dir.join(name).exists()) {
        decline!("concluding what {name} describes");
    }
    let message = names::clean_message(commit.message);
    if message.starts_with("Signed-off-by: ") || message.contains("--- >8 ---") {
        decline!("a message that git may take for empty, or cut short");
    }
    let parents = commit.head.commit.as_slice();
    let id = native.write_commit(commit.staged.tree, parents, commit.identities, &message)?;
    let kind = if parents.is_empty() { "commit (initial)" } else { "commit" };
    HeadUpdate::lock(native, commit.head, &format!("{kind}: {}", message.lines().next().unwrap_or_default()))?
        .commit(id)
}

pub fn unstage(native: &Native, paths: &[RepoPath]) -> Result<()> {
    let _lock = GitLock::acquire(&native.layout, &native.layout.index())?;
    let (mut index, scope) = (native.take_index_to_write()?, Scope::of(paths.to_vec()));
    let staged = status::staged_changes(native, &index, refs::head(&native.layout)?.commit)?;
    native.settle(&mut index, |_| false)?;
    index.apply(staged.into_iter().filter(|change| scope.contains(&change.path)).map(undone));
    native.publish(&index)
}
