//! Keeping a store's packs the same in the folder and in its backup. The caller holds the store's lock.
//!
//! A pack never changes, and one too many does no harm. So each side simply gets what only the other has.

use std::{fs, path::Path};

use super::{objects::HASH_KIND, writer::PackWriter};
use crate::{
    checkpoint::backup::{self, Backup, By},
    error::Result,
    git::PackFile,
};

/// The store's packs, relative to either side.
pub const PACKS: &str = ".files.git/objects/pack";
const STAGING_NAME: &str = "tmp_mirror";

/// Brings back the files that the folder `packs` lacks, or in which something has replaced them.
pub fn bring_back(backup: &Backup, packs: &Path) -> Result<()> {
    for name in backup.names_in(PACKS)? {
        let in_backup = Path::new(PACKS).join(&name);
        if name.as_encoded_bytes().starts_with(PackWriter::STAGING_PREFIX.as_bytes()) {
            let _ = backup.delete(&in_backup);
            continue;
        }
        let is_wanted = match fs::symlink_metadata(packs.join(&name)).map(|own| backup.if_other(&in_backup, &own)) {
            Ok(Some((file, _))) => PackFile::open(&file, HASH_KIND)?.is_some(),
            Ok(None) => false,
            Err(_) => true,
        };
        if is_wanted {
            backup.bring_back(&in_backup, By::DurableLink, STAGING_NAME)?;
        }
    }
    Ok(())
}

/// Saves the files of the folder `packs` that the backup lacks.
pub fn save(backup: &Backup, packs: &Path) -> Result<()> {
    for name in backup::files_in(packs)?.difference(&backup.names_in(PACKS)?) {
        backup.save(&Path::new(PACKS).join(name), By::DurableLink, STAGING_NAME);
    }
    Ok(())
}
