//! The file of a checkpoint whose messages lie in a log: a title with a checksum, a line that says where the messages
//! are, and the checkpoint's JSON without them.

use std::path::Path;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::{
    lines::SEPARATOR,
    log::{self, Log, Span},
};
use crate::error::{Result, error, fail};

const TITLE: &str = "agent-state shared-checkpoint ";
const VERSION: &str = "1";

pub fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

/// Where the messages of a checkpoint are.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reference {
    /// `None` if there are no messages.
    pub log: Option<String>,
    pub count: usize,
    /// The checksum of the spans' bytes.
    pub crc32: u32,
    pub spans: Vec<Span>,
}

impl Reference {
    /// Adds the lines of the messages to `text`, and leaves room for `spare` more bytes.
    pub fn read(&self, log: &Log, text: &mut Vec<u8>, spare: usize) -> Result<()> {
        let start = text.len();
        log.read(&self.spans, text, spare)?;
        let lines = &text[start..];
        if lines.len() as u64 != log::total(&self.spans) || crc32(lines) != self.crc32 || !lines.ends_with(SEPARATOR) {
            fail!(CheckpointDamaged, "The messages in {} are damaged", log.path.display());
        }
        Ok(())
    }
}

pub struct Record {
    pub reference: Reference,
    /// The checkpoint's JSON, with an empty array of messages.
    pub skeleton: Vec<u8>,
}

impl Record {
    pub fn encode(&self) -> Vec<u8> {
        let body = [format!("{}\n", serde_json::json!(self.reference)).as_bytes(), &self.skeleton].concat();
        [format!("{TITLE}{VERSION} {:08x}\n", crc32(&body)).as_bytes(), &body].concat()
    }

    pub fn decode(file: &Path, text: &[u8]) -> Result<Self> {
        let damaged = || error!(CheckpointDamaged, "The checkpoint {} is damaged", file.display());
        let (title, body) =
            text.strip_prefix(TITLE.as_bytes()).and_then(|it| it.split_once_str("\n")).ok_or_else(damaged)?;
        let (version, checksum) = title.split_once_str(" ").unwrap_or((title, b""));
        if version != VERSION.as_bytes() && version.iter().all(u8::is_ascii_digit) {
            let file = file.display();
            let version = version.as_bstr();
            fail!(
                UnsupportedFormat,
                "The checkpoint {file} has format version {version}, which needs a newer agent-state"
            );
        }
        let is_sound = version == VERSION.as_bytes() && checksum == format!("{:08x}", crc32(body)).as_bytes();
        let (reference, skeleton) = body.split_once_str("\n").filter(|_| is_sound).ok_or_else(damaged)?;
        let reference = serde_json::from_slice(reference).map_err(|cause| damaged().caused_by(cause))?;
        Ok(Self { reference, skeleton: skeleton.to_vec() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flipped_bit_and_no_cut_passes_for_a_record() {
        let reference = Reference { log: Some("0".repeat(16)), count: 2, crc32: 7, spans: vec![Span(0, 9)] };
        let text = Record { reference, skeleton: br#"{"id":"a"}"#.to_vec() }.encode();
        let is_read = |text: &[u8]| Record::decode(Path::new("a"), text).is_ok();
        assert!(is_read(&text));
        for at in 0..text.len() {
            let mut flipped = text.clone();
            flipped[at] ^= 1;
            assert!(!is_read(&flipped) && !is_read(&text[..at]), "at {at}");
        }
    }
}
