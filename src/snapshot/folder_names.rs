//! The names in a store's folder or a state folder, which may hold very many sessions.
//!
//! A large folder is listed once, and then watched. The system reports a change before the call that made it returns,
//! so the answer is always that of a listing. Where it cannot promise that, the folder is listed each time.

use std::{
    collections::BTreeSet,
    fs,
    io::ErrorKind,
    ops::Bound,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};

use crate::{
    error::{IoContext, Result},
    fs::{cache::Cache, platform::FolderWatch, stamp::Stamp},
};

/// The size that `stat` gives a folder with several hundred names.
const WORTH_WATCHING: u64 = 16 << 10;

struct Watched {
    watch: FolderWatch,
    /// The folder's device and inode.
    identity: (u64, u64),
    names: BTreeSet<String>,
}

impl Watched {
    /// False if the names can no longer be told.
    fn catch_up(&mut self, folder: &Path) -> bool {
        let Some(changed) = self.watch.changed_names() else { return false };
        for name in changed {
            match fs::symlink_metadata(folder.join(&name)) {
                Ok(_) => self.names.insert(name),
                Err(cause) if cause.kind() == ErrorKind::NotFound => self.names.remove(&name),
                Err(_) => return false,
            };
        }
        true
    }
}

/// Sorted. A folder that is not there has none.
pub fn starting_with(folder: &Path, prefix: &str) -> Result<Vec<String>> {
    // Each takes one of the user's few watching descriptors.
    static WATCHED: Mutex<Cache<Arc<Mutex<Option<Watched>>>>> = Mutex::new(Cache::new(4, u64::MAX));
    let Some(stamp) = fs::metadata(folder).ok().map(|found| Stamp::of(&found)).filter(|it| it.size >= WORTH_WATCHING)
    else {
        return Ok(list(folder, prefix)?.into_iter().collect());
    };
    let slot = {
        let mut all = WATCHED.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = all.get(folder).unwrap_or_default();
        all.put(folder, slot.clone(), 0);
        slot
    };
    let (mut slot, identity) = (slot.lock().unwrap_or_else(PoisonError::into_inner), (stamp.device, stamp.inode));
    slot.take_if(|watched| watched.identity != identity || !watched.catch_up(folder));
    let watched = match &mut *slot {
        Some(watched) => watched,
        None => match FolderWatch::start(folder) {
            Some(watch) => slot.insert(Watched { watch, identity, names: list(folder, "")? }),
            None => {
                drop(slot);
                return Ok(list(folder, prefix)?.into_iter().collect());
            }
        },
    };
    let from_prefix = watched.names.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
    Ok(from_prefix.take_while(|name| name.starts_with(prefix)).cloned().collect())
}

fn list(folder: &Path, prefix: &str) -> Result<BTreeSet<String>> {
    let entries = match fs::read_dir(folder) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(BTreeSet::new()),
        entries => entries.cannot("read", folder)?,
    };
    let mut names = Vec::new();
    for entry in entries {
        let name = entry.cannot("list", folder)?.file_name().into_string();
        names.extend(name.ok().filter(|name| name.starts_with(prefix)));
    }
    Ok(names.into_iter().collect())
}
