//! Azure Blob Storage and S3: a chain is one object, described by its metadata and swapped by its ETag.

mod azure;
mod failure;
mod metadata;
mod s3;

use std::{fs::File, io::Write, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
pub use azure::AzureAccount;
use futures_util::{StreamExt, TryStreamExt};
use object_store::{
    Attributes, ClientOptions, GetOptions, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutOptions,
    RetryConfig, UpdateVersion,
    list::{PaginatedListOptions, PaginatedListStore},
    path::Path as Key,
};
pub use s3::{S3Bucket, S3Credentials};
use url::Url;

use self::failure::Failure;
use super::{
    Backend, Stored, Swap, Upload,
    remote::{self, REPLY_TIME, Spool},
};
use crate::{
    call::Environment,
    error::{Code, Error, Result, fail},
    snapshot::{Chain, SessionId, TurnKey, meta},
};

/// What differs between the services, once a client is built.
#[async_trait]
trait Service: Send + Sync {
    fn client(&self) -> &dyn Client;

    async fn delete(&self, key: &Key) -> object_store::Result<()> {
        self.client().delete(key).await
    }
}

trait Client: ObjectStore + PaginatedListStore {}
impl<T: ObjectStore + PaginatedListStore> Client for T {}

pub struct Objects {
    service: Box<dyn Service>,
    /// Names the container or bucket in errors, with no secret.
    label: String,
    /// Empty, or ends in a slash.
    prefix: String,
    /// How much of the service's room for metadata a turn key may take.
    longest_turn_key: usize,
}

/// The URL itself stays out of the error: it may hold a secret by mistake.
fn parse_endpoint(name: &str, text: &str) -> Result<Url> {
    let is_plain = |url: &Url| url.query().is_none() && url.fragment().is_none() && !url.authority().contains('@');
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && is_plain(&url) => Ok(url),
        _ => fail!(InvalidArgument, "{name} must be an http or https URL without credentials or a query"),
    }
}

/// For names that go into a URL or a header as they are.
fn check_name(name: &str, value: &str) -> Result<()> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.$".contains(&byte);
    if value.trim_matches('.').is_empty() || !value.bytes().all(is_allowed) {
        fail!(InvalidArgument, "{name} must be a name of letters, digits, dots and dashes");
    }
    Ok(())
}

/// Time limits and retries are ours, for all stores alike.
fn client_settings(allow_http: bool) -> (ClientOptions, RetryConfig) {
    // This fails only if a provider is installed already.
    let _ = remote::tls_provider().install_default();
    let options =
        ClientOptions::new().with_allow_http(allow_http).with_timeout_disabled().with_pool_max_idle_per_host(16);
    (options, RetryConfig { max_retries: 0, ..RetryConfig::default() })
}

/// Hands a client's builder the listed variables, and no others: the rest could redirect the store itself.
fn configure<B, K: Copy>(
    builder: B,
    environment: &Environment,
    variables: &[(&str, K)],
    set: fn(B, K, String) -> B,
) -> B {
    let given =
        variables.iter().filter_map(|(name, key)| Some((*key, environment.get(name).filter(|it| !it.is_empty())?)));
    given.fold(builder, |builder, (key, value)| set(builder, key, value.to_owned()))
}

impl Objects {
    fn key(&self, name: &str) -> Result<Key> {
        let refuse = |_| Error::new(Code::InvalidArgument, format!("{} cannot hold the name {name:?}", self.label));
        Key::parse(format!("{}{name}", self.prefix)).map_err(refuse)
    }

    fn archive_key(&self, chain: &Chain) -> Result<Key> {
        // A purge job of old deployments collects every `.tar.gz`, so later epochs must not end in that.
        self.key(&format!("{chain}.tar.{}", if chain.epoch == 0 { "gz" } else { "br" }))
    }

    fn mirror_key(&self, session: &SessionId) -> Result<Key> {
        self.key(&format!("{session}.meta.json"))
    }

    async fn send<T>(
        &self,
        limit: Duration,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T, Failure> {
        remote::within(limit, &self.label, request).await?.map_err(|cause| Failure::of(&cause, &self.label))
    }

    async fn get(&self, key: &Key, options: GetOptions) -> Result<Option<GetResult>> {
        match self.send(REPLY_TIME, self.service.client().get_opts(key, options)).await {
            Err(Failure::NoObject) => Ok(None),
            reply => Ok(Some(reply.map_err(|failure| failure.into_error(&self.label))?)),
        }
    }

    /// Fetches the turn key from the archive, if it was too long for the metadata.
    async fn describe(&self, key: &Key, object: &ObjectMeta, attributes: &Attributes) -> Result<Stored> {
        let Some((mut stored, turn_key_at)) = metadata::read(object, attributes) else {
            fail!(SnapshotDamaged, "Cannot tell what is stored: the metadata of {key} in {} is damaged", self.label);
        };
        if let Some(range) = turn_key_at {
            let options = GetOptions::new().with_range(Some(range)).with_if_match(Some(&stored.tag));
            let request = async { self.service.client().get_opts(key, options).await?.bytes().await };
            let json = self.send(REPLY_TIME, request).await.map_err(|failure| failure.into_error(&self.label))?;
            stored.turn_key = TurnKey::from_json(&String::from_utf8_lossy(&json));
        }
        Ok(stored)
    }

    async fn later_epochs(&self, session: &SessionId) -> Result<Vec<Key>> {
        let prefix = self.key(&format!("{session}.e"))?;
        let (mut keys, mut page_token) = (Vec::new(), None);
        loop {
            let options = PaginatedListOptions { page_token, ..PaginatedListOptions::default() };
            let page =
                self.send(REPLY_TIME, self.service.client().list_paginated(Some(prefix.as_ref()), options)).await;
            let page = page.map_err(|failure| failure.into_error(&self.label))?;
            keys.extend(page.result.objects.into_iter().map(|object| object.location).filter(|key| {
                let stem = key.as_ref().strip_prefix(&self.prefix).and_then(|name| name.strip_suffix(".tar.br"));
                stem.is_some_and(|stem| Chain::from_stem(session, stem).is_some())
            }));
            page_token = page.page_token;
            if page_token.is_none() {
                return Ok(keys);
            }
        }
    }
}

#[async_trait]
impl Backend for Objects {
    async fn head(&self, chain: &Chain) -> Result<Option<Stored>> {
        let key = self.archive_key(chain)?;
        let reply = match self
            .send(REPLY_TIME, self.service.client().get_opts(&key, GetOptions::new().with_head(true)))
            .await
        {
            Ok(reply) => Some(reply),
            Err(Failure::Other(error)) if error.code == Code::StoreUnavailable => return Err(error),
            // A reply to HEAD has no body to say whether the object or its container is missing. One to GET has.
            Err(_) => self.get(&key, GetOptions::new().with_range(Some(0..1))).await?,
        };
        match reply {
            Some(reply) => self.describe(&key, &reply.meta, &reply.attributes).await.map(Some),
            None => Ok(None),
        }
    }

    async fn fetch(&self, chain: &Chain, scratch_root: &Path) -> Result<Option<(Stored, File)>> {
        let key = self.archive_key(chain)?;
        let Some(reply) = self.get(&key, GetOptions::new()).await? else { return Ok(None) };
        let stored = self.describe(&key, &reply.meta, &reply.attributes).await?;
        let (mut spool, mut received) = (Spool::new(scratch_root).await?, 0);
        let mut batches = reply.into_stream().try_ready_chunks(64);
        while let Some(batch) = remote::within(REPLY_TIME, &self.label, batches.next()).await? {
            let Ok(batch) = batch else { break };
            received += batch.iter().map(|chunk| chunk.len() as u64).sum::<u64>();
            spool = spool.append(move |file| batch.iter().try_for_each(|chunk| file.write_all(chunk))).await?;
        }
        if received != stored.size {
            fail!(StoreUnavailable, "The download of {key} from {} was cut short at {received} bytes", self.label);
        }
        Ok(Some((stored, spool.into_file())))
    }

    async fn swap(&self, chain: &Chain, seen: Option<&Stored>, upload: &Arc<Upload>) -> Result<Swap> {
        let (key, size) = (self.archive_key(chain)?, upload.packed.size);
        let mode = match seen {
            None => PutMode::Create,
            Some(seen) => PutMode::Update(UpdateVersion { e_tag: Some(seen.tag.clone()), version: None }),
        };
        let attributes = metadata::write(chain, upload, self.longest_turn_key);
        let options = PutOptions { mode, attributes, ..PutOptions::default() };
        let _memory = remote::reserve_memory(size).await;
        let request = self.service.client().put_opts(&key, remote::read_archive(upload).await?.into(), options);
        match self.send(remote::transfer_time(size), request).await {
            Ok(_) => Ok(Swap::Done),
            Err(Failure::Changed | Failure::NoObject) => Ok(Swap::Stale),
            Err(Failure::Other(error)) => Err(error),
        }
    }

    /// Old dashboards read this mirror of the metadata. Nothing here does, so it may fail.
    async fn announce(&self, chain: &Chain, upload: &Upload) {
        if let (0, Ok(key)) = (chain.epoch, self.mirror_key(&chain.session)) {
            let _ = self
                .send(REPLY_TIME, self.service.client().put(&key, meta::document(chain, upload, None).into()))
                .await;
        }
    }

    async fn delete(&self, session: &SessionId, only: Option<u64>) -> Result<()> {
        let named = Chain { session: session.clone(), epoch: only.unwrap_or(0) };
        let mut keys = vec![self.archive_key(&named)?];
        if named.epoch == 0 {
            keys.push(self.mirror_key(session)?);
        }
        if only.is_none() {
            keys.extend(self.later_epochs(session).await?);
        }
        for key in keys {
            match self.send(REPLY_TIME, self.service.delete(&key)).await {
                Ok(()) | Err(Failure::NoObject) => {}
                Err(failure) => return Err(failure.into_error(&self.label)),
            }
        }
        Ok(())
    }
}
