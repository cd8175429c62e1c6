//! Having git fill a folder that a [`HeadStart`] supplies with most of its files.

use std::{collections::HashSet, fs, path::Path};

use bstr::ByteSlice;

use super::{Cli, REF_HOOK, ScratchIndex, output};
use crate::{
    error::{IoContext, Result},
    fault,
    fs::{platform, spelling::fold, stamp::Stamp},
    git::{
        Drafts, HeadStart, Registration, Repository, Reusable,
        checkout::reuse::{CONVERTING, reusable_by},
        index::{Index, Update},
        layout::Layout,
        model::*,
        names,
    },
};

impl Cli<'_> {
    /// The three steps of `git worktree add`, of which the reset passes over the files that its index vouches for.
    pub(super) fn check_out_with(&self, head_start: &dyn HeadStart, worktree: &NewWorktree<'_>, tip: Id) -> Result<()> {
        let NewWorktree { folder, branch, .. } = *worktree;
        self.git("worktree add --quiet --no-checkout --lock --")?.arg(folder).arg(&**branch).run(&[REF_HOOK])?;
        fault::point("worktree-registered");
        let tree = Repository::at(folder, self.call)?.ok_or_else(|| output::unexpected(b""))?;
        let git = Cli { held: self.held, ..tree.git(self.needed_for) };
        git.reset_with(head_start, tip)?;
        Registration { git_dir: tree.layout.git_dir.clone(), folder: folder.to_owned() }.unlock()?;
        head_start.before_hook()?;
        self.hooks()?.after_checkout(folder, tip)
    }

    fn reset_with(&self, head_start: &dyn HeadStart, tip: Id) -> Result<()> {
        let (changes, config) = (self.changes(None, tip)?, self.config()?);
        let files = self.reusable(&changes, &ScratchIndex::new()?)?;
        let supplied = head_start.supply(&files)?;
        let vouched = files.iter().zip(&supplied).filter(|(_, stamp)| stamp.is_some()).filter_map(|(file, &stamp)| {
            let at = changes.binary_search_by_key(&file.path, |change| &change.path).ok()?;
            Some(Update { stamp, ..Update::pending(&changes[at]) })
        });
        // A draft, since a worktree that has an index counts as complete.
        let draft = Drafts::of(self.layout).next;
        self.write_index(&draft, vouched)?;
        let reset = self.git("reset --hard --no-recurse-submodules --quiet")?;
        reset.wherever_its_files_are().on_index(&draft).run(&[REF_HOOK])?;

        // Git has run hooks since it wrote the files.
        let index = Index::load(&draft, &config, None).ok();
        let written = |file: &Reusable<'_>| {
            let found = fs::symlink_metadata(file.path.under(&self.layout.top)).ok()?;
            index.as_ref()?.has_same_mtime(file.path, &found).then(|| Stamp::of(&found))
        };
        let stamps: Vec<_> = files.iter().zip(supplied).map(|(file, stamp)| stamp.or_else(|| written(file))).collect();
        head_start.remember(&files, &stamps)?;
        platform::rename(&draft, self.layout.index()).cannot("write", &self.layout.index())
    }

    pub fn check_out_unregistered(&self, folder: &Path, tip: Id, head_start: &dyn HeadStart) -> Result<()> {
        self.config()?;
        let layout = Layout { top: folder.to_owned(), ..self.layout.clone() };
        let (git, changes, index) = (Cli { layout: &layout, ..*self }, self.changes(None, tip)?, ScratchIndex::new()?);
        let files = git.reusable(&changes, &index)?;
        let supplied = head_start.supply(&files)?;
        let missing = files.iter().zip(&supplied).filter(|(_, stamp)| stamp.is_none()).map(|(file, _)| file.path);
        let write = git.git("checkout-index -z --stdin")?.wherever_its_files_are().on_index(&index.path());
        self.call.step("checkout", || write.records(missing.map(|path| path.as_bytes())).read())?;
        let written = |file: &Reusable<'_>| fs::symlink_metadata(file.path.under(folder)).ok().as_ref().map(Stamp::of);
        let stamps: Vec<_> = files.iter().zip(supplied).map(|(file, stamp)| stamp.or_else(|| written(file))).collect();
        head_start.remember(&files, &stamps)
    }

    /// Leaves all of `changes` in `scratch`.
    fn reusable<'a>(&self, changes: &'a [Change], scratch: &ScratchIndex) -> Result<Vec<Reusable<'a>>> {
        let config = self.config()?;
        let is_safe =
            |change: &Change| change.new.is_some_and(|new| names::require_safe_path(&change.path, new.mode).is_ok());
        let has_twins =
            || changes.iter().map(|change| fold(&change.path)).collect::<HashSet<_>>().len() < changes.len();
        if !changes.is_sorted_by(|a, b| a.path < b.path)
            || !changes.iter().all(is_safe)
            || config.is_true("core.ignorecase") && has_twins()
        {
            return Ok(Vec::new());
        }
        self.write_index(&scratch.path(), changes.iter().map(Update::pending))?;
        let question = self.git("check-attr --cached -z --stdin")?.args(CONVERTING).wherever_its_files_are();
        let listed = question.on_index(&scratch.path()).records(changes.iter().map(|it| it.path.as_bytes())).read()?;
        // Each answer is a path, an attribute and its value.
        let values: Vec<_> = listed.split_str("\0").skip(2).step_by(3).collect();
        let (answers, index) = (values.as_chunks().0, Index::empty(&config));
        if answers.len() != changes.len() {
            return Err(output::unexpected(&listed));
        }
        Ok(changes.iter().zip(answers).filter_map(|(file, &said)| reusable_by(said, file, &index, &config)).collect())
    }

    fn write_index(&self, file: &Path, entries: impl Iterator<Item = Update>) -> Result<()> {
        let mut index = Index::empty(&*self.config()?);
        index.apply(entries);
        fs::write(file, index.encode()?).cannot("write", file)
    }
}
