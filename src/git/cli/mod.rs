//! The route through the `git` executable, which honours everything that git does.

mod command;
mod commit;
mod merge;
mod output;
mod status;

use std::{fs, path::PathBuf, sync::Arc};

use bstr::ByteSlice;
pub use command::{IGNORED_VARIABLES, find_git};

use super::{config::Config, layout::Layout, lock::GitLock, model::*, verbs::Verbs};
use crate::{
    call::Call,
    error::{Code, Error, IoContext, Result, fail},
    fs::{confined, mutex::FileMutex, platform},
};

pub struct Cli<'a> {
    pub layout: &'a Layout,
    pub call: &'a Call,
    /// The feature that kept this verb from running in process.
    pub needed_for: &'a str,
    pub held: Option<&'a FileMutex>,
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
    fn tree_or_empty(&self, tree: Option<Id>) -> Result<Id> {
        tree.map_or_else(|| output::id(&self.git("hash-object -t tree --stdin")?.read()?), Ok)
    }

    /// Git gives up at once on a busy index. This waits a moment, and then reports the lock as the other route does.
    fn await_index(&self) -> Result<()> {
        GitLock::acquire(self.layout, &self.layout.index()).map(drop)
    }
}

impl Verbs for Cli<'_> {
    fn config(&self) -> Result<Arc<Config>> {
        let listed = self.git("config --list -z")?.read()?;
        let settings = output::records(&listed).map(|record| record.split_once_str("\n").unwrap_or((record, b"true")));
        Ok(Arc::new(Config(
            settings.map(|(key, value)| (key.to_str_lossy().into(), value.to_str_lossy().into())).collect(),
        )))
    }

    fn has_hook(&self, name: &str) -> Result<bool> {
        let file = self.git("rev-parse --git-path")?.arg(format!("hooks/{name}")).read()?;
        Ok(platform::is_program(&confined::join(&self.layout.top, file.trim_ascii_end())))
    }

    fn head(&self) -> Result<Head> {
        let name = output::text(&self.git("symbolic-ref --quiet HEAD")?.answer(&[0, 1])?.stdout);
        Ok(Head { branch: name.strip_prefix("refs/heads/").map(str::to_owned), commit: self.resolve("HEAD")? })
    }

    fn branch_tip(&self, branch: &str) -> Result<Option<Id>> {
        if !super::names::is_branch_name(branch) {
            return Ok(None);
        }
        let name = format!("refs/heads/{branch}");
        let (tip, file) = (self.resolve(&name)?, self.layout.common_dir.join(&name));
        // Git takes a damaged ref for none. The second look is for one that has only just been made.
        if tip.is_none() && file.is_file() && self.resolve(&name)?.is_none() && file.is_file() {
            fail!(GitFailed, "{} is damaged. The reflog of {branch} has its last commit", file.display());
        }
        Ok(tip)
    }

    fn resolve(&self, revision: &str) -> Result<Option<Id>> {
        if revision.starts_with('-') || revision.contains('\0') {
            return Ok(None);
        }
        let found = self.git("rev-parse --quiet --verify")?.arg(format!("{revision}^{{commit}}")).answer(&[0, 1])?;
        (found.status == Some(0)).then(|| output::id(&found.stdout)).transpose()
    }

    fn create_branch(&self, branch: &str, tip: Id) -> Result<()> {
        let (name, reason) = (format!("refs/heads/{branch}"), "branch: Created from HEAD");
        self.git("update-ref -m")?.args([reason, &name, &tip.to_string(), ""]).run().map_err(|refused| {
            let is_taken =
                ["exists; cannot create", "already exists"].iter().any(|sign| refused.to_string().contains(sign));
            if is_taken { Error::new(Code::BranchExists, refused.to_string()) } else { refused }
        })
    }

    fn delete_branch(&self, branch: &str) -> Result<()> {
        self.git("branch --quiet -D --")?.arg(branch).run()
    }

    fn abbreviate(&self, id: Id) -> Result<String> {
        Ok(output::text(&self.git("rev-parse --short")?.arg(id.to_string()).read()?))
    }

    fn merge_bases(&self, one: Id, other: Id) -> Result<Vec<Id>> {
        let found = self.git("merge-base --all")?.args([one.to_string(), other.to_string()]).answer(&[0, 1])?;
        found.stdout.lines().map(output::id).collect()
    }

    fn count_commits(&self, tip: Id, beyond: Option<Id>) -> Result<usize> {
        let range = [tip.to_string()].into_iter().chain(beyond.map(|id| format!("^{id}")));
        let count = self.git("rev-list --count")?.args(range).arg("--").read()?;
        output::text(&count).parse().map_err(|_| output::unexpected(&count))
    }

    fn has_unpushed_commits(&self) -> Result<bool> {
        let Layout { top, git_dir, common_dir } = self.layout;
        // A commit that was fetched by its id is on no remote branch. Each line of these files starts with one.
        let fetched =
            [common_dir.join("shallow"), git_dir.join("FETCH_HEAD")].map(|file| fs::read(file).unwrap_or_default());
        let fetched =
            fetched.iter().flat_map(|text| text.lines()).filter_map(|line| output::id(line.fields().next()?).ok());
        let command =
            self.git("rev-list --max-count=1 --ignore-missing --exclude=refs/tags/* --all --not --remotes")?;
        // The working tree that its settings name may be gone.
        let command = command.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", top);
        Ok(!command.args(fetched.map(|id| id.to_string())).read()?.is_empty())
    }

    fn blob(&self, id: Id) -> Result<Vec<u8>> {
        self.git("cat-file blob")?.arg(id.to_string()).read()
    }

    fn changes(&self, from: Option<Id>, to: Id) -> Result<Vec<Change>> {
        let trees = [self.tree_or_empty(from)?.to_string(), to.to_string()];
        output::changes(
            &self.git("diff-tree -r -z --raw --no-renames --ignore-submodules=none")?.args(trees).arg("--").read()?,
        )
    }

    fn diff(&self, base: Option<Id>, tip: Id) -> Result<Diff> {
        let command = self.git("diff --no-color --no-ext-diff -z --numstat --stat=80 --patch")?;
        let range = format!("{}{}{tip}", self.tree_or_empty(base)?, if base.is_some() { "..." } else { ".." });
        output::diff(&command.arg(range).arg("--").read()?)
    }

    fn tracked(&self) -> Result<Vec<(RepoPath, Mode)>> {
        let mut tracked: Vec<_> =
            self.index_entries()?.into_iter().map(|listed| (listed.path, listed.entry.mode)).collect();
        tracked.dedup_by(|a, b| a.0 == b.0);
        Ok(tracked)
    }

    fn standings(&self, paths: &[RepoPath]) -> Result<Vec<Standing>> {
        status::standings(self, paths)
    }

    fn unfinished(&self) -> Result<Option<Unfinished>> {
        // Reftable keeps all but MERGE_HEAD among the refs.
        let has_tables = self.layout.git_dir.join("reftable").exists();
        for kind in Unfinished::ALL {
            let is_in_table = has_tables && kind.marker.ends_with("_HEAD") && self.resolve(kind.marker)?.is_some();
            if is_in_table || self.layout.git_dir.join(kind.marker).exists() {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    fn is_clean(&self) -> Result<bool> {
        status::is_clean(self)
    }

    fn staged_changes(&self) -> Result<Vec<Change>> {
        self.staged_in(&self.layout.index(), self.resolve("HEAD")?)
    }

    fn differing(&self, entries: &[(&[u8], Entry)]) -> Result<Vec<RepoPath>> {
        status::differing(self, entries)
    }

    fn check_out(&self, NewWorktree { folder, branch, tip }: &NewWorktree<'_>) -> Result<()> {
        match tip {
            Some(_) => self.git("worktree add --quiet --")?.arg(folder).arg(branch).run(),
            None => self.git("worktree add --quiet --orphan -b")?.arg(branch).arg("--").arg(folder).run(),
        }
    }

    fn stage(&self, head: &Head, scope: &Scope, drafts: &Drafts) -> Result<Staged> {
        commit::stage(self, head, scope, drafts)
    }

    fn record(&self, commit: &Commit<'_>) -> Result<()> {
        commit::record(self, commit)
    }

    fn predict_merge(&self, incoming: Incoming<'_>) -> Result<Prediction> {
        merge::predict(self, incoming)
    }

    fn merge(&self, merge: &Merge<'_>) -> Result<Vec<RepoPath>> {
        merge::run(self, merge)
    }

    fn quit_merge(&self, tip: Id) -> Result<()> {
        if self.resolve("MERGE_HEAD")? == Some(tip) { self.git("merge --quit")?.run() } else { Ok(()) }
    }

    fn unstage(&self, paths: &[RepoPath]) -> Result<()> {
        self.await_index()?;
        self.unstage_in(&self.layout.index(), paths)
    }

    fn restore_files(&self, paths: &[RepoPath]) -> Result<()> {
        self.git("checkout-index --force --index -z --stdin")?.records(paths).read().map(drop)
    }
}
