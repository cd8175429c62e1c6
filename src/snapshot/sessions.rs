//! Every operation of a session store, written once over the back ends.

use std::{
    fs::File,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use super::{
    Chain, SessionId, TurnKey,
    archive::{self, Limits},
    cache::{self, Recent},
    folder::SessionFolder,
    meta::Remarks,
    publish::Commit,
    retry::{Retry, repeating},
    staging,
    store::{Backend, Place, Step, Stored},
    threads::{at_length, briefly},
};
use crate::{
    error::{Result, fail},
    fault,
};

pub struct Settings {
    /// Holds a folder for each session.
    pub state_dir: PathBuf,
    pub required_files: Vec<String>,
    pub limits: Limits,
}

#[derive(Clone)]
pub struct Sessions {
    pub(super) backend: Arc<dyn Backend>,
    pub(super) settings: Arc<Settings>,
}

impl Sessions {
    pub fn new<B: Backend + 'static>(settings: Settings, open: impl FnOnce() -> Result<B>) -> Result<Self> {
        for name in &settings.required_files {
            let is_inside =
                Path::new(name).components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir));
            if name.is_empty() || name.contains('\0') || !is_inside {
                fail!(InvalidArgument, "requiredFiles must name files inside the session folder, but has {name:?}");
            }
        }
        Ok(Self { backend: Arc::new(open()?), settings: Arc::new(settings) })
    }

    pub(super) fn folder(&self, chain: &Chain) -> SessionFolder {
        SessionFolder::new(&self.settings.state_dir, &chain.session)
    }

    pub async fn probe(&self, chain: &Chain) -> Result<Option<Stored>> {
        repeating(Retry::Outages, || self.backend.head(chain)).await
    }

    pub async fn commit(&self, chain: &Chain, base_version: u64, turn_key: TurnKey) -> Result<Commit> {
        self.commit_with(Retry::Outages, chain, Step { version: base_version + 1, turn_key }).await
    }

    pub(super) async fn commit_with(&self, policy: Retry, chain: &Chain, step: Step) -> Result<Commit> {
        self.check_ready(chain, "commit").await?;
        self.publish(policy, chain, Some(step), Remarks::reason("turn-commit")).await
    }

    /// Replaces the session's folder with the stored snapshot.
    pub async fn hydrate(&self, chain: &Chain) -> Result<Stored> {
        self.hydrate_into(chain, self.folder(chain)).await
    }

    pub(super) async fn hydrate_into(&self, chain: &Chain, folder: SessionFolder) -> Result<Stored> {
        let Some((stored, file)) = self.download(chain).await? else {
            fail!(SnapshotNotFound, "Session archive not found: {chain}");
        };
        let recent = Recent { file: Arc::new(file), size: stored.size, content_hash: stored.content_hash.clone() };
        let (limits, archive) = (self.settings.limits, recent.clone());
        at_length(move || {
            let expected_hash = archive.content_hash.as_deref();
            folder.replace(|new| archive::unpack(&archive.file, expected_hash, folder.id.as_str(), new, limits))
        })
        .await?;
        self.remember(chain, recent);
        Ok(stored)
    }

    /// The `hydrate` method from before epochs, which has none to read.
    pub async fn hydrate_first_epoch(&self, chain: &Chain) -> Result<()> {
        if chain.epoch > 0 {
            fail!(InvalidArgument, "hydrate() reads only epoch 0: use hydrateSnapshot() for {chain}");
        }
        self.hydrate(chain).await.map(drop)
    }

    /// Stores the folder, if there is one, without a version. Does nothing once the chain has versions.
    pub async fn checkpoint(&self, chain: &Chain) -> Result<()> {
        let folder = self.folder(chain);
        let stored = self.probe_to_write_unversioned(chain, "checkpoint").await?;
        let (has_versions, has_snapshot) = (stored.as_ref().is_some_and(Stored::is_versioned), stored.is_some());
        // A marker or a sentinel that is written after `dehydrate` brings the folder back, but not the session.
        if !has_versions && briefly(move || Ok(folder.exists()? && !(has_snapshot && folder.is_bare()))).await? {
            self.publish(Retry::Outages, chain, None, Remarks::reason("checkpoint")).await?;
        }
        Ok(())
    }

    /// As [`checkpoint`](Self::checkpoint) with the caller's `meta`, and then removes the folder.
    pub async fn dehydrate(&self, chain: &Chain, meta: &str) -> Result<()> {
        let (remarks, folder) = (Remarks::parse(meta)?, self.folder(chain));
        if !self.probe_to_write_unversioned(chain, "dehydrate").await?.is_some_and(|stored| stored.is_versioned()) {
            self.check_ready(chain, "dehydrate").await?;
            let before = self.fingerprint(chain).await?;
            self.publish(Retry::Outages, chain, None, remarks).await?;
            if self.fingerprint(chain).await? != before {
                fail!(
                    FileChanged,
                    "{} changed while it was being stored, and so is kept; try again",
                    folder.path.display()
                );
            }
        }
        fault::point("dehydrate-stored");
        cache::shared().forget(&folder.path);
        at_length(move || folder.remove()).await
    }

    pub async fn delete(&self, chain: &Chain) -> Result<()> {
        self.delete_epochs(&chain.session, Some(chain.epoch)).await
    }

    pub async fn delete_all_epochs(&self, session: &SessionId) -> Result<()> {
        self.delete_epochs(session, None).await
    }

    pub fn close(&self) {
        self.backend.close();
    }

    async fn delete_epochs(&self, session: &SessionId, only: Option<u64>) -> Result<()> {
        cache::shared().forget(&SessionFolder::new(&self.settings.state_dir, session).path);
        let state_dir = self.settings.state_dir.clone();
        // A killed worker's staging may hold a copy of what is being deleted.
        briefly(move || {
            staging::collect(&state_dir);
            Ok(())
        })
        .await?;
        repeating(Retry::Outages, || self.backend.delete(session, only)).await
    }

    /// Only epoch 0 has a place for a snapshot without a version.
    async fn probe_to_write_unversioned(&self, chain: &Chain, method: &str) -> Result<Option<Stored>> {
        let stored = self.probe(chain).await?;
        if !stored.as_ref().is_some_and(Stored::is_versioned) && chain.epoch > 0 {
            fail!(SnapshotNotFound, "{method}() cannot start {chain}: an epoch starts with commitSnapshot()");
        }
        Ok(stored)
    }

    async fn fingerprint(&self, chain: &Chain) -> Result<blake3::Hash> {
        let (folder, limits) = (self.folder(chain), self.settings.limits);
        at_length(move || archive::fingerprint(&folder.path, folder.id.as_str(), limits)).await
    }

    async fn check_ready(&self, chain: &Chain, during: &'static str) -> Result<()> {
        let (folder, settings) = (self.folder(chain), self.settings.clone());
        briefly(move || folder.check_ready(&settings.required_files, during)).await
    }

    pub(super) async fn download(&self, chain: &Chain) -> Result<Option<(Stored, File)>> {
        repeating(Retry::Outages, || self.backend.fetch(chain, &self.settings.state_dir)).await
    }

    pub(super) fn remember(&self, chain: &Chain, archive: Recent) {
        if matches!(self.backend.place(), Place::Remote) {
            cache::shared().put(&self.folder(chain).path, archive);
        }
    }
}
