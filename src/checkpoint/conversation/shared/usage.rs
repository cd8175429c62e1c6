//! Counting the bytes of shared messages, each message once.

use std::collections::BTreeMap;

use super::{
    log::{self, Span},
    logs,
    record::Reference,
};
use crate::checkpoint::conversation::folder::Folder;

/// The bytes that the messages of a growing set of checkpoints take.
#[derive(Default)]
pub struct MessageUsage(BTreeMap<String, Vec<Span>>);

impl MessageUsage {
    /// Gives the bytes that this checkpoint adds.
    pub fn add(&mut self, folder: &Folder, Reference { log, spans, .. }: &Reference) -> u64 {
        let Some(name) = log else { return 0 };
        let title =
            if self.0.contains_key(name) { 0 } else { logs::open(folder, name).map_or(0, |log| log.title_bytes) };
        let held = self.0.entry(name.clone()).or_default();
        let before = log::total(held);
        *held = log::merged([held, &spans[..]].concat());
        title.saturating_add(log::total(held) - before)
    }
}
