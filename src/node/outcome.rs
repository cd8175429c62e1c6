//! How results, errors and panics reach JavaScript.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
};

use napi::{Env, JsValue, bindgen_prelude::*, sys};

use crate::{
    error::{self, Code, without_secrets},
    git::GitFailure,
};

/// A value, or an error that is thrown with its `code`. Napi's own errors all have the code `GenericFailure`.
pub struct Outcome<T>(pub error::Result<T>);

impl<T> Outcome<T> {
    /// Turns a panic into an error. In a synchronous export, it would abort the process.
    pub fn of(work: impl FnOnce() -> error::Result<T>) -> Self {
        Self(catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(from_panic(&*panic))))
    }
}

pub fn from_panic(panic: &(dyn Any + Send)) -> error::Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    error::Error::new(Code::Internal, format!("A bug in agent-state stopped this call: {}", text.unwrap_or("panic")))
}

#[expect(unsafe_code, reason = "napi declares the method unsafe")]
impl<T: ToNapiValue> ToNapiValue for Outcome<T> {
    unsafe fn to_napi_value(env: sys::napi_env, outcome: Self) -> Result<sys::napi_value> {
        match outcome.0 {
            // SAFETY: `env` is the one that napi passed to this call.
            Ok(value) => unsafe { T::to_napi_value(env, value) },
            Err(failure) => Err(to_js(&Env::from_raw(env), &failure)?.to_unknown().into()),
        }
    }
}

/// An `Error` with whatever facts this one has, and its source as `cause`. Every message leaves through here, without its secrets.
fn to_js<'env>(env: &'env Env, failure: &(dyn std::error::Error + 'static)) -> Result<Object<'env>> {
    let mut thrown = env.create_error(Error::from_reason(without_secrets(&failure.to_string())))?;
    let mut source = failure.source();
    if let Some(ours) = failure.downcast_ref::<error::Error>() {
        thrown.set("code", ours.code.as_str())?;
        if !ours.paths().is_empty() {
            thrown.set("paths", ours.paths().to_vec())?;
        }
    } else if let Some(system) = failure.downcast_ref::<std::io::Error>() {
        thrown.set("code", Code::from(system.kind()).as_str())?;
        // Negative, as Node has it.
        system.raw_os_error().map(|number| thrown.set("errno", -number)).transpose()?;
    } else {
        thrown.delete_named_property("code")?;
        if let Some(GitFailure { status, stderr, .. }) = failure.downcast_ref() {
            thrown.set("status", *status)?;
            thrown.set("stderr", &*without_secrets(stderr))?;
        }
        // Another crate's deeper errors were not written to be shown, and may quote a signed URL.
        source = None;
    }
    if let Some(source) = source {
        thrown.set("cause", to_js(env, source)?)?;
    }
    Ok(thrown)
}
