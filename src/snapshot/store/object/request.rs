//! One request to a container or bucket, before it is signed.

use std::io::Read;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use md5::Md5;
use reqwest::{
    Method,
    header::{self, HeaderName},
};
use sha2::{Digest, Sha256};
use tokio::task::block_in_place;

use crate::{
    call::Call,
    error::{IoContext, Result},
    fs::special::ReaderAt,
    snapshot::store::{
        PointOfNoReturn, Upload,
        remote::{CHUNK, Chunks},
    },
};

pub struct Request<'a> {
    /// For the log, where the key follows it.
    pub purpose: &'static str,
    pub method: Method,
    pub key: &'a str,
    /// A request with one is about the container, not about `key`.
    pub query: Option<String>,
    pub headers: Vec<(String, String)>,
    pub body: Body<'a>,
    /// Of the body, for the signature.
    pub sha256: Vec<u8>,
}

pub enum Body<'a> {
    Whole(Bytes),
    /// Its last bytes are the point of no return.
    Archive(&'a Upload, &'a PointOfNoReturn),
}

/// What the server holds a put's body to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Checksum {
    /// It costs nothing, since the signature needs that hash too. Azure and some servers for S3 do not take it.
    Sha256,
    Md5,
}

impl<'a> Request<'a> {
    pub fn new(purpose: &'static str, method: Method, key: &'a str) -> Self {
        let body = Body::Whole(Bytes::new());
        Self { purpose, method, key, query: None, headers: Vec::new(), sha256: body.sha256(), body }
    }

    pub fn put(purpose: &'static str, key: &'a str, body: Body<'a>, checksum: Checksum) -> Result<Self> {
        let sha256 = body.sha256();
        let (name, digest) = match checksum {
            Checksum::Sha256 => ("x-amz-checksum-sha256", sha256.clone()),
            Checksum::Md5 => ("content-md5", block_in_place(|| body.md5())?),
        };
        let headers = vec![(name.to_owned(), BASE64_STANDARD.encode(digest))];
        Ok(Self { purpose, method: Method::PUT, key, query: None, headers, body, sha256 })
    }

    pub fn with(mut self, name: HeaderName, value: impl Into<String>) -> Self {
        self.headers.push((name.to_string(), value.into()));
        self
    }

    pub fn has(&self, wanted: &HeaderName) -> bool {
        self.headers.iter().any(|(name, _)| name == wanted.as_str())
    }

    pub fn is_conditional(&self) -> bool {
        self.has(&header::IF_MATCH) || self.has(&header::IF_NONE_MATCH)
    }

    /// Whether it reads or writes an object, rather than lists or deletes.
    pub fn is_about_content(&self) -> bool {
        self.query.is_none() && self.method != Method::DELETE
    }
}

impl Body<'_> {
    pub fn size(&self) -> u64 {
        match self {
            Self::Whole(bytes) => bytes.len() as u64,
            Self::Archive(upload, _) => upload.packed.size,
        }
    }

    fn sha256(&self) -> Vec<u8> {
        match self {
            Self::Whole(bytes) => Sha256::digest(bytes).to_vec(),
            Self::Archive(upload, _) => hex::decode(&upload.packed.content_hash).unwrap_or_default(),
        }
    }

    fn md5(&self) -> Result<Vec<u8>> {
        let upload = match self {
            Self::Whole(bytes) => return Ok(Md5::digest(bytes).to_vec()),
            Self::Archive(upload, _) => upload,
        };
        let mut reader = ReaderAt { file: &upload.file, offset: 0 };
        let mut buffer = vec![0; CHUNK.min(self.size()) as usize];
        let mut hasher = Md5::new();
        while reader.offset < self.size() {
            buffer.truncate((self.size() - reader.offset) as usize);
            reader.read_exact(&mut buffer).cannot("read", &upload.path)?;
            hasher.update(&buffer);
        }
        Ok(hasher.finalize().to_vec())
    }

    pub fn open(&self, call: &Call) -> reqwest::Body {
        let (mut chunks, call, point) = match *self {
            Self::Whole(ref bytes) => return bytes.clone().into(),
            Self::Archive(upload, point) => (Chunks::new(call, upload), call.clone(), point.clone()),
        };
        reqwest::Body::wrap_stream(futures_util::stream::iter(std::iter::from_fn(move || {
            let chunk = chunks.next()?;
            Some(if chunks.is_at_end() { chunk.and_then(|last| point.pass(&call).map(|()| last)) } else { chunk })
        })))
    }
}
