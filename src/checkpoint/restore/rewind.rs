//! Carrying a plan out on the workspace, through the applier.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
    path::Path,
};

use super::plan::{Change, Plan};
use crate::{
    call::Call,
    checkpoint::capture::{
        inventory::{Inventory, Version},
        spellings::Spellings,
        store::{self, Store},
        tree,
    },
    error::{IoContext, Result},
    fault,
    fs::{
        RepoPath,
        apply::{self, Failure, Permissions, Sink, Source},
        body::Body,
        confined::Kind,
    },
    git::ObjectKind,
};

/// What a folder's owner needs to change its entries.
const OWNER_BITS: u32 = 0o700;

pub struct Rewind<'a> {
    pub call: &'a Call,
    pub workspace: &'a Path,
    pub store: &'a Store,
    pub then: &'a Inventory,
    pub now: &'a Inventory,
    pub spellings: &'a Spellings<'a>,
    /// An undo may empty the read-only folders that its restore made.
    pub is_undo: bool,
}

impl Rewind<'_> {
    pub fn run(&self, plan: &Plan) -> Result<(), Failure> {
        let phase = self.call.phase("restore", Some(plan.changes().count() as u64));
        let modes = self.folder_modes(plan);
        apply::all_or_nothing(self.workspace, self, &(), |applier| {
            // A folder is as private as it will be before any file goes in, and read-only only after the last.
            let open = |folder, mode: u32| applier.set_folder_mode(folder, mode | OWNER_BITS);
            modes.iter().try_for_each(|(folder, mode)| open(folder, *mode))?;
            applier.apply(&plan.first, &phase)?;
            plan.respelled.iter().try_for_each(|(folder, name)| applier.respell(folder, name))?;
            for (folder, mode) in modes.iter().filter(|(folder, _)| !self.now.folders.contains_key(**folder)) {
                phase.advance(0).and_then(|()| applier.make_folder(folder)).and_then(|()| open(folder, *mode))?;
            }
            plan.new_folders.iter().try_for_each(|folder| applier.make_folder(folder))?;
            applier.apply(&plan.main, &phase)?;
            applier.apply(&plan.last, &phase)?;
            modes.iter().rev().try_for_each(|(folder, mode)| applier.set_folder_mode(folder, *mode))
        })?;
        phase.finish();
        Ok(())
    }

    /// The plan's modes, and the modes of the read-only folders that must be opened for a while.
    fn folder_modes<'p>(&self, plan: &'p Plan) -> BTreeMap<&'p RepoPath, u32> {
        let touched: BTreeSet<_> = plan.changes().flat_map(|change| change.path.parents()).collect();
        let is_ours = |folder: &&RepoPath| self.is_undo || self.then.folders.get(*folder).is_some_and(Option::is_some);
        let current = touched.into_iter().filter(is_ours).filter_map(|it| Some((it, (*self.now.folders.get(it)?)?)));
        let closed = current.filter(|(_, mode)| mode & OWNER_BITS != OWNER_BITS);
        closed.chain(plan.folder_modes.iter().map(|(folder, mode)| (&**folder, *mode))).collect()
    }
}

impl Source for Rewind<'_> {
    type Version = Version;
    type Worker = ();
    const STAGING_NAME: &'static str = tree::STAGING_NAME;

    fn worker(&self) {}

    fn is_unchanged(&self, (): &(), change: &Change, found: Option<&Metadata>) -> Result<bool> {
        fault::point("restore-step");
        match (found, change.from) {
            (Some(found), Some(Version { content, .. })) if Kind::of(found) == Some(content.kind) => {
                let full = change.path.under(self.workspace);
                let body = Body::open(&full, content.kind).cannot("read", &full)?;
                Ok(store::id_of(self.call, ObjectKind::Blob, &body)? == content.id)
            }
            (found, from) => Ok(found.is_none() && from.is_none()),
        }
    }

    fn describe(&self, version: &Version) -> (Kind, Permissions) {
        (version.content.kind, version.mode.map_or(Permissions::OfReplacedFile, Permissions::Exactly))
    }

    fn read(&self, (): &(), _: &RepoPath, version: &Version, sink: Sink) -> Result<()> {
        // A rollback reads too. Outside a rollback, the sink looks for an abort.
        self.store.read(&self.call.shielded(), version.content.id, ObjectKind::Blob, sink)?;
        fault::point("restore-staged");
        Ok(())
    }

    fn keeps(&self, folder: &RepoPath) -> bool {
        self.then.folders.contains_key(self.spellings.earlier(folder).as_deref().unwrap_or(folder))
    }
}
