//! The objects that a store has on disk: its packs, and the loose objects of earlier formats.
//!
//! The store lies in the workspace, where anyone may have changed it. So every read is checked against its id, and a
//! link or a pipe among the files is refused.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::{
    call::Call,
    error::{IoContext, Result, error, fail},
    fs::{apply::Sink, body::PIECE_BYTES, remove},
    git::{HashKind, Id, LooseObjects, ObjectHasher, ObjectKind, OpenObject, PackFile},
};

/// The store's format fixes its hash, whichever hash the workspace's repository has.
pub const HASH_KIND: HashKind = HashKind::Sha1;

pub struct Objects {
    /// The pack with the most objects comes first. A damaged pack is left out.
    pub packs: Vec<PackFile>,
    pub loose: LooseObjects,
    pub loose_ids: BTreeSet<Id>,
}

/// Where one copy of an object lies.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Pack(&'a PackFile),
    Loose(&'a LooseObjects),
}

impl Objects {
    pub fn open(folder: &Path) -> Result<Self> {
        let mut loose_ids = BTreeSet::new();
        for (group, entry) in entries_of(folder)? {
            if group.starts_with(LooseObjects::STAGING_PREFIX) {
                remove::file(&entry.path())?;
            } else if group.len() == 2 {
                require(&entry, fs::FileType::is_dir)?;
                for (name, entry) in entries_of(&entry.path())? {
                    if let Some(id) = parse_id(format!("{group}{name}").as_bytes()) {
                        require(&entry, fs::FileType::is_file)?;
                        loose_ids.insert(id);
                    }
                }
            }
        }
        let packs = folder.join("pack");
        entries_of(&packs)?.iter().try_for_each(|(_, entry)| require(entry, fs::FileType::is_file))?;
        Ok(Self { packs: packs_in(&packs)?, loose: LooseObjects::new(folder.to_owned(), HASH_KIND), loose_ids })
    }

    pub fn pack_of(&self, id: Id) -> Option<&PackFile> {
        self.packs.iter().find(|pack| pack.holds(id))
    }

    /// Whether one of the packs that `counts` picks has a sound copy.
    pub fn has_sound(&self, call: &Call, id: Id, counts: impl Fn(&PackFile) -> bool) -> Result<bool> {
        for pack in self.packs.iter().filter(|pack| pack.holds(id) && counts(pack)) {
            if Place::Pack(pack).is_sound(call, id)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn places_of(&self, id: Id) -> impl Iterator<Item = Place<'_>> {
        let packs = self.packs.iter().filter(move |pack| pack.holds(id)).map(Place::Pack);
        packs.chain(self.loose_ids.contains(&id).then_some(Place::Loose(&self.loose)))
    }

    /// Gives `sink` the content, and fails afterwards if that was not the object's.
    pub fn read(&self, call: &Call, id: Id, kind: ObjectKind, sink: Sink) -> Result<()> {
        let failure =
            |problem| error!(CheckpointDamaged, "The {kind} {id} in {} is {problem}", self.folder().display());
        let mut places = self.places_of(id).peekable();
        while let Some(place) = places.next() {
            // A sink cannot take anything back, so a copy is tried first while there is another.
            if places.peek().is_none() || place.is_sound(call, id)? {
                let object = place.open(id)?.filter(|object| object.kind == kind).ok_or_else(|| failure("damaged"))?;
                return if place.pour(call, id, object, sink)? { Ok(()) } else { Err(failure("damaged")) };
            }
        }
        Err(failure("missing"))
    }

    fn folder(&self) -> &Path {
        self.loose.folder()
    }
}

impl<'a> Place<'a> {
    /// `None` if the object is damaged.
    pub fn open(self, id: Id) -> Result<Option<OpenObject<'a>>> {
        let opened = match self {
            Self::Pack(pack) => pack.open_object(id),
            Self::Loose(loose) => {
                loose.open(id).map(|it| OpenObject { kind: it.kind, size: it.size, content: Box::new(it.content) })
            }
        };
        self.unless_damaged(id, opened)
    }

    /// Gives `sink` the content, and says whether that was the object's.
    pub fn pour(self, call: &Call, id: Id, object: OpenObject, sink: Sink) -> Result<bool> {
        // Asking for one byte more reaches the stream's own checksum.
        let most = object.size.saturating_add(1);
        let mut content = object.content.take(most);
        let mut piece = vec![0; most.min(PIECE_BYTES as u64) as usize];
        let mut hasher = ObjectHasher::new(HASH_KIND, object.kind, object.size);
        loop {
            call.check()?;
            match self.unless_damaged(id, content.read(&mut piece))? {
                None => return Ok(false),
                Some(0) => return Ok(hasher.finish() == id),
                Some(count) => {
                    hasher.update(&piece[..count]);
                    sink(&piece[..count])?;
                }
            }
        }
    }

    pub fn is_sound(self, call: &Call, id: Id) -> Result<bool> {
        self.open(id)?.map_or(Ok(false), |object| self.pour(call, id, object, &mut |_| Ok(())))
    }

    /// A failure of the system says nothing against the object, and pruning must not take it for lost.
    fn unless_damaged<T>(self, id: Id, outcome: io::Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(cause) if cause.raw_os_error().is_none() && cause.kind() != io::ErrorKind::OutOfMemory => Ok(None),
            failure => failure.unless_missing("read", &self.file_of(id)),
        }
    }

    fn file_of(self, id: Id) -> PathBuf {
        match self {
            Self::Pack(pack) => pack.files()[0].clone(),
            Self::Loose(loose) => loose.file_of(id),
        }
    }
}

/// `None` unless the text is a whole id of the store's kind.
pub fn parse_id(text: &[u8]) -> Option<Id> {
    (text.len() == HASH_KIND.len_in_hex()).then(|| Id::from_hex(text).ok()).flatten()
}

/// The sound packs of a folder. The pack with the most objects comes first.
pub fn packs_in(folder: &Path) -> Result<Vec<PackFile>> {
    let mut packs = Vec::new();
    for (name, entry) in entries_of(folder)? {
        if name.ends_with(".idx") && entry.path().is_file() && entry.path().with_extension("pack").is_file() {
            packs.extend(PackFile::open(&entry.path(), HASH_KIND)?);
        }
    }
    packs.sort_by_key(|pack| Reverse(pack.object_count()));
    Ok(packs)
}

pub fn entries_of(folder: &Path) -> Result<Vec<(String, fs::DirEntry)>> {
    let named = |entry: fs::DirEntry| (entry.file_name().into_string().unwrap_or_default(), entry);
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| entry.map(named)).collect());
    Ok(entries.unless_missing("list", folder)?.unwrap_or_default())
}

/// Refuses an entry of another kind, since opening it would follow a link, or wait for ever on a pipe.
fn require(entry: &fs::DirEntry, is_expected: fn(&fs::FileType) -> bool) -> Result<()> {
    if !entry.file_type().is_ok_and(|kind| is_expected(&kind)) {
        fail!(
            UnsafePath,
            "Cannot use the checkpoints' files: {} is a symlink or of the wrong kind",
            entry.path().display()
        );
    }
    Ok(())
}
