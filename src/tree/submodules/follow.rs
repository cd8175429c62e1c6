//! Bringing submodules along when their pointers move, come or go.
//!
//! That follows a step which already counts, so a submodule that cannot follow fails nothing. It is noted as lagging,
//! and no commit takes its place for a change.

use std::{collections::BTreeMap, path::Path};

use super::{
    check_out::{IfLost, check_out_one, keep_detached_commits, lacks_files, wants_all},
    copies::{Copies, git_dir_of},
    lagging::{self, is_lagging},
    remove,
};
use crate::{
    call::log,
    error::Result,
    fault,
    fs::{RepoPath, RepoPathBuf, confined},
    git::{Change, Entry, Id, PathClass, Repository, Submodule, names::DOT_GIT},
    tree::{locked::Owner, nested, reset::state::WorkState, update::plan::untracked_in_the_way},
};

/// Follows a move of the working tree from one commit or tree to another.
pub fn follow(tree: &Repository, from: Option<Id>, to: Id, owner: Owner) {
    follow_except(tree, from, to, owner, &[]);
}

/// The commits say only which submodules move. Each goes where the index has it, also in the middle of a merge.
pub fn follow_except(tree: &Repository, from: Option<Id>, to: Id, owner: Owner, staying: &[RepoPathBuf]) {
    if !remove::has_had_any(tree) && !wants_all(tree) {
        return;
    }
    or_stay(tree, || {
        let mut moves = moves_between(tree, from, to)?;
        moves.retain(|(path, _)| !staying.contains(path));
        if moves.is_empty() { Ok(()) } else { Follower::of(tree, owner)?.follow_all(&moves) }
    });
}

/// Follows a reset to `state`. `before` are the pointers that the index had.
pub fn follow_reset(tree: &Repository, before: &BTreeMap<RepoPathBuf, Id>, state: &WorkState) {
    or_stay(tree, || {
        let pointers = remove::pointers_if_any(tree)?;
        if pointers.is_empty() && before.is_empty() {
            return Ok(());
        }
        let follower = Follower::of(tree, Owner::Item)?;
        for gone in before.keys().filter(|path| !pointers.contains_key(*path)) {
            or_stay(tree, || follower.remove(gone));
        }
        for (path, pointer) in &pointers {
            let moved_to = state.submodules.iter().find(|line| line.path == *path).and_then(|line| line.entry());
            or_stay(tree, || follower.reset(path, *pointer, moved_to.map(|entry| entry.id)));
        }
        Ok(())
    });
}

/// Gives the submodules that lag. In an item, those that can follow now do so, and are not among them.
pub fn catch_up(tree: &Repository, owner: Owner) -> Result<Vec<RepoPathBuf>> {
    let mut behind = Vec::new();
    for (path, pointer) in remove::pointers_if_any(tree)? {
        // A folder that git cannot use is for the caller's next step to report.
        let Ok(Some(inner)) = Repository::at(&path.under(tree.top()), &tree.call) else { continue };
        if !is_lagging(tree, &path, &inner, pointer)? {
            continue;
        }
        if owner == Owner::Item {
            or_stay(tree, || Follower::of(tree, owner)?.move_if_untouched(&path, &inner, None, pointer));
        }
        behind.extend((inner.head()?.commit != Some(pointer)).then_some(path));
    }
    Ok(behind)
}

/// Runs `work`, which makes `changes`, without the checkouts of the submodules that those replace with files.
pub fn making_room<T>(
    tree: &Repository,
    changes: &[Change],
    owner: Owner,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let replaced = remove::replaced_by_files(tree, changes, owner)?;
    let emptied = tree.call.shielding(|| replaced.iter().try_for_each(|path| remove::empty(tree, path, owner)));
    let outcome = emptied.and_then(|()| work());
    for path in &replaced {
        let bring_back = || match tree.pointers()?.get(path) {
            Some(pointer) => Follower::of(tree, owner)?.check_out(path, *pointer, false),
            None => Ok(()),
        };
        tree.call.shielding(|| or_stay(tree, bring_back));
    }
    outcome
}

fn or_stay(tree: &Repository, work: impl FnOnce() -> Result<()>) {
    if let Err(cause) = work() {
        log!(tree.call, "a submodule stays where it was, for {}", cause.code.as_str());
    }
}

/// The old folder of a renamed submodule stays if it has work, and one repository cannot serve two folders.
fn is_checked_out_elsewhere(tree: &Repository, git_dir: &Path, path: &RepoPath) -> Result<bool> {
    let Some(folder) = tree.folder_of_submodule(git_dir)? else { return Ok(false) };
    Ok(folder != path.under(tree.top()) && DOT_GIT.under(&folder).exists())
}

/// A submodule's path, and the pointer that it had, if any.
type Move = (RepoPathBuf, Option<Id>);

fn moves_between(tree: &Repository, from: Option<Id>, to: Id) -> Result<Vec<Move>> {
    let pointer = |entry: Option<Entry>| entry.and_then(Entry::pointer);
    let changes = tree.changes(from, to)?.into_iter().filter(|it| pointer(it.old).or(pointer(it.new)).is_some());
    Ok(changes.map(|change| (change.path, pointer(change.old))).collect())
}

/// A working tree, or a submodule of one, whose own submodules are to follow.
struct Follower<'a> {
    tree: &'a Repository,
    copies: Copies,
    owner: Owner,
    /// Whether a submodule that is new here is checked out.
    wants_all: bool,
}

impl<'a> Follower<'a> {
    fn of(tree: &'a Repository, owner: Owner) -> Result<Self> {
        Ok(Self { tree, copies: Copies::beside(tree)?, owner, wants_all: wants_all(tree) })
    }

    fn follow_all(&self, moves: &[Move]) -> Result<()> {
        let pointers = self.tree.pointers()?;
        // A submodule that was renamed must leave its old folder before it can have the new one.
        for (path, _) in moves.iter().filter(|(path, old)| old.is_some() && !pointers.contains_key(path)) {
            or_stay(self.tree, || self.remove(path));
        }
        for (path, old) in moves {
            if let Some(pointer) = pointers.get(path).filter(|pointer| Some(**pointer) != *old) {
                or_stay(self.tree, || self.follow_one(path, *old, *pointer));
            }
        }
        Ok(())
    }

    fn follow_one(&self, path: &RepoPath, old: Option<Id>, pointer: Id) -> Result<()> {
        if lacks_files(self.tree, path)? {
            return if old.is_none() { self.check_out(path, pointer, self.wants_all) } else { Ok(()) };
        }
        let Some(inner) = self.inner(path)? else { return Ok(()) };
        if inner.head()?.commit == Some(pointer) {
            // It may have got there before a kill, and its own submodules not.
            return self.follow_inside(path, &inner, old, pointer);
        }
        lagging::note_missed(&inner, old, pointer)?;
        self.move_if_untouched(path, &inner, old, pointer)
    }

    /// Whatever commit the submodule is at. `moved_to` is where it is to stand, if that is not at its pointer.
    fn reset(&self, path: &RepoPath, pointer: Id, moved_to: Option<Id>) -> Result<()> {
        if lacks_files(self.tree, path)? {
            self.check_out(path, pointer, self.wants_all || moved_to.is_some())?;
        }
        let Some(inner) = self.inner(path)? else { return Ok(()) };
        let now = inner.head()?.commit;
        if now == moved_to.or(Some(pointer)) {
            return Ok(());
        }
        // On its way it stops at the pointer, since it would otherwise seem to lag.
        if now != Some(pointer) {
            lagging::note_missed(&inner, now, pointer)?;
            self.move_to(path, &inner, pointer)?;
        }
        moved_to.map_or(Ok(()), |commit| self.move_to(path, &inner, commit))
    }

    fn inner(&self, path: &RepoPath) -> Result<Option<Repository>> {
        let is_folder = confined::inspect(self.tree.top(), path)?.is_some_and(|found| found.is_dir());
        if is_folder { Repository::at(&path.under(self.tree.top()), &self.tree.call) } else { Ok(None) }
    }

    /// Without `even_if_new`, only a submodule that has been checked out here before.
    fn check_out(&self, path: &RepoPath, pointer: Id, even_if_new: bool) -> Result<()> {
        let tree = self.tree;
        if !even_if_new && !remove::has_had_any(tree) {
            return Ok(());
        }
        let Some(submodule) = tree.named_submodules()?.into_iter().find(|it| *it.path == *path) else { return Ok(()) };
        let git_dir = git_dir_of(&submodule).under(&tree.layout.git_dir);
        let is_wanted = even_if_new || git_dir.exists();
        if is_wanted && !is_checked_out_elsewhere(tree, &git_dir, path)? {
            check_out_one(&self.copies, tree, &submodule, pointer, IfLost::Reject)?;
        }
        Ok(())
    }

    fn remove(&self, path: &RepoPath) -> Result<()> {
        // The index may have a conflict there, or files.
        if self.inner(path)?.is_none() || self.tree.classify(&[path.to_owned()])? == [PathClass::Tracked] {
            return Ok(());
        }
        remove::empty(self.tree, path, self.owner)?;
        confined::delete(self.tree.top(), path)
    }

    /// A submodule that someone has moved to a commit of their own choice stays, and so does the user's with an edit.
    fn move_if_untouched(&self, path: &RepoPath, inner: &Repository, old: Option<Id>, pointer: Id) -> Result<()> {
        let Some(now) = inner.head()?.commit else { return Ok(()) };
        let is_untouched =
            old == Some(now) || lagging::earlier_pointers(self.tree, path, inner, pointer)?.contains(&now);
        if is_untouched && (self.owner == Owner::Item || inner.is_clean()?) {
            self.move_to(path, inner, pointer)?;
        }
        Ok(())
    }

    /// Its uncommitted work comes along. If that is in the way, nothing changes.
    fn move_to(&self, path: &RepoPath, inner: &Repository, commit: Id) -> Result<()> {
        if inner.unfinished()?.is_some() {
            return Ok(());
        }
        let copies = self.copies_of(path, inner)?;
        copies.fetch(inner, commit, self.owner)?;
        copies.share_lfs_objects(inner)?;
        let inner = &inner.reopened(&inner.call);
        let from = inner.head()?.commit;
        let changes = inner.changes(from, commit)?;
        making_room(inner, &changes, self.owner, || {
            // Git would write over an ignored file.
            if untracked_in_the_way(inner, &changes)?.is_empty() {
                keep_detached_commits(inner, commit)?;
                inner.call.shielding(|| inner.detach_at(commit))?;
            }
            Ok(())
        })?;
        if inner.head()?.commit != Some(commit) {
            return Ok(());
        }
        fault::point("submodule-followed");
        lagging::forget_missed(inner)?;
        self.follow_inside(path, inner, from, commit)
    }

    fn follow_inside(&self, path: &RepoPath, inner: &Repository, from: Option<Id>, to: Id) -> Result<()> {
        let moves = moves_between(inner, from, to)?;
        if moves.is_empty() {
            return Ok(());
        }
        Follower { tree: inner, copies: self.copies_of(path, inner)?, ..*self }.follow_all(&moves)
    }

    /// A submodule's name is read from where its repository lies, since `.gitmodules` may be in conflict.
    fn copies_of(&self, path: &RepoPath, inner: &Repository) -> Result<Copies> {
        let name = RepoPath::within(&nested::MODULES.under(&self.tree.layout.git_dir), &inner.layout.git_dir);
        self.copies.of(&Submodule { name: name.unwrap_or_else(|| path.to_owned()), path: path.to_owned() })
    }
}
