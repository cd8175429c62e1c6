//! Checkouts that begin with files which an earlier checkout wrote.

use std::path::Path;

use crate::{
    error::Result,
    fs::{RepoPath, confined::Kind, stamp::Stamp},
    git::{Id, Repository},
};

/// When a checkout turns LF into CRLF.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Crlf {
    Never,
    IfText,
    Always,
}

/// All that decides what a checkout writes for one file. Both routes write the same for the same recipe.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Recipe {
    pub blob: Id,
    pub kind: Kind,
    pub crlf: Crlf,
}

/// A file that an earlier checkout could supply. One with a filter never is, since a filter may write anything.
pub struct Reusable<'a> {
    pub path: &'a RepoPath,
    pub recipe: Recipe,
}

/// A checkout calls these in their order. The files are sorted by path, and the stamps are in the files' order.
pub trait FileSupplier {
    /// Puts those of the files that it has into the checkout's folder, and nothing else.
    fn supply(&self, files: &[Reusable<'_>]) -> Result<Vec<Option<Stamp>>>;

    /// The rest have been written, and nobody has had the chance to change one.
    fn remember(&self, files: &[Reusable<'_>], stamps: &[Option<Stamp>]) -> Result<()>;

    /// The worktree has its index, and its post-checkout hook is next.
    fn before_hook(&self) -> Result<()> {
        Ok(())
    }
}

impl Repository {
    /// Otherwise only `git worktree add` as a whole gives the right result.
    pub fn allows_supplied_files(&self) -> Result<bool> {
        let config = self.config()?;
        Ok(!["core.sparsecheckout", "core.splitindex", "core.ignorestat"].iter().any(|key| config.is_true(key))
            && !config.declares_hook("post-checkout"))
    }

    /// Writes a commit's reusable files into `folder`, which exists. It registers nothing, and runs no hook or filter.
    pub fn check_out_unregistered(&self, folder: &Path, tip: Id, supplier: &dyn FileSupplier) -> Result<()> {
        self.write(
            "check_out_unregistered",
            |native| native.check_out_unregistered(folder, tip, supplier),
            |git| git.check_out_unregistered(folder, tip, supplier),
        )
    }
}
