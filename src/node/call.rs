//! The [`Call`] that `lib/calls.js` makes for each request, and passes to the addon's functions.

use napi_derive::napi;

use crate::{
    call::{Call, CancellationToken, Environment, Progress},
    fs::user_file,
};

#[napi(object, object_from_js = false)]
pub struct ProgressReport {
    pub phase: &'static str,
    pub done: f64,
    pub total: Option<f64>,
}

#[napi]
pub struct NativeCall {
    call: Call,
    abort: Option<CancellationToken>,
    progress: Option<Progress>,
}

#[napi]
impl NativeCall {
    #[napi(constructor)]
    pub fn new(environment: String, has_signal: bool, has_listener: bool, log_as: Option<String>) -> Self {
        // A kept descriptor would make a folder that this call removes look in use.
        user_file::close_unneeded();
        let (abort, progress) = (has_signal.then(CancellationToken::new), has_listener.then(Progress::default));
        let mut call = Call::new(Environment::parse(&environment));
        if let Some(abort) = &abort {
            call = call.aborted_by(abort.clone());
        }
        if let Some(progress) = &progress {
            call = call.reporting_to(progress.clone());
        }
        if let Some(method) = log_as {
            call = call.logged_as(&method);
        }
        Self { call, abort, progress }
    }

    pub(super) fn call(&self) -> &Call {
        &self.call
    }

    #[napi]
    pub fn abort(&self) {
        self.abort.iter().for_each(CancellationToken::cancel);
    }

    #[napi]
    pub fn is_awaited_by(&self, caller: &NativeCall) {
        self.call.is_awaited_by(&caller.call);
    }

    #[napi]
    pub fn news(&self) -> Vec<ProgressReport> {
        let reports = self.progress.iter().flat_map(Progress::news);
        reports
            .map(|it| ProgressReport { phase: it.phase, done: it.done as f64, total: it.total.map(|all| all as f64) })
            .collect()
    }

    /// Every call ends with this.
    #[napi]
    pub fn log_end(&self, failure: Option<String>) {
        user_file::close_unneeded();
        self.call.log_end(failure.as_deref());
    }
}
