//! What stands where a file is to go: a file at its place or in place of one of its folders, or the files in a folder
//! at its place.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    path::Path,
};

use crate::{
    call::Call,
    error::{IoContext, Result},
    fs::{RepoPath, RepoPathBuf, spelling, walk},
};

/// What is to be at a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    File,
    /// A folder that is there already may stay, with all that it holds.
    Folder,
}

#[derive(Debug, Default)]
pub struct Obstacles<'a> {
    /// Those that the caller may replace or delete, as the caller spells them.
    pub leaving: BTreeSet<&'a RepoPath>,
    /// Those that the changes would destroy.
    pub staying: BTreeSet<RepoPathBuf>,
}

/// Where the filesystem ignores case or Unicode form, a file counts as `leaving` under any spelling.
pub fn in_the_way<'a, 'b>(
    call: &Call,
    top: &Path,
    arriving: impl IntoIterator<Item = (&'b RepoPath, Needs)>,
    leaving: impl IntoIterator<Item = &'a RepoPath>,
) -> Result<Obstacles<'a>> {
    let mut found = BTreeSet::new();
    let mut is_folder_at = HashMap::new();
    'arrivals: for (path, needs) in arriving {
        call.check()?;
        for part in path.parents_and_self() {
            let is_folder = match is_folder_at.get(part) {
                Some(known) => *known,
                None => {
                    let full = part.under(top);
                    fs::symlink_metadata(&full).unless_missing("inspect", &full)?.map(|found| found.is_dir())
                }
            };
            is_folder_at.insert(part, is_folder);
            if is_folder != Some(true) {
                found.extend(is_folder.map(|_| part.to_owned()));
                continue 'arrivals;
            }
        }
        if needs == Needs::File {
            found.extend(walk::files(call, top, path)?);
        }
    }

    let mut spellings = HashMap::<_, Vec<_>>::new();
    leaving.into_iter().for_each(|path| spellings.entry(spelling::fold(path)).or_default().push(path));
    let mut obstacles = Obstacles::default();
    for path in found {
        let alike = spellings.get(&spelling::fold(&path)).map_or(&[][..], Vec::as_slice);
        let respelled = || alike.iter().find(|other| spelling::are_one(top, other, &path));
        match alike.iter().find(|other| ***other == *path).or_else(respelled) {
            Some(known) => obstacles.leaving.insert(*known),
            None => obstacles.staying.insert(path),
        };
    }
    Ok(obstacles)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::{folder_with, path};

    fn staying(top: &Path, arriving: &[(&str, Needs)], leaving: &[&str]) -> Vec<String> {
        let arriving = arriving.iter().map(|(name, needs)| (path(name), *needs));
        let found = in_the_way(&Call::default(), top, arriving, leaving.iter().map(|name| path(name))).unwrap();
        found.staying.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn files_at_above_and_below_a_new_file_are_in_its_way_unless_they_leave() {
        let top = folder_with(&[("at", ""), ("above", ""), ("below/a/b", ""), ("below/c", ""), ("beside/a", "")]);
        let arriving = ["at", "above/a/b", "below", "beside/b", "new/a"].map(|name| (name, Needs::File));
        assert_eq!(staying(top.path(), &arriving, &[]), ["above", "at", "below/a/b", "below/c"]);
        assert_eq!(staying(top.path(), &arriving, &["at", "below/c"]), ["above", "below/a/b"]);
        assert_eq!(staying(top.path(), &[("below", Needs::Folder), ("at", Needs::Folder)], &[]), ["at"]);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn another_spelling_leaves_only_if_it_is_the_same_file() {
        let top = folder_with(&[("one", ""), ("ONE", ""), ("two", "")]);
        fs::hard_link(top.path().join("two"), top.path().join("TWO")).unwrap();
        assert_eq!(staying(top.path(), &[("one", Needs::File), ("two", Needs::File)], &["ONE", "TWO"]), ["one"]);
    }
}
