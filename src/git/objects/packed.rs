//! Finding the pack that holds an object. Gix-odb knows the pack, but does not tell.

use std::{
    cell::Cell,
    fs::{self, File},
    io::{self, Seek, SeekFrom},
    path::PathBuf,
};

use flate2::read::ZlibDecoder;
use gix_pack::data::{Entry, entry::Header};

use super::{hash::HashKind, unreadable::system_error_in};
use crate::{
    error::{IoContext, Result},
    fs::platform,
    git::model::Id,
};

pub struct Packs(Vec<Pack>);

pub struct Pack {
    index: gix_pack::index::File,
    is_touched: Cell<bool>,
}

impl Packs {
    /// Opens the index of every pack in these folders of objects. As in git, a damaged index is passed over.
    pub fn open(folders: &[PathBuf], hash_kind: HashKind) -> Result<Self> {
        let mut packs = Vec::new();
        for folder in folders.iter().map(|folder| folder.join("pack")) {
            for entry in fs::read_dir(&folder).unless_missing("list", &folder)?.into_iter().flatten() {
                let file = entry.cannot("list", &folder)?.path();
                let is_index = file.extension().is_some_and(|extension| extension == "idx");
                if !is_index || !file.is_file() || !file.with_extension("pack").is_file() {
                    continue;
                }
                match gix_pack::index::File::at(&file, hash_kind) {
                    Ok(index) => packs.push(Pack { index, is_touched: Cell::new(false) }),
                    Err(cause) => _ = system_error_in(&cause).map_or(Ok(()), Err).unless_missing("read", &file)?,
                }
            }
        }
        Ok(Self(packs))
    }

    pub fn holding(&self, id: Id) -> impl Iterator<Item = &Pack> {
        self.0.iter().filter(move |pack| pack.index.lookup(id).is_some())
    }
}

impl Pack {
    fn file(&self, extension: &str) -> PathBuf {
        self.index.path().with_extension(extension)
    }

    /// Makes the pack's objects count as new, and says whether that worked.
    pub fn keep_from_expiring(&self) -> bool {
        if !self.is_touched.get() {
            // A cruft pack has a time for each object, so touching it would save none.
            let is_ordinary = matches!(self.file("mtimes").try_exists(), Ok(false));
            self.is_touched.set(is_ordinary && platform::touch(&self.file("pack")).is_ok());
        }
        self.is_touched.get()
    }

    /// A blob's content. `None` unless the pack holds it whole, rather than as a delta.
    pub fn open_blob(&self, id: Id) -> io::Result<Option<ZlibDecoder<File>>> {
        let Some(position) = self.index.lookup(id) else { return Ok(None) };
        let offset = self.index.pack_offset_at_index(position);
        let mut pack = File::open(self.file("pack"))?;
        pack.seek(SeekFrom::Start(offset))?;
        let entry = Entry::from_read(&mut pack, offset, id.as_bytes().len())?;
        Ok((entry.header == Header::Blob).then(|| ZlibDecoder::new(pack)))
    }
}
