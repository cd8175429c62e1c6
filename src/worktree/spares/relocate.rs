//! Making an ignored path of a removed worktree work in the next one.

use std::{fs, path::Path, time::Duration};

use crate::{
    call::Call,
    error::{IoContext, Result},
    fs::{
        RepoPath, confined, platform,
        relocation::Relocation,
        user_file,
        walk::{Listing, Lstat, Visitor, Walk},
    },
};

/// The file or folder that is to be at `path` lies at `place` for now.
pub fn relocate(call: &Call, relocation: Relocation<'_>, path: &RepoPath, place: &Path) -> Result<()> {
    let relocator = Relocator { relocation, path };
    if fs::symlink_metadata(place).cannot("inspect", place)?.is_dir() {
        Walk::new(call, place, &relocator).enter(RepoPath::TOP, ())
    } else {
        relocator.file(path, place)
    }
}

struct Relocator<'a> {
    relocation: Relocation<'a>,
    path: &'a RepoPath,
}

impl Relocator<'_> {
    fn file(&self, path: &RepoPath, file: &Path) -> Result<()> {
        let found = fs::symlink_metadata(file).cannot("inspect", file)?;
        // The file is replaced, since it may be a hard link into a package manager's store.
        let staging = file.with_file_name(confined::STAGING_NAME);
        if found.is_symlink() {
            let said = fs::read_link(file).cannot("read", file)?;
            let target = self.relocation.link(path, &said).target;
            if target == said {
                return Ok(());
            }
            platform::symlink_like(&target, &staging, &found).cannot("write", file)?;
        } else {
            let Some(content) = self.relocation.content(path, file, &found)? else { return Ok(()) };
            user_file::write_like(&staging, &content, &found).cannot("write", file)?;
        }
        let finish = || {
            // Python takes a compiled file for current if its source has the same size and time.
            let time = found.modified()?;
            platform::set_modified(&staging, time.checked_sub(Duration::from_secs(2)).unwrap_or(time))?;
            platform::rename(&staging, file)
        };
        finish().cannot("write", file)
    }
}

impl Visitor for Relocator<'_> {
    type State = ();
    type Output = ();
    const LSTAT: Lstat = Lstat::Nothing;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, (): ()) -> Result<()> {
        let mut folders = Vec::new();
        for entry in listing.cannot("list", &walk.on_disk(folder))? {
            let below = folder.join(entry.name());
            let path = self.path.join(&below);
            if entry.is_folder {
                folders.push((below, ()));
            } else if entry.is_link || Relocation::concerns(&path) {
                self.file(&path, &walk.on_disk(&below))?;
            }
        }
        walk.descend(folders).map(drop)
    }
}
