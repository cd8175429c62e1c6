//! No manifest of a stored worktree panics its reader, or passes the checks with a path that leads out or into `.git`.
#![no_main]

use agent_state::{tree::Listing, worktree::transfer::Manifest};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(Manifest { state, .. }) = Manifest::parse(input) else { return };
    let Ok((index, disk)) = state.listings(&Listing::new()) else { return };
    for path in state.paths().chain(index.keys()).chain(disk.keys()) {
        for name in path.as_bytes().split(|byte| *byte == b'/') {
            assert!(!matches!(name, b"" | b"." | b"..") && !name.eq_ignore_ascii_case(b".git"), "{path:?}");
        }
    }
    assert!(disk.keys().flat_map(|path| path.parents()).all(|folder| !disk.contains_key(folder)));
});
