//! One spelling for a path, whether or not it exists.

use std::path::{Component, Path, PathBuf};

use super::platform;

/// An absolute path without `.` and `..`, which are resolved by their text alone.
pub fn normalized(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut result, component| {
        match component {
            Component::ParentDir => drop(result.pop()),
            other => result.push(other),
        }
        result
    })
}

/// An absolute path with the links in its existing part followed.
pub fn resolved(path: &Path) -> PathBuf {
    let from = |existing: &Path| Some(platform::canonicalize(existing).ok()?.join(path.strip_prefix(existing).ok()?));
    normalized(&path.ancestors().find_map(from).unwrap_or_else(|| path.to_owned()))
}
