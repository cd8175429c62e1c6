//! Unpacks an archive, which is not trusted, into a new folder.
//!
//! Nothing can land outside it: every folder on an entry's path was made here as a folder and is never replaced, and
//! the entry itself is created exclusively, so no link is ever followed.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use super::{
    Counted, Index, Limits, Stream, Tally, ahead,
    decode::decoder,
    index,
    reader::{Entry, Kind, TarReader},
    sha256,
};
use crate::{
    call::{Call, Phase},
    error::{Code, Error, IoContext, Result, error},
    fault,
    fs::{
        RepoPath, RepoPathBuf, platform,
        special::{self, ReaderAt},
        spelling,
    },
};

/// Files belong to whoever unpacks them, so an archive must not be able to make one run as that user.
const SET_ID_BITS: u32 = 0o6000;
/// Headers up to this much for each entry are not counted as unpacked bytes.
const USUAL_HEADERS: u64 = 16 << 10;
/// Tar pads its output to a whole record. More than this after the end marker counts as unpacked bytes.
const USUAL_PADDING: u64 = 1 << 20;
/// More entries than this, or more bytes for each of the archive's, may be a bomb.
const USUAL_ENTRIES: u64 = 10_000;
const USUAL_RATIO: u64 = 100;

pub struct Unpacking<'a> {
    pub archive: &'a Stream,
    /// The tar's length, if the store recorded it.
    pub raw_size: Option<u64>,
    /// The folder's name in the tar.
    pub root_name: &'a str,
    pub limits: Limits,
}

/// Makes `target`, with what the archive has below `root_name/`.
pub fn unpack(call: &Call, unpacking: &Unpacking, target: &Path) -> Result<()> {
    let Unpacking { archive, raw_size, root_name, limits } = *unpacking;
    let size = length(&archive.file, root_name)?;
    let (usual_bytes, mut is_surveyed) = (size.saturating_mul(USUAL_RATIO).max(1 << 30), false);
    // What may be a bomb is first read to its end without writing, so that it is refused before it fills the disk.
    let mut watch = |tally: &Tally| {
        if !is_surveyed && (tally.entries > USUAL_ENTRIES || tally.bytes > usual_bytes) {
            is_surveyed = true;
            let (surveying, mut total) = (call.phase("surveying", raw_size), Tally::new(call, root_name, limits));
            let mut tar = TarReader::new(BufReader::new(Counted(decoder(archive), &surveying)));
            while next_counted(&mut tar, &mut total)?.is_some() {}
            drop(tar);
            surveying.finish();
        }
        Ok(())
    };
    let phase = call.phase("unpacking", raw_size);
    std::thread::scope(|scope| {
        let tar = ahead::tar(scope, archive, &phase);
        Unpacker::new(tar, Tally::new(call, root_name, limits), target).run(&mut watch)
    })?;
    phase.finish();
    Ok(())
}

/// As [`unpack`], from a tar that is not compressed.
pub fn unpack_tar(tar: impl BufRead, root_name: &str, target: &Path, limits: Limits) -> Result<()> {
    Unpacker::new(tar, Tally::new(&Call::default(), root_name, limits), target).run(&mut |_| Ok(()))
}

fn length(file: &File, session: &str) -> Result<u64> {
    Ok(file.metadata().map_err(|cause| unreadable(session, cause))?.len())
}

/// Holds a whole archive to the `hash` that its store recorded.
pub fn verify(call: &Call, archive: &File, hash: Option<&str>, session: &str) -> Result<()> {
    let phase = call.phase("verifying", Some(length(archive, session)?));
    compare(archive, hash, &phase).map_err(|cause| unreadable(session, cause)).map(|()| phase.finish())
}

/// Brotli has no checksum, so without a hash, an archive of ours is held to its index.
fn compare(archive: &File, hash: Option<&str>, phase: &Phase) -> io::Result<()> {
    let damaged = |flaw| Err(io::Error::new(ErrorKind::InvalidData, flaw));
    if let Some(expected) = hash {
        let actual = sha256(Counted(ReaderAt { file: archive, offset: 0 }, phase))?;
        let is_sound = actual.eq_ignore_ascii_case(expected);
        return if is_sound { Ok(()) } else { damaged(format!("expected sha256 {expected}, got {actual}")) };
    }
    for (offset, record) in Index::read(archive).unwrap_or_default().located() {
        if record.read(archive, offset).is_none() {
            return Err(index::damaged(offset));
        }
        phase.advance(record.size.into()).map_err(io::Error::other)?;
    }
    Ok(())
}

/// An entry is counted from its header, before any of it is written.
pub(super) fn next_counted(tar: &mut TarReader<impl BufRead>, tally: &mut Tally) -> Result<Option<Entry>> {
    let Some(entry) = tar.next_entry().map_err(|cause| unreadable(tally.session, cause))? else { return Ok(None) };
    tally.add_entry(&entry.name)?;
    tally.add_bytes(if let Kind::File { size, .. } = entry.kind { size } else { entry.stored_size })?;
    tally.add_bytes(tar.overhead.saturating_sub(USUAL_HEADERS))?;
    Ok(Some(entry))
}

/// Reads what follows the tar's end marker. Only at its very end does a compressed stream prove whole.
pub(super) fn read_to_end(mut rest: impl Read, tally: &mut Tally) -> Result<()> {
    let mut skip = || io::copy(&mut (&mut rest).take(USUAL_PADDING), &mut io::sink());
    while skip().map_err(|cause| unreadable(tally.session, cause))? == USUAL_PADDING {
        tally.add_bytes(USUAL_PADDING)?;
    }
    Ok(())
}

pub(super) fn no_session_folder(session: &str) -> Error {
    error!(SnapshotDamaged, "Snapshot integrity check failed for {session}: it holds no folder of that name")
}

/// Whether the archive at `path` starts with the folder `root_name`. A missing or damaged archive does not.
pub fn is_of(path: &Path, root_name: &str) -> Result<bool> {
    let Some(file) = File::open(path).unless_missing("read", path)? else { return Ok(false) };
    match TarReader::new(BufReader::new(decoder(&Stream::whole(file.into())))).next_entry() {
        Ok(first) => Ok(first.is_some_and(|entry| matches!(inside(&entry.name, root_name), Ok(Some(_))))),
        Err(cause) if cause.raw_os_error().is_some() && !path.is_dir() => Err(cause).cannot("read", path),
        Err(_) => Ok(false),
    }
}

pub(super) fn unreadable(session: &str, cause: io::Error) -> Error {
    // An abort comes through the readers in this wrapping.
    let cause = match cause.downcast::<Error>() {
        Ok(abort) => return abort,
        Err(cause) => cause,
    };
    match cause.kind() {
        kind if cause.raw_os_error().is_some() => {
            Error::new(kind.into(), format!("Cannot read the archive of {session}")).caused_by(cause)
        }
        ErrorKind::FileTooLarge => error!(LimitExceeded, "The archive of {session} passes the limit of {cause}"),
        ErrorKind::Unsupported => error!(UnsupportedFormat, "The archive of {session} holds {cause}"),
        _ => error!(SnapshotDamaged, "Snapshot integrity check failed for {session}").caused_by(cause),
    }
}

fn unsafe_entry(session: &str, name: &[u8], flaw: &str) -> Error {
    Error::new(Code::UnsafePath, format!("The archive of {session} is refused: its entry {:?} {flaw}", name.as_bstr()))
}

/// An entry's path within the session's folder, which is itself the empty path. `None` if it lies beside that.
pub(super) fn inside(name: &[u8], root_name: &str) -> Result<Option<RepoPathBuf>> {
    let parts: Vec<_> = name.split_str("/").filter(|part| !matches!(*part, b"" | b".")).collect();
    if name.starts_with(b"/") || parts.iter().any(|part| *part == b".." || part.contains(&0)) {
        return Err(unsafe_entry(root_name, name, "leads outside the session folder"));
    }
    let Some((_, below)) = parts.split_first().filter(|(first, _)| **first == root_name.as_bytes()) else {
        return Ok(None);
    };
    if !below.iter().all(|part| special::is_plain_name(part)) {
        return Err(unsafe_entry(root_name, name, "has a name that this platform cannot hold"));
    }
    Ok(Some(RepoPath::new(&below.join(&b'/'))?.to_owned()))
}

struct Unpacker<'a, R> {
    tar: TarReader<R>,
    tally: Tally<'a>,
    root_name: &'a str,
    target: &'a Path,
    /// Those made so far, with the mode and time that they get once they are filled.
    folders: BTreeMap<RepoPathBuf, Option<(u32, i64)>>,
}

impl<'a, R: BufRead> Unpacker<'a, R> {
    fn new(tar: R, tally: Tally<'a>, target: &'a Path) -> Self {
        Self { tar: TarReader::new(tar), root_name: tally.session, tally, target, folders: BTreeMap::new() }
    }

    /// `watch` sees the running totals before each entry is written.
    fn run(mut self, watch: &mut dyn FnMut(&Tally) -> Result<()>) -> Result<()> {
        let root_name = self.root_name;
        while let Some(entry) = next_counted(&mut self.tar, &mut self.tally)? {
            watch(&self.tally)?;
            if let Some(path) = inside(&entry.name, root_name)? {
                self.place(&path, &entry)?;
                fault::point("hydrate-unpacking");
            }
        }
        read_to_end(self.tar.into_rest(), &mut self.tally)?;
        if self.folders.is_empty() {
            return Err(no_session_folder(root_name));
        }
        // Inner folders first, since a mode may close the way to them.
        for (path, (mode, modified)) in self.folders.iter().rev().filter_map(|(path, it)| Some((path, (*it)?))) {
            // The session's folder is moved and gets a marker, for which its owner must be able to write it.
            let (full, mode) = (path.under(self.target), if path.is_top() { mode | 0o700 } else { mode });
            special::set_modified(&full, modified)
                .and_then(|()| special::set_mode(&full, mode))
                .cannot("write", &full)?;
        }
        Ok(())
    }

    fn place(&mut self, path: &RepoPath, entry: &Entry) -> Result<()> {
        if entry.kind != Kind::Folder && (path.is_top() || self.folders.contains_key(path)) {
            return Err(unsafe_entry(self.root_name, &entry.name, "would replace a folder"));
        }
        for parent in [RepoPath::TOP].into_iter().chain(path.parents()).filter(|parent| *parent != path) {
            // A folder without an entry of its own still counts.
            if self.make_folder(parent, entry)? {
                self.tally.add_entry(parent.as_bytes())?;
            }
        }
        let (full, mode) = (path.under(self.target), entry.mode & 0o7777);
        match &entry.kind {
            Kind::Folder => {
                self.make_folder(path, entry)?;
                self.folders.insert(path.to_owned(), Some((mode, entry.modified)));
                Ok(())
            }
            Kind::File { size, extents } => {
                let file = self.create(path, || File::create_new(&full))?;
                self.fill(&file, &full, *size, extents)?;
                special::set_file_modified(&file, entry.modified)
                    .and_then(|()| special::set_file_mode(&file, mode & !SET_ID_BITS))
            }
            Kind::Symlink(target) => {
                self.create(path, || platform::symlink(&platform::from_bytes(target), &full))?;
                special::set_modified(&full, entry.modified)
            }
            Kind::HardLink(target) => match self.link_source(target, entry)? {
                // GNU tar stores a file that it is given twice as a link to itself.
                source if source == full => Ok(()),
                source => return self.link(&source, path),
            },
            Kind::Fifo => {
                self.create(path, || special::create_fifo(&full))?;
                special::set_modified(&full, entry.modified)
                    .and_then(|()| special::set_mode(&full, mode & !SET_ID_BITS))
            }
            Kind::Device => Ok(()),
        }
        .cannot("write", &full)
    }

    /// Whether it is new.
    fn make_folder(&mut self, path: &RepoPath, entry: &Entry) -> Result<bool> {
        if self.folders.contains_key(path) {
            return Ok(false);
        }
        let full = path.under(self.target);
        match fs::create_dir(&full) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                self.require_no_other_spelling(path)?;
                return Err(unsafe_entry(self.root_name, &entry.name, "leads through a link or a file"));
            }
            created => created.cannot("create", &full)?,
        }
        self.folders.insert(path.to_owned(), None);
        Ok(true)
    }

    /// As in tar, a later entry replaces an earlier one of the same name. It is unlinked, never written through.
    fn create<T>(&self, path: &RepoPath, exclusively: impl Fn() -> io::Result<T>) -> Result<T> {
        let full = path.under(self.target);
        match exclusively() {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                self.require_no_other_spelling(path)?;
                platform::unlink(&full).and_then(|()| exclusively())
            }
            created => created,
        }
        .cannot("create", &full)
    }

    fn require_no_other_spelling(&self, path: &RepoPath) -> Result<()> {
        let Some(other) = spelling::other_name(&path.under(self.target))? else { return Ok(()) };
        let collision = spelling::collision([&*path.parent().join(&other), path]);
        Err(collision.context(format!("The archive of {} is refused", self.root_name)))
    }

    /// A disk without hard links gets a copy.
    fn link(&mut self, source: &Path, path: &RepoPath) -> Result<()> {
        let full = path.under(self.target);
        let Err(refusal) = self.create(path, || fs::hard_link(source, &full)) else { return Ok(()) };
        let original = fs::symlink_metadata(source).cannot("inspect", source)?;
        if refusal.code == Code::UnsafePath || !original.is_file() {
            return Err(refusal);
        }
        self.tally.add_bytes(original.len())?;
        let mut copy = self.create(path, || platform::create_new_with_mode(&full, special::mode(&original), None))?;
        io::copy(&mut File::open(source).cannot("read", source)?, &mut copy)
            .and_then(|_| copy.set_modified(original.modified()?))
            .cannot("write", &full)
    }

    fn link_source(&self, target: &[u8], entry: &Entry) -> Result<PathBuf> {
        let is_reached_by_folders = |path: &RepoPathBuf| path.parents().all(|it| self.folders.contains_key(it));
        let source = inside(target, self.root_name)?.filter(is_reached_by_folders);
        (source.map(|path| path.under(self.target)))
            .filter(|full| fs::symlink_metadata(full).is_ok_and(|found| !found.is_dir()))
            .ok_or_else(|| unsafe_entry(self.root_name, &entry.name, "is a hard link to no file of the session"))
    }

    fn fill(&mut self, mut file: &File, full: &Path, size: u64, extents: &[Range<u64>]) -> Result<()> {
        let mut position = 0;
        for extent in extents.iter().filter(|extent| !extent.is_empty()) {
            if extent.start != position {
                position = file.seek(SeekFrom::Start(extent.start)).cannot("write", full)?;
            }
            while position < extent.end {
                let data = self.tar.data(extent.end - position).map_err(|cause| unreadable(self.root_name, cause))?;
                let count = data.len();
                file.write_all(data).cannot("write", full)?;
                self.tar.consume(count);
                position += count as u64;
            }
        }
        if position < size { file.set_len(size).cannot("write", full) } else { Ok(()) }
    }
}
