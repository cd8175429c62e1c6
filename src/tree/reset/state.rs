//! What a worktree holds, in git's terms: a commit, and how the index and the files differ from it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Result, fail},
    fs::{RepoPath, RepoPathBuf, confined::Kind},
    git::{Entry, Id, Mode, Repository, Unfinished, hex, names},
};

/// All the files of a commit, an index or a folder.
pub type Listing = BTreeMap<RepoPathBuf, Entry>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkState {
    #[serde(default, with = "hex")]
    pub head: Option<Id>,
    pub staged: Vec<Line>,
    pub conflicts: Vec<ConflictSide>,
    pub intent_to_add: Vec<RepoPathBuf>,
    /// Each path that is not clean, as it is on disk: byte for byte, with no filter applied.
    pub files: Vec<Line>,
    /// The files among those that only their owner may use.
    pub private: Vec<RepoPathBuf>,
    pub unfinished: Option<Operation>,
    /// The submodules that someone has moved away from their pointers, each with its commit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub submodules: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    pub path: RepoPathBuf,
    /// `None` if nothing is there.
    pub entry: Option<Spelled>,
}

impl Line {
    pub fn new(path: RepoPathBuf, entry: Option<Entry>) -> Self {
        Self { path, entry: entry.map(Spelled) }
    }

    pub fn entry(&self) -> Option<Entry> {
        self.entry.map(|entry| entry.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConflictSide {
    pub path: RepoPathBuf,
    pub stage: u8,
    pub entry: Spelled,
    pub is_resolved: bool,
}

/// A merge, a cherry-pick or a revert that waits for its commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    pub marker: String,
    #[serde(with = "hex")]
    pub commits: Vec<Id>,
    pub message: String,
    /// Only if it is the item's sync: the paths that were uncommitted before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edited_before: Option<Vec<RepoPathBuf>>,
}

/// An entry that is stored as git prints it: `100644 <id>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Spelled(pub Entry);

impl TryFrom<String> for Spelled {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = |(bits, id): (&str, &str)| {
            let bits = u32::from_str_radix(bits, 8).ok()?;
            let entry = Entry { mode: Mode::from_bits(bits), id: id.parse().ok()? };
            (entry.mode.bits() == bits && entry.mode != Mode::Tree && !entry.id.is_null()).then_some(Self(entry))
        };
        text.split_once(' ').and_then(parse).ok_or("not a mode and an object id")
    }
}

impl From<Spelled> for String {
    fn from(Spelled(Entry { mode, id }): Spelled) -> Self {
        format!("{:o} {id}", mode.bits())
    }
}

pub fn listing_of(repository: &Repository, commit: Option<Id>) -> Result<Listing> {
    let changes = commit.map(|commit| repository.changes(None, commit)).transpose()?.unwrap_or_default();
    Ok(changes.into_iter().filter_map(|change| Some((change.path, change.new?))).collect())
}

fn overlay(mut listing: Listing, lines: &[Line]) -> Listing {
    for line in lines {
        match line.entry() {
            Some(entry) => listing.insert(line.path.clone(), entry),
            None => listing.remove(&line.path),
        };
    }
    listing
}

impl WorkState {
    pub fn file(&self, path: &RepoPathBuf) -> Option<&Line> {
        self.files.binary_search_by(|line| line.path.cmp(path)).ok().map(|position| &self.files[position])
    }

    pub fn is_private(&self, path: &RepoPathBuf) -> bool {
        self.private.binary_search(path).is_ok()
    }

    /// The commits that it needs, with their ancestors.
    pub fn tips(&self) -> Vec<Id> {
        self.head.iter().chain(self.unfinished.iter().flat_map(|it| &it.commits)).copied().collect()
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let sides = self.conflicts.iter().map(|side| side.entry.0);
        self.staged.iter().chain(&self.files).chain(&self.submodules).filter_map(Line::entry).chain(sides)
    }

    pub fn blobs(&self) -> BTreeSet<Id> {
        self.entries().filter(|entry| entry.mode != Mode::Submodule).map(|entry| entry.id).collect()
    }

    /// Every path that it speaks of.
    pub fn paths(&self) -> impl Iterator<Item = &RepoPathBuf> {
        let sides = self.conflicts.iter().map(|side| &side.path);
        self.staged.iter().chain(&self.files).map(|line| &line.path).chain(sides).chain(&self.intent_to_add)
    }

    /// What the index has merged, and what is on disk, given HEAD's files. Fails if no worktree could safely hold that.
    pub fn listings(&self, committed: &Listing) -> Result<(Listing, Listing)> {
        let mut index = overlay(committed.clone(), &self.staged);
        for side in self.conflicts.iter().filter(|side| !side.is_resolved) {
            index.remove(&side.path);
        }
        let disk = overlay(index.clone(), &self.files);
        let named = self.paths().map(|path| (path, Mode::Blob(Kind::File)));
        let changed = self.staged.iter().chain(&self.files).filter_map(|line| Some((&line.path, line.entry()?.mode)));
        let listed = committed.iter().map(|(path, entry)| (path, entry.mode));
        named.chain(changed).chain(listed).try_for_each(|(path, mode)| names::require_safe_path(path, mode))?;
        for listing in [&index, &disk] {
            let mut previous = RepoPath::TOP;
            for path in listing.keys() {
                // The folders that it shares with the previous path have been looked up.
                let mut folders = path.parents().rev().take_while(|folder| !previous.parent().is_within(folder));
                if let Some(both) = folders.find(|folder| listing.contains_key(*folder)) {
                    fail!(UnsafePath, "The worktree would have {both} both as a file and as a folder");
                }
                previous = path;
            }
        }
        Ok((index, disk))
    }

    /// Whether a survey could have given it.
    pub fn is_well_formed(&self) -> bool {
        let is_operation = |Operation { marker, commits, .. }: &Operation| {
            Unfinished::concluded_by_commit(marker)
                .is_some_and(|kind| commits.len() == 1 || kind == Unfinished::MERGE && commits.len() > 1)
        };
        let present: BTreeSet<_> = self.files.iter().filter(|it| it.entry.is_some()).map(|it| &it.path).collect();
        [&self.staged, &self.files].iter().all(|lines| lines.is_sorted_by(|a, b| a.path < b.path))
            && self.files.iter().filter_map(Line::entry).all(|entry| entry.mode != Mode::Submodule)
            && self.submodules.iter().all(|line| line.entry().is_some_and(|entry| entry.mode == Mode::Submodule))
            && self.conflicts.iter().all(|side| (1..=3).contains(&side.stage))
            && self.intent_to_add.iter().all(|path| present.contains(path))
            && self.unfinished.as_ref().is_none_or(is_operation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{error::Code, fs::testing::path};

    #[test]
    fn no_state_names_the_git_folder_or_leads_through_a_link() {
        let entry = |kind| Entry { mode: Mode::Blob(kind), id: Id::empty_blob(gix_hash::Kind::Sha1) };
        let committed = Listing::from([(path("link").to_owned(), entry(Kind::Symlink))]);
        let check = |files: &[(&str, Option<Kind>)]| {
            let files = files.iter().map(|(name, kind)| Line::new(path(name).to_owned(), kind.map(entry))).collect();
            WorkState { files, ..WorkState::default() }.listings(&committed).map(drop).map_err(|error| error.code)
        };
        for forged in [(".git", None), ("", None), ("a/.GIT/config", Some(Kind::File)), ("link/a", Some(Kind::File))] {
            assert_eq!(check(&[forged]), Err(Code::UnsafePath), "{forged:?}");
        }
        assert_eq!(check(&[("link", None), ("link/a", Some(Kind::File))]), Ok(()));
    }
}
