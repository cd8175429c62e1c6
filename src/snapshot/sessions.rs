//! The operations of a session store, written once over the back ends.

use std::{
    fs::File,
    path::{Component, Path, PathBuf},
    sync::{Arc, Mutex},
    time::Instant,
};

use tokio::task::block_in_place;

use super::{
    Chain, Epoch, Exclusions, SessionId,
    archive::{Inventory, Limits},
    cache::{self, Recent},
    folder::SessionFolder,
    holding::Sources,
    local,
    marker::Mark,
    meta::Remarks,
    publish::Written,
    retry::{Attempts, Retry, through_outages},
    staged::Requires,
    staging,
    store::{Backend, Form, NewVersion, PointOfNoReturn, Stage, Stored},
};
use crate::{
    call::Call,
    error::{Code, Result, fail},
    fs::{RepoPath, platform},
};

#[derive(Default)]
pub struct Settings {
    /// Holds a folder for each session.
    pub state_dir: PathBuf,
    pub required_files: Vec<String>,
    pub limits: Limits,
    pub history: History,
    pub exclude: Exclusions,
}

/// Whether a commit keeps earlier versions.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum History {
    /// Each session keeps what it has.
    #[default]
    AsStored,
    Keep(usize),
    Off,
}

impl History {
    /// For a session whose number no writer has recorded.
    pub(super) const ALL: usize = usize::MAX;

    /// How many earlier versions the commit after `stored` keeps. `None` has it store a whole archive.
    pub(super) fn after(self, stored: Option<&Stored>) -> Option<usize> {
        match self {
            Self::AsStored => stored.filter(|it| it.form == Form::Manifest).map(|it| it.history.unwrap_or(Self::ALL)),
            Self::Keep(count) => Some(count),
            Self::Off => None,
        }
    }
}

#[derive(Clone)]
pub struct Sessions {
    pub(super) backend: Arc<dyn Backend>,
    pub(super) settings: Arc<Settings>,
    /// When the folders that were set aside were last checked for their age.
    pub(super) swept: Arc<Mutex<Option<Instant>>>,
}

impl Sessions {
    pub fn new<B: Backend + 'static>(settings: Settings, open: impl FnOnce() -> Result<B>) -> Result<Self> {
        for name in &settings.required_files {
            let is_inside =
                Path::new(name).components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir));
            if name.is_empty() || name.contains('\0') || !is_inside {
                fail!(InvalidArgument, "requiredFiles must name files inside the session folder, but has {name:?}");
            }
            let plain: PathBuf = Path::new(name).components().filter(|it| *it != Component::CurDir).collect();
            if settings.exclude.covers(RepoPath::from_checked(&platform::to_bytes(&plain)), false) {
                fail!(InvalidArgument, "exclude leaves out {name}, which requiredFiles asks for");
            }
        }
        Ok(Self { backend: Arc::new(open()?), settings: Arc::new(settings), swept: Arc::default() })
    }

    pub(super) fn folder(&self, session: &SessionId) -> SessionFolder {
        SessionFolder::new(&self.settings.state_dir, session)
    }

    /// Tells this store's session from another's that has the same id.
    pub(super) fn owner(&self, session: &SessionId) -> String {
        blake3::hash(format!("{}\0{session}", self.backend.address()).as_bytes()).to_hex()[..16].to_owned()
    }

    pub async fn probe(&self, call: &Call, chain: &Chain) -> Result<Option<Stored>> {
        through_outages(call, || async { Ok(self.backend.head(call, chain).await?.stored) }).await
    }

    pub(super) async fn commit_with(
        &self,
        call: &Call,
        retry: Retry,
        chain: &Chain,
        new: NewVersion,
        requires: Requires,
    ) -> Result<Written> {
        block_in_place(|| self.folder(&chain.session).check_ready(&self.settings.required_files, "commit"))?;
        self.publish(call, retry, chain, Some(new), requires, Remarks::reason("turn-commit")).await
    }

    /// Notes that the folder has been stored outside a turn. Without the note it is only compared file by file.
    pub(super) fn mark_by_hand(&self, chain: &Chain, stored: &Stored, inventory: Option<&Inventory>) {
        let (path, owner) = (self.folder(&chain.session).path, &self.owner(&chain.session));
        if inventory.is_some_and(|inventory| inventory.is_of(&path)) {
            let mark = Mark { owner, epoch: chain.epoch, stored: Some(stored), inventory };
            let _ = Sources::read(&path).and_then(|sources| match sources.has_own_marker() {
                true => mark.write(&path, None).map(|()| local::forget_deleted(&path)),
                false => mark.attach(&path, &path),
            });
        }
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
        let disinherited = block_in_place(|| self.disinherit(call, session, only));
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
        block_in_place(|| self.delete_set_aside(call, session, only)).and(disinherited)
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
