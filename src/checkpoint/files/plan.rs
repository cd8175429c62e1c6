//! Deciding what a restore writes and deletes. Nothing here changes a file.
//!
//! A step only ever replaces what the survey holds, and the survey becomes the undo.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use bstr::ByteSlice;

use super::{
    capture::Manifest,
    survey::Survey,
    tree::{self, Content, Inventory},
};
use crate::{
    error::{IoContext, Result, fail},
    fs::{confined, paths, stamp::Stamp},
    git::ignore,
};

/// One file's change. `None` is no file.
pub struct Step {
    pub path: Vec<u8>,
    pub from: Option<Content>,
    pub to: Option<Content>,
}

/// The part of the workspace that the caller asked for.
pub struct Selection(BTreeSet<Vec<u8>>);

impl Selection {
    /// Each path is literal, and relative to the workspace or absolute. A folder stands for what it holds.
    pub fn new(workspace: &Path, given: Option<&[String]>) -> Result<Self> {
        let Some(given) = given else { return Ok(Self([Vec::new()].into())) };
        let top = paths::resolved(workspace);
        let relative = |path: &String| match paths::below(&top, &paths::normalized(&top.join(path))) {
            Some(inside) if !path.is_empty() => Ok(inside),
            _ => fail!(InvalidArgument, "The path {path:?} is empty or outside the workspace {}", workspace.display()),
        };
        given.iter().map(relative).collect::<Result<_>>().map(Self)
    }

    fn holds(&self, path: &[u8]) -> bool {
        [b"", path].into_iter().chain(confined::parents(path)).any(|part| self.0.contains(part))
    }
}

/// The steps from `now` to `then`, in the order in which to take them.
pub fn steps(
    workspace: &Path,
    (then, manifest): (&Inventory, &Manifest),
    now: &Survey,
    selection: &Selection,
) -> Result<Vec<Step>> {
    let current: BTreeMap<&[u8], Content> = now.files.iter().map(|(path, content)| (&path[..], *content)).collect();
    let mut rules_then = manifest.ignore.judge();
    let mut was_absent = |path: &[u8]| {
        !then.files.contains_key(path)
            && !manifest.skips(path)
            && (manifest.absent.contains(path) || !rules_then.ignores(path))
    };
    let surplus: BTreeSet<&[u8]> = current.keys().copied().filter(|path| was_absent(path)).collect();

    // A skipped file that stands where a folder belongs does not excuse what that folder held: it is in the way.
    let is_left_alone = |path: &[u8]| {
        let is_skipped = |path: &[u8]| now.manifest.skipped.contains(path);
        is_skipped(path)
            || confined::parents(path).any(|above| is_skipped(above) && confined::join(workspace, above).is_dir())
    };
    let writes: Vec<_> = (then.files.iter())
        .map(|(path, content)| (path, current.get(&path[..]).copied(), Some(*content)))
        .filter(|(path, from, to)| from != to && selection.holds(path) && !is_left_alone(path))
        .map(|(path, from, to)| Step { path: path.clone(), from, to })
        .collect();

    let mut way = Way::new(workspace, &surplus);
    writes.iter().filter(|step| step.from.is_none()).try_for_each(|step| way.clear_for(&step.path))?;

    let deletion = |path: &[u8]| Step { path: path.to_vec(), from: current.get(path).copied(), to: None };
    let unasked = |path: &&[u8]| way.obstacles.contains(path) || !selection.holds(path);
    let mut others: Vec<_> =
        surplus.iter().copied().filter(|path| !unasked(path)).map(deletion).chain(writes).collect();
    // The ignore rules change last, so that a run after a kill decides as this one did.
    others.sort_by_key(|step| confined::name(&step.path) == ignore::FILE_NAME.as_bytes());
    Ok(way.obstacles.iter().copied().map(deletion).chain(others).collect())
}

/// Finds what stands where a new file belongs: a file in place of its folder, or a folder in place of the file.
struct Way<'a> {
    workspace: &'a Path,
    surplus: &'a BTreeSet<&'a [u8]>,
    /// A filesystem that ignores case finds a file under these spellings too.
    by_lowercase: BTreeMap<Vec<u8>, &'a [u8]>,
    obstacles: BTreeSet<&'a [u8]>,
}

impl<'a> Way<'a> {
    fn new(workspace: &'a Path, surplus: &'a BTreeSet<&'a [u8]>) -> Self {
        let by_lowercase = surplus.iter().map(|path| (path.to_lowercase(), *path)).collect();
        Self { workspace, surplus, by_lowercase, obstacles: BTreeSet::new() }
    }

    fn clear_for(&mut self, file: &[u8]) -> Result<()> {
        for part in confined::parents(file).chain([file]) {
            let full = confined::join(self.workspace, part);
            match fs::symlink_metadata(&full).unless_missing("inspect", &full)? {
                None => return Ok(()),
                Some(metadata) if metadata.is_dir() => {}
                Some(_) => return self.give_up(part, file),
            }
        }
        confined::walk(self.workspace, file, |path, is_folder| {
            if !is_folder && confined::name(path) != tree::STAGING_NAME.as_bytes() {
                self.give_up(path, file)?;
            }
            Ok(true)
        })
    }

    fn give_up(&mut self, obstacle: &[u8], file: &[u8]) -> Result<()> {
        let stamp = |path| fs::symlink_metadata(confined::join(self.workspace, path)).ok().map(|it| Stamp::of(&it));
        let respelled =
            || self.by_lowercase.get(&obstacle.to_lowercase()).filter(|held| stamp(held) == stamp(obstacle));
        let Some(&held) = self.surplus.get(obstacle).or_else(respelled) else {
            let (file, obstacle) = (file.as_bstr(), obstacle.as_bstr());
            fail!(
                WouldOverwrite,
                "Cannot restore {file}: {obstacle} is in the way, and is ignored or skipped. Move it, or narrow `paths`"
            );
        };
        self.obstacles.insert(held);
        Ok(())
    }
}
