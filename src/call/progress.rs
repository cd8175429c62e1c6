//! How far a call has come. The work only counts; whoever listens collects the counts at a pace of its own.

use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

use super::Call;
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    pub phase: &'static str,
    pub done: u64,
    pub total: Option<u64>,
}

/// The listener's end.
#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<Vec<Followed>>>);

struct Followed {
    counter: Arc<Counter>,
    last: Option<Report>,
}

struct Counter {
    phase: &'static str,
    total: Option<u64>,
    done: AtomicU64,
    is_finished: AtomicBool,
}

impl Counter {
    fn report(&self) -> Report {
        let (is_finished, done) = (self.is_finished.load(Ordering::Acquire), self.done.load(Ordering::Relaxed));
        let total = if is_finished { self.total.or(Some(done)) } else { self.total };
        let done = total.map_or(done, |total| if is_finished { total } else { done.min(total) });
        Report { phase: self.phase, done, total }
    }
}

impl Progress {
    /// Where each phase stands that has moved since the last look, in the order in which they began.
    pub fn news(&self) -> Vec<Report> {
        let mut phases = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let moved = |Followed { counter, last }: &mut Followed| {
            let report = counter.report();
            (last.replace(report) != Some(report)).then_some(report)
        };
        phases.iter_mut().filter_map(moved).collect()
    }
}

/// The worker's end, which threads can share.
pub struct Phase {
    call: Call,
    counter: Option<Arc<Counter>>,
}

impl Call {
    pub fn phase(&self, phase: &'static str, total: Option<u64>) -> Phase {
        let follow = |Progress(phases): &Progress| {
            let counter = Arc::new(Counter { phase, total, done: 0.into(), is_finished: false.into() });
            let followed = Followed { counter: counter.clone(), last: None };
            phases.lock().unwrap_or_else(PoisonError::into_inner).push(followed);
            counter
        };
        Phase { call: self.clone(), counter: self.progress.as_ref().map(follow) }
    }

    /// A phase of one step, for work that cannot be counted.
    pub fn step<T>(&self, phase: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        let phase = self.phase(phase, Some(1));
        work().inspect(|_| phase.finish())
    }
}

impl Phase {
    /// Counts work as done, and fails if the caller has aborted.
    pub fn advance(&self, count: u64) -> Result<()> {
        if let Some(counter) = &self.counter {
            counter.done.fetch_add(count, Ordering::Relaxed);
        }
        self.call.check()
    }

    /// A phase that is dropped instead, as after a failure, never reports itself complete.
    pub fn finish(self) {
        if let Some(counter) = self.counter {
            counter.is_finished.store(true, Ordering::Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_movement_is_news_and_a_finished_phase_is_complete() {
        let progress = Progress::default();
        let call = Call::default().reporting_to(progress.clone());
        let news = || progress.news().iter().map(|it| (it.phase, it.done, it.total)).collect::<Vec<_>>();

        let (counted, open) = (call.phase("counted", Some(3)), call.phase("open", None));
        counted.advance(2).unwrap();
        assert_eq!(news(), [("counted", 2, Some(3)), ("open", 0, None)]);
        open.advance(7).unwrap();
        assert_eq!(news(), [("open", 7, None)]);
        counted.finish();
        open.finish();
        assert_eq!(news(), [("counted", 3, Some(3)), ("open", 7, Some(7))]);
        assert_eq!(news(), []);
    }
}
