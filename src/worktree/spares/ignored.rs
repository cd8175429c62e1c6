//! The ignored paths that pass from one worktree to the next. A spare keeps them apart from its checkout, by number.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{optional::optional, pool::Spare, relocate::relocate};
use crate::{
    call::Call,
    error::{IoContext, Result},
    fault,
    fs::{
        RepoPath, RepoPathBuf, confined, database, platform, privacy,
        relocation::Relocation,
        remove, special,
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
    /// The worktree that they were in.
    #[serde(default)]
    folder: Option<String>,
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

/// The side files of a database. Nothing for any other path.
fn logs_of(top: &Path, path: &RepoPath) -> Result<Vec<RepoPathBuf>> {
    confined::inspect(top, path)?.map_or(Ok(Vec::new()), |found| database::side_files(top, path, &found))
}

/// Renames a path, which stays closed to all whom the folders above it kept out.
fn move_closed(from: &Path, to: &Path) -> Result<()> {
    let attempt = || {
        let found = fs::symlink_metadata(from)?;
        let closed = from.parent().filter(|_| !found.is_symlink()).and_then(|it| privacy::closed_mode(it, to, &found));
        closed.map_or(Ok(()), |mode| special::set_mode(from, mode))?;
        platform::rename(from, to)
    };
    attempt().cannot("move", from)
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
        let mut sides = Vec::new();
        for path in &paths {
            sides.extend(logs_of(top, path)?.into_iter().filter(|side| !paths.contains(side)));
        }
        let classes = if sides.is_empty() { Vec::new() } else { tree.classify(&sides)? };
        paths.extend(sides.into_iter().zip(classes).filter(|(_, it)| *it == PathClass::Ignored).map(|(side, _)| side));
        Ok(Self { paths, folder: top.to_str().map(str::to_owned) })
    }

    /// Drops the paths that overlap `kept`, and then each part of a database that is no longer whole.
    pub fn leave_out(&mut self, top: &Path, kept: &[RepoPathBuf]) -> Result<()> {
        self.paths.retain(|path| !path.overlaps(kept));
        let mut partial = Vec::new();
        for path in &self.paths {
            let owner = database::owner_of(path).filter(|owner| owner.under(top).is_file()).unwrap_or(path);
            let logs = logs_of(top, owner)?;
            let is_listed = |member: &RepoPath| self.paths.iter().any(|it| **it == *member);
            let is_whole = logs.is_empty() || is_listed(owner) && logs.iter().all(|log| is_listed(log));
            if !is_whole {
                partial.push(path.clone());
            }
        }
        self.paths.retain(|path| !partial.contains(path));
        Ok(())
    }

    /// The database that a path is a side file of, or else the path itself. They pass on together or not at all.
    fn leader_of<'a>(&self, path: &'a RepoPath) -> &'a RepoPath {
        database::owner_of(path).filter(|owner| self.paths.iter().any(|it| **it == **owner)).unwrap_or(path)
    }

    pub fn read(spare: &Spare) -> Self {
        note::read(&list_of(spare)).ok().flatten().unwrap_or_default()
    }

    /// Moves the paths out of the spare's checkout, and says whether there was any.
    pub fn put_away(&self, spare: &Spare) -> Result<bool> {
        let (files, mut has_any) = (spare.files(), false);
        for (number, path) in self.paths.iter().enumerate() {
            if confined::inspect(&files, path)?.is_some() {
                has_any |= move_closed(&path.under(&files), &place_of(spare, number)).is_ok();
            }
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
            let leader = self.leader_of(path);
            if !wanted.cover(leader, is_folder(&place))
                || database::members(leader).any(|member| member.overlaps(reserved))
                || path.parents_and_self().any(|part| part.name() == DOT_GIT)
            {
                continue;
            }
            let is_way_clear = path.parents().all(|parent| {
                let folder = parent.under(top);
                made.extend(fs::create_dir(&folder).is_ok().then(|| folder.clone()));
                is_folder(&folder)
            });
            if is_way_clear
                && fs::symlink_metadata(&full).is_err()
                && self.relocate(tree, path, &place)?
                && move_closed(&place, &full).is_ok()
            {
                moved.push((path.clone(), place));
                fault::point("ignored-passed-on");
            }
        }
        // Only what is on disk can be asked about. What this commit does not ignore would end up in the next one.
        let paths: Vec<_> = moved.iter().map(|(path, _)| path.clone()).collect();
        let classes = if paths.is_empty() { Vec::new() } else { tree.classify(&paths)? };
        let mut passed = Self::default();
        let refused =
            paths.iter().zip(classes).filter(|(path, class)| !is_ignored(top, path, *class)).map(|(it, _)| it);
        let stayed = self.paths.iter().enumerate().filter(|(at, _)| place_of(spare, *at).exists()).map(|(_, it)| it);
        let incomplete: HashSet<_> = refused.chain(stayed).map(|path| self.leader_of(path)).collect();
        for (path, place) in moved {
            if !incomplete.contains(self.leader_of(&path)) {
                passed.paths.push(path);
            } else {
                platform::rename(path.under(top), place).or_else(|_| remove::tree(&path.under(top)))?;
            }
        }
        // Only the empty ones go.
        made.iter().rev().for_each(|folder| drop(fs::remove_dir(folder)));
        Ok(passed)
    }

    /// `false` if the path would not work in `tree`.
    fn relocate(&self, tree: &Repository, path: &RepoPath, place: &Path) -> Result<bool> {
        let Some(from) = self.folder.as_deref().map(Path::new).filter(|from| *from != tree.top()) else {
            return Ok(true);
        };
        let relocated = relocate(&tree.call, Relocation { from, to: tree.top() }, path, place);
        Ok(optional(&tree.call, "an ignored path does not pass on", relocated)?.is_some())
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
                logs_of(top, path)?.iter().try_for_each(|log| remove::file(&log.under(top)))?;
                remove::tree(&path.under(top))?;
            }
        }
        Ok(())
    }
}
