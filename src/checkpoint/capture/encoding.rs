//! Paths and texts in a manifest's JSON. Neither need be UTF-8, so both are percent-encoded.

use std::borrow::Borrow;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::fs::{RepoPath, RepoPathBuf};

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Encoded<T>(pub T);

pub type StoredText = Encoded<Vec<u8>>;
pub type StoredPath = Encoded<RepoPathBuf>;

impl Borrow<RepoPath> for StoredPath {
    fn borrow(&self) -> &RepoPath {
        &self.0
    }
}

impl<T: AsRef<[u8]>> Serialize for Encoded<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
        serializer.collect_str(&percent_encode(self.0.as_ref(), ESCAPED))
    }
}

impl<'de> Deserialize<'de> for StoredText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(percent_decode_str(&String::deserialize(deserializer)?).collect()))
    }
}

impl<'de> Deserialize<'de> for StoredPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Encoded(bytes) = StoredText::deserialize(deserializer)?;
        Ok(Self(RepoPath::new(&bytes).map_err(D::Error::custom)?.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_comes_back_and_none_leads_out() {
        let path = Encoded(RepoPath::new(b"100%41/caf\xe9\n").unwrap().to_owned());
        assert!(serde_json::from_value::<StoredPath>(serde_json::json!(path)).unwrap() == path);
        assert!(serde_json::from_str::<StoredPath>(r#""a/%2E%2E/b""#).is_err());
    }
}
