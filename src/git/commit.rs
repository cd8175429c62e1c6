//! Making a commit. Its hooks run in the order of git's `builtin/commit.c`.

use std::fs;

use super::{
    cli::Hooks,
    config::identity,
    model::*,
    names,
    native::{Attempt, Native, Plan, Stop, allow::Topic, decline},
    objects::signature,
    refs::HeadUpdate,
};
use crate::error::{IoContext, Result};

const SIGNING: &str = "the setting commit.gpgsign";

impl Native {
    /// Gives the commit's author and committer, as they are now.
    pub fn allow_commit(&self, commit: &NewCommit<'_>) -> Attempt<[String; 2]> {
        self.allow(&[Topic::Commit])?;
        let (identities, environment) = (commit.identities, self.call.environment());
        if self.config.is_true("commit.gpgsign") {
            self.allow_git(SIGNING)?;
        }
        let author = commit.author.map_or_else(|| signature::of(&identities.author, environment), signature::kept)?;
        Ok([author, signature::of(&identities.committer, environment)?])
    }

    pub fn write_commit(&self, commit: &NewCommit<'_>) -> Attempt<Id> {
        let [author, committer] = self.allow_commit(commit)?;
        let message = str::from_utf8(commit.message).ok().filter(|it| commit.encoding.is_none() && !it.contains('\0'));
        let Some(message) = message else { return Ok(self.git("a message that is not UTF-8").write_commit(commit)?) };
        if commit.signing.is_some() || self.config.is_true("commit.gpgsign") {
            return Ok(self.git(SIGNING).write_commit(commit)?);
        }
        let parents: String = commit.parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let content = format!("tree {}\n{parents}author {author}\ncommitter {committer}\n\n{message}", commit.tree);
        self.store(ObjectKind::Commit, content.as_bytes())
    }

    pub fn record<'a>(&'a self, commit: &'a Commit<'a>) -> Attempt<Plan<'a>> {
        let &Commit { head, identities, verify, staged, .. } = commit;
        let has_hooks = self.allow_hooks(&["prepare-commit-msg", "post-commit"], &[])?
            || verify == Verify::WithHooks && self.allow_hooks(&["pre-commit", "commit-msg"], &[])?;
        self.allow_nothing_to_conclude()?;
        HeadUpdate::allow(self)?;
        let message = names::clean_message(commit.message);
        if message.starts_with("Signed-off-by: ") || message.contains("--- >8 ---") {
            decline!("a message that git may take for empty, or cut short");
        }
        let (tree, parents) = (staged.tree, head.commit.as_slice());
        let planned =
            NewCommit { tree, parents, identities, author: None, encoding: None, signing: None, message: b"" };
        let [author, _] = self.allow_commit(&planned)?;
        if !has_hooks {
            return Plan::to(move || self.commit_to_head(head, &NewCommit { message: message.as_bytes(), ..planned }));
        }
        Plan::to(move || {
            let hooks = || {
                let told = identity::author_variables(author.as_bytes());
                self.hooks().map(|hooks| told.fold(hooks, |hooks, (name, value)| hooks.with(name, value)))
            };
            let (tree, message) = self.run_hooks_before(commit, hooks()?, message.as_bytes())?;
            self.commit_to_head(
                head,
                &NewCommit { tree, author: Some(author.as_bytes()), message: &message, ..planned },
            )?;
            // Neither its failure nor an abort takes the commit back.
            let _ = hooks().and_then(|hooks| hooks.for_commit(None).run("post-commit", &[]));
            Ok(())
        })
    }

    fn allow_nothing_to_conclude(&self) -> Attempt<()> {
        let git_dir = &self.layout.git_dir;
        let left_by_git = Unfinished::ALL.map(|kind| kind.marker).into_iter().chain(["MERGE_MSG", "SQUASH_MSG"]);
        for name in left_by_git {
            if self.refs().has_state(name)? {
                decline!("concluding what {name} describes");
            }
        }
        if git_dir.join("MERGE_RR").metadata().is_ok_and(|found| found.len() > 0) {
            decline!("a resolution that rerere is to record");
        }
        Ok(())
    }

    /// Gives the tree and the message as the hooks leave them.
    fn run_hooks_before(&self, commit: &Commit<'_>, hooks: Hooks<'_>, message: &[u8]) -> Result<(Id, Vec<u8>)> {
        let Commit { staged, drafts, verify, .. } = *commit;
        let draft = match (staged.is_partial, commit.is_published) {
            (true, _) => Some(&*drafts.partial),
            (false, true) => None,
            (false, false) => Some(drafts.next_or_copy()?),
        };
        let (hooks, mut tree) = (hooks.for_commit(draft), staged.tree);
        if verify == Verify::WithHooks && hooks.would_run("pre-commit") {
            let real = self.layout.index();
            let index = draft.unwrap_or(&real);
            let read = || fs::read(index).unless_missing("read", index);
            let before = read()?;
            hooks.run("pre-commit", &[])?;
            if read()? != before {
                tree = self.git("what a hook has staged").write_tree(index)?;
            }
        }
        Ok((tree, hooks.edit_message("COMMIT_EDITMSG", message, "message", verify)?))
    }

    fn commit_to_head(&self, head: &Head, commit: &NewCommit<'_>) -> Result<()> {
        let id = self.write_commit(commit).map_err(Stop::too_late)?;
        let kind = if commit.parents.is_empty() { "commit (initial)" } else { "commit" };
        let subject = commit.message.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let reason = format!("{kind}: {}", String::from_utf8_lossy(subject));
        HeadUpdate::lock(self, head, &reason).map_err(Stop::too_late)?.commit(id)
    }
}
