//! Where a request's credentials come from.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use futures_util::future::BoxFuture;
use object_store::{
    CredentialProvider, RetryConfig,
    client::{HttpError, HttpErrorKind},
};

use crate::{
    call::{Call, log},
    error::{Error, Result, Retrying, error},
    snapshot::store::{
        Network,
        remote::{self, REPLY_TIME},
    },
};

/// Credentials are replaced this long before they expire, or half-way through a shorter life.
const MARGIN: Duration = Duration::from_secs(300);
/// A provider may start a program, such as the Azure CLI.
const PROVIDER_TIME: Duration = Duration::from_secs(30);

/// A function of the caller's.
pub type Provider<T> = Box<dyn Fn() -> BoxFuture<'static, Result<Issued<T>>> + Send + Sync>;

pub struct Issued<T> {
    pub credential: T,
    pub expires: Option<SystemTime>,
}

pub enum Credentials<T> {
    /// Fixed or ambient ones, which `object_store` keeps fresh.
    Builtin(Arc<dyn CredentialProvider<Credential = T>>),
    Provided(Cache<T>),
}

impl<T: Send + Sync> Credentials<T> {
    pub async fn get(&self, call: &Call, store: &str) -> Result<Arc<T>> {
        let outcome = match self {
            Self::Provided(cache) => cache.get(call).await,
            Self::Builtin(source) => remote::within(REPLY_TIME, "the identity service", source.get_credential())
                .await
                .and_then(|reply| reply.map_err(|cause| identity_failure(&cause))),
        };
        outcome.map_err(|error| error.context(format!("Cannot get credentials for {store}")))
    }

    /// Drops those that were obtained before `refused`. False if there is no way to get others.
    pub fn renew(&self, refused: Instant) -> bool {
        let Self::Provided(cache) = self else { return false };
        cache.held().take_if(|held| held.obtained < refused);
        true
    }
}

/// The service's reply is not quoted, since it can hold a token.
fn identity_failure(cause: &object_store::Error) -> Error {
    let transport = remote::causes(cause).find_map(|cause| cause.downcast_ref::<HttpError>());
    if let Some(transport) = transport.filter(|it| it.kind() != HttpErrorKind::Decode) {
        return remote::broken_link("the identity service", transport);
    }
    // The type that holds the status is private to `object_store`.
    let text = remote::root_cause(cause);
    match text.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)?.parse::<u16>().ok()) {
        Some(status @ (429 | 503)) => error!(StoreUnavailable, "the identity service answered {status}")
            .with_retrying(Retrying::Throttled(Duration::ZERO)),
        Some(status @ (408 | 410 | 500..)) => error!(StoreUnavailable, "the identity service answered {status}"),
        Some(status) => error!(StoreAccessDenied, "the identity service answered {status}"),
        None => error!(StoreAccessDenied, "the identity could not be read").caused_by(text),
    }
}

/// Retries are ours, for all stores alike.
pub fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

/// Hands a client's builder the listed variables, and no others: the rest could redirect the store itself.
pub fn configure<B, K: Copy>(builder: B, network: &Network, variables: &[(&str, K)], set: fn(B, K, String) -> B) -> B {
    let given = variables.iter().filter_map(|(name, key)| Some((*key, network.variable(name)?)));
    given.fold(builder, |builder, (key, value)| set(builder, key, value.to_owned()))
}

/// The signer panics on a header that is not ASCII.
pub fn fits_a_header(secret: &str) -> bool {
    !secret.is_empty() && secret.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

/// What a provider last gave.
pub struct Cache<T> {
    provider: Provider<T>,
    held: Mutex<Option<Held<T>>>,
    /// One call asks at a time.
    asking: tokio::sync::Mutex<()>,
}

struct Held<T> {
    credential: Arc<T>,
    obtained: Instant,
    expires: Option<SystemTime>,
    renew_at: Option<SystemTime>,
}

fn renewal_time(now: SystemTime, expires: SystemTime) -> SystemTime {
    expires - MARGIN.min(expires.duration_since(now).unwrap_or_default() / 2)
}

impl<T: Send + Sync> Cache<T> {
    /// `convert` checks what the provider gives.
    pub fn new<Given: 'static>(given: Provider<Given>, convert: fn(Given) -> Result<T>) -> Self
    where
        T: 'static,
    {
        let provider: Provider<T> = Box::new(move || {
            let asked = given();
            let unusable = |flaw| error!(StoreAccessDenied, "the provider failed").caused_by(flaw);
            Box::pin(async move {
                let Issued { credential, expires } = asked.await?;
                Ok(Issued { credential: convert(credential).map_err(unusable)?, expires })
            })
        });
        Self { provider, held: Mutex::default(), asking: tokio::sync::Mutex::default() }
    }

    async fn get(&self, call: &Call) -> Result<Arc<T>> {
        let is_being_renewed = self.asking.try_lock().is_err();
        if let Some(usable) = self.unless_past(|held| if is_being_renewed { held.expires } else { held.renew_at }) {
            return Ok(usable);
        }
        let renewing = async {
            let _asking = self.asking.lock().await;
            if let Some(fresh) = self.unless_past(|held| held.renew_at) {
                return Ok(fresh);
            }
            log!(call, "asking the provider for credentials");
            let Issued { credential, expires } = (self.provider)().await?;
            let (credential, renew_at) = (Arc::new(credential), expires.map(|it| renewal_time(SystemTime::now(), it)));
            *self.held() = Some(Held { credential: credential.clone(), obtained: Instant::now(), expires, renew_at });
            Ok(credential)
        };
        remote::within(PROVIDER_TIME, "the provider", renewing).await.flatten().or_else(|failure| {
            let still_good = self.unless_past(|held| held.expires).ok_or(failure)?;
            log!(call, "the provider failed, so going on with credentials that have not expired yet");
            if let Some(held) = &mut *self.held() {
                held.renew_at = held.expires.map(|expires| renewal_time(SystemTime::now(), expires));
            }
            Ok(still_good)
        })
    }

    fn unless_past(&self, deadline: impl Fn(&Held<T>) -> Option<SystemTime>) -> Option<Arc<T>> {
        let held = self.held();
        let current = held.as_ref().filter(|held| deadline(held).is_none_or(|time| SystemTime::now() < time));
        current.map(|held| held.credential.clone())
    }

    fn held(&self) -> MutexGuard<'_, Option<Held<T>>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_renewed_five_minutes_early_or_half_way() {
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        assert_eq!([4600, 1060, 900].map(|expires| renewal_time(at(1000), at(expires))), [4300, 1030, 900].map(at));
    }
}
