//! Tells which names have come or gone in one folder. Only Linux reports each change before the call that made it returns.

use std::{collections::BTreeSet, path::Path};

#[cfg(target_os = "linux")]
pub struct FolderWatch(std::os::fd::OwnedFd);

#[cfg(target_os = "linux")]
impl FolderWatch {
    /// `None` also on a disk that another machine may change.
    pub fn start(folder: &Path) -> Option<Self> {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
        if !super::is_local_disk(folder) {
            return None;
        }
        let descriptor = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        inotify::add_watch(&descriptor, folder, WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE).ok()?;
        Some(Self(descriptor))
    }

    /// Since the last call, and only those that are UTF-8. `None` if some were missed, or the folder is gone.
    pub fn changed_names(&self) -> Option<BTreeSet<String>> {
        let mut buffer = [std::mem::MaybeUninit::uninit(); 8192];
        let mut events = rustix::fs::inotify::Reader::new(&self.0, &mut buffer);
        let mut names = BTreeSet::new();
        loop {
            match events.next() {
                // An event without a name tells of an overflow, or of the watch's end.
                Ok(event) => names.extend(event.file_name()?.to_str().ok().map(str::to_owned)),
                Err(rustix::io::Errno::AGAIN) => return Some(names),
                Err(_) => return None,
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub struct FolderWatch(());

#[cfg(not(target_os = "linux"))]
impl FolderWatch {
    pub fn start(_: &Path) -> Option<Self> {
        None
    }

    pub fn changed_names(&self) -> Option<BTreeSet<String>> {
        None
    }
}
