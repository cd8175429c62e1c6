//! A chain's packs are the files in `CHAIN.packs/`. They need no lock: nothing names one before it is whole.

use std::{
    fs::{self, File},
    io::{ErrorKind, Read, Write},
    path::PathBuf,
};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::task::block_in_place;

use super::{Filesystem, layout::if_present};
use crate::{
    call::Call,
    error::{IoContext, Result},
    fs::{atomic::sync_folder, platform, remove, special::ReaderAt, spelling},
    snapshot::{
        Chain,
        privacy::Denied,
        store::{Deliver, PackName, PackRead, PackSizes, Packs, packs::FOLDER_SUFFIX, remote::CHUNK},
    },
};

impl Filesystem {
    fn pack_folder(&self, chain: &Chain) -> PathBuf {
        self.layout.root.join(format!("{chain}{FOLDER_SUFFIX}"))
    }
}

#[async_trait]
impl Packs for Filesystem {
    /// The folder's own name reaches the disk with the manifest's, before the commit point.
    async fn put_pack(&self, _: &Call, chain: &Chain, name: PackName, bytes: Bytes, denied: Denied) -> Result<()> {
        let folder = self.pack_folder(chain);
        let path = folder.join(name.to_string());
        block_in_place(|| {
            let mut file = loop {
                spelling::require_exact(&folder)?;
                // The folder stays closed, since a later commit may move these segments into a pack of its own.
                denied.take_from_folder(&folder).unless_missing("write", &folder)?;
                match File::create(&path) {
                    // Whoever deletes a folder's last pack removes the folder, and may do so at any time.
                    Err(cause) if cause.kind() == ErrorKind::NotFound && !folder.is_symlink() => {}
                    created => break created.cannot("create", &path)?,
                }
                match fs::create_dir(&folder) {
                    Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
                    created => created.cannot("create", &folder)?,
                }
            };
            denied.take_from_file(&file).cannot("write", &path)?;
            file.write_all(&bytes).and_then(|()| platform::flush(&file)).cannot("write", &path)?;
            // If it is gone, a rival has won and tidied up.
            sync_folder(&folder).or_else(|error| if folder.exists() { Err(error) } else { Ok(()) })
        })
    }

    async fn read_packs(&self, _: &Call, chain: &Chain, reads: &[PackRead], deliver: &Deliver<'_>) -> Result<()> {
        let (folder, mut chunk) = (self.pack_folder(chain), Vec::with_capacity(CHUNK as usize));
        block_in_place(|| {
            for (number, PackRead { name, range }) in reads.iter().enumerate() {
                let path = folder.join(name.to_string());
                let Some(file) = if_present(File::open(&path), &path)? else { continue };
                for offset in range.clone().step_by(CHUNK as usize) {
                    chunk.clear();
                    let mut reader = ReaderAt { file: &file, offset }.take(CHUNK.min(range.end - offset));
                    reader.read_to_end(&mut chunk).cannot("read", &path)?;
                    deliver(number, offset, &chunk)?;
                }
            }
            Ok(())
        })
    }

    async fn list_packs(&self, _: &Call, chain: &Chain) -> Result<PackSizes> {
        let (folder, mut sizes) = (self.pack_folder(chain), PackSizes::new());
        block_in_place(|| {
            // Where the disk takes two ids for one, these are the other session's.
            if spelling::other_name(&folder)?.is_some() {
                return Ok(sizes);
            }
            for entry in fs::read_dir(&folder).unless_missing("list", &folder)?.into_iter().flatten() {
                let entry = entry.cannot("list", &folder)?;
                let size = entry.metadata().unless_missing("list", &folder)?.map(|file| file.len());
                sizes.extend(entry.file_name().to_str().and_then(PackName::parse).zip(size));
            }
            // A writer or a delete that was killed has left it.
            if sizes.is_empty() {
                let _ = fs::remove_dir(&folder);
            }
            Ok(sizes)
        })
    }

    async fn delete_packs(&self, _: &Call, chain: &Chain, names: &[PackName]) -> Result<()> {
        let folder = self.pack_folder(chain);
        block_in_place(|| {
            names.iter().try_for_each(|name| remove::file(&folder.join(name.to_string())))?;
            let _ = fs::remove_dir(&folder);
            Ok(())
        })
    }
}
