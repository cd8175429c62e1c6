//! When to try a failed request again. Clients never retry by themselves: a resent write would collide with itself.

use std::time::{Duration, Instant};

use crate::error::{Code, Error, Result};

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
    pub async fn after(&mut self, error: Error) -> Result<()> {
        let may_pass = match self.policy {
            Retry::Outages => error.code == Code::StoreUnavailable,
            Retry::StoreFailures => {
                !matches!(error.code, Code::SessionNotReady | Code::LimitExceeded | Code::StoreClosed)
            }
        };
        if !may_pass || self.failures == MOST_RETRIES || (self.failures > 0 && self.started.elapsed() > PATIENCE) {
            return Err(error);
        }
        // The jitter keeps a fleet from coming back all at once.
        tokio::time::sleep((FIRST_PAUSE * (1 << self.failures)).mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        self.failures += 1;
        Ok(())
    }
}

/// For a request that is harmless to repeat.
pub async fn repeating<T, F: Future<Output = Result<T>>>(policy: Retry, request: impl Fn() -> F) -> Result<T> {
    let mut attempts = Attempts::new(policy);
    loop {
        match request().await {
            Err(error) => attempts.after(error).await?,
            done => return done,
        }
    }
}

/// The pauses between looks at a lock: short at first, since most are held for milliseconds.
pub fn lock_pause(waited: Duration) -> Duration {
    (waited / 4).clamp(Duration::from_millis(1), Duration::from_millis(25))
}
