//! The caller's environment variables.
//!
//! They are passed in, because Rust does not see writes to `process.env` made in a worker thread or under Bun.

use std::{collections::BTreeMap, path::Path, sync::Arc};

#[derive(Clone, Debug, Default)]
pub struct Environment(Arc<BTreeMap<String, String>>);

impl Environment {
    /// From `NAME=value` entries joined by NUL, which crosses into Rust as a single string.
    pub fn parse(block: &str) -> Self {
        let pairs = block.split('\0').filter_map(|entry| entry.split_once('='));
        let pairs = pairs.filter(|(name, _)| !name.is_empty()).map(|(name, value)| (name.to_owned(), value.to_owned()));
        let mut environment = Self(Arc::new(pairs.collect()));
        if cfg!(windows)
            && environment.get("HOME").is_none()
            && let Some(home) = environment.windows_home()
        {
            Arc::make_mut(&mut environment.0).insert("HOME".to_owned(), home);
        }
        environment
    }

    /// Windows sets no `HOME`. This is what Git for Windows takes instead.
    fn windows_home(&self) -> Option<String> {
        let on_drive = self.get("HOMEDRIVE").zip(self.get("HOMEPATH")).map(|(drive, path)| format!("{drive}{path}"));
        let is_usable = |home: &String| Path::new(home).is_dir() && !home.to_lowercase().ends_with(r"\system32");
        on_drive.filter(is_usable).or_else(|| self.get("USERPROFILE").map(str::to_owned))
    }

    /// On Windows, a name matches in any case.
    pub fn get(&self, name: &str) -> Option<&str> {
        let in_any_case = || self.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value);
        self.0.get(name).map(String::as_str).or_else(|| cfg!(windows).then(in_any_case)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}
