//! Times as JavaScript writes them.

use std::time::SystemTime;

/// What `Date#toISOString` gives.
pub fn iso(time: SystemTime) -> String {
    format!("{:.3}", jiff::Timestamp::try_from(time).unwrap_or_default())
}

/// As [`iso`], for seconds since 1970.
pub fn of_seconds(seconds: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_second(seconds).unwrap_or_default())
}

pub fn now() -> String {
    iso(SystemTime::now())
}

/// Without the colons, which Windows does not allow in a name.
pub fn now_for_file_name() -> String {
    now().replace(':', "-")
}
