//! No connection string panics its parser. Nothing here connects.
#![no_main]

use agent_state::snapshot::store::{AzureAccount, Network, Postgres};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = AzureAccount::from_connection_string(text);
    // These would read files from the disk, also when they are percent-encoded.
    if !["cert", "sslkey", "passfile", "%"].iter().any(|word| text.contains(word)) {
        let _ = Postgres::open(text, "schema", &Network::default());
    }
});
