//! Making a merge that has been worked out. Its hooks run in the order of git's `builtin/merge.c`.

use super::checkout::{Checkout, Destination};
use crate::{
    error::Result,
    git::{
        Change, FastForward, Hooks, Id, Identities, Incoming, MERGE_HOOK, NewCommit, Repository, Verify, WriteVerbs,
    },
    tree::{
        guards,
        journal::step::Step,
        locked::{LockedTree, Owner},
        submodules,
        update::{apply::despite_saves, backups::Backups, plan::OnEdit},
    },
};

/// The hooks that see a merge before its commit is made, and may refuse it.
const COMMIT_HOOKS: [&str; 3] = [MERGE_HOOK, "prepare-commit-msg", "commit-msg"];

pub struct Merge<'a> {
    pub incoming: Incoming<'a>,
    /// The merge commit's tree. `None` for a fast-forward.
    pub tree: Option<Id>,
    /// From HEAD to the result.
    pub changes: &'a [Change],
    pub owner: Owner,
}

impl Merge<'_> {
    pub(super) fn destination(&self) -> Destination<'_> {
        let &Self { incoming: Incoming { head, tip, .. }, tree, changes, owner } = self;
        let to = tree.unwrap_or(tip);
        Destination { from: head, tip, to, changes, owner, on_edit: OnEdit::Refuse, makes_merge_commit: tree.is_some() }
    }
}

impl LockedTree {
    /// Rejects where the merge would, and changes nothing. `false` if HEAD has moved since it was worked out.
    pub fn check_merge(&self, merge: &Merge<'_>) -> Result<bool> {
        Ok(Checkout::prepare(self, &merge.destination())?.is_some())
    }

    /// Gives the commit that HEAD is now at. `None` if HEAD has moved since the merge was worked out.
    pub fn merge(&self, merge: &Merge<'_>) -> Result<Option<Id>> {
        let merged =
            submodules::making_room(self, merge.changes, merge.owner, || despite_saves(|| self.merge_once(merge)))?;
        if merged.is_some() {
            self.maintain(&*self.config()?);
        }
        Ok(merged)
    }

    fn merge_once(&self, merge: &Merge<'_>) -> Result<Option<Id>> {
        let &Merge { incoming: incoming @ Incoming { head, branch, tip, .. }, tree, changes, .. } = merge;
        let Some(mut checkout) = Checkout::prepare(self, &merge.destination())? else { return Ok(None) };
        guards::require_signature(self, incoming)?;
        let has_post_merge = checkout.expect_hooks(&["post-merge"], changes)?;
        let has_hooks = tree.is_some() && checkout.expect_hooks(&COMMIT_HOOKS, changes)? || has_post_merge;
        // Without hooks the commit comes first, so that a signer that fails has changed nothing.
        let ready = match tree {
            None => Some(tip),
            Some(tree) if !has_hooks => Some(write_commit(self, incoming, tree, &message(self, incoming)?)?),
            Some(_) => None,
        };
        let to = checkout.merging.to;
        let step = Step::Merge(checkout.merging.clone());
        checkout.run(&step, "merge", || {
            self.remember_origin(head)?;
            let commit = ready.map_or_else(|| write_commit(self, incoming, to, &run_hooks(self, incoming, to)?), Ok)?;
            let how = if tree.is_some() { "Merge made" } else { "Fast-forward" };
            self.move_head(head, commit, &format!("merge {branch}: {how}"))?;
            // Neither this hook's failure nor an abort takes the merge back.
            if has_post_merge {
                let _ = hooks(self, incoming).and_then(|hooks| hooks.run("post-merge", &["0".as_ref()]));
            }
            Ok(Some(commit))
        })
    }
}

fn message(tree: &Repository, incoming: Incoming<'_>) -> Result<Vec<u8>> {
    let config = tree.config()?;
    let mut message = tree.merge_message(incoming)?;
    if config.merge_options(incoming.head.branch.as_deref()).signs_off() {
        message.push(b'\n');
        message.extend(Identities::configured(&config, tree.call.environment()).sign_off().bytes());
    }
    Ok(message)
}

fn hooks<'a>(tree: &'a Repository, Incoming { branch, tip, .. }: Incoming<'_>) -> Result<Hooks<'a>> {
    Ok(tree.hooks()?.with("GIT_REFLOG_ACTION", format!("merge {branch}")).with(format!("GITHEAD_{tip}"), &**branch))
}

/// Gives the message as the hooks leave it. `result` is the merged tree, which is checked out.
fn run_hooks(tree: &Repository, incoming: Incoming<'_>, result: Id) -> Result<Vec<u8>> {
    let config = tree.config()?;
    let options = config.merge_options(incoming.head.branch.as_deref());
    let hooks = hooks(tree, incoming)?.for_commit(None);
    tree.set_pseudo_ref("AUTO_MERGE", result)?;
    if options.verify() == Verify::WithHooks {
        hooks.run(MERGE_HOOK, &[])?;
    }
    let message = message(tree, incoming)?;
    let note = || tree.note_merge(incoming.tip, &message, options.fast_forward() == FastForward::Never);
    Backups::of(&tree.layout).claim_merge(&tree.layout, note)?;
    // Git ends the hooks' file with a newline only after a sign-off.
    let offered = if options.signs_off() { &message } else { message.trim_ascii_end() };
    hooks.edit_message("MERGE_MSG", offered, "merge", options.verify())
}

fn write_commit(tree: &Repository, incoming: Incoming<'_>, result: Id, message: &[u8]) -> Result<Id> {
    let config = tree.config()?;
    tree.write_commit(&NewCommit {
        tree: result,
        parents: &Vec::from_iter(incoming.head.commit.into_iter().chain([incoming.tip])),
        identities: &Identities::configured(&config, tree.call.environment()),
        author: None,
        encoding: None,
        signing: config.merge_options(incoming.head.branch.as_deref()).signing(),
        message,
    })
}
