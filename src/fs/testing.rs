//! What the unit tests share.

use std::{fs, path::Path};

use super::{RepoPath, walk};
use crate::call::Call;

pub fn path(text: &str) -> &RepoPath {
    RepoPath::new(text.as_bytes()).unwrap()
}

/// A temporary folder with these files and their texts.
pub fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
    let top = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = top.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    top
}

/// `path=text` for each file, sorted.
pub fn contents(top: &Path) -> Vec<String> {
    let files = walk::files(&Call::default(), top, RepoPath::TOP).unwrap();
    files.iter().map(|file| format!("{file}={}", fs::read_to_string(file.under(top)).unwrap())).collect()
}
