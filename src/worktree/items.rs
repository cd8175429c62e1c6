//! The list of a repository's items, from their records and their branches alone.

use std::path::{Path, PathBuf};

use super::own::{base, work::OwnWork};
use crate::{
    call::Call,
    error::Result,
    git::{Id, IfDamaged, Repository, names::DOT_GIT},
    tree::{ItemRecord, folder},
};

#[derive(Clone, Copy)]
pub enum Presence {
    Open,
    Evicted,
    /// The folder went without an eviction.
    Missing,
}

pub struct ItemInfo {
    pub record: ItemRecord,
    pub folder: PathBuf,
    pub presence: Presence,
    /// `None` if it cannot be told.
    pub ahead: Option<usize>,
}

/// Those whose branches exist, sorted by branch. None outside a repository.
pub fn list_items(root: &Path, call: &Call) -> Result<Vec<ItemInfo>> {
    let Some(root) = Repository::containing(root, call)? else { return Ok(Vec::new()) };
    let mut records = ItemRecord::all(&root.layout)?;
    records.sort_by(|one, other| (*one.branch).cmp(&other.branch));
    let (phase, mut items) = (call.phase("status", Some(records.len() as u64)), Vec::new());
    for record in records {
        // A branch that is damaged still exists.
        if let Some(tip) = root.branch_tip(&record.branch).map(|tip| tip.map(Some)).if_damaged(Some(None))? {
            let folder = record.folder(&root.layout);
            let ahead = tip.map_or(Ok(None), |tip| ahead(&root, &record, tip)).if_damaged(None)?;
            items.push(ItemInfo { presence: presence(&folder, &record)?, record, folder, ahead });
        }
        phase.advance(1)?;
    }
    phase.finish();
    Ok(items)
}

fn ahead(root: &Repository, ItemRecord { branch, base: name, .. }: &ItemRecord, tip: Id) -> Result<Option<usize>> {
    match OwnWork::of(root, Some(branch), tip, name, base::commit(root, name)?)? {
        Some(work) => Ok(Some(work.commits()?.len())),
        None => base::is_unborn(root, name)?.then(|| root.count_commits(tip, &[])).transpose(),
    }
}

fn presence(folder: &Path, record: &ItemRecord) -> Result<Presence> {
    Ok(match () {
        () if DOT_GIT.under(folder).exists() => Presence::Open,
        () if record.is_evicted => Presence::Evicted,
        () if folder::is_vacant(folder).if_damaged(false)? => Presence::Missing,
        () => Presence::Open,
    })
}
