//! Reading and writing objects and packs with git.

use bstr::ByteSlice;

use super::{Cli, output};
use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPathBuf,
        confined::{self, Kind},
    },
    git::{StoredCommit, model::*},
};

/// Git's output is held in memory.
const BLOBS_PER_COMMAND: usize = 64;

fn lines<'a>(prefix: &str, ids: impl IntoIterator<Item = &'a Id>) -> Vec<u8> {
    ids.into_iter().flat_map(|id| format!("{prefix}{id}\n").into_bytes()).collect()
}

impl Cli<'_> {
    pub fn read_commits(&self, ids: &[Id]) -> Result<Vec<StoredCommit>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let printed = self.git("cat-file --batch")?.input(&lines("", ids)).read()?;
        let mut rest = &printed[..];
        let mut next = || {
            let (header, after) = rest.split_once_str("\n")?;
            let (content, after) =
                after.split_at_checked(header.split_once_str(" commit ")?.1.to_str().ok()?.parse().ok()?)?;
            rest = after.get(1..)?;
            Some(content)
        };
        ids.iter().map(|id| StoredCommit::parse(*id, next().unwrap_or_default())).collect()
    }

    pub fn remote_tip(&self, name: &str) -> Result<Option<Id>> {
        if self.known_ref(name) == Some(None) { Ok(None) } else { self.resolve(name) }
    }

    pub fn missing(&self, kind: ObjectKind, ids: &[Id]) -> Result<Vec<Id>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let kinds =
            self.git("cat-file --batch-check=%(objecttype)")?.wherever_its_files_are().input(&lines("", ids)).read()?;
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
}
