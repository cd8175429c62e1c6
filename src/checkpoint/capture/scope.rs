//! What a survey takes in: the files that are tracked or not ignored, up to a size, in the workspace's own repository
//! and in the repositories inside it. Paths are relative to the workspace.

use std::{
    borrow::Cow,
    fs,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use super::{
    commit::Capture,
    encoding::{Encoded, StoredText},
    ignored::{RepositoryRules, RuleFiles},
    lookup::Lookup,
    selection::has_any_within,
    store::Store,
};
use crate::{
    call::{Call, log},
    checkpoint::unreadable::unless_unreadable,
    error::{Code, Error, IoContext, Result},
    fs::{RepoPath, RepoPathBuf, spelling},
    git::{self, Layout, VerbatimIndex, ignore},
};

/// This is git's own limit.
const MOST_RULE_BYTES: u64 = 100 << 20;
/// A name that only a rule for everything matches.
const ANY_NAME: &RepoPath = RepoPath::from_checked(b"agent-state-any-name");

pub struct Scope<'a> {
    pub call: &'a Call,
    pub workspace: &'a Path,
    pub max_file_bytes: u64,
    /// The rules from outside the workspace.
    pub rule_files: RuleFiles,
    pub outer: Tracked,
    /// Only a first capture has it.
    pub index: Option<VerbatimIndex>,
    /// The capture that the workspace is to be compared with.
    earlier: Option<Lookup<'a>>,
}

impl<'a> Scope<'a> {
    pub fn of(call: &'a Call, workspace: &'a Path, max_file_bytes: u64) -> Result<Self> {
        let mut rule_files = RuleFiles::default();
        if let Some(around) = git::describe_workspace(workspace, call)? {
            let prefix = &*around.prefix;
            for above in [RepoPath::TOP].into_iter().chain(prefix.parents()).filter(|above| *above != prefix) {
                rule_files
                    .folders
                    .extend(read_rules(&around.top, above)?.map(|text| (Encoded(above.to_owned()), text)));
            }
            rule_files.prefix = Encoded(prefix.to_owned());
            rule_files.outer = rules_of(around);
        }
        let mut scope = Self::under(rule_files, call, workspace, max_file_bytes);
        if scope.is_ignored_from_outside()? {
            log!(call, "the repository around the workspace ignores it, so only the workspace's own rules apply");
            scope.rule_files = RuleFiles { prefix: scope.rule_files.prefix, ..RuleFiles::default() };
        }
        Ok(scope)
    }

    fn under(rule_files: RuleFiles, call: &'a Call, workspace: &'a Path, max_file_bytes: u64) -> Self {
        let outer = Tracked::new(workspace, RepoPath::TOP, &rule_files.prefix.0, ".codeep");
        Self { call, workspace, max_file_bytes, rule_files, outer, index: None, earlier: None }
    }

    /// Takes in all that `earlier` holds, even if it is ignored by now, and no repository that has come since.
    pub fn to_compare_with(
        call: &'a Call,
        workspace: &'a Path,
        store: &'a Store,
        earlier: &'a Capture,
    ) -> Result<Self> {
        let max_file_bytes = earlier.manifest.max_file_bytes;
        let mut scope = match Self::of(call, workspace, max_file_bytes) {
            // An agent that deletes everything takes its worktree's `.git` along. What is left is a plain folder.
            Err(Error { code: Code::NotAWorktree, .. }) => {
                let plain = Self::under(RuleFiles::default(), call, workspace, max_file_bytes);
                plain.outer.paths.get_or_init(|| Ok(Vec::new()));
                plain
            }
            scope => scope?,
        };
        scope.earlier = Some(Lookup::new(store, earlier, scope.outer.ignores_case));
        Ok(scope)
    }

    /// Whether the workspace is ignored as a folder, or by a rule such as `project/*` under which nothing is tracked.
    fn is_ignored_from_outside(&self) -> Result<bool> {
        let mut rules = self.rule_files.matcher();
        Ok(!self.rule_files.prefix.0.is_top()
            && rules.ignores(ANY_NAME, false)
            && (rules.ignores(RepoPath::TOP, true) || !self.outer.holds(self.call, RepoPath::TOP, true)?))
    }

    /// Whether an ignored file, or something in an ignored folder, is taken in all the same.
    pub fn wants(&self, tracked: &Tracked, path: &RepoPath, is_folder: bool) -> Result<bool> {
        let was_there = self.earlier.as_ref().map_or(Ok(false), |earlier| earlier.speaks_for(path, is_folder))?;
        Ok(was_there || tracked.holds(self.call, path, is_folder)?)
    }

    /// The repository in a folder that has a `.git`. `None` if it is to be left alone.
    pub fn nested(&self, folder: &RepoPath) -> Result<Option<(RepositoryRules, Tracked)>> {
        let full = folder.under(self.workspace);
        let was_there = |RuleFiles { prefix, nested, .. }: &RuleFiles| nested.contains_key(&*prefix.0.join(folder));
        let why = match unless_unreadable(Layout::at(&full))?.flatten() {
            _ if self.earlier.as_ref().is_some_and(|earlier| !was_there(&earlier.capture.manifest.ignore)) => {
                "the capture did not enter it"
            }
            Some(layout) if layout.git_dir != layout.common_dir => "it is a linked worktree",
            Some(_) => match unless_unreadable(git::describe_workspace(&full, self.call))?.flatten() {
                Some(found) => {
                    return Ok(Some((rules_of(found), Tracked::new(&full, folder, RepoPath::TOP, ".git"))));
                }
                None => "its settings cannot be read",
            },
            None => "its .git is not a repository",
        };
        self.call.check()?;
        log!(self.call, "leaving {folder} alone: {why}");
        Ok(None)
    }

    /// The same path as the ignore rules spell it.
    pub fn path_for_rules<'p>(&self, path: &'p RepoPath) -> Cow<'p, RepoPath> {
        let prefix = &self.rule_files.prefix.0;
        if prefix.is_top() { Cow::Borrowed(path) } else { Cow::Owned(prefix.join(path)) }
    }
}

fn rules_of(repository: git::Workspace) -> RepositoryRules {
    let texts = repository.ignore_texts.into_iter().map(Encoded).collect();
    RepositoryRules { texts, ignores_case: repository.ignores_case }
}

/// Like git, we go on without the rules of a file that is forbidden, or is too large.
pub fn read_rules(top: &Path, folder: &RepoPath) -> Result<Option<StoredText>> {
    let file = folder.under(top).join(ignore::FILE_NAME);
    let found = unless_unreadable(fs::symlink_metadata(&file).cannot("inspect", &file))?;
    if found.is_none_or(|found| found.len() > MOST_RULE_BYTES) {
        return Ok(None);
    }
    Ok(unless_unreadable(ignore::read_rule_file(top, folder, ignore::FILE_NAME))?.flatten().map(Encoded))
}

/// One repository's index. It is read only once something is ignored, and while other threads walk on.
pub struct Tracked {
    on_disk: PathBuf,
    /// One folder, as the workspace spells it and as the index does.
    folder: RepoPathBuf,
    in_index: RepoPathBuf,
    /// Such a disk may spell a tracked file otherwise than the index does.
    ignores_case: bool,
    /// The keys of the tracked paths, sorted.
    paths: OnceLock<Result<Vec<RepoPathBuf>>>,
}

impl Tracked {
    /// `sample` is a name in the folder.
    fn new(on_disk: &Path, folder: &RepoPath, in_index: &RepoPath, sample: &str) -> Self {
        let ignores_case = spelling::ignores_case(&on_disk.join(sample));
        Self {
            on_disk: on_disk.to_owned(),
            folder: folder.to_owned(),
            in_index: in_index.to_owned(),
            ignores_case,
            paths: OnceLock::new(),
        }
    }

    fn key(&self, path: RepoPathBuf) -> RepoPathBuf {
        if self.ignores_case { RepoPath::from_checked(&spelling::fold(&path)).to_owned() } else { path }
    }

    fn read(&self, call: &Call) -> Result<Vec<RepoPathBuf>> {
        let mut keys: Vec<_> =
            git::tracked_files(&self.on_disk, call)?.into_iter().map(|path| self.key(path)).collect();
        keys.sort_unstable();
        Ok(keys)
    }

    /// Whether a file is tracked, or anything in a folder.
    fn holds(&self, call: &Call, path: &RepoPath, is_folder: bool) -> Result<bool> {
        let paths = self.paths.get_or_init(|| self.read(call)).as_ref().map_err(Error::clone)?;
        let path = self.key(self.in_index.join(path.relative_to(&self.folder).unwrap_or(path)));
        let onwards = &paths[paths.partition_point(|tracked| *tracked < path)..];
        let mut onwards = onwards.iter().map(|tracked| &**tracked);
        Ok(if is_folder { has_any_within(onwards, &path) } else { onwards.next() == Some(&*path) })
    }
}
