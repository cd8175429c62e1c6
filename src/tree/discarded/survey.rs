//! Finding what a worktree holds the only copy of. When in doubt, it is kept.

use std::path::Path;

use super::{
    entry::{self, DiscardedEntry},
    record::Record,
};
use crate::{
    call::{Call, log},
    error::{Result, fail},
    fs::{
        RepoPath, RepoPathBuf,
        walk::{self, Choice},
    },
    git::{BranchName, HeadMove, Id, IfDamaged, Look, Registration, Repository, Scope, Status, names::DOT_GIT},
    timestamp,
    tree::{
        folder,
        locked::LockedFolder,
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
    pub fn survey(locked: &LockedFolder) -> Result<Self> {
        let LockedFolder { root: Repository { call, .. }, path, .. } = locked;
        let uncommitted = |tree: &Repository| {
            if !tree.layout.index().exists() {
                fail!(GitFailed, "{} has no index", tree.top().display());
            }
            Self::uncommitted(tree, &tree.status(Look::Everything)?)
        };
        let attempt = || {
            let files = locked.tree().map_or_else(|| Ok(Self::default()), |tree| uncommitted(tree))?;
            Ok(Some(files.and(Nested::find(call, path)?.unsaved(call, path)?)))
        };
        if let Some(files) = attempt().or_keep(None)? {
            return Ok(files);
        }
        log!(call, "all of {} is kept, since its status cannot be read", path.display());
        everything_in(call, path).map(Self::only)
    }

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
            files.incoming = tree.resolve(unfinished.marker)?;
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
    pub fn into_entry(self, lock: &LockedFolder, is_eviction: bool) -> Result<Option<DiscardedEntry>> {
        let root = &lock.root;
        let (head, mut unsaved) = self.commits(root)?;
        let modules = self.registration.filter(|it| nested::MODULES.under(&it.git_dir).exists());
        let has_unpushed = modules
            .map_or(Ok(false), |it| nested::unpushed_submodule(root, it).map(|found| found.is_some()).or_keep(true))?;
        if self.files.is_empty() && !has_unpushed && (unsaved.is_empty() || self.renews_eviction(root, &unsaved)?) {
            return Ok(None);
        }
        // Files go with the commit that they were made on.
        let head = if self.files.is_empty() { unsaved.first().copied().or(head) } else { head };
        unsaved.retain(|commit| Some(*commit) != head);
        let awaits_open = is_eviction && !self.files.is_empty();
        let Files { kept, deleted, staged_blobs, incoming } = self.files;
        let mut record = Record::new(&lock.path, self.branch);
        record.head = head;
        record.files = Scope::of(kept).paths().to_vec();
        record.deleted = deleted;
        record.other_commits = unsaved;
        (record.has_index, record.has_submodules) = (staged_blobs.is_some(), modules.is_some() && !is_eviction);
        record.awaits_open = awaits_open;
        DiscardedEntry::new(root, record, incoming, staged_blobs.unwrap_or_default()).map(Some)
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
            for file in AUTOSTASHES {
                unsaved.extend(tree.commits_in(file)?);
            }
        }
        for at in (0..unsaved.len()).rev() {
            let commit = unsaved.remove(at);
            if root.count_commits(commit, &[&safe[..], &unsaved].concat()).or_keep(1)? > 0 {
                unsaved.insert(at, commit);
            }
        }
        Ok((head, unsaved))
    }

    /// An evicted item's entry already holds its commits, with its checkpoints, and so stands for its removal too.
    fn renews_eviction(&self, root: &Repository, unsaved: &[Id]) -> Result<bool> {
        let is_same = |record: &Record| record.awaits(self.branch) && record.head.is_some_and(|head| [head] == unsaved);
        let Some((id, _)) = entry::all(root)?.into_iter().find(|(_, record)| is_same(record)) else { return Ok(false) };
        let Some(mut entry) = DiscardedEntry::lock(root, &id)? else { return Ok(false) };
        entry.record.discarded_at = timestamp::now();
        entry.rewrite().map(|()| true)
    }
}
