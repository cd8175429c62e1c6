//! Bringing a checkpoint's files back: plan, store the undo durably, and only then change anything.

use rayon::prelude::*;
use serde_json::json;

use super::{
    apply,
    capture::{self, Bytes},
    objects::{self, Id, ObjectKind, Objects},
    plan::{self, Selection, Step},
    scope::Scope,
    stamps::Stamps,
    survey::{Purpose, Survey},
    tree::Trees,
};
use crate::{
    call::Call,
    checkpoint::{
        Conversation, Draft, Folder,
        summary::{self, Json, Summary},
    },
    error::{Code, Result, fail},
    fault,
    fs::{atomic::Survives, confined, remove},
    git, parallel,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Change,
    DryRun,
}

pub struct Restored {
    pub written: Vec<String>,
    pub deleted: Vec<String>,
    pub undo_id: Option<String>,
}

pub fn restore(folder: &Folder, id: &str, paths: Option<&[String]>, effect: Effect, call: &Call) -> Result<Restored> {
    let selection = Selection::new(folder.workspace(), paths)?;
    parallel::run(|| {
        let objects = Objects::lock_existing(folder, call)?;
        let Some(summary) = folder.read(id)?.and_then(|text| Summary::parse(&text)) else {
            fail!(CheckpointNotFound, "Checkpoint not found: {} has no checkpoint {id:?}", folder.path().display());
        };
        if summary.files.as_deref().is_none_or(|files| files.get() == "null") {
            fail!(CheckpointWithoutFiles, "The checkpoint {id} has no files: it was created without captureFiles");
        }
        let (Some(objects), Some(capture)) = (objects, capture::named_by(&summary)) else {
            fail!(CheckpointDamaged, "The files of the checkpoint {id} are missing from {}", folder.path().display());
        };
        let restore = Restore { folder, objects: &objects, call, id, summary: &summary };
        restore.run(&capture, &selection, effect).map_err(|cause| {
            // The stamps may have vouched for what turned out wrong.
            if effect == Effect::Change && matches!(cause.code, Code::CheckpointDamaged | Code::FileChanged) {
                Stamps::forget(&objects);
            }
            cause.context(format!("The checkpoint {id} was not restored"))
        })
    })
}

struct Restore<'a> {
    folder: &'a Folder,
    objects: &'a Objects,
    call: &'a Call,
    id: &'a str,
    summary: &'a Summary,
}

impl Restore<'_> {
    fn run(&self, capture: &Id, selection: &Selection, effect: Effect) -> Result<Restored> {
        let (workspace, objects) = (self.folder.workspace(), self.objects);
        let capture::Capture { tree, manifest } = capture::read(objects, capture)?;
        let then = Trees::read(objects, &tree)?.inventory();
        // A file that is ignored by now is still restored, so the undo must hold it.
        let touchable = then.files.keys().chain(manifest.absent.iter().map(|path| &path.0));
        let scope = Scope::of(self.folder, manifest.max_file_bytes, self.call)?.including(touchable);
        let mut now = Survey::take(&scope, objects, Purpose::Restore(effect))?;
        let steps = plan::steps(workspace, (&then, &manifest), &now, selection)?;
        let needed = steps.par_iter().filter_map(|step| step.to);
        needed.try_for_each(|content| objects.get(&content.id, ObjectKind::Blob).map(drop))?;

        let mut undo_id = None;
        if effect == Effect::Change {
            now.leftovers.iter().try_for_each(|path| remove::file(&confined::join(workspace, path)))?;
            if !steps.is_empty() {
                let undo = self.save_undo(&mut now, &steps)?;
                fault::point("restore-undo-saved");
                apply::run(workspace, objects, &steps, &then.folders, &undo)?;
                undo_id = Some(undo.id);
            }
        }
        let paths = |is_write| {
            capture::shown(steps.iter().filter(|step| step.to.is_some() == is_write).map(|step| &step.path[..]))
        };
        Ok(Restored { written: paths(true), deleted: paths(false), undo_id })
    }

    /// The undo is about to hold the only copy of some files. So it trusts no stamp for those, is read back, and is
    /// flushed to disk.
    fn save_undo(&self, now: &mut Survey, steps: &[Step]) -> Result<apply::Undo> {
        let (workspace, objects) = (self.folder.workspace(), self.objects);
        let secure = |step: &Step| {
            let (content, (_, bytes)) = match (step.from, apply::read_unchanged(workspace, &step.path, step.from)?) {
                (Some(content), Some(found)) => (content, found),
                _ => return Ok(None),
            };
            objects.put(&content.id, ObjectKind::Blob, &bytes)?;
            objects.get(&content.id, ObjectKind::Blob).map(|_| Some(content.id))
        };
        let replaced = steps.par_iter().filter(|step| step.from.is_some());
        let mut ids: Vec<Id> = replaced.map(secure).filter_map(Result::transpose).collect::<Result<_>>()?;

        let mut rules_now = now.manifest.ignore.judge();
        let made = steps.iter().filter(|step| step.from.is_none() && rules_now.ignores(&step.path));
        now.manifest.absent = made.map(|step| Bytes(step.path.clone())).collect();
        let files = capture::write(objects, &now.tree, &now.manifest)?;
        let trees = Trees::read(objects, &now.tree)?;
        ids.extend(trees.ids().chain(objects::parse_id(files.id.as_bytes())));
        objects.flush(&ids)?;

        let git_head = git::short_head(workspace, self.call);
        let saved = self.folder.save(&self.undo_draft(steps), git_head, Some(files), Survives::PowerLoss)?;
        Ok(apply::Undo { id: saved.id, folders: trees.inventory().folders })
    }

    fn undo_draft(&self, steps: &[Step]) -> Draft {
        let text = |json: &Option<Json>| json.as_deref().and_then(summary::text_of).unwrap_or_default();
        let name = match text(&self.summary.name) {
            name if name.is_empty() => format!("Undo the restore of {}", self.id),
            name => format!("Undo the restore of {} ({name})", self.id),
        };
        let conversation = json!({
            "sessionId": text(&self.summary.session_id),
            "provider": text(&self.summary.provider),
            "model": text(&self.summary.model),
            "messages": [],
            "filesTouched": capture::shown(steps.iter().map(|step| &step.path[..])),
        });
        Draft {
            name: Some(json!(name).to_string()),
            conversation: Conversation { pieces: vec![format!("{conversation:#}")], long_strings: Vec::new() },
        }
    }
}
