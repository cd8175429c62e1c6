//! Git's housekeeping, which `git commit` and `git merge` start by themselves, and a commit made in process would not.

use std::{fs, path::Path};

use super::{
    Repository,
    cli::Cli,
    config::{Config, boolean},
};
use crate::call::log;

/// Git's defaults for `gc.auto` and `gc.autoPackLimit`.
const MOST_LOOSE_OBJECTS: i64 = 6700;
const MOST_PACKS: i64 = 50;

impl Repository {
    /// Starts it once the thresholds of `git gc --auto` are passed. Git then picks the tasks, by its version and its
    /// settings. As for git, their failure is not the commit's.
    pub fn maintain(&self, config: &Config) {
        if is_due(&self.layout.common_dir.join("objects"), config) {
            log!(self.call, "the repository is due for git's housekeeping");
            let choice = config.get("maintenance.autodetach").or(config.get("gc.autodetach"));
            let _ = Cli { held: None, ..self.git("housekeeping") }.maintain(choice.and_then(boolean) != Some(false));
        }
    }
}

fn is_due(objects: &Path, config: &Config) -> bool {
    let limit = |key, default| config.integer(key).unwrap_or(default);
    let (most_loose, most_packs) = (limit("gc.auto", MOST_LOOSE_OBJECTS), limit("gc.autopacklimit", MOST_PACKS));
    if most_loose <= 0 || config.is_false("maintenance.auto") {
        return false;
    }
    let files = |folder| fs::read_dir(objects.join(folder)).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_pack = |file: &Path| file.extension().is_some_and(|it| it == "idx") && !file.with_extension("keep").exists();
    // Git takes one of the 256 folders as a sample.
    files("17").count() as u64 > most_loose.unsigned_abs().div_ceil(256)
        || most_packs > 0 && files("pack").filter(|file| is_pack(file)).count() as u64 > most_packs.unsigned_abs()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::folder_with;

    #[test]
    fn housekeeping_is_due_only_past_a_threshold_that_is_turned_on() {
        let objects = folder_with(&[
            ("17/a", ""),
            ("17/b", ""),
            ("pack/1.idx", ""),
            ("pack/2.idx", ""),
            ("pack/3.idx", ""),
            ("pack/3.keep", ""),
        ]);
        let is_due = |settings: &[_]| is_due(objects.path(), &Config::of(settings));
        assert!(is_due(&[("gc.auto", "256")]) && is_due(&[("gc.autopacklimit", "1")]));
        assert!(!is_due(&[]) && !is_due(&[("gc.auto", "1k")]) && !is_due(&[("gc.autopacklimit", "2")]));
        assert!(!is_due(&[("gc.auto", "0"), ("gc.autopacklimit", "1")]));
        assert!(!is_due(&[("gc.auto", "256"), ("maintenance.auto", "false")]));
    }
}
