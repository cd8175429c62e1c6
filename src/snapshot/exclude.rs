//! The paths of a session that are never stored. They stay on their machine, also when the folder is replaced.

use std::{fs, path::Path};

use super::local;
use crate::{
    call::Call,
    error::{IoContext, Result, fail},
    fs::{RepoPath, RepoPathBuf, confined, platform, special, user_file},
    git::ignore::Rules,
};

#[derive(Default)]
pub struct Exclusions(Option<Rules>);

impl Exclusions {
    /// Each pattern is one line of a `.gitignore` at the top of the session's folder.
    pub fn new(patterns: &[String]) -> Result<Self> {
        if let Some(pattern) = patterns.iter().find(|it| it.trim_end_matches(['\r', '\n']).contains(['\n', '\0'])) {
            fail!(InvalidArgument, "Each pattern of exclude must be one line, but it has {pattern:?}");
        }
        Ok(Self((!patterns.is_empty()).then(|| Rules::new(false).with(RepoPath::TOP, patterns.join("\n").as_bytes()))))
    }

    /// Whether this very path is excluded, for a caller that walks down. No pattern covers what a turn itself stores.
    pub fn has(&self, path: &RepoPath, is_folder: bool) -> bool {
        self.0.as_ref().is_some_and(|rules| !local::belongs_to_turns(path) && rules.excludes(path, is_folder))
    }

    /// As [`has`](Self::has), also for what lies in an excluded folder.
    pub fn covers(&self, path: &RepoPath, is_folder: bool) -> bool {
        self.0.is_some() && (self.has(path, is_folder) || path.parents().any(|folder| self.has(folder, true)))
    }

    /// The outermost excluded paths that exist below `top`.
    pub fn find(&self, call: &Call, top: &Path) -> Result<Vec<RepoPathBuf>> {
        let mut found = Vec::new();
        let mut folders = Vec::from_iter(self.0.as_ref().map(|_| RepoPathBuf::default()));
        while let Some(folder) = folders.pop() {
            call.check()?;
            for (path, is_folder) in children(top, &folder)? {
                if local::is_local_only(path.name()) {
                    continue;
                }
                if self.has(&path, is_folder) {
                    found.push(path);
                } else if is_folder {
                    folders.push(path);
                }
            }
        }
        Ok(found)
    }

    /// Gives the folder `to` the excluded files of `from`, as hard links, so that a kill loses none. False if one has no
    /// place there.
    pub fn carry(&self, call: &Call, from: &Path, to: &Path) -> Result<bool> {
        let mut is_complete = true;
        for path in self.find(call, from)? {
            for parent in path.parents() {
                if confined::inspect(to, parent.parent())?.is_some_and(|above| above.is_dir())
                    && confined::inspect(to, parent)?.is_none()
                {
                    make_like(&parent.under(from), &parent.under(to))?;
                }
            }
            if confined::inspect(to, path.parent())?.is_some_and(|above| above.is_dir()) {
                crate::fs::remove::tree(&path.under(to))?;
                link_tree(call, from, to, &path)?;
            } else {
                is_complete = false;
            }
        }
        Ok(is_complete)
    }
}

/// What lies directly in `folder`, and whether each is a folder. Nothing lies in a folder that is gone.
pub fn children(top: &Path, folder: &RepoPath) -> Result<Vec<(RepoPathBuf, bool)>> {
    let full = folder.under(top);
    let child = |entry: std::io::Result<fs::DirEntry>| {
        let entry = entry.cannot("list", &full)?;
        let name = entry.file_name();
        let path = folder.join(RepoPath::from_checked(&platform::to_bytes(Path::new(&name))));
        Ok((path, entry.file_type().is_ok_and(|kind| kind.is_dir())))
    };
    fs::read_dir(&full).unless_missing("list", &full)?.into_iter().flatten().map(child).collect()
}

/// Makes a folder that is as private as `model`, and that its owner can fill.
fn make_like(model: &Path, folder: &Path) -> Result<()> {
    let mode = special::mode(&fs::metadata(model).cannot("inspect", model)?);
    fs::create_dir(folder).and_then(|()| special::set_mode(folder, mode | 0o700)).cannot("create", folder)
}

fn link_tree(call: &Call, from: &Path, to: &Path, path: &RepoPath) -> Result<()> {
    call.check()?;
    let (old, new) = (path.under(from), path.under(to));
    let Some(found) = fs::symlink_metadata(&old).unless_missing("inspect", &old)? else { return Ok(()) };
    if found.is_dir() {
        make_like(&old, &new)?;
        return children(from, path)?.iter().try_for_each(|(child, _)| link_tree(call, from, to, child));
    }
    let linked = if found.is_symlink() {
        fs::read_link(&old).and_then(|target| platform::symlink(&target, &new))
    } else {
        // A disk without hard links gets a copy. A socket or a pipe holds no data.
        fs::hard_link(&old, &new).or_else(|_| if found.is_file() { user_file::copy(&old, &new) } else { Ok(()) })
    };
    linked.unless_missing("keep", &old).map(drop)
}
