//! Putting one folder in the place of another, in a single step.
//!
//! Some filesystems, NFS among them, have no such steps, and Windows has no exchange. The calls then fail as
//! `Unsupported`.

pub use imp::*;

#[cfg(unix)]
mod imp {
    use std::{io, path::Path};

    use rustix::{
        fs::{CWD, RenameFlags, renameat_with},
        io::Errno,
    };

    /// Gives each of two existing paths the other's name.
    pub fn exchange(one: &Path, other: &Path) -> io::Result<()> {
        rename(one, other, RenameFlags::EXCHANGE)
    }

    /// Fails as `AlreadyExists` if anything is at `to`. A plain rename would replace an empty folder.
    pub fn rename_to_vacant(from: &Path, to: &Path) -> io::Result<()> {
        rename(from, to, RenameFlags::NOREPLACE)
    }

    fn rename(from: &Path, to: &Path, flags: RenameFlags) -> io::Result<()> {
        renameat_with(CWD, from, CWD, to, flags).map_err(|errno| match errno {
            Errno::INVAL | Errno::NOSYS | Errno::NOTSUP => io::ErrorKind::Unsupported.into(),
            other => other.into(),
        })
    }
}

#[cfg(windows)]
mod imp {
    use std::{io, path::Path};

    pub use crate::fs::platform::rename_to_vacant;

    pub fn exchange(_: &Path, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
