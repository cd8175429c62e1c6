//! What a checkout wrote: for each file its recipe, and its `stat` just afterwards.
//!
//! Git's index would not do. It vouches for any file that would be committed unchanged, such as one with other line
//! endings or permissions than a checkout gives it.

use std::{
    fs::{self, File, Metadata},
    io::{Seek, Write},
    path::Path,
    thread,
    time::Duration,
};

use bstr::ByteSlice;

use crate::{
    error::{IoContext, Result},
    fs::{
        confined::Kind,
        platform, remove, special,
        stamp::{Stamp, Time},
    },
    git::{Crlf, Recipe, Reusable},
};

const HEADER: &[u8] = b"agent-state inventory 1\n";
/// The kind, the line endings, and the first 20 bytes of the blob's id, which tell blobs apart under either hash.
const RECIPE_BYTES: usize = 22;
/// A little more than the slowest tick of a clock that keeps fractions of a second.
const MOST_MILLISECONDS_FOR_A_TICK: usize = 20;

/// The mode and the owners that a new folder gets. They stand for the umask, and so for a new file's too.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Permissions([u8; 12]);

impl Permissions {
    pub fn of(folder: &Metadata) -> Self {
        let (Stamp { user, group, .. }, mut bytes) = (Stamp::of(folder), [0; 12]);
        bytes.copy_from_slice([special::mode(folder), user, group].map(u32::to_le_bytes).as_flattened());
        Self(bytes)
    }

    /// Makes the folder `probe` to find out, and leaves it.
    pub fn by_making(probe: &Path) -> Result<Self> {
        fs::create_dir(probe).and_then(|()| fs::metadata(probe)).map(|made| Self::of(&made)).cannot("create", probe)
    }
}

/// A stamp without its device, whose number may change at a reboot.
pub type Fingerprint = [u8; 48];

pub fn fingerprint(&Stamp { modified, changed, size, inode, .. }: &Stamp) -> Fingerprint {
    let numbers =
        [modified.0.cast_unsigned(), modified.1.into(), changed.0.cast_unsigned(), changed.1.into(), size, inode];
    let mut bytes = [0; 48];
    bytes.copy_from_slice(numbers.map(u64::to_le_bytes).as_flattened());
    bytes
}

fn encoded(&Recipe { blob, kind, crlf }: &Recipe) -> [u8; RECIPE_BYTES] {
    let mut bytes = [0; RECIPE_BYTES];
    bytes[0] = match kind {
        Kind::File => b'f',
        Kind::Executable => b'x',
        Kind::Symlink => b'l',
    };
    bytes[1] = match crlf {
        Crlf::Never => b'n',
        Crlf::IfText => b't',
        Crlf::Always => b'a',
    };
    bytes[2..].iter_mut().zip(blob.as_bytes()).for_each(|(byte, id)| *byte = *id);
    bytes
}

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub path: &'a [u8],
    recipe: &'a [u8; RECIPE_BYTES],
    pub fingerprint: &'a Fingerprint,
}

#[derive(Default)]
pub struct Inventory<'a> {
    pub permissions: Permissions,
    /// Sorted by path.
    pub lines: Vec<Line<'a>>,
}

impl<'a> Inventory<'a> {
    /// One that is damaged, or of another format, vouches for nothing.
    pub fn parse(bytes: &'a [u8]) -> Self {
        let parse = || {
            let (permissions, mut rest) = bytes.strip_prefix(HEADER)?.split_first_chunk()?;
            let mut lines = Vec::new();
            while !rest.is_empty() {
                let (path, after) = rest.split_at(rest.find_byte(0)?);
                let (recipe, after) = after[1..].split_first_chunk()?;
                let (fingerprint, after) = after.split_first_chunk()?;
                lines.push(Line { path, recipe, fingerprint });
                rest = after;
            }
            lines.is_sorted_by(|a, b| a.path < b.path).then_some(Self { permissions: Permissions(*permissions), lines })
        };
        parse().unwrap_or_default()
    }

    /// The part that a checkout of `files` under `permissions` would write again, with each line's place in `files`.
    pub fn shared_with(&self, files: &[Reusable<'_>], permissions: Permissions) -> (Self, Vec<usize>) {
        let mut known = self.lines.iter().filter(|_| self.permissions == permissions).peekable();
        let shared = files.iter().enumerate().filter_map(|(at, file)| {
            while known.next_if(|line| line.path < file.path.as_bytes()).is_some() {}
            let line = known.next_if(|line| line.path == file.path.as_bytes())?;
            (*line.recipe == encoded(&file.recipe)).then_some((*line, at))
        });
        let (lines, places) = shared.unzip();
        (Self { permissions, lines }, places)
    }

    /// Whether reuse pays if only `count` of the files stay. Deleting a file costs several times what writing it does.
    pub fn is_worth_keeping(&self, count: usize) -> bool {
        const NOT_WORTH_COUNTING: usize = 200;
        self.lines.len() - count <= NOT_WORTH_COUNTING.max(self.lines.len() / 10)
    }
}

/// Waits for the clock of the files' times to move on, since until then an edit might not change a stamp.
pub fn write(file: &Path, permissions: Permissions, files: &[Reusable<'_>], stamps: &[Option<Stamp>]) -> Result<()> {
    let last_change = |stamp: &Stamp| stamp.changed.max(stamp.modified);
    let staging = file.with_added_extension("new");
    remove::file(&staging)?;
    let attempt = || {
        let mut out = File::create_new(&staging)?;
        let now = time_after(&mut out, stamps.iter().flatten().map(last_change).max().unwrap_or_default())?;
        let mut bytes = permissions.0.to_vec();
        for (Reusable { path, recipe }, stamp) in files.iter().zip(stamps) {
            if let Some(stamp) = stamp.filter(|stamp| last_change(stamp) < now) {
                [path.as_bytes(), b"\0", &encoded(recipe), &fingerprint(&stamp)]
                    .iter()
                    .for_each(|it| bytes.extend(*it));
            }
        }
        out.write_all(&bytes)?;
        drop(out);
        platform::rename(&staging, file)
    };
    attempt().inspect_err(|_| drop(fs::remove_file(&staging))).cannot("write", file)
}

/// Writes the header until that gives the file a time after `time`, or for a tick at most. Gives the last such time.
fn time_after(file: &mut File, time: Time) -> std::io::Result<Time> {
    let mut now = Time::default();
    for attempt in 0..=MOST_MILLISECONDS_FOR_A_TICK {
        if attempt > 1 {
            thread::sleep(Duration::from_millis(1));
        }
        file.rewind().and_then(|()| file.write_all(HEADER))?;
        now = Stamp::of(&file.metadata()?).modified;
        if now > time {
            break;
        }
    }
    Ok(now)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fs::testing::{folder_with, path},
        git::{ObjectKind, id_of},
    };

    fn file(name: &'static str, crlf: Crlf) -> Reusable<'static> {
        Reusable {
            path: path(name),
            recipe: Recipe { blob: id_of(crate::git::HashKind::Sha1, ObjectKind::Blob, b""), kind: Kind::File, crlf },
        }
    }

    #[test]
    fn it_vouches_only_for_a_settled_file_with_the_same_recipe_and_permissions() {
        let folder = folder_with(&[("a", "")]);
        let (stamp, stored) = (Stamp::of(&folder.path().join("a").metadata().unwrap()), folder.path().join("list"));
        let unsettled = Stamp { changed: (stamp.changed.0 + 60, 0), ..stamp };
        let written = ["a", "b", "c", "d", "e"].map(|name| file(name, Crlf::Never));
        write(
            &stored,
            Permissions::default(),
            &written,
            &[Some(stamp), Some(stamp), None, Some(unsettled), Some(stamp)],
        )
        .unwrap();
        let bytes = fs::read(stored).unwrap();

        let wanted =
            ["0", "a", "b", "c", "d", "e"].map(|it| file(it, if it == "b" { Crlf::Always } else { Crlf::Never }));
        let places = |bytes, permissions| Inventory::parse(bytes).shared_with(&wanted, permissions).1;
        assert_eq!(places(&bytes, Permissions::default()), [1, 5]);
        assert!(places(&bytes, Permissions([1; 12])).is_empty());
        assert!(places(&bytes[..bytes.len() - 1], Permissions::default()).is_empty());
    }
}
