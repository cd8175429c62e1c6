//! A branch's section in the repository's settings, such as its upstream, which goes when the branch does.

use std::fs;

use bstr::ByteSlice;
use gix_config::{Source, file::Metadata};

use crate::{
    error::IoContext,
    git::{
        BranchName,
        lock::GitLock,
        native::{Attempt, Native, Plan, decline},
        temporary,
    },
};

impl Native {
    pub fn delete_settings_of(&self, branch: &BranchName) -> Attempt<Plan<'_>> {
        if self.config.key_starting_with(&format!("branch.{branch}.")).is_none() {
            return Ok(Plan::Done(()));
        }
        let file = self.layout.common_dir.join("config");
        let found = fs::symlink_metadata(&file).cannot("inspect", &file)?;
        let lock = GitLock::acquire(&self.call, &self.layout, &file).ok().filter(|_| found.is_file());
        let Some(lock) = lock else { decline!("settings that are locked, or lie elsewhere") };
        let mut text = fs::read(&file).cannot("read", &file)?;
        let parsed = gix_config::File::from_bytes_owned(&mut text, Metadata::from(Source::Local), Default::default());
        let Ok(mut settings) = parsed else { decline!("the syntax of {}", file.display()) };
        while settings.remove_section("branch", Some(branch.as_bytes().as_bstr())).is_some() {}
        let text = settings.to_bstring();
        Plan::to(move || {
            let _lock = lock;
            // The file may hold a token, so it is never more open than it was.
            temporary::replace(&self.layout, &file, &text, Some(found.permissions()))
        })
    }
}
