//! Accounting for every file of a worktree that is about to go. A file is kept unless it is known to be safe to drop:
//!
//! - a commit has it, and a ref or a remote has that commit;
//! - it is an unchanged copy of the root's;
//! - it lies in a [cache](super::caches).
//!
//! No ignore rule is read here. Whatever is neither committed nor listed by git's status is ignored.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::{caches::Caches, record::Ignored};
use crate::{
    call::Call,
    error::Result,
    fs::{
        RepoPath, RepoPathBuf,
        confined::{self, STAGING_NAME},
        copy::is_copy,
        database,
        walk::{self, Choice},
    },
    git::{IfDamaged, Repository, names::DOT_GIT},
    parallel,
    tree::{
        locked::LockedFolder,
        nested::{self, Nested},
        own_folders,
    },
};

pub struct Account {
    /// When the look began. What was written since may have been missed.
    pub began: SystemTime,
    /// Where the worktree is before its rename.
    folder: PathBuf,
    caches: Caches,
    /// The tracked files of the worktree and of its clean repositories, and the folders that lead to them.
    tracked: HashSet<RepoPathBuf>,
    tracked_folders: HashSet<RepoPathBuf>,
    /// The nested repositories and submodules whose work is all pushed.
    clean_repositories: Vec<RepoPathBuf>,
    kept: HashSet<RepoPathBuf>,
    copies: HashSet<RepoPathBuf>,
}

/// What must be kept besides the edits.
#[derive(Default)]
pub struct Unlisted {
    /// Repositories and folders of checkpoints, ignored or not.
    pub work: Vec<RepoPathBuf>,
    pub ignored: Vec<Ignored>,
}

/// The paths that nothing accounts for yet.
pub struct Strangers {
    /// A folder that cannot be entered is one of them.
    pub files: Vec<RepoPathBuf>,
    pub caches: Vec<RepoPathBuf>,
}

impl Account {
    /// The look at the folder comes after this.
    pub fn open(folder: &Path, caches: Caches) -> Self {
        Self {
            began: SystemTime::now(),
            folder: folder.to_owned(),
            caches,
            tracked: HashSet::new(),
            tracked_folders: HashSet::new(),
            clean_repositories: Vec::new(),
            kept: HashSet::new(),
            copies: HashSet::new(),
        }
    }

    /// Stands in for the account of a killed removal, whose first look `began` then and has `kept` these paths. The
    /// folder is now at `top`.
    pub fn after_kill(
        root: &Repository,
        tree: Option<&Repository>,
        top: &Path,
        began: SystemTime,
        kept: Vec<RepoPathBuf>,
    ) -> Result<Self> {
        let mut account = Self { began, ..Self::open(top, Caches::default()) };
        account.keep(kept);
        tree.map_or(Ok(()), |tree| account.add_tracked(tree, RepoPath::TOP)).or_keep(())?;
        // The first look has kept every repository that had work of its own.
        account.clean_repositories = Nested::find(&root.call, top)?.repositories;
        let mut files = account.strangers(&root.call, top, |_| false)?.files;
        files.retain(|file| account.clean_repository_of(file).is_some() || is_copy(&root.call, root.top(), top, file));
        account.copies.extend(files);
        Ok(account)
    }

    /// Notes paths that are kept, whatever they hold.
    pub fn keep(&mut self, paths: impl IntoIterator<Item = RepoPathBuf>) {
        self.kept.extend(paths);
    }

    /// Judges all that is not kept yet.
    pub fn settle(&mut self, locked: &LockedFolder, nested: &Nested) -> Result<Unlisted> {
        let LockedFolder { root, path: top, .. } = locked;
        locked.tree().map_or(Ok(()), |tree| self.add_tracked(tree, RepoPath::TOP))?;
        let mut unlisted = Unlisted { work: nested.checkpoints.clone(), ignored: Vec::new() };
        for path in &nested.repositories {
            if self.is_kept(path) {
                continue;
            }
            let folder = path.under(top);
            if nested::has_own_work(&root.call, &folder).or_keep(true)? {
                unlisted.work.extend((!self.drop_if_copied(locked, path)?).then(|| path.clone()));
            } else if let Some(repository) = Repository::at(&folder, &root.call)? {
                self.add_tracked(&repository, path)?;
                self.clean_repositories.push(path.clone());
            }
        }
        self.keep(unlisted.work.clone());

        let Strangers { files, caches } = self.strangers(&root.call, top, |_| false)?;
        let files = self.without_copies(locked, files)?;
        let bare: Vec<_> = files.iter().filter_map(|file| bare_repository_of(top, file)).collect();
        let apart = caches.iter().chain(&self.kept).map(|path| &**path).chain(bare.iter().copied());
        let split: HashSet<_> = apart.flat_map(RepoPath::parents).collect();
        let size = |file: &RepoPathBuf| Ok(fs::symlink_metadata(file.under(top)).map_or(0, |found| found.len()));
        let mut sizes = BTreeMap::new();
        for (file, bytes) in files.iter().zip(parallel::map(&files, size)?) {
            let part = self.outermost(file, &split);
            // A repository is kept whole, or it would not work when it comes back.
            match self.clean_repository_of(file).or(bare.iter().copied().find(|it| file.is_within(it))) {
                Some(repository) if unlisted.work.last().is_some_and(|last| **last == *repository) => {}
                Some(repository) => unlisted.work.push(repository.to_owned()),
                None if database::owner_of(file).is_some_and(|owner| self.kept.contains(owner)) => {
                    unlisted.work.push(file.clone());
                }
                None => *sizes.entry(part.to_owned()).or_default() += bytes,
            }
        }
        unlisted.ignored = sizes.into_iter().map(|(path, bytes)| Ignored { path, bytes }).collect();
        self.keep(unlisted.work.iter().chain(unlisted.ignored.iter().map(|it| &it.path)).cloned());
        Ok(unlisted)
    }

    /// Walks the folder, which may have been renamed to `top`. A tracked file counts only if it `is_suspect`.
    pub fn strangers(
        &self,
        call: &Call,
        top: &Path,
        is_suspect: impl Fn(&RepoPath) -> bool + Sync,
    ) -> Result<Strangers> {
        let is_git_folder = |path: &RepoPath| {
            path.name() == DOT_GIT
                && (path.parent().is_top() || self.clean_repositories.iter().any(|it| **it == *path.parent()))
        };
        let is_closed = |folder: &RepoPath| {
            fs::read_dir(folder.under(top)).is_err_and(|cause| cause.kind() == ErrorKind::PermissionDenied)
        };
        let taken = walk::paths_remembering(call, top, &self.folder, |path, is_folder| match is_folder {
            _ if self.kept.contains(path) || is_git_folder(path) => Choice::Skip,
            true if self.tracked_folders.contains(path) => Choice::Enter,
            // A folder of checkpoints that has none left holds only our own files.
            true if own_folders::is_for_checkpoints(path) => Choice::Skip,
            true if self.caches.has(top, path, true) || is_closed(path) => Choice::Take,
            true => Choice::Enter,
            false if self.tracked.contains(path) => {
                if is_suspect(path) {
                    Choice::Take
                } else {
                    Choice::Skip
                }
            }
            false if self.caches.has(top, path, false) || path.name().as_bytes() == STAGING_NAME.as_bytes() => {
                Choice::Skip
            }
            false => Choice::Take,
        })?;
        let mut strangers = Strangers { files: Vec::new(), caches: Vec::new() };
        for path in taken {
            match fs::symlink_metadata(path.under(top)) {
                Ok(found) if found.is_dir() && self.caches.has(top, &path, true) => strangers.caches.push(path),
                // A socket or a pipe holds nothing.
                Ok(found) if !found.is_dir() && confined::Kind::of(&found).is_none() => {}
                _ => strangers.files.push(path),
            }
        }
        Ok(strangers)
    }

    pub fn is_tracked(&self, path: &RepoPath) -> bool {
        self.tracked.contains(path)
    }

    /// Whether the file was found to be a copy of the root's.
    pub fn is_copy(&self, path: &RepoPath) -> bool {
        self.copies.contains(path)
    }

    /// The outermost, if they are nested.
    pub fn clean_repository_of<'a>(&self, path: &'a RepoPath) -> Option<&'a RepoPath> {
        path.parents().find(|folder| self.clean_repositories.iter().any(|it| **it == **folder))
    }

    fn is_kept(&self, path: &RepoPath) -> bool {
        path.parents_and_self().any(|it| self.kept.contains(it))
    }

    fn add_tracked(&mut self, repository: &Repository, folder: &RepoPath) -> Result<()> {
        self.tracked_folders.insert(folder.to_owned());
        let tracked = repository.tracked()?;
        self.tracked.reserve(tracked.len());
        for (path, _) in tracked {
            let path = if folder.is_top() { path } else { folder.join(&path) };
            for parent in path.parents().rev() {
                if self.tracked_folders.contains(parent) {
                    break;
                }
                self.tracked_folders.insert(parent.to_owned());
            }
            self.tracked.insert(path);
        }
        Ok(())
    }

    /// The outermost of the file and its folders that git tracks nothing in, and that is not among `split`.
    fn outermost<'a>(&self, file: &'a RepoPath, split: &HashSet<&RepoPath>) -> &'a RepoPath {
        file.parents().find(|folder| !self.tracked_folders.contains(*folder) && !split.contains(folder)).unwrap_or(file)
    }

    /// Files that belong together are dropped only together: those of an ignored folder, and those of a database.
    fn without_copies(&mut self, locked: &LockedFolder, files: Vec<RepoPathBuf>) -> Result<Vec<RepoPathBuf>> {
        let split: HashSet<_> = self.kept.iter().flat_map(|path| path.parents()).collect();
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for file in files {
            let group = self.outermost(database::owner_of(&file).unwrap_or(&file), &split).to_owned();
            groups.entry(group).or_default().push(file);
        }
        let (call, root, top) = (&locked.root.call, locked.root.top(), &locked.path);
        let judge = |files: Vec<RepoPathBuf>| Ok((are_copies(call, root, top, &files)?, files));
        let mut rest = Vec::new();
        for (are_copies, files) in parallel::map(groups.into_values(), judge)? {
            if are_copies { self.copies.extend(files) } else { rest.extend(files) }
        }
        Ok(rest)
    }

    /// Whether all of the folder is a copy of the root's.
    fn drop_if_copied(&mut self, locked: &LockedFolder, folder: &RepoPath) -> Result<bool> {
        let LockedFolder { root, path: top, .. } = locked;
        if !folder.join(DOT_GIT).under(root.top()).is_dir() {
            return Ok(false);
        }
        let files = walk::files(&root.call, top, folder).or_keep(Vec::new())?;
        let is_copied = !files.is_empty() && are_copies(&root.call, root.top(), top, &files)?;
        self.copies.extend(files.into_iter().filter(|_| is_copied));
        Ok(is_copied)
    }
}

fn are_copies(call: &Call, root: &Path, top: &Path, files: &[RepoPathBuf]) -> Result<bool> {
    let are_copies = files.iter().all(|file| is_copy(call, root, top, file));
    call.check().map(|()| are_copies)
}

/// The bare repository whose HEAD this file is.
fn bare_repository_of<'a>(top: &Path, file: &'a RepoPath) -> Option<&'a RepoPath> {
    let folder = file.parent();
    let has = |name| folder.under(top).join(name).is_dir();
    let is_head = file.name().as_bytes() == b"HEAD" && !folder.is_top() && folder.name() != DOT_GIT;
    (is_head && has("objects") && has("refs")).then_some(folder)
}
