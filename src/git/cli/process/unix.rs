//! A command's processes on Linux and macOS.
//!
//! The command stays in our process group. In a group of its own it would be easy to kill, but a signer could not ask
//! for a passphrase on the terminal, and Ctrl-C would not reach it. So its processes are found by their parents, and
//! those that have lost theirs by a variable that they inherit.

use std::{
    collections::HashSet,
    ffi::OsString,
    io,
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind};

use super::{Ending, GRACE_FOR_GIT, POLL};

const MARK: &str = "AGENT_STATE_COMMAND";
/// How long a hook has to end by itself, once it has been asked to.
const GRACE: Duration = Duration::from_millis(40);

/// A command needs nothing more here.
pub fn prepare(command: &mut Command) -> &mut Command {
    command
}

/// A git command, and all that it starts.
pub struct Family {
    git: Pid,
    mark: OsString,
}

impl Family {
    pub fn start(
        command: &mut Command,
        spawn: impl FnOnce(&mut Command) -> io::Result<Child>,
    ) -> io::Result<(Child, Self)> {
        let mark = format!("{:032x}", fastrand::u128(..));
        let child = spawn(command.env(MARK, &mark))?;
        let family = Self { git: Pid::from_u32(child.id()), mark: format!("{MARK}={mark}").into() };
        Ok((child, family))
    }

    pub fn end(&self) -> Ending {
        let Ok(mut system) = System::new() else { return Ending::Orderly };
        let (mut asked, started) = (HashSet::new(), Instant::now());
        let facts = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        let own_id = Pid::from_u32(std::process::id());
        // An id is given out again once its process has ended.
        let identity = |process: &Process| (process.pid(), process.start_time());
        loop {
            system.refresh_processes_specifics(ProcessesToUpdate::All, true, facts);
            let session = system.process(own_id).and_then(Process::session_id);
            // A daemon, such as gpg-agent, has a session of its own, and serves other programs too.
            let is_marked =
                |process: &Process| process.environ().contains(&self.mark) && process.session_id() == session;
            let is_git = |process: &Process| process.pid() == self.git && process.parent() == Some(own_id);
            let is_known =
                |it: &Process| asked.contains(&identity(it)) || is_marked(it) || asked.is_empty() && is_git(it);
            let is_ours = |process: &&Process| {
                let line = std::iter::successors(Some(*process), |process| system.process(process.parent()?));
                process.status() != ProcessStatus::Zombie && line.take(system.processes().len()).any(is_known)
            };
            let mut living: Vec<_> = system.processes().values().filter(is_ours).collect();
            if living.is_empty() {
                return Ending::Orderly;
            }
            // Git first, or it would take its hook's end for a result, and go on.
            living.sort_by_key(|process| !is_git(process));
            let waited = started.elapsed();
            for process in living {
                if waited > GRACE_FOR_GIT {
                    process.kill();
                } else if asked.insert(identity(process)) {
                    process.kill_with(Signal::Term);
                } else if waited > GRACE && process.name() != "git" {
                    process.kill();
                }
            }
            if waited > GRACE_FOR_GIT {
                return Ending::Killed;
            }
            thread::sleep(POLL);
        }
    }
}
