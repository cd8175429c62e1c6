//! Which commit a base branch stands for, and which remote branch it follows.

use crate::{
    error::Result,
    git::{BranchName, Id, IfDamaged, Repository},
};

/// A local branch by that name wins. A fresh clone may have it only as a remote branch. Otherwise it is any revision.
pub fn commit(root: &Repository, name: &str) -> Result<Option<Id>> {
    let Ok(branch) = BranchName::new(name) else { return root.resolve(name) };
    match tip(root, &branch)? {
        None if !is_unborn(root, name)? => root.resolve(name),
        found => Ok(found),
    }
}

/// The commit of a local branch, or else of the remote one that `git switch` would make it from.
pub fn tip(root: &Repository, branch: &BranchName) -> Result<Option<Id>> {
    match root.branch_tip(branch)? {
        None if !is_unborn(root, branch)? => remote_tip(root, "origin", branch),
        local => Ok(local),
    }
}

/// The commits of the local and the remote branches that a name may stand for.
pub fn tips_named(repository: &Repository, name: &str) -> Result<Vec<Id>> {
    let Ok(branch) = BranchName::new(name) else { return Ok(Vec::new()) };
    let mut tips = Vec::from_iter(repository.branch_tip(&branch).if_damaged(None)?);
    tips.extend(upstream(repository, name)?.filter(|tip| !tips.contains(tip)));
    Ok(tips)
}

/// For a base that has no commit: whether the root is on it, and so it is only waiting for its first.
pub fn is_unborn(root: &Repository, name: &str) -> Result<bool> {
    Ok(root.branch()?.as_deref() == Some(name))
}

/// The remote and its branch that the base follows, or else would.
pub fn upstream_name(repository: &Repository, base: &str) -> Result<(String, String)> {
    let config = repository.config()?;
    let setting = |name| config.get(&format!("branch.{base}.{name}"));
    let followed = setting("remote").filter(|remote| *remote != ".").zip(setting("merge").and_then(BranchName::of_ref));
    let (remote, branch) = followed.as_ref().map_or(("origin", base), |(remote, branch)| (remote, branch));
    // The base may itself be a remote branch.
    let is_remote =
        |(remote, _): &(&str, &str)| followed.is_none() && config.get(&format!("remote.{remote}.url")).is_some();
    let (remote, branch) = base.split_once('/').filter(is_remote).unwrap_or((remote, branch));
    Ok((remote.to_owned(), branch.to_owned()))
}

/// The commit of that remote branch, as it was last fetched.
pub fn upstream(repository: &Repository, base: &str) -> Result<Option<Id>> {
    let (remote, branch) = upstream_name(repository, base)?;
    remote_tip(repository, &remote, &branch)
}

fn remote_tip(repository: &Repository, remote: &str, branch: &str) -> Result<Option<Id>> {
    let name = BranchName::new(&format!("{remote}/{branch}"));
    name.map_or(Ok(None), |name| repository.remote_tip(&format!("refs/remotes/{name}")))
}
