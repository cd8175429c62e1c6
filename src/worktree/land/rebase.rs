//! Replaying an item's commits on the base branch, in a straight line.

use super::{floor::Floor, plan::MergePlan, writer::Writer};
use crate::{
    error::{Result, fail},
    git::{BranchName, Id, NewCommit, Prediction, Repository, StoredCommit, Verify},
    worktree::own::{
        landed::{self, Search},
        range::Range,
    },
};

/// A commit, and the tree that its copy gets.
pub struct Pick {
    pub commit: StoredCommit,
    tree: Id,
    /// The copy has no other commit's changes.
    pub is_exact: bool,
}

pub struct Replay {
    pub outcome: Prediction,
    pub picks: Vec<Pick>,
    /// A commit was dropped for its patch, though the base branch no longer has its changes.
    pub is_dropping: bool,
}

/// Whether the item's commits stand in a line on the floor already.
pub fn is_done(repository: &Repository, plan: &MergePlan, floor: Floor) -> Result<bool> {
    let commits = floor.above(repository, plan)?;
    let is_line = commits.iter().all(|commit| commit.parents.len() <= 1);
    let lowest = commits.first().map_or(Some(plan.tip), |commit| commit.parents.first().copied());
    Ok(floor.commit.is_none() || is_line && lowest == floor.commit)
}

/// As with git, a commit is dropped if the base branch has its changes or its patch, and kept if it never had any.
///
/// Unlike git, this loses nothing that a merge commit holds. A commit whose conflict a later sync has resolved becomes one
/// with all up to that sync. Any other change that was made in a merge becomes a commit of its own.
pub fn replay(repository: &Repository, plan: &MergePlan, floor: Floor) -> Result<Replay> {
    let (Some(onto), Some(&fork)) = (floor.commit, plan.bases.first()) else {
        fail!(GitFailed, "{} has no commit in common with the base branch", plan.branch);
    };
    let ids: Vec<_> = floor.above(repository, plan)?.iter().map(|commit| commit.id).collect();
    let commits = repository.read_commits(&ids)?;
    let phase = repository.call.phase("rebase", Some(commits.len() as u64));
    let (picked, search) = (repository.already_picked(plan.tip, onto)?, Search::new(repository, onto));
    let first_parents = plan.range(repository)?.first_parents();
    let (mut tree, mut picks) = (repository.read_commit(onto)?.tree, Vec::new());
    // The commit that met a conflict, with the messages of those after it.
    let mut stopped: Option<(StoredCommit, Prediction)> = None;
    let mut is_dropping = false;
    for commit in commits {
        let parent = commit.parents.first().copied().unwrap_or(fork);
        if commit.parents.len() > 1 {
            if first_parents.contains(&commit.id)
                && let Prediction::Clean { tree: next } = merged(repository, &plan.branch, onto, commit.id)?
            {
                let commit = stopped.take().map_or(commit, |(folded, _)| folded);
                picks.extend((std::mem::replace(&mut tree, next) != next).then_some(Pick {
                    commit,
                    tree,
                    is_exact: false,
                }));
            }
        } else if let Some((folded, _)) = &mut stopped {
            folded.message = [folded.message.trim_ascii_end(), b"\n\n", &commit.message].concat();
        } else {
            let is_empty = || repository.read_commit(parent).map(|parent| parent.tree == commit.tree);
            match repository.merge_trees(parent, tree, commit.id)? {
                Prediction::Clean { tree: next } if next == tree && !is_empty()? => {}
                _ if picked.contains(&commit.id) && !is_empty()? => is_dropping = true,
                Prediction::Clean { tree: next } => {
                    tree = next;
                    picks.push(Pick { commit, tree, is_exact: true });
                }
                Prediction::Conflicts(_) if search.has_changes(parent, commit.id, true)? => {}
                conflicts => stopped = Some((commit, conflicts)),
            }
        }
        phase.advance(1)?;
    }
    phase.finish();
    Ok(Replay { outcome: stopped.map_or(Prediction::Clean { tree }, |(_, conflicts)| conflicts), picks, is_dropping })
}

/// What landing the item as it was at `commit` would give.
fn merged(repository: &Repository, branch: &BranchName, onto: Id, commit: Id) -> Result<Prediction> {
    let bases = repository.merge_bases(onto, commit)?;
    let ancestor = match Search::new(repository, onto).find(&Range::of(repository, commit, &bases)?, Some(branch))?.last
    {
        Some(last) => Some(landed::ancestor(repository, &bases, last)?),
        None => bases.first().copied(),
    };
    ancestor.map_or(Ok(Prediction::Conflicts(Vec::new())), |ancestor| repository.merge_trees(ancestor, onto, commit))
}

/// Gives the commit that each pick has become, after the floor's. As under `git rebase`, prepare-commit-msg runs, and
/// commit-msg does not.
pub fn write(writer: &Writer<'_>, picks: &[Pick], floor: Floor) -> Result<Vec<Id>> {
    let mut line = floor.write(writer)?;
    for Pick { commit: StoredCommit { author, encoding, message, .. }, tree, .. } in picks {
        let parent = line.last().copied();
        let plain = writer.commit(*tree, parent.as_slice(), message);
        let copy = NewCommit { author: Some(author), encoding: encoding.as_deref().or(plain.encoding), ..plain };
        line.push(writer.write_with_hooks(copy, "message", Verify::Skip)?);
    }
    Ok(line)
}
