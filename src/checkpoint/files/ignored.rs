//! The ignore rules as they were at a capture.
//!
//! The captured files do not tell them: a rule may lie above the workspace, in git's own folders, or in a
//! `.gitignore` that ignores itself.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::capture::Bytes;
use crate::{fs::confined, git::ignore::Rules};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RuleFiles {
    /// The workspace, relative to the top of its repository.
    pub prefix: Bytes,
    /// `core.excludesFile`, then `info/exclude`.
    pub repository: Vec<Bytes>,
    /// Each `.gitignore`, by its folder relative to the top.
    pub folders: BTreeMap<Bytes, Bytes>,
    #[serde(rename = "ignoresCase", default, skip_serializing_if = "std::ops::Not::not")]
    pub ignores_case: bool,
}

impl RuleFiles {
    pub fn judge(&self) -> Judge<'_> {
        Judge { files: self, inside: HashMap::new() }
    }
}

/// Applies the rules, reading each file once.
pub struct Judge<'a> {
    files: &'a RuleFiles,
    inside: HashMap<Vec<u8>, Option<Rules>>,
}

impl Judge<'_> {
    /// Whether the rules ignore a file, whose path is relative to the workspace.
    pub fn ignores(&mut self, path: &[u8]) -> bool {
        let path = confined::child(&self.files.prefix.0, path);
        self.rules_above(&path).is_none_or(|rules| rules.excludes(&path, false))
    }

    /// The rules in force in the folder that holds `path`, which is relative to the top. `None` if it is ignored.
    pub fn rules_above(&mut self, path: &[u8]) -> Option<Rules> {
        let files = self.files;
        let entering = |outside: Rules, folder: &[u8]| match files.folders.get(folder) {
            Some(text) => outside.with(folder, &text.0),
            None => outside,
        };
        let at_top =
            || files.repository.iter().fold(Rules::new(files.ignores_case), |rules, text| rules.with(b"", &text.0));
        let mut rules = self.inside.entry(Vec::new()).or_insert_with(|| Some(entering(at_top(), b""))).clone()?;
        for folder in confined::parents(path) {
            let step = || (!rules.excludes(folder, true)).then(|| entering(rules.clone(), folder));
            rules = self.inside.entry(folder.to_vec()).or_insert_with(step).clone()?;
        }
        Some(rules)
    }
}
