//! The copies of a submodule that the repository's other working trees have. They spare it the network.

use std::fs;

use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPath, RepoPathBuf,
        copy::{Copier, Original},
        walk,
    },
    git::{Id, IfDamaged, ObjectKind, Registration, Repository, Submodule},
    tree::{discarded, locked::Owner, nested},
};

const LFS_OBJECTS: &RepoPath = RepoPath::from_checked(b"lfs/objects");

/// The counterparts of one working tree or submodule. The root's comes first.
pub struct Copies(Vec<Repository>);

pub fn git_dir_of(submodule: &Submodule) -> RepoPathBuf {
    nested::MODULES.join(&submodule.name)
}

impl Copies {
    pub fn only(root: &Repository) -> Self {
        Self(vec![root.reopened(&root.call)])
    }

    /// All the other working trees.
    pub fn beside(tree: &Repository) -> Result<Self> {
        let Repository { layout, call, .. } = tree;
        let main = Repository::at(&layout.main_top(), call).if_damaged(None)?;
        let main = match main.filter(|main| main.layout.git_dir == layout.common_dir) {
            None => Repository::bare(&layout.common_dir, call)?,
            found => found,
        };
        let linked = Registration::all(layout)?;
        let all = main.into_iter().chain(linked.iter().map(|registration| tree.registered(registration)));
        Ok(Self(all.filter(|other| other.layout.git_dir != layout.git_dir).collect()))
    }

    /// Adds the worktrees that have been removed, as far as their submodules are kept.
    pub fn and_discarded(mut self, root: &Repository) -> Result<Self> {
        self.0.extend(discarded::with_submodules(root)?.iter().map(|registration| root.registered(registration)));
        Ok(self)
    }

    /// Their copies of one submodule.
    pub fn of(&self, submodule: &Submodule) -> Result<Self> {
        let mut found: Vec<Repository> = Vec::new();
        for owner in &self.0 {
            let is_new = |copy: &Repository| found.iter().all(|known| known.layout.git_dir != copy.layout.git_dir);
            let copy = copy_in(owner, submodule)?.filter(is_new);
            found.extend(copy);
        }
        Ok(Self(found))
    }

    pub fn first(&self) -> Option<&Repository> {
        self.0.first()
    }

    /// Gets `inner` a commit. Its own remote is asked last.
    pub fn fetch(&self, inner: &Repository, commit: Id, owner: Owner) -> Result<()> {
        // What counts as pushed in the root then does so in the item. The user's remote branches are left alone.
        if let Some(source) = self.first().filter(|_| owner == Owner::Item) {
            inner.fetch_copy(source).if_damaged(())?;
        }
        if self.supply(inner, commit)? { Ok(()) } else { inner.fetch_commit(commit) }
    }

    /// Whether `inner` has the commit, now that the copies have been asked for it.
    pub fn supply(&self, inner: &Repository, commit: Id) -> Result<bool> {
        let mut sources = self.0.iter();
        while !inner.reopened(&inner.call).missing(ObjectKind::Commit, &[commit])?.is_empty() {
            let Some(source) = sources.next() else { return Ok(false) };
            inner.fetch_from(source, commit).if_damaged(())?;
        }
        Ok(true)
    }

    /// Git LFS keeps the content of its files beside the objects, where neither a clone nor a fetch looks.
    pub fn share_lfs_objects(&self, inner: &Repository) -> Result<()> {
        let (call, to) = (&inner.call, &inner.layout.common_dir);
        for from in self.0.iter().map(|source| &source.layout.common_dir) {
            let mut objects = walk::files(call, from, LFS_OBJECTS)?;
            objects.retain(|object| !object.under(to).exists());
            if objects.is_empty() {
                continue;
            }
            fs::create_dir_all(LFS_OBJECTS.under(to)).cannot("create", to)?;
            let phase = call.phase("copy", Some(objects.len() as u64));
            let copier = Copier { call, from, to, original: Original::IsShared, phase: &phase };
            objects.iter().try_for_each(|object| copier.copy(object))?;
            phase.finish();
        }
        Ok(())
    }
}

/// Git keeps a submodule's repository under its name, also while it is not checked out. One that was cloned by hand
/// lies at its path.
fn copy_in(owner: &Repository, submodule: &Submodule) -> Result<Option<Repository>> {
    let Repository { layout, call, .. } = owner;
    for git_dir in [&layout.git_dir, &layout.common_dir] {
        if let Some(found) = Repository::bare(&git_dir_of(submodule).under(git_dir), call)? {
            return Ok(Some(found));
        }
    }
    Repository::at(&submodule.path.under(owner.top()), call).if_damaged(None)
}
