//! The one place that builds a git command.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use bstr::ByteSlice;

use super::{Cli, GitFailure, process};
use crate::{
    call::{Environment, log},
    error::{IoContext, Result, error},
    fs::{RepoPath, platform},
    parallel::Budget,
};

/// These would point git at another repository, as they do when the caller itself runs inside a hook, or change how
/// it reads the paths that we give it.
const IGNORED_VARIABLES: [&str; 11] = [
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

const COLLISION_PATIENCE: Duration = Duration::from_secs(10);
/// How much of the end of a command's messages is kept. A hook may print without end.
const MOST_MESSAGE_BYTES: u64 = 1 << 20;
/// With this many file descriptors, it is not they that bound the calls that run at once.
const AMPLE_OPEN_FILES: u64 = 16_384;

/// Well below the length of a command line on Windows.
pub const PATHS_PER_COMMAND: usize = 100;

/// The pathspec that means this very path.
pub fn literal(path: &[u8]) -> Vec<u8> {
    if path.is_empty() { b".".to_vec() } else { [b":(literal)", path].concat() }
}

/// The `git` on the caller's `PATH`.
pub fn find_git(environment: &Environment) -> Option<PathBuf> {
    let search_path = environment.get("PATH").unwrap_or("/usr/bin:/bin");
    let name = format!("git{}", std::env::consts::EXE_SUFFIX);
    let mut candidates =
        std::env::split_paths(search_path).filter(|folder| folder.is_absolute()).map(|folder| folder.join(&name));
    candidates.find(|file| platform::is_program(file))
}

pub struct Git<'a> {
    cli: &'a Cli<'a>,
    verb: String,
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
    pub(super) fn git(&'a self, words: &str) -> Result<Git<'a>> {
        self.git_with("", words)
    }

    pub(super) fn without_hooks(&'a self, words: &str) -> Result<Git<'a>> {
        let config = self.config()?;
        // Git 2.54 can turn a declared hook off only by its name, and `-c` cannot spell every name.
        let declared = config.declared_hooks().flat_map(<[_; 2]>::from).filter(|it| !it.contains('='));
        let switches = declared.map(|name_or_event| format!("hook.{name_or_event}.enabled=false"));
        self.git_with_all(switches.chain(["core.hooksPath=/dev/null".to_owned()]), words)
    }

    /// With one more setting, as `key=value`.
    pub(super) fn git_with(&'a self, setting: &str, words: &str) -> Result<Git<'a>> {
        self.git_with_all(Some(setting).filter(|it| !it.is_empty()), words)
    }

    pub(super) fn git_with_all(
        &'a self,
        settings: impl IntoIterator<Item: AsRef<OsStr>>,
        words: &str,
    ) -> Result<Git<'a>> {
        let program = find_git(self.call.environment()).ok_or_else(|| {
            let (top, feature) = (self.layout.top.display(), self.needed_for);
            error!(GitRequired, "{top} needs the git executable for {feature}, and it is not on the PATH")
        })?;
        let mut command = Command::new(program);
        command.env_clear().envs(self.call.environment().iter().filter(|(name, _)| !IGNORED_VARIABLES.contains(name)));
        command.envs(self.call.locks_for_children());
        // Causes are recognised by their English text.
        command.env("LANGUAGE", "en");
        // Nobody is there to answer.
        command.env("GIT_TERMINAL_PROMPT", "0");
        // Other worktrees take these locks too, and git's own patience is a second at most.
        command.args(["-c", "core.packedRefsTimeout=10000", "-c", "reftable.lockTimeout=10000"]);
        // With a shorter time than this default, writing a draft deletes the shared part of the real index.
        command.args(["-c", "splitIndex.sharedIndexExpire=2.weeks.ago"]);
        if cfg!(windows) {
            command.args(["-c", "core.longpaths=true"]);
        }
        // Git dies if the system refuses it a thread.
        if Budget::of_this_process().is_tight() {
            command.args(["-c", "core.preloadIndex=false", "-c", "index.threads=1", "-c", "pack.threads=1"]);
        }
        for setting in settings {
            command.arg("-c").arg(setting);
        }
        // Git may be set to refuse a folder without a working tree that it finds by itself (safe.bareRepository).
        if self.layout.top == self.layout.git_dir && self.layout.git_dir != self.layout.common_dir {
            command.env("GIT_DIR", &self.layout.git_dir);
        }
        let words: Vec<_> = words.split(' ').collect();
        let verb = words.iter().position(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or_default();
        command.args(&words[..verb]).arg("-C").arg(&self.layout.top).args(&words[verb..]);
        Ok(Git { cli: self, verb: words[verb].to_owned(), command, input: Vec::new() })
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

    /// Ends the arguments. There are at most [`PATHS_PER_COMMAND`].
    pub fn pathspecs<'p>(self, paths: impl Iterator<Item = &'p RepoPath>) -> Self {
        self.arg("--").args(paths.map(|path| platform::argument(&literal(path))))
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn on_index(self, index: &Path) -> Self {
        self.env("GIT_INDEX_FILE", index)
    }

    /// For a scratch tree, and for a submodule's repository, whose settings may name a working tree that is gone.
    pub fn wherever_its_files_are(self) -> Self {
        let layout = self.cli.layout;
        self.env("GIT_DIR", &layout.git_dir).env("GIT_WORK_TREE", &layout.top)
    }

    pub fn input(mut self, bytes: &[u8]) -> Self {
        self.input.extend(bytes);
        self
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
        self.until_no_collision(statuses, &[], |git| git.capture().cannot("run git in", &git.cli.layout.top))
    }

    /// Runs a command that changes the repository. `hooks` are those that can make it fail.
    pub fn run(mut self, hooks: &[&str]) -> Result<()> {
        self.until_no_collision(&[0], hooks, Self::supervise).map(drop)
    }

    /// Runs a command that does nothing but start a hook. So all that it prints is the hook's, and tells no cause.
    pub fn hook(mut self, name: &str) -> Result<()> {
        let Output { status, stderr, .. } = self.logged(Self::supervise)?;
        if status == Some(0) {
            return Ok(());
        }
        self.cli.call.check()?;
        // Git's own commands end with 1, whichever status a hook refuses with.
        let status = if name == "post-checkout" { status } else { Some(1) };
        let failure = GitFailure { status, stderr: stderr.to_str_lossy().into(), has_hooks: true };
        Err(error!(GitFailed, "The {name} hook failed in {}", self.cli.layout.top.display()).caused_by(failure))
    }

    fn logged(&mut self, attempt: impl Fn(&mut Self) -> Result<Output>) -> Result<Output> {
        let (call, started) = (self.cli.call, Instant::now());
        call.check()?;
        log!(call, "running git {}", self.shown());
        let output = attempt(self).or_else(|cause| call.check().and(Err(cause)))?;
        let (status, took) = (output.status.unwrap_or(-1), started.elapsed().as_millis());
        log!(call, "git {} ended with status {status} after {took} ms", self.verb);
        Ok(output)
    }

    fn until_no_collision(
        &mut self,
        statuses: &[i32],
        hooks: &[&str],
        attempt: impl Fn(&mut Self) -> Result<Output>,
    ) -> Result<Output> {
        let (Cli { call, layout, .. }, deadline) = (self.cli, Instant::now() + COLLISION_PATIENCE);
        loop {
            let output = self.logged(&attempt)?;
            if output.status.is_some_and(|status| statuses.contains(&status)) {
                return Ok(output);
            }
            call.check()?;
            let has_hooks =
                !hooks.is_empty() && self.cli.hooks().map_or(true, |all| hooks.iter().any(|name| all.would_run(name)));
            let failure = GitFailure { status: output.status, stderr: output.stderr.to_str_lossy().into(), has_hooks };
            if !failure.is_collision() || Instant::now() > deadline {
                return Err(failure.into_error(&self.verb, &layout.top));
            }
            call.pause("another git command, to retry", Duration::from_millis(fastrand::u64(5..50)))?;
        }
    }

    /// From the folder on. Messages and contents never travel as arguments, but for the subject in a reflog's reason.
    fn shown(&self) -> String {
        let arguments = self.command.get_args().skip_while(|argument| *argument != "-C");
        let mut words: Vec<_> = arguments.map(OsStr::to_string_lossy).collect();
        if let Some(option) = words.iter().position(|word| word == "-m").filter(|_| self.verb == "update-ref") {
            words[option + 1] = "<reason>".into();
        }
        words.join(" ")
    }

    fn capture(&mut self) -> io::Result<Output> {
        if !platform::HAS_PRIVATE_PIPES {
            return self.capture_in_files();
        }
        let Self { cli, command, input, .. } = self;
        let output = thread::scope(|scope| {
            command.stdin(feed(scope, input)?).stdout(Stdio::piped()).stderr(Stdio::piped());
            let output = process::run(cli, command, Child::wait_with_output);
            // This closes our copy of the pipe, which frees a writer that git did not read to the end.
            command.stdin(Stdio::null());
            output
        })?;
        Ok(Output { status: output.status.code(), stdout: output.stdout, stderr: output.stderr })
    }

    /// A pipe ends only once every program that has inherited it does. A file can be read as soon as git has ended.
    fn capture_in_files(&mut self) -> io::Result<Output> {
        let stdin = if self.input.is_empty() { Stdio::null() } else { file_with(&self.input)?.into() };
        let (stdout, stderr) = (platform::memory_file()?, platform::memory_file()?);
        let command = self.command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let status = process::run(self.cli, command, |mut child| child.wait())?.code();
        Ok(Output { status, stdout: last_bytes(stdout, u64::MAX)?, stderr: last_bytes(stderr, MOST_MESSAGE_BYTES)? })
    }

    /// The command gets our lock as its input and a file as its output. So it can finish, still excluding others, if
    /// this process is killed; and a hook's background job does not hold the call up.
    fn supervise(&mut self) -> Result<Output> {
        let Cli { call, held, layout, .. } = self.cli;
        let stdin = held.map(|mutex| mutex.share()).transpose()?.map_or_else(Stdio::null, Stdio::from);
        let attempt = || {
            let messages = platform::memory_file()?;
            let command = self.command.stdin(stdin).stdout(messages.try_clone()?).stderr(messages.try_clone()?);
            let is_slot_needed = platform::open_file_limit() < AMPLE_OPEN_FILES;
            let wait = |mut child: Child| if is_slot_needed { child.wait() } else { call.wait_on(|| child.wait()) };
            let status = process::run(self.cli, command, wait)?;
            Ok(Output { status: status.code(), stdout: Vec::new(), stderr: last_bytes(messages, MOST_MESSAGE_BYTES)? })
        };
        attempt().cannot("run git in", &layout.top)
    }
}

/// A command's input. A thread writes it while the caller reads the output. Without a thread, it comes from a file.
fn feed<'scope>(scope: &'scope thread::Scope<'scope, '_>, input: &'scope [u8]) -> io::Result<Stdio> {
    if input.is_empty() {
        return Ok(Stdio::null());
    }
    let (reader, mut writer) = io::pipe()?;
    // If git stops reading, its exit status says why.
    if thread::Builder::new().spawn_scoped(scope, move || drop(writer.write_all(input))).is_ok() {
        return Ok(reader.into());
    }
    file_with(input).map(Stdio::from)
}

fn file_with(input: &[u8]) -> io::Result<File> {
    let mut file = platform::memory_file()?;
    file.write_all(input)?;
    file.rewind().map(|()| file)
}

fn last_bytes(mut file: File, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
    file.take(most).read_to_end(&mut bytes).map(|_| bytes)
}
