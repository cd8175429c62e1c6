//! Reads an archive without unpacking it: to check it, to take one file from it, or to compare it with a folder.

use std::{
    collections::HashSet,
    fs::{self, Metadata},
    io::{self, BufRead, BufReader, Read},
    ops::Range,
    path::Path,
};

use super::{
    Counted, Folder, Inventory, Tally, Unpacking,
    decode::decoder,
    header::BLOCK,
    inventory::is_side_file,
    reader::{Entry, Kind, TarReader},
    unpack::{inside, next_counted, no_session_folder, unreadable},
};
use crate::{
    call::Call,
    error::{IoContext, Result, error},
    fs::{
        RepoPath, RepoPathBuf, confined, platform,
        special::{self, ReaderAt},
        user_file::UserFile,
    },
    snapshot::local,
};

const BUFFER: usize = 256 << 10;

type Tar<'a> = TarReader<Box<dyn BufRead + 'a>>;

/// Visits each entry of the session, with its path in the folder.
fn each_entry(
    call: &Call,
    Unpacking { archive, raw_size, root_name, limits }: &Unpacking,
    mut visit: impl FnMut(&RepoPath, &Entry, &mut Tar) -> Result<()>,
) -> Result<()> {
    let phase = call.phase("verifying", raw_size.filter(|_| archive.excerpt_start.is_none()));
    let mut decoded = BufReader::with_capacity(BUFFER, Counted(decoder(archive), &phase));
    let skipped = archive.excerpt_start.unwrap_or_default() as u64;
    io::copy(&mut (&mut decoded).take(skipped), &mut io::sink()).map_err(|cause| unreadable(root_name, cause))?;
    // An excerpt lacks the padding of its last file, and the end marker.
    let ending = BufReader::new(io::repeat(0).take(archive.excerpt_start.map_or(0, |_| 2 * BLOCK)));
    let mut tar: Tar = TarReader::new(Box::new(decoded.chain(ending)));
    let (mut tally, mut is_of_session) = (Tally::new(call, root_name, *limits), archive.excerpt_start.is_some());
    while let Some(entry) = next_counted(&mut tar, &mut tally)? {
        if let Some(path) = inside(&entry.name, root_name)? {
            is_of_session = true;
            visit(&path, &entry, &mut tar)?;
        }
    }
    super::unpack::read_to_end(tar.into_rest(), &mut tally)?;
    if is_of_session { Ok(()) } else { Err(no_session_folder(root_name)) }.map(|()| phase.finish())
}

/// Hands the data of the current entry over, with its offset in the file. What it skips is zeros.
fn each_chunk(
    tar: &mut Tar,
    session: &str,
    extents: &[Range<u64>],
    mut take: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    for mut extent in extents.iter().cloned() {
        while !extent.is_empty() {
            let data = tar.data(extent.end - extent.start).map_err(|cause| unreadable(session, cause))?;
            let count = data.len();
            take(extent.start, data)?;
            tar.consume(count);
            extent.start += count as u64;
        }
    }
    Ok(())
}

/// Fails as unpacking would on a damaged archive.
pub fn read_through(call: &Call, unpacking: &Unpacking) -> Result<()> {
    each_entry(call, unpacking, |_, _, _| Ok(()))
}

/// What an archive has under a name.
pub enum Found {
    File(Vec<u8>),
    /// A hard link.
    SameAs(RepoPathBuf),
    NoFile,
}

impl Found {
    pub fn into_file(self) -> Option<Vec<u8>> {
        if let Self::File(content) = self { Some(content) } else { None }
    }
}

pub fn find_file(call: &Call, unpacking: &Unpacking, wanted: &RepoPath) -> Result<Found> {
    let (session, mut found) = (unpacking.root_name, Found::NoFile);
    each_entry(call, unpacking, |path, entry, tar| {
        // As in tar, a later entry replaces an earlier one.
        match &entry.kind {
            _ if path != wanted => {}
            Kind::File { size, extents } => {
                let mut content = Vec::new();
                let length =
                    usize::try_from(*size).ok().filter(|it| *size < 1 << 31 && content.try_reserve(*it).is_ok());
                let too_large =
                    || error!(LimitExceeded, "{wanted} in session {session} is too large to be read at once");
                content.resize(length.ok_or_else(too_large)?, 0);
                each_chunk(tar, session, extents, |offset, data| {
                    content[offset as usize..][..data.len()].copy_from_slice(data);
                    Ok(())
                })?;
                found = Found::File(content);
            }
            Kind::HardLink(target) => match inside(target, session)? {
                Some(target) if *target == *wanted => {}
                target => found = target.map_or(Found::NoFile, Found::SameAs),
            },
            _ => found = Found::NoFile,
        }
        Ok(())
    })?;
    Ok(found)
}

/// How a folder differs from an archive. Times do not count.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Comparison {
    /// The folder lacks something that the archive has.
    pub lacks: bool,
    /// The same, where that is only a side file of a database.
    lacks_side_file: bool,
    /// The folder has something that the archive lacks, or has in another form.
    pub adds: bool,
    /// A file of the folder does not begin with what the archive has of it.
    pub rewrites: bool,
}

impl Comparison {
    pub fn is_identical(self) -> bool {
        self == Self::default()
    }
}

enum Likeness {
    Same,
    /// It has grown, or has another mode.
    Extended,
    Other,
}

/// `inventory` is that of `folder`.
pub fn compare(call: &Call, unpacking: &Unpacking, folder: Folder, inventory: &Inventory) -> Result<Comparison> {
    let (mut comparison, mut shared) = (Comparison::default(), HashSet::new());
    each_entry(call, unpacking, |path, entry, tar| {
        let is_left_out = path.parents_and_self().any(|part| local::is_local_only(part.name()))
            || folder.exclude.covers(path, entry.kind == Kind::Folder);
        if path.is_top() || is_left_out || entry.kind == Kind::Device {
            return Ok(());
        }
        let Some(found) = confined::inspect(folder.path, path)? else {
            *if is_side_file(folder.path, path) { &mut comparison.lacks_side_file } else { &mut comparison.lacks } =
                true;
            return Ok(());
        };
        shared.extend(path.parents_and_self().map(RepoPath::to_owned));
        let likeness = likeness(folder, &path.under(folder.path), &found, entry, tar)?;
        comparison.adds |= !matches!(likeness, Likeness::Same);
        comparison.rewrites |= matches!(likeness, Likeness::Other);
        Ok(())
    })?;
    comparison.adds |= shared.len() != inventory.count;
    Ok(comparison)
}

fn likeness(folder: Folder, full: &Path, found: &Metadata, entry: &Entry, tar: &mut Tar) -> Result<Likeness> {
    let is_same = match &entry.kind {
        Kind::Folder => found.is_dir(),
        Kind::Fifo | Kind::Device => special::is_fifo(found),
        Kind::Symlink(target) => fs::read_link(full).is_ok_and(|now| *platform::to_bytes(&now) == **target),
        Kind::HardLink(target) => inside(target, folder.root_name)?.is_some_and(|first| {
            let first = first.under(folder.path);
            let identity = fs::symlink_metadata(&first).ok().and_then(|it| special::shared_identity(&first, &it));
            identity.is_some() && identity == special::shared_identity(full, found)
        }),
        // The holes of a sparse file are not compared, so it counts as changed.
        Kind::File { size, extents } if found.is_file() && found.len() >= *size && entry.stored_size == *size => {
            let file = UserFile::open(full).cannot("read", full)?;
            let (mut own, mut is_equal) = (Vec::new(), true);
            each_chunk(tar, folder.root_name, extents, |offset, data| {
                own.clear();
                ReaderAt { file: &file, offset }.take(data.len() as u64).read_to_end(&mut own).cannot("read", full)?;
                is_equal &= own == data;
                Ok(())
            })?;
            let has_other_mode = platform::HAS_POSIX_MODES && (special::mode(found) ^ entry.mode) & 0o777 != 0;
            if is_equal && (found.len() > *size || has_other_mode) {
                return Ok(Likeness::Extended);
            }
            is_equal
        }
        Kind::File { .. } => false,
    };
    Ok(if is_same { Likeness::Same } else { Likeness::Other })
}
