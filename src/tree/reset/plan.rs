//! Changing a worktree in place to a state whose objects are there.
//!
//! What differs is copied to the discarded work first. From then on the reset only goes forward: whatever a kill leaves
//! simply differs from the state again, so the next call starts over from the journal.

use std::{collections::BTreeSet, io::Write, path::Path};

use serde::{Deserialize, Serialize};

use super::{
    keep,
    state::{Line, listing_of},
    survey::{Survey, has_links},
};
use crate::{
    error::{Code, Error, Result, error, fail},
    fault,
    fs::{
        RepoPathBuf,
        apply::{self, Needs},
        confined::{self, Kind},
        platform, remove,
        stamp::Stamp,
    },
    git::{BranchName, IndexLock, Mode, Repository, Reset, Side, Unfinished},
    tree::{
        discarded::{self, Entry},
        folder::not_a_worktree,
        guards,
        journal::{Hex, Step},
        lock::WorktreeLock,
        steps::sync,
    },
    worktree::transfer::{Listing, State, saved::ids},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resetting {
    pub branch: BranchName,
    pub state: State,
    /// Commits that other refs hold.
    pub safe: Vec<Hex>,
    /// The id under which what differs is being kept.
    pub discarded: Option<String>,
}

/// One reset can bring more to light, such as files that only the replaced `.gitignore` hid.
const MOST_ROUNDS: usize = 4;

/// Gives what the worktree then holds. That is the state, but for what this clone's disk or settings make of it.
pub fn to(lock: &WorktreeLock, resetting: Resetting) -> Result<Survey> {
    let Resetting { branch, state, .. } = &resetting;
    let tree = lock.tree()?.ok_or_else(|| not_a_worktree(&lock.folder))?;
    let look = || Survey::of(&tree, branch, state.files.iter().map(|line| &line.path));
    let (mut survey, mut done) = (look()?, BTreeSet::new());
    if survey.is_off_branch
        && let Some(holder) = guards::holder_of(&lock.root, branch, &lock.folder)?
    {
        fail!(BranchExists, "The branch {branch} is checked out in {}", holder.display());
    }
    // A lock that a killed git has left would otherwise stop the reset half-way.
    drop(IndexLock::acquire(&tree.call, &tree.layout)?);
    for _ in 0..MOST_ROUNDS {
        let plan = Plan::new(&tree, &survey, state)?;
        let entry = keep::entry(lock, &tree, &plan, &resetting)?;
        let was_pending = lock.journal.pending()?.is_some();
        let discarded = entry.as_ref().map(|entry| entry.id.clone());
        let kept = lock.journal.begin(Step::Reset(Box::new(Resetting { discarded, ..resetting.clone() })));
        let kept = kept.and_then(|()| entry.as_ref().map_or(Ok(()), |entry| keep::fill(&lock.root, &tree, entry)));
        fault::point("reset-kept");
        let kept = kept.and_then(|()| plan.require_unchanged(&tree)).and_then(|()| tree.call.check());
        tree.call.pass_point_of_no_return();
        if let Err(cause) = kept {
            entry.map_or(Ok(()), |entry| entry.delete(&lock.root))?;
            return if was_pending { Err(cause) } else { lock.journal.end().and(Err(cause)) };
        }
        tree.call.step("restore", || plan.apply(&tree, branch))?;
        done.extend(plan.touched.into_iter().chain(survey.listed.iter().cloned()));
        survey = look()?;
        if survey.repositories.is_empty() && survey.listed.iter().all(|path| done.contains(path)) {
            break;
        }
    }
    discarded::sweep(&lock.root);
    lock.journal.end().map(|()| survey)
}

/// Completes a reset that was killed or that failed. `tree` is the worktree, if it is still there.
pub fn recover(lock: &WorktreeLock, tree: Option<Repository>, resetting: Resetting) -> Result<()> {
    let entry = resetting.discarded.as_ref().map(|id| Entry::lock(&lock.root, id)).transpose()?.flatten();
    if let Some(id) = resetting.discarded.as_ref().filter(|_| !entry.is_some_and(|entry| entry.is_complete())) {
        discarded::delete(&lock.root, id)?;
    }
    let interrupted = |cause: Error| match cause.code {
        Code::Aborted => cause,
        _ => Error::new(Code::Interrupted, format!("A turn stopped while it was restoring {}", lock.folder.display()))
            .caused_by(cause),
    };
    tree.map_or(Ok(()), |_| to(lock, resetting).map(drop).map_err(interrupted))
}

pub struct Plan<'a> {
    pub now: &'a Survey,
    pub target: &'a State,
    /// As they are to be.
    pub index: Listing,
    pub disk: Listing,
    /// The paths at which the commits differ, or either state speaks of.
    touched: BTreeSet<RepoPathBuf>,
    /// Files that must go, although the status does not show them.
    pub ignored: BTreeSet<RepoPathBuf>,
    /// Of the files that go, from before they were kept.
    stamps: Vec<Option<Stamp>>,
    /// Those of them that the survey took for clean.
    clean: Listing,
}

impl<'a> Plan<'a> {
    fn new(tree: &Repository, now: &'a Survey, target: &'a State) -> Result<Self> {
        let committed = listing_of(tree, target.head)?;
        let (index, disk) = target.listings(&committed)?;
        let other = (now.state.head != target.head).then(|| listing_of(tree, now.state.head)).transpose()?;
        let before = other.as_ref().unwrap_or(&committed);
        let differing = before.keys().chain(committed.keys()).filter(|path| before.get(*path) != committed.get(*path));
        let named = now.state.paths().chain(&now.repositories).chain(target.paths());
        let touched: BTreeSet<_> = differing.chain(named).cloned().collect();

        let is_known = |path: &RepoPathBuf| before.contains_key(path) || now.listed.binary_search(path).is_ok();
        let needs = |mode| if mode == Mode::Submodule { Needs::Folder } else { Needs::File };
        let arriving = touched.iter().filter_map(|path| Some((&**path, needs(disk.get(path)?.mode))));
        let leaving = touched.iter().filter(|path| is_known(path)).map(|path| &**path);
        let mut ignored = apply::in_the_way(&tree.call, tree.top(), arriving, leaving)?.staying;
        for path in touched.iter().filter(|path| !is_known(path)) {
            ignored.extend(confined::inspect(tree.top(), path)?.filter(|it| !it.is_dir()).map(|_| path.clone()));
        }
        ignored.retain(|path| !now.repositories.iter().any(|repository| path.is_within(repository)));
        let unlisted = touched.iter().filter(|path| now.state.file(path).is_none());
        let clean = unlisted.filter_map(|path| Some((path.clone(), *before.get(path)?)));
        let clean = clean.filter(|(_, entry)| entry.mode != Mode::Submodule).collect();
        let mut plan = Self { now, target, index, disk, touched, ignored: BTreeSet::new(), stamps: Vec::new(), clean };
        plan.ignored = ignored.into_iter().filter(|path| !plan.stays(path)).collect();
        plan.stamps = plan.stamps_now(tree)?;
        Ok(plan)
    }

    fn going(&self) -> impl Iterator<Item = &RepoPathBuf> {
        self.touched.iter().chain(&self.ignored).filter(|path| !self.stays(path))
    }

    fn stamps_now(&self, tree: &Repository) -> Result<Vec<Option<Stamp>>> {
        let stamp = |path: &RepoPathBuf| {
            Ok(confined::inspect(tree.top(), path)?.filter(|found| !found.is_dir()).as_ref().map(Stamp::of))
        };
        self.going().map(stamp).collect()
    }

    /// An edit that came after the survey has not been kept.
    fn require_unchanged(&self, tree: &Repository) -> Result<()> {
        let clean: Vec<_> = self.clean.iter().map(|(path, entry)| (&**path, *entry)).collect();
        let mut changed = if clean.is_empty() { Vec::new() } else { tree.differing(&clean)? };
        let compared = self.going().zip(self.stamps_now(tree)?).zip(&self.stamps);
        changed
            .extend(compared.filter(|((_, now), then)| now.is_some() && now != *then).map(|((it, _), _)| it.clone()));
        if changed.is_empty() {
            return Ok(());
        }
        let refusal = error!(FileChanged, "A program is changing {}, so it was not restored", tree.top().display());
        Err(refusal.with_paths(BTreeSet::from_iter(changed)))
    }

    /// Whether an uncommitted file is already what it is to be.
    fn stays(&self, path: &RepoPathBuf) -> bool {
        let look = |state: &State| (state.file(path).and_then(Line::entry), state.is_private(path));
        look(self.target).0.is_some() && look(&self.now.state) == look(self.target)
    }

    fn apply(&self, tree: &Repository, branch: &BranchName) -> Result<()> {
        let (top, target) = (tree.top(), self.target);
        self.now.repositories.iter().try_for_each(|path| remove::tree(&path.under(top)))?;
        let is_submodule = |path: &RepoPathBuf| self.disk.get(path).is_some_and(|it| it.mode == Mode::Submodule);
        for path in self.going() {
            confined::delete(top, path)?;
        }
        fault::point("reset-deleted");
        sync::take_over(tree, target.sync())?;
        self.write_uncommitted(tree)?;

        let entries: Vec<_> = self.touched.iter().map(|path| (path.clone(), self.index.get(path).copied())).collect();
        let sides = target.conflicts.iter().cloned();
        let sides: Vec<_> = sides
            .map(|it| Side { path: it.path, stage: it.stage, entry: it.entry.0, is_resolved: it.is_resolved })
            .collect();
        let incoming = target.unfinished.as_ref().map(|operation| ids(&operation.commits)).unwrap_or_default();
        let unfinished = (target.unfinished.as_ref())
            .and_then(|it| Some((Unfinished::concluded_by_commit(&it.marker)?, &incoming[..], &*it.message)));
        let (commit, intended) = (target.head.map(|head| head.0), &target.intent_to_add);
        tree.reset(&Reset { branch, commit, entries: &entries, sides: &sides, intended, unfinished })?;
        fault::point("reset-moved");

        let clean = self.touched.iter().filter(|path| self.disk.contains_key(*path) && target.file(path).is_none());
        let (submodules, files): (Vec<_>, Vec<_>) = clean.cloned().partition(is_submodule);
        for path in submodules {
            confined::make_parents(top, &path).and_then(|()| confined::make_folder(&path.under(top)))?;
        }
        if files.is_empty() { Ok(()) } else { tree.restore_files_without_hooks(&files) }
    }

    fn write_uncommitted(&self, tree: &Repository) -> Result<()> {
        let (top, has_links) = (tree.top(), has_links(&*tree.config()?));
        let (mut files, mut blobs) = (Vec::new(), Vec::new());
        for (path, entry) in self.target.files.iter().filter_map(|line| Some((&line.path, line.entry()?))) {
            // Where the disk ignores case, one that was to stay may have gone under another spelling.
            if let Mode::Blob(kind) = entry.mode
                && !(self.stays(path) && confined::inspect(top, path)?.is_some())
            {
                files.push((path, if kind == Kind::Symlink && !has_links { Kind::File } else { kind }));
                blobs.push(entry.id);
            }
        }
        tree.each_blob(&blobs, &|position, content| {
            let (path, kind) = files[position];
            let create = |staging: &Path| match kind {
                Kind::File | Kind::Executable if self.target.is_private(path) => {
                    let mode = if kind == Kind::Executable { 0o700 } else { 0o600 };
                    platform::create_new_with_mode(staging, mode, None)?.write_all(content)
                }
                _ => confined::create(staging, kind, content).map(drop),
            };
            confined::make_parents(top, path).and_then(|()| confined::replace_with(top, path, create))?;
            fault::point("reset-written");
            Ok(())
        })
    }
}
