//! Reading git's configuration files, in git's order, with the caller's environment rather than the process's.

use std::{
    fs,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use gix_config::{
    Source,
    file::{Metadata, includes, init},
    path::interpolate,
};

use super::{Attempt, allow, decline};
use crate::{
    call::Environment,
    error::IoContext,
    fs::paths,
    git::{
        BranchName,
        cli::find_git,
        config::{Config, is_true, user_file},
        layout::Layout,
    },
};

pub fn load(layout: &Layout, environment: &Environment, branch: Option<&BranchName>) -> Attempt<Config> {
    let home = environment.get("HOME").map(PathBuf::from);
    let reader = Reader {
        layout,
        home: home.as_deref(),
        branch: branch.map(BranchName::full_name),
        entered_as: environment.get("PWD").map(Path::new),
    };
    let mut config = Config::default();

    if !is_true(environment.get("GIT_CONFIG_NOSYSTEM")) {
        let files = environment
            .get("GIT_CONFIG_SYSTEM")
            .map_or_else(|| system_files(environment, "gitconfig"), |file| vec![file.into()]);
        files.iter().try_for_each(|file| reader.read(file, &mut config))?;
        let matters = |(key, value): &&(String, String)| {
            ["core.", "user.", "author.", "committer.", "merge.", "branch."]
                .iter()
                .any(|section| key.starts_with(section))
                || !allow::unknown_to(key, value).is_empty()
        };
        if let Some((key, _)) = config.0.iter().find(matters).filter(|_| files.len() > 1) {
            decline!(
                "the setting {}, in a system file that only git can say whether it reads",
                allow::without_urls(key)
            );
        }
    }
    let global = match environment.get("GIT_CONFIG_GLOBAL") {
        Some(file) => [Some(file.into()), None],
        None => [user_file(environment, "config"), home.as_ref().map(|home| home.join(".gitconfig"))],
    };
    global.iter().flatten().try_for_each(|file| reader.read(file, &mut config))?;
    reader.read(&layout.common_dir.join("config"), &mut config)?;
    if config.is_true("extensions.worktreeconfig") {
        reader.read(&layout.git_dir.join("config.worktree"), &mut config)?;
    }
    read_variables(environment, &mut config)?;
    Ok(config)
}

/// Where git may keep a system-wide file. That is fixed when git is built, and certain only for `/usr/bin/git`.
/// Homebrew's lies beside the link to git, and others' beside git itself.
pub fn system_files(environment: &Environment, name: &str) -> Vec<PathBuf> {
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
    home: Option<&'a Path>,
    branch: Option<String>,
    /// The shell's name for its folder, by which git also matches `includeIf "gitdir:"`.
    entered_as: Option<&'a Path>,
}

impl Reader<'_> {
    fn read(&self, path: &Path, into: &mut Config) -> Attempt<()> {
        let Ok(text) = fs::read(path).unless_missing("read", path) else {
            decline!("the unreadable {}", path.display())
        };
        let Some(mut text) = text else { return Ok(()) };

        // Git compares real paths in `includeIf`.
        let home = self.home.filter(|_| text.contains_str("include")).map(paths::resolved);
        let places = interpolate::Context { home_dir: home.as_deref(), ..Default::default() };
        let conditions = includes::conditional::Context {
            git_dir: Some(&self.layout.git_dir),
            branch_name: self.branch.as_deref().and_then(|name| name.try_into().ok()),
        };
        let options =
            init::Options { includes: includes::Options::follow(places, conditions).strict(), ..Default::default() };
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
            let is_through_link =
                |entered: &Path| entered != self.layout.top && paths::resolved(entered) == self.layout.top;
            if prefix.starts_with("includeif.gitdir") && self.entered_as.is_some_and(is_through_link) {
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
