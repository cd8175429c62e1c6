//! Asking git about the index and the working tree.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use bstr::ByteSlice;

use super::{
    Cli, ScratchIndex,
    command::PATHS_PER_COMMAND,
    output::{self, IndexEntry},
};
use crate::{
    error::{Error, Result},
    fs::{RepoPath, RepoPathBuf, confined},
    git::{failure, model::*},
};

impl Cli<'_> {
    pub(super) fn index_entries(&self) -> Result<Vec<IndexEntry>> {
        output::index_entries(&self.git("ls-files -z --stage -v")?.read()?)
    }

    /// At least the entries at and below `paths`. `words` are an `ls-files` that prints them as `--stage -v` does.
    fn entries_within(&self, words: &'static str, paths: &[&RepoPath]) -> Result<Vec<IndexEntry>> {
        let few = if paths.len() <= PATHS_PER_COMMAND { paths } else { &[] };
        output::index_entries(&self.git(words)?.pathspecs(few.iter().copied()).read()?)
    }

    pub(super) fn staged_in(&self, index: &Path, head: Option<Id>) -> Result<Vec<Change>> {
        let command =
            self.git("diff-index --cached -z --raw --no-renames --ignore-submodules=none --ita-invisible-in-index")?;
        output::changes(&command.on_index(index).arg(self.tree_or_empty(head)?.to_string()).arg("--").read()?)
    }

    /// Edits that `git status` does not look for. A file that a sparse checkout leaves out is none.
    pub(super) fn hidden_edits(&self) -> Result<Vec<RepoPathBuf>> {
        // Far shorter, and nearly always enough.
        if output::records(&self.git("ls-files -z -v")?.read()?).all(|record| record[0] == b'H') {
            return Ok(Vec::new());
        }
        let index = self.index_entries()?;
        let mut flagged = Vec::new();
        for listed in &index {
            if listed.skips_worktree && self.is_on_disk(&listed.path)?
                || listed.is_assumed_unchanged && !listed.skips_worktree
            {
                flagged.push((&*listed.path, listed.entry));
            }
        }
        self.unlike_their_content(&flagged)
    }

    pub(super) fn is_on_disk(&self, path: &RepoPath) -> Result<bool> {
        Ok(confined::inspect(&self.layout.top, path)?.is_some())
    }

    /// An index without stat data or flags makes git read each file, through its filters.
    fn unlike_their_content(&self, entries: &[(&RepoPath, Entry)]) -> Result<Vec<RepoPathBuf>> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let index = ScratchIndex::new()?;
        let lines = entries.iter().map(|(path, entry)| {
            [format!("{:o} {}\t", entry.mode.bits(), entry.id).as_bytes(), path.as_bytes()].concat()
        });
        // With `core.ignoreStat`, git would flag the entries again.
        self.git("-c core.ignoreStat=false update-index --no-split-index -z --index-info")?
            .on_index(&index.path())
            .records(lines)
            .read()?;
        let modified = self.git("ls-files -z --modified")?.on_index(&index.path()).read()?;
        output::paths(&modified)
    }

    pub(super) fn status(&self, untracked: &str) -> Result<Vec<u8>> {
        let status =
            self.git("status --porcelain=2 -z --no-renames --ignore-submodules=none")?.arg(untracked).answer(&[0])?;
        unreadable_folder(&status.stderr).map_or(Ok(status.stdout), Err)
    }

    pub fn is_clean(&self) -> Result<bool> {
        // A setting may add a line about the stash.
        let is_header = |record: &[u8]| record.starts_with(b"# ");
        Ok(output::records(&self.status("--untracked-files=normal")?).all(is_header) && self.hidden_edits()?.is_empty())
    }

    pub fn uncommitted(&self) -> Result<Uncommitted> {
        output::uncommitted(&self.status("--untracked-files=all")?, self.hidden_edits()?)
    }

    pub fn tracked(&self) -> Result<Vec<(RepoPathBuf, Mode)>> {
        let mut tracked: Vec<_> =
            self.index_entries()?.into_iter().map(|listed| (listed.path, listed.entry.mode)).collect();
        tracked.dedup_by(|a, b| a.0 == b.0);
        Ok(tracked)
    }

    pub fn unfinished(&self) -> Result<Option<Unfinished>> {
        // Reftable keeps all but MERGE_HEAD among the refs.
        let has_tables = self.layout.git_dir.join("reftable").exists();
        for kind in Unfinished::ALL {
            let is_in_table = has_tables && kind.ends_with_a_commit() && self.resolve(kind.marker)?.is_some();
            if is_in_table || self.layout.git_dir.join(kind.marker).exists() {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    pub fn conflicts(&self) -> Result<Vec<Conflict>> {
        let listed = output::index_entries(&self.git("ls-files -z -t --unmerged --resolve-undo")?.read()?)?;
        if listed.is_empty() {
            return Ok(Vec::new());
        }
        let drivers = self.git("check-attr -z --stdin merge")?.records(listed.iter().map(|it| &it.path)).read()?;
        let fields: Vec<_> = drivers.split_str("\0").collect();
        let drivers: HashMap<_, _> = fields.as_chunks().0.iter().map(|[path, _, driver]| (*path, *driver)).collect();
        let conflict = |stages: &[IndexEntry]| {
            let path = stages[0].path.clone();
            let sides: Vec<_> = stages.iter().filter(|it| it.stage > 1).map(|it| it.entry).collect();
            let is_merged_by_lines = matches!(drivers.get(path.as_bytes()), Some(&(b"unspecified" | b"set" | b"text")))
                && sides.iter().filter(|side| side.mode.is_regular_file()).count() == 2;
            Conflict { path, sides, is_staged: stages[0].is_resolved, is_merged_by_lines }
        };
        Ok(listed.chunk_by(|a, b| a.path == b.path && a.is_resolved == b.is_resolved).map(conflict).collect())
    }

    pub fn staged_changes(&self) -> Result<Vec<Change>> {
        self.staged_in(&self.layout.index(), self.resolve("HEAD")?)
    }

    /// Whether each of these files still has the `stat` that the index remembers. False if they are too many to ask.
    fn look_untouched(&self, paths: &[&RepoPath]) -> Result<bool> {
        let command = self.git("diff-files -z --name-only --ignore-submodules=none")?;
        Ok(paths.len() <= PATHS_PER_COMMAND && command.pathspecs(paths.iter().copied()).read()?.is_empty())
    }

    pub fn differing(&self, entries: &[(&RepoPath, Entry)]) -> Result<Vec<RepoPathBuf>> {
        let mut present = Vec::new();
        for &(path, entry) in entries {
            present.extend(self.is_on_disk(path)?.then_some((path, entry)));
        }
        if present.is_empty() {
            return Ok(Vec::new());
        }
        let paths: Vec<_> = present.iter().map(|(path, _)| *path).collect();
        // `--modified` looks at every file of the index, whatever the paths.
        let words =
            if self.look_untouched(&paths)? { "ls-files -z --stage -v" } else { "ls-files -z --stage -v --modified" };
        let index = self.entries_within(words, &paths)?;
        let is_plain =
            |listed: &&IndexEntry| !(listed.is_assumed_unchanged || listed.skips_worktree || listed.stage != 0);
        // A modified file comes a second time, and that line wins.
        let index: HashMap<_, _> = index.iter().filter(is_plain).map(|listed| (&*listed.path, listed)).collect();
        let (indexed, others): (Vec<_>, Vec<_>) =
            present.into_iter().partition(|(path, entry)| index.get(path).is_some_and(|listed| listed.entry == *entry));
        let mut found = self.unlike_their_content(&others)?;
        found.extend(indexed.iter().filter(|(path, _)| index[path].is_modified).map(|(path, _)| (*path).to_owned()));
        found.sort();
        Ok(found)
    }

    pub fn standings(&self, paths: &[RepoPathBuf]) -> Result<Vec<Standing>> {
        // From the top, since any folder above a path may be a submodule.
        let outermost: Vec<_> = paths.iter().map(|path| path.parents().next().unwrap_or(path)).collect();
        let index = self.entries_within("ls-files -z --stage -v", &outermost)?;
        let tracked: HashSet<_> = index.iter().flat_map(|listed| listed.path.parents_and_self()).collect();
        let submodules: HashSet<_> =
            index.iter().filter(|listed| listed.entry.mode == Mode::Submodule).map(|listed| &*listed.path).collect();
        // `check-ignore` has no literal mode, but nothing after "./" is read as magic.
        let spelled = |path: &[u8]| [b"./", path].concat();
        let mut questions = Vec::new();
        for path in paths.iter().filter(|path| !path.is_empty() && !tracked.contains(&***path)) {
            questions.extend(self.is_on_disk(path)?.then(|| spelled(path)));
        }
        let answers = if questions.is_empty() {
            Vec::new()
        } else {
            self.git("check-ignore --no-index -z --stdin")?.records(questions).answer(&[0, 1])?.stdout
        };
        let ignored: HashSet<_> = output::records(&answers).collect();
        let standing = |path: &RepoPathBuf| match () {
            () if tracked.contains(&**path) => Standing::Tracked,
            () if path.parents().any(|above| submodules.contains(above)) => Standing::InSubmodule,
            () if ignored.contains(&spelled(path)[..]) => Standing::Ignored,
            () => Standing::Other,
        };
        Ok(paths.iter().map(standing).collect())
    }
}

/// Git only warns of a folder that it cannot read, and carries on as if it were empty. It also warns of one that a
/// made-up path leads through, which hides nothing.
pub fn unreadable_folder(stderr: &[u8]) -> Option<Error> {
    let is_absence =
        |line: &[u8]| line.ends_with_str(": No such file or directory") || line.ends_with_str(": Not a directory");
    let warning = stderr.lines().find(|line| line.contains_str("could not open directory") && !is_absence(line))?;
    Some(failure::of_library("git cannot see the whole working tree".to_owned(), warning.to_str_lossy()))
}
