//! The threads that asynchronous calls run on.
//!
//! Napi's own runtime starts a thread for each core, and up to 512 more, all with small stacks. This runtime keeps to
//! the process's [`Budget`].

use std::{
    panic::catch_unwind,
    sync::{LazyLock, mpsc},
    time::Duration,
};

use napi::bindgen_prelude::create_custom_tokio_runtime;
use napi_derive::napi;
use tokio::runtime::{Builder, Runtime};

use crate::parallel::{self, Budget};

const MOST_BLOCKING_THREADS: usize = 512;
const MOST_IDLE_TIME: Duration = Duration::from_secs(5);

/// Runs when the addon is loaded, before napi would start its own runtime.
#[napi(module_exports)]
pub fn start_runtime() -> napi::Result<()> {
    static IS_STARTED: LazyLock<bool> = LazyLock::new(|| {
        let budget = Budget::of_this_process();
        let started = start(budget, budget.threads_per_call()).or_else(|| start(budget, 1));
        let is_started = started.is_some();
        // If napi got no runtime, it would try to start threads itself, and abort the process.
        if let Some(runtime) = started.or_else(|| Builder::new_current_thread().build().ok()) {
            create_custom_tokio_runtime(runtime);
        }
        is_started
    });
    if !*IS_STARTED {
        return Err(napi::Error::from_reason("Cannot load agent-state: this process may start no further thread"));
    }
    Ok(())
}

fn start(budget: Budget, workers: usize) -> Option<Runtime> {
    // Each running call may block a thread. Two more are for the reserve, and for steps too short to take a slot.
    let blocking_threads = if budget.is_tight() { 2 * budget.running_calls() + 2 } else { MOST_BLOCKING_THREADS };
    // Tokio panics if the system refuses a thread here.
    let started = catch_unwind(|| {
        let runtime = Builder::new_multi_thread()
            .enable_all()
            .worker_threads(workers)
            .max_blocking_threads(blocking_threads)
            .thread_keep_alive(MOST_IDLE_TIME)
            .thread_name("agent-state")
            .thread_stack_size(parallel::LARGE_STACK_BYTES)
            .on_thread_start(parallel::note_large_stack)
            .build();
        runtime.ok().inspect(reserve_blocking_thread)
    });
    started.ok().flatten()
}

/// When the system refuses a thread for `block_in_place`, tokio goes on with the threads that it has. But if it has no
/// blocking thread at all, it panics and loses a worker. So one blocking thread lasts as long as the runtime.
fn reserve_blocking_thread(runtime: &Runtime) {
    let (alive, ended) = mpsc::channel::<()>();
    runtime.spawn(async move {
        let _alive = alive;
        std::future::pending::<()>().await;
    });
    runtime.spawn_blocking(move || ended.recv());
}
