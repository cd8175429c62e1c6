//! Which files in a store's folder make up a chain, and what they say.

use std::{
    fs::{self, File, Metadata},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use jiff::Timestamp;

use crate::{
    error::{IoContext, Result, error, fail},
    fault,
    fs::{remove, spelling, stamp::Stamp},
    number,
    snapshot::{
        Chain, Epoch, SessionId, TurnKey, Version, archive, folder_names,
        history::Manifest,
        json::{self, Object},
        names::split_number,
        staging,
        store::{Form, Stored},
    },
};

/// How long before it takes the lock a writer may have finished its archive.
const LONGEST_STAGED: Duration = Duration::from_secs(60);

/// A snapshot, and the name of its archive.
#[derive(Clone, PartialEq)]
pub struct Filed {
    pub stored: Stored,
    pub archive: String,
}

pub fn archive_name(chain: &Chain, version: Version) -> String {
    if version == Version::NONE { format!("{chain}.tar.gz") } else { format!("{chain}.v{version}.tar.br") }
}

/// The stem of a name like `STEM.v3.tar.br` or `STEM.v3.tar.gz`.
pub fn versioned_stem(name: &str) -> Option<&str> {
    let base = name.strip_suffix(".tar.br").or_else(|| name.strip_suffix(".tar.gz"))?;
    split_number(base, ".v").map(|(stem, _)| stem)
}

/// What a meta file says. `None` if it is damaged.
fn parse_meta(stem: &str, bytes: &[u8]) -> Option<Filed> {
    let meta = Object::parse(bytes.to_vec())?;
    let number = |name| number::whole(name, meta.get(name)?).ok();
    let unversioned_name = format!("{stem}.tar.gz");
    let archive = meta.raw("tarFile").map_or(Some(unversioned_name.clone()), |_| meta.get("tarFile"))?;
    let version = meta.raw("version").map_or(Some(Version::NONE), |_| Version::stored(meta.get("version")?))?;
    // The name is opened and later unlinked, so it must be one of this chain's.
    if archive != unversioned_name && (version == Version::NONE || versioned_stem(&archive) != Some(stem)) {
        return None;
    }
    let mut stored =
        Stored { version, recorded_size: number("sizeBytes"), raw_size: number("rawSizeBytes"), ..Stored::default() };
    stored.stored_at = meta.get::<String>("dehydratedAt").and_then(|time| time.parse().ok()).unwrap_or_default();
    if stored.is_versioned() {
        stored.form = Form::named(meta.get::<String>("form").as_deref());
        stored.history = meta.get("history");
        stored.content_hash = meta.raw("contentHash").map_or(Some(None), |_| meta.get("contentHash"))?;
        stored.turn_key = meta.raw("turnKey").and_then(TurnKey::from_json);
    }
    Some(Filed { stored, archive })
}

/// Adds what the archive's file says: its length, and its time if the meta file has none.
pub fn completed(stored: Stored, file: &Metadata) -> Stored {
    let modified = file.modified().ok().and_then(|time| time.try_into().ok());
    let stored_at = modified.filter(|_| stored.stored_at == Timestamp::default()).unwrap_or(stored.stored_at);
    Stored { size: file.len(), stored_at, ..stored }
}

/// Unlike `unless_missing`, a file in the place of the store's folder is an error.
pub fn if_present<T>(result: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).cannot("read", path),
    }
}

/// Whether a chain that lacks one of its files is checked for other archives, which means reading the whole folder.
#[derive(Clone, Copy, PartialEq)]
enum Strays {
    Sought,
    Ignored,
}

#[derive(Clone)]
pub struct Layout {
    pub root: PathBuf,
    /// A disk was mounted on the folder itself when the store was opened.
    was_mount_point: bool,
}

fn is_mount_point(folder: &Path) -> bool {
    let device = |path: &Path| fs::metadata(path).ok().map(|found| Stamp::of(&found).device);
    device(folder).zip(device(&folder.join(".."))).is_some_and(|(own, above)| own != above)
}

impl Layout {
    pub fn new(root: PathBuf) -> Self {
        Self { was_mount_point: is_mount_point(&root), root }
    }

    /// The folder was there when the store was opened. So without it the store is out of reach, and not empty.
    pub fn require_present(&self) -> Result<()> {
        let is_folder = fs::metadata(&self.root).unless_missing("inspect", &self.root)?.is_some_and(|it| it.is_dir());
        if !is_folder || (self.was_mount_point && !is_mount_point(&self.root)) {
            fail!(StoreUnavailable, "The store's folder {} is not there", self.root.display());
        }
        Ok(())
    }

    pub fn meta_path(&self, stem: &(impl std::fmt::Display + ?Sized)) -> PathBuf {
        self.root.join(format!("{stem}.meta.json"))
    }

    pub fn describe(&self, chain: &Chain) -> Result<Option<Filed>> {
        self.stat(chain, Strays::Sought)
    }

    /// From the chain's own two files alone. So one that is damaged may pass for absent, or for its unversioned archive.
    pub fn glance(&self, chain: &Chain) -> Result<Option<Filed>> {
        self.stat(chain, Strays::Ignored)
    }

    fn stat(&self, chain: &Chain, strays: Strays) -> Result<Option<Filed>> {
        Ok(self.look(chain, strays, |path| Ok((fs::metadata(path)?, ())))?.map(|(filed, ())| filed))
    }

    /// The handle stays good when a later commit unlinks the archive.
    pub fn open(&self, chain: &Chain) -> Result<Option<(Stored, File)>> {
        let open = |path: &Path| File::open(path).and_then(|file| Ok((file.metadata()?, file)));
        Ok(self.look(chain, Strays::Sought, open)?.map(|(filed, file)| (filed.stored, file)))
    }

    /// Without the lock, a commit can land between the meta file and the archive. The meta file then differs.
    fn look<T>(
        &self,
        chain: &Chain,
        strays: Strays,
        visit: impl Fn(&Path) -> io::Result<(Metadata, T)>,
    ) -> Result<Option<(Filed, T)>> {
        let stem = chain.to_string();
        let mut meta = self.read_meta(&stem)?;
        loop {
            let parsed = meta.as_ref().and_then(|bytes| parse_meta(&stem, bytes));
            let is_readable = parsed.is_some();
            // An archive from before versions needs no meta file.
            let unversioned = || Filed { stored: Stored::default(), archive: archive_name(chain, Version::NONE) };
            let Filed { stored, archive } = parsed.unwrap_or_else(unversioned);
            let path = self.root.join(&archive);
            // A version's meta file proves whose it is, by the archive that it names.
            if !stored.is_versioned() {
                [&self.meta_path(chain), &path].into_iter().try_for_each(|file| spelling::require_exact(file))?;
            }
            let is_ours = stored.is_versioned() || (chain.epoch == Epoch::FIRST && !self.is_borrowed(&archive)?);
            let found = if is_ours { if_present(visit(&path), &path)? } else { None };
            let is_settled = (is_readable && found.is_some()) || strays == Strays::Ignored;
            let stray =
                if is_settled { None } else { self.stray_archive(chain, &archive, meta.is_some(), found.is_some())? };

            let earlier = std::mem::replace(&mut meta, self.read_meta(&stem)?);
            if earlier != meta {
                continue;
            }
            let flaw = match (&meta, stray) {
                (None, Some(stray)) => format!("is missing beside {stray}"),
                (Some(_), Some(stray)) if is_readable => format!("is damaged: it does not name {stray}"),
                (Some(_), stray) if !is_readable && (stray.is_some() || found.is_none()) => "is damaged".to_owned(),
                _ => return Ok(found.map(|(file, it)| (Filed { stored: completed(stored, &file), archive }, it))),
            };
            let meta_path = self.meta_path(chain);
            return Err(error!(
                SnapshotDamaged,
                "Cannot tell what is stored for {chain}: {} {flaw}",
                meta_path.display()
            ));
        }
    }

    /// Whether a chain that is absent has one of its two files.
    pub fn has_traces(&self, chain: &Chain) -> bool {
        self.meta_path(chain).exists() || self.root.join(archive_name(chain, Version::FIRST)).exists()
    }

    /// An archive of the chain, other than `named`, that may be its last copy.
    fn stray_archive(&self, chain: &Chain, named: &str, has_meta: bool, is_found: bool) -> Result<Option<String>> {
        // A first commit that is killed leaves version 1 without a meta file. It also leaves its lock, and whoever takes
        // that over deletes the archive. So a whole one that is all alone has lost its meta file.
        let first = archive_name(chain, Version::FIRST);
        let path = self.root.join(&first);
        let is_leftover =
            !has_meta && (is_found || !(Manifest::is_at(&path) || archive::is_of(&path, chain.session.as_str())?));
        let is_explained = |name: &str| name == named || (is_leftover && name == first);
        let mut archives = self.versioned_archives(&chain.session)?.into_iter();
        Ok(archives.find(|(of, name)| of == chain && !is_explained(name)).map(|(_, name)| name))
    }

    fn read_meta(&self, stem: &str) -> Result<Option<Vec<u8>>> {
        let path = self.meta_path(stem);
        if_present(File::open(&path).and_then(json::read), &path)
    }

    /// The archive that a readable meta file names.
    fn named_archive(&self, stem: &str) -> Result<Option<String>> {
        Ok(self.read_meta(stem)?.and_then(|bytes| parse_meta(stem, &bytes)).map(|filed| filed.archive))
    }

    /// Whether the unversioned name of a session such as `s1.v2` is in use as version 2 of `s1`.
    pub fn is_borrowed(&self, name: &str) -> Result<bool> {
        let Some(stem) = versioned_stem(name).filter(|_| name.ends_with(".gz")) else { return Ok(false) };
        Ok(self.named_archive(stem)?.as_deref() == Some(name))
    }

    /// The names in the store that start with `prefix`.
    pub fn names(&self, prefix: &str) -> Result<Vec<String>> {
        folder_names::starting_with(&self.root, prefix)
    }

    /// At least the names of the session's files.
    pub fn names_of(&self, session: &SessionId) -> Result<Vec<String>> {
        self.names(&format!("{session}."))
    }

    /// Those of every epoch, whether a meta file names them or not.
    fn versioned_archives(&self, session: &SessionId) -> Result<Vec<(Chain, String)>> {
        let mut found = Vec::new();
        for name in self.names_of(session)? {
            let Some(chain) = versioned_stem(&name).and_then(|stem| Chain::from_stem(session, stem)) else { continue };
            // `s1.v2.tar.gz` can also be the unversioned snapshot of a session `s1.v2`. Its first entry tells.
            let is_rooted_here = || archive::is_of(&self.root.join(&name), session.as_str());
            if name.ends_with(".br") || self.is_borrowed(&name)? || is_rooted_here()? {
                found.push((chain, name));
            }
        }
        Ok(found)
    }

    /// Removes the archives that a dead writer left on either side of its commit point. Needs the lock, which that writer
    /// had held `since` then.
    pub fn remove_orphans(&self, session: &SessionId, since: SystemTime) {
        for (chain, name) in self.versioned_archives(session).unwrap_or_default() {
            let path = self.root.join(&name);
            let is_its_own =
                || fs::metadata(&path).and_then(|it| it.modified()).is_ok_and(|it| it + LONGEST_STAGED > since);
            let lacks_meta = || self.meta_path(&chain).try_exists().is_ok_and(|exists| !exists);
            if name == archive_name(&chain, Version::FIRST) && lacks_meta() && is_its_own() {
                let _ = fs::remove_file(&path);
            }
            // Without a snapshot that is known to be whole, an archive may be the last copy.
            let Ok(Some(current)) = self.describe(&chain) else { continue };
            let unversioned = (chain.epoch == Epoch::FIRST && current.stored.is_versioned())
                .then(|| archive_name(&chain, Version::NONE));
            let unversioned = unversioned.filter(|name| self.is_borrowed(name).is_ok_and(|borrowed| !borrowed));
            for orphan in [name].into_iter().chain(unversioned).filter(|name| *name != current.archive) {
                let _ = fs::remove_file(self.root.join(orphan));
            }
        }
    }

    /// The files of `only` one epoch, or of all.
    pub fn files_of(&self, session: &SessionId, only: Option<Epoch>) -> Result<Files> {
        let is_wanted = |chain: &Chain| only.is_none_or(|epoch| epoch == chain.epoch);
        let wanted =
            |stem: Option<&str>| stem.and_then(|stem| Chain::from_stem(session, stem)).is_some_and(|it| is_wanted(&it));
        let (mut archives, mut metas) = (Vec::new(), Vec::new());
        for name in self.names_of(session)? {
            if wanted(name.strip_suffix(".meta.json")) {
                metas.push(name);
            } else if (wanted(name.strip_suffix(".tar.gz")) && !self.is_borrowed(&name)?)
                || (wanted(foreign_staging_stem(&name)) && staging::is_abandoned(&self.root.join(&name)))
            {
                archives.push(name);
            }
        }
        archives.extend(self.versioned_archives(session)?.into_iter().filter(|it| is_wanted(&it.0)).map(|it| it.1));
        let paths = |names: Vec<String>| names.into_iter().map(|name| self.root.join(name)).collect();
        Ok(Files { archives: paths(archives), metas: paths(metas) })
    }
}

/// What a delete removes.
pub struct Files {
    archives: Vec<PathBuf>,
    metas: Vec<PathBuf>,
}

impl Files {
    /// The chains are absent from here on.
    pub fn remove_archives(&self) -> Result<()> {
        self.archives.iter().try_for_each(|path| remove::file(path))
    }

    /// Meta files go last: without its meta file, an old unversioned archive would count again.
    pub fn remove_all(&self) -> Result<()> {
        self.remove_archives()?;
        fault::point("delete-archives-removed");
        self.metas.iter().try_for_each(|path| remove::file(path))
    }
}

/// The stem of a TypeScript worker's `STEM.staging-*.tar` or `STEM.meta.json.tmp-<pid>-<time>`.
fn foreign_staging_stem(name: &str) -> Option<&str> {
    match name.strip_suffix(".tar") {
        Some(base) => base.rsplit_once(".staging-").map(|(stem, _)| stem),
        None => split_number(split_number(name, "-")?.0, ".meta.json.tmp-").map(|(stem, _)| stem),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Code;

    #[test]
    fn a_chain_is_absent_only_if_no_archive_may_be_its_last_copy() {
        let third = r#"{"version":3,"tarFile":"s1.v3.tar.br"}"#;
        let expected = [
            (None, &[][..], Ok(None)),
            (None, &["s1.v1.tar.br", "s1.e2.v5.tar.br", "s10.v2.tar.br"], Ok(None)),
            (Some(third), &[], Ok(None)),
            (Some(third), &["s1.v3.tar.br", "s1.v4.tar.br"], Ok(Some(3))),
            (None, &["s1.tar.gz", "s1.v1.tar.br"], Ok(Some(0))),
            (Some("{"), &["s1.tar.gz"], Ok(Some(0))),
            (None, &["s1.v2.tar.br"], Err(Code::SnapshotDamaged)),
            (None, &["s1.tar.gz", "s1.v2.tar.br"], Err(Code::SnapshotDamaged)),
            (Some(third), &["s1.v4.tar.br"], Err(Code::SnapshotDamaged)),
            (Some("{"), &[], Err(Code::SnapshotDamaged)),
        ];
        for (meta, archives, outcome) in expected {
            let root = tempfile::tempdir().unwrap();
            for (name, text) in archives.iter().map(|name| (*name, "")).chain(meta.map(|it| ("s1.meta.json", it))) {
                fs::write(root.path().join(name), text).unwrap();
            }
            let found = Layout::new(root.path().to_owned()).describe(&Chain::new("s1", None).unwrap());
            let version = found.map(|found| found.map(|filed| filed.stored.version.get()));
            assert_eq!(version.map_err(|error| error.code), outcome, "{meta:?} {archives:?}");
        }
    }
}
