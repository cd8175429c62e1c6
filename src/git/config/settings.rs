//! Reading git's configuration files, in git's order, with the caller's environment rather than the process's.

use std::{fs, path::Path};

use bstr::ByteSlice;
use gix_config::{Source, file::Metadata};

use super::{Config, expanded, include::Conditions, is_true, system, user_file};
use crate::{
    call::{Call, Environment},
    error::IoContext,
    git::{
        BranchName,
        layout::Layout,
        native::{Attempt, allow, decline},
    },
};

/// Git refuses includes that go deeper.
const DEEPEST_INCLUDE: usize = 10;
const APPLIED_SECTIONS: &str = "author. branch. commit. committer. core. diff. feature. index. merge. safe. user.";

/// `own` is the working tree's file, which counts only with `extensions.worktreeConfig`.
pub fn load(layout: &Layout, call: &Call, branch: Option<&BranchName>, own: &Path) -> Attempt<Config> {
    let reader = Reader(Conditions { layout, call, branch, is_in_repository: true });
    let mut config = reader.read_outer()?;
    reader.read(&layout.common_dir.join("config"), &mut config)?;
    if config.is_true("extensions.worktreeconfig") {
        reader.read(own, &mut config)?;
    }
    read_variables(call.environment(), &mut config)?;
    Ok(config.with_own_formats(layout)?)
}

/// The settings that a repository has no say in.
pub fn protected(layout: &Layout, call: &Call) -> Attempt<Config> {
    let mut config = Reader(Conditions { layout, call, branch: None, is_in_repository: false }).read_outer()?;
    read_variables(call.environment(), &mut config).map(|()| config)
}

struct Reader<'a>(Conditions<'a>);

impl Reader<'_> {
    /// The system's files, and then the user's.
    fn read_outer(&self) -> Attempt<Config> {
        let (environment, mut config) = (self.0.call.environment(), Config::default());
        if !is_true(environment.get("GIT_CONFIG_NOSYSTEM")) {
            system::apples_file(environment, "gitconfig").map_or(Ok(()), |file| self.read(&file, &mut config))?;
            config.settings.extend(self.read_system()?.settings);
        }
        let global = match environment.get("GIT_CONFIG_GLOBAL") {
            Some(file) => [Some(file.into()), None],
            None => [user_file(environment, "config"), expanded("~/.gitconfig", environment)],
        };
        global.iter().flatten().try_for_each(|file| self.read(file, &mut config))?;
        Ok(config)
    }

    /// Git is asked which file it reads only if that makes a difference.
    fn read_system(&self) -> Attempt<Config> {
        let Conditions { layout, call, .. } = self.0;
        let chosen = call.environment().get("GIT_CONFIG_SYSTEM");
        let files = chosen.map_or_else(|| system::candidates(call.environment(), "gitconfig"), |it| vec![it.into()]);
        let mut config = Config::default();
        files.iter().try_for_each(|file| self.read(file, &mut config))?;
        let matters = |(key, value): &(String, String)| {
            APPLIED_SECTIONS.split(' ').any(|section| key.starts_with(section))
                || !allow::unknown_to(key, value).is_empty()
        };
        if files.is_empty() || files.len() > 1 && config.iter().any(matters) {
            config = Config::default();
            self.read(&system::ask(layout, call, "var GIT_CONFIG_SYSTEM")?, &mut config)?;
        }
        Ok(config)
    }

    fn read(&self, path: &Path, into: &mut Config) -> Attempt<()> {
        self.read_included(path, 0, into)
    }

    /// Gix-config would follow includes too, but takes a condition that it does not know for false.
    fn read_included(&self, path: &Path, depth: usize, into: &mut Config) -> Attempt<()> {
        let Ok(text) = fs::read(path).unless_missing("read", path) else {
            decline!("the unreadable {}", path.display())
        };
        let Some(mut text) = text else { return Ok(()) };
        let parsed = gix_config::File::from_bytes_owned(&mut text, Metadata::from(Source::Local), Default::default());
        let Some(file) = parsed.ok().filter(|_| depth <= DEEPEST_INCLUDE) else {
            decline!("the syntax of {}", path.display());
        };
        for section in file.sections() {
            let header = section.header();
            let subsection = header.subsection_name().map(|name| format!("{name}.")).unwrap_or_default();
            let prefix = format!("{}.{subsection}", header.name().to_str_lossy().to_lowercase());
            for (name, value) in section.body() {
                let key = format!("{prefix}{}", name.to_lowercase());
                let has_no_value = value.is_empty() && section.value_implicit(&name) == Some(None);
                if has_no_value && needs_text(&key) {
                    decline!("the setting {} without a value in {}", allow::without_urls(&key), path.display());
                }
                let value = if has_no_value { "true".into() } else { value.to_string() };
                let included = self.0.included(&key, &value, path)?;
                into.settings.push((key, value));
                included.map_or(Ok(()), |file| self.read_included(&file, depth + 1, into))?;
            }
        }
        Ok(())
    }
}

/// Whether `true` would pass for a name, an address or a path.
fn needs_text(key: &str) -> bool {
    [".name", ".email", ".path", ".attributesfile", ".excludesfile", ".hookspath"].iter().any(|end| key.ends_with(end))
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
        Some(settings) => into.settings.extend(settings),
        None => decline!("the variable GIT_CONFIG_COUNT"),
    }
    Ok(())
}
