//! The commits that a rebase drops because the other branch has the same patch.

use std::collections::{HashMap, HashSet};

use bstr::ByteSlice;

use crate::{
    fs::RepoPathBuf,
    git::{
        model::*,
        native::{Attempt, Native, decline},
    },
};

impl Native {
    /// Equal changes have equal patches, and changes that add or remove other lines do not. Git decides the rest.
    pub fn already_picked(&self, tip: Id, onto: Id) -> Attempt<HashSet<Id>> {
        let mut ours: HashMap<Vec<RepoPathBuf>, Vec<(Id, Vec<Change>)>> = HashMap::new();
        let paths = |changes: &[Change]| Vec::from_iter(changes.iter().map(|change| change.path.clone()));
        let is_plain = |commit: &CommitSummary| commit.parents.len() <= 1;
        for commit in self.commits(tip, &[onto])?.into_iter().filter(is_plain) {
            let changes = self.changes_of_each(&[&commit])?;
            ours.entry(paths(&changes)).or_default().push((commit.id, changes));
        }
        let mut picked = HashSet::new();
        for upstream in self.commits(onto, &[tip])?.into_iter().filter(is_plain) {
            let theirs = self.changes_of_each(&[&upstream])?;
            for (id, changes) in ours.get(&paths(&theirs)).into_iter().flatten() {
                if *changes == theirs {
                    picked.insert(*id);
                } else if self.gain_the_same_lines(changes, &theirs)? {
                    decline!("comparing the patches of {id} and {}", upstream.id);
                }
            }
        }
        Ok(picked)
    }

    /// Both lists have the same paths. As in git's patch id, white space does not count.
    fn gain_the_same_lines(&self, ours: &[Change], theirs: &[Change]) -> Attempt<bool> {
        for (one, other) in ours.iter().zip(theirs).filter(|(one, other)| one != other) {
            let mut balance: HashMap<Vec<u8>, isize> = HashMap::new();
            for (entry, weight) in [(one.new, 1), (one.old, -1), (other.new, -1), (other.old, 1)] {
                let Some(entry) = entry else { continue };
                let text = if entry.is_blob() { self.text(entry.id)? } else { None };
                for line in text.unwrap_or_else(|| entry.id.to_string().into()).lines() {
                    let bare = line.iter().copied().filter(|byte| !byte.is_ascii_whitespace());
                    *balance.entry(bare.collect()).or_default() += weight;
                }
            }
            if balance.values().any(|count| *count != 0) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
