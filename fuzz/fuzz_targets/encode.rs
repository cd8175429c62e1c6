//! Any bytes, cut anywhere into two segments, come back through another brotli decoder.
#![no_main]

use std::io::Read;

use agent_state::{call::Call, snapshot::archive::encode};

libfuzzer_sys::fuzz_target!(|input: (u16, &[u8])| {
    let (call, content) = (Call::default(), input.1);
    let cut = usize::from(input.0) % (content.len() + 1);
    let (first, second) = (encode::segment(&call, &content[..cut], 0), encode::segment(&call, content, cut));
    let (stream, mut decoded) = ([vec![0x6b, 0], first.unwrap(), second.unwrap(), vec![3]].concat(), Vec::new());
    brotli_decompressor::Decompressor::new(&stream[..], 4096).read_to_end(&mut decoded).unwrap();
    assert!(decoded == content);
});
