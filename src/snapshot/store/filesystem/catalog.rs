//! Lists a folder's chains as its entries are read, without holding their names.

use std::{
    fs::{self, DirEntry, File, ReadDir},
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
        Box::new(Entries { layout: self.layout.clone(), prefix, open: None })
    }

    async fn later_epochs(&self, _: &Call, session: &SessionId) -> Result<Vec<Chain>> {
        let names = block_in_place(|| self.layout.names(session))?;
        let stems = names.iter().filter_map(|it| it.strip_suffix(".meta.json").or(it.strip_suffix(FOLDER_SUFFIX)));
        Ok(stems.filter_map(|stem| Chain::from_stem(session, stem)).filter(|it| it.epoch != Epoch::FIRST).collect())
    }
}

struct Entries {
    layout: Layout,
    prefix: String,
    open: Option<ReadDir>,
}

#[async_trait]
impl Pages for Entries {
    async fn next(&mut self, call: &Call) -> Result<Option<Vec<Listed>>> {
        let Self { layout, prefix, open } = self;
        block_in_place(|| {
            if open.is_none() {
                *open = layout::if_present(fs::read_dir(&layout.root), &layout.root)?;
            }
            let mut page = None;
            for entry in open.iter_mut().flatten().take(PAGE) {
                call.check()?;
                page.get_or_insert_with(Vec::new).extend(listed(layout, prefix, &entry.cannot("list", &layout.root)?)?);
            }
            Ok(page)
        })
    }
}

/// One of a chain's files stands for it: the meta file, or else an archive from before those.
fn listed(layout: &Layout, prefix: &str, entry: &DirEntry) -> Result<Option<Listed>> {
    let name = entry.file_name();
    let Some(name) = name.to_str().filter(|name| name.starts_with(prefix)) else { return Ok(None) };
    let is_on_its_own = |stem: &&str| {
        // `s1.v2.tar.gz` can also be version 2 of `s1`. Its first entry tells.
        let is_rooted_here = || File::open(entry.path()).is_ok_and(|file| archive::is_of(file, stem));
        !layout.meta_path(stem).exists() && (layout::versioned_stem(name).is_none() || is_rooted_here())
    };
    let stem = name.strip_suffix(".meta.json").or_else(|| name.strip_suffix(".tar.gz").filter(is_on_its_own));
    let Some(chain) = stem.and_then(Chain::parse) else { return Ok(None) };
    let stored = match layout.describe(&chain) {
        // It is not absent, and whoever wants to mend or delete it must be able to find it.
        Err(error) if error.code == Code::SnapshotDamaged => {
            entry.metadata().ok().map(|file| Stored { size: 0, ..layout::completed(Stored::default(), &file) })
        }
        found => found?.map(|filed| filed.stored),
    };
    Ok(stored.map(|stored| Listed::new(chain, &stored)))
}
