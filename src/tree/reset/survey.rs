//! Reading a worktree's [`WorkState`]. It costs one status, and reads only the files that have changed since the last.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::Metadata,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::SystemTime,
};

use bstr::ByteSlice;

use super::state::{ConflictSide, Line, Operation, Spelled, WorkState};
use crate::{
    call::Call,
    error::{IoContext, Result, fail},
    fs::{
        RepoPathBuf,
        body::Body,
        confined::{self, Kind},
        database, platform, special,
        stamp::Stamp,
    },
    git::{
        BranchName, Entry, HashKind, Id, Look, Mode, ObjectKind, OnDisk, Repository, Status, Unfinished, id_of_body,
        names::DOT_GIT,
    },
    parallel,
    tree::{nested, submodules, sync_note::SyncNote},
};

type Hashes = HashMap<RepoPathBuf, (Stamp, Id)>;

/// By worktree. They stay in memory, since a power loss can change a file and leave its stamp.
static HASHES: Mutex<BTreeMap<PathBuf, Hashes>> = Mutex::new(BTreeMap::new());
const MOST_WORKTREES: usize = 256;
const FILES_WORTH_THREADS: usize = 16;

pub struct Survey {
    pub state: WorkState,
    pub status: Status,
    /// Of the state's files, from before they were read.
    pub stamps: HashMap<RepoPathBuf, Stamp>,
    // No state can hold any of the following.
    /// Untracked repositories, and submodules with work of their own.
    pub repositories: Vec<RepoPathBuf>,
    pub is_off_branch: bool,
    pub has_lagging_submodule: bool,
    /// A rebase, or a series of cherry-picks. Its list of steps could run any command.
    pub series: Option<Unfinished>,
}

impl Survey {
    /// `also` counts as uncommitted, whatever the status says.
    pub fn of<'a>(tree: &Repository, branch: &BranchName, also: impl Iterator<Item = &'a RepoPathBuf>) -> Result<Self> {
        Self::by(Look::Everything, tree, branch, also)
    }

    /// As [`of`](Self::of), for a caller that replaces and deletes nothing.
    pub fn watched<'a>(
        tree: &Repository,
        branch: &BranchName,
        also: impl Iterator<Item = &'a RepoPathBuf>,
    ) -> Result<Self> {
        Self::by(Look::Watched, tree, branch, also)
    }

    fn by<'a>(
        look: Look<'_>,
        tree: &Repository,
        branch: &BranchName,
        also: impl Iterator<Item = &'a RepoPathBuf>,
    ) -> Result<Self> {
        let head = tree.head()?;
        let unfinished = tree.unfinished()?;
        let status = tree.call.step("status", || tree.status(look))?;
        let series = unfinished.filter(|it| !it.ends_with_a_commit() || tree.layout.git_dir.join("sequencer").exists());
        let unfinished = unfinished.filter(|_| series.is_none()).map(|kind| operation(tree, kind)).transpose()?;
        let state = WorkState { head: head.commit, unfinished, ..WorkState::default() };
        let is_off_branch = head.branch.as_ref() != Some(branch);
        let mut survey = Self {
            state,
            status,
            stamps: HashMap::new(),
            repositories: Vec::new(),
            is_off_branch,
            has_lagging_submodule: false,
            series,
        };
        let paths: BTreeSet<_> = survey.status.uncommitted().into_iter().chain(also.cloned()).collect();
        if !paths.is_empty() {
            survey.read_files(tree, paths)?;
            survey.read_index(tree)?;
        }
        Ok(survey)
    }

    pub fn is_exactly(&self, state: &WorkState) -> bool {
        self.state == *state
            && self.repositories.is_empty()
            && !self.is_off_branch
            && !self.has_lagging_submodule
            && self.series.is_none()
    }

    fn read_index(&mut self, tree: &Repository) -> Result<()> {
        let Self { state, status, .. } = self;
        state.staged = status.staged().into_iter().map(|change| Line::new(change.path, change.new)).collect();
        // Git remembers a resolved conflict for long after it has ceased to matter.
        let with_resolved = state.unfinished.as_ref().map(|_| tree.status(Look::Conflicts)).transpose()?;
        for conflict in &with_resolved.as_ref().unwrap_or(status).conflicts {
            state.conflicts.extend(conflict.stages.iter().map(|stage| ConflictSide {
                path: conflict.path.clone(),
                stage: stage.number,
                entry: Spelled(stage.entry),
                is_resolved: conflict.is_resolved,
            }));
        }
        let intended = status.paths.iter().filter(|listed| listed.disk == OnDisk::Intended).map(|it| it.path.clone());
        state.intent_to_add = intended.filter(|path| state.file(path).is_some_and(|it| it.entry.is_some())).collect();
        Ok(())
    }

    fn read_submodule(&mut self, tree: &Repository, path: RepoPathBuf) -> Result<()> {
        let folder = path.under(tree.top());
        if nested::has_own_work(&tree.call, &folder)? {
            self.repositories.push(path);
            return Ok(());
        }
        let pointer = self.status.get(&path).and_then(|listed| listed.index);
        let Some((inner, pointer)) = Repository::at(&folder, &tree.call)?.zip(pointer) else { return Ok(()) };
        if submodules::is_lagging(tree, &path, &inner, pointer.id)? {
            self.has_lagging_submodule = true;
        } else if let Some(id) = inner.head()?.commit.filter(|now| *now != pointer.id) {
            self.state.submodules.push(Line::new(path, Some(Entry { id, ..pointer })));
        }
        Ok(())
    }

    fn read_files(&mut self, tree: &Repository, paths: BTreeSet<RepoPathBuf>) -> Result<()> {
        let (top, config, now) = (tree.top(), tree.config()?, SystemTime::now());
        let found = inspect_with_side_files(top, paths)?;
        let has_modes = platform::HAS_POSIX_MODES && !config.is_false("core.filemode");
        let has_links = config.kind_on_disk(Kind::Symlink) == Kind::Symlink;
        let needs_index = !has_modes || !has_links || found.iter().flat_map(|(found, _)| found).any(Metadata::is_dir);
        let tracked: HashMap<_, _> = if needs_index { tree.tracked()? } else { Vec::new() }.into_iter().collect();

        let files = found.iter().filter_map(|(found, path)| Some((path, Kind::of(found.as_ref()?)?, found.as_ref()?)));
        let ids = hash_files(tree, config.hash_kind(), now, files.collect())?;
        for (found, path) in found {
            let tracked = tracked.get(&path).copied();
            if found.as_ref().is_some_and(Metadata::is_dir) {
                let is_listed = self.status.get(&path).is_some();
                if tracked == Some(Mode::Submodule) {
                    self.read_submodule(tree, path)?;
                    continue;
                }
                if is_listed && path.join(DOT_GIT).under(top).exists() {
                    self.repositories.push(path.clone());
                }
            }
            self.stamps.extend(found.iter().filter(|found| !found.is_dir()).map(|it| (path.clone(), Stamp::of(it))));
            // As git does, where the disk cannot be believed.
            let mode = found.as_ref().and_then(Kind::of).map(|kind| match (kind, tracked) {
                (Kind::Symlink, _) => Mode::Blob(kind),
                (_, Some(link @ Mode::Blob(Kind::Symlink))) if !has_links => link,
                _ if has_modes => Mode::Blob(kind),
                _ => tracked.filter(|mode| mode.is_regular_file()).unwrap_or(Mode::Blob(Kind::File)),
            });
            let entry = mode.zip(ids.get(&path)).map(|(mode, id)| Entry { mode, id: *id });
            if has_modes && found.is_some_and(|found| found.is_file() && special::mode(&found) & 0o077 == 0) {
                self.state.private.push(path.clone());
            }
            self.state.files.push(Line::new(path, entry));
        }
        Ok(())
    }
}

/// A database is damaged without its own log, or beside another. So its side files count even if they are ignored.
fn inspect_with_side_files(
    top: &Path,
    mut paths: BTreeSet<RepoPathBuf>,
) -> Result<Vec<(Option<Metadata>, RepoPathBuf)>> {
    let mut all = Vec::new();
    // A side file sorts after its database, so the order holds.
    while let Some(path) = paths.pop_first() {
        let found = confined::inspect(top, &path)?;
        if let Some(found) = &found {
            paths.extend(database::side_files(top, &path, found)?);
        }
        all.push((found, path));
    }
    Ok(all)
}

fn operation(tree: &Repository, Unfinished { marker, .. }: Unfinished) -> Result<Operation> {
    let commits = tree.commits_in(marker)?;
    if commits.is_empty() {
        fail!(GitFailed, "{marker} of {} names no commit", tree.top().display());
    }
    let message = tree.merge_message_so_far()?.to_str_lossy().into_owned();
    let edited_before = SyncNote::under_way(tree)?.map(|note| note.edited_before);
    Ok(Operation { marker: marker.to_owned(), commits, message, edited_before })
}

/// Leaves out a file that has gone meanwhile. `now` is from before the files were looked at.
fn hash_files(
    tree: &Repository,
    hash_kind: HashKind,
    now: SystemTime,
    files: Vec<(&RepoPathBuf, Kind, &Metadata)>,
) -> Result<HashMap<RepoPathBuf, Id>> {
    let (top, call) = (tree.top(), &tree.call);
    let known = HASHES.lock().unwrap_or_else(PoisonError::into_inner).remove(top).unwrap_or_default();
    let (mut hashes, mut unknown) = (Hashes::new(), Vec::new());
    for (path, kind, metadata) in files {
        match known.get(path).filter(|(stamp, _)| *stamp == Stamp::of(metadata)) {
            Some(hash) => drop(hashes.insert(path.clone(), *hash)),
            None => unknown.push((path, kind, Stamp::of(metadata))),
        }
    }
    let hash = |(path, kind, stamp): &(&RepoPathBuf, Kind, Stamp)| {
        let id = blob_id(call, hash_kind, &path.under(top), *kind)?;
        Ok(id.map(|id| ((*path).clone(), (*stamp, id))))
    };
    let hashed = match unknown.len() < FILES_WORTH_THREADS {
        true => unknown.iter().map(hash).collect::<Result<Vec<_>>>()?,
        false => parallel::map_with(&unknown, || (), |(), file| hash(file))?,
    };
    hashes.extend(hashed.into_iter().flatten());
    let ids = hashes.iter().map(|(path, (_, id))| (path.clone(), *id)).collect();

    hashes.retain(|_, (stamp, _)| stamp.is_settled(now));
    let mut all = HASHES.lock().unwrap_or_else(PoisonError::into_inner);
    if all.len() == MOST_WORKTREES {
        all.pop_first();
    }
    all.insert(top.to_owned(), hashes);
    Ok(ids)
}

/// A file that is being written gives an id that nothing else has. It is read again when it is stored.
fn blob_id(call: &Call, hash_kind: HashKind, full: &Path, kind: Kind) -> Result<Option<Id>> {
    let Some(body) = Body::open(full, kind).unless_missing("read", full)? else { return Ok(None) };
    id_of_body(call, hash_kind, ObjectKind::Blob, &body).map(Some)
}
