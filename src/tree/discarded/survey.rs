//! Finding what a worktree holds the only copy of. When in doubt, it is kept.

use std::{fs, path::Path};

use super::{Entry, Record, entry};
use crate::{
    call::{Call, log},
    error::{Code, Error, Result, fail},
    fs::{
        RepoPath, RepoPathBuf, confined,
        walk::{self, Choice},
    },
    git::{BranchName, HeadMove, Id, Registration, Repository, Scope, Uncommitted, names::DOT_GIT},
    timestamp,
    tree::{
        folder::{self, if_unsure},
        journal::Hex,
        lock::WorktreeLock,
        nested::{self, Nested},
    },
};

/// Where git notes the edits that it has put away for the time of a rebase or a merge.
const AUTOSTASHES: [&str; 3] = ["rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH"];

/// The work in a folder.
#[derive(Default)]
pub struct Files {
    kept: Vec<RepoPathBuf>,
    deleted: Vec<RepoPathBuf>,
    staged_blobs: Option<Vec<Id>>,
    /// The commit that an unfinished merge, cherry-pick or revert brings in.
    incoming: Option<Id>,
}

impl Files {
    pub fn only(kept: Vec<RepoPathBuf>) -> Self {
        Self { kept, ..Self::default() }
    }

    /// Keeps all of a folder that git cannot make sense of.
    pub fn survey(call: &Call, folder: &Path, tree: Option<&Repository>) -> Result<Self> {
        let attempt = || {
            let mut files = tree.map_or_else(|| Ok(Self::default()), Self::uncommitted)?;
            files.kept.extend(Nested::find(call, folder)?.unsaved(call, folder)?);
            Ok(files)
        };
        attempt().or_else(|cause: Error| {
            if cause.code == Code::Aborted {
                return Err(cause);
            }
            log!(call, "all of {} is kept, for {}", folder.display(), cause.code.as_str());
            everything_in(call, folder).map(Self::only)
        })
    }

    pub fn uncommitted(tree: &Repository) -> Result<Self> {
        if !tree.layout.index().exists() {
            fail!(GitFailed, "{} has no index", tree.top().display());
        }
        let Uncommitted { paths, staged_blobs } = tree.uncommitted()?;
        let mut files = Self { staged_blobs, ..Self::default() };
        let submodules = nested::submodules(tree)?;
        for path in paths {
            let is_repository = || path.join(DOT_GIT).under(tree.top()).exists();
            match confined::inspect(tree.top(), &path)? {
                Some(found) if !found.is_dir() || is_repository() => files.kept.push(path),
                Some(_) if submodules.contains(&path) => {}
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
            files.incoming = tree.resolve(unfinished.marker)?;
        }
        Ok(files)
    }

    pub fn and(mut self, more: impl IntoIterator<Item = RepoPathBuf>) -> Self {
        self.kept.extend(more);
        self
    }

    fn is_empty(&self) -> bool {
        self.kept.is_empty() && self.deleted.is_empty() && self.staged_blobs.is_none()
    }
}

pub fn everything_in(call: &Call, folder: &Path) -> Result<Vec<RepoPathBuf>> {
    walk::paths(call, folder, RepoPath::TOP, |path, _| if path == DOT_GIT { Choice::Skip } else { Choice::Take })
}

/// All that goes with a worktree.
pub struct Work<'a> {
    pub branch: &'a BranchName,
    pub tip: Option<Id>,
    /// The branch goes too.
    pub is_doomed: bool,
    pub registration: Option<&'a Registration>,
    /// Commits that other branches hold.
    pub safe: &'a [Id],
    pub files: Files,
}

impl Work<'_> {
    /// Writes nothing yet. `None` if all of it exists elsewhere.
    pub fn into_entry(self, lock: &WorktreeLock, is_eviction: bool) -> Result<Option<Entry>> {
        let root = &lock.root;
        let (head, mut unsaved) = self.commits(root)?;
        let modules = self.registration.filter(|it| nested::MODULES.under(&it.git_dir).exists());
        let has_unpushed = modules
            .map_or(Ok(false), |it| if_unsure(nested::require_submodules_pushed(root, it).map(|()| false), true))?;
        if self.files.is_empty() && !has_unpushed && (unsaved.is_empty() || self.renews_eviction(root, &unsaved)?) {
            return Ok(None);
        }
        // Files go with the commit that they were made on.
        let head = if self.files.is_empty() { unsaved.first().copied().or(head) } else { head };
        unsaved.retain(|commit| Some(*commit) != head);
        let awaits_open = is_eviction && !self.files.is_empty();
        let Files { kept, deleted, staged_blobs, incoming } = self.files;
        let mut record = Record::new(&lock.folder, self.branch);
        record.head = head.map(Hex);
        record.files = Scope::of(kept).paths().to_vec();
        record.deleted = deleted;
        record.other_commits = unsaved.into_iter().map(Hex).collect();
        (record.has_index, record.has_submodules) = (staged_blobs.is_some(), modules.is_some() && !is_eviction);
        record.awaits_open = awaits_open;
        Entry::new(root, record, incoming, staged_blobs.unwrap_or_default()).map(Some)
    }

    /// The commit that the worktree is at, and the tips that only it holds, of which none holds another.
    fn commits(&self, root: &Repository) -> Result<(Option<Id>, Vec<Id>)> {
        let tree = self.registration.map(|registration| root.registered(registration));
        let head = tree.as_ref().map(|tree| if_unsure(tree.head().map(Some), None)).transpose()?.flatten();
        let moves = tree.as_ref().map(|tree| if_unsure(tree.head_moves(), Vec::new()));
        let is_on_other_branch =
            head.as_ref().is_some_and(|head| head.branch.as_ref().is_some_and(|it| it != self.branch));
        let is_detached = head.as_ref().is_some_and(|head| head.branch.is_none());
        let head = head.and_then(|head| head.commit).or(self.tip);

        let mut safe = self.safe.to_vec();
        safe.extend(self.tip.filter(|_| !self.is_doomed).into_iter().chain(head.filter(|_| is_on_other_branch)));
        let mut unsaved =
            Vec::from_iter(head.filter(|_| is_detached).into_iter().chain(self.tip.filter(|_| self.is_doomed)));
        unsaved.extend(moves.transpose()?.unwrap_or_default().iter().rev().filter_map(HeadMove::left_behind));
        let stashed = |file| fs::read_to_string(self.registration?.git_dir.join(file)).ok()?.trim().parse::<Id>().ok();
        unsaved.extend(AUTOSTASHES.into_iter().filter_map(stashed));
        for at in (0..unsaved.len()).rev() {
            let commit = unsaved.remove(at);
            if if_unsure(root.count_commits(commit, &[&safe[..], &unsaved].concat()), 1)? > 0 {
                unsaved.insert(at, commit);
            }
        }
        Ok((head, unsaved))
    }

    /// An evicted item's entry already holds its commits, with its checkpoints, and so stands for its removal too.
    fn renews_eviction(&self, root: &Repository, unsaved: &[Id]) -> Result<bool> {
        let is_same =
            |record: &Record| record.awaits(self.branch) && record.head.is_some_and(|head| [head.0] == unsaved);
        let Some((id, _)) = entry::all(root)?.into_iter().find(|(_, record)| is_same(record)) else { return Ok(false) };
        let Some(mut entry) = Entry::lock(root, &id)? else { return Ok(false) };
        entry.record.discarded_at = timestamp::now();
        entry.rewrite().map(|()| true)
    }
}
