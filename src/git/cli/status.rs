//! Asking git about the index and the working tree.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use bstr::ByteSlice;

use super::{
    Cli, ScratchIndex,
    output::{self, IndexEntry},
};
use crate::{
    error::{Error, Result},
    fs::confined,
    git::{failure, model::*, verbs::Verbs},
};

impl Cli<'_> {
    pub(super) fn index_entries(&self) -> Result<Vec<IndexEntry>> {
        output::index_entries(&self.git("ls-files -z --stage -v")?.read()?)
    }

    pub(super) fn staged_in(&self, index: &Path, head: Option<Id>) -> Result<Vec<Change>> {
        let command =
            self.git("diff-index --cached -z --raw --no-renames --ignore-submodules=none --ita-invisible-in-index")?;
        output::changes(&command.on_index(index).arg(self.tree_or_empty(head)?.to_string()).arg("--").read()?)
    }

    /// Edits that `git status` does not look for. A file that a sparse checkout leaves out is none.
    pub(super) fn hidden_edits(&self) -> Result<Vec<RepoPath>> {
        let index = self.index_entries()?;
        let mut flagged = Vec::new();
        for listed in &index {
            if listed.skips_worktree && self.is_on_disk(&listed.path)?
                || listed.is_assumed_unchanged && !listed.skips_worktree
            {
                flagged.push((&listed.path[..], listed.entry));
            }
        }
        self.unlike_their_content(&flagged)
    }

    pub(super) fn is_on_disk(&self, path: &[u8]) -> Result<bool> {
        Ok(confined::inspect(&self.layout.top, path)?.is_some())
    }

    /// An index without stat data or flags makes git read each file, through its filters.
    fn unlike_their_content(&self, entries: &[(&[u8], Entry)]) -> Result<Vec<RepoPath>> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let index = ScratchIndex::new()?;
        let lines = entries
            .iter()
            .map(|(path, entry)| [format!("{:o} {}\t", entry.mode.bits(), entry.id).as_bytes(), path].concat());
        // With `core.ignoreStat`, git would flag the entries again.
        self.git("-c core.ignoreStat=false update-index --no-split-index -z --index-info")?
            .on_index(&index.path())
            .records(lines)
            .read()?;
        let modified = self.git("ls-files -z --modified")?.on_index(&index.path()).read()?;
        Ok(output::records(&modified).map(<[u8]>::to_vec).collect())
    }
}

/// Git only warns of a folder that it cannot read, and carries on as if it were empty. It also warns of one that a
/// made-up path leads through, which hides nothing.
pub fn unreadable_folder(stderr: &[u8]) -> Option<Error> {
    let is_absence =
        |line: &[u8]| line.ends_with_str(": No such file or directory") || line.ends_with_str(": Not a directory");
    let warning = stderr.lines().find(|line| line.contains_str("could not open directory") && !is_absence(line))?;
    Some(failure::from_text(format!("git {}", warning.as_bstr())))
}

pub fn is_clean(cli: &Cli<'_>) -> Result<bool> {
    let status = cli
        .git("status --porcelain -z --no-renames --untracked-files=normal --ignore-submodules=none")?
        .answer(&[0])?;
    unreadable_folder(&status.stderr).map_or(Ok(()), Err)?;
    Ok(status.stdout.is_empty() && cli.hidden_edits()?.is_empty())
}

pub fn differing(cli: &Cli<'_>, entries: &[(&[u8], Entry)]) -> Result<Vec<RepoPath>> {
    let index = cli.index_entries()?;
    let is_plain = |listed: &&IndexEntry| !(listed.is_assumed_unchanged || listed.skips_worktree || listed.is_unmerged);
    let index: HashMap<_, _> = index.iter().filter(is_plain).map(|listed| (&listed.path[..], listed.entry)).collect();
    let (mut indexed, mut others) = (HashSet::new(), Vec::new());
    for &(path, entry) in entries {
        if !cli.is_on_disk(path)? {
            continue;
        }
        if index.get(path) == Some(&entry) {
            indexed.insert(path);
        } else {
            others.push((path, entry));
        }
    }
    let mut found = cli.unlike_their_content(&others)?;
    if !indexed.is_empty() {
        let modified = cli.git("ls-files -z --modified")?.read()?;
        found.extend(output::records(&modified).filter(|path| indexed.contains(path)).map(<[u8]>::to_vec));
    }
    found.sort();
    Ok(found)
}

pub fn standings(cli: &Cli<'_>, paths: &[RepoPath]) -> Result<Vec<Standing>> {
    let index = cli.tracked()?;
    let tracked: HashSet<&[u8]> =
        index.iter().flat_map(|(path, _)| confined::parents(path).chain([&path[..]])).collect();
    let submodules: HashSet<_> =
        index.iter().filter(|(_, mode)| *mode == Mode::Submodule).map(|(path, _)| &path[..]).collect();
    // `check-ignore` has no literal mode, but nothing after "./" is read as magic.
    let spelled = |path: &[u8]| [b"./", path].concat();
    let mut questions = Vec::new();
    for path in paths.iter().filter(|path| !path.is_empty() && !tracked.contains(&path[..])) {
        questions.extend(cli.is_on_disk(path)?.then(|| spelled(path)));
    }
    let answers = if questions.is_empty() {
        Vec::new()
    } else {
        cli.git("check-ignore --no-index -z --stdin")?.records(questions).answer(&[0, 1])?.stdout
    };
    let ignored: HashSet<_> = output::records(&answers).collect();
    let standing = |path: &RepoPath| match () {
        () if tracked.contains(&path[..]) => Standing::Tracked,
        () if confined::parents(path).any(|above| submodules.contains(above)) => Standing::InSubmodule,
        () if ignored.contains(&spelled(path)[..]) => Standing::Ignored,
        () => Standing::Other,
    };
    Ok(paths.iter().map(standing).collect())
}
