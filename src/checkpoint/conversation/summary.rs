//! What `JSON.parse` would find at the top level of a checkpoint's file, read without building the messages.
//!
//! Values stay JSON text, since JavaScript accepts more than Rust can hold: half a surrogate pair, or `1e400`.

use std::{fmt, fs::Metadata, path::Path};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{
    folder::{self, Stored},
    layout::Layout,
    shared::record::{Record, Reference},
};
use crate::error::{self, Code, IoContext};

pub type Json = Box<RawValue>;

#[derive(Debug, Default)]
pub struct Summary {
    /// This is always a string.
    pub id: Option<Json>,
    pub name: Option<Json>,
    pub created_at: Option<Json>,
    pub session_id: Option<Json>,
    pub provider: Option<Json>,
    pub model: Option<Json>,
    pub message_count: usize,
    pub files_touched_count: usize,
    pub git_head: Option<Json>,
    pub files: Option<Json>,
    pub undo_of: Option<Json>,
    /// Where the messages are, if they are shared.
    pub shared: Option<Reference>,
}

impl Summary {
    /// `None` unless the text is a JSON object whose `id` is a string.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let summary = TopLevel::ExpectArrays
            .read(text)
            .or_else(|| TopLevel::ExpectAnything.read(String::from_utf8_lossy(text).as_bytes()))?;
        summary.id.as_deref().is_some_and(is_string).then_some(summary)
    }

    pub fn of_stored(stored: Stored) -> Option<Self> {
        match stored {
            Stored::Whole(text) => Self::parse(&text),
            Stored::Shared(record) => Self::of_record(record),
        }
    }

    fn of_record(Record { reference, skeleton }: Record) -> Option<Self> {
        Some(Self { message_count: reference.count, shared: Some(reference), ..Self::parse(&skeleton)? })
    }

    /// `None` if the file is damaged or no checkpoint. `text` is a buffer to use.
    pub fn of_file(file: &Path, metadata: &Metadata, text: &mut Vec<u8>) -> error::Result<Option<Self>> {
        if folder::read_text(file, metadata, text).unless_missing("read", file)?.is_none() {
            return Ok(None);
        }
        match (Layout::of_file(file) == Some(Layout::Shared)).then(|| Record::decode(file, text)) {
            None => Ok(Self::parse(text)),
            Some(Err(cause)) if cause.code == Code::CheckpointDamaged => Ok(None),
            Some(record) => record.map(Self::of_record),
        }
    }
}

pub fn is_string(json: &RawValue) -> bool {
    json.get().starts_with('"')
}

/// The text of a JSON string, in which half a surrogate pair has become a replacement character.
pub fn text_of(json: &RawValue) -> Option<String> {
    units_of(json).map(|units| String::from_utf16_lossy(&units))
}

/// A JSON string as JavaScript holds and compares it.
pub fn units_of(json: &RawValue) -> Option<Vec<u16>> {
    json.deserialize_bytes(Units).ok()
}

struct Units;

impl Visitor<'_> for Units {
    type Value = Vec<u16>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string")
    }

    /// The bytes are UTF-8, in which half a surrogate pair is encoded as if it were a character.
    fn visit_bytes<E>(self, mut bytes: &[u8]) -> Result<Vec<u16>, E> {
        let mut units = Vec::new();
        while let Some(chunk) = bytes.utf8_chunks().next() {
            units.extend(chunk.valid().encode_utf16());
            let Some((&[_, high, low], rest)) = bytes[chunk.valid().len()..].split_first_chunk() else { break };
            units.push(0xd000 | u16::from(high & 0x3f) << 6 | u16::from(low & 0x3f));
            bytes = rest;
        }
        Ok(units)
    }
}

/// What to expect under `messages` and `filesTouched`. Allowing for anything costs a second pass over them.
#[derive(Clone, Copy)]
enum TopLevel {
    ExpectArrays,
    ExpectAnything,
}

impl TopLevel {
    fn read(self, text: &[u8]) -> Option<Summary> {
        let mut reader = serde_json::Deserializer::from_slice(text);
        let summary = reader.deserialize_map(self).ok()?;
        reader.end().ok().map(|()| summary)
    }

    fn count<'de, A: MapAccess<'de>>(self, members: &mut A) -> Result<usize, A::Error> {
        let items: Vec<IgnoredAny> = match self {
            Self::ExpectArrays => members.next_value()?,
            Self::ExpectAnything => Vec::deserialize(members.next_value::<&RawValue>()?).unwrap_or_default(),
        };
        Ok(items.len())
    }
}

impl<'de> Visitor<'de> for TopLevel {
    type Value = Summary;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    /// Of two equal keys the last wins, as in JavaScript. A derived reader would refuse them.
    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Summary, A::Error> {
        let mut summary = Summary::default();
        while let Some(key) = members.next_key::<&RawValue>()? {
            match text_of(key).as_deref().unwrap_or_default() {
                "id" => summary.id = Some(members.next_value()?),
                "name" => summary.name = Some(members.next_value()?),
                "createdAt" => summary.created_at = Some(members.next_value()?),
                "sessionId" => summary.session_id = Some(members.next_value()?),
                "provider" => summary.provider = Some(members.next_value()?),
                "model" => summary.model = Some(members.next_value()?),
                "messages" => summary.message_count = self.count(&mut members)?,
                "filesTouched" => summary.files_touched_count = self.count(&mut members)?,
                "gitHead" => summary.git_head = Some(members.next_value()?),
                "files" => summary.files = Some(members.next_value()?),
                "undoOf" => summary.undo_of = Some(members.next_value()?),
                _ => members.next_value().map(|IgnoredAny| ())?,
            }
        }
        Ok(summary)
    }
}
