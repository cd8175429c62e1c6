//! Saving a checkpoint with the workspace's files.

use super::{commit, intake::Contents, scope::Scope, store::Store, survey::Survey};
use crate::{
    call::Call,
    checkpoint::conversation::{
        document::{Draft, ExtraKeys, Header},
        folder::Folder,
        save::save,
    },
    error::Result,
    fault,
    fs::atomic::Survives,
    parallel,
};

pub const DEFAULT_MAX_FILE_BYTES: u64 = 20 << 20;

pub fn create_with_files(call: &Call, folder: &Folder, draft: &Draft, max_file_bytes: u64) -> Result<Header> {
    draft.conversation.check_nesting()?;
    folder.make()?;
    let store = Store::lock(folder, call)?;
    let scope = Scope::of(call, folder.workspace(), max_file_bytes)?;
    let survey = parallel::run(|| Survey::take(&scope, &store, Contents::Store))?;
    let files = commit::write(&store, survey.tree, &survey.manifest)?;
    fault::point("checkpoint-captured");
    save(call, folder, draft, ExtraKeys { files: Some(files), undo_of: None }, Survives::Kill)
}
