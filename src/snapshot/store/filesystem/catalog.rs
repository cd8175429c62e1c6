//! Lists a folder's chains as its entries are read.

use std::{
    collections::HashSet,
    fs::{self, DirEntry, ReadDir},
    sync::Arc,
};

use async_trait::async_trait;
use tokio::task::block_in_place;

use super::{
    Filesystem,
    layout::{self, Layout},
};
use crate::{
    call::Call,
    error::{Code, IoContext, Result},
    snapshot::{
        Chain, Epoch, SessionId, archive,
        store::{Catalog, Listed, Pages, Stored, catalog::PAGE, packs::FOLDER_SUFFIX},
    },
};

#[async_trait]
impl Catalog for Filesystem {
    fn list(self: Arc<Self>, prefix: String) -> Box<dyn Pages> {
        Box::new(Entries { layout: self.layout.clone(), prefix, open: None, versioned: None })
    }

    async fn later_epochs(&self, _: &Call, session: &SessionId) -> Result<Vec<Chain>> {
        let names = block_in_place(|| self.layout.names_of(session))?;
        let stems = names.iter().filter_map(|it| it.strip_suffix(".meta.json").or(it.strip_suffix(FOLDER_SUFFIX)));
        Ok(stems.filter_map(|stem| Chain::from_stem(session, stem)).filter(|it| it.epoch != Epoch::FIRST).collect())
    }
}

struct Entries {
    layout: Layout,
    prefix: String,
    open: Option<ReadDir>,
    /// The stems of all versioned archives. Read once, and only if a meta file has lost its archive.
    versioned: Option<HashSet<String>>,
}

#[async_trait]
impl Pages for Entries {
    async fn next(&mut self, call: &Call) -> Result<Option<Vec<Listed>>> {
        block_in_place(|| {
            if self.open.is_none() {
                self.layout.require_present()?;
                self.open = layout::if_present(fs::read_dir(&self.layout.root), &self.layout.root)?;
            }
            let (entries, mut page) = (Vec::from_iter(self.open.iter_mut().flatten().take(PAGE)), None);
            for entry in entries {
                call.check()?;
                let entry = entry.cannot("list", &self.layout.root)?;
                page.get_or_insert_with(Vec::new).extend(self.listed(&entry)?);
            }
            Ok(page)
        })
    }
}

impl Entries {
    /// One of a chain's files stands for it: the meta file, or else an archive from before those.
    fn listed(&mut self, entry: &DirEntry) -> Result<Option<Listed>> {
        let name = entry.file_name();
        let Some(name) = name.to_str().filter(|name| name.starts_with(&self.prefix)) else { return Ok(None) };
        let stem = match name.strip_suffix(".tar.gz") {
            Some(stem) => self.is_on_its_own(entry, name, stem)?.then_some(stem),
            None => name.strip_suffix(".meta.json"),
        };
        let Some(chain) = stem.and_then(Chain::parse) else { return Ok(None) };
        match self.layout.glance(&chain) {
            Ok(Some(filed)) => return Ok(Some(Listed::new(chain, &filed.stored))),
            Ok(None) if !self.has_versioned_archive(&chain)? => return Ok(None),
            Err(error) if !matches!(error.code, Code::SnapshotDamaged | Code::AccessDenied) => return Err(error),
            _ => {}
        }
        // It is damaged or private, but not absent, and whoever wants to mend or delete it must be able to find it.
        let damaged = |file| Listed::new(chain, &Stored { size: 0, ..layout::completed(Stored::default(), &file) });
        Ok(entry.metadata().unless_missing("inspect", &entry.path())?.map(damaged))
    }

    /// Whether `name` is the archive of the session `stem`, from before meta files.
    fn is_on_its_own(&self, entry: &DirEntry, name: &str, stem: &str) -> Result<bool> {
        if self.layout.meta_path(stem).exists() {
            return Ok(false);
        }
        // `s1.v2.tar.gz` can also be version 2 of `s1`. Its first entry tells.
        Ok(layout::versioned_stem(name).is_none() || archive::is_of(&entry.path(), stem)?)
    }

    fn has_versioned_archive(&mut self, chain: &Chain) -> Result<bool> {
        if self.versioned.is_none() {
            let names = self.layout.names(&self.prefix)?;
            self.versioned =
                Some(names.iter().filter_map(|it| layout::versioned_stem(it)).map(str::to_owned).collect());
        }
        Ok(self.versioned.as_ref().is_some_and(|stems| stems.contains(&chain.to_string())))
    }
}
