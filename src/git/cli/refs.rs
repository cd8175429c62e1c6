//! Writing refs with git.

use std::fs;

use super::{Cli, REF_HOOK};
use crate::{
    error::{IoContext, Result, fail},
    git::{
        BranchName,
        model::*,
        refs::{RefFormat, reflog::CREATED},
    },
};

/// A reason holds a commit's subject, which may be longer than a command line. A reftable keeps no more than this.
const MOST_REASON_BYTES: usize = 2048;

impl Cli<'_> {
    /// Puts HEAD on `branch` in a new git folder of a linked working tree, which has only its `commondir` so far.
    pub fn start_head(&self, branch: &BranchName) -> Result<()> {
        let git_dir = &self.layout.git_dir;
        let write = |name: &str, text: &str| fs::write(git_dir.join(name), text).cannot("write", &git_dir.join(name));
        if RefFormat::of(self.layout)? == RefFormat::Files {
            return write("HEAD", &format!("ref: {}\n", branch.full_name()));
        }
        for folder in ["reftable", "refs"].map(|name| git_dir.join(name)) {
            fs::create_dir(&folder).cannot("create", &folder)?;
        }
        // These two keep out the programs that know only loose refs.
        write("HEAD", "ref: refs/heads/.invalid\n")?;
        write("refs/heads", "this repository uses the reftable format\n")?;
        let command = self.without_hooks("symbolic-ref -m")?.args([CREATED, "HEAD", &branch.full_name()]);
        command.wherever_its_files_are().run(&[])
    }

    pub fn create_branch(&self, branch: &BranchName, tip: Id, start: &str) -> Result<()> {
        let reason = format!("branch: Created from {start}");
        self.git("update-ref -m")?.args([&reason, &branch.full_name(), &tip.to_string(), ""]).run(&[REF_HOOK])
    }

    pub fn delete_branch(&self, branch: &BranchName) -> Result<()> {
        self.git("branch --quiet -D --")?.arg(&**branch).run(&[REF_HOOK])
    }

    pub fn set_ref(&self, name: &str, commit: Id) -> Result<()> {
        self.git("update-ref")?.args([name, &commit.to_string()]).run(&[REF_HOOK])
    }

    pub fn delete_ref(&self, name: &str) -> Result<()> {
        self.git("update-ref -d --no-deref")?.arg(name).run(&[REF_HOOK])
    }

    fn swap_ref(&self, name: &str, from: Option<Id>, to: Id, reason: &str) -> Result<()> {
        let from = from.map(|from| from.to_string()).unwrap_or_default();
        let reason = &reason[..reason.floor_char_boundary(MOST_REASON_BYTES)];
        self.git("update-ref -m")?.args([reason, name, &to.to_string(), &from]).run(&[REF_HOOK])
    }

    pub fn move_branch(&self, branch: &BranchName, from: Option<Id>, to: Id, reason: &str) -> Result<()> {
        self.swap_ref(&branch.full_name(), from, to, reason)
    }

    pub fn move_head(&self, from: &Head, to: Id, reason: &str) -> Result<()> {
        if self.head_branch()? != from.branch {
            fail!(FileChanged, "cannot lock ref 'HEAD': another program moved it in {}", self.layout.top.display());
        }
        self.swap_ref("HEAD", from.commit, to, reason).or_else(|failure| self.unless_head_moved(from, failure))
    }

    pub fn set_pseudo_ref(&self, name: &str, id: Id) -> Result<()> {
        self.set_ref(name, id)
    }

    pub fn reset_head(&self, branch: &BranchName, to: Option<Id>, reason: &str) -> Result<()> {
        let name = branch.full_name();
        if self.head_branch()?.as_ref() != Some(branch) {
            self.without_hooks("symbolic-ref HEAD")?.arg(&name).run(&[])?;
        }
        match to {
            _ if self.branch_tip(branch)? == to => Ok(()),
            Some(commit) => self.without_hooks("update-ref -m")?.args([reason, &name, &commit.to_string()]).run(&[]),
            None => self.write_ref_without_hooks(&name, None),
        }
    }

    /// `None` deletes the ref.
    pub fn write_ref_without_hooks(&self, name: &str, id: Option<Id>) -> Result<()> {
        let command = self.without_hooks(if id.is_some() { "update-ref" } else { "update-ref -d" })?;
        command.arg(name).args(id.map(|id| id.to_string())).run(&[])
    }
}
