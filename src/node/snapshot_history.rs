//! Bindings for looking after a store: listing, reading and checking versions, storing one again, and freeing the disk.

use std::{sync::Arc, time::Duration};

use napi::{
    Env,
    bindgen_prelude::{Buffer, PromiseRaw},
};
use napi_derive::napi;
use tokio::sync::Mutex;

use super::{
    call::NativeCall,
    outcome::Outcome,
    snapshot::{ChainName, CommitOutcome, NativeSessions, new_version, start},
};
use crate::{
    number,
    snapshot::{KeptVersion, Listing, SessionId, Version, store::Listed},
};

/// As `Date#toISOString` writes it.
fn iso(time: jiff::Timestamp) -> String {
    format!("{time:.3}")
}

#[napi(object, object_from_js = false)]
pub struct ListedSession {
    pub session_id: String,
    pub epoch: f64,
    pub size_bytes: f64,
    pub updated_at: String,
}

impl From<Listed> for ListedSession {
    fn from(Listed { chain, size, stored_at }: Listed) -> Self {
        Self {
            session_id: chain.session.to_string(),
            epoch: chain.epoch.get() as f64,
            size_bytes: size as f64,
            updated_at: iso(stored_at),
        }
    }
}

#[napi(object, object_from_js = false)]
pub struct ListedVersion {
    pub version: f64,
    pub turn_key: Option<String>,
    pub stored_at: String,
}

impl From<KeptVersion> for ListedVersion {
    fn from(KeptVersion { version, turn_key, stored_at }: KeptVersion) -> Self {
        Self {
            version: version.get() as f64,
            turn_key: turn_key.map(|key| key.json().to_owned()),
            stored_at: iso(stored_at),
        }
    }
}

#[napi]
pub struct NativeListing(Arc<Mutex<Listing>>);

#[napi]
impl NativeListing {
    /// Empty only at the end.
    #[napi]
    pub fn next_page<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
    ) -> napi::Result<PromiseRaw<'env, Outcome<Vec<ListedSession>>>> {
        let listing = self.0.clone();
        start(env, call, move |call| async move {
            Ok(listing.lock().await.next_page(&call).await?.into_iter().map(Into::into).collect())
        })
    }

    /// Lets go of an open folder, without waiting for the garbage collector.
    #[napi]
    pub fn end(&self) {
        if let Ok(mut listing) = self.0.try_lock() {
            listing.end();
        }
    }
}

#[napi]
impl NativeSessions {
    #[napi]
    pub fn list(&self, prefix: String) -> NativeListing {
        NativeListing(Arc::new(self.0.list(prefix).into()))
    }

    #[napi]
    pub fn list_versions<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
        chain: ChainName,
    ) -> napi::Result<PromiseRaw<'env, Outcome<Vec<ListedVersion>>>> {
        let sessions = self.0.clone();
        start(env, call, move |call| async move {
            Ok(sessions.list_versions(&call, &chain.check()?).await?.into_iter().map(Into::into).collect())
        })
    }

    #[napi]
    pub fn read_file<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
        chain: ChainName,
        version: Option<f64>,
        path: String,
    ) -> napi::Result<PromiseRaw<'env, Outcome<Option<Buffer>>>> {
        let sessions = self.0.clone();
        start(env, call, move |call| async move {
            let version = version.map(|number| Version::new("version", number)).transpose()?;
            Ok(sessions.read_file(&call, &chain.check()?, version, &path).await?.map(Buffer::from))
        })
    }

    #[napi]
    pub fn verify<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
        chain: ChainName,
    ) -> napi::Result<PromiseRaw<'env, Outcome<Vec<f64>>>> {
        let sessions = self.0.clone();
        start(env, call, move |call| async move {
            Ok(sessions.verify(&call, &chain.check()?).await?.into_iter().map(|version| version.get() as f64).collect())
        })
    }

    #[napi]
    pub fn evict_local<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
        older_than_ms: Option<f64>,
        max_bytes: Option<f64>,
    ) -> napi::Result<PromiseRaw<'env, Outcome<Vec<String>>>> {
        let sessions = self.0.clone();
        start(env, call, move |call| async move {
            let older_than = older_than_ms.map(|it| number::limit("olderThanMs", it)).transpose()?;
            let most_bytes = max_bytes.map(|it| number::limit("maxBytes", it)).transpose()?;
            let evicted = sessions.evict_local(&call, older_than.map(Duration::from_millis), most_bytes).await?;
            Ok(evicted.iter().map(ToString::to_string).collect())
        })
    }

    #[napi]
    pub fn fork<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
        chain: ChainName,
        version: Option<f64>,
        new_session_id: String,
    ) -> napi::Result<PromiseRaw<'env, Outcome<CommitOutcome>>> {
        let sessions = self.0.clone();
        start(env, call, move |call| async move {
            let version = version.map(|number| Version::new("version", number)).transpose()?;
            sessions.fork(&call, &chain.check()?, version, &SessionId::new(&new_session_id)?).await.map(Into::into)
        })
    }

    #[napi]
    pub fn revert<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
        chain: ChainName,
        version: f64,
        base_version: f64,
        turn_key: String,
    ) -> napi::Result<PromiseRaw<'env, Outcome<CommitOutcome>>> {
        let sessions = self.0.clone();
        start(env, call, move |call| async move {
            let (version, new) = (Version::new("version", version)?, new_version(base_version, &turn_key)?);
            sessions.revert(&call, &chain.check()?, version, new).await.map(Into::into)
        })
    }
}
