//! Taking all that an entry does not keep out of its worktree's folder.

use std::{collections::HashSet, fs, path::Path};

use super::{caches::Caches, entry::DiscardedEntry};
use crate::{
    call::Call,
    error::{IoContext, Result},
    fault,
    fs::{
        RepoPath, RepoPathBuf, confined, platform, privacy, remove,
        stamp::Stamp,
        walk::{self, Choice},
    },
    git::{Repository, names},
    tree::trash,
};

impl DiscardedEntry {
    /// Moves all that is not kept to the same paths below the new folder `to`.
    pub fn move_the_rest(&self, call: &Call, to: &Path) -> Result<()> {
        let files = self.files();
        not_kept(call, &files, &self.kept()).iter().try_for_each(|path| {
            confined::make_folder(to).and_then(|()| confined::make_parents(to, path))?;
            platform::rename(path.under(&files), path.under(to)).cannot("move", &path.under(&files))
        })
    }

    /// Deletes all that is not kept. The caller holds the lock of `folder`, where the worktree was.
    pub fn tidy(&self, root: &Repository, folder: &Path) {
        let (files, place) = (self.files(), trash::new_place(&root.layout, folder));
        let _ = fs::create_dir(&place).and_then(|()| privacy::close_like(&self.path, &place));
        // A program whose working directory is in the folder has followed it here.
        let is_new = |path: &RepoPath| {
            let found = fs::symlink_metadata(path.under(&files));
            let Some((found, since)) = found.ok().zip(self.record.time()) else { return false };
            let stamp = Stamp::of(&found);
            let is_recent = if self.has_a_writer { !stamp.is_settled(since) } else { stamp.is_changed_since(since) };
            is_recent && !Caches::default().has(&files, path, found.is_dir())
        };
        let rest = not_kept(&root.call, &files, &self.kept());
        for (number, path) in rest.iter().filter(|path| ***path == *names::DOT_GIT || !is_new(path)).enumerate() {
            fault::point("discarded-tidying");
            if platform::rename(path.under(&files), place.join(number.to_string())).is_err() {
                remove::as_much_as_possible(&path.under(&files));
            }
        }
        trash::delete(root, &place);
    }

    /// Deletes what is not kept from the worktree, where it lies.
    pub(in crate::tree) fn delete_the_rest_in(&self, call: &Call, folder: &Path) {
        for path in not_kept(call, folder, &self.kept()).iter().filter(|path| ***path != *names::DOT_GIT) {
            remove::as_much_as_possible(&path.under(folder));
        }
    }
}

/// The outermost paths that neither are kept nor lead to something that is. None if the folder cannot be read.
fn not_kept(call: &Call, top: &Path, kept: &[RepoPathBuf]) -> Vec<RepoPathBuf> {
    // Git may spell a name otherwise than a disk that folds case does, so the files themselves are compared too.
    let identity = |path: &RepoPath| {
        let Stamp { device, inode, changed, .. } = Stamp::of(&fs::symlink_metadata(path.under(top)).ok()?);
        Some((device, inode, changed))
    };
    let names =
        [kept.iter().map(|path| &**path).collect::<HashSet<_>>(), kept.iter().flat_map(|it| it.parents()).collect()];
    let identities =
        names.each_ref().map(|paths| paths.iter().filter_map(|path| identity(path)).collect::<HashSet<_>>());
    let choose = |path: &RepoPath, _| {
        let is_among =
            |set: usize| names[set].contains(path) || identity(path).is_some_and(|it| identities[set].contains(&it));
        match () {
            () if is_among(0) => Choice::Skip,
            () if is_among(1) => Choice::Enter,
            () => Choice::Take,
        }
    };
    walk::paths(call, top, RepoPath::TOP, choose).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::{folder_with, path};

    #[test]
    fn only_what_is_kept_and_the_way_to_it_stay() {
        let top = folder_with(&[("a/kept", ""), ("a/other", ""), ("app/.git/HEAD", ""), ("deps/x/y", ""), ("z", "")]);
        let doomed = not_kept(&Call::default(), top.path(), &["a/kept", "app"].map(|it| path(it).to_owned()));
        assert_eq!(doomed, ["a/other", "deps", "z"].map(|it| path(it).to_owned()));
    }
}
