//! The part of the working tree that a commit takes.

use std::collections::HashSet;

use crate::{
    fs::{RepoPath, RepoPathBuf},
    git::model::Change,
};

#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Sorted, and none lies within another.
    paths: Vec<RepoPathBuf>,
    except: Vec<RepoPathBuf>,
    /// Also take the edits that `assume-unchanged` and `skip-worktree` hide.
    pub with_hidden_edits: bool,
    /// Also take whatever is staged within these paths, as it is staged.
    pub with_staged: Vec<RepoPathBuf>,
    /// These stay out even if they are staged.
    barred: Vec<RepoPathBuf>,
    /// Files to add although they lie in a nested repository, where git does not look.
    pub nested_files: Vec<RepoPathBuf>,
    /// As [`Look::Watched`](crate::git::Look::Watched), where the scope is the whole tree.
    pub trusts_watch: bool,
}

impl Scope {
    pub fn of(mut paths: Vec<RepoPathBuf>) -> Self {
        paths.sort();
        paths.dedup();
        let all = Self { paths, ..Self::default() };
        let is_outermost = |path: &&RepoPathBuf| path.is_top() || !all.contains(path.parent());
        Self { paths: all.paths.iter().filter(is_outermost).cloned().collect(), ..Self::default() }
    }

    pub fn everything() -> Self {
        Self { with_hidden_edits: true, ..Self::of(vec![RepoPathBuf::default()]) }
    }

    pub fn with(self, paths: Vec<RepoPathBuf>) -> Self {
        Self { paths: Self::of([self.paths, paths].concat()).paths, ..self }
    }

    pub fn without(mut self, paths: impl IntoIterator<Item = RepoPathBuf>) -> Self {
        self.except.extend(paths);
        self
    }

    /// As [`without`](Self::without), and also without what is staged there.
    pub fn barring(mut self, paths: Vec<RepoPathBuf>) -> Self {
        self.barred.extend(paths.iter().cloned());
        self.without(paths)
    }

    pub fn trusting_watch(self) -> Self {
        Self { trusts_watch: true, ..self }
    }

    pub fn paths(&self) -> &[RepoPathBuf] {
        &self.paths
    }

    pub fn leaves_out(&self, path: &RepoPath) -> bool {
        self.except.iter().any(|except| path.is_within(except))
    }

    pub fn contains(&self, path: &RepoPath) -> bool {
        let is_listed = |part: &RepoPath| self.paths.binary_search_by(|path| (**path).cmp(part)).is_ok();
        !self.leaves_out(path) && (is_listed(RepoPath::TOP) || path.parents_and_self().any(is_listed))
    }

    /// Sorts staged changes into those that a commit of this scope holds, and the rest. A file that gave way to a
    /// folder goes with what the folder now holds, since no tree can have both.
    pub(in crate::git) fn split(&self, staged: Vec<Change>) -> (Vec<Change>, Vec<Change>) {
        let added = staged.iter().filter(|change| change.new.is_some() && self.contains(&change.path));
        let folders: HashSet<_> = added.flat_map(|change| change.path.parents()).map(RepoPath::to_owned).collect();
        let is_held = |change: &Change| self.contains(&change.path) || folders.contains(&change.path);
        let is_in =
            |list: &[RepoPathBuf], change: &Change| list.iter().any(|it| it.is_top() || change.path.is_within(it));
        staged.into_iter().partition(|it| is_held(it) || is_in(&self.with_staged, it) && !is_in(&self.barred, it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fs::testing::path,
        git::{Entry, Id, Mode},
    };

    fn scope(paths: &[&str]) -> Scope {
        Scope::of(paths.iter().map(|text| path(text).to_owned()).collect())
    }

    #[test]
    fn a_folder_stands_for_what_it_holds_and_for_no_namesake() {
        let scope = scope(&["src/a", "src", "src.md"]).without([path("src/out").to_owned()]);
        assert_eq!(scope.paths(), [path("src").to_owned(), path("src.md").to_owned()]);
        let held = ["src/b/c", "src2", "src/out/a", "src/outer"].map(|text| scope.contains(path(text)));
        assert_eq!(held, [true, false, false, true]);
    }

    #[test]
    fn a_file_that_gave_way_to_a_folder_goes_with_it() {
        let entry = Some(Entry { mode: Mode::Submodule, id: Id::null(gix_hash::Kind::Sha1) });
        let change = |text, old, new| Change { path: path(text).to_owned(), old, new };
        let staged = vec![change("a", entry, None), change("a/b", None, entry), change("c", None, entry)];
        let (inside, outside) = scope(&["a/b"]).split(staged.clone());
        assert_eq!((&inside[..], &outside[..]), staged.split_at(2));
    }
}
