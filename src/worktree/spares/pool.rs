//! A repository's spares on disk. Each is a folder whose name has its id and its state, which changes by a rename.

use std::{
    cmp::Reverse,
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

use crate::{
    call::Call,
    error::{IoContext, Result},
    fault,
    fs::{confined, mutex::FileMutex, platform, remove},
    git::{Layout, Repository},
    tree::{mutex_of, note, trash},
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub count: usize,
    /// Patterns in gitignore syntax.
    pub keep_ignored: Vec<String>,
}

/// From the least useful to the most. A spare never returns to a state that it has left.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SpareState {
    /// Being taken by whoever holds its lock. If nobody does, it is rubbish.
    Retired,
    /// Being made or given back, or else rubbish likewise.
    Unready,
    Ready,
    /// Ready, and with ignored paths to pass on.
    Stocked,
}

impl SpareState {
    fn extension(self) -> &'static str {
        match self {
            Self::Retired => "retired",
            Self::Unready => "unready",
            Self::Ready => "ready",
            Self::Stocked => "stocked",
        }
    }
}

#[derive(Clone)]
pub struct Pool {
    pub folder: PathBuf,
    layout: Layout,
}

/// A spare as it was when the pool was listed.
pub struct Listed {
    /// Without the extension.
    stem: PathBuf,
    pub state: SpareState,
}

/// Locked for as long as this value lives.
pub struct Spare {
    listed: Listed,
    _lock: FileMutex,
}

impl Pool {
    pub fn of(layout: &Layout) -> Self {
        Self { folder: layout.common_dir.join("spare-worktrees"), layout: layout.clone() }
    }

    fn settings_file(&self) -> PathBuf {
        self.folder.join("settings.json")
    }

    /// `node --test` searches the git folder too. This is the one name that it passes over.
    fn shelf(&self) -> PathBuf {
        self.folder.join("node_modules")
    }

    /// Those of the worktrees that are in use.
    pub fn inventories(&self) -> PathBuf {
        self.folder.join("inventories")
    }

    pub fn inventory_of(&self, worktree: &Path) -> PathBuf {
        self.inventories().join(&blake3::hash(&platform::to_bytes(worktree)).to_hex()[..16])
    }

    /// Held while spares are made or the settings change.
    pub fn mutex(&self) -> PathBuf {
        mutex_of(&self.layout, &self.folder)
    }

    /// `None` if spares are off, or the settings cannot be read.
    pub fn settings(&self) -> Option<Settings> {
        note::read(&self.settings_file()).ok()?.filter(|settings: &Settings| settings.count > 0)
    }

    pub fn set_up(&self, settings: &Settings) -> Result<()> {
        confined::make_folder(&self.folder)?;
        note::write(&self.settings_file(), settings)
    }

    /// Brings back the folders that someone has deleted.
    pub fn make_folders(&self) -> Result<()> {
        [self.shelf(), self.inventories()].iter().try_for_each(|folder| confined::make_folder(folder))
    }

    /// Turns spares off in one step. A call that is under way then finds its spare gone, and never half of it. The
    /// caller holds the pool's [lock](Self::mutex).
    pub fn delete(&self, root: &Repository) -> Result<()> {
        let call = &root.call;
        // Windows would not rename the folder around an open lock.
        self.list().iter().try_for_each(|listed| FileMutex::acquire(call, &listed.mutex()).map(drop))?;
        call.check()?;
        call.pass_point_of_no_return();
        let place = trash::new_place(&self.layout, &self.folder);
        platform::rename(&self.folder, place).unless_missing("delete", &self.folder)?;
        fault::point("spares-turned-off");
        trash::empty_now(root, &self.folder);
        Ok(())
    }

    /// The most useful first, and of equals the newest.
    pub fn list(&self) -> Vec<Listed> {
        let parse = |entry: fs::DirEntry| {
            let path = entry.path();
            let is_named = |state: &SpareState| path.extension().is_some_and(|it| it == state.extension());
            let state = [SpareState::Retired, SpareState::Unready, SpareState::Ready, SpareState::Stocked]
                .into_iter()
                .find(is_named)?;
            Some(Listed { stem: path.with_extension(""), state })
        };
        let mut all: Vec<_> = fs::read_dir(self.shelf()).into_iter().flatten().flatten().filter_map(parse).collect();
        all.sort_by_key(|listed| Reverse((listed.state, listed.stem.clone())));
        all
    }

    pub fn ready(&self) -> impl Iterator<Item = Listed> + use<> {
        self.list().into_iter().filter(|listed| listed.state >= SpareState::Ready)
    }

    pub fn rubbish(&self) -> impl Iterator<Item = Listed> + use<> {
        self.list()
            .into_iter()
            .filter(|listed| listed.state < SpareState::Ready && !FileMutex::is_held(&listed.mutex()))
    }

    /// An empty one, which is unready.
    pub fn add(&self, call: &Call) -> Result<Spare> {
        self.make_folders()?;
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let stem = self.shelf().join(format!("{now:014}-{:08x}", fastrand::u32(..)));
        let listed = Listed { stem, state: SpareState::Unready };
        let _lock = FileMutex::acquire(call, &listed.mutex())?;
        fs::create_dir(listed.path()).cannot("create", &listed.path())?;
        Ok(Spare { listed, _lock })
    }

    /// Makes rubbish of all but the `count` most useful.
    pub fn trim(&self, count: usize) {
        for mut spare in self.ready().skip(count).filter_map(Listed::lock) {
            let _ = spare.set(SpareState::Retired);
        }
    }

    /// Deletes the rubbish that is not worth leaving to the background.
    pub fn sweep_lightly(&self) {
        self.rubbish().filter(|listed| remove::is_quick(&listed.path())).for_each(Listed::delete);
    }

    /// Deletes the rubbish, and the locks that killed processes have left. It makes no file, which would get in the way
    /// of someone who is deleting the repository.
    pub fn sweep(&self) {
        self.rubbish().for_each(Listed::delete);
        let files = fs::read_dir(self.shelf()).into_iter().flatten().flatten().map(|entry| entry.path());
        for mutex in files.filter(|file| file.extension().is_some_and(|it| it == FileMutex::EXTENSION)) {
            drop(FileMutex::try_acquire(&mutex));
        }
    }
}

impl Listed {
    fn path(&self) -> PathBuf {
        self.stem.with_extension(self.state.extension())
    }

    fn mutex(&self) -> PathBuf {
        self.stem.with_extension(FileMutex::EXTENSION)
    }

    fn delete(self) {
        remove::as_much_as_possible(&self.path());
    }

    /// `None` if another call has it, or has had it since it was listed.
    pub fn lock(self) -> Option<Spare> {
        let _lock = FileMutex::try_acquire(&self.mutex()).ok()??;
        fs::symlink_metadata(self.path()).is_ok().then_some(Spare { listed: self, _lock })
    }
}

impl Spare {
    /// Its folder's, which is unique on this machine.
    pub fn name(&self) -> String {
        self.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn added_at(&self) -> SystemTime {
        let millis = self.name().split('-').next().and_then(|digits| digits.parse().ok());
        millis.and_then(|millis| UNIX_EPOCH.checked_add(Duration::from_millis(millis))).unwrap_or(UNIX_EPOCH)
    }

    pub fn path(&self) -> PathBuf {
        self.listed.path()
    }

    pub fn files(&self) -> PathBuf {
        self.path().join("files")
    }

    pub fn inventory(&self) -> PathBuf {
        self.path().join("inventory")
    }

    /// Nothing here may be deleted or written through a link.
    pub fn require_real_folders(&self) -> Result<()> {
        [self.path(), self.files()].iter().try_for_each(|folder| confined::make_folder(folder))
    }

    pub fn set(&mut self, state: SpareState) -> Result<()> {
        let path = self.path();
        platform::rename(&path, path.with_extension(state.extension())).cannot("rename", &path)?;
        self.listed.state = state;
        Ok(())
    }

    pub fn delete(self, root: &Repository) {
        trash::delete(root, &self.path());
    }
}
