//! Walks that only collect paths.

use std::path::Path;

use super::{Listing, Lstat, Visitor, Walk};
use crate::{
    call::Call,
    error::{IoContext, Result},
    fs::{RepoPath, RepoPathBuf, listings::Listings},
};

/// What [`paths`] does with an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    /// Collects it, and does not go in.
    Take,
    /// Goes in if it is a folder.
    Enter,
    Skip,
}

/// The paths below `folder` that `choose` takes, sorted. It is told whether each is a folder's. A folder that is gone
/// holds nothing, and one that cannot be listed is an error.
pub fn paths(
    call: &Call,
    top: &Path,
    folder: &RepoPath,
    choose: impl Fn(&RepoPath, bool) -> Choice + Sync,
) -> Result<Vec<RepoPathBuf>> {
    Walk::new(call, top, &Collector(choose)).enter(folder, ()).map(sorted)
}

/// As [`paths`] from the top, but [`remembering`](Walk::remembering) the walks of `known_as`, where the tree is or was.
pub fn paths_remembering(
    call: &Call,
    top: &Path,
    known_as: &Path,
    choose: impl Fn(&RepoPath, bool) -> Choice + Sync,
) -> Result<Vec<RepoPathBuf>> {
    let collector = Collector(choose);
    let walk = Walk { listings: Listings::of(top, known_as), ..Walk::new(call, top, &collector) };
    walk.enter(RepoPath::TOP, ()).map(sorted)
}

pub(super) fn sorted(mut taken: Vec<RepoPathBuf>) -> Vec<RepoPathBuf> {
    taken.sort_unstable();
    taken
}

/// All that lies below `folder` and is not a folder, sorted.
pub fn files(call: &Call, top: &Path, folder: &RepoPath) -> Result<Vec<RepoPathBuf>> {
    paths(call, top, folder, |_, is_folder| if is_folder { Choice::Enter } else { Choice::Take })
}

struct Collector<F>(F);

impl<F: Fn(&RepoPath, bool) -> Choice + Sync> Visitor for Collector<F> {
    type State = ();
    type Output = Vec<RepoPathBuf>;
    const LSTAT: Lstat = Lstat::Nothing;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, (): ()) -> Result<Self::Output> {
        let (mut taken, mut folders) = (Vec::new(), Vec::new());
        for entry in listing.unless_missing("list", &walk.on_disk(folder))?.unwrap_or_default() {
            let path = folder.join(entry.name());
            match self.0(&path, entry.is_folder) {
                Choice::Take => taken.push(path),
                Choice::Enter if entry.is_folder => folders.push((path, ())),
                Choice::Enter | Choice::Skip => {}
            }
        }
        taken.extend(walk.descend(folders)?.into_iter().flatten());
        Ok(taken)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::fs::testing::{folder_with, path};

    #[test]
    fn neither_a_link_nor_what_is_taken_or_skipped_is_entered() {
        let top = folder_with(&[("in/a", ""), ("skipped/a", ""), ("taken/a", "")]);
        std::os::unix::fs::symlink("in", top.path().join("link")).unwrap();
        let found = paths(&Call::default(), top.path(), RepoPath::TOP, |path, _| match path.as_bytes() {
            b"skipped" => Choice::Skip,
            b"in" | b"link" => Choice::Enter,
            _ => Choice::Take,
        });
        assert_eq!(found.unwrap(), [path("in/a").to_owned(), path("taken").to_owned()]);
        assert_eq!(files(&Call::default(), top.path(), path("gone")).unwrap(), []);
    }
}
