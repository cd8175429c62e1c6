//! One spelling for a path, whether or not it exists.

use std::path::{Component, Path, PathBuf};

use super::{platform, special};
use crate::error::{Result, fail};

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

/// Refuses a path with a name that this platform would take for something else. Only Windows has such names.
pub fn require_plain(path: &Path) -> Result<()> {
    let is_odd =
        |part: &Component| matches!(part, Component::Normal(it) if !special::is_plain_name(it.as_encoded_bytes()));
    if let Some(name) = path.components().find(is_odd) {
        fail!(UnsafePath, "Cannot use {}: {:?} is no file name on this platform", path.display(), name.as_os_str());
    }
    Ok(())
}

/// An absolute path with the links in its existing part followed.
pub fn resolved(path: &Path) -> PathBuf {
    let from = |existing: &Path| Some(platform::canonicalize(existing).ok()?.join(path.strip_prefix(existing).ok()?));
    normalized(&path.ancestors().find_map(from).unwrap_or_else(|| path.to_owned()))
}

/// Where `path` lies in the resolved folder `top`, with forward slashes. Links may lead there, but none inside it is
/// followed.
pub fn below(top: &Path, path: &Path) -> Option<Vec<u8>> {
    let through_links = || {
        let above: Vec<_> = path.ancestors().collect();
        above.into_iter().rev().find_map(|start| {
            let inside = resolved(start).strip_prefix(top).ok()?.join(path.strip_prefix(start).ok()?);
            Some(normalized(&inside))
        })
    };
    let inside = path.strip_prefix(top).ok().map(Path::to_owned).or_else(through_links)?;
    Some(platform::to_bytes(&inside).into_owned())
}
