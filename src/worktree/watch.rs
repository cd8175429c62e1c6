//! Following an item's status.
//!
//! A [`StatusWatch`] looks again when the tree's [`Watch`] or the git folders give a sign of a change. It also looks
//! at intervals, since a setting or a submodule changes without a sign, and some disks give none at all.

use std::{
    fs,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use super::{item::IsolatedWorktree, status::ItemStatus};
use crate::{
    error::Result,
    fs::{stamp::Stamp, watch::Watch},
    git::IfDamaged,
};

/// The time between two looks: at least `least`, and at least that many times as long as the last look took.
struct Interval {
    least: Duration,
    looks: u32,
}

const AFTER_A_SIGN: Interval = Interval { least: Duration::from_millis(25), looks: 1 };
const WITH_A_WATCH: Interval = Interval { least: Duration::from_secs(1), looks: 20 };
const WITHOUT_A_WATCH: Interval = Interval { least: Duration::from_millis(250), looks: 10 };

#[derive(Default)]
pub struct StatusWatch {
    watch: Option<Arc<Watch>>,
    /// Git replaces a file in one of these folders whenever it moves the index, HEAD or the base branch.
    folders: Vec<PathBuf>,
    last: Option<LastLook>,
}

struct LastLook {
    signs: Signs,
    status: ItemStatus,
    ended: Instant,
    took: Duration,
}

#[derive(PartialEq)]
struct Signs {
    last_change: Option<u64>,
    stamps: Vec<Option<Stamp>>,
}

impl StatusWatch {
    /// Whether it is time to [`look`](Self::look). This costs a few system calls.
    pub fn is_due(&self) -> bool {
        let Some(last) = &self.last else { return true };
        let has_passed = |interval: Interval| last.ended.elapsed() >= interval.least.max(last.took * interval.looks);
        has_passed(if last.signs.last_change.is_some() { WITH_A_WATCH } else { WITHOUT_A_WATCH })
            || has_passed(AFTER_A_SIGN) && self.signs() != last.signs
    }

    /// The status, unless it and the files in it are as they were at the last look.
    pub fn look(&mut self, item: &IsolatedWorktree) -> Result<Option<ItemStatus>> {
        let began = Instant::now();
        self.aim_at(item)?;
        let signs = self.signs();
        let status = item.status()?;
        let took = began.elapsed();
        let is_news = self.last.as_ref().is_none_or(|last| last.status != status);
        if is_news {
            // A write within the clock's tick may keep its stamp, so the caller must read the file only after that.
            let now = SystemTime::now();
            let stamps = status.files.iter().filter_map(|file| file.stamp);
            if let Some(tick) = stamps.filter(|stamp| !stamp.is_settled(now)).map(|stamp| stamp.tick()).max() {
                item.call.pause("the clock's next tick", tick)?;
            }
        }
        self.last = Some(LastLook { signs, status: status.clone(), ended: Instant::now(), took });
        Ok(is_news.then_some(status))
    }

    /// The worktree may come and go while it is watched.
    fn aim_at(&mut self, item: &IsolatedWorktree) -> Result<()> {
        self.folders = vec![item.resolved_folder()];
        let tree = item.tree().map(Some).if_damaged(None)?;
        self.watch = tree.as_ref().and_then(|tree| Watch::start(tree.top()));
        if let Some(layout) = tree.map(|tree| tree.layout) {
            let base = layout.common_dir.join("refs/heads").join(&item.base);
            self.folders.extend(base.parent().map(PathBuf::from));
            self.folders.extend([layout.common_dir.join("reftable"), layout.git_dir]);
        }
        Ok(())
    }

    fn signs(&self) -> Signs {
        let stamps = self.folders.iter().map(|folder| fs::metadata(folder).ok().as_ref().map(Stamp::of)).collect();
        Signs { last_change: self.watch.as_ref().and_then(|watch| watch.last_change()), stamps }
    }
}
