//! The Git LFS contents that an entry's commits and staged files need.

use std::fs;

use super::entry::{DiscardedEntry, LFS, copy};
use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPath,
        copy::{Copier, Original},
        walk,
    },
    git::{IfDamaged, PackContent, Registration, Repository, lfs::Oid},
};

impl DiscardedEntry {
    /// `git lfs prune` does not look at our ref, so the contents that only the entry needs get a link of their own.
    pub(super) fn keep_lfs(&self, root: &Repository) -> Result<()> {
        if self.path.join(LFS).exists() || !root.lfs_objects().map(|objects| objects.exists()).or_keep(false)? {
            return Ok(());
        }
        // The item's own branch may go before the entry does, while the main working tree's stays.
        let main =
            root.registered(&Registration { git_dir: root.layout.common_dir.clone(), folder: root.layout.main_top() });
        let lasting = main.head().map(|head| head.commit.filter(|_| head.branch.is_some())).or_keep(None)?;
        let beyond = Vec::from_iter(self.safe.iter().copied().chain(lasting));
        let contents =
            root.lfs_contents(PackContent { tips: &self.commits(), beyond: &beyond, blobs: &self.staged_blobs });
        let paths: Vec<_> = contents.or_keep(Vec::new())?.iter().map(Oid::path).collect();
        if paths.is_empty() {
            Ok(())
        } else {
            copy(&root.call, &root.lfs_objects()?, &paths, Original::Goes, &self.path.join(LFS))
        }
    }

    /// Gives Git LFS back the contents that it has pruned. A checkout needs them.
    pub fn return_lfs(&self, root: &Repository) -> Result<()> {
        let (call, from) = (&root.call, &self.path.join(LFS));
        if !from.exists() {
            return Ok(());
        }
        let to = &root.lfs_objects()?;
        fs::create_dir_all(to).cannot("create", to)?;
        let phase = &call.phase("recover", None);
        let contents = walk::files(call, from, RepoPath::TOP)?;
        let mut pruned = contents.iter().filter(|path| !path.under(to).exists());
        pruned.try_for_each(|path| Copier { call, from, to, original: Original::Goes, phase }.copy(path))
    }
}
