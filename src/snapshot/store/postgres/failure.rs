//! What a failure means, by PostgreSQL's list of error codes and by the words of the poolers.

use std::{fmt, io, time::Duration};

use crate::{
    error::{Code, Error, Retrying, error},
    snapshot::store::remote,
};

/// The server's code and message, without the detail, which can quote a row.
#[derive(Debug)]
pub struct Refusal {
    pub state: String,
    message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} (SQLSTATE {})", self.message, self.state)
    }
}

impl std::error::Error for Refusal {}

pub fn explain(store: &str, cause: &tokio_postgres::Error) -> Error {
    let denied = || error!(StoreAccessDenied, "Access to {store} was denied");
    let Some(reply) = cause.as_db_error() else {
        // The driver and rustls report what they cannot read as invalid data.
        let system = remote::causes(cause).find_map(|cause| cause.downcast_ref::<io::Error>());
        return match (remote::broken_link(store, cause), remote::root_cause(cause)) {
            (_, why) if why == "password missing" => denied().caused_by(why),
            (untrusted, _) if untrusted.code == Code::StoreFailed => untrusted,
            (broken, _) if cause.is_closed() || system.is_some_and(|it| it.kind() != io::ErrorKind::InvalidData) => {
                broken
            }
            (_, why) => error!(StoreFailed, "Cannot use {store} ({cause})").caused_by(why),
        };
    };
    let error = match code_of(reply.code().code(), reply.message()) {
        Code::StoreAccessDenied => denied(),
        Code::StoreNotFound => error!(StoreNotFound, "The store in {store} was not found"),
        Code::StoreUnavailable if is_busy(reply.code().code(), reply.message()) => {
            error!(StoreUnavailable, "{store} is busy").with_retrying(Retrying::Throttled(Duration::ZERO))
        }
        Code::StoreUnavailable => error!(StoreUnavailable, "{store} is unavailable"),
        _ => error!(StoreFailed, "{store} refused the request"),
    };
    error.caused_by(Refusal { state: reply.code().code().to_owned(), message: reply.message().to_owned() })
}

/// The server or its pooler is up, but has no connection to spare.
fn is_busy(state: &str, message: &str) -> bool {
    let message = message.to_lowercase();
    let of_poolers = ["max client connections", "no more connections allowed", "query_wait_timeout"];
    state == "53300" || of_poolers.iter().any(|words| message.contains(words))
}

fn code_of(state: &str, message: &str) -> Code {
    let message = message.to_lowercase();
    // PgBouncer has one code for all that it refuses, and so has Supavisor.
    let pooler_says =
        |words: &[&str]| matches!(state, "08P01" | "XX000") && words.iter().any(|it| message.contains(it));
    let denials = ["authentication failed", "no such user", "user not found", "login rejected", "ssl required"];
    match (state.get(..2).unwrap_or_default(), state) {
        _ if pooler_says(&["no such database"]) => Code::StoreNotFound,
        _ if pooler_says(&denials) => Code::StoreAccessDenied,
        _ if pooler_says(&["unsupported startup parameter"]) => Code::StoreFailed,
        _ if pooler_says(&["max client connections"]) => Code::StoreUnavailable,
        // Authorisation, and a missing privilege.
        ("28", _) | (_, "42501") => Code::StoreAccessDenied,
        // No such database, schema or table.
        (_, "3D000" | "3F000" | "42P01" | "57P04") => Code::StoreNotFound,
        // The connection, a rollback, and a shutdown or a time limit.
        ("08" | "40" | "57", _) => Code::StoreUnavailable,
        // No memory, too many connections, a lock's or a transaction's time limit, and a primary that has stepped down.
        (_, "53200" | "53300" | "55P03" | "25P03" | "25P04" | "25006") => Code::StoreUnavailable,
        _ => Code::StoreFailed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_count_only_under_a_poolers_code() {
        assert_eq!(code_of("08P01", "no such database: agents"), Code::StoreNotFound);
        assert_eq!(code_of("XX000", "Tenant or user not found"), Code::StoreAccessDenied);
        assert_eq!(code_of("08P01", "query_wait_timeout"), Code::StoreUnavailable);
        assert_eq!(code_of("P0001", "no such database"), Code::StoreFailed);
        assert_eq!(code_of("53100", "could not extend file"), Code::StoreFailed);
    }
}
