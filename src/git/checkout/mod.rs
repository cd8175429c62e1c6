//! Filling a new worktree: in parallel, each folder by one thread, and never through a link.

pub mod registry;
pub mod reuse;
pub mod supplier;

use std::{collections::BTreeMap, fs, io::Write, path::Path};

use bstr::ByteSlice;

use super::{
    BranchName,
    config::settings,
    convert::{
        attributes::{Attributes, Conversion},
        eol::Endings,
    },
    index::{EntryUpdate, Index},
    layout::Layout,
    model::*,
    names::{self, ATTRIBUTES},
    native::{Attempt, Native, OWN_SETTINGS, Plan, allow::Topic, decline, windows},
    objects::{Objects, large::Blob, tree, unpacker::Unpacker},
    refs::{
        WRITING_A_REFTABLE,
        reflog::{CREATED, LogEntry},
    },
};
use crate::{
    call::Phase,
    error::{IoContext, Result},
    fault,
    fs::{
        RepoPath, RepoPathBuf,
        confined::{self, Kind},
        platform,
        stamp::Stamp,
    },
};
use registry::Registration;

/// So many runs of folders keep all threads busy to the end.
const RUNS: usize = 64;
const MOST_FOLDERS_IN_A_RUN: usize = 64;

/// The files of a new worktree.
#[derive(Default)]
pub struct Files {
    pub by_folder: Vec<Vec<(RepoPathBuf, Entry, Endings)>>,
    pub filtered: Vec<Change>,
}

impl Native {
    /// The settings of this working tree alone, which git passes on to a new one.
    fn settings_to_pass_on(&self) -> Attempt<Option<Vec<u8>>> {
        let file = self.layout.git_dir.join(OWN_SETTINGS);
        let text =
            fs::read(&file).unless_missing("read", &file)?.filter(|_| self.config.is_true("extensions.worktreeconfig"));
        let needs_rewriting = |text: &Vec<u8>| {
            ["bare", "worktree", "include"].iter().any(|it| text.to_ascii_lowercase().contains_str(it))
        };
        if text.as_ref().is_some_and(needs_rewriting) {
            decline!("passing on the settings in {OWN_SETTINGS}");
        }
        Ok(text)
    }

    pub fn register<'a>(&'a self, folder: &'a Path, branch: &'a BranchName) -> Attempt<Plan<'a, Registration>> {
        self.allow_writing_refs()?;
        self.allow(&[Topic::Files])?;
        let settings = self.settings_to_pass_on()?;
        Plan::to(move || Registration::create(self.git(WRITING_A_REFTABLE), folder, branch, settings.as_deref()))
    }

    /// As the new worktree will be. Settings can depend on its branch.
    fn linked(&self, NewWorktree { folder, branch, .. }: &NewWorktree<'_>) -> Attempt<Self> {
        let common_dir = self.layout.common_dir.clone();
        let git_dir = common_dir.join("worktrees").join(folder.file_name().unwrap_or_default());
        let layout = Layout { top: folder.to_path_buf(), git_dir, common_dir };
        let config = settings::load(&layout, &self.call, Some(branch), &self.layout.git_dir.join(OWN_SETTINGS))?;
        let linked = Self::with(config.into(), layout, &self.call, self.held.clone())?;
        linked.allow(&[Topic::Files, Topic::Refs, Topic::History]).map(|()| linked)
    }

    pub fn check_out<'a>(&'a self, worktree: &NewWorktree<'a>) -> Attempt<Plan<'a>> {
        let &NewWorktree { folder, branch, tip, supplier } = worktree;
        self.allow_without_hooks(&["post-index-change"], &[])?;
        self.allow_hooks(&["post-checkout"], &[])?;
        self.allow_writing_refs()?;
        let (settings, mut linked) = (self.settings_to_pass_on()?, self.linked(worktree)?);
        let log_entry = LogEntry::new(&linked, CREATED)?;

        let changes = tip.map(|tip| tree::changes(&linked, None, tip)).transpose()?.unwrap_or_default();
        linked.allow_without_hooks(&["post-index-change", "reference-transaction"], &changes)?;
        linked.allow_reading(&changes)?;
        windows::allow_checking_out(&linked.config, &changes)?;
        let mut index = Index::empty(&linked.config);
        linked.allow_spellings(&index, changes.iter().map(|change| &*change.path))?;
        index.apply(changes.iter().map(EntryUpdate::pending));
        let files = linked.sort_out(&index, &changes)?;
        tip.map(|tip| linked.objects.tree_of(tip).and_then(|tree| index.learn_trees(tree))).transpose()?;

        Plan::to(move || {
            fs::create_dir_all(folder).cannot("create", folder)?;
            linked.layout.git_dir =
                Registration::create(self.git(WRITING_A_REFTABLE), folder, branch, settings.as_deref())?.git_dir;
            fault::point("worktree-registered");
            let phase = self.call.phase("checkout", Some(changes.len() as u64));
            let written = match supplier {
                Some(supplier) => linked.fill_with(supplier, &index, files, &phase)?,
                None => linked.fill(&index, &files, &phase)?,
            };
            index.apply(written);
            phase.finish();
            // In a reftable, git has written this line together with HEAD.
            if let Some(tip) = tip.filter(|_| !self.has_reftable()) {
                log_entry.append(&linked.layout.git_dir.join("logs/HEAD"), None, tip)?;
            }
            index.skip_hash_like(&self.layout.index(), &linked.config);
            linked.publish(&index)?;
            supplier.map_or(Ok(()), |it| it.before_hook())?;
            tip.map_or(Ok(()), |tip| self.hooks()?.after_checkout(folder, tip))
        })
    }

    pub fn sort_out(&self, index: &Index, changes: &[Change]) -> Attempt<Files> {
        let attributes = Attributes::new(self, |folder| self.indexed_attributes(index, folder))?;
        let (mut folders, mut filtered) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (change @ Change { path, .. }, entry) in changes.iter().filter_map(|change| Some((change, change.new?))) {
            self.call.check()?;
            match attributes.conversion(path, entry)? {
                Conversion::Endings(endings) => {
                    folders.entry(path.parent()).or_default().push((path.clone(), entry, endings))
                }
                Conversion::ByGit(_) if path.name() == ATTRIBUTES => decline!("a filter on {path} itself"),
                Conversion::ByGit(_) => {
                    names::require_safe_path(path, entry.mode).map(|()| filtered.push(change.clone()))?
                }
            }
        }
        Ok(Files { by_folder: folders.into_values().collect(), filtered })
    }

    /// Gives each file's `stat` data, for the index.
    pub fn fill(
        &self,
        index: &Index,
        Files { by_folder, filtered }: &Files,
        phase: &Phase,
    ) -> Result<Vec<EntryUpdate>> {
        let top = &self.layout.top;
        let count = by_folder.iter().map(Vec::len).sum();
        let unpacker = Unpacker::new(&self.objects, count);
        let fill_folder = |objects: &Objects, files: &[(RepoPathBuf, Entry, Endings)]| {
            let write = |(path, entry, endings): &(RepoPathBuf, Entry, Endings)| {
                let full = path.under(top);
                let stamp = match entry.mode {
                    Mode::Blob(kind) => Some(create(
                        unpacker.open_blob(objects, entry.id)?,
                        &full,
                        index.kind_on_disk(kind),
                        *endings,
                        phase,
                    )?),
                    _ => fs::create_dir(&full).cannot("create", &full).map(|()| None)?,
                };
                fault::point("file-checked-out");
                phase.advance(1).map(|()| EntryUpdate { path: path.clone(), entry: Some(*entry), stamp })
            };
            files.iter().map(write).collect::<Result<Vec<_>>>()
        };
        // Neighbouring folders go to one thread, which makes the folders above them only once.
        let runs: Vec<_> = by_folder.chunks((by_folder.len() / RUNS).clamp(1, MOST_FOLDERS_IN_A_RUN)).collect();
        let written = self.map(&runs, count, |objects, run| {
            let (mut written, mut made) = (Vec::new(), RepoPath::TOP);
            for files in *run {
                made = make_way(top, files, made)?;
                written.extend(fill_folder(objects, files)?);
            }
            Ok(written)
        })?;
        // Last, since git then finds the attributes on disk, and a filter the scripts and settings that it may need.
        let stamped = |change: &Change| {
            let found = confined::inspect(top, &change.path)?;
            phase
                .advance(1)
                .map(|()| EntryUpdate { stamp: found.as_ref().map(Stamp::of), ..EntryUpdate::pending(change) })
        };
        self.smudge(filtered, top)?;
        written.into_iter().flatten().map(Ok).chain(filtered.iter().map(stamped)).collect()
    }
}

/// Checks the paths of one folder's `files`, makes that folder, and gives it. The folder `made` is known to be there.
fn make_way<'a>(top: &Path, files: &'a [(RepoPathBuf, Entry, Endings)], made: &'a RepoPath) -> Result<&'a RepoPath> {
    let Some((first, ..)) = files.first() else { return Ok(made) };
    let missing = || first.parents().skip_while(|folder| made.is_within(folder));
    let is_safe = missing().all(|folder| names::is_safe_name(folder.name(), Mode::Tree))
        && files.iter().all(|(path, entry, _)| names::is_safe_name(path.name(), entry.mode));
    if !is_safe {
        files.iter().try_for_each(|(path, entry, _)| names::require_safe_path(path, entry.mode))?;
    }
    missing().try_for_each(|folder| confined::make_folder(&folder.under(top))).map(|()| first.parent())
}

/// Makes a file or a link where nothing is yet.
fn create(blob: Blob<'_>, full: &Path, kind: Kind, endings: Endings, phase: &Phase) -> Result<Stamp> {
    if kind == Kind::Symlink {
        return Ok(Stamp::of(&confined::create(full, kind, &blob.into_whole()?).cannot("write", full)?));
    }
    let mut file = platform::create_new(full, kind == Kind::Executable).cannot("write", full)?;
    endings
        .check_out(blob, &mut |piece| phase.advance(0).and_then(|()| file.write_all(piece).cannot("write", full)))?;
    Ok(Stamp::of(&file.metadata().cannot("write", full)?))
}
