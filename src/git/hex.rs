//! Stores ids as their hexadecimal text: `#[serde(with = "hex")]` on an id, an optional id or a list of ids.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};

use super::Id;

pub trait Ids: Sized {
    type Text: Serialize + DeserializeOwned;

    fn to_text(&self) -> Self::Text;
    fn from_text(text: Self::Text) -> Option<Self>;
}

impl Ids for Id {
    type Text = String;

    fn to_text(&self) -> String {
        self.to_string()
    }

    fn from_text(text: String) -> Option<Self> {
        text.parse().ok()
    }
}

impl Ids for Option<Id> {
    type Text = Option<String>;

    fn to_text(&self) -> Self::Text {
        self.as_ref().map(Id::to_text)
    }

    fn from_text(text: Self::Text) -> Option<Self> {
        text.map_or(Some(None), |text| Id::from_text(text).map(Some))
    }
}

impl Ids for Vec<Id> {
    type Text = Vec<String>;

    fn to_text(&self) -> Self::Text {
        self.iter().map(Id::to_text).collect()
    }

    fn from_text(text: Self::Text) -> Option<Self> {
        text.into_iter().map(Id::from_text).collect()
    }
}

pub fn serialize<T: Ids, S: Serializer>(ids: &T, serializer: S) -> Result<S::Ok, S::Error> {
    ids.to_text().serialize(serializer)
}

pub fn deserialize<'de, T: Ids, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::from_text(T::Text::deserialize(deserializer)?).ok_or_else(|| serde::de::Error::custom("not an object id"))
}
