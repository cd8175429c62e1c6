//! Bringing an item to a saved state, on any clone.

use std::path::PathBuf;

use super::{
    lfs, line_endings,
    save::Unlisted,
    saved::{Manifest, Saved, damaged},
};
use crate::{
    error::{Result, error, fail},
    fault,
    git::{ObjectKind, Repository, names::DOT_GIT},
    tree::{
        Intent, ItemRecord, LockedFolder, Resetting, Survey, WorkState, folder::not_a_worktree, listing_of, mutex_of,
        ownership,
    },
    worktree::{
        item::IsolatedWorktree,
        open::{extras::Extras, item::Setup},
        own::base,
    },
};

/// In a registration: the state from before a session's first turn, for as long as none is stored.
const STARTS: &str = "turn-start";

impl IsolatedWorktree {
    /// The lock that keeps two turns out of one worktree. It is not the worktree's own, which their bodies need.
    pub fn turn_lock(&self) -> Result<PathBuf> {
        Ok(mutex_of(&self.root()?.layout, &DOT_GIT.under(&self.resolved_folder())))
    }

    /// Opens the item, and brings it to the saved state. If there is none, the item goes back to where it was when
    /// `session` first got here, until the caller [forgets](Self::forget_start) that.
    pub fn restore(&self, saved: &Saved, session: &str) -> Result<Unlisted> {
        let manifest = saved.manifest()?;
        let locked = self.open_after(|| manifest.as_ref().map_or(Ok(()), |manifest| self.import(saved, manifest)))?;
        let tree = locked.tree().ok_or_else(|| not_a_worktree(&self.folder))?;
        Extras::finish(&locked.root, tree)?;
        // Or a body that leaves the branch would make the worktree another's.
        ownership::record(tree, self.branch()?)?;

        let starts = Saved(tree.layout.git_dir.join(STARTS));
        if let Some(manifest) = manifest {
            starts.delete()?;
            return self.restore_locked(&locked, tree, saved, manifest);
        }
        let start = Saved(starts.0.join(&blake3::hash(session.as_bytes()).to_hex()[..16]));
        // A start without a manifest was cut short, before any turn had begun.
        match start.manifest_if_sound()? {
            Some(manifest) => self.restore_locked(&locked, tree, &start, manifest),
            None => self.save_locked(tree, &start, &Unlisted::default(), u64::MAX).map(|()| Unlisted::default()),
        }
    }

    /// What stays is deleted by the next restore.
    pub fn forget_start(&self) {
        let _ = self.tree().and_then(|tree| Saved(tree.layout.git_dir.join(STARTS)).delete());
    }

    /// Unlike `open`, this takes a worktree that has left its branch. `check` comes before a worktree is made.
    fn open_after(&self, check: impl FnOnce() -> Result<()>) -> Result<LockedFolder> {
        let intent = Intent::Restore(self.branch()?);
        if let Some(live) = Some(self.lock(intent)?).filter(|locked| locked.tree().is_some()) {
            return Ok(live);
        }
        check()?;
        self.open(&Setup::default())?;
        self.lock(intent)
    }

    fn restore_locked(
        &self,
        locked: &LockedFolder,
        tree: &Repository,
        saved: &Saved,
        mut manifest: Manifest,
    ) -> Result<Unlisted> {
        let root = &locked.root;
        let branch = self.branch()?;
        if !manifest.crlf.is_empty() && !line_endings::is_converting(&*tree.config()?) {
            self.import(saved, &manifest)?;
            line_endings::adapt(tree, &mut manifest.state, &manifest.crlf)?;
        }
        let mut survey = Survey::of(tree, branch, manifest.state.files.iter().map(|line| &line.path))?;
        if survey.is_exactly(&manifest.state) {
            locked.forget_interrupted_step()?;
        } else {
            self.import(saved, &manifest)?;
            // The base may be the item's own branch, which is about to move.
            let mut safe = if self.base == **branch { Vec::new() } else { self.safe_commits(root)? };
            safe.extend(self.upstream(root)?);
            let resetting = Resetting { branch: branch.clone(), state: manifest.state, safe, discarded: None };
            survey = locked.reset(&resetting)?;
            require_submodules_moved(tree, &resetting.state, &survey.state)?;
            root.maintain(&*root.config()?);
        }
        manifest.fork.inspect(|fork| ItemRecord::update(root, branch, |record| record.fork = Some(*fork)));
        let present = survey.state.files.into_iter().filter(|line| line.entry.is_some()).map(|line| line.path);
        Ok(Unlisted(present.filter(|path| survey.status.get(path).is_none()).collect()))
    }

    /// The command that gets a clone the base branch's history.
    fn fetch_command(&self, root: &Repository) -> Result<String> {
        let (remote, branch) = base::upstream_name(root, &self.base)?;
        // A plain fetch gets no commit that is older than those of a shallow clone.
        let depth = if root.layout.common_dir.join("shallow").exists() { " --unshallow" } else { "" };
        // In place of a remote's name the settings may have an address, with a token in it.
        let is_address = remote.contains(':') && root.config()?.get(&format!("remote.{remote}.url")).is_none();
        let remote = match is_address {
            true => format!("\"$(git config {})\"", for_a_shell(&format!("branch.{}.remote", self.base))),
            false => for_a_shell(&remote),
        };
        Ok(format!("git fetch{depth} {remote} {}", for_a_shell(&branch)))
    }

    /// Adds the objects that the repository lacks, and checks the state against them. No ref or file changes.
    fn import(&self, saved: &Saved, manifest: &Manifest) -> Result<()> {
        let root = self.root()?;
        let state = &manifest.state;
        let top = root.top().display();
        let own_kind = root.config()?.hash_kind();
        if let Some(other) = manifest.ids().find(|id| id.kind() != own_kind) {
            fail!(UnsupportedFormat, "The stored worktree has {} ids, but {top} has {own_kind} ids", other.kind());
        }
        let requires = &manifest.requires;
        let lacking: Vec<_> = root.missing(ObjectKind::Commit, requires)?.iter().map(ToString::to_string).collect();
        if !lacking.is_empty() {
            let lacking = lacking.join(" and ");
            let refusal =
                error!(CommitNotFound, "The stored worktree builds on the commit {lacking}, which {top} lacks");
            return Err(refusal.advising(format!("Run {} there, and try again", self.fetch_command(&root)?)));
        }

        let (tips, blobs) = (state.tips(), Vec::from_iter(state.blobs()));
        // A commit that `git gc` has left may have lost its files, so the second round adds every pack.
        for is_thorough in [false, true] {
            for pack in &manifest.packs {
                let lacks = |kind, stored| root.missing(kind, stored).map(|missing| !missing.is_empty());
                if is_thorough || lacks(ObjectKind::Commit, &pack.commits)? || lacks(ObjectKind::Blob, &pack.blobs)? {
                    root.unpack(&saved.read(pack)?)?;
                    fault::point("worktree-unpacked");
                }
            }
            // A repository sees only so many packs more than it was opened with.
            let root = self.root()?;
            if root.missing(ObjectKind::Commit, &tips)?.is_empty()
                && root.missing(ObjectKind::Blob, &blobs)?.is_empty()
                && root.is_connected(&tips, requires)?
            {
                state.listings(&listing_of(&root, state.head)?)?;
                let mut contents = manifest.packs.iter().flat_map(|pack| &pack.lfs);
                return contents.try_for_each(|oid| lfs::import(&root, saved, oid));
            }
        }
        Err(damaged("its packs lack objects that it needs"))
    }
}

fn for_a_shell(word: &str) -> String {
    let is_plain = word.chars().all(|letter| letter.is_alphanumeric() || "-_./@+".contains(letter));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// The next save would otherwise drop such a move, which is a part of the work.
fn require_submodules_moved(tree: &Repository, wanted: &WorkState, reached: &WorkState) -> Result<()> {
    let missed: Vec<_> = wanted.submodules.iter().filter(|line| !reached.submodules.contains(line)).collect();
    if missed.is_empty() {
        return Ok(());
    }
    let top = tree.top().display();
    let refusal = error!(CommitNotFound, "The stored worktree has a submodule at a commit that {top} cannot get");
    Err(refusal.with_paths(missed.iter().map(|line| &line.path)).advising("Fetch it in the root, and try again"))
}
