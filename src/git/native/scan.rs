//! Finds, by `readdir` and `stat` alone, the paths at which the disk may differ from the index.

use std::{
    fs::{self, Metadata},
    ops::Range,
    path::Path,
};

use bstr::ByteSlice;
use rayon::prelude::*;

use super::{
    Native, decline,
    index::{Child, Index},
};
use crate::{
    error::{IoContext, Result},
    fs::confined::{self, Kind},
    git::{
        ignore::{self, Rules},
        model::*,
    },
    parallel,
};

/// A tracked file that is gone or whose `stat` proves nothing, or an untracked file that is not ignored.
pub struct Suspect {
    pub path: RepoPath,
    pub tracked: Option<usize>,
    pub found: Option<Metadata>,
}

enum OnDisk {
    Nothing,
    Folder,
    Other(Metadata),
}

/// A folder that is still to be listed.
struct Folder {
    path: RepoPath,
    tracked: Range<usize>,
    /// Those of its parent. `None` if the folder is ignored.
    rules: Option<Rules>,
}

#[derive(Default)]
struct Findings {
    suspects: Vec<Suspect>,
    folders: Vec<Folder>,
}

struct Scan<'a> {
    top: &'a Path,
    index: &'a Index,
    scope: &'a Scope,
}

impl Native {
    /// The ignore rules that are in force above the top.
    pub(super) fn outer_rules(&self) -> Result<Rules> {
        let texts = self.config.ignore_texts(&self.layout, self.call.environment())?;
        Ok(texts.iter().fold(Rules::default(), |rules, text| rules.with(b"", text)))
    }

    pub(super) fn scan(&self, index: &Index, scope: &Scope) -> Result<Vec<Suspect>> {
        let (scan, outer) = (Scan { top: &self.layout.top, index, scope }, self.outer_rules()?);
        let mut findings = Findings::default();
        for path in scope.paths() {
            if path.is_empty() {
                findings.folders.push(Folder {
                    path: RepoPath::new(),
                    tracked: index.all(),
                    rules: Some(outer.clone()),
                });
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
            let rules = if needs_rules { outer.down_to(scan.top, confined::parent(path))? } else { None };
            scan.visit(path.clone(), tracked, on_disk, rules.as_ref(), &mut findings)?;
        }
        if findings.folders.is_empty() { Ok(findings.suspects) } else { parallel::run(|| scan.descend(findings)) }
    }
}

impl Scan<'_> {
    fn descend(&self, Findings { mut suspects, folders }: Findings) -> Result<Vec<Suspect>> {
        let deeper: Vec<_> =
            folders.into_par_iter().map(|folder| self.descend(self.list(folder)?)).collect::<Result<_>>()?;
        suspects.extend(deeper.into_iter().flatten());
        Ok(suspects)
    }

    fn list(&self, folder: Folder) -> Result<Findings> {
        let full = confined::join(self.top, &folder.path);
        let mut listing = Vec::new();
        for entry in fs::read_dir(&full).unless_missing("list", &full)?.into_iter().flatten() {
            let entry = entry.cannot("list", &full)?;
            let on_disk = if entry.file_type().cannot("list", &full)?.is_dir() {
                OnDisk::Folder
            } else {
                entry.metadata().unless_missing("list", &full)?.map_or(OnDisk::Nothing, OnDisk::Other)
            };
            listing.push((entry.file_name().into_encoded_bytes(), Some(on_disk)));
        }
        listing.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let find =
            |listing: &[(Vec<u8>, _)], name: &[u8]| listing.binary_search_by(|(listed, _)| listed[..].cmp(name)).ok();

        if let Some(at) = find(&listing, b".git") {
            if folder.tracked.is_empty() && !folder.path.is_empty() {
                decline!("the nested repository {}", folder.path.as_bstr());
            }
            listing[at].1 = None;
        }
        let rules = match folder.rules {
            Some(rules) if find(&listing, ignore::FILE_NAME.as_bytes()).is_some() => {
                Some(rules.entering(self.top, &folder.path)?)
            }
            inherited => inherited,
        };

        let mut findings = Findings::default();
        for (name, child) in self.index.children(&folder.path, folder.tracked) {
            let on_disk = find(&listing, name).and_then(|at| listing[at].1.take()).unwrap_or(OnDisk::Nothing);
            if !matches!((&child, &on_disk), (Child::File(at), OnDisk::Other(metadata)) if self.index.is_fresh(*at, metadata))
            {
                self.visit(confined::child(&folder.path, name), Some(child), on_disk, rules.as_ref(), &mut findings)?;
            }
        }
        for (name, on_disk) in listing {
            if let Some(on_disk) = on_disk {
                self.visit(confined::child(&folder.path, &name), None, on_disk, rules.as_ref(), &mut findings)?;
            }
        }
        Ok(findings)
    }

    fn visit(
        &self,
        path: RepoPath,
        tracked: Option<Child>,
        on_disk: OnDisk,
        rules: Option<&Rules>,
        findings: &mut Findings,
    ) -> Result<()> {
        if self.scope.leaves_out(&path) {
            return Ok(());
        }
        let mut gone = |range: Range<usize>| {
            let files = range.map(|at| Suspect { path: self.index.path(at).to_vec(), tracked: Some(at), found: None });
            findings.suspects.extend(files.filter(|file| !self.scope.leaves_out(&file.path)));
        };
        let tracked_below = match (tracked, on_disk) {
            (Some(Child::File(at)), OnDisk::Other(metadata)) => {
                if !self.index.is_fresh(at, &metadata) {
                    findings.suspects.push(Suspect { path, tracked: Some(at), found: Some(metadata) });
                }
                return Ok(());
            }
            (Some(Child::File(at)), OnDisk::Folder) if self.index.entry(at).mode == Mode::Submodule => {
                if confined::join(self.top, &path).join(".git").exists() {
                    decline!("the submodule {}", path.as_bstr());
                }
                return Ok(());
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
                    OnDisk::Other(metadata)
                        if Kind::of(&metadata).is_some()
                            && rules.is_some_and(|rules| !rules.excludes(&path, false)) =>
                    {
                        findings.suspects.push(Suspect { path, tracked: None, found: Some(metadata) });
                        return Ok(());
                    }
                    _ => return Ok(()),
                }
            }
        };
        let rules = rules.filter(|rules| !rules.excludes(&path, true)).cloned();
        if rules.is_some() || !tracked_below.is_empty() {
            findings.folders.push(Folder { path, tracked: tracked_below, rules });
        }
        Ok(())
    }
}
