//! Azure Blob Storage and S3: a chain is one object, described by its metadata and swapped by its ETag.
//!
//! The `object_store` crate signs the requests and finds ambient credentials. The requests are made here, since its
//! client holds a whole upload in memory, and hides the reply headers that name a failure.

mod azure;
mod catalog;
mod client;
mod conditions;
mod credentials;
mod encryption;
mod failure;
mod metadata;
mod packs;
mod request;
mod s3;
mod transport;

use std::{fs::File, path::Path, sync::Arc};

use async_trait::async_trait;
pub use azure::{AzureAccount, AzureToken};
use bytes::Bytes;
pub use credentials::{Issued, Provider};
pub use encryption::Encryption;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::{Method, Response, header};
pub use s3::{S3Bucket, S3Credentials, S3Keys};
use url::Url;

use self::{
    client::Client,
    conditions::{Conditions, PutStyle},
    failure::Failure,
    metadata::Described,
    request::{Body, Request},
};
use super::{Backend, Catalog, ConditionalWrite, Head, PointOfNoReturn, Stored, Swap, Upload, remote::Spool};
use crate::{
    call::{Call, log},
    error::{Code, Result, fail},
    fs::platform,
    snapshot::{Chain, Epoch, SessionId, TurnKey, meta, names::LONGEST_TURN_KEY},
};

pub struct Objects {
    client: Arc<Client>,
    /// Empty, or ends in a slash.
    prefix: String,
    conditions: Conditions,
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

/// Each request takes a connection, so how many run at once follows the limit on open files.
async fn side_by_side<T>(requests: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    let at_once = (platform::open_file_limit() / 64).clamp(2, 16) as usize;
    stream::iter(requests).buffer_unordered(at_once).try_collect().await
}

impl Objects {
    fn key(&self, name: &str) -> Result<String> {
        if name.contains(|letter: char| letter.is_ascii_control()) {
            fail!(InvalidArgument, "{} cannot hold the name {name:?}", self.client.label);
        }
        Ok(format!("{}{name}", self.prefix))
    }

    fn archive_key(&self, chain: &Chain) -> Result<String> {
        // A purge job of old deployments collects every `.tar.gz`, so later epochs must not end in that.
        self.key(&format!("{chain}.tar.{}", if chain.epoch == Epoch::FIRST { "gz" } else { "br" }))
    }

    fn mirror_key(&self, session: &SessionId) -> Result<String> {
        self.key(&format!("{session}.meta.json"))
    }

    /// Comes before any write.
    async fn require_conditions(&self, call: &Call) -> Result<PutStyle> {
        self.conditions.require(call, &self.client, &self.prefix).await
    }

    /// Without a condition.
    async fn put(&self, call: &Call, purpose: &'static str, key: &str, bytes: Bytes) -> Result<()> {
        let checksum = self.require_conditions(call).await?.checksum;
        let stored = self.client.ask(call, Request::put(purpose, key, Body::Whole(bytes), checksum)?).await;
        stored.map(drop).map_err(|failure| self.client.unexpected(failure))
    }

    async fn get(&self, call: &Call, purpose: &'static str, key: &str) -> Result<Option<Response>> {
        match self.client.ask(call, Request::new(purpose, Method::GET, key)).await {
            Err(Failure::NoObject) => Ok(None),
            reply => Ok(Some(reply.map_err(|failure| self.client.unexpected(failure))?)),
        }
    }

    /// Fetches the turn key from the archive, if it was too long for the metadata.
    async fn describe(&self, call: &Call, key: &str, reply: &Response) -> Result<Described> {
        let label = &self.client.label;
        let Some(mut described) = metadata::read(self.client.dialect(), reply.headers()) else {
            fail!(SnapshotDamaged, "Cannot tell what is stored: the metadata of {key} in {label} is damaged");
        };
        if let Some(range) = &described.turn_key_at {
            let request = Request::new("reading the turn key of", Method::GET, key)
                .with(header::RANGE, format!("bytes={}-{}", range.start, range.end - 1))
                .with(header::IF_MATCH, &described.etag);
            let json = self.client.read(call, request, LONGEST_TURN_KEY).await?;
            described.stored.turn_key = TurnKey::from_json(&String::from_utf8_lossy(&json));
        }
        Ok(described)
    }
}

#[async_trait]
impl Backend for Objects {
    fn address(&self) -> String {
        format!("{}/{}", self.client.label, self.prefix)
    }

    async fn head<'a>(&'a self, call: &Call, chain: &'a Chain) -> Result<Head<'a>> {
        let key = self.archive_key(chain)?;
        let reply = match self.client.ask(call, Request::new("looking at", Method::HEAD, &key)).await {
            Ok(reply) => Some(reply),
            Err(Failure::NoObject) => None,
            // S3's reply to HEAD has no body to say whether the object or its bucket is missing. One to GET has.
            Err(Failure::Refused(error)) if error.code != Code::StoreUnavailable => {
                self.get(call, "asking why there is no answer for", &key).await?
            }
            Err(failure) => return Err(self.client.unexpected(failure)),
        };
        let (stored, etag) = match reply {
            Some(reply) => self.describe(call, &key, &reply).await.map(|it| (Some(it.stored), Some(it.etag)))?,
            None => (None, None),
        };
        Ok(Head { stored, write: Box::new(IfMatch { store: self, chain, key, etag }) })
    }

    async fn fetch(&self, call: &Call, chain: &Chain, scratch_root: &Path) -> Result<Option<(Stored, File)>> {
        let key = self.archive_key(chain)?;
        let Some(mut reply) = self.get(call, "downloading", &key).await? else { return Ok(None) };
        let Described { stored, .. } = self.describe(call, &key, &reply).await?;
        let mut spool = Spool::new(call, scratch_root, &stored)?;
        while let Some(chunk) = call.unless_aborted(self.client.next_chunk(&mut reply)).await?? {
            spool.append(&chunk)?;
        }
        Ok(Some((stored, spool.finish(&self.client.label)?)))
    }

    /// Old dashboards read this mirror of the metadata. Nothing here does, so it may fail.
    async fn announce(&self, call: &Call, chain: &Chain, upload: &Upload) {
        if let (Epoch::FIRST, Ok(key)) = (chain.epoch, self.mirror_key(&chain.session)) {
            let document = meta::document(chain, upload, None).into();
            if self.put(call, "mirroring the metadata in", &key, document).await.is_err() {
                log!(call, "going on without the mirror");
            }
        }
    }

    async fn delete(
        &self,
        call: &Call,
        session: &SessionId,
        only: Option<Epoch>,
        point: &PointOfNoReturn,
    ) -> Result<()> {
        let named = Chain { session: session.clone(), epoch: only.unwrap_or(Epoch::FIRST) };
        let (first, mut keys) = (self.archive_key(&named)?, Vec::new());
        if named.epoch == Epoch::FIRST {
            keys.push(self.mirror_key(session)?);
        }
        if only.is_none() {
            for chain in self.later_epochs(call, session).await? {
                keys.push(self.archive_key(&chain)?);
            }
        }
        point.pass(call)?;
        // The caller retries this one, so that an abort can end the wait for as long as nothing has been deleted.
        match self.client.send(call, &Request::new("deleting", Method::DELETE, &first)).await {
            Ok(_) | Err(Failure::NoObject) => {}
            Err(Failure::Refused(error)) if error.is_throttled() => {
                point.note_answer();
                return Err(error);
            }
            Err(failure) => return Err(self.client.unexpected(failure)),
        }
        for key in keys {
            self.client.delete(&call.shielded(), &key).await?;
        }
        Ok(())
    }
}

/// Writes if the object still has this ETag, or is still absent.
struct IfMatch<'a> {
    store: &'a Objects,
    chain: &'a Chain,
    key: String,
    etag: Option<String>,
}

#[async_trait]
impl ConditionalWrite for IfMatch<'_> {
    async fn swap(&self, call: &Call, upload: &Upload, point: &PointOfNoReturn) -> Result<Swap> {
        let client = &self.store.client;
        let style = self.store.require_conditions(call).await?;
        let mut request = Request::put("storing", &self.key, Body::Archive(upload, point), style.checksum)?;
        request.headers.extend(metadata::write(client.dialect(), self.chain, upload));
        let request = match &self.etag {
            Some(etag) => request.with(header::IF_MATCH, style.tag(etag)),
            None => request.with(header::IF_NONE_MATCH, "*"),
        };
        match point.unless_aborted_before(call, client.send(call, &request)).await? {
            Ok(_) => Ok(Swap::Done),
            Err(Failure::Changed | Failure::NoObject) => Ok(Swap::Stale),
            Err(Failure::Refused(error)) => {
                point.note_answer();
                Err(error)
            }
            Err(Failure::Unanswered(error)) => Err(error),
        }
    }
}
