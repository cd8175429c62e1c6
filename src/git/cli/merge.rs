//! Predicting and making a merge with git.

use std::fs;

use bstr::ByteSlice;

use super::{Cli, ScratchIndex, output};
use crate::{
    error::{IoContext, Result},
    git::{model::*, verbs::Verbs},
};

/// Git's exit status for an option that it does not know.
const USAGE: i32 = 129;

pub fn predict(cli: &Cli<'_>, incoming: Incoming<'_>) -> Result<Prediction> {
    let config = cli.config()?;
    let options: Vec<_> = config.merge_options(incoming.head.branch.as_deref()).collect();
    if values(&options, "-s", "--strategy").last().copied().or(config.get("pull.twohead")) == Some("ours") {
        return Ok(Prediction::Clean { tree: output::id(&cli.git("rev-parse HEAD^{tree}")?.read()?)? });
    }
    let tuning = values(&options, "-X", "--strategy-option");
    let name = name_of(cli, incoming)?;
    let merged = cli
        .git("merge-tree --write-tree -z --name-only --no-messages")?
        .args(tuning.iter().map(|option| format!("-X{option}")))
        .args(options.iter().filter(|option| **option == "--allow-unrelated-histories"))
        .args(["HEAD", &name])
        .answer(&[0, 1, USAGE])?;
    let mut records = output::records(&merged.stdout);
    match (merged.status, records.next()) {
        (Some(0), Some(tree)) => Ok(Prediction::Clean { tree: output::id(tree)? }),
        (Some(1), Some(_)) => Ok(Prediction::Conflicts(records.map(<[u8]>::to_vec).collect())),
        (Some(USAGE), _) => predict_in_scratch_tree(cli, incoming, &name, &tuning),
        _ => Err(output::unexpected(&merged.stderr)),
    }
}

/// For git before 2.38, which has no `merge-tree --write-tree`, and before 2.43, where that takes no `-X`.
fn predict_in_scratch_tree(cli: &Cli<'_>, incoming: Incoming<'_>, name: &str, tuning: &[&str]) -> Result<Prediction> {
    let index = ScratchIndex::new()?;
    let files = index.folder.path().join("files");
    fs::create_dir(&files).cannot("create", &files)?;
    let git = |words| Ok(cli.git(words)?.on_index(&index.path()).env("GIT_WORK_TREE", &files));
    let bases = incoming.head.commit.map(|head| cli.merge_bases(head, incoming.tip)).transpose()?.unwrap_or_default();
    git("read-tree HEAD")?.read()?;
    let merge = git("merge-recursive")?.args(tuning.iter().map(|option| format!("--{option}")));
    if merge.args(bases.iter().map(Id::to_string)).args(["--", "HEAD", name]).answer(&[0, 1])?.status == Some(0) {
        return Ok(Prediction::Clean { tree: output::id(&git("write-tree")?.read()?)? });
    }
    Ok(Prediction::Conflicts(unmerged(&git("ls-files -z --unmerged")?.read()?)))
}

pub fn run(cli: &Cli<'_>, Merge { incoming, .. }: &Merge<'_>) -> Result<Vec<RepoPath>> {
    cli.await_index()?;
    let name = name_of(cli, *incoming)?;
    // Whatever the settings say, the merge is either committed or not made, and nothing else is moved.
    let mut command = cli.git("merge --quiet --commit --no-squash --no-edit --no-autostash --no-overwrite-ignore")?;
    if name != incoming.branch {
        command = command.arg("--message").arg(incoming.message());
    }
    let Err(refusal) = command.arg(name).run() else { return Ok(Vec::new()) };
    if cli.resolve("MERGE_HEAD")? != Some(incoming.tip) {
        return Err(refusal);
    }
    let conflicts = unmerged(&cli.git("ls-files -z --unmerged")?.read()?);
    // Should this fail too, the caller's own undo follows.
    let _ = cli.git("merge --abort")?.run();
    if conflicts.is_empty() { Err(refusal) } else { Ok(conflicts) }
}

/// The branch's name, for git's messages, unless a tag or a later commit has given it another meaning.
fn name_of(cli: &Cli<'_>, Incoming { branch, tip, .. }: Incoming<'_>) -> Result<String> {
    let meaning = cli.git("rev-parse")?.args([branch, "--symbolic-full-name", branch, "--"]).answer(&[0, 128])?.stdout;
    let is_plain = meaning.starts_with(format!("{tip}\nrefs/heads/{branch}\n").as_bytes());
    Ok(if is_plain { branch.to_owned() } else { tip.to_string() })
}

fn unmerged(listed: &[u8]) -> Vec<RepoPath> {
    let mut paths: Vec<_> =
        output::records(listed).filter_map(|record| Some(record.split_once_str("\t")?.1.to_vec())).collect();
    paths.dedup();
    paths
}

/// The values of an option that is spelled `-Xa`, `-X a`, `--long=a` or `--long a`.
fn values<'a>(options: &[&'a str], short: &str, long: &str) -> Vec<&'a str> {
    let value_at = |(position, option): (usize, &&'a str)| match *option {
        flag if flag == short || flag == long => options.get(position + 1).copied(),
        joined => joined.strip_prefix(short).or_else(|| joined.strip_prefix(long)?.strip_prefix('=')),
    };
    options.iter().enumerate().filter_map(value_at).collect()
}
