//! Makes a write ready to be swapped in: a whole archive, or a manifest with the packs that must precede it.

use std::{
    fs::File,
    io::Write as _,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::task::block_in_place;

use super::{
    Chain, History, Sessions,
    archive::{self, Index, Inventory, Packed, Packing, SegmentFile},
    cache::{self, Recent},
    history::{Draft, Drafting, Lost},
    meta::Remarks,
    privacy::Denied,
    staging::Claim,
    store::{Form, MOST_REMOTE_BYTES, NewVersion, Stored, Upload},
    waiting::heavy,
};
use crate::{
    call::Call,
    error::{IoContext, Result},
};

/// What is to be stored, and as what.
pub(super) struct Write<'a> {
    pub chain: &'a Chain,
    /// `None` for a snapshot without a version.
    pub new: Option<NewVersion>,
    pub remarks: Remarks,
    pub requires: Requires,
    /// For a fork, the snapshot of its source, whose kind of history it gets.
    pub model: Option<Stored>,
    pub path: PathBuf,
    /// The segments that the files at `path` were unpacked from.
    pub reusable: Option<SegmentFile>,
}

/// What the store must hold for a write to land.
#[derive(Clone)]
pub(super) enum Requires {
    /// Whatever the rule of a commit allows: the base version, or nothing.
    Version,
    /// Also that it is the snapshot with this [id](Stored::id), or nothing if that is `None`.
    Exactly(Option<String>),
    /// As `Version`, but the only snapshot that it may replace is the one with this id.
    NothingBut(Option<String>),
    /// Nothing, not even an earlier attempt at the same write.
    NewSession,
}

impl Requires {
    pub fn exactly(stored: Option<&Stored>) -> Self {
        Self::Exactly(stored.map(Stored::id))
    }
}

pub(super) struct Staged {
    pub upload: Upload,
    /// For a manifest.
    pub draft: Option<Draft>,
}

impl Sessions {
    /// `None` if the chain must be looked at again first.
    pub(super) async fn stage(
        &self,
        call: &Call,
        write: &Write<'_>,
        stored: Option<&Stored>,
        lost: &mut Lost,
    ) -> Result<Option<Staged>> {
        let Some((new, history)) = write.new.as_ref().zip(self.settings.history.after(write.model.as_ref().or(stored)))
        else {
            return Ok(Some(Staged { upload: self.stage_archive(call, write, stored).await?, draft: None }));
        };
        let (chain, reusable) = (write.chain, write.reusable.as_ref());
        let drafting = Drafting { chain, folder: self.to_pack(chain, &write.path), reusable, new, stored, history };
        let Some(draft) = self.draft(call, &drafting, lost).await? else { return Ok(None) };
        let upload = block_in_place(|| {
            let (bytes, packed) = draft.manifest.pack(chain)?;
            self.upload(write, Form::Manifest, |mut file, path| {
                file.write_all(&bytes).cannot("write", path).map(|()| (packed, draft.inventory.clone()))
            })
        })?;
        let history = Some(history).filter(|count| *count != History::ALL);
        Ok(Some(Staged { upload: Upload { archive_size: draft.archive_size, history, ..upload }, draft: Some(draft) }))
    }

    async fn stage_archive(&self, call: &Call, write: &Write<'_>, stored: Option<&Stored>) -> Result<Upload> {
        let (chain, store_folder) = (write.chain, self.backend.folder());
        let form = match stored.map(|stored| stored.form) {
            Some(Form::Manifest) => Form::ArchiveAfterManifest,
            // Before the swap, since afterwards nothing would remind the next writer.
            Some(Form::ArchiveAfterManifest) if self.sweep(call, chain).await.is_err() => Form::ArchiveAfterManifest,
            _ => Form::Archive,
        };
        let previous = match store_folder {
            None => cache::archives().get(&self.folder(&chain.session).path),
            // An archive that cannot be opened only costs a full commit.
            Some(root) if stored.is_some() => (self.backend.fetch(call, chain, root).await.ok().flatten())
                .map(|(fetched, file)| Recent { file: Arc::new(file), content_hash: fetched.content_hash }),
            Some(_) => None,
        };
        heavy(call, |call| {
            let previous = previous.and_then(|recent| Some((Index::read(&recent.file)?, recent)));
            let mut ancestors = Vec::from_iter(stored.and_then(Stored::as_ancestor));
            let parent =
                previous.as_ref().filter(|(_, it)| stored.is_some_and(|stored| stored.content_hash == it.content_hash));
            ancestors.extend(parent.iter().flat_map(|(index, _)| &index.ancestors));
            let previous = previous.map(|(index, recent)| SegmentFile::of_archive(recent.file, &index));
            let packing = Packing {
                folder: self.to_pack(chain, &write.path),
                reusable: write.reusable.as_ref().or(previous.as_ref()),
                ancestors,
                note: write.new.as_ref().map_or("", |new| new.turn_key.json()),
                most_bytes: if store_folder.is_some() { u64::MAX } else { MOST_REMOTE_BYTES },
                is_durable: store_folder.is_some(),
            };
            self.upload(write, form, |file, path| {
                archive::pack(call, &packing, file, path).map(|(packed, inventory)| (packed, inventory.into()))
            })
        })
        .await
    }

    /// Has `fill` write the file, where the back end can take it from.
    fn upload(
        &self,
        write: &Write,
        form: Form,
        fill: impl FnOnce(&File, &Path) -> Result<(Packed, Arc<Inventory>)>,
    ) -> Result<Upload> {
        let scratch =
            self.backend.folder().map_or_else(|| Claim::scratch(&self.settings.state_dir), Claim::scratch_in_store)?;
        let path = scratch.path().join("archive");
        let file = File::create_new(&path).cannot("create", &path)?;
        let (packed, inventory) = fill(&file, &path)?;
        let in_store = |store| Denied::in_store(store, &write.path, &self.settings.state_dir, inventory.denied);
        let denied = self.backend.folder().map(in_store).unwrap_or_default();
        denied.take_from_file(&file).cannot("write", &path)?;
        let (new, remarks) = (write.new.clone(), write.remarks.clone());
        Ok(Upload {
            new,
            remarks,
            form,
            archive_size: packed.size,
            history: None,
            packed,
            inventory,
            denied,
            file: Arc::new(file),
            path,
            scratch,
        })
    }
}
