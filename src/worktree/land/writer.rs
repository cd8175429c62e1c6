//! Writing the commits of a landing, with the hooks that bear on a message.

use crate::{
    error::Result,
    git::{Config, Id, Identities, NewCommit, ObjectKind, Repository, Upcoming, Verify},
    tree::{LockedBranch, place_of},
    worktree::commit::staging::FALLBACK_IDENTITY,
};

pub struct Writer<'a> {
    pub repository: &'a Repository,
    base: &'a LockedBranch,
    config: &'a Config,
    identities: Identities,
}

impl<'a> Writer<'a> {
    pub fn new(base: &'a LockedBranch, config: &'a Config) -> Self {
        let repository = base.repository();
        let identities = Identities::configured_or(config, repository.call.environment(), FALLBACK_IDENTITY);
        Self { repository, base, config, identities }
    }

    /// By the caller, with a message in UTF-8 whatever the settings say of those that people type.
    pub fn commit<'b>(&'b self, tree: Id, parents: &'b [Id], message: &'b [u8]) -> NewCommit<'b> {
        let encoding = self.config.get("i18n.commitencoding").map(|_| "UTF-8");
        NewCommit { tree, parents, identities: &self.identities, author: None, encoding, signing: None, message }
    }

    /// `source` is what prepare-commit-msg is told. A message that no hook changes stays byte for byte as it is.
    pub fn write_with_hooks(&self, commit: NewCommit<'_>, source: &str, verify: Verify) -> Result<Id> {
        let names: &[_] =
            if verify == Verify::WithHooks { &["prepare-commit-msg", "commit-msg"] } else { &["prepare-commit-msg"] };
        let merged = commit.parents.get(1).copied();
        let upcoming = Upcoming { branch: &self.base.name, tree: commit.tree, merged, needs_files: false };
        let stand_in = if self.base.tree().is_some() { None } else { self.repository.stand_in(upcoming, names)? };
        let hooks = self.repository.hooks()?.inside(stand_in.as_ref()).for_commit(None);
        let layout = &self.repository.layout;
        if !names.iter().any(|name| hooks.would_run(name)) {
            return self.write(commit);
        }
        // Not COMMIT_EDITMSG, which the user may have open. The base branch's lock makes this file ours.
        let file = layout.private_file(&place_of(layout, &self.base.name), "message");
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        match hooks.offer_own_message(&name, commit.message, source, verify)? {
            edited if edited == commit.message => self.write(commit),
            edited => self.write(NewCommit { message: &hooks.clean_up(edited, source)?, ..commit }),
        }
    }

    fn write(&self, commit: NewCommit<'_>) -> Result<Id> {
        let repository = self.repository;
        if !is_recoded_by_git(commit.message) || self.config.is_true("commit.gpgsign") {
            return repository.write_commit(&commit);
        }
        let blank = repository.read_commit(repository.write_commit(&NewCommit { message: b"", ..commit })?)?;
        repository.store(ObjectKind::Commit, &[&blank.header[..], commit.message].concat())
    }
}

/// Git takes whatever is no UTF-8, or no character, for Latin-1.
fn is_recoded_by_git(message: &[u8]) -> bool {
    let is_no_character = |it: char| matches!(it, '\u{fdd0}'..='\u{fdef}') || u32::from(it) & 0xfffe == 0xfffe;
    str::from_utf8(message).map_or(true, |text| text.contains(is_no_character))
}
