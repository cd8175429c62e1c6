//! Repositories inside this one, such as submodules. Each is asked in the same way as this one.

use std::collections::HashSet;

use super::Look;
use crate::{
    fs::{RepoPath, RepoPathBuf},
    git::{
        layout::Layout,
        model::*,
        native::{Attempt, Native, allow::Topic, decline},
        objects::{from_libgit2, to_libgit2},
    },
};

impl Native {
    fn submodule(&self, path: &RepoPath) -> Attempt<Self> {
        let Ok(Some(layout)) = Layout::at(&path.under(&self.layout.top)) else {
            decline!("the broken submodule {path}")
        };
        let submodule = Self::open(&layout, &self.call, None)?;
        if submodule.objects.hash_kind() != self.objects.hash_kind() {
            decline!("the submodule {path}, which has another hash");
        }
        Ok(submodule)
    }

    /// The entry that `git add` would make for it.
    pub fn pointer_to(&self, path: &RepoPath) -> Attempt<Entry> {
        match self.submodule(path)?.head()?.commit {
            Some(id) => Ok(Entry { mode: Mode::Submodule, id }),
            None => decline!("the submodule {path}, which has no commit"),
        }
    }

    pub fn has_changes_inside(&self, path: &RepoPath) -> Attempt<bool> {
        let submodule = self.submodule(path)?;
        if submodule.status(Look::Everything)?.is_clean() {
            return Ok(false);
        }
        if submodule.config.get("status.showuntrackedfiles").is_some() || submodule.may_ignore_submodules() {
            decline!("the settings of the submodule {path}");
        }
        Ok(true)
    }

    /// Whether a setting may tell git to overlook a submodule's changes.
    pub fn may_ignore_submodules(&self) -> bool {
        let is_about_it =
            |key: &str| key == "diff.ignoresubmodules" || key.starts_with("submodule.") && key.ends_with(".ignore");
        let declared = std::fs::read_to_string(self.layout.top.join(".gitmodules"));
        self.config.iter().any(|(key, _)| is_about_it(key))
            || declared.is_ok_and(|text| text.to_lowercase().contains("ignore"))
    }

    pub fn submodules_not_added(&self) -> Attempt<Vec<RepoPathBuf>> {
        if self.may_ignore_submodules() {
            decline!("a submodule that git add may pass over");
        }
        Ok(Vec::new())
    }

    pub fn commits_not_under(&self, holders: &[&str], also: &[Id], except: &[Id]) -> Attempt<HashSet<Id>> {
        self.allow(&[Topic::History])?;
        if self.layout.common_dir.join("worktrees").exists() {
            decline!("a nested repository that has worktrees");
        }
        let (head, repository) = (self.head()?.commit, self.objects.libgit2()?);
        let stored = |ids: &[Id]| -> Attempt<Vec<Id>> {
            let found = ids.iter().map(|id| Ok(self.objects.contains(*id)?.then_some(*id)));
            found.filter_map(Result::transpose).collect()
        };
        let also = stored(also)?;
        let except = stored(except)?;
        let list = || {
            let mut walk = repository.revwalk()?;
            walk.push_glob("refs/*")?;
            head.iter().chain(&also).try_for_each(|id| walk.push(to_libgit2(*id)?))?;
            holders.iter().try_for_each(|folder| walk.hide_glob(&format!("{folder}/*")))?;
            except.iter().try_for_each(|id| walk.hide(to_libgit2(*id)?))?;
            walk.map(|id| id.map(from_libgit2)).collect::<Result<_, git2::Error>>()
        };
        list().or_else(|cause| decline!("a history that libgit2 cannot read ({})", cause.message()))
    }
}
