//! Asking git about refs, commits and trees.

use std::collections::HashSet;

use bstr::ByteSlice;

use super::{Cli, command::Git, output};
use crate::{
    error::{Result, fail},
    fs::{RepoPath, RepoPathBuf, platform},
    git::{BranchName, model::*, refs::RefStore},
};

impl Cli<'_> {
    pub fn head_branch(&self) -> Result<Option<BranchName>> {
        // Git will not name a branch whose ref is damaged.
        RefStore::of(self.layout)?.head_branch().or_else(|_| -> Result<_> {
            Ok(BranchName::of_ref(&output::text(&self.git("symbolic-ref --quiet HEAD")?.answer(&[0, 1])?.stdout)))
        })
    }

    pub fn head(&self) -> Result<Head> {
        let branch = self.head_branch()?;
        let commit = branch.as_ref().map_or_else(|| self.id_of("HEAD"), |branch| self.branch_tip(branch))?;
        Ok(Head { branch, commit })
    }

    pub fn branch_tip(&self, branch: &BranchName) -> Result<Option<Id>> {
        let name = branch.full_name();
        if let Some(Some(tip)) = self.known_ref(&name) {
            return Ok(Some(tip));
        }
        let (tip, file) = (self.id_of(&name)?, self.layout.common_dir.join(&name));
        // Git takes a damaged ref for none. The second look is for one that has only just been made.
        if tip.is_none() && file.is_file() && self.id_of(&name)?.is_none() && file.is_file() {
            fail!(
                GitFailed,
                "A ref is corrupt: {} is damaged. The reflog of {branch} has its last commit",
                file.display()
            );
        }
        Ok(tip)
    }

    pub fn resolve(&self, revision: &str) -> Result<Option<Id>> {
        if revision.starts_with('-') || revision.contains('\0') {
            return Ok(None);
        }
        self.id_of(&format!("{revision}^{{commit}}"))
    }

    /// A ref's object is not read, so a damaged commit does not pass for a branch without commits.
    pub fn id_of(&self, name: &str) -> Result<Option<Id>> {
        let found = self.git("rev-parse --quiet --verify")?.arg(name).answer(&[0, 1])?;
        (found.status == Some(0)).then(|| output::id(&found.stdout)).transpose()
    }

    pub fn branches(&self) -> Result<Vec<(BranchName, Id)>> {
        let listed = self.git("for-each-ref --format=%(objectname)%20%(refname) refs/heads/")?.read()?;
        let parse = |line: &[u8]| {
            let (id, name) = line.split_once_str(" ")?;
            Some((BranchName::of_ref(name.to_str().ok()?)?, Id::from_hex(id).ok()?))
        };
        Ok(listed.lines().filter_map(parse).collect())
    }

    pub fn ids_below(&self, folder: &str) -> Result<Vec<Id>> {
        self.git("for-each-ref --format=%(objectname)")?.arg(folder).read()?.lines().map(output::id).collect()
    }

    pub fn moves_of(&self, full_name: &str) -> Result<Vec<HeadMove>> {
        // It fails on a branch without commits.
        let log = self
            .git("log --walk-reflogs --no-show-signature -z --format=%H%x20%gs")?
            .args([full_name, "--"])
            .wherever_its_files_are()
            .answer(&[0, 128])?;
        let parse = |record: &[u8]| {
            let (to, reason) = record.split_once_str(" ").ok_or_else(|| output::unexpected(record))?;
            Ok(HeadMove { from: None, to: output::id(to)?, reason: reason.to_str_lossy().into() })
        };
        let newest_first: Vec<_> = output::records(&log.stdout).collect();
        newest_first.into_iter().rev().map(parse).collect()
    }

    pub fn abbreviate(&self, id: Id) -> Result<String> {
        Ok(output::text(&self.git("rev-parse --short")?.arg(id.to_string()).read()?))
    }

    pub fn merge_bases(&self, one: Id, other: Id) -> Result<Vec<Id>> {
        let found = self.git("merge-base --all")?.args([one.to_string(), other.to_string()]).answer(&[0, 1])?;
        found.stdout.lines().map(output::id).collect()
    }

    fn list_commits(&self, words: &'static str, tip: Id, beyond: &[Id]) -> Result<Vec<u8>> {
        self.git(words)?.arg(tip.to_string()).args(beyond.iter().map(|id| format!("^{id}"))).arg("--").read()
    }

    pub fn count_commits(&self, tip: Id, beyond: &[Id]) -> Result<usize> {
        let count = self.list_commits("rev-list --count", tip, beyond)?;
        output::text(&count).parse().map_err(|_| output::unexpected(&count))
    }

    pub fn commits(&self, tip: Id, beyond: &[Id]) -> Result<Vec<CommitSummary>> {
        let log =
            self.list_commits("log --no-show-signature --encoding=UTF-8 -z --format=%H%x20%P%n%B", tip, beyond)?;
        let parse = |record: &[u8]| {
            let (ids, message) = record.split_once_str("\n").ok_or_else(|| output::unexpected(record))?;
            let mut ids = ids.fields().map(output::id);
            let id = ids.next().ok_or_else(|| output::unexpected(record))??;
            Ok(CommitSummary { id, parents: ids.collect::<Result<_>>()?, message: message.to_vec() })
        };
        output::records(&log).map(parse).collect()
    }

    pub fn is_under_a_ref(&self, commit: Id, except: Option<&BranchName>) -> Result<bool> {
        let command = self.git("for-each-ref --format=%(if)%(symref)%(then)%(else)%(refname)%(end) --contains")?;
        let names = command.arg(commit.to_string()).args(LASTING_REFS).read()?;
        let except = except.map(BranchName::full_name).unwrap_or_default();
        Ok(names.lines().any(|name| !name.is_empty() && name != except.as_bytes()))
    }

    pub fn commits_not_under(&self, holders: &[&str], also: &[Id], except: &[Id]) -> Result<HashSet<Id>> {
        let command = self.git("rev-list --ignore-missing --all")?.wherever_its_files_are();
        let command = command.args(also.iter().map(Id::to_string)).arg("--not").args(except.iter().map(Id::to_string));
        command
            .args(holders.iter().map(|folder| format!("--glob={folder}/*")))
            .read()?
            .lines()
            .map(output::id)
            .collect()
    }

    /// Git would first read the whole index, for attributes that none of these comparisons uses.
    fn diff_tree(&self, options: &str) -> Result<Git<'_>> {
        let command = self.git_with("core.fsmonitor=", &format!("diff-tree {options}"))?;
        Ok(command.on_index(&self.layout.git_dir.join("no-such-index")))
    }

    pub fn files_mentioning(&self, from: Option<Id>, to: Id, _: &[Change], words: &[&str]) -> Result<Vec<RepoPathBuf>> {
        // Unlike `-G`, this also searches a text file that the attributes give no diff.
        let command = self.diff_tree("-r -z --name-only --no-renames --diff-filter=d --pickaxe-regex")?;
        let trees = [from.unwrap_or(Id::empty_tree(to.kind())), to].map(|id| id.to_string());
        output::paths(&command.arg(format!("-S{}", words.join("|"))).args(trees).arg("--").read()?)
    }

    pub fn already_picked(&self, tip: Id, onto: Id) -> Result<HashSet<Id>> {
        let command = self.git("rev-list --cherry-mark --right-only --no-merges")?;
        let marked = command.arg(format!("{onto}...{tip}")).arg("--").read()?;
        marked.lines().filter_map(|line| line.strip_prefix(b"=")).map(output::id).collect()
    }

    pub fn changes_of_each(&self, commits: &[&CommitSummary]) -> Result<Vec<Change>> {
        if commits.is_empty() {
            return Ok(Vec::new());
        }
        let line = |commit: &&CommitSummary| match commit.parents.first() {
            Some(parent) => format!("{} {parent}\n", commit.id),
            None => format!("{}\n", commit.id),
        };
        let command =
            self.diff_tree("--stdin --root --no-commit-id -r -z --raw --no-renames --ignore-submodules=none")?;
        output::changes(&command.input(commits.iter().map(line).collect::<String>().as_bytes()).read()?)
    }

    pub fn blob(&self, id: Id) -> Result<Vec<u8>> {
        self.git("cat-file blob")?.arg(id.to_string()).read()
    }

    pub fn text(&self, id: Id) -> Result<Option<Vec<u8>>> {
        Ok(Some(self.blob(id)?).filter(|content| !crate::git::convert::eol::is_binary(content)))
    }

    pub fn store(&self, kind: ObjectKind, content: &[u8]) -> Result<Id> {
        output::id(&self.git("hash-object -w --stdin -t")?.arg(kind.to_string()).input(content).read()?)
    }

    pub fn entry_at(&self, tree: Id, path: &RepoPath) -> Result<Option<Entry>> {
        let command = self.git("--literal-pathspecs ls-tree -z --full-tree")?.arg(tree.to_string());
        let listed = command.arg("--").arg(platform::argument(path)).read()?;
        match listed.fields().take(3).collect::<Vec<_>>()[..] {
            [mode, _, id] => output::entry(mode, id),
            _ => Ok(None),
        }
    }

    pub fn declared_submodules(&self, tree: Id) -> Result<Vec<Vec<u8>>> {
        let command = self.git("config -z --blob")?.arg(format!("{tree}:.gitmodules"));
        let listed = command.args(["--get-regexp", r"^submodule\..*\.path$"]).answer(&[0, 1])?.stdout;
        Ok(output::records(&listed).filter_map(|record| Some(record.split_once_str("\n")?.1.to_vec())).collect())
    }

    pub(super) fn tree_or_empty(&self, tree: Option<Id>) -> Result<Id> {
        tree.map_or_else(|| output::id(&self.git("hash-object -t tree --stdin")?.read()?), Ok)
    }

    pub fn changes(&self, from: Option<Id>, to: Id) -> Result<Vec<Change>> {
        let trees = [self.tree_or_empty(from)?.to_string(), to.to_string()];
        output::changes(
            &self.diff_tree("-r -z --raw --no-renames --ignore-submodules=none")?.args(trees).arg("--").read()?,
        )
    }

    pub fn differ_at(&self, one: Id, other: Id, paths: &HashSet<RepoPathBuf>) -> Result<bool> {
        Ok(self.changes(Some(one), other)?.iter().any(|change| paths.contains(&change.path)))
    }
}
