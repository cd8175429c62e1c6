//! Having git convert files, on their way into the repository or out of it. One command takes them all, so a filter starts once.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use super::{Cli, output, scratch::Scratch};
use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPath, RepoPathBuf,
        confined::{self, Kind},
        platform,
    },
    git::{
        Content, Convert, Drafts,
        convert::to_disk,
        is_binary,
        model::{Change, Entry, Id, ObjectKind},
    },
};

impl Cli<'_> {
    /// The blobs that `git add` would make of these files, by the attributes that are on disk.
    pub fn hash_files(&self, paths: &[&RepoPath], stores: bool) -> Result<Vec<Id>> {
        let quoted = |path: &&RepoPath| {
            let escaped = path.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n");
            [b"\"", &escaped[..], b"\"\n"].concat()
        };
        let command = self.git("hash-object --stdin-paths")?.args(stores.then_some("-w"));
        let listed = command.input(&paths.iter().flat_map(quoted).collect::<Vec<_>>()).read()?;
        let ids = listed.lines().map(output::id).collect::<Result<Vec<_>>>()?;
        if ids.len() == paths.len() { Ok(ids) } else { Err(output::unexpected(&listed)) }
    }

    pub fn files_unlike(&self, entries: &[(&RepoPath, Entry)]) -> Result<Vec<RepoPathBuf>> {
        let mut present = Vec::new();
        for &(path, entry) in entries {
            present.extend(self.is_on_disk(path)?.then_some((path, entry)));
        }
        self.unlike_their_entries(&present)
    }

    /// An index without `stat` data makes git read each file, through its filters. A missing file is unlike any entry.
    pub(super) fn unlike_their_entries(&self, entries: &[(&RepoPath, Entry)]) -> Result<Vec<RepoPathBuf>> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let scratch = self.scratch_with(entries.iter().copied())?;
        output::paths(&self.on_scratch_index("ls-files -z --modified", &scratch.index())?.read()?)
    }

    pub fn tree_with_files(&self, base: Id, paths: &[RepoPathBuf]) -> Result<Id> {
        let scratch = self.scratch()?;
        let git = |words| self.on_scratch_index(words, &scratch.index());
        let (mut present, mut gone) = (Vec::new(), Vec::new());
        for path in paths {
            let is_file = confined::inspect(&self.layout.top, path)?.is_some_and(|found| !found.is_dir());
            if is_file { &mut present } else { &mut gone }.push(path);
        }
        git("read-tree")?.arg(base.to_string()).read()?;
        git("update-index --force-remove -z --stdin")?.records(gone).read()?;
        git("update-index --add --remove --replace -z --stdin")?.records(present).read()?;
        output::id(&git("write-tree")?.read()?)
    }

    pub fn tree_with(&self, base: Id, changes: &[Change]) -> Result<Id> {
        let scratch = self.scratch()?;
        let git = |words| self.on_scratch_index(words, &scratch.index());
        let gone = changes.iter().filter(|change| change.new.is_none()).map(|change| &change.path);
        let lines = changes.iter().filter_map(|change| Some(output::index_line(&change.path, change.new?, 0)));
        git("read-tree")?.arg(base.to_string()).read()?;
        git("update-index --force-remove -z --stdin")?.records(gone).read()?;
        git("update-index -z --index-info")?.records(lines).read()?;
        output::id(&git("write-tree")?.read()?)
    }

    /// Git reads no index here, so it would convert a file that was committed with CRLF, which `git add` leaves so.
    pub fn store_as_file(&self, path: &RepoPath, content: &[u8], tracked: Option<Id>) -> Result<Id> {
        if let Some(tracked) = tracked.filter(|_| content.contains_str("\r\n"))
            && self.text(tracked)?.is_some_and(|text| text.contains_str("\r\n"))
            && self.with_attribute("filter", &[path])?.is_empty()
        {
            return self.store(ObjectKind::Blob, content);
        }
        let command = self.git_with("core.safecrlf=false", "hash-object -w --stdin --path")?;
        output::id(&command.arg(platform::argument(path)).input(content).read()?)
    }

    pub fn checked_out(&self, path: &RepoPath, blob: Id) -> Result<Vec<u8>> {
        self.git("cat-file --filters --path")?.arg(platform::argument(path)).arg(blob.to_string()).read()
    }

    pub fn with_attribute(&self, name: &str, paths: &[&RepoPath]) -> Result<HashSet<RepoPathBuf>> {
        // Each answer is the path, the attribute's name and its value.
        let answers = self.git("check-attr -z --stdin")?.arg(name).records(paths).read()?;
        let values = answers.split_str("\0").skip(2).step_by(3);
        let found = paths.iter().zip(values).filter(|(_, value)| !matches!(*value, b"unspecified" | b"unset" | b"set"));
        Ok(found.map(|(path, _)| (*path).to_owned()).collect())
    }

    pub fn convert(&self, files: &[Change], how: Convert) -> Result<Vec<Content>> {
        let config = self.config()?;
        let folder = Drafts::of(self.layout).converted;
        let blobs: Vec<_> = to_disk::blobs(files).collect();
        if how == Convert::Verbatim {
            let ids: Vec<_> = blobs.iter().map(|(_, entry, _)| entry.id).collect();
            confined::make_folder(&folder)?;
            self.each_blob(&ids, &|position, content| {
                let (Change { path, .. }, _, kind) = blobs[position];
                let file = path.under(&folder);
                confined::make_parents(&folder, path)?;
                confined::create(&file, config.kind_on_disk(kind), content).map(drop).cannot("write", &file)
            })?;
        } else {
            let scratch = self.scratch_with(blobs.iter().map(|(file, entry, _)| (&*file.path, *entry)))?;
            if config.is_partial_clone() {
                // A diff fetches all of its missing blobs at once, which `checkout-index` would fetch one by one.
                let diff = self.on_scratch_index("diff-index --cached --shortstat", &scratch.index())?;
                diff.arg(self.tree_or_empty(None)?.to_string()).read()?;
            }
            self.check_out_all(&scratch.index(), &folder)?;
        }
        let content = |&(file, _, kind): &(&Change, Entry, Kind)| {
            Content::in_file(file.path.under(&folder), config.kind_on_disk(kind))
        };
        Ok(blobs.iter().map(content).collect())
    }

    pub fn smudged_texts(&self, files: &[(&RepoPath, Entry)]) -> Result<Vec<Option<Vec<u8>>>> {
        let scratch = self.scratch_with(files.iter().copied())?;
        let folder = scratch.path().join("files");
        self.check_out_all(&scratch.index(), &folder)?;
        let read = |file: PathBuf| Ok(Some(fs::read(&file).cannot("read", &file)?).filter(|it| !is_binary(it)));
        files.iter().map(|(path, _)| read(path.under(&folder))).collect()
    }

    /// A scratch index that has only these entries.
    fn scratch_with<'a>(&self, entries: impl Iterator<Item = (&'a RepoPath, Entry)>) -> Result<Scratch> {
        let scratch = self.scratch()?;
        let lines = entries.map(|(path, entry)| output::index_line(path, entry, 0));
        self.on_scratch_index("update-index -z --index-info", &scratch.index())?.records(lines).read()?;
        Ok(scratch)
    }

    /// Writes all the files of `index` below `folder`, where none of them is yet.
    pub fn check_out_all(&self, index: &Path, folder: &Path) -> Result<()> {
        let prefix = [b"--prefix=", &*platform::to_bytes(folder), b"/"].concat();
        let prefix = (folder != self.layout.top).then(|| platform::argument(&prefix));
        self.git("checkout-index --all")?.args(prefix).on_index(index).run(&[])
    }
}
