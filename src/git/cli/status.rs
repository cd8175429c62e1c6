//! Asking git about the index and the working tree.

use std::{collections::HashSet, path::Path};

use bstr::ByteSlice;

use super::{Cli, command::PATHS_PER_COMMAND, output};
use crate::{
    error::{Error, Result},
    fs::{RepoPath, RepoPathBuf, confined},
    git::{
        failure,
        model::*,
        status::{Look, OnDisk, Status, StatusBuilder},
    },
};

impl Cli<'_> {
    pub fn status(&self, look: Look<'_>) -> Result<Status> {
        let mut found = StatusBuilder::default();
        let options = match look {
            Look::Everything | Look::Watched => ["--untracked-files=all", "--ignore-submodules=none"],
            Look::IndexAnd(_) => ["--untracked-files=no", "--ignore-submodules=dirty"],
            Look::Conflicts if self.plain_index().is_some_and(|index| !index.remembers_conflicts()) => {
                return found.finish(&self.layout.top);
            }
            Look::Conflicts => {
                let listed = self.git("ls-files -z -t --unmerged --resolve-undo")?.read()?;
                output::conflicts(&listed)?.into_iter().for_each(|conflict| found.add_conflict(conflict));
                return found.finish(&self.layout.top);
            }
        };
        let mut command = self.git("status --porcelain=2 -z --no-renames")?.args(options);
        // With nothing staged, git need not look at the other files.
        if let Look::IndexAnd(paths) = look
            && self.has_nothing_staged()?
        {
            if self.are_known_unchanged(paths) {
                return found.finish(&self.layout.top);
            }
            if paths.len() <= PATHS_PER_COMMAND {
                command = command.pathspecs(paths.iter().map(|path| &**path));
            }
        }
        let status = command.answer(&[0])?;
        unreadable_folder(&status.stderr).map_or(Ok(()), Err)?;
        output::status(&status.stdout, &mut found)?;

        let hidden = match look {
            Look::IndexAnd([]) => Vec::new(),
            Look::IndexAnd(paths) => self.hidden_edits(&Vec::from_iter(paths.iter().map(|path| &**path)))?,
            _ => self.hidden_edits(&[])?,
        };
        for (path, entry) in hidden {
            let metadata = confined::inspect(&self.layout.top, &path)?;
            let disk = if metadata.is_some() { OnDisk::Modified } else { OnDisk::Deleted };
            found.add_file(path, Some(entry), disk, metadata);
        }
        found.finish(&self.layout.top)
    }

    /// A conflict and an intended file count as staged. So does any failure, such as that HEAD has no commit.
    fn has_nothing_staged(&self) -> Result<bool> {
        let command =
            self.git("diff-index --cached --quiet --ignore-submodules=none --ita-visible-in-index HEAD --")?;
        Ok(command.answer(&[0, 1, 128])?.status == Some(0))
    }

    pub(super) fn staged_in(&self, index: &Path, head: Option<Id>) -> Result<Vec<Change>> {
        let command =
            self.git("diff-index --cached -z --raw --no-renames --ignore-submodules=none --ita-invisible-in-index")?;
        output::changes(&command.on_index(index).arg(self.tree_or_empty(head)?.to_string()).arg("--").read()?)
    }

    /// Edits that `git status` does not look for, at least among `paths`, or anywhere if that is empty. A file that a
    /// sparse checkout leaves out is no edit.
    pub(super) fn hidden_edits(&self, paths: &[&RepoPath]) -> Result<Vec<(RepoPathBuf, Entry)>> {
        // This listing is far shorter, and nearly always enough.
        if self.plain_index().is_some()
            || output::records(&self.list_files("ls-files -z -v", paths)?).all(|record| record[0] == b'H')
        {
            return Ok(Vec::new());
        }
        let index = self.index_entries(paths)?;
        let mut flagged = Vec::new();
        for listed in &index {
            let is_hidden =
                if listed.skips_worktree { self.is_on_disk(&listed.path)? } else { listed.is_assumed_unchanged };
            flagged.extend(is_hidden.then_some((&*listed.path, listed.entry)));
        }
        let edited: HashSet<_> = self.unlike_their_entries(&flagged)?.into_iter().collect();
        flagged.retain(|(path, _)| edited.contains(*path));
        Ok(flagged.into_iter().map(|(path, entry)| (path.to_owned(), entry)).collect())
    }

    pub(super) fn is_on_disk(&self, path: &RepoPath) -> Result<bool> {
        Ok(confined::inspect(&self.layout.top, path)?.is_some())
    }

    pub fn classify(&self, paths: &[RepoPathBuf]) -> Result<Vec<PathClass>> {
        if self.plain_index().is_some_and(|index| paths.iter().all(|path| index.find(path).is_some())) {
            return Ok(vec![PathClass::Tracked; paths.len()]);
        }
        // The listing starts at the top, since any folder above a path may be a submodule.
        let outermost: Vec<_> = paths.iter().map(|path| path.parents().next().unwrap_or(path)).collect();
        let index = self.index_entries(&outermost)?;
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
        let class = |path: &RepoPathBuf| match () {
            () if tracked.contains(&**path) => PathClass::Tracked,
            () if path.parents().any(|above| submodules.contains(above)) => PathClass::InSubmodule,
            () if ignored.contains(&spelled(path)[..]) => PathClass::Ignored,
            () => PathClass::Other,
        };
        Ok(paths.iter().map(class).collect())
    }
}

/// Git only warns of a folder that it cannot read, and carries on as if it were empty. It also warns of a folder that a
/// made-up path leads through, which hides nothing.
pub fn unreadable_folder(stderr: &[u8]) -> Option<Error> {
    let is_absence =
        |line: &[u8]| line.ends_with_str(": No such file or directory") || line.ends_with_str(": Not a directory");
    let warning = stderr.lines().find(|line| line.contains_str("could not open directory") && !is_absence(line))?;
    Some(failure::of_library("git cannot see the whole working tree".to_owned(), warning.to_str_lossy()))
}
