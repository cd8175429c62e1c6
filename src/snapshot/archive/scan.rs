//! Lists a session's folder in the order of its tar, and reads its files while others may be writing them.
//!
//! Temporary files come and go. One that is gone before it is read is left out, and [`check_complete`] makes sure that
//! it was not merely renamed. A large file's header is written before its content, so it is held open instead.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::SystemTime,
};

use super::{Folder, Tally};
use crate::{
    error::{Code, Error, IoContext, Result},
    fs::{
        RepoPath, database, platform,
        special::{self, ReaderAt},
        stamp::{self, Stamp},
        user_file::UserFile,
        walk::{Listing, Lstat, Visitor, Walk},
    },
    snapshot::{exclude::Exclusions, local},
};

/// A file of this size or more has segments of its own.
const LARGE: u64 = 64 << 10;
/// How much of a large file's end is remembered, to tell an append from a rewrite.
const TAIL: u64 = 4096;

pub struct Entry {
    /// Its path in the tar.
    pub name: Vec<u8>,
    pub path: PathBuf,
    pub kind: Kind,
    pub attributes: Attributes,
    /// A large file stays readable through this, whatever becomes of its name.
    held: Option<Arc<UserFile>>,
    /// It counts as a small file that reads as nothing.
    is_gone: AtomicBool,
    /// It was read as a small file, and began as a database does.
    is_small_database: AtomicBool,
}

#[derive(Clone, Copy)]
pub struct Attributes {
    pub stamp: Stamp,
    pub mode: u32,
    /// As it was listed, if it has several names.
    shared_identity: Option<(u64, u64)>,
}

impl Attributes {
    fn of(metadata: &Metadata) -> Self {
        Self { stamp: Stamp::of(metadata), mode: special::mode(metadata), shared_identity: None }
    }
}

pub enum Kind {
    Folder,
    SmallFile,
    /// Probably grows at its end, like a transcript.
    LargeFile {
        tail: blake3::Hash,
    },
    /// Changes page by page, anywhere.
    Database,
    Symlink(Vec<u8>),
    /// A further name of the entry with this name.
    HardLink(Vec<u8>),
    Fifo,
}

pub fn changed(path: &Path) -> Error {
    Error::new(Code::FileChanged, format!("{} changed while it was being stored; try again", path.display()))
}

/// Takes what only a concurrent writer explains for a change: a file that was just listed is gone, or is shorter.
pub fn reading<T>(result: io::Result<T>, path: &Path) -> Result<T> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => Err(changed(path)),
        other => other.unless_missing("read", path)?.ok_or_else(|| changed(path)),
    }
}

fn is_same_file(one: &Stamp, other: &Stamp) -> bool {
    (one.device, one.inode) == (other.device, other.inode)
}

/// Finds the hard links and the large files among what [`list`] gave.
pub fn examine(mut entries: Vec<Entry>, mut tally: Tally) -> Result<Vec<Entry>> {
    let mut first_names = HashMap::new();
    for entry in &mut entries {
        tally.call.check()?;
        let Some(identity) = entry.attributes.shared_identity else { continue };
        match (&entry.kind, first_names.get(&identity)) {
            (Kind::SmallFile, Some(first)) => entry.kind = Kind::HardLink(Vec::clone(first)),
            (Kind::SmallFile, None) => drop(first_names.insert(identity, entry.name.clone())),
            _ => {}
        }
    }
    let mut files: Vec<_> =
        entries.iter_mut().filter(|it| matches!(it.kind, Kind::SmallFile) && !it.is_gone()).collect();
    // There may be more large files than descriptors, and the newest are the likeliest to go.
    files.sort_by_key(|file| Reverse((file.attributes.stamp.size >= LARGE).then_some(file.attributes.stamp.changed)));
    let most_held = (platform::open_file_limit() / 64).min(256) as usize;
    for (position, file) in files.into_iter().enumerate() {
        tally.call.check()?;
        if file.attributes.stamp.size >= LARGE {
            file.sample(position < most_held)?;
        }
        tally.add_bytes(file.attributes.stamp.size)?;
    }
    Ok(entries)
}

/// Depth first, by name. Only the folder itself may be a link that is followed. Every file is a small one so far.
pub fn list<'a>(folder: Folder<'a>, mut tally: Tally<'a>) -> Result<(Vec<Entry>, Tally<'a>)> {
    let Folder { path: source, root_name, exclude, .. } = folder;
    let root = Entry::new(root_name.into(), source.to_owned(), Kind::Folder, &reading(fs::metadata(source), source)?);
    tally.add_entry(&root.name)?;
    let (call, lister) = (tally.call, Lister { root_name, exclude, tally: Mutex::new(tally) });
    let below = Walk::new(call, source, &lister).enter(RepoPath::TOP, ())?.ok_or_else(|| changed(source))?;
    Ok(([root].into_iter().chain(below).collect(), lister.tally.into_inner().unwrap_or_else(PoisonError::into_inner)))
}

/// Counts as it goes, so that a folder beyond the limits is not listed to its end.
struct Lister<'a> {
    root_name: &'a str,
    exclude: &'a Exclusions,
    tally: Mutex<Tally<'a>>,
}

impl Visitor for Lister<'_> {
    type State = ();
    /// `None` if the folder is gone.
    type Output = Option<Vec<Entry>>;
    const LSTAT: Lstat = Lstat::Everything;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, (): ()) -> Result<Self::Output> {
        let Some(mut listing) = listing.unless_missing("read", &walk.on_disk(folder))? else { return Ok(None) };
        listing.retain(|child| !local::is_local_only(child.name().as_bytes()));
        listing.sort_unstable_by(|one, other| one.name().as_bytes().cmp(other.name().as_bytes()));
        let (mut children, mut folders) = (Vec::new(), Vec::new());
        for child in listing {
            let inside = folder.join(child.name());
            let (name, path) = ([self.root_name.as_bytes(), b"/", inside.as_bytes()].concat(), walk.on_disk(&inside));
            let Some(metadata) = child.metadata.unless_missing("read", &path)? else { continue };
            if self.exclude.has(&inside, metadata.is_dir()) {
                continue;
            }
            let Some(kind) = kind_of(&path, &metadata)? else { continue };
            self.tally.lock().unwrap_or_else(PoisonError::into_inner).add_entry(&name)?;
            folders.extend(metadata.is_dir().then_some((inside, ())));
            children.push(Entry::new(name, path, kind, &metadata));
        }
        let (mut contents, mut found) = (walk.descend(folders)?.into_iter(), Vec::new());
        for mut child in children {
            let content = if matches!(child.kind, Kind::Folder) { contents.next().flatten() } else { Some(Vec::new()) };
            if content.is_none() {
                (child.kind, child.is_gone) = (Kind::SmallFile, true.into());
            }
            found.push(child);
            found.extend(content.into_iter().flatten());
        }
        Ok(Some(found))
    }
}

/// `None` for a link that is gone, and for sockets and devices, which hold no data.
fn kind_of(path: &Path, metadata: &Metadata) -> Result<Option<Kind>> {
    Ok(if metadata.is_symlink() {
        let target = fs::read_link(path).unless_missing("read", path)?;
        target.map(|target| Kind::Symlink(platform::to_bytes(&target).into_owned()))
    } else if metadata.is_dir() {
        Some(Kind::Folder)
    } else if metadata.is_file() {
        Some(Kind::SmallFile)
    } else {
        special::is_fifo(metadata).then_some(Kind::Fifo)
    })
}

/// Fails if the archive of `entries` would lack something that was written before the commit `began` and is still
/// there: under its own name again, or under one that the archive does not have.
pub fn check_complete(folder: Folder, entries: &[Entry], began: SystemTime, tally: Tally) -> Result<()> {
    let Some(root) = entries.first() else { return Ok(()) };
    // A hydrate that swapped the folder would leave the archive with files of both.
    if !is_same_file(&Stamp::of(&reading(fs::metadata(&root.path), &root.path)?), &root.attributes.stamp) {
        return Err(changed(&root.path));
    }
    let gone = || entries.iter().filter(|entry| entry.is_gone());
    // A rename keeps these, and a new file that gets a deleted one's inode has another time.
    let identity = |entry: &Entry| {
        let Stamp { inode, modified, size, .. } = entry.attributes.stamp;
        (inode, modified, size)
    };
    let missed: Vec<_> = gone().filter(|entry| entry.attributes.stamp.modified < stamp::time_of(began)).collect();
    let (names, identities): (HashSet<_>, HashSet<_>) = missed.iter().map(|it| (&it.name, identity(it))).unzip();
    let linked: HashSet<_> = gone().filter(|it| it.attributes.shared_identity.is_some()).map(|it| &it.name).collect();
    if let Some(link) = entries.iter().find(|it| matches!(&it.kind, Kind::HardLink(first) if linked.contains(first))) {
        return Err(changed(&link.path));
    }
    if missed.is_empty() {
        return Ok(());
    }
    let stored: HashSet<_> = entries.iter().filter(|entry| !entry.is_gone()).map(|entry| &entry.name).collect();
    let is_lacking =
        |now: &Entry| names.contains(&now.name) || !stored.contains(&now.name) && identities.contains(&identity(now));
    let (now, _) = list(folder, tally)?;
    now.into_iter().find(is_lacking).map_or(Ok(()), |lacking| Err(changed(&lacking.path)))
}

/// `None` if it is gone.
fn open(path: &Path) -> Result<Option<(UserFile, Attributes)>> {
    let opened = UserFile::open(path).unless_missing("read", path);
    let Some(file) = opened.map_err(|error| if path.is_symlink() { changed(path) } else { error })? else {
        return Ok(None);
    };
    let attributes = Attributes::of(file.as_opened());
    if file.as_opened().is_file() { Ok(Some((file, attributes))) } else { Err(changed(path)) }
}

fn hash_tail(file: &File, size: u64) -> io::Result<blake3::Hash> {
    let mut tail = [0; TAIL as usize];
    ReaderAt { file, offset: size - TAIL }.read_exact(&mut tail)?;
    Ok(blake3::hash(&tail))
}

/// What has become of a large file since it was listed.
pub enum Since {
    Untouched,
    /// It is longer, and what was its end is still there.
    Grown,
    Changed,
}

impl Entry {
    pub fn new(name: Vec<u8>, path: PathBuf, kind: Kind, metadata: &Metadata) -> Self {
        let attributes =
            Attributes { shared_identity: special::shared_identity(&path, metadata), ..Attributes::of(metadata) };
        Self { name, path, kind, attributes, held: None, is_gone: false.into(), is_small_database: false.into() }
    }

    pub fn is_database(&self) -> bool {
        matches!(self.kind, Kind::Database) || self.is_small_database.load(Ordering::Relaxed)
    }

    /// Its path in the session's folder.
    pub fn inside(&self) -> &RepoPath {
        RepoPath::from_checked(memchr::memchr(b'/', &self.name).map_or(&[], |slash| &self.name[slash + 1..]))
    }

    pub fn is_gone(&self) -> bool {
        self.is_gone.load(Ordering::Relaxed)
    }

    pub fn has_own_segments(&self) -> bool {
        matches!(self.kind, Kind::LargeFile { .. } | Kind::Database)
    }

    /// Whatever file has the name now. `None` if it is gone.
    fn open_by_name(&self) -> Result<Option<(UserFile, Attributes)>> {
        let opened = if self.is_gone() { None } else { open(&self.path)? };
        self.is_gone.store(opened.is_none(), Ordering::Relaxed);
        match opened {
            // Its other names would be stored as links to a file that they are no longer links to.
            Some((_, now))
                if self.attributes.shared_identity.is_some() && !is_same_file(&now.stamp, &self.attributes.stamp) =>
            {
                Err(changed(&self.path))
            }
            opened => Ok(opened),
        }
    }

    /// Finds out what kind of file one that was listed as large is.
    fn sample(&mut self, is_held: bool) -> Result<()> {
        let Some((file, now)) = self.open_by_name()? else { return Ok(()) };
        self.attributes = Attributes { shared_identity: self.attributes.shared_identity, ..now };
        if now.stamp.size < LARGE {
            return Ok(());
        }
        self.kind = match reading(file.start(database::MAGIC.len()), &self.path)? == database::MAGIC {
            true => Kind::Database,
            false => Kind::LargeFile { tail: reading(hash_tail(&file, now.stamp.size), &self.path)? },
        };
        self.held = is_held.then(|| file.into());
        Ok(())
    }

    /// A small file as it is now, with the attributes of that moment. `None` if it is gone.
    pub fn read_whole(&self) -> Result<Option<(Attributes, Vec<u8>)>> {
        for _ in 0..3 {
            let Some((file, attributes)) = self.open_by_name()? else { return Ok(None) };
            if attributes.stamp.size > 2 * LARGE {
                break;
            }
            let mut content = vec![0; attributes.stamp.size as usize];
            reading((&*file).read_exact(&mut content), &self.path)?;
            if Stamp::of(&reading(file.metadata(), &self.path)?) == attributes.stamp {
                self.is_small_database.store(content.starts_with(database::MAGIC), Ordering::Relaxed);
                return Ok(Some((attributes, content)));
            }
        }
        Err(changed(&self.path))
    }

    pub fn open_large(&self) -> Result<Arc<UserFile>> {
        if let Some(held) = &self.held {
            return Ok(Arc::clone(held));
        }
        let opened = open(&self.path)?.filter(|(_, now)| is_same_file(&now.stamp, &self.attributes.stamp));
        opened.map(|(file, _)| file.into()).ok_or_else(|| changed(&self.path))
    }

    pub fn since_listed(&self) -> Result<Since> {
        let (file, then) = (self.open_large()?, &self.attributes.stamp);
        let now = Stamp::of(&reading(file.metadata(), &self.path)?);
        // Renaming or deleting a file moves its change time too.
        let has_left = || !platform::is_file_at(&file, &self.path).unwrap_or(false);
        Ok(match self.kind {
            _ if now == *then || (Stamp { changed: then.changed, ..now }) == *then && has_left() => Since::Untouched,
            Kind::LargeFile { tail } if now.size > then.size && hash_tail(&file, then.size).ok() == Some(tail) => {
                Since::Grown
            }
            _ => Since::Changed,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{call::Call, fs::testing::folder_with, snapshot::archive::Limits};

    /// The names that are read after `change`, and whether that is all that it should be.
    fn read_after(began: SystemTime, change: impl FnOnce(&Path) -> io::Result<()>) -> (String, bool) {
        let (top, call) = (folder_with(&[("a", "first"), ("b", "second one")]), Call::default());
        let tally = || Tally::new(&call, "s", Limits::default());
        let exclude = &Exclusions::default();
        let folder = Folder { path: top.path(), root_name: "s", limits: Limits::default(), exclude };
        let entries = list(folder, tally()).and_then(|(entries, tally)| examine(entries, tally)).unwrap();
        change(top.path()).unwrap();
        let read = entries[1..].iter().filter(|entry| entry.read_whole().unwrap().is_some());
        (read.map(|entry| entry.name[2] as char).collect(), check_complete(folder, &entries, began, tally()).is_ok())
    }

    #[test]
    fn a_file_that_is_gone_is_left_out_unless_older_work_has_only_moved() {
        let [before, after] = [SystemTime::UNIX_EPOCH, SystemTime::now() + Duration::from_secs(3600)];
        let rename = |to: &'static str| move |top: &Path| fs::rename(top.join("a"), top.join(to));
        assert_eq!(read_after(after, |top| fs::remove_file(top.join("a"))), ("b".into(), true));
        assert_eq!(read_after(after, rename("b")), ("b".into(), true));
        assert_eq!(read_after(after, rename("c")), ("b".into(), false));
        assert_eq!(read_after(before, rename("c")), ("b".into(), true));
    }
}
