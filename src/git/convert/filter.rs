//! Files that have a filter, such as LFS's. Git converts those, and only those.

use std::{fs, path::Path};

use super::{
    attributes::Attributes,
    content::{Blobs, FileOnDisk},
    eol::Endings,
};
use crate::{
    error::{IoContext, Result},
    fs::{RepoPath, remove},
    git::{
        index::{Index, Update, drafts::Drafts},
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

    /// Has git write `files` below `folder`, and then runs `then`. The caller holds the index's lock.
    pub fn smudge<T>(&self, files: &[Change], folder: &Path, then: impl FnOnce() -> Result<T>) -> Result<T> {
        if files.is_empty() {
            return then();
        }
        let scratch = Drafts::of(&self.layout).filtered;
        let write = || {
            let (mut index, file) = (Index::empty(&self.config), scratch.join("index"));
            index.apply(files.iter().map(Update::pending));
            remove::tree(&scratch)?;
            fs::create_dir(&scratch).cannot("create", &scratch)?;
            fs::write(&file, index.encode()?).cannot("write", &file)?;
            self.git(NEED).check_out_all(&file, folder)
        };
        let outcome = write().and_then(|()| then());
        remove::as_much_as_possible(&scratch);
        outcome
    }
}
