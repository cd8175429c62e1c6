//! Finds, by `readdir` and `stat` alone, the paths at which the disk may differ from the index.

use std::{collections::BTreeSet, fs::Metadata, ops::Range, path::Path};

use super::spelling::{Folding, twin_of};
use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPath, RepoPathBuf,
        confined::{self, Kind},
        walk::{Entry, Listing, Lstat, Visitor, Walk},
        watch::{Changes, Watch},
    },
    git::{
        ignore::{self, Rules},
        index::{Child, Index, scope::Scope},
        model::Mode,
        names::DOT_GIT,
        native::{Attempt, FILES_FOR_THREADS, Native, decline},
    },
    parallel,
};

/// A tracked file that is gone or whose `stat` proves nothing, an untracked file that is not ignored, or a submodule
/// that is checked out.
pub struct Suspect {
    pub path: RepoPathBuf,
    pub tracked: Option<usize>,
    pub found: Option<Metadata>,
}

enum OnDisk {
    Nothing,
    Folder,
    Other(Metadata),
}

/// What is known of a folder before it is listed.
struct Folder {
    tracked: Range<usize>,
    rules: FolderRules,
}

/// The ignore rules for a folder's entries. Most folders hold nothing untracked, so whether the folder itself is
/// ignored is only worked out when that matters.
#[derive(Clone)]
struct FolderRules {
    /// `None` in a folder that is known to be ignored.
    rules: Option<Rules>,
    /// The length of the path of the deepest folder on the way that is known not to be ignored.
    checked: usize,
}

impl FolderRules {
    /// The rules in force in `folder`. `None` if it is ignored.
    fn in_force(&mut self, folder: &RepoPath) -> Option<&Rules> {
        let mut unchecked = folder.parents_and_self().filter(|step| step.len() > self.checked);
        self.rules.take_if(|rules| unchecked.any(|step| rules.excludes(step, true)));
        self.checked = folder.len();
        self.rules.as_ref()
    }
}

#[derive(Default)]
pub(super) struct Findings {
    pub suspects: Vec<Suspect>,
    /// What lies outside the scope, and the folders of submodules. Nothing in them was looked at.
    pub passed_over: Vec<RepoPathBuf>,
    /// Still to be listed.
    folders: Vec<(RepoPathBuf, Folder)>,
    /// What only git can judge.
    declined: Option<String>,
}

struct Scan<'a> {
    top: &'a Path,
    index: &'a Index,
    scope: &'a Scope,
    folding: Option<Folding>,
    /// If these are known, only the folders that they touch are entered.
    changes: Option<&'a Changes>,
}

impl Native {
    pub(super) fn scan_folders(
        &self,
        index: &Index,
        scope: &Scope,
        outer: &Rules,
        watch: Option<&Watch>,
        changes: Option<&Changes>,
    ) -> Attempt<Findings> {
        self.allow_spellings(index, scope.paths().iter().map(|path| &**path))?;
        let scan = Scan { top: &self.layout.top, index, scope, folding: Folding::of(&self.config), changes };
        let mut findings = Findings::default();
        for path in scope.paths() {
            if path.is_top() {
                let rules = FolderRules { rules: Some(outer.clone()), checked: 0 };
                findings.folders.push((path.clone(), Folder { tracked: index.all(), rules }));
                continue;
            }
            let on_disk = match confined::inspect(scan.top, path)? {
                None => OnDisk::Nothing,
                Some(metadata) if metadata.is_dir() => OnDisk::Folder,
                Some(metadata) => OnDisk::Other(metadata),
            };
            let tracked = index.find(path).map(Child::File).or(Some(Child::Folder(index.below(path))));
            let needs_rules =
                matches!((&on_disk, &tracked), (OnDisk::Folder, _) | (OnDisk::Other(_), Some(Child::Folder(_))));
            let rules = if needs_rules { outer.down_to(scan.top, path.parent())? } else { None };
            let mut rules = FolderRules { rules, checked: path.parent().len() };
            scan.compare(path.clone(), tracked, on_disk, &mut rules, &mut findings);
        }
        // The walk would start its threads only after a part of the tree, while the index tells its size at once.
        let is_large = changes.is_none()
            && findings.folders.iter().map(|(_, folder)| folder.tracked.len()).sum::<usize>() >= FILES_FOR_THREADS;
        let mut walk = Walk::new(&self.call, scan.top, &scan);
        if !findings.folders.is_empty() {
            walk = walk.remembering();
        }
        if let Some(watch) = watch {
            walk = walk.watched_by(watch);
        }
        match if is_large { parallel::run(|| findings.completed(&walk)) } else { findings.completed(&walk) }? {
            Findings { declined: Some(reason), .. } => decline!("{reason}"),
            findings => Ok(findings),
        }
    }
}

impl Findings {
    fn declining(reason: String) -> Self {
        Self { declined: Some(reason), ..Self::default() }
    }

    fn completed(mut self, walk: &Walk<Scan<'_>>) -> Result<Self> {
        for below in walk.descend(std::mem::take(&mut self.folders))? {
            self.suspects.extend(below.suspects);
            self.passed_over.extend(below.passed_over);
            self.declined = self.declined.or(below.declined);
        }
        Ok(self)
    }
}

impl Visitor for Scan<'_> {
    type State = Folder;
    type Output = Findings;
    const LSTAT: Lstat = Lstat::AllButFolders;

    fn visit(&self, walk: &Walk<Self>, path: &RepoPath, listing: Listing, folder: Folder) -> Result<Findings> {
        let mut listing = match listing {
            Ok(listing) => listing,
            failed => failed.unless_missing("list", &walk.on_disk(path))?.unwrap_or_default(),
        };
        listing.sort_unstable_by(|a, b| a.name().cmp(b.name()));
        let find = |listing: &[Entry], name: &RepoPath| listing.binary_search_by(|entry| entry.name().cmp(name)).ok();

        if let Some(at) = find(&listing, DOT_GIT) {
            if folder.tracked.is_empty() && !path.is_top() {
                return Ok(Findings::declining(format!("the nested repository {path}")));
            }
            listing.remove(at);
        }
        if let Some(folding) = self.folding {
            let indexed = self.index.children(path, folder.tracked.clone()).map(|(name, _)| name);
            let names = listing.iter().map(Entry::name).chain(indexed).chain([DOT_GIT, ignore::FILE]);
            if let Some(name) = folding.find_twin(names) {
                return Ok(Findings::declining(twin_of(&path.join(name))));
            }
        }
        let mut rules = folder.rules;
        if find(&listing, ignore::FILE).is_some() {
            rules.rules = rules.in_force(path).map(|inherited| inherited.entering(self.top, path)).transpose()?;
        }

        let mut findings = Findings::default();
        let mut tracked: Vec<_> = listing.iter().map(|_| None).collect();
        for (name, child) in self.index.children(path, folder.tracked) {
            match find(&listing, name) {
                Some(at) => tracked[at] = Some(child),
                None => self.compare(path.join(name), Some(child), OnDisk::Nothing, &mut rules, &mut findings),
            }
        }
        for (entry, tracked) in listing.into_iter().zip(tracked).filter(|(entry, _)| !entry.is_unchanged) {
            if matches!((&tracked, &entry.metadata), (Some(Child::File(at)), Ok(found)) if self.index.is_fresh(*at, found))
            {
                continue;
            }
            let child = path.join(entry.name());
            let on_disk = match entry.is_folder {
                true => OnDisk::Folder,
                false => {
                    let found = entry.metadata.unless_missing("list", &walk.on_disk(path))?;
                    found.map_or(OnDisk::Nothing, OnDisk::Other)
                }
            };
            self.compare(child, tracked, on_disk, &mut rules, &mut findings);
        }
        findings.completed(walk)
    }

    fn changed_in(&self, folder: &RepoPath) -> Option<&BTreeSet<RepoPathBuf>> {
        self.changes?.names_in(folder)
    }
}

impl Scan<'_> {
    fn compare(
        &self,
        path: RepoPathBuf,
        tracked: Option<Child>,
        on_disk: OnDisk,
        rules: &mut FolderRules,
        findings: &mut Findings,
    ) {
        if self.scope.leaves_out(&path) {
            return findings.passed_over.push(path);
        }
        let mut is_wanted = |is_folder| rules.in_force(path.parent()).is_some_and(|it| !it.excludes(&path, is_folder));
        // It may be a junction, which git takes for a folder.
        let is_doubtful = cfg!(windows) && matches!(&on_disk, OnDisk::Other(found) if found.is_symlink());
        if is_doubtful && (tracked.is_some() || is_wanted(false)) {
            findings.declined = Some(format!("the link {path}"));
            return;
        }
        let mut gone = |range: Range<usize>| {
            for at in range {
                let path = self.index.path(at).to_owned();
                match self.scope.leaves_out(&path) {
                    true => findings.passed_over.push(path),
                    false => findings.suspects.push(Suspect { path, tracked: Some(at), found: None }),
                }
            }
        };
        let tracked_below = match (tracked, on_disk) {
            (Some(Child::File(at)), OnDisk::Other(metadata)) => {
                if !self.index.is_fresh(at, &metadata) {
                    findings.suspects.push(Suspect { path, tracked: Some(at), found: Some(metadata) });
                }
                return;
            }
            (Some(Child::File(at)), OnDisk::Folder) if self.index.entry(at).mode == Mode::Submodule => {
                if path.join(DOT_GIT).under(self.top).exists() {
                    let found = path.under(self.top).symlink_metadata().ok();
                    findings.suspects.push(Suspect { path, tracked: Some(at), found });
                } else {
                    findings.passed_over.push(path);
                }
                return;
            }
            (Some(Child::Folder(range)), OnDisk::Folder) => range,
            (tracked, on_disk) => {
                match tracked {
                    Some(Child::File(at)) => gone(at..at + 1),
                    Some(Child::Folder(range)) => gone(range),
                    None => {}
                }
                match on_disk {
                    OnDisk::Folder => 0..0,
                    OnDisk::Other(metadata) if Kind::of(&metadata).is_some() && is_wanted(false) => {
                        return findings.suspects.push(Suspect { path, tracked: None, found: Some(metadata) });
                    }
                    _ => return,
                }
            }
        };
        if self.changes.is_none_or(|changes| changes.touches(&path)) && (!tracked_below.is_empty() || is_wanted(true)) {
            findings.folders.push((path, Folder { tracked: tracked_below, rules: rules.clone() }));
        }
    }
}
