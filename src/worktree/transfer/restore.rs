//! Bringing an item to a saved state, on any clone.

use std::path::PathBuf;

use super::{
    lfs, line_endings,
    save::Unlisted,
    saved::{Manifest, Saved, damaged},
    turn_note::{Target, TurnNote, Visitor},
};
use crate::{
    error::{Result, error, fail},
    fault,
    git::{ObjectKind, Repository, names::DOT_GIT},
    tree::{
        Fork, Intent, ItemRecord, LockedFolder, Resetting, Survey, WorkState, folder::not_a_worktree, listing_of,
        mutex_of, ownership,
    },
    worktree::{
        item::IsolatedWorktree,
        open::{extras::Extras, item::Setup},
        own::base,
    },
};

impl IsolatedWorktree {
    /// The lock that keeps two turns out of one worktree. It is not the worktree's own, which their bodies need.
    pub fn turn_lock(&self) -> Result<PathBuf> {
        Ok(mutex_of(&self.root()?.layout, &DOT_GIT.under(&self.resolved_folder())))
    }

    /// Opens the item, and brings it to where a turn on the `saved` state starts. The [`TurnNote`] decides where that is.
    pub fn restore(&self, saved: &Saved, visitor: &Visitor) -> Result<(TurnNote, Unlisted)> {
        let manifest = saved.manifest()?;
        let locked = self.open_after(|| manifest.as_ref().map_or(Ok(()), |manifest| self.import(saved, manifest)))?;
        let tree = locked.tree().ok_or_else(|| not_a_worktree(&self.folder))?;
        Extras::finish(&locked.root, tree)?;
        // Or a body that leaves the branch would make the worktree another's.
        ownership::record(tree, self.branch()?)?;

        let (last, mut note) = (TurnNote::read(tree)?, TurnNote::new(tree, visitor, saved.digest()?));
        let mut target = note.target(last.as_ref(), visitor);
        let (mut unlisted, mut is_stored) = (Unlisted::default(), false);
        if let (Target::AsItIs, Some(manifest), Some(last)) = (&target, &manifest, &last) {
            let also = manifest.state.files.iter().map(|line| &line.path).filter(|_| last.has_unlisted);
            let survey = Survey::watched(tree, self.branch()?, also)?;
            is_stored = survey.is_exactly(&manifest.state);
            if is_stored {
                locked.forget_interrupted_step()?;
            } else if last.is_from_other_boot_than(&note) && has_torn_file(&survey, manifest, last) {
                target = Target::Stored;
            }
            unlisted = unlisted_in(survey);
        }

        // A start without a manifest was cut short, before any turn had begun.
        let start = match target {
            Target::LastStart => Some(note.last_start()),
            Target::FirstStart => Some(note.first_start()),
            Target::AsItIs | Target::Stored => None,
        };
        let begun = start.as_ref().map(Saved::manifest_if_sound).transpose()?.flatten();
        note.has_start = manifest.is_some() && begun.is_some();
        let (has_code, mut has_start) = (manifest.is_some(), begun.is_some());
        let wanted = match (target, start.as_ref().zip(begun), manifest) {
            (Target::AsItIs, ..) => None,
            (_, Some(start), _) => Some(start),
            (_, None, Some(manifest)) => {
                has_start = true;
                Some((saved, manifest))
            }
            (_, None, None) => self.fork_point(tree)?.map(|manifest| (saved, manifest)),
        };
        if let Some((source, manifest)) = wanted {
            note.unsettle(None)?;
            unlisted = self.restore_locked(&locked, tree, source, manifest)?;
        }
        note.has_unlisted = !unlisted.0.is_empty();
        if visitor.attempt.is_none() {
            note.settle();
            return Ok((note, unlisted));
        }
        // If the turn fails, the item comes back to here.
        if !has_start && !is_stored {
            if !has_code {
                note.all_starts().delete()?;
            }
            self.save_locked(
                tree,
                &if has_code { note.last_start() } else { note.first_start() },
                &unlisted,
                u64::MAX,
            )?;
            note.has_start = has_code;
        }
        note.unsettle(visitor.attempt).map(|()| (note, unlisted))
    }

    /// Takes the item up as `attempt` has left it. `None` if it is gone, or if another turn has had it since.
    pub fn resume(&self, saved: &Saved, attempt: &str) -> Result<Option<(TurnNote, Unlisted)>> {
        let locked = self.lock(Intent::Restore(self.branch()?))?;
        let note = locked.tree().map(|tree| TurnNote::read(tree)).transpose()?.flatten();
        let Some(note) = note.filter(|note| note.is_of(attempt)) else { return Ok(None) };
        let files = saved.manifest_if_sound()?.filter(|_| note.has_unlisted).map(|manifest| manifest.state.files);
        Ok(Some((note, Unlisted(files.into_iter().flatten().map(|line| line.path).collect()))))
    }

    /// The item without any work of its own, for a clone that never saw it so.
    fn fork_point(&self, tree: &Repository) -> Result<Option<Manifest>> {
        let Some(head) = tree.branch_tip(self.branch()?)? else { return Ok(None) };
        let root = self.root()?;
        let start = self.own_work(&root, head)?.map(|work| work.last_of_others()).transpose()?.flatten();
        Ok(start.map(|commit| {
            let mut manifest = Manifest::default();
            (manifest.state.head, manifest.requires) = (Some(commit), vec![commit]);
            manifest
        }))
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
        if let Some(fork) = manifest.fork {
            ItemRecord::update(root, branch, |record| {
                record.fork = record.fork.take().filter(|known| known.commit == fork).or(Some(Fork::new(fork, "")));
            });
        }
        Ok(unlisted_in(survey))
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

fn unlisted_in(survey: Survey) -> Unlisted {
    let present = survey.state.files.into_iter().filter(|line| line.entry.is_some()).map(|line| line.path);
    Unlisted(present.filter(|path| survey.status.get(path).is_none()).collect())
}

/// Whether a stored file differs although nobody has written it since the `last` turn, as a power loss can leave it.
fn has_torn_file(survey: &Survey, stored: &Manifest, last: &TurnNote) -> bool {
    stored.state.files.iter().any(|line| {
        let is_old = survey.stamps.get(&line.path).is_some_and(|stamp| stamp.modified < last.written);
        is_old && survey.state.file(&line.path) != Some(line)
    })
}
