//! A folder as a store. Writers take the session's lock; readers need none while the store is sound.

mod catalog;
mod layout;
mod lock;
mod packs;

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    time::Instant,
};

use async_trait::async_trait;
use tokio::task::block_in_place;

use self::{
    layout::{Filed, Layout},
    lock::{DeleteLock, SessionLock},
};
use super::{Backend, ConditionalWrite, Head, PointOfNoReturn, Stored, Swap, Upload};
use crate::{
    call::{Call, log},
    error::{Code, IoContext, Result, fail},
    fault,
    fs::{atomic::sync_folder, paths, platform, remove},
    snapshot::{Chain, Epoch, SessionId, Version, meta, staging},
};

pub struct Filesystem {
    layout: Layout,
    /// The folder, with its links resolved.
    address: String,
}

impl Filesystem {
    /// Creates the folder.
    pub fn open(root: PathBuf) -> Result<Self> {
        fs::create_dir_all(&root).cannot("create", &root)?;
        Ok(Self { address: paths::resolved(&root).to_string_lossy().into_owned(), layout: Layout::new(root) })
    }

    /// What looks damaged, or half there, may be in the hands of the lock's holder. It is read again under the lock.
    async fn read<T>(
        &self,
        call: &Call,
        chain: &Chain,
        look: fn(&Layout, &Chain) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let (first, is_suspect) = block_in_place(|| match look(&self.layout, chain) {
            Err(error) => (Err(error.clone()), error.code == Code::SnapshotDamaged),
            Ok(None) => (Ok(None), self.layout.has_traces(chain)),
            found => (found, false),
        });
        if !matches!(first, Ok(Some(_))) {
            block_in_place(|| self.layout.require_present())?;
        }
        if !is_suspect {
            return first;
        }
        log!(call, "the files of {chain} do not fit together, so reading them again under the lock");
        match self.locked(call, &chain.session, |_| Ok(look(&self.layout, chain))).await {
            Ok(again) => again,
            Err(error) if matches!(error.code, Code::Aborted | Code::Locked) => Err(error),
            // A reader may have no right to take the lock.
            Err(_) => first,
        }
    }

    async fn locked<T>(
        &self,
        call: &Call,
        session: &SessionId,
        work: impl FnOnce(&SessionLock) -> Result<T>,
    ) -> Result<T> {
        let lock = self.wait_for_lock(call, session, || self.try_lock(session)).await?;
        block_in_place(move || work(&lock))
    }

    async fn wait_for_lock<T>(
        &self,
        call: &Call,
        session: &SessionId,
        try_lock: impl Fn() -> Result<Option<T>>,
    ) -> Result<T> {
        let started = Instant::now();
        let path = lock::path(&self.layout.root, session);
        let attempt = || match self.layout.require_present().and_then(|()| try_lock())? {
            None if started.elapsed() > lock::PATIENCE => {
                fail!(Locked, "Timed out waiting for the lock {}, which another worker holds", path.display())
            }
            lock => Ok(lock),
        };
        call.poll_until(format!("the lock {}", path.display()), attempt).await
    }

    fn try_lock(&self, session: &SessionId) -> Result<Option<SessionLock>> {
        SessionLock::try_acquire(&self.layout.root, session, |since| self.layout.remove_orphans(session, since))
    }
}

#[async_trait]
impl Backend for Filesystem {
    fn address(&self) -> String {
        self.address.clone()
    }

    fn folder(&self) -> Option<&Path> {
        Some(&self.layout.root)
    }

    async fn head<'a>(&'a self, call: &Call, chain: &'a Chain) -> Result<Head<'a>> {
        let seen = self.read(call, chain, Layout::describe).await?;
        let stored = seen.as_ref().map(|filed| filed.stored.clone());
        Ok(Head { stored, write: Box::new(IfUnchanged { store: self, chain, seen }) })
    }

    async fn fetch(&self, call: &Call, chain: &Chain, _: &Path) -> Result<Option<(Stored, File)>> {
        self.read(call, chain, Layout::open).await
    }

    fn tidy_up(&self, session: &SessionId) {
        block_in_place(|| {
            staging::collect(&self.layout.root);
            if lock::path(&self.layout.root, session).exists() {
                let _ = self.try_lock(session);
            }
        });
    }

    async fn delete(
        &self,
        call: &Call,
        session: &SessionId,
        only: Option<Epoch>,
        point: &PointOfNoReturn,
    ) -> Result<()> {
        let root = &self.layout.root;
        let try_lock = || DeleteLock::try_acquire(root, session, |since| self.layout.remove_orphans(session, since));
        let mut lock = self.wait_for_lock(call, session, try_lock).await?;
        if matches!(lock, DeleteLock::NoRoom) {
            // The room that this frees may let a writer in, so the rest is deleted under a lock if there is room for one.
            block_in_place(|| {
                let files = self.layout.files_of(session, only)?;
                point.pass(call)?;
                files.remove_archives()
            })?;
            lock = self.wait_for_lock(&call.shielded(), session, try_lock).await?;
        }
        block_in_place(move || {
            let _lock = lock;
            staging::collect(root);
            let files = self.layout.files_of(session, only)?;
            point.pass(call)?;
            files.remove_all()?;
            sync_folder(root)
        })
    }
}

/// Writes if, under the lock, the meta file still says what it said.
struct IfUnchanged<'a> {
    store: &'a Filesystem,
    chain: &'a Chain,
    seen: Option<Filed>,
}

#[async_trait]
impl ConditionalWrite for IfUnchanged<'_> {
    async fn swap(&self, call: &Call, upload: &Upload, point: &PointOfNoReturn) -> Result<Swap> {
        let Self { store, chain, seen } = self;
        call.check()?;
        let staged = block_in_place(|| Staged::flush(&store.layout, chain, upload))?;
        let install = |lock: &SessionLock| {
            let current = store.layout.describe(chain)?;
            if current != *seen {
                return Ok(Swap::Stale);
            }
            fault::point("commit-locked");
            point.pass(call)?;
            staged.install(lock, current.as_ref()).map(|()| Swap::Done)
        };
        store.locked(call, &chain.session, install).await
    }
}

/// An archive and its meta file, both on disk and ready to be renamed.
struct Staged<'a> {
    layout: &'a Layout,
    chain: &'a Chain,
    upload: &'a Upload,
    archive_name: String,
    meta_path: PathBuf,
}

impl<'a> Staged<'a> {
    fn flush(layout: &'a Layout, chain: &'a Chain, upload: &'a Upload) -> Result<Self> {
        let archive_name = layout::archive_name(chain, upload.version());
        let document = meta::document(chain, upload, upload.new.as_ref().map(|_| archive_name.as_str()));
        let meta_path = upload.scratch.path().join("meta");
        let mut meta_file = File::create(&meta_path).cannot("create", &meta_path)?;
        upload.denied.take_from_file(&meta_file).cannot("write", &meta_path)?;
        meta_file.write_all(document.as_bytes()).cannot("write", &meta_path)?;
        platform::flush(&upload.file).cannot("flush", &upload.path)?;
        platform::flush(&meta_file).cannot("flush", &meta_path)?;
        Ok(Self { layout, chain, upload, archive_name, meta_path })
    }

    fn install(&self, lock: &SessionLock, current: Option<&Filed>) -> Result<()> {
        let root = &self.layout.root;
        let (archive, meta) = (root.join(&self.archive_name), self.layout.meta_path(self.chain));
        let previous = current.map(|it| root.join(&it.archive));
        if self.layout.is_borrowed(&self.archive_name)? {
            fail!(InvalidArgument, "Cannot store {}: {} belongs to another session", self.chain, archive.display());
        }
        lock.check()?;
        let mut renames = [(&self.upload.path, &archive), (&self.meta_path, &meta)];
        if current.is_none() {
            // A meta file whose archive is lost must not come to describe the new one.
            remove::file(&meta)?;
            if self.upload.version() > Version::FIRST {
                // After a kill, this archive alone would look like a chain that has lost its meta file.
                remove::file(&root.join(layout::archive_name(self.chain, Version::FIRST)))?;
                renames.reverse();
            }
        }
        let [(first, first_name), (second, second_name)] = renames;
        platform::rename(first, first_name).cannot("write", first_name)?;
        fault::point("commit-archive-placed");
        // The first name reaches the disk before the second, whose rename is the commit point.
        sync_folder(root)
            .and_then(|()| lock.check())
            .and_then(|()| platform::rename(second, second_name).cannot("write", second_name))
            .inspect_err(|_| {
                if previous.as_ref() != Some(first_name) && lock.check().is_ok() {
                    let _ = fs::remove_file(first_name);
                }
            })?;
        fault::point("commit-meta-placed");
        sync_folder(root)?;
        if let Some(previous) = previous.filter(|previous| *previous != archive) {
            // Freeing a large file takes milliseconds, and happens when its last handle closes.
            let handle = platform::deletes_open_files(root).then(|| File::open(&previous));
            let _ = fs::remove_file(previous);
            if let Some(Ok(handle)) = handle {
                tokio::task::spawn_blocking(|| drop(handle));
            }
        }
        fault::point("commit-previous-removed");
        Ok(())
    }
}
