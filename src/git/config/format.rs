//! The settings that say how a repository names its objects and keeps its refs.

use std::fs;

use gix_config::{Source, file::Metadata};

use super::Config;
use crate::{
    error::{IoContext, Result},
    git::{
        layout::Layout,
        native::{Attempt, decline},
        objects::hash::HashKind,
        refs::RefFormat,
    },
};

const HASH: &str = "extensions.objectformat";
const REFS: &str = "extensions.refstorage";

impl Config {
    /// The hash by which the repository names its objects.
    pub fn hash_kind(&self) -> HashKind {
        match self.get(HASH) {
            Some("sha256") => HashKind::Sha256,
            _ => HashKind::Sha1,
        }
    }

    /// Git takes the formats from the repository's own file alone. It lists, but ignores, what the user's settings, an
    /// included file or a variable say of them.
    pub(in crate::git) fn with_own_formats(mut self, layout: &Layout) -> Result<Self> {
        let is_format = |(key, _): &(String, String)| key == HASH || key == REFS;
        if !self.iter().any(is_format) {
            return Ok(self);
        }
        let file = layout.common_dir.join("config");
        let mut text = fs::read(&file).unless_missing("read", &file)?.unwrap_or_default();
        if let Ok(own) =
            gix_config::File::from_bytes_owned(&mut text, Metadata::from(Source::Local), Default::default())
        {
            self.settings.retain(|setting| !is_format(setting));
            self.settings
                .extend([HASH, REFS].iter().filter_map(|&key| Some((key.to_owned(), own.string(key)?.to_string()))));
        }
        Ok(self)
    }

    /// Declines unless git would accept these formats, and would read the refs in the form that was `found` on disk.
    pub(in crate::git) fn allow_formats(&self, found: RefFormat) -> Attempt<()> {
        let stated = if self.get(REFS) == Some("reftable") { RefFormat::Reftable } else { RefFormat::Files };
        let names_a_format = self.get(HASH).or(self.get(REFS)).is_some();
        if stated != found || names_a_format && self.get("core.repositoryformatversion") != Some("1") {
            decline!("formats that do not fit its settings");
        }
        Ok(())
    }
}
