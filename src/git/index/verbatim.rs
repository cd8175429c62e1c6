//! Learning from the index which blob a file holds byte for byte, without reading the file.
//!
//! The index vouches only for what git would make of a file. Converting line endings always changes the size, which
//! the caller compares with the blob's. A filter, `ident` or an encoding may keep it, so a mere mention of one counts.

use std::{
    fs::{self, Metadata},
    path::Path,
};

use bstr::ByteSlice;

use super::Index;
use crate::{
    error::{IoContext, Result},
    fs::{RepoPath, RepoPathBuf},
    git::{
        HashKind,
        convert::attributes,
        ignore,
        model::Id,
        names::ATTRIBUTES_NAME,
        native::{Attempt, Native, decline},
    },
};

pub struct VerbatimIndex {
    index: Index,
    /// The folder that paths are relative to.
    prefix: RepoPathBuf,
}

impl VerbatimIndex {
    /// Declines if attributes from outside the folder `prefix` may convert its files.
    pub(in crate::git) fn load(native: &Native, prefix: RepoPathBuf) -> Attempt<Self> {
        let layout = &native.layout;
        if native.config.hash_kind() != HashKind::Sha1 {
            decline!("ids of another hash than the checkpoints' store has");
        }
        // The attribute that named a filter may be gone by now. A pointer of LFS hardly ever has its file's size.
        if native.config.has_filters_besides_lfs() {
            decline!("a filter in the settings");
        }
        for file in attributes::outer_files(native)?.into_iter().chain([layout.common_dir.join("info/attributes")]) {
            if fs::read(&file).unless_missing("read", &file)?.is_some_and(|text| mentions_conversion(&text)) {
                decline!("the attributes in {}", file.display());
            }
        }
        for folder in [RepoPath::TOP].into_iter().chain(prefix.parents()) {
            if Self::may_convert_in(&layout.top, folder)? {
                decline!("the attributes above {prefix}");
            }
        }
        let index = native.take_index()?;
        // Git takes a deleted file of attributes from the index.
        let mut rule_files = index.all().map(|at| index.path(at)).filter(|path| Self::is_rule_file(path.name()));
        if let Some(deleted) = rule_files.find(|path| !path.under(&layout.top).is_file()) {
            decline!("the deleted {deleted}");
        }
        Ok(Self { index, prefix })
    }

    /// Whether a file of this name may hold attributes, on any disk.
    pub fn is_rule_file(name: &RepoPath) -> bool {
        name.eq_ignore_ascii_case(ATTRIBUTES_NAME.as_bytes())
    }

    /// Whether a folder's own attributes may convert a file below it. The index then proves nothing there.
    pub fn may_convert_in(top: &Path, folder: &RepoPath) -> Result<bool> {
        Ok(ignore::read_rule_file(top, folder, ATTRIBUTES_NAME)?.is_some_and(|text| mentions_conversion(&text)))
    }

    /// The blob that a file holds, if that blob has the file's size.
    pub fn blob_of(&self, path: &RepoPath, metadata: &Metadata) -> Option<Id> {
        let at = if self.prefix.is_top() { self.index.find(path) } else { self.index.find(&self.prefix.join(path)) }?;
        self.index.is_fresh(at, metadata).then(|| self.index.entry(at).id)
    }
}

fn mentions_conversion(attributes: &[u8]) -> bool {
    let mut words = attributes.lines().filter(|line| !line.starts_with(b"#")).flat_map(|line| line.fields());
    words.any(|word| word.starts_with(b"ident") || word.starts_with(b"filter") || word.starts_with(b"working-tree-"))
}
