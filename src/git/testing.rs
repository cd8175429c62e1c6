//! A real repository for the unit tests. It is set up and inspected with the git executable.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    rc::Rc,
};

use super::{Id, Repository};
use crate::{
    call::{Call, Environment},
    fs::platform,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    InProcess,
    ThroughGit,
}

/// One working tree of a repository that is deleted with the last such value.
#[derive(Clone)]
pub struct TestRepo {
    pub top: PathBuf,
    /// The user's own settings have no part in it.
    environment: Vec<(String, String)>,
    _home: Rc<tempfile::TempDir>,
}

impl TestRepo {
    /// Runs `test` once for each route, on a repository whose first commit on `main` has `files`.
    pub fn on_both_routes(files: &[(&str, &str)], test: impl Fn(Self)) {
        for route in [Route::InProcess, Route::ThroughGit] {
            println!("{route:?}");
            test(Self::new(route, files));
        }
    }

    pub fn new(route: Route, files: &[(&str, &str)]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let top = platform::canonicalize(home.path()).unwrap().join("root");
        fs::create_dir(&top).unwrap();
        let inherited = ["PATH", "SystemRoot"].map(|name| (name, std::env::var(name).unwrap_or_default()));
        let own = [
            ("HOME", home.path().display().to_string()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("AGENT_STATE_GIT", if route == Route::ThroughGit { "cli" } else { "" }.into()),
        ];
        let environment = inherited.into_iter().chain(own).map(|(name, value)| (name.to_owned(), value)).collect();
        let repo = Self { top, environment, _home: Rc::new(home) };
        repo.git("init --quiet --initial-branch=main");
        repo.git("config user.name Test");
        repo.git("config user.email test@example.com");
        repo.git("config core.eol lf");
        repo.commit(files);
        repo
    }

    /// Where a linked worktree of this name is or would be.
    pub fn beside(&self, name: &str) -> Self {
        Self { top: self.top.with_file_name(name), ..self.clone() }
    }

    /// A linked worktree on a new branch, which has the folder's name.
    pub fn add_worktree(&self, name: &str) -> Self {
        self.git(&format!("worktree add --quiet -b {name} ../{name}"));
        self.beside(name)
    }

    pub fn open(&self) -> Repository {
        let block: Vec<_> = self.environment.iter().map(|(name, value)| format!("{name}={value}")).collect();
        Repository::at(&self.top, &Call::new(Environment::parse(&block.join("\0")))).unwrap().unwrap()
    }

    /// What a command that must succeed prints, without the last newline. `words` are split at spaces.
    pub fn git(&self, words: &str) -> String {
        self.try_git(words).unwrap_or_else(|said| panic!("git {words}: {said}"))
    }

    pub fn try_git(&self, words: &str) -> Result<String, String> {
        let mut command = Command::new("git");
        command.env_clear().envs(self.environment.iter().cloned()).current_dir(&self.top).args(words.split(' '));
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.top.join(name)
    }

    pub fn write(&self, files: &[(&str, &str)]) {
        for (name, text) in files {
            fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
            fs::write(self.path(name), text).unwrap();
        }
    }

    /// `None` if there is no such file.
    pub fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path(name)).ok()
    }

    /// Writes `files`, and commits all that has changed.
    pub fn commit(&self, files: &[(&str, &str)]) -> Id {
        self.write(files);
        self.git("add --all");
        self.git("commit --quiet --allow-empty --message work");
        self.head()
    }

    pub fn head(&self) -> Id {
        self.git("rev-parse HEAD").parse().unwrap()
    }

    /// The lines of `git status --short`.
    pub fn status(&self) -> Vec<String> {
        self.git("status --short --untracked-files=all").lines().map(str::to_owned).collect()
    }
}
