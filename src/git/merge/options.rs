//! What `merge.*` and `branch.<name>.mergeOptions` ask of a merge.

use crate::git::{Config, Verify};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FastForward {
    IfPossible,
    Never,
    Only,
}

/// The options for merges into one branch. Of two that contradict each other, the later counts.
pub struct MergeOptions<'a> {
    config: &'a Config,
    pub(in crate::git) words: Vec<&'a str>,
}

impl Config {
    pub fn merge_options(&self, branch: Option<&str>) -> MergeOptions<'_> {
        let options = branch.and_then(|branch| self.get(&format!("branch.{branch}.mergeoptions")));
        let words = options.unwrap_or_default().split_whitespace().map(|word| word.trim_matches(['"', '\'']));
        MergeOptions { config: self, words: words.collect() }
    }
}

impl<'a> MergeOptions<'a> {
    pub fn fast_forward(&self) -> FastForward {
        let chosen = self.words.iter().rev().find_map(|word| match *word {
            "--ff" => Some(FastForward::IfPossible),
            "--no-ff" => Some(FastForward::Never),
            "--ff-only" => Some(FastForward::Only),
            _ => None,
        });
        // These strategies would give another tree than a fast-forward does.
        let by_strategy = matches!(self.strategy(), Some("ours" | "subtree")).then_some(FastForward::Never);
        by_strategy.or(chosen).unwrap_or(match self.config.get("merge.ff") {
            Some("only") => FastForward::Only,
            _ if self.config.is_false("merge.ff") => FastForward::Never,
            _ => FastForward::IfPossible,
        })
    }

    pub fn verify(&self) -> Verify {
        if self.switch("verify") == Some(false) { Verify::Skip } else { Verify::WithHooks }
    }

    pub fn verifies_signatures(&self) -> bool {
        self.switch("verify-signatures").unwrap_or_else(|| self.config.is_true("merge.verifysignatures"))
    }

    pub fn signs_off(&self) -> bool {
        self.switch("signoff") == Some(true)
    }

    /// The option that overrules `commit.gpgSign`.
    pub fn signing(&self) -> Option<&'a str> {
        self.last_starting_with(&["-S", "--gpg-sign", "--no-gpg-sign"])
    }

    /// The option that overrules `merge.log`.
    pub(in crate::git) fn log(&self) -> Option<&'a str> {
        self.last_starting_with(&["--log", "--no-log"])
    }

    pub(in crate::git) fn strategy(&self) -> Option<&'a str> {
        let configured = || self.config.get("pull.twohead")?.split_whitespace().next();
        self.values("-s", "--strategy").last().copied().or_else(configured)
    }

    /// The values of an option that is spelled `-Xa`, `-X a`, `--long=a` or `--long a`.
    pub(in crate::git) fn values(&self, short: &str, long: &str) -> Vec<&'a str> {
        let value_at = |(position, word): (usize, &&'a str)| match *word {
            flag if flag == short || flag == long => self.words.get(position + 1).copied(),
            joined => joined.strip_prefix(short).or_else(|| joined.strip_prefix(long)?.strip_prefix('=')),
        };
        self.words.iter().enumerate().filter_map(value_at).collect()
    }

    /// Whether `--name` or `--no-name` comes last.
    fn switch(&self, name: &str) -> Option<bool> {
        let mut options = self.words.iter().rev().filter_map(|word| word.strip_prefix("--"));
        options.find(|option| option.trim_start_matches("no-") == name).map(|option| option == name)
    }

    fn last_starting_with(&self, starts: &[&str]) -> Option<&'a str> {
        self.words.iter().copied().rfind(|word| starts.iter().any(|start| word.starts_with(start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branchs_last_option_beats_the_general_setting() {
        let options = "--ff '--no-ff' --verify-signatures --no-verify --no-verify-signatures";
        let config =
            Config::of(&[("merge.ff", "only"), ("merge.verifysignatures", "true"), ("branch.a.mergeoptions", options)]);
        let read = |branch| {
            let options = config.merge_options(Some(branch));
            (options.fast_forward(), options.verifies_signatures(), options.verify())
        };
        assert_eq!(read("a"), (FastForward::Never, false, Verify::Skip));
        assert_eq!(read("b"), (FastForward::Only, true, Verify::WithHooks));
    }

    #[test]
    fn an_option_is_found_under_each_spelling() {
        let config = Config::of(&[("branch.a.mergeoptions", "-Xa -X b --strategy-option=c --strategy-option d --ff")]);
        assert_eq!(config.merge_options(Some("a")).values("-X", "--strategy-option"), ["a", "b", "c", "d"]);
    }
}
