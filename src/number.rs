//! JavaScript numbers that count something.

use crate::error::{Result, fail};

/// `Number.MAX_SAFE_INTEGER`.
const LARGEST: f64 = 9_007_199_254_740_991.0;

/// One to which 1 can still be added.
pub fn whole(name: &str, value: f64) -> Result<u64> {
    if value >= LARGEST {
        fail!(InvalidArgument, "{name} must be below 2^53 - 1, but got {value}");
    }
    limit(name, value)
}

/// `Infinity` is no limit.
pub fn limit(name: &str, value: f64) -> Result<u64> {
    if value < 0.0 || value.floor() != value {
        fail!(InvalidArgument, "{name} must be a whole number from 0 up, but got {value}");
    }
    Ok(value as u64)
}
