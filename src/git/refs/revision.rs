//! The revisions that need no parsing: HEAD, a whole id, and the name of a branch, a tag or a remote branch.

use crate::git::{
    BranchName,
    model::*,
    native::{Attempt, Native, allow::Topic, decline},
    objects::{from_libgit2, to_libgit2},
};

/// Where git looks for a name, in its order.
const PREFIXES: [&str; 5] = ["", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"];

impl Native {
    pub fn resolve(&self, revision: &str) -> Attempt<Option<Id>> {
        self.allow(&[Topic::History])?;
        let named = match revision.parse::<Id>() {
            Ok(id) if id.kind() == self.objects.hash_kind() => Some(id),
            _ if revision == "HEAD" => return Ok(self.head()?.commit),
            _ => self.shared_ref_named(revision)?,
        };
        let repository = self.objects.libgit2()?;
        let peel = |id| repository.find_object(to_libgit2(id).ok()?, None).ok()?.peel_to_commit().ok();
        match named.and_then(peel) {
            Some(commit) => Ok(Some(from_libgit2(commit.id()))),
            None => decline!("the revision {revision:?}, which is not a branch, a tag or a whole id"),
        }
    }

    fn shared_ref_named(&self, name: &str) -> Attempt<Option<Id>> {
        if BranchName::new(name).is_err() || !name.starts_with("refs/") && self.refs().is_outside_refs(name)? {
            return Ok(None);
        }
        for full in PREFIXES.map(|prefix| format!("{prefix}{name}")).iter().filter(|it| it.starts_with("refs/")) {
            if let Some(id) = self.read_ref(full)? {
                return Ok(PREFIXES[2..].iter().any(|shared| full.starts_with(shared)).then_some(id));
            }
        }
        Ok(None)
    }
}
