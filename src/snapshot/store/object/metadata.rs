//! A snapshot's description as an object's metadata, under the keys that TypeScript workers use.

use std::ops::Range;

use object_store::{Attribute, Attributes, ObjectMeta};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::{
    number,
    snapshot::{
        Chain, TurnKey,
        store::{Stored, Upload},
    },
};

const VERSION: &str = "psver";
const HASH: &str = "pssha";
const CODEC: &str = "pscodec";
const RAW_SIZE: &str = "psraw";
const EPOCH: &str = "psepoch";
/// A turn key as it is, which is what old workers compare.
const TURN_KEY: &str = "psturnkey";
/// A turn key that a header would not carry unchanged: its JSON, percent-encoded.
const ESCAPED_TURN_KEY: &str = "psturnkeyjson";
/// A turn key that is too long for either: the range of the archive's bytes that holds its JSON.
const TURN_KEY_RANGE: &str = "psturnkeyat";

pub fn write(chain: &Chain, upload: &Upload, longest_turn_key: usize) -> Attributes {
    let packed = &upload.packed;
    let mut pairs = vec![
        (HASH, packed.content_hash.clone()),
        (CODEC, "brotli".to_owned()),
        (RAW_SIZE, packed.raw_size.to_string()),
    ];
    pairs.extend(chain.later_epoch().map(|epoch| (EPOCH, epoch.to_string())));
    if let Some(step) = &upload.step {
        pairs.push((VERSION, step.version.to_string()));
        let escaped = utf8_percent_encode(step.turn_key.json(), NON_ALPHANUMERIC).to_string();
        pairs.push(match step.turn_key.text() {
            Some(text) if survives_a_header(&text) && text.len() <= longest_turn_key => (TURN_KEY, text),
            _ if escaped.len() <= longest_turn_key => (ESCAPED_TURN_KEY, escaped),
            _ => (TURN_KEY_RANGE, format!("{}-{}", packed.note_at.start, packed.note_at.end)),
        });
    }
    pairs.into_iter().map(|(key, value)| (Attribute::Metadata(key.into()), value)).collect()
}

fn survives_a_header(text: &str) -> bool {
    !text.is_empty() && text.trim() == text && text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

/// Also gives the range of the archive that holds the turn key, if it is there. `None` if the metadata is damaged.
pub fn read(object: &ObjectMeta, attributes: &Attributes) -> Option<(Stored, Option<Range<u64>>)> {
    let get = |key: &'static str| attributes.get(&Attribute::Metadata(key.into())).map(AsRef::<str>::as_ref);
    let number = |text: &str| number::whole("", text.parse().ok()?).ok();
    let turn_key = match get(ESCAPED_TURN_KEY) {
        Some(escaped) => Some(TurnKey::from_json(&percent_decode_str(escaped).decode_utf8().ok()?)?),
        None => get(TURN_KEY).and_then(TurnKey::from_text),
    };
    let turn_key_at = match get(TURN_KEY_RANGE) {
        Some(range) => {
            let (start, end) = range.split_once('-')?;
            Some(Some(number(start)?..number(end)?).filter(|range| !range.is_empty() && range.end <= object.size)?)
        }
        None => None,
    };
    let stored = Stored {
        version: get(VERSION).map_or(Some(0), number)?,
        turn_key,
        content_hash: get(HASH).map(str::to_owned),
        size: object.size,
        recorded_size: Some(object.size),
        raw_size: get(RAW_SIZE).and_then(number),
        tag: object.e_tag.clone()?,
    };
    Some((stored, turn_key_at))
}
