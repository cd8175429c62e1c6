//! Scanning only the part of a watched tree in which the last scan's result may no longer hold.
//!
//! A file or a folder is left out if the last scan found nothing there, and if its files, its entries in the index, the
//! ignore rules and the settings are all as they were. The rest is scanned as ever.

use std::{
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::scan::Suspect;
use crate::{
    call::log,
    fs::{
        RepoPathBuf,
        cache::Cache,
        watch::{Changes, Mark, Watch},
    },
    git::{
        config::{Config, boolean},
        ignore,
        index::{Index, scope::Scope},
        native::{Attempt, Native},
    },
};

/// For all trees together. Most of it is their indexes, which the cache of indexes usually holds too.
const MOST_BYTES: u64 = 64 << 20;
const MOST_TREES: usize = 64;

/// A tree's last scan, and all that it went by.
struct LastScan {
    mark: Mark,
    index: Index,
    config: Arc<Config>,
    ignore_texts: Vec<Vec<u8>>,
    /// The suspects, and what the scan has passed over.
    open: Vec<RepoPathBuf>,
}

fn last_scans() -> MutexGuard<'static, Cache<Arc<LastScan>>> {
    static SCANS: Mutex<Cache<Arc<LastScan>>> = Mutex::new(Cache::new(MOST_TREES, MOST_BYTES));
    SCANS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl LastScan {
    /// Adds to the files' changes all else that bears on a scan.
    fn widen(&self, mut changes: Changes, index: &Index) -> Changes {
        let rule_files = changes.paths().filter(|path| path.name().eq_ignore_ascii_case(ignore::FILE));
        let with_new_rules: Vec<_> = rule_files.map(|file| file.parent().to_owned()).collect();
        with_new_rules.iter().chain(&self.open).for_each(|path| changes.add(path));
        index.paths_unlike(&self.index).into_iter().for_each(|path| changes.add(path));
        changes
    }
}

impl Config {
    /// The tree's watch. Where git would use a watcher, one starts by itself. The setting may also name a hook.
    pub(in crate::git) fn watch_on(&self, top: &Path) -> Option<Arc<Watch>> {
        let is_wanted = self.get("core.fsmonitor").is_some_and(|value| boolean(value) != Some(false));
        if is_wanted { Watch::lease(top) } else { Watch::find(top) }
    }
}

impl Native {
    /// The paths in `scope` at which the disk may differ from the index.
    pub fn scan(&self, index: &Index, scope: &Scope) -> Attempt<Vec<Suspect>> {
        let top = &self.layout.top;
        let ignore_texts = self.config.ignore_texts(&self.layout, self.call.environment())?;
        let outer = self.config.rules_of(&ignore_texts);
        let plainly = || Ok(self.scan_folders(index, scope, &outer, None, None)?.suspects);
        let Some(watch) = self.watch_for(scope) else { return plainly() };

        let last = last_scans().get(top).filter(|it| it.config == self.config && it.ignore_texts == ignore_texts);
        let Some((mark, changes)) = watch.changes_since(last.as_ref().map(|last| last.mark)) else { return plainly() };
        let changes = last.zip(changes).map(|(last, changes)| last.widen(changes, index));
        let findings = self.scan_folders(index, scope, &outer, Some(&watch), changes.as_ref())?;
        if changes.is_some() {
            if !watch.vouches_for(mark) {
                return plainly();
            }
            log!(self.call, "the watch says what has changed");
        }

        let open: Vec<_> = findings.suspects.iter().map(|it| it.path.clone()).chain(findings.passed_over).collect();
        let size =
            index.size_in_memory() + open.iter().map(|path| (size_of_val(path) + path.len()) as u64).sum::<u64>();
        let scan = LastScan { mark, index: index.clone(), config: self.config.clone(), ignore_texts, open };
        last_scans().put(top, scan.into(), size);
        Ok(findings.suspects)
    }

    fn watch_for(&self, scope: &Scope) -> Option<Arc<Watch>> {
        if !scope.trusts_watch || !scope.paths().first().is_some_and(|path| path.is_top()) {
            return None;
        }
        self.config.watch_on(&self.layout.top)
    }
}
