//! A folder as a store. Writers take the session's lock; readers need none while the store is sound.

mod layout;
mod lock;

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use async_trait::async_trait;

use self::{layout::Layout, lock::SessionLock};
use super::{Backend, Place, Stored, Swap, Upload};
use crate::{
    error::{Code, IoContext, Result, fail},
    fault,
    fs::{atomic::sync_folder, remove},
    snapshot::{Chain, SessionId, meta, retry::lock_pause, staging, threads::briefly},
};

pub struct Filesystem {
    layout: Layout,
}

impl Filesystem {
    /// Creates the folder.
    pub fn open(root: PathBuf) -> Result<Self> {
        fs::create_dir_all(&root).cannot("create", &root)?;
        Ok(Self { layout: Layout { root } })
    }

    /// What looks damaged may be half written by the lock's holder, so it is read again under the lock.
    async fn read<T: Send + 'static>(&self, chain: &Chain, look: fn(&Layout, &Chain) -> Result<T>) -> Result<T> {
        let (layout, first, second) = (self.layout.clone(), chain.clone(), chain.clone());
        match briefly(move || look(&layout, &first)).await {
            Err(damage) if damage.code == Code::SnapshotDamaged => {
                self.locked(&chain.session, move |layout, _| look(layout, &second)).await.or(Err(damage))
            }
            outcome => outcome,
        }
    }

    /// Runs `work` under the session's lock. No thread is held while waiting for it.
    async fn locked<T: Send + 'static>(
        &self,
        session: &SessionId,
        work: impl Fn(&Layout, &SessionLock) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let (started, work) = (Instant::now(), Arc::new(work));
        loop {
            let (layout, id, work) = (self.layout.clone(), session.clone(), work.clone());
            let attempt = briefly(move || {
                let lock = SessionLock::try_acquire(&layout.root, &id, || layout.remove_orphans(&id))?;
                lock.map(|lock| work(&layout, &lock)).transpose()
            });
            if let Some(done) = attempt.await? {
                return Ok(done);
            }
            if started.elapsed() > lock::PATIENCE {
                let path = lock::path(&self.layout.root, session);
                fail!(Locked, "Timed out waiting for the lock {}, which another worker holds", path.display());
            }
            tokio::time::sleep(lock_pause(started.elapsed())).await;
        }
    }
}

#[async_trait]
impl Backend for Filesystem {
    fn place(&self) -> Place<'_> {
        Place::Folder(&self.layout.root)
    }

    async fn head(&self, chain: &Chain) -> Result<Option<Stored>> {
        self.read(chain, Layout::describe).await
    }

    async fn fetch(&self, chain: &Chain, _: &Path) -> Result<Option<(Stored, File)>> {
        self.read(chain, Layout::open).await
    }

    async fn swap(&self, chain: &Chain, seen: Option<&Stored>, upload: &Arc<Upload>) -> Result<Swap> {
        let (chain, seen, upload) = (chain.clone(), seen.cloned(), upload.clone());
        let session = chain.session.clone();
        let staged = Arc::new(briefly(move || Staged::flush(chain, upload)).await?);
        self.locked(&session, move |layout, lock| {
            let current = layout.describe(&staged.chain)?;
            // One snapshot without a version may replace any other.
            if current.as_ref().map(|it| it.is_versioned().then_some(it))
                != seen.as_ref().map(|it| it.is_versioned().then_some(it))
            {
                return Ok(Swap::Stale);
            }
            staged.install(layout, lock, current.as_ref()).map(|()| Swap::Done)
        })
        .await
    }

    async fn tidy_up(&self, session: &SessionId) {
        let (layout, id) = (self.layout.clone(), session.clone());
        let _ = briefly(move || {
            staging::collect(&layout.root);
            if lock::path(&layout.root, &id).exists() {
                SessionLock::try_acquire(&layout.root, &id, || layout.remove_orphans(&id))?;
            }
            Ok(())
        })
        .await;
    }

    async fn delete(&self, session: &SessionId, only: Option<u64>) -> Result<()> {
        let id = session.clone();
        self.locked(session, move |layout, _| {
            staging::collect(&layout.root);
            layout.delete(&id, only)?;
            sync_folder(&layout.root)
        })
        .await
    }
}

/// An archive and its meta file, both on disk and ready to be renamed.
struct Staged {
    chain: Chain,
    upload: Arc<Upload>,
    archive_name: String,
    meta_path: PathBuf,
}

impl Staged {
    fn flush(chain: Chain, upload: Arc<Upload>) -> Result<Self> {
        let archive_name = layout::archive_name(&chain, upload.step.as_ref().map(|step| step.version));
        let document = meta::document(&chain, &upload, upload.step.as_ref().map(|_| archive_name.as_str()));
        let meta_path = upload.scratch.path().join("meta");
        let mut meta_file = File::create(&meta_path).cannot("create", &meta_path)?;
        meta_file.write_all(document.as_bytes()).cannot("write", &meta_path)?;
        upload.file.sync_all().cannot("flush", &upload.path)?;
        meta_file.sync_all().cannot("flush", &meta_path)?;
        Ok(Self { chain, upload, archive_name, meta_path })
    }

    fn install(&self, layout: &Layout, lock: &SessionLock, current: Option<&Stored>) -> Result<()> {
        fault::point("commit-locked");
        let (archive, meta) = (layout.root.join(&self.archive_name), layout.meta_path(&self.chain));
        let previous = current.map(|it| layout.root.join(&it.tag));
        if layout.is_borrowed(&self.archive_name)? {
            fail!(InvalidArgument, "Cannot store {}: {} belongs to another session", self.chain, archive.display());
        }
        lock.check()?;
        if current.is_none() {
            // A meta file whose archive is lost must not come to describe the new one.
            remove::file(&meta)?;
        }
        fs::rename(&self.upload.path, &archive).cannot("write", &archive)?;
        fault::point("commit-archive-placed");
        // The archive's name reaches the disk before the meta file that points at it.
        sync_folder(&layout.root)
            .and_then(|()| lock.check())
            .and_then(|()| fs::rename(&self.meta_path, &meta).cannot("write", &meta))
            .inspect_err(|_| {
                if previous.as_ref() != Some(&archive) && lock.check().is_ok() {
                    let _ = fs::remove_file(&archive);
                }
            })?;
        fault::point("commit-meta-placed");
        sync_folder(&layout.root)?;
        if let Some(previous) = previous.filter(|previous| *previous != archive) {
            // Freeing a large file takes milliseconds, and happens when its last handle closes.
            let handle = File::open(&previous);
            let _ = fs::remove_file(previous);
            tokio::task::spawn_blocking(|| drop(handle));
        }
        fault::point("commit-previous-removed");
        Ok(())
    }
}
