//! Reading and appending to reflogs.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
};

use bstr::ByteSlice;

use crate::{
    error::{IoContext, Result},
    fs::confined,
    git::{
        BranchName, Repository,
        config::identity::Identities,
        model::*,
        native::{Attempt, Native},
        objects::signature,
    },
};

/// The reason in the first line of a new worktree's reflog.
pub const CREATED: &str = "worktree: created";

/// A line for a reflog, but for the ids.
pub struct LogEntry {
    signature: String,
    pub reason: String,
    /// In a bare repository, git only goes on with a log that is there.
    starts_logs: bool,
}

impl LogEntry {
    pub fn new(native: &Native, reason: &str) -> Attempt<Self> {
        let environment = native.call.environment();
        let identities = Identities::configured(&native.config, environment).completed_by("unknown", "unknown");
        let reason = reason.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
        let Native { layout, config, .. } = native;
        let is_bare = layout.top == layout.git_dir && !config.is_false("core.bare");
        let signature = signature::of(&identities.committer, environment)?;
        Ok(Self { signature, reason, starts_logs: !is_bare || config.get("core.logallrefupdates").is_some() })
    }

    pub fn append(&self, log: &Path, old: Option<Id>, new: Id) -> Result<()> {
        if !self.starts_logs && !log.is_file() {
            return Ok(());
        }
        let open = || File::options().append(true).create(true).open(log);
        // Twice, since someone who deletes a neighbouring branch may prune the folder in between.
        let make_way = |_| {
            let _ = (confined::remove_empty_folders(log), log.parent().map(fs::create_dir_all));
            open()
        };
        let line = format!("{} {new} {}\t{}\n", old.unwrap_or(new.kind().null()), self.signature, self.reason);
        let file = open().or_else(make_way).or_else(make_way);
        file.and_then(|mut file| file.write_all(line.as_bytes())).cannot("append to", log)
    }
}

impl Repository {
    /// HEAD's reflog, oldest first.
    pub fn head_moves(&self) -> Result<Vec<HeadMove>> {
        self.moves_of(None)
    }

    /// The reflog of HEAD or of a branch, oldest first.
    pub fn moves_of(&self, branch: Option<&BranchName>) -> Result<Vec<HeadMove>> {
        let name = branch.map_or_else(|| "HEAD".to_owned(), BranchName::full_name);
        self.read_refs(|refs| refs.log(&name), |git| git.moves_of(&name))
    }

    /// The commits that the branch has stood on, oldest first. Git may have pruned some of them.
    pub fn former_tips(&self, branch: &BranchName) -> Result<Vec<Id>> {
        Ok(self.moves_of(Some(branch))?.iter().map(|moved| moved.to).collect())
    }
}

/// The lines of a reflog that is a file.
pub(super) fn parse(log: &[u8]) -> Vec<HeadMove> {
    let parse = |line: &[u8]| {
        let (header, reason) = line.split_once_str("\t").unwrap_or((line, b""));
        let mut ids = header.fields().map(|hex| Id::from_hex(hex).ok());
        Some(HeadMove {
            from: ids.next()?.filter(|id| !id.is_null()),
            to: ids.next()??,
            reason: reason.to_str_lossy().into(),
        })
    };
    log.lines().filter_map(parse).collect()
}
