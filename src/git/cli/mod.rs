//! The route through the `git` executable, which honours everything that git does.

mod checkout;
mod command;
mod commit;
mod config;
mod convert;
mod diagnosis;
mod diff;
mod history;
mod hooks;
mod index;
mod installation;
mod known;
mod merge;
mod objects;
mod output;
mod process;
mod refs;
mod scratch;
mod stand_in;
mod status;
mod submodule;

use std::{cell::OnceCell, sync::Arc};

use super::{config::Config, layout::Layout, lock::IndexLock, model::*};
use crate::{
    call::Call,
    error::{Code, Error, Result},
    fs::mutex::FileMutex,
};
pub use command::find_git;
pub use diagnosis::GitFailure;
pub use hooks::Hooks;
pub use scratch::SCRATCH_EXTENSION;
pub use stand_in::{StandIn, Upcoming};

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

    pub fn require_executable(&self) -> Result<()> {
        self.git("version").map(drop)
    }

    /// Starts the housekeeping that this git's own `git commit` would.
    pub fn maintain(&self, detaches: bool) -> Result<()> {
        let words = match () {
            () if !self.is_at_least([2, 29])? => "gc --auto --quiet",
            () if !self.is_at_least([2, 47])? => "maintenance run --auto --quiet",
            () if detaches => "maintenance run --auto --quiet --detach",
            () => "maintenance run --auto --quiet --no-detach",
        };
        self.git(words)?.read().map(drop)
    }

    pub fn has_hook(&self, name: &str) -> Result<bool> {
        Ok(self.hooks()?.would_run(name))
    }
}
