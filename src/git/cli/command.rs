//! The one place that starts a process.

use std::{
    ffi::OsStr,
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use bstr::ByteSlice;

use super::Cli;
use crate::{
    call::Environment,
    error::{Code, Error, IoContext, Result},
    fs::platform,
    git::failure,
};

/// These would point git at another repository, as they do when the caller itself runs inside a hook, or change how
/// it reads the paths that we give it.
pub const IGNORED_VARIABLES: [&str; 11] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_CONFIG",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
];

/// What git says when it meets a neighbour half-way: a worktree being added or removed, or reftable's single lock.
const COLLISIONS: [&str; 4] = ["/commondir", "cannot lock references", "data is locked", "tables.list"];
const COLLISION_PATIENCE: Duration = Duration::from_secs(10);

/// The `git` on the caller's `PATH`.
pub fn find_git(environment: &Environment) -> Option<PathBuf> {
    let search_path = environment.get("PATH").or_else(|| environment.get("Path")).unwrap_or("/usr/bin:/bin");
    let name = format!("git{}", std::env::consts::EXE_SUFFIX);
    let mut candidates =
        std::env::split_paths(search_path).filter(|folder| folder.is_absolute()).map(|folder| folder.join(&name));
    candidates.find(|file| platform::is_program(file))
}

pub struct Git<'a> {
    cli: &'a Cli<'a>,
    verb: &'static str,
    command: Command,
    input: Vec<u8>,
}

pub struct Output {
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl<'a> Cli<'a> {
    /// `words` is the command and its fixed options, split at spaces.
    pub(super) fn git(&'a self, words: &'static str) -> Result<Git<'a>> {
        let program = find_git(self.call.environment()).ok_or_else(|| {
            let (top, feature) = (self.layout.top.display(), self.needed_for);
            Error::new(
                Code::GitRequired,
                format!("{top} needs the git executable for {feature}, and it is not on the PATH"),
            )
        })?;
        let mut command = Command::new(program);
        command.env_clear().envs(self.call.environment().iter().filter(|(name, _)| !IGNORED_VARIABLES.contains(name)));
        // Causes are recognised by their English text.
        command.env("LANGUAGE", "en");
        // Nobody is there to answer.
        command.env("GIT_TERMINAL_PROMPT", "0");
        // Other worktrees take these locks too, and git's own patience is a second at most.
        command.args(["-c", "core.packedRefsTimeout=10000", "-c", "reftable.lockTimeout=10000"]);
        command.arg("-C").arg(&self.layout.top).args(words.split(' '));
        let verb = words.split(' ').find(|word| !word.starts_with('-') && !word.contains('='));
        Ok(Git { cli: self, verb: verb.unwrap_or(words), command, input: Vec::new() })
    }
}

impl Git<'_> {
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn on_index(self, index: &Path) -> Self {
        self.env("GIT_INDEX_FILE", index)
    }

    /// Feeds each record to the command, ended by NUL.
    pub fn records(mut self, records: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        for record in records {
            self.input.extend(record.as_ref());
            self.input.push(0);
        }
        self
    }

    /// The output of a command that must succeed.
    pub fn read(self) -> Result<Vec<u8>> {
        Ok(self.answer(&[0])?.stdout)
    }

    /// Runs a command that moves no ref and runs no hook, and for which each of `statuses` is an answer.
    pub fn answer(mut self, statuses: &[i32]) -> Result<Output> {
        // A read must not take the index's lock from under the agent's own git command.
        self.command.env("GIT_OPTIONAL_LOCKS", "0");
        self.until_no_collision(statuses, |git| git.capture().cannot("run git in", &git.cli.layout.top))
    }

    /// Runs a command that changes the repository.
    pub fn run(mut self) -> Result<()> {
        self.until_no_collision(&[0], Self::supervise).map(drop)
    }

    fn until_no_collision(
        &mut self,
        statuses: &[i32],
        attempt: impl Fn(&mut Self) -> Result<Output>,
    ) -> Result<Output> {
        let deadline = Instant::now() + COLLISION_PATIENCE;
        loop {
            let output = attempt(self)?;
            if output.status.is_some_and(|status| statuses.contains(&status)) {
                return Ok(output);
            }
            let said = output.stderr.trim().to_str_lossy();
            let is_gits_own = |line: &&str| line.starts_with("fatal: ") || line.starts_with("error: ");
            let collided =
                said.lines().filter(is_gits_own).any(|line| COLLISIONS.iter().any(|sign| line.contains(sign)));
            if !collided || Instant::now() > deadline {
                let cause = if said.is_empty() { "it gave no reason; a hook may have refused" } else { &said };
                return Err(failure::from_text(format!(
                    "git {} failed in {}: {cause}",
                    self.verb,
                    self.cli.layout.top.display()
                )));
            }
            thread::sleep(Duration::from_millis(fastrand::u64(5..50)));
        }
    }

    fn capture(&mut self) -> io::Result<Output> {
        let mut child = self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let stdin = child.stdin.take().filter(|_| !self.input.is_empty());
        let output = thread::scope(|scope| {
            if let Some(mut stdin) = stdin {
                // If git stops reading, its exit status says why.
                thread::Builder::new().spawn_scoped(scope, {
                    let input = &self.input;
                    move || drop(stdin.write_all(input))
                })?;
            }
            child.wait_with_output()
        })?;
        Ok(Output { status: output.status.code(), stdout: output.stdout, stderr: output.stderr })
    }

    /// The command gets our lock as its input and a file as its output. So it can finish, still excluding others, if
    /// this process is killed; and a hook's background job does not hold the call up.
    fn supervise(&mut self) -> Result<Output> {
        let stdin = self.cli.held.map(|mutex| mutex.share()).transpose()?.map_or_else(Stdio::null, Stdio::from);
        let attempt = || {
            let mut log = platform::memory_file()?;
            let status = self.command.stdin(stdin).stdout(log.try_clone()?).stderr(log.try_clone()?).status()?;
            let mut stderr = Vec::new();
            log.rewind().and_then(|()| log.read_to_end(&mut stderr))?;
            Ok(Output { status: status.code(), stdout: Vec::new(), stderr })
        };
        attempt().cannot("run git in", &self.cli.layout.top)
    }
}
