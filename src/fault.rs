//! Named points at which the tests kill the process or abort its calls. Without the `fault-points` feature they compile
//! to nothing.

pub use imp::*;

#[cfg(feature = "fault-points")]
mod imp {
    use std::{
        sync::{
            Mutex, PoisonError,
            atomic::{AtomicU32, Ordering},
        },
        time::Duration,
    };

    use tokio_util::sync::CancellationToken;

    static WATCHED: Mutex<Vec<CancellationToken>> = Mutex::new(Vec::new());

    /// `AGENT_STATE_KILL_AT` has the process die here by SIGKILL. `AGENT_STATE_ABORT_AT` aborts each call that has a
    /// signal.
    pub fn point(name: &str) {
        if is_reached("AGENT_STATE_KILL_AT", name) {
            die();
        }
        if is_reached("AGENT_STATE_ABORT_AT", name) {
            WATCHED.lock().unwrap_or_else(PoisonError::into_inner).drain(..).for_each(|token| token.cancel());
            // Tells the test that the point lies on the call's way.
            let _ = std::io::Write::write_all(&mut std::io::stdout(), b"aborted at the fault point\n");
        }
    }

    pub fn watch(token: &CancellationToken) {
        WATCHED.lock().unwrap_or_else(PoisonError::into_inner).push(token.clone());
    }

    /// `AGENT_STATE_RETRY_SPEED` makes the pause before a retry that many times shorter.
    pub fn shorten(pause: Duration) -> Duration {
        let speed = std::env::var("AGENT_STATE_RETRY_SPEED").ok().and_then(|speed| speed.parse().ok());
        speed.and_then(|speed| pause.checked_div(speed)).unwrap_or(pause)
    }

    /// Ends this process at once, as `kill -9` does.
    #[cfg(unix)]
    fn die() {
        use rustix::process;
        let _ = process::kill_process(process::getpid(), process::Signal::KILL);
    }

    #[cfg(windows)]
    #[expect(unsafe_code, reason = "the standard library's exit runs handlers")]
    fn die() {
        use windows_sys::Win32::System::Threading::{GetCurrentProcess, TerminateProcess};
        // SAFETY: neither call takes a pointer.
        unsafe { TerminateProcess(GetCurrentProcess(), 137) };
    }

    /// Whether `variable` is `name`, or is `name:N` and this is the Nth time here.
    fn is_reached(variable: &str, name: &str) -> bool {
        static VISITS: AtomicU32 = AtomicU32::new(0);
        let Ok(wanted) = std::env::var(variable) else { return false };
        let (wanted, visit) = wanted.split_once(':').unwrap_or((&wanted, "1"));
        wanted == name && visit.parse() == Ok(VISITS.fetch_add(1, Ordering::SeqCst) + 1)
    }
}

#[cfg(not(feature = "fault-points"))]
mod imp {
    pub fn point(_name: &str) {}

    pub fn watch(_token: &tokio_util::sync::CancellationToken) {}

    pub fn shorten(pause: std::time::Duration) -> std::time::Duration {
        pause
    }
}
