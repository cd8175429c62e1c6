//! Learning from the index which blob a file holds byte for byte, without reading the file.
//!
//! The index vouches only for what git would make of a file. Converting line endings always changes the size, which
//! the caller compares with the blob's. A filter, `ident` or an encoding may keep it, so nothing is said of a file
//! whose attributes may so much as mention one.

use std::{
    fs::{self, Metadata},
    path::PathBuf,
};

use bstr::ByteSlice;

use super::Index;
use crate::{
    error::{IoContext, Result},
    fs::{RepoPath, RepoPathBuf},
    git::{
        HashKind,
        convert::attributes,
        ignore::{self, Rules},
        model::Id,
        names::ATTRIBUTES_NAME,
        native::{Attempt, Native, decline},
    },
};

/// A file of this size has an LFS pointer of the same size.
const AS_LARGE_AS_ITS_POINTER: u64 = 128;

pub struct VerbatimIndex {
    index: Index,
    top: PathBuf,
    converted_from_outside: Rules,
    /// The folder that paths are relative to.
    prefix: RepoPathBuf,
}

impl VerbatimIndex {
    /// Declines if it cannot tell which files are converted.
    pub(in crate::git) fn load(native: &Native, prefix: RepoPathBuf) -> Attempt<Self> {
        let layout = &native.layout;
        if native.config.hash_kind() != HashKind::Sha1 {
            decline!("ids of another hash than the checkpoints' store has");
        }
        // The attribute that named a filter may be gone by now. A pointer of LFS is told by its size.
        if native.config.has_filters_besides_lfs() {
            decline!("a filter in the settings");
        }
        let mut converted = Rules::new(true);
        for file in attributes::outer_files(native)?.into_iter().chain([layout.common_dir.join("info/attributes")]) {
            let text = fs::read(&file).unless_missing("read", &file)?;
            converted = with_conversions(&converted, RepoPath::TOP, text);
        }
        for folder in [RepoPath::TOP].into_iter().chain(prefix.parents()) {
            let text = ignore::read_rule_file(&layout.top, folder, ATTRIBUTES_NAME)?;
            converted = with_conversions(&converted, folder, text);
        }
        let index = native.take_index()?;
        // Git takes a deleted file of attributes from the index.
        let mut rule_files = index.all().map(|at| index.path(at)).filter(|path| Self::is_rule_file(path.name()));
        if let Some(deleted) = rule_files.find(|path| !path.under(&layout.top).is_file()) {
            decline!("the deleted {deleted}");
        }
        Ok(Self { index, top: layout.top.clone(), converted_from_outside: converted, prefix })
    }

    /// Whether a file of this name may hold attributes, on any disk.
    pub fn is_rule_file(name: &RepoPath) -> bool {
        name.eq_ignore_ascii_case(ATTRIBUTES_NAME.as_bytes())
    }

    /// Rules that exclude the files which attributes from outside the folder may convert. The index proves nothing of
    /// those. The rules take paths from the top of the repository.
    pub fn converted_from_outside(&self) -> Rules {
        self.converted_from_outside.clone()
    }

    /// Adds the files that a folder's own attributes may convert.
    pub fn converted_in(&self, above: &Rules, folder: &RepoPath) -> Result<Rules> {
        Ok(with_conversions(above, folder, ignore::read_rule_file(&self.top, folder, ATTRIBUTES_NAME)?))
    }

    /// The blob that a file holds, if that blob has the file's size.
    pub fn blob_of(&self, path: &RepoPath, metadata: &Metadata) -> Option<Id> {
        let at = if self.prefix.is_top() { self.index.find(path) } else { self.index.find(&self.prefix.join(path)) }?;
        (self.index.is_fresh(at, metadata) && metadata.len() != AS_LARGE_AS_ITS_POINTER)
            .then(|| self.index.entry(at).id)
    }
}

/// Adds the pattern of each line of `attributes` that mentions a conversion.
fn with_conversions(rules: &Rules, folder: &RepoPath, attributes: Option<Vec<u8>>) -> Rules {
    let converts = |word: &[u8]| ["ident", "filter", "working-tree-"].iter().any(|name| word.starts_with_str(name));
    // Any other pattern, or a macro, stands for every file.
    let is_simple =
        |pattern: &&[u8]| pattern.iter().all(|byte| byte.is_ascii_alphanumeric() || b"*?/._-+".contains(byte));
    let lines = attributes.iter().flat_map(|text| text.lines()).filter(|line| !line.starts_with(b"#"));
    let patterns: Vec<_> = lines
        .filter(|line| line.fields().any(converts))
        .map(|line| {
            line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty()).filter(is_simple).unwrap_or(b"*")
        })
        .collect();
    if patterns.is_empty() { rules.clone() } else { rules.with(folder, &patterns.join(&b'\n')) }
}
