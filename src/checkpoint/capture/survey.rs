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
    stamps::{self, Known},
    store::{HASH_KIND, Store},
    tree::{self, Extent, Node},
};
use crate::{
    call::Phase,
    error::{IoContext, Result},
    fs::{
        RepoPath, RepoPathBuf, platform, special,
        walk::{Entry, Listing, Lstat, Visitor, Walk},
    },
    git::{
        Id,
        ignore::{self, Rules},
    },
};

/// The workspace as it is now.
pub struct Survey {
    pub tree: Id,
    pub manifest: Manifest,
    folders: Vec<Listed>,
    /// The outermost ignored paths.
    pub ignored: Vec<RepoPathBuf>,
    /// Staging files of a restore that was killed.
    pub leftovers: Vec<RepoPathBuf>,
    stamp_sections: Vec<Vec<u8>>,
}

/// What one folder holds. The names share a buffer: freeing a path for each file would slow every capture.
struct Listed {
    folder: RepoPathBuf,
    /// Each ends in a slash.
    names: Vec<u8>,
    /// Each with its mode.
    nodes: Vec<(Node, u32)>,
}

impl Listed {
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
        let (intake, phase) = (Intake::new(scope, store, contents), scope.call.phase("scan", None));
        let surveyor = Surveyor { scope, intake, phase, found };
        let rules = scope.rule_files.judge().rules_in(&scope.rule_files.prefix.0);
        let place = Place { rules, nested: None, depth: 0 };
        let top = Walk::new(scope.call, scope.workspace, &surveyor).enter(RepoPath::TOP, place)?;

        let mut survey = surveyor.found.into_inner().unwrap_or_else(PoisonError::into_inner);
        if let Outcome::Folder(tree, _) = top {
            survey.tree = tree;
        }
        surveyor.intake.finish(&survey.stamp_sections);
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

    /// Takes the manifest out.
    pub fn take_inventory(&mut self) -> Inventory {
        let nodes = self.folders.iter().flat_map(|listed| {
            listed.names().zip(&listed.nodes).map(|(name, (node, _))| (listed.folder.join(name), *node))
        });
        Inventory::new(nodes, std::mem::take(&mut self.manifest))
    }
}

enum Verdict {
    Settled(Outcome),
    Open(Task),
}

/// What a folder's listing cannot settle.
enum Task {
    File(Box<Metadata>),
    /// The first of these reads the index, which must not hold up the rest of the walk.
    Ignored(Box<Metadata>),
    Folder(Place),
    Database,
}

struct Place {
    /// `None` in an ignored folder.
    rules: Option<Rules>,
    /// The index of the innermost repository inside the workspace.
    nested: Option<Arc<Tracked>>,
    depth: usize,
}

struct Surveyor<'a> {
    scope: &'a Scope<'a>,
    intake: Intake<'a>,
    phase: Phase,
    found: Mutex<Survey>,
}

impl Visitor for Surveyor<'_> {
    type State = Place;
    type Output = Outcome;
    const LSTAT: Lstat = Lstat::Everything;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, place: Place) -> Result<Outcome> {
        let entries = match listing {
            Err(cause) if !folder.is_top() => return self.intake.unreadable(folder, cause),
            listing => listing.cannot("list", self.scope.workspace)?,
        };
        let Some(place) = self.arrive(folder, &entries, place)? else { return Ok(Outcome::Skipped) };
        let (known, count) = (self.intake.known(folder), entries.len());
        let is_ignored = |name: &RepoPath| self.rules_below(&folder.join(name), false, &place).is_none();
        let databases = database::among(|| walk.on_disk(folder), &entries, is_ignored);
        let databases: Vec<_> = databases.into_iter().map(|name| folder.join(name)).collect();
        let members: Vec<_> = databases.iter().flat_map(|path| database::members(path)).collect();

        let mut findings = Vec::with_capacity(count);
        let mut tasks: Vec<_> = databases.into_iter().map(|path| (path, Task::Database, 0)).collect();
        for entry in entries {
            let path = folder.join(entry.name());
            if !entry.is_folder && members.contains(&path) {
                continue;
            }
            let (verdict, mode) = match entry.metadata {
                Ok(metadata) => (self.judge(&path, &metadata, &place, known)?, special::mode(&metadata)),
                Err(cause) => (Verdict::Settled(self.intake.unreadable(&path, cause)?), 0),
            };
            match verdict {
                Verdict::Settled(outcome) => findings.push((path, outcome, mode)),
                Verdict::Open(task) => tasks.push((path, task, mode)),
            }
        }
        self.phase.advance(findings.len() as u64)?;
        let done = walk.map(tasks, |task| self.perform(walk, task, &place, known))?;
        findings.extend(done.into_iter().flatten());
        self.conclude(folder, findings, known)
    }
}

impl Surveyor<'_> {
    fn found(&self) -> MutexGuard<'_, Survey> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes up the folder's own repository and rules. `None` if it is to be left alone.
    fn arrive(&self, folder: &RepoPath, entries: &[Entry], mut place: Place) -> Result<Option<Place>> {
        let holds = |wanted: &str| entries.iter().any(|entry| entry.name().as_bytes() == wanted.as_bytes());
        let ruled = self.scope.ruled(folder);
        if !folder.is_top() && holds(".git") {
            let Some((rules, tracked)) = self.scope.nested(folder)? else { return Ok(None) };
            place = Place { rules: Some(rules.at(&ruled)), nested: Some(tracked.into()), ..place };
            self.found().manifest.ignore.nested.insert(Encoded(ruled.clone().into_owned()), rules);
        }
        if let Some(rules) = place.rules.as_mut().filter(|_| holds(ignore::FILE_NAME))
            && let Some(text) = scope::read_rules(self.scope.workspace, folder)
        {
            *rules = rules.with(&ruled, &text.0);
            self.found().manifest.ignore.folders.insert(Encoded(ruled.into_owned()), text);
        }
        Ok(Some(place))
    }

    fn judge(&self, path: &RepoPath, metadata: &Metadata, place: &Place, known: Known) -> Result<Verdict> {
        let (name, is_folder) = (path.name(), metadata.is_dir());
        if tree::is_reserved(name) {
            let is_leftover = name.as_bytes() == tree::STAGING_NAME.as_bytes() && !is_folder;
            return Ok(Verdict::Settled(if is_leftover { Outcome::Leftover } else { Outcome::Omitted }));
        }
        match self.rules_below(path, is_folder, place) {
            None => Ok(Verdict::Open(Task::Ignored(Box::new(metadata.clone())))),
            rules => self.judge_under(rules, (path, metadata), place, known),
        }
    }

    fn judge_under(
        &self,
        rules: Option<&Rules>,
        (path, metadata): (&RepoPath, &Metadata),
        place: &Place,
        known: Known,
    ) -> Result<Verdict> {
        let is_folder = metadata.is_dir();
        Ok(match self.refusal(path, is_folder, rules, place)? {
            Some(outcome) => Verdict::Settled(outcome),
            None if !is_folder => match self.intake.recall(path, metadata, known)? {
                Some(outcome) => Verdict::Settled(outcome),
                None => Verdict::Open(Task::File(Box::new(metadata.clone()))),
            },
            None if place.depth == tree::MOST_DEPTH => Verdict::Settled(Outcome::Skipped),
            None => {
                let inside = Place { rules: rules.cloned(), nested: place.nested.clone(), depth: place.depth + 1 };
                Verdict::Open(Task::Folder(inside))
            }
        })
    }

    fn perform(
        &self,
        walk: &Walk<Self>,
        (path, task, mode): (RepoPathBuf, Task, u32),
        place: &Place,
        known: Known,
    ) -> Result<Vec<Finding>> {
        let outcome = match task {
            Task::File(metadata) => self.intake.read(&path, &metadata)?,
            Task::Folder(inside) => walk.enter(&path, inside)?,
            Task::Database => return self.database(&path, place, known),
            Task::Ignored(metadata) => match self.judge_under(None, (&path, &metadata), place, known)? {
                Verdict::Settled(outcome) => outcome,
                Verdict::Open(task) => return self.perform(walk, (path, task, mode), place, known),
            },
        };
        self.phase.advance(1).map(|()| vec![(path, outcome, mode)])
    }

    /// `None` if the path is ignored.
    fn rules_below<'p>(&self, path: &RepoPath, is_folder: bool, place: &'p Place) -> Option<&'p Rules> {
        place.rules.as_ref().filter(|rules| !rules.excludes(&self.scope.ruled(path), is_folder))
    }

    /// What becomes of a path that does not count.
    fn refusal(
        &self,
        path: &RepoPath,
        is_folder: bool,
        rules: Option<&Rules>,
        place: &Place,
    ) -> Result<Option<Outcome>> {
        let tracked = place.nested.as_deref().unwrap_or(&self.scope.outer);
        match if rules.is_none() { self.scope.wants(tracked, path, is_folder) } else { Ok(true) } {
            Ok(true) => Ok((!tree::is_safe(path.name())).then_some(Outcome::Skipped)),
            Ok(false) => Ok(Some(Outcome::Ignored)),
            // The damaged index of one nested repository must not cost the user every checkpoint.
            Err(_) if place.nested.is_some() => self.scope.call.check().map(|()| Some(Outcome::Skipped)),
            Err(cause) => Err(cause),
        }
    }

    /// Side files count if their database does, whatever the rules say of them.
    fn database(&self, path: &RepoPath, place: &Place, known: Known) -> Result<Vec<Finding>> {
        self.found().manifest.databases.get_or_insert_default().insert(Encoded(path.to_owned()));
        if self.counts(path, place)? {
            return self.intake.database(path, known);
        }
        let left_out = |(member, _): (RepoPathBuf, _)| {
            let outcome = if self.counts(&member, place)? { Outcome::Skipped } else { Outcome::Ignored };
            Ok((member, outcome, 0))
        };
        database::on_disk(self.scope.workspace, path).into_iter().map(left_out).collect()
    }

    fn counts(&self, file: &RepoPath, place: &Place) -> Result<bool> {
        Ok(self.refusal(file, false, self.rules_below(file, false, place), place)?.is_none())
    }

    /// Makes the folder's tree, and notes what it holds.
    fn conclude(&self, folder: &RepoPath, findings: Vec<Finding>, known: Known) -> Result<Outcome> {
        let (mut nodes, mut vouched) = (Vec::with_capacity(findings.len()), Vec::with_capacity(findings.len()));
        let (mut names, mut extent) = (Vec::new(), Extent::default());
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
            extent.add(path.name(), inside)?;
            names.extend_from_slice(path.name());
            names.push(b'/');
            nodes.push((node, mode));
        }
        let listed = Listed { folder: folder.to_owned(), names, nodes };
        let tree = tree::encode(listed.names().zip(listed.nodes.iter().map(|(node, _)| *node)));
        let id = self.intake.tree(&tree, known)?;
        let section = stamps::section(folder, id, vouched);
        let mut found = self.found();
        found.stamp_sections.push(section);
        found.folders.push(listed);
        Ok(Outcome::Folder(id, extent))
    }
}
