//! The files and refs by which git knows that a command has stopped half-way, and that the next commit concludes it.

use std::{fs, path::Path};

use crate::{
    error::{Code, IoContext, Result, error},
    fs::remove,
    git::{
        IfDamaged, Repository, WriteVerbs,
        model::*,
        native::Stop,
        refs::{RefFormat, RefStore, WRITING_A_REFTABLE},
        temporary,
    },
};

/// What goes with a merge's marker.
const WITH_A_MERGE: [&str; 4] = ["AUTO_MERGE", "MERGE_MODE", "MERGE_MSG", "MERGE_RR"];
const AUTOSTASH: &str = "MERGE_AUTOSTASH";
/// Where git notes the edits that it has put away for the time of a rebase or a merge.
const AUTOSTASHES: [&str; 3] = ["rebase-merge/autostash", "rebase-apply/autostash", AUTOSTASH];
/// A working tree's own refs that may hold work: the user's, and the steps of a rebase that keeps merges.
const OWN_REFS: [&str; 2] = ["refs/worktree", "refs/rewritten"];

impl Repository {
    pub fn unfinished(&self) -> Result<Option<Unfinished>> {
        self.call.check()?;
        for kind in Unfinished::ALL {
            if self.has_state(kind.marker)? {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    /// Whether git has left this piece of a command's state, such as AUTO_MERGE.
    pub fn has_state(&self, name: &str) -> Result<bool> {
        self.read_refs(|refs| refs.has_state(name), |git| Ok(git.id_of(name)?.is_some()))
    }

    /// The commits that a piece of state names, such as a marker or a detached HEAD.
    pub fn commits_in(&self, name: &str) -> Result<Vec<Id>> {
        self.read_refs(|refs| refs.ids_in_state(name), |git| Ok(Vec::from_iter(git.id_of(name)?)))
    }

    /// The commits that only this working tree's state refers to, and that would go with its registration.
    pub fn commits_put_away(&self) -> Result<Vec<Id>> {
        // Refs that not even git can read hold nothing.
        let readable = |found: Result<Vec<Id>>| match found {
            Err(damage) if damage.code == Code::GitFailed => Err(damage).if_damaged(Vec::new()),
            found => found,
        };
        let mut commits = Vec::new();
        for name in AUTOSTASHES {
            commits.extend(readable(self.commits_in(name))?);
        }
        for folder in OWN_REFS {
            let named =
                readable(self.read_refs(|refs| refs.own_below(&self.call, folder), |git| git.ids_below(folder)))?;
            if !named.is_empty() {
                let others = self.missing(ObjectKind::Commit, &named)?;
                commits.extend(named.into_iter().filter(|id| !others.contains(id)));
            }
        }
        Ok(commits)
    }

    /// The commit that an unfinished merge brings in.
    pub fn merge_head(&self) -> Result<Option<Id>> {
        if !self.has_state(Unfinished::MERGE.marker)? || self.unfinished()? != Some(Unfinished::MERGE) {
            return Ok(None);
        }
        Ok(self.commits_in(Unfinished::MERGE.marker)?.first().copied())
    }

    /// What is unfinished, but for a `git am` that has stopped. That stays on its branch, and a commit does not affect it.
    pub fn unfinished_but_for_am(&self) -> Result<Option<Unfinished>> {
        Ok(self.unfinished()?.filter(|it| !self.layout.git_dir.join(it.marker).join("applying").exists()))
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
        // Git moves an autostash to the list of stashes.
        if self.has_state(AUTOSTASH)? {
            return self.git("an unfinished merge").quit_merge();
        }
        self.delete_state(WITH_A_MERGE.into_iter().chain([Unfinished::MERGE.marker]))
    }

    /// Ends a cherry-pick or a revert without a commit. The rest of a series stays to be done, as after `git commit`.
    pub fn forget_pick(&self) -> Result<()> {
        let is_pick = |kind: &Unfinished| kind.ends_with_a_commit() && *kind != Unfinished::MERGE;
        let Some(Unfinished { marker, .. }) = self.unfinished()?.filter(is_pick) else { return Ok(()) };
        self.delete_state(WITH_A_MERGE.into_iter().chain([marker]))
    }

    /// Forgets whatever git is in the middle of. Runs no hook.
    pub fn forget_unfinished(&self) -> Result<()> {
        let markers = Unfinished::ALL.map(|kind| kind.marker);
        self.delete_state(markers.into_iter().chain(WITH_A_MERGE).chain([AUTOSTASH, "REBASE_HEAD"]))
    }

    /// Has the next commit conclude a merge, a cherry-pick or a revert of `commits`. Runs no hook.
    pub fn note_unfinished(&self, kind: Unfinished, commits: &[Id], message: &str) -> Result<()> {
        self.write_state("MERGE_MSG", message.as_bytes())?;
        self.write_marker(kind.marker, commits)
    }

    /// Takes up the merge, cherry-pick or revert that a registration was in, which is now kept in `folder`.
    pub fn resume_from(&self, folder: &Path) -> Result<()> {
        let kept = RefStore::kept_in(folder)?;
        for Unfinished { marker, .. } in Unfinished::ALL.into_iter().filter(|kind| kind.ends_with_a_commit()) {
            let commits = kept.ids_in_state(marker).map_err(|stop| match stop {
                Stop::Declined(reason) => error!(UnsupportedFormat, "{} has {reason}", folder.display()),
                Stop::Failed(failure) => failure,
            })?;
            if !commits.is_empty() {
                self.write_marker(marker, &commits)?;
            }
        }
        Ok(())
    }

    /// Leaves in `folder` what [`resume_from`](Self::resume_from) needs, for a working tree that stays.
    pub fn keep_markers_in(&self, folder: &Path) -> Result<()> {
        for Unfinished { marker, .. } in Unfinished::ALL.into_iter().filter(|kind| kind.ends_with_a_commit()) {
            let (commits, file) = (self.commits_in(marker)?, folder.join(marker));
            if !commits.is_empty() {
                fs::create_dir_all(folder)
                    .and_then(|()| fs::write(&file, lines_of(&commits)))
                    .cannot("write", &file)?;
            }
        }
        Ok(())
    }

    fn write_marker(&self, marker: &str, commits: &[Id]) -> Result<()> {
        if RefFormat::of(&self.layout)?.has_file_for(marker) {
            return self.write_state(marker, lines_of(commits).as_bytes());
        }
        self.git(WRITING_A_REFTABLE).write_ref_without_hooks(marker, commits.first().copied())
    }

    fn delete_state(&self, names: impl Iterator<Item = &'static str>) -> Result<()> {
        let format = RefFormat::of(&self.layout)?;
        for name in names {
            if format.has_file_for(name) {
                remove::tree(&self.layout.git_dir.join(name))?;
            } else if self.has_state(name)? {
                self.git(WRITING_A_REFTABLE).write_ref_without_hooks(name, None)?;
            }
        }
        Ok(())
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

fn lines_of(commits: &[Id]) -> String {
    commits.iter().map(|commit| format!("{commit}\n")).collect()
}
