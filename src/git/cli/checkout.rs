//! Having git fill a new worktree, wholly or after a [`FileSupplier`] has given it most of its files.

use std::{collections::HashSet, fs, path::Path};

use bstr::ByteSlice;

use super::{Cli, REF_HOOK, output, scratch::Scratch};
use crate::{
    error::{Code, IoContext, Result},
    fault,
    fs::{platform, remove, spelling::fold, stamp::Stamp},
    git::{
        BranchName, Drafts, FileSupplier, Registration, Repository, Reusable,
        checkout::reuse::{CONVERTING, reusable_by},
        index::{EntryUpdate, Index},
        layout::Layout,
        model::*,
        names,
    },
};

impl Cli<'_> {
    pub fn check_out(&self, worktree @ &NewWorktree { folder, branch, tip, supplier }: &NewWorktree<'_>) -> Result<()> {
        if let Some((supplier, tip)) = supplier.zip(tip) {
            return self.call.step("checkout", || self.check_out_with(supplier, worktree, tip));
        }
        let command = match tip {
            Some(_) => self.git("worktree add --quiet --")?.arg(folder).arg(&**branch),
            None => self.git("worktree add --quiet --orphan -b")?.arg(&**branch).arg("--").arg(folder),
        };
        self.call.step("checkout", || command.run(&[REF_HOOK])).map_err(|mut failure| {
            // Git clears up after its own failures. It passes post-checkout's on, exit status and all.
            if failure.code != Code::Aborted && folder.join(".git").exists() {
                failure.code = Code::GitFailed;
            }
            failure
        })
    }

    /// Git adds only an empty folder, so the worktree is made elsewhere and then pointed at this one.
    pub fn register(&self, folder: &Path, branch: &BranchName) -> Result<Registration> {
        let scratch = self.layout.private_file(folder, "stand-in.trash");
        let stand_in = scratch.join(folder.file_name().unwrap_or_default());
        remove::tree(&scratch)?;
        self.git("worktree add --quiet --force --no-checkout --")?.arg(&stand_in).arg(&**branch).run(&[REF_HOOK])?;
        let git_dir = Registration::named_by(&stand_in)?.ok_or_else(|| output::unexpected(b""))?;
        let registration = Registration { git_dir, folder: folder.to_owned() };
        registration.link()?;
        remove::tree(&scratch).map(|()| registration)
    }

    /// The three steps of `git worktree add`, of which the reset passes over the files that its index vouches for.
    fn check_out_with(&self, supplier: &dyn FileSupplier, worktree: &NewWorktree<'_>, tip: Id) -> Result<()> {
        let NewWorktree { folder, branch, .. } = *worktree;
        self.git("worktree add --quiet --no-checkout --lock --")?.arg(folder).arg(&**branch).run(&[REF_HOOK])?;
        fault::point("worktree-registered");
        let tree = Repository::at(folder, self.call)?.ok_or_else(|| output::unexpected(b""))?;
        let git = Cli { held: self.held, ..tree.git(self.needed_for) };
        git.reset_with(supplier, tip)?;
        Registration { git_dir: tree.layout.git_dir.clone(), folder: folder.to_owned() }.unlock()?;
        supplier.before_hook()?;
        self.hooks()?.after_checkout(folder, tip)
    }

    fn reset_with(&self, supplier: &dyn FileSupplier, tip: Id) -> Result<()> {
        let (changes, config) = (self.changes(None, tip)?, self.config()?);
        let files = self.reusable(&changes, &self.scratch()?)?;
        let supplied = supplier.supply(&files)?;
        let vouched = files.iter().zip(&supplied).filter(|(_, stamp)| stamp.is_some()).filter_map(|(file, &stamp)| {
            let at = changes.binary_search_by_key(&file.path, |change| &change.path).ok()?;
            Some(EntryUpdate { stamp, ..EntryUpdate::pending(&changes[at]) })
        });
        // A draft, since a worktree that has an index counts as complete.
        let draft = Drafts::of(self.layout).next;
        self.write_index(&draft, vouched)?;
        let reset = self.git("reset --hard --no-recurse-submodules --quiet")?;
        reset.wherever_its_files_are().on_index(&draft).run(&[REF_HOOK])?;

        // Git has run hooks since it wrote the files.
        let index = Index::load(&draft, &config).ok();
        let written = |file: &Reusable<'_>| {
            let found = fs::symlink_metadata(file.path.under(&self.layout.top)).ok()?;
            index.as_ref()?.has_same_mtime(file.path, &found).then(|| Stamp::of(&found))
        };
        let stamps: Vec<_> = files.iter().zip(supplied).map(|(file, stamp)| stamp.or_else(|| written(file))).collect();
        supplier.remember(&files, &stamps)?;
        platform::rename(&draft, self.layout.index()).cannot("write", &self.layout.index())
    }

    pub fn check_out_unregistered(&self, folder: &Path, tip: Id, supplier: &dyn FileSupplier) -> Result<()> {
        self.config()?;
        let layout = Layout { top: folder.to_owned(), ..self.layout.clone() };
        let git = Cli { layout: &layout, ..*self };
        let changes = self.changes(None, tip)?;
        let scratch = self.scratch()?;
        let files = git.reusable(&changes, &scratch)?;
        let supplied = supplier.supply(&files)?;
        let missing = files.iter().zip(&supplied).filter(|(_, stamp)| stamp.is_none()).map(|(file, _)| file.path);
        let write = git.git("checkout-index -z --stdin")?.wherever_its_files_are().on_index(&scratch.index());
        self.call.step("checkout", || write.records(missing.map(|path| path.as_bytes())).read())?;
        let written = |file: &Reusable<'_>| fs::symlink_metadata(file.path.under(folder)).ok().as_ref().map(Stamp::of);
        let stamps: Vec<_> = files.iter().zip(supplied).map(|(file, stamp)| stamp.or_else(|| written(file))).collect();
        supplier.remember(&files, &stamps)
    }

    /// Leaves all of `changes` in `scratch`.
    fn reusable<'a>(&self, changes: &'a [Change], scratch: &Scratch) -> Result<Vec<Reusable<'a>>> {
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
        self.write_index(&scratch.index(), changes.iter().map(EntryUpdate::pending))?;
        let question = self.git("check-attr --cached -z --stdin")?.args(CONVERTING).wherever_its_files_are();
        let listed = question.on_index(&scratch.index()).records(changes.iter().map(|it| it.path.as_bytes())).read()?;
        // Each answer is a path, an attribute and its value.
        let values: Vec<_> = listed.split_str("\0").skip(2).step_by(3).collect();
        let (answers, index) = (values.as_chunks().0, Index::empty(&config));
        if answers.len() != changes.len() {
            return Err(output::unexpected(&listed));
        }
        Ok(changes.iter().zip(answers).filter_map(|(file, &said)| reusable_by(said, file, &index, &config)).collect())
    }

    fn write_index(&self, file: &Path, entries: impl Iterator<Item = EntryUpdate>) -> Result<()> {
        let mut index = Index::empty(&*self.config()?);
        index.apply(entries);
        fs::write(file, index.encode()?).cannot("write", file)
    }
}
