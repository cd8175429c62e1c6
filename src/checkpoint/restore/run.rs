//! A restore, step by step.

use std::collections::BTreeSet;

use super::{
    incoming::{Incoming, Kept},
    plan::{Plan, Planner},
    rewind::Rewind,
    undo::Undo,
};
use crate::{
    call::Call,
    checkpoint::{
        capture::{
            commit,
            compare::{self, Extent},
            find::{self, Found},
            intake::{Contents, Intake},
            scope::Scope,
            selection::Selection,
            spellings::Spellings,
            stamps::Stamps,
            store::Store,
            survey::Survey,
        },
        conversation::{
            delete::{IfLocked, delete},
            document::Conversation,
            folder::Folder,
            layout::Layout,
            summary::Summary,
        },
    },
    error::{Code, Error, Result},
    fault,
    fs::{RepoPath, apply::Failure, remove},
    git::{Id, ObjectKind},
    parallel,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Change,
    DryRun,
}

pub struct Restored {
    pub written: Vec<String>,
    pub deleted: Vec<String>,
    pub skipped: Vec<String>,
    pub undo_id: Option<String>,
}

pub struct Request {
    pub paths: Option<Vec<String>>,
    pub effect: Effect,
    /// The conversation as it is now, for the undo: an object with only the key `messages`.
    pub messages: Option<Conversation>,
    pub layout: Layout,
}

pub fn restore(call: &Call, folder: &Folder, id: &str, request: Request) -> Result<Restored> {
    let Request { paths, effect, messages, layout } = request;
    let selection = Selection::new(folder.workspace(), paths.as_deref())?;
    messages.iter().try_for_each(Conversation::check_nesting)?;
    let lock = if effect == Effect::Change { find::lock } else { find::lock_to_read };
    let Found { store, summary, capture } = &lock(call, folder, id)?;
    let restore = Restore { call, folder, store, id, summary, layout };
    parallel::run(|| restore.run(*capture, &selection, effect, messages)).map_err(|cause| {
        // The stamps may have vouched for what turned out wrong.
        if effect == Effect::Change && matches!(cause.code, Code::CheckpointDamaged | Code::FileChanged) {
            Stamps::forget(store);
        }
        cause.context(format!("The checkpoint {id} was not restored"))
    })
}

struct Restore<'a> {
    call: &'a Call,
    folder: &'a Folder,
    store: &'a Store,
    id: &'a str,
    summary: &'a Summary,
    layout: Layout,
}

impl Restore<'_> {
    fn run(
        &self,
        capture: Id,
        selection: &Selection,
        effect: Effect,
        messages: Option<Conversation>,
    ) -> Result<Restored> {
        let Self { call, folder, store, .. } = *self;
        let workspace = folder.workspace();
        let then = commit::read(store, capture)?;
        let contents = if effect == Effect::Change { Contents::Store } else { Contents::OnlyHash };
        let mut survey = {
            let scope = Scope::to_compare_with(call, workspace, store, &then)?;
            Survey::take(&scope, &Intake::new(&scope, store, contents)?, None)?
        };
        let mut now = survey.take_capture();
        now.manifest.merging = folder.merging(call)?;
        let merging = [then.manifest.merging, now.manifest.merging];
        let incoming = folder.home()?.map_or(Ok(None), |home| Incoming::since(call, home, self.summary, merging))?;
        // A merge may ask for any file.
        let extent = if incoming.is_some() { Extent::Everything } else { Extent::DifferencesIn(selection) };
        let [mut then, mut now] = compare::inventories(call, store, [then, now], Some(&survey.top), extent)?;
        let kept = match incoming {
            Some(incoming) => incoming.add_to(&mut then, &now, store, selection, contents)?,
            None => Kept::default(),
        };
        let spellings = &Spellings::new(store, &then, &now);
        let plan = Planner { call, workspace, then: &then, now: &now, spellings, ignored: &survey.notes.ignored }
            .plan(selection)?;
        self.verify(&plan, &kept)?;

        let mut undo_id = None;
        if effect == Effect::Change {
            survey.notes.leftovers.iter().try_for_each(|path| remove::file(&path.under(workspace)))?;
            // The caller rewinds the conversation even if no file changes.
            if !plan.is_empty() || messages.is_some() {
                let undo = Undo { call, folder, store, restored_id: self.id, restored: self.summary, plan: &plan };
                let undo = undo.save(survey.top.tree, &mut now, messages, self.layout)?;
                Stamps::replace(store, &survey.top);
                fault::point("restore-undo-saved");
                let is_undo = self.summary.undo_of.is_some();
                let spellings = &Spellings::new(store, &then, &now);
                let rewind = Rewind { call, workspace, store, then: &then, now: &now, spellings, is_undo };
                rewind.run(&plan).map_err(|failure| self.after_rollback(failure, &undo))?;
                undo_id = Some(undo);
            }
        }
        let paths: BTreeSet<&RepoPath> = plan.changes().map(|change| &*change.path).collect();
        let shown = |is_written| {
            commit::paths_for_caller(paths.iter().copied().filter(|it| then.files.contains_key(*it) == is_written))
        };
        let skipped = commit::paths_for_caller(plan.skipped.iter().chain(&kept.doubtful).map(|path| &**path));
        Ok(Restored { written: shown(true), deleted: shown(false), skipped, undo_id })
    }

    /// Finds damage before the first change.
    fn verify(&self, plan: &Plan, kept: &Kept) -> Result<()> {
        let written = plan.changes().filter_map(|change| Some(change.to?.content.id));
        let needed: BTreeSet<_> = written.filter(|id| !kept.contents.contains(id)).collect();
        let phase = self.call.phase("verify", Some(needed.len() as u64));
        parallel::for_each(&needed, |id| self.store.verify(*id, ObjectKind::Blob).and_then(|()| phase.advance(1)))?;
        phase.finish();
        Ok(())
    }

    fn after_rollback(&self, failure: Failure, undo: &str) -> Error {
        if !failure.stuck.is_empty() {
            return failure.into_error().advising(format!("Restore the checkpoint {undo} to undo that"));
        }
        if failure.cause.code == Code::Aborted {
            let _ = delete(&self.call.shielded(), self.folder, undo, IfLocked::Wait);
        }
        failure.into_error()
    }
}
