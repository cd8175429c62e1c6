//! Names that git keeps apart, but that a disk which folds names takes for one.

use std::{
    collections::{HashMap, HashSet},
    fs,
};

use bstr::ByteSlice;

use super::{BranchName, Layout, Mode, refs::RefFormat};
use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPath, RepoPathBuf,
        spelling::{self, fold},
    },
};

impl Layout {
    pub fn folds_names(&self) -> bool {
        spelling::ignores_case(&self.top.join(".git"))
    }

    /// Another spelling of the branch, or of a folder above it, that is in use. A loose ref under either would hide
    /// the other's commits.
    pub fn twin_of(&self, branch: &BranchName) -> Result<Option<RepoPathBuf>> {
        if !spelling::ignores_case(&self.common_dir.join("HEAD")) || RefFormat::of(self)? != RefFormat::Files {
            return Ok(None);
        }
        let (heads, name) = (self.common_dir.join("refs/heads"), RepoPath::new(branch.as_bytes())?);
        for part in name.parents_and_self() {
            if let Some(listed) = spelling::other_name(&part.under(&heads))? {
                return Ok(Some(part.parent().join(&listed)));
            }
        }
        let file = self.common_dir.join("packed-refs");
        let packed = fs::read(&file).unless_missing("read", &file)?.unwrap_or_default();
        let branches = packed.lines().filter_map(|line| RepoPath::new(line.split_once_str(" refs/heads/")?.1).ok());
        let twin = |other: &RepoPath| {
            let (ours, theirs) = name.parents_and_self().zip(other.parents_and_self()).find(|(a, b)| a != b)?;
            (fold(ours) == fold(theirs)).then(|| theirs.to_owned())
        };
        Ok(branches.filter_map(twin).next())
    }
}

/// Spells each path as the index spells it, or the deepest of its folders that the index has, as `git add` does.
pub fn respell_as_tracked(paths: &mut [RepoPathBuf], tracked: &[(RepoPathBuf, Mode)]) {
    let folders: HashSet<_> = paths.iter().map(|path| fold(path.parent())).collect();
    let mut known = HashSet::new();
    for files in tracked.chunk_by(|a, b| a.0.parent() == b.0.parent()) {
        let folder = files[0].0.parent();
        known.extend(folder.parents_and_self());
        if folders.contains(&fold(folder)) {
            known.extend(files.iter().map(|(path, _)| &**path));
        }
    }
    let by_key: HashMap<_, _> = known.iter().map(|path| (fold(path), *path)).collect();
    for path in paths {
        let respelled = |part: &RepoPath| {
            let spelled = known.get(part).or_else(|| by_key.get(&fold(part)))?;
            Some(
                path.relative_to(part)
                    .filter(|rest| !rest.is_top())
                    .map_or((*spelled).to_owned(), |it| spelled.join(it)),
            )
        };
        let found = path.parents_and_self().rev().find_map(respelled);
        *path = found.unwrap_or_else(|| path.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::path;

    #[test]
    fn a_path_takes_the_spelling_of_as_much_as_is_tracked() {
        let tracked = ["A", "Readme.md", "a", "src/Deep/x"].map(|text| (path(text).to_owned(), Mode::Submodule));
        let mut paths = ["README.md", "SRC/deep/New", "a", "A", "SRC", "Other"].map(|text| path(text).to_owned());
        respell_as_tracked(&mut paths, &tracked);
        assert_eq!(paths.map(|it| it.to_string()), ["Readme.md", "src/Deep/New", "a", "A", "src", "Other"]);
    }
}
