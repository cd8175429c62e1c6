//! The operations of a session store, written once over the back ends.

use std::{
    fs::File,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use tokio::task::block_in_place;

use super::{
    Chain, Epoch, SessionId,
    archive::Limits,
    cache::{self, Recent},
    folder::{FolderLock, SessionFolder},
    meta::Remarks,
    publish::Commit,
    retry::{Attempts, Retry, through_outages},
    staging,
    store::{Backend, NewVersion, PointOfNoReturn, Stage, Stored},
    unpacked::{Origin, Unpacked},
};
use crate::{
    call::Call,
    error::{Code, Result, fail},
    fault,
};

pub struct Settings {
    /// Holds a folder for each session.
    pub state_dir: PathBuf,
    pub required_files: Vec<String>,
    pub limits: Limits,
    /// How many earlier versions a commit keeps. `None` has it store a whole archive.
    pub history: Option<usize>,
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

    pub(super) fn folder(&self, session: &SessionId) -> SessionFolder {
        SessionFolder::new(&self.settings.state_dir, session)
    }

    pub async fn probe(&self, call: &Call, chain: &Chain) -> Result<Option<Stored>> {
        through_outages(call, || async { Ok(self.backend.head(call, chain).await?.stored) }).await
    }

    pub async fn commit(&self, call: &Call, chain: &Chain, new: NewVersion) -> Result<Commit> {
        self.commit_with(call, Retry::Outages, chain, new).await
    }

    pub(super) async fn commit_with(
        &self,
        call: &Call,
        retry: Retry,
        chain: &Chain,
        new: NewVersion,
    ) -> Result<Commit> {
        block_in_place(|| self.folder(&chain.session).check_ready(&self.settings.required_files, "commit"))?;
        self.publish(call, retry, chain, Some(new), Remarks::reason("turn-commit")).await
    }

    /// Replaces the session's folder with the stored snapshot.
    pub async fn hydrate(&self, call: &Call, chain: &Chain) -> Result<Stored> {
        self.hydrate_holding(call, chain, None).await
    }

    /// A turn passes the lock that it holds. Without one, the folder is locked for the swap alone.
    pub(super) async fn hydrate_holding(
        &self,
        call: &Call,
        chain: &Chain,
        held: Option<&FolderLock>,
    ) -> Result<Stored> {
        let Unpacked { stored, path: new, scratch, origin, .. } = self.unpack(call, chain, None).await?;
        let folder = self.folder(&chain.session);
        fault::point("hydrate-unpacked");
        let swap = |lock: &FolderLock| call.check().and_then(|()| block_in_place(|| lock.swap_in(&new, &scratch)));
        let swapped = match held {
            Some(lock) => swap(lock),
            None => folder.lock_between_turns(call).await.and_then(|lock| swap(&lock)),
        };
        // It holds the old folder or the new one, which may be large.
        block_in_place(|| drop(scratch));
        swapped?;
        if let Origin::Archive(file) = origin {
            self.remember(chain, &stored, file);
        }
        Ok(stored)
    }

    /// The `hydrate` method from before epochs, which has none to read.
    pub async fn hydrate_first_epoch(&self, call: &Call, chain: &Chain) -> Result<()> {
        if chain.epoch != Epoch::FIRST {
            fail!(InvalidArgument, "hydrate() reads only epoch 0: use hydrateSnapshot() for {chain}");
        }
        self.hydrate(call, chain).await.map(drop)
    }

    /// Deletes `only` one epoch, or all.
    pub async fn delete(&self, call: &Call, session: &SessionId, only: Option<Epoch>) -> Result<()> {
        // A request to delete cannot be called back. So an outage is waited out here, where an abort still works.
        if call.can_be_aborted()
            && let Err(error) = self.probe(call, &Chain::first(session)).await
            && matches!(error.code, Code::Aborted | Code::StoreUnavailable)
        {
            return Err(error);
        }
        cache::forget(&self.folder(session).path);
        // A killed worker's staging may hold a copy of what is being deleted.
        block_in_place(|| staging::collect(&self.settings.state_dir));
        self.delete_snapshots(call, session, only).await?;
        let call = &call.shielded();
        let mut chains = vec![Chain { session: session.clone(), epoch: only.unwrap_or(Epoch::FIRST) }];
        if only.is_none() {
            chains.extend(
                self.if_packs_are_visible(through_outages(call, || self.backend.later_epochs(call, session)).await)?,
            );
        }
        for chain in chains {
            while !self.delete_all_packs(call, &chain).await? {
                self.delete_snapshots(call, session, Some(chain.epoch)).await?;
            }
        }
        Ok(())
    }

    async fn delete_snapshots(&self, call: &Call, session: &SessionId, only: Option<Epoch>) -> Result<()> {
        let (mut call, mut attempts) = (call.clone(), Attempts::new(Retry::Outages));
        loop {
            let point = PointOfNoReturn::default();
            let Err(error) = self.backend.delete(&call, session, only, &point).await else { return Ok(()) };
            if point.give_up() == Stage::Passed {
                call = call.shielded();
            }
            attempts.after(&call, error).await?;
        }
    }

    pub fn close(&self) {
        self.backend.close();
    }

    pub(super) async fn download(&self, call: &Call, chain: &Chain) -> Result<Option<(Stored, File)>> {
        through_outages(call, || self.backend.fetch(call, chain, &self.settings.state_dir)).await
    }

    pub(super) fn remember(&self, chain: &Chain, stored: &Stored, file: Arc<File>) {
        if self.backend.folder().is_none() {
            let recent = Recent { file, content_hash: stored.content_hash.clone() };
            cache::archives().put(&self.folder(&chain.session).path, recent, stored.size);
        }
    }
}
