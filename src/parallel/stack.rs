//! Walks and trees recurse once for each nested folder, and a path can have two thousand folders. So they run on
//! threads with a large stack. Only the pages that are used take memory.

use std::{cell::Cell, io, panic::resume_unwind, thread};

use crate::error::{Result, error};

pub const LARGE_STACK_BYTES: usize = 16 << 20;

thread_local! {
    static IS_LARGE: Cell<bool> = const { Cell::new(false) };
}

/// Records that this thread was started with [`LARGE_STACK_BYTES`].
pub fn note_large_stack() {
    IS_LARGE.set(true);
}

pub(super) fn is_large() -> bool {
    IS_LARGE.get()
}

/// Starts a thread that nobody waits for.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = thread::Builder::new().name(name.to_owned()).stack_size(LARGE_STACK_BYTES);
    let started = builder.spawn(|| {
        note_large_stack();
        work();
    });
    started.map(drop)
}

/// Asynchronous calls already run on a large stack. Any other thread, such as JavaScript's, waits for a new thread.
pub(super) fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if is_large() {
        return work();
    }
    thread::scope(|scope| {
        let started = thread::Builder::new().stack_size(LARGE_STACK_BYTES).spawn_scoped(scope, || {
            note_large_stack();
            work()
        });
        let thread = started.map_err(|cause| error!(Io, "Cannot start a thread").caused_by(cause))?;
        thread.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}
