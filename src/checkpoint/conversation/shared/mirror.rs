//! Keeping the logs the same in the folder and in its backup. The caller holds the logs' lock.
//!
//! The backup has copies, so that no edit of the workspace reaches them. Where the two sides differ, the log that
//! gives more checkpoints their messages is the true one.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{log::Log, record::Reference};
use crate::{
    checkpoint::{
        backup::{self, Backup, By},
        unreadable::unless_unreadable,
    },
    error::{IoContext, Result},
};

pub const FOLDER_NAME: &str = ".messages";
pub const STAGING_NAME: &str = "staging";

/// Only names of this shape become file names, so none can lead out of the folder.
pub fn is_log_name(name: &[u8]) -> bool {
    name.len() == 16 && name.iter().all(u8::is_ascii_hexdigit)
}

/// A log's name on either side.
pub fn name_of(log: &str) -> PathBuf {
    Path::new(FOLDER_NAME).join(log)
}

/// Mends the logs that `counts` picks. `logs` is the folder's side.
/// `references` gives those of all checkpoints, and is seldom needed.
pub fn mend(
    backup: &Backup,
    logs: &Path,
    counts: impl Fn(&str) -> bool,
    references: impl Fn() -> Result<Vec<Reference>>,
) -> Result<()> {
    let (own, saved) = (backup::files_in(logs)?, backup.names_in(FOLDER_NAME)?);
    for log in
        own.union(&saved).filter_map(|name| name.to_str()).filter(|name| is_log_name(name.as_bytes()) && counts(name))
    {
        let (name, file) = (name_of(log), logs.join(log));
        let is_own_true = match fs::symlink_metadata(&file).unless_missing("inspect", &file)? {
            None => false,
            Some(_) if !saved.contains(Path::new(log).as_os_str()) => true,
            Some(metadata) => {
                let Some((copy, _)) = backup.if_other(&name, &metadata) else { continue };
                let mut references = references()?;
                references.retain(|reference| reference.log.as_deref() == Some(log));
                count_served(&file, &references)? >= count_served(&copy, &references)?
            }
        };
        match is_own_true {
            true => backup.save(&name, By::Copy, STAGING_NAME),
            false => backup.bring_back(&name, By::Copy, STAGING_NAME)?,
        }
    }
    Ok(())
}

fn count_served(log: &Path, references: &[Reference]) -> Result<usize> {
    let Some(log) = unless_unreadable(Log::open(log))? else { return Ok(0) };
    let mut count = 0;
    for reference in references {
        count += usize::from(unless_unreadable(reference.read(&log, &mut Vec::new(), 0))?.is_some());
    }
    Ok(count)
}
