//! What every user of libgit2 needs: its process-wide options, and its own type for an id.

use std::sync::Once;

use git2::ConfigLevel;

use crate::git::model::Id;

/// Sets libgit2's process-wide options. Call it before any use of git2.
#[expect(unsafe_code, reason = "git2 marks the process-wide options unsafe")]
pub fn init_libgit2() {
    static ONCE: Once = Once::new();
    // SAFETY: these race only with other calls into libgit2, and every user of it waits here first.
    ONCE.call_once(|| unsafe {
        // It would look for the user's settings in the process's environment, not the caller's.
        for level in [ConfigLevel::System, ConfigLevel::XDG, ConfigLevel::Global] {
            let _ = git2::opts::set_search_path(level, "");
        }
        // Git does not hash what it reads either.
        git2::opts::strict_hash_verification(false);
        git2::opts::strict_object_creation(false);
        // Whose repository to trust is decided before it is opened, and a missing object is left to git.
        let _ = git2::opts::set_verify_owner_validation(false);
        let _ = git2::opts::set_extensions(&["partialclone"]);
    });
}

pub fn to_libgit2(id: Id) -> Result<git2::Oid, git2::Error> {
    git2::Oid::from_bytes(id.as_bytes())
}

pub fn from_libgit2(id: git2::Oid) -> Id {
    Id::from_bytes_or_panic(id.as_bytes())
}
