//! What a survey takes in: the files that are tracked or not ignored, up to a size.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use super::{capture::Bytes, ignored::RuleFiles};
use crate::{
    call::Call,
    checkpoint::Folder,
    error::{Error, Result},
    fs::confined,
    git::{self, ignore},
};

/// Its paths are relative to the repository's top.
pub struct Scope {
    pub workspace: PathBuf,
    pub max_file_bytes: u64,
    /// The rules from outside the workspace, and its own `.gitignore`.
    pub rule_files: RuleFiles,
    call: Call,
    /// Sorted. The index is read only once something is ignored, and while other threads walk on.
    tracked: OnceLock<Result<Vec<Vec<u8>>>>,
    /// Sorted.
    included: Vec<Vec<u8>>,
}

impl Scope {
    pub fn of(folder: &Folder, max_file_bytes: u64, call: &Call) -> Result<Self> {
        let (workspace, call) = (folder.workspace().to_owned(), call.clone());
        let (top, mut rule_files) = match git::describe_workspace(&workspace, &call)? {
            Some(git::Workspace { top, prefix, ignore_texts, ignores_case }) => {
                let repository = ignore_texts.into_iter().map(Bytes).collect();
                (top, RuleFiles { prefix: Bytes(prefix), repository, ignores_case, ..RuleFiles::default() })
            }
            None => (workspace.clone(), RuleFiles::default()),
        };
        let prefix = &rule_files.prefix.0[..];
        for above in [b"", prefix].into_iter().chain(confined::parents(prefix)) {
            rule_files.folders.extend(read_rules(&top, above).map(|text| (Bytes(above.to_vec()), text)));
        }
        Ok(Self { workspace, max_file_bytes, rule_files, call, tracked: OnceLock::new(), included: Vec::new() })
    }

    /// Takes in these files too, even if they are ignored. They are relative to the workspace.
    pub fn including<'a>(self, paths: impl Iterator<Item = &'a Vec<u8>>) -> Self {
        let mut included: Vec<_> = paths.map(|path| confined::child(&self.rule_files.prefix.0, path)).collect();
        included.sort_unstable();
        Self { included, ..self }
    }

    /// Whether an ignored file, or something in an ignored folder, is taken in all the same.
    pub fn wants(&self, path: &[u8], is_folder: bool) -> Result<bool> {
        let tracked = self.tracked.get_or_init(|| git::tracked_files(&self.workspace, &self.call));
        let start = [path, if is_folder { b"/" } else { b"" }].concat();
        let is_among = |sorted: &[Vec<u8>]| {
            let next = sorted.get(sorted.partition_point(|wanted| *wanted < start));
            next.is_some_and(|next| if is_folder { next.starts_with(&start) } else { *next == start })
        };
        Ok(is_among(tracked.as_ref().map_err(Error::clone)?) || is_among(&self.included))
    }

    /// The same path, relative to the workspace.
    pub fn local<'a>(&self, path: &'a [u8]) -> &'a [u8] {
        let prefix = self.rule_files.prefix.0.len();
        path.get(prefix + usize::from(prefix > 0)..).unwrap_or_default()
    }
}

/// Like git, we go on without the rules of a file that cannot be read.
pub fn read_rules(root: &Path, folder: &[u8]) -> Option<Bytes> {
    ignore::read_rule_file(root, folder, ignore::FILE_NAME).ok().flatten().map(Bytes)
}
