//! No tar panics the unpacker, passes the limits, or touches anything beside the session's folder.
#![no_main]

use std::{fs, path::Path};

use agent_state::snapshot::archive::{Limits, unpack_tar};

const LIMITS: Limits = Limits { unpacked_bytes: 1 << 20, entries: 40 };

fn count(path: &Path) -> u64 {
    let is_folder = fs::symlink_metadata(path).is_ok_and(|found| found.is_dir());
    let children = is_folder.then(|| fs::read_dir(path)).into_iter().flatten().flatten().flatten();
    1 + children.map(|child| count(&child.path())).sum::<u64>()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut tar = input.to_vec();
    // A fuzzer cannot guess checksums.
    for block in tar.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
    let root = tempfile::tempdir().unwrap();
    let (neighbour, target) = (root.path().join("s2"), root.path().join("s1"));
    fs::write(&neighbour, "neighbour").unwrap();

    let unpacked = unpack_tar(&tar[..], "s1", &target, LIMITS);

    assert!(unpacked.is_err() || count(&target) <= LIMITS.entries);
    agent_state::fs::remove::tree(&target).unwrap();
    assert_eq!((count(root.path()), fs::read(&neighbour).unwrap()), (2, b"neighbour".to_vec()));
});
