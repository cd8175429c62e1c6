//! Reading, comparing and rewriting trees, without ever entering a subtree that is the same on both sides.

use std::cmp::Ordering;

use bstr::ByteSlice;
use gix_object::Kind;

use super::Objects;
use crate::{
    call::Call,
    error::{Result, fail},
    fs::{RepoPath, RepoPathBuf},
    git::{model::*, names, native::Native},
};

/// Deeper than any path that a filesystem would take, and shallow enough for the stack.
const DEEPEST: usize = 512;

/// A few small trees that name each other can stand for billions of paths.
const MOST_PATHS: usize = 5_000_000;

pub struct Item {
    pub name: RepoPathBuf,
    pub entry: Entry,
}

fn order(a: &Item, b: &Item) -> Ordering {
    names::tree_order((&a.name, a.entry.mode == Mode::Tree), (&b.name, b.entry.mode == Mode::Tree))
}

/// Refuses a tree in which one name could stand for two things, such as a link and a folder to write through it.
fn read(objects: &Objects, id: Option<Id>) -> Result<Vec<Item>> {
    let Some(id) = id else { return Ok(Vec::new()) };
    let content = objects.read(Kind::Tree, id)?;
    let items = gix_object::TreeRefIter::from_bytes(&content, id.kind()).map(|parsed| {
        let parsed = parsed.ok().filter(|parsed| !parsed.filename.is_empty() && !parsed.filename.contains(&b'/'))?;
        let entry = Entry { mode: Mode::from_bits(parsed.mode.value().into()), id: parsed.oid.to_owned() };
        Some(Item { name: RepoPath::new(parsed.filename).ok()?.to_owned(), entry })
    });
    let is_sound = |items: &Vec<Item>| {
        let is_also_a_file = |(position, folder): (usize, &Item)| {
            let mut namesakes = items[..position].iter().rev().take_while(|item| item.name.starts_with(&folder.name));
            folder.entry.mode == Mode::Tree && namesakes.any(|item| item.name == folder.name)
        };
        items.is_sorted_by(|a, b| order(a, b).is_lt()) && !items.iter().enumerate().any(is_also_a_file)
    };
    match items.collect::<Option<Vec<_>>>().filter(is_sound) {
        Some(items) => Ok(items),
        None => fail!(UnsafePath, "The tree {id} is malformed: its names are invalid, repeated or out of order"),
    }
}

pub fn require_shallow(folder: &[u8]) -> Result<()> {
    if folder.len() > DEEPEST && memchr::memchr_iter(b'/', folder).count() >= DEEPEST {
        fail!(LimitExceeded, "A path passes the limit of {DEEPEST} nested folders: {}...", folder[..80].as_bstr());
    }
    Ok(())
}

/// From one commit or tree to another, in the index's order.
pub fn changes(Native { objects, call, .. }: &Native, from: Option<Id>, to: Id) -> Result<Vec<Change>> {
    let mut comparison = Comparison { objects, call, found: Vec::new(), paths_seen: 0 };
    comparison.enter(RepoPath::TOP, from.map(|id| objects.tree_of(id)).transpose()?, Some(objects.tree_of(to)?))?;
    Ok(comparison.found)
}

struct Comparison<'a> {
    objects: &'a Objects,
    call: &'a Call,
    found: Vec<Change>,
    paths_seen: usize,
}

impl Comparison<'_> {
    fn enter(&mut self, folder: &RepoPath, old: Option<Id>, new: Option<Id>) -> Result<()> {
        if old == new {
            return Ok(());
        }
        self.call.check()?;
        require_shallow(folder)?;
        let (old, new) = (read(self.objects, old)?, read(self.objects, new)?);
        self.paths_seen += old.len().max(new.len());
        if self.paths_seen > MOST_PATHS {
            fail!(LimitExceeded, "A commit passes the limit of {MOST_PATHS} paths");
        }
        let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
        loop {
            let (before, after) = match (old.peek(), new.peek()) {
                (Some(a), Some(b)) if order(a, b).is_eq() => (old.next(), new.next()),
                (Some(a), b) if b.is_none_or(|b| order(a, b).is_lt()) => (old.next(), None),
                _ => (None, new.next()),
            };
            let Some(item) = before.or(after) else { return Ok(()) };
            let (before, after) = (before.map(|item| item.entry), after.map(|item| item.entry));
            if before == after {
                continue;
            }
            let path = folder.join(&item.name);
            if item.entry.mode == Mode::Tree {
                self.enter(&path, before.map(|entry| entry.id), after.map(|entry| entry.id))?;
            } else {
                self.found.push(Change { path, old: before, new: after });
            }
        }
    }
}

pub fn entry_at(objects: &Objects, commit: Id, path: &RepoPath) -> Result<Option<Entry>> {
    let mut found = Some(Entry { mode: Mode::Tree, id: objects.tree_of(commit)? });
    for name in path.parents_and_self().map(RepoPath::name) {
        let folder = found.filter(|entry| entry.mode == Mode::Tree).map(|entry| entry.id);
        found = read(objects, folder)?.iter().find(|item| *item.name == *name).map(|item| item.entry);
    }
    Ok(found)
}

/// Stores a commit's tree with `changes` made, which are in the index's order.
pub fn patched(objects: &Objects, commit: Id, changes: &[Change]) -> Result<Id> {
    let tree = patch_folder(objects, Some(objects.tree_of(commit)?), 0, changes)?;
    tree.map_or_else(|| objects.write(Kind::Tree, b""), Ok)
}

/// `None` if nothing is left in the folder. Its path takes the first `start` bytes of each change's.
fn patch_folder(objects: &Objects, tree: Option<Id>, start: usize, changes: &[Change]) -> Result<Option<Id>> {
    let mut items = read(objects, tree)?;
    let subfolder =
        |change: &Change| change.path[start..].find_byte(b'/').map(|length| change.path[start..][..length].to_vec());
    for group in changes.chunk_by(|a, b| subfolder(a).is_some_and(|name| Some(name) == subfolder(b))) {
        let (name, mode) = subfolder(&group[0])
            .map_or_else(|| (group[0].path[start..].to_vec(), Mode::Submodule), |name| (name, Mode::Tree));
        let probe = Item {
            name: RepoPath::from_checked(&name).to_owned(),
            entry: Entry { mode, id: gix_hash::Kind::Sha1.null() },
        };
        let place = items.binary_search_by(|item| order(item, &probe));
        let old = place.ok().map(|position| items.remove(position).entry.id);
        let new = match mode {
            Mode::Tree => patch_folder(objects, old, start + probe.name.len() + 1, group)?.map(|id| Entry { mode, id }),
            _ => group[0].new,
        };
        if let Some(entry) = new {
            items.insert(place.unwrap_or_else(|position| position), Item { entry, ..probe });
        }
    }
    let mut content = Vec::new();
    for Item { name, entry } in &items {
        names::push_tree_line(&mut content, entry.mode, name, entry.id.as_bytes());
    }
    (!items.is_empty()).then(|| objects.write(Kind::Tree, &content)).transpose()
}
