//! Named points at which the crash tests kill the process. Without the `fault-points` feature they compile to nothing.

/// Dies by SIGKILL when `AGENT_STATE_KILL_AT` is `name`, or is `name:N` and this is its Nth time here.
#[cfg(all(feature = "fault-points", unix))]
pub fn point(name: &str) {
    use rustix::process::{Signal, getpid, kill_process};
    use std::sync::atomic::{AtomicU32, Ordering};

    static VISITS: AtomicU32 = AtomicU32::new(0);
    let Ok(wanted) = std::env::var("AGENT_STATE_KILL_AT") else { return };
    let (wanted, visit) = wanted.split_once(':').unwrap_or((&wanted, "1"));
    if wanted == name && visit.parse() == Ok(VISITS.fetch_add(1, Ordering::SeqCst) + 1) {
        let _ = kill_process(getpid(), Signal::KILL);
    }
}

#[cfg(not(all(feature = "fault-points", unix)))]
pub fn point(_name: &str) {}
