//! The repository's list of linked worktrees: one folder each in `.git/worktrees`.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use crate::{
    error::{IoContext, Result},
    fs::{paths, platform, remove},
    git::{
        BranchName,
        cli::Cli,
        layout::{Layout, read_path},
    },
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

    /// The worktree that holds `folder`, though git's search from there found `layout`: it has lost its `.git`.
    pub fn between(layout: &Layout, folder: &Path) -> Result<Option<Self>> {
        let is_between = |known: &Self| folder.starts_with(&known.folder) && !layout.top.starts_with(&known.folder);
        Ok(Self::all(layout)?.into_iter().find(is_between))
    }

    /// `None` while it is being written, and for the main working tree.
    pub fn read(git_dir: &Path) -> Result<Option<Self>> {
        let dot_git = read_path(&git_dir.join("gitdir"), "")?;
        let folder = dot_git.as_deref().and_then(Path::parent).map(paths::resolved);
        Ok(folder.map(|folder| Self { git_dir: git_dir.to_owned(), folder }))
    }

    /// Registers `folder`, which exists, with its HEAD on `branch`. `settings` are for it alone.
    pub(in crate::git) fn create(
        git: Cli<'_>,
        folder: &Path,
        branch: &BranchName,
        settings: Option<&[u8]>,
    ) -> Result<Self> {
        let registration = Self { git_dir: claim_git_dir(git.layout, folder)?, folder: folder.to_owned() };
        let layout = Layout { top: folder.to_owned(), git_dir: registration.git_dir.clone(), ..git.layout.clone() };
        let write = |name: &str, content: &[u8]| {
            let file = registration.git_dir.join(name);
            fs::write(&file, [content, b"\n"].concat()).cannot("write", &file)
        };
        let fill = || {
            // Or `git worktree prune` would take it for one whose folder is gone.
            write("locked", b"initializing")?;
            write("commondir", b"../..")?;
            settings.map_or(Ok(()), |text| write("config.worktree", text.strip_suffix(b"\n").unwrap_or(text)))?;
            Cli { layout: &layout, ..git }.start_head(branch)?;
            registration.link().and_then(|()| registration.unlock())
        };
        fill().inspect_err(|_| drop(remove::tree(&registration.git_dir)))?;
        Ok(registration)
    }

    /// The git folder that a folder's `.git` file names, whether or not that is there.
    pub fn named_by(folder: &Path) -> Result<Option<PathBuf>> {
        Ok(read_path(&folder.join(".git"), "gitdir: ")?.as_deref().map(paths::resolved))
    }

    /// Points the folder and the registration at each other, as `git worktree repair` does.
    pub fn link(&self) -> Result<()> {
        write_git_file(&self.folder, &self.git_dir)?;
        // Last, because git passes over a registration until it has this file.
        let (file, dot_git) = (self.git_dir.join("gitdir"), self.folder.join(".git"));
        fs::write(&file, [&*platform::to_bytes(&dot_git), b"\n"].concat()).cannot("write", &file)
    }

    /// A rebase or a bisection detaches HEAD, and later returns to the branch, or moves it with `--update-refs`.
    pub fn will_return_to(&self, branch: &BranchName) -> bool {
        let names = |file| {
            fs::read_to_string(self.git_dir.join(file))
                .is_ok_and(|text| text.lines().any(|line| line.trim().trim_start_matches("refs/heads/") == &**branch))
        };
        ["rebase-merge/head-name", "rebase-apply/head-name", "rebase-merge/update-refs", "BISECT_START"]
            .into_iter()
            .any(names)
    }

    pub fn is_locked(&self) -> bool {
        self.git_dir.join("locked").exists()
    }

    pub fn unlock(&self) -> Result<()> {
        remove::file(&self.git_dir.join("locked"))
    }

    /// Takes it off the list in one step, so that no git command meets half of it.
    pub fn move_to(&self, place: &Path) -> Result<()> {
        platform::rename(&self.git_dir, place).unless_missing("remove", &self.git_dir).map(drop)
    }
}

pub(in crate::git) fn write_git_file(folder: &Path, git_dir: &Path) -> Result<()> {
    let file = folder.join(".git");
    fs::write(&file, [b"gitdir: ", &*platform::to_bytes(git_dir), b"\n"].concat()).cannot("write", &file)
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
