//! Compare-and-swap: look at what is stored, judge, and write only if that is still what is stored.

use std::{fs::File, sync::Arc};

use super::{
    Chain, Sessions,
    archive::{self, Ancestor, Packing},
    cache::{self, Recent},
    meta::Remarks,
    retry::{Attempts, Retry},
    staging::Claim,
    store::{MOST_REMOTE_BYTES, Place, Step, Stored, Swap, Upload},
    threads::{at_length, briefly},
};
use crate::{
    error::{Code, IoContext, Result, fail},
    fault,
};

/// How often a write may find that the store has changed, in a way that still allows it.
const MOST_LOST_RACES: u32 = 5;

pub enum Commit {
    Landed(Stored),
    /// Another attempt of the same turn is stored.
    Already(Stored),
    Conflict(Stored),
}

/// What keeps `step` from being written over `stored`, if anything does. No step means a write without a version.
fn obstacle(stored: Option<&Stored>, step: Option<&Step>) -> Option<Commit> {
    let stored = stored?;
    let base_version = step.map_or(0, |step| step.version - 1);
    if step.is_some_and(|step| stored.version == step.version && stored.turn_key.as_ref() == Some(&step.turn_key)) {
        return Some(Commit::Already(stored.clone()));
    }
    (stored.version != base_version).then(|| Commit::Conflict(stored.clone()))
}

/// One write, across its attempts.
struct Publication<'a> {
    sessions: &'a Sessions,
    chain: &'a Chain,
    step: Option<Step>,
    remarks: Remarks,
    upload: Option<Arc<Upload>>,
    /// A swap failed without saying whether it took effect.
    in_doubt: bool,
}

impl Sessions {
    pub(super) async fn publish(
        &self,
        policy: Retry,
        chain: &Chain,
        step: Option<Step>,
        remarks: Remarks,
    ) -> Result<Commit> {
        let mut publication = Publication { sessions: self, chain, step, remarks, upload: None, in_doubt: false };
        let (mut attempts, mut lost_races) = (Attempts::new(policy), 0);
        while lost_races < MOST_LOST_RACES {
            match publication.attempt().await {
                Ok(Some(commit)) => return Ok(commit),
                Ok(None) => lost_races += 1,
                Err(error) => attempts.after(error).await?,
            }
        }
        fail!(StoreUnavailable, "Cannot store {chain}: other writers changed it {MOST_LOST_RACES} times in a row")
    }
}

impl Publication<'_> {
    /// `None` if the store changed between the look and the write.
    async fn attempt(&mut self) -> Result<Option<Commit>> {
        let backend = &self.sessions.backend;
        let stored = backend.head(self.chain).await?;
        if let (Some(upload), Some(stored)) = (&self.upload, &stored)
            && self.has_landed(upload, stored).await?
        {
            return Ok(Some(self.landed(upload).await));
        }
        if let Some(obstacle) = obstacle(stored.as_ref(), self.step.as_ref()) {
            backend.tidy_up(&self.chain.session).await;
            return Ok(Some(obstacle));
        }
        let upload = match self.upload.take() {
            Some(upload) => upload,
            None => Arc::new(self.pack(stored.as_ref()).await?),
        };
        fault::point("commit-staged");
        let swap = backend.swap(self.chain, stored.as_ref(), &upload).await;
        // A folder's swap consumes the staged archive, so after a failure there it is packed anew.
        let is_spent = swap.is_err() && !upload.path.exists();
        self.in_doubt |= swap.as_ref().is_err_and(|error| error.code == Code::StoreUnavailable);
        self.upload = (!is_spent).then(|| upload.clone());
        match swap? {
            Swap::Done => Ok(Some(self.landed(&upload).await)),
            Swap::Stale => Ok(None),
        }
    }

    async fn landed(&self, upload: &Upload) -> Commit {
        self.sessions.backend.announce(self.chain, upload).await;
        let stored = upload.as_stored();
        let recent = Recent { file: upload.file.clone(), size: stored.size, content_hash: stored.content_hash.clone() };
        self.sessions.remember(self.chain, recent);
        Commit::Landed(stored)
    }

    /// No two archives have the same bytes, so the hash tells this write from any other, a twin's included.
    async fn has_landed(&self, upload: &Upload, stored: &Stored) -> Result<bool> {
        let own_hash = &upload.packed.content_hash;
        let overtaken = self.step.as_ref().filter(|step| self.in_doubt && stored.version > step.version);
        let Some(&Step { version, .. }) = overtaken else { return Ok(stored.content_hash.as_ref() == Some(own_hash)) };

        let ancestors = match self.sessions.download(self.chain).await? {
            Some((_, file)) => briefly(move || Ok(archive::ancestors(&file))).await?,
            None => Vec::new(),
        };
        let Some(ancestor) = ancestors.iter().find(|ancestor| ancestor.version == version) else {
            let (chain, now) = (self.chain, stored.version);
            fail!(
                StoreFailed,
                "Cannot tell whether version {version} of {chain} is this write, whose reply was lost: the store is now at version {now}"
            );
        };
        Ok(Some(*ancestor) == Ancestor::new(version, own_hash))
    }

    async fn pack(&self, stored: Option<&Stored>) -> Result<Upload> {
        let Sessions { backend, settings } = self.sessions;
        let folder = self.sessions.folder(self.chain);
        let (root, most_bytes, previous) = match backend.place() {
            Place::Remote => (settings.state_dir.clone(), MOST_REMOTE_BYTES, cache::shared().get(&folder.path)),
            Place::Folder(root) => {
                // An archive that cannot be opened only costs a full commit.
                let fetched = backend.fetch(self.chain, root).await.ok().flatten();
                let recent = |(it, file): (Stored, File)| Recent {
                    file: Arc::new(file),
                    size: it.size,
                    content_hash: it.content_hash,
                };
                (root.to_owned(), u64::MAX, fetched.map(recent))
            }
        };
        let parent = stored.and_then(|it| Ancestor::new(it.version, it.content_hash.as_ref()?));
        let previous_is_parent = previous.as_ref().zip(stored).is_some_and(|(a, b)| a.content_hash == b.content_hash);
        let (step, remarks, limits) = (self.step.clone(), self.remarks.clone(), settings.limits);
        let is_durable = matches!(backend.place(), Place::Folder(_));
        at_length(move || {
            let scratch = Claim::scratch(&root)?;
            let path = scratch.path().join("archive");
            let file = File::create_new(&path).cannot("create", &path)?;
            let packing = Packing {
                source: &folder.path,
                root_name: folder.id.as_str(),
                previous: previous.as_ref().map(|recent| &*recent.file),
                parent,
                previous_is_parent,
                note: step.as_ref().map_or("", |step| step.turn_key.json()),
                limits,
                most_bytes,
                is_durable,
            };
            let packed = archive::pack(&packing, &file, &path)?;
            Ok(Upload { step, remarks, packed, file: Arc::new(file), path, scratch })
        })
        .await
    }
}
