//! Telling a folder that a program has put back, such as a dev server with its cache, from one that holds work.

use std::{collections::HashMap, fs, path::Path};

use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPath, RepoPathBuf,
        walk::{Listing, Lstat, Visitor, Walk},
    },
    git::{
        Id, IfDamaged, Repository,
        ignore::{self, Rules},
        names::DOT_GIT,
    },
};

/// Whether a checkout of `commit` would ignore all that the folder holds.
pub fn is_all_ignored(root: &Repository, folder: &Path, commit: Option<Id>) -> Result<bool> {
    if !fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir()) || DOT_GIT.under(folder).exists() {
        return Ok(false);
    }
    let mut check = Check { top: folder, rule_files: HashMap::new() };
    for file in commit.map(|commit| root.changes(None, commit)).transpose()?.unwrap_or_default() {
        if fs::symlink_metadata(file.path.under(folder)).is_ok_and(|found| !found.is_dir()) {
            return Ok(false);
        }
        if let Some(entry) = file.new.filter(|_| file.path.name() == ignore::FILE)
            && file.path.parent().under(folder).exists()
        {
            check.rule_files.insert(file.path.parent().to_owned(), root.blob(entry.id)?);
        }
    }
    let outer = root.config()?.outer_rules(&root.layout, root.call.environment())?;
    Walk::new(&root.call, folder, &check).enter(RepoPath::TOP, outer).if_damaged(false)
}

struct Check<'a> {
    top: &'a Path,
    /// The commit's, by their folders.
    rule_files: HashMap<RepoPathBuf, Vec<u8>>,
}

impl Visitor for Check<'_> {
    type State = Rules;
    type Output = bool;
    const LSTAT: Lstat = Lstat::Nothing;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, above: Rules) -> Result<bool> {
        let rules = match self.rule_files.get(folder) {
            Some(text) => above.with(folder, text),
            // A cache may ignore itself.
            None => above.entering(self.top, folder)?,
        };
        let mut folders = Vec::new();
        for entry in listing.cannot("list", &walk.on_disk(folder))? {
            match folder.join(entry.name()) {
                path if rules.excludes(&path, entry.is_folder) => {}
                path if entry.is_folder => folders.push((path, rules.clone())),
                _ => return Ok(false),
            }
        }
        Ok(walk.descend(folders)?.into_iter().all(|is_ignored| is_ignored))
    }
}
