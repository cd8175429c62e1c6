//! JSON objects whose values stay text. JavaScript writes strings that Rust cannot hold, such as half an emoji.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
};

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

/// The longest string that JavaScript can hold. A larger file could be neither written nor parsed there.
pub const MOST_BYTES: u64 = (1 << 29) - 24;

/// Holds its text only once, since a turn's result can be very large.
pub struct Object {
    /// Without a byte order mark, so `JSON.parse` accepts it.
    pub text: String,
}

fn fields(text: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(text).ok()
}

impl Object {
    /// `None` for anything but a JSON object.
    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        let text = match encoding_rs::UTF_8.decode(&bytes).0 {
            Cow::Borrowed(unchanged) if unchanged.len() == bytes.len() => String::from_utf8(bytes).ok()?,
            decoded => decoded.into_owned(),
        };
        fields(&text).is_some().then_some(Self { text })
    }

    /// `None` for a field that is absent or null.
    pub fn raw(&self, name: &str) -> Option<&str> {
        self.raw_or_null(name).filter(|text| *text != "null")
    }

    pub fn raw_or_null(&self, name: &str) -> Option<&str> {
        fields(&self.text)?.remove(name).map(RawValue::get)
    }

    /// `None` also for a field of another type.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.raw(name)?).ok()
    }
}

/// A file above [`MOST_BYTES`] reads as empty, which is no JSON.
pub fn read(file: File) -> io::Result<Vec<u8>> {
    let (size, mut bytes) = (file.metadata()?.len(), Vec::new());
    if size <= MOST_BYTES {
        bytes.try_reserve_exact(size as usize)?;
        file.take(MOST_BYTES).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

pub fn to_text(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("only maps with keys that are not strings fail to serialise")
}
