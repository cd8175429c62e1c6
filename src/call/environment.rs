//! The caller's environment variables.
//!
//! They are passed in, because Rust does not see writes to `process.env` made in a worker thread or under Bun.

use std::{collections::BTreeMap, sync::Arc};

#[derive(Clone, Debug, Default)]
pub struct Environment(Arc<BTreeMap<String, String>>);

impl Environment {
    /// From `NAME=value` entries joined by NUL, which crosses into Rust as a single string.
    pub fn parse(block: &str) -> Self {
        let pairs = block.split('\0').filter_map(|entry| entry.split_once('='));
        Self(Arc::new(pairs.filter(|(name, _)| !name.is_empty()).map(|(n, v)| (n.to_owned(), v.to_owned())).collect()))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}
