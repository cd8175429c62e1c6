//! Bindings that open a store on each back end.

use napi::Either;
use napi_derive::napi;

use super::{outcome::Outcome, snapshot::NativeSessions};
use crate::{
    call::Environment,
    error::Result,
    number,
    snapshot::{
        Sessions, Settings,
        archive::Limits,
        store::{AzureAccount, Backend, Filesystem, Objects, Postgres, S3Bucket, S3Credentials},
    },
};

#[napi(object)]
pub struct StoreSettings {
    pub state_dir: String,
    pub required_files: Option<Vec<String>>,
    pub max_unpacked_bytes: Option<f64>,
    pub max_entries: Option<f64>,
}

fn open<B: Backend + 'static>(given: StoreSettings, backend: impl FnOnce() -> Result<B>) -> Outcome<NativeSessions> {
    Outcome::of(|| {
        let limit = |name, given: Option<f64>, default| given.map_or(Ok(default), |value| number::limit(name, value));
        let limits = Limits {
            unpacked_bytes: limit("maxUnpackedBytes", given.max_unpacked_bytes, Limits::default().unpacked_bytes)?,
            entries: limit("maxEntries", given.max_entries, Limits::default().entries)?,
        };
        let required_files = given.required_files.unwrap_or_else(|| vec!["workspace.yaml".to_owned()]);
        Sessions::new(Settings { state_dir: given.state_dir.into(), required_files, limits }, backend)
            .map(NativeSessions)
    })
}

#[napi]
pub fn open_filesystem_store(settings: StoreSettings, store_dir: String) -> Outcome<NativeSessions> {
    open(settings, || Filesystem::open(store_dir.into()))
}

/// With an `environment`, `account` is a URL and the credentials are ambient. Without, it is a connection string.
#[napi]
pub fn open_azure_store(
    settings: StoreSettings,
    account: String,
    container: Option<String>,
    environment: Option<String>,
) -> Outcome<NativeSessions> {
    open(settings, || {
        let account = match environment {
            Some(block) => AzureAccount::ambient(&account, Environment::parse(&block))?,
            None => AzureAccount::from_connection_string(&account)?,
        };
        Objects::azure(account, container.as_deref().unwrap_or("copilot-sessions"))
    })
}

#[napi(object)]
pub struct S3Keys {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
}

#[napi(object)]
pub struct S3Config {
    pub bucket: String,
    /// Keys, or the environment in which to look for ambient ones.
    pub credentials: Either<S3Keys, String>,
    pub region: Option<String>,
    pub endpoint: Option<String>,
    pub prefix: Option<String>,
}

#[napi(js_name = "openS3Store")]
pub fn open_s3_store(settings: StoreSettings, config: S3Config) -> Outcome<NativeSessions> {
    let S3Config { bucket, credentials, region, endpoint, prefix } = config;
    let credentials = match credentials {
        Either::A(S3Keys { access_key_id: id, secret_access_key: secret, session_token }) => {
            S3Credentials::Keys { id, secret, session_token }
        }
        Either::B(block) => S3Credentials::Ambient(Environment::parse(&block)),
    };
    open(settings, || Objects::s3(S3Bucket { name: bucket, credentials, region, endpoint, prefix }))
}

#[napi]
pub fn open_postgres_store(
    settings: StoreSettings,
    connection_string: String,
    schema: Option<String>,
) -> Outcome<NativeSessions> {
    open(settings, || Postgres::open(&connection_string, schema.as_deref().unwrap_or("agent_state")))
}
