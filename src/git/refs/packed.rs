//! Looking refs up in `packed-refs`. Gix-ref bisects the file, so its size hardly matters.
//!
//! Gix-ref's own store is not used: it opens this file before it looks for the loose ref, and so misses a ref that git
//! packs in between.

use std::{io, path::Path};

use gix_ref::packed::Buffer;

use crate::{
    error::IoContext,
    fs::platform,
    git::{
        model::Id,
        native::{Attempt, Stop},
        objects::{hash::HashKind, system_error_in},
    },
};

/// A larger file is mapped into memory rather than read, as by git.
const MOST_BYTES_TO_READ: u64 = 32 << 10;

/// The file as it was when it was opened. `None` if there is no such file.
pub struct PackedRefs(Option<Buffer>);

impl PackedRefs {
    pub fn open(common_dir: &Path, hash_kind: HashKind) -> Attempt<Self> {
        let file = common_dir.join("packed-refs");
        let open = || {
            Buffer::open(file.clone(), MOST_BYTES_TO_READ, hash_kind)
                .map_err(|cause| system_error_in(&cause).unwrap_or(io::ErrorKind::InvalidData.into()))
        };
        match platform::patiently(open) {
            Err(cause) if cause.raw_os_error().is_none() => Err(damaged(cause)),
            opened => Ok(Self(opened.unless_missing("read", &file)?)),
        }
    }

    /// `name` is a whole name, such as `refs/heads/main`.
    pub fn find(&self, name: &str) -> Attempt<Option<Id>> {
        // Gix-ref would take any other name for the short name of a tag or a branch.
        let Some(buffer) = self.0.as_ref().filter(|_| name.starts_with("refs/")) else { return Ok(None) };
        Ok(buffer.try_find(name).map_err(damaged)?.map(|found| found.target()))
    }

    pub fn has_any_below(&self, folder: &str) -> Attempt<bool> {
        let Some(buffer) = &self.0 else { return Ok(false) };
        let first = buffer.iter_prefixed(format!("{folder}/").into()).map_err(damaged)?.next();
        Ok(first.transpose().map_err(damaged)?.is_some())
    }
}

fn damaged(_: impl std::error::Error) -> Stop {
    Stop::Declined("packed refs that cannot be parsed".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::folder_with;

    #[test]
    fn a_ref_is_found_only_by_its_whole_name_in_a_file_that_is_sorted_or_not() {
        let [first, second] = [1, 2].map(|byte| Id::Sha1([byte; 20]));
        let sorted = format!("# pack-refs with: sorted \n{first} refs/heads/a/b\n{second} refs/tags/a\n^{first}\n");
        let unsorted = format!("{second} refs/tags/a\n{first} refs/heads/a/b\n");
        for text in [sorted, unsorted] {
            let folder = folder_with(&[("packed-refs", &text)]);
            let packed = PackedRefs::open(folder.path(), HashKind::Sha1).unwrap();
            let found = ["refs/heads/a/b", "refs/tags/a", "refs/heads/a", "a"].map(|name| packed.find(name).unwrap());
            assert_eq!(found, [Some(first), Some(second), None, None]);
            let folders = ["refs/heads/a", "refs/replace", "refs/tags/a"];
            assert_eq!(folders.map(|name| packed.has_any_below(name).unwrap()), [true, false, false]);
        }
    }

    #[test]
    fn a_missing_file_has_no_refs_and_a_damaged_file_is_left_to_git() {
        let find = |files| PackedRefs::open(folder_with(files).path(), HashKind::Sha1)?.find("refs/heads/a");
        assert_eq!(find(&[]).unwrap(), None);
        assert!(matches!(find(&[("packed-refs", "junk\n")]), Err(Stop::Declined(_))));
        assert!(matches!(find(&[("packed-refs", "# pack-refs with: sorted \njunk\n")]), Err(Stop::Declined(_))));
    }
}
