//! Names that differ only in case or in Unicode form, under `core.ignoreCase` and `core.precomposeUnicode`.
//!
//! While no two names in a folder are such twins, those settings change nothing but how patterns match. Twins are left
//! to git.

use std::collections::{HashMap, HashSet};

use crate::{
    fs::{RepoPath, spelling::fold},
    git::{
        config::Config,
        index::Index,
        native::{Attempt, Native, decline},
    },
};

#[derive(Clone, Copy)]
pub struct Folding {
    /// Git composes the names that it reads from the disk. Only macOS's has that code.
    composes: bool,
}

impl Folding {
    pub fn of(config: &Config) -> Option<Self> {
        let composes = cfg!(target_os = "macos") && config.is_true("core.precomposeunicode");
        (composes || config.is_true("core.ignorecase")).then_some(Self { composes })
    }

    /// A name of one folder that git would not take as it is spelled. A name may come more than once.
    pub fn find_twin<'a>(self, names: impl Iterator<Item = &'a RepoPath> + Clone) -> Option<&'a RepoPath> {
        let is_its_own_key = |name: &&RepoPath| name.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
        let is_decomposed = |name: &RepoPath| str::from_utf8(name).is_ok_and(|it| !unicode_normalization::is_nfc(it));
        let mut keys = HashMap::new();
        for name in names.clone().filter(|name| !is_its_own_key(name)) {
            if *keys.entry(fold(name)).or_insert(name) != name || self.composes && is_decomposed(name) {
                return Some(name);
            }
        }
        if keys.is_empty() {
            None
        } else {
            names.filter(is_its_own_key).find(|name| keys.contains_key(name.as_bytes()))
        }
    }
}

pub fn twin_of(path: &RepoPath) -> String {
    format!("{path}, which may be another spelling of a name beside it")
}

impl Native {
    /// Declines if a part of one of `paths` has a twin, among them or in the index.
    pub fn allow_spellings<'a>(&self, index: &Index, paths: impl Iterator<Item = &'a RepoPath>) -> Attempt<()> {
        let Some(folding) = Folding::of(&self.config) else { return Ok(()) };
        let mut by_folder = HashMap::<_, HashSet<_>>::new();
        for path in paths.filter(|path| !path.is_top()) {
            let mut is_new = |part: &'a RepoPath| by_folder.entry(part.parent()).or_default().insert(part.name());
            // Above a part that has been seen, all have been.
            let _ = path.parents_and_self().rev().all(&mut is_new);
        }
        for (folder, names) in by_folder {
            let indexed = index.children(folder, index.below(folder)).map(|(name, _)| name);
            if let Some(name) = folding.find_twin(indexed.chain(names.iter().copied())) {
                decline!("{}", twin_of(&folder.join(name)));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::path;

    #[test]
    fn a_twin_is_another_spelling_and_not_the_same_name_again() {
        let has_twin =
            |composes, names: &[&str]| Folding { composes }.find_twin(names.iter().map(|it| path(it))).is_some();
        assert!(has_twin(false, &["a", "A"]) && has_twin(false, &["Ab", "aB"]) && has_twin(false, &["é", "e\u{301}"]));
        assert!(!has_twin(false, &["A", "A", "b", "b", "e\u{301}"]));
        assert!(has_twin(true, &["e\u{301}"]) && !has_twin(true, &["é"]));
    }
}
