//! Moving a checked-out branch to any commit, with its files. Uncommitted work stays, or the move is refused.

use super::checkout::{Checkout, Destination};
use crate::{
    error::Result,
    git::{Head, Id, WriteVerbs},
    tree::{
        journal::step::{Landed, Step},
        locked::{LockedTree, Owner},
        update::{apply::despite_saves, plan::OnEdit},
    },
};

#[derive(Clone, Copy)]
pub struct Switch<'a> {
    pub from: &'a Head,
    pub to: Id,
    /// An item's submodules come along, and the user's stay, as under git.
    pub owner: Owner,
    pub on_edit: OnEdit,
    /// For the reflog.
    pub reason: &'a str,
}

impl LockedTree {
    /// Rejects where the switch would, and changes nothing. `to` may be just the commit's tree.
    pub fn check_switch(&self, switch: Switch<'_>) -> Result<()> {
        despite_saves(|| self.prepare_switch(switch).map(drop))
    }

    /// `false` if HEAD is no longer at `from`.
    pub(in crate::tree) fn switch(&self, switch: Switch<'_>, completes: Option<&Landed>) -> Result<bool> {
        despite_saves(|| {
            let Some(checkout) = self.prepare_switch(switch)? else { return Ok(false) };
            let step = Step::Switch { merging: checkout.merging.clone(), completes: completes.cloned() };
            checkout.run(&step, "checkout", || {
                self.remember_origin(switch.from)?;
                self.move_head(switch.from, switch.to, switch.reason).map(|()| true)
            })
        })
    }

    fn prepare_switch(&self, Switch { from, to, owner, on_edit, .. }: Switch<'_>) -> Result<Option<Checkout<'_>>> {
        let changes = &self.changes(from.commit, to)?;
        Checkout::prepare(self, &Destination { from, tip: to, to, changes, owner, on_edit, makes_merge_commit: false })
    }
}
