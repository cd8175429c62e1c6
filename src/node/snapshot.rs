//! Bindings for the session stores. Turn keys cross as JSON text, since any JavaScript string is one.

use std::{panic::AssertUnwindSafe, sync::LazyLock};

use futures_util::FutureExt;
use napi::{
    Env,
    bindgen_prelude::{PromiseRaw, ToNapiValue},
};
use napi_derive::napi;

use super::{
    call::NativeCall,
    outcome::{Outcome, from_panic},
    schedule::slots,
    snapshot_turn::NativeTurn,
};
use crate::{
    call::{Call, Slots},
    error::Result,
    snapshot::{
        Chain, Commit, SessionId, Sessions, Turn, TurnKey, Version,
        store::{NewVersion, Stored},
        without_words_of_absence,
    },
};

/// Runs `work` in a slot among the stores' running calls. It owns all that it uses, since a worker thread that is
/// terminated frees its objects while their calls run on.
pub(super) fn start<'env, T, F>(
    env: &'env Env,
    call: &NativeCall,
    work: impl FnOnce(Call) -> F + Send + 'static,
) -> napi::Result<PromiseRaw<'env, Outcome<T>>>
where
    T: ToNapiValue + Send + 'static,
    F: Future<Output = Result<T>> + Send,
{
    static RUNNING: LazyLock<Slots> = LazyLock::new(|| slots(256));
    let call = call.call().clone();
    let running = AssertUnwindSafe(async move { work(call.in_slot(&RUNNING).await?).await }).catch_unwind();
    env.spawn_future(running.map(|ended| Ok(Outcome(ended.unwrap_or_else(|panic| Err(from_panic(&*panic)))))))
}

#[napi(object)]
pub struct ChainName {
    pub session_id: String,
    pub epoch: Option<f64>,
}

impl ChainName {
    pub(super) fn check(&self) -> Result<Chain> {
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
            version: stored.version.get() as f64,
            turn_key: stored.turn_key.as_ref().map(|key| key.json().to_owned()),
            content_hash: stored.content_hash.clone().filter(|_| stored.is_versioned()),
            size_bytes: stored.recorded_size.map(|size| size as f64),
            raw_size_bytes: stored.raw_size.map(|size| size as f64),
            archive_bytes: stored.archive_size() as f64,
        }
    }
}

#[napi(object, object_from_js = false)]
pub struct CommitOutcome {
    #[napi(ts_type = "'landed' | 'already' | 'conflict'")]
    pub status: &'static str,
    pub stored: Snapshot,
}

impl From<Commit> for CommitOutcome {
    fn from(commit: Commit) -> Self {
        let (status, stored) = match commit {
            Commit::Landed(stored) => ("landed", stored),
            Commit::Already(stored) => ("already", stored),
            Commit::Conflict(stored) => ("conflict", stored),
        };
        Self { status, stored: stored.into() }
    }
}

pub(super) fn new_version(base_version: f64, turn_key: &str) -> Result<NewVersion> {
    Ok(NewVersion { base: Version::new("baseVersion", base_version)?, turn_key: TurnKey::new(turn_key)? })
}

#[napi]
pub struct NativeSessions(pub(super) Sessions);

#[napi]
impl NativeSessions {
    #[napi]
    pub fn probe<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
        chain: ChainName,
    ) -> napi::Result<PromiseRaw<'env, Outcome<Option<Snapshot>>>> {
        let sessions = self.0.clone();
        start(
            env,
            call,
            move |call| async move { Ok(sessions.probe(&call, &chain.check()?).await?.map(Snapshot::from)) },
        )
    }

    #[napi]
    pub fn commit<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
        chain: ChainName,
        base_version: f64,
        turn_key: String,
    ) -> napi::Result<PromiseRaw<'env, Outcome<CommitOutcome>>> {
        let sessions = self.0.clone();
        start(env, call, move |call| async move {
            sessions.commit(&call, &chain.check()?, new_version(base_version, &turn_key)?).await.map(Into::into)
        })
    }

    #[napi]
    pub fn hydrate<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
        chain: ChainName,
    ) -> napi::Result<PromiseRaw<'env, Outcome<Snapshot>>> {
        let sessions = self.0.clone();
        start(env, call, move |call| async move {
            let hydrating = async { sessions.hydrate(&call, &chain.check()?).await };
            hydrating.await.map(Snapshot::from).map_err(without_words_of_absence)
        })
    }

    #[napi]
    pub fn hydrate_first_epoch<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
        chain: ChainName,
    ) -> napi::Result<PromiseRaw<'env, Outcome<()>>> {
        let sessions = self.0.clone();
        start(env, call, move |call| async move {
            let hydrating = async { sessions.hydrate_first_epoch(&call, &chain.check()?).await };
            hydrating.await.map_err(without_words_of_absence)
        })
    }

    #[napi]
    pub fn checkpoint<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
        chain: ChainName,
    ) -> napi::Result<PromiseRaw<'env, Outcome<()>>> {
        let sessions = self.0.clone();
        start(env, call, move |call| async move { sessions.checkpoint(&call, &chain.check()?).await })
    }

    #[napi]
    pub fn dehydrate<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
        chain: ChainName,
        meta: String,
    ) -> napi::Result<PromiseRaw<'env, Outcome<()>>> {
        let sessions = self.0.clone();
        start(env, call, move |call| async move { sessions.dehydrate(&call, &chain.check()?, &meta).await })
    }

    #[napi]
    pub fn delete<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
        chain: ChainName,
    ) -> napi::Result<PromiseRaw<'env, Outcome<()>>> {
        let sessions = self.0.clone();
        start(env, call, move |call| async move {
            let Chain { session, epoch } = chain.check()?;
            sessions.delete(&call, &session, Some(epoch)).await
        })
    }

    #[napi]
    pub fn delete_all_epochs<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
        session_id: String,
    ) -> napi::Result<PromiseRaw<'env, Outcome<()>>> {
        let sessions = self.0.clone();
        start(env, call, move |call| async move { sessions.delete(&call, &SessionId::new(&session_id)?, None).await })
    }

    #[napi]
    pub fn turn(&self, chain: ChainName, turn_key: String) -> Outcome<NativeTurn> {
        Outcome::of(|| Ok(NativeTurn::new(Turn::new(&self.0, chain.check()?, TurnKey::new(&turn_key)?))))
    }

    #[napi]
    pub fn close(&self) {
        self.0.close();
    }
}
