//! Files that have a filter, such as LFS's. Git converts those, and only those.

use std::{fs, path::Path};

use super::{
    attributes::Attributes,
    eol::Endings,
    to_repository::{Blobs, FileOnDisk},
};
use crate::{
    error::{IoContext, Result},
    fs::RepoPath,
    git::{
        index::{EntryUpdate, Index},
        model::*,
        native::{Attempt, Native, decline},
    },
};

const NEED: &str = "a filter";

impl Native {
    /// The commands that convert single files take the attributes from the disk alone.
    pub fn allow_filters<'a>(&self, meant: &Attributes<'_>, paths: impl Iterator<Item = &'a RepoPath>) -> Attempt<()> {
        let mut paths = paths.peekable();
        let Some(on_disk) = paths.peek().map(|_| Attributes::on_disk(self)).transpose()? else { return Ok(()) };
        for path in paths {
            if on_disk.of(path)? != meant.of(path)? {
                decline!("a filter on {path} whose attributes are changing");
            }
        }
        Ok(())
    }

    /// The blobs that `git add` would make.
    pub fn clean(
        &self,
        attributes: &Attributes<'_>,
        files: &[(&FileOnDisk<'_>, Endings)],
        blobs: Blobs,
    ) -> Attempt<Vec<Id>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let paths: Vec<_> = files.iter().map(|(file, _)| file.path).collect();
        self.allow_filters(attributes, paths.iter().copied())?;
        for (file, endings) in files {
            if endings.is_stopped_by(|| file.known_text(&self.objects))? {
                decline!("a filter on {}, which was committed with CRLF", file.path);
            }
        }
        Ok(self.git(NEED).hash_files(&paths, blobs == Blobs::Store)?)
    }

    /// Has git write `files` below `folder`.
    pub fn smudge(&self, files: &[Change], folder: &Path) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let git = self.git(NEED);
        let scratch = git.scratch()?;
        let mut index = Index::empty(&self.config);
        index.apply(files.iter().map(EntryUpdate::pending));
        fs::write(scratch.index(), index.encode()?).cannot("write", &scratch.index())?;
        git.check_out_all(&scratch.index(), folder)
    }
}
