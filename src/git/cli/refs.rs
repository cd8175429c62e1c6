//! Moving a branch to a commit that is already written, and merges that stop at their conflicts.

use bstr::ByteSlice;

use super::{Cli, REF_HOOK, ScratchIndex, merge::MERGE_HOOKS, output};
use crate::{
    error::{Code, Result},
    fs::RepoPathBuf,
    git::{BranchName, StoredCommit, model::*, stand_in_commit},
};

impl Cli<'_> {
    pub fn read_commits(&self, ids: &[Id]) -> Result<Vec<StoredCommit>> {
        let lines: String = ids.iter().map(|id| format!("{id}\n")).collect();
        let printed = self.git("cat-file --batch")?.input(lines.as_bytes()).read()?;
        let mut rest = &printed[..];
        let mut next = || {
            let (header, after) = rest.split_once_str("\n")?;
            let (content, after) =
                after.split_at_checked(header.split_once_str(" commit ")?.1.to_str().ok()?.parse().ok()?)?;
            rest = after.get(1..)?;
            Some(content)
        };
        ids.iter().map(|id| StoredCommit::parse(*id, next().unwrap_or_default())).collect()
    }

    /// Git's merge finds the ancestor by itself. So each tree gets a commit, in a history of just these three.
    pub fn merge_trees(&self, ancestor: Id, ours: Id, theirs: Id) -> Result<Prediction> {
        let printed =
            self.git("rev-parse")?.args([ancestor, ours, theirs].map(|id| format!("{id}^{{tree}}"))).read()?;
        let [ancestor, ours, theirs] = printed.lines().map(output::id).collect::<Result<Vec<_>>>()?[..] else {
            return Err(output::unexpected(&printed));
        };
        let commit = |tree, parents: &[Id], name| self.store(ObjectKind::Commit, &stand_in_commit(tree, parents, name));
        let root = [commit(ancestor, &[], "ancestor")?];
        let (head, tip) =
            (&Head { branch: None, commit: Some(commit(ours, &root, "ours")?) }, commit(theirs, &root, "theirs")?);
        self.predict_merge(Incoming {
            head,
            branch: &BranchName::new("theirs")?,
            tip,
            is_checked_out: false,
            message: None,
        })
    }

    pub fn require_executable(&self) -> Result<()> {
        self.git("version").map(drop)
    }

    fn swap_ref(&self, name: &str, from: Option<Id>, to: Id, reason: &str) -> Result<()> {
        let from = from.map(|from| from.to_string()).unwrap_or_default();
        self.git("update-ref -m")?.args([reason, name, &to.to_string(), &from]).run(&[REF_HOOK])
    }

    pub fn move_branch(&self, branch: &BranchName, from: Option<Id>, to: Id, reason: &str) -> Result<()> {
        self.swap_ref(&branch.full_name(), from, to, reason)
    }

    pub fn switch(
        &self,
        &Switch { head, to, from_tree, to_tree, changes, lock, reason, .. }: &Switch<'_>,
    ) -> Result<()> {
        if !changes.is_empty() {
            let trees = [self.tree_or_empty(from_tree)?, to_tree].map(|tree| tree.to_string());
            lock.release();
            self.call.step("checkout", || {
                // `read-tree` takes a file whose times have changed for an edited one.
                self.git("update-index -q --ignore-submodules --refresh")?.run(&[])?;
                self.git("read-tree -m -u --no-recurse-submodules")?.args(trees).run(&[])
            })?;
        }
        head.commit.map_or(Ok(()), |origin| self.set_ref("ORIG_HEAD", origin))?;
        self.swap_ref("HEAD", head.commit, to, reason).or_else(|failure| self.unless_head_moved(head, failure))
    }

    pub fn start_merge(&self, incoming: Incoming<'_>) -> Result<()> {
        // Rerere may offer a resolution, but the agent has the last word.
        match self.merge_command(incoming, &["--no-ff", "--no-rerere-autoupdate"])?.run(&MERGE_HOOKS) {
            Err(stop) if stop.code != Code::Aborted && !self.git("ls-files --unmerged")?.read()?.is_empty() => Ok(()),
            outcome => outcome.or_else(|failure| self.unless_head_moved(incoming.head, failure)),
        }
    }

    pub fn merged_files(&self) -> Result<Option<Id>> {
        self.id_of("AUTO_MERGE^{tree}")
    }

    pub fn staged_paths(&self) -> Result<Vec<RepoPathBuf>> {
        output::paths(
            &self.git("diff-index --cached -z --name-only --no-renames --ignore-submodules=none HEAD --")?.read()?,
        )
    }

    pub fn give_up_merge(&self, missing: &[RepoPathBuf]) -> Result<()> {
        let head = ScratchIndex::new()?;
        self.git("-c core.splitIndex=false read-tree --no-sparse-checkout HEAD")?.on_index(&head.path()).read()?;
        self.git("checkout-index -z --stdin")?.on_index(&head.path()).records(missing).read()?;
        self.await_index()?;
        // Also forgets the merge, and the sides of its conflicts.
        self.git("reset --quiet --mixed --no-recurse-submodules")?.run(&[REF_HOOK])
    }
}
