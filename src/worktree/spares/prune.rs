//! Deleting all that an inventory does not vouch for.

use std::{fs, ops::Range, path::Path};

use super::{
    inventory::{Inventory, Permissions, fingerprint},
    pool::Spare,
};
use crate::{
    call::Call,
    error::{IoContext, Result, fail},
    fault,
    fs::{
        RepoPath, RepoPathBuf, remove,
        stamp::Stamp,
        walk::{Listing, Lstat, Visitor, Walk},
    },
    git::Reusable,
    parallel,
};

#[derive(Default)]
pub struct Findings {
    /// The files that are as they were written, by their lines in the inventory.
    pub intact: Vec<(usize, Stamp)>,
    /// The outermost paths that neither are intact nor lead to a file that is.
    strangers: Vec<RepoPathBuf>,
}

pub fn compare(call: &Call, top: &Path, inventory: &Inventory<'_>) -> Result<Findings> {
    let walk = Walk::new(call, top, inventory);
    let compare = || walk.enter(RepoPath::TOP, 0..inventory.lines.len());
    if inventory.lines.len() > 500 { parallel::run(compare) } else { compare() }
}

#[derive(PartialEq, Eq)]
pub enum Effort {
    IfItPays,
    Any,
}

/// Leaves only those of `files` in the spare that it holds intact, and gives their stamps.
pub fn fit(
    call: &Call,
    spare: &Spare,
    files: &[Reusable<'_>],
    permissions: Permissions,
    effort: Effort,
) -> Result<Option<Vec<Option<Stamp>>>> {
    let (top, file) = (spare.files(), spare.inventory());
    let bytes = fs::read(&file).unless_missing("read", &file)?.unwrap_or_default();
    let inventory = Inventory::parse(&bytes);
    let (shared, places) = inventory.shared_with(files, permissions);
    if effort == Effort::IfItPays && !inventory.is_worth_keeping(places.len()) {
        return Ok(None);
    }
    let (found, mut stamps) = (compare(call, &top, &shared)?, vec![None; files.len()]);
    found.delete_strangers(call, &top)?;
    found.intact.into_iter().for_each(|(line, stamp)| stamps[places[line]] = Some(stamp));
    Ok(Some(stamps))
}

impl Findings {
    pub fn delete_strangers(&self, call: &Call, top: &Path) -> Result<()> {
        self.delete_strangers_by(call, top, |_| false)
    }

    /// Deletes only the paths that `take_away` refuses.
    pub fn delete_strangers_by(&self, call: &Call, top: &Path, take_away: impl Fn(&Path) -> bool + Sync) -> Result<()> {
        let device =
            |path: &Path| fs::symlink_metadata(path).ok().filter(|it| it.is_dir()).map(|it| Stamp::of(&it).device);
        let delete = |path: &RepoPathBuf| {
            fault::point("spare-pruning");
            let full = path.under(top);
            if device(&full).is_some_and(|found| Some(found) != device(top)) {
                fail!(Io, "Cannot delete the mount point {}", full.display());
            }
            call.check()?;
            if take_away(&full) { Ok(()) } else { remove::tree(&full) }
        };
        parallel::run_on_disk(|| parallel::for_each(&self.strangers, delete))
    }
}

impl Visitor for Inventory<'_> {
    /// The lines below the folder.
    type State = Range<usize>;
    type Output = Findings;
    const LSTAT: Lstat = Lstat::Everything;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, below: Range<usize>) -> Result<Findings> {
        let (lines, start) = (&self.lines[below.clone()], if folder.is_top() { 0 } else { folder.len() + 1 });
        let (mut found, mut folders) = (Findings::default(), Vec::new());
        for entry in listing.cannot("list", &walk.on_disk(folder))? {
            let name = entry.name().as_bytes();
            match &entry.metadata {
                Ok(metadata) if metadata.is_dir() => {
                    let prefix = [name, b"/"].concat();
                    let first = lines.partition_point(|line| line.path[start..] < *prefix);
                    let count = lines[first..].partition_point(|line| line.path[start..].starts_with(&prefix));
                    if count > 0 && Permissions::of(metadata) == self.permissions {
                        folders.push((folder.join(entry.name()), below.start + first..below.start + first + count));
                        continue;
                    }
                }
                Ok(metadata) => {
                    let (at, stamp) =
                        (lines.binary_search_by(|line| line.path[start..].cmp(name)), Stamp::of(metadata));
                    if let Some(at) = at.ok().filter(|at| *lines[*at].fingerprint == fingerprint(&stamp)) {
                        found.intact.push((below.start + at, stamp));
                        continue;
                    }
                }
                Err(_) => {}
            }
            found.strangers.push(folder.join(entry.name()));
        }
        let paths: Vec<_> = folders.iter().map(|(path, _)| path.clone()).collect();
        for (path, inner) in paths.into_iter().zip(walk.descend(folders)?) {
            found.strangers.extend(if inner.intact.is_empty() { vec![path] } else { inner.strangers });
            found.intact.extend(inner.intact);
        }
        Ok(found)
    }
}
