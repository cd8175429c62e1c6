//! What would land: worked out from commits alone, before any hook runs or any ref moves.

use super::{
    Request, Strategy,
    integrate::{MergePlan, Outlook},
    rebase, squash,
    writer::Writer,
};
use crate::{
    error::Result,
    fs::RepoPathBuf,
    git::{Change, Id, NewCommit, Prediction, Repository, Verify},
    tree::branch::LockedBranch,
    worktree::commit::unwanted::Unwanted,
};

pub struct Candidate {
    pub plan: MergePlan,
    pub tree: Id,
    /// From the base branch to `tree`.
    pub changes: Vec<Change>,
    pub form: Form,
}

/// The commits that are still to be written.
pub enum Form {
    /// None: the base branch moves on to this commit.
    Written(Id),
    Merge,
    Squash,
    Rebase(Vec<rebase::Pick>),
}

pub enum Prospect {
    Lands(Box<Candidate>),
    Conflict(Vec<RepoPathBuf>),
    /// The base branch has the changes already, under other commits.
    Redundant,
}

impl Candidate {
    pub fn find(repository: &Repository, mut plan: MergePlan, request: &Request) -> Result<Prospect> {
        plan.message.clone_from(&request.message);
        let settings = if request.strategy == Strategy::Merge { plan.follow_settings() } else { Ok(()) };
        let mut prediction = plan.predict(repository)?;
        if rebase::is_redundant(repository, &plan, &prediction)? {
            return Ok(Prospect::Redundant);
        }
        let form = match request.strategy {
            Strategy::Merge if plan.is_fast_forward => settings.map(|()| Form::Written(plan.tip))?,
            Strategy::Merge => settings.map(|()| Form::Merge)?,
            Strategy::Squash => Form::Squash,
            Strategy::Rebase if plan.is_fast_forward => {
                rebase::line_of(repository, &plan).map(|_| Form::Written(plan.tip))?
            }
            Strategy::Rebase => {
                let picks;
                (prediction, picks) = rebase::replay(repository, &plan)?;
                Form::Rebase(picks)
            }
        };
        if plan.is_fast_forward {
            prediction = Prediction::Clean { tree: repository.read_commit(plan.tip)?.tree };
        }
        Ok(match plan.outlook(repository, prediction)? {
            Outlook::Conflicts(paths) => Prospect::Conflict(paths),
            Outlook::Clean { changes, .. } if changes.is_empty() => Prospect::Redundant,
            Outlook::Clean { to: tree, changes } => {
                Unwanted::among(repository, &changes, tree)?.refuse(&plan.branch)?;
                Prospect::Lands(Box::new(Self { plan, tree, changes, form }))
            }
        })
    }

    /// Runs the message hooks and the signer, and gives the commit that the base branch is to move to.
    pub fn write(&self, base: &LockedBranch) -> Result<Id> {
        let (Self { plan, tree, form, .. }, repository) = (self, base.repository());
        let (writer, onto) = (&Writer::new(base, &plan.config), plan.head.commit.as_slice());
        let write = || match form {
            Form::Written(commit) => Ok(*commit),
            Form::Merge => {
                let (identities, message) = (&plan.merge_identities(repository)?, plan.incoming().message());
                let parents = [onto, &[plan.tip]].concat();
                let merge = NewCommit { identities, ..writer.commit(*tree, &parents, message.as_bytes()) };
                writer.write_with_hooks(merge, "merge", Verify::WithHooks)
            }
            Form::Squash => squash::write(writer, plan, *tree),
            Form::Rebase(picks) => rebase::write(writer, picks, onto),
        };
        repository.call.step("commit", write)
    }
}
