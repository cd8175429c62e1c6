//! A snapshot's description as an object's metadata, under the keys that TypeScript workers use.

use std::ops::Range;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::header::HeaderMap;

use super::{
    client::{Dialect, http_time},
    credentials::fits_a_header,
};
use crate::{
    number,
    snapshot::{
        Chain, TurnKey, Version,
        store::{Form, Stored, Upload},
    },
};

const VERSION: &str = "psver";
const HASH: &str = "pssha";
const CODEC: &str = "pscodec";
const RAW_SIZE: &str = "psraw";
const EPOCH: &str = "psepoch";
const FORM: &str = "psform";
const HISTORY: &str = "pshistory";
/// Of the archive that a manifest stands for.
const SIZE: &str = "pssize";
/// A turn key as it is, which is what old workers compare.
const TURN_KEY: &str = "psturnkey";
/// A turn key that a header would not carry unchanged: its JSON, percent-encoded.
const ESCAPED_TURN_KEY: &str = "psturnkeyjson";
/// A turn key that is too long for either: the range of the archive's bytes that holds its JSON.
const TURN_KEY_RANGE: &str = "psturnkeyat";

/// As headers.
pub fn write(dialect: &Dialect, chain: &Chain, upload: &Upload) -> Vec<(String, String)> {
    let (packed, longest_turn_key) = (&upload.packed, dialect.longest_turn_key);
    let mut pairs = vec![
        (HASH, packed.content_hash.clone()),
        (CODEC, "brotli".to_owned()),
        (RAW_SIZE, packed.raw_size.to_string()),
    ];
    pairs.extend(chain.epoch.if_later().map(|epoch| (EPOCH, epoch.get().to_string())));
    pairs.extend(upload.form.name().map(|name| (FORM, name.to_owned())));
    pairs.extend((upload.form == Form::Manifest).then(|| (SIZE, upload.archive_size.to_string())));
    pairs.extend(upload.history.map(|count| (HISTORY, count.to_string())));
    if let Some(new) = &upload.new {
        pairs.push((VERSION, new.version().to_string()));
        let escaped = utf8_percent_encode(new.turn_key.json(), NON_ALPHANUMERIC).to_string();
        pairs.push(match new.turn_key.text() {
            Some(text) if fits_a_header(&text) && text.trim() == text && text.len() <= longest_turn_key => {
                (TURN_KEY, text)
            }
            _ if escaped.len() <= longest_turn_key => (ESCAPED_TURN_KEY, escaped),
            _ => (TURN_KEY_RANGE, format!("{}-{}", packed.note_at.start, packed.note_at.end)),
        });
    }
    pairs.into_iter().map(|(key, value)| (format!("{}{key}", dialect.metadata_prefix), value)).collect()
}

pub struct Described {
    pub stored: Stored,
    pub etag: String,
    /// The range of the archive that holds the turn key, if it is there.
    pub turn_key_at: Option<Range<u64>>,
}

/// `None` if the metadata is damaged.
pub fn read(dialect: &Dialect, headers: &HeaderMap) -> Option<Described> {
    let header = |name: &str| str::from_utf8(headers.get(name)?.as_bytes()).ok();
    let get = |key| header(&format!("{}{key}", dialect.metadata_prefix));
    let number = |text: &str| number::whole("", text.parse().ok()?).ok();
    let size = number(header("content-length")?)?;
    let turn_key = match get(ESCAPED_TURN_KEY) {
        Some(escaped) => Some(TurnKey::from_json(&percent_decode_str(escaped).decode_utf8().ok()?)?),
        None => get(TURN_KEY).and_then(TurnKey::from_text),
    };
    let turn_key_at = match get(TURN_KEY_RANGE) {
        Some(range) => {
            let (start, end) = range.split_once('-')?;
            Some(Some(number(start)?..number(end)?).filter(|range| !range.is_empty() && range.end <= size)?)
        }
        None => None,
    };
    let stored = Stored {
        version: get(VERSION).map_or(Some(Version::NONE), |text| Version::stored(text.parse().ok()?))?,
        turn_key,
        content_hash: get(HASH).map(str::to_owned),
        form: Form::named(get(FORM)),
        history: get(HISTORY).and_then(|text| text.parse().ok()),
        size,
        recorded_size: get(SIZE).and_then(number).or(Some(size)),
        raw_size: get(RAW_SIZE).and_then(number),
        stored_at: header("last-modified").and_then(http_time).unwrap_or_default(),
    };
    Some(Described { stored, etag: header("etag")?.to_owned(), turn_key_at })
}
