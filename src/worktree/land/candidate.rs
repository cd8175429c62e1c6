//! What would land: worked out from commits alone, before any hook runs or any ref moves.

use super::{
    floor::Floor,
    plan::{MergeOutcome, MergePlan},
    rebase,
    request::{Request, Strategy},
    squash,
    writer::Writer,
};
use crate::{
    error::{Result, fail},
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
    /// Some change of the item's is left out, as a rebase may.
    pub is_dropping: bool,
}

/// The commits that are still to be written.
pub enum Form {
    /// None: the base branch moves on to this commit.
    Written(Id),
    Merge,
    Squash(Floor),
    Rebase(Floor, Vec<rebase::Pick>),
}

/// What the search for a candidate comes to.
pub enum Search {
    Found(Box<Candidate>),
    Conflict(Vec<RepoPathBuf>),
    /// The base branch has the changes already, under other commits.
    Redundant {
        /// Or it had them, and a rebase drops their commits for that.
        is_dropping: bool,
    },
}

impl Candidate {
    pub fn find(repository: &Repository, mut plan: MergePlan, request: &Request) -> Result<Search> {
        plan.message.clone_from(&request.message);
        let is_rewriting = request.strategy != Strategy::Merge;
        if is_rewriting || !plan.is_fast_forward {
            plan.skip_landed(repository)?;
        }
        let settings = if is_rewriting { Ok(()) } else { plan.follow_settings() };
        let mut prediction = plan.predict(repository)?;
        let mut floor = None;
        if is_rewriting {
            floor = Floor::of(repository, &plan, plan.head.branch.as_deref().unwrap_or_default())?;
        }
        if let Prediction::Clean { tree } = prediction {
            if let Some(onto) = plan.head.commit.filter(|_| !plan.is_fast_forward)
                && tree == repository.read_commit(onto)?.tree
            {
                return Ok(Search::Redundant { is_dropping: false });
            }
            // With nothing but pushed commits, there is nothing to copy.
            if floor.map_or(Ok(false), |floor| floor.brings_all_of(repository, tree))? {
                floor = None;
            }
        }
        settings?;
        let mut is_dropping = false;
        let form = match floor {
            None if plan.is_fast_forward => Form::Written(plan.tip),
            None => Form::Merge,
            Some(floor) if request.strategy == Strategy::Squash => Form::Squash(floor),
            Some(floor) if plan.is_fast_forward && rebase::is_done(repository, &plan, floor)? => {
                Form::Written(plan.tip)
            }
            Some(floor) => {
                let replay = rebase::replay(repository, &plan, floor)?;
                prediction = replay.outcome;
                is_dropping = replay.is_dropping;
                Form::Rebase(floor, replay.picks)
            }
        };
        if plan.is_fast_forward && !matches!(form, Form::Rebase(..)) {
            prediction = Prediction::Clean { tree: repository.read_commit(plan.tip)?.tree };
        }
        Ok(match plan.outcome(repository, prediction)? {
            MergeOutcome::Conflicts(paths) => Search::Conflict(paths),
            MergeOutcome::Clean { changes, .. } if changes.is_empty() => Search::Redundant { is_dropping },
            MergeOutcome::Clean { to: tree, changes } => {
                Unwanted::among(repository, &changes, tree)?.refuse(&plan.branch)?;
                if !matches!(form, Form::Squash(_)) {
                    Unwanted::refuse_in_history(&plan.brought(repository)?)?;
                }
                guards::require_signature(repository, plan.incoming())?;
                Search::Found(Box::new(Self { plan, tree, changes, form, is_dropping }))
            }
        })
    }

    /// Runs the message hooks and the signer, and gives the commit that the base branch is to move to.
    pub fn write(&self, base: &LockedBranch) -> Result<Id> {
        let Self { plan, tree, form, .. } = self;
        let repository = base.repository();
        let writer = &Writer::new(base, &plan.config);
        let onto = plan.head.commit.as_slice();
        let noted = |copy| plan.note_rewrite(repository, copy).map(|()| copy);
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
            Form::Squash(floor) => noted(squash::write(writer, plan, *floor, *tree)?),
            Form::Rebase(floor, picks) => match rebase::write(writer, picks, *floor)?.pop() {
                Some(last) => noted(last),
                None => fail!(Internal, "A rebase has neither a base nor a commit"),
            },
        };
        repository.call.step("commit", write)
    }
}
