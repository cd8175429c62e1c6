//! Checkpoint ids: `ck-<UTC date>-<8 hex digits>`.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use crate::timestamp;

/// Only ids of this shape become file names, so none can lead out of the folder.
pub fn is_valid(id: &str) -> bool {
    const SHAPE: &str = "ck-9999-99-99-ffffffff";
    id.len() == SHAPE.len()
        && id.bytes().zip(SHAPE.bytes()).all(|(byte, shape)| match shape {
            b'9' => byte.is_ascii_digit(),
            b'f' => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
            literal => byte == literal,
        })
}

pub fn random(created_at: &str) -> String {
    let date = created_at.split('T').next().unwrap_or_default();
    format!("ck-{date}-{:08x}", fastrand::u32(..))
}

/// Now, but never the millisecond of this process's previous checkpoint: the list would order the two by chance.
pub fn creation_time() -> String {
    static PREVIOUS: AtomicU64 = AtomicU64::new(0);
    loop {
        let now = SystemTime::now();
        let millisecond = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        if PREVIOUS.swap(millisecond, Ordering::Relaxed) != millisecond || millisecond == 0 {
            return timestamp::iso(now);
        }
        std::thread::sleep(Duration::from_micros(200));
    }
}
