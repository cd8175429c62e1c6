//! Where each kind of git keeps its system-wide settings and attributes.

use std::path::{Path, PathBuf};

use super::is_true;
use crate::{
    call::{Call, Environment},
    fs::paths,
    git::{
        cli::{Cli, find_git},
        layout::Layout,
        native::{Attempt, decline, windows},
    },
};

/// The weakest file comes first.
pub fn attributes(layout: &Layout, call: &Call) -> Attempt<Vec<PathBuf>> {
    if is_true(call.environment().get("GIT_ATTR_NOSYSTEM")) {
        return Ok(Vec::new());
    }
    let system = match &candidates(call.environment(), "gitattributes")[..] {
        [certain] => Some(certain.clone()),
        several if several.is_empty() || several.iter().any(|file| file.exists()) => {
            Some(ask(layout, call, "var GIT_ATTR_SYSTEM")?)
        }
        _ => None,
    };
    Ok(apples_file(call.environment(), "gitattributes").into_iter().chain(system).collect())
}

pub fn ask(layout: &Layout, call: &Call, question: &'static str) -> Attempt<PathBuf> {
    match Cli::ask(layout, call, |git| git.system_file(question)).flatten() {
        Some(file) => Ok(file),
        None => decline!("a system-wide file of which only git can say whether it reads it"),
    }
}

/// Where git may keep a system-wide file. That is fixed when git is built, and certain only for `/usr/bin/git`.
/// Homebrew's lies beside the link to git, and others' beside git itself. Empty if there is no telling.
pub fn candidates(environment: &Environment, name: &str) -> Vec<PathBuf> {
    if cfg!(windows) {
        return windows::system_folder(environment).map(|folder| folder.join(name)).into_iter().collect();
    }
    let programs = find_git(environment).into_iter().flat_map(|git| [paths::resolved(&git), git]);
    let prefixes = programs.filter_map(|git| Some(git.parent()?.parent()?.to_owned()));
    let beside_git = prefixes
        .filter(|prefix| !["/usr", "/"].map(Path::new).contains(&&**prefix))
        .map(|prefix| prefix.join("etc").join(name));
    let mut files: Vec<_> = [Path::new("/etc").join(name)].into_iter().chain(beside_git).collect();
    files.dedup();
    files
}

/// Apple's git reads a file of its own before the system's, even where a variable names another as the system's.
pub fn apples_file(environment: &Environment, name: &str) -> Option<PathBuf> {
    let git = cfg!(target_os = "macos").then(|| find_git(environment))??;
    Some(apples_tools(&paths::resolved(&git), environment)?.join("usr/share/git-core").join(name))
}

/// The folder of the developer tools that `git` belongs to. `/usr/bin/git` only starts the git of the chosen tools.
/// It is not asked, since it opens a dialog where there are none.
fn apples_tools(git: &Path, environment: &Environment) -> Option<PathBuf> {
    const CHOICES: [&str; 4] = [
        "/var/select/developer_dir",
        "/var/db/xcode_select_link",
        "/Applications/Xcode.app",
        "/Library/Developer/CommandLineTools",
    ];
    if git != Path::new("/usr/bin/git") {
        let is_apples = |tools: &&Path| tools.ends_with("Contents/Developer") || tools.ends_with("CommandLineTools");
        return git.ancestors().nth(3).filter(is_apples).map(Path::to_owned);
    }
    let choices =
        environment.get("DEVELOPER_DIR").filter(|it| !it.is_empty()).into_iter().chain(CHOICES).map(Path::new);
    let mut folders = choices.flat_map(|choice| [choice.join("Contents/Developer"), choice.to_owned()]);
    folders.find(|tools| tools.join("usr/bin/git").is_file())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::fs::testing::folder_with;

    #[test]
    fn apples_git_belongs_to_the_chosen_tools_and_no_other_git_does() {
        let app = folder_with(&[("Contents/Developer/usr/bin/git", "")]);
        let environment = Environment::parse(&format!("DEVELOPER_DIR={}", app.path().display()));
        let tools = |git: &str| apples_tools(Path::new(git), &environment);
        assert_eq!(tools("/usr/bin/git"), Some(app.path().join("Contents/Developer")));
        assert_eq!(tools("/other/CommandLineTools/usr/bin/git"), Some("/other/CommandLineTools".into()));
        assert_eq!(tools("/opt/homebrew/Cellar/git/2.56.0/bin/git"), None);
    }
}
