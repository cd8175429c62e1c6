//! Bindings for a turn, whose body runs in JavaScript between `begin` and `finish`.

use std::sync::{Mutex, PoisonError};

use napi_derive::napi;

use super::{
    outcome::Outcome,
    schedule::{store_call, task},
    snapshot::Snapshot,
};
use crate::snapshot::{Beginning, Ending, Start, Turn, TurnLock};

#[napi(discriminant = "status", discriminant_case = "lowercase", object_from_js = false)]
pub enum TurnState {
    Running {
        #[napi(ts_type = "'fresh' | 'warm' | 'hydrated'")]
        start: String,
        base_version: f64,
    },
    Committed {
        version: f64,
    },
    Replayed {
        version: f64,
        turn_commit: Option<String>,
    },
    Superseded {
        stored: Snapshot,
    },
}

impl From<Ending> for TurnState {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Committed { version } => Self::Committed { version: version as f64 },
            Ending::Replayed { version, turn_commit } => Self::Replayed { version: version as f64, turn_commit },
            Ending::Superseded(stored) => Self::Superseded { stored: stored.into() },
        }
    }
}

impl From<Beginning> for TurnState {
    fn from(beginning: Beginning) -> Self {
        match beginning {
            Beginning::Over(ending) => ending.into(),
            Beginning::Run { start, base_version } => {
                let start = match start {
                    Start::Fresh => "fresh",
                    Start::Warm => "warm",
                    Start::Hydrated => "hydrated",
                };
                Self::Running { start: start.to_owned(), base_version: base_version as f64 }
            }
        }
    }
}

/// The lock also goes with this object, so a worker thread that is terminated in a turn does not keep it.
#[napi]
pub struct NativeTurn {
    turn: Turn,
    lock: Mutex<Option<TurnLock>>,
}

#[napi]
impl NativeTurn {
    pub(super) fn new(turn: Turn) -> Self {
        Self { turn, lock: Mutex::default() }
    }

    fn hold(&self, lock: Option<TurnLock>) {
        *self.lock.lock().unwrap_or_else(PoisonError::into_inner) = lock;
    }

    #[napi(getter)]
    pub fn session_dir(&self) -> String {
        self.turn.session_dir().to_string_lossy().into_owned()
    }

    /// Takes no slot among the running calls: the turn that it waits for needs one to finish.
    #[napi]
    pub async fn lock(&self) -> Outcome<()> {
        let turn = self.turn.clone();
        Outcome(task(async move { turn.lock().await }).await.0.map(|lock| self.hold(Some(lock))))
    }

    #[napi]
    pub async fn begin(&self) -> Outcome<TurnState> {
        let turn = self.turn.clone();
        store_call(async move { turn.begin().await.map(TurnState::from) }).await
    }

    #[napi(ts_return_type = "Promise<Exclude<TurnState, { status: 'running' }>>")]
    pub async fn finish(&self, base_version: f64, turn_commit: String) -> Outcome<TurnState> {
        let turn = self.turn.clone();
        store_call(async move { turn.finish(base_version as u64, turn_commit).await.map(TurnState::from) }).await
    }

    #[napi]
    pub async fn unlock(&self) {
        self.hold(None);
    }
}
