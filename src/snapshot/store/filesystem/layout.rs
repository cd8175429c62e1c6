//! Which files in a store's folder make up a chain, and what they say.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    error::{IoContext, Result, fail},
    fault,
    fs::remove,
    number,
    snapshot::{Chain, SessionId, TurnKey, archive, json::Object, names::split_number, store::Stored},
};

/// Nothing says whether a TypeScript worker's staging file is in use, except its age.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

pub fn archive_name(chain: &Chain, version: Option<u64>) -> String {
    version.map_or_else(|| format!("{chain}.tar.gz"), |version| format!("{chain}.v{version}.tar.br"))
}

/// The stem of a name like `STEM.v3.tar.br` or `STEM.v3.tar.gz`.
fn versioned_stem(name: &str) -> Option<&str> {
    let base = name.strip_suffix(".tar.br").or_else(|| name.strip_suffix(".tar.gz"))?;
    split_number(base, ".v").map(|(stem, _)| stem)
}

/// What a meta file says, with the archive's name as the tag. `None` if it is damaged.
fn parse_meta(stem: &str, bytes: &[u8]) -> Option<Stored> {
    let meta = Object::parse(bytes)?;
    let number = |name| number::whole(name, meta.get(name)?).ok();
    let unversioned_name = format!("{stem}.tar.gz");
    let tag = meta.raw("tarFile").map_or(Some(unversioned_name.clone()), |_| meta.get("tarFile"))?;
    let version = meta.raw("version").map_or(Some(0), |_| number("version"))?;
    // The name is opened and later unlinked, so it must be one of this chain's.
    if tag != unversioned_name && (version == 0 || versioned_stem(&tag) != Some(stem)) {
        return None;
    }
    let unversioned =
        Stored { recorded_size: number("sizeBytes"), raw_size: number("rawSizeBytes"), tag, ..Stored::default() };
    if version == 0 {
        return Some(unversioned);
    }
    let content_hash = meta.raw("contentHash").map_or(Some(None), |_| meta.get("contentHash"))?;
    Some(Stored { version, turn_key: meta.raw("turnKey").and_then(TurnKey::from_json), content_hash, ..unversioned })
}

/// Unlike `unless_missing`, a file in the place of the store's folder is an error.
fn if_present<T>(result: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).cannot("read", path),
    }
}

#[derive(Clone)]
pub struct Layout {
    pub root: PathBuf,
}

impl Layout {
    pub fn meta_path(&self, stem: &(impl std::fmt::Display + ?Sized)) -> PathBuf {
        self.root.join(format!("{stem}.meta.json"))
    }

    pub fn describe(&self, chain: &Chain) -> Result<Option<Stored>> {
        Ok(self.look(chain, |path| Ok((fs::metadata(path)?.len(), ())))?.map(|(stored, ())| stored))
    }

    /// The handle stays good when a later commit unlinks the archive.
    pub fn open(&self, chain: &Chain) -> Result<Option<(Stored, File)>> {
        self.look(chain, |path| File::open(path).and_then(|file| Ok((file.metadata()?.len(), file))))
    }

    /// Without the lock, a commit can land between the meta file and the archive. The meta file then differs.
    fn look<T>(&self, chain: &Chain, visit: impl Fn(&Path) -> io::Result<(u64, T)>) -> Result<Option<(Stored, T)>> {
        let stem = chain.to_string();
        let mut meta = self.read_meta(&stem)?;
        loop {
            let parsed = parse_meta(&stem, meta.as_deref().unwrap_or(b"{}"));
            let is_damaged = parsed.is_none();
            let stored = parsed.unwrap_or_else(|| Stored { tag: archive_name(chain, None), ..Stored::default() });
            let path = self.root.join(&stored.tag);
            let is_ours = stored.is_versioned() || (chain.epoch == 0 && !self.is_borrowed(&stored.tag)?);
            let found = if is_ours { if_present(visit(&path), &path)? } else { None };

            let earlier = std::mem::replace(&mut meta, self.read_meta(&stem)?);
            if earlier != meta {
                continue;
            }
            // An archive from before versions needs no meta file. Anything else would be a guess.
            let is_unsure = is_damaged || (found.is_none() && meta.is_some() && versioned_stem(&stored.tag).is_none());
            let has_others =
                || -> Result<bool> { Ok(self.versioned_archives(&chain.session)?.iter().any(|(of, _)| of == chain)) };
            if (is_damaged && found.is_none()) || (is_unsure && has_others()?) {
                let meta_path = self.meta_path(chain);
                fail!(SnapshotDamaged, "Cannot tell what is stored for {chain}: {} is damaged", meta_path.display());
            }
            return Ok(found.map(|(size, visited)| (Stored { size, ..stored }, visited)));
        }
    }

    fn read_meta(&self, stem: &str) -> Result<Option<Vec<u8>>> {
        let path = self.meta_path(stem);
        if_present(fs::read(&path), &path)
    }

    /// The archive that a readable meta file names.
    fn named_archive(&self, stem: &str) -> Result<Option<String>> {
        Ok(self.read_meta(stem)?.and_then(|bytes| parse_meta(stem, &bytes)).map(|stored| stored.tag))
    }

    /// Whether the unversioned name of a session such as `s1.v2` is in use as version 2 of `s1`.
    pub fn is_borrowed(&self, name: &str) -> Result<bool> {
        let Some(stem) = versioned_stem(name).filter(|_| name.ends_with(".gz")) else { return Ok(false) };
        Ok(self.named_archive(stem)?.as_deref() == Some(name))
    }

    fn names(&self) -> Result<Vec<String>> {
        let entries = fs::read_dir(&self.root).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        Ok(entries.cannot("list", &self.root)?.iter().filter_map(|it| it.file_name().into_string().ok()).collect())
    }

    /// Those of every epoch, whether a meta file names them or not.
    fn versioned_archives(&self, session: &SessionId) -> Result<Vec<(Chain, String)>> {
        let mut found = Vec::new();
        for name in self.names()? {
            let Some(chain) = versioned_stem(&name).and_then(|stem| Chain::from_stem(session, stem)) else { continue };
            // `s1.v2.tar.gz` can also be the unversioned snapshot of a session `s1.v2`. Its first entry tells.
            let is_rooted_here =
                || File::open(self.root.join(&name)).is_ok_and(|it| archive::is_of(&it, session.as_str()));
            if name.ends_with(".br") || self.is_borrowed(&name)? || is_rooted_here() {
                found.push((chain, name));
            }
        }
        Ok(found)
    }

    /// Removes the archives that a dead writer left on either side of its commit point. Needs the lock.
    pub fn remove_orphans(&self, session: &SessionId) {
        for (chain, name) in self.versioned_archives(session).unwrap_or_default() {
            // Without a snapshot that is known to be whole, an archive may be the last copy.
            let Ok(Some(current)) = self.describe(&chain) else { continue };
            let unversioned = (chain.epoch == 0 && current.is_versioned()).then(|| archive_name(&chain, None));
            let unversioned = unversioned.filter(|name| self.is_borrowed(name).is_ok_and(|borrowed| !borrowed));
            for orphan in [name].into_iter().chain(unversioned).filter(|name| *name != current.tag) {
                let _ = fs::remove_file(self.root.join(orphan));
            }
        }
    }

    /// Needs the lock. Meta files go last: without one, an old unversioned archive would count again.
    pub fn delete(&self, session: &SessionId, only: Option<u64>) -> Result<()> {
        let is_wanted = |chain: &Chain| only.is_none_or(|epoch| epoch == chain.epoch);
        let wanted =
            |stem: Option<&str>| stem.and_then(|stem| Chain::from_stem(session, stem)).is_some_and(|it| is_wanted(&it));
        let (mut archives, mut metas) = (Vec::new(), Vec::new());
        for name in self.names()? {
            if wanted(name.strip_suffix(".meta.json")) {
                metas.push(name);
            } else if (wanted(name.strip_suffix(".tar.gz")) && !self.is_borrowed(&name)?)
                || (wanted(foreign_staging_stem(&name)) && self.is_abandoned(&name))
            {
                archives.push(name);
            }
        }
        archives.extend(self.versioned_archives(session)?.into_iter().filter(|it| is_wanted(&it.0)).map(|it| it.1));
        archives.iter().try_for_each(|name| remove::file(&self.root.join(name)))?;
        fault::point("delete-archives-removed");
        metas.iter().try_for_each(|name| remove::file(&self.root.join(name)))
    }

    fn is_abandoned(&self, name: &str) -> bool {
        let modified = fs::symlink_metadata(self.root.join(name)).and_then(|found| found.modified());
        modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
    }
}

/// The stem of a TypeScript worker's `STEM.staging-*.tar` or `STEM.meta.json.tmp-<pid>-<time>`.
fn foreign_staging_stem(name: &str) -> Option<&str> {
    match name.strip_suffix(".tar") {
        Some(base) => base.rsplit_once(".staging-").map(|(stem, _)| stem),
        None => split_number(split_number(name, "-")?.0, ".meta.json.tmp-").map(|(stem, _)| stem),
    }
}
