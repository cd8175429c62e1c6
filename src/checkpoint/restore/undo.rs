//! The checkpoint that a restore saves before its first change.

use serde_json::json;

use super::plan::{Change, Plan};
use crate::{
    call::Call,
    checkpoint::{
        capture::{commit, encoding::Encoded, inventory::Inventory, store::Store, tree::Content},
        conversation::{
            document::{Conversation, Draft, ExtraKeys},
            folder::Folder,
            layout::Layout,
            save::save,
            summary::{self, Json, Summary},
        },
    },
    error::{IoContext, Result},
    fs::{apply, atomic::Survives, body::Body},
    git::{Id, ObjectKind},
    parallel,
};

const NAME: &str = "Undo the restore of ";

/// The first format did not mark its undos, so there the name tells. If the capture cannot be read, the checkpoint
/// counts as named by the caller, which only keeps it longer.
pub fn is_undo(summary: &Summary, store: Option<&Store>) -> bool {
    let has_the_name = summary.name.as_deref().and_then(summary::text_of).is_some_and(|name| name.starts_with(NAME));
    let capture = || commit::read(store?, commit::named_by(summary)?).ok();
    summary.undo_of.is_some()
        || has_the_name && summary.message_count == 0 && capture().is_some_and(|it| it.manifest.is_first_version())
}

pub(super) struct Undo<'a> {
    pub call: &'a Call,
    pub folder: &'a Folder,
    pub store: &'a Store,
    /// The checkpoint that is being restored.
    pub restored_id: &'a str,
    pub restored: &'a Summary,
    pub plan: &'a Plan,
}

impl Undo<'_> {
    /// Saves the workspace, which a survey has stored as `tree`, and gives the undo's id.
    ///
    /// The undo is about to hold the only copy of some files. So it trusts no stamp for those files, is flushed to
    /// disk, and has them read back with the trees that lead to them.
    pub fn save(
        &self,
        tree: Id,
        now: &mut Inventory,
        messages: Option<Conversation>,
        layout: Layout,
    ) -> Result<String> {
        let Self { call, folder, store, plan, .. } = *self;
        let replaced: Vec<_> = plan.changes().filter_map(|change| Some((change, change.from?.content))).collect();
        let phase = call.phase("undo", Some(replaced.len() as u64));
        let blobs = parallel::map(replaced, |(change, content)| {
            self.store_again(change, content)?;
            phase.advance(1)?;
            Ok(content.id)
        })?;

        let mut rules_now = now.manifest.ignore.matcher();
        let made = plan.changes().filter(|it| !now.files.contains_key(&it.path) && rules_now.ignores(&it.path, false));
        now.manifest.absent = made.map(|change| Encoded(change.path.clone())).collect();
        let files = commit::write(store, tree, &now.manifest)?;
        store.flush()?;
        parallel::for_each(blobs, |id| store.verify(id, ObjectKind::Blob))?;
        parallel::for_each(&now.trees, |id| store.verify(*id, ObjectKind::Tree))?;
        phase.finish();

        let extra_keys = ExtraKeys { files: Some(files), undo_of: Some(self.restored_id.to_owned()) };
        Ok(save(call, folder, &self.draft(messages, layout), extra_keys, Survives::PowerLoss)?.id)
    }

    /// Fails unless the file still has the content that the survey found.
    fn store_again(&self, Change { path, .. }: &Change, content: Content) -> Result<()> {
        let full = path.under(self.folder.workspace());
        let body = Body::open(&full, content.kind).unless_missing("read", &full)?;
        if body.map(|body| self.store.put(ObjectKind::Blob, &body)).transpose()? != Some(content.id) {
            return Err(apply::changed(path));
        }
        Ok(())
    }

    fn draft(&self, messages: Option<Conversation>, layout: Layout) -> Draft {
        let text = |json: &Option<Json>| json.as_deref().and_then(summary::text_of).unwrap_or_default();
        let name = match text(&self.restored.name) {
            name if name.is_empty() => format!("{NAME}{}", self.restored_id),
            name => format!("{NAME}{} ({name})", self.restored_id),
        };
        let before = json!({
            "sessionId": text(&self.restored.session_id),
            "provider": text(&self.restored.provider),
            "model": text(&self.restored.model),
        });
        let after =
            json!({ "filesTouched": commit::paths_for_caller(self.plan.changes().map(|change| &*change.path)) });
        let conversation = messages.unwrap_or_else(Conversation::without_messages).between(&before, &after);
        Draft { name: Some(json!(name).to_string()), conversation, layout }
    }
}
