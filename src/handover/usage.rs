//! The disk that a repository's items, discarded work, spares and checkpoints take.

use std::path::Path;

use crate::{
    call::Call,
    checkpoint,
    error::Result,
    fs::usage,
    git::{Registration, Repository},
    tree::{ItemRecord, discarded, trash},
    worktree::spares::Pool,
};

/// In bytes.
#[derive(Default)]
pub struct DiskUsage {
    pub items: u64,
    pub discarded: u64,
    pub spares: u64,
    pub checkpoints: u64,
}

/// Outside a repository there can be only the checkpoints of `folder` itself.
pub fn disk_usage(folder: &Path, call: &Call) -> Result<DiskUsage> {
    let Some(root) = Repository::containing(folder, call)? else {
        let [checkpoints] =
            usage::of_groups(call, [vec![checkpoint::Folder::new(call, folder.to_owned()).path().to_owned()]])?;
        return Ok(DiskUsage { checkpoints, ..DiskUsage::default() });
    };
    let layout = &root.layout;
    let item_folders = Vec::from_iter(ItemRecord::all(layout)?.iter().map(|item| item.folder(layout)));
    let (mut items, mut checkpoints) =
        (Vec::new(), checkpoint::folders_in(call, &layout.main_top(), &layout.common_dir));
    for Registration { git_dir, folder } in Registration::all(layout)? {
        checkpoints.extend(checkpoint::folders_in(call, &folder, &git_dir));
        if item_folders.contains(&folder) {
            items.extend([git_dir, folder]);
        }
    }
    let groups =
        [items, vec![discarded::folder(layout), trash::bin_folder(layout)], vec![Pool::of(layout).folder], checkpoints];
    let [items, discarded, spares, checkpoints] = usage::of_groups(call, groups)?;
    Ok(DiskUsage { items, discarded, spares, checkpoints })
}
