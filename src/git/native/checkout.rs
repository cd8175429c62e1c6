//! Filling a new worktree: in parallel, a folder to a thread, and never through a link.

use std::{collections::BTreeMap, fs, path::Path};

use super::{
    Attempt, Native, Plan,
    allow::Topic,
    attributes::Attributes,
    decline,
    eol::Endings,
    index::{Index, Update},
    reflog::LogEntry,
    tree,
};
use crate::{
    error::{IoContext, Result},
    fault,
    fs::{RepoPathBuf, confined, stamp::Stamp},
    git::{BranchName, layout::Layout, model::*, names, registry::Registration},
};

type Folder = Vec<(RepoPathBuf, Entry, Endings)>;

impl Native {
    fn allow_new_worktree(&self) -> Attempt<()> {
        if self.layout.git_dir.join("config.worktree").exists() {
            decline!("passing on the settings in config.worktree");
        }
        self.allow_writing_refs()
    }

    pub fn register<'a>(&'a self, folder: &'a Path, branch: &'a BranchName) -> Attempt<Plan<'a, Registration>> {
        self.allow_new_worktree()?;
        Plan::to(move || Registration::create(&self.layout, folder, branch))
    }

    pub fn check_out<'a>(&'a self, &NewWorktree { folder, branch, tip }: &NewWorktree<'a>) -> Attempt<Plan<'a>> {
        self.allow_without_hooks(&["post-checkout", "post-index-change"])?;
        self.allow_new_worktree()?;
        let log_entry = LogEntry::new(self, "worktree: created")?;
        let common_dir = self.layout.common_dir.clone();
        let git_dir = common_dir.join("worktrees").join(folder.file_name().unwrap_or_default());
        if self.config.is_true("extensions.worktreeconfig") && git_dir.exists() {
            decline!("the settings of another worktree of that name");
        }
        let linked = Self::on_branch(Layout { top: folder.to_owned(), git_dir, common_dir }, &self.call, Some(branch))?;
        linked.allow(&[Topic::Files, Topic::History])?;

        let files = tip.map(|tip| tree::changes(&linked, None, tip)).transpose()?.unwrap_or_default();
        linked.allow_without_hooks_after(&files, &["post-checkout", "post-index-change", "reference-transaction"])?;
        // Asking for each size costs a tenth of the checkout, which only a prompt abort is worth.
        if self.call.can_be_aborted() {
            linked.allow_sizes(&files)?;
        }
        let mut index = Index::empty();
        index.apply(files.iter().map(Update::pending));
        let folders = linked.by_folder(&index, &files)?;
        tip.map(|tip| linked.objects.tree_of(tip).and_then(|tree| index.learn_trees(tree))).transpose()?;

        Plan::to(move || {
            fs::create_dir_all(folder).cannot("create", folder)?;
            let git_dir = Registration::create(&self.layout, folder, branch)?.git_dir;
            fault::point("worktree-registered");
            index.apply(linked.fill(&folders)?);
            tip.map(|tip| log_entry.append(&git_dir.join("logs/HEAD"), None, tip)).transpose()?;
            Self { layout: Layout { git_dir, ..linked.layout }, ..linked }.publish(&index)
        })
    }

    fn by_folder(&self, index: &Index, files: &[Change]) -> Attempt<Vec<Folder>> {
        let attributes = Attributes::new(self, |folder| self.indexed_attributes(index, folder))?;
        let mut folders = BTreeMap::<_, Folder>::new();
        for (path, entry) in files.iter().filter_map(|file| Some((&file.path, file.new?))) {
            self.call.check()?;
            folders.entry(path.parent()).or_default().push((path.clone(), entry, attributes.endings(path, entry)?));
        }
        Ok(folders.into_values().collect())
    }

    /// Gives each file's `stat` data, for the index.
    fn fill(&self, folders: &[Folder]) -> Result<impl Iterator<Item = Update> + use<>> {
        let (top, count) = (&self.layout.top, folders.iter().map(Vec::len).sum());
        let phase = self.call.phase("checkout", Some(count as u64));
        let written = self.map(folders, count, |objects, files| {
            files.iter().try_for_each(|(path, entry, _)| names::require_safe_path(path, entry.mode))?;
            files.first().map_or(Ok(()), |(path, ..)| confined::make_parents(top, path))?;
            let write = |(path, entry, endings): &(RepoPathBuf, Entry, Endings)| {
                let full = path.under(top);
                let stamp = match entry.mode {
                    Mode::Blob(kind) => {
                        let content = endings.to_disk(objects.blob(entry.id)?);
                        Some(Stamp::of(&confined::create(&full, kind, &content).cannot("write", &full)?))
                    }
                    _ => fs::create_dir(&full).cannot("create", &full).map(|()| None)?,
                };
                fault::point("file-checked-out");
                phase.advance(1).map(|()| Update { path: path.clone(), entry: Some(*entry), stamp })
            };
            files.iter().map(write).collect::<Result<Vec<_>>>()
        })?;
        phase.finish();
        Ok(written.into_iter().flatten())
    }
}
