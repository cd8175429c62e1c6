//! Why an object could not be read.
//!
//! Callers take git's words for damage, such as "corrupt" and "bad object", as a verdict on the repository. So a
//! failure of the system, such as a lack of descriptors or memory, keeps its own code and uses none of those words.

use std::{collections::TryReserveError, error::Error as StdError, io};

use super::Objects;
use crate::{
    error::{Error, IoContext, Source, error},
    git::{failure, model::Id},
};

impl Objects {
    pub(super) fn absent(&self, id: Id) -> Error {
        self.unreadable(id, "it is not stored")
    }

    /// The code is `GitFailed` if the object is absent or damaged.
    pub(super) fn unreadable(&self, id: Id, cause: impl Into<Box<Source>>) -> Error {
        let cause = cause.into();
        let common_dir = self.common_dir.display();
        if has_among_its_causes(&*cause, &mut |cause| cause.is::<TryReserveError>()) {
            return error!(LimitExceeded, "The object {id} does not fit into memory");
        }
        if let Some(system) = system_error_in(&*cause) {
            return Error::io(&format!("read the object {id} in"), &self.common_dir, system);
        }
        let file = self.loose.file_of(id);
        let stored = format!("loose object {id} (stored in {}) is corrupt", file.display());
        let damage = match file.metadata().unless_missing("inspect", &file) {
            Ok(Some(found)) if found.len() == 0 => error!(GitFailed, "{}: {stored}", failure::EMPTY_OBJECT),
            Ok(Some(_)) => error!(GitFailed, "{stored}"),
            Ok(None) => error!(GitFailed, "{} {id} in {common_dir}", failure::BAD_OBJECT),
            Err(system) => return system,
        };
        damage.caused_by(cause)
    }
}

/// A failure of gitoxide, under the system's code if the system caused it.
pub(super) fn failure_of(summary: String, cause: gix_error::Error) -> Error {
    match system_error_in(&cause) {
        Some(system) => Error::new(system.kind().into(), summary).caused_by(system),
        None => error!(GitFailed, "{summary}").caused_by(cause),
    }
}

/// The operating system's error behind a failure, without the words that a library has put around it.
pub(in crate::git) fn system_error_in(failure: &(dyn StdError + 'static)) -> Option<io::Error> {
    let mut number = None;
    has_among_its_causes(failure, &mut |cause| {
        number = cause.downcast_ref::<io::Error>().and_then(io::Error::raw_os_error);
        number.is_some()
    });
    number.map(io::Error::from_raw_os_error)
}

/// Gitoxide's errors and the standard library's both hide their causes from `source`.
fn has_among_its_causes(
    failure: &(dyn StdError + 'static),
    is_wanted: &mut dyn FnMut(&(dyn StdError + 'static)) -> bool,
) -> bool {
    if let Some(tree) = failure.downcast_ref::<gix_error::Error>() {
        return tree.iter_errors().any(is_wanted);
    }
    let inner = failure.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
    is_wanted(failure) || inner.is_some_and(|inner| has_among_its_causes(inner, is_wanted))
}
