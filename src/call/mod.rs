//! One call of the public API, as the code that does its work sees it.
//!
//! A [`Call`] is made where a request comes in, and is passed down to everything that reads the environment, waits, or
//! works for long. An abort is cooperative: work [`check`](Call::check)s between its steps, and fails with
//! [`Code::Aborted`](crate::error::Code::Aborted) like any other error, so the undo that follows a failure also
//! follows an abort. Before that undo, and once its result stands, a call
//! [passes its point of no return](Call::pass_point_of_no_return).

mod environment;
mod holds;
mod logging;
mod progress;
mod queue;
mod slots;
mod wait;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

pub use environment::Environment;
pub use holds::{Hold, Lock, waits_for_its_caller};
pub(crate) use logging::log;
pub use progress::{Phase, Progress, Report};
pub use queue::{Place, Queue};
use slots::Slot;
pub use slots::Slots;
pub use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};

/// Cheap to clone. The default has no variables, cannot be aborted, and reports nothing.
#[derive(Clone, Default)]
pub struct Call {
    environment: Environment,
    abort: Option<Arc<Abort>>,
    progress: Option<Progress>,
    log: Option<Arc<logging::Log>>,
    slot: Option<Arc<Slot>>,
    holds: Arc<holds::Holds>,
}

struct Abort {
    token: CancellationToken,
    is_too_late: AtomicBool,
}

impl Call {
    pub fn new(environment: Environment) -> Self {
        Self { environment, ..Self::default() }
    }

    pub fn aborted_by(self, token: CancellationToken) -> Self {
        crate::fault::watch(&token);
        Self { abort: Some(Arc::new(Abort { token, is_too_late: false.into() })), ..self }
    }

    pub fn reporting_to(self, progress: Progress) -> Self {
        Self { progress: Some(progress), ..self }
    }

    /// The same call, deaf to an abort, for one step that must not be cut short.
    pub fn shielded(&self) -> Self {
        Self { abort: None, ..self.clone() }
    }

    /// The same call, for a step whose point of no return is not the whole call's.
    pub fn part(&self) -> Self {
        let abort = self.token().map(|token| Arc::new(Abort { token: token.clone(), is_too_late: false.into() }));
        Self { abort, ..self.clone() }
    }

    /// Makes this call, and every clone of it, deaf to an abort from now on.
    pub fn pass_point_of_no_return(&self) {
        self.abort.iter().for_each(|abort| abort.is_too_late.store(true, Ordering::Relaxed));
    }

    /// Makes this call, and every clone of it, deaf to an abort for the length of `work`.
    pub fn shielding<T>(&self, work: impl FnOnce() -> T) -> T {
        let Some(abort) = &self.abort else { return work() };
        let was_too_late = abort.is_too_late.swap(true, Ordering::Relaxed);
        let value = work();
        abort.is_too_late.store(was_too_late, Ordering::Relaxed);
        value
    }

    fn token(&self) -> Option<&CancellationToken> {
        self.abort.as_ref().filter(|abort| !abort.is_too_late.load(Ordering::Relaxed)).map(|abort| &abort.token)
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn can_be_aborted(&self) -> bool {
        self.token().is_some()
    }

    /// Fails if the caller has aborted.
    pub fn check(&self) -> Result<()> {
        if self.token().is_some_and(CancellationToken::is_cancelled) { Err(Error::aborted()) } else { Ok(()) }
    }

    /// Drops `work` half-way if the caller aborts, so it must be safe to drop.
    pub async fn unless_aborted<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        match self.token() {
            Some(token) => token.run_until_cancelled(work).await.ok_or_else(Error::aborted),
            None => Ok(work.await),
        }
    }
}

#[cfg(test)]
#[expect(clippy::disallowed_methods, reason = "they test it")]
mod tests {
    use super::*;
    use crate::error::Code;

    #[test]
    fn an_abort_reaches_clones_but_not_a_shielded_call() {
        let token = CancellationToken::new();
        let call = Call::default().aborted_by(token.clone());
        let (clone, shielded) = (call.clone(), call.shielded());
        assert!(clone.check().is_ok());
        token.cancel();
        assert_eq!(clone.check().unwrap_err().code, Code::Aborted);
        assert!(shielded.check().is_ok());
        call.pass_point_of_no_return();
        assert!(clone.check().is_ok());
    }
}
