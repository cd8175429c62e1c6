//! The files by which git knows that a command has stopped half-way, and that the next commit concludes it.

use std::fs;

use bstr::ByteSlice;

use crate::{
    error::{IoContext, Result},
    fs::remove,
    git::{Repository, WriteVerbs, model::*, temporary},
};

/// What goes with a merge's marker.
const WITH_A_MERGE: [&str; 4] = ["AUTO_MERGE", "MERGE_MODE", "MERGE_MSG", "MERGE_RR"];
const AUTOSTASH: &str = "MERGE_AUTOSTASH";

impl Repository {
    /// The commit that an unfinished merge brings in.
    pub fn merge_head(&self) -> Result<Option<Id>> {
        if self.unfinished()? != Some(Unfinished::MERGE) {
            return Ok(None);
        }
        Ok(self.commits_in(Unfinished::MERGE.marker)?.first().copied())
    }

    /// What is unfinished, but for a `git am` that has stopped. That stays on its branch, and a commit does not affect it.
    pub fn unfinished_but_for_am(&self) -> Result<Option<Unfinished>> {
        Ok(self.unfinished()?.filter(|it| !self.layout.git_dir.join(it.marker).join("applying").exists()))
    }

    /// The commits that a marker's file names. A reftable leaves only MERGE_HEAD a file.
    pub fn commits_in(&self, marker: &str) -> Result<Vec<Id>> {
        Ok(self.read_state(marker)?.fields().filter_map(|hex| Id::from_hex(hex).ok()).collect())
    }

    pub fn merge_message_so_far(&self) -> Result<Vec<u8>> {
        self.read_state("MERGE_MSG")
    }

    /// Lets the user undo a merge with `git reset ORIG_HEAD`.
    pub fn remember_origin(&self, from: &Head) -> Result<()> {
        from.commit.map_or(Ok(()), |commit| self.set_pseudo_ref("ORIG_HEAD", commit))
    }

    /// Writes the marker last, since the merge counts as under way from then on.
    pub fn note_merge(&self, tip: Id, message: &[u8], is_fast_forward_forbidden: bool) -> Result<()> {
        self.write_state("MERGE_MSG", message)?;
        self.write_state("MERGE_MODE", if is_fast_forward_forbidden { b"no-ff" } else { b"" })?;
        self.write_state(Unfinished::MERGE.marker, format!("{tip}\n").as_bytes())
    }

    /// As `git merge --quit`.
    pub fn forget_merge(&self) -> Result<()> {
        let git_dir = &self.layout.git_dir;
        // Git moves an autostash to the list of stashes.
        if self.layout.has_reftable() || git_dir.join(AUTOSTASH).exists() {
            return self.git("an unfinished merge").quit_merge();
        }
        let mut files = WITH_A_MERGE.into_iter().chain([Unfinished::MERGE.marker]);
        files.try_for_each(|name| remove::file(&git_dir.join(name)))
    }

    /// Ends a cherry-pick or a revert without a commit. The rest of a series stays to be done, as after `git commit`.
    pub fn forget_pick(&self) -> Result<()> {
        let is_pick = |kind: &Unfinished| kind.ends_with_a_commit() && *kind != Unfinished::MERGE;
        let Some(Unfinished { marker, .. }) = self.unfinished()?.filter(is_pick) else { return Ok(()) };
        let mut files = WITH_A_MERGE.into_iter().chain([marker]);
        files.try_for_each(|name| remove::file(&self.layout.git_dir.join(name)))?;
        if self.layout.has_reftable() { self.git("a reftable").write_ref_without_hooks(marker, None) } else { Ok(()) }
    }

    /// Forgets whatever git is in the middle of. Runs no hook.
    pub fn forget_unfinished(&self) -> Result<()> {
        let markers = Unfinished::ALL.map(|kind| kind.marker);
        let mut files = markers.into_iter().chain(WITH_A_MERGE).chain([AUTOSTASH, "REBASE_HEAD"]);
        files.try_for_each(|name| remove::tree(&self.layout.git_dir.join(name)))?;
        match self.unfinished()? {
            Some(in_reftable) => self.git("a reftable").write_ref_without_hooks(in_reftable.marker, None),
            None => Ok(()),
        }
    }

    /// Has the next commit conclude a merge, a cherry-pick or a revert of `commits`. Runs no hook.
    pub fn note_unfinished(&self, kind: Unfinished, commits: &[Id], message: &str) -> Result<()> {
        self.write_state("MERGE_MSG", message.as_bytes())?;
        if kind != Unfinished::MERGE && self.layout.has_reftable() {
            return self.git("a reftable").write_ref_without_hooks(kind.marker, commits.first().copied());
        }
        let lines: String = commits.iter().map(|commit| format!("{commit}\n")).collect();
        self.write_state(kind.marker, lines.as_bytes())
    }

    /// Empty if there is no such file.
    fn read_state(&self, name: &str) -> Result<Vec<u8>> {
        let file = self.layout.git_dir.join(name);
        Ok(fs::read(&file).unless_missing("read", &file)?.unwrap_or_default())
    }

    fn write_state(&self, name: &str, content: &[u8]) -> Result<()> {
        temporary::replace(&self.layout, &self.layout.git_dir.join(name), content, None)
    }
}
