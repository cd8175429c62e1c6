//! The turns that a session has stored lately, with their results. It lies in the folder, and so travels in the snapshot.
//!
//! Each turn adds a line to a short file. Now and then those lines move to a long one, which most commits therefore need
//! not compress again. `docs/internals/formats.md` has the format.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use serde_json::value::RawValue;

use super::{Chain, TurnKey, Version, json::Object, local, store::Stored};
use crate::{
    error::{IoContext, Result, fail},
    fs::{RepoPath, platform, remove},
};

pub const EARLIER: &RepoPath = RepoPath::from_checked(b".agent-state-turns-earlier");
pub const LATEST: &RepoPath = RepoPath::from_checked(b".agent-state-turns-latest");

const HEADER: &str = "agent-state turns ";
const FORMAT: &str = "1 ";
/// Stands for a result that is not kept.
const NO_RESULT: &[u8] = b"-";

/// Stands for the attempt of a version that no turn of this release stored.
pub const UNKNOWN_ATTEMPT: &str = "-";

/// At least this many turns are kept, and the results of the newest up to this many bytes.
const KEPT_TURNS: usize = 1000;
const KEPT_RESULT_BYTES: usize = 256 << 10;
const LARGEST_RESULT: usize = 128 << 10;
/// Past either of these, the latest lines move.
const MOST_LATEST_TURNS: usize = 64;
const MOST_LATEST_BYTES: usize = 32 << 10;
/// Past either of these, the earlier lines are cut down to what is kept.
const MOST_EARLIER_TURNS: usize = 1280;
const MOST_EARLIER_BYTES: usize = 640 << 10;

/// One stored turn.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    key: &'a [u8],
    /// Tells one attempt at a turn from every other.
    pub attempt: &'a str,
    pub version: Version,
    result: &'a [u8],
}

impl<'a> Line<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let mut fields = text.splitn_str(4, " ");
        let (key, attempt) = (fields.next()?, fields.next()?.to_str().ok()?);
        let version = Version::stored(fields.next()?.to_str().ok()?.parse().ok()?)?;
        Some(Self { key, attempt, version, result: fields.next().unwrap_or(NO_RESULT) })
    }

    fn put(self, lines: &mut Vec<u8>) {
        let numbers = format!(" {} {} ", self.attempt, self.version);
        lines.extend([self.key, numbers.as_bytes(), self.result, b"\n"].into_iter().flatten());
    }

    pub fn has_key(self, key: &TurnKey) -> bool {
        self.key == hash(key.json()).as_bytes()
    }

    /// The result, in the form of a turn-commit file. `None` if it is not kept, or cannot be read.
    pub fn turn_commit(self) -> Option<String> {
        match self.result.to_str().ok()? {
            "" => Some("{}".to_owned()),
            result => serde_json::from_str::<&RawValue>(result).is_ok().then(|| format!(r#"{{"result":{result}}}"#)),
        }
    }
}

fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..24].to_owned()
}

/// One of the two files, without its first line.
#[derive(Default)]
struct Part {
    lines: Vec<u8>,
    /// How many bytes of `lines` the file has, if it has nothing else.
    saved: Option<usize>,
}

impl Part {
    fn parsed(&self) -> impl DoubleEndedIterator<Item = Line<'_>> {
        self.lines.lines().collect::<Vec<_>>().into_iter().filter_map(Line::parse)
    }

    fn count(&self) -> usize {
        memchr::memchr_iter(b'\n', &self.lines).count()
    }

    fn replace(&mut self, lines: Vec<u8>) {
        *self = Self { lines, saved: None };
    }

    /// The line around the last place that has `text`, and for which `fits` holds.
    fn find(&self, text: &str, fits: impl Fn(Line) -> bool) -> Option<Line<'_>> {
        let line_at = |place: usize| {
            let start = self.lines[..place].rfind_byte(b'\n').map_or(0, |end| end + 1);
            Line::parse(self.lines[start..].lines().next()?)
        };
        self.lines.find_iter(text).filter_map(line_at).filter(|line| fits(*line)).last()
    }

    /// Appends where it can. A turn's body may have changed or deleted the file.
    fn save(&mut self, path: PathBuf, header: &str) -> Result<()> {
        let length = std::fs::symlink_metadata(&path).ok().filter(|it| it.is_file()).map(|it| it.len());
        match self.saved.take().filter(|saved| length == Some((header.len() + saved) as u64)) {
            Some(saved) if saved == self.lines.len() => {}
            Some(saved) => {
                let file = platform::without_following(File::options().append(true)).open(&path);
                file.and_then(|mut file| file.write_all(&self.lines[saved..])).cannot("write", &path)?;
            }
            None if self.lines.is_empty() => return remove::tree(&path),
            None => {
                remove::tree(&path)?;
                let bytes = [header.as_bytes(), &self.lines].concat();
                File::create_new(&path).and_then(|mut file| file.write_all(&bytes)).cannot("write", &path)?;
            }
        }
        self.saved = Some(self.lines.len());
        Ok(())
    }
}

pub struct Ledger {
    /// The first line of each file. It names the chain, since a folder may be stored as another.
    header: String,
    earlier: Part,
    latest: Part,
}

impl Ledger {
    pub fn empty(chain: &Chain) -> Self {
        let header = format!("{HEADER}{FORMAT}{}\n", hash(&chain.to_string()));
        Self { header, earlier: Part::default(), latest: Part::default() }
    }

    pub fn read(folder: &Path, chain: &Chain) -> Result<Self> {
        let read = |name: &RepoPath| local::read_bytes(&name.under(folder));
        Self::parse(chain, read(EARLIER)?, read(LATEST)?)
    }

    pub fn parse(chain: &Chain, earlier: Option<Vec<u8>>, latest: Option<Vec<u8>>) -> Result<Self> {
        let empty = Self::empty(chain);
        let part = |bytes: Option<Vec<u8>>| {
            let mut bytes = bytes.unwrap_or_default();
            let is_later = |rest: &[u8]| rest.contains(&b'\n') && !rest.starts_with(FORMAT.as_bytes());
            if bytes.strip_prefix(HEADER.as_bytes()).is_some_and(is_later) {
                fail!(UnsupportedFormat, "The list of the turns of {chain} is from a later release");
            }
            if !bytes.starts_with(empty.header.as_bytes()) {
                return Ok(Part::default());
            }
            // A line that was cut short does not count.
            bytes.truncate(bytes.rfind_byte(b'\n').map_or(0, |end| end + 1));
            bytes.drain(..empty.header.len());
            Ok(Part { saved: Some(bytes.len()), lines: bytes })
        };
        Ok(Self { earlier: part(earlier)?, latest: part(latest)?, ..empty })
    }

    pub fn last(&self) -> Option<Line<'_>> {
        [&self.latest, &self.earlier].into_iter().find_map(|part| {
            let lines = part.lines.strip_suffix(b"\n")?;
            Line::parse(&lines[lines.rfind_byte(b'\n').map_or(0, |end| end + 1)..])
        })
    }

    pub fn find(&self, key: &TurnKey) -> Option<Line<'_>> {
        let key = hash(key.json());
        [&self.latest, &self.earlier].into_iter().find_map(|part| part.find(&key, |line| line.key == key.as_bytes()))
    }

    pub fn has_attempt(&self, attempt: &str) -> bool {
        [&self.latest, &self.earlier].iter().any(|part| part.find(attempt, |line| line.attempt == attempt).is_some())
    }

    /// The newest attempt that `version` has.
    pub fn attempt_up_to(&self, version: Version) -> Option<&str> {
        let fits = |line: &Line| line.version <= version && line.attempt != UNKNOWN_ATTEMPT;
        [&self.latest, &self.earlier].into_iter().find_map(|part| part.parsed().rfind(fits)).map(|line| line.attempt)
    }

    /// Adds the key of `stored`, which `folder` came from, if it was stored by hand or by another program.
    pub fn catch_up(&mut self, folder: &Path, stored: &Stored) -> Result<()> {
        if let Some(key) = &stored.turn_key
            && self.last().is_none_or(|line| line.version < stored.version)
        {
            let turn_commit = local::read_turn_commit(folder)?.and_then(|commit| commit.if_of(key));
            self.add(key, UNKNOWN_ATTEMPT, stored.version, turn_commit.as_deref());
        }
        Ok(())
    }

    pub fn is_ahead_of(&self, version: Version) -> bool {
        self.last().is_some_and(|line| line.version > version)
    }

    /// Forgets the turns that a chain at `version` cannot have, as when the folder was stored anew from an earlier one.
    pub fn up_to(mut self, version: Version) -> Self {
        if self.is_ahead_of(version) {
            for part in [&mut self.earlier, &mut self.latest] {
                let mut lines = Vec::new();
                part.parsed().filter(|line| line.version <= version).for_each(|line| line.put(&mut lines));
                part.replace(lines);
            }
        }
        self
    }

    /// `turn_commit` is the JSON of the turn's key and result, if that is known.
    pub fn add(&mut self, key: &TurnKey, attempt: &str, version: Version, turn_commit: Option<&str>) {
        if self.latest.count() >= MOST_LATEST_TURNS || self.latest.lines.len() > MOST_LATEST_BYTES {
            self.earlier.lines.append(&mut self.latest.lines);
            self.latest.saved = None;
            self.trim();
        }
        let object = turn_commit.filter(|json| json.len() <= LARGEST_RESULT + key.json().len());
        let object = object.and_then(|json| Object::parse(json.into()));
        // In JSON, a line break can only be white space.
        let result = object.map(|it| it.raw_or_null("result").unwrap_or_default().replace(['\n', '\r'], " "));
        let result = result.as_ref().map_or(NO_RESULT, String::as_bytes);
        Line { key: hash(key.json()).as_bytes(), attempt, version, result }.put(&mut self.latest.lines);
    }

    fn trim(&mut self) {
        if self.earlier.count() <= MOST_EARLIER_TURNS && self.earlier.lines.len() <= MOST_EARLIER_BYTES {
            return;
        }
        let (mut kept, mut result_bytes) = (Vec::new(), 0);
        for line in self.earlier.parsed().rev().take(KEPT_TURNS) {
            kept.push(if result_bytes < KEPT_RESULT_BYTES { line } else { Line { result: NO_RESULT, ..line } });
            result_bytes += line.result.len();
        }
        let mut lines = Vec::new();
        kept.into_iter().rev().for_each(|line| line.put(&mut lines));
        self.earlier.replace(lines);
    }

    /// The newest line is written last, since it says that its turn has finished.
    pub fn save(&mut self, folder: &Path) -> Result<()> {
        self.earlier.save(EARLIER.under(folder), &self.header)?;
        self.latest.save(LATEST.under(folder), &self.header)
    }

    /// As [`save`](Self::save), in a folder that it was not read from.
    pub fn copy_to(mut self, folder: &Path) -> Result<()> {
        (self.earlier.saved, self.latest.saved) = (None, None);
        self.save(folder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_thousand_keys_stay_and_the_oldest_results_go_first() {
        let (folder, chain) = (tempfile::tempdir().unwrap(), Chain::new("s1", None).unwrap());
        let key = |number: u32| TurnKey::from_text(&number.to_string()).unwrap();
        let turn_commit = format!(r#"{{"result":"{}"}}"#, "x".repeat(1000));
        for number in 1..=2000 {
            let mut ledger = Ledger::read(folder.path(), &chain).unwrap();
            ledger.add(&key(number), "attempt", Version::stored(number.into()).unwrap(), Some(&turn_commit));
            ledger.save(folder.path()).unwrap();
        }
        let ledger = Ledger::read(folder.path(), &chain).unwrap();
        let result = |number| ledger.find(&key(number)).map(Line::turn_commit);
        assert_eq!([1, 1001, 1750].map(result), [None, Some(None), Some(Some(turn_commit))]);
        assert!(Ledger::read(folder.path(), &Chain::new("s1", Some(1.0)).unwrap()).unwrap().last().is_none());
    }
}
