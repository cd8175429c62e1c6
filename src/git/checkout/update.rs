//! Changing the files of a working tree that someone may be using, through the applier.

use std::{
    collections::HashMap,
    fs::Metadata,
    path::{Path, PathBuf},
};

use crate::{
    call::{Call, Phase},
    error::{IoContext, Result, fail},
    fault,
    fs::{
        RepoPath, RepoPathBuf,
        apply::{self, Permissions, Sink, Source},
        body::Body,
        confined::{self, Kind},
        stamp::Stamp,
    },
    git::{
        convert::attributes::{self, Attributes, Conversion},
        ignore,
        index::{Index, Update, drafts::Drafts},
        lock::IndexLock,
        model::*,
        names,
        native::{Attempt, Native, Plan, decline, windows},
        objects::Objects,
    },
};

pub struct Version {
    kind: Kind,
    id: Id,
    conversion: Conversion,
    /// It is the one that is to be written.
    is_new: bool,
}

/// Files to write and to delete, each with its conversion decided.
pub struct FileUpdate<'a> {
    common_dir: &'a Path,
    hash_kind: crate::git::HashKind,
    changes: Vec<apply::Change<Version>>,
    /// Those that git converts, and the folder in which it leaves them.
    filtered: (Vec<Change>, PathBuf),
    /// The files that may be replaced, as they were when the caller checked them.
    checked: HashMap<&'a RepoPath, Stamp>,
}

impl<'a> FileUpdate<'a> {
    /// `index` is what the index will be, whose attributes git prefers to those on disk.
    pub fn new(
        native: &'a Native,
        index: &Index,
        changes: &[Change],
        checked: HashMap<&'a RepoPath, Stamp>,
    ) -> Attempt<Self> {
        let is_changed = |folder: &RepoPath| {
            changes.iter().any(|change| change.path.name() == attributes::FILE && change.path.parent() == folder)
        };
        let after = Attributes::new(native, |folder| match native.indexed_attributes(index, folder)? {
            None => {
                let on_disk = ignore::read_rule_file(&native.layout.top, folder, attributes::FILE_NAME)?;
                Ok(on_disk.filter(|_| !is_changed(folder)))
            }
            indexed => Ok(indexed),
        })?;
        let changes_attributes = changes.iter().any(|change| change.path.name() == attributes::FILE);
        let before = changes_attributes.then(|| Attributes::on_disk(native)).transpose()?;
        let version = |attributes: &Attributes<'_>, path: &RepoPath, entry: Entry, is_new| {
            let Mode::Blob(kind) = entry.mode else { decline!("the submodule {path}") };
            names::require_safe_path(path, entry.mode)?;
            let conversion = attributes.conversion(path, entry)?;
            Ok(Version { kind: index.kind_on_disk(kind), id: entry.id, conversion, is_new })
        };
        let (mut planned, mut filtered) = (Vec::new(), Vec::new());
        for change @ Change { path, old, new } in changes {
            // Git moves a submodule's pointer, and leaves its folder alone.
            let is_pointer = |entry: &Option<Entry>| entry.is_some_and(|entry| entry.mode == Mode::Submodule);
            if is_pointer(old)
                && is_pointer(new)
                && confined::inspect(&native.layout.top, path)?.is_some_and(|it| it.is_dir())
            {
                continue;
            }
            let from = old.map(|old| version(before.as_ref().unwrap_or(&after), path, old, false)).transpose()?;
            let to = new.map(|new| version(&after, path, new, true)).transpose()?;
            filtered
                .extend(to.iter().filter(|it| matches!(it.conversion, Conversion::ByGit(_))).map(|_| change.clone()));
            planned.push(apply::Change { path: path.clone(), from, to });
        }
        native.allow_filters(&after, filtered.iter().map(|change| &*change.path))?;
        native.allow_spellings(index, changes.iter().map(|change| &*change.path))?;
        native.allow_reading(changes)?;
        windows::allow_checking_out(&native.config, changes)?;
        let filtered = (filtered, Drafts::of(&native.layout).filtered.join("files"));
        Ok(Self {
            common_dir: &native.layout.common_dir,
            hash_kind: native.objects.hash_kind(),
            changes: planned,
            filtered,
            checked,
        })
    }

    /// Changes the files, publishes `index` with their `stat` data, and runs `finish`. If any of that fails, the files
    /// go back.
    pub fn apply(
        &self,
        native: &Native,
        mut index: Index,
        phase: &Phase,
        finish: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let all_or_nothing = || {
            apply::all_or_nothing(&native.layout.top, self, &native.objects, |applier| {
                let stamped = |(path, metadata): (&RepoPath, Metadata)| Update {
                    entry: index.find(path).map(|at| index.entry(at)),
                    path: path.to_owned(),
                    stamp: Some(Stamp::of(&metadata)),
                };
                let updates: Vec<_> = applier.apply(&self.changes, phase)?.into_iter().map(stamped).collect();
                index.apply(updates);
                fault::point("merge-files-written");
                native.publish(&index).and_then(|()| finish())
            })
        };
        // What is stuck is left to the caller's own undo, which names it.
        native.smudge(&self.filtered.0, &self.filtered.1, || all_or_nothing().map_err(|failure| failure.cause))
    }
}

impl Source for FileUpdate<'_> {
    type Version = Version;
    type Worker = Objects;

    fn worker(&self) -> Objects {
        Objects::new(self.common_dir, self.hash_kind)
    }

    /// A file that has gone since the check is no loss.
    fn is_unchanged(&self, _: &Objects, change: &apply::Change<Version>, found: Option<&Metadata>) -> Result<bool> {
        Ok(found.is_none_or(|found| self.checked.get(&*change.path) == Some(&Stamp::of(found))))
    }

    fn describe(&self, version: &Version) -> (Kind, Permissions) {
        (version.kind, Permissions::OfNewFile)
    }

    fn read(&self, objects: &Objects, path: &RepoPath, version: &Version, sink: Sink) -> Result<()> {
        match version.conversion {
            Conversion::Endings(endings) => endings.check_out(objects.open_blob(version.id)?, sink),
            Conversion::ByGit(_) if version.is_new => {
                let file = path.under(&self.filtered.1);
                Body::open(&file, Kind::File).cannot("read", &file)?.read(&Call::default(), sink)
            }
            Conversion::ByGit(_) => fail!(GitFailed, "Only its filter can put {path} back"),
        }
    }
}

impl Native {
    pub fn restore_files(&self, paths: &[RepoPathBuf]) -> Attempt<Plan<'_>> {
        let lock = IndexLock::acquire(&self.call, &self.layout)?;
        let mut index = self.take_index_to_write()?;
        let indexed = |path: &RepoPathBuf| Change {
            path: path.clone(),
            old: None,
            new: index.find(path).map(|at| index.entry(at)),
        };
        let update = FileUpdate::new(self, &index, &paths.iter().map(indexed).collect::<Vec<_>>(), HashMap::new())?;
        self.settle(&mut index, |_| false)?;
        let phase = self.call.phase("restore", Some(paths.len() as u64));
        Plan::to(move || {
            let _lock = lock;
            update.apply(self, index, &phase, || Ok(())).map(|()| phase.finish())
        })
    }
}
