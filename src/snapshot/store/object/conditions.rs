//! A trial of a server's conditional writes. One that ignores a wrong condition would let two writers win, and one that
//! refuses a right condition would take a session's first turn and no other.

use std::sync::{Arc, Mutex, PoisonError};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use reqwest::{
    Method,
    header::{self, HeaderName},
};

use super::{
    client::Client,
    failure::Failure,
    request::{Body, Checksum, Request},
};
use crate::{
    call::Call,
    error::{Code, Error, Result, fail},
    snapshot::{
        staging,
        store::remote::{self, REPLY_TIME},
    },
};

const PURPOSE: &str = "trying conditional writes on";
const WRONG_TAG: &str = "\"00000000000000000000000000000000\"";

/// How a server wants its puts.
#[derive(Clone, Copy)]
pub struct PutStyle {
    pub checksum: Checksum,
    /// Some releases of Ceph match an ETag only without its quotes.
    strips_quotes: bool,
}

impl PutStyle {
    pub const AMAZON: Self = Self { checksum: Checksum::Sha256, strips_quotes: false };
    pub const AZURE: Self = Self { checksum: Checksum::Md5, strips_quotes: false };

    /// As `If-Match` must have it.
    pub fn tag(self, etag: &str) -> &str {
        if self.strips_quotes { etag.trim_matches('"') } else { etag }
    }
}

type Verdict = Shared<BoxFuture<'static, Result<PutStyle>>>;

pub enum Conditions {
    /// The service is known to honour them.
    Known(PutStyle),
    /// Calls share one trial, and only a good verdict is kept.
    Tried(Mutex<Option<Verdict>>),
}

impl Conditions {
    pub async fn require(&self, call: &Call, client: &Arc<Client>, prefix: &str) -> Result<PutStyle> {
        let latest = match self {
            Self::Known(style) => return Ok(*style),
            Self::Tried(latest) => latest,
        };
        call.check()?;
        let verdict = {
            let mut latest = latest.lock().unwrap_or_else(PoisonError::into_inner);
            let usable = latest.take().filter(|verdict| !matches!(verdict.clone().now_or_never(), Some(Err(_))));
            latest.insert(usable.unwrap_or_else(|| Trial::start(call, client, prefix))).clone()
        };
        match verdict.peek() {
            Some(known) => known.clone(),
            // The trial needs a slot after each of its pauses, so those that wait for it must hold none.
            None => call.wait("a trial of conditional writes", verdict).await?,
        }
    }
}

struct Trial {
    call: Call,
    client: Arc<Client>,
    key: String,
    style: PutStyle,
}

impl Trial {
    /// A task of its own deletes the trial's object even if the call is aborted.
    fn start(call: &Call, client: &Arc<Client>, prefix: &str) -> Verdict {
        let key = format!("{prefix}{}-{}", staging::FOLDER, staging::unique_name());
        let mut trial = Self { call: call.shielded(), client: client.clone(), key, style: PutStyle::AMAZON };
        let task = tokio::spawn(async move {
            let verdict = trial.run().await.map(|()| trial.style);
            // A worker that may not delete can still store.
            let _ = remote::within(REPLY_TIME, &trial.client.label, trial.client.delete(&trial.call, &trial.key)).await;
            verdict
        });
        task.map(|ended| ended.unwrap_or_else(|_| Err(Error::process_is_ending()))).boxed().shared()
    }

    /// The object is made first, since some servers check `If-Match` only against one that exists. If that put is
    /// refused, it may have been resent after it landed, so the next step looks.
    async fn run(&mut self) -> Result<()> {
        match self.accepts(header::IF_NONE_MATCH, "*").await {
            Err(error) if error.code == Code::StoreFailed => {
                self.style.checksum = Checksum::Md5;
                self.accepts(header::IF_NONE_MATCH, "*").await?
            }
            outcome => outcome?,
        };
        let label = self.client.label.clone();
        if !self.accepts_right_tag().await? {
            self.style.strips_quotes = true;
            if !self.accepts_right_tag().await? {
                fail!(StoreFailed, "{label} refuses conditional writes whose condition holds");
            }
        }
        if self.accepts(header::IF_NONE_MATCH, "*").await?
            || self.accepts(header::IF_MATCH, self.style.tag(WRONG_TAG)).await?
        {
            fail!(StoreFailed, "{label} does not honour conditional writes, so two writers could win");
        }
        // An endpoint that names the bucket too takes every put, but what it has taken cannot be listed or deleted.
        match self.client.page(&self.call, &self.key, None).await {
            Err(error) if error.code != Code::StoreAccessDenied => Err(error),
            _ => Ok(()),
        }
    }

    /// A put that is resent after it has landed is refused, if the server gives each write a new tag.
    async fn accepts_right_tag(&self) -> Result<bool> {
        let Some(etag) = self.etag().await? else { return Ok(false) };
        Ok(self.accepts(header::IF_MATCH, self.style.tag(&etag)).await? || self.etag().await? != Some(etag))
    }

    async fn etag(&self) -> Result<Option<String>> {
        match self.client.ask(&self.call, Request::new(PURPOSE, Method::GET, &self.key)).await {
            Ok(reply) => Ok(reply.headers().get(header::ETAG).and_then(|etag| etag.to_str().ok()).map(str::to_owned)),
            Err(Failure::NoObject) => Ok(None),
            Err(failure) => Err(self.client.unexpected(failure)),
        }
    }

    async fn accepts(&self, condition: HeaderName, value: &str) -> Result<bool> {
        let put = Request::put(PURPOSE, &self.key, Body::Whole(Default::default()), self.style.checksum)?;
        match self.client.ask(&self.call, put.with(condition, value)).await {
            Ok(_) => Ok(true),
            Err(Failure::Changed) => Ok(false),
            Err(Failure::Refused(cause)) if cause.code == Code::StoreFailed => {
                Err(cause.context("A trial of conditional writes failed"))
            }
            Err(failure) => Err(self.client.unexpected(failure)),
        }
    }
}
