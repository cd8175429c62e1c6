//! Signed requests to one container or bucket.

use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use object_store::client::{HttpRequest, HttpRequestBody};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use quick_xml::events::Event;
use reqwest::{
    Method, Response,
    header::{self, HeaderName, HeaderValue},
};

use super::{encryption::EncryptionHeaders, failure::Failure, request::Request, transport::Transport};
use crate::{
    call::{Call, log},
    error::{Code, Error, Result, error, fail},
    snapshot::{
        retry::{Attempts, Retry, through_outages},
        store::remote::{self, REPLY_TIME},
    },
};

/// What S3's signature wants escaped. Azure accepts the same.
const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');
const LONGEST_COMPLAINT: usize = 64 << 10;
const LONGEST_PAGE: usize = 32 << 20;

/// What differs between Azure and S3.
#[async_trait]
pub trait Service: Send + Sync {
    fn dialect(&self) -> &'static Dialect;

    async fn sign(&self, call: &Call, request: &mut HttpRequest, body_sha256: &[u8]) -> Result<()>;

    /// Drops credentials that were obtained before `refused`. False if there is no way to get others.
    fn renew_credentials(&self, refused: Instant) -> bool;

    fn parse_page(&self, xml: &str) -> Result<Page, quick_xml::DeError>;
}

pub struct Dialect {
    pub metadata_prefix: &'static str,
    /// How much of the service's room for metadata a turn key may take.
    pub longest_turn_key: usize,
    pub put_header: Option<(&'static str, &'static str)>,
    pub delete_header: Option<(&'static str, &'static str)>,
    pub list_query: &'static str,
    /// The outermost element of a list.
    pub list_element: &'static str,
    pub page_parameter: &'static str,
}

/// Part of what lies directly below a prefix.
pub struct Page {
    pub objects: Vec<ListedObject>,
    /// Each ends in a slash.
    pub folders: Vec<String>,
    /// What to ask for the next page with, unless this is the last.
    pub next: Option<String>,
}

pub struct ListedObject {
    pub key: String,
    pub size: u64,
    pub modified: Timestamp,
}

/// A time as HTTP writes it.
pub fn http_time(text: &str) -> Option<Timestamp> {
    jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()
}

/// The parser takes any outermost element, and so would read a web page as an empty list.
fn has_root(xml: &str, name: &str) -> bool {
    let mut reader = quick_xml::Reader::from_str(xml);
    loop {
        match reader.read_event() {
            Ok(Event::Start(root) | Event::Empty(root)) => return root.local_name().as_ref() == name.as_bytes(),
            Ok(Event::Eof) | Err(_) => return false,
            Ok(_) => {}
        }
    }
}

pub struct Client {
    pub transport: Transport,
    pub service: Box<dyn Service>,
    pub encryption: EncryptionHeaders,
    /// The container's or bucket's, without a last slash.
    pub url: String,
    /// Names it in errors, with no secret.
    pub label: String,
}

impl Client {
    pub fn dialect(&self) -> &'static Dialect {
        self.service.dialect()
    }

    /// For a request that is harmless to repeat, and to drop on an abort.
    pub async fn ask(&self, call: &Call, request: Request<'_>) -> Result<Response, Failure> {
        let mut attempts = Attempts::new(Retry::Outages);
        loop {
            match call.unless_aborted(self.send(call, &request)).await? {
                Err(Failure::Refused(error)) => attempts.after(call, error).await.map_err(Failure::Refused)?,
                Err(Failure::Unanswered(error)) => attempts.after(call, error).await?,
                outcome => return outcome,
            }
        }
    }

    /// Waits out no failure.
    pub async fn send(&self, call: &Call, request: &Request<'_>) -> Result<Response, Failure> {
        log!(call, "{} {} in {}", request.purpose, request.key, self.label);
        let started = Instant::now();
        match self.send_once(call, request).await {
            // They may have been revoked, or have ended before the time that their provider gave.
            Err(Failure::Refused(it))
                if it.code == Code::StoreAccessDenied && self.service.renew_credentials(started) =>
            {
                log!(call, "the credentials were refused, so trying once more");
                self.send_once(call, request).await
            }
            outcome => outcome,
        }
    }

    async fn send_once(&self, call: &Call, request: &Request<'_>) -> Result<Response, Failure> {
        let mut head = self.head_of(request)?;
        self.service.sign(call, &mut head, &request.sha256).await?;
        let http = self.transport.client()?;
        let sending = http.request(head.method().clone(), head.uri().to_string()).headers(head.headers().clone());
        let sending = sending.body(request.body.open(call)).send();
        let mut reply = self.over_the_link(request.body.size(), sending).await?;
        if reply.status().is_success() {
            return Failure::unless_from_service(&self.label, request, &reply).map(|()| reply);
        }
        let complaint = self.rest_of(&mut reply, LONGEST_COMPLAINT).await?;
        if request.method == Method::PUT {
            // MinIO closes the connection of a put that it has refused, without saying so.
            self.transport.drop_idle_connections();
        }
        log!(call, "the server answered {}", reply.status());
        let complaint = String::from_utf8_lossy(&complaint);
        Err(Failure::of(&self.label, request, reply.status().as_u16(), reply.headers(), &complaint))
    }

    fn head_of(&self, request: &Request) -> Result<HttpRequest> {
        let url = match &request.query {
            Some(query) => format!("{}?{query}", self.url),
            None => format!("{}/{}", self.url, utf8_percent_encode(request.key, IN_PATH)),
        };
        let usual = match request.method {
            Method::PUT => self.dialect().put_header,
            Method::DELETE => self.dialect().delete_header,
            _ => None,
        };
        let mut head = HttpRequest::new(HttpRequestBody::empty());
        let unsendable = || error!(InvalidArgument, "{} cannot be named in a request to {}", request.key, self.label);
        *head.headers_mut() = self.encryption.of(request);
        *head.method_mut() = request.method.clone();
        *head.uri_mut() = url.parse().map_err(|_| unsendable())?;
        for (name, value) in request.headers.iter().map(|(name, value)| (&**name, &**value)).chain(usual) {
            let name = HeaderName::try_from(name).map_err(|_| unsendable())?;
            head.headers_mut().insert(name, HeaderValue::try_from(value).map_err(|_| unsendable())?);
        }
        if request.method == Method::PUT {
            head.headers_mut().insert(header::CONTENT_LENGTH, request.body.size().into());
        }
        Ok(head)
    }

    async fn over_the_link<T>(&self, bytes: u64, exchange: impl Future<Output = reqwest::Result<T>>) -> Result<T> {
        let outcome = remote::within(remote::transfer_time(bytes), &self.label, exchange).await;
        let explain = |cause: reqwest::Error| {
            // An upload's own failure, such as an abort, comes back inside the client's.
            let ours = remote::causes(&cause).find_map(|cause| cause.downcast_ref::<Error>()).cloned();
            ours.unwrap_or_else(|| remote::broken_link(&self.label, &cause))
        };
        // A firewall that has forgotten one connection has forgotten the others too.
        outcome.and_then(|it| it.map_err(explain)).inspect_err(|_| self.transport.drop_idle_connections())
    }

    pub async fn next_chunk(&self, reply: &mut Response) -> Result<Option<Bytes>> {
        self.over_the_link(0, reply.chunk()).await
    }

    /// Stops soon after `most` bytes.
    async fn rest_of(&self, reply: &mut Response, most: usize) -> Result<Vec<u8>> {
        let reading = async {
            let mut bytes = Vec::new();
            while bytes.len() <= most
                && let Some(chunk) = self.next_chunk(reply).await?
            {
                bytes.extend_from_slice(&chunk);
            }
            Ok(bytes)
        };
        remote::within(REPLY_TIME, &self.label, reading).await?
    }

    /// The body of a short reply.
    pub async fn read(&self, call: &Call, request: Request<'_>, most: usize) -> Result<Vec<u8>> {
        let attempt = || async {
            let mut reply = self.send(call, &request).await.map_err(|failure| self.unexpected(failure))?;
            self.rest_of(&mut reply, most).await
        };
        call.unless_aborted(through_outages(call, attempt)).await?
    }

    /// The first page, or the one that `token` stands for.
    pub async fn page(&self, call: &Call, prefix: &str, token: Option<&str>) -> Result<Page> {
        let Dialect { list_query, list_element, page_parameter, .. } = self.dialect();
        let mut query = format!("{list_query}&delimiter=%2F&prefix={}", utf8_percent_encode(prefix, IN_QUERY));
        query.extend(token.map(|token| format!("&{page_parameter}={}", utf8_percent_encode(token, IN_QUERY))));
        let request = Request { query: Some(query), ..Request::new("listing", Method::GET, prefix) };
        let xml = self.read(call, request, LONGEST_PAGE).await?;
        let xml = encoding_rs::UTF_8.decode(&xml).0;
        let Some(mut page) = self.service.parse_page(&xml).ok().filter(|_| has_root(&xml, list_element)) else {
            fail!(StoreFailed, "{} answered with something that is no whole list", self.label);
        };
        // Azure, and some servers for S3, end a list with an empty token.
        page.next.take_if(|next| next.is_empty());
        if token.is_some() && page.next.as_deref() == token {
            fail!(StoreFailed, "{} answered with the same page of a list twice", self.label);
        }
        Ok(page)
    }

    /// All the pages as one.
    pub async fn list(&self, call: &Call, prefix: &str) -> Result<Page> {
        let mut all = self.page(call, prefix, None).await?;
        while let Some(token) = all.next.take() {
            let Page { objects, folders, next } = self.page(call, prefix, Some(&token)).await?;
            all.objects.extend(objects);
            all.folders.extend(folders);
            all.next = next;
        }
        Ok(all)
    }

    /// A missing object is no error.
    pub async fn delete(&self, call: &Call, key: &str) -> Result<()> {
        match self.ask(call, Request::new("deleting", Method::DELETE, key)).await {
            Ok(_) | Err(Failure::NoObject) => Ok(()),
            Err(failure) => Err(self.unexpected(failure)),
        }
    }

    /// For a request that expected the object to stay as it was.
    pub fn unexpected(&self, failure: Failure) -> Error {
        match failure {
            Failure::Refused(error) | Failure::Unanswered(error) => error,
            _ => error!(StoreUnavailable, "An object in {} changed while it was in use", self.label),
        }
    }
}
