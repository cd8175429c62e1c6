//! Finding the conflicts that a branch's commits hold, and that are still open at its tip.
//!
//! Few branches add a marker at all. For those that do, the file is compared with the versions that it has had, also in
//! the commits that were squashed or amended away, which the branch's reflog has.

use std::collections::{BTreeSet, HashSet};

use super::{
    conflicts,
    markers::{CLOSING, OPENING, Text},
    versions::{CONFLICTED_POINTER_BYTES, Versions},
};
use crate::{
    error::Result,
    fs::{RepoPath, RepoPathBuf},
    git::{BranchName, Change, CommitSummary, Entry, HeadMove, Id, IfDamaged, Repository, lfs},
};

/// How many of the commits that only the reflog has are searched, newest first.
const MOST_FORMER_TIPS: usize = 100;

/// The commits that a branch would bring to another.
pub struct Brought<'a> {
    pub repository: &'a Repository,
    pub branch: &'a BranchName,
    pub tip: Id,
    /// The commits at which the two branches meet.
    pub bases: &'a [Id],
    pub commits: &'a [CommitSummary],
}

impl Brought<'_> {
    /// What each of the commits changes. Of a merge, that is only where it is like none of its parents.
    pub fn changes_of(&self, commits: &[CommitSummary]) -> Result<Vec<Change>> {
        let (merges, plain): (Vec<_>, Vec<_>) = commits.iter().partition(|commit| commit.parents.len() > 1);
        let mut changes = self.repository.changes_of_each(&plain)?;
        for merge in merges {
            let mut own = self.repository.changes(Some(merge.parents[0]), merge.id)?;
            for parent in &merge.parents[1..] {
                let unlike = self.repository.changes(Some(*parent), merge.id)?;
                let unlike: HashSet<_> = unlike.into_iter().map(|change| change.path).collect();
                own.retain(|change| unlike.contains(&change.path));
            }
            changes.extend(own);
        }
        Ok(changes)
    }

    /// `landing` is what would change in the other branch, from one commit or tree to another, if that is known.
    pub fn open_conflicts(&self, landing: Option<(Option<Id>, Id, &[Change])>) -> Result<BTreeSet<RepoPathBuf>> {
        let mut open = self.untouched_since_eviction()?;
        if let Some((from, to, changes)) = landing
            && self.maybe_marked(from, to, changes)?.is_empty()
        {
            return Ok(open);
        }
        let fork = self.bases.first().copied();
        let changes = self.repository.changes(fork, self.tip)?;
        let suspects = self.maybe_marked(fork, self.tip, &changes)?;
        for change in changes.iter().filter(|change| suspects.contains(&change.path)) {
            if self.is_in_conflict(change)? {
                open.insert(change.path.clone());
            }
        }
        Ok(open)
    }

    /// The conflicts that evictions have named, and that nobody has changed or settled since.
    pub fn untouched_since_eviction(&self) -> Result<BTreeSet<RepoPathBuf>> {
        let Self { repository, commits, .. } = *self;
        let is_rewritten = |moved: &HeadMove| {
            moved.reason.contains(conflicts::EVICTION_MESSAGE) && !commits.iter().any(|commit| commit.id == moved.to)
        };
        let has_rewritten = repository.moves_of(Some(self.branch))?.iter().any(is_rewritten);
        let former = if has_rewritten { self.former_commits()? } else { Vec::new() };
        let history = || commits.iter().chain(&former);
        let mut open = BTreeSet::new();
        // To go back to where an eviction began is to give its conflicts up.
        for eviction in history().filter(|commit| commit.parents.first() != Some(&self.tip)) {
            for path in conflicts::evicted(eviction) {
                let Some(now) = repository.entry_at(self.tip, path)? else { continue };
                let mut is_open = match conflicts::was_left_as(eviction, now.id) {
                    Some(is_as_left) => is_as_left,
                    None => repository.entry_at(eviction.id, path)? == Some(now),
                };
                for resolution in history().filter(|commit| conflicts::resolves(commit, path)) {
                    let is_earlier =
                        resolution.id != eviction.id && repository.count_commits(resolution.id, &[eviction.id])? == 0;
                    is_open = is_open && is_earlier;
                }
                open.extend(is_open.then(|| path.to_owned()));
            }
        }
        Ok(open)
    }

    /// At least those of `changes` that add a marker.
    fn maybe_marked(&self, from: Option<Id>, to: Id, changes: &[Change]) -> Result<HashSet<RepoPathBuf>> {
        let mut found = HashSet::from_iter(self.repository.files_mentioning(from, to, changes, &[OPENING, CLOSING])?);
        let hidden = self.maybe_hiding_markers(changes)?;
        if !hidden.is_empty() {
            // A filter that fails here shows nothing.
            let texts = self.repository.smudged_texts(&hidden).or_keep(Vec::new())?;
            let marked =
                hidden.iter().zip(texts).filter(|(_, it)| it.as_ref().is_some_and(|it| Text::new(it).has_markers()));
            found.extend(marked.map(|((path, _), _)| (*path).to_owned()));
        }
        Ok(found)
    }

    /// The files with a filter that a merge driver, a merge commit or an eviction may have left a conflict in.
    fn maybe_hiding_markers<'c>(&self, changes: &'c [Change]) -> Result<Vec<(&'c RepoPath, Entry)>> {
        if !self.repository.config()?.has_filters() {
            return Ok(Vec::new());
        }
        let files = changes.iter().filter_map(|it| Some((&*it.path, it.new.filter(|new| new.mode.is_regular_file())?)));
        let mut files: Vec<_> = files.collect();
        let filtered = self.repository.filtered_among(&Vec::from_iter(files.iter().map(|(path, _)| *path)))?;
        files.retain(|(path, _)| filtered.contains(*path));
        if files.is_empty() {
            return Ok(files);
        }
        let mut merged = HashSet::new();
        for commit in self.commits {
            merged.extend(conflicts::evicted(commit).map(RepoPath::to_owned));
            if commit.parents.len() > 1 {
                merged.extend(self.changes_of(std::slice::from_ref(commit))?.into_iter().map(|change| change.path));
            }
        }
        let driven = self.repository.with_attribute("merge", &Vec::from_iter(files.iter().map(|(path, _)| *path)))?;
        let mut hiding = Vec::new();
        for (path, entry) in files {
            let fits = |size| CONFLICTED_POINTER_BYTES.contains(&size);
            let size = || self.repository.text(entry.id).map(|stored| stored.as_deref().and_then(lfs::size_of));
            if merged.contains(path) || driven.contains(path) && size()?.is_none_or(fits) {
                hiding.push((path, entry));
            }
        }
        Ok(hiding)
    }

    /// `change` leads from the fork point to the tip.
    fn is_in_conflict(&self, Change { path, old, new }: &Change) -> Result<bool> {
        let versions = Versions::of(self.repository, path)?;
        let Some(text) = versions.marked(*new)? else { return Ok(false) };
        let mut text = versions.in_commits(self.bases)?.iter().fold(text, Text::without_markers_of);
        if !text.has_markers() {
            return Ok(false);
        }
        let former = self.former_commits()?;
        let history: Vec<_> = self.commits.iter().chain(&former).collect();
        let mut names = BTreeSet::from([path.clone()]);
        // A new file may have been any of those that went.
        if old.is_none() {
            let mut changes = self.changes_of(self.commits)?;
            let gone: Vec<_> = changes.extract_if(.., |change| change.new.is_none()).collect();
            changes.extend(self.changes_of(&former).if_damaged(Vec::new())?);
            let edited: HashSet<_> = changes.iter().filter(|it| it.new.is_some()).map(|it| &it.path).collect();
            for Change { path: name, old, .. } in &gone {
                if edited.contains(name) {
                    names.insert(name.clone());
                }
                let versions = Versions::of(self.repository, name)?;
                text = versions.in_commits(self.bases)?.iter().fold(text, Text::without_markers_of);
                if versions.texts(*old)?.iter().any(|earlier| text.has_side_from(earlier)) {
                    return Ok(true);
                }
            }
        }
        for name in &names {
            if self.comes_from(&text, name, &history)? {
                return Ok(true);
            }
        }
        Ok(text.has_stray_of_git())
    }

    /// Whether the markers of `text` are those of a conflict that the file `name` has had in `history`.
    fn comes_from(&self, text: &Text, name: &RepoPath, history: &[&CommitSummary]) -> Result<bool> {
        let versions = Versions::of(self.repository, name)?;
        let mut seen = HashSet::new();
        let commits = history.iter().flat_map(|commit| commit.parents.iter().chain([&commit.id]));
        for commit in BTreeSet::from_iter(commits.chain(self.bases)) {
            let entry = self.repository.entry_at(*commit, name).if_damaged(None)?.filter(|entry| seen.insert(entry.id));
            if versions.texts(entry).if_damaged(Vec::new())?.iter().any(|earlier| text.has_side_from(earlier)) {
                return Ok(true);
            }
        }
        // Where a commit is known to have had the conflict, a lone marker counts too, and so do sides that were edited.
        let may_have_it =
            |it: &&&CommitSummary| it.parents.len() > 1 || conflicts::evicted(it).any(|path| path == name);
        for commit in history.iter().filter(may_have_it) {
            let is_left = || -> Result<bool> {
                let Some(then) = versions.marked(self.repository.entry_at(commit.id, name)?)? else { return Ok(false) };
                let sides = versions.in_commits(&commit.parents)?;
                Ok(then.has_conflict_of(&sides) && text.has_conflict_of(&sides))
            };
            if is_left().if_damaged(false)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Those that the branch has stood on, and no longer has.
    fn former_commits(&self) -> Result<Vec<CommitSummary>> {
        let mut known: HashSet<_> = self.commits.iter().map(|commit| commit.id).collect();
        let tips = self.repository.former_tips(self.branch)?.into_iter().rev().filter(|tip| known.insert(*tip));
        let mut commits = Vec::new();
        for tip in tips.take(MOST_FORMER_TIPS) {
            let stored = self.repository.read_commit(tip).map(Some).if_damaged(None)?;
            commits.extend(stored.map(|it| CommitSummary { id: it.id, parents: it.parents, message: it.message }));
        }
        Ok(commits)
    }
}
