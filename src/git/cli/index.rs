//! Listing and editing the index with git. Git writes only to a draft, since we hold the real index's lock.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
};

use super::{
    Cli,
    command::PATHS_PER_COMMAND,
    output::{self, IndexEntry},
};
use crate::{
    error::{IoContext, Result},
    fs::{RepoPath, RepoPathBuf},
    git::{
        Drafts, IndexLock,
        ignore::Rules,
        index::{drafts::copy_index, edit::IndexEdit},
        model::*,
    },
};

impl Cli<'_> {
    /// Runs an `ls-files` for at least what lies at and below `paths`, or for everything if that is empty.
    pub(super) fn list_files(&self, words: &'static str, paths: &[&RepoPath]) -> Result<Vec<u8>> {
        let few = if paths.len() <= PATHS_PER_COMMAND { paths } else { &[] };
        self.git(words)?.pathspecs(few.iter().copied()).read()
    }

    pub(super) fn index_entries(&self, paths: &[&RepoPath]) -> Result<Vec<IndexEntry>> {
        output::index_entries(&self.list_files("ls-files -z --stage -v", paths)?)
    }

    pub fn tracked(&self) -> Result<Vec<(RepoPathBuf, Mode)>> {
        let index = self.index_entries(&[])?;
        let mut tracked: Vec<_> = index.into_iter().map(|listed| (listed.path, listed.entry.mode)).collect();
        tracked.dedup_by(|a, b| a.0 == b.0);
        Ok(tracked)
    }

    pub fn pointers(&self) -> Result<BTreeMap<RepoPathBuf, Id>> {
        let mut index = self.index_entries(&[])?;
        index.retain(|listed| listed.entry.mode == Mode::Submodule && listed.stage == 0);
        Ok(index.into_iter().map(|listed| (listed.path, listed.entry.id)).collect())
    }

    pub fn skipped_among(&self, paths: &[RepoPathBuf]) -> Result<Vec<RepoPathBuf>> {
        let config = self.config()?;
        let file = self.layout.git_dir.join("info/sparse-checkout");
        let patterns = fs::read(&file).unless_missing("read", &file)?.filter(|_| config.is_true("core.sparsecheckout"));
        if let Some(patterns) = patterns {
            let rules = Rules::new(config.is_true("core.ignorecase")).with(RepoPath::TOP, &patterns);
            return Ok(paths.iter().filter(|path| !rules.covers_nearest(path)).cloned().collect());
        }
        if self.plain_index().is_some() {
            return Ok(Vec::new());
        }
        let index = self.index_entries(&Vec::from_iter(paths.iter().map(|path| &**path)))?;
        let flagged: HashSet<_> = index.iter().filter(|listed| listed.skips_worktree).map(|it| &it.path).collect();
        Ok(paths.iter().filter(|path| flagged.contains(path)).cloned().collect())
    }

    pub fn edit_index(&self, edit: &IndexEdit, _: &IndexLock) -> Result<()> {
        let drafts = Drafts::of(self.layout);
        drafts.discard()?;
        let edited = self.edit_draft(edit, &drafts).and_then(|()| drafts.publish());
        edited.and(drafts.discard())
    }

    fn edit_draft(&self, edit: &IndexEdit, drafts: &Drafts) -> Result<()> {
        copy_index(&self.layout.index(), &drafts.next)?;
        let feed = |words, records: Vec<Vec<u8>>| -> Result<()> {
            if !records.is_empty() {
                self.without_hooks(words)?.on_index(&drafts.next).records(records).read()?;
            }
            Ok(())
        };
        let names = |paths: &[RepoPathBuf]| paths.iter().map(|path| path.to_vec()).collect();

        // Git remembers the stages that an entry replaces. So the old ones go before it is told to forget them.
        let removed = edit.entries.iter().filter(|update| edit.ends_conflicts || update.entry.is_none());
        let removed = removed.map(|update| &update.path).chain(edit.conflicts.iter().map(|conflict| &conflict.path));
        feed("update-index --force-remove -z --stdin", removed.map(|path| path.to_vec()).collect())?;
        let stages = edit.conflicts.iter().flat_map(|conflict| {
            conflict.stages.iter().map(|stage| output::index_line(&conflict.path, stage.entry, stage.number))
        });
        let entries = edit.entries.iter().filter_map(|it| Some(output::index_line(&it.path, it.entry?, 0)));
        let command = self.without_hooks("update-index --clear-resolve-undo -z --index-info")?;
        command.on_index(&drafts.next).records(stages.chain(entries)).read()?;
        feed("update-index --skip-worktree -z --stdin", names(&edit.skipped))?;
        let intend = "--literal-pathspecs add --intent-to-add --force --pathspec-from-file=- --pathspec-file-nul";
        feed(intend, names(&edit.intended))?;

        // Without their `stat` data, every later status would read the new files again.
        let files = edit.entries.iter().filter(|update| update.entry.is_some_and(|entry| entry.is_blob()));
        let files: Vec<_> = files.map(|update| &*update.path).collect();
        if (1..=PATHS_PER_COMMAND).contains(&files.len()) {
            let refresh = self.without_hooks("add --refresh")?.pathspecs(files.into_iter()).on_index(&drafts.next);
            // This command looks at no other file, but refuses some paths, such as one beyond a link.
            if refresh.answer(&[0, 1, 128])?.status == Some(0) {
                return Ok(());
            }
        }
        let refresh = self.without_hooks("update-index -q --unmerged --ignore-submodules --refresh")?;
        refresh.on_index(&drafts.next).read().map(drop)
    }
}
