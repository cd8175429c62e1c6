//! A folder with an index that lasts for one question.

use std::path::{Path, PathBuf};

use super::{Cli, command::Git};
use crate::error::{Code, IoContext, Result};

/// Ends the name of a scratch folder in the git folder, which begins as its lock's name does.
pub const SCRATCH_EXTENSION: &str = "scratch";

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn index(&self) -> PathBuf {
        self.path().join("index")
    }
}

impl Cli<'_> {
    /// A call that writes uses the git folder, so it needs no temporary folder. A read must not write there.
    pub fn scratch(&self) -> Result<Scratch> {
        let Some(mutex) = self.held else {
            let made = tempfile::tempdir().cannot("create a folder in", &std::env::temp_dir());
            return made.map(Scratch).map_err(|mut failure| {
                // This refusal must not pass for an unreadable repository.
                if failure.code == Code::AccessDenied {
                    failure.code = Code::Io;
                }
                failure
            });
        };
        let prefix = mutex.path().with_extension("").with_added_extension("in-");
        let mut names = tempfile::Builder::new();
        let suffix = format!(".{SCRATCH_EXTENSION}");
        let made =
            names.prefix(prefix.file_name().unwrap_or_default()).suffix(&suffix).tempdir_in(&self.layout.common_dir);
        made.map(Scratch).cannot("create a folder in", &self.layout.common_dir)
    }

    /// A command on an index that is not the working tree's. No hook hears of it, git writes no shared part of it into
    /// the git folder, and its entries get no flags.
    pub(super) fn on_scratch_index(&self, words: &str, index: &Path) -> Result<Git<'_>> {
        let settings = "-c core.splitIndex=false -c core.ignoreStat=false -c core.sparseCheckout=false";
        Ok(self.without_hooks(&format!("{settings} {words}"))?.on_index(index))
    }
}
