//! A stand-in for the working tree of a branch that is checked out nowhere, so that a hook finds itself on that branch.
//!
//! It is a scratch folder that git takes for a worktree's own git folder. It is not registered, so it holds the branch
//! against nobody, and a kill leaves nothing that git knows of.

use std::{fs, path::PathBuf};

use super::{Cli, scratch::Scratch};
use crate::{
    error::{IoContext, Result},
    fs::{RepoPath, RepoPathBuf, platform},
    git::{BranchName, Layout, Repository, model::*, names::DOT_GIT},
};

pub struct StandIn {
    _scratch: Scratch,
    pub(super) layout: Layout,
    pub(super) hooks_folder: PathBuf,
}

/// A commit that is about to be made on such a branch.
#[derive(Clone, Copy)]
pub struct Upcoming<'a> {
    pub branch: &'a BranchName,
    pub tree: Id,
    /// The second parent of a merge.
    pub merged: Option<Id>,
    /// Whether the hooks need the files of `tree`. Otherwise they run among this working tree's.
    pub needs_files: bool,
}

impl Repository {
    /// `None` if none of these hooks would run. Where the hooks are tracked, those of the upcoming commit count.
    pub fn stand_in(&self, upcoming: Upcoming<'_>, names: &[&str]) -> Result<Option<StandIn>> {
        let hooks = self.hooks()?;
        let mut tracked = None;
        if let Some(folder) = hooks.folder_in_tree().filter(|it| !it.is_within(DOT_GIT)) {
            for name in names {
                let hook = self.entry_at(upcoming.tree, &folder.join(RepoPath::new(name.as_bytes())?))?;
                tracked = tracked.or(hook.map(|_| folder.clone()));
            }
        }
        if tracked.is_none() && !names.iter().any(|name| hooks.would_run(name)) {
            return Ok(None);
        }
        self.git("its hooks").stand_in(upcoming, hooks.folder, tracked).map(Some)
    }
}

impl Cli<'_> {
    fn stand_in(self, upcoming: Upcoming<'_>, hooks_folder: PathBuf, tracked: Option<RepoPathBuf>) -> Result<StandIn> {
        let scratch = self.scratch()?;
        let has_files = upcoming.needs_files || tracked.is_some();
        let top = if has_files { scratch.path().join("files") } else { self.layout.top.clone() };
        let layout = Layout { top, git_dir: scratch.path().join("git"), common_dir: self.layout.common_dir.clone() };
        let write = |name: &str, content: &[u8]| {
            let file = layout.git_dir.join(name);
            fs::write(&file, [content, b"\n"].concat()).cannot("write", &file)
        };
        for folder in [&layout.git_dir, &layout.top] {
            fs::create_dir_all(folder).cannot("create", folder)?;
        }
        write("commondir", &platform::to_bytes(&layout.common_dir))?;
        upcoming.merged.map_or(Ok(()), |tip| write(Unfinished::MERGE.marker, tip.to_string().as_bytes()))?;

        let inside = Cli { layout: &layout, ..self };
        let git = |words| inside.on_scratch_index(words, &layout.index()).map(|git| git.wherever_its_files_are());
        inside.start_head(upcoming.branch)?;
        let read = if has_files { "read-tree --reset -u --no-recurse-submodules" } else { "read-tree" };
        git(read)?.arg(upcoming.tree.to_string()).run(&[])?;
        let hooks_folder = tracked.map_or(hooks_folder, |folder| folder.under(&layout.top));
        Ok(StandIn { _scratch: scratch, layout, hooks_folder })
    }
}
