//! Showing uncommitted work. Nothing here writes, not even an object.

use std::collections::BTreeMap;

use crate::{
    error::IoContext,
    fs::{
        RepoPath, RepoPathBuf,
        confined::{self, Kind},
    },
    git::{
        convert::attributes::{Attributes, Conversion},
        diff,
        index::Index,
        model::*,
        native::{Attempt, Native, decline},
    },
};

/// All of the files are in memory at once.
const MOST_BYTES: u64 = 64 << 20;

impl Native {
    pub fn diff_files(&self, from: Option<Id>, paths: &[RepoPathBuf]) -> Attempt<Diff> {
        let index = self.take_index()?;
        let (attributes, mut bytes) = (Attributes::on_disk(self)?, 0);
        let staged = self.staged_in(&index, from)?.into_iter();
        let mut changes: BTreeMap<_, _> = staged.map(|change| (change.path.clone(), change)).collect();
        let mut stage = |path: &RepoPath, new| {
            let old = index.find(path).map(|at| index.entry(at));
            changes.entry(path.to_owned()).or_insert(Change { path: path.to_owned(), old, new }).new = new;
        };
        for path in paths {
            self.call.check()?;
            let entry = self.imagine_file(&index, &attributes, path, &mut bytes)?;
            if entry.is_some() {
                // A file takes the place of any file above it.
                path.parents().for_each(|parent| stage(parent, None));
            }
            stage(path, entry);
        }
        diff::of_changes(self, changes.into_values().filter(|change| change.old != change.new).collect())
    }

    /// The entry that `git add` would make, with a blob that only this value knows.
    fn imagine_file(
        &self,
        index: &Index,
        attributes: &Attributes<'_>,
        path: &RepoPath,
        bytes: &mut u64,
    ) -> Attempt<Option<Entry>> {
        let (known, full) = (index.find(path).map(|at| index.entry(at)), path.under(&self.layout.top));
        if known.is_some_and(|known| known.mode == Mode::Submodule) {
            decline!("the submodule {path}");
        }
        let Some(found) = confined::inspect(&self.layout.top, path)? else { return Ok(None) };
        let Some(kind) = Kind::of(&found) else { return Ok(None) };
        *bytes += found.len();
        if *bytes > MOST_BYTES {
            decline!("a very large diff");
        }
        let conversion = if kind == Kind::Symlink { Conversion::NONE } else { attributes.of_regular_file(path)? };
        let Conversion::Endings(endings) = conversion else { decline!("the filter of {path}") };
        let Some(content) = confined::read(&full, kind).unless_missing("read", &full)? else { return Ok(None) };
        let content = endings.to_repository(content, || known.map(|known| self.objects.blob(known.id)).transpose())?;
        let mode = index.mode_for(kind, known.map(|known| known.mode));
        Ok(Some(Entry { mode, id: self.objects.hold_in_memory(ObjectKind::Blob, &content) }))
    }
}
