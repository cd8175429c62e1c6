//! How much of the disk some folders take.

use std::{
    collections::HashMap,
    fs::Metadata,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use super::{
    RepoPath, platform,
    stamp::Stamp,
    walk::{Listing, Lstat, Visitor, Walk},
};
use crate::{
    call::{Call, Phase},
    error::{IoContext, Result},
};

/// The bytes of each group of folders. A folder inside another counts only for itself.
///
/// A file with several links counts once, for the first group that has it. It does not count at all if it has a link
/// outside the groups, since deleting them would not free it. Nor does what cannot be read.
pub fn of_groups<const N: usize>(call: &Call, groups: [Vec<PathBuf>; N]) -> Result<[u64; N]> {
    let group_of: HashMap<&Path, usize> =
        groups.iter().enumerate().flat_map(|(group, tops)| tops.iter().map(move |top| (&**top, group))).collect();
    let phase = call.phase("measure", None);
    let counter = Counter { group_of: &group_of, linked: Mutex::default(), phase: &phase };
    let mut totals = [0; N];
    for (top, group) in group_of.iter().filter(|(top, _)| !top.is_symlink()) {
        totals[*group] += Walk::new(call, top, &counter).enter(RepoPath::TOP, *group)?;
    }
    for file in counter.linked.into_inner().unwrap_or_else(PoisonError::into_inner).into_values() {
        totals[file.group] += if file.unseen_links == 0 { file.bytes } else { 0 };
    }
    phase.finish();
    Ok(totals)
}

/// A file with more than one link.
struct Linked {
    group: usize,
    bytes: u64,
    unseen_links: u64,
}

struct Counter<'a> {
    group_of: &'a HashMap<&'a Path, usize>,
    /// By device and inode.
    linked: Mutex<HashMap<(u64, u64), Linked>>,
    phase: &'a Phase,
}

impl Counter<'_> {
    /// Gives the bytes of a file that has no other link, and notes any other file for later.
    fn count(&self, metadata: &Metadata, group: usize) -> u64 {
        let (bytes, links) = platform::bytes_and_links(metadata);
        if links <= 1 || metadata.is_dir() {
            return bytes;
        }
        let Stamp { device, inode, .. } = Stamp::of(metadata);
        let mut linked = self.linked.lock().unwrap_or_else(PoisonError::into_inner);
        let file = linked.entry((device, inode)).or_insert(Linked { group, bytes, unseen_links: links });
        file.group = file.group.min(group);
        file.unseen_links = file.unseen_links.saturating_sub(1);
        0
    }
}

impl Visitor for Counter<'_> {
    type State = usize;
    type Output = u64;
    const LSTAT: Lstat = Lstat::Everything;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, group: usize) -> Result<u64> {
        let entries = match listing {
            Err(cause) if !platform::is_failure_of_the_system(&cause) => Vec::new(),
            listing => listing.cannot("list", &walk.on_disk(folder))?,
        };
        self.phase.advance(entries.len() as u64)?;
        let own: u64 = entries.iter().flat_map(|entry| &entry.metadata).map(|found| self.count(found, group)).sum();
        let folders = entries.iter().filter(|entry| entry.is_folder).map(|entry| folder.join(entry.name()));
        let folders = folders.filter(|path| !self.group_of.contains_key(&*walk.on_disk(path)));
        Ok(own + walk.descend(folders.map(|path| (path, group)).collect())?.into_iter().sum::<u64>())
    }
}
