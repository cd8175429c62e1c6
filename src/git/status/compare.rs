//! The status in process. Nothing here writes.

use super::{Look, OnDisk, Status, StatusBuilder, scan::Suspect};
use crate::{
    error::{Code, Result},
    fs::{RepoPath, RepoPathBuf, confined},
    git::{
        convert::to_repository::{Blobs, FileOnDisk},
        index::{Index, scope::Scope},
        model::*,
        native::{Attempt, Native, allow::Topic, decline},
        objects::tree,
    },
};
use std::collections::BTreeMap;

impl Native {
    pub fn tracked(&self) -> Attempt<Vec<(RepoPathBuf, Mode)>> {
        self.with_index(|index| Ok(index.all().map(|at| (index.path(at).to_owned(), index.entry(at).mode)).collect()))
    }

    pub fn pointers(&self) -> Attempt<BTreeMap<RepoPathBuf, Id>> {
        self.with_index(|index| {
            let submodules = index.all().filter(|at| index.entry(*at).mode == Mode::Submodule);
            Ok(submodules.map(|at| (index.path(at).to_owned(), index.entry(at).id)).collect())
        })
    }

    pub fn staged_in(&self, index: &Index, head: Option<Id>) -> Attempt<Vec<Change>> {
        self.allow(&[Topic::History])?;
        let staged = index.peek_tree(|content| Ok(self.objects.hold_in_memory(ObjectKind::Tree, content)))?;
        if head.map(|head| self.objects.tree_of(head)).transpose()? == Some(staged) {
            return Ok(Vec::new());
        }
        match tree::changes(self, head, staged) {
            // The index may remember a tree that has since been pruned, which git knows how to do without.
            Err(cause) if cause.code == Code::GitFailed => decline!("a tree that cannot be read"),
            changes => Ok(changes?),
        }
    }

    /// An index with an unmerged path is declined as it is read.
    pub fn status(&self, look: Look<'_>) -> Attempt<Status> {
        self.with_index(|index| {
            let suspects = match look {
                Look::Everything => self.scan(index, &Scope::everything())?,
                Look::Watched => self.scan(index, &Scope::everything().trusting_watch())?,
                Look::IndexAnd(paths) => self.suspects_among(index, paths)?,
                Look::Conflicts if index.remembers_conflicts() => decline!("a resolved conflict"),
                Look::Conflicts => return Ok(Status::default()),
            };
            let mut found = StatusBuilder::default();
            self.staged_in(index, self.head()?.commit)?.into_iter().for_each(|change| found.add_staged(change));
            let mut doubtful = Vec::new();
            for Suspect { path, tracked, found: metadata } in &suspects {
                let known = tracked.map(|at| index.entry(at));
                let disk = match (*tracked, metadata) {
                    (None, _) => OnDisk::Untracked,
                    (_, None) => OnDisk::Deleted,
                    (Some(at), Some(metadata)) if index.has_other_size(at, metadata) => OnDisk::Modified,
                    (_, Some(metadata)) => {
                        doubtful.push(FileOnDisk { path, metadata, known });
                        continue;
                    }
                };
                found.add_file(path.clone(), known, disk, metadata.clone());
            }
            for file in self.unlike_their_entries(index, &doubtful)? {
                found.add_file(file.path.to_owned(), file.known, OnDisk::Modified, Some(file.metadata.clone()));
            }
            Ok(found.finish(&self.layout.top)?)
        })
    }

    /// Those of `paths` that the index has as files, and whose `stat` proves nothing.
    fn suspects_among(&self, index: &Index, paths: &[RepoPathBuf]) -> Result<Vec<Suspect>> {
        let mut suspects = Vec::new();
        for path in paths {
            self.call.check()?;
            let Some(at) = index.find(path).filter(|at| index.entry(*at).is_blob()) else { continue };
            let found = confined::inspect(&self.layout.top, path)?.filter(|found| !found.is_dir());
            if !found.as_ref().is_some_and(|found| index.is_fresh(at, found)) {
                suspects.push(Suspect { path: path.clone(), tracked: Some(at), found });
            }
        }
        Ok(suspects)
    }

    pub fn files_unlike(&self, entries: &[(&RepoPath, Entry)]) -> Attempt<Vec<RepoPathBuf>> {
        self.with_index(|index| {
            let mut unlike = Vec::new();
            let mut doubtful = Vec::new();
            for &(path, entry) in entries {
                self.call.check()?;
                let Some(metadata) = confined::inspect(&self.layout.top, path)? else { continue };
                match index.find(path).filter(|at| index.entry(*at) == entry) {
                    Some(at) if index.is_fresh(at, &metadata) => {}
                    _ if metadata.is_dir() => unlike.push(path.to_owned()),
                    _ => doubtful.push((path, metadata, Some(entry))),
                }
            }
            let files: Vec<_> =
                doubtful.iter().map(|(path, metadata, known)| FileOnDisk { path, metadata, known: *known }).collect();
            unlike.extend(self.unlike_their_entries(index, &files)?.into_iter().map(|file| file.path.to_owned()));
            Ok(unlike)
        })
    }

    fn unlike_their_entries<'a>(&self, index: &Index, files: &'a [FileOnDisk<'a>]) -> Attempt<Vec<&'a FileOnDisk<'a>>> {
        let mut unlike = Vec::new();
        for (file, actual) in files.iter().zip(self.entries_for(index, files, Blobs::OnlyHash)?) {
            if file.known != Some(actual) || actual.mode == Mode::Submodule && self.has_changes_inside(file.path)? {
                unlike.push(file);
            }
        }
        Ok(unlike)
    }

    pub fn classify(&self, paths: &[RepoPathBuf]) -> Attempt<Vec<PathClass>> {
        let (top, outer) = (&self.layout.top, self.config.outer_rules(&self.layout, self.call.environment())?);
        let class = |index: &Index, path: &RepoPath| {
            self.call.check()?;
            if index.find(path).is_some() || !index.below(path).is_empty() {
                return Ok(PathClass::Tracked);
            }
            if path.parents().filter_map(|above| index.find(above)).any(|at| index.entry(at).mode == Mode::Submodule) {
                return Ok(PathClass::InSubmodule);
            }
            let Some(metadata) = confined::inspect(top, path)?.filter(|_| !path.is_top()) else {
                return Ok(PathClass::Other);
            };
            let is_ignored =
                outer.down_to(top, path.parent())?.is_none_or(|rules| rules.excludes(path, metadata.is_dir()));
            Ok(if is_ignored { PathClass::Ignored } else { PathClass::Other })
        };
        self.with_index(|index| Ok(paths.iter().map(|path| class(index, path)).collect::<Result<_>>()?))
    }
}
