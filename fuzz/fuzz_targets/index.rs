//! No segment index panics its reader, and one that is read survives being written again.
#![no_main]

use std::io::Write;

use agent_state::snapshot::archive::Index;

fn read(archive: &[u8]) -> Option<Index> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(archive).unwrap();
    Index::read(&file)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    read(input);
    if let Some(index) = Index::parse(input) {
        let again = read(&index.to_trailer()).unwrap();
        assert!(again.located().eq(index.located()) && index.ancestors.starts_with(&again.ancestors));
    }
});
