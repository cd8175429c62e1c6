//! Finding out which chains a store holds.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

use super::Stored;
use crate::{
    call::Call,
    error::Result,
    snapshot::{Chain, SessionId},
};

/// How many chains make a page, where the store does not decide that itself.
pub(super) const PAGE: usize = 1000;

#[derive(Clone, Debug)]
pub struct Listed {
    pub chain: Chain,
    /// See [`Stored::archive_size`].
    pub size: u64,
    pub stored_at: Timestamp,
}

impl Listed {
    pub(super) fn new(chain: Chain, stored: &Stored) -> Self {
        Self { chain, size: stored.archive_size(), stored_at: stored.stored_at }
    }
}

#[async_trait]
pub trait Catalog {
    /// At least the chains of the sessions whose ids start with `prefix`.
    fn list(self: Arc<Self>, prefix: String) -> Box<dyn Pages>;

    /// The session's chains from epoch 1 on that have a snapshot or packs. One may be there twice.
    async fn later_epochs(&self, call: &Call, session: &SessionId) -> Result<Vec<Chain>>;
}

#[async_trait]
pub trait Pages: Send {
    /// `None` after the last page. A page may be empty. After an outage, the same page is tried again.
    async fn next(&mut self, call: &Call) -> Result<Option<Vec<Listed>>>;
}
