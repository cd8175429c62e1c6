//! Folders that were set aside, since they may have the only copy of something. Each lies beside its session's folder.

use std::{
    path::{Path, PathBuf},
    sync::PoisonError,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::{Epoch, SessionId, Sessions, folder::SessionFolder, folder_names, holding::Sources, staging};
use crate::{
    call::{Call, log},
    error::Result,
    fs::remove,
    timestamp,
};

const INFIX: &str = ".set-aside-";
/// In a folder that has only the work of a turn whose body never returned.
pub const CUT_SHORT_FILE: &str = ".ps-turn-inprogress.cut-short";
/// A worker that is killed again and again must not fill its disk with those.
const MOST_CUT_SHORT: usize = 3;
const KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 3600);
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

fn prefix(id: &SessionId) -> String {
    format!("{}{INFIX}", &id.as_str()[..id.as_str().floor_char_boundary(200)])
}

pub fn new_path(folder: &SessionFolder) -> PathBuf {
    let (time, random) = (timestamp::now_for_file_name(), staging::unique_name());
    folder.state_dir.join(format!("{}{time}-{}", prefix(&folder.id), &random[..6]))
}

/// The start of the session's id, and the time, if `name` is that of a folder that was set aside.
pub fn parse(name: &str) -> Option<(&str, Timestamp)> {
    let (id, rest) = name.rsplit_once(INFIX)?;
    let ((day, time), random) = rest.rsplit_once('-').and_then(|(it, random)| Some((it.split_once('T')?, random)))?;
    let is_random = random.len() == 6 && random.bytes().all(|digit| digit.is_ascii_hexdigit());
    Some((id, format!("{day}T{}", time.replace('-', ":")).parse().ok().filter(|_| is_random)?))
}

impl Sessions {
    /// Those of this store's session, oldest first.
    fn set_aside_of(&self, id: &SessionId) -> Result<Vec<(PathBuf, Sources)>> {
        let (state_dir, prefix, owner) = (&self.settings.state_dir, prefix(id), self.owner(id));
        let mut found = Vec::new();
        for name in folder_names::starting_with(state_dir, &prefix)? {
            if parse(&name).is_some_and(|(start, _)| start.len() + INFIX.len() == prefix.len()) {
                let path = state_dir.join(name);
                let sources = Sources::read(&path)?;
                found.extend((!sources.is_foreign_to(&owner)).then_some((path, sources)));
            }
        }
        Ok(found)
    }

    /// Of `only` one epoch, or of all.
    pub(super) fn delete_set_aside(&self, call: &Call, id: &SessionId, only: Option<Epoch>) -> Result<()> {
        let mut found = self.set_aside_of(id)?.into_iter();
        found.try_for_each(|(path, sources)| match only.is_none_or(|epoch| epoch == sources.epoch()) {
            true => delete(call, &path),
            false => Ok(()),
        })
    }

    pub(super) fn limit_cut_short(&self, call: &Call, id: &SessionId) {
        let paths = self.set_aside_of(id).unwrap_or_default().into_iter().rev().map(|(path, _)| path);
        for path in paths.filter(|path| path.join(CUT_SHORT_FILE).exists()).skip(MOST_CUT_SHORT) {
            let _ = delete(call, &path);
        }
    }

    /// What cannot be deleted now is tried again the next time.
    pub(super) fn expire_set_aside(&self, call: &Call) {
        *self.swept.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
        let state_dir = &self.settings.state_dir;
        for name in folder_names::starting_with(state_dir, "").unwrap_or_default() {
            let is_old = parse(&name).is_some_and(|(_, time)| time < Timestamp::now() - KEPT_FOR);
            // A caller may have given a session such an id, to look into the folder.
            let is_session = || {
                let sources = Sources::read(&state_dir.join(&name)).ok().zip(SessionId::new(&name).ok());
                sources.is_some_and(|(sources, id)| sources.owner() == Some(&self.owner(&id)))
            };
            if is_old && !is_session() {
                let _ = delete(call, &state_dir.join(&name));
            }
        }
    }

    pub(super) fn expire_set_aside_if_due(&self, call: &Call) {
        let swept = *self.swept.lock().unwrap_or_else(PoisonError::into_inner);
        if swept.is_none_or(|time| time.elapsed() > SWEEP_INTERVAL) {
            self.expire_set_aside(call);
        }
    }
}

fn delete(call: &Call, path: &Path) -> Result<()> {
    log!(call, "deleting {}", path.display());
    remove::tree(path)
}
