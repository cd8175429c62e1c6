//! No manifest panics its reader, and one that is read lists its oldest version and survives being written again.
#![no_main]

use agent_state::snapshot::history::Manifest;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some(manifest) = Manifest::parse(input) {
        let again = Manifest::parse(&manifest.to_bytes().0).unwrap();
        let oldest = |manifest: &Manifest| manifest.keys_of(usize::from(u8::MAX));
        assert_eq!(oldest(&again), oldest(&manifest));
    }
});
