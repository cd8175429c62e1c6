//! Telling a file that cannot be read from a system that has failed.
//!
//! A checkpoint goes on without a file that is forbidden, or is a circle of links. A lack of descriptors or memory says
//! nothing about the file, so it fails the call.

use std::{error::Error as StdError, io, iter};

use crate::{
    error::{Code, Error, Result},
    fs::platform,
};

pub fn is_failure_of_the_system(failure: &Error) -> bool {
    let mut causes = iter::successors(failure.source(), |cause| (*cause).source());
    // Without such a cause, the code comes from the words of git or of a library.
    let cause = causes.find_map(|cause| cause.downcast_ref::<io::Error>());
    failure.code == Code::Io && cause.is_none_or(platform::is_failure_of_the_system)
}

/// `None` if the fault lies with the file.
pub fn unless_unreadable<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(failure) if is_failure_of_the_system(&failure) => Err(failure),
        other => Ok(other.ok()),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn only_a_fault_of_the_file_is_passed_over() {
        let is_passed_over = |number| {
            let failure = Error::io("read", Path::new("a"), io::Error::from_raw_os_error(number));
            unless_unreadable::<()>(Err(failure.context("Not listed"))).is_ok()
        };
        assert_eq!([libc::EACCES, libc::ELOOP, libc::ENXIO].map(is_passed_over), [true; 3]);
        assert_eq!([libc::EMFILE, libc::ENOMEM, libc::EIO].map(is_passed_over), [false; 3]);
    }
}
