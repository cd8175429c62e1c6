//! Taking a working tree's state to another repository, with git.
//!
//! Whatever writes here runs no hook, since the hooks' folder may be among the files that have just arrived.

use std::{collections::HashSet, fs};

use bstr::ByteSlice;

use super::{Cli, output};
use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPathBuf,
        confined::{self, Kind},
        remove,
    },
    git::{model::*, transfer::*},
};

/// What goes with the markers of [`Unfinished`].
const LEFT_BY_GIT: [&str; 6] = ["MERGE_MSG", "MERGE_MODE", "MERGE_RR", "MERGE_AUTOSTASH", "AUTO_MERGE", "REBASE_HEAD"];
/// Git's output is held in memory.
const BLOBS_PER_COMMAND: usize = 64;

fn lines<'a>(prefix: &str, ids: impl IntoIterator<Item = &'a Id>) -> Vec<u8> {
    ids.into_iter().flat_map(|id| format!("{prefix}{id}\n").into_bytes()).collect()
}

/// For `update-index --index-info`.
fn index_line(path: &RepoPathBuf, Entry { mode, id }: Entry, stage: u8) -> Vec<u8> {
    [format!("{:o} {id} {stage}\t", mode.bits()).as_bytes(), path.as_bytes()].concat()
}

impl Cli<'_> {
    pub fn remote_tip(&self, name: &str) -> Result<Option<Id>> {
        self.resolve(name)
    }

    pub fn index_changes(&self) -> Result<IndexChanges> {
        let head = self.tree_or_empty(self.head()?.commit)?.to_string();
        let changes = |intended| {
            let command = self.git("diff-index --cached -z --raw --no-renames --ignore-submodules=none")?;
            output::changes(&command.args(["--diff-filter=u", intended, &head, "--"]).read()?)
        };
        let (staged, with_intended) = (changes("--ita-invisible-in-index")?, changes("--ita-visible-in-index")?);
        let added: HashSet<_> = staged.iter().filter(|it| it.new.is_some()).map(|it| &it.path).collect();
        let intended = with_intended.into_iter().filter(|it| it.new.is_some() && !added.contains(&it.path));
        let listed = output::index_entries(&self.git("ls-files -z -t --unmerged --resolve-undo")?.read()?)?;
        let side = |it: output::IndexEntry| Side {
            path: it.path,
            stage: it.stage,
            entry: it.entry,
            is_resolved: it.is_resolved,
        };
        let (intended, sides) = (intended.map(|it| it.path).collect(), listed.into_iter().map(side).collect());
        Ok(IndexChanges { staged, sides, intended })
    }

    pub fn missing(&self, kind: ObjectKind, ids: &[Id]) -> Result<Vec<Id>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let kinds = self.git("cat-file --batch-check=%(objecttype)")?.input(&lines("", ids)).read()?;
        Ok(ids.iter().zip(kinds.lines()).filter(|(_, found)| *found != kind.as_bytes()).map(|(id, _)| *id).collect())
    }

    pub fn is_connected(&self, tips: &[Id], beyond: &[Id]) -> Result<bool> {
        let command = self.git("rev-list --objects --quiet --stdin")?;
        Ok(command.input(&lines("", tips)).input(&lines("^", beyond)).answer(&[0, 128])?.status == Some(0))
    }

    /// With a bitmap, git would also leave out what only older commits have, which a shallow clone lacks.
    pub fn pack(&self, PackContent { tips, beyond, blobs }: PackContent<'_>) -> Result<Vec<u8>> {
        let command = self.git("pack-objects --revs --stdout --quiet --delta-base-offset --no-use-bitmap-index")?;
        command.input(&lines("", tips.iter().chain(blobs))).input(&lines("^", beyond)).read()
    }

    pub fn unpack(&self, pack: &[u8]) -> Result<()> {
        self.git("index-pack --stdin")?.input(pack).read().map(drop)
    }

    pub fn store_unfiltered(&self, files: &[(RepoPathBuf, Kind)]) -> Result<Vec<Option<Id>>> {
        // Git would follow a link, and reads the names line by line.
        let is_plain =
            |(path, kind): &(RepoPathBuf, Kind)| *kind != Kind::Symlink && path.find_byteset("\r\n").is_none();
        let names = files.iter().filter(|file| is_plain(file)).map(|(path, _)| [b"./", &path[..], b"\n"].concat());
        let command =
            self.git("hash-object -w --no-filters --stdin-paths")?.input(&names.flatten().collect::<Vec<_>>());
        // It stops at a file that is gone. That one and the rest are then stored one by one.
        let stored = command.answer(&[0, 128])?.stdout;
        let mut stored = stored.lines();
        let store = |file @ (path, kind): &(RepoPathBuf, Kind)| {
            if let Some(id) = is_plain(file).then(|| stored.next()).flatten() {
                return output::id(id).map(Some);
            }
            let full = path.under(&self.layout.top);
            let content = confined::read(&full, *kind).unless_missing("read", &full)?;
            content.map(|content| self.store(ObjectKind::Blob, &content)).transpose()
        };
        files.iter().map(store).collect()
    }

    pub fn each_blob(&self, ids: &[Id], take: &dyn Fn(usize, &[u8]) -> Result<()>) -> Result<()> {
        for (batch, ids) in ids.chunks(BLOBS_PER_COMMAND).enumerate() {
            let printed = self.git("cat-file --batch=%(objectsize)")?.input(&lines("", ids)).read()?;
            let mut rest = &printed[..];
            for position in 0..ids.len() {
                let parsed = rest.split_once_str("\n").and_then(|(size, after)| {
                    let (content, after) = after.split_at_checked(size.to_str().ok()?.parse().ok()?)?;
                    Some((content, after.get(1..)?))
                });
                let (content, after) = parsed.ok_or_else(|| output::unexpected(rest))?;
                take(batch * BLOBS_PER_COMMAND + position, content)?;
                rest = after;
            }
        }
        Ok(())
    }

    fn without_hooks(&self, words: &'static str) -> Result<super::command::Git<'_>> {
        self.git_with("core.hooksPath=/dev/null", words)
    }

    pub fn reset(&self, reset: &Reset<'_>) -> Result<()> {
        self.await_index()?;
        let paths = reset.entries.iter().map(|(path, _)| path);
        self.without_hooks("update-index --force-remove -z --stdin")?.records(paths).read()?;
        // An entry that takes the place of sides leaves git remembering them.
        let sides = reset.sides.iter().map(|side| index_line(&side.path, side.entry, side.stage));
        let entries = reset.entries.iter().filter_map(|(path, entry)| Some(index_line(path, (*entry)?, 0)));
        self.without_hooks("update-index --clear-resolve-undo -z --index-info")?
            .records(sides.chain(entries))
            .read()?;
        if !reset.intended.is_empty() {
            let add = "--literal-pathspecs add --intent-to-add --force --pathspec-from-file=- --pathspec-file-nul";
            self.without_hooks(add)?.records(reset.intended).read()?;
        }
        self.reset_head(reset)?;
        self.reset_unfinished(reset.unfinished)
    }

    fn reset_head(&self, &Reset { branch, commit, .. }: &Reset<'_>) -> Result<()> {
        let (head, name) = (self.head()?, branch.full_name());
        if head.branch.as_ref() != Some(branch) {
            self.without_hooks("symbolic-ref HEAD")?.arg(&name).run(&[])?;
        }
        match commit {
            _ if self.branch_tip(branch)? == commit => Ok(()),
            Some(commit) => {
                self.without_hooks("update-ref -m")?.args([Reset::REASON, &name, &commit.to_string()]).run(&[])
            }
            None => self.without_hooks("update-ref -d")?.arg(&name).run(&[]),
        }
    }

    fn reset_unfinished(&self, unfinished: Option<(Unfinished, &[Id], &str)>) -> Result<()> {
        let git_dir = &self.layout.git_dir;
        for name in Unfinished::ALL.map(|kind| kind.marker).into_iter().chain(LEFT_BY_GIT) {
            remove::file(&git_dir.join(name)).or_else(|_| remove::tree(&git_dir.join(name)))?;
        }
        // What is left is in a reftable.
        if let Some(left) = self.unfinished()? {
            self.without_hooks("update-ref -d")?.arg(left.marker).run(&[])?;
        }
        let Some((kind, commits, message)) = unfinished else { return Ok(()) };
        let write = |name, text: &[u8]| fs::write(git_dir.join(name), text).cannot("write", &git_dir.join(name));
        write("MERGE_MSG", message.as_bytes())?;
        match commits {
            [commit] if kind != Unfinished::MERGE => {
                self.without_hooks("update-ref")?.args([kind.marker, &commit.to_string()]).run(&[])
            }
            _ => write(kind.marker, &lines("", commits)),
        }
    }

    pub fn restore_files_without_hooks(&self, paths: &[RepoPathBuf]) -> Result<()> {
        self.without_hooks("checkout-index --force --index -z --stdin")?.records(paths).read().map(drop)
    }
}
