//! Staging and committing with git, on draft index files.

use std::{collections::BTreeSet, fs, path::Path};

use super::{Cli, output, status};
use crate::{
    error::{IoContext, Result},
    fs::platform,
    git::{drafts::copy_index, model::*, verbs::Verbs},
};

/// Well below the length of a command line on Windows.
const PATHS_PER_COMMAND: usize = 100;

impl Cli<'_> {
    pub(super) fn unstage_in(&self, index: &Path, paths: &[RepoPath]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let command = self.git("reset --quiet --pathspec-from-file=- --pathspec-file-nul")?;
        command.on_index(index).records(paths.iter().map(|path| literal(path))).read().map(drop)
    }

    /// `words` end the command, which reads the paths from its input.
    fn update_index(&self, index: &Path, words: &[&str], paths: &[&[u8]]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        self.git("update-index")?.args(words).args(["-z", "--stdin"]).on_index(index).records(paths).read().map(drop)
    }
}

/// `git add` is no use here: it fails on a path that matches nothing, and on a tracked file in an ignored folder.
pub fn stage(cli: &Cli<'_>, head: &Head, scope: &Scope, drafts: &Drafts) -> Result<Staged> {
    let next = &drafts.next;
    copy_index(&cli.layout.index(), next)?;
    if scope.with_hidden_edits {
        let hidden = cli.hidden_edits()?;
        for reveal in ["--no-assume-unchanged", "--no-skip-worktree"] {
            cli.update_index(next, &[reveal], &hidden.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
        }
    }

    let changed = changed_files(cli, scope, next)?;
    let (mut present, mut gone) = (Vec::new(), Vec::new());
    for path in &changed {
        if cli.is_on_disk(path)? { &mut present } else { &mut gone }.push(&path[..]);
    }
    cli.update_index(next, &["--force-remove"], &gone)?;
    cli.update_index(next, &["--add", "--remove", "--replace"], &present)?;

    let (inside, outside) = scope.split(cli.staged_in(next, head.commit)?);
    let is_partial = !outside.is_empty();
    if is_partial {
        copy_index(next, &drafts.partial)?;
        cli.unstage_in(&drafts.partial, &outside.into_iter().map(|change| change.path).collect::<Vec<_>>())?;
    }
    let tree = cli.git("write-tree")?.on_index(if is_partial { &drafts.partial } else { next }).read()?;
    Ok(Staged { tree: output::id(&tree)?, is_empty: inside.is_empty(), is_partial })
}

fn changed_files(cli: &Cli<'_>, scope: &Scope, index: &Path) -> Result<BTreeSet<RepoPath>> {
    let mut changed = BTreeSet::new();
    for paths in scope.paths().chunks(PATHS_PER_COMMAND) {
        let pathspecs = paths.iter().map(|path| platform::from_bytes(&literal(path)).into_owned());
        let command = cli.git("ls-files -z --modified --others --exclude-standard --")?;
        let listed = command.on_index(index).args(pathspecs).answer(&[0])?;
        status::unreadable_folder(&listed.stderr).map_or(Ok(()), Err)?;
        // A nested repository is listed as a folder.
        let files = output::records(&listed.stdout).map(|path| path.strip_suffix(b"/").unwrap_or(path));
        changed.extend(files.filter(|path| !scope.leaves_out(path)).map(<[u8]>::to_vec));
    }
    Ok(changed)
}

pub fn record(cli: &Cli<'_>, commit: &Commit<'_>) -> Result<()> {
    let Commit { staged, drafts, .. } = commit;

    let message_file = cli.layout.git_dir.join("COMMIT_EDITMSG");
    fs::write(&message_file, commit.message).cannot("write", &message_file)?;
    let mut command = cli.git("commit --quiet --file")?.arg(&message_file);
    for identity in [&commit.identities.author, &commit.identities.committer] {
        for (field, value) in [("NAME", &identity.name), ("EMAIL", &identity.email)] {
            // A setting that is not UTF-8 reaches git intact only from its own files.
            if let Some(value) = value.as_ref().filter(|value| !value.contains(char::REPLACEMENT_CHARACTER)) {
                command = command.env(format!("GIT_{}_{field}", identity.role), value);
            }
        }
    }
    let command = command.args((commit.verify == Verify::Skip).then_some("--no-verify"));
    match (commit.is_published, staged.is_partial) {
        (true, false) => command.run(),
        (true, true) => {
            let changes = cli.changes(commit.head.commit, staged.tree)?;
            let pathspecs: Vec<_> = changes.iter().map(|change| literal(&change.path)).collect();
            fs::write(&drafts.paths, pathspecs.join(&0)).cannot("write", &drafts.paths)?;
            command.args(["--only", "--pathspec-file-nul", "--pathspec-from-file"]).arg(&drafts.paths).run()
        }
        (false, true) => command.on_index(&drafts.partial).run(),
        (false, false) => {
            if !drafts.next.exists() {
                copy_index(&cli.layout.index(), &drafts.next)?;
            }
            command.on_index(&drafts.next).run()
        }
    }
}

fn literal(path: &[u8]) -> Vec<u8> {
    if path.is_empty() { b".".to_vec() } else { [b":(literal)", path].concat() }
}
