//! No connection string panics its parser. Nothing here connects.
#![no_main]

use agent_state::snapshot::store::{AzureAccount, Postgres};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = AzureAccount::from_connection_string(text);
    // These two would read certificates from the disk.
    if !text.contains("sslrootcert") && !text.contains("verify-") {
        let _ = Postgres::open(text, "schema");
    }
});
