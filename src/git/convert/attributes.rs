//! The git attributes that bear on a file's content, its diff or its merge, found as by git's `attr.c`.

use std::{cell::RefCell, collections::HashMap, fs, path::PathBuf, rc::Rc};

use bstr::ByteSlice;
use gix_attributes::{StateRef, parse::Kind};
use gix_glob::{Pattern, pattern::Case};

use super::eol::Endings;
use crate::{
    error::{IoContext, Result},
    fs::{RepoPath, RepoPathBuf},
    git::{
        config::{self, system},
        ignore,
        model::Entry,
        names::ATTRIBUTES_NAME,
        native::{Attempt, Native, decline},
    },
};

const BUILT_IN: &[u8] = b"[attr]binary -diff -merge -text";
/// Git skips longer lines.
const LONGEST_LINE: usize = 2047;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AttributeState {
    Unspecified,
    Set,
    Unset,
    Value(Rc<str>),
}

impl AttributeState {
    pub fn value(&self) -> Option<&str> {
        if let Self::Value(value) = self { Some(value) } else { None }
    }
}

/// Attributes by their names. For a file, each name is there once. For a line, the names are in the line's order.
#[derive(Default, PartialEq, Eq)]
pub struct Values(Vec<(Rc<str>, AttributeState)>);

impl<'a> FromIterator<(&'a str, AttributeState)> for Values {
    fn from_iter<T: IntoIterator<Item = (&'a str, AttributeState)>>(pairs: T) -> Self {
        Self(pairs.into_iter().map(|(name, state)| (name.into(), state)).collect())
    }
}

impl Values {
    pub fn get(&self, name: &str) -> &AttributeState {
        self.0.iter().find(|(known, _)| **known == *name).map_or(&AttributeState::Unspecified, |(_, state)| state)
    }

    /// Takes from a line, last first, whatever is still undecided. A macro that is set brings its own line.
    fn fill(&mut self, line: &Self, macros: &Macros) {
        for (name, state) in line.0.iter().rev() {
            if self.0.iter().all(|(known, _)| known != name) {
                self.0.push((name.clone(), state.clone()));
                macros.get(name).filter(|_| *state == AttributeState::Set).inspect(|line| self.fill(line, macros));
            }
        }
    }
}

/// What is done to a file between the repository and the disk.
#[derive(Clone, Copy)]
pub enum Conversion {
    Endings(Endings),
    /// A filter, `ident` or an encoding, and then the line endings too. Git does these, for this file alone.
    ByGit(Endings),
}

impl Conversion {
    pub const NONE: Self = Self::Endings(Endings::UNTOUCHED);
}

type Rules = Vec<(Pattern, Values)>;
/// The attributes files that bear on one folder, each with its own folder, the innermost first.
type InForce = Rc<[Rc<(RepoPathBuf, Rules)>]>;
type Macros = HashMap<Rc<str>, Values>;
type Reader<'a> = Box<dyn Fn(&RepoPath) -> Result<Option<Vec<u8>>> + 'a>;

pub struct Attributes<'a> {
    native: &'a Native,
    /// The system's and the user's rules, which all other rules beat.
    outer: Rules,
    /// The rules of `info/attributes`, which beat all other rules.
    private: Rules,
    macros: Macros,
    case: Case,
    read: Reader<'a>,
    by_folder: RefCell<HashMap<RepoPathBuf, InForce>>,
}

impl<'a> Attributes<'a> {
    /// `read` gives the text of a folder's attributes file, from wherever git would take it for the job at hand.
    pub fn new(native: &'a Native, read: impl Fn(&RepoPath) -> Result<Option<Vec<u8>>> + 'a) -> Attempt<Self> {
        let Native { layout, config, .. } = native;
        let text_of = |file: PathBuf| fs::read(&file).unless_missing("read", &file).map(Option::unwrap_or_default);

        // The weakest file comes first, since a later macro replaces an earlier macro.
        let mut macros = Macros::new();
        let mut outer = parse(BUILT_IN, &mut macros)?;
        let files = native.outer_attributes.get().cloned().map_or_else(|| outer_files(native), Ok)?;
        for file in native.outer_attributes.get_or_init(|| files).clone() {
            outer.extend(parse(&text_of(file)?, &mut macros)?);
        }
        let top = parse(&read(RepoPath::TOP)?.unwrap_or_default(), &mut macros)?;
        let private = parse(&text_of(layout.common_dir.join("info/attributes"))?, &mut macros)?;
        let case = if config.is_true("core.ignorecase") { Case::Fold } else { Case::Sensitive };
        let by_folder =
            HashMap::from([(RepoPathBuf::default(), [Rc::new((RepoPathBuf::default(), top))].into())]).into();
        Ok(Self { native, outer, private, macros, case, read: Box::new(read), by_folder })
    }

    /// The attributes as the working tree has them. A bare repository has only the outer and the private rules.
    pub fn on_disk(native: &'a Native) -> Attempt<Self> {
        let top = Some(&native.layout.top).filter(|top| **top != native.layout.git_dir);
        Self::new(native, move |folder| {
            top.map_or(Ok(None), |top| ignore::read_rule_file(top, folder, ATTRIBUTES_NAME))
        })
    }

    pub fn of(&self, path: &RepoPath) -> Attempt<Values> {
        let mut values = Values::default();
        let mut consult = |rules: &Rules, folder: &RepoPath| {
            let matching =
                rules.iter().rev().filter(|(pattern, _)| ignore::matches(pattern, folder, path, false, self.case));
            matching.for_each(|(_, line)| values.fill(line, &self.macros));
        };
        consult(&self.private, RepoPath::TOP);
        for (folder, rules) in self.in_force(path.parent())?.iter().map(|file| &**file) {
            consult(rules, folder);
        }
        consult(&self.outer, RepoPath::TOP);
        Ok(values)
    }

    fn in_force(&self, folder: &RepoPath) -> Attempt<InForce> {
        let mut by_folder = self.by_folder.borrow_mut();
        let mut upwards = folder.parents_and_self().rev();
        let nearest = upwards.find_map(|above| Some((above, by_folder.get(above)?.clone())));
        let (known, mut files) = nearest.unwrap_or_else(|| (RepoPath::TOP, by_folder[RepoPath::TOP].clone()));
        for below in folder.parents_and_self().filter(|below| below.len() > known.len()) {
            // Git takes no macro from a file below the top.
            let rules = parse(&(self.read)(below)?.unwrap_or_default(), &mut Macros::new())?;
            if !rules.is_empty() {
                files = [Rc::new((below.to_owned(), rules))].into_iter().chain(files.iter().cloned()).collect();
            }
            by_folder.insert(below.to_owned(), files.clone());
        }
        Ok(files)
    }

    pub fn conversion(&self, path: &RepoPath, entry: Entry) -> Attempt<Conversion> {
        if entry.mode.is_regular_file() { self.of_regular_file(path) } else { Ok(Conversion::NONE) }
    }

    pub fn of_regular_file(&self, path: &RepoPath) -> Attempt<Conversion> {
        let values = self.of(path)?;
        let config = &self.native.config;
        let endings = Endings::of(&values, config);
        let is_set_up = |name: &&str| config.key_starting_with(&format!("filter.{name}.")).is_some();
        match values.get("filter").value().filter(is_set_up) {
            Some(filter) => self.native.allow_git(format_args!("the {filter} filter on {path}"))?,
            None if *values.get("ident") == AttributeState::Set
                || *values.get("working-tree-encoding") != AttributeState::Unspecified =>
            {
                self.native.allow_git(format_args!("the ident or working-tree-encoding attribute of {path}"))?;
            }
            None => return Ok(Conversion::Endings(endings)),
        }
        Ok(Conversion::ByGit(endings))
    }
}

/// The system's and the user's files of attributes, as far as they exist.
pub fn outer_files(Native { layout, call, config, .. }: &Native) -> Attempt<Vec<PathBuf>> {
    let environment = call.environment();
    let global = config
        .path("core.attributesfile", layout, environment)
        .or_else(|| config::user_file(environment, "attributes"));
    Ok(system::attributes(layout, call)?.into_iter().chain(global).filter(|file| file.is_file()).collect())
}

fn parse(text: &[u8], macros: &mut Macros) -> Attempt<Rules> {
    /// This is far more than anyone defines, and few enough for the stack if each macro names the next.
    const MOST_MACROS: usize = 200;
    if text.lines().any(|line| line.len() >= LONGEST_LINE) {
        decline!("a very long line of attributes");
    }
    let mut rules = Vec::new();
    for line in gix_attributes::parse(text) {
        let Ok((kind, assignments, _)) = line else { decline!("an odd pattern or macro among the attributes") };
        let mut values = Values::default();
        for assignment in assignments {
            let Ok(assignment) = assignment else { decline!("an invalid attribute name") };
            let state = match assignment.state {
                StateRef::Unspecified => AttributeState::Unspecified,
                StateRef::Set => AttributeState::Set,
                StateRef::Unset => AttributeState::Unset,
                StateRef::Value(value) => AttributeState::Value(value.as_bstr().to_str_lossy().into()),
            };
            values.0.push((assignment.name.as_str().into(), state));
        }
        match kind {
            Kind::Pattern(pattern) => rules.push((pattern, values)),
            Kind::Macro(_) if macros.len() == MOST_MACROS => decline!("so many attribute macros"),
            Kind::Macro(name) => drop(macros.insert(name.as_str().into(), values)),
        }
    }
    Ok(rules)
}
