//! Changing the files of a working tree that someone may be using, through the applier.

use std::{collections::HashMap, fs::Metadata, path::Path};

use super::{
    Attempt, Native, Plan,
    attributes::{self, Attributes},
    decline,
    eol::Endings,
    index::{Index, Update},
    objects::Objects,
};
use crate::{
    call::Phase,
    error::Result,
    fault,
    fs::{
        RepoPath, RepoPathBuf,
        apply::{self, Permissions, Sink, Source},
        confined::Kind,
        stamp::Stamp,
    },
    git::{ignore, lock::IndexLock, model::*, names},
};

pub struct Version {
    kind: Kind,
    id: Id,
    endings: Endings,
}

/// Files to write and to delete, each with its conversion decided.
pub struct FileUpdate<'a> {
    common_dir: &'a Path,
    changes: Vec<apply::Change<Version>>,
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
        let version = |attributes: &Attributes<'_>, path: &RepoPath, entry: Entry| {
            let Mode::Blob(kind) = entry.mode else { decline!("the submodule {path}") };
            names::require_safe_path(path, entry.mode)?;
            Ok(Version { kind, id: entry.id, endings: attributes.endings(path, entry)? })
        };
        let plan = |Change { path, old, new }: &Change| {
            let from = old.map(|old| version(before.as_ref().unwrap_or(&after), path, old)).transpose()?;
            Ok(apply::Change { path: path.clone(), from, to: new.map(|new| version(&after, path, new)).transpose()? })
        };
        let planned = changes.iter().map(plan).collect::<Attempt<_>>()?;
        native.allow_sizes(changes)?;
        Ok(Self { common_dir: &native.layout.common_dir, changes: planned, checked })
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
        let outcome = apply::all_or_nothing(&native.layout.top, self, &native.objects, |applier| {
            let stamped = |(path, metadata): (&RepoPath, Metadata)| Update {
                entry: index.find(path).map(|at| index.entry(at)),
                path: path.to_owned(),
                stamp: Some(Stamp::of(&metadata)),
            };
            let updates: Vec<_> = applier.apply(&self.changes, phase)?.into_iter().map(stamped).collect();
            index.apply(updates);
            fault::point("merge-files-written");
            native.publish(&index).and_then(|()| finish())
        });
        // What is stuck is left to the caller's own undo, which names it.
        outcome.map_err(|failure| failure.cause)
    }
}

impl Source for FileUpdate<'_> {
    type Version = Version;
    type Worker = Objects;

    fn worker(&self) -> Objects {
        Objects::new(self.common_dir)
    }

    /// A file that has gone since the check is no loss.
    fn is_unchanged(&self, _: &Objects, change: &apply::Change<Version>, found: Option<&Metadata>) -> Result<bool> {
        Ok(found.is_none_or(|found| self.checked.get(&*change.path) == Some(&Stamp::of(found))))
    }

    fn describe(&self, version: &Version) -> (Kind, Permissions) {
        (version.kind, Permissions::OfNewFile)
    }

    fn read(&self, objects: &Objects, _: &RepoPath, version: &Version, sink: Sink) -> Result<()> {
        sink(&version.endings.to_disk(objects.blob(version.id)?))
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
