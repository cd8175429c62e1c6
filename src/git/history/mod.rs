//! Walking commits and reading trees. Libgit2 walks, unless a branch is simply a few commits ahead.
//!
//! `unpushed` finds the commits of which there is no other copy, and `picked` those whose patch another branch has.
//! `remembered` keeps what single commits have changed.

mod picked;
mod remembered;
mod rewrite;
pub mod unpushed;

use std::collections::HashSet;

use gix_object::CommitRefIter;
use memchr::memmem;

use super::{
    BranchName,
    model::*,
    native::{Attempt, Native, Stop, allow::Topic, decline},
    objects::{from_libgit2, to_libgit2, tree},
};
use crate::{
    error::Result,
    fs::{RepoPath, RepoPathBuf},
};

const FEW_COMMITS: usize = 4;
/// Looking so many paths up costs less than comparing two trees that have drifted apart.
const FEW_PATHS: usize = 16;

impl Native {
    pub fn abbreviate(&self, id: Id) -> Attempt<String> {
        self.objects.abbreviate(id, &self.config)
    }

    pub fn blob(&self, id: Id) -> Attempt<Vec<u8>> {
        Ok(self.objects.blob(id)?)
    }

    pub fn text(&self, id: Id) -> Attempt<Option<Vec<u8>>> {
        Ok(self.objects.text(id)?)
    }

    pub fn store(&self, kind: ObjectKind, content: &[u8]) -> Attempt<Id> {
        Ok(self.objects.write(kind, content)?)
    }

    pub fn entry_at(&self, tree: Id, path: &RepoPath) -> Attempt<Option<Entry>> {
        self.allow(&[Topic::History])?;
        Ok(tree::entry_at(&self.objects, tree, path)?)
    }

    pub fn changes(&self, from: Option<Id>, to: Id) -> Attempt<Vec<Change>> {
        self.allow(&[Topic::History])?;
        Ok(tree::changes(self, from, to)?)
    }

    pub fn differ_at(&self, one: Id, other: Id, paths: &HashSet<RepoPathBuf>) -> Attempt<bool> {
        if paths.len() > FEW_PATHS {
            return Ok(self.changes(Some(one), other)?.iter().any(|change| paths.contains(&change.path)));
        }
        let file = |commit, path| self.entry_at(commit, path).map(|found| found.filter(|it| it.mode != Mode::Tree));
        for path in paths {
            if file(one, path)? != file(other, path)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn tree_with(&self, base: Id, changes: &[Change]) -> Attempt<Id> {
        self.allow(&[Topic::History])?;
        Ok(tree::patched(&self.objects, base, changes)?)
    }

    pub fn changes_of_each(&self, commits: &[&CommitSummary]) -> Attempt<Vec<Change>> {
        self.allow(&[Topic::History])?;
        let mut all = Vec::new();
        for commit in commits {
            let key @ (parent, id) = (commit.parents.first().copied(), commit.id);
            all.extend(match remembered::get(key) {
                Some(changes) => changes,
                None => self.changes(parent, id).inspect(|changes| remembered::put(key, changes))?,
            });
        }
        Ok(all)
    }

    pub fn files_mentioning(
        &self,
        _: Option<Id>,
        _: Id,
        changes: &[Change],
        words: &[&str],
    ) -> Attempt<Vec<RepoPathBuf>> {
        self.allow_reading(changes)?;
        let finders: Vec<_> = words.iter().map(memmem::Finder::new).collect();
        let longest = words.iter().map(|word| word.len()).max().unwrap_or_default();
        let call = &self.call;
        let found = self.map(changes, changes.len(), |objects, Change { path, new, .. }| {
            let edited = new.filter(|new| new.mode.is_regular_file());
            let blob = edited.map(|new| objects.open_blob(new.id)).transpose()?.filter(|blob| !blob.is_binary());
            let mut is_found = false;
            let mut window = Vec::new();
            let mut search = |piece: &[u8]| {
                // The word may begin in the piece before.
                window.drain(..window.len().saturating_sub(longest));
                window.extend(piece);
                is_found = is_found || finders.iter().any(|finder| finder.find(&window).is_some());
                call.check()
            };
            blob.map_or(Ok(()), |blob| blob.pour(&mut search))?;
            Ok(is_found.then(|| path.clone()))
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    pub fn merge_bases(&self, one: Id, other: Id) -> Attempt<Vec<Id>> {
        self.allow(&[Topic::History])?;
        if self.few_commits_since(one, other).is_some() {
            return Ok(vec![one]);
        }
        if let Some((_, bases)) = self.last_bases.borrow().as_ref().filter(|(pair, _)| *pair == [one, other]) {
            return Ok(bases.clone());
        }
        let repository = self.objects.libgit2()?;
        let bases: Vec<_> = match to_libgit2(one).and_then(|one| repository.merge_bases(one, to_libgit2(other)?)) {
            Ok(bases) => bases.iter().copied().map(from_libgit2).collect(),
            Err(cause) => decline!("a history without a common ancestor ({})", cause.message()),
        };
        self.last_bases.replace(Some(([one, other], bases.clone())));
        Ok(bases)
    }

    pub fn count_commits(&self, tip: Id, beyond: &[Id]) -> Attempt<usize> {
        Ok(self.walk(tip, beyond)?.len())
    }

    pub fn commits(&self, tip: Id, beyond: &[Id]) -> Attempt<Vec<CommitSummary>> {
        let summaries = self.walk(tip, beyond)?.into_iter().map(|id| self.call.check().and_then(|()| self.summary(id)));
        Ok(summaries.collect::<Result<_>>()?)
    }

    pub fn branches(&self) -> Attempt<Vec<(BranchName, Id)>> {
        self.allow(&[Topic::History])?;
        let parse = |reference: git2::Reference<'_>| {
            let name = BranchName::of_ref(str::from_utf8(reference.name_bytes()).ok()?)?;
            Some((name, from_libgit2(reference.target()?)))
        };
        match self.objects.libgit2()?.references().and_then(Iterator::collect::<Result<Vec<_>, _>>) {
            Ok(references) => Ok(references.into_iter().filter_map(parse).collect()),
            Err(cause) => decline!("refs that libgit2 cannot read ({})", cause.message()),
        }
    }

    pub fn is_under_a_ref(&self, commit: Id, except: Option<&BranchName>) -> Attempt<bool> {
        self.allow(&[Topic::History])?;
        let repository = self.objects.libgit2()?;
        let except = except.map(BranchName::full_name).unwrap_or_default();
        let counts =
            |name: &[u8]| name != except.as_bytes() && LASTING_REFS.iter().any(|it| name.starts_with(it.as_bytes()));
        let unreadable =
            |cause: git2::Error| Stop::Declined(format!("refs that libgit2 cannot read ({})", cause.message()));
        let mut tips = Vec::new();
        for reference in repository.references().map_err(unreadable)? {
            let reference = reference.map_err(unreadable)?;
            let Some(target) = reference.target().filter(|_| counts(reference.name_bytes())) else { continue };
            match reference.peel(git2::ObjectType::Any) {
                Ok(tip) if tip.kind() == Some(git2::ObjectType::Commit) => tips.push(from_libgit2(tip.id())),
                // A tag may name a tree or a blob.
                Ok(_) => {}
                // A ref whose object is gone holds nothing.
                Err(_) if !self.objects.contains(from_libgit2(target))? => {}
                Err(cause) => return Err(unreadable(cause)),
            }
        }
        Ok(self.walk(commit, &tips)?.is_empty())
    }

    fn summary(&self, id: Id) -> Result<CommitSummary> {
        let commit = self.objects.read(ObjectKind::Commit, id)?;
        let message = memmem::find(&commit, b"\n\n").map_or(&[][..], |end| &commit[end + 2..]).to_vec();
        Ok(CommitSummary { id, parents: CommitRefIter::from_bytes(&commit, id.kind()).parent_ids().collect(), message })
    }

    fn walk(&self, tip: Id, beyond: &[Id]) -> Attempt<Vec<Id>> {
        self.allow(&[Topic::History])?;
        if beyond.contains(&tip) {
            return Ok(Vec::new());
        }
        if let [base] = beyond
            && let Some(commits) = self.few_commits_since(*base, tip)
        {
            return Ok(commits);
        }
        let walk = |repository: &git2::Repository| {
            let mut walk = repository.revwalk()?;
            walk.push(to_libgit2(tip)?)?;
            beyond.iter().try_for_each(|beyond| walk.hide(to_libgit2(*beyond)?))?;
            walk.take_while(|_| self.call.check().is_ok()).map(|id| id.map(from_libgit2)).collect::<Result<_, _>>()
        };
        match walk(self.objects.libgit2()?) {
            Ok(commits) => Ok(self.call.check().map(|()| commits)?),
            Err(cause) => decline!("a history that libgit2 cannot read ({})", cause.message()),
        }
    }

    /// The commits of `tip`, if it is `base` with a short straight line on top, which is the usual case.
    /// `None` leaves the question, and any failure, to a full walk.
    fn few_commits_since(&self, base: Id, tip: Id) -> Option<Vec<Id>> {
        let mut commits = Vec::new();
        let mut next = tip;
        while next != base {
            let [parent] = self.summary(next).ok().filter(|_| commits.len() < FEW_COMMITS)?.parents[..] else {
                return None;
            };
            commits.push(std::mem::replace(&mut next, parent));
        }
        // A shallow clone has commits whose parents do not count.
        matches!(self.layout.common_dir.join("shallow").try_exists(), Ok(false)).then_some(commits)
    }
}
