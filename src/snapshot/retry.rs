//! When to try a failed request again. Clients never retry by themselves: a resent write would collide with itself.

use std::time::{Duration, Instant};

use crate::{
    call::Call,
    error::{Code, Error, Result},
};

const MOST_RETRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// After this, only a first failure is retried, which bounds the wait for a server that has gone silent.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
pub enum Retry {
    /// The server was unreachable, busy or cut off.
    Outages,
    /// Any failure of the store: a turn's work is at stake.
    StoreFailures,
}

pub struct Attempts {
    policy: Retry,
    failures: u32,
    started: Instant,
}

impl Attempts {
    pub fn new(policy: Retry) -> Self {
        Self { policy, failures: 0, started: Instant::now() }
    }

    /// Pauses before the next attempt, or gives `error` back if there is none.
    pub async fn after(&mut self, call: &Call, error: Error) -> Result<()> {
        let Some(pause) = self.next_pause(error.code, self.started.elapsed()) else { return Err(error) };
        let what = format!("retry {} after {}", self.failures, error.code.as_str());
        // The jitter keeps a fleet from coming back all at once.
        call.wait(what, tokio::time::sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0))).await
    }

    fn next_pause(&mut self, code: Code, elapsed: Duration) -> Option<Duration> {
        let may_pass = match self.policy {
            Retry::Outages => code == Code::StoreUnavailable,
            Retry::StoreFailures => {
                !matches!(code, Code::Aborted | Code::SessionNotReady | Code::LimitExceeded | Code::StoreClosed)
            }
        };
        if !may_pass || self.failures == MOST_RETRIES || (self.failures > 0 && elapsed > PATIENCE) {
            return None;
        }
        self.failures += 1;
        Some(FIRST_PAUSE * (1 << (self.failures - 1)))
    }
}

/// For a request that is harmless to repeat.
pub async fn through_outages<T, F: Future<Output = Result<T>>>(call: &Call, request: impl Fn() -> F) -> Result<T> {
    let mut attempts = Attempts::new(Retry::Outages);
    loop {
        call.check()?;
        match request().await {
            Err(error) => attempts.after(call, error).await?,
            done => return done,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(policy: Retry, code: Code, elapsed: Duration) -> Vec<u128> {
        let mut attempts = Attempts::new(policy);
        std::iter::from_fn(|| attempts.next_pause(code, elapsed)).map(|pause| pause.as_millis()).collect()
    }

    #[test]
    fn pauses_double_and_a_slow_failure_is_retried_once() {
        assert_eq!(pauses(Retry::Outages, Code::StoreUnavailable, Duration::ZERO), [100, 200, 400, 800, 1600]);
        assert_eq!(pauses(Retry::Outages, Code::StoreUnavailable, 2 * PATIENCE), [100]);
    }

    #[test]
    fn only_a_turn_retries_a_refusal_and_nothing_retries_an_abort() {
        assert!(pauses(Retry::Outages, Code::StoreAccessDenied, Duration::ZERO).is_empty());
        assert_eq!(pauses(Retry::StoreFailures, Code::StoreAccessDenied, Duration::ZERO).len(), 5);
        assert!(pauses(Retry::StoreFailures, Code::Aborted, Duration::ZERO).is_empty());
    }
}
