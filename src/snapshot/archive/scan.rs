//! Lists a session's folder in the order of its tar, and reads its files while others may be writing them.

use std::{
    collections::HashMap,
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use super::Tally;
use crate::{
    error::{Code, Error, IoContext, Result},
    fs::{
        RepoPath, platform,
        special::{self, ReaderAt},
        stamp::Stamp,
        walk::{Listing, Lstat, Visitor, Walk},
    },
    snapshot::local,
};

/// A file of this size or more has segments of its own.
const LARGE: u64 = 64 << 10;
const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
/// How much of a large file's end is remembered, to tell an append from a rewrite.
const TAIL: u64 = 4096;

pub struct Entry {
    /// Its path in the tar.
    pub name: Vec<u8>,
    pub path: PathBuf,
    pub kind: Kind,
    pub attributes: Attributes,
}

#[derive(Clone, Copy)]
pub struct Attributes {
    pub stamp: Stamp,
    pub mode: u32,
    has_several_names: bool,
}

impl Attributes {
    fn of(metadata: &Metadata) -> Self {
        Self {
            stamp: Stamp::of(metadata),
            mode: special::mode(metadata),
            has_several_names: special::has_several_names(metadata),
        }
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
        Err(it) if matches!(it.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::UnexpectedEof) => {
            Err(changed(path))
        }
        other => other.cannot("read", path),
    }
}

fn is_same_file(one: &Stamp, other: &Stamp) -> bool {
    (one.device, one.inode) == (other.device, other.inode)
}

/// Depth first, by name. Only `source` itself may be a link that is followed.
pub fn scan(source: &Path, root_name: &str, mut tally: Tally) -> Result<Vec<Entry>> {
    let root = (root_name.as_bytes().to_vec(), source.to_owned(), reading(fs::metadata(source), source)?);
    tally.add_entry(&root.0)?;
    let (call, lister) = (tally.call, Lister { root_name, tally: Mutex::new(tally) });
    let below = Walk::new(call, source, &lister).enter(RepoPath::TOP, ())?;
    let mut tally = lister.tally.into_inner().unwrap_or_else(PoisonError::into_inner);

    let (mut entries, mut first_names) = (Vec::with_capacity(below.len() + 1), HashMap::new());
    for (name, path, metadata) in [root].into_iter().chain(below) {
        call.check()?;
        let attributes = Attributes::of(&metadata);
        let identity = (attributes.stamp.device, attributes.stamp.inode);
        let kind = if metadata.is_dir() {
            Kind::Folder
        } else if metadata.is_symlink() {
            Kind::Symlink(platform::to_bytes(&reading(fs::read_link(&path), &path)?).into_owned())
        } else if special::is_fifo(&metadata) {
            Kind::Fifo
        } else if let Some(first) = first_names.get(&identity) {
            Kind::HardLink(Vec::clone(first))
        } else {
            if attributes.has_several_names {
                first_names.insert(identity, name.clone());
            }
            tally.add_bytes(metadata.len())?;
            if metadata.len() < LARGE { Kind::SmallFile } else { sample(&path, &attributes.stamp)? }
        };
        entries.push(Entry { name, path, kind, attributes });
    }
    Ok(entries)
}

/// Counts as it goes, so that a folder beyond the limits is not listed to its end.
struct Lister<'a> {
    root_name: &'a str,
    tally: Mutex<Tally<'a>>,
}

impl Visitor for Lister<'_> {
    type State = ();
    /// Each entry's name in the tar, its path and its metadata.
    type Output = Vec<(Vec<u8>, PathBuf, Metadata)>;
    const LSTAT: Lstat = Lstat::Everything;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, (): ()) -> Result<Self::Output> {
        let mut listing = reading(listing, &walk.on_disk(folder))?;
        listing.retain(|child| !local::is_local_only(child.name().as_bytes()));
        listing.sort_unstable_by(|one, other| one.name().as_bytes().cmp(other.name().as_bytes()));
        let (mut children, mut folders) = (Vec::new(), Vec::new());
        for child in listing {
            let inside = folder.join(child.name());
            let (name, path) = ([self.root_name.as_bytes(), b"/", inside.as_bytes()].concat(), walk.on_disk(&inside));
            let metadata = reading(child.metadata, &path)?;
            // Sockets and devices hold no data.
            if metadata.is_dir() || metadata.is_file() || metadata.is_symlink() || special::is_fifo(&metadata) {
                self.tally.lock().unwrap_or_else(PoisonError::into_inner).add_entry(&name)?;
                folders.extend(metadata.is_dir().then_some((inside, ())));
                children.push((name, path, metadata));
            }
        }
        let (mut contents, mut found) = (walk.descend(folders)?.into_iter(), Vec::new());
        for child in children {
            let content = if child.2.is_dir() { contents.next() } else { None };
            found.push(child);
            found.extend(content.into_iter().flatten());
        }
        Ok(found)
    }
}

fn open(path: &Path) -> Result<(File, Attributes)> {
    let opened = platform::without_following(File::options().read(true)).open(path);
    let file = reading(opened, path).map_err(|error| if path.is_symlink() { changed(path) } else { error })?;
    let metadata = reading(file.metadata(), path)?;
    if metadata.is_file() { Ok((file, Attributes::of(&metadata))) } else { Err(changed(path)) }
}

fn sample(path: &Path, stamp: &Stamp) -> Result<Kind> {
    let (file, _) = open(path)?;
    let mut magic = [0; SQLITE_MAGIC.len()];
    reading((&file).read_exact(&mut magic), path)?;
    if magic == SQLITE_MAGIC {
        return Ok(Kind::Database);
    }
    Ok(Kind::LargeFile { tail: reading(hash_tail(&file, stamp.size), path)? })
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
    pub fn has_own_segments(&self) -> bool {
        matches!(self.kind, Kind::LargeFile { .. } | Kind::Database)
    }

    /// A small file as it is now, with the attributes of that moment.
    pub fn read_whole(&self) -> Result<(Attributes, Vec<u8>)> {
        for _ in 0..3 {
            let (file, attributes) = open(&self.path)?;
            // Its other names would be stored as links to a file that they are no longer links to.
            let is_unlinked =
                self.attributes.has_several_names && !is_same_file(&attributes.stamp, &self.attributes.stamp);
            if is_unlinked || attributes.stamp.size > 2 * LARGE {
                break;
            }
            let mut content = vec![0; attributes.stamp.size as usize];
            reading((&file).read_exact(&mut content), &self.path)?;
            if Stamp::of(&reading(file.metadata(), &self.path)?) == attributes.stamp {
                return Ok((attributes, content));
            }
        }
        Err(changed(&self.path))
    }

    pub fn open_large(&self) -> Result<File> {
        let (file, now) = open(&self.path)?;
        if is_same_file(&now.stamp, &self.attributes.stamp) { Ok(file) } else { Err(changed(&self.path)) }
    }

    pub fn since_listed(&self) -> Result<Since> {
        let ((file, now), then) = (open(&self.path)?, &self.attributes.stamp);
        Ok(match self.kind {
            _ if now.stamp == *then => Since::Untouched,
            Kind::LargeFile { tail }
                if now.stamp.size > then.size && hash_tail(&file, then.size).ok() == Some(tail) =>
            {
                Since::Grown
            }
            _ => Since::Changed,
        })
    }

    /// For the root: a hydrate that swapped the folder would leave the archive with files of both.
    pub fn check_not_replaced(&self) -> Result<()> {
        let now = Stamp::of(&reading(fs::metadata(&self.path), &self.path)?);
        if is_same_file(&now, &self.attributes.stamp) { Ok(()) } else { Err(changed(&self.path)) }
    }
}
