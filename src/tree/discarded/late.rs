//! Keeping what a program wrote between the look at a worktree and the rename that took the folder away.

use std::{fs, path::Path};

use super::{
    account::Account,
    entry::DiscardedEntry,
    record::{Ignored, Reason, Record},
};
use crate::{
    error::Result,
    fs::{
        RepoPath, RepoPathBuf,
        stamp::{Stamp, time_of},
    },
    git::{IfDamaged, Look, OnDisk, PathClass, Registration, Repository, Scope},
    timestamp,
    tree::journal::step::PendingLook,
};

/// The second look that a removal takes, once no path leads to the folder any more.
pub struct SecondLook {
    pub(super) account: Account,
    /// It says where the folder was, and keeps nothing yet.
    pub(super) blank: Record,
}

/// Takes the second look of a removal that was killed, as [`SecondLook::keep_late_writes`] would have.
pub fn keep_after_kill(
    root: &Repository,
    pending: &PendingLook,
    place: &Path,
    entry: Option<&mut DiscardedEntry>,
) -> Result<Late> {
    let folder = Path::new(&pending.path);
    let mut blank =
        Record::new(folder, &pending.branch, if pending.is_eviction { Reason::Evicted } else { Reason::Removed });
    blank.head = pending.head;
    blank.awaits_open = pending.is_eviction;
    blank.discarded_at = timestamp::iso(pending.began);
    let tree = Registration::find(&root.layout, folder)?.map(|known| root.registered(&known).moved_to(place));
    let kept = entry.as_ref().map(|entry| entry.kept()).unwrap_or_default();
    let account = Account::after_kill(root, tree.as_ref(), place, pending.began, kept)?;
    SecondLook { account, blank }.keep_late_writes(root, tree.as_ref(), place, entry)
}

impl SecondLook {
    /// For the journal. `trash` is the number of the folder's place there.
    pub fn pending(&self, trash: u32) -> PendingLook {
        let Record { path, branch, head, awaits_open: is_eviction, .. } = self.blank.clone();
        PendingLook { path, branch, head, is_eviction, began: self.account.began, trash }
    }

    /// The folder of `tree` is now at `place`, and `entry` is what the first look has kept. Gives the entry that holds
    /// the folder if anything came late, which is a new one unless `entry` held it already.
    pub fn keep_late_writes(
        self,
        root: &Repository,
        tree: Option<&Repository>,
        place: &Path,
        entry: Option<&mut DiscardedEntry>,
    ) -> Result<Late> {
        let Self { account, mut blank } = self;
        let tree = tree.map(|tree| tree.moved_to(place));
        let mut late = written_since(&account, root, tree.as_ref(), place)?;
        let holder = match entry {
            Some(entry) if entry.files() == place => Some(entry),
            // From another disk the kept files were copied, and may have changed since.
            Some(entry) => {
                late.extend(entry.record.paths().filter(|path| is_changed(&account, root, place, path)).cloned());
                None
            }
            None => None,
        };
        if late.is_empty() {
            return Ok(Late::Nothing);
        }
        let late = Scope::of(late).paths().to_vec();
        let classes = tree.map_or(Ok(Vec::new()), |tree| tree.classify(&late).or_keep(Vec::new()))?;
        let add_to = |record: &mut Record| {
            for (at, path) in late.iter().cloned().enumerate() {
                match fs::symlink_metadata(path.under(place)) {
                    Ok(found) if found.is_file() && classes.get(at) == Some(&PathClass::Ignored) => {
                        record.ignored.push(Ignored { path, bytes: found.len() });
                    }
                    _ => record.files.push(path),
                }
            }
            record.sort();
        };
        if let Some(entry) = holder {
            add_to(&mut entry.record);
            entry.has_a_writer = true;
            return entry.rewrite().map(|()| Late::InTheEntry);
        }
        add_to(&mut blank);
        let mut entry = DiscardedEntry::new(root, blank, None, Vec::new())?;
        entry.has_a_writer = true;
        entry.filled(root, |entry| entry.take_folder(&root.call, place).map(drop)).map(Box::new).map(Late::InAnother)
    }
}

/// Where the late writes are kept.
pub enum Late {
    Nothing,
    InTheEntry,
    InAnother(Box<DiscardedEntry>),
}

fn stamp_of(top: &Path, path: &RepoPath) -> Option<Stamp> {
    fs::symlink_metadata(path.under(top)).ok().map(|found| Stamp::of(&found))
}

/// By the time of the last write alone, since a hard link that comes or goes moves the other time.
fn is_written(account: &Account, top: &Path, file: &RepoPath) -> bool {
    stamp_of(top, file).is_some_and(|stamp| stamp.modified >= time_of(account.began))
}

/// For a file, or for any file in a folder.
fn is_changed(account: &Account, root: &Repository, top: &Path, path: &RepoPath) -> bool {
    let below = crate::fs::walk::files(&root.call, top, path).unwrap_or_default();
    is_written(account, top, path) || below.iter().any(|file| is_written(account, top, file))
}

fn written_since(
    account: &Account,
    root: &Repository,
    tree: Option<&Repository>,
    top: &Path,
) -> Result<Vec<RepoPathBuf>> {
    let is_recent = |path: &RepoPath| stamp_of(top, path).is_some_and(|stamp| !stamp.is_settled(account.began));
    let (mut late, mut suspects) = (Vec::new(), Vec::new());
    for file in account.strangers(&root.call, top, is_recent)?.files {
        let repository = account.clean_repository_of(&file);
        let is_known = account.is_tracked(&file) || account.is_copy(&file);
        if repository.is_none() && account.is_tracked(&file) {
            suspects.push(file);
        } else if !is_known || is_written(account, top, &file) {
            late.push(repository.unwrap_or(&file).to_owned());
        }
    }
    // A file's time cannot tell whether it was written just before the look or just after. Its content can.
    if let Some(tree) = tree.filter(|_| !suspects.is_empty())
        && let Some(status) = tree.status(Look::IndexAnd(&suspects)).map(Some).or_keep(None)?
    {
        suspects.retain(|path| status.get(path).is_some_and(|listed| listed.disk != OnDisk::Unchanged));
    }
    late.extend(suspects);
    Ok(late)
}
