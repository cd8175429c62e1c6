//! The one reader of HEAD, refs, reflogs and the state of git's commands, in whichever form the repository has them.

use std::{fs, io, path::Path};

use bstr::ByteSlice;

use super::{
    packed::PackedRefs,
    reflog,
    reftable::{Record, Stack},
};
use crate::{
    call::Call,
    error::{IoContext, Result},
    fs::{RepoPath, platform, walk},
    git::{
        BranchName, HashKind, HeadMove, Id, Layout,
        native::{Attempt, decline},
    },
};

/// The folders of the refs that each working tree has for itself.
const OWN_FOLDERS: [&str; 3] = ["refs/bisect/", "refs/rewritten/", "refs/worktree/"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefFormat {
    /// Loose files, and `packed-refs`.
    Files,
    Reftable,
    /// The refs lie outside the git folder, or in a form that only git knows.
    Unknown,
}

impl RefFormat {
    /// Needs no settings, since those may depend on HEAD. Every other format has a file in the place of `refs/heads`.
    pub fn of(layout: &Layout) -> Result<Self> {
        let inspect = |path: &Path| fs::metadata(path).unless_missing("inspect", path);
        Ok(match inspect(&layout.common_dir.join("refs/heads"))? {
            Some(heads) if heads.is_dir() => Self::Files,
            _ if inspect(Stack::of(&layout.common_dir).folder())?.is_some() => Self::Reftable,
            Some(_) => Self::Unknown,
            None => Self::Files,
        })
    }

    /// Whether git keeps this piece of a command's state as a file or a folder of that name. Otherwise it is a ref.
    pub fn has_file_for(self, name: &str) -> bool {
        let is_ref = match name {
            "FETCH_HEAD" | "MERGE_HEAD" => false,
            "HEAD" | "AUTO_MERGE" | "MERGE_AUTOSTASH" => true,
            _ => name.ends_with("_HEAD"),
        };
        self == Self::Files || !is_ref
    }
}

/// The refs as one working tree sees them. What it declines, only git can answer.
#[derive(Clone, Copy)]
pub struct RefStore<'a> {
    git_dir: &'a Path,
    common_dir: &'a Path,
    format: RefFormat,
}

impl<'a> RefStore<'a> {
    pub fn of(layout: &'a Layout) -> Result<Self> {
        Ok(Self::with(layout, RefFormat::of(layout)?))
    }

    pub fn with(layout: &'a Layout, format: RefFormat) -> Self {
        Self { git_dir: &layout.git_dir, common_dir: &layout.common_dir, format }
    }

    /// The own refs of a registration that has been moved out of the repository's list.
    pub fn kept_in(folder: &'a Path) -> Result<Self> {
        let stack = Stack::of(folder);
        let has_stack = stack.folder().try_exists().cannot("inspect", stack.folder())?;
        let format = if has_stack { RefFormat::Reftable } else { RefFormat::Files };
        Ok(Self { git_dir: folder, common_dir: folder, format })
    }

    /// `None` if HEAD is detached.
    pub fn head_branch(&self) -> Attempt<Option<BranchName>> {
        match self.find("HEAD")? {
            None => decline!("a missing HEAD"),
            Some(Record::Symbolic(name)) => match name.to_str().ok().and_then(BranchName::of_ref) {
                None => decline!("a HEAD that names no branch"),
                branch => Ok(branch),
            },
            Some(_) => Ok(None),
        }
    }

    /// `name` is HEAD, or a whole name such as `refs/heads/main`.
    pub fn read(&self, name: &str, hash_kind: HashKind) -> Attempt<Option<Id>> {
        match self.find(name)? {
            Some(Record::Direct(id)) if id.kind() == hash_kind => Ok(Some(id)),
            Some(_) => decline!("a ref that is symbolic or damaged"),
            // The loose file comes first, because git packs a ref before it deletes the loose file.
            None if self.format == RefFormat::Files => PackedRefs::open(self.common_dir, hash_kind)?.find(name),
            None => Ok(None),
        }
    }

    /// Whether there is any ref in a shared folder such as `refs/replace`.
    pub fn has_any_below(&self, folder: &str, hash_kind: HashKind) -> Attempt<bool> {
        if let Some(stack) = self.stack_of(folder)? {
            return Ok(!stack.below(folder)?.is_empty());
        }
        let path = self.common_dir.join(folder);
        let loose = fs::read_dir(&path).unless_missing("list", &path)?;
        Ok(loose.is_some_and(|mut entries| entries.next().is_some())
            || PackedRefs::open(self.common_dir, hash_kind)?.has_any_below(folder)?)
    }

    /// What the working tree's own refs in a folder such as `refs/worktree` name. Git never packs those.
    pub fn own_below(&self, call: &Call, folder: &str) -> Attempt<Vec<Id>> {
        let mut found = Vec::new();
        match self.stack_of(&format!("{folder}/"))? {
            Some(stack) => found = stack.below(folder)?,
            None if self.git_dir.join(folder).is_dir() => {
                for file in walk::files(call, self.git_dir, RepoPath::new(folder.as_bytes())?)? {
                    found.extend(read_file(&file.under(self.git_dir))?.as_deref().map(parse_loose));
                }
            }
            None => {}
        }
        Ok(found.into_iter().filter_map(direct).collect())
    }

    /// Whether git has left this piece of a command's state, such as CHERRY_PICK_HEAD or `rebase-merge`.
    pub fn has_state(&self, name: &str) -> Attempt<bool> {
        if !self.format.has_file_for(name) {
            return Ok(self.find(name)?.is_some());
        }
        let path = self.git_dir.join(name);
        Ok(fs::metadata(&path).unless_missing("inspect", &path)?.is_some())
    }

    /// The ids in such a piece of state. Only MERGE_HEAD has several.
    pub fn ids_in_state(&self, name: &str) -> Attempt<Vec<Id>> {
        if !self.format.has_file_for(name) {
            return Ok(Vec::from_iter(self.find(name)?.and_then(direct)));
        }
        let text = read_file(&self.git_dir.join(name))?.unwrap_or_default();
        Ok(text.fields().filter_map(|hex| Id::from_hex(hex).ok()).collect())
    }

    /// Whether a name without `refs/` may mean something outside that folder, as FETCH_HEAD does.
    pub fn is_outside_refs(&self, name: &str) -> Attempt<bool> {
        Ok(self.git_dir.join(name).is_file() || self.format != RefFormat::Files && self.find(name)?.is_some())
    }

    /// The reflog of HEAD or of a whole name, oldest first.
    pub fn log(&self, name: &str) -> Attempt<Vec<HeadMove>> {
        if let Some(stack) = self.stack_of(name)? {
            return stack.log(name);
        }
        Ok(reflog::parse(&read_file(&self.folder_of(name).join("logs").join(name))?.unwrap_or_default()))
    }

    /// Does not look into `packed-refs`.
    fn find(&self, name: &str) -> Attempt<Option<Record>> {
        if let Some(stack) = self.stack_of(name)? {
            return stack.find(name);
        }
        Ok(read_file(&self.folder_of(name).join(name))?.as_deref().map(parse_loose))
    }

    /// The git folder that holds the ref.
    fn folder_of(&self, name: &str) -> &'a Path {
        let is_own = !name.starts_with("refs/") || OWN_FOLDERS.iter().any(|folder| name.starts_with(folder));
        if is_own { self.git_dir } else { self.common_dir }
    }

    /// `None` if the refs are files.
    fn stack_of(&self, name: &str) -> Attempt<Option<Stack>> {
        match self.format {
            RefFormat::Files => Ok(None),
            RefFormat::Reftable => Ok(Some(Stack::of(self.folder_of(name)))),
            RefFormat::Unknown => decline!("its way of storing refs"),
        }
    }
}

fn direct(record: Record) -> Option<Id> {
    if let Record::Direct(id) = record { Some(id) } else { None }
}

fn parse_loose(text: &[u8]) -> Record {
    match text.strip_prefix(b"ref:") {
        Some(target) => Record::Symbolic(target.trim_ascii().to_vec()),
        None => Id::from_hex(text.trim_ascii()).map_or(Record::Damaged, Record::Direct),
    }
}

/// A folder, or a name that no file can have, is no ref.
pub(super) fn read_file(file: &Path) -> Result<Option<Vec<u8>>> {
    match platform::read(file) {
        Err(cause) if matches!(cause.kind(), io::ErrorKind::IsADirectory | io::ErrorKind::InvalidFilename) => Ok(None),
        text => text.unless_missing("read", file),
    }
}
