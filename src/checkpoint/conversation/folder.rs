//! The folder `.codeep/checkpoints`, and the reading, writing and deleting of its files.
//!
//! A cloned repository can bring its own `.codeep`, so nothing is written or deleted through a link.
//!
//! A read takes from the backup whatever the folder has lost. A write first brings that back.

use std::{
    collections::HashSet,
    fs::{self, File, Metadata},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use super::{
    agreement::Agreement,
    copies::{self, Side, TrueCopy},
    document, id,
    layout::Layout,
    shared::record::Record,
};
use crate::{
    call::Call,
    checkpoint::{backup::Backup, unreadable::unless_unreadable},
    error::{Error, IoContext, Result},
    fs::{
        RepoPath,
        atomic::{self, Survives},
        confined,
        mutex::FileMutex,
        remove, special,
    },
    git::{self, Home, Id},
    tree::own_folders,
};

const LOCATION: &RepoPath = RepoPath::from_checked(b".codeep/checkpoints");
/// A writer holds `.writer-N.mutex` while it fills `.writer-N.staging`.
const WRITER_PREFIX: &str = ".writer-";

pub enum Stored {
    /// The JSON text, unchecked.
    Whole(Vec<u8>),
    Shared(Record),
}

/// One call's view of the folder.
pub struct Folder {
    workspace: PathBuf,
    path: PathBuf,
    call: Call,
    in_repository: OnceLock<Result<Option<(Home, Backup)>>>,
    /// This call has seen that the folder and its backup have the same checkpoints.
    is_in_step: AtomicBool,
}

impl Folder {
    pub fn new(call: &Call, workspace: PathBuf) -> Self {
        let path = LOCATION.under(&workspace);
        Self { workspace, path, call: call.clone(), in_repository: OnceLock::new(), is_in_step: false.into() }
    }

    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the folder is there, and not behind a link.
    pub fn is_real(&self) -> Result<bool> {
        Ok(confined::inspect(&self.workspace, LOCATION)?.is_some_and(|metadata| metadata.is_dir()))
    }

    /// `None` outside a repository, and if a link or a file stands in the folder's way.
    fn in_repository(&self) -> Result<Option<&(Home, Backup)>> {
        let find = || {
            let is_blocked =
                |path: &RepoPath| path.under(&self.workspace).symlink_metadata().is_ok_and(|it| !it.is_dir());
            if LOCATION.parents_and_self().any(is_blocked) {
                return Ok(None);
            }
            let home = unless_unreadable(git::home_of(&self.workspace, &self.call))?.flatten();
            Ok(home.map(|home| (home.clone(), Backup::of(&self.call, &self.path, &home))))
        };
        self.in_repository.get_or_init(find).as_ref().map(Option::as_ref).map_err(Error::clone)
    }

    pub fn home(&self) -> Result<Option<&Home>> {
        Ok(self.in_repository()?.map(|(home, _)| home))
    }

    /// The commit that an unfinished merge brings into the workspace.
    pub fn merging(&self, call: &Call) -> Result<Option<Id>> {
        self.home()?.map_or(Ok(None), |home| home.merging(call))
    }

    /// It need not exist yet.
    pub fn backup(&self) -> Result<Option<&Backup>> {
        Ok(self.in_repository()?.map(|(_, backup)| backup))
    }

    /// As [`make`](Self::make), if there is a backup to bring anything back from.
    pub fn repair(&self) -> Result<()> {
        if self.has_backup()? { self.make() } else { Ok(()) }
    }

    pub fn has_backup(&self) -> Result<bool> {
        Ok(self.backup()?.and_then(Backup::mode).is_some())
    }

    /// Readies the folder for a write, and gives it and its backup the same checkpoints.
    pub fn make(&self) -> Result<()> {
        self.ready(self.is_in_step.load(Ordering::Relaxed))
    }

    /// As [`make`](Self::make), but looks at the checkpoints only if the folder is not paired with its backup.
    pub fn pair(&self) -> Result<()> {
        self.ready(true)
    }

    fn ready(&self, trusts_pairing: bool) -> Result<()> {
        self.make_folders()?;
        // The folder ignores itself, so that git neither commits, cleans nor stashes it unless told to.
        own_folders::ignore(&self.path)?;
        let Some(backup) = self.backup()? else { return Ok(()) };
        let is_paired = backup.pairing()?.is_some();
        backup.make(self.mode_within(backup.mode().filter(|_| !is_paired))?);
        if !is_paired || !trusts_pairing {
            self.bring_into_step(backup)?;
        }
        if is_paired { Ok(()) } else { backup.pair() }
    }

    /// The permissions of the folder, as far as `.codeep` lets anyone use them. It first loses those beyond `most`.
    fn mode_within(&self, most: Option<u32>) -> Result<u32> {
        let mode_of = |folder: &Path| fs::metadata(folder).map(|it| special::mode(&it)).cannot("inspect", folder);
        let own = mode_of(&self.path)?;
        let narrowed = own & most.map_or(u32::MAX, |most| most | !0o077);
        if narrowed != own {
            special::set_mode(&self.path, narrowed).cannot("set the permissions of", &self.path)?;
        }
        Ok(narrowed & mode_of(&LOCATION.parent().under(&self.workspace))? & 0o077 | 0o700)
    }

    fn bring_into_step(&self, backup: &Backup) -> Result<()> {
        let mut copies = self.true_copies()?;
        copies.retain(|copy| copy.side != Side::Both);
        if !copies.is_empty() {
            let (_held, staging) = self.free_slot()?;
            for TrueCopy { file, side, .. } in &copies {
                let (name, by) = (copies::name_of(file), copies::way_for(file, Survives::Kill));
                if *side == Side::Folder {
                    backup.save(name, by, &staging);
                } else {
                    backup.keep_replaced(name, &staging);
                    backup.bring_back(name, by, &staging)?;
                }
            }
        }
        self.is_in_step.store(true, Ordering::Relaxed);
        Ok(())
    }

    pub fn make_folders(&self) -> Result<()> {
        fs::create_dir_all(&self.workspace).cannot("create", &self.workspace)?;
        confined::make_parents(&self.workspace, LOCATION)?;
        confined::make_folder(&self.path)
    }

    /// The files that may be checkpoints, each on the side that has its true copy.
    pub fn checkpoint_files(&self) -> Result<Vec<(PathBuf, Metadata)>> {
        if let Some(agreement) = Agreement::recall(&self.path) {
            let files = self.own_files()?;
            if agreement.holds_for(files.iter().map(|(_, metadata)| metadata)) {
                self.is_in_step.store(true, Ordering::Relaxed);
                return Ok(files);
            }
        }
        let agreement = self.backup()?.and_then(|backup| Agreement::begin(&self.path, backup.path()));
        let copies = self.true_copies()?;
        let is_in_step = copies.iter().all(|copy| copy.side == Side::Both);
        self.is_in_step.store(is_in_step, Ordering::Relaxed);
        agreement.filter(|_| is_in_step).into_iter().for_each(Agreement::remember);
        Ok(copies.into_iter().map(|copy| (copy.file, copy.metadata)).collect())
    }

    /// The files on the folder's side that may be checkpoints.
    fn own_files(&self) -> Result<Vec<(PathBuf, Metadata)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path).unless_missing("list", &self.path)?.into_iter().flatten() {
            let entry = entry.cannot("list", &self.path)?;
            let file = entry.path();
            if Layout::of_file(&file).is_some() {
                let metadata = entry.metadata().unless_missing("inspect", &file)?;
                files.extend(metadata.map(|metadata| (file, metadata)));
            }
        }
        Ok(files)
    }

    fn true_copies(&self) -> Result<Vec<TrueCopy>> {
        let backup = self.backup()?;
        let mut saved = backup.map_or(Ok(HashSet::new()), |backup| backup.names_in(""))?;
        saved.retain(|name| Layout::of_file(name.as_ref()).is_some());
        let mut copies = Vec::new();
        for (file, metadata) in self.own_files()? {
            let is_saved = saved.remove(copies::name_of(&file).as_os_str());
            copies.push(match backup.filter(|_| metadata.is_file()) {
                Some(backup) if is_saved => TrueCopy::of_both(backup, file, metadata),
                Some(_) => TrueCopy { file, metadata, side: Side::Folder },
                // A link that leads nowhere stands for itself, and so is no checkpoint.
                None if metadata.is_symlink() => {
                    TrueCopy { metadata: fs::metadata(&file).unwrap_or(metadata), file, side: Side::Both }
                }
                None => TrueCopy { file, metadata, side: Side::Both },
            });
        }
        let Some(backup) = backup else { return Ok(copies) };
        for name in backup.lost_among(saved.into_iter().collect())? {
            let file = backup.path().join(name);
            let metadata = fs::symlink_metadata(&file).unless_missing("inspect", &file)?;
            copies.extend(metadata.map(|metadata| TrueCopy { file, metadata, side: Side::Backup }));
        }
        Ok(copies)
    }

    /// The files that a checkpoint may have. An id of another shape has none.
    fn files_of(&self, id: &str) -> impl Iterator<Item = (Layout, PathBuf)> {
        let layouts = Layout::ALL.into_iter().filter(|_| id::is_valid(id));
        layouts.map(move |layout| (layout, self.path.join(format!("{id}{}", layout.extension()))))
    }

    /// The true copy of one of the folder's files. `None` if there is none.
    pub fn locate(&self, file: PathBuf) -> Result<Option<PathBuf>> {
        let own = fs::symlink_metadata(&file).unless_missing("inspect", &file)?;
        if own.as_ref().is_some_and(|own| special::shared_identity(&file, own).is_some()) {
            return Ok(Some(file));
        }
        let Some(backup) = self.backup()? else { return Ok(own.map(|_| file)) };
        if let Some(own) = own {
            return Ok(Some(TrueCopy::of_both(backup, file, own).file));
        }
        let name = copies::name_of(&file);
        let saved = backup.path().join(name).is_file().then(|| name.into());
        Ok(backup.lost_among(Vec::from_iter(saved))?.pop().map(|name| backup.path().join(name)))
    }

    /// A checkpoint's files that may exist. A file that cannot be inspected is left for the caller to fail on.
    pub fn find(&self, id: &str) -> impl Iterator<Item = (Layout, PathBuf)> {
        self.files_of(id).filter(|(_, file)| !matches!(self.locate(file.clone()), Ok(None)))
    }

    /// `false` only if the checkpoint is surely absent.
    pub fn may_have(&self, id: &str) -> bool {
        self.find(id).next().is_some()
    }

    /// `None` if there is no such file.
    pub fn read(&self, id: &str) -> Result<Option<Stored>> {
        for (layout, file) in self.files_of(id) {
            let Some(file) = self.locate(file)? else { continue };
            let mut text = Vec::new();
            let found = fs::metadata(&file).and_then(|metadata| read_text(&file, &metadata, &mut text));
            match (found.unless_missing("read", &file)?, layout) {
                (Some(()), Layout::Whole) => return Ok(Some(Stored::Whole(text))),
                (Some(()), Layout::Shared) => return Ok(Some(Stored::Shared(Record::decode(&file, &text)?))),
                (None, _) => {}
            }
        }
        Ok(None)
    }

    pub fn unused_id(&self, created_at: &str) -> String {
        loop {
            let id = id::random(created_at);
            // If the folder cannot be inspected, the write that follows fails.
            if self.files_of(&id).all(|(_, file)| fs::symlink_metadata(file).is_err()) {
                return id;
            }
        }
    }

    /// The file appears only once `first` has succeeded.
    pub fn write(
        &self,
        id: &str,
        layout: Layout,
        text: &[u8],
        survives: Survives,
        first: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.collect_leftovers();
        let (_held, staging) = self.free_slot()?;
        let file = self.path.join(format!("{id}{}", layout.extension()));
        let backup = self.backup()?;
        atomic::write_after(&file, &self.path.join(&staging), text, survives, first)?;
        backup.inspect(|backup| backup.save(copies::name_of(&file), copies::way_for(&file, survives), &staging));
        Ok(())
    }

    /// Deletes a checkpoint's file on both sides, and says whether there was one.
    pub fn delete_file(&self, file: &Path) -> Result<bool> {
        let name = copies::name_of(file);
        let was_saved = self.backup()?.map_or(Ok(false), |backup| backup.delete(name))?;
        let file = self.path.join(name);
        if !self.is_real()? || fs::symlink_metadata(&file).is_ok_and(|metadata| metadata.is_dir()) {
            return Ok(was_saved);
        }
        Ok(fs::remove_file(&file).unless_missing("delete", &file)?.is_some() || was_saved)
    }

    /// Writers never wait for each other: the synchronous function runs on the event loop. A slot comes with
    /// its staging name.
    fn free_slot(&self) -> Result<(FileMutex, String)> {
        let mut number = 0;
        loop {
            match self.try_slot(number)? {
                Some(slot) => return Ok(slot),
                None => number += 1,
            }
        }
    }

    fn try_slot(&self, number: u32) -> Result<Option<(FileMutex, String)>> {
        let name = |extension| format!("{WRITER_PREFIX}{number}.{extension}");
        Ok(FileMutex::try_acquire(&self.path.join(name("mutex")))?.map(|held| (held, name("staging"))))
    }

    /// Deletes what killed writers left. Whatever resists is left for the next call.
    pub fn collect_leftovers(&self) {
        let slot_of = |name: &str| name.strip_prefix(WRITER_PREFIX)?.split_once('.')?.0.parse().ok();
        for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            if let Some(number) = entry.file_name().to_str().and_then(slot_of)
                && let Ok(Some((_held, staging))) = self.try_slot(number)
            {
                let _ = remove::file(&self.path.join(&staging));
                self.backup().ok().flatten().inspect(|backup| drop(backup.delete(staging.as_ref())));
            }
        }
    }
}

/// `None` for a file under a name of the user's.
pub fn id_of(file: &Path) -> Option<&str> {
    file.file_stem()?.to_str().filter(|stem| id::is_valid(stem))
}

/// Fills `text` with a file's text, as UTF-8. What cannot be a checkpoint gives no bytes: a pipe would
/// never end, and a UTF-16 unit takes three bytes at most.
pub fn read_text(file: &Path, metadata: &Metadata, text: &mut Vec<u8>) -> io::Result<()> {
    text.clear();
    if metadata.is_file() && metadata.len() <= 3 * document::MOST_BYTES as u64 {
        File::open(file)?.read_to_end(text)?;
    }
    if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(text) {
        *text = encoding.decode(text).0.into_owned().into_bytes();
    }
    Ok(())
}
