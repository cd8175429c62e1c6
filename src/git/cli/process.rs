//! Waiting for a git command, and ending it, with all that it started, if the caller aborts.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::{
    io,
    process::{Child, Command},
    thread,
    time::{Duration, Instant, SystemTime},
};

use futures_executor::block_on;

use super::Cli;
use crate::{
    call::{Call, CancellationToken, log},
    git::lock::killed,
};
#[cfg(unix)]
use unix::{Family, prepare};
#[cfg(windows)]
use windows::{Family, prepare};

const POLL: Duration = Duration::from_millis(5);
/// The longest wait for git to end. It takes its locks and its half-made worktree with it, and must not be cut short.
const GRACE_FOR_GIT: Duration = Duration::from_secs(30);
/// How long a command waits for room, if the system has as many threads and processes as it allows.
const PATIENCE_FOR_ROOM: Duration = Duration::from_secs(10);

#[derive(PartialEq, Eq)]
enum Ending {
    /// Git was asked to end, and has cleared up after itself.
    #[cfg(unix)]
    Orderly,
    Killed,
}

/// Starts `command`, and gives what `wait` makes of it.
pub fn run<T>(cli: &Cli<'_>, command: &mut Command, wait: impl FnOnce(Child) -> io::Result<T>) -> io::Result<T> {
    let Cli { call, layout, .. } = *cli;
    if !call.can_be_aborted() {
        return wait(spawn(call, prepare(command))?);
    }
    let started = SystemTime::now();
    let (child, family) = Family::start(command, |command| spawn(call, command))?;
    let ended = CancellationToken::new();
    thread::scope(|scope| {
        let watch = || {
            if block_on(call.unless_aborted(ended.cancelled())).is_err() {
                log!(call, "ending git, and what it has started");
                if family.end() == Ending::Killed {
                    killed::clear_locks(&call.shielded(), layout, started);
                }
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
