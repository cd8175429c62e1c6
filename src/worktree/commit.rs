//! Committing. The work is done on draft index files, and the real one is replaced only once the commit stands.

use std::{collections::HashMap, path::Path};

use super::{
    guards,
    journal::{Hex, Journal, Step},
    paths,
    turn::{self, Turn},
};
use crate::{
    error::{Code, Result, fail},
    fault,
    git::{
        Change, Commit, Drafts, GitLock, Head, Id, Identities, RepoPath, Repository, Scope, Staged, Unfinished, Verify,
        names,
    },
};

pub struct Committed {
    /// `None` if there was nothing to commit.
    pub id: Option<Id>,
    pub skipped_ignored: Vec<String>,
}

struct Request<'a> {
    scope: &'a Scope,
    message: &'a str,
    /// The name and address to use where none is configured.
    fallback: (&'a str, &'a str),
    verify: Verify,
}

pub fn require_message(message: &str) -> Result<()> {
    if names::clean_message(message).is_empty() || message.contains('\0') {
        fail!(InvalidArgument, "The commit message is blank or holds a NUL character");
    }
    Ok(())
}

/// Commits `given`, or everything in `cwd` if that is empty.
pub fn paths(Turn { tree, journal }: &Turn, cwd: &Path, message: &str, given: &[String]) -> Result<Committed> {
    guards::require_nothing_unfinished(tree)?;
    let (scope, skipped_ignored) = paths::scope(tree, cwd, given)?;
    let request =
        Request { scope: &scope, message, fallback: ("GoodVibes", "goodvibes@local"), verify: Verify::WithHooks };
    let id = if scope.paths().is_empty() { None } else { commit(tree, journal, &request)? };
    Ok(Committed { id, skipped_ignored })
}

/// Commits everything that git does not ignore, and so concludes an unfinished merge.
pub fn preserve(tree: &Repository, journal: &Journal) -> Result<Option<Id>> {
    let request = Request {
        scope: &Scope::everything(),
        message: "preserve uncommitted work at kept-cap eviction",
        fallback: ("goodvibes-eviction", "goodvibes@localhost"),
        verify: Verify::Skip,
    };
    commit(tree, journal, &request)
}

fn commit(tree: &Repository, journal: &Journal, request: &Request<'_>) -> Result<Option<Id>> {
    let head = tree.head()?;
    let work = || {
        let Some(staged) = commit_under_lock(tree, &head, request)? else { return Ok(None) };
        let Some(made) = tree.head()?.commit.filter(|now| head.commit != Some(*now)) else {
            fail!(GitFailed, "git commit left the HEAD of {} where it was", tree.top().display());
        };
        // What a hook staged went into the partial draft only.
        let by_hooks = if staged.is_partial { tree.changes(Some(staged.tree), made)? } else { Vec::new() };
        unstage(tree, by_hooks).map(|()| Some(made))
    };
    turn::noted(journal, Step::Commit { from: head.commit.map(Hex) }, work, || recover(tree, head.commit))
}

/// `None` if there was nothing to commit.
fn commit_under_lock(tree: &Repository, head: &Head, request: &Request<'_>) -> Result<Option<Staged>> {
    let Request { scope, message, fallback: (name, email), verify } = *request;
    let (drafts, lock) = (Drafts::of(&tree.layout), || GitLock::acquire(&tree.layout, &tree.layout.index()));
    let held = lock()?;
    drafts.discard()?;
    let staged = tree.stage(head, scope, &drafts)?;
    fault::point("commit-staged");
    let is_needed = !staged.is_empty || tree.unfinished()? == Some(Unfinished::MERGE);
    if is_needed {
        let identities = Identities::configured(&*tree.config()?, tree.call.environment()).or(name, email);
        // This hook, and any job that it leaves running, must find the real index, up to date and unlocked.
        let is_published = tree.has_hook("post-commit")?;
        let commit = Commit { head, message, identities: &identities, verify, staged, drafts: &drafts, is_published };
        if is_published {
            drafts.publish_on_trial()?;
            drop(held);
            tree.record(&commit).or_else(|refusal| lock().and_then(|_held| drafts.take_back()).and(Err(refusal)))?;
        } else {
            tree.record(&commit)?;
        }
        fault::point("commit-recorded");
    }
    drafts.publish()?;
    drafts.discard()?;
    Ok(is_needed.then_some(staged))
}

fn unstage(tree: &Repository, changes: impl IntoIterator<Item = Change>) -> Result<()> {
    let paths: Vec<_> = changes.into_iter().map(|change| change.path).collect();
    if paths.is_empty() { Ok(()) } else { tree.unstage(&paths) }
}

/// If the commit was made but the index is still the old one, it shows the commit's reverse as staged.
pub fn recover(tree: &Repository, from: Option<Id>) -> Result<()> {
    Drafts::of(&tree.layout).discard()?;
    let Some(now) = tree.head()?.commit.filter(|now| from != Some(*now)) else { return Ok(()) };
    if tree.unfinished()?.is_some() {
        return Ok(());
    }
    let before: HashMap<_, _> = tree.changes(from, now)?.into_iter().map(|change| (change.path, change.old)).collect();
    match tree.staged_changes() {
        // The commit concluded a merge, whose conflicts the old index still has.
        Err(cause) if cause.code == Code::MergeInProgress => tree.unstage(&[RepoPath::new()]),
        staged => unstage(tree, staged?.into_iter().filter(|staged| before.get(&staged.path) == Some(&staged.new))),
    }
}
