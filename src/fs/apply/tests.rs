use super::*;
use crate::{
    call::{CancellationToken, Progress},
    error::{Code, fail},
    fs::testing::{contents, folder_with, path},
};

/// A version is its text. "unreadable" cannot be read, and reading "abort" aborts the call.
struct Texts<'a>(&'a Path, CancellationToken);

impl Source for Texts<'_> {
    type Version = &'static str;
    type Worker = ();

    fn worker(&self) {}

    fn is_unchanged(&self, (): &(), change: &Change<&str>, found: Option<&Metadata>) -> Result<bool> {
        Ok(found.map(|_| fs::read_to_string(change.path.under(self.0)).unwrap()).as_deref() == change.from)
    }

    fn describe(&self, _: &&str) -> (Kind, Permissions) {
        (Kind::File, Permissions::OfNewFile)
    }

    fn read(&self, (): &(), _: &RepoPath, text: &&str, sink: Sink) -> Result<()> {
        match *text {
            "unreadable" => fail!(Io, "Unreadable"),
            "abort" => self.1.cancel(),
            _ => {}
        }
        sink(text.as_bytes())
    }

    fn keeps(&self, folder: &RepoPath) -> bool {
        folder == path("kept")
    }
}

/// An empty text is no file.
fn change(name: &str, from: &'static str, to: &'static str) -> Change<&'static str> {
    let [from, to] = [from, to].map(|text| Some(text).filter(|text| !text.is_empty()));
    Change { path: path(name).to_owned(), from, to }
}

fn apply_then(top: &Path, changes: &[Change<&'static str>], then: impl FnOnce() -> Result<()>) -> Result<(), Failure> {
    let source = Texts(top, CancellationToken::new());
    let phase = Call::default().aborted_by(source.1.clone()).phase("files", None);
    all_or_nothing(top, &source, &(), |applier| applier.apply(changes, &phase).and_then(|_| then()))
}

const BEFORE: &[(&str, &str)] =
    &[("edited", "1"), ("file", "1"), ("folder/a/b", "1"), ("gone/a", "1"), ("kept/a", "1")];

fn every_kind_of_change() -> Vec<Change<&'static str>> {
    let written = ["file/a", "folder", "new/a/b"].map(|name| change(name, "", "2"));
    let deleted = ["file", "folder/a/b", "gone/a", "kept/a"].map(|name| change(name, "1", ""));
    written.into_iter().chain(deleted).chain([change("edited", "1", "2")]).collect()
}

#[test]
fn files_and_folders_swap_and_emptied_folders_go() {
    let top = folder_with(BEFORE);
    apply_then(top.path(), &every_kind_of_change(), || Ok(())).unwrap();
    assert_eq!(contents(top.path()), ["edited=2", "file/a=2", "folder=2", "new/a/b=2"]);
    assert!(top.path().join("kept").exists() && !top.path().join("gone").exists());
}

#[test]
fn a_failure_an_abort_or_an_unexpected_file_has_all_taken_back() {
    for (from, to, code) in [("", "unreadable", Code::Io), ("", "abort", Code::Aborted), ("1", "2", Code::FileChanged)]
    {
        let top = folder_with(BEFORE);
        let private = ["folder/a/b", "folder/a"].map(|name| top.path().join(name));
        private.iter().for_each(|it| special::set_mode(it, if it.is_dir() { 0o700 } else { 0o600 }).unwrap());
        let state = || (contents(top.path()), private.clone().map(|it| special::mode(&it.metadata().unwrap())));
        let (before, mut changes) = (state(), every_kind_of_change());
        changes.push(change("last", from, to));
        let Failure { cause, stuck } = apply_then(top.path(), &changes, || Ok(())).unwrap_err();
        assert_eq!((cause.code, stuck, state()), (code, vec![], before));
        assert!(!top.path().join("new").exists());
    }
}

#[test]
fn a_rollback_spares_what_someone_has_written_since() {
    let top = folder_with(&[("a", "1"), ("b", "1"), ("c", "1")]);
    let changes = [change("a", "1", "2"), change("b", "1", "2"), change("c", "1", "")];
    let failure = apply_then(top.path(), &changes, || {
        ["a", "c"].iter().for_each(|name| fs::write(top.path().join(name), "3").unwrap());
        fail!(Io, "A later step failed")
    });
    assert_eq!(failure.unwrap_err().stuck, [path("a").to_owned(), path("c").to_owned()]);
    assert_eq!(contents(top.path()), ["a=3", "b=1", "c=3"]);
}

#[cfg(unix)]
#[test]
fn nothing_is_written_or_deleted_through_a_link() {
    let (top, outside) = (folder_with(&[]), folder_with(&[("a", "1")]));
    std::os::unix::fs::symlink(outside.path(), top.path().join("link")).unwrap();
    for (to, code) in [("2", Code::UnsafePath), ("", Code::FileChanged)] {
        assert_eq!(apply_then(top.path(), &[change("link/a", "1", to)], || Ok(())).unwrap_err().cause.code, code);
    }
    assert_eq!(contents(outside.path()), ["a=1"]);
}

#[test]
fn many_files_are_counted_and_come_back_with_their_metadata() {
    let (top, progress) = (folder_with(&[]), Progress::default());
    let changes: Vec<_> = (0..200).map(|number| change(&format!("{}/{number}", number % 7), "", "text")).collect();
    let phase = Call::default().reporting_to(progress.clone()).phase("files", None);
    let source = Texts(top.path(), CancellationToken::new());
    let written = all_or_nothing(top.path(), &source, &(), |applier| applier.apply(&changes, &phase)).unwrap();
    assert_eq!(written.iter().filter(|(_, metadata)| metadata.len() == 4).count(), 200);
    assert_eq!((contents(top.path()).len(), progress.news()[0].done), (200, 200));
}
