//! The moment from which a write or a delete may take effect, whatever the caller does.
//!
//! An upload's last bytes leave on one task while an abort arrives on another. Exactly one of them wins here.

use std::{
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::{
    call::Call,
    error::{Error, Result},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Before,
    /// It will never be passed, so nothing has changed.
    GivenUp,
    /// The change may have happened, or may yet.
    Passed,
    /// The server has answered with an error and is done with the request, so a look shows what became of it.
    Answered,
}

#[derive(Clone, Default)]
pub struct PointOfNoReturn(Arc<Mutex<Stage>>);

impl PointOfNoReturn {
    /// A back end calls this just before the step that cannot be undone, and takes that step only if this succeeds.
    pub fn pass(&self, call: &Call) -> Result<()> {
        let mut stage = self.stage();
        match *stage {
            Stage::Before => call.check()?,
            Stage::GivenUp => return Err(Error::aborted()),
            Stage::Passed | Stage::Answered => {}
        }
        *stage = Stage::Passed;
        Ok(())
    }

    pub fn note_answer(&self) {
        self.advance(Stage::Passed, Stage::Answered);
    }

    /// Bars the way if it is still open, and says how far the request came.
    pub fn give_up(&self) -> Stage {
        self.advance(Stage::Before, Stage::GivenUp)
    }

    /// Drops `request` on an abort, unless it has passed this point.
    pub async fn unless_aborted_before<T>(&self, call: &Call, request: impl Future<Output = T>) -> Result<T> {
        let mut request = pin!(request);
        match call.unless_aborted(&mut request).await {
            Err(_) if self.give_up() != Stage::GivenUp => Ok(request.await),
            outcome => outcome,
        }
    }

    fn advance(&self, from: Stage, to: Stage) -> Stage {
        let mut stage = self.stage();
        if *stage == from {
            *stage = to;
        }
        *stage
    }

    fn stage(&self) -> MutexGuard<'_, Stage> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whichever_comes_first_wins() {
        let (call, [early, late]) = (Call::default(), <[PointOfNoReturn; 2]>::default());
        assert_eq!((early.give_up(), early.pass(&call).is_ok()), (Stage::GivenUp, false));
        assert_eq!((late.pass(&call).is_ok(), late.give_up()), (true, Stage::Passed));
    }
}
