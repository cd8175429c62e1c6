//! How the in-process route leaves a verb to git.
//!
//! Only an [`Attempt`] can decline, and a [`Plan`] is applied outside any. So the compiler sees to it that git is never
//! handed a verb that is half done.

use crate::error::{Error, Result, error};

pub type Attempt<T> = Result<T, Stop>;

#[derive(Clone, Debug)]
pub enum Stop {
    /// Completes "needs the git executable for ...". It is logged, so it names a setting but never its value.
    Declined(String),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Stop {
    /// For a plan that asks again what it was told before, since a hook or another program has had time to change it.
    pub fn too_late(self) -> Error {
        match self {
            Self::Declined(reason) => {
                error!(FileChanged, "The repository changed during this call, which met {reason}")
            }
            Self::Failed(error) => error,
        }
    }
}

macro_rules! decline {
    ($($reason:tt)*) => { return Err($crate::git::native::Stop::Declined(format!($($reason)*))) };
}
pub(in crate::git) use decline;

/// A write that has been worked out, with the locks that it needs.
pub enum Plan<'a, T = ()> {
    /// There is nothing to write.
    Done(T),
    Pending(Box<dyn FnOnce() -> Result<T> + 'a>),
}

impl<'a, T> Plan<'a, T> {
    pub fn to(apply: impl FnOnce() -> Result<T> + 'a) -> Attempt<Self> {
        Ok(Self::Pending(Box::new(apply)))
    }

    pub fn apply(self) -> Result<T> {
        match self {
            Self::Done(value) => Ok(value),
            Self::Pending(apply) => apply(),
        }
    }
}
