//! Refs, HEAD and reflogs.
//!
//! `store` reads them all, in either format: loose files with `packed`, or a `reftable`. `revision` resolves the names
//! that callers give.
//!
//! No library writes the files, because the locks of a killed process must be recognisable as ours. Git writes a
//! reftable, as one step of a verb that stays in process.

mod packed;
pub mod reflog;
mod reftable;
pub mod revision;
mod store;
pub mod update;

use std::{
    fs,
    ops::Range,
    path::Path,
    time::{Duration, Instant},
};

use bstr::ByteSlice;

use super::{
    BranchName, Repository,
    cli::Cli,
    failure::UNWRITABLE_REF,
    layout::Layout,
    lock::{GitLock, held_by_another_program},
    model::*,
    native::{Attempt, Native, Plan, Stop, allow::Topic, decline},
    temporary,
};
use crate::{
    error::{Code, Error, Result, fail},
    fault,
    fs::{RepoPath, confined, remove, stamp::Stamp},
};
use reflog::LogEntry;
use reftable::Stack;
pub use store::{RefFormat, RefStore};

pub const WRITING_A_REFTABLE: &str = "writing to its reftable";
/// All writers of a repository share the one lock of its reftable.
const PATIENCE_WITH_A_REFTABLE: Duration = Duration::from_secs(10);

impl Repository {
    /// Reads the refs without starting git, on either route, unless only git can read them.
    pub(super) fn read_refs<T>(
        &self,
        read: impl FnOnce(RefStore<'_>) -> Attempt<T>,
        through_git: impl FnOnce(&Cli<'_>) -> Result<T>,
    ) -> Result<T> {
        read(RefStore::of(&self.layout)?).or_else(|stop| match stop {
            Stop::Declined(reason) => through_git(&self.git(&reason)),
            Stop::Failed(failure) => Err(failure),
        })
    }

    /// The branch that HEAD is on.
    pub fn branch(&self) -> Result<Option<BranchName>> {
        self.read_refs(|refs| refs.head_branch(), |git| git.head_branch())
    }

    /// Lets a call fail before its first change, if it could not write a ref.
    pub fn require_writable_refs(&self) -> Result<()> {
        if RefFormat::of(&self.layout)? == RefFormat::Reftable { self.require_git(WRITING_A_REFTABLE) } else { Ok(()) }
    }
}

fn read_packed(layout: &Layout) -> Result<Vec<u8>> {
    Ok(store::read_file(&layout.common_dir.join("packed-refs"))?.unwrap_or_default())
}

fn packed_line(packed: &[u8], name: &str) -> Option<Range<usize>> {
    let ending = format!(" {name}\n");
    let name_start = packed.find(&ending)?;
    Some(packed[..name_start].rfind_byte(b'\n').map_or(0, |newline| newline + 1)..name_start + ending.len())
}

fn unwritable(name: &str) -> impl Fn(Error) -> Error {
    move |cause| cause.context(format!("{UNWRITABLE_REF} '{name}'"))
}

/// For git's failure to move a ref. `check` is a new look at the ref, which tells if another program was faster.
fn unless_moved(failure: Error, check: Attempt<()>) -> Error {
    match check {
        Err(Stop::Failed(moved)) if failure.code == Code::GitFailed && moved.code == Code::FileChanged => moved,
        _ => failure,
    }
}

impl Native {
    pub fn refs(&self) -> RefStore<'_> {
        RefStore::with(&self.layout, self.ref_format)
    }

    pub fn has_reftable(&self) -> bool {
        self.ref_format == RefFormat::Reftable
    }

    pub fn head(&self) -> Attempt<Head> {
        let branch = self.refs().head_branch()?;
        let commit = branch.as_ref().map_or_else(|| self.read_ref("HEAD"), |branch| self.branch_tip(branch))?;
        Ok(Head { branch, commit })
    }

    pub fn branch_tip(&self, branch: &BranchName) -> Attempt<Option<Id>> {
        self.read_ref(&branch.full_name())
    }

    pub fn read_ref(&self, name: &str) -> Attempt<Option<Id>> {
        self.refs().read(name, self.objects.hash_kind())
    }

    fn require_head(&self, expected: &Head) -> Attempt<()> {
        if self.head()? != *expected {
            let top = self.layout.top.display();
            fail!(FileChanged, "cannot lock ref 'HEAD': another program moved it in {top}. Try again");
        }
        Ok(())
    }

    pub fn has_refs_below(&self, folder: &str) -> Attempt<bool> {
        self.refs().has_any_below(folder, self.objects.hash_kind())
    }

    pub fn allow_writing_refs(&self) -> Attempt<()> {
        self.allow(&[Topic::Refs])?;
        if self.has_reftable() {
            self.allow_git(WRITING_A_REFTABLE)?;
        }
        // Our files are renamed in from the git folder, so they could neither follow a link nor reach another disk.
        let common_dir = &self.layout.common_dir;
        let device =
            |name| fs::symlink_metadata(common_dir.join(name)).ok().map(|it| (it.is_symlink(), Stamp::of(&it).device));
        let here = device(".");
        if ["refs/heads", "packed-refs"].into_iter().filter_map(device).any(|found| Some(found) != here) {
            decline!("refs that lie elsewhere");
        }
        self.allow_without_hooks(&["reference-transaction"], &[])
    }

    /// Has git change the reftable. An abort ends only the wait for it, since a git that is killed leaves its lock.
    fn write_reftable(&self, write: impl FnOnce(&Cli<'_>) -> Result<()>) -> Result<()> {
        let locks = [&self.layout.common_dir, &self.layout.git_dir].map(|folder| Stack::of(folder).lock_file());
        let deadline = Instant::now() + PATIENCE_WITH_A_REFTABLE;
        self.call.wait_until("the lock of the reftable", || match locks.iter().find(|it| it.exists()) {
            Some(lock) if Instant::now() > deadline => {
                Err(held_by_another_program(lock).context("cannot lock references"))
            }
            held => Ok(held.is_none().then_some(())),
        })?;
        self.call.shielding(|| write(&self.git(WRITING_A_REFTABLE)))
    }

    /// `folder` is the git folder that holds the ref.
    pub fn lock_ref(&self, folder: &Path, name: &str) -> Result<GitLock> {
        let lock = GitLock::acquire(&self.call, &self.layout, &folder.join(name));
        lock.map_err(|cause| cause.context(format!("cannot lock ref '{name}'")))
    }

    pub fn write_ref(&self, folder: &Path, name: &str, id: Id) -> Result<()> {
        temporary::replace(&self.layout, &folder.join(name), format!("{id}\n").as_bytes(), None)
            .map_err(unwritable(name))
    }

    pub fn create_branch(&self, branch: &BranchName, tip: Id, start: &str) -> Attempt<Plan<'_>> {
        self.allow_writing_refs()?;
        let entry = LogEntry::new(self, &format!("branch: Created from {start}"))?;
        let (shared, name) = (&self.layout.common_dir, branch.full_name());
        for above in branch.parents() {
            if self.branch_tip(&above)?.is_some() {
                fail!(BranchExists, "The branch {branch} cannot be created, because the branch {above} exists");
            }
        }
        let lock = (!self.has_reftable()).then(|| self.lock_ref(shared, &name)).transpose()?;
        if self.read_ref(&name)?.is_some() {
            fail!(BranchExists, "The branch {branch} already exists");
        }
        let file = shared.join(&name);
        if file.is_dir() && confined::remove_empty_folders(&file).is_err() || self.has_refs_below(&name)? {
            fail!(BranchExists, "The branch {branch} cannot be created, because a branch below {branch}/ exists");
        }
        if self.has_reftable() {
            let (branch, start) = (branch.clone(), start.to_owned());
            return Plan::to(move || self.write_reftable(|git| git.create_branch(&branch, tip, &start)));
        }
        Plan::to(move || {
            let _lock = lock;
            entry.append(&shared.join("logs").join(&name), None, tip).map_err(unwritable(&name))?;
            self.write_ref(shared, &name, tip)
        })
    }

    pub fn set_ref<'a>(&'a self, name: &'a str, commit: Id) -> Attempt<Plan<'a>> {
        self.allow_writing_refs()?;
        if self.has_reftable() {
            return Plan::to(move || self.write_reftable(|git| git.set_ref(name, commit)));
        }
        Plan::to(move || {
            let _lock = self.lock_ref(&self.layout.common_dir, name)?;
            self.write_ref(&self.layout.common_dir, name, commit)
        })
    }

    pub fn delete_branch(&self, branch: &BranchName) -> Attempt<Plan<'_>> {
        let (settings, deletion) = (self.delete_settings_of(branch)?, self.delete_ref(&branch.full_name())?);
        Plan::to(move || deletion.apply().and_then(|()| settings.apply()))
    }

    pub fn delete_ref(&self, name: &str) -> Attempt<Plan<'_>> {
        self.allow_writing_refs()?;
        let (shared, name) = (&self.layout.common_dir, name.to_owned());
        if self.has_reftable() {
            return Plan::to(move || self.write_reftable(|git| git.delete_ref(&name)));
        }
        Plan::to(move || {
            let folders = [shared.clone(), shared.join("logs")];
            let locks = (self.lock_ref(shared, &name)?, self.lock_ref(shared, "packed-refs")?);
            let mut packed = read_packed(&self.layout)?;
            if let Some(line) = packed_line(&packed, &name) {
                packed.drain(line);
                temporary::replace(&self.layout, &shared.join("packed-refs"), &packed, None)
                    .map_err(unwritable(&name))?;
            }
            folders.iter().try_for_each(|folder| remove::file(&folder.join(&name)))?;
            drop(locks);
            // Git keeps the first two levels, such as `refs/heads`.
            let emptied = RepoPath::new(name.as_bytes())?.parents().skip(2).collect::<Vec<_>>();
            for folder in &folders {
                let _ = emptied.iter().rev().try_for_each(|emptied| fs::remove_dir(emptied.under(folder)));
            }
            Ok(())
        })
    }
}

/// The right to move HEAD, and its branch, on from where they were seen.
pub struct HeadUpdate<'a> {
    native: &'a Native,
    from: &'a Head,
    entry: LogEntry,
    /// None in a reftable, where git compares and writes in one step.
    _locks: Vec<GitLock>,
}

impl<'a> HeadUpdate<'a> {
    /// For a plan that will [`lock`](Self::lock) when it can no longer decline.
    pub fn allow(native: &Native) -> Attempt<()> {
        native.allow_writing_refs().and_then(|()| LogEntry::new(native, "").map(drop))
    }

    pub fn lock(native: &'a Native, from: &'a Head, reason: &str) -> Attempt<Self> {
        native.allow_writing_refs()?;
        let (Layout { git_dir, common_dir, .. }, entry) = (&native.layout, LogEntry::new(native, reason)?);
        let mut locks = Vec::new();
        if !native.has_reftable() {
            locks.push(native.lock_ref(git_dir, "HEAD")?);
            locks.extend(from.branch.as_ref().map(|it| native.lock_ref(common_dir, &it.full_name())).transpose()?);
        }
        native.require_head(from)?;
        Ok(Self { native, from, entry, _locks: locks })
    }

    pub fn commit(self, to: Id) -> Result<()> {
        let Self { native, from, entry, .. } = &self;
        let log = |folder: &Path, name: &str| {
            entry.append(&folder.join("logs").join(name), from.commit, to).map_err(unwritable(name))
        };
        fault::point("ref-locked");
        if native.has_reftable() {
            let moved = native.write_reftable(|git| git.move_head(from, to, &entry.reason));
            return moved.map_err(|failure| unless_moved(failure, native.require_head(from)));
        }
        let Layout { git_dir, common_dir, .. } = &native.layout;
        log(git_dir, "HEAD")?;
        match from.branch.as_ref().map(BranchName::full_name) {
            Some(name) => log(common_dir, &name).and_then(|()| native.write_ref(common_dir, &name, to)),
            None => native.write_ref(git_dir, "HEAD", to),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packed_ref_is_found_by_its_whole_name() {
        let packed = b"# pack-refs\n1111 refs/heads/a/b\n2222 refs/heads/a\n3333 refs/heads/ab\n";
        assert_eq!(packed_line(packed, "refs/heads/a").map(|line| &packed[line]), Some(&b"2222 refs/heads/a\n"[..]));
        assert_eq!(packed_line(packed, "refs/heads/b"), None);
    }
}
