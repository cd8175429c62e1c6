//! Saving a state. A pack that is still needed is left as it is, so a store with a history sends only the new ones.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet, HashSet},
};

use super::{
    lfs, line_endings,
    saved::{Manifest, Pack, Saved},
};
use crate::{
    error::{Result, error, fail},
    fs::{
        RepoPathBuf,
        confined::{self, Kind},
        database,
    },
    git::{Entry, Id, PackContent, Repository},
    tree::{Intent, ItemRecord, Spelled, Survey, WorkState, guards, listing_of},
    worktree::{item::IsolatedWorktree, own::base},
};

/// A smaller pack is merged into the next one, which bounds their number.
const WORTH_KEEPING: u64 = 64 << 10;
/// An uncommitted file of this size has a pack to itself, so that an edit to another does not send it again.
const LARGE_FILE: u64 = 256 << 10;

/// Restored files that this clone ignores. Its status does not show them, but they are still the item's work.
#[derive(Default)]
pub struct Unlisted(pub(super) Vec<RepoPathBuf>);

impl IsolatedWorktree {
    /// Writes nothing if `saved` already has this state. Rejects work that a state cannot hold, and before it stores
    /// anything, work that would take more than `most_bytes`.
    pub fn save(&self, saved: &Saved, unlisted: &Unlisted, most_bytes: u64) -> Result<()> {
        self.save_locked(&*self.lock_tree(Intent::Export(self.branch()?))?, saved, unlisted, most_bytes)
    }

    pub(super) fn save_locked(
        &self,
        tree: &Repository,
        saved: &Saved,
        unlisted: &Unlisted,
        most_bytes: u64,
    ) -> Result<()> {
        database::all_at_one_moment(&tree.call, tree.top(), || self.save_once(tree, saved, unlisted, most_bytes))
    }

    /// Gives the paths of the uncommitted files.
    fn save_once(
        &self,
        tree: &Repository,
        saved: &Saved,
        Unlisted(unlisted): &Unlisted,
        most_bytes: u64,
    ) -> Result<Vec<RepoPathBuf>> {
        let branch = self.branch()?;
        let is_there =
            |path: &&RepoPathBuf| confined::inspect(tree.top(), path).is_ok_and(|it| it.is_some_and(|it| !it.is_dir()));
        let Survey { mut state, stamps, repositories, series, status, .. } =
            Survey::watched(tree, branch, unlisted.iter().filter(is_there))?;
        series.map_or(Ok(()), |series| Err(guards::in_the_middle(tree, series)))?;
        guards::require_on_branch(tree, branch)?;
        if !repositories.is_empty() {
            let top = tree.top().display();
            let found = error!(NestedRepository, "{top} holds a repository whose work a turn cannot store");
            return Err(found.with_paths(repositories).advising("Ignore it, or commit and push a submodule's work"));
        }
        // The turn's body may have cleared its folder.
        let previous = saved.manifest_if_sound()?.filter(|it| it.packs.iter().all(|pack| saved.has(pack)));
        if previous.as_ref().is_some_and(|previous| previous.state == state) {
            return Ok(stamps.into_keys().collect());
        }
        let (previous, committed) = (previous.unwrap_or_default(), listing_of(tree, state.head)?);
        // Nothing is stored that cannot come back.
        state.listings(&committed)?;
        let mut in_commits: HashSet<_> = committed.into_values().map(|entry| entry.id).collect();
        for incoming in state.unfinished.iter().flat_map(|operation| &operation.commits) {
            in_commits.extend(listing_of(tree, Some(*incoming))?.into_values().map(|entry| entry.id));
        }
        let packer = Packer { tree, saved, previous, most_bytes, spent: Cell::new(0) };
        packer.require_room(stamps.values().map(|stamp| stamp.size).sum())?;
        saved.prepare()?;
        let (requires, mut packs) = packer.commits(&state.tips(), self.upstream(tree)?)?;
        packs.extend(packer.blobs(&mut state, in_commits)?);
        let crlf = line_endings::made_by_settings(tree, &state, &status)?;
        let fork = ItemRecord::read(&tree.layout, branch)?.and_then(|record| Some(record.fork?.commit));
        saved.finish(&Manifest::new(state, requires, packs, fork, crlf))?;
        Ok(stamps.into_keys().collect())
    }

    /// The commit that any clone can fetch. Without an upstream, this repository is where the others fetch from.
    pub(super) fn upstream(&self, repository: &Repository) -> Result<Option<Id>> {
        if let Some(tip) = base::upstream(repository, &self.base)? {
            return Ok(Some(tip));
        }
        if self.base == **self.branch()? {
            return Ok(None);
        }
        self.base_commit(&self.root()?)
    }
}

struct Packer<'a> {
    tree: &'a Repository,
    saved: &'a Saved,
    previous: Manifest,
    most_bytes: u64,
    /// What has been written to the saved folder so far.
    spent: Cell<u64>,
}

impl Packer<'_> {
    fn add(&self, content: PackContent<'_>) -> Result<Pack> {
        let contents = lfs::save(self.tree, self.saved, content, |bytes| self.spend(bytes))?;
        let pack = self.tree.pack(content)?;
        self.spend(pack.len() as u64)?;
        self.saved.add(&pack, content.tips, content.blobs, contents)
    }

    fn spend(&self, bytes: u64) -> Result<()> {
        self.spent.set(self.spent.get().saturating_add(bytes));
        self.require_room(self.spent.get())
    }

    fn require_room(&self, bytes: u64) -> Result<()> {
        if bytes > self.most_bytes {
            let top = self.tree.top().display();
            fail!(LimitExceeded, "The work in {top} passes the limit of {} bytes (maxUnpackedBytes)", self.most_bytes);
        }
        Ok(())
    }

    /// Also gives the commits that the packs build on.
    fn commits(&self, tips: &[Id], upstream: Option<Id>) -> Result<(Vec<Id>, Vec<Pack>)> {
        let (mut own, mut named) = (HashSet::new(), BTreeSet::from_iter(tips.iter().copied()));
        for tip in tips {
            for commit in self.tree.commits(*tip, upstream.as_slice())? {
                own.insert(commit.id);
                named.extend(commit.parents);
            }
        }
        let requires: Vec<_> = named.into_iter().filter(|commit| !own.contains(commit)).collect();
        let has_same_start = self.previous.requires.iter().all(|commit| requires.contains(commit));
        let is_needed = |pack: &&Pack| has_same_start && pack.commits.iter().all(|commit| own.contains(commit));
        let with_commits = self.previous.packs.iter().filter(|pack| !pack.commits.is_empty());
        let mut packs: Vec<_> = with_commits.take_while(is_needed).cloned().collect();

        let packed = |packs: &[Pack]| packs.iter().flat_map(|pack| pack.commits.clone()).collect::<Vec<_>>();
        let lacking = |packs: &[Pack]| {
            let packed = packed(packs);
            tips.iter().copied().filter(|tip| own.contains(tip) && !packed.contains(tip)).collect::<Vec<_>>()
        };
        if !lacking(&packs).is_empty() {
            packs.pop_if(|last| last.size < WORTH_KEEPING);
            let (tips, beyond) = (lacking(&packs), [requires.clone(), packed(&packs)].concat());
            packs.push(self.add(PackContent { tips: &tips, beyond: &beyond, blobs: &[] })?);
        }
        Ok((requires, packs))
    }

    /// `covered` are the blobs that the commits bring. A file that has changed since the survey gets its new id.
    fn blobs(&self, state: &mut WorkState, mut covered: HashSet<Id>) -> Result<Vec<Pack>> {
        let needed = state.blobs();
        let is_needed = |blob: &Id| needed.contains(blob) && !covered.contains(blob);
        let is_kept =
            |pack: &&Pack| pack.commits.is_empty() && pack.size >= WORTH_KEEPING && pack.blobs.iter().all(is_needed);
        let mut packs: Vec<_> = self.previous.packs.iter().filter(is_kept).cloned().collect();
        covered.extend(packs.iter().flat_map(|pack| pack.blobs.clone()));

        let (mut lines, mut files, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
        for line in state.files.iter_mut().filter(|line| line.entry().is_some_and(|it| !covered.contains(&it.id))) {
            let found = confined::inspect(self.tree.top(), &line.path)?;
            match found.as_ref().and_then(Kind::of).zip(found) {
                Some((kind, found)) => {
                    files.push((line.path.clone(), kind));
                    sizes.push(found.len());
                    lines.push(line);
                }
                None => line.entry = None,
            }
        }
        let mut large = HashSet::new();
        let stored = if files.is_empty() { Vec::new() } else { self.tree.store_unfiltered(&files)? };
        for ((line, id), size) in lines.into_iter().zip(stored).zip(sizes) {
            line.entry = line.entry().zip(id).map(|(entry, id)| Spelled(Entry { id, ..entry }));
            large.extend(id.filter(|_| size >= LARGE_FILE));
        }
        let present: HashSet<_> = state.files.iter().filter(|it| it.entry.is_some()).map(|it| &it.path).collect();
        state.intent_to_add.retain(|path| present.contains(path));

        // What has outlived one turn is likely to outlive the next, so it is packed apart from what is new.
        let earlier: HashSet<_> = self.previous.packs.iter().flat_map(|pack| pack.blobs.clone()).collect();
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for blob in state.blobs().into_iter().filter(|blob| !covered.contains(blob)) {
            groups.entry((large.contains(&blob).then_some(blob), earlier.contains(&blob))).or_default().push(blob);
        }
        for blobs in groups.values() {
            packs.push(self.add(PackContent { blobs, ..PackContent::default() })?);
        }
        Ok(packs)
    }
}
