//! What `stat` says of a file: enough to notice a change without reading it.

use std::{
    fs::Metadata,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

/// Seconds and nanoseconds since 1970.
pub type Time = (i64, u32);

/// Equal stamps prove equal content only if the first was taken after the clock had moved on from its times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub modified: Time,
    /// The inode's change time, which no program can set back. On Windows, the creation time.
    pub changed: Time,
    pub size: u64,
    pub device: u64,
    pub inode: u64,
    pub user: u32,
    pub group: u32,
}

impl Stamp {
    /// Whether any write after `now` must change this stamp.
    pub fn is_settled(&self, now: SystemTime) -> bool {
        now.checked_sub(self.tick()).is_some_and(|before| self.last_write() < time_of(before))
    }

    /// The clock behind file times moves in ticks: a few milliseconds, or up to two seconds on a filesystem that keeps
    /// no fractions.
    pub fn tick(&self) -> Duration {
        Duration::from_millis(if self.last_write().1 == 0 { 2020 } else { 20 })
    }

    fn last_write(&self) -> Time {
        if cfg!(windows) { self.modified } else { self.changed }
    }

    /// Whether the file's times say that it was written at `time` or later. They may lag by a tick.
    pub fn is_changed_since(&self, time: SystemTime) -> bool {
        (if cfg!(windows) { self.modified.max(self.changed) } else { self.changed }) >= time_of(time)
    }

    /// As `==`, where the file may have gained or lost a hard link, which moves its change time.
    pub fn is_same_but_for_links(&self, other: &Self) -> bool {
        *self == Self { changed: self.changed, ..*other }
    }

    #[cfg(unix)]
    pub fn of(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self {
            modified: (metadata.mtime(), metadata.mtime_nsec() as u32),
            changed: (metadata.ctime(), metadata.ctime_nsec() as u32),
            size: metadata.size(),
            device: metadata.dev(),
            inode: metadata.ino(),
            user: metadata.uid(),
            group: metadata.gid(),
        }
    }

    #[cfg(windows)]
    pub fn of(metadata: &Metadata) -> Self {
        let (modified, changed) = (metadata.modified().map(time_of), metadata.created().map(time_of));
        let (modified, changed) = (modified.unwrap_or_default(), changed.unwrap_or_default());
        Self { modified, changed, size: metadata.len(), device: 0, inode: 0, user: 0, group: 0 }
    }
}

pub fn time_of(time: SystemTime) -> Time {
    let elapsed = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    (elapsed.as_secs().cast_signed(), elapsed.subsec_nanos())
}
