//! How results, errors and panics reach JavaScript.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
};

use napi::{Env, JsValue, bindgen_prelude::*, sys};

use crate::error::{self, Code};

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
            Err(failure) => {
                let env = Env::from_raw(env);
                let mut thrown = env.create_error(Error::from_reason(failure.message))?;
                thrown.set("code", failure.code.as_str())?;
                Err(thrown.to_unknown().into())
            }
        }
    }
}
