//! Listing two captures side by side. A folder that is the same in both is named, but not opened.
//!
//! So the work follows what has changed, and not the size of the workspace.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    rc::Rc,
};

use super::{
    commit::Capture,
    inventory::Inventory,
    selection::Selection,
    store::Store,
    surveyed::SurveyedFolder,
    tree::{self, NamedNode, Node, TreeSize},
};
use crate::{
    call::Call,
    error::Result,
    fs::{RepoPath, RepoPathBuf, spelling},
    git::Id,
};

/// What the inventories must hold.
#[derive(Clone, Copy)]
pub enum Extent<'a> {
    Everything,
    /// The selected paths under any spelling, what differs within them, and all that lies beside those.
    DifferencesIn(&'a Selection),
}

/// `surveyed` is the top of a survey that one of the captures comes from, whose trees the store need not have.
pub fn inventories(
    call: &Call,
    store: &Store,
    [then, now]: [Capture; 2],
    surveyed: Option<&SurveyedFolder>,
    extent: Extent,
) -> Result<[Inventory; 2]> {
    let surveyed = surveyed.into_iter().flat_map(SurveyedFolder::all).map(|folder| (folder.tree, folder)).collect();
    let mut comparison = Comparison {
        call,
        trees: Trees { store, surveyed, read: HashMap::new(), sizes: HashMap::new() },
        interest: Interest::new(extent, &then, &now),
        sides: Default::default(),
    };
    comparison.open(RepoPath::TOP, [Some(then.tree), Some(now.tree)], 0)?;
    let [old, new] = comparison.sides;
    Ok([Inventory::new(old.nodes, old.trees, then.manifest), Inventory::new(new.nodes, new.trees, now.manifest)])
}

/// Which folders are opened. All paths here are folded.
struct Interest {
    selected: HashSet<RepoPathBuf>,
    /// The folders on the way to a selected path.
    leading: HashSet<RepoPathBuf>,
    /// The folders in which permissions differ, which no tree shows. `None` stands for all folders.
    with_other_modes: Option<HashSet<RepoPathBuf>>,
}

fn folded(path: &RepoPath) -> RepoPathBuf {
    RepoPath::from_checked(&spelling::fold(path)).to_owned()
}

impl Interest {
    /// `None` if every folder is opened.
    fn new(extent: Extent, then: &Capture, now: &Capture) -> Option<Self> {
        let Extent::DifferencesIn(Selection(selected)) = extent else { return None };
        let other_modes = match then.manifest.modes.as_ref().zip(now.manifest.modes.as_ref()) {
            Some((then, now)) => then.paths_unlike(now),
            None => Some(Vec::new()),
        };
        Some(Self {
            selected: selected.iter().map(|path| folded(path)).collect(),
            leading: selected.iter().flat_map(|path| path.parents()).map(folded).collect(),
            with_other_modes: other_modes.map(|it| it.into_iter().flat_map(RepoPath::parents).map(folded).collect()),
        })
    }

    fn opens(&self, folder: &RepoPath, have_same_tree: bool) -> bool {
        let folder = folded(folder);
        let differs = !have_same_tree || self.with_other_modes.as_ref().is_none_or(|it| it.contains(&folder));
        let is_selected = || folder.parents_and_self().chain([RepoPath::TOP]).any(|it| self.selected.contains(it));
        self.leading.contains(&folder) || differs && is_selected()
    }
}

#[derive(Default)]
struct Side {
    nodes: Vec<NamedNode>,
    trees: Vec<Id>,
    size: TreeSize,
}

struct Comparison<'a> {
    call: &'a Call,
    trees: Trees<'a>,
    interest: Option<Interest>,
    sides: [Side; 2],
}

impl Comparison<'_> {
    fn open(&mut self, folder: &RepoPath, trees: [Option<Id>; 2], depth: usize) -> Result<()> {
        self.call.check()?;
        tree::check_depth(depth)?;
        if let [Some(only), None] | [None, Some(only)] = trees {
            // A forged tree is refused before it has filled the memory.
            self.trees.size_of(only, depth)?;
        }
        let mut inside = BTreeMap::<_, [Option<Id>; 2]>::new();
        for (at, (side, tree)) in self.sides.iter_mut().zip(trees).enumerate() {
            let Some(tree) = tree else { continue };
            side.trees.push(tree);
            for (name, node) in self.trees.nodes_of(tree)?.iter() {
                let path = folder.join(name);
                side.size.add(&path, None)?;
                if let Node::Folder(tree) = node {
                    inside.entry(path.clone()).or_default()[at] = Some(*tree);
                }
                side.nodes.push((path, *node));
            }
        }
        for (path, [then, now]) in inside {
            if self.interest.as_ref().is_none_or(|interest| interest.opens(&path, then == now)) {
                self.open(&path, [then, now], depth + 1)?;
            }
        }
        Ok(())
    }
}

/// Trees by their ids, from the survey or else from the store.
struct Trees<'a> {
    store: &'a Store,
    surveyed: HashMap<Id, &'a SurveyedFolder>,
    read: HashMap<Id, Rc<[NamedNode]>>,
    sizes: HashMap<Id, TreeSize>,
}

impl Trees<'_> {
    fn nodes_of(&mut self, tree: Id) -> Result<Rc<[NamedNode]>> {
        if let Some(folder) = self.surveyed.get(&tree) {
            return Ok(folder.members.iter().map(|(name, node, _)| (name.to_owned(), *node)).collect());
        }
        if !self.read.contains_key(&tree) {
            self.read.insert(tree, tree::read(self.store, tree)?.into());
        }
        Ok(self.read[&tree].clone())
    }

    /// Fails if the tree, at this depth, passes a limit.
    fn size_of(&mut self, tree: Id, depth: usize) -> Result<TreeSize> {
        tree::check_depth(depth)?;
        if let Some(size) = self.sizes.get(&tree).or(self.surveyed.get(&tree).map(|folder| &folder.size)) {
            return Ok(*size);
        }
        let mut size = TreeSize::default();
        for (name, node) in self.nodes_of(tree)?.iter() {
            size.add(name, node.tree().map(|inside| self.size_of(inside, depth + 1)).transpose()?)?;
        }
        self.sizes.insert(tree, size);
        Ok(size)
    }
}
