//! The locks of a git command of ours that was killed: by an abort, as on Windows, or together with our process.
//!
//! Git's locks do not name their holder. One counts as the dead command's only if it was made while that ran, outlasts
//! the moment for which programs usually hold one, and no living git could be its holder.

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{GitLock, MARKER, PATIENCE_WITH_OTHERS};
use crate::{
    call::{Call, log},
    fs::{paths, remove, stamp::Stamp},
    git::layout::Layout,
};

/// How far a file's time can lag behind the clock.
const TICK: Duration = Duration::from_millis(20);

/// A lock that stays is reported later, as any other program's is.
pub fn clear_locks(call: &Call, layout: &Layout, started: SystemTime) {
    clear(call, layout, locks(call, layout), started);
}

/// For a repository in which a process of ours was killed. Only git writes a reftable, so our locks there bear no mark,
/// and one that stayed would block every ref.
pub fn clear_reftable_locks(call: &Call, layout: &Layout) {
    clear(call, layout, reftable_locks(layout).map(|lock| (lock, true)).into(), UNIX_EPOCH + TICK);
}

fn reftable_locks(layout: &Layout) -> [PathBuf; 2] {
    [&layout.git_dir, &layout.common_dir].map(|folder| folder.join("reftable/tables.list.lock"))
}

fn clear(call: &Call, layout: &Layout, locks: Vec<(PathBuf, bool)>, started: SystemTime) {
    let stamp = |lock: &Path| fs::symlink_metadata(lock).ok().as_ref().map(Stamp::of);
    let is_gits = |lock: &Path| fs::read(lock).is_ok_and(|text| text != MARKER);
    let stamped = locks.into_iter().filter_map(|(lock, is_shared)| Some((stamp(&lock)?, lock, is_shared)));
    let new: Vec<_> =
        stamped.filter(|(seen, lock, _)| seen.is_changed_since(started - TICK) && is_gits(lock)).collect();
    if new.is_empty() {
        return;
    }
    thread::sleep(PATIENCE_WITH_OTHERS);
    let Some(others) = working_trees_of_living_gits() else { return };
    for (seen, lock, is_shared) in new {
        let may_hold = |it: &Layout| it.git_dir == layout.git_dir || is_shared && it.common_dir == layout.common_dir;
        if !others.iter().any(may_hold) && stamp(&lock) == Some(seen) && remove::file(&lock).is_ok() {
            log!(call, "removed {}, which the killed git had left", lock.display());
        }
    }
}

/// The locks that a command in this working tree can take, and whether one in another working tree can too.
fn locks(call: &Call, layout: &Layout) -> Vec<(PathBuf, bool)> {
    let is_on_index_or_head = |name: &str| {
        let is_ref = |stem: &str| stem.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
        name.strip_suffix(".lock").is_some_and(|stem| stem == "index" || is_ref(stem))
    };
    let listing = fs::read_dir(&layout.git_dir).into_iter().flatten().flatten();
    let own = listing.filter(|entry| entry.file_name().to_str().is_some_and(is_on_index_or_head)).map(|it| it.path());
    let tables = reftable_locks(layout);
    let shared = ["packed-refs.lock", "config.lock"].map(|name| layout.common_dir.join(name)).into_iter().chain(tables);
    let shared = shared.chain(GitLock::all_on_refs(call, layout).unwrap_or_default());
    own.map(|lock| (lock, false)).chain(shared.map(|lock| (lock, true))).collect()
}

/// Git works at the top of its working tree. `None` if a git does not show where it works.
fn working_trees_of_living_gits() -> Option<Vec<Layout>> {
    let mut system = System::new().ok()?;
    let facts = ProcessRefreshKind::nothing().without_tasks().with_cwd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, facts);
    let gits = system.processes().values().filter(|it| it.name() == "git" || it.name() == "git.exe");
    let mut found = Vec::new();
    for git in gits.filter(|it| it.status() != ProcessStatus::Zombie) {
        let folder = match git.cwd() {
            Some(folder) => paths::resolved(folder),
            None if git.exists() => return None,
            None => continue,
        };
        let at = |folder: &Path| Layout::at(folder).ok()?.or_else(|| Layout::with_git_dir(folder, folder).ok()?);
        found.extend(folder.ancestors().find_map(at));
    }
    Some(found)
}

#[cfg(all(test, unix))]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;
    use crate::fs::testing::folder_with;

    #[test]
    fn only_the_locks_that_no_other_program_can_hold_are_cleared() {
        let folder = folder_with(&[]);
        let git = |words: &str| {
            let mut command = Command::new("git");
            command.args(words.split(' ')).current_dir(folder.path()).stdin(Stdio::piped()).spawn().unwrap()
        };
        git("init --quiet").wait().unwrap();
        let layout = Layout::at(folder.path()).unwrap().unwrap();
        let lock = |name: &str| layout.git_dir.join(format!("{name}.lock"));
        fs::write(lock("config"), "").unwrap();
        thread::sleep(TICK * 3);

        let started = SystemTime::now();
        let names = ["index", "HEAD", "refs/heads/a", "config", "packed-refs", "agent-state-item"];
        names[..3].iter().chain(&names[5..]).for_each(|name| fs::write(lock(name), "").unwrap());
        fs::write(lock("packed-refs"), MARKER).unwrap();
        let left = || {
            clear_locks(&Call::default(), &layout, started);
            Vec::from_iter(names.into_iter().filter(|name| lock(name).exists()))
        };
        let mut living = git("cat-file --batch");
        assert_eq!(left(), names);
        living.wait().unwrap();
        assert_eq!(left(), names[3..]);
    }
}
