//! The route through the `git` executable, which honours everything that git does.

pub mod checkout;
mod command;
mod commit;
pub mod convert;
mod diagnosis;
pub mod diff;
mod history;
mod hooks;
mod installation;
mod merge;
pub mod objects;
mod output;
mod process;
pub mod refs;
mod status;
mod submodule;

use std::{
    cell::OnceCell,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use bstr::ByteSlice;

use super::{BranchName, Registration, checkout::registry, config::Config, layout::Layout, lock::IndexLock, model::*};
use crate::{
    call::Call,
    error::{Code, Error, IoContext, Result},
    fs::{mutex::FileMutex, remove},
};
pub use command::find_git;
pub use diagnosis::GitFailure;
pub use hooks::Hooks;

const REF_HOOK: &str = "reference-transaction";
/// Git's exit status for an option that it does not know.
const USAGE: i32 = 129;

/// Each verb is a method, in the file of its subject.
#[derive(Clone, Copy)]
pub struct Cli<'a> {
    pub layout: &'a Layout,
    pub call: &'a Call,
    /// The feature that kept this verb from running in process.
    pub needed_for: &'a str,
    pub held: Option<&'a FileMutex>,
    /// Read once, when it is first needed.
    pub config: &'a OnceCell<Arc<Config>>,
}

/// An index file that lasts for one question.
struct ScratchIndex {
    folder: tempfile::TempDir,
}

impl ScratchIndex {
    fn new() -> Result<Self> {
        let folder = tempfile::tempdir().cannot("create a folder in", &std::env::temp_dir())?;
        Ok(Self { folder })
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("index")
    }
}

impl Cli<'_> {
    /// Git gives up at once on a busy index. This waits a moment, and then reports the lock as the other route does.
    fn await_index(&self) -> Result<()> {
        IndexLock::acquire(self.call, self.layout).map(drop)
    }

    /// An abort that comes once git has moved HEAD ends only the hook that follows, and the call goes on.
    fn unless_head_moved(&self, from: &Head, failure: Error) -> Result<()> {
        if failure.code == Code::Aborted {
            self.call.pass_point_of_no_return();
            if self.head()?.commit != from.commit {
                return Ok(());
            }
        }
        Err(failure)
    }

    pub fn config(&self) -> Result<Arc<Config>> {
        if let Some(config) = self.config.get() {
            return Ok(config.clone());
        }
        let listed = self.git("config --list -z")?.read()?;
        let settings = output::records(&listed).map(|record| record.split_once_str("\n").unwrap_or((record, b"true")));
        let config =
            Config(settings.map(|(key, value)| (key.to_str_lossy().into(), value.to_str_lossy().into())).collect());
        Ok(self.config.get_or_init(|| config.into()).clone())
    }

    pub fn collect_garbage(&self) -> Result<()> {
        self.git("gc --auto --quiet")?.read().map(drop)
    }

    pub fn has_hook(&self, name: &str) -> Result<bool> {
        Ok(self.hooks()?.would_run(name))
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
        self.git("update-ref -d")?.arg(name).run(&[REF_HOOK])
    }

    pub fn check_out(
        &self,
        worktree @ &NewWorktree { folder, branch, tip, head_start }: &NewWorktree<'_>,
    ) -> Result<()> {
        if let Some((head_start, tip)) = head_start.zip(tip) {
            return self.call.step("checkout", || self.check_out_with(head_start, worktree, tip));
        }
        let command = match tip {
            Some(_) => self.git("worktree add --quiet --")?.arg(folder).arg(&**branch),
            None => self.git("worktree add --quiet --orphan -b")?.arg(&**branch).arg("--").arg(folder),
        };
        self.call.step("checkout", || command.run(&[REF_HOOK])).map_err(|mut failure| {
            // Git clears up after its own failures. It passes post-checkout's on, exit status and all.
            if failure.code != Code::Aborted && folder.join(".git").exists() {
                failure.code = Code::GitFailed;
            }
            failure
        })
    }

    /// Git adds only an empty folder, so the worktree is made elsewhere and then pointed at this one.
    pub fn register(&self, folder: &Path, branch: &BranchName) -> Result<Registration> {
        let scratch = self.layout.private_file(folder, "stand-in.trash");
        let stand_in = scratch.join(folder.file_name().unwrap_or_default());
        remove::tree(&scratch)?;
        self.git("worktree add --quiet --force --no-checkout --")?.arg(&stand_in).arg(&**branch).run(&[REF_HOOK])?;
        let git_dir = Registration::named_by(&stand_in)?.ok_or_else(|| output::unexpected(b""))?;
        let registration = Registration { git_dir, folder: folder.to_owned() };
        registration.link()?;
        remove::tree(&scratch).map(|()| registration)
    }

    pub fn link_submodule(&self, git_dir: &Path, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder).cannot("create", folder)?;
        self.git("config --file")?.arg(git_dir.join("config")).arg("core.worktree").arg(folder).read()?;
        registry::write_git_file(folder, git_dir)
    }
}
