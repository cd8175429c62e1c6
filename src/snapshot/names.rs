//! What callers name things by, checked once: sessions, epochs, versions and turns.

use std::fmt;

use serde::Serialize;
use serde_json::value::RawValue;

use super::staging;
use crate::{
    error::{Result, fail},
    fs::special,
    number,
};

/// With a suffix, an id must still be a file name.
const LONGEST_ID: usize = 230;

pub const LONGEST_TURN_KEY: usize = 1 << 20;

/// Splits `s1.e2` at `.e`, into `s1` and `2`.
pub fn split_number<'a>(name: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    name.rsplit_once(separator).filter(|(_, digits)| is_number(digits))
}

/// One path component, which collides with no other session's names in a store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionId(String);

impl SessionId {
    pub fn new(id: &str) -> Result<Self> {
        if id.len() > LONGEST_ID {
            fail!(InvalidArgument, "A session id may have {LONGEST_ID} bytes, but this one has {}", id.len());
        }
        let flaw = match id {
            "" => "is empty",
            _ if matches!(id, "." | "..") || id.eq_ignore_ascii_case(staging::FOLDER) => "is a reserved name",
            _ if id.contains(['/', '\\', '\0']) => "holds a path separator or NUL",
            _ if split_number(id, ".e").is_some() => "ends like an epoch of another session",
            _ if !special::is_plain_name(id.as_bytes()) => {
                fail!(UnsafePath, "The session id {id:?} is no file name on this platform")
            }
            _ => return Ok(Self(id.to_owned())),
        };
        fail!(InvalidArgument, "The session id {id:?} {flaw}")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// A session's history starts anew with each epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Epoch(u64);

impl Epoch {
    pub const FIRST: Self = Self(0);

    pub fn new(number: f64) -> Result<Self> {
        number::whole("epoch", number).map(Self)
    }

    /// As stored data has it: absent for the first.
    pub fn if_later(self) -> Option<Self> {
        (self != Self::FIRST).then_some(self)
    }

    pub fn get(self) -> u64 {
        self.0
    }
}

/// A snapshot's place in its chain. JavaScript can hold it, and the next one, exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Version(u64);

impl Version {
    /// Of an empty store, and of a snapshot from `checkpoint` or `dehydrate`.
    pub const NONE: Self = Self(0);
    pub const FIRST: Self = Self(1);

    pub fn new(name: &str, number: f64) -> Result<Self> {
        number::whole(name, number).map(Self)
    }

    /// A store's number. `None` if no writer could have stored it.
    pub fn stored(number: f64) -> Option<Self> {
        Self::new("version", number).ok()
    }

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// One epoch of a session, with versions of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chain {
    pub session: SessionId,
    pub epoch: Epoch,
}

impl Chain {
    /// An absent, negative or NaN epoch is epoch 0.
    pub fn new(session: &str, epoch: Option<f64>) -> Result<Self> {
        let epoch = epoch.filter(|epoch| *epoch > 0.0).map_or(Ok(Epoch::FIRST), Epoch::new)?;
        Ok(Self { session: SessionId::new(session)?, epoch })
    }

    /// The chain, of any session, whose names start with `stem`.
    pub fn parse(stem: &str) -> Option<Self> {
        Self::from_stem(&SessionId::new(split_number(stem, ".e").map_or(stem, |(id, _)| id)).ok()?, stem)
    }

    pub fn first(session: &SessionId) -> Self {
        Self { session: session.clone(), epoch: Epoch::FIRST }
    }

    /// The chain of `session` whose names start with `stem`.
    pub fn from_stem(session: &SessionId, stem: &str) -> Option<Self> {
        let epoch = split_number(stem, ".e").map_or(Some(0), |(_, digits)| digits.parse().ok())?;
        Some(Self { session: session.clone(), epoch: Epoch(epoch) }).filter(|chain| chain.to_string() == stem)
    }
}

/// The stem of the chain's names in a store: `S`, or `S.e<E>`.
impl fmt::Display for Chain {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.epoch.if_later() {
            None => write!(formatter, "{}", self.session),
            Some(Epoch(epoch)) => write!(formatter, "{}.e{epoch}", self.session),
        }
    }
}

/// Any JavaScript string, held as `JSON.stringify` spells it, since it need not be valid Unicode.
#[derive(Clone, Debug, Serialize)]
pub struct TurnKey(Box<RawValue>);

impl TurnKey {
    /// A caller's key.
    pub fn new(json: &str) -> Result<Self> {
        if json.len() > LONGEST_TURN_KEY {
            fail!(LimitExceeded, "The turn key passes the limit of {LONGEST_TURN_KEY} bytes");
        }
        let Some(key) = Self::from_json(json) else { fail!(InvalidArgument, "turnKey must be a string") };
        Ok(key)
    }

    /// `None` for JSON other than a string.
    pub fn from_json(json: &str) -> Option<Self> {
        match serde_json::from_str::<String>(json) {
            Ok(text) => Self::from_text(&text),
            Err(_) => RawValue::from_string(json.to_owned()).ok().filter(|raw| raw.get().starts_with('"')).map(Self),
        }
    }

    pub fn from_text(text: &str) -> Option<Self> {
        serde_json::value::to_raw_value(text).ok().map(Self)
    }

    pub fn json(&self) -> &str {
        self.0.get()
    }

    /// `None` if it holds half a surrogate pair.
    pub fn text(&self) -> Option<String> {
        serde_json::from_str(self.json()).ok()
    }
}

impl PartialEq for TurnKey {
    fn eq(&self, other: &Self) -> bool {
        self.json() == other.json()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_key_is_the_same_however_its_json_is_escaped() {
        assert_eq!(TurnKey::from_json(r#""t\u00fcr\/""#), TurnKey::from_text("tür/"));
        assert_ne!(TurnKey::from_json(r#""\ud83d""#), TurnKey::from_json(r#""\ud83e""#));
        assert_eq!(TurnKey::from_json("1"), None);
    }

    #[test]
    fn versions_and_epochs_are_whole_numbers_that_javascript_can_count_on_from() {
        for wrong in [-1.0, 0.5, f64::NAN, f64::INFINITY, 2_f64.powi(53)] {
            assert!(Version::new("version", wrong).is_err() && Epoch::new(wrong).is_err(), "{wrong}");
        }
        assert_eq!(Chain::new("s1", Some(-1.0)).unwrap().epoch, Epoch::FIRST);
    }

    #[test]
    fn a_stem_belongs_to_one_session_in_one_spelling() {
        let session = SessionId::new("s1").unwrap();
        let epochs = ["s1", "s1.e2", "s1.e02", "s1.e0", "s10", "s1.x.e2", "s1.e"]
            .map(|stem| Chain::from_stem(&session, stem).map(|chain| chain.epoch.get()));
        assert_eq!(epochs, [Some(0), Some(2), None, None, None, None, None]);
    }
}
