//! Bringing discarded work back into a new worktree. It is copied, so the entry is whole until the worktree is.

use std::path::Path;

use bstr::ByteSlice;

use super::{
    entry::{self, DiscardedEntry},
    record::Record,
    survey,
};
use crate::{
    call::{Phase, log},
    error::Result,
    fs::{
        RepoPath, RepoPathBuf, confined,
        copy::{Copier, Original},
        platform,
    },
    git::{BranchName, IfDamaged, Registration, Repository},
    tree::{
        locked::LockedTree,
        nested::{self, Nested},
    },
};

/// The entries that come back with `branch`, oldest first. A new branch is not the one that was evicted under its name.
pub fn awaiting(
    root: &Repository,
    branch: &BranchName,
    is_new: bool,
    except: Option<&DiscardedEntry>,
) -> Result<Vec<DiscardedEntry>> {
    let mut entries = Vec::new();
    for (id, record) in entry::all(root)?.iter().rev() {
        if record.awaits(branch)
            && except.is_none_or(|except| except.id != *id)
            && let Some(mut entry) = DiscardedEntry::lock(root, id)?
        {
            if is_new && record.head.is_some() {
                entry.record.awaits_open = false;
                entry.rewrite()?;
            } else {
                entries.push(entry);
            }
        }
    }
    Ok(entries)
}

/// Gives the entries that are back. One that was not asked for, and cannot be copied, stays where it is.
pub fn bring_back(
    tree: &LockedTree,
    asked_for: Option<DiscardedEntry>,
    awaiting: Vec<DiscardedEntry>,
) -> Result<Vec<DiscardedEntry>> {
    if asked_for.is_none() && awaiting.is_empty() {
        return Ok(Vec::new());
    }
    let (phase, mut returned) = (tree.call.phase("recover", None), Vec::new());
    for entry in awaiting {
        if restore(tree, &entry, &phase).map(|()| true).or_keep(false)? {
            returned.push(entry);
        } else {
            log!(tree.call, "the ignored files in {} cannot be brought back", entry.id);
        }
    }
    if let Some(entry) = asked_for {
        restore(tree, &entry, &phase)?;
        returned.push(entry);
    }
    phase.finish();
    Ok(returned)
}

fn restore(tree: &Repository, entry: &DiscardedEntry, phase: &Phase) -> Result<()> {
    let (Record { files, deleted, has_index, has_submodules, .. }, call) = (&entry.record, &tree.call);
    let copy = |from: &Path, to: &Path, paths: &[RepoPathBuf]| {
        paths.iter().try_for_each(|path| Copier { call, from, to, original: Original::Goes, phase }.copy(path))
    };
    deleted.iter().try_for_each(|path| confined::delete(tree.top(), path))?;
    // A repository may have taken a file's place.
    for path in files.iter().filter(|path| path.under(&entry.files()).is_dir()) {
        confined::delete(tree.top(), path)?;
    }
    copy(&entry.files(), tree.top(), files)?;

    let is_needed = |path: &RepoPathBuf| match &**path {
        path if path == nested::MODULES => *has_submodules,
        path => *has_index && entry::goes_with_the_index(path),
    };
    let state: Vec<_> = survey::everything_in(call, &entry.registration())?.into_iter().filter(is_needed).collect();
    copy(&entry.registration(), &tree.layout.git_dir, &state)?;
    if *has_submodules { link_submodules(tree) } else { Ok(()) }
}

/// A submodule's `.git` file still names the old worktree's registration.
fn link_submodules(tree: &Repository) -> Result<()> {
    for folder in Nested::find(&tree.call, tree.top())?.repositories.iter().map(|path| path.under(tree.top())) {
        let Some(old) = Registration::named_by(&folder).if_damaged(None)?.filter(|old| !old.exists()) else { continue };
        let old = platform::to_bytes(&old);
        let below = old.find_iter("/modules/").filter_map(|start| RepoPath::new(&old[start + 1..]).ok());
        if let Some(git_dir) = below.map(|below| below.under(&tree.layout.git_dir)).find(|git_dir| git_dir.exists()) {
            tree.link_submodule(&git_dir, &folder)?;
        }
    }
    Ok(())
}
