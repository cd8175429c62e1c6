//! Waiting for a git command, and ending it, with all that it started, if the caller aborts.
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

use futures_executor::block_on;
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind};

use crate::call::{Call, CancellationToken, log};

const MARK: &str = "AGENT_STATE_COMMAND";
/// How long a hook has to end by itself, once it has been asked to.
const GRACE: Duration = Duration::from_millis(40);
/// Git takes its locks and its half-made worktree with it when it is asked to end, and must not be cut short.
const GRACE_FOR_GIT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(5);
/// How long a command waits for room, if the system has as many threads and processes as it allows.
const PATIENCE_FOR_ROOM: Duration = Duration::from_secs(10);

/// Starts `command`, and gives what `wait` makes of it.
pub fn run<T>(call: &Call, command: &mut Command, wait: impl FnOnce(Child) -> io::Result<T>) -> io::Result<T> {
    if !call.can_be_aborted() {
        return wait(spawn(call, command)?);
    }
    let mark = format!("{:032x}", fastrand::u128(..));
    let child = spawn(call, command.env(MARK, &mark))?;
    let (git, ended) = (Pid::from_u32(child.id()), CancellationToken::new());
    thread::scope(|scope| {
        let watch = || {
            if block_on(call.unless_aborted(ended.cancelled())).is_err() {
                log!(call, "ending git, and what it has started");
                end_all(git, &format!("{MARK}={mark}").into());
            }
        };
        // Without a thread, the abort waits for the command.
        let _ = thread::Builder::new().spawn_scoped(scope, watch);
        let _ended = ended.drop_guard_ref();
        wait(child)
    })
}

/// Other calls' commands end, and idle threads do too, so a refusal is seldom the last word.
fn spawn(call: &Call, command: &mut Command) -> io::Result<Child> {
    let deadline = Instant::now() + PATIENCE_FOR_ROOM;
    loop {
        match command.spawn() {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock && Instant::now() < deadline => {
                if call.pause("room for another process", POLL).is_err() {
                    return Err(cause);
                }
            }
            spawned => return spawned,
        }
    }
}

fn end_all(git: Pid, mark: &OsString) {
    let Ok(mut system) = System::new() else { return };
    let (mut asked, started) = (HashSet::new(), Instant::now());
    let facts = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    let session = |system: &System| system.process(Pid::from_u32(std::process::id())).and_then(Process::session_id);
    while started.elapsed() < GRACE_FOR_GIT {
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, facts);
        // A daemon, such as gpg-agent, has a session of its own, and serves other programs too.
        let is_marked =
            |process: &Process| process.environ().contains(mark) && process.session_id() == session(&system);
        let is_known = |process: &Process| process.pid() == git || asked.contains(&process.pid()) || is_marked(process);
        let is_ours = |process: &&Process| {
            let line = std::iter::successors(Some(*process), |process| system.process(process.parent()?));
            process.status() != ProcessStatus::Zombie && line.take(system.processes().len()).any(is_known)
        };
        let mut living: Vec<_> = system.processes().values().filter(is_ours).collect();
        if living.is_empty() {
            return;
        }
        // Git first, or it would take its hook's end for a result, and go on.
        living.sort_by_key(|process| process.pid() != git);
        for process in living {
            let is_new = asked.insert(process.pid());
            let is_overdue = started.elapsed() > GRACE && process.name() != "git";
            // Windows has no polite way to ask.
            if is_new && process.kill_with(Signal::Term).is_none() || !is_new && is_overdue {
                process.kill();
            }
        }
        thread::sleep(POLL);
    }
    system.process(git).map(Process::kill);
}
