//! When to try a failed request again.
//!
//! Each request has a budget of its own, so a long call goes on for as long as its requests get through. A back end
//! retries the requests that are harmless to repeat. A conditional write would collide with itself, so its caller looks
//! first and then writes again. Budgets never multiply: an error that has used one up is not retried further out.

use std::time::{Duration, Instant};

use crate::{
    call::Call,
    error::{Code, Error, Result, Retrying},
    fault,
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// For a server that is down. The pauses come to about three seconds.
const MOST_RETRIES: u32 = 5;
/// A server that has gone silent takes this long to fail once more, and so is tried only twice.
const OUTAGE_TIME: Duration = Duration::from_secs(10);
/// For a server that is up, and asks for fewer requests.
const THROTTLING_TIME: Duration = Duration::from_secs(40);
/// If a server asks for a longer pause, the call fails at once.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub enum Retry {
    /// The server was unreachable, busy or cut off.
    Outages,
    /// Any failure of the store: a turn's work is at stake.
    StoreFailures,
}

/// The budget of one request.
pub struct Attempts {
    policy: Retry,
    outage: Streak,
    throttling: Streak,
}

/// Failures of one kind.
#[derive(Default)]
struct Streak {
    retries: u32,
    began: Option<Instant>,
    paused: Duration,
}

impl Streak {
    /// The time since its first failure.
    fn length(&mut self, now: Instant) -> Duration {
        now.duration_since(*self.began.get_or_insert(now)).max(self.paused)
    }

    /// The pauses double. Their jitter keeps a fleet from coming back all at once.
    fn next_pause(&mut self, at_least: Duration) -> Duration {
        let usual = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.retries)).min(LONGEST_PAUSE);
        let pause = at_least.max(usual / 2) + usual.mul_f32(fastrand::f32() / 2.0);
        self.retries += 1;
        self.paused += pause;
        pause
    }
}

impl Attempts {
    pub fn new(policy: Retry) -> Self {
        Self { policy, outage: Streak::default(), throttling: Streak::default() }
    }

    /// Pauses before the next attempt, or gives `error` back if there is none.
    pub async fn after(&mut self, call: &Call, error: Error) -> Result<()> {
        if !self.may_pass(&error) {
            return Err(error);
        }
        let Some(pause) = self.next_pause(error.retrying(), Instant::now()) else {
            return Err(error.with_retrying(Retrying::UsedUp));
        };
        let what = format!("a retry in {} ms after {}", pause.as_millis(), error.code.as_str());
        call.wait(what, tokio::time::sleep(fault::shorten(pause))).await
    }

    fn may_pass(&self, error: &Error) -> bool {
        match self.policy {
            Retry::Outages => error.code == Code::StoreUnavailable,
            Retry::StoreFailures => {
                !matches!(error.code, Code::Aborted | Code::SessionNotReady | Code::LimitExceeded | Code::StoreClosed)
            }
        }
    }

    fn next_pause(&mut self, retrying: Retrying, now: Instant) -> Option<Duration> {
        match retrying {
            Retrying::UsedUp => None,
            Retrying::Throttled(asked) => {
                // The server has answered, so any outage is over.
                self.outage = Streak::default();
                let is_worth_it = self.throttling.length(now) < THROTTLING_TIME && asked <= LONGEST_ASKED_PAUSE;
                is_worth_it.then(|| self.throttling.next_pause(asked))
            }
            Retrying::Usual => {
                let is_worth_it = self.outage.length(now) < OUTAGE_TIME && self.outage.retries < MOST_RETRIES;
                is_worth_it.then(|| self.outage.next_pause(Duration::ZERO))
            }
        }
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

    /// The pauses of a request whose every attempt fails after `seconds`.
    fn pauses(failures: &[Retrying], seconds: u64) -> Vec<Duration> {
        let (mut attempts, mut now) = (Attempts::new(Retry::Outages), Instant::now());
        let pause_after = |failure: &Retrying| {
            now += Duration::from_secs(seconds);
            attempts.next_pause(*failure, now).inspect(|pause| now += *pause)
        };
        failures.iter().cycle().map_while(pause_after).collect()
    }

    fn throttled(seconds: u64) -> Retrying {
        Retrying::Throttled(Duration::from_secs(seconds))
    }

    #[test]
    fn a_server_that_is_down_gets_five_retries_and_a_silent_one_a_single_retry() {
        let quick = pauses(&[Retrying::Usual], 0);
        assert_eq!(quick.len(), 5);
        assert!((1550..=3100).contains(&quick.iter().sum::<Duration>().as_millis()));
        assert_eq!(pauses(&[Retrying::Usual], 10).len(), 1);
    }

    #[test]
    fn throttling_is_waited_out_for_forty_seconds_also_between_broken_connections() {
        for failures in [&[throttled(0)][..], &[throttled(1)], &[throttled(0), Retrying::Usual, Retrying::Usual]] {
            assert!((40..46).contains(&pauses(failures, 0).iter().sum::<Duration>().as_secs()));
        }
    }

    #[test]
    fn no_pause_is_shorter_than_the_server_asks() {
        assert!(pauses(&[throttled(7)], 0).iter().all(|pause| pause.as_secs() >= 7));
        assert_eq!([60, 61, u64::MAX].map(|asked| pauses(&[throttled(asked)], 0).len()), [1, 0, 0]);
    }

    #[test]
    fn only_a_turn_retries_a_refusal_and_nothing_retries_an_abort_or_a_used_up_budget() {
        let may_pass = |policy, code| Attempts::new(policy).may_pass(&Error::new(code, ""));
        assert!(!may_pass(Retry::Outages, Code::StoreAccessDenied));
        assert!(may_pass(Retry::StoreFailures, Code::StoreAccessDenied));
        assert!(!may_pass(Retry::StoreFailures, Code::Aborted));
        assert!(pauses(&[Retrying::UsedUp], 0).is_empty());
    }
}
