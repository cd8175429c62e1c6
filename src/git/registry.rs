//! The repository's list of linked worktrees: one folder each in `.git/worktrees`.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use super::layout::{Layout, read_path};
use crate::{
    error::{IoContext, Result},
    fs::{paths, platform, remove},
};

#[derive(Clone, Debug)]
pub struct Registration {
    pub git_dir: PathBuf,
    /// Canonical, as far as it exists.
    pub folder: PathBuf,
}

impl Registration {
    pub fn all(layout: &Layout) -> Result<Vec<Self>> {
        let list = layout.common_dir.join("worktrees");
        let mut found = Vec::new();
        for entry in fs::read_dir(&list).unless_missing("list", &list)?.into_iter().flatten() {
            found.extend(Self::read(&entry.cannot("list", &list)?.path())?);
        }
        Ok(found)
    }

    pub fn find(layout: &Layout, folder: &Path) -> Result<Option<Self>> {
        Ok(Self::all(layout)?.into_iter().find(|registration| registration.folder == folder))
    }

    /// `None` while it is being written, and for the main working tree.
    pub fn read(git_dir: &Path) -> Result<Option<Self>> {
        let dot_git = read_path(&git_dir.join("gitdir"), "")?;
        let folder = dot_git.as_deref().and_then(Path::parent).map(paths::resolved);
        Ok(folder.map(|folder| Self { git_dir: git_dir.to_owned(), folder }))
    }

    /// Registers `folder`, which exists, with its HEAD on `branch`.
    pub(super) fn create(layout: &Layout, folder: &Path, branch: &str) -> Result<Self> {
        let registration = Self { git_dir: claim_git_dir(layout, folder)?, folder: folder.to_owned() };
        let write = |name: &str, content: &[u8]| {
            let file = registration.git_dir.join(name);
            fs::write(&file, [content, b"\n"].concat()).cannot("write", &file)
        };
        let fill = || {
            write("commondir", b"../..")?;
            write("HEAD", format!("ref: refs/heads/{branch}").as_bytes())?;
            registration.link_folder()?;
            // Last, because git passes over a registration until it has this file.
            write("gitdir", &platform::to_bytes(&folder.join(".git")))
        };
        fill().inspect_err(|_| drop(remove::tree(&registration.git_dir)))?;
        Ok(registration)
    }

    /// Writes the folder's `.git` file.
    pub fn link_folder(&self) -> Result<()> {
        let file = self.folder.join(".git");
        fs::write(&file, [b"gitdir: ", &*platform::to_bytes(&self.git_dir), b"\n"].concat()).cannot("write", &file)
    }

    /// A rebase or a bisection detaches HEAD, and later returns to the branch.
    pub fn will_return_to(&self, branch: &str) -> bool {
        let names = |file| {
            fs::read_to_string(self.git_dir.join(file))
                .is_ok_and(|text| text.trim().trim_start_matches("refs/heads/") == branch)
        };
        ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"].into_iter().any(names)
    }

    pub fn is_locked(&self) -> bool {
        self.git_dir.join("locked").exists()
    }

    pub fn unlock(&self) -> Result<()> {
        remove::file(&self.git_dir.join("locked"))
    }

    /// Takes it off the list in one step, by way of `trash`, so that no git command meets half of it.
    pub fn forget(&self, trash: &Path) -> Result<()> {
        remove::tree(trash)?;
        fs::rename(&self.git_dir, trash).unless_missing("remove", &self.git_dir)?;
        remove::tree(trash)
    }
}

/// Named after the folder, with a number if that is taken, as git does it.
fn claim_git_dir(layout: &Layout, folder: &Path) -> Result<PathBuf> {
    let list = layout.common_dir.join("worktrees");
    let name = platform::to_bytes(Path::new(folder.file_name().unwrap_or_default()));
    let name = gix_validate::reference::name_partial_or_sanitize(name.as_bstr());
    let mut number = 0;
    loop {
        fs::create_dir_all(&list).cannot("create", &list)?;
        let git_dir = list.join(if number == 0 { name.to_string() } else { format!("{name}{number}") });
        match fs::create_dir(&git_dir) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => number += 1,
            made => return made.cannot("create", &git_dir).map(|()| git_dir),
        }
    }
}
