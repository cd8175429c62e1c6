//! Refs and HEAD, as loose files and in `packed-refs`.
//!
//! No library writes them, because the locks of a killed process must be recognisable as ours. `packed` looks a name
//! up in `packed-refs`, and `revision` resolves the names that callers give.

mod packed;
pub mod reflog;
pub mod revision;
pub mod update;

use std::{fs, io, ops::Range, path::Path};

use bstr::ByteSlice;

use super::{
    BranchName,
    failure::UNWRITABLE_REF,
    layout::Layout,
    lock::GitLock,
    model::*,
    native::{Attempt, Native, Plan, allow::Topic, decline},
    temporary,
};
use crate::{
    error::{Error, IoContext, Result, fail},
    fault,
    fs::{RepoPath, confined, platform, remove, stamp::Stamp},
};
use packed::PackedRefs;
use reflog::LogEntry;

pub fn head_branch(layout: &Layout) -> Attempt<Option<BranchName>> {
    let Some(text) = read_loose(&layout.git_dir.join("HEAD"))? else { decline!("a missing HEAD") };
    match text.strip_prefix(b"ref:").map(|name| BranchName::of_ref(name.trim_ascii().to_str().ok()?)) {
        // Reftable leaves such a HEAD, to keep out the programs that cannot read reftables.
        Some(None) => decline!("its way of storing refs (reftable)"),
        branch => Ok(branch.flatten()),
    }
}

/// Whether `git replace` has put some object in the place of another.
pub fn has_replacements(native: &Native) -> Attempt<bool> {
    let folder = native.layout.common_dir.join("refs/replace");
    let loose = fs::read_dir(&folder).unless_missing("list", &folder)?;
    Ok(loose.is_some_and(|mut entries| entries.next().is_some())
        || native.packed_refs()?.has_any_below("refs/replace")?)
}

fn read_loose(file: &Path) -> Result<Option<Vec<u8>>> {
    match platform::read(file) {
        Err(cause) if matches!(cause.kind(), io::ErrorKind::IsADirectory | io::ErrorKind::InvalidFilename) => Ok(None),
        text => text.unless_missing("read", file),
    }
}

fn read_packed(layout: &Layout) -> Result<Vec<u8>> {
    Ok(read_loose(&layout.common_dir.join("packed-refs"))?.unwrap_or_default())
}

fn packed_line(packed: &[u8], name: &str) -> Option<Range<usize>> {
    let ending = format!(" {name}\n");
    let name_start = packed.find(&ending)?;
    Some(packed[..name_start].rfind_byte(b'\n').map_or(0, |newline| newline + 1)..name_start + ending.len())
}

fn unwritable(name: &str) -> impl Fn(Error) -> Error {
    move |cause| cause.context(format!("{UNWRITABLE_REF} '{name}'"))
}

impl Native {
    pub fn head(&self) -> Attempt<Head> {
        let branch = head_branch(&self.layout)?;
        let commit = match &branch {
            Some(branch) => self.branch_tip(branch)?,
            None => read_loose(&self.layout.git_dir.join("HEAD"))?.map(|text| self.parse_loose(&text)).transpose()?,
        };
        Ok(Head { branch, commit })
    }

    pub fn branch_tip(&self, branch: &BranchName) -> Attempt<Option<Id>> {
        self.read_ref(&branch.full_name())
    }

    pub fn read_ref(&self, name: &str) -> Attempt<Option<Id>> {
        // The loose file comes first, because git packs a ref before it deletes the loose file.
        if let Some(text) = read_loose(&self.layout.common_dir.join(name))? {
            return self.parse_loose(&text).map(Some);
        }
        self.packed_refs()?.find(name)
    }

    fn packed_refs(&self) -> Attempt<PackedRefs> {
        PackedRefs::open(&self.layout.common_dir, self.objects.hash_kind())
    }

    fn parse_loose(&self, text: &[u8]) -> Attempt<Id> {
        match Id::from_hex(text.trim_ascii()) {
            Ok(id) if id.kind() == self.objects.hash_kind() => Ok(id),
            _ => decline!("a ref that is symbolic or damaged"),
        }
    }

    pub fn allow_writing_refs(&self) -> Attempt<()> {
        self.allow(&[Topic::Refs])?;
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
        let (lock, file) = (self.lock_ref(shared, &name)?, shared.join(&name));
        if self.read_ref(&name)?.is_some() {
            fail!(BranchExists, "The branch {branch} already exists");
        }
        if read_packed(&self.layout)?.contains_str(format!(" {name}/"))
            || file.is_dir() && confined::remove_empty_folders(&file).is_err()
        {
            fail!(BranchExists, "The branch {branch} cannot be created, because a branch below {branch}/ exists");
        }
        Plan::to(move || {
            let _lock = lock;
            entry.append(&shared.join("logs").join(&name), None, tip).map_err(unwritable(&name))?;
            self.write_ref(shared, &name, tip)
        })
    }

    pub fn set_ref<'a>(&'a self, name: &'a str, commit: Id) -> Attempt<Plan<'a>> {
        self.allow_writing_refs()?;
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
    _locks: (GitLock, Option<GitLock>),
}

impl<'a> HeadUpdate<'a> {
    /// For a plan that will [`lock`](Self::lock) when it can no longer decline.
    pub fn allow(native: &Native) -> Attempt<()> {
        native.allow_writing_refs().and_then(|()| LogEntry::new(native, "").map(drop))
    }

    pub fn lock(native: &'a Native, from: &'a Head, reason: &str) -> Attempt<Self> {
        native.allow_writing_refs()?;
        let (Layout { top, git_dir, common_dir }, entry) = (&native.layout, LogEntry::new(native, reason)?);
        let lock_branch = |branch: &BranchName| native.lock_ref(common_dir, &branch.full_name());
        let locks = (native.lock_ref(git_dir, "HEAD")?, from.branch.as_ref().map(lock_branch).transpose()?);
        if native.head()? != *from {
            fail!(FileChanged, "cannot lock ref 'HEAD': another program moved it in {}. Try again", top.display());
        }
        Ok(Self { native, from, entry, _locks: locks })
    }

    pub fn commit(self, to: Id) -> Result<()> {
        let Self { native, from, entry, .. } = &self;
        let log = |folder: &Path, name: &str| {
            entry.append(&folder.join("logs").join(name), from.commit, to).map_err(unwritable(name))
        };
        fault::point("ref-locked");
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
