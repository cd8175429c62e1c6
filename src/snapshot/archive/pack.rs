//! Writes a whole archive, and hashes it as it goes.

use std::{
    fs::File,
    io::{Seek, Write},
    ops::Range,
    path::Path,
    time::SystemTime,
};

use sha2::{Digest, Sha256};

use super::{
    Ancestor, Inventory, SegmentFile,
    index::{self, Index},
    pieces::{self, Folder, Owners, Reading},
    segment::{Content, Segment},
};
use crate::{
    call::Call,
    error::{IoContext, Result, error},
    fault,
    fs::special,
};

const FLUSH_EVERY: u64 = 1 << 20;

pub struct Packing<'a> {
    pub folder: Folder<'a>,
    /// Any segments that may be worth copying.
    pub reusable: Option<&'a SegmentFile>,
    /// The versions that this one follows, newest first.
    pub ancestors: Vec<Ancestor>,
    /// Text to carry uncompressed, beside the tar.
    pub note: &'a str,
    /// The store's limit on the archive.
    pub most_bytes: u64,
    /// Whether the file is to be flushed afterwards. The disk then works while we do.
    pub is_durable: bool,
}

pub struct Packed {
    pub content_hash: String,
    pub size: u64,
    pub raw_size: u64,
    /// Where in the file the note is.
    pub note_at: Range<u64>,
}

pub fn pack(call: &Call, packing: &Packing, mut file: &File, path: &Path) -> Result<(Packed, Inventory)> {
    pieces::until_steady(call, |began| {
        if file.stream_position().cannot("write", path)? > 0 {
            file.set_len(0).and_then(|()| file.rewind()).cannot("write", path)?;
        }
        pass(call, began, Output { packing, file, path, hasher: Sha256::new(), size: 0 })
    })
}

fn pass(call: &Call, began: SystemTime, mut output: Output) -> Result<(Packed, Inventory)> {
    let Packing { folder, reusable, ref ancestors, note, .. } = *output.packing;
    let mut records = Vec::new();
    output.write(&index::STREAM_START)?;
    let compress = |content: &Content| content.compressed(call, reusable);
    let reading = Reading { phase: "packing", folder, owners: Owners::Actual, began };
    let (raw_size, inventory) = pieces::read(call, reading, compress, |Segment { record, bytes }| {
        records.push(record);
        output.write(&bytes).inspect(|()| fault::point("commit-packing"))
    })?;
    output.write(&index::metadata_block(note.as_bytes()))?;
    let note_at = output.size - note.len() as u64..output.size;
    output.write(&Index { ancestors: ancestors.clone(), records }.to_trailer())?;
    let content_hash = hex::encode(output.hasher.finalize());
    Ok((Packed { content_hash, size: output.size, raw_size, note_at }, inventory))
}

struct Output<'a> {
    packing: &'a Packing<'a>,
    file: &'a File,
    path: &'a Path,
    hasher: Sha256,
    size: u64,
}

impl Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let Packing { folder: Folder { root_name, .. }, most_bytes, .. } = self.packing;
        self.size += bytes.len() as u64;
        if self.size > *most_bytes {
            let mebibytes = most_bytes >> 20;
            let limit = format!("this store's size limit of {mebibytes} MiB");
            return Err(error!(LimitExceeded, "The archive of session {root_name} passes {limit}")
                .advising("A commit with the history option has no such limit"));
        }
        self.hasher.update(bytes);
        self.file.write_all(bytes).cannot("write", self.path)?;
        if self.packing.is_durable && self.size % FLUSH_EVERY < bytes.len() as u64 {
            special::start_flushing(self.file);
        }
        Ok(())
    }
}
