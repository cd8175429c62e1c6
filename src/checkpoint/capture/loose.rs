//! Git's loose objects, hashed, written and read in pieces. Libgit2 would hold each one whole in memory.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    path::Path,
};

use flate2::{Compression, bufread::ZlibDecoder, write::ZlibEncoder};
pub use gix_object::Kind as ObjectKind;
use sha1::{Digest, Sha1};

use crate::{
    call::Call,
    error::{Error, IoContext, Result},
    fs::{
        apply::Sink,
        body::{Body, PIECE_BYTES},
    },
};

/// The fastest level that builds Huffman tables, as git's own for loose objects does.
const LEVEL: Compression = Compression::new(2);
const MOST_HEADER_BYTES: u64 = 32;

pub type Id = [u8; 20];

pub fn parse_id(text: &[u8]) -> Option<Id> {
    hex::FromHex::from_hex(text).ok()
}

pub fn id_of(call: &Call, kind: ObjectKind, body: &Body) -> Result<Id> {
    hash_into(call, kind, body, &mut |_| Ok(()))
}

fn hash_into(call: &Call, kind: ObjectKind, body: &Body, sink: Sink) -> Result<Id> {
    let mut hasher = Sha1::new();
    let mut both = |piece: &[u8]| {
        hasher.update(piece);
        sink(piece)
    };
    both(format!("{kind} {}\0", body.size).as_bytes())?;
    body.read(call, &mut both)?;
    Ok(hasher.finalize().into())
}

/// Gives the id of what it wrote, which is another than before if a large file has changed meanwhile.
pub fn write(call: &Call, (file, path): (&File, &Path), kind: ObjectKind, body: &Body) -> Result<Id> {
    let mut encoder = ZlibEncoder::new(file, LEVEL);
    let id = hash_into(call, kind, body, &mut |piece| encoder.write_all(piece).cannot("write to", path))?;
    encoder.finish().cannot("write to", path).map(|_| id)
}

/// Whether the file holds this very object. `sink` gets the content before that is known.
pub fn read(call: &Call, (file, path): (&File, &Path), kind: ObjectKind, id: &Id, sink: Sink) -> Result<bool> {
    // Only the system's errors say nothing against the object.
    let failed = |cause: io::Error| cause.raw_os_error().map_or(Ok(false), |_| Err(Error::io("read", path, cause)));
    let mut stream = BufReader::new(ZlibDecoder::new(BufReader::new(file)));
    let mut header = Vec::new();
    if let Err(cause) = stream.by_ref().take(MOST_HEADER_BYTES).read_until(0, &mut header) {
        return failed(cause);
    }
    let size = match gix_object::decode::loose_header(&header) {
        Ok((stored, size, _)) if stored == kind => size,
        _ => return Ok(false),
    };
    // One byte more, so that the stream's own checksum is reached.
    let most = size.saturating_add(1);
    let (mut content, mut piece) = (stream.take(most), vec![0; most.min(PIECE_BYTES as u64) as usize]);
    let mut hasher = Sha1::new_with_prefix(&header);
    loop {
        call.check()?;
        match content.read(&mut piece) {
            Err(cause) => return failed(cause),
            Ok(0) => return Ok(Id::from(hasher.finalize()) == *id),
            Ok(count) => {
                hasher.update(&piece[..count]);
                sink(&piece[..count])?;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Seek;

    use super::*;

    #[test]
    fn an_object_has_the_id_that_git_gives_it_and_is_read_only_when_whole() {
        let (call, mut file, path) = (Call::default(), tempfile::tempfile().unwrap(), Path::new("object"));
        let id = write(&call, (&file, path), ObjectKind::Blob, &Body::of(&b"hello\n"[..])).unwrap();
        assert_eq!(hex::encode(id), "ce013625030ba8dba906f756967f9e9ca394464a");
        let size = file.metadata().unwrap().len();
        for (length, kind) in
            [(size, ObjectKind::Tree)].into_iter().chain((0..=size).rev().map(|it| (it, ObjectKind::Blob)))
        {
            file.set_len(length).and_then(|()| file.rewind()).unwrap();
            let is_sound = read(&call, (&file, path), kind, &id, &mut |_| Ok(())).unwrap();
            assert_eq!(is_sound, length == size && kind == ObjectKind::Blob, "{length} of {size}");
        }
    }
}
