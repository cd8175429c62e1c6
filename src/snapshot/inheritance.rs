//! Excluded files belong to one session. They go with its delete, and never pass to a later session with its id.

use std::path::Path;

use serde::Serialize;

use super::{
    Chain, Epoch, SessionId, Sessions, Version,
    archive::Ancestor,
    fetched::Fetched,
    holding::{Holding, Sources},
    json, local,
    waiting::heavy,
};
use crate::{call::Call, error::Result, fs::remove};

/// In a folder of which `dehydrate` has left only the excluded files.
const ORIGIN_FILE: &str = ".ps-snapshot-version.origin";

/// The snapshot that a folder's excluded files were last beside.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Provenance {
    pub epoch: Epoch,
    pub version: Version,
    pub content_hash: Option<String>,
    /// The newest turn that it has.
    pub attempt: Option<String>,
}

impl Provenance {
    pub fn without_version(epoch: Epoch) -> Self {
        Self { epoch, version: Version::NONE, content_hash: None, attempt: None }
    }

    pub fn read(folder: &Path) -> Result<Option<Self>> {
        Ok(local::read(folder, ORIGIN_FILE)?.and_then(|object| {
            Some(Self {
                epoch: Epoch::new(object.get("epoch")?).ok()?,
                version: Version::stored(object.get("version")?)?,
                content_hash: object.get("contentHash"),
                attempt: object.get("attempt"),
            })
        }))
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        local::write(folder, ORIGIN_FILE, json::to_text(self).as_bytes())
    }
}

impl Sessions {
    /// Whether the folder that takes this one's place gets its excluded files. That folder has `fetched`, or is empty.
    pub(super) async fn inherits(&self, call: &Call, holding: &Holding<'_>, fetched: Option<&Fetched>) -> Result<bool> {
        if holding.is_at(fetched.map(|it| &it.stored))
            || heavy(call, |call| self.settings.exclude.find(call, &holding.folder.path)).await?.is_empty()
        {
            return Ok(true);
        }
        if holding.is_foreign() {
            return Ok(false);
        }
        let (chain, Some(origin)) = (holding.chain, holding.origin()) else { return Ok(true) };
        if origin.epoch != chain.epoch {
            let earlier = Chain { session: chain.session.clone(), epoch: origin.epoch };
            return Ok(self.probe(call, &earlier).await?.is_some());
        }
        let Some(fetched) = fetched.filter(|it| it.stored.version >= origin.version) else { return Ok(false) };
        let number = origin.version.get();
        let own = origin.content_hash.as_ref().and_then(|hash| Ancestor::new(number, hash));
        let mut line = fetched.stored.as_ancestor().into_iter().chain(fetched.ancestors());
        match (own.zip(line.find(|it| it.version == number)), &origin.attempt) {
            (Some((own, stored)), _) => Ok(own == stored),
            (None, Some(attempt)) => {
                heavy(call, |call| Ok(self.ledger_of(call, chain, fetched)?.has_attempt(attempt))).await
            }
            (None, None) => Ok(!holding.sources.is_deleted),
        }
    }

    /// Tells the session's folder that this worker has deleted `only` one epoch, or all.
    pub(super) fn disinherit(&self, call: &Call, session: &SessionId, only: Option<Epoch>) -> Result<()> {
        let path = self.folder(session).path;
        let sources = Sources::read(&path)?;
        let epoch = sources.left_by.as_ref().map_or(sources.epoch(), |origin| origin.epoch);
        if sources.owner() != Some(&self.owner(session)) || only.is_some_and(|only| only != epoch) {
            return Ok(());
        }
        if sources.has_own_marker() {
            local::note_deleted(&path);
        }
        self.settings.exclude.find(call, &path)?.iter().try_for_each(|it| remove::tree(&it.under(&path)))?;
        sources.left_by.map_or(Ok(()), |_| remove::file(&path.join(ORIGIN_FILE)))
    }
}
