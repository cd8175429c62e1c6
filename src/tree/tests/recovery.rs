//! The rows of the recovery's table. A step whose guard is dropped leaves what a kill does.

use std::{
    fs,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

use super::*;
use crate::{
    fs::testing::path,
    git::{Id, Scope},
    tree::{
        Landed, NewCheckout, OnEdit, Owner, Resetting, Survey,
        discarded::{DiscardedEntry, Record},
        journal::{
            guard::Journal,
            step::{DoomedBranch, Removal, Step, Syncing},
        },
        mutex_of,
        steps::checkout::{Checkout, Destination},
    },
};

const FILES: &[(&str, &str)] = &[("a.txt", LINES), ("gone.txt", "g\n")];

fn journal_of(root: &TestRepo, tree: &TestRepo) -> Journal {
    Journal::of(&root.open().layout, &tree.top)
}

/// Runs `work`, which must come to [`die`].
fn killed<T>(work: impl FnOnce() -> T) {
    assert!(catch_unwind(AssertUnwindSafe(work)).is_err());
}

fn die<T>() -> T {
    resume_unwind(Box::new(()))
}

/// Leaves the files and the index at a commit ahead of HEAD, and gives that commit.
fn killed_checkout(root: &TestRepo, owner: Owner) -> Id {
    let ahead = root.add_worktree("ahead");
    fs::remove_file(ahead.path("gone.txt")).unwrap();
    let to = ahead.commit(&[("a.txt", &LINES.replace('1', "one")), ("new.txt", "n\n")]);
    let tree = lock_tree(root);
    let from = &tree.head().unwrap();
    let changes = &tree.changes(from.commit, to).unwrap();
    let destination =
        Destination { from, tip: to, to, changes, owner, on_edit: OnEdit::Refuse, makes_merge_commit: false };
    let checkout = Checkout::prepare(&tree, &destination).unwrap().unwrap();
    let step = Step::Merge(checkout.merging.clone());
    killed(|| checkout.run(&step, "merge", die::<Result<()>>));
    to
}

#[test]
fn a_creation_is_undone_unless_someone_has_begun_to_work() {
    TestRepo::on_both_routes(FILES, |root| {
        let own = &branch("item");
        let item = root.beside("item");
        let kill_creation = || {
            let (tip, start) = (Some(root.head()), Some("HEAD"));
            let checkout =
                NewCheckout { branch: own, tip, start, supplier: None, discarded: vec![], outlives_its_hook: false };
            killed(|| lock_for(&root, &item, Intent::Create).unwrap().create(checkout, |_| die::<Result<()>>()));
        };
        kill_creation();
        assert!(lock_for(&root, &item, Intent::Open(own)).unwrap().tree().is_none());
        assert_eq!((item.top.exists(), root.git("branch --list item")), (false, String::new()));
        kill_creation();
        item.write(&[("a.txt", "edited\n")]);
        assert!(lock_for(&root, &item, Intent::Open(own)).unwrap().tree().is_some());
        assert_eq!(item.status(), [" M a.txt"]);
    });
}

#[test]
fn a_commit_leaves_the_index_alone_until_its_branch_has_moved() {
    TestRepo::on_both_routes(FILES, |root| {
        let from = root.head();
        root.write(&[("a.txt", "edited\n")]);
        killed(|| lock_tree(&root).commit(|draft| draft.stage(&Scope::everything()).and_then(|_| die())));
        drop(lock_tree(&root));
        assert_eq!(root.status(), [" M a.txt"]);

        root.commit(&[]);
        root.git(&format!("read-tree {from}"));
        journal_of(&root, &root).write(&Step::Commit { from: Some(from) }).unwrap();
        drop(lock_tree(&root));
        assert!(root.status().is_empty());
    });
}

#[test]
fn a_checkout_is_undone_until_head_has_moved_and_stands_afterwards() {
    TestRepo::on_both_routes(FILES, |root| {
        killed_checkout(&root, Owner::User);
        assert_eq!(root.status(), ["M  a.txt", "D  gone.txt", "A  new.txt"]);
        drop(lock_tree(&root));
        assert_eq!((root.status(), root.read("a.txt").unwrap()), (vec![], LINES.to_owned()));
    });
    TestRepo::on_both_routes(FILES, |root| {
        let to = killed_checkout(&root, Owner::User);
        root.git(&format!("update-ref HEAD {to}"));
        drop(lock_tree(&root));
        assert_eq!((root.status(), root.read("new.txt").unwrap()), (vec![], "n\n".to_owned()));
    });
}

#[test]
fn an_edit_after_a_killed_checkout_stays_without_the_checkouts_change() {
    TestRepo::on_both_routes(FILES, |root| {
        killed_checkout(&root, Owner::User);
        root.write(&[("a.txt", &LINES.replace('1', "one").replace('9', "mine"))]);
        drop(lock_tree(&root));
        assert_eq!(root.read("a.txt").unwrap(), LINES.replace('9', "mine"));
        assert_eq!(root.status(), [" M a.txt"]);
    });
}

#[test]
fn an_edit_of_the_checkouts_own_line_stops_the_user_and_is_kept_for_an_item() {
    TestRepo::on_both_routes(FILES, |root| {
        killed_checkout(&root, Owner::User);
        root.write(&[("a.txt", "mine\n")]);
        assert_eq!(code_of(lock_for(&root, &root, Intent::Change)), Some(Code::Interrupted));
        assert_eq!(root.read("a.txt").unwrap(), "mine\n");
    });
    TestRepo::on_both_routes(FILES, |root| {
        killed_checkout(&root, Owner::Item);
        root.write(&[("a.txt", "mine\n")]);
        drop(lock_tree(&root));
        assert_eq!((root.status(), discarded_files(&root)), (vec![], vec!["a.txt=mine\n".to_owned()]));
    });
}

#[test]
fn an_item_follows_a_landing_only_if_the_base_has_moved() {
    TestRepo::on_both_routes(FILES, |root| {
        let item = root.add_worktree("item");
        let from = item.commit(&[("new.txt", "n\n")]);
        let to = root.git("commit-tree -p main -m squashed item^{tree}").parse().unwrap();
        let landed = Landed { branch: branch("item"), from, base: branch("main"), to, merged_into: None };
        let after_a_kill = || {
            journal_of(&root, &item).write(&Step::Land(landed.clone())).unwrap();
            drop(lock_tree(&item));
            item.head()
        };
        assert_eq!(after_a_kill(), from);
        root.git(&format!("merge --quiet --ff-only {to}"));
        assert_eq!(after_a_kill(), to);
    });
}

#[test]
fn a_sync_stands_once_git_knows_of_it_and_giving_it_up_is_done_again() {
    TestRepo::on_both_routes(FILES, |root| {
        let item = root.add_worktree("item");
        let from = item.commit(&[("a.txt", "item\n")]);
        let tip = root.commit(&[("a.txt", "root\n"), ("new.txt", "n\n")]);
        let after_a_kill = |is_given_up| {
            let paths = ["a.txt", "new.txt"].map(|name| path(name).to_owned()).to_vec();
            let syncing = Syncing { from, tip, paths, is_given_up };
            journal_of(&root, &item).write(&Step::Sync(syncing)).unwrap();
            drop(lock_tree(&item));
            item.status()
        };
        item.try_git("merge main").unwrap_err();
        assert_eq!(after_a_kill(false), ["UU a.txt", "A  new.txt"]);
        assert!(after_a_kill(true).is_empty() && item.open().unfinished().unwrap().is_none());
        item.try_git("merge main").unwrap_err();
        fs::remove_file(item.open().layout.git_dir.join("MERGE_HEAD")).unwrap();
        assert!(after_a_kill(false).is_empty());
    });
}

#[test]
fn a_reset_is_done_again_and_keeps_only_what_differs() {
    TestRepo::on_both_routes(FILES, |root| {
        let own = branch("item");
        let item = root.add_worktree("item");
        item.write(&[("same.txt", "same\n"), ("a.txt", "saved\n")]);
        item.git("hash-object -w a.txt");
        let state = Survey::of(&item.open(), &own, [].iter()).unwrap().state;
        item.write(&[("a.txt", "later\n")]);
        let resetting = Resetting { branch: own, state, safe: vec![root.head()], discarded: None };
        journal_of(&root, &item).write(&Step::Reset(Box::new(resetting))).unwrap();
        drop(lock_tree(&item));
        assert_eq!((item.read("a.txt").unwrap(), item.read("same.txt").unwrap()), ("saved\n".into(), "same\n".into()));
        assert_eq!(discarded_files(&root), ["a.txt=later\n"]);
    });
}

#[test]
fn a_removal_is_completed_only_if_the_folder_has_gone() {
    TestRepo::on_both_routes(FILES, |root| {
        let item = root.add_worktree("item");
        let after_a_kill = || {
            let doomed = Some(DoomedBranch { name: branch("item"), tip: root.head() });
            journal_of(&root, &item)
                .write(&Step::Remove(Removal { discarded: None, branch: doomed, look: None }))
                .unwrap();
            lock_for(&root, &item, Intent::Create).unwrap();
            (root.git("worktree list").lines().count(), root.git("branch --list item").is_empty())
        };
        assert_eq!(after_a_kill(), (2, false));
        fs::remove_dir_all(&item.top).unwrap();
        assert_eq!(after_a_kill(), (1, true));
    });
}

#[test]
fn any_call_clears_the_locks_and_the_ref_of_a_killed_one_and_no_other_programs_lock() {
    TestRepo::on_both_routes(FILES, |root| {
        let item = root.add_worktree("item");
        let repository = root.open();
        let files = vec![path("a.txt").to_owned()];
        let record = Record::of_files(&item.top, &branch("item"), Some(root.head()), files);
        let entry = DiscardedEntry::new(&repository, record, None, Vec::new()).unwrap();
        entry.write(&repository).unwrap();
        let entry_folder = entry.files().parent().unwrap().to_owned();
        drop(entry);
        fs::write(mutex_of(&repository.layout, &entry_folder), "").unwrap();
        let ours = [".git/index.lock", ".git/refs/heads/main.lock", ".git/worktrees/item/HEAD.lock"];
        root.write(&ours.map(|name| (name, "held by agent-state\n")));
        root.write(&[(".git/refs/heads/item.lock", "")]);

        drop(lock_tree(&item));
        assert_eq!(ours.map(|name| root.path(name).exists()), [false; 3]);
        assert!(root.path(".git/refs/heads/item.lock").exists() && !entry_folder.exists());
        assert_eq!(root.git("for-each-ref refs/discarded"), "");
    });
}
