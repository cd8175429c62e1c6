//! Where Git for Windows differs from other gits. On other platforms, nothing here declines.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::{Attempt, decline};
use crate::{
    call::Environment,
    fs::{RepoPath, confined::Kind, special},
    git::{
        cli::find_git,
        config::Config,
        model::{Change, Mode},
        names,
    },
};

/// The folder of the system-wide files. `None` if only git can say, as for a package manager's launcher.
pub fn system_folder(environment: &Environment) -> Option<PathBuf> {
    let Some(git) = find_git(environment) else {
        // The working tree was still checked out by its `core.autocrlf`.
        return Some(Path::new(environment.get("ProgramFiles").unwrap_or(r"C:\Program Files")).join(r"Git\etc"));
    };
    // It has a git.exe in `cmd`, in `bin` and in `mingw64\bin`.
    let is_installation = |top: &&Path| top.join("cmd/git.exe").is_file() && top.join("etc/gitconfig").is_file();
    git.ancestors().skip(2).take(2).find(is_installation).map(|top| top.join("etc"))
}

/// Declines a name that no file can have, and a symlink unless it is a plain file on disk. Git has rules of its own for
/// whether a link is one to a folder, and for its size.
pub fn allow_entries<'a>(config: &Config, entries: impl Iterator<Item = (&'a RepoPath, Mode)>) -> Attempt<()> {
    if cfg!(windows) {
        let makes_links = !config.is_false("core.symlinks");
        for (path, mode) in entries {
            if makes_links && mode == Mode::Blob(Kind::Symlink) {
                decline!("the symlink {path}");
            }
            if !path.split_str("/").all(special::is_plain_name) {
                decline!("the file name {path:?}");
            }
        }
    }
    Ok(())
}

/// As [`allow_entries`], for the new side of changes that are to be checked out. Here an impossible name is an error.
pub fn allow_checking_out(config: &Config, changes: &[Change]) -> Attempt<()> {
    let entries = changes.iter().filter_map(|change| Some((&*change.path, change.new?.mode)));
    if cfg!(windows) {
        entries.clone().try_for_each(|(path, mode)| names::require_safe_path(path, mode))?;
    }
    allow_entries(config, entries)
}
