//! Which machine this is. Some network mounts keep file locks to one machine, so a free lock proves that its holder
//! is dead only if the holder ran here.

use std::sync::LazyLock;

pub fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

/// Eight hexadecimal digits. Linux's boot id tells machines apart that have the same name.
pub fn id() -> &'static str {
    static ID: LazyLock<String> = LazyLock::new(|| {
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        blake3::Hasher::new().update(host_name().as_bytes()).update(&boot).finalize().to_hex()[..8].to_owned()
    });
    &ID
}
