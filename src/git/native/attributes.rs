//! The git attributes that bear on a file's content, its diff or its merge.

use std::{cell::RefCell, collections::HashMap, fs, rc::Rc};

use bstr::ByteSlice;
use gix_attributes::{StateRef, parse::Kind};
use gix_glob::{Pattern, pattern::Case};

use super::{Attempt, Native, decline, eol::Endings, settings};
use crate::{
    error::{IoContext, Result},
    fs::{RepoPath, RepoPathBuf},
    git::{config, ignore, model::Entry},
};

pub const FILE_NAME: &str = ".gitattributes";
pub const FILE: &RepoPath = RepoPath::from_checked(FILE_NAME.as_bytes());
const NAMES: [&str; 8] = ["text", "crlf", "eol", "filter", "ident", "working-tree-encoding", "merge", "diff"];
/// Git skips longer lines.
const LONGEST_LINE: usize = 2047;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Unspecified,
    Set,
    Unset,
    Value(Rc<str>),
}

impl State {
    pub fn value(&self) -> Option<&str> {
        if let Self::Value(value) = self { Some(value) } else { None }
    }
}

/// In the order of [`NAMES`]. `None` where no rule has spoken.
#[derive(Clone, Default)]
pub struct Values([Option<State>; NAMES.len()]);

impl Values {
    pub fn get(&self, name: &str) -> &State {
        NAMES.iter().position(|known| *known == name).and_then(|at| self.0[at].as_ref()).unwrap_or(&State::Unspecified)
    }

    fn set(&mut self, name: &str, state: State) {
        if let Some(at) = NAMES.iter().position(|known| *known == name) {
            self.0[at] = Some(state);
        }
    }

    /// Takes from the rules that match, last first, whatever is still undecided.
    fn fill(&mut self, rules: &[Rule], folder: &RepoPath, path: &RepoPath) {
        for (_, values) in
            rules.iter().rev().filter(|(pattern, _)| ignore::matches(pattern, folder, path, false, Case::Sensitive))
        {
            self.0
                .iter_mut()
                .zip(&values.0)
                .filter(|(own, _)| own.is_none())
                .for_each(|(own, given)| own.clone_from(given));
        }
    }
}

type Rule = (Pattern, Values);
type Reader<'a> = Box<dyn Fn(&RepoPath) -> Result<Option<Vec<u8>>> + 'a>;

pub struct Attributes<'a> {
    native: &'a Native,
    global: Vec<Rule>,
    /// From `info/attributes`, which beats all others.
    private: Vec<Rule>,
    read: Reader<'a>,
    by_folder: RefCell<HashMap<RepoPathBuf, Vec<Rule>>>,
}

impl<'a> Attributes<'a> {
    /// `read` gives the text of a folder's attributes file, from wherever git would take it for the job at hand.
    pub fn new(native: &'a Native, read: impl Fn(&RepoPath) -> Result<Option<Vec<u8>>> + 'a) -> Attempt<Self> {
        let Native { layout, call, config, .. } = native;
        let environment = call.environment();
        if !config::is_true(environment.get("GIT_ATTR_NOSYSTEM"))
            && let Some(file) = settings::system_files(environment, "gitattributes").iter().find(|file| file.exists())
        {
            decline!("the attributes in {}", file.display());
        }
        let rules_in =
            |file: std::path::PathBuf| parse(&fs::read(&file).unless_missing("read", &file)?.unwrap_or_default());
        let global = config
            .path("core.attributesfile", layout, environment)
            .or_else(|| config::user_file(environment, "attributes"));
        Ok(Self {
            native,
            global: global.filter(|file| file.is_file()).map(rules_in).transpose()?.unwrap_or_default(),
            private: rules_in(layout.common_dir.join("info/attributes"))?,
            read: Box::new(read),
            by_folder: RefCell::default(),
        })
    }

    /// As the working tree has them.
    pub fn on_disk(native: &'a Native) -> Attempt<Self> {
        Self::new(native, |folder| ignore::read_rule_file(&native.layout.top, folder, FILE_NAME))
    }

    pub fn of(&self, path: &RepoPath) -> Attempt<Values> {
        let (mut values, mut by_folder) = (Values::default(), self.by_folder.borrow_mut());
        values.fill(&self.private, RepoPath::TOP, path);
        for folder in path.parents().rev().chain([RepoPath::TOP]) {
            if !by_folder.contains_key(folder) {
                by_folder.insert(folder.to_owned(), parse(&(self.read)(folder)?.unwrap_or_default())?);
            }
            values.fill(&by_folder[folder], folder, path);
        }
        values.fill(&self.global, RepoPath::TOP, path);
        Ok(values)
    }

    /// How a file is converted between the repository and the disk. Line endings are all that we do.
    pub fn endings(&self, path: &RepoPath, entry: Entry) -> Attempt<Endings> {
        if entry.mode.is_regular_file() { self.of_regular_file(path) } else { Ok(Endings::UNTOUCHED) }
    }

    pub fn of_regular_file(&self, path: &RepoPath) -> Attempt<Endings> {
        let (values, config) = (self.of(path)?, &self.native.config);
        if let Some(filter) = values.get("filter").value()
            && config.key_starting_with(&format!("filter.{filter}.")).is_some()
        {
            decline!("the {filter} filter on {path}");
        }
        if *values.get("ident") == State::Set || *values.get("working-tree-encoding") != State::Unspecified {
            decline!("the ident or working-tree-encoding attribute of {path}");
        }
        Ok(Endings::of(&values, config))
    }
}

fn parse(text: &[u8]) -> Attempt<Vec<Rule>> {
    if text.lines().any(|line| line.len() >= LONGEST_LINE) {
        decline!("a very long line of attributes");
    }
    let mut rules = Vec::new();
    for line in gix_attributes::parse(text) {
        let Ok((Kind::Pattern(pattern), assignments, _)) = line else {
            decline!("an attribute macro or an odd pattern")
        };
        let mut values = Values::default();
        for assignment in assignments {
            let Ok(assignment) = assignment else { decline!("an invalid attribute name") };
            let state = match assignment.state {
                StateRef::Unspecified => State::Unspecified,
                StateRef::Set => State::Set,
                StateRef::Unset => State::Unset,
                StateRef::Value(value) => State::Value(value.as_bstr().to_str_lossy().into()),
            };
            match (assignment.name.as_str(), state) {
                ("binary", State::Set) => {
                    ["diff", "merge", "text"].iter().for_each(|name| values.set(name, State::Unset))
                }
                ("binary", _) => decline!("a rule that takes the binary attribute back"),
                (name, state) => values.set(name, state),
            }
        }
        if values.0.iter().any(Option::is_some) {
            rules.push((pattern, values));
        }
    }
    Ok(rules)
}
