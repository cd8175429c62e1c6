//! Whether a process is at work in a folder. A process follows a folder that is renamed.
//!
//! A folder is known by a `name` on its path that is unique on this machine. That holds in any mount namespace.

use std::{
    collections::HashSet,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, SystemTime},
};

use bstr::ByteSlice;

use super::platform;

/// In the flags of `/proc/PID/stat`.
const KERNEL_THREAD: u64 = 0x0020_0000;
const EXITING: u64 = 0x4;
/// The unit of the times there.
const TICKS_PER_SECOND: f64 = 100.0;

/// Whether a process has its working directory, an open or mapped file, or a mount in a folder that has just been
/// renamed. `true` where that cannot be told: a process that we may not inspect counts if it is younger than `since`.
pub fn may_be_in_use(name: &str, since: SystemTime) -> bool {
    if cfg!(windows) {
        // Windows refuses to rename a folder while anything in it is open.
        return false;
    }
    if !cfg!(target_os = "linux") {
        return is_listed_by_lsof(name).unwrap_or(true);
    }
    let Some(processes) = processes() else { return true };
    let mentions = |file: PathBuf| fs::read(file).is_ok_and(|text| text.contains_str(name));
    let mut namespaces = HashSet::new();
    processes.iter().any(|process| {
        let is_inside = match has_open(process, name) {
            Some(has_open) => has_open || mentions(process.join("maps")),
            None => is_younger(process, since).unwrap_or_else(|| process.exists()),
        };
        let is_seen = fs::read_link(process.join("ns/mnt")).is_ok_and(|namespace| !namespaces.insert(namespace));
        is_inside || !is_seen && mentions(process.join("mountinfo"))
    })
}

/// A quicker look, on Linux, for a folder that nobody has had a reason to enter `since` it was found unused. A desktop
/// has many thousands of files open, so of older programs it sees only the working directories.
pub fn is_visited(name: &str, since: SystemTime) -> bool {
    let own = Path::new("/proc").join(std::process::id().to_string());
    processes().unwrap_or_default().iter().any(|process| {
        if *process == own || is_younger(process, since) == Some(true) {
            return has_open(process, name) == Some(true);
        }
        fs::read_link(process.join("cwd")).is_ok_and(|folder| platform::to_bytes(&folder).contains_str(name))
    })
}

/// `None` without Linux's `/proc`.
fn processes() -> Option<Vec<PathBuf>> {
    fs::read_link("/proc/self/cwd").ok()?;
    let entries = fs::read_dir("/proc").ok()?.flatten();
    let is_process = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit);
    Some(entries.filter(is_process).map(|entry| entry.path()).collect())
}

/// `None` if the process is closed to us.
fn has_open(process: &Path, name: &str) -> Option<bool> {
    let is_inside = |target: PathBuf| platform::to_bytes(&target).contains_str(name);
    let is_working_there = match fs::read_link(process.join("cwd")) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Some(false),
        target => is_inside(target.ok()?),
    };
    let mut files = fs::read_dir(process.join("fd")).ok()?.flatten();
    Some(is_working_there || files.any(|file| fs::read_link(file.path()).is_ok_and(is_inside)))
}

/// `false` for a kernel thread and for a process that is ending.
fn is_younger(process: &Path, than: SystemTime) -> Option<bool> {
    let stat = fs::read(process.join("stat")).ok()?;
    let fields: Vec<_> = stat.rsplit_once_str(")")?.1.to_str().ok()?.split_whitespace().collect();
    let number = |at: usize| fields.get(at)?.parse::<u64>().ok();
    let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    // Rounded in favour of youth.
    let age = Duration::try_from_secs_f64(uptime - (number(19)? + 2) as f64 / TICKS_PER_SECOND).unwrap_or_default();
    Some(number(6)? & (KERNEL_THREAD | EXITING) == 0 && age <= than.elapsed().ok()?)
}

fn is_listed_by_lsof(name: &str) -> Option<bool> {
    let program = ["/usr/sbin/lsof", "/usr/bin/lsof"].into_iter().find(|file| Path::new(file).exists())?;
    let listed = Command::new(program).args(["-w", "-n", "-P", "-Fn"]).stdin(Stdio::null()).output().ok()?;
    listed.status.success().then(|| listed.stdout.contains_str(name))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn an_open_file_shows_until_it_is_closed() {
        let name = format!("in-use-{:016x}", fastrand::u64(..));
        let folder = tempfile::Builder::new().prefix(&name).tempdir().unwrap();
        let file = fs::File::create(folder.path().join("log")).unwrap();
        assert!(may_be_in_use(&name, SystemTime::now()) && is_visited(&name, SystemTime::now()));
        drop(file);
        assert!(!is_visited(&name, SystemTime::now()));
    }

    #[test]
    fn a_process_is_younger_only_than_what_came_before_it() {
        let (own, now) = (Path::new("/proc/self"), SystemTime::now());
        assert_eq!(is_younger(own, now - Duration::from_secs(86_400)), Some(true));
        std::thread::sleep(Duration::from_millis(100));
        assert_eq!(is_younger(own, SystemTime::now()), Some(false));
    }
}
