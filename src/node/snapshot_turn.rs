//! Bindings for a turn, whose body runs in JavaScript between `begin` and `finish`.

use std::sync::Arc;

use napi::{Env, bindgen_prelude::PromiseRaw};
use napi_derive::napi;
use tokio::{sync::Mutex, task::block_in_place};

use super::{
    call::NativeCall,
    outcome::Outcome,
    snapshot::{Snapshot, start},
    worktree::Item,
};
use crate::{
    error::{Error, error},
    handover::{Next, Turn},
    snapshot::{self, Body, Ending},
};

#[napi(discriminant = "status", discriminant_case = "lowercase", object_from_js = false)]
pub enum TurnState {
    Running {
        #[napi(ts_type = "'fresh' | 'warm' | 'hydrated'")]
        start: String,
        base_version: f64,
    },
    /// Each `turn_commit` has the result, unless that is the one that the body has just given.
    Committed {
        version: f64,
        turn_commit: Option<String>,
    },
    Replayed {
        version: f64,
        turn_commit: Option<String>,
    },
    Superseded {
        stored: Snapshot,
        turn_commit: Option<String>,
    },
}

impl From<Next> for TurnState {
    fn from(next: Next) -> Self {
        match next {
            Next::Run { start, base } => {
                Self::Running { start: start.as_str().to_owned(), base_version: base.get() as f64 }
            }
            Next::Done(Ending::Committed(version), turn_commit) => {
                Self::Committed { version: version.get() as f64, turn_commit }
            }
            Next::Done(Ending::Replayed { version, turn_commit }, _) => {
                Self::Replayed { version: version.get() as f64, turn_commit: Some(turn_commit) }
            }
            Next::Done(Ending::Superseded(stored), turn_commit) => {
                Self::Superseded { stored: stored.into(), turn_commit }
            }
        }
    }
}

/// The turn also ends with this object, so a worker thread that is terminated in a turn does not keep the folder.
#[napi]
pub struct NativeTurn {
    turn: Arc<Mutex<Option<Turn>>>,
    session_dir: String,
}

fn has_ended() -> Error {
    error!(Internal, "The turn has ended")
}

#[napi]
impl NativeTurn {
    pub(super) fn new(turn: snapshot::Turn) -> Self {
        let turn = Turn::new(turn);
        Self { session_dir: turn.session_dir().to_string_lossy().into_owned(), turn: Arc::new(Some(turn).into()) }
    }

    #[napi(getter)]
    pub fn session_dir(&self) -> &str {
        &self.session_dir
    }

    #[napi]
    pub fn begin<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
        item: Option<Item>,
    ) -> napi::Result<PromiseRaw<'env, Outcome<TurnState>>> {
        let turn = self.turn.clone();
        start(env, call, move |call| async move {
            let item = item.map(|item| item.for_call(&call));
            turn.lock().await.as_mut().ok_or_else(has_ended)?.begin(&call, item).await.map(TurnState::from)
        })
    }

    #[napi(ts_return_type = "Promise<Exclude<TurnState, { status: 'running' }>>")]
    pub fn finish<'env>(
        &self,
        env: &'env Env,
        call: &NativeCall,
        turn_commit: String,
    ) -> napi::Result<PromiseRaw<'env, Outcome<TurnState>>> {
        let turn = self.turn.clone();
        start(env, call, move |call| async move {
            turn.lock()
                .await
                .as_mut()
                .ok_or_else(has_ended)?
                .finish(&call, &turn_commit)
                .await
                .map(|ending| Next::Done(ending, None).into())
        })
    }

    /// Lets the next turn in. A turn that fails after its body has returned passes what it was to be finished with.
    #[napi]
    pub fn end<'env>(
        &self,
        env: &'env Env,
        has_returned: bool,
        turn_commit: Option<String>,
    ) -> napi::Result<PromiseRaw<'env, ()>> {
        let turn = self.turn.clone();
        env.spawn_future(async move {
            let ended = turn.lock().await.take();
            let body = if has_returned { Body::Returned(turn_commit.as_deref()) } else { Body::Failed };
            block_in_place(|| ended.map(|turn| turn.end(body)));
            Ok(())
        })
    }
}
