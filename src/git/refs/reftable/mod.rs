//! Reading a reftable: a stack of tables, in which the newest table that has a key decides. Only git writes one.
//!
//! Libgit2 reads a reftable only as part of an open repository. These readers also serve before the settings are
//! known, and for a registration that is half made or has been moved into the discarded work.

mod table;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use crate::{
    error::IoContext,
    fs::platform,
    git::{
        HeadMove,
        native::{Attempt, decline},
    },
};
pub use table::Record;
use table::{Section, Table};

/// The refs of one git folder. The main working tree's stack also has the refs that all share.
pub struct Stack(PathBuf);

impl Stack {
    pub fn of(git_dir: &Path) -> Self {
        Self(git_dir.join("reftable"))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Git has this file for as long as it writes.
    pub fn lock_file(&self) -> PathBuf {
        self.0.join("tables.list.lock")
    }

    pub fn find(&self, name: &str) -> Attempt<Option<Record>> {
        self.read(|newest_first| {
            let mut found = None;
            for file in newest_first {
                Table::open(file)?.scan(Section::Refs, name.as_bytes(), |key, record| {
                    found = (key == name.as_bytes()).then_some(record);
                    false
                })?;
                if found.is_some() {
                    break;
                }
            }
            Ok(found.filter(|record| !matches!(record, Record::Deleted)))
        })
    }

    /// The refs in a folder such as `refs/heads`, at any depth.
    pub fn below(&self, folder: &str) -> Attempt<Vec<Record>> {
        self.starting_with(Section::Refs, &format!("{folder}/"))
    }

    /// Oldest first.
    pub fn log(&self, name: &str) -> Attempt<Vec<HeadMove>> {
        let newest_first = self.starting_with(Section::Logs, &format!("{name}\0"))?;
        let line = |record| if let Record::Logged(moved) = record { Some(moved) } else { None };
        Ok(newest_first.into_iter().rev().filter_map(line).collect())
    }

    fn starting_with(&self, section: Section, prefix: &str) -> Attempt<Vec<Record>> {
        self.read(|newest_first| {
            let mut found = BTreeMap::new();
            for file in newest_first {
                Table::open(file)?.scan(section, prefix.as_bytes(), |key, record| {
                    let is_wanted = key.starts_with(prefix.as_bytes());
                    if is_wanted {
                        found.entry(key.to_vec()).or_insert(record);
                    }
                    is_wanted
                })?;
            }
            Ok(found.into_values().filter(|record| !matches!(record, Record::Deleted)).collect())
        })
    }

    /// Gives `read` the tables' files. Git may join tables and delete them meanwhile, and `read` then starts again.
    fn read<T>(&self, read: impl Fn(&[PathBuf]) -> io::Result<T>) -> Attempt<T> {
        let list = self.0.join("tables.list");
        let tables = || -> Attempt<Vec<_>> {
            let names = platform::read(&list).unless_missing("read", &list)?.unwrap_or_default();
            Ok(names.lines().rev().map(|name| self.0.join(&*name.to_str_lossy())).collect())
        };
        let mut newest_first = tables()?;
        loop {
            let cause = match read(&newest_first) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound || cause.raw_os_error().is_none() => cause,
                outcome => return Ok(outcome.cannot("read", &self.0)?),
            };
            let current = tables()?;
            if current == newest_first {
                decline!("a reftable that is damaged or of an unknown kind ({})", cause.kind());
            }
            newest_first = current;
        }
    }
}
