//! Changing a checkpoint's inventory by the outcome of a merge, so that the restore plans as for any other.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ops::Bound,
};

use super::merge::{conflict, has_submodule};
use crate::{
    checkpoint::capture::{
        encoding::Encoded,
        intake::Contents,
        inventory::{Inventory, Version},
        selection::{Selection, has_any_within},
        store::{self, Store},
        tree::Content,
    },
    error::Result,
    fs::{RepoPath, RepoPathBuf, body::Body, confined::Kind, platform},
    git::{Change, Entry, Id, Mode, ObjectKind, Repository},
};

#[derive(Default)]
pub struct Kept {
    /// The contents that the store need not have until its next flush.
    pub contents: HashSet<Id>,
    /// The files that keep changes which may be the agent's.
    pub doubtful: Vec<RepoPathBuf>,
}

pub struct Target<'a> {
    pub repository: &'a Repository,
    pub prefix: &'a RepoPath,
    pub store: &'a Store,
    pub now: &'a Inventory,
    pub selection: &'a Selection,
    pub contents: Contents,
}

impl Target<'_> {
    pub fn apply(&self, then: &mut Inventory, changes: &[Change], is_doubtful: bool) -> Result<Kept> {
        let mut kept = Kept::default();
        let (mut written, mut deleted) = (Vec::new(), Vec::new());
        for change in changes {
            let Some(path) = change.path.relative_to(self.prefix).filter(|path| !path.is_top()) else { continue };
            if has_submodule(change) || self.now.manifest.skips(path) {
                leave_alone(then, path);
                continue;
            }
            let captured = then.files.remove(path);
            if let Some(Entry { mode: Mode::Blob(kind), id }) = change.new {
                let version = self.version_of(change, (kind, id), path, captured)?;
                kept.contents
                    .extend(Some(version.content.id).filter(|id| captured.is_none_or(|it| it.content.id != *id)));
                then.files.insert(path.to_owned(), version);
                written.push(path);
            } else {
                deleted.push(path);
            }
            kept.doubtful.extend((is_doubtful && self.selection.holds(path)).then(|| path.to_owned()));
        }
        // Backwards, a folder comes after those inside it.
        for folder in deleted.iter().flat_map(|path| path.parents()).collect::<BTreeSet<_>>().into_iter().rev() {
            if !has_any_below(&then.files, folder) && !has_any_below(&then.folders, folder) {
                then.folders.remove(folder);
            }
        }
        // The merge has not seen the untracked files that may be in the way.
        let is_blocked = |path: &&RepoPath| {
            has_any_below(&then.files, path) || path.parents().any(|above| then.files.contains_key(above))
        };
        let blocked: Vec<_> = written.iter().copied().filter(is_blocked).collect();
        if blocked.iter().any(|path| path.parents_and_self().any(|part| !self.selection.narrow(part).is_empty())) {
            return Err(conflict(blocked));
        }
        for path in written {
            if then.folders.contains_key(path) {
                then.folders.retain(|folder, _| !folder.is_within(path));
            }
            for above in path.parents() {
                then.folders.entry(above.to_owned()).or_default();
            }
        }
        Ok(kept)
    }

    /// The file that a checkout would write, with the permissions that it was captured with.
    fn version_of(
        &self,
        change: &Change,
        (kind, blob): (Kind, Id),
        path: &RepoPath,
        captured: Option<Version>,
    ) -> Result<Version> {
        let kind = match (captured, self.repository.config()?.kind_on_disk(kind)) {
            (Some(captured), _) if change.old.is_some_and(|old| old.mode == Mode::Blob(kind)) => captured.content.kind,
            (_, Kind::Executable) if !platform::HAS_POSIX_MODES => Kind::File,
            (_, kind) => kind,
        };
        let id = match captured.filter(|_| change.old.is_some_and(|old| old.id == blob)) {
            Some(captured) => captured.content.id,
            None if self.now.files.get(path).is_some_and(|now| now.content.id == blob) => blob,
            None => {
                let body = Body::of(match change.new.is_some_and(|new| new.mode.is_regular_file()) {
                    true => self.repository.checked_out(&change.path, blob)?,
                    false => self.repository.blob(blob)?,
                });
                match self.contents {
                    Contents::Store => self.store.put(ObjectKind::Blob, &body)?,
                    Contents::OnlyHash => store::id_of(&self.repository.call, ObjectKind::Blob, &body)?,
                }
            }
        };
        let mode = captured.filter(|captured| captured.content.kind == kind).and_then(|captured| captured.mode);
        Ok(Version { content: Content { kind, id }, mode })
    }
}

/// Makes the path count as one that the capture has skipped.
fn leave_alone(then: &mut Inventory, path: &RepoPath) {
    if then.files.remove(path).is_none() && then.folders.contains_key(path) {
        then.files.retain(|file, _| !file.is_within(path));
        then.folders.retain(|folder, _| !folder.is_within(path));
    }
    then.manifest.skipped.insert(Encoded(path.to_owned()));
}

fn has_any_below<T>(paths: &BTreeMap<RepoPathBuf, T>, folder: &RepoPath) -> bool {
    let onwards = paths.range::<RepoPath, _>((Bound::Excluded(folder), Bound::Unbounded));
    has_any_within(onwards.map(|(path, _)| &**path), folder)
}
