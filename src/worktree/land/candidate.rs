//! What would land: worked out from commits alone, before any hook runs or any ref moves.

use super::{
    plan::{MergeOutcome, MergePlan},
    rebase,
    request::{Request, Strategy},
    squash,
    writer::Writer,
};
use crate::{
    error::Result,
    fs::RepoPathBuf,
    git::{Change, Id, Identities, NewCommit, Prediction, Repository},
    tree::{LockedBranch, guards},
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

/// What the search for a candidate comes to.
pub enum Search {
    Found(Box<Candidate>),
    Conflict(Vec<RepoPathBuf>),
    /// The base branch has the changes already, under other commits.
    Redundant,
}

impl Candidate {
    pub fn find(repository: &Repository, mut plan: MergePlan, request: &Request) -> Result<Search> {
        plan.message.clone_from(&request.message);
        let settings = if request.strategy == Strategy::Merge { plan.follow_settings() } else { Ok(()) };
        let mut prediction = plan.predict(repository)?;
        if rebase::is_redundant(repository, &plan, &prediction)? {
            return Ok(Search::Redundant);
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
        Ok(match plan.outcome(repository, prediction)? {
            MergeOutcome::Conflicts(paths) => Search::Conflict(paths),
            MergeOutcome::Clean { changes, .. } if changes.is_empty() => Search::Redundant,
            MergeOutcome::Clean { to: tree, changes } => {
                Unwanted::among(repository, &changes, tree)?.refuse(&plan.branch)?;
                if request.strategy != Strategy::Squash {
                    Unwanted::refuse_in_history(&plan.brought(repository)?)?;
                }
                guards::require_signature(repository, plan.incoming())?;
                Search::Found(Box::new(Self { plan, tree, changes, form }))
            }
        })
    }

    /// Runs the message hooks and the signer, and gives the commit that the base branch is to move to.
    pub fn write(&self, base: &LockedBranch) -> Result<Id> {
        let Self { plan, tree, form, .. } = self;
        let repository = base.repository();
        let writer = &Writer::new(base, &plan.config);
        let onto = plan.head.commit.as_slice();
        let write = || match form {
            Form::Written(commit) => Ok(*commit),
            Form::Merge => {
                plan.require_identity(repository)?;
                let identities = &Identities::configured(&plan.config, repository.call.environment());
                let options = plan.config.merge_options(Some(&base.name));
                let mut message = plan.incoming().message();
                if options.signs_off() {
                    message = format!("{message}\n{}", identities.sign_off());
                }
                let parents = [onto, &[plan.tip]].concat();
                let plain = writer.commit(*tree, &parents, message.as_bytes());
                writer.write_with_hooks(
                    NewCommit { identities, signing: options.signing(), ..plain },
                    "merge",
                    options.verify(),
                )
            }
            Form::Squash => squash::write(writer, plan, *tree),
            Form::Rebase(picks) => rebase::write(writer, picks, onto),
        };
        repository.call.step("commit", write)
    }
}
