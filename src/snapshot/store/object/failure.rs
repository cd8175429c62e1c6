//! What a failed request means, by the services' lists of error codes.
//!
//! A reply's own message can quote a signature, so only its status, its code and a region are taken from it.

use reqwest::header::HeaderMap;

use crate::error::{Code, Error};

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
    pub fn of(store: &str, status: u16, headers: &HeaderMap, body: &str) -> Self {
        let fact = |header: &str, element: &str| {
            let text =
                headers.get(header).and_then(|it| it.to_str().ok()).or_else(|| Some(body.split_once(element)?.1));
            text?.split(|letter: char| !(letter.is_ascii_alphanumeric() || ".-".contains(letter))).next()
        };
        let name = fact("x-ms-error-code", "<Code>").unwrap_or_default();
        let region = fact("x-amz-bucket-region", "<Region>");
        let unavailable = || (Code::StoreUnavailable, format!("{store} is unavailable"));
        let refused = || (Code::StoreFailed, format!("{store} refused the request"));
        let (code, summary) = match (status, name) {
            (404, "BlobNotFound" | "NoSuchKey") => return Self::NoObject,
            (412, "" | "ConditionNotMet" | "PreconditionFailed") | (409, "" | "BlobAlreadyExists") | (416, _) => {
                return Self::Changed;
            }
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
            | (_, "RequestTimeout" | "IncompleteBody" | "BadDigest" | "XAmzContentSHA256Mismatch")
            | (_, "ConditionalRequestConflict" | "OperationAborted" | "SlowDown" | "KMS.ThrottlingException") => {
                unavailable()
            }
            _ => refused(),
        };
        // Callers take the number 404 for "no snapshot".
        let reply = if status == 404 { format!("not found {name}") } else { format!("status {status} {name}") };
        let error = Error::new(code, summary).caused_by(reply.trim_end());
        // A gateway has given up on a server that may still be at work.
        if matches!(status, 502 | 504) { Self::Unanswered(error) } else { Self::Refused(error) }
    }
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
            (400, "KMS.ThrottlingException", "ERR_STORE_UNAVAILABLE"),
            (409, "OperationAborted", "ERR_STORE_UNAVAILABLE"),
            (503, "ServerBusy", "ERR_STORE_UNAVAILABLE"),
            (501, "NotImplemented", "ERR_STORE_FAILED"),
            (504, "", "unanswered"),
        ];
        for (status, name, meaning) in expected {
            let found = match Failure::of("store", status, &HeaderMap::new(), &format!("<Error><Code>{name}</Code>")) {
                Failure::NoObject => "absent",
                Failure::Changed => "changed",
                Failure::Refused(error) => error.code.as_str(),
                Failure::Unanswered(_) => "unanswered",
            };
            assert_eq!(found, meaning, "{status} {name}");
        }
    }
}
