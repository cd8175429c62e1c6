//! Bindings that open a store on each back end.

use std::{
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use napi::{
    Status,
    bindgen_prelude::{Either, Either3, Promise},
    threadsafe_function::ThreadsafeFunction,
};
use napi_derive::napi;

use super::{outcome::Outcome, snapshot::NativeSessions};
use crate::{
    call::Environment,
    error::{Result, error},
    number,
    snapshot::{
        Exclusions, History, Sessions, Settings,
        archive::Limits,
        store::{
            self, AzureAccount, AzureToken, Backend, Encryption, Filesystem, Issued, Network, Objects, Postgres,
            Provider, S3Bucket, S3Credentials,
        },
    },
};

#[napi(object)]
pub struct StoreSettings {
    pub state_dir: String,
    pub required_files: Option<Vec<String>>,
    pub max_unpacked_bytes: Option<f64>,
    pub max_entries: Option<f64>,
    #[napi(ts_type = "number | false")]
    pub history: Option<Either<f64, bool>>,
    pub exclude: Option<Vec<String>>,
}

fn open<B: Backend + 'static>(given: StoreSettings, backend: impl FnOnce() -> Result<B>) -> Outcome<NativeSessions> {
    Outcome::of(|| {
        let limit = |name, given: Option<f64>, default| given.map_or(Ok(default), |value| number::limit(name, value));
        let limits = Limits {
            unpacked_bytes: limit("maxUnpackedBytes", given.max_unpacked_bytes, Limits::default().unpacked_bytes)?,
            entries: limit("maxEntries", given.max_entries, Limits::default().entries)?,
        };
        let required_files = given.required_files.unwrap_or_else(|| vec!["workspace.yaml".to_owned()]);
        let history = match given.history {
            None => History::AsStored,
            Some(Either::A(count)) => History::Keep(number::whole("history", count)? as usize),
            Some(Either::B(_)) => History::Off,
        };
        let exclude = Exclusions::new(&given.exclude.unwrap_or_default())?;
        Sessions::new(Settings { state_dir: given.state_dir.into(), required_files, limits, history, exclude }, backend)
            .map(NativeSessions)
    })
}

#[napi]
pub fn open_filesystem_store(settings: StoreSettings, store_dir: String) -> Outcome<NativeSessions> {
    open(settings, || Filesystem::open(store_dir.into()))
}

#[napi(object)]
pub struct NetworkSettings {
    pub environment: String,
    pub node_roots: String,
}

impl From<NetworkSettings> for Network {
    fn from(given: NetworkSettings) -> Self {
        Self { environment: Environment::parse(&given.environment), node_roots: given.node_roots.into() }
    }
}

/// A function that never throws. It does not keep the process alive.
type Asker<T> = ThreadsafeFunction<(), Promise<T>, (), Status, false, true>;

/// What a caller's provider gave, or why it gave nothing.
#[napi(object, object_to_js = false)]
pub struct ProviderReply {
    pub credential: Option<Either<String, S3Keys>>,
    /// In milliseconds since 1970.
    pub expires: Option<f64>,
    pub failure: Option<String>,
}

fn provider<T: 'static>(asker: Asker<ProviderReply>, pick: fn(Either<String, S3Keys>) -> Option<T>) -> Provider<T> {
    let asker = Arc::new(asker);
    Box::new(move || {
        let asker = asker.clone();
        Box::pin(async move {
            let reply = async { asker.call_async_catch(()).await?.await }.await;
            let reply = reply.map_err(|_| error!(StoreAccessDenied, "the provider's thread has ended"))?;
            let failed =
                || error!(StoreAccessDenied, "the provider failed").caused_by(reply.failure.unwrap_or_default());
            let since_1970 = reply.expires.and_then(|it| Duration::try_from_secs_f64(it.max(0.0) / 1000.0).ok());
            let expires = since_1970.and_then(|time| UNIX_EPOCH.checked_add(time));
            Ok(Issued { credential: reply.credential.and_then(pick).ok_or_else(failed)?, expires })
        })
    })
}

/// It has exactly one of `algorithm`, `scope` and `customer_key`.
#[napi(object)]
pub struct EncryptionSettings {
    pub algorithm: Option<String>,
    pub kms_key_id: Option<String>,
    pub bucket_key_enabled: Option<bool>,
    pub scope: Option<String>,
    pub customer_key: Option<String>,
}

impl From<EncryptionSettings> for Encryption {
    fn from(given: EncryptionSettings) -> Self {
        let EncryptionSettings { algorithm, kms_key_id, bucket_key_enabled: bucket_key, scope, customer_key } = given;
        let of_s3 = || Self::S3 { algorithm: algorithm.unwrap_or_default(), kms_key_id, bucket_key };
        customer_key.map(Self::CustomerKey).or(scope.map(Self::Scope)).unwrap_or_else(of_s3)
    }
}

const USUAL_CONTAINER: &str = "copilot-sessions";

#[napi]
pub fn open_azure_store(
    settings: StoreSettings,
    network: NetworkSettings,
    connection_string: String,
    container: Option<String>,
    encryption: Option<EncryptionSettings>,
) -> Outcome<NativeSessions> {
    let container = container.as_deref().unwrap_or(USUAL_CONTAINER);
    open(settings, || {
        let account = AzureAccount::from_connection_string(&connection_string)?;
        Objects::azure(account, container, encryption.map(Into::into), &network.into())
    })
}

/// Without an `asker`, the credentials are ambient.
#[napi]
pub fn open_azure_store_at(
    settings: StoreSettings,
    network: NetworkSettings,
    account_url: String,
    container: Option<String>,
    encryption: Option<EncryptionSettings>,
    #[napi(ts_arg_type = "(() => Promise<ProviderReply>) | undefined")] asker: Option<Asker<ProviderReply>>,
) -> Outcome<NativeSessions> {
    let token = |given| if let Either::A(token) = given { Some(AzureToken(token)) } else { None };
    let container = container.as_deref().unwrap_or(USUAL_CONTAINER);
    let provider = asker.map(|asker| provider(asker, token));
    open(settings, || {
        Objects::azure(
            AzureAccount::at(&account_url, provider)?,
            container,
            encryption.map(Into::into),
            &network.into(),
        )
    })
}

#[napi(object)]
pub struct S3Keys {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
}

impl From<S3Keys> for store::S3Keys {
    fn from(keys: S3Keys) -> Self {
        Self { id: keys.access_key_id, secret: keys.secret_access_key, session_token: keys.session_token }
    }
}

#[napi(object, object_to_js = false)]
pub struct S3Config {
    pub bucket: String,
    #[napi(ts_type = "S3Keys | (() => Promise<ProviderReply>) | 'ambient'")]
    pub credentials: Either3<S3Keys, Asker<ProviderReply>, String>,
    pub region: Option<String>,
    pub endpoint: Option<String>,
    pub prefix: Option<String>,
    pub virtual_hosted: Option<bool>,
    pub encryption: Option<EncryptionSettings>,
}

#[napi(js_name = "openS3Store")]
pub fn open_s3_store(settings: StoreSettings, network: NetworkSettings, config: S3Config) -> Outcome<NativeSessions> {
    let S3Config { bucket, credentials, region, endpoint, prefix, virtual_hosted, encryption } = config;
    let keys = |given| if let Either::B(keys) = given { Some(store::S3Keys::from(keys)) } else { None };
    let credentials = match credentials {
        Either3::A(keys) => S3Credentials::Keys(keys.into()),
        Either3::B(asker) => S3Credentials::Provider(provider(asker, keys)),
        Either3::C(_) => S3Credentials::Ambient,
    };
    let is_virtual_hosted = virtual_hosted.unwrap_or(false);
    let encryption = encryption.map(Into::into);
    let bucket = S3Bucket { name: bucket, credentials, region, endpoint, prefix, is_virtual_hosted, encryption };
    open(settings, || Objects::s3(bucket, &network.into()))
}

#[napi]
pub fn open_postgres_store(
    settings: StoreSettings,
    network: NetworkSettings,
    connection_string: String,
    schema: Option<String>,
) -> Outcome<NativeSessions> {
    open(settings, || Postgres::open(&connection_string, schema.as_deref().unwrap_or("agent_state"), &network.into()))
}
