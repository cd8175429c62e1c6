//! A file is only as open as the folders above it, so a copy in another place must be closed by itself.

use std::{
    fs::{self, Metadata},
    io,
    path::Path,
};

use super::{special, stamp::Stamp};

pub const GROUP: u32 = 0o070;
pub const OTHERS: u32 = 0o007;
const OTHERS_MAY_ENTER: u32 = 0o001;
const GROUP_MAY_ENTER: u32 = 0o010;

/// Closes the file or folder `copy` to all who could not have entered the folder `source`. That need no longer exist.
pub fn close_like(source: &Path, copy: &Path) -> io::Result<()> {
    closed_mode(source, copy, &fs::metadata(copy)?).map_or(Ok(()), |mode| where_possible(special::set_mode(copy, mode)))
}

/// For a change of mode that may be refused because the disk has no modes, or the folder is another user's.
pub fn where_possible(changed: io::Result<()>) -> io::Result<()> {
    let is_refused =
        |cause: &io::Error| matches!(cause.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::Unsupported);
    changed.or_else(|cause| if is_refused(&cause) { Ok(()) } else { Err(cause) })
}

/// The mode for that, if what is to be at `copy` needs another than its `own`.
pub fn closed_mode(source: &Path, copy: &Path, own: &Metadata) -> Option<u32> {
    let mut mode = special::mode(own);
    // A folder that lies above both guards both.
    for folder in source.ancestors().take_while(|folder| !copy.starts_with(folder)) {
        let Ok(found) = fs::metadata(folder) else { continue };
        let allows = |bit: u32| special::mode(&found) & bit != 0;
        let is_same_group = Stamp::of(&found).group == Stamp::of(own).group;
        if !allows(OTHERS_MAY_ENTER) {
            mode &= !OTHERS;
        }
        if !allows(if is_same_group { GROUP_MAY_ENTER } else { OTHERS_MAY_ENTER }) {
            mode &= !GROUP;
        }
    }
    (mode != special::mode(own)).then_some(mode)
}

/// The original's mode, for its new `copy`. That gets the original's group too, or else gives its own group no more
/// than it gives everyone.
pub fn mode_for_copy(original: &Metadata, copy: &Path) -> io::Result<u32> {
    let (mode, group) = (special::mode(original), Stamp::of(original).group);
    let only_groups = mode & GROUP & !((mode & OTHERS) << 3);
    let is_safe =
        only_groups == 0 || Stamp::of(&fs::metadata(copy)?).group == group || special::set_group(copy, group).is_ok();
    Ok(if is_safe { mode } else { mode & !only_groups })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::fs::testing::folder_with;

    #[test]
    fn a_copy_is_closed_to_those_whom_any_folder_above_its_source_keeps_out() {
        for (above, expected) in [(0o755, 0o755), (0o711, 0o755), (0o750, 0o750), (0o700, 0o700)] {
            let top = folder_with(&[("above/source/a", ""), ("copy/a", "")]);
            for (name, mode) in [("", 0o700), ("above", above), ("above/source", 0o755), ("copy", 0o755)] {
                special::set_mode(&top.path().join(name), mode).unwrap();
            }
            let copy = top.path().join("copy");
            close_like(&top.path().join("above/source"), &copy).unwrap();
            assert_eq!(special::mode(&copy.metadata().unwrap()) & 0o777, expected);
        }
    }
}
