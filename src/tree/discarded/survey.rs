//! Finding what a worktree holds the only copy of. When in doubt, it is kept.

use std::path::Path;

use super::{
    account::{Account, Unlisted},
    caches::Caches,
    entry::DiscardedEntry,
    late::SecondLook,
    record::{Ignored, Reason, Record},
    summary,
};
use crate::{
    call::{Call, log},
    error::{Result, fail},
    fs::{
        RepoPath, RepoPathBuf,
        walk::{self, Choice},
    },
    git::{BranchName, HeadMove, Id, IfDamaged, Look, Registration, Repository, Status, names::DOT_GIT},
    timestamp,
    tree::{
        folder,
        locked::LockedFolder,
        nested::{self, Nested},
        stripped,
    },
};

/// The work in a folder.
#[derive(Default)]
pub struct Files {
    kept: Vec<RepoPathBuf>,
    ignored: Vec<Ignored>,
    deleted: Vec<RepoPathBuf>,
    staged_blobs: Option<Vec<Id>>,
    /// The commit that an unfinished merge, cherry-pick or revert brings in.
    incoming: Option<Id>,
}

/// A worktree's work, with an account of all the rest.
pub struct Survey {
    files: Files,
    /// `None` if everything is kept.
    account: Option<Account>,
}

impl Survey {
    /// Of a folder in any state.
    pub fn of(locked: &LockedFolder, caches: Caches) -> Result<Self> {
        let account = Account::open(&locked.path, caches);
        let uncommitted = |tree: &Repository| {
            if !tree.layout.index().exists() {
                fail!(GitFailed, "{} has no index", tree.top().display());
            }
            Files::uncommitted(tree, &tree.status(Look::Everything)?)
        };
        let edits = locked.tree().map_or_else(|| Ok(Files::default()), |tree| uncommitted(tree));
        let found = edits.and_then(|edits| Ok((edits, Nested::find(&locked.root.call, &locked.path)?)));
        Self::or_everything(locked, found.and_then(|(edits, nested)| Self::complete(locked, account, edits, &nested)))
    }

    /// Of a worktree that passes `require_clean`.
    pub fn of_clean(
        locked: &LockedFolder,
        caches: Caches,
        nested: &Nested,
        require_clean: impl FnOnce() -> Result<()>,
    ) -> Result<Self> {
        let account = Account::open(&locked.path, caches);
        require_clean()?;
        Self::or_everything(locked, Self::complete(locked, account, Files::default(), nested))
    }

    fn complete(locked: &LockedFolder, mut account: Account, mut files: Files, nested: &Nested) -> Result<Self> {
        if let Some(tree) = locked.tree()
            && let Some(head) = tree.head()?.commit
        {
            files.kept.extend(stripped::in_checkout(tree, head)?);
        }
        account.keep(files.kept.clone());
        let Unlisted { work, ignored } = account.settle(locked, nested)?;
        Ok(Self { files: Files { ignored, ..files.and(work) }, account: Some(account) })
    }

    /// Keeps all of a folder that git cannot make sense of.
    fn or_everything(locked: &LockedFolder, survey: Result<Self>) -> Result<Self> {
        let LockedFolder { root: Repository { call, .. }, path, .. } = locked;
        if let Some(survey) = survey.map(Some).or_keep(None)? {
            return Ok(survey);
        }
        log!(call, "all of {} is kept, since its status cannot be read", path.display());
        Ok(Self { files: Files::default().and(everything_in(call, path)?), account: None })
    }

    /// Gives what is to be kept of `work` and of the files, and the look that is to follow the removal's rename.
    pub fn into_entry(
        self,
        locked: &LockedFolder,
        work: Work<'_>,
    ) -> Result<(Option<DiscardedEntry>, Option<SecondLook>)> {
        let mut blank = Record::new(&locked.path, work.branch, work.reason);
        blank.head = locked.tree().map(|tree| tree.head().map(|head| head.commit).or_keep(None)).transpose()?.flatten();
        blank.awaits_open = work.reason == Reason::Evicted;
        let mut entry = work.into_entry(locked, self.files)?;
        let Some(account) = self.account else { return Ok((entry, None)) };
        blank.discarded_at = timestamp::iso(account.began);
        entry.iter_mut().for_each(|entry| entry.record.discarded_at.clone_from(&blank.discarded_at));
        Ok((entry, Some(SecondLook { account, blank })))
    }
}

impl Files {
    pub(in crate::tree) fn uncommitted(tree: &Repository, status: &Status) -> Result<Self> {
        let mut files = Self { staged_blobs: status.staged_blobs(), ..Self::default() };
        let submodules = nested::submodules(tree)?;
        // The files that a removal has deleted to make room are none of the agent's deletions.
        let is_thinned = folder::is_thinned(&tree.layout);
        for listed in &status.paths {
            let path = listed.path.clone();
            match &listed.metadata {
                Some(found) if !found.is_dir() || path.join(DOT_GIT).under(tree.top()).exists() => {
                    files.kept.push(path)
                }
                Some(_) if submodules.contains(&path) => {}
                None if is_thinned => {}
                // The files of a folder that took a file's place are listed on their own.
                _ => files.deleted.push(path),
            }
        }
        // Git does not look into a submodule that is not checked out.
        for path in submodules {
            let folder = path.under(tree.top());
            files.kept.extend((!DOT_GIT.under(&folder).exists() && !folder::is_vacant(&folder)?).then_some(path));
        }
        if let Some(unfinished) = tree.unfinished()?.filter(|it| it.ends_with_a_commit()) {
            files.incoming = tree.commits_in(unfinished.marker)?.first().copied();
        }
        Ok(files)
    }

    pub(in crate::tree) fn keeping(mut self, is_kept: impl Fn(&RepoPathBuf) -> bool) -> Self {
        self.kept.retain(is_kept);
        self
    }

    pub fn and(mut self, more: impl IntoIterator<Item = RepoPathBuf>) -> Self {
        self.kept.extend(more);
        self
    }

    fn is_empty(&self) -> bool {
        self.kept.is_empty() && self.ignored.is_empty() && self.deleted.is_empty() && self.staged_blobs.is_none()
    }
}

pub fn everything_in(call: &Call, folder: &Path) -> Result<Vec<RepoPathBuf>> {
    walk::paths(call, folder, RepoPath::TOP, |path, _| if path == DOT_GIT { Choice::Skip } else { Choice::Take })
}

/// The commits that go with a worktree, and why they go.
pub struct Work<'a> {
    pub branch: &'a BranchName,
    pub tip: Option<Id>,
    /// The branch goes too.
    pub is_doomed: bool,
    pub registration: Option<&'a Registration>,
    /// Commits that other branches hold.
    pub safe: &'a [Id],
    pub reason: Reason,
}

impl Work<'_> {
    /// Writes nothing yet. `None` if all of it exists elsewhere.
    pub fn into_entry(self, lock: &LockedFolder, files: Files) -> Result<Option<DiscardedEntry>> {
        let root = &lock.root;
        let (head, mut unsaved) = self.commits(root)?;
        let modules = self.registration.filter(|it| nested::MODULES.under(&it.git_dir).exists());
        let has_unpushed = modules
            .map_or(Ok(false), |it| nested::unpushed_submodule(root, it).map(|found| found.is_some()).or_keep(true))?;
        if files.is_empty() && !has_unpushed && (unsaved.is_empty() || self.is_kept_by_eviction(root, &unsaved)?) {
            return Ok(None);
        }
        let mut record = Record::new(&lock.path, self.branch, self.reason);
        // Files go with the commit that they were made on.
        record.head = if files.is_empty() { unsaved.first().copied().or(head) } else { head };
        unsaved.retain(|commit| Some(*commit) != record.head);
        record.other_commits = unsaved;
        record.awaits_open = self.reason == Reason::Evicted && !files.is_empty();
        let Files { kept, ignored, deleted, staged_blobs, incoming } = files;
        let is_submodule = |path: &RepoPathBuf| path.join(DOT_GIT).under(&lock.path).is_file();
        record.has_submodules = match self.reason {
            Reason::Removed => modules.is_some(),
            Reason::Evicted => modules.is_some() && kept.iter().any(is_submodule),
            Reason::Displaced => false,
        };
        record.has_index = staged_blobs.is_some();
        record.files = kept;
        record.ignored = ignored;
        record.deleted = deleted;
        record.sort();
        let mut entry = DiscardedEntry::new(root, record, incoming, staged_blobs.unwrap_or_default())?;
        entry.safe = self.safe.to_vec();
        Ok(Some(entry))
    }

    /// The commit that the worktree is at, and the tips that only it holds, of which none holds another.
    fn commits(&self, root: &Repository) -> Result<(Option<Id>, Vec<Id>)> {
        let tree = self.registration.map(|registration| root.registered(registration));
        let head = tree.as_ref().map(|tree| tree.head().map(Some).or_keep(None)).transpose()?.flatten();
        let moves = tree.as_ref().map(|tree| tree.head_moves().or_keep(Vec::new()));
        let is_on_other_branch =
            head.as_ref().is_some_and(|head| head.branch.as_ref().is_some_and(|it| it != self.branch));
        let is_detached = head.as_ref().is_some_and(|head| head.branch.is_none());
        let head = head.and_then(|head| head.commit).or(self.tip);

        let mut safe = self.safe.to_vec();
        safe.extend(self.tip.filter(|_| !self.is_doomed).into_iter().chain(head.filter(|_| is_on_other_branch)));
        let mut unsaved =
            Vec::from_iter(head.filter(|_| is_detached).into_iter().chain(self.tip.filter(|_| self.is_doomed)));
        unsaved.extend(moves.transpose()?.unwrap_or_default().iter().rev().filter_map(HeadMove::left_behind));
        if let Some(tree) = &tree {
            unsaved.extend(tree.commits_put_away()?);
        }
        for at in (0..unsaved.len()).rev() {
            let commit = unsaved.remove(at);
            if root.count_commits(commit, &[&safe[..], &unsaved].concat()).or_keep(1)? > 0 {
                unsaved.insert(at, commit);
            }
        }
        Ok((head, unsaved))
    }

    /// An evicted item's entry already holds its commits, with its ignored files, and so stands for its removal too.
    fn is_kept_by_eviction(&self, root: &Repository, unsaved: &[Id]) -> Result<bool> {
        let is_same = |record: &Record| record.awaits_open && record.head.is_some_and(|head| [head] == unsaved);
        Ok(summary::waiting_for(root, self.branch)?.iter().any(|(_, record)| is_same(record)))
    }
}
