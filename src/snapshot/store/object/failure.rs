//! What a failed request means. The client's own messages quote URLs and replies, which can hold a signature, so
//! only the status and the service's error code are taken from them.

use std::error::Error as StdError;

use object_store::client::HttpError;

use crate::{
    error::{Code, Error},
    snapshot::store::remote::root_cause,
};

pub enum Failure {
    /// The service said that the container is there and the object is not.
    NoObject,
    /// A condition on the object did not hold.
    Changed,
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Failure {
    pub fn of(cause: &object_store::Error, store: &str) -> Self {
        let mut causes = std::iter::successors(Some(cause as &(dyn StdError + 'static)), |cause| (*cause).source());
        let other = |code, message: String| Self::Other(Error::new(code, message));
        if let Some(transport) = causes.find(|cause| cause.is::<HttpError>()) {
            let why = root_cause(transport);
            return other(Code::StoreUnavailable, format!("Cannot reach {store}: {}", without_urls(&why)));
        }
        // The type that holds the status is private to the client.
        let text = root_cause(cause);
        let status = word_after(&text, "status code: ").and_then(|digits| digits.parse::<u16>().ok());
        let service_code = word_after(&text, "<Code>").unwrap_or_default();
        let reply = format!("{} {service_code}", status.unwrap_or_default());
        let reply = reply.trim_end();
        match (status, service_code) {
            (_, "BlobNotFound" | "NoSuchKey") => Self::NoObject,

            (Some(412), "" | "ConditionNotMet" | "PreconditionFailed")
            | (Some(409), "" | "BlobAlreadyExists" | "ConditionalRequestConflict") => Self::Changed,
            (Some(404), _) => other(
                Code::StoreNotFound,
                format!("{store} was not found: it does not exist, or the endpoint is wrong ({reply})"),
            ),
            (Some(401 | 403), _)
            | (_, "ExpiredToken" | "InvalidToken" | "InvalidTokenId" | "InvalidAuthenticationInfo") => {
                other(Code::StoreAccessDenied, format!("Access to {store} was denied; check the credentials ({reply})"))
            }
            (Some(408 | 429 | 500..), _) | (_, "RequestTimeout") => {
                other(Code::StoreUnavailable, format!("{store} is unavailable ({reply})"))
            }
            (Some(_), _) => other(Code::StoreFailed, format!("{store} refused the request ({reply})")),
            (None, _) => other(Code::StoreFailed, format!("A request to {store} failed: {}", without_urls(&text))),
        }
    }

    /// For a request that expected the object to stay as it was.
    pub fn into_error(self, store: &str) -> Error {
        match self {
            Self::Other(error) => error,
            _ => Error::new(Code::StoreUnavailable, format!("An object in {store} changed while it was being read")),
        }
    }
}

/// The client could not be built.
pub fn unopened(cause: &object_store::Error, store: &str) -> Error {
    let why = root_cause(cause);
    // The complaint about a key quotes a byte of it.
    let why = if cause.to_string().contains("Access Key") { "its account key is not base64" } else { &why };
    Error::new(Code::InvalidArgument, format!("Cannot open {store}: {}", without_urls(why)))
}

fn word_after<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    text.split_once(marker)?.1.split(|letter: char| !letter.is_ascii_alphanumeric()).next()
}

fn without_urls(text: &str) -> String {
    text.split(' ').filter(|word| !word.contains("://")).collect::<Vec<_>>().join(" ")
}
