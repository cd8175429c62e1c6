//! Makes sure that an archive has each SQLite database with the side files of the same moment.

use std::collections::{BTreeSet, HashMap};

use super::scan::{Entry, Kind};
use crate::{
    error::Result,
    fs::{
        RepoPath,
        database::{self, Moment},
    },
};

/// Fails if a database or one of its side files has changed, come or gone since `entries` were listed.
pub fn check_unchanged(entries: &[Entry]) -> Result<()> {
    let is_file = |entry: &&Entry| !matches!(entry.kind, Kind::Folder | Kind::Symlink(_) | Kind::Fifo);
    let files = || entries.iter().filter(is_file).filter_map(|entry| Some((RepoPath::new(&entry.name).ok()?, entry)));
    let database_of =
        |(name, entry): (_, &Entry)| if entry.is_database() { Some(name) } else { database::owner_of(name) };
    let databases: BTreeSet<_> = files().filter_map(database_of).collect();
    if databases.is_empty() {
        return Ok(());
    }
    let by_name: HashMap<_, _> = files().collect();
    for name in databases {
        let Some(entry) = by_name.get(name) else { continue };
        let now = Moment::now(&entry.path)?;
        let members = database::members(name).filter(|member| !database::is_shared_memory(member));
        let listed = members.filter_map(|member| by_name.get(&*member)).map(|it| (&*it.path, it.attributes.stamp));
        if (entry.is_database() || now.is_of_a_database()) && !now.files().eq(listed) {
            return Err(database::kept_changing(&entry.path));
        }
    }
    Ok(())
}
