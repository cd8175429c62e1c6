//! No meta file or protocol file panics its reader, or makes a chain claim another session's archive.
#![no_main]

use std::fs;

use agent_state::{
    call::Call,
    snapshot::{
        Chain, local,
        marker::Marker,
        store::{Backend, Filesystem},
    },
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let root = tempfile::tempdir().unwrap();
    let inputs = ["s1.meta.json", local::MARKER_FILE, local::SENTINEL_FILE, local::TURN_COMMIT_FILE];
    for name in inputs.into_iter().chain(["s2.v1.tar.br"]) {
        fs::write(root.path().join(name), input).unwrap();
    }
    Marker::read(root.path());
    local::read_turn_commit(root.path());
    assert!(local::read_sentinel(root.path()).is_some());

    let (store, chain) = (Filesystem::open(root.path().to_owned()).unwrap(), Chain::new("s1", None).unwrap());
    fs::write(root.path().join("s1.v1.tar.br"), "ours").unwrap();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap();
    if let Ok(Some((stored, archive))) = runtime.block_on(store.fetch(&Call::default(), &chain, root.path())) {
        assert!(stored.is_versioned() && std::io::read_to_string(archive).unwrap() == "ours");
    }
});
