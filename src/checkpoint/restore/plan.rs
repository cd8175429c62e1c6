//! Deciding what a restore writes, deletes and leaves alone. Nothing here changes a file.
//!
//! A change only ever replaces what the survey holds, and the survey becomes the undo.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use crate::{
    call::{Call, log},
    checkpoint::capture::{
        database,
        inventory::{Inventory, Version},
        selection::Selection,
        spellings::Spellings,
        tree,
    },
    error::{Result, error},
    fs::{
        RepoPath, RepoPathBuf,
        apply::{self, Needs},
        confined,
    },
    git::ignore,
};

pub type Change = apply::Change<Version>;

#[derive(Default)]
pub struct Plan {
    /// Deletions that other changes wait for, and a database's old side files, which its new file must never meet.
    pub first: Vec<Change>,
    pub main: Vec<Change>,
    /// A database's new side files, and the ignore rules, so that a run after a kill decides as this run did.
    pub last: Vec<Change>,
    /// The folders that get their spelling back, each with its present name.
    pub respelled: BTreeMap<RepoPathBuf, RepoPathBuf>,
    /// The folders that are missing, whether or not a file goes into them.
    pub new_folders: BTreeSet<RepoPathBuf>,
    /// The permissions to give to folders.
    pub folder_modes: BTreeMap<RepoPathBuf, u32>,
    /// What may stay unlike the checkpoint.
    pub skipped: BTreeSet<RepoPathBuf>,
}

impl Plan {
    pub fn changes(&self) -> impl Iterator<Item = &Change> + Clone {
        self.first.iter().chain(&self.main).chain(&self.last)
    }

    pub fn is_empty(&self) -> bool {
        self.changes().next().is_none()
            && self.respelled.is_empty()
            && self.new_folders.is_empty()
            && self.folder_modes.is_empty()
    }
}

pub struct Planner<'a> {
    pub call: &'a Call,
    pub workspace: &'a Path,
    pub then: &'a Inventory,
    pub now: &'a Inventory,
    pub spellings: &'a Spellings<'a>,
    /// The outermost paths that are ignored now.
    pub ignored: &'a [RepoPathBuf],
}

impl<'a> Planner<'a> {
    pub fn plan(&self, asked: &Selection) -> Result<Plan> {
        let Self { then, now, .. } = *self;
        let mut databases = self.databases();
        databases.extend(self.open_databases(asked)?);
        let database_of = |path: &'a RepoPath| {
            [database::owner_of(path), Some(path)].into_iter().flatten().find(|owner| databases.contains(owner))
        };
        let mut selection = self.spellings.widen(asked);
        let wanted = databases.iter().filter(|path| database::members(path).any(|member| selection.holds(&member)));
        let members: Vec<_> = wanted.flat_map(|path| database::members(path)).collect();
        selection.0.extend(members);

        let mut surplus = self.surplus(&databases);
        let mut left_alone = BTreeSet::new();
        for path in &databases {
            if !self.can_rewind(path, &surplus)? {
                left_alone.insert(path);
            }
        }
        let is_stuck = |path: &'a RepoPath| database_of(path).is_some_and(|owner| left_alone.contains(&owner));
        let outdated = then.files.iter().filter(|(path, to)| now.files.get(*path).is_none_or(|it| it.differs_from(to)));
        let differing = outdated.map(|(path, _)| &**path).filter(|path| !self.is_skipped_now(path));
        let selected = differing.chain(surplus.iter().copied()).filter(|path| selection.holds(path));
        let (stuck, mut paths): (BTreeSet<_>, BTreeSet<_>) = selected.partition(|path| is_stuck(path));
        surplus.retain(|path| !is_stuck(path));

        let written = paths.iter().copied().filter(|path| then.files.contains_key(*path));
        let mut needed: BTreeSet<_> = written.flat_map(RepoPath::parents_and_self).collect();
        self.spellings.require_distinct(&needed)?;
        let mut obstacles = self.obstacles(&paths, &surplus)?;
        paths.extend(&obstacles);
        let new_folders = self.new_folders(&selection, &paths)?;
        needed.extend(new_folders.iter().flat_map(|folder| folder.parents_and_self()));
        obstacles.extend(new_folders.iter().filter(|folder| paths.contains(*folder)));
        let mut respelled = self.spellings.respelled_folders();
        respelled.retain(|folder, _| selection.holds(folder) || needed.contains(&**folder));
        let mut plan = Plan { respelled, folder_modes: self.folder_modes(&selection, &needed), ..Plan::default() };
        plan.new_folders.extend(new_folders.into_iter().map(RepoPath::to_owned));
        plan.skipped.extend(stuck.into_iter().map(RepoPath::to_owned));
        plan.skipped.extend(self.unknown(&selection, asked).into_iter().filter(|path| !paths.contains(&**path)));
        for path in paths {
            let (from, to) = (now.files.get(path).copied(), then.files.get(path).copied());
            let change = |from, to| Change { path: path.to_owned(), from, to };
            if obstacles.contains(path) || database_of(path).is_some_and(|owner| owner != path) {
                plan.first.extend(from.map(|_| change(from, None)));
                plan.last.extend(to.map(|_| change(None, to)));
            } else if path.name().as_bytes() == ignore::FILE_NAME.as_bytes() {
                plan.last.push(change(from, to));
            } else {
                plan.main.push(change(from, to));
            }
        }
        Ok(plan)
    }

    /// The databases that had side files then, or have side files now.
    fn databases(&self) -> BTreeSet<&'a RepoPath> {
        let Self { then, now, .. } = *self;
        let listed = [then, now].into_iter().flat_map(|it| it.manifest.databases.iter().flatten()).map(|it| &*it.0);
        let unlisted = then.files.keys().filter(|_| then.manifest.is_first_version());
        let by_name = unlisted.filter_map(|path| database::owner_of(path)).filter(|it| then.files.contains_key(*it));
        listed.chain(by_name).collect()
    }

    /// The databases that would be replaced or deleted while they are in use, which without a log leaves no side file.
    fn open_databases(&self, asked: &Selection) -> Result<Vec<&'a RepoPath>> {
        let mut open = Vec::new();
        for (path, now) in &self.now.files {
            let differs = self.then.files.get(path).is_none_or(|then| now.differs_from(then));
            if differs && asked.holds(path) && database::is_open_database(&path.under(self.workspace))? {
                open.push(&**path);
            }
        }
        Ok(open)
    }

    /// The files that are known not to have been there.
    fn surplus(&self, databases: &BTreeSet<&RepoPath>) -> BTreeSet<&'a RepoPath> {
        let then = self.then;
        let mut rules = then.manifest.ignore.matcher();
        let was_absent = |path: &&RepoPath| match database::owner_of(path).filter(|owner| databases.contains(owner)) {
            // Its side files would have been captured with the database, ignored or not.
            Some(owner) if !then.manifest.is_first_version() => {
                !then.manifest.skips(path) && (then.files.contains_key(owner) || then.lacks(&mut rules, owner))
            }
            _ => match self.spellings.earlier(path) {
                Some(earlier) => then.files.contains_key(&earlier) || then.lacks(&mut rules, &earlier),
                None => then.lacks(&mut rules, path),
            },
        };
        let new = self.now.files.keys().map(|path| &**path).filter(|path| !then.files.contains_key(*path));
        new.filter(was_absent).collect()
    }

    fn can_rewind(&self, database: &RepoPath, surplus: &BTreeSet<&RepoPath>) -> Result<bool> {
        let is_known = |member: RepoPathBuf| {
            let is_new = self.now.files.contains_key(&member) && !self.then.files.contains_key(&member);
            !self.then.manifest.skips(&member)
                && !self.is_skipped_now(&member)
                && (!is_new || surplus.contains(&*member))
        };
        let is_in_use = self.now.files.contains_key(database) && database::is_in_use(&database.under(self.workspace))?;
        if is_in_use {
            log!(self.call, "leaving {database} alone: a program has it open");
        }
        Ok(!is_in_use && database::members(database).all(is_known))
    }

    /// A skipped file that stands where a folder belongs does not excuse what that folder held: it is in the way.
    fn is_skipped_now(&self, path: &RepoPath) -> bool {
        let skipped = &self.now.manifest.skipped;
        skipped.contains(path) || path.parents().any(|above| skipped.contains(above) && self.is_folder(above))
    }

    fn is_folder(&self, path: &RepoPath) -> bool {
        fs::symlink_metadata(path.under(self.workspace)).is_ok_and(|found| found.is_dir())
    }

    /// The surplus files that stand in the way of the new files among `paths`. Any other obstacle is an error.
    fn obstacles(
        &self,
        paths: &BTreeSet<&RepoPath>,
        surplus: &BTreeSet<&'a RepoPath>,
    ) -> Result<BTreeSet<&'a RepoPath>> {
        let new = paths.iter().filter(|path| !self.now.files.contains_key(**path)).map(|path| (*path, Needs::File));
        let mut found = apply::in_the_way(self.call, self.workspace, new, surplus.iter().copied())?;
        found.staying.retain(|path| path.name().as_bytes() != tree::STAGING_NAME.as_bytes());
        if found.staying.is_empty() {
            return Ok(found.leaving);
        }
        let refusal = error!(WouldOverwrite, "Ignored or skipped files are in the way").with_paths(&found.staying);
        Err(refusal.advising("Move them, or narrow `paths`"))
    }

    /// The selected folders that are missing, and in whose way nothing stays. `changed` has the files that leave.
    fn new_folders(&self, selection: &Selection, changed: &BTreeSet<&RepoPath>) -> Result<BTreeSet<&'a RepoPath>> {
        let Self { then, now, .. } = *self;
        let mut new = BTreeSet::new();
        let mut blocked = BTreeSet::new();
        // A folder comes after the folders above it.
        for folder in then.folders.keys().map(|folder| &**folder).filter(|it| !now.folders.contains_key(*it)) {
            let is_free = !blocked.contains(folder.parent())
                && !now.manifest.skips(folder)
                && (changed.contains(folder) || confined::inspect(self.workspace, folder)?.is_none());
            if !is_free {
                blocked.insert(folder);
            } else if selection.holds(folder) {
                new.extend(folder.parents_and_self().filter(|part| !now.folders.contains_key(*part)));
            }
        }
        Ok(new)
    }

    /// The modes of the folders that have other permissions by now, and of the `needed` folders that will be made.
    fn folder_modes(&self, selection: &Selection, needed: &BTreeSet<&RepoPath>) -> BTreeMap<RepoPathBuf, u32> {
        let is_set = |(folder, mode): &(&RepoPathBuf, u32)| match self.now.folders.get(*folder) {
            Some(current) => *current != Some(*mode) && selection.holds(folder),
            None => needed.contains(&***folder),
        };
        let known = self.then.folders.iter().filter_map(|(folder, mode)| Some((folder, (*mode)?)));
        known.filter(is_set).map(|(folder, mode)| (folder.clone(), mode)).collect()
    }

    /// The selected paths that one side does not hold, so that nothing can be said of them. What was ignored then is
    /// among them only if the caller named it.
    fn unknown(&self, selection: &Selection, asked: &Selection) -> Vec<RepoPathBuf> {
        let then = self.then;
        let mut rules = then.manifest.ignore.matcher();
        // What is gone may have been a folder.
        let is_file = |path: &RepoPath| fs::symlink_metadata(path.under(self.workspace)).is_ok_and(|it| !it.is_dir());
        let is_known = |path: &RepoPath| then.speaks_for(path, false) || then.speaks_for(path, true);
        let mut was_ignored = |path: &RepoPath| !is_known(path) && rules.ignores(path, !is_file(path));
        let is_reserved = |path: &RepoPath| path.parents_and_self().any(|part| tree::is_reserved(part.name()));

        let unseen_now = self.now.manifest.skipped.iter().map(|path| &path.0).chain(self.ignored);
        let unseen = unseen_now.filter(|path| !was_ignored(path)).chain(then.manifest.skipped.iter().map(|it| &it.0));
        let mut paths: Vec<_> = unseen.flat_map(|path| selection.narrow(path)).map(RepoPath::to_owned).collect();
        paths.extend(asked.0.iter().filter(|path| !path.is_top() && (is_reserved(path) || was_ignored(path))).cloned());
        paths
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        checkpoint::{
            capture::{encoding::Encoded, store::Store, tree::Content},
            conversation::folder::Folder,
        },
        fs::{
            confined::Kind,
            testing::{folder_with, path},
        },
        git::Id,
    };

    /// With the database `db`, whose side files the rules ignore. All files hold `content`.
    fn inventory(names: &[&str], content: u8) -> Inventory {
        let mut inventory = Inventory::default();
        let version = Version { content: Content { kind: Kind::File, id: Id::Sha1([content; 20]) }, mode: None };
        inventory.files.extend(names.iter().map(|name| (path(name).to_owned(), version)));
        inventory.manifest.databases = Some([Encoded(path("db").to_owned())].into());
        inventory.manifest.ignore.outer.texts.push(Encoded(b"db-*".to_vec()));
        inventory
    }

    /// The changes in their order, then the skipped paths.
    fn planned(then: &Inventory, now: &Inventory, asked: &str) -> Vec<String> {
        let workspace = folder_with(&[]);
        let call = Call::default();
        let store = Store::lock(&Folder::new(&call, workspace.path().to_owned()), &call).unwrap();
        let spellings = &Spellings::new(&store, then, now);
        let planner = Planner { call: &call, workspace: workspace.path(), then, now, spellings, ignored: &[] };
        let plan = planner.plan(&Selection([path(asked).to_owned()].into())).unwrap();
        let changes =
            plan.changes().map(|it| format!("{} {}", if it.to.is_some() { "write" } else { "delete" }, it.path));
        changes.chain(plan.skipped.iter().map(|path| format!("skip {path}"))).collect()
    }

    #[test]
    fn a_database_never_lies_beside_the_log_of_another_time() {
        let (then, now) = (inventory(&["a", "db", "db-wal"], 1), inventory(&["a", "db", "db-shm", "db-wal"], 2));
        assert_eq!(planned(&then, &now, "db"), ["delete db-shm", "delete db-wal", "write db", "write db-wal"]);
    }

    #[test]
    fn a_database_stays_whole_when_a_side_file_is_skipped_or_unknown() {
        let (mut then, now) = (inventory(&["a", "db"], 1), inventory(&["a", "db", "db-wal"], 2));
        then.manifest.skipped.insert(Encoded(path("db-journal").to_owned()));
        assert_eq!(planned(&then, &now, ""), ["write a", "skip db", "skip db-journal", "skip db-wal"]);
        then.manifest.skipped.clear();
        then.manifest.databases = None;
        assert_eq!(planned(&then, &now, ""), ["write a", "skip db"]);
    }
}
