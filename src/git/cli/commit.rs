//! Staging and committing with git, on draft index files.

use std::{collections::BTreeSet, fs, path::Path};

use super::{Cli, REF_HOOK, output, status};
use crate::{
    error::{IoContext, Result},
    fs::{RepoPathBuf, platform},
    git::{
        drafts::{Drafts, copy_index},
        model::*,
        scope::Scope,
    },
};

/// Well below the length of a command line on Windows.
const PATHS_PER_COMMAND: usize = 100;

impl Cli<'_> {
    fn unstage_in(&self, index: &Path, paths: &[RepoPathBuf]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let command = self.git("reset --quiet --pathspec-from-file=- --pathspec-file-nul")?;
        command.on_index(index).records(paths.iter().map(|path| literal(path))).read().map(drop)
    }

    /// `words` end the command, which reads the paths from its input.
    fn update_index(&self, index: &Path, words: &[&str], paths: &[RepoPathBuf]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        self.git("update-index")?.args(words).args(["-z", "--stdin"]).on_index(index).records(paths).read().map(drop)
    }

    pub fn unstage(&self, paths: &[RepoPathBuf]) -> Result<()> {
        self.await_index()?;
        self.unstage_in(&self.layout.index(), paths)
    }

    pub fn restore_files(&self, paths: &[RepoPathBuf]) -> Result<()> {
        self.git("checkout-index --force --index -z --stdin")?.records(paths).read().map(drop)
    }

    /// `git add` is no use here: it fails on a path that matches nothing, and on a tracked file in an ignored folder.
    pub fn stage(&self, head: &Head, scope: &Scope, drafts: &Drafts) -> Result<Staged> {
        let next = &drafts.next;
        copy_index(&self.layout.index(), next)?;
        if scope.with_hidden_edits {
            let hidden = self.hidden_edits()?;
            for reveal in ["--no-assume-unchanged", "--no-skip-worktree"] {
                self.update_index(next, &[reveal], &hidden)?;
            }
        }

        let (changed, repositories) = self.changed_files(scope, next)?;
        let (mut present, mut gone) = (Vec::new(), Vec::new());
        for path in changed {
            if self.is_on_disk(&path)? { &mut present } else { &mut gone }.push(path);
        }
        self.update_index(next, &["--force-remove"], &gone)?;
        self.update_index(next, &["--add", "--remove", "--replace"], &present)?;

        let (inside, outside) = scope.split(self.staged_in(next, head.commit)?);
        let is_partial = !outside.is_empty();
        if is_partial {
            copy_index(next, &drafts.partial)?;
            self.unstage_in(&drafts.partial, &outside.into_iter().map(|change| change.path).collect::<Vec<_>>())?;
        }
        let tree = self.git("write-tree")?.on_index(if is_partial { &drafts.partial } else { next }).read()?;
        Ok(Staged { tree: output::id(&tree)?, changes: inside, is_partial, repositories })
    }

    /// Also gives the untracked repositories, which git lists as folders.
    fn changed_files(&self, scope: &Scope, index: &Path) -> Result<(BTreeSet<RepoPathBuf>, Vec<RepoPathBuf>)> {
        let (mut changed, mut repositories) = (BTreeSet::new(), Vec::new());
        for paths in scope.paths().chunks(PATHS_PER_COMMAND) {
            let pathspecs = paths.iter().map(|path| platform::from_bytes(&literal(path)).into_owned());
            let command = self.git("ls-files -z --modified --others --exclude-standard --")?;
            let listed = command.on_index(index).args(pathspecs).answer(&[0])?;
            status::unreadable_folder(&listed.stderr).map_or(Ok(()), Err)?;
            for record in output::records(&listed.stdout) {
                let path = Some(output::path(record)?).filter(|path| !scope.leaves_out(path));
                if record.ends_with(b"/") { repositories.extend(path) } else { changed.extend(path) }
            }
        }
        Ok((changed, repositories))
    }

    pub fn record(&self, commit: &Commit<'_>) -> Result<()> {
        let Commit { staged, drafts, .. } = commit;

        let message_file = self.layout.git_dir.join("COMMIT_EDITMSG");
        fs::write(&message_file, commit.message).cannot("write", &message_file)?;
        // Git's housekeeping would take a draft for the index, and drop the objects that only the real one names.
        let mut command = self.git("-c gc.auto=0 -c maintenance.auto=false commit --quiet --file")?.arg(&message_file);
        for identity in [&commit.identities.author, &commit.identities.committer] {
            for (field, value) in [("NAME", &identity.name), ("EMAIL", &identity.email)] {
                // A setting that is not UTF-8 reaches git intact only from its own files.
                if let Some(value) = value.as_ref().filter(|value| !value.contains(char::REPLACEMENT_CHARACTER)) {
                    command = command.env(format!("GIT_{}_{field}", identity.role), value);
                }
            }
        }
        let command = command.args((commit.verify == Verify::Skip).then_some("--no-verify"));
        let command = match (commit.is_published, staged.is_partial) {
            (true, false) => command,
            (true, true) => {
                let pathspecs: Vec<_> = staged.changes.iter().map(|change| literal(&change.path)).collect();
                fs::write(&drafts.paths, pathspecs.join(&0)).cannot("write", &drafts.paths)?;
                command.args(["--only", "--pathspec-file-nul", "--pathspec-from-file"]).arg(&drafts.paths)
            }
            (false, true) => command.on_index(&drafts.partial),
            (false, false) => {
                if !drafts.next.exists() {
                    copy_index(&self.layout.index(), &drafts.next)?;
                }
                command.on_index(&drafts.next)
            }
        };
        let committed = command.run(&["pre-commit", "prepare-commit-msg", "commit-msg", REF_HOOK]);
        committed.or_else(|failure| self.unless_head_moved(commit.head, failure))
    }
}

fn literal(path: &[u8]) -> Vec<u8> {
    if path.is_empty() { b".".to_vec() } else { [b":(literal)", path].concat() }
}
