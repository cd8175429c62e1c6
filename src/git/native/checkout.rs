//! Writing files from the repository to the disk: in parallel, a folder to a thread, and never through a link.

use std::{collections::BTreeMap, fs};

use bstr::ByteSlice;

use super::{
    Native,
    allow::Topic,
    attributes::{self, Attributes},
    decline,
    eol::Endings,
    index::{Index, Update},
    refs, tree,
};
use crate::{
    error::{IoContext, Result},
    fault,
    fs::{
        confined::{self, Kind},
        stamp::Stamp,
    },
    git::{ignore, layout::Layout, lock::GitLock, model::*, names, registry::Registration},
};

/// Files to write, by folder, each with its conversion decided. Making a plan is the last chance to decline.
pub struct Plan<'a>(Vec<Vec<(&'a [u8], Entry, Endings)>>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    EmptyFolder,
    /// Each file appears in one step, so that a kill leaves it old or new.
    LiveTree,
}

impl<'a> Plan<'a> {
    /// `index` is what the index will be, whose attributes git prefers to those on disk.
    pub fn new(native: &Native, index: &Index, changes: &'a [Change], target: Target) -> Result<Self> {
        let attributes = Attributes::new(native, |folder| {
            let is_leaving = || {
                changes.iter().any(|change| change.path == confined::child(folder, attributes::FILE_NAME.as_bytes()))
            };
            match native.indexed_attributes(index, folder)? {
                None if target == Target::LiveTree => {
                    Ok(ignore::read_rule_file(&native.layout.top, folder, attributes::FILE_NAME)?
                        .filter(|_| !is_leaving()))
                }
                indexed => Ok(indexed),
            }
        })?;
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for Change { path, old, new } in changes {
            if target == Target::LiveTree && old.iter().chain(new).any(|entry| entry.mode == Mode::Submodule) {
                decline!("the submodule {}", path.as_bstr());
            }
            if let Some(entry) = new {
                let endings =
                    if entry.mode.is_regular_file() { attributes.conversion(path)? } else { Endings::UNTOUCHED };
                folders.entry(confined::parent(path)).or_default().push((&path[..], *entry, endings));
            }
        }
        Ok(Self(folders.into_values().collect()))
    }

    /// Writes the files, and notes their `stat` data in `index`.
    pub fn write(&self, native: &Native, index: &mut Index, target: Target) -> Result<()> {
        let top = &native.layout.top;
        let written = native.map(&self.0, self.0.iter().map(Vec::len).sum(), |objects, files| {
            files.iter().try_for_each(|(path, entry, _)| names::require_safe_path(path, entry.mode))?;
            if let (Target::EmptyFolder, [(path, ..), ..]) = (target, &files[..]) {
                confined::make_parents(top, path)?;
            }
            let write = |&(path, entry, endings): &(&[u8], Entry, Endings)| {
                let full = confined::join(top, path);
                let put = |kind: Kind| {
                    let content = endings.to_disk(objects.blob(entry.id)?);
                    match target {
                        Target::EmptyFolder => confined::create(&full, kind, &content).cannot("write", &full),
                        Target::LiveTree => confined::replace(top, path, kind, &content),
                    }
                };
                let stamp = match entry.mode {
                    Mode::Blob(kind) => Some(Stamp::of(&put(kind)?)),
                    _ => fs::create_dir(&full).cannot("create", &full).map(|()| None)?,
                };
                fault::point("file-checked-out");
                Ok(Update { path: path.to_vec(), entry: Some(entry), stamp })
            };
            files.iter().map(write).collect::<Result<Vec<_>>>()
        })?;
        index.apply(written.into_iter().flatten());
        Ok(())
    }
}

/// The index's side of a change, before its file is written.
pub fn pending(change: &Change) -> Update {
    Update { path: change.path.clone(), entry: change.new, stamp: None }
}

pub fn new_worktree(root: &Native, &NewWorktree { folder, branch, tip }: &NewWorktree<'_>) -> Result<()> {
    root.allow_without_hooks(&["post-checkout", "post-index-change"])?;
    if root.layout.git_dir.join("config.worktree").exists() {
        decline!("passing on the settings in config.worktree");
    }
    let log_checkout = refs::log_checkout(root)?;
    let common_dir = root.layout.common_dir.clone();
    let git_dir = common_dir.join("worktrees").join(folder.file_name().unwrap_or_default());
    let linked = Native::on_branch(Layout { top: folder.to_owned(), git_dir, common_dir }, &root.call, Some(branch))?;
    linked.allow(&[Topic::Files, Topic::History])?;

    let files = tip.map(|tip| tree::changes(&linked.objects, None, tip)).transpose()?.unwrap_or_default();
    let mut index = Index::empty();
    index.apply(files.iter().map(pending));
    let plan = Plan::new(&linked, &index, &files, Target::EmptyFolder)?;
    tip.map(|tip| linked.objects.tree_of(tip).and_then(|tree| index.learn_trees(tree))).transpose()?;

    fs::create_dir_all(folder).cannot("create", folder)?;
    let git_dir = Registration::create(&root.layout, folder, branch)?.git_dir;
    fault::point("worktree-registered");
    plan.write(&linked, &mut index, Target::EmptyFolder)?;
    tip.map(|tip| log_checkout(&git_dir, tip)).transpose()?;
    Native { layout: Layout { git_dir, ..linked.layout }, ..linked }.publish(&index)
}

pub fn restore_files(native: &Native, paths: &[RepoPath]) -> Result<()> {
    let _lock = GitLock::acquire(&native.layout, &native.layout.index())?;
    let mut index = native.take_index_to_write()?;
    let indexed =
        |path: &RepoPath| Change { path: path.clone(), old: None, new: index.find(path).map(|at| index.entry(at)) };
    let files: Vec<_> = paths.iter().map(indexed).collect();
    let plan = Plan::new(native, &index, &files, Target::LiveTree)?;
    native.settle(&mut index, |_| false)?;
    plan.write(native, &mut index, Target::LiveTree)?;
    native.publish(&index)
}
