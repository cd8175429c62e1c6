//! Bindings for the protocol's files in a session folder. Callers' values cross as JSON text.
//!
//! By the protocol's contract, a file that cannot be read is null here, whatever the cause.

use std::path::Path;

use napi_derive::napi;

use super::outcome::Outcome;
use crate::snapshot::{TurnKey, archive, local, marker};

#[napi]
pub const MARKER_FILE: &str = local::MARKER_FILE;
#[napi]
pub const SENTINEL_FILE: &str = local::SENTINEL_FILE;
#[napi]
pub const TURN_COMMIT_FILE: &str = local::TURN_COMMIT_FILE;

#[napi]
pub fn read_marker(folder: String) -> Outcome<Option<String>> {
    Outcome::of(|| Ok(marker::Marker::read(Path::new(&folder)).unwrap_or(None).map(|marker| marker.json)))
}

#[napi]
pub fn write_marker(folder: String, fields: String) -> Outcome<()> {
    Outcome::of(|| marker::write(Path::new(&folder), &fields))
}

#[napi]
pub fn read_sentinel(folder: String) -> Outcome<Option<String>> {
    Outcome::of(|| Ok(local::read_sentinel(Path::new(&folder))))
}

#[napi]
pub fn write_sentinel(folder: String, turn_key: Option<String>, fresh_chain: bool) -> Outcome<()> {
    let turn_key = turn_key.as_deref().and_then(TurnKey::from_json);
    let sentinel = local::Sentinel { fresh_chain, ..local::Sentinel::default() };
    Outcome::of(|| sentinel.write(Path::new(&folder), turn_key.as_ref()))
}

#[napi]
pub fn clear_sentinel(folder: String) {
    local::clear_sentinel(Path::new(&folder));
}

#[napi]
pub fn read_turn_commit(folder: String) -> Outcome<Option<String>> {
    Outcome::of(|| Ok(local::read_turn_commit(Path::new(&folder)).unwrap_or(None).map(|commit| commit.json)))
}

#[napi]
pub fn write_turn_commit(folder: String, json: String) -> Outcome<()> {
    Outcome::of(|| local::write_turn_commit(Path::new(&folder), &json))
}

#[napi]
pub fn sha256_file(path: String) -> Outcome<String> {
    Outcome::of(|| archive::sha256_file(Path::new(&path)))
}
