//! Finds, by `readdir` and `stat` alone, the paths at which the disk may differ from the index.

use std::{fs::Metadata, ops::Range, path::Path};

use super::spelling::{Folding, twin_of};
use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPath, RepoPathBuf,
        confined::{self, Kind},
        walk::{Entry, Listing, Lstat, Visitor, Walk},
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
    /// Those of its parent. `None` if the folder is ignored.
    rules: Option<Rules>,
}

#[derive(Default)]
struct Findings {
    suspects: Vec<Suspect>,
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
}

impl Native {
    pub fn scan(&self, index: &Index, scope: &Scope) -> Attempt<Vec<Suspect>> {
        self.allow_spellings(index, scope.paths().iter().map(|path| &**path))?;
        let scan = Scan { top: &self.layout.top, index, scope, folding: Folding::of(&self.config) };
        let outer = self.config.outer_rules(&self.layout, self.call.environment())?;
        let mut findings = Findings::default();
        for path in scope.paths() {
            if path.is_top() {
                findings.folders.push((path.clone(), Folder { tracked: index.all(), rules: Some(outer.clone()) }));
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
            scan.compare(path.clone(), tracked, on_disk, rules.as_ref(), &mut findings);
        }
        // The walk would start its threads only after a part of the tree, while the index tells its size at once.
        let is_large =
            findings.folders.iter().map(|(_, folder)| folder.tracked.len()).sum::<usize>() >= FILES_FOR_THREADS;
        let walk = Walk::new(&self.call, scan.top, &scan);
        match if is_large { parallel::run(|| findings.completed(&walk)) } else { findings.completed(&walk) }? {
            Findings { declined: Some(reason), .. } => decline!("{reason}"),
            Findings { suspects, .. } => Ok(suspects),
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
        let full = walk.on_disk(path);
        let mut listing = listing.unless_missing("list", &full)?.unwrap_or_default();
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
        let rules = match folder.rules {
            Some(rules) if find(&listing, ignore::FILE).is_some() => Some(rules.entering(self.top, path)?),
            inherited => inherited,
        };

        let mut findings = Findings::default();
        let mut tracked: Vec<_> = listing.iter().map(|_| None).collect();
        for (name, child) in self.index.children(path, folder.tracked) {
            match find(&listing, name) {
                Some(at) => tracked[at] = Some(child),
                None => self.compare(path.join(name), Some(child), OnDisk::Nothing, None, &mut findings),
            }
        }
        for (entry, tracked) in listing.into_iter().zip(tracked) {
            if matches!((&tracked, &entry.metadata), (Some(Child::File(at)), Ok(found)) if self.index.is_fresh(*at, found))
            {
                continue;
            }
            let child = path.join(entry.name());
            let on_disk = match entry.is_folder {
                true => OnDisk::Folder,
                false => entry.metadata.unless_missing("list", &full)?.map_or(OnDisk::Nothing, OnDisk::Other),
            };
            self.compare(child, tracked, on_disk, rules.as_ref(), &mut findings);
        }
        findings.completed(walk)
    }
}

impl Scan<'_> {
    fn compare(
        &self,
        path: RepoPathBuf,
        tracked: Option<Child>,
        on_disk: OnDisk,
        rules: Option<&Rules>,
        findings: &mut Findings,
    ) {
        if self.scope.leaves_out(&path) {
            return;
        }
        let is_wanted = || rules.is_some_and(|rules| !rules.excludes(&path, false));
        // It may be a junction, which git takes for a folder.
        let is_doubtful = cfg!(windows) && matches!(&on_disk, OnDisk::Other(found) if found.is_symlink());
        if is_doubtful && (tracked.is_some() || is_wanted()) {
            findings.declined = Some(format!("the link {path}"));
            return;
        }
        let mut gone = |range: Range<usize>| {
            let files =
                range.map(|at| Suspect { path: self.index.path(at).to_owned(), tracked: Some(at), found: None });
            findings.suspects.extend(files.filter(|file| !self.scope.leaves_out(&file.path)));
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
                    OnDisk::Other(metadata) if Kind::of(&metadata).is_some() && is_wanted() => {
                        return findings.suspects.push(Suspect { path, tracked: None, found: Some(metadata) });
                    }
                    _ => return,
                }
            }
        };
        let rules = rules.filter(|rules| !rules.excludes(&path, true)).cloned();
        if rules.is_some() || !tracked_below.is_empty() {
            findings.folders.push((path, Folder { tracked: tracked_below, rules }));
        }
    }
}
