//! Undoing what the agent's `git add -A` does to a submodule that lags: it stages the old pointer again.

use super::{
    lagging::{earlier_pointers, is_lagging},
    remove::pointers_if_any,
};
use crate::{
    error::Result,
    fs::RepoPath,
    git::{Change, Entry, Id, IndexEdit, IndexLock, Mode, Repository, WriteVerbs},
    tree::locked::LockedTree,
};

/// Puts back the pointer of each submodule that is staged at an earlier one, and has never reached its own.
pub fn unstage_lagging(tree: &LockedTree) -> Result<()> {
    let mut changes = Vec::new();
    for (path, staged) in pointers_if_any(tree)? {
        let Ok(Some(inner)) = Repository::at(&path.under(tree.top()), &tree.call) else { continue };
        let Some(pointer) = due_pointer(tree, &path)?.filter(|pointer| *pointer != staged) else { continue };
        if inner.head()?.commit == Some(staged)
            && is_lagging(tree, &path, &inner, pointer)?
            && earlier_pointers(tree, &path, &inner, pointer)?.contains(&staged)
        {
            changes.push(Change { path, old: None, new: Some(Entry { mode: Mode::Submodule, id: pointer }) });
        }
    }
    if changes.is_empty() {
        return Ok(());
    }
    tree.edit_index(&IndexEdit::of(&changes), &IndexLock::acquire(&tree.call, &tree.layout)?)
}

/// HEAD's pointer, or the one that an unfinished merge has brought without a conflict.
fn due_pointer(tree: &Repository, path: &RepoPath) -> Result<Option<Id>> {
    let pointer_in = |commit: Id| Result::Ok(tree.entry_at(commit, path)?.and_then(Entry::pointer));
    let Some(head) = tree.head()?.commit else { return Ok(None) };
    let ours = pointer_in(head)?;
    let Some(tip) = tree.merge_head()? else { return Ok(ours) };
    let base = tree.merge_bases(head, tip)?.first().map(|base| pointer_in(*base)).transpose()?.flatten();
    if base == ours { pointer_in(tip) } else { Ok(ours) }
}
