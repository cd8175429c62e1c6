//! What the door refuses and mends, for each intent.

use std::fs;

use super::*;
use crate::tree::{folder, mend};

const FILES: &[(&str, &str)] = &[("a.txt", "a\n"), ("src/b.txt", "b\n")];

/// The refusal for each intent that names the item's branch: work, export, open, restore, evict and discard.
fn refusals(root: &TestRepo, item: &TestRepo) -> [Option<Code>; 6] {
    let own = &branch("item");
    let intents = [Intent::Work, Intent::Export, Intent::Open, Intent::Restore, Intent::Evict, Intent::Discard];
    intents.map(|intent| code_of(lock_for(root, item, intent(own))))
}

#[test]
fn an_agent_that_has_left_its_branch_cannot_work_but_is_still_the_items() {
    TestRepo::on_both_routes(FILES, |root| {
        let item = root.add_worktree("item");
        assert_eq!(refusals(&root, &item), [None; 6]);
        item.git("switch --quiet --create other");
        let wrong = Some(Code::WrongBranch);
        assert_eq!(refusals(&root, &item), [wrong, None, wrong, None, None, None]);
    });
}

#[test]
fn another_branchs_worktree_is_neither_worked_in_nor_replaced() {
    TestRepo::on_both_routes(FILES, |root| {
        root.git("branch item");
        let wrong = Some(Code::WrongBranch);
        assert_eq!(refusals(&root, &root.add_worktree("other")), [wrong, None, wrong, wrong, wrong, wrong]);
    });
}

#[test]
fn a_locked_worktree_and_one_around_anothers_work_are_not_removed() {
    TestRepo::on_both_routes(FILES, |root| {
        let item = root.add_worktree("item");
        root.git("worktree lock ../item");
        let locked = Some(Code::WorktreeLocked);
        assert_eq!(refusals(&root, &item), [None, None, None, None, locked, locked]);
        root.git("worktree unlock ../item");
        root.git("worktree add --quiet -b inner ../item/inner");
        let nested = Some(Code::NestedRepository);
        assert_eq!(refusals(&root, &item), [None, None, None, None, nested, nested]);
    });
}

#[test]
fn a_folder_that_is_no_worktree_is_neither_worked_in_nor_removed() {
    TestRepo::on_both_routes(FILES, |root| {
        root.git("branch item");
        let plain = root.beside("item");
        plain.write(&[("notes.txt", "mine\n")]);
        let foreign = Some(Code::NotAWorktree);
        assert_eq!(refusals(&root, &plain), [foreign, None, None, None, foreign, foreign]);
        assert!(lock_for(&root, &plain, Intent::Open(&branch("item"))).unwrap().tree().is_none());
    });
}

#[test]
fn a_lost_index_comes_back_with_the_missing_files_and_spares_an_edit() {
    TestRepo::on_both_routes(FILES, |root| {
        let item = root.add_worktree("item");
        item.write(&[("a.txt", "edited\n")]);
        fs::remove_dir_all(item.path("src")).unwrap();
        fs::remove_file(item.open().layout.index()).unwrap();
        lock_for(&root, &item, Intent::Work(&branch("item"))).unwrap();
        assert_eq!(item.status(), [" M a.txt"]);
    });
}

#[test]
fn files_that_a_removal_deleted_to_make_room_come_back_before_any_work() {
    TestRepo::on_both_routes(FILES, |root| {
        let item = root.add_worktree("item");
        item.write(&[("new.txt", "new\n")]);
        item.git("add new.txt");
        mend::mark_thinned(&item.open().layout).unwrap();
        fs::remove_dir_all(item.path("src")).unwrap();
        lock_for(&root, &item, Intent::Export(&branch("item"))).unwrap();
        assert_eq!(item.status(), ["A  new.txt"]);
        assert!(!folder::is_thinned(&item.open().layout));
    });
}
