//! The headers that ask a service to encrypt what it stores.

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{
    Method,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use sha2::{Digest, Sha256};
use url::Url;

use super::{credentials::fits_a_header, request::Request};
use crate::error::{Result, fail};

const S3_ALGORITHMS: [&str; 3] = ["AES256", "aws:kms", "aws:kms:dsse"];

pub enum Encryption {
    /// With a key that S3 or its key service holds.
    S3 { algorithm: String, kms_key_id: Option<String>, bucket_key: Option<bool> },
    /// With the key of an Azure encryption scope.
    Scope(String),
    /// With the caller's key, in base64. The service does not keep it, so each read needs it too.
    CustomerKey(String),
}

#[derive(Default)]
pub struct EncryptionHeaders {
    headers: HeaderMap,
    are_needed_to_read: bool,
}

impl EncryptionHeaders {
    pub fn for_s3(encryption: Option<Encryption>, endpoint: &Url) -> Result<Self> {
        let mut all = Self::default();
        match encryption {
            None => {}
            Some(Encryption::S3 { algorithm, kms_key_id, bucket_key }) => {
                if !S3_ALGORITHMS.contains(&algorithm.as_str()) {
                    fail!(
                        InvalidArgument,
                        "serverSideEncryption.algorithm must be one of {}",
                        S3_ALGORITHMS.join(", ")
                    );
                }
                if algorithm == "AES256" && (kms_key_id.is_some() || bucket_key.is_some()) {
                    fail!(InvalidArgument, "serverSideEncryption with AES256 takes no kmsKeyId or bucketKeyEnabled");
                }
                all.add("x-amz-server-side-encryption", &algorithm)?;
                if let Some(id) = kms_key_id {
                    all.add("x-amz-server-side-encryption-aws-kms-key-id", &id)?;
                }
                if let Some(is_enabled) = bucket_key {
                    all.add("x-amz-server-side-encryption-bucket-key-enabled", &is_enabled.to_string())?;
                }
            }
            Some(Encryption::CustomerKey(text)) => {
                let key = customer_key(&text, endpoint)?;
                let digest = BASE64_STANDARD.encode(md5::Md5::digest(key));
                all.add("x-amz-server-side-encryption-customer-algorithm", "AES256")?;
                all.add("x-amz-server-side-encryption-customer-key", &BASE64_STANDARD.encode(key))?;
                all.add("x-amz-server-side-encryption-customer-key-md5", &digest)?;
                all.are_needed_to_read = true;
            }
            Some(Encryption::Scope(_)) => fail!(InvalidArgument, "S3 has no serverSideEncryption.scope"),
        }
        Ok(all)
    }

    pub fn for_azure(encryption: Option<Encryption>, endpoint: &Url) -> Result<Self> {
        let mut all = Self::default();
        match encryption {
            None => {}
            Some(Encryption::Scope(scope)) => all.add("x-ms-encryption-scope", &scope)?,
            Some(Encryption::CustomerKey(text)) => {
                let key = customer_key(&text, endpoint)?;
                all.add("x-ms-encryption-algorithm", "AES256")?;
                all.add("x-ms-encryption-key", &BASE64_STANDARD.encode(key))?;
                all.add("x-ms-encryption-key-sha256", &BASE64_STANDARD.encode(Sha256::digest(key)))?;
                all.are_needed_to_read = true;
            }
            Some(Encryption::S3 { .. }) => fail!(InvalidArgument, "Azure has no serverSideEncryption.algorithm"),
        }
        Ok(all)
    }

    fn add(&mut self, name: &'static str, text: &str) -> Result<()> {
        let text = text.trim();
        let Some(mut value) = HeaderValue::from_str(text).ok().filter(|_| fits_a_header(text)) else {
            fail!(InvalidArgument, "The names in serverSideEncryption must be printable ASCII, and not empty");
        };
        // The HTTP client then leaves it out of whatever it prints.
        value.set_sensitive(true);
        self.headers.insert(HeaderName::from_static(name), value);
        Ok(())
    }

    /// The services refuse these headers on a request that has no use for them.
    pub fn of(&self, request: &Request) -> HeaderMap {
        let is_needed = request.method == Method::PUT || (self.are_needed_to_read && request.is_about_content());
        if is_needed { self.headers.clone() } else { HeaderMap::new() }
    }
}

/// The decoder's complaint would quote a byte of the key, so it is left out.
fn customer_key(text: &str, endpoint: &Url) -> Result<[u8; 32]> {
    let decoded = BASE64_STANDARD.decode(text.trim_start_matches('\u{feff}').trim());
    let Some(key) = decoded.ok().and_then(|bytes| bytes.try_into().ok()) else {
        fail!(InvalidArgument, "serverSideEncryption.customerKey must be 32 bytes, or those in base64");
    };
    if endpoint.scheme() != "https" {
        fail!(InvalidArgument, "serverSideEncryption.customerKey travels with each request, and so needs https");
    }
    Ok(key)
}
