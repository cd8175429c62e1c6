//! Whether a repository holds commits of which there is no other copy.

use std::{collections::HashSet, fs};

use bstr::ByteSlice;

use crate::{
    error::{IoContext, Result},
    git::{HeadMove, Id, Layout, Repository},
};

/// How the reflog's lines begin that move HEAD to a commit without making it.
const MOVES_THAT_MAKE_NOTHING: [&str; 3] = ["clone:", "checkout:", "reset:"];

impl Repository {
    /// Whether a commit was made here that has not gone to a remote. A fetched tag looks like a local tag. So a commit
    /// that tags excuse counts too if the reflog says that it was made here, or does not reach back to the clone.
    pub fn has_unpushed_commits(&self) -> Result<bool> {
        let Layout { git_dir, common_dir, .. } = &self.layout;
        // A commit that was fetched by its id is on no remote branch. Each line of these files starts with such an id.
        let mut fetched = Vec::new();
        for file in [common_dir.join("shallow"), git_dir.join("FETCH_HEAD")] {
            let text = fs::read(&file).unless_missing("read", &file)?.unwrap_or_default();
            let from_elsewhere = text.lines().filter(|line| !line.ends_with(b" of ."));
            fetched.extend(from_elsewhere.filter_map(|line| Id::from_hex(line.fields().next()?).ok()));
        }
        let moves = self.head_moves()?;
        let makes = |it: &&HeadMove| !MOVES_THAT_MAKE_NOTHING.iter().any(|start| it.reason.starts_with(start));
        let made: HashSet<_> = moves.iter().filter(makes).map(|it| it.to).collect();
        // `git submodule update` moves away from the commits that were made on a detached HEAD.
        let left_behind: Vec<_> =
            moves.iter().filter_map(HeadMove::left_behind).filter(|id| made.contains(id)).collect();
        let unpushed = |holders: &[&str]| self.commits_not_under(holders, &left_behind, &fetched);
        let with_tagged = unpushed(&["refs/remotes"])?;
        Ok(!with_tagged.is_empty()
            && (!with_tagged.is_disjoint(&made)
                || moves.first().is_none_or(|first| !first.reason.starts_with("clone:"))
                || !unpushed(&["refs/remotes", "refs/tags"])?.is_empty()))
    }
}
