//! Staging and committing with git, on draft index files.

use std::{collections::BTreeSet, fs, path::Path};

use super::{
    Cli, REF_HOOK,
    command::{Git, PATHS_PER_COMMAND, literal},
    output, status,
};
use crate::{
    error::{IoContext, Result},
    fs::{RepoPathBuf, spelling},
    git::{
        config::identity::{self, Identities},
        index::{
            drafts::{Drafts, copy_index},
            scope::Scope,
        },
        model::*,
        respell_as_tracked,
    },
};

impl Cli<'_> {
    fn unstage_in(&self, index: &Path, paths: &[RepoPathBuf]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let command = self.git("reset --quiet --pathspec-from-file=- --pathspec-file-nul")?;
        command.on_index(index).records(paths.iter().map(|path| literal(path))).read().map(drop)
    }

    /// `words` end the command, which reads the paths from its input.
    pub(super) fn update_index(&self, index: &Path, words: &[&str], paths: &[RepoPathBuf]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        self.git("update-index")?.args(words).args(["-z", "--stdin"]).on_index(index).records(paths).read().map(drop)
    }

    pub fn unstage(&self, paths: &[RepoPathBuf]) -> Result<()> {
        self.await_index()?;
        self.unstage_in(&self.layout.index(), paths)
    }

    /// `git add` is no use here: it fails on a path that matches nothing, and on a tracked file in an ignored folder.
    pub fn stage(&self, head: &Head, scope: &Scope, drafts: &Drafts) -> Result<Staged> {
        let next = &drafts.next;
        copy_index(&self.layout.index(), next)?;
        if scope.with_hidden_edits {
            let hidden: Vec<_> = self.hidden_edits(&[])?.into_iter().map(|(path, _)| path).collect();
            for reveal in ["--no-assume-unchanged", "--no-skip-worktree"] {
                self.update_index(next, &[reveal], &hidden)?;
            }
        }

        let (changed, repositories) = self.files_to_stage(scope, next)?;
        let (mut present, mut gone) = (Vec::new(), Vec::new());
        for path in changed {
            if self.is_on_disk(&path)? { &mut present } else { &mut gone }.push(path);
        }
        self.update_index(next, &["--force-remove"], &gone)?;
        self.update_index(next, &["--add", "--remove", "--replace"], &present)?;

        // Comparing two trees takes no pass over the index. An index with a conflict has no tree, and says why here.
        let whole = self.write_tree(next);
        let staged = whole
            .as_ref()
            .map_or_else(|_| self.staged_in(next, head.commit), |tree| self.changes(head.commit, *tree))?;
        let (inside, outside) = scope.split(staged);
        let is_partial = !outside.is_empty();
        if is_partial {
            copy_index(next, &drafts.partial)?;
            self.unstage_in(&drafts.partial, &outside.into_iter().map(|change| change.path).collect::<Vec<_>>())?;
        }
        let tree = if is_partial { self.write_tree(&drafts.partial) } else { whole }?;
        Ok(Staged { tree, changes: inside, is_partial, repositories })
    }

    pub fn write_tree(&self, index: &Path) -> Result<Id> {
        output::id(&self.git("write-tree")?.on_index(index).read()?)
    }

    pub fn write_commit(&self, commit: &NewCommit<'_>) -> Result<Id> {
        let encoding = commit.encoding.map(|name| format!("i18n.commitEncoding={name}")).unwrap_or_default();
        let mut command = by(self.git_with(&encoding, "commit-tree")?, commit.identities);
        for (name, value) in commit.author.into_iter().flat_map(identity::author_variables) {
            command = command.env(name, value);
        }
        let by_setting = if self.config()?.is_true("commit.gpgsign") { "-S" } else { "--no-gpg-sign" };
        let signing = commit.signing.unwrap_or(by_setting);
        let parents = commit.parents.iter().flat_map(|parent| ["-p".to_owned(), parent.to_string()]);
        output::id(&command.arg(signing).args(parents).arg(commit.tree.to_string()).input(commit.message).read()?)
    }

    /// Also gives the untracked repositories, which git lists as folders.
    fn files_to_stage(&self, scope: &Scope, index: &Path) -> Result<(BTreeSet<RepoPathBuf>, Vec<RepoPathBuf>)> {
        let (mut changed, mut repositories, folds_names) = (Vec::new(), Vec::new(), self.layout.folds_names());
        let mut wanted: BTreeSet<_> = scope.paths().iter().cloned().collect();
        // Git matches a tracked file as the index spells it, and an untracked one as the disk does.
        for path in scope.paths().iter().filter(|_| folds_names) {
            wanted.insert(spelling::as_listed(&self.layout.top, path)?);
        }
        for paths in Vec::from_iter(wanted).chunks(PATHS_PER_COMMAND) {
            let command = self.git("ls-files -z --modified --others --exclude-standard")?.on_index(index);
            let listed = command.pathspecs(paths.iter().map(|path| &**path)).answer(&[0])?;
            status::unreadable_folder(&listed.stderr).map_or(Ok(()), Err)?;
            for record in output::records(&listed.stdout) {
                let path = Some(output::path(record)?).filter(|path| !scope.leaves_out(path));
                if record.ends_with(b"/") { repositories.extend(path) } else { changed.extend(path) }
            }
        }
        changed.extend(scope.nested_files.iter().filter(|path| !scope.leaves_out(path)).cloned());
        repositories.retain(|folder| !scope.nested_files.iter().any(|path| path.is_within(folder)));
        if folds_names && !changed.is_empty() {
            respell_as_tracked(&mut changed, &self.tracked()?);
        }
        Ok((BTreeSet::from_iter(changed), repositories))
    }

    pub fn record(&self, commit: &Commit<'_>) -> Result<()> {
        let Commit { staged, drafts, .. } = commit;

        let message_file = self.layout.git_dir.join("COMMIT_EDITMSG");
        fs::write(&message_file, commit.message).cannot("write", &message_file)?;
        // Git's housekeeping would take a draft for the index, and drop the objects that only the real one names.
        let command = self.git("-c gc.auto=0 -c maintenance.auto=false commit --quiet --file")?.arg(&message_file);
        let command = by(command, commit.identities).args((commit.verify == Verify::Skip).then_some("--no-verify"));
        let command = command.args(staged.changes.is_empty().then_some("--allow-empty"));
        let command = match (commit.is_published, staged.is_partial) {
            (true, false) => command,
            (true, true) => {
                let pathspecs: Vec<_> = staged.changes.iter().map(|change| literal(&change.path)).collect();
                fs::write(&drafts.paths, pathspecs.join(&0)).cannot("write", &drafts.paths)?;
                command.args(["--only", "--pathspec-file-nul", "--pathspec-from-file"]).arg(&drafts.paths)
            }
            (false, true) => command.on_index(&drafts.partial),
            (false, false) => command.on_index(drafts.next_or_copy()?),
        };
        let committed = command.run(&["pre-commit", "prepare-commit-msg", "commit-msg", REF_HOOK]);
        committed.or_else(|failure| self.unless_head_moved(commit.head, failure))
    }
}

fn by<'a>(mut command: Git<'a>, identities: &Identities) -> Git<'a> {
    for identity in [&identities.author, &identities.committer] {
        for (field, value) in [("NAME", &identity.name), ("EMAIL", &identity.email)] {
            // A setting that is not UTF-8 reaches git intact only from its own files.
            if let Some(value) = value.as_ref().filter(|value| !value.contains(char::REPLACEMENT_CHARACTER)) {
                command = command.env(format!("GIT_{}_{field}", identity.role), value);
            }
        }
    }
    command
}
