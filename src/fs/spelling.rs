//! Disks on which one file answers to several spellings: in any case on Windows, and on macOS in any Unicode form too.
//!
//! Which spellings match is the disk's to say. [`fold`] only finds the candidates.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use unicode_normalization::UnicodeNormalization;

use super::{RepoPath, RepoPathBuf, platform, remove, stamp::Stamp};
use crate::error::{Error, IoContext, Result, error};

/// One key for all the spellings of a path that some disk takes for the same.
pub fn fold(path: &[u8]) -> Vec<u8> {
    match str::from_utf8(path) {
        // Through both cases, since `ß` matches `ss`, and `ς` matches `σ`.
        Ok(text) if !text.is_ascii() => {
            let upper = text.nfd().flat_map(char::to_lowercase).flat_map(char::to_uppercase);
            upper.flat_map(char::to_lowercase).nfd().collect::<String>().into_bytes()
        }
        _ => path.to_ascii_lowercase(),
    }
}

/// The name that its folder lists for what is at `path`, if that is not the name in `path`.
pub fn other_name(path: &Path) -> Result<Option<RepoPathBuf>> {
    let Some((folder, name)) = path.parent().zip(path.file_name()) else { return Ok(None) };
    let exists = |path: &Path| fs::symlink_metadata(path).is_ok();
    // One look tells that the disk minds case, which saves listing the folder.
    if name.is_ascii() && !in_other_case(path).is_some_and(|other| exists(&other)) || !exists(path) {
        return Ok(None);
    }
    let (key, mut alike) = (fold(name.as_encoded_bytes()), None);
    for entry in fs::read_dir(folder).unless_missing("list", folder)?.into_iter().flatten() {
        match entry.cannot("list", folder)?.file_name() {
            listed if listed == name => return Ok(None),
            listed if fold(listed.as_encoded_bytes()) == key => alike = Some(listed),
            _ => {}
        }
    }
    // Windows also knows a file by a short name, such as `LONGNA~1`.
    let other = alike.or_else(|| Some(platform::canonicalize(path).ok()?.file_name()?.to_owned()));
    let other = other.filter(|other| other != name && exists(path));
    Ok(other.map(|other| RepoPath::from_checked(other.as_encoded_bytes()).to_owned()))
}

/// With each part spelled as its folder lists it, as far as it exists.
pub fn as_listed(top: &Path, path: &RepoPath) -> Result<RepoPathBuf> {
    path.parents_and_self().filter(|part| !part.is_top()).try_fold(RepoPathBuf::default(), |above, part| {
        Ok(above.join(other_name(&part.under(top))?.as_deref().unwrap_or(part.name())))
    })
}

fn in_other_case(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?;
    let other = [name.to_ascii_lowercase(), name.to_ascii_uppercase()].into_iter().find(|other| other != name)?;
    Some(path.with_file_name(other))
}

/// Whether the disk ignores case, judged by something that is at `path`.
pub fn ignores_case(path: &Path) -> bool {
    in_other_case(path).is_some_and(|other| matches!(other_name(&other), Ok(Some(_))))
}

/// Whether two paths with one [`fold`] lead to the same file.
pub fn are_one(top: &Path, one: &RepoPath, other: &RepoPath) -> bool {
    let stamp = |path: &RepoPath| fs::symlink_metadata(path.under(top)).ok().map(|found| Stamp::of(&found));
    let is_unlisted = |path: &RepoPath| matches!(other_name(&path.under(top)), Ok(Some(_)));
    let mut parts = one.parents_and_self().zip(other.parents_and_self());
    // Some filesystems in user space give each spelling an inode of its own.
    let are_respelled =
        |(one, other): (&RepoPath, &RepoPath)| one.name() == other.name() || is_unlisted(one) || is_unlisted(other);
    stamp(one).zip(stamp(other)).is_some_and(|(one, other)| one == other || parts.all(are_respelled))
}

/// Gives a folder another spelling of its name.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    platform::rename(from, to).cannot("rename", from)?;
    if other_name(to)?.is_none() {
        return Ok(());
    }
    // Some disks take that for renaming a folder to itself. Nothing deletes this name, since a kill may leave it.
    let between = to.with_file_name(format!("renaming-{:016x}", fastrand::u64(..)));
    platform::rename(from, &between).cannot("rename", from)?;
    platform::rename(&between, to).inspect_err(|_| drop(platform::rename(&between, from))).cannot("rename", &between)
}

/// Fails if `path` leads to something that has another name, and so another owner.
pub fn require_exact(path: &Path) -> Result<()> {
    let Some(other) = other_name(path)? else { return Ok(()) };
    let name = RepoPath::from_checked(path.file_name().unwrap_or_default().as_encoded_bytes());
    Err(collision([&*other, name]).context(format!("Cannot use {}", path.display())))
}

pub fn collision<'a>(paths: impl IntoIterator<Item = &'a RepoPath>) -> Error {
    error!(UnsafePath, "These names collide, since this disk ignores case or Unicode form").with_paths(paths)
}

/// Whether the disk takes two names for one. It tries them on an empty file, whose path begins with `stem`.
pub fn takes_for_one(stem: &Path, one: &[u8], other: &[u8]) -> bool {
    let [one, other] = [one, other].map(|name| stem.with_added_extension(&*platform::from_bytes(name)));
    let is_found = File::create_new(&one).is_ok() && fs::symlink_metadata(other).is_ok();
    let _ = remove::file(&one);
    is_found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_share_a_key_and_other_names_do_not() {
        let key = |text: &str| fold(text.as_bytes());
        for (one, other) in [("Src/A", "src/a"), ("\u{c9}", "e\u{301}"), ("stra\u{df}e", "STRASSE"), ("\u{212a}", "k")]
        {
            assert_eq!(key(one), key(other));
        }
        assert_ne!(key("\u{e9}"), key("e"));
        assert_ne!(fold(b"\xff"), fold(b"\xfe"));
    }
}
