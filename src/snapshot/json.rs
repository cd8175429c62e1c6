//! JSON objects whose values stay text. JavaScript writes strings that Rust cannot hold, such as half an emoji.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

pub type Fields = BTreeMap<String, Box<RawValue>>;

pub struct Object {
    /// Without a byte order mark, so `JSON.parse` accepts it.
    pub text: String,
    pub fields: Fields,
}

impl Object {
    /// `None` for anything but a JSON object.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let text = encoding_rs::UTF_8.decode(bytes).0.into_owned();
        Some(Self { fields: serde_json::from_str(&text).ok()?, text })
    }

    /// `None` for a field that is absent or null.
    pub fn raw(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(|value| value.get()).filter(|text| *text != "null")
    }

    /// `None` also for a field of another type.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.raw(name)?).ok()
    }
}

pub fn to_text(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("only maps with keys that are not strings fail to serialise")
}
