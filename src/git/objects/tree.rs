//! Reading, comparing and rewriting trees, without ever entering a subtree that is the same on both sides.

use std::{
    cmp::Ordering,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use bstr::ByteSlice;
use gix_object::Kind;

use super::{Objects, hash::HashKind};
use crate::{
    call::Call,
    error::{Result, fail},
    fs::RepoPath,
    git::{model::*, names, native::Native},
};

/// No filesystem takes a deeper path, and the stack has room for this depth.
const MOST_DEPTH: usize = 512;

/// A few small trees that name each other can stand for billions of paths.
const MOST_PATHS: usize = 5_000_000;

/// One line of a tree.
struct Child<'a> {
    name: &'a RepoPath,
    entry: Entry,
}

impl Child<'_> {
    fn is_folder(&self) -> bool {
        self.entry.mode == Mode::Tree
    }
}

fn order(a: &Child<'_>, b: &Child<'_>) -> Ordering {
    names::tree_order((a.name, a.is_folder()), (b.name, b.is_folder()))
}

/// The names and entries in a tree's content, unchecked. `None` stands for a line that cannot be parsed.
pub fn decode(content: &[u8], hash_kind: HashKind) -> impl Iterator<Item = Option<(&[u8], Entry)>> {
    gix_object::TreeRefIter::from_bytes(content, hash_kind).map(|line| {
        let line = line.ok()?;
        let mode = Mode::from_bits(line.mode.value().into());
        Some((line.filename.as_bytes(), Entry { mode, id: line.oid.to_owned() }))
    })
}

/// The content of a tree with these names and entries, which may come in any order.
pub fn encode(mut lines: Vec<(&[u8], Entry)>) -> Vec<u8> {
    const USUAL_LINE_BYTES: usize = 48;
    lines.sort_unstable_by(|a, b| names::tree_order((a.0, a.1.mode == Mode::Tree), (b.0, b.1.mode == Mode::Tree)));
    let mut content = Vec::with_capacity(lines.len() * USUAL_LINE_BYTES);
    for (name, entry) in &lines {
        names::push_tree_line(&mut content, entry.mode, name, entry.id.as_bytes());
    }
    content
}

/// Refuses a tree in which one name could stand for two things, such as a link and a folder to write through it.
/// The names point into `content`, which gets the tree's bytes.
fn read<'a>(objects: &Objects, id: Option<Id>, content: &'a mut Vec<u8>) -> Result<Vec<Child<'a>>> {
    let Some(id) = id else { return Ok(Vec::new()) };
    *content = objects.read(Kind::Tree, id)?;
    let children = decode(content, id.kind()).map(|line| {
        let (name, entry) = line.filter(|(name, _)| !name.is_empty() && !name.contains(&b'/'))?;
        Some(Child { name: RepoPath::new(name).ok()?, entry })
    });
    match children.collect::<Option<Vec<_>>>() {
        Some(children) if is_sound(&children) => Ok(children),
        _ => fail!(UnsafePath, "The tree {id} is malformed: its names are invalid, repeated or out of order"),
    }
}

fn is_sound(children: &[Child<'_>]) -> bool {
    let is_also_a_file = |(position, folder): (usize, &Child<'_>)| {
        let mut similar = children[..position].iter().rev().take_while(|child| child.name.starts_with(folder.name));
        folder.is_folder() && similar.any(|child| child.name == folder.name)
    };
    children.is_sorted_by(|a, b| order(a, b).is_lt()) && !children.iter().enumerate().any(is_also_a_file)
}

pub fn require_shallow(folder: &[u8]) -> Result<()> {
    if folder.len() > MOST_DEPTH && memchr::memchr_iter(b'/', folder).count() >= MOST_DEPTH {
        fail!(LimitExceeded, "A path passes the limit of {MOST_DEPTH} nested folders: {}...", folder[..80].as_bstr());
    }
    Ok(())
}

/// The changes from one commit or tree to another, in the index's order.
pub fn changes(native: &Native, from: Option<Id>, to: Id) -> Result<Vec<Change>> {
    let (Native { objects, call, .. }, paths_seen) = (native, &AtomicUsize::new(0));
    let compare = |objects: &Objects, folder: &RepoPath, old, new, stops_early| {
        let mut comparison = Comparison { objects, call, found: Vec::new(), paths_seen, stops_early };
        comparison.enter(folder, old, new).map(|()| comparison.found)
    };
    let old = from.map(|id| objects.tree_of(id)).transpose()?;
    let upper = compare(objects, RepoPath::TOP, old, Some(objects.tree_of(to)?), from.is_none())?;
    let subtree = |change: &Change| change.new.filter(|entry| entry.mode == Mode::Tree).map(|entry| entry.id);
    let subtrees = upper.iter().filter_map(subtree).count();
    if subtrees == 0 {
        return Ok(upper);
    }
    let parts = native.map(&upper, subtrees, |objects, change| match subtree(change) {
        Some(tree) => compare(objects, &change.path, None, Some(tree), false),
        None => Ok(vec![change.clone()]),
    })?;
    Ok(parts.into_iter().flatten().collect())
}

struct Comparison<'a> {
    objects: &'a Objects,
    call: &'a Call,
    found: Vec<Change>,
    paths_seen: &'a AtomicUsize,
    /// A folder on the second level is then listed like a file, so that several threads can share a whole tree.
    stops_early: bool,
}

impl Comparison<'_> {
    fn enter(&mut self, folder: &RepoPath, old: Option<Id>, new: Option<Id>) -> Result<()> {
        if old == new {
            return Ok(());
        }
        self.call.check()?;
        require_shallow(folder)?;
        let (mut old_content, mut new_content) = Default::default();
        let (old, new) = (read(self.objects, old, &mut old_content)?, read(self.objects, new, &mut new_content)?);
        let count = old.len().max(new.len());
        if self.paths_seen.fetch_add(count, Relaxed) + count > MOST_PATHS {
            fail!(LimitExceeded, "A commit passes the limit of {MOST_PATHS} paths");
        }
        let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
        loop {
            let (before, after) = match (old.peek(), new.peek()) {
                (Some(a), Some(b)) if order(a, b).is_eq() => (old.next(), new.next()),
                (Some(a), b) if b.is_none_or(|b| order(a, b).is_lt()) => (old.next(), None),
                _ => (None, new.next()),
            };
            let Some(child) = before.or(after) else { return Ok(()) };
            let (before, after) = (before.map(|child| child.entry), after.map(|child| child.entry));
            if before == after {
                continue;
            }
            let path = folder.join(child.name);
            if child.is_folder() && (folder.is_top() || !self.stops_early) {
                self.enter(&path, before.map(|entry| entry.id), after.map(|entry| entry.id))?;
            } else {
                self.found.push(Change { path, old: before, new: after });
            }
        }
    }
}

pub fn entry_at(objects: &Objects, commit: Id, path: &RepoPath) -> Result<Option<Entry>> {
    let mut found = Some(Entry { mode: Mode::Tree, id: objects.tree_of(commit)? });
    let mut content = Vec::new();
    for name in path.parents_and_self().map(RepoPath::name) {
        let folder = found.filter(|entry| entry.mode == Mode::Tree).map(|entry| entry.id);
        found = read(objects, folder, &mut content)?.iter().find(|child| child.name == name).map(|child| child.entry);
    }
    Ok(found)
}

/// Stores a commit's tree with `changes` made, which are in the index's order.
pub fn patched(objects: &Objects, commit: Id, changes: &[Change]) -> Result<Id> {
    let tree = patch_folder(objects, Some(objects.tree_of(commit)?), 0, changes)?;
    tree.map_or_else(|| objects.write(Kind::Tree, b""), Ok)
}

/// `None` if nothing is left in the folder. The folder's path takes the first `start` bytes of each change's path.
fn patch_folder(objects: &Objects, tree: Option<Id>, start: usize, changes: &[Change]) -> Result<Option<Id>> {
    let mut content = Vec::new();
    let mut children = read(objects, tree, &mut content)?;
    let is_same_subfolder = |a: &Change, b: &Change| {
        let (name, is_folder) = first_name(&a.path[start..]);
        is_folder && first_name(&b.path[start..]) == (name, true)
    };
    for group in changes.chunk_by(is_same_subfolder) {
        let (name, is_folder) = first_name(&group[0].path[start..]);
        let place =
            children.binary_search_by(|child| names::tree_order((child.name, child.is_folder()), (name, is_folder)));
        let old = place.ok().map(|position| children.remove(position).entry.id);
        let new = if is_folder {
            patch_folder(objects, old, start + name.len() + 1, group)?.map(|id| Entry { mode: Mode::Tree, id })
        } else {
            group[0].new
        };
        if let Some(entry) = new {
            let (Ok(position) | Err(position)) = place;
            children.insert(position, Child { name: RepoPath::from_checked(name), entry });
        }
    }
    if children.is_empty() {
        return Ok(None);
    }
    let lines = children.iter().map(|child| (child.name.as_bytes(), child.entry));
    objects.write(Kind::Tree, &encode(lines.collect())).map(Some)
}

/// The first name in a path, and whether more names follow.
fn first_name(path: &[u8]) -> (&[u8], bool) {
    path.split_once_str("/").map_or((path, false), |(name, _)| (name, true))
}
