//! How many threads this process may use, and for what.
//!
//! Linux counts threads and child processes against the same limits, and a container often sets a low limit.

use std::sync::LazyLock;

/// Past this many threads, one call is bound by the filesystem and not by the processor.
const MOST_FOR_ONE_CALL: usize = 8;
const MOST_FOR_COMPUTING: usize = 16;
/// Unlinking and flushing wait on the disk, so many more threads than cores pay off.
const MOST_FOR_THE_DISK: usize = 32;
/// With a limit this high, the other bounds are reached first.
const AMPLE: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    cores: usize,
    /// The threads and processes that may exist at once, including those of Node itself.
    limit: usize,
}

impl Budget {
    pub fn of_this_process() -> Self {
        static BUDGET: LazyLock<Budget> = LazyLock::new(|| Budget {
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            limit: task_limit().unwrap_or(usize::MAX),
        });
        *BUDGET
    }

    /// Whether the limit is so low that every thread must be counted, also a thread that only waits.
    pub fn is_tight(self) -> bool {
        self.limit < AMPLE
    }

    /// How many calls of one kind may run at once. There are two kinds, and a call may come to five threads and
    /// processes with git's. So the calls take half of the limit.
    pub fn running_calls(self) -> usize {
        (self.limit / 20).max(2)
    }

    /// The threads that compute for one call, including its own thread.
    pub fn threads_per_call(self) -> usize {
        self.cores.min(MOST_FOR_ONE_CALL).min(self.computing_helpers() + 1)
    }

    /// The pool's threads that compute, for all calls together.
    pub(super) fn computing_helpers(self) -> usize {
        self.cores.min(MOST_FOR_COMPUTING).min(self.limit / 24)
    }

    /// The pool's threads that wait on the disk, for all calls together.
    pub(super) fn disk_helpers(self) -> usize {
        MOST_FOR_THE_DISK.min(self.limit / 12)
    }
}

/// The lowest of the user's limit and the limits of the control groups around this process.
#[cfg(target_os = "linux")]
fn task_limit() -> Option<usize> {
    use rustix::process::{Resource, getrlimit};

    let of_user = getrlimit(Resource::Nproc).current.and_then(|limit| usize::try_from(limit).ok());
    let memberships = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    // A group without a limit says "max".
    let read = |file| std::fs::read_to_string(file).ok()?.trim().parse().ok();
    limit_files(&memberships).into_iter().filter_map(read).chain(of_user).min()
}

/// Elsewhere, threads do not count against the limit on processes.
#[cfg(not(target_os = "linux"))]
fn task_limit() -> Option<usize> {
    None
}

/// The files that may limit a process with these lines in `/proc/self/cgroup`.
#[cfg(target_os = "linux")]
fn limit_files(memberships: &str) -> Vec<std::path::PathBuf> {
    use std::path::Path;

    let mut files = Vec::new();
    for line in memberships.lines() {
        let (mount, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", group),
            [_, "pids", group] => ("/sys/fs/cgroup/pids", group),
            _ => continue,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        files.extend(groups.map(|group| Path::new(mount).join(group).join("pids.max")));
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quarter_of_any_limit_is_left_for_the_rest_of_the_process() {
        for limit in [40, 100, 256, 1000] {
            let budget = Budget { cores: 64, limit };
            let ours = 2 * 5 * budget.running_calls() + budget.computing_helpers() + budget.disk_helpers();
            assert!(budget.is_tight());
            assert!(ours <= limit * 3 / 4, "{ours} of {limit}");
        }
    }

    #[test]
    fn without_a_limit_the_pool_is_still_bounded() {
        let budget = Budget { cores: 64, limit: usize::MAX };
        assert!(!budget.is_tight());
        assert_eq!((budget.threads_per_call(), budget.computing_helpers(), budget.disk_helpers()), (8, 16, 32));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn the_groups_above_a_process_limit_it_too() {
        let files = limit_files("4:memory:/other\n3:pids:/old\n0::/a/b\n");
        let expected = ["pids/old/pids.max", "pids/pids.max", "a/b/pids.max", "a/pids.max", "pids.max"];
        assert_eq!(files, expected.map(|file| std::path::Path::new("/sys/fs/cgroup").join(file)));
    }
}
