//! Giving a new worktree the files of a spare.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    fs,
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use super::{
    ignored::{Patterns, Stock},
    inventory::{self, Permissions},
    optional::optional,
    pool::{Listed, Pool, Settings, Spare, SpareState},
    prune::{Effort, fit},
    upkeep,
};
use crate::{
    call::log,
    error::Result,
    fault,
    fs::{RepoPath, RepoPathBuf, confined::STAGING_NAME, in_use, platform, stamp::Stamp},
    git::{FileSupplier, Repository, Reusable},
    tree::{LockedFolder, folder::not_a_worktree},
    worktree::open::extras::Extras,
};

/// The pool's part in one creation. Without a spare, it still notes what was written, so that the folder can come back.
pub struct SpareCheckout<'a> {
    lock: &'a LockedFolder,
    pool: Pool,
    settings: Settings,
    extras: &'a Extras,
    /// Where discarded work is about to come back.
    reserved: Vec<RepoPathBuf>,
    permissions: Cell<Option<Permissions>>,
    spare: RefCell<Option<Spare>>,
    oldest_file: Cell<Option<SystemTime>>,
}

impl<'a> SpareCheckout<'a> {
    /// `None` unless the repository keeps spares.
    pub fn offered(
        lock: &'a LockedFolder,
        extras: &'a Extras,
        reserved: impl Iterator<Item = RepoPathBuf>,
    ) -> Result<Option<Self>> {
        let pool = Pool::of(&lock.root.layout);
        let Some(settings) = upkeep::settings_in_force(&lock.root, &pool)? else { return Ok(None) };
        let (permissions, spare, oldest_file) = Default::default();
        Ok(Some(Self { lock, pool, settings, extras, reserved: reserved.collect(), permissions, spare, oldest_file }))
    }

    /// The time of the oldest file that a spare has given.
    pub fn oldest_file(&self) -> Option<SystemTime> {
        self.oldest_file.get()
    }

    fn take(&self, files: &[Reusable<'_>]) -> Result<Vec<Option<Stamp>>> {
        let (call, folder) = (&self.lock.root.call, &self.lock.path);
        let probe = folder.join(STAGING_NAME);
        let permissions = Permissions::by_making(&probe)?;
        self.permissions.set(Some(permissions));
        let claimed = self.claim(&probe);
        let _ = fs::remove_dir(&probe);
        let Some(spare) = claimed else {
            log!(call, "no spare is ready on this disk");
            return Ok(vec![None; files.len()]);
        };
        fault::point("spare-taken");
        let mut slot = self.spare.borrow_mut();
        let spare = slot.insert(spare);
        let Some(mut stamps) = fit(call, spare, files, permissions, Effort::IfItPays)? else {
            log!(call, "the spare {} differs too much", spare.name());
            return Ok(vec![None; files.len()]);
        };
        move_in(&spare.files(), folder, files, &mut stamps);
        let oldest = stamps.iter().flatten().map(|stamp| stamp.modified).min();
        let since_1970 = oldest.map(|(seconds, nanos)| Duration::new(seconds.max(0).cast_unsigned(), nanos));
        self.oldest_file.set(since_1970.and_then(|since| UNIX_EPOCH.checked_add(since)));
        log!(call, "the spare {} gives {} of {} files", spare.name(), stamps.iter().flatten().count(), files.len());
        Ok(stamps)
    }

    /// Moving `probe` into a spare shows that the two are on one disk.
    fn claim(&self, probe: &Path) -> Option<Spare> {
        self.pool.ready().filter_map(Listed::lock).find_map(|mut spare| {
            if spare.require_real_folders().is_err() || in_use::is_visited(&spare.name(), spare.added_at()) {
                let _ = spare.set(SpareState::Retired);
                return None;
            }
            let landed = spare.path().join(STAGING_NAME);
            platform::rename(probe, &landed).and_then(|()| platform::rename(&landed, probe)).ok()?;
            spare.set(SpareState::Retired).ok().map(|()| spare)
        })
    }

    fn pass_on_ignored(&self, spare: &Spare) -> Result<()> {
        let LockedFolder { root, path: folder, .. } = self.lock;
        let stock = Stock::read(spare);
        if stock.paths.is_empty() {
            return Ok(());
        }
        self.lock.note_inherited(&stock.paths)?;
        let tree = Repository::at(folder, &root.call)?.ok_or_else(|| not_a_worktree(folder))?;
        let passed = stock.pass_on(spare, &tree, &Patterns::new(&self.settings.keep_ignored), &self.reserved)?;
        self.lock.note_inherited(&passed.paths)?;
        // Copies fill only what is missing, and the caller has asked for the root's.
        [&self.extras.copy_ignored, &self.extras.link_ignored]
            .into_iter()
            .try_for_each(|patterns| passed.delete_what_root_gives(root, folder, &Patterns::new(patterns)))
    }
}

impl FileSupplier for SpareCheckout<'_> {
    fn supply(&self, files: &[Reusable<'_>]) -> Result<Vec<Option<Stamp>>> {
        let taken = optional(&self.lock.root.call, "no spare is used", self.take(files))?;
        Ok(taken.unwrap_or_else(|| vec![None; files.len()]))
    }

    fn remember(&self, files: &[Reusable<'_>], stamps: &[Option<Stamp>]) -> Result<()> {
        let Some(permissions) = self.permissions.get() else { return Ok(()) };
        let write = |()| inventory::write(&self.pool.inventory_of(&self.lock.path), permissions, files, stamps);
        let written = self.pool.make_folders().and_then(write);
        optional(&self.lock.root.call, "the worktree gets no inventory", written).map(drop)
    }

    fn before_hook(&self) -> Result<()> {
        self.spare.take().map_or(Ok(()), |spare| self.pass_on_ignored(&spare))
    }
}

impl Drop for SpareCheckout<'_> {
    fn drop(&mut self) {
        self.spare.take();
        self.pool.sweep_lightly();
        upkeep::schedule(&self.lock.root);
    }
}

/// Moves what lies at the top, one by one, so the worktree's own folder is as new as any. What stays loses its stamp.
fn move_in(from: &Path, to: &Path, files: &[Reusable<'_>], stamps: &mut [Option<Stamp>]) {
    let mut moved = HashMap::<&RepoPath, _>::new();
    for (Reusable { path, .. }, stamp) in files.iter().zip(stamps).filter(|(_, stamp)| stamp.is_some()) {
        let outermost = path.parents().next().unwrap_or(path);
        let is_moved = *moved.entry(outermost).or_insert_with(|| {
            fault::point("spare-moving");
            platform::rename(outermost.under(from), outermost.under(to)).is_ok()
        });
        if !is_moved {
            *stamp = None;
        } else if outermost == *path {
            // A rename counts as a change of the file.
            let changed = fs::symlink_metadata(path.under(to)).map(|found| Stamp::of(&found).changed);
            *stamp = stamp.map(|stamp| Stamp { changed: changed.unwrap_or_default(), ..stamp });
        }
    }
}
