//! Showing uncommitted work with git, which gets an index and an object folder of its own to write to.

use std::fs;

use bstr::ByteSlice;

use super::{Cli, ScratchIndex, output};
use crate::{
    error::{IoContext, Result},
    fs::{RepoPathBuf, platform},
    git::{index::drafts::copy_index, model::*},
};

impl Cli<'_> {
    pub fn file_statuses(&self) -> Result<Vec<(RepoPathBuf, FileStatus)>> {
        let mut files = Vec::new();
        for path in self.hidden_edits()? {
            let status = if self.is_on_disk(&path)? { FileStatus::Modified } else { FileStatus::Deleted };
            files.push((path, status));
        }
        for record in output::records(&self.status("--untracked-files=all")?) {
            // The number of fields before the path depends on the kind of record.
            let (status, fields) = match record {
                [b'1', _, b'A', ..] | [b'1', _, _, b'A', ..] => (FileStatus::Added, 8),
                [b'1', _, b'D', ..] | [b'1', _, _, b'D', ..] => (FileStatus::Deleted, 8),
                [b'1', ..] => (FileStatus::Modified, 8),
                [b'u', ..] => (FileStatus::Conflicted, 10),
                [b'?', ..] => (FileStatus::Untracked, 1),
                _ => continue,
            };
            let name = record.splitn_str(fields + 1, " ").nth(fields).ok_or_else(|| output::unexpected(record))?;
            files.push((output::path(name)?, status));
        }
        Ok(FileStatus::one_each(files))
    }

    pub fn diff_files(&self, from: Option<Id>, paths: &[RepoPathBuf]) -> Result<Diff> {
        let scratch = ScratchIndex::new()?;
        let (index, objects) = (scratch.path(), scratch.folder.path().join("objects"));
        let (info, real) = (objects.join("info"), self.layout.common_dir.join("objects"));
        let borrow = || fs::write(info.join("alternates"), platform::to_bytes(&real));
        fs::create_dir_all(&info).and_then(|()| borrow()).cannot("create", &info)?;
        copy_index(&self.layout.index(), &index)?;

        let update = |options: &[&str], paths: &[RepoPathBuf]| {
            // A split index would be written to the git folder, and post-index-change is not to hear of this one.
            let words = "-c core.splitIndex=false -c core.hooksPath=/dev/null -c core.safecrlf=false update-index";
            let command = self.git(words)?.on_index(&index).env("GIT_OBJECT_DIRECTORY", &objects);
            if paths.is_empty() {
                Ok(())
            } else {
                command.args(options).args(["-z", "--stdin"]).records(paths).read().map(drop)
            }
        };
        let (hidden, mut present, mut gone) = (self.hidden_edits()?, Vec::new(), Vec::new());
        for path in paths {
            if self.is_on_disk(path)? { &mut present } else { &mut gone }.push(path.clone());
        }
        // A folder that has taken a file's place is listed by its files.
        let is_plain_folder = |path: &mut RepoPathBuf| {
            let full = path.under(&self.layout.top);
            !full.is_symlink() && full.is_dir() && !full.join(".git").exists()
        };
        gone.extend(present.extract_if(.., is_plain_folder));
        update(&["--no-assume-unchanged"], &hidden)?;
        update(&["--no-skip-worktree"], &hidden)?;
        update(&["--force-remove"], &gone)?;
        update(&["--add", "--remove", "--replace"], &present)?;

        let command = self.git(
            "-c diff.mnemonicPrefix=false diff --cached --no-color --no-ext-diff -z --numstat --stat=80 --patch",
        )?;
        let command = command.on_index(&index).env("GIT_OBJECT_DIRECTORY", &objects);
        let diff = output::diff(command.arg(self.tree_or_empty(from)?.to_string()).arg("--").read()?)?;
        diff.check_size().map(|()| diff)
    }
}
