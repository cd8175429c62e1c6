//! Making a merge that has been worked out. Its hooks run in the order of git's `builtin/merge.c`.

pub mod predict;

use std::fs;

use super::{
    checkout::update::FileUpdate,
    cli::Hooks,
    config::{FastForward, identity::Identities},
    index::Update,
    model::*,
    native::{Attempt, Native, Plan, Stop, decline},
    refs::HeadUpdate,
};
use crate::{
    error::{IoContext, Result},
    fs::{RepoPathBuf, remove},
};

const HOOKS: [&str; 4] = ["post-merge", "pre-merge-commit", "prepare-commit-msg", "commit-msg"];
/// What git keeps in the git folder while those run. The file that marks the merge goes last.
const STATE: [&str; 4] = ["AUTO_MERGE", "MERGE_MODE", "MERGE_MSG", "MERGE_HEAD"];

impl Native {
    pub fn merge<'a>(&'a self, merge: &'a Merge<'a>) -> Attempt<Plan<'a, Vec<RepoPathBuf>>> {
        let &Merge { incoming: incoming @ Incoming { head, branch, tip, .. }, tree, changes, checked, lock } = merge;
        predict::allow_merge(self, head)?;
        HeadUpdate::allow(self)?;
        self.allow_without_hooks(&["post-index-change", "reference-transaction"], changes)?;
        let true_merge = tree.zip(head.commit).map(|(tree, parent)| (tree, [parent, tip]));
        let has_hooks = self.allow_hooks(if true_merge.is_some() { &HOOKS } else { &HOOKS[..1] }, changes)?;
        let identities = Identities::configured(&self.config, self.call.environment());
        if let Some((tree, parents)) = &true_merge {
            self.allow_commit(&merge_commit(*tree, parents, &identities, b""))?;
        }

        let mut index = self.take_index_to_write()?;
        self.settle(&mut index, |_| false)?;
        index.apply(changes.iter().map(Update::pending));
        index.learn_trees(tree.map_or_else(|| self.objects.tree_of(tip), Ok)?)?;
        let files = FileUpdate::new(self, &index, changes, checked.clone())?;
        Plan::to(move || {
            let phase = self.call.phase("merge", Some(changes.len() as u64));
            // Gives the commit that HEAD is to move to, and the right to move it.
            let prepare = |message: &[u8]| {
                let write = |(tree, parents): (Id, [Id; 2])| {
                    self.write_commit(&merge_commit(tree, &parents, &identities, message))
                };
                let how = if true_merge.is_some() { "Merge made" } else { "Fast-forward" };
                let result = true_merge.map_or(Ok(tip), write).map_err(Stop::too_late)?;
                HeadUpdate::lock(self, head, &format!("merge {branch}: {how}"))
                    .map(|it| (result, it))
                    .map_err(Stop::too_late)
            };
            let hooks_see_merge = true_merge.filter(|_| has_hooks);
            if let Some((tree, _)) = hooks_see_merge {
                files.apply(self, index, &phase, || self.remember_origin(head))?;
                lock.release();
                let message = self.run_hooks_before_merge(incoming, tree);
                let moved = message.and_then(|message| prepare(&message)).and_then(|(id, update)| update.commit(id));
                moved.inspect_err(|_| self.abort_merge())?;
            } else {
                let (result, update) = prepare(incoming.message().as_bytes())?;
                files.apply(self, index, &phase, || self.remember_origin(head).and_then(|()| update.commit(result)))?;
                lock.release();
            }
            phase.finish();
            if has_hooks {
                // Neither its failure nor an abort takes the merge back.
                let _ = self.merge_hooks(incoming).and_then(|hooks| hooks.run("post-merge", &["0".as_ref()]));
            }
            if hooks_see_merge.is_some() {
                STATE.iter().try_for_each(|name| remove::file(&self.layout.git_dir.join(name)))?;
            }
            Ok(Vec::new())
        })
    }

    fn merge_hooks(&self, Incoming { branch, tip, .. }: Incoming<'_>) -> Result<Hooks<'_>> {
        Ok(self.hooks()?.with("GIT_REFLOG_ACTION", format!("merge {branch}")).with(format!("GITHEAD_{tip}"), &**branch))
    }

    /// Gives the message as they leave it.
    fn run_hooks_before_merge(&self, incoming: Incoming<'_>, tree: Id) -> Result<Vec<u8>> {
        let hooks = self.merge_hooks(incoming)?.for_commit(None);
        let verdict = hooks.run("pre-merge-commit", &[]);
        // Also after a refusal, since this is how an undo knows that what the hook edited belongs to the merge.
        self.note_merge(incoming, tree).and(verdict)?;
        hooks.edit_message("MERGE_MSG", incoming.message().trim_end().as_bytes(), "merge", Verify::WithHooks)
    }

    fn note_merge(&self, Incoming { head, tip, .. }: Incoming<'_>, tree: Id) -> Result<()> {
        let git_dir = &self.layout.git_dir;
        self.write_ref(git_dir, "MERGE_HEAD", tip)?;
        self.write_ref(git_dir, "AUTO_MERGE", tree)?;
        let is_forced = self.config.fast_forward(head.branch.as_deref()) == FastForward::Never;
        let file = git_dir.join("MERGE_MODE");
        fs::write(&file, if is_forced { "no-ff" } else { "" }).cannot("write", &file)
    }

    fn abort_merge(&self) {
        self.call.pass_point_of_no_return();
        self.git("its hooks").abort_merge();
    }

    pub fn quit_merge(&self, _tip: Id) -> Attempt<Plan<'_>> {
        if self.unfinished()? == Some(Unfinished::MERGE) {
            decline!("an unfinished merge");
        }
        Ok(Plan::Done(()))
    }
}

fn merge_commit<'a>(tree: Id, parents: &'a [Id], identities: &'a Identities, message: &'a [u8]) -> NewCommit<'a> {
    NewCommit { tree, parents, identities, author: None, encoding: None, message }
}
