//! The system's reports of what happens in many folders.
//!
//! Only Linux queues each report before the call that caused it returns. Elsewhere a report may come late, or only
//! once a file is flushed, so there is no [`Notifier`].

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

/// Stands for a watched folder or file, also after it has been renamed.
pub type WatchId = i32;

pub enum Event<'a> {
    /// The name is empty where the event is about the watched folder or file itself.
    In(WatchId, &'a [u8], Action),
    /// It is no longer watched.
    Ended(WatchId),
    /// Some events were dropped.
    Overflow,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Changed,
    /// The name has gone, or stands for another file now.
    Replaced,
    Opened,
    Closed {
        was_writable: bool,
    },
}

/// What all of the user's programs may have together.
#[derive(Default)]
pub struct Limits {
    pub watches: usize,
    pub notifiers: usize,
}

#[cfg(target_os = "linux")]
pub struct Notifier {
    events: std::os::fd::OwnedFd,
    mounts: std::fs::File,
}

#[cfg(target_os = "linux")]
impl Notifier {
    const MOUNTS: &str = "/proc/self/mountinfo";
    /// A writer that is faster than the reader must not keep it here for ever.
    const MOST_EVENTS_AT_ONCE: usize = 1 << 18;

    pub fn limits() -> Limits {
        // A container may have a lower limit than its machine.
        let lowest = |what: &str| {
            let files = [format!("/proc/sys/fs/inotify/max_user_{what}"), format!("/proc/sys/user/max_inotify_{what}")];
            files.iter().filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok()).min().unwrap_or(0)
        };
        Limits { watches: lowest("watches"), notifiers: lowest("instances") }
    }

    pub fn new() -> io::Result<Self> {
        use rustix::fs::inotify::{self, CreateFlags};
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        Ok(Self { events, mounts: std::fs::File::open(Self::MOUNTS)? })
    }

    /// A folder that is watched already keeps its id.
    pub fn add(&self, folder: &Path) -> io::Result<WatchId> {
        use rustix::fs::inotify::{self, WatchFlags as Flags};
        let names = Flags::CREATE | Flags::DELETE | Flags::MOVE | Flags::DELETE_SELF | Flags::MOVE_SELF;
        let files = Flags::MODIFY | Flags::ATTRIB | Flags::OPEN | Flags::CLOSE;
        let how = Flags::ONLYDIR | Flags::DONT_FOLLOW | Flags::EXCL_UNLINK;
        Ok(inotify::add_watch(&self.events, folder, names | files | how)?)
    }

    /// Reports that a file has gained or lost a hard link, of which its folder hears nothing.
    pub fn add_file(&self, file: &Path) -> io::Result<WatchId> {
        use rustix::fs::inotify::{self, WatchFlags as Flags};
        Ok(inotify::add_watch(&self.events, file, Flags::ATTRIB | Flags::DONT_FOLLOW | Flags::MASK_ADD)?)
    }

    /// Gives `take` every event that has happened so far.
    pub fn drain(&self, mut take: impl FnMut(Event<'_>)) {
        use rustix::fs::inotify::{ReadFlags as Flags, Reader};
        let mut buffer = [std::mem::MaybeUninit::uninit(); 16 << 10];
        let mut events = Reader::new(&self.events, &mut buffer);
        for _ in 0..Self::MOST_EVENTS_AT_ONCE {
            let event = match events.next() {
                Ok(event) => event,
                Err(rustix::io::Errno::AGAIN) => return,
                Err(_) => break,
            };
            let has = |flags| event.events().intersects(flags);
            let action = match () {
                () if has(Flags::QUEUE_OVERFLOW) => {
                    take(Event::Overflow);
                    continue;
                }
                () if has(Flags::IGNORED) => {
                    take(Event::Ended(event.wd()));
                    continue;
                }
                () if has(Flags::ISDIR) && has(Flags::OPEN | Flags::CLOSE_NOWRITE) => continue,
                () if has(Flags::OPEN) => Action::Opened,
                () if has(Flags::CLOSE_WRITE | Flags::CLOSE_NOWRITE) => {
                    Action::Closed { was_writable: has(Flags::CLOSE_WRITE) }
                }
                () if has(Flags::MODIFY | Flags::ATTRIB) => Action::Changed,
                () => Action::Replaced,
            };
            take(Event::In(event.wd(), event.file_name().map_or(b"", std::ffi::CStr::to_bytes), action));
        }
        take(Event::Overflow);
    }

    /// Whether anything has been mounted or unmounted since this was last asked. No event tells of that.
    pub fn have_mounts_changed(&self) -> bool {
        poll([&self.mounts], libc::POLLPRI, Duration::ZERO)
    }

    pub fn mount_points() -> io::Result<Vec<PathBuf>> {
        use bstr::ByteSlice;
        let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")];
        let plain = |path: &[u8]| escapes.iter().fold(path.to_vec(), |path, (from, to)| path.replace(from, to));
        let table = std::fs::read(Self::MOUNTS)?;
        let points = table.split_str("\n").filter_map(|line| line.split_str(" ").nth(4));
        Ok(points.map(|point| super::from_bytes(&plain(point)).into_owned()).collect())
    }

    /// Blocks until one of `notifiers` has an event, or for `longest`.
    pub fn wait_for_any<'a>(notifiers: impl Iterator<Item = &'a Self>, longest: Duration) {
        poll(notifiers.map(|notifier| &notifier.events), libc::POLLIN, longest);
    }
}

/// `false` only if it is sure that none of `files` has one of `events`.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the standard library has no poll")]
fn poll<'a>(
    files: impl IntoIterator<Item = &'a (impl std::os::fd::AsRawFd + 'a)>,
    events: libc::c_short,
    longest: Duration,
) -> bool {
    let mut asked = Vec::from_iter(files.into_iter().map(|it| libc::pollfd { fd: it.as_raw_fd(), events, revents: 0 }));
    // SAFETY: the pointer and the length are those of `asked`, which outlives the call.
    unsafe { libc::poll(asked.as_mut_ptr(), asked.len() as libc::nfds_t, longest.as_millis() as libc::c_int) != 0 }
}

#[cfg(not(target_os = "linux"))]
pub struct Notifier(());

#[cfg(not(target_os = "linux"))]
impl Notifier {
    pub fn limits() -> Limits {
        Limits::default()
    }

    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn add(&self, _: &Path) -> io::Result<WatchId> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn add_file(&self, _: &Path) -> io::Result<WatchId> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn drain(&self, _: impl FnMut(Event<'_>)) {}

    pub fn have_mounts_changed(&self) -> bool {
        true
    }

    pub fn mount_points() -> io::Result<Vec<PathBuf>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn wait_for_any<'a>(_: impl Iterator<Item = &'a Self>, longest: Duration) {
        std::thread::sleep(longest);
    }
}
