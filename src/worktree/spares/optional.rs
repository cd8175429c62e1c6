//! Spares only save time, so a call goes on without them.

use crate::{
    call::{Call, log},
    error::{Code, Result},
};

/// `None` after a failure, which is logged with `what` it leads to. An abort stays a failure.
pub fn optional<T>(call: &Call, what: &str, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(cause) if cause.code != Code::Aborted => {
            log!(call, "{what}, for {}", cause.code.as_str());
            Ok(None)
        }
        other => other.map(Some),
    }
}
