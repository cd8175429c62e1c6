//! Remembering that an item's commit was refused. A caller that goes on to land the item, and then removes it, would
//! otherwise take the work that it meant to commit out of sight.

use std::{fs, path::PathBuf};

use crate::{
    error::{IoContext, Result, error},
    fs::remove,
    git::{IfDamaged, Look, Repository},
};

/// It has the commit that HEAD was at. An empty one, as a full disk leaves it, stands for any.
fn file(tree: &Repository) -> PathBuf {
    tree.layout.git_dir.join("item-commit-refused")
}

/// The refusal itself is what the caller must hear of, so this reports no failure of its own.
pub fn note(tree: &Repository) {
    let head = tree.head().ok().and_then(|head| head.commit);
    let _ = fs::write(file(tree), head.map(|commit| commit.to_string()).unwrap_or_default());
}

pub fn forget(tree: &Repository) -> Result<()> {
    remove::file(&file(tree))
}

/// Whether the last commit was refused, and nobody has committed since.
fn is_noted(tree: &Repository) -> Result<bool> {
    let Some(noted) = fs::read(file(tree)).unless_missing("read", &file(tree))? else { return Ok(false) };
    Ok(noted.is_empty() || tree.head()?.commit.is_some_and(|now| now.to_string().as_bytes() == noted))
}

/// Keeps the note in force across `work`, which moves HEAD without committing the agent's edits.
pub fn keeping<T>(tree: &Repository, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let was_noted = is_noted(tree)?;
    let outcome = work();
    if was_noted {
        note(tree);
    }
    outcome
}

/// Rejects if a refusal is noted, and work is still uncommitted.
pub fn require_none(tree: &Repository) -> Result<()> {
    if !is_noted(tree)? {
        return Ok(());
    }
    let uncommitted = tree.status(Look::Everything).map(|status| Some(status.uncommitted())).if_damaged(None)?;
    if uncommitted.as_ref().is_some_and(Vec::is_empty) {
        return Ok(());
    }
    let refusal =
        error!(UncommittedWork, "The last commit in {} failed, and work is uncommitted", tree.top().display());
    Err(refusal.with_paths(uncommitted.unwrap_or_default()).advising("Commit it, or take it out"))
}
