//! Making the spares that are missing: when the caller asks, and in the background after each creation and removal.
//!
//! The background is a plain thread, which does not keep the process alive. If the process ends, that is as a kill.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use super::{
    inventory::{self, Permissions},
    optional::optional,
    pool::{Listed, Pool, Settings, Spare, SpareState},
    prune::{Effort, fit},
};
use crate::{
    call::{Call, log},
    error::Result,
    fault,
    fs::{confined::STAGING_NAME, mutex::FileMutex, remove, stamp::Stamp},
    git::{FileSupplier, Id, Layout, PrivateFile, Registration, Repository, Reusable},
    parallel,
    tree::{folder, trash},
};

/// For how long no call may have written in the repository before a spare is made.
const QUIET: Duration = Duration::from_secs(2);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// Stores the settings, and leaves that many spares ready at the root's HEAD. If they cannot be made, the earlier
/// settings stay.
pub fn keep(root: &Path, settings: &Settings, call: &Call) -> Result<()> {
    let root = folder::root_around(root, call)?;
    let pool = Pool::of(&root.layout);
    let _lock = FileMutex::acquire(call, &pool.mutex())?;
    if settings.count == 0 {
        return pool.delete(&root);
    }
    trash::empty(&root, &pool.folder);
    let before = pool.settings();
    pool.set_up(settings)?;
    let fill = || {
        let Some(tip) = tip_for_spares(&root)? else { return Ok(()) };
        for mut spare in pool.ready().take(settings.count).filter_map(Listed::lock) {
            if optional(call, "a spare is made anew", bring_to(&root, &spare, tip))?.is_none() {
                spare.set(SpareState::Retired)?;
            }
        }
        pool.sweep();
        make_missing(&root, &pool, settings.count, tip)
    };
    let filled = fill().and_then(|()| call.check());
    call.pass_point_of_no_return();
    match (&filled, before) {
        (Ok(()), _) => pool.trim(settings.count),
        (Err(_), Some(before)) => drop(pool.set_up(&before).map(|()| pool.trim(before.count))),
        (Err(_), None) => drop(pool.delete(&root)),
    }
    pool.sweep();
    filled
}

/// `None` unless this call is to use spares.
pub fn settings_in_force(root: &Repository, pool: &Pool) -> Result<Option<Settings>> {
    let Some(settings) = pool.settings() else { return Ok(None) };
    let is_allowed = optional(&root.call, "spares are not used", root.allows_supplied_files())?;
    Ok((is_allowed == Some(true)).then_some(settings))
}

fn tip_for_spares(root: &Repository) -> Result<Option<Id>> {
    if root.allows_supplied_files()? {
        return Ok(root.head()?.commit);
    }
    log!(root.call, "this repository's settings leave no use for spares");
    Ok(None)
}

fn make_missing(root: &Repository, pool: &Pool, count: usize, tip: Id) -> Result<()> {
    // Others may take spares as fast as they are made, or give some back.
    for _ in (0..count).take_while(|_| pool.ready().count() < count) {
        let mut spare = pool.add(&root.call)?;
        bring_to(root, &spare, tip)?;
        fault::point("spare-made");
        spare.set(SpareState::Ready)?;
    }
    Ok(())
}

fn bring_to(root: &Repository, spare: &Spare, tip: Id) -> Result<()> {
    spare.require_real_folders()?;
    let probe = spare.path().join(STAGING_NAME);
    remove::tree(&probe)?;
    let permissions = Permissions::by_making(&probe)?;
    remove::tree(&probe)?;
    root.check_out_unregistered(&spare.files(), tip, &InPlace { call: &root.call, spare, permissions })
}

/// A spare as the start of its own next checkout.
struct InPlace<'a> {
    call: &'a Call,
    spare: &'a Spare,
    permissions: Permissions,
}

impl FileSupplier for InPlace<'_> {
    fn supply(&self, files: &[Reusable<'_>]) -> Result<Vec<Option<Stamp>>> {
        fit(self.call, self.spare, files, self.permissions, Effort::Any).map(Option::unwrap_or_default)
    }

    fn remember(&self, files: &[Reusable<'_>], stamps: &[Option<Stamp>]) -> Result<()> {
        inventory::write(&self.spare.inventory(), self.permissions, files, stamps)
    }
}

/// For each git folder that has a thread, the call that it has yet to answer.
fn requests() -> MutexGuard<'static, BTreeMap<PathBuf, Option<Call>>> {
    static REQUESTS: Mutex<BTreeMap<PathBuf, Option<Call>>> = Mutex::new(BTreeMap::new());
    REQUESTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Has the background delete the rubbish soon, and make what is missing once the repository is quiet.
pub fn schedule(root: &Repository) {
    let (layout, mut requests) = (root.layout.clone(), requests());
    let call = Call::new(root.call.environment().clone());
    if requests.insert(layout.common_dir.clone(), Some(call)).is_none()
        && parallel::spawn("spare-worktrees", move || serve(&layout)).is_err()
    {
        requests.remove(&root.layout.common_dir);
    }
}

fn serve(layout: &Layout) {
    let (pool, mut pending) = (Pool::of(layout), None);
    let (mut last_change, mut quiet_since) = (None, Instant::now());
    loop {
        thread::sleep(BETWEEN_LOOKS);
        let mut requests = requests();
        let request = requests.get_mut(&layout.common_dir).and_then(Option::take);
        if request.is_none() && pending.is_none() {
            requests.remove(&layout.common_dir);
            return;
        }
        drop(requests);
        // Each creation and removal, in any process, changes this folder.
        let change = fs::metadata(pool.inventories()).and_then(|found| found.modified()).ok();
        if request.is_some() || change != last_change || is_any_lock_held(layout) {
            (last_change, quiet_since) = (change, Instant::now());
        }
        if request.is_some() {
            pool.sweep();
            pending = request;
        } else if quiet_since.elapsed() >= QUIET {
            // Nobody is there to hear of a failure, and the next call asks again.
            let _ = pending.take().map(|call| tend(layout, &pool, &call));
        }
    }
}

fn is_any_lock_held(layout: &Layout) -> bool {
    let is_held = |file: PrivateFile| file.is_mutex() && FileMutex::is_held(&file.path);
    PrivateFile::all_in(&layout.common_dir).any(is_held)
}

fn tend(layout: &Layout, pool: &Pool, call: &Call) -> Result<()> {
    pool.sweep();
    forget_lost_worktrees(layout, pool)?;
    if pool.settings().is_none_or(|Settings { count, .. }| count == pool.ready().count()) {
        return Ok(());
    }
    let _lock = FileMutex::acquire(call, &pool.mutex())?;
    let Some(Settings { count, .. }) = pool.settings() else { return Ok(()) };
    let fill = || {
        let root = folder::root_around(&layout.top, call)?;
        let tip = tip_for_spares(&root)?.filter(|_| root.layout.common_dir == layout.common_dir);
        tip.map_or(Ok(()), |tip| make_missing(&root, pool, count, tip))
    };
    let filled = fill();
    pool.trim(count);
    pool.sweep();
    filled
}

/// Deletes the inventories of worktrees that something else has removed.
fn forget_lost_worktrees(layout: &Layout, pool: &Pool) -> Result<()> {
    let files: Vec<_> = fs::read_dir(pool.inventories()).into_iter().flatten().flatten().map(|it| it.path()).collect();
    let live: HashSet<_> = Registration::all(layout)?.iter().map(|known| pool.inventory_of(&known.folder)).collect();
    files.iter().filter(|file| !live.contains(&file.with_extension(""))).try_for_each(|file| remove::file(file))
}
