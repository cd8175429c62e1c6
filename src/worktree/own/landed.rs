//! Finding the last of an item's commits whose changes the base has under other ids, as after a squash or a rebase.
//!
//! A landing of ours has noted its rewrites. For one made elsewhere, only the changes can tell.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeMap, HashMap, HashSet},
    rc::Rc,
};

use super::{base, range::Range};
use crate::{
    error::Result,
    fs::RepoPathBuf,
    git::{BranchName, Change, Entry, Id, IfDamaged, ObjectKind, Prediction, Repository, stand_in_commit},
    tree::{Fork, ItemRecord, Rewrites},
};

/// The most commits, of either side, whose changes are compared. Through git, each costs a process.
const MOST_SEARCHED: usize = 100;

/// What a commit has at each path where it differs from another.
type Differences = HashMap<RepoPathBuf, Option<Entry>>;

/// One commit of the base, with the paths that it changed.
struct Step {
    commit: Id,
    parent: Id,
    paths: HashSet<RepoPathBuf>,
}

/// Asks which changes one commit of the base branch has.
pub struct Search<'a> {
    repository: &'a Repository,
    base: Id,
    differences: RefCell<HashMap<(Id, Id), Rc<Differences>>>,
    steps: OnceCell<Vec<Step>>,
}

#[derive(Default)]
pub struct Found {
    /// It and all before it have landed.
    pub last: Option<Id>,
    /// Whether both sides have changed some file, without which the base has none of the item's patches.
    pub is_overlapping: bool,
}

impl<'a> Search<'a> {
    pub fn new(repository: &'a Repository, base: Id) -> Self {
        Self { repository, base, differences: RefCell::default(), steps: OnceCell::new() }
    }

    /// `branch` is the item's, whose record says which other branches its first commits came from.
    pub fn find(&self, range: &Range, branch: Option<&BranchName>) -> Result<Found> {
        // A straight line on top of the base has nothing that could have landed.
        let Some(start) = range.start().filter(|start| *start != self.base || range.has_merges()) else {
            return Ok(Found::default());
        };
        let rewrites = Rewrites::read(&self.repository.layout)?;
        let mut last = None;
        for commit in range.0.iter().rev() {
            if self.has_copy(&rewrites, commit.id)? {
                last = Some(commit.id);
                break;
            }
        }
        for fork in
            branch.map(|branch| ItemRecord::forks_of(&self.repository.layout, branch)).transpose()?.unwrap_or_default()
        {
            if range.beyond(last).iter().any(|commit| commit.id == fork.commit)
                && self.has_landed_with_its_branch(&fork)?
            {
                last = Some(fork.commit);
            }
        }
        let mut rest = range.beyond(last);
        rest.truncate(MOST_SEARCHED);
        let plain: Vec<_> = rest.iter().copied().filter(|commit| commit.parents.len() == 1).collect();
        let changes = self.repository.changes_of_each(&plain)?;
        let paths: HashSet<_> = changes.into_iter().map(|change| change.path).collect();
        let is_overlapping = !paths.is_empty() && self.repository.differ_at(start, self.base, &paths)?;
        if !is_overlapping {
            return Ok(Found { last, is_overlapping });
        }

        // For each commit that comes after the last landed one, the commit that its changes are measured from.
        let mut origins = HashMap::new();
        origins.extend(last.map(|last| (last, last)));
        let mut previous = None;
        for commit in rest {
            let origin = match (&commit.parents[..], last) {
                (parents, Some(_)) if !parents.iter().any(|parent| origins.contains_key(parent)) => continue,
                ([parent], _) => origins.get(parent).copied().unwrap_or(*parent),
                _ => match (&self.repository.merge_bases(self.base, commit.id)?[..], last) {
                    (bases, Some(last)) => ancestor(self.repository, bases, last)?,
                    ([base, ..], None) => *base,
                    ([], None) => continue,
                },
            };
            // Along a straight line the changes add up, which spares comparing ever more distant trees.
            let wanted = match (&commit.parents[..], previous.take()) {
                (&[parent], _) if parent == origin => self.repository.changes_of_each(&[commit])?,
                (&[parent], Some((ends, earlier))) if ends == (origin, parent) => {
                    added_up(earlier, self.repository.changes_of_each(&[commit])?)
                }
                _ => self.repository.changes(Some(origin), commit.id)?,
            };
            if self.has_wanted(origin, commit.id, &wanted, last.is_some())? {
                last = Some(commit.id);
                origins = HashMap::from([(commit.id, commit.id)]);
            } else {
                origins.insert(commit.id, origin);
                previous = Some(((origin, commit.id), wanted));
            }
        }
        Ok(Found { last, is_overlapping })
    }

    /// The commits of `tip` for which the base has another with the same patch id.
    pub fn picked(&self, tip: Id) -> Result<HashSet<Id>> {
        if self.repository.count_commits(self.base, &[tip])? > MOST_SEARCHED {
            return Ok(HashSet::new());
        }
        self.repository.already_picked(tip, self.base).or_keep(HashSet::new())
    }

    /// Whether the base has the changes from `from` to `to`, or had them and has changed those files again.
    /// `is_likely` says that the changes before them have landed.
    pub fn has_changes(&self, from: Id, to: Id, is_likely: bool) -> Result<bool> {
        self.has_wanted(from, to, &self.repository.changes(Some(from), to)?, is_likely)
    }

    fn has_wanted(&self, from: Id, to: Id, wanted: &[Change], is_likely: bool) -> Result<bool> {
        if wanted.is_empty() {
            return Ok(is_likely);
        }
        let present = self.differences(from, self.base)?;
        if !is_likely && !wanted.iter().any(|change| present.contains_key(&change.path)) {
            return Ok(false);
        }
        if self.is_in(self.base, from, to, wanted)? {
            return Ok(true);
        }
        // A file that many commits change would cost a merge for each, so a wider one is tried only with a reason.
        let is_wider_tried = OnceCell::new();
        let conflicts = || matches!(self.repository.merge_trees(from, self.base, to), Ok(Prediction::Conflicts(_)));
        for Step { commit, parent, paths } in self.steps(from)? {
            if wanted.iter().all(|change| paths.contains(&change.path))
                && (paths.len() == wanted.len() || *is_wider_tried.get_or_init(|| is_likely || conflicts()))
                && self.is_in(*commit, from, to, wanted)?
                && !self.is_in(*parent, from, to, wanted)?
            {
                // Work that has been reverted as a whole may land again. If it came together with the changes before it,
                // the whole is the commit that brought both.
                let (from, to) = if is_likely { (*parent, *commit) } else { (from, to) };
                let undone = self.repository.changes(Some(to), from)?;
                return Ok(!self.is_in(self.base, to, from, &undone)?);
            }
        }
        Ok(false)
    }

    /// A commit may land only together with later ones of its branch, or after it was amended there. Its own changes then
    /// cannot tell.
    pub fn has_landed_with_its_branch(&self, fork: &Fork) -> Result<bool> {
        let repository = self.repository;
        for tip in base::tips_named(repository, &fork.from)?.into_iter().filter(|tip| *tip != fork.commit) {
            let range = Range::of(repository, tip, &[self.base])?;
            let unlanded = range.beyond(self.find(&range, None)?.last);
            let is_landed = match range.contains(fork.commit) {
                true => !unlanded.iter().any(|commit| commit.id == fork.commit),
                false => unlanded.is_empty() && has_rewrite(repository, tip, fork.commit)?,
            };
            if is_landed {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the base has a commit that the log gives for `original`, or for a copy of it.
    pub fn has_copy(&self, rewrites: &Rewrites, original: Id) -> Result<bool> {
        let mut pending = Vec::from_iter(rewrites.copies_of(original));
        let mut seen = HashSet::from([original]);
        while let Some(copy) = pending.pop() {
            if !seen.insert(copy) {
                continue;
            }
            // A copy that never landed may have been pruned.
            let is_there = self.repository.missing(ObjectKind::Commit, &[copy])?.is_empty();
            if is_there && self.repository.count_commits(copy, &[self.base]).if_damaged(1)? == 0 {
                return Ok(true);
            }
            pending.extend(rewrites.copies_of(copy));
        }
        Ok(false)
    }

    /// Whether `commit` would stay as it is if it got `wanted`, the changes from `from` to `to`.
    fn is_in(&self, commit: Id, from: Id, to: Id, wanted: &[Change]) -> Result<bool> {
        let present = self.differences(from, commit)?;
        if !wanted.iter().all(|change| present.contains_key(&change.path)) {
            return Ok(false);
        }
        // A file that is gone may only have been renamed, and its deletion is then still to come.
        let may_be_renamed = present.len() > wanted.len() && wanted.iter().any(|change| change.new.is_none());
        if !may_be_renamed && wanted.iter().all(|change| present.get(&change.path) == Some(&change.new)) {
            return Ok(true);
        }
        let ours = self.repository.read_commit(commit)?.tree;
        let merged = self.repository.merge_trees(from, ours, to);
        merged.map(|merged| matches!(merged, Prediction::Clean { tree } if tree == ours)).or_keep(false)
    }

    fn differences(&self, from: Id, to: Id) -> Result<Rc<Differences>> {
        if let Some(known) = self.differences.borrow().get(&(from, to)) {
            return Ok(known.clone());
        }
        let changes = self.repository.changes(Some(from), to)?;
        let found = Rc::new(Differences::from_iter(changes.into_iter().map(|change| (change.path, change.new))));
        self.differences.borrow_mut().insert((from, to), found.clone());
        Ok(found)
    }

    /// The base's commits since `since`, which is the oldest that is asked about. None if there are too many.
    fn steps(&self, since: Id) -> Result<&[Step]> {
        if let Some(known) = self.steps.get() {
            return Ok(known);
        }
        let mut steps = Vec::new();
        // It takes one commit to make a change, and another to change it again.
        if (2..=MOST_SEARCHED).contains(&self.repository.count_commits(self.base, &[since])?) {
            for commit in self.repository.commits(self.base, &[since])? {
                let Some(&parent) = commit.parents.first() else { continue };
                let changes = self.repository.changes_of_each(&[&commit])?;
                steps.push(Step { commit: commit.id, parent, paths: changes.into_iter().map(|it| it.path).collect() });
            }
        }
        Ok(self.steps.get_or_init(|| steps))
    }
}

/// What two lists of changes do, one after the other.
fn added_up(earlier: Vec<Change>, later: Vec<Change>) -> Vec<Change> {
    let mut sum = BTreeMap::new();
    for Change { path, old, new } in earlier.into_iter().chain(later) {
        sum.entry(path).or_insert((old, new)).1 = new;
    }
    sum.into_iter().filter(|(_, (old, new))| old != new).map(|(path, (old, new))| Change { path, old, new }).collect()
}

/// The commit from which an item's changes count, where `bases` are its merge bases and `below` is the last commit that is not
/// its own. If the item was synced since, that is a stand-in with the changes of both.
pub fn ancestor(repository: &Repository, bases: &[Id], below: Id) -> Result<Id> {
    let Some(&base) = bases.first() else { return Ok(below) };
    let Some(&fork) = repository.merge_bases(base, below)?.first() else { return Ok(base) };
    if fork == base || fork == below {
        return Ok(if fork == base { below } else { base });
    }
    let search = Search::new(repository, base);
    if search.has_copy(&Rewrites::read(&repository.layout)?, below)? || search.has_changes(fork, below, true)? {
        return Ok(base);
    }
    match repository.merge_trees(fork, base, below)? {
        Prediction::Clean { tree } => {
            repository.store(ObjectKind::Commit, &stand_in_commit(tree, &[base, below], "ancestor"))
        }
        Prediction::Conflicts(_) => Ok(base),
    }
}

/// Whether `tip` has an amended version of `original`, which it lacks.
fn has_rewrite(repository: &Repository, tip: Id, original: Id) -> Result<bool> {
    let since: Vec<_> = Range::of(repository, tip, &[original])?.0.iter().take(MOST_SEARCHED).map(|it| it.id).collect();
    let original = repository.read_commit(original)?;
    for other in repository.read_commits(&since)? {
        if repository.is_rewrite(&original, &other)? {
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fs::RepoPath,
        git::{HashKind, Mode, id_of},
    };

    /// Each is a path, with its content before and after. An empty content is a missing file.
    fn changes(list: &[(&str, &str, &str)]) -> Vec<Change> {
        let entry = |content: &str| {
            let id = id_of(HashKind::Sha1, ObjectKind::Blob, content.as_bytes());
            (!content.is_empty()).then_some(Entry { mode: Mode::from_bits(0o100644), id })
        };
        let path = |path: &str| RepoPath::from_checked(path.as_bytes()).to_owned();
        list.iter().map(|(name, old, new)| Change { path: path(name), old: entry(old), new: entry(new) }).collect()
    }

    #[test]
    fn changes_add_up_to_the_difference_between_their_ends() {
        let earlier = [("a", "", "1"), ("b", "1", "2"), ("c", "1", "2"), ("d", "1", ""), ("e/f", "1", "2")];
        let later = [("a", "1", ""), ("b", "2", "3"), ("c", "2", "1"), ("d/g", "", "1"), ("e.h", "", "1")];
        let sum = [("b", "1", "3"), ("d", "1", ""), ("d/g", "", "1"), ("e.h", "", "1"), ("e/f", "1", "2")];
        assert_eq!(added_up(changes(&earlier), changes(&later)), changes(&sum));
    }
}
