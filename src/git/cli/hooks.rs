//! Running one hook, with the arguments, variables and folder that git's own commands give it.

use std::{
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use bstr::ByteSlice;

use super::{Cli, StandIn, command::Git};
use crate::{
    error::{IoContext, Result, fail},
    fs::{RepoPath, RepoPathBuf, paths, platform, remove},
    git::{config::Config, model::*, names},
};

/// The first git that has `git hook run`.
const HOOK_COMMAND_SINCE: [u32; 2] = [2, 36];
const SCISSORS: &str = " ------------------------ >8 ------------------------\n";

pub struct Hooks<'a> {
    git: Cli<'a>,
    config: Arc<Config>,
    pub(super) folder: PathBuf,
    /// Git would look elsewhere for the folder, as it does from a stand-in.
    must_name_folder: bool,
    variables: Vec<(String, OsString)>,
}

impl<'a> Cli<'a> {
    pub fn hooks(self) -> Result<Hooks<'a>> {
        let config = self.config()?;
        let folder = match config.hooks_folder(self.layout, self.call.environment()) {
            Some(folder) => folder,
            None => {
                let named = self.git("rev-parse --git-path hooks")?.read()?;
                self.layout.top.join(platform::from_bytes(named.trim_ascii_end()))
            }
        };
        Ok(Hooks { git: self, config, folder, must_name_folder: false, variables: Vec::new() })
    }
}

impl<'a> Hooks<'a> {
    /// The same hooks, to be run in a stand-in if there is one.
    pub fn inside(self, stand_in: Option<&'a StandIn>) -> Self {
        let Some(StandIn { layout, hooks_folder, .. }) = stand_in else { return self };
        let hooks =
            Self { git: Cli { layout, ..self.git }, folder: hooks_folder.clone(), must_name_folder: true, ..self };
        hooks.with("GIT_DIR", &layout.git_dir).with("GIT_WORK_TREE", &layout.top)
    }

    pub(super) fn folder_in_tree(&self) -> Option<RepoPathBuf> {
        RepoPath::within(&self.git.layout.top, &paths::normalized(&self.folder))
    }

    pub fn would_run(&self, name: &str) -> bool {
        self.config.declares_hook(name) || self.is_in_folder(name)
    }

    fn is_in_folder(&self, name: &str) -> bool {
        platform::is_program(&self.folder.join(name))
    }

    /// One of these hooks that may run once `changes` have been checked out. Those may bring a hook, where the hooks'
    /// folder is tracked.
    pub fn first_that_may_run<'n>(&self, names: &[&'n str], changes: &[Change]) -> Option<&'n str> {
        let folder = self.folder_in_tree();
        let is_brought = |folder: &RepoPath, name: &str| {
            let is_hook = |path: &RepoPath| path.parent() == folder && path.name().as_bytes() == name.as_bytes();
            changes.iter().any(|change| folder.is_within(&change.path) || is_hook(&change.path))
        };
        let may_run = |name: &&str| self.would_run(name) || folder.as_ref().is_some_and(|it| is_brought(it, name));
        names.iter().copied().find(may_run)
    }

    pub fn with(mut self, variable: impl Into<String>, value: impl Into<OsString>) -> Self {
        self.variables.push((variable.into(), value.into()));
        self
    }

    /// For the hooks around a commit of `index`, or else of the real index.
    pub fn for_commit(self, index: Option<&Path>) -> Self {
        let index = index.map_or_else(|| self.as_git_spells("index"), Path::to_owned);
        self.with("GIT_INDEX_FILE", index).with("GIT_EDITOR", ":")
    }

    /// Does nothing if there is no such hook.
    pub fn run(&self, name: &str, arguments: &[&OsStr]) -> Result<()> {
        if !self.would_run(name) {
            return Ok(());
        }
        let command = if self.git.is_at_least(HOOK_COMMAND_SINCE)? {
            let setting = self.must_name_folder.then(|| format!("core.hooksPath={}", self.folder.display()));
            self.git.git_with(&setting.unwrap_or_default(), "hook run --ignore-missing")?.args([name, "--"])
        } else if self.is_in_folder(name) {
            self.through_alias(name, "", &self.git.layout.top)?
        } else {
            // So old a git takes no notice of a hook that the settings declare.
            return Ok(());
        };
        self.variables
            .iter()
            .fold(command, |command, (name, value)| command.env(name, value))
            .args(arguments)
            .hook(name)
    }

    /// This working tree's post-checkout hook, in a new worktree. `git hook run` can neither change the folder nor
    /// leave `GIT_DIR` unset, as `git worktree add` does.
    pub fn after_checkout(&self, folder: &Path, tip: Id) -> Result<()> {
        const NAME: &str = "post-checkout";
        if !self.would_run(NAME) {
            return Ok(());
        }
        let command = self.through_alias(NAME, "unset GIT_DIR GIT_WORK_TREE; ", folder)?;
        command.args([tip.kind().null().to_string(), tip.to_string(), "1".to_owned()]).hook(NAME)
    }

    /// Git starts an alias with the same variables as a hook, and with its own shell on Windows.
    fn through_alias(&self, name: &str, first: &str, folder: &Path) -> Result<Git<'_>> {
        let alias = format!("alias.run-hook=!{first}cd \"$1\" && shift && exec </dev/null");
        Ok(self.git.git_with(&alias, "run-hook")?.arg(folder).arg(self.folder.join(name)))
    }

    /// Gives `message` as prepare-commit-msg and commit-msg leave it in the git folder's file `name`, cleaned up.
    pub fn edit_message(&self, name: &str, message: &[u8], source: &str, verify: Verify) -> Result<Vec<u8>> {
        self.clean_up(self.offer_message(name, message, source, verify)?, source)
    }

    /// As [`edit_message`](Self::edit_message), without the clean-up, in a file that is deleted afterwards.
    pub fn offer_own_message(&self, name: &str, message: &[u8], source: &str, verify: Verify) -> Result<Vec<u8>> {
        let edited = self.offer_message(name, message, source, verify);
        remove::file(&self.git.layout.git_dir.join(name)).and(edited)
    }

    fn offer_message(&self, name: &str, message: &[u8], source: &str, verify: Verify) -> Result<Vec<u8>> {
        let (file, spelled) = (self.git.layout.git_dir.join(name), self.as_git_spells(name));
        fs::write(&file, message).cannot("write", &file)?;
        self.run("prepare-commit-msg", &[spelled.as_ref(), source.as_ref()])?;
        if verify == Verify::WithHooks {
            self.run("commit-msg", &[spelled.as_ref()])?;
        }
        fs::read(&file).cannot("read", &file)
    }

    pub fn clean_up(&self, mut edited: Vec<u8>, source: &str) -> Result<Vec<u8>> {
        let comment = self.config.comment_prefix();
        if source == "message" && self.config.is_true("commit.verbose") {
            let line = ["\n", comment, SCISSORS].concat();
            edited.truncate([b"\n", &edited[..]].concat().find(line).unwrap_or(edited.len()));
        }
        if source == "merge" && self.config.get("commit.cleanup") == Some("strip") {
            let kept = edited.lines_with_terminator().filter(|line| !line.starts_with_str(comment));
            edited = kept.flatten().copied().collect();
        }
        let edited = names::strip_space(&edited);
        if edited.lines().all(|line| line.is_empty() || line.starts_with(b"Signed-off-by: ")) {
            fail!(GitFailed, "A hook in {} left an empty commit message", self.git.layout.top.display());
        }
        Ok(edited)
    }

    /// A file of the git folder: relative where that folder is the top's `.git`.
    fn as_git_spells(&self, name: &str) -> PathBuf {
        let layout = self.git.layout;
        let is_plain = layout.git_dir == layout.top.join(".git");
        if is_plain { format!(".git/{name}").into() } else { layout.git_dir.join(name) }
    }
}
