//! The ignored paths that pass from one worktree to the next. A spare keeps them apart from its checkout, by number.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::pool::Spare;
use crate::{
    call::Call,
    error::Result,
    fault,
    fs::{
        RepoPath, RepoPathBuf, confined, platform, remove,
        walk::{self, Choice},
    },
    git::{
        PathClass, Repository,
        ignore::{self, Rules},
        names::DOT_GIT,
    },
    tree::note,
};

#[derive(Default, Serialize, Deserialize)]
pub struct Stock {
    pub paths: Vec<RepoPathBuf>,
}

pub struct Patterns(Option<Rules>);

impl Patterns {
    pub fn new(lines: &[String]) -> Self {
        Self((!lines.is_empty()).then(|| Rules::default().with(RepoPath::TOP, lines.join("\n").as_bytes())))
    }

    fn cover(&self, path: &RepoPath, is_folder: bool) -> bool {
        let covers =
            |rules: &Rules| rules.excludes(path, is_folder) || path.parents().any(|it| rules.excludes(it, true));
        self.0.as_ref().is_some_and(covers)
    }

    /// The outermost paths below `folder` that they cover.
    fn find(&self, call: &Call, top: &Path, folder: &RepoPath) -> Result<Vec<RepoPathBuf>> {
        let Some(rules) = &self.0 else { return Ok(Vec::new()) };
        let is_covered = !folder.is_top() && self.cover(folder, true);
        walk::paths(call, top, folder, |path, is_folder| match () {
            () if path.name() == DOT_GIT => Choice::Skip,
            () if is_covered || rules.excludes(path, is_folder) => Choice::Take,
            () => Choice::Enter,
        })
    }
}

fn is_folder(full: &Path) -> bool {
    fs::symlink_metadata(full).is_ok_and(|found| found.is_dir())
}

/// A virtual environment or a cache may have no rule but its own.
fn is_ignored(top: &Path, path: &RepoPath, class: PathClass) -> bool {
    let ignores_all = |text: Vec<u8>| {
        let mut rules = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end);
        rules.clone().any(|rule| rule == b"*") && !rules.any(|rule| rule.starts_with(b"!"))
    };
    let own_rules = || ignore::read_rule_file(top, path, ignore::FILE_NAME).ok().flatten();
    class == PathClass::Ignored
        || class == PathClass::Other && is_folder(&path.under(top)) && own_rules().is_some_and(ignores_all)
}

fn list_of(spare: &Spare) -> PathBuf {
    spare.path().join("ignored.json")
}

fn place_of(spare: &Spare, number: usize) -> PathBuf {
    spare.path().join(format!("ignored-{number}"))
}

impl Stock {
    /// The outermost paths that `tree` ignores and `wanted` covers.
    pub fn find(tree: &Repository, wanted: &Patterns) -> Result<Self> {
        let (call, top, mut paths) = (&tree.call, tree.top(), Vec::new());
        let mut matches = wanted.find(call, top, RepoPath::TOP)?;
        while !matches.is_empty() {
            let classes = tree.classify(&matches)?;
            for (path, class) in std::mem::take(&mut matches).into_iter().zip(classes) {
                if is_ignored(top, &path, class) {
                    paths.push(path);
                } else if class != PathClass::InSubmodule && is_folder(&path.under(top)) {
                    matches.extend(wanted.find(call, top, &path)?);
                }
            }
        }
        Ok(Self { paths })
    }

    pub fn read(spare: &Spare) -> Self {
        note::read(&list_of(spare)).ok().flatten().unwrap_or_default()
    }

    /// Moves the paths out of the spare's checkout, and says whether there was any.
    pub fn put_away(&self, spare: &Spare) -> Result<bool> {
        let (files, mut has_any) = (spare.files(), false);
        for (number, path) in self.paths.iter().enumerate() {
            let is_there = confined::inspect(&files, path)?.is_some();
            has_any |= is_there && platform::rename(path.under(&files), place_of(spare, number)).is_ok();
        }
        if has_any { note::write(&list_of(spare), self).map(|()| true) } else { Ok(false) }
    }

    /// Moves into `tree` those paths that it lacks and ignores, that `wanted` still covers, and that overlap none of
    /// `reserved`. Gives the paths that it moved.
    pub fn pass_on(
        &self,
        spare: &Spare,
        tree: &Repository,
        wanted: &Patterns,
        reserved: &[RepoPathBuf],
    ) -> Result<Self> {
        let (top, mut moved, mut made) = (tree.top(), Vec::new(), Vec::new());
        for (number, path) in self.paths.iter().enumerate() {
            let (place, full) = (place_of(spare, number), path.under(top));
            if !wanted.cover(path, is_folder(&place))
                || overlaps(path, reserved)
                || path.parents_and_self().any(|part| part.name() == DOT_GIT)
            {
                continue;
            }
            let is_way_clear = path.parents().all(|parent| {
                let folder = parent.under(top);
                made.extend(fs::create_dir(&folder).is_ok().then(|| folder.clone()));
                is_folder(&folder)
            });
            if is_way_clear && fs::symlink_metadata(&full).is_err() && platform::rename(&place, &full).is_ok() {
                moved.push((path.clone(), place));
                fault::point("ignored-passed-on");
            }
        }
        // Only what is on disk can be asked about. What this commit does not ignore would end up in the next one.
        let paths: Vec<_> = moved.iter().map(|(path, _)| path.clone()).collect();
        let classes = if paths.is_empty() { Vec::new() } else { tree.classify(&paths)? };
        let mut passed = Self::default();
        for ((path, place), class) in moved.into_iter().zip(classes) {
            if is_ignored(top, &path, class) {
                passed.paths.push(path);
            } else {
                platform::rename(path.under(top), place).or_else(|_| remove::tree(&path.under(top)))?;
            }
        }
        // Only the empty ones go.
        made.iter().rev().for_each(|folder| drop(fs::remove_dir(folder)));
        Ok(passed)
    }

    /// Deletes from these paths below `top` what `patterns` would bring from the root.
    pub fn delete_what_root_gives(&self, root: &Repository, top: &Path, patterns: &Patterns) -> Result<()> {
        for path in &self.paths {
            let Some(found) = confined::inspect(top, path)? else { continue };
            let covered = match found.is_dir() {
                is_folder if patterns.cover(path, is_folder) => vec![path.clone()],
                true => patterns.find(&root.call, top, path)?,
                false => Vec::new(),
            };
            for path in covered.iter().filter(|path| fs::symlink_metadata(path.under(root.top())).is_ok()) {
                remove::tree(&path.under(top))?;
            }
        }
        Ok(())
    }
}

pub fn overlaps(path: &RepoPath, others: &[RepoPathBuf]) -> bool {
    others.iter().any(|other| other.is_within(path) || path.is_within(other))
}
