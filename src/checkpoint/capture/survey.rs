//! Walking the workspace: which files count. Paths are relative to the workspace.

use std::{
    fs::Metadata,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::{
    commit::Manifest,
    database,
    encoding::Encoded,
    intake::{Contents, Finding, Intake, Outcome},
    inventory::Inventory,
    modes::Modes,
    scope::{self, Scope, Tracked},
    stamps::{self, FolderStamps},
    store::{HASH_KIND, Store},
    tree::{self, Node, TreeSize},
};
use crate::{
    call::Phase,
    checkpoint::unreadable::{is_failure_of_the_system, unless_unreadable},
    error::{IoContext, Result},
    fs::{
        RepoPath, RepoPathBuf, platform, special,
        walk::{Entry, Listing, Lstat, Visitor, Walk},
    },
    git::{
        Id, VerbatimIndex,
        ignore::{self, Rules},
    },
};

/// The workspace as it is now.
pub struct Survey {
    pub tree: Id,
    pub manifest: Manifest,
    folders: Vec<ListedFolder>,
    /// The outermost ignored paths.
    pub ignored: Vec<RepoPathBuf>,
    /// Staging files of a restore that was killed.
    pub leftovers: Vec<RepoPathBuf>,
    /// What the next survey may know, once the store has been flushed.
    pub stamp_sections: Vec<Vec<u8>>,
}

/// What one folder holds. The names share a buffer: freeing a path for each file would slow every capture.
struct ListedFolder {
    folder: RepoPathBuf,
    /// Each name ends in a slash.
    names: Vec<u8>,
    /// Each node comes with its mode.
    nodes: Vec<(Node, u32)>,
}

impl ListedFolder {
    fn names(&self) -> impl Iterator<Item = &RepoPath> + Clone {
        self.names.split(|byte| *byte == b'/').map(RepoPath::from_checked)
    }
}

impl Survey {
    pub fn take(scope: &Scope, store: &Store, contents: Contents) -> Result<Self> {
        let ignore = scope.rule_files.clone();
        let manifest = Manifest { max_file_bytes: scope.max_file_bytes, ignore, ..Manifest::default() };
        let found = Mutex::new(Self {
            tree: HASH_KIND.null(),
            manifest,
            folders: Vec::new(),
            ignored: Vec::new(),
            leftovers: Vec::new(),
            stamp_sections: Vec::new(),
        });
        let intake = Intake::new(scope, store, contents)?;
        let phase = scope.call.phase("scan", None);
        let surveyor = Surveyor { scope, intake, phase, found };
        let rules = scope.rule_files.matcher().rules_in(&scope.rule_files.prefix.0);
        let context = FolderContext { rules, nested: None, depth: 0, trusts_index: scope.index.is_some() };
        let top = Walk::new(scope.call, scope.workspace, &surveyor).enter(RepoPath::TOP, context)?;

        let mut survey = surveyor.found.into_inner().unwrap_or_else(PoisonError::into_inner);
        if let Outcome::Folder(tree, _) = top {
            survey.tree = tree;
        }
        let nodes = survey.folders.iter().flat_map(|listed| {
            listed.names().zip(&listed.nodes).map(|(name, (node, mode))| ((&*listed.folder, name), node, *mode))
        });
        survey.manifest.modes = platform::HAS_POSIX_MODES.then(|| Modes::of(nodes));
        survey.manifest.databases.get_or_insert_default();
        surveyor.phase.finish();
        Ok(survey)
    }

    fn leave_out(&mut self, path: RepoPathBuf, why: &Outcome) {
        match why {
            Outcome::Ignored => self.ignored.push(path),
            Outcome::Skipped => drop(self.manifest.skipped.insert(Encoded(path))),
            Outcome::Leftover => self.leftovers.push(path),
            _ => {}
        }
    }

    /// This moves the manifest out of the survey.
    pub fn take_inventory(&mut self) -> Inventory {
        let nodes = self.folders.iter().flat_map(|listed| {
            listed.names().zip(&listed.nodes).map(|(name, (node, _))| (listed.folder.join(name), *node))
        });
        Inventory::new(nodes, std::mem::take(&mut self.manifest))
    }
}

/// Whether a folder's listing tells what becomes of a path.
enum Verdict {
    Settled(Outcome),
    Needs(Task),
}

/// What a folder's listing cannot settle.
enum Task {
    File(Box<Metadata>),
    /// The first ignored path reads the index, which must not hold up the rest of the walk.
    Ignored(Box<Metadata>),
    Folder(FolderContext),
    Database,
}

/// What holds in the folder that is being walked.
struct FolderContext {
    /// `None` in an ignored folder.
    rules: Option<Rules>,
    /// The index of the innermost repository inside the workspace.
    nested: Option<Arc<Tracked>>,
    depth: usize,
    /// No attribute here or above may convert a file.
    trusts_index: bool,
}

struct Surveyor<'a> {
    scope: &'a Scope<'a>,
    intake: Intake<'a>,
    phase: Phase,
    found: Mutex<Survey>,
}

impl Visitor for Surveyor<'_> {
    type State = FolderContext;
    type Output = Outcome;
    const LSTAT: Lstat = Lstat::Everything;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, context: FolderContext) -> Result<Outcome> {
        let entries = match listing {
            Err(cause) if !folder.is_top() => return self.intake.unreadable(folder, cause),
            listing => listing.cannot("list", self.scope.workspace)?,
        };
        let Some(context) = self.context_inside(folder, &entries, context)? else { return Ok(Outcome::Skipped) };
        let known = self.intake.known(folder);
        let is_ignored = |name: &RepoPath| self.rules_below(&folder.join(name), false, &context).is_none();
        let databases = database::among(|| walk.on_disk(folder), &entries, is_ignored)?;
        let databases: Vec<_> = databases.into_iter().map(|name| folder.join(name)).collect();
        let members: Vec<_> = databases.iter().flat_map(|path| database::members(path)).collect();

        let mut findings = Vec::with_capacity(entries.len());
        let mut tasks: Vec<_> = databases.into_iter().map(|path| (path, Task::Database, 0)).collect();
        for entry in entries {
            let path = folder.join(entry.name());
            if !entry.is_folder && members.contains(&path) {
                continue;
            }
            let (verdict, mode) = match entry.metadata {
                Ok(metadata) => (self.judge(&path, &metadata, &context, known)?, special::mode(&metadata)),
                Err(cause) => (Verdict::Settled(self.intake.unreadable(&path, cause)?), 0),
            };
            match verdict {
                Verdict::Settled(outcome) => findings.push((path, outcome, mode)),
                Verdict::Needs(task) => tasks.push((path, task, mode)),
            }
        }
        self.phase.advance(findings.len() as u64)?;
        let done = walk.map(tasks, |task| self.perform(walk, task, &context, known))?;
        findings.extend(done.into_iter().flatten());
        self.finish_folder(folder, findings, known)
    }
}

impl Surveyor<'_> {
    fn found(&self) -> MutexGuard<'_, Survey> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes up the folder's own repository and rules. `None` if the folder is to be left alone.
    fn context_inside(
        &self,
        folder: &RepoPath,
        entries: &[Entry],
        mut context: FolderContext,
    ) -> Result<Option<FolderContext>> {
        let holds = |wanted: &str| entries.iter().any(|entry| entry.name().as_bytes() == wanted.as_bytes());
        let for_rules = self.scope.path_for_rules(folder);
        if !folder.is_top() && holds(".git") {
            let Some((rules, tracked)) = self.scope.nested(folder)? else { return Ok(None) };
            context = FolderContext { rules: Some(rules.at(&for_rules)), nested: Some(tracked.into()), ..context };
            self.found().manifest.ignore.nested.insert(Encoded(for_rules.clone().into_owned()), rules);
        }
        if context.trusts_index && entries.iter().any(|entry| VerbatimIndex::is_rule_file(entry.name())) {
            let may_convert = unless_unreadable(VerbatimIndex::may_convert_in(self.scope.workspace, folder))?;
            context.trusts_index = may_convert == Some(false);
        }
        if let Some(rules) = context.rules.as_mut().filter(|_| holds(ignore::FILE_NAME))
            && let Some(text) = scope::read_rules(self.scope.workspace, folder)?
        {
            *rules = rules.with(&for_rules, &text.0);
            self.found().manifest.ignore.folders.insert(Encoded(for_rules.into_owned()), text);
        }
        Ok(Some(context))
    }

    fn judge(
        &self,
        path: &RepoPath,
        metadata: &Metadata,
        context: &FolderContext,
        known: FolderStamps,
    ) -> Result<Verdict> {
        let name = path.name();
        let is_folder = metadata.is_dir();
        if tree::is_reserved(name) {
            let is_leftover = name.as_bytes() == tree::STAGING_NAME.as_bytes() && !is_folder;
            return Ok(Verdict::Settled(if is_leftover { Outcome::Leftover } else { Outcome::Omitted }));
        }
        match self.rules_below(path, is_folder, context) {
            None => Ok(Verdict::Needs(Task::Ignored(Box::new(metadata.clone())))),
            rules => self.judge_under(rules, (path, metadata), context, known),
        }
    }

    fn judge_under(
        &self,
        rules: Option<&Rules>,
        (path, metadata): (&RepoPath, &Metadata),
        context: &FolderContext,
        known: FolderStamps,
    ) -> Result<Verdict> {
        let is_folder = metadata.is_dir();
        Ok(match self.why_left_out(path, is_folder, rules, context)? {
            Some(outcome) => Verdict::Settled(outcome),
            None if !is_folder => {
                let borrow = || context.trusts_index.then(|| self.intake.borrow(path, metadata)).flatten();
                match self.intake.recall(path, metadata, known)?.or_else(borrow) {
                    Some(outcome) => Verdict::Settled(outcome),
                    None => Verdict::Needs(Task::File(Box::new(metadata.clone()))),
                }
            }
            None if context.depth == tree::MOST_DEPTH => Verdict::Settled(Outcome::Skipped),
            None => {
                let inside = FolderContext {
                    rules: rules.cloned(),
                    nested: context.nested.clone(),
                    depth: context.depth + 1,
                    ..*context
                };
                Verdict::Needs(Task::Folder(inside))
            }
        })
    }

    fn perform(
        &self,
        walk: &Walk<Self>,
        (path, task, mode): (RepoPathBuf, Task, u32),
        context: &FolderContext,
        known: FolderStamps,
    ) -> Result<Vec<Finding>> {
        let outcome = match task {
            Task::File(metadata) => self.intake.read(&path, &metadata)?,
            Task::Folder(inside) => walk.enter(&path, inside)?,
            Task::Database => return self.database(&path, context, known),
            Task::Ignored(metadata) => match self.judge_under(None, (&path, &metadata), context, known)? {
                Verdict::Settled(outcome) => outcome,
                Verdict::Needs(task) => return self.perform(walk, (path, task, mode), context, known),
            },
        };
        self.phase.advance(1).map(|()| vec![(path, outcome, mode)])
    }

    /// `None` if the path is ignored.
    fn rules_below<'p>(&self, path: &RepoPath, is_folder: bool, context: &'p FolderContext) -> Option<&'p Rules> {
        context.rules.as_ref().filter(|rules| !rules.excludes(&self.scope.path_for_rules(path), is_folder))
    }

    /// What becomes of a path that does not count. `None` if it counts.
    fn why_left_out(
        &self,
        path: &RepoPath,
        is_folder: bool,
        rules: Option<&Rules>,
        context: &FolderContext,
    ) -> Result<Option<Outcome>> {
        let tracked = context.nested.as_deref().unwrap_or(&self.scope.outer);
        match if rules.is_none() { self.scope.wants(tracked, path, is_folder) } else { Ok(true) } {
            Ok(true) => Ok((!tree::is_safe(path.name())).then_some(Outcome::Skipped)),
            Ok(false) => Ok(Some(Outcome::Ignored)),
            // The damaged index of one nested repository must not cost the user every checkpoint.
            Err(cause) if context.nested.is_some() && !is_failure_of_the_system(&cause) => {
                self.scope.call.check().map(|()| Some(Outcome::Skipped))
            }
            Err(cause) => Err(cause),
        }
    }

    /// Side files count if their database does, whatever the rules say of them.
    fn database(&self, path: &RepoPath, context: &FolderContext, known: FolderStamps) -> Result<Vec<Finding>> {
        self.found().manifest.databases.get_or_insert_default().insert(Encoded(path.to_owned()));
        if self.counts(path, context)? {
            return self.intake.database(path, known);
        }
        let left_out = |(member, _): (RepoPathBuf, _)| {
            let outcome = if self.counts(&member, context)? { Outcome::Skipped } else { Outcome::Ignored };
            Ok((member, outcome, 0))
        };
        database::on_disk(self.scope.workspace, path)?.into_iter().map(left_out).collect()
    }

    fn counts(&self, file: &RepoPath, context: &FolderContext) -> Result<bool> {
        Ok(self.why_left_out(file, false, self.rules_below(file, false, context), context)?.is_none())
    }

    /// Makes the folder's tree, and notes what it holds.
    fn finish_folder(&self, folder: &RepoPath, findings: Vec<Finding>, known: FolderStamps) -> Result<Outcome> {
        let mut nodes = Vec::with_capacity(findings.len());
        let mut vouched = Vec::with_capacity(findings.len());
        let mut names = Vec::new();
        let mut size = TreeSize::default();
        for (path, outcome, mode) in findings {
            let (node, inside) = match outcome {
                Outcome::File(content, key) => {
                    vouched.extend(key.map(|key| (key, content.id)));
                    (Node::File(content), None)
                }
                Outcome::Folder(id, inside) => (Node::Folder(id), Some(inside)),
                other => {
                    self.found().leave_out(path, &other);
                    continue;
                }
            };
            size.add(path.name(), inside)?;
            names.extend_from_slice(path.name());
            names.push(b'/');
            nodes.push((node, mode));
        }
        let listed = ListedFolder { folder: folder.to_owned(), names, nodes };
        let tree = tree::encode(listed.names().zip(listed.nodes.iter().map(|(node, _)| *node)));
        let id = self.intake.tree(&tree, known)?;
        let section = stamps::section(folder, id, vouched);
        let mut found = self.found();
        found.stamp_sections.push(section);
        found.folders.push(listed);
        Ok(Outcome::Folder(id, size))
    }
}
