//! Moving a checked-out branch to any commit, with its files. Uncommitted work stays, or the move is refused.

use super::checkout::{Checkout, Destination};
use crate::{
    error::Result,
    git::{Change, Head, Id, MERGE_HOOK, WriteVerbs},
    tree::{
        journal::step::{Landed, Step},
        locked::{LockedTree, Owner},
        submodules,
        update::{apply::despite_saves, backups::Backups, plan::OnEdit, undo::restore_from},
    },
};

#[derive(Clone, Copy)]
pub struct Switch<'a> {
    pub from: &'a Head,
    pub to: Id,
    pub owner: Owner,
    pub on_edit: OnEdit,
    /// For the reflog.
    pub reason: &'a str,
}

/// What a switch is a part of.
#[derive(Clone, Copy)]
pub(in crate::tree) enum Part<'a> {
    OfNothing,
    /// A squash or a rebase arrives, about which the merge hook is asked.
    OfMerge,
    /// The item follows this landing.
    OfLanding(&'a Landed),
    /// The item goes to a commit that is to be verified. Its files keep their backups.
    ToTrial,
    /// It comes back from there, to those backups.
    FromTrial,
}

impl LockedTree {
    /// The item will not go back to the files that it had before a trial.
    pub fn forget_trial(&self) -> Result<()> {
        Backups::of_trial(&self.layout).discard()
    }

    /// Rejects where the switch would, and changes nothing. `to` may be just the commit's tree.
    pub fn check_switch(&self, switch: Switch<'_>) -> Result<()> {
        let mut changes = self.changes(switch.from.commit, switch.to)?;
        let replaced = submodules::replaced_by_files(self, &changes, switch.owner)?;
        changes.retain(|change| !replaced.iter().any(|submodule| change.path.is_within(submodule)));
        despite_saves(|| self.prepare_switch(switch, &changes).map(drop))
    }

    /// `false` if HEAD is no longer at `from`.
    pub(in crate::tree) fn switch(&self, switch: Switch<'_>, part: Part<'_>) -> Result<bool> {
        let changes = &self.changes(switch.from.commit, switch.to)?;
        let attempt = || {
            let Some(mut checkout) = self.prepare_switch(switch, changes)? else { return Ok(false) };
            let (trial, mut completes) = (Backups::of_trial(&self.layout), None);
            match part {
                Part::OfNothing | Part::OfMerge => {}
                Part::OfLanding(landed) => completes = Some(landed.clone()),
                Part::ToTrial => checkout.lasting_backups = Some(trial),
                Part::FromTrial => restore_from(&mut checkout.update, changes, &trial)?,
            }
            let has_hook = matches!(part, Part::OfMerge) && checkout.expect_hooks(&[MERGE_HOOK], changes)?;
            let step = Step::Switch { merging: checkout.merging.clone(), completes };
            checkout.run(&step, "checkout", || {
                self.remember_origin(switch.from)?;
                if has_hook {
                    self.hooks()?.for_commit(None).run(MERGE_HOOK, &[])?;
                }
                self.move_head(switch.from, switch.to, switch.reason).map(|()| true)
            })
        };
        submodules::making_room(self, changes, switch.owner, || despite_saves(attempt))
    }

    fn prepare_switch(
        &self,
        Switch { from, to, owner, on_edit, .. }: Switch<'_>,
        changes: &[Change],
    ) -> Result<Option<Checkout<'_>>> {
        Checkout::prepare(self, &Destination { from, tip: to, to, changes, owner, on_edit, makes_merge_commit: false })
    }
}
