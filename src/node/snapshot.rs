//! Bindings for the session stores. Turn keys cross as JSON text, since any JavaScript string is one.

use napi_derive::napi;

use super::{outcome::Outcome, schedule::store_call, snapshot_turn::NativeTurn};
use crate::{
    error::Result,
    number,
    snapshot::{Chain, Commit, SessionId, Sessions, Turn, TurnKey, store::Stored},
};

#[napi(object)]
pub struct ChainName {
    pub session_id: String,
    pub epoch: Option<f64>,
}

impl ChainName {
    fn check(&self) -> Result<Chain> {
        Chain::new(&self.session_id, self.epoch)
    }
}

#[napi(object, object_from_js = false)]
pub struct Snapshot {
    pub version: f64,
    pub turn_key: Option<String>,
    pub content_hash: Option<String>,
    pub size_bytes: Option<f64>,
    pub raw_size_bytes: Option<f64>,
    pub archive_bytes: f64,
}

impl From<Stored> for Snapshot {
    fn from(stored: Stored) -> Self {
        Self {
            version: stored.version as f64,
            turn_key: stored.turn_key.as_ref().map(|key| key.json().to_owned()),
            content_hash: stored.content_hash.clone().filter(|_| stored.is_versioned()),
            size_bytes: stored.recorded_size.map(|size| size as f64),
            raw_size_bytes: stored.raw_size.map(|size| size as f64),
            archive_bytes: stored.size as f64,
        }
    }
}

#[napi(object, object_from_js = false)]
pub struct CommitOutcome {
    #[napi(ts_type = "'landed' | 'already' | 'conflict'")]
    pub status: &'static str,
    pub stored: Snapshot,
}

#[napi]
pub struct NativeSessions(pub(super) Sessions);

#[napi]
impl NativeSessions {
    #[napi]
    pub async fn probe(&self, chain: ChainName) -> Outcome<Option<Snapshot>> {
        let sessions = self.0.clone();
        store_call(async move { Ok(sessions.probe(&chain.check()?).await?.map(Snapshot::from)) }).await
    }

    #[napi]
    pub async fn commit(&self, chain: ChainName, base_version: f64, turn_key: String) -> Outcome<CommitOutcome> {
        let sessions = self.0.clone();
        store_call(async move {
            let (chain, base_version) = (chain.check()?, number::whole("baseVersion", base_version)?);
            let (status, stored) = match sessions.commit(&chain, base_version, TurnKey::new(&turn_key)?).await? {
                Commit::Landed(stored) => ("landed", stored),
                Commit::Already(stored) => ("already", stored),
                Commit::Conflict(stored) => ("conflict", stored),
            };
            Ok(CommitOutcome { status, stored: stored.into() })
        })
        .await
    }

    #[napi]
    pub async fn hydrate(&self, chain: ChainName) -> Outcome<Snapshot> {
        let sessions = self.0.clone();
        store_call(async move { sessions.hydrate(&chain.check()?).await.map(Snapshot::from) }).await
    }

    #[napi]
    pub async fn hydrate_first_epoch(&self, chain: ChainName) -> Outcome<()> {
        let sessions = self.0.clone();
        store_call(async move { sessions.hydrate_first_epoch(&chain.check()?).await }).await
    }

    #[napi]
    pub async fn checkpoint(&self, chain: ChainName) -> Outcome<()> {
        let sessions = self.0.clone();
        store_call(async move { sessions.checkpoint(&chain.check()?).await }).await
    }

    #[napi]
    pub async fn dehydrate(&self, chain: ChainName, meta: String) -> Outcome<()> {
        let sessions = self.0.clone();
        store_call(async move { sessions.dehydrate(&chain.check()?, &meta).await }).await
    }

    #[napi]
    pub async fn delete(&self, chain: ChainName) -> Outcome<()> {
        let sessions = self.0.clone();
        store_call(async move { sessions.delete(&chain.check()?).await }).await
    }

    #[napi]
    pub async fn delete_all_epochs(&self, session_id: String) -> Outcome<()> {
        let sessions = self.0.clone();
        store_call(async move { sessions.delete_all_epochs(&SessionId::new(&session_id)?).await }).await
    }

    #[napi]
    pub fn turn(&self, chain: ChainName, turn_key: String) -> Outcome<NativeTurn> {
        Outcome::of(|| Ok(NativeTurn::new(Turn::new(&self.0, chain.check()?, TurnKey::new(&turn_key)?))))
    }

    #[napi]
    pub async fn close(&self) {
        self.0.close();
    }
}
