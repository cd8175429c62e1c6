//! Saving a conversation.

use super::{
    document::{Draft, ExtraKeys, Header},
    earlier::EarlierCheckpoints,
    folder::Folder,
    layout::Layout,
    shared,
};
use crate::{call::Call, error::Result, fault, fs::atomic::Survives, git};

/// Saves a checkpoint without files.
pub fn create(call: &Call, folder: &Folder, draft: &Draft, survives: Survives) -> Result<Header> {
    draft.conversation.check_nesting()?;
    save(call, folder, draft, ExtraKeys::default(), survives)
}

/// The caller has checked the nesting of the draft.
pub fn save(call: &Call, folder: &Folder, draft: &Draft, extra_keys: ExtraKeys, survives: Survives) -> Result<Header> {
    call.step("save", || {
        let git_head = git::short_head(folder.workspace(), call);
        let earlier = EarlierCheckpoints::read(call, folder)?;
        let created_at = earlier.next_time(call);
        let header = Header { id: folder.unused_id(&created_at), created_at, git_head, extra_keys };
        let text = draft.render(&header)?;
        call.check()?;
        folder.make()?;
        match draft.layout {
            Layout::Whole => folder.write(&header.id, Layout::Whole, &text, survives, || Ok(()))?,
            Layout::Shared => shared::save::save(call, folder, &header.id, text, &earlier, survives)?,
        }
        fault::point("checkpoint-written");
        Ok(header)
    })
}
