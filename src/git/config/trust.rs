//! Whether git would use a repository that another user owns, by the rules of its `setup.c`.

use std::path::Path;

use super::{Config, settings};
use crate::{
    call::Call,
    fs::{paths, platform},
    git::{
        config,
        layout::Layout,
        native::{Attempt, decline},
    },
};

pub fn require(layout: &Layout, call: &Call) -> Attempt<()> {
    let is_ours = |path: &Path| platform::is_own(path);
    let dot_git = layout.top.join(".git");
    if is_ours(&layout.top) && is_ours(&layout.git_dir) && (is_ours(&dot_git) || !dot_git.is_file()) {
        return Ok(());
    }
    let named = |value: &str| config::expanded(value, call.environment()).filter(|path| path.is_absolute());
    if !is_safe(&settings::protected(layout, call)?, &layout.top, named) {
        decline!("a repository that another user owns");
    }
    Ok(())
}

fn is_safe(config: &Config, top: &Path, named: impl Fn(&str) -> Option<std::path::PathBuf>) -> bool {
    let covers = |value: &str| match value.strip_suffix("/*") {
        Some(folder) => {
            named(folder).is_some_and(|it| top.parent().is_some_and(|up| up.starts_with(paths::resolved(&it))))
        }
        None => value == "*" || named(value).is_some_and(|it| paths::resolved(&it) == top),
    };
    // An empty value, or none, takes back those before it.
    config.all("safe.directory").rev().take_while(|value| !matches!(*value, "" | "true")).any(covers)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_safe_by_its_name_or_a_star_until_the_list_is_emptied() {
        let is_safe = |values: &[&str]| {
            let config = Config::of(&values.iter().map(|value| ("safe.directory", *value)).collect::<Vec<_>>());
            is_safe(&config, Path::new("/nowhere/repo"), |value| Some(value.into()))
        };
        assert!(is_safe(&["*"]) && is_safe(&["", "/nowhere/repo"]) && is_safe(&["/nowhere/*"]));
        assert!(!is_safe(&["*", ""]) && !is_safe(&["/nowhere"]) && !is_safe(&["/nowhere/repo/*"]) && !is_safe(&[]));
    }
}
