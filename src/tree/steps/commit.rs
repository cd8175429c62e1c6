//! Committing. The work is done on drafts of the index, and the real one is replaced only once the commit stands.

use std::{collections::HashMap, sync::Arc};

use crate::{
    error::{Result, fail},
    fault,
    fs::RepoPathBuf,
    git::{
        Change, Commit, Config, Drafts, Head, Id, Identities, IndexLock, Look, Repository, Scope, Staged, Verify,
        WriteVerbs,
    },
    tree::{journal::step::Step, locked::LockedTree},
};

/// The next commit, while the index is locked and nothing has changed yet.
pub struct Draft<'a> {
    tree: &'a Repository,
    pub head: Head,
    pub config: Arc<Config>,
    drafts: Drafts,
}

pub struct CommitDetails {
    pub message: String,
    pub identities: Identities,
    pub verify: Verify,
}

impl Draft<'_> {
    /// Starts from the real index each time.
    pub fn stage(&self, scope: &Scope) -> Result<Staged> {
        self.drafts.discard()?;
        self.tree.stage(&self.head, scope, &self.drafts)
    }
}

impl LockedTree {
    /// `prepare` stages the commit, and gives no details if there is nothing to commit. This then gives no id.
    pub fn commit(
        &self,
        prepare: impl FnOnce(&Draft<'_>) -> Result<(Staged, Option<CommitDetails>)>,
    ) -> Result<(Option<Id>, Staged)> {
        let lock = IndexLock::acquire(&self.call, &self.layout)?;
        let draft = Draft { tree: self, head: self.head()?, config: self.config()?, drafts: Drafts::of(&self.layout) };
        let from = draft.head.commit;
        let guard = self.journal.begin(&self.call, &Step::Commit { from })?;
        let recorded = prepare(&draft).and_then(|(staged, details)| {
            fault::point("commit-staged");
            match &details {
                Some(details) => record(&draft, &lock, &staged, details)?,
                None => self.call.check()?,
            }
            Ok((staged, details.is_some()))
        });
        let (staged, is_made) = match recorded {
            Ok(recorded) => recorded,
            Err(failure) => {
                lock.release();
                return Err(guard.roll_back(failure, || recover(self, from).map(|()| None)));
            }
        };
        let made = guard.commit(|| {
            if is_made {
                fault::point("commit-recorded");
            }
            draft.drafts.publish()?;
            draft.drafts.discard()?;
            lock.release();
            is_made.then(|| made_commit(self, from, &staged)).transpose()
        })?;
        match made {
            Some(_) => self.maintain(&draft.config),
            // A cherry-pick or a revert that changes nothing would otherwise block every sync and landing.
            None => self.forget_pick()?,
        }
        self.conclude_sync().map(|()| (made, staged))
    }
}

fn record(draft: &Draft<'_>, lock: &IndexLock, staged: &Staged, details: &CommitDetails) -> Result<()> {
    let Draft { tree, head, config, drafts } = draft;
    let CommitDetails { message, identities, verify } = details;
    // This hook, and any job that it leaves running, must find the real index, up to date and unlocked.
    let is_published = config.declares_hook("post-commit") || tree.has_hook("post-commit")?;
    let commit = Commit { head, message, identities, verify: *verify, staged, drafts, is_published };
    tree.call.step("commit", || {
        if !is_published {
            return tree.record(&commit);
        }
        drafts.publish_on_trial()?;
        lock.release();
        tree.record(&commit).or_else(|refusal| {
            // A disk without room for the lock has none for another program's index either. Taking back needs no room.
            let _lock = match IndexLock::acquire(&tree.call.shielded(), &tree.layout) {
                Err(cause) if cause.is_disk_full() => None,
                lock => Some(lock?),
            };
            drafts.take_back().and(Err(refusal))
        })
    })
}

fn made_commit(tree: &Repository, from: Option<Id>, staged: &Staged) -> Result<Id> {
    let Some(made) = tree.head()?.commit.filter(|now| from != Some(*now)) else {
        fail!(GitFailed, "git commit left the HEAD of {} where it was", tree.top().display());
    };
    // What a hook staged went into the partial draft only.
    if staged.is_partial {
        unstage(tree, tree.changes(Some(staged.tree), made)?)?;
    }
    Ok(made)
}

fn unstage(tree: &Repository, changes: impl IntoIterator<Item = Change>) -> Result<()> {
    let paths: Vec<_> = changes.into_iter().map(|change| change.path).collect();
    if paths.is_empty() { Ok(()) } else { tree.unstage(&paths) }
}

/// If the commit was made but the index is still the old one, it shows the commit's reverse as staged.
pub fn recover(tree: &Repository, from: Option<Id>) -> Result<()> {
    Drafts::of(&tree.layout).discard()?;
    let Some(now) = tree.head()?.commit.filter(|now| from != Some(*now)) else { return Ok(()) };
    if tree.unfinished_but_for_am()?.is_some() {
        return Ok(());
    }
    let status = tree.status(Look::INDEX)?;
    // The commit concluded a merge, whose conflicts the old index still has.
    if !status.conflicts.is_empty() {
        return tree.unstage(&[RepoPathBuf::default()]);
    }
    let before: HashMap<_, _> = tree.changes(from, now)?.into_iter().map(|change| (change.path, change.old)).collect();
    unstage(tree, status.staged().into_iter().filter(|staged| before.get(&staged.path) == Some(&staged.new)))
}
