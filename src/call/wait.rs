//! How a call waits. Every wait is logged, ends with an abort, and leaves the call's slot to others meanwhile.
//!
//! Only where threads are scarce does a wait that blocks its thread keep the slot.

use std::{
    fmt::Display,
    thread,
    time::{Duration, Instant},
};

use futures_executor::block_on;
use tokio::{task::block_in_place, time::sleep};

use super::{Call, log};
use crate::error::Result;

const FIRST_PAUSE: Duration = Duration::from_micros(500);
/// Bounds how long a freed lock lies idle, and how late a sleeping thread notices an abort.
const LONGEST_PAUSE: Duration = Duration::from_millis(10);
/// Longer, since hundreds of calls may be asleep at once, and an abort wakes them by itself.
const LONGEST_SLEEP: Duration = Duration::from_millis(25);

impl Call {
    /// Waits for `event`, which is dropped if the caller aborts. `what` completes "waiting for ...".
    pub async fn wait<T>(&self, what: impl Display, event: impl Future<Output = T>) -> Result<T> {
        log!(self, "waiting for {what}");
        let started = Instant::now();
        self.release_slot();
        let value = self.unless_aborted(event).await?;
        self.take_slot().await?;
        log!(self, "waited {} ms for {what}", started.elapsed().as_millis());
        Ok(value)
    }

    /// Blocks this thread until `attempt` gives a value or fails. This is how every lock on disk is taken, since
    /// a thread that blocks in the operating system cannot be aborted.
    pub fn wait_until<T>(&self, what: impl Display, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        self.check()?;
        if let Some(value) = attempt()? {
            return Ok(value);
        }
        // The future never yields, so the abort is looked for here.
        let polling = async {
            let mut pause = FIRST_PAUSE;
            loop {
                thread::sleep(pause);
                self.check()?;
                if let Some(value) = attempt()? {
                    return Ok(value);
                }
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        };
        block_on(self.for_blocking().wait(what, polling))?
    }

    /// As [`wait_until`](Self::wait_until), but holds no thread between the attempts.
    pub async fn poll_until<T>(&self, what: impl Display, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        self.check()?;
        if let Some(value) = block_in_place(&mut attempt)? {
            return Ok(value);
        }
        let started = Instant::now();
        let polling = async {
            loop {
                // The pauses are short at first, since most locks are held for milliseconds.
                sleep((started.elapsed() / 4).clamp(Duration::from_millis(1), LONGEST_SLEEP)).await;
                if let Some(value) = block_in_place(&mut attempt)? {
                    return Ok(value);
                }
            }
        };
        self.wait(what, polling).await?
    }

    /// Blocks this thread in `work`, such as a hook, which may take any time and looks for an abort by itself. Its
    /// result counts even after one.
    pub fn wait_on<T>(&self, work: impl FnOnce() -> T) -> T {
        let call = self.for_blocking();
        call.release_slot();
        let value = work();
        let _ = block_on(call.take_slot());
        value
    }

    /// Blocks this thread for a while, as before a retry.
    pub fn pause(&self, what: impl Display, duration: Duration) -> Result<()> {
        let end = Instant::now() + duration;
        self.wait_until(what, || Ok((Instant::now() >= end).then_some(())))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use futures_util::FutureExt;

    use super::*;
    use crate::{
        call::{CancellationToken, Slots},
        error::Code,
    };

    #[test]
    fn a_waiting_call_leaves_its_slot_to_another() {
        let (slots, is_done) = (Slots::new(1), AtomicBool::new(false));
        let waiting = block_on(Call::default().in_slot(&slots)).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                waiting.wait_until("the other", || Ok(is_done.load(Ordering::SeqCst).then_some(()))).unwrap()
            });
            let _other = block_on(Call::default().in_slot(&slots)).unwrap();
            is_done.store(true, Ordering::SeqCst);
        });
    }

    #[test]
    fn where_threads_are_scarce_a_blocked_call_keeps_its_slot() {
        for (slots, is_free) in [(Slots::new(1), true), (Slots::kept_while_blocked(1), false)] {
            let blocked = block_on(Call::default().in_slot(&slots)).unwrap();
            let can_another_run = || Call::default().in_slot(&slots).now_or_never().is_some();
            assert_eq!(blocked.wait_on(can_another_run), is_free);
            let mut attempts = [None, Some(())].into_iter();
            let second_look =
                blocked.wait_until("a lock", || Ok(attempts.next().flatten().map(|()| can_another_run())));
            assert_eq!(second_look.unwrap(), is_free);
        }
    }

    #[test]
    fn two_waits_of_one_call_share_its_slot() {
        let call = block_on(Call::default().in_slot(&Slots::new(1))).unwrap();
        call.release_slot();
        assert!((0..2).all(|_| call.take_slot().now_or_never().is_some()));
    }

    #[test]
    fn an_abort_ends_a_wait() {
        let token = CancellationToken::new();
        let (call, mut attempts) = (Call::default().aborted_by(token.clone()), 0);
        let outcome = call.wait_until("nothing", || {
            attempts += 1;
            if attempts == 3 {
                token.cancel();
            }
            Ok(None::<()>)
        });
        assert_eq!((outcome.unwrap_err().code, attempts), (Code::Aborted, 3));
    }
}
