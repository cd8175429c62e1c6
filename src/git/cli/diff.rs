//! Diffs by git. For uncommitted work it gets an index and an object folder of its own to write to.

use std::fs;

use super::{Cli, output};
use crate::{
    error::{IoContext, Result},
    fs::{RepoPathBuf, platform},
    git::{index::drafts::copy_index, model::*},
};

impl Cli<'_> {
    pub fn diff(&self, base: Option<Id>, tip: Id) -> Result<Diff> {
        let diff = self.diff_since_fork(&["--stat=80", "--patch"], base, tip)?;
        diff.check_size().map(|()| diff)
    }

    pub fn changed_files(&self, base: Option<Id>, tip: Id) -> Result<Vec<ChangedFile>> {
        Ok(self.diff_since_fork(&[], base, tip)?.files)
    }

    fn diff_since_fork(&self, forms: &[&str], base: Option<Id>, tip: Id) -> Result<Diff> {
        let command = self.git("diff --no-color --no-ext-diff -z --numstat")?.args(forms);
        let range = format!("{}{}{tip}", self.tree_or_empty(base)?, if base.is_some() { "..." } else { ".." });
        output::diff(command.arg(range).arg("--").read()?)
    }

    pub fn diff_files(&self, from: Option<Id>, paths: &[RepoPathBuf]) -> Result<Diff> {
        let scratch = self.scratch()?;
        let index = scratch.index();
        let objects = scratch.path().join("objects");
        let (info, real) = (objects.join("info"), self.layout.common_dir.join("objects"));
        let borrow = || fs::write(info.join("alternates"), platform::to_bytes(&real));
        fs::create_dir_all(&info).and_then(|()| borrow()).cannot("create", &info)?;
        copy_index(&self.layout.index(), &index)?;

        let update = |options: &[&str], paths: &[RepoPathBuf]| {
            // A split index would be written to the git folder, and post-index-change is not to hear of this one.
            let words = "-c core.splitIndex=false -c core.safecrlf=false update-index";
            let command = self.without_hooks(words)?.on_index(&index).env("GIT_OBJECT_DIRECTORY", &objects);
            if paths.is_empty() {
                Ok(())
            } else {
                command.args(options).args(["-z", "--stdin"]).records(paths).read().map(drop)
            }
        };
        let hidden: Vec<_> = self.hidden_edits(&[])?.into_iter().map(|(path, _)| path).collect();
        let (mut present, mut gone) = (Vec::new(), Vec::new());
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
