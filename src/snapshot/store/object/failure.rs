//! What a failed request means, by the services' lists of error codes.
//!
//! A reply's own message can quote a signature, so only its status, its code and a region are taken from it.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::{
    Method, Response, StatusCode,
    header::{self, HeaderMap},
};

use super::{client::http_time, request::Request};
use crate::error::{Code, Error, Retrying, error};

pub enum Failure {
    /// The service said that the container is there and the object is not.
    NoObject,
    /// A condition on the object did not hold, or it is shorter than a range that was asked for.
    Changed,
    /// The service is done with the request.
    Refused(Error),
    /// No reply came from the service itself.
    Unanswered(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Unanswered(error)
    }
}

impl Failure {
    /// A sign-in page, a proxy or a web server in the service's place also says that all went well.
    pub fn unless_from_service(store: &str, request: &Request, reply: &Response) -> Result<(), Self> {
        let headers = reply.headers();
        let has_request_id = headers.contains_key("x-amz-request-id") || headers.contains_key("x-ms-request-id");
        let kind = text_of(headers, header::CONTENT_TYPE).unwrap_or_default().to_ascii_lowercase();
        let is_document = kind.contains("html") || kind.contains("json") || kind.starts_with("text/");
        let is_genuine = match request.method {
            // The body of a list speaks for itself.
            _ if request.query.is_some() => true,
            Method::DELETE => has_request_id || matches!(reply.status(), StatusCode::ACCEPTED | StatusCode::NO_CONTENT),
            _ => headers.contains_key(header::ETAG) && (has_request_id || !is_document),
        };
        if is_genuine { Ok(()) } else { Err(Self::stranger(store, reply.status().as_u16())) }
    }

    fn stranger(store: &str, status: u16) -> Self {
        let error = error!(StoreFailed, "Something other than {store} answered, with status {status}");
        Self::Unanswered(error.advising("Check the endpoint, and any proxy on the way"))
    }

    pub fn of(store: &str, request: &Request, status: u16, headers: &HeaderMap, body: &str) -> Self {
        let fact = |header: &str, element: &str| {
            let text =
                headers.get(header).and_then(|it| it.to_str().ok()).or_else(|| Some(body.split_once(element)?.1));
            text?.split(|letter: char| !(letter.is_ascii_alphanumeric() || ".-".contains(letter))).next()
        };
        let name = fact("x-ms-error-code", "<Code>").unwrap_or_default();
        let region = fact("x-amz-bucket-region", "<Region>");
        // A reply to HEAD has only its status to say this with.
        let is_busy = matches!(status, 429 | 503)
            || matches!(name, "SlowDown" | "KMS.ThrottlingException" | "ThrottlingException" | "OperationTimedOut");
        let unavailable = || (Code::StoreUnavailable, format!("{store} is unavailable"));
        let refused = || (Code::StoreFailed, format!("{store} refused the request"));
        let (code, summary) = match (status, name) {
            (404, "BlobNotFound" | "NoSuchKey") if request.query.is_some() => {
                (Code::StoreFailed, format!("{store} took a list for an object, so its endpoint must not name the bucket"))
            }
            (404, "BlobNotFound" | "NoSuchKey") => return Self::NoObject,
            (412, "" | "ConditionNotMet" | "PreconditionFailed") | (409, "" | "BlobAlreadyExists") => {
                return if request.is_conditional() { Self::Changed } else { Self::stranger(store, status) };
            }
            (416, _) if request.has(&header::RANGE) => return Self::Changed,
            (404, _) | (_, "ContainerBeingDeleted") => {
                (Code::StoreNotFound, format!("{store} was not found: it is missing, or the endpoint is wrong"))
            }
            (301 | 307, _) | (400, "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException")
                if region.is_some() =>
            {
                (
                    Code::StoreFailed,
                    format!("{store} is in the region {}, so give that one", region.unwrap_or_default()),
                )
            }
            (_, "RequestTimeTooSkewed") => {
                (Code::StoreAccessDenied, format!("Access to {store} was denied; check this machine's clock"))
            }
            (_, "InvalidObjectState" | "BlobArchived") => {
                (Code::StoreFailed, format!("The snapshot is in an archive tier of {store}, and must be restored"))
            }
            (401 | 403 | 407, _)
            | (_, "ExpiredToken" | "InvalidToken" | "InvalidTokenId" | "TokenRefreshRequired")
            | (_, "InvalidAuthenticationInfo" | "ContainerDisabled") => {
                (Code::StoreAccessDenied, format!("Access to {store} was denied; check the credentials"))
            }
            (413, _) | (_, "EntityTooLarge") => (Code::LimitExceeded, format!("The archive is too large for {store}")),
            // Not implemented, the wrong version of HTTP, and a full disk.
            (501 | 505 | 507, _) => refused(),
            (408 | 429 | 500.., _)
            | (_, "RequestTimeout" | "IncompleteBody" | "ConditionalRequestConflict" | "OperationAborted")
            // The body was damaged on its way.
            | (_, "BadDigest" | "Md5Mismatch" | "XAmzContentSHA256Mismatch" | "XAmzContentChecksumMismatch") => {
                unavailable()
            }
            _ if is_busy => unavailable(),
            _ => refused(),
        };
        // Callers take the number 404 for "no snapshot".
        let reply = if status == 404 { format!("not found {name}") } else { format!("status {status} {name}") };
        let mut error = Error::new(code, summary).caused_by(reply.trim_end());
        let asked = retry_after(headers);
        if code == Code::StoreUnavailable && (is_busy || asked.is_some()) {
            error = error.with_retrying(Retrying::Throttled(asked.unwrap_or_default()));
            if let Some(pause) = asked {
                error = error.advising(format!("It asks for a pause of {} seconds", pause.as_secs()));
            }
        }
        // A gateway has given up on a server that may still be at work.
        if matches!(status, 502 | 504) { Self::Unanswered(error) } else { Self::Refused(error) }
    }
}

fn text_of(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// It gives seconds, or a time. That is held to the server's own clock, since this machine's may differ.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = text_of(headers, header::RETRY_AFTER)?.trim();
    if let Ok(seconds) = text.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let now = text_of(headers, header::DATE).and_then(http_time).unwrap_or_else(Timestamp::now);
    Some(http_time(text)?.duration_since(now).try_into().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reply_has_its_meaning() {
        let expected = [
            (404, "NoSuchKey", "absent"),
            (403, "NoSuchKey", "ERR_STORE_ACCESS_DENIED"),
            (404, "", "ERR_STORE_NOT_FOUND"),
            (409, "ContainerBeingDeleted", "ERR_STORE_NOT_FOUND"),
            (412, "ConditionNotMet", "changed"),
            (412, "LeaseIdMissing", "ERR_STORE_FAILED"),
            (400, "ExpiredToken", "ERR_STORE_ACCESS_DENIED"),
            (403, "InvalidObjectState", "ERR_STORE_FAILED"),
            (400, "EntityTooLarge", "ERR_LIMIT_EXCEEDED"),
            (400, "KMS.ThrottlingException", "throttled"),
            (400, "Md5Mismatch", "ERR_STORE_UNAVAILABLE"),
            (500, "InternalError", "ERR_STORE_UNAVAILABLE"),
            (500, "OperationTimedOut", "throttled"),
            (409, "OperationAborted", "ERR_STORE_UNAVAILABLE"),
            (503, "ServerBusy", "throttled"),
            (501, "NotImplemented", "ERR_STORE_FAILED"),
            (504, "", "unanswered"),
        ];
        let request = Request::new("reading", Method::GET, "key").with(header::IF_MATCH, "tag");
        for (status, name, meaning) in expected {
            let body = format!("<Error><Code>{name}</Code>");
            let found = match Failure::of("store", &request, status, &HeaderMap::new(), &body) {
                Failure::NoObject => "absent",
                Failure::Changed => "changed",
                Failure::Refused(error) if error.is_throttled() => "throttled",
                Failure::Refused(error) => error.code.as_str(),
                Failure::Unanswered(_) => "unanswered",
            };
            assert_eq!(found, meaning, "{status} {name}");
        }
    }
}
