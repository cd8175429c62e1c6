//! What git's files say beyond doubt, whatever the settings. That saves a process, and often a pass over the index.
//!
//! Nothing here writes. Whatever is unusual or cannot be read gives no answer, and git is asked.

use super::Cli;
use crate::{
    fs::{RepoPathBuf, confined},
    git::{
        BranchName, Id,
        config::Config,
        index::Index,
        refs::{RefFormat, RefStore},
    },
};

impl Cli<'_> {
    /// Git leaves a repository's own settings out if it refuses to work there, as in another user's.
    fn if_accepted<T>(&self, read: impl FnOnce(&Config) -> Option<T>) -> Option<T> {
        let config = self.config().ok()?;
        config.get("core.repositoryformatversion").and_then(|_| read(&config))
    }

    /// What the ref with this whole name holds. The inner `None` says that there is no such ref.
    pub(super) fn known_ref(&self, name: &str) -> Option<Option<Id>> {
        if self.call.environment().get("GIT_REFERENCE_BACKEND").is_some() {
            return None;
        }
        self.if_accepted(|config| {
            let format = RefFormat::of(self.layout).ok().filter(|format| config.allow_formats(*format).is_ok())?;
            RefStore::with(self.layout, format).read(name, config.hash_kind()).ok()
        })
    }

    /// Whether git takes the branch's short name for the branch, and that is at `tip`.
    pub(super) fn is_known_as(&self, branch: &BranchName, tip: Id) -> bool {
        let others = ["refs/*", "refs/tags/*", "refs/remotes/*", "refs/remotes/*/HEAD"];
        // Such a name may stand for a commit's id, for a reflog's entry, or for a ref outside `refs/heads`.
        let is_odd = branch.starts_with("refs/")
            || branch.contains('@')
            || branch.bytes().all(|byte| byte.is_ascii_hexdigit())
            || !RefStore::of(self.layout).is_ok_and(|refs| matches!(refs.is_outside_refs(branch), Ok(false)));
        !is_odd
            && self.known_ref(&branch.full_name()) == Some(Some(tip))
            && others.iter().all(|pattern| self.known_ref(&pattern.replace('*', branch)) == Some(None))
    }

    /// The index, if it is in one file, and no entry is unmerged, skipped, assumed unchanged or only intended.
    pub(super) fn plain_index(&self) -> Option<Index> {
        self.if_accepted(|config| Index::load(&self.layout.index(), config).ok())
    }

    /// Whether each path is a file that `stat` proves to hold its entry.
    pub(super) fn are_known_unchanged(&self, paths: &[RepoPathBuf]) -> bool {
        let is_fresh = |index: &Index, path: &RepoPathBuf| {
            let found = confined::inspect(&self.layout.top, path).ok().flatten();
            index.find(path).zip(found).is_some_and(|(at, metadata)| index.is_fresh(at, &metadata))
        };
        paths.is_empty() || self.plain_index().is_some_and(|index| paths.iter().all(|path| is_fresh(&index, path)))
    }
}
