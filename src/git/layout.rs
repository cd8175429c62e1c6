//! Where a repository keeps its files. Finding that out needs neither route.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use bstr::ByteSlice;

use crate::{
    call::Environment,
    error::{IoContext, Result, fail},
    fs::{mutex::FileMutex, paths, platform, stamp::Stamp},
};

pub(super) const PRIVATE_PREFIX: &str = "agent-state-";

/// All three paths are canonical.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The top of the working tree. In a bare repository, the same as `git_dir`.
    pub top: PathBuf,
    /// This working tree's HEAD and index.
    pub git_dir: PathBuf,
    /// The objects, branches and configuration that all working trees share.
    pub common_dir: PathBuf,
}

impl Layout {
    pub fn at(top: &Path) -> Result<Option<Self>> {
        let Some(top) = platform::canonicalize(top).unless_missing("open", top)? else { return Ok(None) };
        Self::at_canonical(&top)
    }

    /// Searches upwards as git does. Also gives `folder` in canonical form.
    pub fn containing(folder: &Path, environment: &Environment) -> Result<Option<(Self, PathBuf)>> {
        let Some(folder) = platform::canonicalize(folder).unless_missing("open", folder)? else { return Ok(None) };
        let ceilings = std::env::split_paths(environment.get("GIT_CEILING_DIRECTORIES").unwrap_or_default());
        let ceilings: Vec<_> = ceilings.filter_map(|ceiling| platform::canonicalize(&ceiling).ok()).collect();
        let device = |path: &Path| fs::metadata(path).ok().map(|metadata| Stamp::of(&metadata).device);
        let crosses_mounts = super::config::is_true(environment.get("GIT_DISCOVERY_ACROSS_FILESYSTEM"));
        let is_in_reach = |above: &&Path| {
            *above == folder
                || !ceilings.iter().any(|ceiling| ceiling == above)
                    && (crosses_mounts || device(above) == device(&folder))
        };
        for top in folder.ancestors().take_while(is_in_reach) {
            if let Some(layout) = Self::at_canonical(top)? {
                return Ok(Some((layout, folder)));
            }
            if let Some(bare) = Self::with_git_dir(top, top)? {
                return Ok(Some((bare, folder)));
            }
        }
        Ok(None)
    }

    fn at_canonical(top: &Path) -> Result<Option<Self>> {
        let dot_git = top.join(".git");
        let Some(metadata) = fs::metadata(&dot_git).unless_missing("inspect", &dot_git)? else { return Ok(None) };
        if !metadata.is_file() {
            return Self::with_git_dir(top, &dot_git);
        }
        let Some(git_dir) = read_path(&dot_git, "gitdir: ")? else {
            fail!(NotAWorktree, "{} does not say where its repository is", dot_git.display());
        };
        match Self::with_git_dir(top, &git_dir)? {
            None => {
                fail!(NotAWorktree, "{} points to {}, which git no longer has", dot_git.display(), git_dir.display())
            }
            found => Ok(found),
        }
    }

    pub(super) fn with_git_dir(top: &Path, git_dir: &Path) -> Result<Option<Self>> {
        let head = git_dir.join("HEAD");
        if fs::symlink_metadata(&head).unless_missing("inspect", &head)?.is_none_or(|head| head.is_dir()) {
            return Ok(None);
        }
        let git_dir = canonical_from(top, git_dir)?;
        let common_dir = match read_path(&git_dir.join("commondir"), "")? {
            Some(common_dir) => canonical_from(&git_dir, &common_dir)?,
            None => git_dir.clone(),
        };
        let is_repository = common_dir.join("objects").is_dir() && common_dir.join("refs").is_dir();
        Ok(is_repository.then(|| Self { top: top.to_owned(), git_dir, common_dir }))
    }

    pub fn index(&self) -> PathBuf {
        self.git_dir.join("index")
    }

    /// Where the main working tree is, unless the repository is bare or says otherwise.
    pub fn main_top(&self) -> PathBuf {
        self.common_dir.parent().unwrap_or(&self.common_dir).to_owned()
    }

    /// A file of ours that concerns the working tree at `folder`, which need not exist.
    pub fn private_file(&self, folder: &Path, extension: &str) -> PathBuf {
        let key = blake3::hash(&platform::to_bytes(folder)).to_hex();
        self.common_dir.join(format!("{PRIVATE_PREFIX}{}.{extension}", &key[..16]))
    }
}

/// Makes `path` canonical. Where it is the `.git` of the canonical `folder`, or lies above that folder, its other parts
/// need no second look.
fn canonical_from(folder: &Path, path: &Path) -> Result<PathBuf> {
    let is_plain = |rest: &Path| match rest.components().next() {
        Some(Component::ParentDir) => rest.components().all(|part| part == Component::ParentDir),
        _ => rest == Path::new(".git") && fs::symlink_metadata(path).is_ok_and(|found| found.is_dir()),
    };
    if path.strip_prefix(folder).is_ok_and(is_plain) {
        return Ok(paths::normalized(path));
    }
    platform::canonicalize(path).cannot("open", path)
}

/// A file or a folder of ours in the git folder.
pub struct PrivateFile {
    pub path: PathBuf,
    /// What [`Layout::private_file`] was given. `None` for a temporary file.
    pub extension: Option<String>,
}

impl PrivateFile {
    pub fn all_in(folder: &Path) -> impl Iterator<Item = Self> + use<> {
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
            let name = entry.file_name();
            let extension = match name.to_str()?.strip_prefix(PRIVATE_PREFIX)? {
                random if random.len() == 6 && random.chars().all(char::is_alphanumeric) => None,
                keyed => Some(keyed.split_once('.').filter(|(key, _)| key.len() == 16)?.1.to_owned()),
            };
            Some(Self { path: entry.path(), extension })
        })
    }

    pub fn is_mutex(&self) -> bool {
        self.extension.as_deref() == Some(FileMutex::EXTENSION)
    }

    /// Another file that concerns the same working tree.
    pub fn sibling(&self, extension: &str) -> PathBuf {
        self.path.with_file_name(self.path.file_prefix().unwrap_or_default()).with_added_extension(extension)
    }
}

/// The path that one of git's one-line files holds after `prefix`. A relative one starts at the file's folder.
pub(super) fn read_path(file: &Path, prefix: &str) -> Result<Option<PathBuf>> {
    let text = fs::read(file).unless_missing("read", file)?.unwrap_or_default();
    let path = text.strip_prefix(prefix.as_bytes()).unwrap_or_default().trim_end_with(|end| matches!(end, '\r' | '\n'));
    Ok((!path.is_empty()).then(|| file.with_file_name(platform::from_bytes(path).as_os_str())))
}
