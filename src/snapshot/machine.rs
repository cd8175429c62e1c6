//! Which machine this is, and since when it has run. Some network mounts keep file locks to one machine, so a free lock proves that its holder
//! is dead only if the holder ran here.

use std::{fs, sync::LazyLock};

use crate::fs::stamp::Time;

static BOOT_ID: LazyLock<String> =
    LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default());

/// Only Linux has one.
pub fn boot_id() -> Option<&'static str> {
    Some(BOOT_ID.trim()).filter(|id| !id.is_empty())
}

/// Differs once the machine has started again.
pub fn boot() -> String {
    boot_id().map_or_else(|| sysinfo::System::boot_time().unwrap_or_default().to_string(), str::to_owned)
}

pub fn has_booted_since((seconds, _): Time) -> bool {
    sysinfo::System::boot_time().is_ok_and(|boot| seconds < boot.cast_signed())
}

pub fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

/// Eight hexadecimal digits. Linux's boot id tells machines apart that have the same name.
pub fn id() -> &'static str {
    static ID: LazyLock<String> = LazyLock::new(|| {
        blake3::Hasher::new().update(host_name().as_bytes()).update(BOOT_ID.as_bytes()).finalize().to_hex()[..8]
            .to_owned()
    });
    &ID
}
