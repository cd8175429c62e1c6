//! The update that brings a worktree from what it holds to another state.

use std::collections::{BTreeSet, HashSet};

use super::{
    ignored_again::ignored_again,
    state::{Line, Listing, WorkState, listing_of},
    survey::Survey,
};
use crate::{
    error::{Error, Result, error},
    fs::{RepoPathBuf, apply, confined, spelling},
    git::{Conflict, EntryUpdate, IndexEdit, Repository, Stage},
    tree::update::plan::{FileChange, FileSource, Update, needs, stamps_of},
};

pub struct Plan<'a> {
    pub now: &'a Survey,
    pub target: &'a WorkState,
    /// The index and the files, as they are to be.
    pub index: Listing,
    pub disk: Listing,
    /// The paths at which the commits differ, or that either state speaks of.
    pub touched: BTreeSet<RepoPathBuf>,
    /// Files that must go, although the status does not show them.
    pub ignored: BTreeSet<RepoPathBuf>,
    /// What the status shows, but stays, since the target ignores it.
    pub spared: BTreeSet<RepoPathBuf>,
    /// The nested repositories that must go.
    pub repositories: Vec<RepoPathBuf>,
    pub update: Update,
}

impl<'a> Plan<'a> {
    pub fn new(tree: &Repository, now: &'a Survey, target: &'a WorkState) -> Result<Self> {
        let committed = listing_of(tree, target.head)?;
        let (index, disk) = target.listings(&committed)?;
        let other = (now.state.head != target.head).then(|| listing_of(tree, now.state.head)).transpose()?;
        let before = other.as_ref().unwrap_or(&committed);
        let differing = before.keys().chain(committed.keys()).filter(|path| before.get(*path) != committed.get(*path));
        let named = now.state.paths().chain(&now.repositories).chain(target.paths());
        let touched = differing.chain(named).cloned().collect();
        let spared = ignored_again(tree, now, target, (&index, &disk), &touched)?;
        let repositories = now.repositories.iter().filter(|path| !spared.contains(*path)).cloned().collect();

        let mut plan = Self {
            now,
            target,
            index,
            disk,
            touched,
            ignored: BTreeSet::new(),
            spared,
            repositories,
            update: Update::default(),
        };
        plan.ignored = plan.ignored_in_the_way(tree, before)?;
        plan.update.files = plan.file_changes(tree);
        plan.update.stamps = stamps_of(tree, plan.update.files.iter().map(|file| &*file.path))?;
        plan.update.index = plan.index_edit();
        plan.require_as_surveyed(tree, before)?;
        Ok(plan)
    }

    /// Whether an uncommitted file is already what it is to be.
    pub fn stays(&self, path: &RepoPathBuf) -> bool {
        let look = |state: &WorkState| (state.file(path).and_then(Line::entry), state.is_private(path));
        look(self.target).0.is_some() && look(&self.now.state) == look(self.target)
    }

    fn ignored_in_the_way(&self, tree: &Repository, before: &Listing) -> Result<BTreeSet<RepoPathBuf>> {
        let is_known = |path: &RepoPathBuf| before.contains_key(path) || self.now.status.get(path).is_some();
        let arriving = self.touched.iter().filter_map(|path| Some((&**path, needs(*self.disk.get(path)?))));
        let leaving = self.touched.iter().filter(|path| is_known(path)).map(|path| &**path);
        let mut ignored = apply::in_the_way(&tree.call, tree.top(), arriving, leaving)?.staying;
        for path in self.touched.iter().filter(|path| !is_known(path)) {
            ignored.extend(confined::inspect(tree.top(), path)?.filter(|it| !it.is_dir()).map(|_| path.clone()));
        }
        ignored.retain(|path| !self.stays(path) && !self.now.repositories.iter().any(|it| path.is_within(it)));
        Ok(ignored)
    }

    fn file_changes(&self, tree: &Repository) -> Vec<FileChange> {
        let (staying, mut going): (Vec<_>, Vec<_>) =
            self.touched.union(&self.ignored).filter(|it| !self.spared.contains(*it)).partition(|it| self.stays(it));
        // Where the disk ignores case, a file that is to stay may go under another spelling.
        if tree.layout.folds_names() {
            let spellings: HashSet<_> = going.iter().map(|path| spelling::fold(path)).collect();
            going.extend(staying.into_iter().filter(|path| spellings.contains(&spelling::fold(path))));
        }
        let change = |path: &RepoPathBuf| {
            let source = match self.target.file(path) {
                Some(_) => FileSource::Verbatim { is_private: self.target.is_private(path) },
                None => FileSource::Checkout,
            };
            FileChange { path: path.clone(), to: self.disk.get(path).copied(), source }
        };
        going.into_iter().map(change).collect()
    }

    fn index_edit(&self) -> IndexEdit {
        let entry =
            |path: &RepoPathBuf| EntryUpdate { path: path.clone(), entry: self.index.get(path).copied(), stamp: None };
        let by_conflict = self.target.conflicts.chunk_by(|a, b| a.path == b.path && a.is_resolved == b.is_resolved);
        let conflicts = by_conflict.map(|sides| Conflict {
            path: sides[0].path.clone(),
            stages: sides.iter().map(|side| Stage { number: side.stage, entry: side.entry.0 }).collect(),
            is_resolved: sides[0].is_resolved,
        });
        IndexEdit {
            entries: self.touched.iter().map(entry).collect(),
            conflicts: conflicts.collect(),
            ends_conflicts: !self.now.state.conflicts.is_empty(),
            intended: self.target.intent_to_add.clone(),
            ..IndexEdit::default()
        }
    }

    /// An edit that came between the survey and the stamps would not be kept.
    fn require_as_surveyed(&self, tree: &Repository, before: &Listing) -> Result<()> {
        let mut clean = Vec::new();
        let mut changed = BTreeSet::new();
        for (path, stamp) in &self.update.stamps {
            match (self.now.stamps.get(path), before.get(path)) {
                (Some(surveyed), _) => changed.extend((surveyed != stamp).then(|| path.clone())),
                (None, Some(entry)) if entry.is_blob() && self.now.state.file(path).is_none() => {
                    clean.push((&**path, *entry))
                }
                _ => changed.extend((!self.ignored.contains(path) && !self.stays(path)).then(|| path.clone())),
            }
        }
        if !clean.is_empty() {
            changed.extend(tree.files_unlike(&clean)?);
        }
        if changed.is_empty() { Ok(()) } else { Err(busy(tree).with_paths(changed)) }
    }
}

pub fn busy(tree: &Repository) -> Error {
    error!(FileChanged, "A program is changing {}, so it was not restored", tree.top().display())
}
