//! Git's settings as one flat list, whichever route read them.

pub mod branch;
mod format;
pub mod identity;
mod include;
pub mod settings;
pub mod system;
pub mod trust;

use std::path::PathBuf;

use super::{ignore::Rules, layout::Layout};
use crate::{
    call::Environment,
    error::{IoContext, Result},
    fs::{RepoPath, confined::Kind},
};

pub(in crate::git) const EXCLUDES_FILE: &str = "core.excludesfile";

/// Keys are spelled as `git config --list` prints them. A key without a value holds `true`.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Config {
    settings: Vec<(String, String)>,
    /// What git makes of the paths that are not [plain](is_plain_path).
    explained_paths: Vec<(&'static str, Option<PathBuf>)>,
}

impl FromIterator<(String, String)> for Config {
    fn from_iter<T: IntoIterator<Item = (String, String)>>(settings: T) -> Self {
        Self { settings: settings.into_iter().collect(), explained_paths: Vec::new() }
    }
}

impl Config {
    /// In the order in which they were read, so the last value of a key is the one in force.
    pub(in crate::git) fn iter(&self) -> std::slice::Iter<'_, (String, String)> {
        self.settings.iter()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    /// Each value of a setting that may have several.
    pub(in crate::git) fn all<'a>(&'a self, key: &'a str) -> impl DoubleEndedIterator<Item = &'a str> {
        self.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub fn is_true(&self, key: &str) -> bool {
        is_true(self.get(key))
    }

    pub fn is_false(&self, key: &str) -> bool {
        self.get(key).and_then(boolean) == Some(false)
    }

    pub(in crate::git) fn integer(&self, key: &str) -> Option<i64> {
        gix_config::Integer::try_from(bstr::BStr::new(self.get(key)?)).ok()?.to_decimal()
    }

    /// Whether the settings declare a hook for this event, as newer gits allow.
    pub fn declares_hook(&self, event: &str) -> bool {
        self.declared_hooks().any(|(_, declared)| declared == event)
    }

    /// The name and the event of each.
    pub(in crate::git) fn declared_hooks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter_map(|(key, event)| Some((key.strip_prefix("hook.")?.strip_suffix(".event")?, &**event)))
    }

    pub(in crate::git) fn key_starting_with(&self, prefix: &str) -> Option<&str> {
        self.iter().map(|(key, _)| key.as_str()).find(|key| key.starts_with(prefix))
    }

    pub fn has_filters(&self) -> bool {
        self.key_starting_with("filter.").is_some()
    }

    pub fn has_filters_besides_lfs(&self) -> bool {
        self.iter().any(|(key, _)| key.starts_with("filter.") && !key.starts_with("filter.lfs."))
    }

    /// What starts a comment in a commit's message.
    pub fn comment_prefix(&self) -> &str {
        let chosen = self.get("core.commentstring").or(self.get("core.commentchar"));
        chosen.filter(|prefix| *prefix != "auto").unwrap_or("#")
    }

    /// What a checkout makes of an entry of this kind.
    pub fn kind_on_disk(&self, kind: Kind) -> Kind {
        if kind == Kind::Symlink && self.is_false("core.symlinks") { Kind::File } else { kind }
    }

    pub(in crate::git) fn is_partial_clone(&self) -> bool {
        let is_promise = |key: &str| key.starts_with("remote.") && key.ends_with(".promisor");
        self.iter().any(|(key, _)| is_promise(key) || key == "extensions.partialclone")
    }

    /// A setting that names a file or a folder. A relative one starts at the top.
    pub(in crate::git) fn path(&self, key: &str, layout: &Layout, environment: &Environment) -> Option<PathBuf> {
        if let Some((_, meant)) = self.explained_paths.iter().find(|(explained, _)| *explained == key) {
            return meant.clone();
        }
        let value = self.get(key)?;
        Some(layout.top.join(expanded(value, environment).unwrap_or_else(|| value.into())))
    }

    pub(in crate::git) fn explain_path(&mut self, key: &'static str, meant: Option<PathBuf>) {
        self.explained_paths.push((key, meant));
    }

    /// `None` if only git can say what the setting means.
    pub(in crate::git) fn hooks_folder(&self, layout: &Layout, environment: &Environment) -> Option<PathBuf> {
        match self.get("core.hookspath") {
            None => Some(layout.common_dir.join("hooks")),
            Some(value) => self.path("core.hookspath", layout, environment).filter(|_| is_plain_path(value)),
        }
    }

    /// The ignore rules that lie outside the working tree, the weakest first.
    pub(in crate::git) fn ignore_texts(&self, layout: &Layout, environment: &Environment) -> Result<Vec<Vec<u8>>> {
        let global = self.path(EXCLUDES_FILE, layout, environment).or_else(|| user_file(environment, "ignore"));
        let files = global.into_iter().chain([layout.common_dir.join("info/exclude")]).filter(|file| file.is_file());
        files.map(|file| std::fs::read(&file).cannot("read", &file)).collect()
    }

    /// Those rules, as they are in force above the top.
    pub fn outer_rules(&self, layout: &Layout, environment: &Environment) -> Result<Rules> {
        Ok(self.rules_of(&self.ignore_texts(layout, environment)?))
    }

    pub(in crate::git) fn rules_of(&self, ignore_texts: &[Vec<u8>]) -> Rules {
        let none = Rules::new(self.is_true("core.ignorecase"));
        ignore_texts.iter().fold(none, |rules, text| rules.with(RepoPath::TOP, text))
    }
}

/// With the home folder in place of `~/`. `None` if there is no such folder.
pub(in crate::git) fn expanded(value: &str, environment: &Environment) -> Option<PathBuf> {
    let Some(below) = value.strip_prefix("~/") else { return Some(value.into()) };
    Some(PathBuf::from(environment.get("HOME")?).join(below))
}

/// Whether [`Config::path`] reads it as git does.
pub(in crate::git) fn is_plain_path(value: &str) -> bool {
    !value.contains(char::REPLACEMENT_CHARACTER)
        && (value.starts_with("~/") || !value.is_empty() && !value.starts_with(['~', '%', ':']))
}

/// A file in `~/.config/git`. Git for Windows prefers one in `%APPDATA%\Git`, if that exists.
pub(in crate::git) fn user_file(environment: &Environment, name: &str) -> Option<PathBuf> {
    let folder = |variable| environment.get(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let roaming = || Some(folder("APPDATA").filter(|_| cfg!(windows))?.join("Git").join(name)).filter(|it| it.exists());
    match folder("XDG_CONFIG_HOME") {
        Some(chosen) => Some(chosen.join("git").join(name)),
        None => roaming().or_else(|| Some(folder("HOME")?.join(".config/git").join(name))),
    }
}

pub(in crate::git) fn boolean(value: &str) -> Option<bool> {
    gix_config::Boolean::try_from(bstr::BStr::new(value)).ok().map(bool::from)
}

pub(in crate::git) fn is_true(value: Option<&str>) -> bool {
    value.and_then(boolean) == Some(true)
}

#[cfg(test)]
impl Config {
    pub(in crate::git) fn of(settings: &[(&str, &str)]) -> Self {
        settings.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }
}
