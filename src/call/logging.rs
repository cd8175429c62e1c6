//! The log that `AGENT_STATE_LOG` turns on.
//!
//! A line may name paths, branches, settings and commands. It never holds a setting's value, a secret, a file's content,
//! a conversation or an error's message, which may quote any of those.

use std::{
    sync::{
        Arc, Once,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use tracing::{Level, Span};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use super::Call;

/// `log!(call, "...")` writes one line. With the log off, it does not evaluate its arguments.
macro_rules! log {
    ($call:expr, $($line:tt)*) => {
        if let Some(span) = $call.log_span() {
            ::tracing::info!(target: "agent_state", parent: span, "{}", $crate::error::without_secrets(&format!($($line)*)));
        }
    };
}
pub(crate) use log;

pub(super) struct Log {
    span: Span,
    started: Instant,
}

impl Call {
    /// Turns the log on for this call.
    pub fn logged_as(self, method: &str) -> Self {
        static CALLS: AtomicU64 = AtomicU64::new(1);
        write_to_stderr();
        let id = CALLS.fetch_add(1, Ordering::Relaxed);
        let span = tracing::info_span!(target: "agent_state", parent: None, "call", id, %method);
        let call = Self { log: Some(Arc::new(Log { span, started: Instant::now() })), ..self };
        log!(call, "started");
        call
    }

    /// Writes the call's last line. A failure is named by its code alone.
    pub fn log_end(&self, failure: Option<&str>) {
        let Some(elapsed) = self.log.as_ref().map(|log| log.started.elapsed()) else { return };
        let milliseconds = elapsed.as_secs_f64() * 1000.0;
        match failure {
            Some(code) => log!(self, "failed with {code} after {milliseconds:.1} ms"),
            None => log!(self, "finished in {milliseconds:.1} ms"),
        }
    }

    pub(crate) fn log_span(&self) -> Option<&Span> {
        self.log.as_ref().map(|log| &log.span)
    }
}

fn write_to_stderr() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // Reporting that stderr is closed would panic.
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
        // The HTTP clients trace too, and their lines hold signed URLs.
        let only_ours = Targets::new().with_target("agent_state", Level::INFO);
        let _ = tracing_subscriber::registry().with(lines.with_level(false)).with(only_ours).try_init();
    });
}
