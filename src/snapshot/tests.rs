//! The protocol, on a store in memory whose writes fail in every way that a network's can.

use std::{fs, path::PathBuf};

use bstr::ByteSlice;
use tempfile::TempDir;

use super::{
    Beginning, Chain, Commit, Ending, Sessions, Settings, Start, Turn, TurnKey, Version,
    archive::with_marked_segments,
    store::{
        Backend, Filesystem, NewVersion,
        memory::{Fault, Memory},
    },
};
use crate::{
    call::Call,
    error::{Code, Result},
};

struct Worker {
    root: TempDir,
    sessions: Sessions,
    chain: Chain,
}

impl Worker {
    fn on(backend: impl Backend + 'static) -> Self {
        let root = tempfile::tempdir().unwrap();
        let settings = Settings { state_dir: root.path().into(), ..Settings::default() };
        let worker = Self {
            root,
            sessions: Sessions::new(settings, || Ok(backend)).unwrap(),
            chain: Chain::new("s1", None).unwrap(),
        };
        fs::create_dir(worker.root.path().join("s1")).unwrap();
        fs::write(worker.file(), "first").unwrap();
        worker
    }

    fn file(&self) -> PathBuf {
        self.root.path().join("s1/file")
    }

    fn commit(&self, call: &Call, base: Version) -> Result<Commit> {
        run(self.sessions.commit(call, &self.chain, NewVersion { base, turn_key: TurnKey::from_text("turn").unwrap() }))
    }

    fn turn(&self, key: &str) -> Turn {
        Turn::new(&self.sessions, self.chain.clone(), TurnKey::from_text(key).unwrap())
    }
}

pub(super) async fn begin(turn: &mut Turn, call: &Call) -> Result<Beginning> {
    let beginning = turn.prepare(call).await?;
    turn.start(call, beginning)
}

pub(super) fn run<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap().block_on(work)
}

/// Whether the commit says that it landed, or else its code; and how many writes did land.
fn commit_through(faults: &[Fault], aborts: bool) -> (Result<bool, Code>, usize) {
    let memory = Memory::default();
    memory.state().faults.extend(faults);
    let call = if aborts { Call::default().aborted_by(memory.state().abort.clone()) } else { Call::default() };
    let worker = Worker::on(memory.clone());
    let outcome = worker.commit(&call, Version::NONE).map(|commit| matches!(commit, Commit::Landed(_)));
    assert_eq!(fs::read_dir(worker.root.path()).unwrap().count(), 1, "staging is left after {faults:?}");
    (outcome.map_err(|error| error.code), memory.state().landed.len())
}

#[test]
fn a_write_lands_once_whatever_becomes_of_an_attempt() {
    let unsure = [false, true].into_iter().flat_map(|lands| [Fault::Refused { lands }, Fault::ReplyLost { lands }]);
    for fault in unsure.chain([Fault::CutShort, Fault::LostRace]) {
        assert_eq!(commit_through(&[fault], false), (Ok(true), 1), "{fault:?}");
    }
    assert_eq!(commit_through(&[Fault::LostRace; 5], false), (Err(Code::StoreUnavailable), 0));
}

#[test]
fn an_abort_is_reported_only_for_a_write_that_is_known_not_to_have_landed() {
    for fault in [Fault::CutShort, Fault::Refused { lands: false }] {
        assert_eq!(commit_through(&[fault], true), (Err(Code::Aborted), 0), "{fault:?}");
    }
    for fault in [Fault::Refused { lands: true }, Fault::ReplyLost { lands: true }, Fault::ReplyLost { lands: false }] {
        assert_eq!(commit_through(&[fault], true), (Ok(true), 1), "{fault:?}");
    }
}

#[test]
fn of_two_turns_on_one_base_the_second_is_superseded_and_a_twin_is_replayed() {
    let (memory, call) = (Memory::default(), Call::default());
    let workers = [(); 3].map(|()| Worker::on(memory.clone()));
    let mut turns = [workers[0].turn("a"), workers[1].turn("b"), workers[2].turn("a")];
    for turn in &mut turns {
        assert_eq!(run(begin(turn, &call)).unwrap(), Beginning::Run { start: Start::Warm, base: Version::NONE });
    }
    let result = r#"{"turnKey":"a","result":1}"#;
    assert_eq!(run(turns[0].finish(&call, result)).unwrap(), Ending::Committed(Version::FIRST));
    assert!(matches!(run(turns[1].finish(&call, "{}")).unwrap(), Ending::Superseded(_)));
    let replayed = Ending::Replayed { version: Version::FIRST, turn_commit: r#"{"result":1}"#.to_owned() };
    assert_eq!(run(turns[2].finish(&call, "{}")).unwrap(), replayed);
}

const MARK: &str = "only a copy has this";

/// Compressing a segment again would give the same bytes, so `mark` gives the stored ones a mark that only copying keeps.
fn assert_segments_are_copied(worker: &Worker, mark: impl FnOnce(), stored: impl FnOnce() -> Vec<u8>) {
    let (call, Worker { sessions, chain, .. }) = (Call::default(), worker);
    let mut database = b"SQLite format 3\0".repeat(20 * 4096);
    fs::write(worker.file(), &database).unwrap();
    run(sessions.checkpoint(&call, chain)).unwrap();
    mark();
    run(sessions.hydrate(&call, chain)).unwrap();
    for (base, changed) in [(Version::NONE, 300_000), (Version::FIRST, 600_000)] {
        database[changed] ^= 1;
        fs::write(worker.file(), &database).unwrap();
        worker.commit(&call, base).unwrap();
    }
    run(sessions.hydrate(&call, chain)).unwrap();
    // Of the file's 20 pieces, 2 changed and 2 have those as context. The table is as before, and the headers and
    // the tar's end may be.
    assert!((17..=20).contains(&stored().find_iter(MARK).count()));
    assert_eq!(fs::read(worker.file()).unwrap(), database);
}

#[test]
fn a_folder_reuses_the_stored_archive() {
    let store = tempfile::tempdir().unwrap();
    let (worker, first) = (Worker::on(Filesystem::open(store.path().into()).unwrap()), store.path().join("s1.tar.gz"));
    let mark = || fs::write(&first, with_marked_segments(&first, MARK)).unwrap();
    assert_segments_are_copied(&worker, mark, || fs::read(store.path().join("s1.v2.tar.br")).unwrap());
}

#[test]
fn a_remote_store_reuses_what_it_last_hydrated_or_committed() {
    let (memory, copy) = (Memory::default(), tempfile::NamedTempFile::new().unwrap());
    let mark = || {
        let mut state = memory.state();
        let (stored, bytes) = state.chains.get_mut("s1").unwrap();
        fs::write(&copy, &bytes).unwrap();
        (stored.content_hash, *bytes) = (None, with_marked_segments(copy.path(), MARK));
    };
    assert_segments_are_copied(&Worker::on(memory.clone()), mark, || memory.state().chains["s1"].1.clone());
}
