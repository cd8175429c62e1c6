//! Lists a container's chains, a page of the service's own at a time.

use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;

use super::{
    Objects,
    client::{ListedObject, Page},
    side_by_side,
};
use crate::{
    call::Call,
    error::{Code, Result},
    snapshot::{
        Chain, Epoch, SessionId,
        store::{Backend, Catalog, Listed, Pages, packs::FOLDER_SUFFIX},
    },
};

impl Objects {
    fn chain_at(&self, key: &str) -> Option<Chain> {
        let (stem, _) = key.strip_prefix(&self.prefix)?.rsplit_once(".tar.")?;
        Chain::parse(stem).filter(|chain| self.archive_key(chain).is_ok_and(|own| own == key))
    }

    fn chain_with_packs_in(&self, folder: &str) -> Option<Chain> {
        Chain::parse(folder.strip_prefix(&self.prefix)?.strip_suffix('/')?.strip_suffix(FOLDER_SUFFIX)?)
    }

    /// A list has no metadata, and a manifest's own length says nothing about its session. So that takes a look.
    async fn listed(&self, call: &Call, object: &ListedObject, has_packs: bool) -> Result<Option<Listed>> {
        let Some(chain) = self.chain_at(&object.key) else { return Ok(None) };
        let listed = Listed { chain, size: object.size, stored_at: object.modified };
        if !has_packs {
            return Ok(Some(listed));
        }
        let size = match self.head(call, &listed.chain).await {
            Err(error) if error.code == Code::SnapshotDamaged => Some(0),
            head => head?.stored.map(|stored| stored.archive_size()),
        };
        Ok(size.map(|size| Listed { size, ..listed }))
    }
}

#[async_trait]
impl Catalog for Objects {
    fn list(self: Arc<Self>, prefix: String) -> Box<dyn Pages> {
        // No key can hold what `key` refuses.
        Box::new(Keys { prefix: self.key(&prefix).ok(), store: self, token: None, with_packs: HashSet::new() })
    }

    async fn later_epochs(&self, call: &Call, session: &SessionId) -> Result<Vec<Chain>> {
        let Page { objects, folders, .. } = self.client.list(call, &self.key(&format!("{session}.e"))?).await?;
        let with_packs = folders.iter().filter_map(|folder| self.chain_with_packs_in(folder));
        let chains = objects.iter().filter_map(|object| self.chain_at(&object.key)).chain(with_packs);
        Ok(chains.filter(|chain| chain.session == *session && chain.epoch != Epoch::FIRST).collect())
    }
}

struct Keys {
    store: Arc<Objects>,
    /// `None` after the last page.
    prefix: Option<String>,
    token: Option<String>,
    /// The keys of the chains whose packs have been seen. They sort after those, and so may be on a later page.
    with_packs: HashSet<String>,
}

#[async_trait]
impl Pages for Keys {
    async fn next(&mut self, call: &Call) -> Result<Option<Vec<Listed>>> {
        let Self { store, prefix: Some(prefix), token, with_packs } = self else { return Ok(None) };
        let Page { objects, folders, next } = store.client.page(call, prefix, token.as_deref()).await?;
        with_packs.extend(folders.iter().filter_map(|it| store.archive_key(&store.chain_with_packs_in(it)?).ok()));
        let looks = objects.iter().map(|object| store.listed(call, object, with_packs.contains(&object.key)));
        let page = side_by_side(looks.collect()).await?;
        with_packs.retain(|key| objects.last().is_none_or(|last| *key > last.key));
        self.prefix.take_if(|_| next.is_none());
        self.token = next;
        Ok(Some(page.into_iter().flatten().collect()))
    }
}
