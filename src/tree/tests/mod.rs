//! The door, the update and the recovery, on real repositories and both routes.

mod guards;
mod recovery;
mod update;

use super::{Intent, LockedFolder, LockedTree, discarded, lock};
use crate::{
    error::{Code, Result},
    fs::testing::contents,
    git::{BranchName, testing::TestRepo},
};

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

fn branch(name: &str) -> BranchName {
    BranchName::new(name).unwrap()
}

fn lock_for(root: &TestRepo, tree: &TestRepo, intent: Intent<'_>) -> Result<LockedFolder> {
    lock(root.open(), &tree.top, intent)
}

/// As the next call would, so it also recovers.
fn lock_tree(tree: &TestRepo) -> LockedTree {
    lock_for(tree, tree, Intent::Change).unwrap().into_tree().unwrap()
}

fn code_of<T>(outcome: Result<T>) -> Option<Code> {
    outcome.err().map(|failure| failure.code)
}

/// `path=text` for each file of the discarded work.
fn discarded_files(root: &TestRepo) -> Vec<String> {
    let repository = root.open();
    let entries = discarded::list(&root.top, &repository.call).unwrap();
    entries.iter().flat_map(|entry| contents(&discarded::files_of(&repository.layout, &entry.id))).collect()
}
