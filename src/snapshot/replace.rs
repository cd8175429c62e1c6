//! Replacing or removing a session's folder. What may be the only copy of something is set aside first, and the
//! excluded files stay where they are.

use std::fs;

use tokio::task::block_in_place;

use super::{
    Chain, Epoch, Sessions,
    archive::{self, Inventory, Limits},
    aside, cache,
    fetched::{Fetched, Origin, Unpacked, Wanted},
    folder::{FolderLock, SessionFolder},
    holding::{Holding, Worth},
    inheritance::Provenance,
    local,
    marker::Mark,
    privacy::Denied,
    staging::Claim,
    store::Stored,
    waiting::heavy,
};
use crate::{
    call::Call,
    error::{Code, IoContext, Result, fail},
    fault,
    fs::special,
};

/// What becomes of a folder that has to make way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Deleted,
    SetAside,
}

/// What takes the place of a folder that is cleared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Remains {
    /// A folder with the excluded files, if there are any.
    ExcludedFiles,
    /// A folder for a turn that starts while nothing is stored.
    NewFolder { inherits: bool },
}

impl Worth {
    pub(super) fn fate(&self) -> Fate {
        if matches!(self, Self::Identical(_) | Self::Spent) { Fate::Deleted } else { Fate::SetAside }
    }
}

impl Sessions {
    /// Replaces the session's folder with the stored snapshot. The folder is locked only once that is unpacked.
    pub async fn hydrate(&self, call: &Call, chain: &Chain) -> Result<Stored> {
        let fetched = self.fetch(call, chain, None, Wanted::Whole).await?;
        let (folder, new) = (self.folder(&chain.session), self.unpack(call, chain, &fetched).await?);
        let inventory = heavy(call, |call| self.inventory_if_readable(call, &folder, &new)).await?;
        fault::point("hydrate-unpacked");
        let lock = folder.lock_between_turns(call).await?;
        let holding = block_in_place(|| Holding::read(self, chain))?;
        let inherits = self.inherits(call, &holding, Some(&fetched)).await?;
        heavy(call, |call| {
            // A caller that runs the protocol itself has asked for its folder to be replaced.
            let fate = if holding.has_had_turn() { holding.worth(call, &fetched)?.fate() } else { Fate::Deleted };
            let stored = Some(&fetched.stored);
            let mark = Mark { owner: &holding.owner, epoch: chain.epoch, stored, inventory: inventory.as_ref() };
            mark.attach(&new.path, &folder.path)?;
            self.swap_in(call, &lock, &holding, fate, inherits, new)
        })
        .await?;
        Ok(self.remember_fetched(chain, fetched))
    }

    /// The `hydrate` method from before epochs, which has none to read.
    pub async fn hydrate_first_epoch(&self, call: &Call, chain: &Chain) -> Result<()> {
        if chain.epoch != Epoch::FIRST {
            fail!(InvalidArgument, "hydrate() reads only epoch 0: use hydrateSnapshot() for {chain}");
        }
        self.hydrate(call, chain).await.map(drop)
    }

    /// Brings a turn's folder to the newest version, and marks it. A folder that is right already is not swapped, so the
    /// files that are open in it stay good. Also says whether the folder was left as it is, [ahead](Worth::Ahead).
    pub(super) async fn restore(
        &self,
        call: &Call,
        chain: &Chain,
        lock: &FolderLock,
        holding: &Holding<'_>,
    ) -> Result<(Stored, bool)> {
        let (fetched, folder) = (self.fetch(call, chain, None, Wanted::Whole).await?, &holding.folder);
        let worth = heavy(call, |call| holding.worth(call, &fetched)).await?;
        let mark = Mark { owner: &holding.owner, epoch: chain.epoch, stored: Some(&fetched.stored), inventory: None };
        let inherits = self.inherits(call, holding, Some(&fetched)).await?;
        match &worth {
            Worth::Ahead => {}
            Worth::Identical(inventory) if inherits && !holding.is_foreign() => block_in_place(|| {
                let marked = Mark { inventory: Some(inventory), ..mark }.write(&folder.path, None);
                local::forget_deleted(&folder.path);
                marked.map(|()| local::clear_sentinel(&folder.path))
            })?,
            _ => {
                let new = self.unpack(call, chain, &fetched).await?;
                fault::point("hydrate-unpacked");
                heavy(call, |call| {
                    // Another program's archive may have brought these along.
                    local::clear_sentinel(&new.path);
                    let inventory = self.inventory_if_readable(call, folder, &new)?;
                    Mark { inventory: inventory.as_ref(), ..mark }.write(&new.path, None)?;
                    self.swap_in(call, lock, holding, worth.fate(), inherits, new)
                })
                .await?;
            }
        }
        Ok((self.remember_fetched(chain, fetched), matches!(worth, Worth::Ahead)))
    }

    /// Leaves a folder with nothing but the excluded files, which is as private as the old one.
    pub(super) fn clear(
        &self,
        call: &Call,
        lock: &FolderLock,
        holding: &Holding,
        fate: Fate,
        remains: Remains,
    ) -> Result<()> {
        let (folder, only_if_needed) = (&holding.folder, remains == Remains::ExcludedFiles);
        cache::forget(&folder.path);
        if !folder.exists()? || (only_if_needed && self.settings.exclude.find(call, &folder.path)?.is_empty()) {
            return match fate {
                Fate::Deleted => lock.remove(),
                Fate::SetAside => self.set_aside(call, lock, holding),
            };
        }
        let scratch = Claim::scratch(&folder.state_dir)?;
        let path = scratch.path().join("new");
        let denied = Denied::by_folder(special::mode(&fs::metadata(&folder.path).cannot("inspect", &folder.path)?));
        fs::create_dir(&path).and_then(|()| denied.take_from_folder(&path)).cannot("create", &path)?;
        Mark { owner: &holding.owner, epoch: Epoch::FIRST, stored: None, inventory: None }
            .attach(&path, &folder.path)?;
        let inherits = match remains {
            Remains::NewFolder { inherits } => inherits,
            Remains::ExcludedFiles => {
                let just_stored = (fate == Fate::Deleted).then(|| Provenance::without_version(holding.chain.epoch));
                holding.origin().or(just_stored).iter().try_for_each(|origin| origin.write(&path))?;
                !holding.is_foreign()
            }
        };
        self.swap_in(call, lock, holding, fate, inherits, Unpacked { path, scratch })
    }

    /// Excluded files that `new` does not inherit are set aside with the old folder.
    fn swap_in(
        &self,
        call: &Call,
        lock: &FolderLock,
        holding: &Holding,
        mut fate: Fate,
        inherits: bool,
        new: Unpacked,
    ) -> Result<()> {
        let (exclude, old) = (&self.settings.exclude, &holding.folder.path);
        let keeps_all =
            if inherits { exclude.carry(call, old, &new.path)? } else { exclude.find(call, old)?.is_empty() };
        if !keeps_all {
            fate = Fate::SetAside;
        }
        call.check()?;
        if fate == Fate::SetAside {
            self.set_aside(call, lock, holding)?;
        }
        lock.swap_in(&new.path, &new.scratch)
    }

    pub(super) fn set_aside(&self, call: &Call, lock: &FolderLock, holding: &Holding) -> Result<()> {
        let Some(path) = lock.set_aside(call)? else { return Ok(()) };
        if holding.is_cut_short() && !holding.is_foreign() && fs::File::create(path.join(aside::CUT_SHORT_FILE)).is_ok()
        {
            self.limit_cut_short(call, &holding.folder.id);
        }
        self.expire_set_aside(call);
        Ok(())
    }

    /// What the folder holds now, however much that is.
    pub(super) fn inventory(&self, call: &Call, folder: &SessionFolder) -> Result<Inventory> {
        let (root_name, limits) = (folder.id.as_str(), Limits::NONE);
        Inventory::take(
            call,
            archive::Folder { path: &folder.path, root_name, limits, exclude: &self.settings.exclude },
        )
    }

    /// An archive may hold a folder that not even its owner can enter.
    fn inventory_if_readable(&self, call: &Call, home: &SessionFolder, new: &Unpacked) -> Result<Option<Inventory>> {
        match self.inventory(call, &SessionFolder { path: new.path.clone(), ..home.clone() }) {
            Err(error) if error.code == Code::AccessDenied => Ok(None),
            inventory => inventory.map(Some),
        }
    }

    fn remember_fetched(&self, chain: &Chain, Fetched { stored, origin, .. }: Fetched) -> Stored {
        if let Origin::Archive(file) = origin {
            self.remember(chain, &stored, file);
        }
        stored
    }
}
