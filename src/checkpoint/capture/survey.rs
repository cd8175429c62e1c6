//! Walking the workspace: which files count. Paths are relative to the workspace.

use std::{
    fs::Metadata,
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::{
    commit::{Capture, Manifest},
    database,
    encoding::Encoded,
    intake::{Finding, Intake, Outcome},
    modes::CommonModes,
    scope::{self, Scope, Tracked},
    stamps::{self, FolderStamps},
    surveyed::{Members, SurveyedFolder},
    tree::{self, Node, TreeSize},
};
use crate::{
    call::Phase,
    checkpoint::unreadable::{is_failure_of_the_system, unless_unreadable},
    error::{IoContext, Result, fail},
    fs::{
        RepoPath, RepoPathBuf, platform, special,
        walk::{Entry, Listing, Lstat, Visitor, Walk},
        watch::{Changes, Watch},
    },
    git::{
        VerbatimIndex,
        ignore::{self, Rules},
    },
};

/// The workspace as it is now.
pub struct Survey {
    pub top: Arc<SurveyedFolder>,
    pub notes: Notes,
}

/// What no tree holds.
#[derive(Default)]
pub struct Notes {
    pub manifest: Manifest,
    /// The outermost ignored paths.
    pub ignored: Vec<RepoPathBuf>,
    /// Staging files of a restore that was killed.
    pub leftovers: Vec<RepoPathBuf>,
}

#[derive(Clone, Copy)]
pub struct Watching<'a> {
    pub watch: &'a Watch,
    pub unchanged: Option<&'a Unchanged>,
}

/// An earlier survey, whose plain folders still hold unless they are among the changes.
pub struct Unchanged {
    pub top: Arc<SurveyedFolder>,
    pub but: Changes,
}

impl Survey {
    pub fn take(scope: &Scope, intake: &Intake, watching: Option<Watching>) -> Result<Self> {
        let ignore = scope.rule_files.clone();
        let manifest = Manifest { max_file_bytes: scope.max_file_bytes, ignore, ..Manifest::default() };
        let unchanged = watching.and_then(|watching| watching.unchanged);
        let surveyor = Surveyor {
            scope,
            intake,
            changes: unchanged.map(|unchanged| &unchanged.but),
            phase: scope.call.phase("scan", None),
            notes: Mutex::new(Notes { manifest, ..Notes::default() }),
        };
        let context = FolderContext {
            rules: scope.rule_files.matcher().rules_in(&scope.rule_files.prefix.0),
            nested: None,
            depth: 0,
            converted: scope.index.as_ref().map(VerbatimIndex::converted_from_outside),
            earlier: unchanged.map(|unchanged| unchanged.top.clone()),
        };
        let mut walk = Walk::new(scope.call, scope.workspace, &surveyor).remembering();
        if let Some(Watching { watch, .. }) = watching {
            walk = walk.watched_by(watch);
        }
        let Outcome::Folder(top) = walk.enter(RepoPath::TOP, context)? else {
            fail!(Internal, "The survey has left out the workspace itself");
        };

        let mut notes = mem::take(&mut *surveyor.notes());
        notes.manifest.modes = platform::HAS_POSIX_MODES.then(|| top.modes());
        notes.manifest.databases.get_or_insert_default();
        surveyor.phase.finish();
        Ok(Self { top, notes })
    }

    /// This moves the manifest out of the survey.
    pub fn take_capture(&mut self) -> Capture {
        Capture { tree: self.top.tree, manifest: mem::take(&mut self.notes.manifest) }
    }
}

impl Notes {
    fn leave_out(&mut self, path: RepoPathBuf, why: &Outcome) {
        match why {
            Outcome::Ignored => self.ignored.push(path),
            Outcome::Skipped => drop(self.manifest.skipped.insert(Encoded(path))),
            Outcome::Leftover => self.leftovers.push(path),
            _ => {}
        }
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
    Folder(Box<(Metadata, FolderContext)>),
    Database,
}

/// What holds in the folder that is being walked.
struct FolderContext {
    /// `None` in an ignored folder.
    rules: Option<Rules>,
    /// The index of the innermost repository inside the workspace.
    nested: Option<Arc<Tracked>>,
    depth: usize,
    /// The files that attributes may convert. `None` if git's index is not asked about any file.
    converted: Option<Rules>,
    /// The same folder in the survey that this one builds on.
    earlier: Option<Arc<SurveyedFolder>>,
}

struct Surveyor<'a> {
    scope: &'a Scope<'a>,
    intake: &'a Intake<'a>,
    changes: Option<&'a Changes>,
    phase: Phase,
    notes: Mutex<Notes>,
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
        let has_rules = entries.iter().any(|entry| entry.name() == ignore::FILE);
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
        let is_usual = |(_, task, _): &(_, Task, _)| matches!(task, Task::File(_) | Task::Folder(_));
        let is_plain = !has_rules && context.nested.is_none() && tasks.iter().all(is_usual);
        let done = walk.map(tasks, |task| self.perform(walk, task, &context, known))?;
        findings.extend(done.into_iter().flatten());
        self.finish_folder(folder, findings, known, is_plain)
    }
}

impl Surveyor<'_> {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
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
            context = FolderContext {
                rules: Some(rules.at(&for_rules)),
                nested: Some(tracked.into()),
                earlier: None,
                ..context
            };
            self.notes().manifest.ignore.nested.insert(Encoded(for_rules.clone().into_owned()), rules);
        }
        if let Some((index, converted)) = self.scope.index.as_ref().zip(context.converted.as_ref())
            && entries.iter().any(|entry| VerbatimIndex::is_rule_file(entry.name()))
        {
            context.converted = unless_unreadable(index.converted_in(converted, &for_rules))?;
        }
        if let Some(rules) = context.rules.as_mut().filter(|_| holds(ignore::FILE_NAME))
            && let Some(text) = scope::read_rules(self.scope.workspace, folder)?
        {
            *rules = rules.with(&for_rules, &text.0);
            self.notes().manifest.ignore.folders.insert(Encoded(for_rules.into_owned()), text);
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
                let is_verbatim = |converted: &&Rules| !converted.excludes(&self.scope.path_for_rules(path), false);
                let borrow =
                    || context.converted.as_ref().filter(is_verbatim).and_then(|_| self.intake.borrow(path, metadata));
                match self.intake.recall(path, metadata, known)?.or_else(borrow) {
                    Some(outcome) => Verdict::Settled(outcome),
                    None => Verdict::Needs(Task::File(Box::new(metadata.clone()))),
                }
            }
            None if context.depth == tree::MOST_DEPTH => Verdict::Settled(Outcome::Skipped),
            None => {
                let earlier = context.earlier.as_ref().and_then(|above| above.folder(path)).cloned();
                let is_untouched = || self.changes.is_some_and(|changes| !changes.touches(path));
                if let Some(same) = earlier.as_ref().filter(|earlier| earlier.is_plain && is_untouched()) {
                    return Ok(Verdict::Settled(Outcome::Folder(same.clone())));
                }
                let inside = FolderContext {
                    rules: rules.cloned(),
                    nested: context.nested.clone(),
                    depth: context.depth + 1,
                    converted: context.converted.clone(),
                    earlier,
                };
                Verdict::Needs(Task::Folder(Box::new((metadata.clone(), inside))))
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
            Task::Folder(folder) => {
                let (metadata, inside) = *folder;
                walk.enter_seen(&path, &metadata, inside)?
            }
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
        self.notes().manifest.databases.get_or_insert_default().insert(Encoded(path.to_owned()));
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

    /// Makes the folder's tree, and notes what it lacks. `is_plain` says whether its listing was.
    fn finish_folder(
        &self,
        folder: &RepoPath,
        findings: Vec<Finding>,
        known: FolderStamps,
        mut is_plain: bool,
    ) -> Result<Outcome> {
        let mut members = Members::with_capacity(findings.len());
        let mut vouched = Vec::new();
        let mut folders = Vec::new();
        let mut size = TreeSize::default();
        let mut common_modes = CommonModes::default();
        for (path, outcome, mode) in findings {
            let name = path.name();
            let node = match outcome {
                Outcome::File(content, key) => {
                    is_plain &= key.is_some();
                    vouched.extend(key.map(|key| (key, content.id)));
                    size.add(name, None)?;
                    Node::File(content)
                }
                Outcome::Folder(inside) => {
                    is_plain &= inside.is_plain;
                    size.add(name, Some(inside.size))?;
                    common_modes.add_all(&inside.common_modes);
                    let node = Node::Folder(inside.tree);
                    folders.push(inside);
                    node
                }
                other => {
                    is_plain = false;
                    self.notes().leave_out(path, &other);
                    continue;
                }
            };
            common_modes.add(&node, mode);
            members.push(name, node, mode);
        }
        folders.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        let tree = self.intake.tree(&tree::encode(members.iter().map(|(name, node, _)| (name, *node))), known)?;
        let stamp_section = stamps::section(folder, tree, vouched);
        let path = folder.to_owned();
        Ok(Outcome::Folder(Arc::new(SurveyedFolder {
            path,
            tree,
            size,
            common_modes,
            members,
            folders,
            stamp_section,
            is_plain,
        })))
    }
}
