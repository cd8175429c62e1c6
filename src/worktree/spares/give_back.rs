//! Making a spare of a worktree that is being removed.

use std::{fs, path::Path, time::SystemTime};

use super::{
    ignored::{Patterns, Stock},
    inventory::Inventory,
    optional::optional,
    pool::{Pool, Spare, SpareState},
    prune, upkeep,
};
use crate::{
    call::log,
    error::{IoContext, Result},
    fault,
    fs::{in_use, platform, privacy, remove},
    git::{Repository, names::DOT_GIT},
    tree::{
        LockedFolder, Recycler,
        discarded::{Caches, DiscardedEntry},
        trash,
    },
    worktree::open::extras::Extras,
};

/// The pool's part in one removal.
pub struct Return<'a> {
    lock: &'a LockedFolder,
    pool: Pool,
    count: usize,
    /// `None` if the folder has nothing to give.
    offer: Option<Offer>,
}

struct Offer {
    spare: Spare,
    stock: Stock,
    /// What shares its files with the root, and so must not reach an item that has not asked for that.
    linked: Patterns,
    made_at: SystemTime,
}

/// The ignored paths that a removal need not keep, with those that the caller has asked to pass on.
pub fn caches(root: &Repository) -> Caches {
    Pool::of(&root.layout).settings().map_or_else(Caches::default, |settings| Caches::and(&settings.keep_ignored))
}

impl<'a> Return<'a> {
    /// `None` unless the repository keeps spares. The worktree is still in its place.
    pub fn prepare(lock: &'a LockedFolder, entry: Option<&DiscardedEntry>) -> Result<Option<Self>> {
        let (call, pool) = (&lock.root.call, Pool::of(&lock.root.layout));
        let Some(settings) = upkeep::settings_in_force(&lock.root, &pool)? else { return Ok(None) };
        let offer = |tree: &Repository| {
            let mut stock = Stock::find(tree, &Patterns::new(&settings.keep_ignored))?;
            // What the discarded work takes a part of would no longer be whole.
            let kept: Vec<_> = entry.iter().flat_map(|entry| entry.record.paths()).cloned().collect();
            stock.leave_out(&lock.path, &kept)?;
            if stock.paths.is_empty() && !pool.inventory_of(&lock.path).exists() {
                return Ok(None);
            }
            let dot_git = DOT_GIT.under(&lock.path);
            let made_at = fs::metadata(&dot_git).and_then(|found| found.modified()).cannot("inspect", &dot_git)?;
            let linked = Patterns::new(&Extras::linked_in(tree)?);
            let spare = pool.add(call)?;
            privacy::close_like(&lock.path, &spare.path()).cannot("protect", &spare.path())?;
            Ok(Some(Offer { spare, stock, linked, made_at }))
        };
        let offer =
            optional(call, "the folder does not become a spare", lock.tree().map_or(Ok(None), |tree| offer(tree)))?
                .flatten();
        Ok(Some(Self { lock, pool, count: settings.count, offer }))
    }

    /// Whether the spare is ready.
    fn shelve(
        &self,
        Offer { spare, stock, linked, made_at }: &mut Offer,
        entry: Option<&DiscardedEntry>,
    ) -> Result<bool> {
        let (root, call, top) = (&self.lock.root, &self.lock.root.call, spare.files());
        if let Some(entry) = entry.filter(|_| !top.exists()) {
            entry.move_the_rest(call, &top)?;
        }
        if !top.exists() {
            return Ok(false);
        }
        fault::point("spare-returned");
        if in_use::may_be_in_use(&spare.name(), *made_at) {
            log!(call, "a process may still be using the folder, so it does not become a spare");
            return Ok(false);
        }
        stock.delete_what_root_gives(root, &top, linked)?;
        let is_stocked = stock.put_away(spare)?;
        let layout = &root.layout;
        let bytes = fs::read(spare.inventory()).unwrap_or_default();
        let inventory = Inventory::parse(&bytes);
        let found = prune::compare(call, &top, &inventory)?;
        if !is_stocked && (inventory.lines.is_empty() || !inventory.is_worth_keeping(found.intact.len())) {
            return Ok(false);
        }
        found.delete_strangers_by(call, &top, |path| trash::hand_over(layout, path))?;
        fault::point("spare-pruned");
        spare.set(if is_stocked { SpareState::Stocked } else { SpareState::Ready }).map(|()| true)
    }
}

impl Recycler for Return<'_> {
    fn complete(mut self, entry: Option<&DiscardedEntry>, trash: Option<&Path>) {
        let (call, inventory) = (&self.lock.root.call, self.pool.inventory_of(&self.lock.path));
        if let Some(mut offer) = self.offer.take() {
            let _ = trash.map(|folder| platform::rename(folder, offer.spare.files()));
            let _ = platform::rename(&inventory, offer.spare.inventory());
            match optional(call, "the folder does not become a spare", self.shelve(&mut offer, entry)) {
                Ok(Some(true)) => log!(call, "the folder is now the spare {}", offer.spare.name()),
                _ => offer.spare.delete(&self.lock.root),
            }
        }
        let _ = remove::file(&inventory);
        self.pool.trim(self.count);
        self.pool.sweep_lightly();
        // A program that never lives long enough for the upkeep must not fill the disk.
        if self.pool.rubbish().count() > self.count {
            self.pool.sweep();
        }
    }
}

impl Drop for Return<'_> {
    fn drop(&mut self) {
        if let Some(unused) = self.offer.take() {
            unused.spare.delete(&self.lock.root);
        }
        upkeep::schedule(&self.lock.root);
    }
}
