//! Having git work a merge out, without a change to the working tree or its index.

use std::{fs, path::Path};

use bstr::ByteSlice;

use super::{Cli, USAGE, output};
use crate::{
    error::{Error, IoContext, Result, error},
    fs::{RepoPath, RepoPathBuf, confined},
    git::{BranchName, Layout, model::*, stand_in_commit, status::Conflict},
};

impl Cli<'_> {
    pub fn predict_merge(&self, incoming: Incoming<'_>) -> Result<Prediction> {
        let MergedTree { tree, conflicts } = self.merge_with_markers(incoming)?;
        if conflicts.is_empty() {
            return Ok(Prediction::Clean { tree });
        }
        Ok(Prediction::Conflicts(conflicts.into_iter().map(|conflict| conflict.path).collect()))
    }

    pub fn merge_with_markers(&self, incoming: Incoming<'_>) -> Result<MergedTree> {
        let config = self.config()?;
        let options = config.merge_options(incoming.head.branch.as_deref());
        let strategy = options.strategy().unwrap_or("ort");
        if strategy == "ours" {
            let tree = self.git("rev-parse")?.arg(incoming.ours() + "^{tree}").read()?;
            return Ok(MergedTree { tree: output::id(&tree)?, conflicts: Vec::new() });
        }
        // Only `git merge` reads this setting, and not the commands below.
        let algorithm = config.get("diff.algorithm").map(|name| format!("diff-algorithm={name}"));
        let algorithm = algorithm.as_deref().filter(|_| matches!(strategy, "ort" | "recursive"));
        let tuning: Vec<_> = algorithm.into_iter().chain(options.values("-X", "--strategy-option")).collect();
        let name = self.name_of(incoming)?;
        if strategy != "ort" {
            return self.merge_in_scratch_tree(incoming, &name, strategy, &tuning);
        }
        let merged = self
            .git("merge-tree --write-tree -z --no-messages")?
            .args(tuning.iter().map(|option| format!("-X{option}")))
            .args(options.words.iter().filter(|word| **word == "--allow-unrelated-histories"))
            .args(incoming.ancestor.map(|ancestor| format!("--merge-base={ancestor}")))
            .args([&incoming.ours(), &name])
            .answer(&[0, 1, USAGE])?;
        // Git before 2.38 has no `--write-tree`, before 2.40 no `--merge-base`, and before 2.43 no `-X`.
        if merged.status == Some(USAGE) {
            return self.merge_in_scratch_tree(incoming, &name, "recursive", &tuning);
        }
        let (tree, stages) = merged.stdout.split_once_str("\0").ok_or_else(|| output::unexpected(&merged.stderr))?;
        let conflicts = output::conflicts(stages)?;
        if conflicts.is_empty() && merged.status != Some(0) {
            return Err(conflict_without_files(incoming));
        }
        Ok(MergedTree { tree: output::id(tree)?, conflicts })
    }

    fn merge_in_scratch_tree(
        &self,
        incoming: Incoming<'_>,
        name: &str,
        strategy: &str,
        tuning: &[&str],
    ) -> Result<MergedTree> {
        let scratch = self.scratch()?;
        let files = scratch.path().join("files");
        fs::create_dir(&files).cannot("create", &files)?;
        let layout = Layout { top: files.clone(), ..self.layout.clone() };
        let inside = Cli { layout: &layout, ..*self };
        let git = |words: &str| Ok(inside.on_scratch_index(words, &scratch.index())?.wherever_its_files_are());
        let ours = incoming.ours();
        let bases = match incoming.ancestor {
            Some(ancestor) => Some(vec![ancestor]),
            None => incoming.head.commit.map(|head| self.merge_bases(head, incoming.tip)).transpose()?,
        };
        git("read-tree")?.arg(&ours).read()?;

        let merge = git(&format!("merge-{strategy}"))?.args(tuning.iter().map(|option| format!("--{option}")));
        let merged = merge.args(bases.iter().flatten().map(Id::to_string)).args(["--", &ours, name]).answer(&[0, 1])?;
        let mut conflicts = output::conflicts(&git("ls-files -z --unmerged")?.read()?)?;
        if conflicts.is_empty() && merged.status != Some(0) {
            return Err(conflict_without_files(incoming));
        }
        if !conflicts.is_empty() {
            git("update-index --force-remove -z --stdin")?
                .records(follow_parked(&mut conflicts, &files, [&ours, name])?)
                .read()?;
            git("update-index --add --remove -z --stdin")?.records(conflicts.iter().map(|it| &it.path)).read()?;
            // A strategy does not write a file that is to stay as we have it.
            let mut unwritten = Vec::new();
            for conflict in &conflicts {
                if let Some(ours) = conflict.stages.iter().find(|stage| stage.number == 2)
                    && confined::inspect(&files, &conflict.path)?.is_none()
                {
                    unwritten.push(output::index_line(&conflict.path, ours.entry, 0));
                }
            }
            git("update-index -z --index-info")?.records(unwritten).read()?;
        }
        Ok(MergedTree { tree: output::id(&git("write-tree")?.read()?)?, conflicts })
    }

    /// Git's merge finds the ancestor by itself. So each tree gets a commit, in a history of just these three.
    pub fn merge_trees(&self, ancestor: Id, ours: Id, theirs: Id) -> Result<Prediction> {
        let printed =
            self.git("rev-parse")?.args([ancestor, ours, theirs].map(|id| format!("{id}^{{tree}}"))).read()?;
        let [ancestor, ours, theirs] = printed.lines().map(output::id).collect::<Result<Vec<_>>>()?[..] else {
            return Err(output::unexpected(&printed));
        };
        let commit = |tree, parents: &[Id], name| self.store(ObjectKind::Commit, &stand_in_commit(tree, parents, name));
        let root = [commit(ancestor, &[], "ancestor")?];
        self.predict_merge(Incoming {
            head: &Head { branch: None, commit: Some(commit(ours, &root, "ours")?) },
            branch: &BranchName::new("theirs")?,
            tip: commit(theirs, &root, "theirs")?,
            is_checked_out: false,
            message: None,
            ancestor: None,
        })
    }

    pub fn merge_message(&self, incoming: Incoming<'_>) -> Result<Vec<u8>> {
        let config = self.config()?;
        let log = config.merge_options(incoming.head.branch.as_deref()).log();
        let settings = ["merge.log", "merge.summary", "merge.suppressdest"];
        if log.is_none() && settings.iter().all(|key| config.get(key).is_none()) {
            return Ok(incoming.message().into());
        }
        let title = incoming.message.map(|_| ["--message".to_owned(), incoming.message()]);
        let merged = format!("{}\t\tbranch '{}' of .\n", incoming.tip, incoming.branch);
        let message = self.git("fmt-merge-msg")?.args(log).args(title.into_iter().flatten());
        let message = message.input(merged.as_bytes()).read()?;
        // `git merge` names the authors only for an editor, which drops these comments.
        let is_credit = |line: &&[u8]| line.starts_with(b"# By ") || line.starts_with(b"# Via ");
        Ok(message.lines_with_terminator().filter(|line| !is_credit(line)).flatten().copied().collect())
    }

    pub fn verify_signature(&self, commit: Id) -> Result<()> {
        // Unlike `git verify-commit`, a merge by default wants a key that is trusted.
        let has_level = self.config()?.get("gpg.mintrustlevel").is_some();
        let level = if has_level { "" } else { "gpg.minTrustLevel=marginal" };
        let verified = self.git_with(level, "verify-commit")?.arg(commit.to_string()).read();
        let summary = format!("The commit {commit} has no good signature, which git is set to require for a merge");
        verified.map(drop).map_err(|cause| cause.context(summary))
    }

    pub fn merged_files(&self) -> Result<Option<Id>> {
        self.id_of("AUTO_MERGE^{tree}")
    }

    pub fn merges_by_lines(&self, path: &RepoPath) -> Result<bool> {
        let answer = self.git("check-attr -z --stdin merge")?.records([path]).read()?;
        Ok(matches!(answer.split_str("\0").nth(2), Some(b"unspecified" | b"set" | b"text")))
    }

    /// Rerere may offer a resolution in the files, but stages none: the agent has the last word.
    pub fn rerere(&self) -> Result<()> {
        let config = self.config()?;
        let has_cache = !config.is_false("rerere.enabled") && self.layout.common_dir.join("rr-cache").is_dir();
        if has_cache || config.is_true("rerere.enabled") {
            self.git("rerere --no-rerere-autoupdate")?.run(&[])?;
        }
        Ok(())
    }

    pub fn quit_merge(&self) -> Result<()> {
        self.git("merge --quit")?.run(&[])
    }

    /// The branch's name, for the markers of a conflict, unless a tag or a later commit has given it another meaning.
    fn name_of(&self, Incoming { branch, tip, .. }: Incoming<'_>) -> Result<String> {
        if self.is_known_as(branch, tip) {
            return Ok(branch.to_string());
        }
        let meaning =
            self.git("rev-parse")?.args([branch, "--symbolic-full-name", &**branch, "--"]).answer(&[0, 128])?.stdout;
        let is_plain = meaning.starts_with(format!("{tip}\nrefs/heads/{branch}\n").as_bytes());
        Ok(if is_plain { branch.to_string() } else { tip.to_string() })
    }
}

/// A strategy parks a file that a folder is in the way of as `name~side`. Unlike `ort`, the older ones leave its conflict
/// under the folder's name. This moves each such conflict to its file, and gives the names that they had.
fn follow_parked(conflicts: &mut [Conflict], files: &Path, sides: [&str; 2]) -> Result<Vec<RepoPathBuf>> {
    let mut vacated = Vec::new();
    for conflict in conflicts {
        let side = sides[usize::from(conflict.stages.iter().all(|stage| stage.number != 2))].replace('/', "_");
        let parked = RepoPath::new(&[conflict.path.as_bytes(), b"~", side.as_bytes()].concat())?.to_owned();
        let is_file = |path: &RepoPath| confined::inspect(files, path).map(|it| it.is_some_and(|it| !it.is_dir()));
        if !is_file(&conflict.path)? && is_file(&parked)? {
            vacated.push(std::mem::replace(&mut conflict.path, parked));
        }
    }
    Ok(vacated)
}

/// As when a folder was split into several, and git cannot tell where a new file belongs.
fn conflict_without_files(Incoming { branch, .. }: Incoming<'_>) -> Error {
    error!(MergeConflict, "Merging {branch} has a conflict that is in no one file. Merge it with git")
}
