//! The ignored paths that a tool makes again, and that may therefore be deleted.

use std::path::Path;

use crate::{
    fs::{RepoPath, database},
    git::ignore::Rules,
};

/// `docs/internals/worktree-rules.md` has the same list.
const NAMES: [&str; 13] = [
    "node_modules",
    "bower_components",
    "__pycache__",
    ".gradle",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".vite",
    ".eslintcache",
    ".DS_Store",
    "Thumbs.db",
];
const ENDINGS: [&str; 2] = [".pyc", ".tsbuildinfo"];
/// Cargo, pytest and others put the first into their folders. The second marks a virtual environment.
const MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

#[derive(Default)]
pub struct Caches {
    declared: Rules,
}

impl Caches {
    /// The usual ones, and those that the caller has named by patterns in gitignore syntax.
    pub fn and(patterns: &[String]) -> Self {
        Self { declared: Rules::default().with(RepoPath::TOP, patterns.join("\n").as_bytes()) }
    }

    /// `path` lies below `top`, and git tracks nothing in it.
    pub fn has(&self, top: &Path, path: &RepoPath, is_folder: bool) -> bool {
        NAMES.iter().any(|name| path.name().as_bytes() == name.as_bytes())
            || !is_folder && ENDINGS.iter().any(|ending| path.ends_with(ending.as_bytes()))
            || self.declared.excludes(path, is_folder)
            || database::owner_of(path).is_some_and(|owner| !is_folder && self.declared.excludes(owner, false))
            || path.parents().any(|folder| self.declared.excludes(folder, true))
            || is_folder && MARKERS.iter().any(|marker| path.under(top).join(marker).is_file())
    }
}
