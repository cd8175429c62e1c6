//! Reading git's configuration files, in git's order, with the caller's environment rather than the process's.

use std::{
    cell::OnceCell,
    fs,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use gix_config::{
    Source,
    file::{Metadata, includes, init},
    path::interpolate,
};

use super::{Config, expanded, is_true, user_file};
use crate::{
    call::{Call, Environment},
    error::IoContext,
    fs::paths,
    git::{
        BranchName,
        cli::{Cli, find_git},
        layout::Layout,
        native::{Attempt, allow, decline, windows},
    },
};

const APPLIED_SECTIONS: &str = "author. branch. commit. committer. core. diff. feature. index. merge. safe. user.";

/// `own` is the working tree's file, which counts only with `extensions.worktreeConfig`.
pub fn load(layout: &Layout, call: &Call, branch: Option<&BranchName>, own: &Path) -> Attempt<Config> {
    let reader = Reader { layout, call, branch: branch.map(BranchName::full_name), is_in_repository: true };
    let mut config = reader.read_outer()?;
    reader.read(&layout.common_dir.join("config"), &mut config)?;
    if config.is_true("extensions.worktreeconfig") {
        reader.read(own, &mut config)?;
    }
    read_variables(call.environment(), &mut config).map(|()| config)
}

/// The settings that a repository has no say in.
pub fn protected(layout: &Layout, call: &Call) -> Attempt<Config> {
    let mut config = Reader { layout, call, branch: None, is_in_repository: false }.read_outer()?;
    read_variables(call.environment(), &mut config).map(|()| config)
}

pub fn system_attributes(layout: &Layout, call: &Call) -> Attempt<Option<PathBuf>> {
    if is_true(call.environment().get("GIT_ATTR_NOSYSTEM")) {
        return Ok(None);
    }
    match &system_files(call.environment(), "gitattributes")[..] {
        [certain] => Ok(Some(certain.clone())),
        several if several.is_empty() || several.iter().any(|file| file.exists()) => {
            ask(layout, call, "var GIT_ATTR_SYSTEM").map(Some)
        }
        _ => Ok(None),
    }
}

fn ask(layout: &Layout, call: &Call, question: &'static str) -> Attempt<PathBuf> {
    const NEED: &str = "a system-wide file of which only git can say whether it reads it";
    let git = Cli { layout, call, needed_for: NEED, held: None, config: &OnceCell::new() };
    match git.system_file(question) {
        Ok(Some(file)) => Ok(file),
        _ => decline!("{NEED}"),
    }
}

/// Where git may keep a system-wide file. That is fixed when git is built, and certain only for `/usr/bin/git`.
/// Homebrew's lies beside the link to git, and others' beside git itself. Empty if there is no telling.
fn system_files(environment: &Environment, name: &str) -> Vec<PathBuf> {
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

struct Reader<'a> {
    layout: &'a Layout,
    call: &'a Call,
    branch: Option<String>,
    /// Otherwise no `includeIf` applies.
    is_in_repository: bool,
}

impl Reader<'_> {
    /// The system's files, and then the user's.
    fn read_outer(&self) -> Attempt<Config> {
        let (environment, mut config) = (self.call.environment(), Config::default());
        if !is_true(environment.get("GIT_CONFIG_NOSYSTEM")) {
            let files = environment
                .get("GIT_CONFIG_SYSTEM")
                .map_or_else(|| system_files(environment, "gitconfig"), |file| vec![file.into()]);
            files.iter().try_for_each(|file| self.read(file, &mut config))?;
            let matters = |(key, value): &(String, String)| {
                APPLIED_SECTIONS.split(' ').any(|section| key.starts_with(section))
                    || !allow::unknown_to(key, value).is_empty()
            };
            if files.is_empty() || files.len() > 1 && config.0.iter().any(matters) {
                config = Config::default();
                self.read(&ask(self.layout, self.call, "var GIT_CONFIG_SYSTEM")?, &mut config)?;
            }
        }
        let global = match environment.get("GIT_CONFIG_GLOBAL") {
            Some(file) => [Some(file.into()), None],
            None => [user_file(environment, "config"), expanded("~/.gitconfig", environment)],
        };
        global.iter().flatten().try_for_each(|file| self.read(file, &mut config))?;
        Ok(config)
    }

    fn read(&self, path: &Path, into: &mut Config) -> Attempt<()> {
        let Ok(text) = fs::read(path).unless_missing("read", path) else {
            decline!("the unreadable {}", path.display())
        };
        let Some(mut text) = text else { return Ok(()) };

        // Git compares real paths in `includeIf`.
        let environment = self.call.environment();
        let home = expanded("~/", environment).filter(|_| text.contains_str("include")).map(|it| paths::resolved(&it));
        let places = interpolate::Context { home_dir: home.as_deref(), ..Default::default() };
        let conditions = includes::conditional::Context {
            git_dir: self.is_in_repository.then_some(&self.layout.git_dir),
            branch_name: self.branch.as_deref().and_then(|name| name.try_into().ok()),
        };
        let strict = includes::Options::follow(places, conditions).strict();
        let includes = includes::Options { err_on_missing_config_path: self.is_in_repository, ..strict };
        let options = init::Options { includes, ..Default::default() };
        let Ok(file) = gix_config::File::from_bytes_owned(&mut text, Metadata::from(Source::Local).at(path), options)
        else {
            decline!("the syntax of {}", path.display());
        };
        for section in file.sections() {
            let header = section.header();
            let subsection = header.subsection_name().map(|name| format!("{name}.")).unwrap_or_default();
            let prefix = format!("{}.{subsection}", header.name().to_str_lossy().to_lowercase());
            // Gix-config follows only these spellings, and takes a section's several paths in the wrong order.
            let is_plain_include = || {
                matches!(&**header.name(), b"include" | b"includeIf")
                    && section.value_names().eq(["path"])
                    && !subsection.starts_with("hasconfig:")
            };
            if (prefix.starts_with("include.") || prefix.starts_with("includeif.")) && !is_plain_include() {
                decline!("an include in {} that is unusual or depends on a remote", path.display());
            }
            // Git also matches `includeIf "gitdir:"` against the shell's name for its folder.
            let is_through_link =
                |entered: &Path| entered != self.layout.top && paths::resolved(entered) == self.layout.top;
            if prefix.starts_with("includeif.gitdir")
                && environment.get("PWD").map(Path::new).is_some_and(is_through_link)
            {
                decline!("an include in {} that depends on a link to the repository", path.display());
            }
            for name in section.value_names() {
                let value = match section.value_implicit(&name).flatten() {
                    Some(value) => value.to_string(),
                    None if ["name", "email"].iter().any(|text| name.eq_ignore_ascii_case(text)) => {
                        decline!("a name or an address without a value in {}", path.display())
                    }
                    None => "true".into(),
                };
                into.0.push((format!("{prefix}{}", name.to_lowercase()), value));
            }
        }
        Ok(())
    }
}

fn read_variables(environment: &Environment, into: &mut Config) -> Attempt<()> {
    let Some(count) = environment.get("GIT_CONFIG_COUNT").filter(|count| !count.is_empty()) else { return Ok(()) };
    let setting = |number: usize| {
        let (key, value) = (
            environment.get(&format!("GIT_CONFIG_KEY_{number}"))?,
            environment.get(&format!("GIT_CONFIG_VALUE_{number}"))?,
        );
        let (start, end) = (key.find('.')?, key.rfind('.')?);
        let key = format!("{}{}{}", key[..start].to_lowercase(), &key[start..end], key[end..].to_lowercase());
        (!key.starts_with("include")).then(|| (key, value.to_owned()))
    };
    match count.parse().ok().and_then(|count| (0..count).map(setting).collect::<Option<Vec<_>>>()) {
        Some(settings) => into.0.extend(settings),
        None => decline!("the variable GIT_CONFIG_COUNT"),
    }
    Ok(())
}
