//! Comparing HEAD, the index and the disk. Nothing here writes.

pub mod nested;
pub mod scan;
pub mod spelling;

use super::{
    convert::content::{Blobs, FileOnDisk},
    index::{Index, scope::Scope},
    model::*,
    native::{Attempt, Native, allow::Topic, decline},
    objects::tree,
};
use crate::{
    error::{Code, Result},
    fs::{RepoPath, RepoPathBuf, confined},
};
use scan::Suspect;

impl Native {
    pub fn tracked(&self) -> Attempt<Vec<(RepoPathBuf, Mode)>> {
        self.with_index(|index| Ok(index.all().map(|at| (index.path(at).to_owned(), index.entry(at).mode)).collect()))
    }

    pub fn unfinished(&self) -> Attempt<Option<Unfinished>> {
        Ok(Unfinished::ALL.into_iter().find(|kind| self.layout.git_dir.join(kind.marker).exists()))
    }

    /// An index with an unmerged path is declined as it is read.
    pub fn conflicts(&self) -> Attempt<Vec<Conflict>> {
        self.with_index(
            |index| if index.remembers_conflicts() { decline!("a resolved conflict") } else { Ok(Vec::new()) },
        )
    }

    pub fn staged_changes(&self) -> Attempt<Vec<Change>> {
        self.with_index(|index| self.staged_in(index, self.head()?.commit))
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

    pub fn is_clean(&self) -> Attempt<bool> {
        self.with_index(|index| {
            if !self.staged_in(index, self.head()?.commit)?.is_empty() {
                return Ok(false);
            }
            let suspects = self.scan(index, &Scope::everything())?;
            let (changed, doubtful) = sort_out(index, &suspects);
            Ok(changed.is_empty() && self.unlike_their_entries(index, &doubtful)?.is_empty())
        })
    }

    pub fn uncommitted(&self) -> Attempt<Uncommitted> {
        self.with_index(|index| {
            let suspects = self.scan(index, &Scope::everything())?;
            let (mut paths, doubtful) = sort_out(index, &suspects);
            paths.extend(self.unlike_their_entries(index, &doubtful)?);
            let staged = self.staged_in(index, self.head()?.commit)?;
            Ok(Uncommitted::new(paths, staged.into_iter().map(|change| (change.path, Vec::from_iter(change.new)))))
        })
    }

    pub fn differing(&self, entries: &[(&RepoPath, Entry)]) -> Attempt<Vec<RepoPathBuf>> {
        self.with_index(|index| {
            let (mut found, mut doubtful) = (Vec::new(), Vec::new());
            for &(path, entry) in entries {
                self.call.check()?;
                let Some(metadata) = confined::inspect(&self.layout.top, path)? else { continue };
                match index.find(path).filter(|at| index.entry(*at) == entry) {
                    Some(at) if index.is_fresh(at, &metadata) => {}
                    Some(at) if index.has_other_size(at, &metadata) => found.push(path.to_owned()),
                    _ if metadata.is_dir() => found.push(path.to_owned()),
                    _ => doubtful.push((path, metadata, Some(entry))),
                }
            }
            let files = doubtful.iter().map(|(path, metadata, known)| FileOnDisk { path, metadata, known: *known });
            found.extend(self.unlike_their_entries(index, &files.collect::<Vec<_>>())?);
            found.sort();
            Ok(found)
        })
    }

    fn unlike_their_entries(&self, index: &Index, files: &[FileOnDisk<'_>]) -> Attempt<Vec<RepoPathBuf>> {
        let mut unlike = Vec::new();
        for (file, actual) in files.iter().zip(self.entries_for(index, files, Blobs::OnlyHash)?) {
            if file.known != Some(actual) || actual.mode == Mode::Submodule && self.has_changes_inside(file.path)? {
                unlike.push(file.path.to_owned());
            }
        }
        Ok(unlike)
    }

    pub fn standings(&self, paths: &[RepoPathBuf]) -> Attempt<Vec<Standing>> {
        let (top, outer) = (&self.layout.top, self.config.outer_rules(&self.layout, self.call.environment())?);
        let standing = |index: &Index, path: &RepoPath| {
            self.call.check()?;
            if index.find(path).is_some() || !index.below(path).is_empty() {
                return Ok(Standing::Tracked);
            }
            if path.parents().filter_map(|above| index.find(above)).any(|at| index.entry(at).mode == Mode::Submodule) {
                return Ok(Standing::InSubmodule);
            }
            let Some(metadata) = confined::inspect(top, path)?.filter(|_| !path.is_top()) else {
                return Ok(Standing::Other);
            };
            let is_ignored =
                outer.down_to(top, path.parent())?.is_none_or(|rules| rules.excludes(path, metadata.is_dir()));
            Ok(if is_ignored { Standing::Ignored } else { Standing::Other })
        };
        self.with_index(|index| Ok(paths.iter().map(|path| standing(index, path)).collect::<Result<_>>()?))
    }
}

/// Gives the paths that have certainly changed, and the files that only reading can tell of.
fn sort_out<'a>(index: &Index, suspects: &'a [Suspect]) -> (Vec<RepoPathBuf>, Vec<FileOnDisk<'a>>) {
    let (mut changed, mut doubtful) = (Vec::new(), Vec::new());
    for Suspect { path, tracked, found } in suspects {
        match (*tracked, found) {
            (Some(at), Some(metadata)) if !index.has_other_size(at, metadata) => {
                doubtful.push(FileOnDisk { path, metadata, known: Some(index.entry(at)) });
            }
            _ => changed.push(path.clone()),
        }
    }
    (changed, doubtful)
}
