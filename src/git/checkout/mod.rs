//! Filling a new worktree: in parallel, a folder to a thread, and never through a link.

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
    objects::{Objects, tree},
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
        RepoPathBuf,
        confined::{self, Kind},
        platform,
        stamp::Stamp,
    },
};
use registry::Registration;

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
        let written = self.map(by_folder, by_folder.iter().map(Vec::len).sum(), |objects, files| {
            files.iter().try_for_each(|(path, entry, _)| names::require_safe_path(path, entry.mode))?;
            files.first().map_or(Ok(()), |(path, ..)| confined::make_parents(top, path))?;
            let write = |(path, entry, endings): &(RepoPathBuf, Entry, Endings)| {
                let full = path.under(top);
                let stamp = match entry.mode {
                    Mode::Blob(kind) => {
                        Some(create(objects, &full, index.kind_on_disk(kind), entry.id, *endings, phase)?)
                    }
                    _ => fs::create_dir(&full).cannot("create", &full).map(|()| None)?,
                };
                fault::point("file-checked-out");
                phase.advance(1).map(|()| EntryUpdate { path: path.clone(), entry: Some(*entry), stamp })
            };
            files.iter().map(write).collect::<Result<Vec<_>>>()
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

/// Makes a file or a link where nothing is yet.
fn create(objects: &Objects, full: &Path, kind: Kind, id: Id, endings: Endings, phase: &Phase) -> Result<Stamp> {
    let blob = objects.open_blob(id)?;
    if kind == Kind::Symlink {
        return Ok(Stamp::of(&confined::create(full, kind, &blob.into_whole()?).cannot("write", full)?));
    }
    let mut file = platform::create_new(full, kind == Kind::Executable).cannot("write", full)?;
    endings
        .check_out(blob, &mut |piece| phase.advance(0).and_then(|()| file.write_all(piece).cannot("write", full)))?;
    Ok(Stamp::of(&file.metadata().cannot("write", full)?))
}
