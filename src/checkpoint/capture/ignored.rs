//! The ignore rules as they were at a capture.
//!
//! The captured files do not tell them: a rule may lie above the workspace, in git's own folders, or in a
//! `.gitignore` that ignores itself. Paths here are relative to the top of the repository around the workspace.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::encoding::{StoredPath, StoredText};
use crate::{
    fs::{RepoPath, RepoPathBuf},
    git::ignore::Rules,
};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RuleFiles {
    /// The path of the workspace.
    pub prefix: StoredPath,
    #[serde(flatten)]
    pub outer: RepositoryRules,
    /// Each `.gitignore`, by its folder.
    pub folders: BTreeMap<StoredPath, StoredText>,
    /// The repositories inside the workspace. No rule from above a repository applies in it.
    #[serde(default)]
    pub nested: BTreeMap<StoredPath, RepositoryRules>,
}

/// The rules of one repository that lie outside its working tree.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RepositoryRules {
    /// `core.excludesFile`, then `info/exclude`.
    #[serde(rename = "repository")]
    pub texts: Vec<StoredText>,
    #[serde(rename = "ignoresCase", default, skip_serializing_if = "std::ops::Not::not")]
    pub ignores_case: bool,
}

impl RepositoryRules {
    pub fn at(&self, top: &RepoPath) -> Rules {
        self.texts.iter().fold(Rules::new(self.ignores_case), |rules, text| rules.with(top, &text.0))
    }
}

impl RuleFiles {
    pub fn matcher(&self) -> RuleMatcher<'_> {
        RuleMatcher { files: self, inside: HashMap::new() }
    }
}

/// Applies the rules, reading each file once.
pub struct RuleMatcher<'a> {
    files: &'a RuleFiles,
    inside: HashMap<RepoPathBuf, Option<Rules>>,
}

impl RuleMatcher<'_> {
    /// Whether the rules ignore a path that is relative to the workspace.
    pub fn ignores(&mut self, path: &RepoPath, is_folder: bool) -> bool {
        let path = self.files.prefix.0.join(path);
        match is_folder {
            true => self.rules_in(&path).is_none(),
            false => self.rules_in(path.parent()).is_none_or(|rules| rules.excludes(&path, false)),
        }
    }

    /// The rules in force in `folder`. `None` if it is ignored.
    pub fn rules_in(&mut self, folder: &RepoPath) -> Option<Rules> {
        if let Some(known) = self.inside.get(folder) {
            return known.clone();
        }
        let outside = match self.files.nested.get(folder) {
            Some(repository) => Some(repository.at(folder)),
            None if folder.is_top() => Some(self.files.outer.at(folder)),
            None => self.rules_in(folder.parent()).filter(|rules| !rules.excludes(folder, true)),
        };
        let rules = match self.files.folders.get(folder) {
            Some(text) => outside.map(|rules| rules.with(folder, &text.0)),
            None => outside,
        };
        self.inside.insert(folder.to_owned(), rules.clone());
        rules
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::path;

    #[test]
    fn a_nested_repository_has_only_its_own_rules() {
        let files: RuleFiles = serde_json::from_value(serde_json::json!({
            "prefix": "app",
            "repository": ["*.log"],
            "folders": { "": "/app/out/", "app/lib": "*.o" },
            "nested": { "app/lib": { "repository": ["/local"] } },
        }))
        .unwrap();
        let names = ["a.log", "out/a", "a.o", "lib/a.log", "lib/a.o", "lib/local", "lib/src/local"];
        let ignored: Vec<_> = names.into_iter().filter(|name| files.matcher().ignores(path(name), false)).collect();
        assert_eq!(ignored, ["a.log", "out/a", "lib/a.o", "lib/local"]);
    }
}
