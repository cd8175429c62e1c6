//! Changing the files of a tree that others may be working in, all or nothing.
//!
//! The caller plans its [`Change`]s, asks what is [`in_the_way`], and applies them inside [`all_or_nothing`]. Each file
//! is checked just before it is replaced, and is replaced by a rename, so it is always old or new and nothing is
//! written through a link. A failure or an abort takes back what was done.
//!
//! One writer at a time may use a tree. Recovery after a kill is the caller's: it may find some files changed, and a
//! staging file beside them.

mod obstacles;
mod staging;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, Metadata},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use super::{
    RepoPath, RepoPathBuf,
    confined::{self, Kind},
    remove, special, spelling,
    stamp::Stamp,
    walk::{self, Choice},
};
use crate::{
    call::{Call, Phase},
    error::{Error, IoContext, Result, error},
    fault, parallel,
};
pub use obstacles::{Needs, Obstacles, in_the_way};
use staging::Staged;
pub use staging::{Permissions, Sink};

const FILES_WORTH_THREADS: usize = 64;

/// One file's change. `None` is no file.
#[derive(Clone, Debug)]
pub struct Change<V> {
    pub path: RepoPathBuf,
    pub from: Option<V>,
    pub to: Option<V>,
}

/// Knows what the versions of a file are.
pub trait Source: Sync {
    type Version: Sync;
    /// What each thread has for itself.
    type Worker;
    /// The name under which a file is written, beside its place, before it is renamed.
    const STAGING_NAME: &'static str = confined::STAGING_NAME;

    fn worker(&self) -> Self::Worker;

    /// Whether what was just `found` at the path is still `change.from`. A folder is found as `None`.
    fn is_unchanged(
        &self,
        worker: &Self::Worker,
        change: &Change<Self::Version>,
        found: Option<&Metadata>,
    ) -> Result<bool>;

    fn describe(&self, version: &Self::Version) -> (Kind, Permissions);

    /// Gives `sink` a file's bytes or a link's target, in any number of pieces. A rollback asks for `from` too.
    fn read(&self, worker: &Self::Worker, path: &RepoPath, version: &Self::Version, sink: Sink) -> Result<()>;

    /// Comes just before the file or link at `path` is replaced or deleted.
    fn back_up(&self, _path: &RepoPath) -> Result<()> {
        Ok(())
    }

    /// A file elsewhere that is this very version. A hard link to it needs no space, and has its times and its owner.
    fn original(&self, _path: &RepoPath, _version: &Self::Version) -> Option<PathBuf> {
        None
    }

    /// Whether a folder stays when the changes leave it empty.
    fn keeps(&self, _folder: &RepoPath) -> bool {
        false
    }
}

/// A failure, after the rollback.
#[derive(Debug)]
pub struct Failure {
    pub cause: Error,
    /// What could not be taken back, or has been changed again by someone else.
    pub stuck: Vec<RepoPathBuf>,
}

impl Failure {
    /// The cause, with the state that the files are in.
    pub fn into_error(self) -> Error {
        match self.stuck.len() {
            0 => self.cause.advising("The files are as they were"),
            count => self.cause.advising(format!("{count} files stay changed")),
        }
    }
}

impl From<Error> for Failure {
    fn from(cause: Error) -> Self {
        Self { cause, stuck: Vec::new() }
    }
}

/// Runs `work`, and takes back all that it has applied if it fails. `worker` is this thread's.
pub fn all_or_nothing<'a, S: Source, T>(
    top: &'a Path,
    source: &'a S,
    worker: &S::Worker,
    work: impl FnOnce(&Applier<'a, '_, S>) -> Result<T>,
) -> Result<T, Failure> {
    let tree = Tree { top, source, done: Mutex::default() };
    let outcome = work(&Applier { tree: &tree, worker });
    let done = std::mem::take(&mut *tree.done.lock().unwrap_or_else(PoisonError::into_inner));
    if outcome.is_ok() {
        tree.remove_emptied(&done);
    }
    outcome.map_err(|cause| {
        let stuck = done.iter().rev().filter(|step| tree.take_back(worker, step).is_err());
        Failure { cause, stuck: stuck.filter_map(Done::file).map(RepoPath::to_owned).collect() }
    })
}

pub struct Applier<'a, 'tree, S: Source> {
    tree: &'tree Tree<'a, S>,
    worker: &'tree S::Worker,
}

impl<'a, S: Source> Applier<'a, '_, S> {
    /// Deletes, then writes, and counts each file in `phase`. Gives the metadata of the written files.
    pub fn apply(&self, changes: &'a [Change<S::Version>], phase: &Phase) -> Result<Vec<(&'a RepoPath, Metadata)>> {
        let tree = self.tree;
        phase.advance(0)?;
        let deletions = changes.iter().filter(|change| change.to.is_none());
        self.by_folder(deletions.map(|change| (change, ())), phase, |worker, change, ()| tree.delete(worker, change))?;

        let writes = changes.iter().filter_map(|change| Some((change, change.to.as_ref()?)));
        for folder in writes.clone().flat_map(|(change, _)| change.path.parents()).collect::<BTreeSet<_>>() {
            phase.advance(0)?;
            tree.make_folder(folder)?;
        }
        self.by_folder(writes, phase, |worker, change, to| Ok((&*change.path, tree.write(worker, change, to, phase)?)))
    }

    /// Does nothing unless a folder is there.
    pub fn set_folder_mode(&self, path: &RepoPath, mode: u32) -> Result<()> {
        let found = confined::inspect(self.tree.top, path)?.filter(Metadata::is_dir);
        if let Some(previous) = found.as_ref().map(special::mode).filter(|previous| *previous != mode) {
            let full = path.under(self.tree.top);
            special::set_mode(&full, mode).cannot("set the permissions of", &full)?;
            self.tree.record(Done::SetMode(path.to_owned(), previous));
        }
        Ok(())
    }

    /// Makes a folder, and those above it, unless they are there.
    pub fn make_folder(&self, folder: &RepoPath) -> Result<()> {
        folder.parents_and_self().try_for_each(|folder| self.tree.make_folder(folder))
    }

    /// Renames a folder to `path`, which the disk takes for the same as its present `name`.
    pub fn respell(&self, path: &RepoPath, name: &RepoPath) -> Result<()> {
        let previous = path.parent().join(name);
        self.tree.respell(&previous, path)?;
        self.tree.record(Done::Respelled { previous, path: path.to_owned() });
        Ok(())
    }

    /// A folder has one staging name, so its files go to one thread, however the filesystem spells it.
    fn by_folder<T: Copy + Sync, R: Send>(
        &self,
        changes: impl Iterator<Item = (&'a Change<S::Version>, T)>,
        phase: &Phase,
        work: impl Fn(&S::Worker, &'a Change<S::Version>, T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let changes: Vec<_> = changes.collect();
        let each = |worker: &S::Worker, changes: &Vec<(&'a Change<S::Version>, T)>| {
            let counted = |&(change, with)| work(worker, change, with).and_then(|it| phase.advance(1).map(|()| it));
            changes.iter().map(counted).collect::<Result<Vec<_>>>()
        };
        if changes.len() < FILES_WORTH_THREADS {
            return each(self.worker, &changes);
        }
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for item in changes {
            folders.entry(spelling::fold(item.0.path.parent())).or_default().push(item);
        }
        let (folders, source) = (Vec::from_iter(folders.into_values()), self.tree.source);
        Ok(parallel::map_with(&folders, || source.worker(), each)?.into_iter().flatten().collect())
    }
}

/// A step that a rollback takes back.
enum Done<'a, V> {
    File { change: &'a Change<V>, previous: Option<Box<Metadata>>, written: Option<(Kind, blake3::Hash)> },
    MadeFolder(RepoPathBuf),
    RemovedFolder(RepoPathBuf, u32),
    SetMode(RepoPathBuf, u32),
    Respelled { previous: RepoPathBuf, path: RepoPathBuf },
}

impl<V> Done<'_, V> {
    /// A folder that stays is no loss.
    fn file(&self) -> Option<&RepoPath> {
        match self {
            Self::File { change, .. } => Some(&change.path),
            Self::SetMode(path, _) | Self::Respelled { path, .. } => Some(path),
            Self::MadeFolder(_) | Self::RemovedFolder(..) => None,
        }
    }
}

struct Tree<'a, S: Source> {
    top: &'a Path,
    source: &'a S,
    done: Mutex<Vec<Done<'a, S::Version>>>,
}

impl<'a, S: Source> Tree<'a, S> {
    fn record(&self, step: Done<'a, S::Version>) {
        self.done.lock().unwrap_or_else(PoisonError::into_inner).push(step);
    }

    /// The file or link that the change is about to replace.
    fn check(
        &self,
        worker: &S::Worker,
        change: &Change<S::Version>,
        found: Option<Metadata>,
    ) -> Result<Option<Metadata>> {
        let file = found.filter(|found| !found.is_dir());
        if !self.source.is_unchanged(worker, change, file.as_ref())? {
            return Err(changed(&change.path));
        }
        if file.is_some() {
            self.source.back_up(&change.path)?;
        }
        Ok(file)
    }

    fn stage(
        &self,
        path: &RepoPath,
        version: &S::Version,
        how: (Kind, Permissions),
        like: Option<&Metadata>,
        read: impl FnOnce(Sink) -> Result<()>,
    ) -> Result<Staged> {
        let original = self.source.original(path, version);
        match original.and_then(|original| Staged::link(self.top, path, S::STAGING_NAME, &original).ok()) {
            Some(linked) => Ok(linked),
            None => Staged::write(self.top, path, S::STAGING_NAME, how, like, read),
        }
    }

    fn delete(&self, worker: &S::Worker, change: &'a Change<S::Version>) -> Result<()> {
        if let Some(previous) = self.check(worker, change, confined::inspect(self.top, &change.path)?)? {
            remove::file(&change.path.under(self.top))?;
            self.record(Done::File { change, previous: Some(previous.into()), written: None });
        }
        Ok(())
    }

    fn write(
        &self,
        worker: &S::Worker,
        change: &'a Change<S::Version>,
        to: &S::Version,
        phase: &Phase,
    ) -> Result<Metadata> {
        let (path, (kind, permissions)) = (&*change.path, self.source.describe(to));
        let full = path.under(self.top);
        let look = || fs::symlink_metadata(&full).unless_missing("inspect", &full);
        let like = if permissions == Permissions::OfNewFile { None } else { look()? };
        let staged = self.stage(path, to, (kind, permissions), like.as_ref(), |sink| {
            self.source.read(worker, path, to, &mut |piece| phase.advance(0).and_then(|()| sink(piece)))
        })?;
        let written = staged.metadata()?;
        let found = look()?;
        let is_folder = found.as_ref().is_some_and(Metadata::is_dir);
        let previous = self.check(worker, change, found)?.map(Box::new);
        if is_folder {
            self.remove_folders(path)?;
        }
        let hash = staged.rename()?;
        self.record(Done::File { change, previous, written: Some((kind, hash)) });
        let metadata = fs::symlink_metadata(&full).cannot("inspect", &full);
        fault::point("file-checked-out");
        // The rename moves the change time. Any other difference is an edit, for which no stamp may vouch.
        metadata.map(|now| if Stamp::of(&now).is_same_but_for_links(&Stamp::of(&written)) { now } else { written })
    }

    fn make_folder(&self, folder: &RepoPath) -> Result<()> {
        let full = folder.under(self.top);
        if fs::symlink_metadata(&full).is_ok_and(|found| found.is_dir()) {
            return Ok(());
        }
        if fs::create_dir(&full).is_ok() {
            self.record(Done::MadeFolder(folder.to_owned()));
            return Ok(());
        }
        confined::make_folder(&full)
    }

    fn respell(&self, from: &RepoPath, to: &RepoPath) -> Result<()> {
        confined::inspect(self.top, from)?.filter(Metadata::is_dir).ok_or_else(|| changed(from))?;
        spelling::rename(&from.under(self.top), &to.under(self.top))
    }

    /// Fails unless `folder` holds nothing but folders.
    fn remove_folders(&self, folder: &RepoPath) -> Result<()> {
        let choose = |_: &RepoPath, is_folder| if is_folder { Choice::Take } else { Choice::Skip };
        walk::paths(&Call::default(), self.top, folder, choose)?.iter().try_for_each(|it| self.remove_folders(it))?;
        let full = folder.under(self.top);
        let mode = special::mode(&fs::symlink_metadata(&full).cannot("inspect", &full)?);
        fs::remove_dir(&full).cannot("replace", &full)?;
        self.record(Done::RemovedFolder(folder.to_owned(), mode));
        Ok(())
    }

    fn remove_emptied(&self, done: &[Done<'a, S::Version>]) {
        let deleted = done.iter().filter(|step| matches!(step, Done::File { written: None, .. }));
        let above: BTreeSet<_> = deleted.filter_map(Done::file).flat_map(RepoPath::parents).collect();
        // Backwards, a folder comes after those inside it.
        for folder in above.into_iter().rev().filter(|folder| !self.source.keeps(folder)) {
            let _ = self.remove_if_empty(folder);
        }
    }

    fn remove_if_empty(&self, folder: &RepoPath) -> Result<()> {
        let full = folder.under(self.top);
        confined::inspect(self.top, folder)?.map_or(Ok(()), |_| fs::remove_dir(&full).cannot("delete", &full))
    }

    fn take_back(&self, worker: &S::Worker, step: &Done<'a, S::Version>) -> Result<()> {
        let set_mode = |path: &RepoPath, mode| {
            let full = path.under(self.top);
            match confined::inspect(self.top, path)? {
                Some(found) if found.is_dir() => special::set_mode(&full, mode).cannot("restore", &full),
                _ => Err(changed(path)),
            }
        };
        let (change, previous, written) = match step {
            Done::File { change, previous, written } => (change, previous.as_deref(), *written),
            Done::MadeFolder(folder) => return self.remove_if_empty(folder),
            Done::SetMode(path, mode) => return set_mode(path, *mode),
            Done::Respelled { previous, path } => return self.respell(path, previous),
            Done::RemovedFolder(folder, mode) => {
                confined::make_parents(self.top, folder)?;
                return confined::make_folder(&folder.under(self.top)).and_then(|()| set_mode(folder, *mode));
            }
        };
        let path = &*change.path;
        let require_ours = || if staging::content_at(self.top, path)? == written { Ok(()) } else { Err(changed(path)) };
        let Some(previous) = previous else {
            return require_ours().and_then(|()| remove::file(&path.under(self.top)));
        };
        let from = change.from.as_ref().ok_or_else(|| changed(path))?;
        let how = (self.source.describe(from).0, Permissions::Exactly(special::mode(previous)));
        let read = |sink: Sink| self.source.read(worker, path, from, sink);
        let staged = self.stage(path, from, how, Some(previous), read)?;
        require_ours().and_then(|()| staged.rename()).map(drop)
    }
}

/// The error for a file that is no longer what the caller saw.
pub fn changed(path: &RepoPath) -> Error {
    error!(FileChanged, "A file changed meanwhile, and was left alone").with_paths([path]).advising("Try again")
}
