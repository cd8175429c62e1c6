//! Bringing an item to a saved state, on any clone.

use std::path::PathBuf;

use super::{
    Manifest, Saved, Unlisted, lfs,
    saved::{damaged, ids},
};
use crate::{
    error::{IoContext, Result, error, fail},
    fault,
    fs::{paths, remove},
    git::{ObjectKind, Repository, names::DOT_GIT},
    tree::{
        folder::{self, State, not_a_worktree},
        journal::Hex,
        lock::{self, WorktreeLock},
        ownership, recovery,
        reset::{
            plan::{self, Resetting},
            state::listing_of,
            survey::{Survey, hash_kind},
        },
    },
    worktree::{
        IsolatedWorktree, Setup,
        open::{extras::Extras, repair},
    },
};

/// In a registration: the state from before a session's first turn, for as long as none is stored.
const STARTS: &str = "turn-start";

impl IsolatedWorktree {
    /// The lock that keeps two turns out of one worktree. It is not the worktree's own, which their bodies need.
    pub fn turn_lock(&self) -> Result<PathBuf> {
        let root = folder::root_around(&self.root, &self.call)?;
        Ok(root.layout.private_file(&DOT_GIT.under(&paths::resolved(&self.folder)), lock::EXTENSION))
    }

    /// Opens the item, and brings it to the saved state. If there is none, the item goes back to where it was when
    /// `session` first got here, until the caller [forgets](Self::forget_start) that.
    pub fn restore(&self, saved: &Saved, session: &str) -> Result<Unlisted> {
        let manifest = saved.manifest()?;
        let import = || manifest.as_ref().map_or(Ok(()), |manifest| self.import(saved, manifest));
        let (lock, tree) = self.open_after(import)?;
        let starts = tree.layout.git_dir.join(STARTS);
        if let Some(manifest) = manifest {
            remove::tree(&starts)?;
            return self.restore_locked(&lock, &tree, saved, manifest);
        }
        let start = Saved(starts.join(&blake3::hash(session.as_bytes()).to_hex()[..16]));
        // One without a manifest was cut short, before any turn had begun.
        match start.manifest().ok().flatten() {
            Some(manifest) => self.restore_locked(&lock, &tree, &start, manifest),
            None => {
                std::fs::create_dir_all(&starts).cannot("create", &starts)?;
                self.save_locked(&tree, &start, &Unlisted::default()).map(|()| Unlisted::default())
            }
        }
    }

    /// What stays is deleted by the next restore.
    pub fn forget_start(&self) {
        if let Ok(Some(tree)) = Repository::at(&self.folder, &self.call) {
            let _ = remove::tree(&tree.layout.git_dir.join(STARTS));
        }
    }

    /// Unlike `open`, this takes a worktree that has left its branch. `check` comes before one is made.
    fn open_after(&self, check: impl FnOnce() -> Result<()>) -> Result<(WorktreeLock, Repository)> {
        let live = || {
            let (lock, branch) = self.lock()?;
            Extras::spare_creation(&lock)?;
            recovery::recover_to_discard(&lock)?;
            let State::Live(tree, _) = lock.state()? else { return Ok(None) };
            ownership::require_own(&tree, branch)?;
            repair::mend_index(&tree)?;
            Extras::finish(&lock.root, &tree)?;
            // Or a body that leaves the branch would make the worktree another's.
            ownership::record(&tree, branch).map(|()| Some((lock, *tree)))
        };
        if let Some(found) = live()? {
            return Ok(found);
        }
        check()?;
        self.open(&Setup { start_point: None, extras: Extras::default() })?;
        live()?.ok_or_else(|| not_a_worktree(&self.folder))
    }

    fn restore_locked(
        &self,
        lock: &WorktreeLock,
        tree: &Repository,
        saved: &Saved,
        manifest: Manifest,
    ) -> Result<Unlisted> {
        let branch = self.branch()?;
        let mut survey = Survey::of(tree, branch, manifest.state.files.iter().map(|line| &line.path))?;
        if !survey.is_exactly(&manifest.state) {
            self.import(saved, &manifest)?;
            // The base may be the item's own branch, which is about to move.
            let safe = if self.base == **branch { Vec::new() } else { self.safe_commits(&lock.root)? };
            let safe = safe.into_iter().chain(self.upstream(&lock.root)?).map(Hex).collect();
            let resetting = Resetting { branch: branch.clone(), state: manifest.state, safe, discarded: None };
            survey = plan::to(lock, resetting)?;
            lock.root.maintain(&*lock.root.config()?);
        }
        // A step that was interrupted, and could not be undone, no longer matters.
        lock.journal.end()?;
        let present = survey.state.files.into_iter().filter(|line| line.entry.is_some()).map(|line| line.path);
        Ok(Unlisted(present.filter(|path| survey.listed.binary_search(path).is_err()).collect()))
    }

    /// Adds the objects that the repository lacks, and checks the state against them. No ref or file changes.
    fn import(&self, saved: &Saved, manifest: &Manifest) -> Result<()> {
        // Each use opens it anew, since it sees only so many packs more than it started with.
        let repository = || folder::root_around(&self.root, &self.call);
        let (root, state) = (repository()?, &manifest.state);
        let (top, own_kind) = (root.top().display(), hash_kind(&*root.config()?));
        if let Some(other) = manifest.ids().find(|id| id.kind() != own_kind) {
            fail!(UnsupportedFormat, "The stored worktree has {} ids, but {top} has {own_kind} ids", other.kind());
        }
        let requires = ids(&manifest.requires);
        let lacking: Vec<_> = root.missing(ObjectKind::Commit, &requires)?.iter().map(ToString::to_string).collect();
        if !lacking.is_empty() {
            let ((remote, branch), lacking) = (self.upstream_name(&root)?, lacking.join(" and "));
            let refusal =
                error!(CommitNotFound, "The stored worktree builds on the commit {lacking}, which {top} lacks");
            return Err(refusal.advising(format!("Run git fetch {remote} {branch} there, and try again")));
        }

        let (tips, blobs) = (state.tips(), Vec::from_iter(state.blobs()));
        // A commit that `git gc` has left may have lost its files, so the second round adds every pack.
        for is_thorough in [false, true] {
            for pack in &manifest.packs {
                let lacks = |kind, stored| root.missing(kind, &ids(stored)).map(|missing| !missing.is_empty());
                if is_thorough || lacks(ObjectKind::Commit, &pack.commits)? || lacks(ObjectKind::Blob, &pack.blobs)? {
                    root.unpack(&saved.read(pack)?)?;
                    fault::point("worktree-unpacked");
                }
            }
            let root = repository()?;
            if root.missing(ObjectKind::Commit, &tips)?.is_empty()
                && root.missing(ObjectKind::Blob, &blobs)?.is_empty()
                && root.is_connected(&tips, &requires)?
            {
                state.listings(&listing_of(&root, state.head)?)?;
                let mut contents = manifest.packs.iter().flat_map(|pack| &pack.lfs);
                return contents.try_for_each(|oid| lfs::import(&root, saved, oid));
            }
        }
        Err(damaged("its packs lack objects that it needs"))
    }
}
