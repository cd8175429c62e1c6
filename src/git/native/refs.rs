//! Branches and HEAD, as loose files and in `packed-refs`.
//!
//! Libgit2 is not used here, because the locks of a killed process must be recognisable as ours.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use bstr::ByteSlice;

use super::{Native, allow::Topic, decline, signature};
use crate::{
    error::{IoContext, Result, fail},
    fault,
    fs::{
        atomic::{self, Survives},
        confined, remove,
    },
    git::{identity::Identities, layout::Layout, lock::GitLock, model::*, names},
};

const BRANCHES: &str = "refs/heads/";

pub fn head_branch(layout: &Layout) -> Result<Option<String>> {
    let Some(text) = read_loose(&layout.git_dir.join("HEAD"))? else { decline!("a missing HEAD") };
    match text.strip_prefix(b"ref:").map(|name| name.trim_ascii().to_str().ok()?.strip_prefix(BRANCHES)) {
        None => Ok(None),
        Some(Some(branch)) if names::is_branch_name(branch) => Ok(Some(branch.to_owned())),
        // Reftable leaves such a HEAD, to keep out those who cannot read it.
        Some(_) => decline!("its way of storing refs (reftable)"),
    }
}

pub fn head(layout: &Layout) -> Result<Head> {
    let branch = head_branch(layout)?;
    let commit = match &branch {
        Some(branch) => branch_tip(layout, branch)?,
        None => read_loose(&layout.git_dir.join("HEAD"))?.map(|text| parse(&text)).transpose()?,
    };
    Ok(Head { branch, commit })
}

pub fn branch_tip(layout: &Layout, branch: &str) -> Result<Option<Id>> {
    if !names::is_branch_name(branch) {
        return Ok(None);
    }
    // In this order, because git packs a ref before it deletes the loose file.
    if let Some(text) = read_loose(&layout.common_dir.join(BRANCHES).join(branch))? {
        return parse(&text).map(Some);
    }
    let packed = read_packed(layout)?;
    packed_line(&packed, branch).map(|line| parse(packed[line].fields().next().unwrap_or_default())).transpose()
}

pub fn has_replacements(layout: &Layout) -> Result<bool> {
    let has_loose =
        fs::read_dir(layout.common_dir.join("refs/replace")).is_ok_and(|mut entries| entries.next().is_some());
    Ok(has_loose || read_packed(layout)?.contains_str(" refs/replace/"))
}

fn parse(text: &[u8]) -> Result<Id> {
    match Id::from_hex(text.trim_ascii()) {
        Ok(id @ Id::Sha1(_)) => Ok(id),
        _ => decline!("a ref that holds {:?}", text.as_bstr()),
    }
}

fn read_loose(file: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(file) {
        Err(cause) if matches!(cause.kind(), io::ErrorKind::IsADirectory | io::ErrorKind::InvalidFilename) => Ok(None),
        text => text.unless_missing("read", file),
    }
}

fn read_packed(layout: &Layout) -> Result<Vec<u8>> {
    Ok(read_loose(&layout.common_dir.join("packed-refs"))?.unwrap_or_default())
}

fn packed_line(packed: &[u8], branch: &str) -> Option<std::ops::Range<usize>> {
    let ending = format!(" {BRANCHES}{branch}\n");
    let name_start = packed.find(&ending)?;
    Some(packed[..name_start].rfind_byte(b'\n').map_or(0, |newline| newline + 1)..name_start + ending.len())
}

fn allow_writing(native: &Native) -> Result<()> {
    native.allow(&[Topic::Files])?;
    native.allow_without_hooks(&["reference-transaction"])
}

/// The caller holds the file's lock.
fn replace(layout: &Layout, file: &Path, content: &[u8]) -> Result<()> {
    atomic::write(file, &layout.private_file(file, "ref"), content, Survives::Kill)
}

/// A line for a reflog, but for the ids.
struct LogEntry(String);

impl LogEntry {
    fn new(native: &Native, reason: &str) -> Result<Self> {
        let identities = Identities::configured(&native.config, native.call.environment()).or("unknown", "unknown");
        let reason = reason.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
        Ok(Self(format!("{}\t{reason}\n", signature::of(&identities.committer, native.call.environment())?)))
    }

    fn append(&self, log: &Path, old: Option<Id>, new: Id) -> Result<()> {
        let open = || File::options().append(true).create(true).open(log);
        // Twice, since someone who deletes a neighbouring branch may prune the folder in between.
        let make_way = |_| {
            let _ = (confined::remove_empty_folders(log), log.parent().map(fs::create_dir_all));
            open()
        };
        let line = format!("{} {new} {}", old.unwrap_or(new.kind().null()), self.0);
        open()
            .or_else(make_way)
            .or_else(make_way)
            .and_then(|mut file| file.write_all(line.as_bytes()))
            .cannot("write", log)
    }
}

pub fn create_branch(native: &Native, branch: &str, tip: Id) -> Result<()> {
    allow_writing(native)?;
    let (layout, entry) = (&native.layout, LogEntry::new(native, "branch: Created from HEAD")?);
    for above in confined::parents(branch.as_bytes()).map(ByteSlice::to_str_lossy) {
        if branch_tip(layout, &above)?.is_some() {
            fail!(BranchExists, "The branch {branch} cannot be created, because the branch {above} exists");
        }
    }
    let file = layout.common_dir.join(BRANCHES).join(branch);
    let _lock = GitLock::acquire(layout, &file)?;
    if branch_tip(layout, branch)?.is_some() {
        fail!(BranchExists, "The branch {branch} already exists");
    }
    if read_packed(layout)?.contains_str(format!(" {BRANCHES}{branch}/"))
        || file.is_dir() && confined::remove_empty_folders(&file).is_err()
    {
        fail!(BranchExists, "The branch {branch} cannot be created, because a branch below {branch}/ exists");
    }
    entry.append(&layout.common_dir.join("logs").join(BRANCHES).join(branch), None, tip)?;
    replace(layout, &file, format!("{tip}\n").as_bytes())
}

pub fn delete_branch(native: &Native, branch: &str) -> Result<()> {
    allow_writing(native)?;
    if let Some(key) = native.config.key_starting_with(&format!("branch.{branch}.")) {
        decline!("the setting {key}");
    }
    let layout = &native.layout;
    let roots = [layout.common_dir.join(BRANCHES), layout.common_dir.join("logs").join(BRANCHES)];
    {
        let packed_file = layout.common_dir.join("packed-refs");
        let _locks = (GitLock::acquire(layout, &roots[0].join(branch))?, GitLock::acquire(layout, &packed_file)?);
        let mut packed = read_packed(layout)?;
        if let Some(line) = packed_line(&packed, branch) {
            packed.drain(line);
            replace(layout, &packed_file, &packed)?;
        }
        roots.iter().try_for_each(|root| remove::file(&root.join(branch)))?;
    }
    roots.iter().for_each(|root| confined::prune_parents(root, branch.as_bytes()));
    Ok(())
}

/// Starts the reflog of a new worktree's HEAD.
pub fn log_checkout(native: &Native) -> Result<impl FnOnce(&Path, Id) -> Result<()> + use<>> {
    allow_writing(native)?;
    let entry = LogEntry::new(native, "worktree: created")?;
    Ok(move |git_dir: &Path, tip| entry.append(&git_dir.join("logs/HEAD"), None, tip))
}

/// The right to move HEAD, and its branch, on from where they were seen.
pub struct HeadUpdate<'a> {
    layout: &'a Layout,
    from: &'a Head,
    entry: LogEntry,
    _locks: Vec<GitLock>,
}

impl<'a> HeadUpdate<'a> {
    pub fn lock(native: &'a Native, from: &'a Head, reason: &str) -> Result<Self> {
        allow_writing(native)?;
        let (layout, entry) = (&native.layout, LogEntry::new(native, reason)?);
        let branch = from.branch.as_ref().map(|branch| layout.common_dir.join(BRANCHES).join(branch));
        let files = [layout.git_dir.join("HEAD")].into_iter().chain(branch);
        let locks = files.map(|file| GitLock::acquire(layout, &file)).collect::<Result<_>>()?;
        if head(layout)? != *from {
            fail!(
                FileChanged,
                "Another program moved the HEAD of {} during this call. Try again",
                layout.top.display()
            );
        }
        Ok(Self { layout, from, entry, _locks: locks })
    }

    /// Lets the user undo a merge with `git reset ORIG_HEAD`.
    pub fn remember_origin(&self) -> Result<()> {
        let write = |id| replace(self.layout, &self.layout.git_dir.join("ORIG_HEAD"), format!("{id}\n").as_bytes());
        self.from.commit.map_or(Ok(()), write)
    }

    pub fn commit(self, to: Id) -> Result<()> {
        let Self { layout, from, entry, .. } = &self;
        fault::point("ref-locked");
        entry.append(&layout.git_dir.join("logs/HEAD"), from.commit, to)?;
        let file = match &from.branch {
            Some(branch) => {
                entry.append(&layout.common_dir.join("logs").join(BRANCHES).join(branch), from.commit, to)?;
                layout.common_dir.join(BRANCHES).join(branch)
            }
            None => layout.git_dir.join("HEAD"),
        };
        replace(layout, &file, format!("{to}\n").as_bytes())
    }
}
