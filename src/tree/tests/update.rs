//! What an update does about edits, and what a failure leaves.

use super::*;
use crate::{
    error::error,
    git::Id,
    tree::{
        OnEdit, Owner, Switch,
        journal::step::Step,
        steps::{
            checkout::{Checkout, Destination},
            switch::Part,
        },
    },
};

const FILES: &[(&str, &str)] = &[(".gitattributes", "*.bat text eol=crlf\n"), ("a.txt", LINES), ("run.bat", "old\n")];

/// A commit ahead of HEAD that edits two files and adds a third.
fn ahead(root: &TestRepo) -> Id {
    let edited = LINES.replace('1', "one");
    root.add_worktree("ahead").commit(&[("a.txt", &edited), ("run.bat", "new\n"), ("new/c.txt", "c\n")])
}

fn switch(root: &TestRepo, to: Id, on_edit: OnEdit) -> Result<bool> {
    let tree = lock_tree(root);
    tree.switch(Switch { from: &tree.head()?, to, owner: Owner::Item, on_edit, reason: "test" }, Part::OfNothing)
}

/// Checks `to` out, and runs `conclude` where HEAD would move.
fn check_out(root: &TestRepo, to: Id, conclude: impl FnOnce() -> Result<()>) -> Result<()> {
    let tree = lock_tree(root);
    let from = &tree.head()?;
    let changes = &tree.changes(from.commit, to)?;
    let destination = Destination {
        from,
        tip: to,
        to,
        changes,
        owner: Owner::Item,
        on_edit: OnEdit::Carry,
        makes_merge_commit: false,
    };
    let checkout = Checkout::prepare(&tree, &destination)?.unwrap();
    let step = Step::Merge(checkout.merging.clone());
    checkout.run(&step, "checkout", conclude)
}

#[test]
fn an_edit_in_the_way_is_refused_carried_or_kept() {
    let mine = LINES.replace('9', "nine");
    TestRepo::on_both_routes(FILES, |root| {
        let to = ahead(&root);
        let start = root.head();
        root.write(&[("a.txt", &mine)]);
        assert_eq!(code_of(switch(&root, to, OnEdit::Refuse)), Some(Code::WouldOverwrite));
        assert_eq!((root.head(), root.read("a.txt").unwrap()), (start, mine.clone()));

        switch(&root, to, OnEdit::Carry).unwrap();
        let both = mine.replace('1', "one");
        assert_eq!((root.read("a.txt").unwrap(), root.read("run.bat").unwrap()), (both.clone(), "new\r\n".into()));
        assert_eq!(root.status(), [" M a.txt"]);

        switch(&root, start, OnEdit::Keep).unwrap();
        assert_eq!((root.status(), root.path("new").exists()), (vec![], false));
        assert_eq!(discarded_files(&root), [format!("a.txt={both}")]);
    });
}

#[test]
fn what_cannot_be_carried_is_refused() {
    TestRepo::on_both_routes(FILES, |root| {
        let to = ahead(&root);
        let paths_in_the_way = || switch(&root, to, OnEdit::Carry).unwrap_err().paths().to_vec();
        root.write(&[("a.txt", &LINES.replace('1', "mine"))]);
        assert_eq!(paths_in_the_way(), ["a.txt"]);
        // This version is only in the index.
        root.git("add a.txt");
        root.write(&[("a.txt", LINES)]);
        assert_eq!(paths_in_the_way(), ["a.txt"]);
        root.git("reset --quiet");
        root.write(&[("new/c.txt", "secret\n"), ("new/.gitignore", "*\n")]);
        assert_eq!(paths_in_the_way(), ["new/c.txt"]);
    });
}

#[test]
fn a_failure_gives_back_each_byte_each_time_and_what_was_staged() {
    TestRepo::on_both_routes(FILES, |root| {
        let to = ahead(&root);
        // Git would write run.bat with CRLF, though it is clean as it is.
        root.write(&[("a.txt", &LINES.replace('9', "nine"))]);
        root.git("add a.txt");
        let look =
            || ["a.txt", "run.bat"].map(|it| (root.read(it), root.path(it).metadata().unwrap().modified().unwrap()));
        let before = look();
        assert_eq!(code_of(check_out(&root, to, || Err(error!(NoSpace, "full")))), Some(Code::NoSpace));
        assert_eq!((look(), root.status()), (before, vec!["M  a.txt".to_owned()]));
        assert!(discarded_files(&root).is_empty() && !root.path("new").exists());
    });
}

#[test]
fn an_edit_that_is_in_the_way_of_the_undo_is_kept_and_named() {
    TestRepo::on_both_routes(FILES, |root| {
        let refuse = || {
            root.write(&[("new/c.txt", "formatted\n")]);
            Err(error!(GitFailed, "refused"))
        };
        let refusal = check_out(&root, ahead(&root), refuse).unwrap_err();
        assert!(refusal.to_string().contains("discarded-work"), "{refusal}");
        assert_eq!((root.status(), discarded_files(&root)), (vec![], vec!["new/c.txt=formatted\n".to_owned()]));
    });
}

#[cfg(unix)]
#[test]
fn a_write_to_a_file_that_was_open_while_it_was_replaced_is_kept() {
    TestRepo::on_both_routes(FILES, |root| {
        let mut open = std::fs::File::options().append(true).open(root.path("a.txt")).unwrap();
        let save = || {
            std::io::Write::write_all(&mut open, b"late\n").unwrap();
            Ok(())
        };
        check_out(&root, ahead(&root), save).unwrap();
        assert_eq!(discarded_files(&root), [format!("a.txt={LINES}late\n")]);
    });
}

#[test]
fn new_attributes_apply_to_the_files_that_come_with_them() {
    TestRepo::on_both_routes(FILES, |root| {
        let attributes = ("docs/.gitattributes", "*.md text eol=crlf\n");
        let to = root.add_worktree("ahead").commit(&[attributes, ("docs/a.md", "a\n")]);
        switch(&root, to, OnEdit::Refuse).unwrap();
        assert_eq!((root.read("docs/a.md").unwrap(), root.status()), ("a\r\n".into(), vec![]));
    });
}
