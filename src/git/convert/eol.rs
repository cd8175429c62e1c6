//! Line endings, converted by the rules of git's `convert.c`.

use bstr::ByteSlice;

use super::attributes::{AttributeState, Values};
use crate::{
    error::Result,
    fs::apply::Sink,
    git::{Crlf, config::Config, objects::large::Blob},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Applies {
    Never,
    Always,
    /// `text=auto`.
    IfText,
}

/// The repository holds LF.
#[derive(Clone, Copy, Debug)]
pub struct Endings {
    applies: Applies,
    is_crlf_on_disk: bool,
}

impl Endings {
    pub const UNTOUCHED: Self = Self { applies: Applies::Never, is_crlf_on_disk: false };

    pub fn of(attributes: &Values, config: &Config) -> Self {
        let by_attribute = |name| match attributes.get(name) {
            AttributeState::Set => Some((Applies::Always, None)),
            AttributeState::Unset => Some((Applies::Never, None)),
            state if state.value() == Some("input") => Some((Applies::Always, Some(false))),
            state if state.value() == Some("auto") => Some((Applies::IfText, None)),
            _ => None,
        };
        let text = by_attribute("text").or_else(|| by_attribute("crlf"));
        let eol = attributes.get("eol").value().filter(|eol| matches!(*eol, "lf" | "crlf")).map(|eol| eol == "crlf");
        let autocrlf = if config.get("core.autocrlf") == Some("input") {
            Some(false)
        } else {
            config.is_true("core.autocrlf").then_some(true)
        };
        let applies =
            text.map(|(applies, _)| applies).or(eol.map(|_| Applies::Always)).or(autocrlf.map(|_| Applies::IfText));
        let is_crlf = eol.or(text.and_then(|(_, is_crlf)| is_crlf)).or(autocrlf);
        let is_set_to = |ending| config.get("core.eol").is_some_and(|eol| eol.eq_ignore_ascii_case(ending));
        let is_crlf_on_disk = is_crlf.unwrap_or_else(|| is_set_to("crlf") || cfg!(windows) && !is_set_to("lf"));
        Self { applies: applies.unwrap_or(Applies::Never), is_crlf_on_disk }
    }

    pub fn crlf_on_disk(self) -> Crlf {
        match self.applies {
            Applies::Always if self.is_crlf_on_disk => Crlf::Always,
            Applies::IfText if self.is_crlf_on_disk => Crlf::IfText,
            _ => Crlf::Never,
        }
    }

    /// `indexed` gives the file's content in the index. Under `text=auto`, one that was committed with CRLF keeps it.
    pub fn to_repository(self, content: Vec<u8>, indexed: impl FnOnce() -> Result<Option<Vec<u8>>>) -> Result<Vec<u8>> {
        let converts = match self.applies {
            Applies::Never => false,
            Applies::Always => content.contains_str("\r\n"),
            Applies::IfText => is_crlf_text(&content) && !self.is_stopped_by(indexed)?,
        };
        Ok(if converts { content.replace("\r\n", "\n") } else { content })
    }

    /// Whether the file's content in the index keeps it from being converted.
    pub fn is_stopped_by(self, indexed: impl FnOnce() -> Result<Option<Vec<u8>>>) -> Result<bool> {
        Ok(self.applies == Applies::IfText && indexed()?.is_some_and(|indexed| is_crlf_text(&indexed)))
    }

    /// If not, a file that begins like this is left as it is, in either direction.
    pub fn may_apply_to(self, start: &[u8]) -> bool {
        self.applies == Applies::Always || self.applies == Applies::IfText && !start.contains(&0)
    }

    /// Gives `sink` the file that a checkout makes of `blob`.
    pub fn check_out(self, blob: Blob<'_>, sink: Sink) -> Result<()> {
        if self.is_crlf_on_disk && self.may_apply_to(&blob.start) {
            return sink(&self.to_disk(blob.into_whole()?));
        }
        blob.pour(sink)
    }

    fn to_disk(self, content: Vec<u8>) -> Vec<u8> {
        let converts = self.is_crlf_on_disk
            && match self.applies {
                Applies::Never => false,
                Applies::Always => true,
                Applies::IfText => !content.contains(&b'\r') && !looks_binary(&content),
            };
        if converts { content.replace("\r\n", "\n").replace("\n", "\r\n") } else { content }
    }
}

fn is_crlf_text(content: &[u8]) -> bool {
    content.contains_str("\r\n") && !looks_binary(content)
}

/// A NUL, a CR without its LF, or more than one control character for every 128 others.
fn looks_binary(content: &[u8]) -> bool {
    let is_control = |byte: &&u8| byte.is_ascii_control() && !b"\x08\t\n\x0c\r\x1b".contains(byte);
    let controls = content.iter().filter(is_control).count();
    let printable = content.len() - controls - memchr::memchr2_iter(b'\r', b'\n', content).count();
    // DOS ended a text file with Ctrl-Z.
    let controls = controls - usize::from(content.ends_with(b"\x1a"));
    content.contains(&0)
        || memchr::memchr_iter(b'\r', content).any(|at| content.get(at + 1) != Some(&b'\n'))
        || printable / 128 < controls
}

/// The cruder test by which git refuses to diff or merge a file.
pub fn is_binary(content: &[u8]) -> bool {
    content[..content.len().min(8000)].contains(&0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const AUTO: Endings = Endings { applies: Applies::IfText, is_crlf_on_disk: true };

    #[test]
    fn auto_converts_text_but_not_what_was_committed_with_crlf() {
        let stored =
            |content: &[u8], indexed: &[u8]| AUTO.to_repository(content.to_vec(), || Ok(Some(indexed.to_vec())));
        assert_eq!(stored(b"a\r\n", b"old\n").unwrap(), b"a\n");
        assert_eq!(stored(b"a\r\n", b"old\r\n").unwrap(), b"a\r\n");
        assert_eq!(stored(b"a\0\r\n", b"old\n").unwrap(), b"a\0\r\n");
        assert_eq!(AUTO.to_disk(b"a\n".to_vec()), b"a\r\n");
        assert_eq!(AUTO.to_disk(b"a\r\nb\n".to_vec()), b"a\r\nb\n");
    }
}
