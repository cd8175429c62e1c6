//! Writers, readers and deleters on one store in memory, whose requests a seed puts in order, fails, or never makes.
//!
//! `LONG_TESTS=1` runs 25 times as many seeds, and `SEED=7` just that one.

use std::{
    cell::RefCell,
    collections::HashSet,
    fs,
    future::poll_fn,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    task::Poll,
};

use fastrand::Rng;
use futures_util::{FutureExt, future::LocalBoxFuture};
use tempfile::TempDir;

use super::Manifest;
use crate::{
    call::Call,
    error::{Code, Result},
    snapshot::{
        Beginning, Chain, Commit, Ending, History, SessionId, Sessions, Settings, Turn, TurnKey, Version,
        fetched::Wanted,
        store::{
            NewVersion, PackName,
            memory::{Fault, Memory},
        },
        tests::{begin, run},
    },
};

const KEYS: usize = 8;
const LARGE_FILES: usize = 3;

fn seeds(quick: u64) -> RangeInclusive<u64> {
    match std::env::var("SEED") {
        Ok(seed) => seed.parse().unwrap()..=seed.parse().unwrap(),
        Err(_) => 1..=quick * if std::env::var("LONG_TESTS").is_ok() { 25 } else { 1 },
    }
}

fn chain(id: &str) -> Chain {
    Chain::new(id, None).unwrap()
}

fn key(text: &str) -> TurnKey {
    TurnKey::from_text(text).unwrap()
}

fn log_in(folder: &Path) -> Vec<String> {
    fs::read_to_string(folder.join("log")).unwrap_or_default().lines().map(Into::into).collect()
}

/// Each turn adds its key to the log, and fills the next of the large files with it.
fn large_file(folder: &Path, turn: usize, key: &str) -> (PathBuf, String) {
    (folder.join((turn % LARGE_FILES).to_string()), key.repeat((64_usize << 10).div_ceil(key.len())))
}

/// The folder is what the turns in its log have made, not a mix of versions.
fn assert_whole(folder: &Path) -> Vec<String> {
    let log = log_in(folder);
    for (turn, key) in log.iter().enumerate().rev().take(LARGE_FILES) {
        let (path, content) = large_file(folder, turn, key);
        assert!(fs::read_to_string(path).unwrap() == content, "turn {turn} of {log:?}");
    }
    log
}

struct Worker {
    root: TempDir,
    sessions: Sessions,
}

impl Worker {
    fn new(memory: &Memory, history: Option<usize>) -> Self {
        let root = tempfile::tempdir().unwrap();
        let history = history.map_or(History::Off, History::Keep);
        let settings = Settings { state_dir: root.path().into(), history, ..Settings::default() };
        Self { sessions: Sessions::new(settings, || Ok(memory.clone())).unwrap(), root }
    }

    async fn turn(&self, name: &str) -> Result<Ending> {
        let (call, mut turn) = (Call::default(), Turn::new(&self.sessions, chain("s1"), key(name)));
        match begin(&mut turn, &call).await? {
            Beginning::Over(ending) => return Ok(ending),
            Beginning::Resume { .. } => return turn.store(&call).await,
            Beginning::Run { .. } => {}
        }
        let mut log = assert_whole(turn.session_dir());
        let (path, content) = large_file(turn.session_dir(), log.len(), name);
        log.push(name.to_owned());
        fs::write(path, content).unwrap();
        fs::write(turn.session_dir().join("log"), log.join("\n")).unwrap();
        // Whether two turns fall into one second must not decide which segments they share.
        for entry in fs::read_dir(turn.session_dir()).unwrap() {
            crate::fs::special::set_modified(&entry.unwrap().path(), 1).unwrap();
        }
        turn.finish(&call, &format!(r#"{{"turnKey":"{name}","result":"{name}"}}"#)).await
    }

    /// The log of what a worker without a folder gets.
    async fn read(&self, id: &str) -> Result<Vec<String>> {
        let folder = self.root.path().join(id);
        let _ = fs::remove_dir_all(&folder);
        self.sessions.hydrate(&Call::default(), &chain(id)).await.map(|_| assert_whole(&folder))
    }
}

/// What may go wrong in one run.
#[derive(Clone, Copy, PartialEq)]
enum Hazard {
    /// Kills, outages and lost replies, with every version kept.
    Faults,
    /// The same with workers that keep different numbers of versions or none, and with forks and reverts.
    Mixed,
    /// Deletes, on a server that may accept any precondition once the chain is gone.
    Deletes,
}

struct World {
    memory: Memory,
    hazard: Hazard,
    /// The keys of the turns that were reported as stored.
    acknowledged: RefCell<HashSet<String>>,
}

impl World {
    fn has_landed(&self, version: Version, name: &str) -> bool {
        let is_it = |(_, stored): &(_, crate::snapshot::store::Stored)| {
            stored.version == version && stored.turn_key == Some(key(name))
        };
        self.memory.state().landed.iter().any(is_it)
    }

    /// `None` for a failure that this run's hazards explain.
    fn explained<T>(&self, outcome: Result<T>) -> Option<T> {
        let error = match outcome {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let is_explained = match error.code {
            Code::StoreUnavailable | Code::SnapshotNotFound => true,
            // A whole archive records only the version before it, if that was a manifest.
            Code::StoreFailed => self.hazard == Hazard::Mixed && error.to_string().starts_with("Cannot tell whether"),
            Code::SnapshotDamaged => self.hazard == Hazard::Deletes,
            _ => false,
        };
        assert!(is_explained, "{error}");
        None
    }

    async fn write(&self, worker: &Worker, mut choices: Rng) {
        for _ in 0..5 {
            let name = format!("turn-{}", choices.usize(..KEYS));
            let version = match self.explained(worker.turn(&name).await) {
                Some(Ending::Committed(version)) => version,
                Some(Ending::Replayed { version, turn_commit }) => {
                    assert!(turn_commit.contains(&name));
                    version
                }
                Some(Ending::Superseded(_)) | None => continue,
            };
            assert!(self.has_landed(version, &name), "{name} as version {version}");
            self.acknowledged.borrow_mut().insert(name);
        }
    }

    async fn read(&self, worker: &Worker) {
        for _ in 0..5 {
            let before = self.acknowledged.borrow().clone();
            let outcome = worker.read("s1").await;
            let is_absent = outcome.as_ref().is_err_and(|error| error.code == Code::SnapshotNotFound);
            assert!(!is_absent || self.hazard == Hazard::Deletes);
            if let (Some(log), Hazard::Faults) = (self.explained(outcome), self.hazard) {
                assert!(before.iter().all(|name| log.contains(name)), "{log:?} lacks one of {before:?}");
            }
        }
    }

    async fn copy(&self, worker: &Worker) {
        let (call, sessions) = (Call::default(), &worker.sessions);
        for round in 0..2 {
            let Some(kept) = self.explained(sessions.list_versions(&call, &chain("s1")).await) else { continue };
            let (base, oldest, name) = (kept[0].version, kept[kept.len() - 1].version, format!("revert-{round}"));
            self.explained(sessions.fork(&call, &chain("s1"), Some(oldest), &SessionId::new("s2").unwrap()).await);
            let reverted =
                sessions.revert(&call, &chain("s1"), oldest, NewVersion { base, turn_key: key(&name) }).await;
            if let Some(commit) = self.explained(reverted) {
                assert_eq!(matches!(commit, Commit::Landed(_)), self.has_landed(base.next(), &name));
            }
        }
    }

    async fn delete(&self, worker: &Worker, id: &str) {
        worker.sessions.delete(&Call::default(), &SessionId::new(id).unwrap(), None).await.unwrap();
    }

    /// The packs that are stored for a chain, and those that its manifest names.
    fn packs(&self, id: &str) -> (HashSet<PackName>, HashSet<PackName>) {
        let state = self.memory.state();
        let manifest = state.chains.get(id).and_then(|(_, bytes)| Manifest::parse(bytes));
        let stored = state.packs.keys().filter(|(stem, _)| stem == id).map(|(_, name)| *name);
        (stored.collect(), manifest.map(|it| it.pack_names()).unwrap_or_default())
    }

    /// Runs one actor for a few requests, and then another. To kill one is to drop it.
    async fn interleave(&self, mut actors: Vec<LocalBoxFuture<'_, ()>>, choices: &mut Rng) {
        self.memory.state().pauses = Some(0);
        while !actors.is_empty() {
            let chosen = choices.usize(..actors.len());
            let longest = if choices.u8(..4) == 0 { 30 } else { 3 };
            for _ in 0..choices.u8(1..=longest) {
                let misfortune = if self.hazard == Hazard::Deletes { u8::MAX } else { choices.u8(..100) };
                match misfortune {
                    0 => self.memory.state().is_down = true,
                    1 | 2 => self.memory.state().faults.push_back(Fault::ReplyLost { lands: misfortune == 1 }),
                    _ => {}
                }
                if misfortune == 3 || self.step(&mut actors[chosen]).await {
                    drop(actors.remove(chosen));
                    break;
                }
                for (stored, named) in ["s1", "s2"].map(|id| self.packs(id)) {
                    assert!(self.hazard == Hazard::Deletes || named.is_subset(&stored), "a pack in use is gone");
                }
            }
        }
        let mut state = self.memory.state();
        (state.pauses, state.is_down, state.faults) = (None, false, Default::default());
    }

    /// Lets the actor make one request. Says whether it has ended.
    async fn step(&self, actor: &mut LocalBoxFuture<'_, ()>) -> bool {
        let before = self.memory.state().pauses;
        poll_fn(|context| match actor.poll_unpin(context) {
            Poll::Pending if self.memory.state().pauses == before => Poll::Pending,
            polled => Poll::Ready(polled.is_ready()),
        })
        .await
    }

    /// Once all is quiet, every kept version is whole, and one more commit leaves no pack that it does not name.
    async fn check(&self) {
        let (call, worker) = (Call::default(), Worker::new(&self.memory, Some(100)));
        for id in ["s1", "s2"] {
            for kept in worker.sessions.list_versions(&call, &chain(id)).await.unwrap() {
                let fetched =
                    worker.sessions.fetch(&call, &chain(id), Some(kept.version), Wanted::Proof).await.unwrap();
                assert_whole(&worker.sessions.unpack(&call, &chain(id), &fetched).await.unwrap().path);
            }
        }
        let is_absent = !self.memory.state().chains.contains_key("s1");
        assert!(!is_absent || self.packs("s1").0.is_empty(), "a deleted chain has left packs");
        assert!(matches!(worker.turn("last").await.unwrap(), Ending::Committed(_)));
        let (stored, named) = self.packs("s1");
        assert_eq!(stored, named);
        if self.hazard == Hazard::Faults {
            let log = worker.read("s1").await.unwrap();
            assert_eq!(log.iter().collect::<HashSet<_>>().len(), log.len(), "a turn is stored twice in {log:?}");
            assert!(self.acknowledged.borrow().iter().all(|name| log.contains(name)));
        }
        for id in ["s1", "s2"] {
            self.delete(&worker, id).await;
        }
        assert!(self.memory.state().packs.is_empty());
    }
}

async fn explore(seed: u64, hazard: Hazard) -> Memory {
    println!("seed {seed}");
    let (mut choices, world) =
        (Rng::with_seed(seed), World { memory: Memory::default(), hazard, acknowledged: Default::default() });
    world.memory.state().is_lax = choices.bool();
    let histories: &[_] = match hazard {
        Hazard::Faults => &[Some(100)],
        Hazard::Mixed => &[None, Some(0), Some(0), Some(1), Some(3)],
        Hazard::Deletes => &[Some(0), Some(2)],
    };
    let workers = [(); 5].map(|()| Worker::new(&world.memory, *choices.choice(histories).unwrap()));
    workers[0].turn("first").await.unwrap();
    let mut actors: Vec<_> = workers[..3].iter().map(|it| world.write(it, choices.fork()).boxed_local()).collect();
    actors.push(world.read(&workers[3]).boxed_local());
    match hazard {
        Hazard::Faults => {}
        Hazard::Mixed => actors.push(world.copy(&workers[4]).boxed_local()),
        Hazard::Deletes => actors.extend([(); 3].map(|()| world.delete(&workers[4], "s1").boxed_local())),
    }
    world.interleave(actors, &mut choices).await;
    world.check().await;
    world.memory
}

fn explore_all(hazard: Hazard) -> Vec<Memory> {
    seeds(20).map(|seed| run(explore(seed, hazard))).collect()
}

#[test]
fn no_turn_is_lost_or_stored_twice_through_kills_outages_and_lost_replies() {
    explore_all(Hazard::Faults);
}

#[test]
fn readers_forks_and_reverts_get_whole_versions_while_writers_of_every_kind_clean_up() {
    let runs = explore_all(Hazard::Mixed);
    assert!(runs.len() == 1 || runs.iter().any(|memory| memory.state().packs_missed > 0), "no reader met a clean-up");
}

#[test]
fn a_replayed_turn_has_its_own_version_though_a_revert_to_it_lands_before_the_download() {
    // This seed puts the revert between the retry's look and its download.
    run(explore(69, Hazard::Mixed));
}

#[test]
fn a_commit_beside_a_delete_ends_whole_or_gone() {
    let has_rewritten = |memory: &Memory| {
        memory
            .state()
            .landed
            .windows(2)
            .any(|it| (it[0].1.version, &it[0].1.turn_key) == (it[1].1.version, &it[1].1.turn_key))
    };
    let runs = explore_all(Hazard::Deletes);
    assert!(runs.len() == 1 || runs.iter().any(has_rewritten), "no commit had to be written again");
}
