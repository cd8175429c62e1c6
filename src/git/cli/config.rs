//! The settings, as git has read them.

use std::{path::PathBuf, sync::Arc};

use bstr::ByteSlice;

use super::{Cli, output};
use crate::{
    error::Result,
    fs::platform,
    git::config::{Config, EXCLUDES_FILE, is_plain_path},
};

/// The first git that knows the prefix `:(optional)`.
const OPTIONAL_PATHS_SINCE: [u32; 2] = [2, 52];

impl Cli<'_> {
    pub fn config(&self) -> Result<Arc<Config>> {
        if let Some(config) = self.config.get() {
            return Ok(config.clone());
        }
        let listed = self.git("config --list -z")?.read()?;
        let settings = || output::records(&listed).map(|it| it.split_once_str("\n").unwrap_or((it, b"true")));
        let mut config =
            Config::from_iter(settings().map(|(key, value)| (key.to_str_lossy().into(), value.to_str_lossy().into())));
        // Captures and removals apply the ignore rules themselves, on this route too.
        let excludes_file = settings().filter(|(key, _)| *key == EXCLUDES_FILE.as_bytes()).last();
        if let Some((_, value)) = excludes_file.filter(|(_, value)| !is_plain_path(&value.to_str_lossy())) {
            config.explain_path(EXCLUDES_FILE, self.path_meant_by(value)?);
        }
        let config = config.with_own_formats(self.layout)?;
        Ok(self.config.get_or_init(|| config.into()).clone())
    }

    /// `None` for an optional file that is missing, which counts as if the setting were not there.
    fn path_meant_by(&self, value: &[u8]) -> Result<Option<PathBuf>> {
        // Git 2.52 crashes if it is asked about such a file.
        if let Some(rest) = value.strip_prefix(b":(optional)")
            && self.is_at_least(OPTIONAL_PATHS_SINCE)?
        {
            return Ok(self.path_meant_by(rest)?.filter(|file| file.exists()));
        }
        // Under a key of its own, no earlier value can take its place.
        let setting = platform::argument(&[b"asked.path=", value].concat());
        let answer = self.git_with_all([setting], "config -z --path --get asked.path")?.answer(&[0, 1])?;
        let path = platform::from_bytes(output::records(&answer.stdout).next().unwrap_or_default());
        Ok((answer.status == Some(0)).then(|| self.layout.top.join(path)))
    }
}
