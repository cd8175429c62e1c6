//! The part of the workspace that the caller asked for.

use std::{collections::BTreeSet, path::Path};

use crate::{
    error::{Result, fail},
    fs::{RepoPath, RepoPathBuf, paths},
};

#[derive(Clone)]
pub struct Selection(pub BTreeSet<RepoPathBuf>);

impl Selection {
    /// Each path is literal, and relative to the workspace or absolute. A folder stands for what it holds.
    pub fn new(workspace: &Path, given: Option<&[String]>) -> Result<Self> {
        let Some(given) = given else { return Ok(Self([RepoPathBuf::default()].into())) };
        let top = paths::resolved(workspace);
        let relative = |path: &String| {
            paths::require_plain(Path::new(path))?;
            let inside = paths::below(&top, &paths::normalized(&top.join(path))).filter(|_| !path.is_empty());
            match inside.as_ref().map(|inside| RepoPath::new(inside.as_ref())) {
                Some(Ok(inside)) => Ok(inside.to_owned()),
                _ => fail!(
                    InvalidArgument,
                    "The path {path:?} is empty or outside the workspace {}",
                    workspace.display()
                ),
            }
        };
        given.iter().map(relative).collect::<Result<_>>().map(Self)
    }

    pub fn holds(&self, path: &RepoPath) -> bool {
        self.0.contains(RepoPath::TOP) || path.parents_and_self().any(|part| self.0.contains(part))
    }

    /// `path` if all of it was asked for, and otherwise the parts of it that were.
    pub fn narrow<'a>(&'a self, path: &'a RepoPath) -> Vec<&'a RepoPath> {
        if self.holds(path) {
            return vec![path];
        }
        self.0.iter().map(|asked| &**asked).filter(|asked| asked.is_within(path)).collect()
    }
}

/// Whether a path lies in `folder`. The paths of `onwards` are sorted, and begin where `folder` would be.
pub fn has_any_within<'a>(onwards: impl Iterator<Item = &'a RepoPath>, folder: &RepoPath) -> bool {
    // `a.b` sorts between `a` and `a/b`.
    onwards.take_while(|path| path.starts_with(folder)).any(|path| path.is_within(folder))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::path;

    #[test]
    fn a_folder_is_found_past_names_that_only_begin_like_it() {
        let onwards = |folder| ["a.b", "a/b", "bc"].into_iter().filter(move |name| *name >= folder).map(path);
        let found = ["", "a", "a/b", "a/b/c", "b"].map(|folder| has_any_within(onwards(folder), path(folder)));
        assert_eq!(found, [true, true, true, false, false]);
    }
}
