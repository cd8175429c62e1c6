//! Predicting and making a merge with git.

use std::fs;

use bstr::ByteSlice;

use super::{Cli, REF_HOOK, ScratchIndex, USAGE, command::Git, output};
use crate::{
    error::{IoContext, Result},
    fs::RepoPathBuf,
    git::{config::FastForward, model::*},
};

/// Those that can refuse a merge.
pub(super) const MERGE_HOOKS: [&str; 4] = ["pre-merge-commit", "prepare-commit-msg", "commit-msg", REF_HOOK];

impl Cli<'_> {
    pub fn predict_merge(&self, incoming: Incoming<'_>) -> Result<Prediction> {
        let config = self.config()?;
        let options: Vec<_> = config.merge_options(incoming.head.branch.as_deref()).collect();
        let strategy = values(&options, "-s", "--strategy").last().copied().or(config.get("pull.twohead"));
        if strategy == Some("ours") {
            let tree = self.git("rev-parse")?.arg(incoming.ours() + "^{tree}").read()?;
            return Ok(Prediction::Clean { tree: output::id(&tree)? });
        }
        let tuning = values(&options, "-X", "--strategy-option");
        let name = self.name_of(incoming)?;
        // `merge-tree` knows only the default strategy, which also ignores this setting.
        if strategy == Some("recursive") {
            let algorithm = config.get("diff.algorithm").map(|name| format!("diff-algorithm={name}"));
            let tuning: Vec<_> = algorithm.as_deref().into_iter().chain(tuning).collect();
            return self.predict_in_scratch_tree(incoming, &name, &tuning);
        }
        let merged = self
            .git("merge-tree --write-tree -z --name-only --no-messages")?
            .args(tuning.iter().map(|option| format!("-X{option}")))
            .args(options.iter().filter(|option| **option == "--allow-unrelated-histories"))
            .args([&incoming.ours(), &name])
            .answer(&[0, 1, USAGE])?;
        let mut records = output::records(&merged.stdout);
        match (merged.status, records.next()) {
            (Some(0), Some(tree)) => Ok(Prediction::Clean { tree: output::id(tree)? }),
            (Some(1), Some(_)) => Ok(Prediction::Conflicts(records.map(output::path).collect::<Result<_>>()?)),
            (Some(USAGE), _) => self.predict_in_scratch_tree(incoming, &name, &tuning),
            _ => Err(output::unexpected(&merged.stderr)),
        }
    }

    /// Also for git before 2.38, which has no `merge-tree --write-tree`, and before 2.43, where that takes no `-X`.
    fn predict_in_scratch_tree(&self, incoming: Incoming<'_>, name: &str, tuning: &[&str]) -> Result<Prediction> {
        let index = ScratchIndex::new()?;
        let files = index.folder.path().join("files");
        fs::create_dir(&files).cannot("create", &files)?;
        let git = |words| Ok(self.git(words)?.on_index(&index.path()).env("GIT_WORK_TREE", &files));
        let bases =
            incoming.head.commit.map(|head| self.merge_bases(head, incoming.tip)).transpose()?.unwrap_or_default();
        let ours = incoming.ours();
        git("read-tree")?.arg(&ours).read()?;
        let merge = git("merge-recursive")?.args(tuning.iter().map(|option| format!("--{option}")));
        if merge.args(bases.iter().map(Id::to_string)).args(["--", &ours, name]).answer(&[0, 1])?.status == Some(0) {
            return Ok(Prediction::Clean { tree: output::id(&git("write-tree")?.read()?)? });
        }
        Ok(Prediction::Conflicts(unmerged(&git("ls-files -z --unmerged")?.read()?)?))
    }

    /// Whatever the settings say, the merge is either committed or not made, and nothing else is moved.
    pub(super) fn merge_command(&self, incoming: Incoming<'_>, options: &[&str]) -> Result<Git<'_>> {
        let name = self.name_of(incoming)?;
        let mut command =
            self.git("merge --quiet --commit --no-squash --no-edit --no-autostash --no-overwrite-ignore")?;
        if name != **incoming.branch || incoming.message.is_some() {
            command = command.arg("--message").arg(incoming.message());
        }
        Ok(command.args(options).arg(name))
    }

    pub fn merge(&self, Merge { incoming, tree, lock, .. }: &Merge<'_>) -> Result<Vec<RepoPathBuf>> {
        let overrides_setting = match self.config()?.fast_forward(incoming.head.branch.as_deref()) {
            FastForward::Only => tree.is_some(),
            FastForward::Never => tree.is_none(),
            _ => false,
        };
        let command = self.merge_command(*incoming, overrides_setting.then_some("--ff").as_slice())?;
        lock.release();
        let merge = || command.run(&MERGE_HOOKS).or_else(|failure| self.unless_head_moved(incoming.head, failure));
        let outcome = self.call.step("merge", merge);
        self.call.pass_point_of_no_return();
        // Git forgets the merge only after post-merge, in which an abort may have ended it.
        let Err(refusal) = outcome else { return self.quit_merge(incoming.tip).map(|()| Vec::new()) };
        if self.resolve("MERGE_HEAD")? != Some(incoming.tip) {
            return Err(refusal);
        }
        let conflicts = unmerged(&self.git("ls-files -z --unmerged")?.read()?)?;
        self.abort_merge();
        if conflicts.is_empty() { Err(refusal) } else { Ok(conflicts) }
    }

    /// Should this fail, the caller's own undo follows.
    pub fn abort_merge(&self) {
        let _ = self.git("merge --abort").and_then(|command| command.run(&[]));
    }

    pub fn quit_merge(&self, tip: Id) -> Result<()> {
        let is_under_way = self.layout.git_dir.join("MERGE_HEAD").exists() && self.resolve("MERGE_HEAD")? == Some(tip);
        if is_under_way { self.git("merge --quit")?.run(&[]) } else { Ok(()) }
    }

    /// The branch's name, for git's messages, unless a tag or a later commit has given it another meaning.
    fn name_of(&self, Incoming { branch, tip, .. }: Incoming<'_>) -> Result<String> {
        let meaning =
            self.git("rev-parse")?.args([branch, "--symbolic-full-name", &**branch, "--"]).answer(&[0, 128])?.stdout;
        let is_plain = meaning.starts_with(format!("{tip}\nrefs/heads/{branch}\n").as_bytes());
        Ok(if is_plain { branch.to_string() } else { tip.to_string() })
    }
}

/// A path comes once for each of its sides.
fn unmerged(listed: &[u8]) -> Result<Vec<RepoPathBuf>> {
    output::records(listed).filter_map(|record| Some(output::path(record.split_once_str("\t")?.1))).collect()
}

/// The values of an option that is spelled `-Xa`, `-X a`, `--long=a` or `--long a`.
fn values<'a>(options: &[&'a str], short: &str, long: &str) -> Vec<&'a str> {
    let value_at = |(position, option): (usize, &&'a str)| match *option {
        flag if flag == short || flag == long => options.get(position + 1).copied(),
        joined => joined.strip_prefix(short).or_else(|| joined.strip_prefix(long)?.strip_prefix('=')),
    };
    options.iter().enumerate().filter_map(value_at).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_is_found_under_each_spelling() {
        let options = ["-Xa", "-X", "b", "--strategy-option=c", "--strategy-option", "d", "--no-ff"];
        assert_eq!(values(&options, "-X", "--strategy-option"), ["a", "b", "c", "d"]);
    }
}
