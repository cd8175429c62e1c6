//! Sees to it that an archive has each SQLite database with the side files of the same moment.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    path::Path,
    time::SystemTime,
};

use bstr::ByteSlice;

use super::{
    Tally,
    scan::{Entry, Kind},
};
use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPath, RepoPathBuf,
        database::{self, Moment},
        stamp::{self, Stamp},
        user_file,
    },
    snapshot::staging::Claim,
};

/// Has copies stand in for the databases that were written since the commit `began`. A program at work seldom pauses for
/// as long as a whole folder takes. The copies last as long as the claims.
pub fn copy_busy_ones(entries: &mut Vec<Entry>, began: SystemTime, tally: &mut Tally) -> Result<Vec<Claim>> {
    let since = stamp::time_of(began)..stamp::time_of(SystemTime::now());
    let may_be_busy_database = |entry: &Entry| {
        let Stamp { modified, size, .. } = entry.attributes.stamp;
        let name = since.contains(&modified).then(|| RepoPath::new(&entry.name).ok())??;
        database::owner_of(name).or(database::is_whole_pages(size).then_some(name)).map(RepoPath::to_owned)
    };
    let busy: BTreeSet<_> =
        entries.iter().filter(|it| matches!(it.kind, Kind::SmallFile)).filter_map(may_be_busy_database).collect();
    let mut claims = Vec::new();
    for name in busy {
        let Some(original) = entries.iter().find(|entry| entry.name == name.as_bytes()) else { continue };
        let Some(state_dir) = entries[0].path.parent() else { continue };
        if !matches!(original.kind, Kind::SmallFile) || !Moment::now(&original.path)?.is_of_a_database() {
            continue;
        }
        let (claim, copies) = database::at_one_moment(tally.call, &original.path, |files| {
            let claim = Claim::scratch(state_dir)?;
            let copies = files.iter().map(|file| copy_into(&claim, file, name.parent())).collect::<Result<Vec<_>>>()?;
            Ok((claim, copies))
        })?;
        // SQLite makes the shared memory again.
        let members: Vec<RepoPathBuf> = database::members(&name).collect();
        let count = entries.len();
        entries.retain(|it| matches!(it.kind, Kind::Folder) || !members.iter().any(|one| one.as_bytes() == it.name));
        copies.iter().skip(count - entries.len()).try_for_each(|copy| tally.add_entry(&copy.name))?;
        entries.extend(copies);
        // The archive's table counts on this order.
        entries.sort_by(|one, other| one.name.split_str("/").cmp(other.name.split_str("/")));
        claims.push(claim);
    }
    Ok(claims)
}

/// `folder` is where the file lies in the tar.
fn copy_into(claim: &Claim, file: &Path, folder: &RepoPath) -> Result<Entry> {
    let name = file.file_name().unwrap_or_default();
    let copy = claim.path().join(name);
    let metadata = user_file::copy(file, &copy).and_then(|()| fs::metadata(&copy)).cannot("copy", file)?;
    Ok(Entry::new([folder.as_bytes(), b"/", name.as_encoded_bytes()].concat(), copy, Kind::SmallFile, &metadata))
}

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
