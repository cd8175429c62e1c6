//! The files that show only because the ignore rules have been changed, as by a turn that deleted `.gitignore`.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{
    state::{Listing, WorkState},
    survey::Survey,
};
use crate::{
    error::Result,
    fs::{RepoPath, RepoPathBuf},
    git::{
        Repository,
        ignore::{self, Rules},
    },
};

/// Those of `touched` that the target lacks, and that its rules ignore. `index` and `disk` are the target's.
pub fn ignored_again(
    tree: &Repository,
    now: &Survey,
    target: &WorkState,
    (index, disk): (&Listing, &Listing),
    touched: &BTreeSet<RepoPathBuf>,
) -> Result<BTreeSet<RepoPathBuf>> {
    let mut found = BTreeSet::new();
    if !touched.iter().any(|path| path.name() == ignore::FILE) {
        return Ok(found);
    }
    // A committed file goes if a later commit has deleted it. It stays if the commit that took it in is rolled back.
    let is_rollback =
        now.state.head.map(|head| tree.count_commits(head, target.head.as_slice())).transpose()? > Some(0);
    let is_new = |path: &RepoPath| now.status.get(path).is_some_and(|listed| listed.head.is_none());
    let named: HashSet<&RepoPath> = target.paths().chain(index.keys()).flat_map(|it| it.parents_and_self()).collect();
    let outer = tree.config()?.outer_rules(&tree.layout, tree.call.environment())?;
    let mut rules = TargetRules { tree, disk, outer, by_folder: HashMap::new() };
    for path in touched.iter().filter(|path| !named.contains(&***path) && (is_rollback || is_new(path))) {
        let is_in_the_way = path.parents().any(|folder| disk.contains_key(folder));
        if !is_in_the_way && rules.ignore(path, now.repositories.contains(path))? {
            found.insert(path.clone());
        }
    }
    Ok(found)
}

struct TargetRules<'a> {
    tree: &'a Repository,
    disk: &'a Listing,
    outer: Rules,
    by_folder: HashMap<RepoPathBuf, Rules>,
}

impl TargetRules<'_> {
    fn ignore(&mut self, path: &RepoPath, is_folder: bool) -> Result<bool> {
        for part in path.parents_and_self() {
            if self.inside(part.parent())?.excludes(part, is_folder || part != path) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn inside(&mut self, folder: &RepoPath) -> Result<Rules> {
        if let Some(known) = self.by_folder.get(folder) {
            return Ok(known.clone());
        }
        let mut rules = if folder.is_top() { self.outer.clone() } else { self.inside(folder.parent())? };
        if let Some(file) = self.disk.get(&folder.join(ignore::FILE)).filter(|entry| entry.mode.is_regular_file()) {
            rules = rules.with(folder, &self.tree.blob(file.id)?);
        }
        self.by_folder.insert(folder.to_owned(), rules.clone());
        Ok(rules)
    }
}
