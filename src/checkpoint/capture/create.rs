//! Saving a checkpoint with the workspace's files.

use super::{commit, scope::Scope, stamps::Stamps, store::Store, watched};
use crate::{
    call::Call,
    checkpoint::conversation::{
        document::{Draft, ExtraKeys, Header},
        folder::Folder,
        save::save,
        shared::logs::Logs,
    },
    error::Result,
    fault,
    fs::atomic::Survives,
    git, parallel,
};

pub const DEFAULT_MAX_FILE_BYTES: u64 = 20 << 20;

pub fn create_with_files(call: &Call, folder: &Folder, draft: &Draft, max_file_bytes: u64) -> Result<Header> {
    draft.conversation.check_nesting()?;
    folder.make()?;
    Logs::repair(call, folder);
    let mut store = Store::lock(folder, call)?;
    let mut scope = Scope::of(call, folder.workspace(), max_file_bytes)?;
    if store.borrow_from_repository()? {
        scope.index = folder.home()?.and_then(|home| git::verbatim_index(home, call));
    }
    let watch = folder.home()?.map_or(Ok(None), |home| home.watch(call))?;
    let mut survey = parallel::run(|| watched::survey(&scope, &store, watch.as_deref()))?;
    survey.notes.manifest.merging = folder.merging(call)?;
    let files = commit::write(&store, survey.top.tree, &survey.notes.manifest)?;
    store.flush()?;
    Stamps::replace(&store, &survey.top);
    fault::point("checkpoint-captured");
    save(call, folder, draft, ExtraKeys { files: Some(files), undo_of: None }, Survives::PowerLoss)
}
