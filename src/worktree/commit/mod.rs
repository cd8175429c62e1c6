//! Committing. The work is done on draft index files, and the real one is replaced only once the commit stands.

pub mod conflicts;
pub mod paths;
pub mod unwanted;

use std::{collections::HashMap, path::Path};

use crate::{
    error::{Code, Result, fail},
    fault,
    fs::RepoPathBuf,
    git::{
        Change, Commit, Config, Drafts, Head, Id, Identities, IndexLock, Repository, Scope, Staged, Unfinished, Verify,
        failure::unmerged, names,
    },
    tree::{
        guards,
        journal::{Hex, Journal, Step},
        lock::LockedTree,
        own_folders,
        steps::sync,
    },
};
use unwanted::Unwanted;

pub const EVICTION_MESSAGE: &str = "preserve uncommitted work at kept-cap eviction";

/// The name and the address for a commit where git's settings have none.
pub const FALLBACK_IDENTITY: (&str, &str) = ("GoodVibes", "goodvibes@local");

pub struct Committed {
    /// `None` if there was nothing to commit.
    pub id: Option<Id>,
    /// The given paths that git ignores, and then the nested repositories that were left out.
    pub skipped: Vec<String>,
}

/// Whose working tree it is. Only in an item's do we conclude a merge that is under way, or move submodules.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    User,
    Item,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose<'a> {
    Work {
        message: &'a str,
        owner: Owner,
        /// The paths whose conflicts, unless they are marked, the caller has settled by naming them.
        decided: &'a [RepoPathBuf],
    },
    /// Takes open conflicts too, and says so.
    Eviction,
}

pub fn require_message(message: &str) -> Result<()> {
    if names::clean_message(message).is_empty() || message.contains('\0') {
        fail!(InvalidArgument, "The commit message is blank or holds a NUL character");
    }
    Ok(())
}

/// Commits `given`, or everything in `cwd` if that is empty.
pub fn paths(locked: &LockedTree, cwd: &Path, owner: Owner, message: &str, given: &[String]) -> Result<Committed> {
    let LockedTree { tree, journal } = locked;
    let ((mut scope, mut skipped), mut decided) = (paths::scope(tree, cwd, given)?, Vec::new());
    // The files of a sync's conflicts go in, whether or not the agent has reported them.
    if let Some(conflicts) = sync::conflicts(tree)?.filter(|_| !given.is_empty()) {
        decided = scope.paths().to_vec();
        scope = scope.with(conflicts);
    }
    let (id, repositories) = commit(tree, journal, scope, Purpose::Work { message, owner, decided: &decided })?;
    sync::conclude(tree)?;
    skipped.extend(paths::of_repositories(tree, cwd, &repositories));
    Ok(Committed { id, skipped })
}

/// Commits everything that git does not ignore, and so concludes an unfinished merge.
pub fn preserve(tree: &Repository, journal: &Journal) -> Result<Option<Id>> {
    Ok(commit(tree, journal, Scope::everything(), Purpose::Eviction)?.0)
}

/// Also gives the nested repositories that it left out.
fn commit(
    tree: &Repository,
    journal: &Journal,
    scope: Scope,
    purpose: Purpose<'_>,
) -> Result<(Option<Id>, Vec<RepoPathBuf>)> {
    let lock = IndexLock::acquire(&tree.call, &tree.layout)?;
    let (head, config) = (tree.head()?, tree.config()?);
    let work = || {
        let (staged, is_made) = commit_under_lock(tree, &lock, &head, &config, scope, purpose)?;
        lock.release();
        if !is_made {
            return Ok((None, staged.repositories));
        }
        let Some(made) = tree.head()?.commit.filter(|now| head.commit != Some(*now)) else {
            fail!(GitFailed, "git commit left the HEAD of {} where it was", tree.top().display());
        };
        // What a hook staged went into the partial draft only.
        let by_hooks = if staged.is_partial { tree.changes(Some(staged.tree), made)? } else { Vec::new() };
        unstage(tree, by_hooks).map(|()| (Some(made), staged.repositories))
    };
    let committed = journal.journaled(&tree.call, Step::Commit { from: head.commit.map(Hex) }, work, || {
        lock.release();
        recover(tree, head.commit)
    })?;
    committed.0.inspect(|_| tree.maintain(&config));
    Ok(committed)
}

/// Also gives whether there was anything to commit.
fn commit_under_lock(
    tree: &Repository,
    lock: &IndexLock,
    head: &Head,
    config: &Config,
    mut scope: Scope,
    purpose: Purpose<'_>,
) -> Result<(Staged, bool)> {
    let (call, drafts) = (&tree.call, Drafts::of(&tree.layout));
    let unfinished = tree.unfinished()?;
    let is_users = matches!(purpose, Purpose::Work { owner: Owner::User, .. });
    if let Some(unfinished) = unfinished.filter(|it| is_users || it.is_rebase()) {
        return Err(guards::in_the_middle(tree, unfinished));
    }
    scope.with_all_staged = unfinished.is_some_and(Unfinished::ends_with_a_commit);
    let conflicts = tree.conflicts()?;
    let unseen = conflicts::outside(&conflicts, &scope);
    if !unseen.is_empty() {
        return Err(unmerged(unseen));
    }
    let is_merge = unfinished == Some(Unfinished::MERGE);
    if is_merge {
        scope = scope.without(sync::lagging_submodules(tree, &conflicts)?);
    }
    let staged = call.step("stage", || stage(tree, head, scope, &drafts))?;
    fault::point("commit-staged");

    let mut open = conflicts::still_open(tree, &conflicts, head.commit, staged.tree)?;
    if let Purpose::Work { decided, .. } = purpose {
        open.retain(|open| open.has_markers || !decided.contains(&open.path));
    }
    let (message, fallback, verify) = match purpose {
        Purpose::Work { .. } if !open.is_empty() => return Err(unmerged(open.iter().map(|open| &open.path))),
        Purpose::Work { message, .. } => (message.to_owned(), FALLBACK_IDENTITY, Verify::WithHooks),
        Purpose::Eviction => {
            let message = format!("{EVICTION_MESSAGE}\n{}", conflicts::trailers(&open, is_merge));
            (message, ("goodvibes-eviction", "goodvibes@localhost"), Verify::Skip)
        }
    };
    let is_needed = is_merge || !staged.changes.is_empty();
    if is_needed {
        let identities = &Identities::configured_or(config, call.environment(), fallback);
        // This hook, and any job that it leaves running, must find the real index, up to date and unlocked.
        let is_published = config.declares_hook("post-commit") || tree.has_hook("post-commit")?;
        let commit =
            Commit { head, message: &message, identities, verify, staged: &staged, drafts: &drafts, is_published };
        call.step(
            "commit",
            || if is_published { record_published(tree, lock, &commit) } else { tree.record(&commit) },
        )?;
        call.pass_point_of_no_return();
        fault::point("commit-recorded");
    }
    drafts.publish()?;
    drafts.discard().map(|()| (staged, is_needed))
}

/// Stages once more in the rare case that the first try took in what no commit should hold.
fn stage(tree: &Repository, head: &Head, scope: Scope, drafts: &Drafts) -> Result<Staged> {
    drafts.discard()?;
    let staged = tree.stage(head, &scope, drafts)?;
    let unwanted = Unwanted::among(tree, &staged.changes, staged.tree)?;
    if unwanted.is_empty() {
        return Ok(staged);
    }
    // Only an older writer leaves such a folder unignored.
    unwanted.conversations.iter().try_for_each(|folder| own_folders::ignore(&folder.under(tree.top())))?;
    drafts.discard()?;
    let mut staged =
        tree.stage(head, &scope.without(unwanted.pointers.clone()).without(unwanted.conversations), drafts)?;
    staged.repositories.extend(unwanted.pointers);
    Ok(staged)
}

fn record_published(tree: &Repository, lock: &IndexLock, commit: &Commit<'_>) -> Result<()> {
    commit.drafts.publish_on_trial()?;
    lock.release();
    tree.record(commit).or_else(|refusal| {
        let _lock = IndexLock::acquire(&tree.call.shielded(), &tree.layout)?;
        commit.drafts.take_back().and(Err(refusal))
    })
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
        Err(cause) if cause.code == Code::MergeInProgress => tree.unstage(&[RepoPathBuf::default()]),
        staged => unstage(tree, staged?.into_iter().filter(|staged| before.get(&staged.path) == Some(&staged.new))),
    }
}
