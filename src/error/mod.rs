//! The one error type. It keeps its facts apart, and [`Display`](fmt::Display) words them, once, at the edge.
//!
//! Callers branch on its [`Code`], which never changes meaning.

mod code;
mod secrets;

use std::{fmt, io, path::Path, sync::Arc, time::Duration};

use bstr::ByteSlice;
pub use code::Code;
pub use secrets::without_secrets;

pub type Result<T, E = Error> = std::result::Result<T, E>;
pub type Source = dyn std::error::Error + Send + Sync;

/// How many paths a message lists.
const PATHS_SHOWN: usize = 10;

/// Reads "`summary`: `paths`: `source`. `advice`".
#[derive(Clone, Debug)]
pub struct Error {
    pub code: Code,
    facts: Box<Facts>,
}

#[derive(Clone, Debug, Default)]
struct Facts {
    summary: String,
    paths: Vec<String>,
    source: Option<Arc<Source>>,
    advice: Vec<String>,
    retrying: Retrying,
}

/// What is known about trying a failed request again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retrying {
    #[default]
    Usual,
    /// The server is up but busy, and wants a pause of at least this long.
    Throttled(Duration),
    /// The request has had its retries.
    UsedUp,
}

impl Error {
    /// `summary` names the operation and its object.
    pub fn new(code: Code, summary: impl Into<String>) -> Self {
        Self { code, facts: Box::new(Facts { summary: summary.into(), ..Facts::default() }) }
    }

    pub fn aborted() -> Self {
        Self::new(Code::Aborted, "The operation was aborted")
    }

    /// The runtime dropped a task before it ran.
    pub fn process_is_ending() -> Self {
        Self::new(Code::Internal, "The call was cancelled because the process is ending")
    }

    /// "Cannot `action` `path`: `source`", under the source's own code.
    pub fn io(action: &str, path: &Path, source: io::Error) -> Self {
        Self::new(source.kind().into(), format!("Cannot {action} {}", path.display())).caused_by(source)
    }

    /// The source's text becomes part of the message.
    pub fn caused_by(mut self, source: impl Into<Box<Source>>) -> Self {
        self.facts.source = Some(source.into().into());
        self
    }

    /// The paths that the error is about, relative to the working tree or the workspace.
    pub fn with_paths(mut self, paths: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        self.facts.paths = paths.into_iter().map(|path| path.as_ref().to_str_lossy().into_owned()).collect();
        self
    }

    /// Adds a sentence that says what to do, or what state things were left in.
    pub fn advising(mut self, advice: impl Into<String>) -> Self {
        self.facts.advice.push(advice.into());
        self
    }

    pub fn with_retrying(mut self, retrying: Retrying) -> Self {
        self.facts.retrying = retrying;
        self
    }

    pub fn retrying(&self) -> Retrying {
        self.facts.retrying
    }

    pub fn is_throttled(&self) -> bool {
        matches!(self.retrying(), Retrying::Throttled(_))
    }

    pub fn is_disk_full(&self) -> bool {
        matches!(self.code, Code::NoSpace | Code::QuotaExceeded)
    }

    /// Puts the larger operation in front, under the same code.
    pub fn context(self, summary: impl Into<String>) -> Self {
        Self::new(self.code, summary).with_retrying(self.retrying()).caused_by(self)
    }

    pub fn paths(&self) -> &[String] {
        match self.source_of_type::<Self>() {
            Some(inner) if self.facts.paths.is_empty() => inner.paths(),
            _ => &self.facts.paths,
        }
    }

    pub fn source_of_type<T: std::error::Error + 'static>(&self) -> Option<&T> {
        self.facts.source.as_deref()?.downcast_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Facts { summary, paths, source, advice, .. } = &*self.facts;
        formatter.write_str(summary)?;
        if !paths.is_empty() {
            write!(formatter, ": {}", paths[..paths.len().min(PATHS_SHOWN)].join(", "))?;
        }
        if paths.len() > PATHS_SHOWN {
            write!(formatter, " and {} more", paths.len() - PATHS_SHOWN)?;
        }
        if let Some(source) = source {
            write!(formatter, ": {source}")?;
        }
        advice.iter().try_for_each(|sentence| write!(formatter, ". {sentence}"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.facts.source.as_deref().map(|source| source as _)
    }
}

/// `error!(Locked, "...")` makes an error with that code and formatted summary.
macro_rules! error {
    ($code:ident, $($summary:tt)*) => {
        $crate::error::Error::new($crate::error::Code::$code, format!($($summary)*))
    };
}
pub(crate) use error;

/// Returns such an error.
macro_rules! fail {
    ($($arguments:tt)*) => {
        return Err($crate::error::error!($($arguments)*).into())
    };
}
pub(crate) use fail;

/// Says what an I/O call was doing, and to what: `fs::read(path).cannot("read", path)?`.
pub trait IoContext<T> {
    fn cannot(self, action: &str, path: &Path) -> Result<T>;

    /// As [`cannot`](Self::cannot), but a path that leads nowhere gives `None`.
    fn unless_missing(self, action: &str, path: &Path) -> Result<Option<T>>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn cannot(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::io(action, path, source))
    }

    fn unless_missing(self, action: &str, path: &Path) -> Result<Option<T>> {
        match self {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            other => other.map(Some).cannot(action, path),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_facts_are_worded_in_order_and_survive_a_context() {
        let paths: Vec<_> = (0..12).map(|number| number.to_string()).collect();
        let inner = error!(WouldOverwrite, "In the way").with_paths(&paths).advising("Move them");
        let outer = inner.context("Not merged");
        assert_eq!(outer.to_string(), "Not merged: In the way: 0, 1, 2, 3, 4, 5, 6, 7, 8, 9 and 2 more. Move them");
        assert_eq!((outer.code, outer.paths()), (Code::WouldOverwrite, &paths[..]));
    }

    #[test]
    fn an_io_error_stays_the_source() {
        let error = Error::io("read", Path::new("a"), io::ErrorKind::StorageFull.into());
        assert_eq!(error.code, Code::NoSpace);
        assert_eq!(error.source_of_type::<io::Error>().unwrap().kind(), io::ErrorKind::StorageFull);
    }
}
