//! Working out an update, and what becomes of the edits in its way. Nothing here changes a file.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::PathBuf,
};

use crate::{
    error::{Error, Result, error, fail},
    fs::{
        RepoPath, RepoPathBuf,
        apply::{self, Needs},
        confined,
        stamp::Stamp,
    },
    git::{Change, Entry, Id, IndexEdit, Look, OnDisk, PathClass, Prediction, Repository, Status, names},
};

/// What becomes of an edit, or of an untracked file, where an update has to write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnEdit {
    Refuse,
    /// The edit is merged with the update's change, and is then no longer staged. If they conflict, it refuses.
    Carry,
    /// The edit goes to the discarded work.
    Keep,
}

/// The files that an update may replace, as they were when it was planned.
pub type Stamps = HashMap<RepoPathBuf, Stamp>;

#[derive(Default)]
pub struct Update {
    pub files: Vec<FileChange>,
    pub stamps: Stamps,
    /// The files that must be kept as discarded work first.
    pub displaced: Vec<RepoPathBuf>,
    pub index: IndexEdit,
    /// The index already is as `index` would make it.
    pub keeps_index: bool,
    pub carried: Option<Carried>,
    /// The files that hold a carried edit.
    pub edited: HashSet<RepoPathBuf>,
}

pub struct FileChange {
    pub path: RepoPathBuf,
    /// `None` deletes the file.
    pub to: Option<Entry>,
    pub source: FileSource,
}

pub enum FileSource {
    /// The blob, with its line endings and through its filter.
    Checkout,
    /// The blob, byte for byte.
    Verbatim {
        is_private: bool,
    },
    Backup(PathBuf),
}

/// The trees that have the edits: on top of where the update starts, and on top of where it ends.
#[derive(Clone, Copy)]
pub struct Carried {
    pub before: Id,
    pub after: Id,
}

/// How the disk differs from the old side of some changes.
pub struct Edits {
    /// These are taken first, so that a later edit is noticed when the file is replaced.
    pub stamps: Stamps,
    pub modified: BTreeSet<RepoPathBuf>,
    /// A deleted file is in nobody's way, but a deletion is carried along like any edit.
    pub deleted: BTreeSet<RepoPathBuf>,
}

impl Edits {
    /// For changes that start at HEAD. What is staged counts as modified.
    pub fn by_status(tree: &Repository, changes: &[Change]) -> Result<(Self, Status)> {
        let paths: Vec<_> = files(changes, |change| change.old).into_iter().map(|(path, _)| path.to_owned()).collect();
        let stamps = stamps_of(tree, paths.iter().map(|path| &**path))?;
        let status = tree.status(Look::IndexAnd(&paths))?;
        let on_disk =
            |how| paths.iter().filter(|path| status.get(path).is_some_and(|it| it.disk == how)).cloned().collect();
        let mut edits = Self { stamps, modified: on_disk(OnDisk::Modified), deleted: on_disk(OnDisk::Deleted) };
        edits.modified.extend(overlapping(changes, &status.staged()));
        Ok((edits, status))
    }

    /// For any other changes.
    pub fn by_content(tree: &Repository, changes: &[Change]) -> Result<Self> {
        let mut expected = files(changes, |change| change.old);
        let stamps = stamps_of(tree, expected.iter().map(|(path, _)| *path))?;
        expected.retain(|(path, _)| stamps.contains_key(*path));
        let modified = tree.files_unlike(&expected)?.into_iter().collect();
        Ok(Self { stamps, modified, deleted: BTreeSet::new() })
    }
}

impl Update {
    /// `changes` are all or some of those from the commit or tree `from` to `to`. The caller adds the index's part.
    pub fn plan(
        tree: &Repository,
        (from, to): (Option<Id>, Id),
        changes: &[Change],
        edits: Edits,
        on_edit: OnEdit,
    ) -> Result<Self> {
        let mut in_the_way = untracked_in_the_way(tree, changes)?;
        in_the_way.extend(edits.modified);
        if let (OnEdit::Carry, Some(from)) = (on_edit, from)
            && !(in_the_way.is_empty() && edits.deleted.is_empty())
        {
            in_the_way.extend(edits.deleted);
            return Self::carrying(tree, (from, to), changes, in_the_way);
        }
        let mut update = Self { stamps: edits.stamps, ..Self::default() };
        let changed = changes.iter().filter(|change| change.old != change.new || in_the_way.contains(&change.path));
        update.files = changed.map(|change| FileChange::checkout(change.path.clone(), change.new)).collect();
        if on_edit == OnEdit::Keep {
            update.displace(tree, in_the_way)?;
        } else if !in_the_way.is_empty() {
            let refusal =
                error!(WouldOverwrite, "The merge would overwrite uncommitted work in {}", tree.top().display());
            return Err(advising(refusal, in_the_way));
        }
        Ok(update)
    }

    fn displace(&mut self, tree: &Repository, paths: BTreeSet<RepoPathBuf>) -> Result<()> {
        let changed: HashSet<_> = self.files.iter().map(|file| file.path.clone()).collect();
        self.stamps.extend(stamps_of(tree, paths.iter().map(|path| &**path))?);
        let others = paths.iter().filter(|path| !changed.contains(*path));
        self.files.extend(others.map(|path| FileChange::checkout(path.clone(), None)));
        self.displaced = paths.into_iter().collect();
        Ok(())
    }

    fn carrying(
        tree: &Repository,
        (from, to): (Id, Id),
        changes: &[Change],
        edited: BTreeSet<RepoPathBuf>,
    ) -> Result<Self> {
        let changed: HashSet<_> = changes.iter().map(|change| &change.path).collect();
        let edited = Vec::from_iter(edited);
        // An ignored file must not get into the object store.
        let classes = edited.iter().zip(tree.classify(&edited)?);
        let stuck = classes.filter(|(path, class)| *class == PathClass::Ignored || !changed.contains(path));
        require_carried(tree, stuck.map(|(path, _)| path.clone()).collect())?;

        let before = tree.tree_with_files(from, &edited)?;
        let after = match tree.merge_trees(from, before, to)? {
            Prediction::Clean { tree } => tree,
            Prediction::Conflicts(paths) => return Err(clash(tree, paths)),
        };
        // An edit follows its file to a new name, which must be one that this update writes.
        let moved = tree.changes(Some(to), after)?.into_iter().map(|change| change.path);
        require_carried(tree, moved.filter(|path| !changed.contains(path)).collect())?;
        let mut carried = tree.changes(Some(before), after)?;
        carried.retain(|change| changed.contains(&change.path));

        let edits = Edits::by_content(tree, &carried)?;
        if let Some(saved_since) = edits.modified.first() {
            return Err(apply::changed(saved_since));
        }
        let update = Self::plan(tree, (Some(before), after), &carried, edits, OnEdit::Refuse)?;
        Ok(Self { carried: Some(Carried { before, after }), edited: edited.into_iter().collect(), ..update })
    }
}

impl FileChange {
    pub fn checkout(path: RepoPathBuf, to: Option<Entry>) -> Self {
        Self { path, to, source: FileSource::Checkout }
    }

    /// Whether it puts a file or a link on disk.
    pub fn is_written(&self) -> bool {
        self.to.is_some_and(|entry| entry.is_blob())
    }
}

/// One side of each change, where that is a file or a link.
pub fn files(changes: &[Change], side: impl Fn(&Change) -> Option<Entry>) -> Vec<(&RepoPath, Entry)> {
    changes.iter().filter_map(|change| Some((&*change.path, side(change).filter(Entry::is_blob)?))).collect()
}

/// Of those paths at which a file or a link is.
pub fn stamps_of<'a>(tree: &Repository, paths: impl Iterator<Item = &'a RepoPath>) -> Result<Stamps> {
    let mut stamps = Stamps::new();
    for path in paths {
        tree.call.check()?;
        let file = confined::inspect(tree.top(), path)?.filter(|found| !found.is_dir());
        stamps.extend(file.map(|file| (path.to_owned(), Stamp::of(&file))));
    }
    Ok(stamps)
}

pub fn needs(entry: Entry) -> Needs {
    if entry.is_blob() { Needs::File } else { Needs::Folder }
}

/// Ignored files count too. Rejects changes that no working tree could safely hold.
pub fn untracked_in_the_way(tree: &Repository, changes: &[Change]) -> Result<BTreeSet<RepoPathBuf>> {
    for Change { path, old, new } in changes {
        new.or(*old).map_or(Ok(()), |entry| names::require_safe_path(path, entry.mode))?;
    }
    let arriving: HashMap<_, _> =
        changes.iter().filter_map(|change| Some((&*change.path, needs(change.new?)))).collect();
    if let Some(both) = arriving.keys().flat_map(|path| path.parents()).find(|folder| arriving.contains_key(folder)) {
        fail!(UnsafePath, "The branch has {both} both as a file and as a folder");
    }
    let leaving = files(changes, |change| change.old).into_iter().map(|(path, _)| path);
    Ok(apply::in_the_way(&tree.call, tree.top(), arriving, leaving)?.staying)
}

/// Staged paths that the changes have too, or that would be a file on one side and a folder on the other.
fn overlapping(changes: &[Change], staged: &[Change]) -> Vec<RepoPathBuf> {
    if staged.is_empty() {
        return Vec::new();
    }
    let changed: HashSet<_> = changes.iter().map(|change| &*change.path).collect();
    let folders: HashSet<_> = changed.iter().flat_map(|path| path.parents()).collect();
    let overlaps =
        |path: &RepoPath| folders.contains(path) || path.parents_and_self().any(|part| changed.contains(part));
    staged.iter().map(|change| change.path.clone()).filter(|path| overlaps(path)).collect()
}

/// Rejects unless there is no such path.
pub fn require_carried(tree: &Repository, left_behind: Vec<RepoPathBuf>) -> Result<()> {
    if left_behind.is_empty() { Ok(()) } else { Err(clash(tree, left_behind)) }
}

fn clash(tree: &Repository, paths: Vec<RepoPathBuf>) -> Error {
    let top = tree.top().display();
    advising(error!(WouldOverwrite, "Uncommitted work in {top} conflicts with changes of the base branch"), paths)
}

fn advising(refusal: Error, paths: impl IntoIterator<Item = RepoPathBuf>) -> Error {
    refusal.with_paths(paths).advising("Commit it or move it away first")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::path;

    #[test]
    fn a_staged_file_overlaps_its_own_path_and_a_folder_of_its_name() {
        let changes = |names: &[&str]| -> Vec<_> {
            names.iter().map(|name| Change { path: path(name).to_owned(), old: None, new: None }).collect()
        };
        let found = overlapping(&changes(&["a", "b/c", "d"]), &changes(&["a", "b", "b/other", "d/e", "dd"]));
        assert_eq!(found.iter().map(ToString::to_string).collect::<Vec<_>>(), ["a", "b", "d/e"]);
    }
}
