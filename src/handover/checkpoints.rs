//! The calls that remove a worktree or bring one back, with its checkpoints.
//!
//! The checkpoints' backup goes with the worktree's git folder. So their own folder must be whole before a removal, and
//! needs a new backup afterwards.

use crate::{
    checkpoint::{renew_backup, repair_all_in},
    error::Result,
    git::Id,
    worktree::{AgentWorktree, IsolatedWorktree, Opened, Setup, Unsaved},
};

pub fn open(item: &IsolatedWorktree, setup: &Setup) -> Result<Opened> {
    let opened = item.open(setup)?;
    if matches!(opened, Opened::Restored) {
        renew_backup(&item.call, &item.folder);
    }
    Ok(opened)
}

pub fn recover(item: &IsolatedWorktree, id: &str, setup: &Setup) -> Result<()> {
    item.recover(id, setup).inspect(|()| renew_backup(&item.call, &item.folder))
}

pub fn remove(item: &IsolatedWorktree, unsaved: Unsaved) -> Result<()> {
    repair_all_in(&item.call, &item.folder);
    item.remove(unsaved)
}

pub fn evict(item: &IsolatedWorktree) -> Result<Option<Id>> {
    repair_all_in(&item.call, &item.folder);
    item.evict()
}

pub fn merge(agents: &AgentWorktree, id: &str) -> Result<bool> {
    repair_all_in(&agents.call, &agents.folder(id));
    agents.merge(id)
}

pub fn cleanup(agents: &AgentWorktree, id: &str, unsaved: Unsaved) -> Result<()> {
    repair_all_in(&agents.call, &agents.folder(id));
    agents.cleanup(id, unsaved)
}
