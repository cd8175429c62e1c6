//! Bringing a checkpoint's files back: plan, store the undo durably, and only then change anything.

use std::collections::BTreeSet;

use serde_json::json;

use super::{
    plan::{Change, Plan, Planner},
    rewind::Rewind,
};
use crate::{
    call::Call,
    checkpoint::{
        self, Conversation, Draft, Folder, Layout, Patience,
        capture::{
            commit,
            encoding::Encoded,
            find::{self, Found},
            intake::Contents,
            inventory::Inventory,
            scope::Scope,
            selection::Selection,
            spellings::Spellings,
            stamps::Stamps,
            store::{self, Store},
            survey::Survey,
            tree::{Content, Trees},
        },
        conversation::{
            document::Additions,
            summary::{self, Json, Summary},
        },
    },
    error::{Code, Error, IoContext, Result},
    fault,
    fs::{
        RepoPath,
        apply::{self, Failure},
        atomic::Survives,
        body::Body,
        remove,
    },
    git::{Id, ObjectKind},
    parallel,
};

const UNDO_NAME: &str = "Undo the restore of ";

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

/// The first format did not mark its undos, so there the name tells.
pub fn is_undo(summary: &Summary, store: Option<&Store>) -> bool {
    let is_named_so =
        summary.name.as_deref().and_then(summary::text_of).is_some_and(|name| name.starts_with(UNDO_NAME));
    let capture = || commit::read(store?, commit::named_by(summary)?).ok();
    summary.undo_of.is_some()
        || is_named_so && summary.message_count == 0 && capture().is_some_and(|it| it.manifest.is_first_version())
}

pub fn restore(call: &Call, folder: &Folder, id: &str, request: Request) -> Result<Restored> {
    let Request { paths, effect, messages, layout } = request;
    let selection = Selection::new(folder.workspace(), paths.as_deref())?;
    messages.iter().try_for_each(Conversation::check_nesting)?;
    let Found { store, summary, capture } = &find::lock(call, folder, id)?;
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
        let (call, workspace, store) = (self.call, self.folder.workspace(), self.store);
        let then = Inventory::read(store, capture)?;
        let contents = if effect == Effect::Change { Contents::Store } else { Contents::OnlyHash };
        let mut survey = Survey::take(&Scope::like(call, workspace, &then)?, store, contents)?;
        let mut now = survey.take_inventory();
        let (spellings, ignored) = (&Spellings::new(store, &then, &now), &survey.ignored);
        let plan = Planner { call, workspace, then: &then, now: &now, spellings, ignored }.plan(selection)?;
        self.verify(&plan)?;

        let mut undo_id = None;
        if effect == Effect::Change {
            survey.leftovers.iter().try_for_each(|path| remove::file(&path.under(workspace)))?;
            // The caller rewinds the conversation even if no file changes.
            if !plan.is_empty() || messages.is_some() {
                let undo = self.save_undo(survey.tree, &mut now, &plan, &self.undo_draft(&plan, messages))?;
                fault::point("restore-undo-saved");
                let is_undo = self.summary.undo_of.is_some();
                let spellings = &Spellings::new(store, &then, &now);
                let rewind = Rewind { call, workspace, store, then: &then, now: &now, spellings, is_undo };
                rewind.run(&plan).map_err(|failure| self.after_rollback(failure, &undo))?;
                undo_id = Some(undo);
            }
        }
        let paths: BTreeSet<&RepoPath> = plan.changes().map(|change| &*change.path).collect();
        let shown =
            |is_written| commit::shown(paths.iter().copied().filter(|it| then.files.contains_key(*it) == is_written));
        let skipped = commit::shown(plan.skipped.iter().map(|path| &**path));
        Ok(Restored { written: shown(true), deleted: shown(false), skipped, undo_id })
    }

    /// Finds damage before the first change.
    fn verify(&self, plan: &Plan) -> Result<()> {
        let needed: BTreeSet<_> = plan.changes().filter_map(|change| Some(change.to?.content.id)).collect();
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
            let _ = checkpoint::delete(&self.call.shielded(), self.folder, undo, Patience::Waits);
        }
        failure.into_error()
    }

    /// The undo is about to hold the only copy of some files. So it trusts no stamp for those, is read back, and is
    /// flushed to disk.
    fn save_undo(&self, tree: Id, now: &mut Inventory, plan: &Plan, draft: &Draft) -> Result<String> {
        let store = self.store;
        let replaced: Vec<_> = plan.changes().filter_map(|change| Some((change, change.from?.content))).collect();
        let phase = self.call.phase("undo", Some(replaced.len() as u64));
        let secure = |(Change { path, .. }, content): (&Change, Content)| {
            let full = path.under(self.folder.workspace());
            let body = Body::open(&full, content.kind).unless_missing("read", &full)?;
            if body.map(|body| store.put(ObjectKind::Blob, &body)).transpose()? != Some(content.id) {
                return Err(apply::changed(path));
            }
            store.verify(content.id, ObjectKind::Blob).and_then(|()| phase.advance(1)).map(|()| content.id)
        };
        let mut ids: Vec<Id> = parallel::map(replaced, secure)?;

        let mut rules_now = now.manifest.ignore.judge();
        let made = plan.changes().filter(|it| !now.files.contains_key(&it.path) && rules_now.ignores(&it.path, false));
        now.manifest.absent = made.map(|change| Encoded(change.path.clone())).collect();
        let files = commit::write(store, tree, &now.manifest)?;
        ids.extend(Trees::read(store, tree)?.ids().chain(store::parse_id(files.id.as_bytes())));
        store.flush(&ids)?;
        phase.finish();

        let additions = Additions { files: Some(files), undo_of: Some(self.id.to_owned()) };
        Ok(checkpoint::save(self.call, self.folder, draft, additions, Survives::PowerLoss)?.id)
    }

    fn undo_draft(&self, plan: &Plan, messages: Option<Conversation>) -> Draft {
        let text = |json: &Option<Json>| json.as_deref().and_then(summary::text_of).unwrap_or_default();
        let name = match text(&self.summary.name) {
            name if name.is_empty() => format!("{UNDO_NAME}{}", self.id),
            name => format!("{UNDO_NAME}{} ({name})", self.id),
        };
        let before = json!({
            "sessionId": text(&self.summary.session_id),
            "provider": text(&self.summary.provider),
            "model": text(&self.summary.model),
        });
        let after = json!({ "filesTouched": commit::shown(plan.changes().map(|change| &*change.path)) });
        let conversation = messages.unwrap_or_else(Conversation::without_messages).between(&before, &after);
        Draft { name: Some(json!(name).to_string()), conversation, layout: self.layout }
    }
}
