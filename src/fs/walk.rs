//! Walking a tree of folders, in parallel.
//!
//! A [`Visitor`] is shown each folder's listing, and says which of its folders to [`descend`](Walk::descend) into. It
//! passes state down to them, and gets their results back. [`paths`] is for a caller that only collects.
//!
//! A link is never taken for a folder, though the folder at which a walk starts may be one. A folder is closed before
//! it is visited, so each thread has one open at most. A walk inside [`parallel::run`] asks for help from its start.
//! Any other walk does so only once the tree has proved large.
//!
//! A walk that is [`remembering`](Walk::remembering) shows its visitor the same, without listing unchanged folders.

mod collect;

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::{self, DirEntry, Metadata},
    io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
};

use super::{
    RepoPath, RepoPathBuf,
    listings::{EntryKind, Listings, Names},
    platform,
    stamp::Stamp,
    watch::Watch,
};
use crate::{call::Call, error::Result, parallel};
pub use collect::{Choice, files, paths, paths_remembering};

/// Calling for help costs about as much as listing this many entries.
const ENTRIES_WORTH_THREADS: usize = 512;
/// Opening a folder costs as much as this many entries. It also bounds the recursion on a caller's small stack.
const ENTRIES_PER_FOLDER: usize = 16;
const ENTRIES_BETWEEN_CHECKS: usize = 256;
/// In a folder with a longer path, a file's whole path may be too long for the system.
const LONGEST_REMEMBERED_PATH: usize = 760;

/// The entries whose metadata a visitor needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lstat {
    Nothing,
    /// On Windows it comes from the listing, as git's does, and may lag while a program has the file open.
    AllButFolders,
    Everything,
}

pub struct Entry {
    name: OsString,
    pub is_folder: bool,
    pub is_link: bool,
    /// A file that the visitor [knows](Visitor::changed_in) to be as it was. It has no metadata.
    pub is_unchanged: bool,
    /// `Unsupported` unless the visitor's [`Lstat`] asks for it.
    pub metadata: io::Result<Metadata>,
}

impl Entry {
    pub fn name(&self) -> &RepoPath {
        RepoPath::from_checked(self.name.as_encoded_bytes())
    }

    fn describe(entry: &DirEntry, lstat: Lstat) -> Self {
        // Where a listing does not tell the type, and `lstat` fails, the entry's metadata has the error.
        let kind = entry.file_type().ok();
        let is_folder = kind.is_some_and(|kind| kind.is_dir());
        let metadata = match lstat {
            Lstat::Everything => platform::current_metadata(entry),
            Lstat::AllButFolders if !is_folder => entry.metadata(),
            _ => Err(io::ErrorKind::Unsupported.into()),
        };
        let is_link = kind.is_some_and(|kind| kind.is_symlink());
        Self { name: entry.file_name(), is_folder, is_link, is_unchanged: false, metadata }
    }

    fn kind(&self) -> EntryKind {
        match (self.is_folder, self.is_link) {
            (true, _) => EntryKind::Folder,
            (_, true) => EntryKind::Link,
            _ => EntryKind::Other,
        }
    }
}

/// In no order. What it means that a folder is gone or closed is for the visitor to say.
pub type Listing = io::Result<Vec<Entry>>;

pub trait Visitor: Sync + Sized {
    /// What a folder is told by the one above it.
    type State: Send;
    /// What it tells the one above it.
    type Output: Send;
    const LSTAT: Lstat;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, state: Self::State)
    -> Result<Self::Output>;

    /// The only names in `folder` that may have changed since the visitor's last walk, if it knows them.
    fn changed_in(&self, _folder: &RepoPath) -> Option<&BTreeSet<RepoPathBuf>> {
        None
    }
}

pub struct Walk<'a, V> {
    call: &'a Call,
    top: &'a Path,
    visitor: &'a V,
    entries_seen: AtomicUsize,
    listings: Option<Listings>,
    watch: Option<&'a Watch>,
}

impl<'a, V: Visitor> Walk<'a, V> {
    pub fn new(call: &'a Call, top: &'a Path, visitor: &'a V) -> Self {
        Self { call, top, visitor, entries_seen: 0.into(), listings: None, watch: None }
    }

    /// Takes the names in an unchanged folder from an earlier walk of the same top.
    pub fn remembering(self) -> Self {
        Self { listings: Listings::of(self.top, self.top), ..self }
    }

    /// Has `watch` cover each folder from before it is listed. The visitor must ask for the files' metadata.
    pub fn watched_by(self, watch: &'a Watch) -> Self {
        Self { watch: Some(watch), ..self }
    }

    /// Where a path of this walk is on disk.
    pub fn on_disk(&self, path: &RepoPath) -> PathBuf {
        path.under(self.top)
    }

    /// Lists one folder and visits it.
    pub fn enter(&self, folder: &RepoPath, state: V::State) -> Result<V::Output> {
        self.enter_with(folder, None, state)
    }

    /// As [`enter`](Self::enter), for a folder whose `metadata` this walk has shown.
    pub fn enter_seen(&self, folder: &RepoPath, metadata: &Metadata, state: V::State) -> Result<V::Output> {
        // A watch misses what happened between that look and its own start.
        self.enter_with(folder, self.watch.is_none().then(|| Stamp::of(metadata)), state)
    }

    fn enter_with(&self, folder: &RepoPath, stamp: Option<Stamp>, state: V::State) -> Result<V::Output> {
        let covered = self.watch.and_then(|watch| Some((watch, watch.cover(folder)?)));
        let listing = self.list(folder, stamp);
        if let Some((watch, id)) = covered {
            let files = listing.iter().flatten().filter(|entry| !entry.is_folder && !entry.is_unchanged);
            let is_linked = |file: &Entry| file.metadata.as_ref().is_ok_and(platform::has_other_names);
            watch.cover_files(id, files.map(|file| (file.name(), is_linked(file))));
        }
        // An abort cuts the listing short.
        self.call.check()?;
        self.entries_seen.fetch_add(ENTRIES_PER_FOLDER + listing.as_ref().map_or(0, Vec::len), Ordering::Relaxed);
        self.visitor.visit(self, folder, listing, state)
    }

    /// Enters several folders at once. The results are in their order.
    pub fn descend(&self, folders: Vec<(RepoPathBuf, V::State)>) -> Result<Vec<V::Output>> {
        self.map(folders, |(folder, state)| self.enter(&folder, state))
    }

    /// Maps `items` in parallel and in order, for a visitor that has much to do for each entry.
    pub fn map<T: Send, R: Send>(&self, items: Vec<T>, work: impl Fn(T) -> Result<R> + Sync) -> Result<Vec<R>> {
        if parallel::is_running() {
            return parallel::map(items, work);
        }
        let mut items = items.into_iter();
        let mut results = Vec::new();
        while self.entries_seen.load(Ordering::Relaxed) < ENTRIES_WORTH_THREADS
            && let Some(item) = items.next()
        {
            results.push(work(item)?);
        }
        results.extend(parallel::map(items, work)?);
        Ok(results)
    }

    fn list(&self, folder: &RepoPath, stamp: Option<Stamp>) -> Listing {
        let full = self.on_disk(folder);
        let Some(listings) = self.listings.as_ref().filter(|_| full.as_os_str().len() <= LONGEST_REMEMBERED_PATH)
        else {
            return self.read(&full);
        };
        let stamp = stamp.map_or_else(|| fs::symlink_metadata(&full).map(|found| Stamp::of(&found)), Ok)?;
        if let Some(names) = listings.recall(folder, &stamp) {
            return self.inspect(&full, &names, self.visitor.changed_in(folder));
        }
        let mut entries = self.read(&full)?;
        // Without its metadata, an entry's kind may be a guess.
        if entries.iter().all(|entry| entry.is_folder || entry.metadata.is_ok()) {
            entries.sort_unstable_by(|a, b| a.name().cmp(b.name()));
            listings.note(folder, stamp, entries.iter().map(|entry| (entry.name().as_bytes(), entry.kind())));
        }
        Ok(entries)
    }

    fn read(&self, folder: &Path) -> Listing {
        let describe = |(count, entry): (usize, io::Result<DirEntry>)| {
            self.check_now_and_then(count)?;
            Ok(Entry::describe(&entry?, V::LSTAT))
        };
        fs::read_dir(folder)?.enumerate().map(describe).collect()
    }

    /// What [`read`](Self::read) gives for a folder that holds `names`, of which only the `changed` need a look.
    fn inspect(&self, folder: &Path, names: &Names, changed: Option<&BTreeSet<RepoPathBuf>>) -> Listing {
        // A name that the folder lacks may be another spelling of one that it has.
        let changed = changed.filter(|changed| {
            names.iter().filter(|(name, _)| changed.contains(RepoPath::from_checked(name))).count() == changed.len()
        });
        let mut path = PathBuf::new();
        let mut entries = Vec::with_capacity(names.iter().count());
        for (name, kind) in names.iter() {
            self.check_now_and_then(entries.len())?;
            let is_folder = kind == EntryKind::Folder;
            let is_unchanged = !is_folder && changed.is_some_and(|it| !it.contains(RepoPath::from_checked(name)));
            let name = platform::argument(name);
            let mut metadata = Err(io::ErrorKind::Unsupported.into());
            if !is_unchanged && (V::LSTAT == Lstat::Everything || V::LSTAT == Lstat::AllButFolders && !is_folder) {
                path.clear();
                path.reserve(folder.as_os_str().len() + 1 + name.len());
                path.extend([folder.as_os_str(), &name]);
                metadata = fs::symlink_metadata(&path);
            }
            entries.push(Entry { name, is_folder, is_link: kind == EntryKind::Link, is_unchanged, metadata });
        }
        Ok(entries)
    }

    fn check_now_and_then(&self, count: usize) -> io::Result<()> {
        let is_aborted = (count + 1).is_multiple_of(ENTRIES_BETWEEN_CHECKS) && self.call.check().is_err();
        if is_aborted { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;
    use crate::{
        call::CancellationToken,
        error::Code,
        fs::testing::{folder_with, path},
    };

    /// Sums each file's size times its depth.
    struct Weigher;

    impl Visitor for Weigher {
        type State = u64;
        type Output = u64;
        const LSTAT: Lstat = Lstat::AllButFolders;

        fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, depth: u64) -> Result<u64> {
            let (folders, files): (Vec<_>, Vec<_>) = listing.unwrap().into_iter().partition(|entry| entry.is_folder);
            assert!(folders.iter().all(|entry| entry.metadata.is_err()));
            let below = walk.descend(folders.iter().map(|entry| (folder.join(entry.name()), depth + 1)).collect())?;
            Ok(files.into_iter().map(|entry| entry.metadata.unwrap().len() * depth).chain(below).sum())
        }
    }

    #[test]
    fn state_goes_down_and_results_come_up() {
        let top = folder_with(&[("a", "1"), ("b/c", "12"), ("b/d/e", "123")]);
        let weight = Walk::new(&Call::default(), top.path(), &Weigher).enter(RepoPath::TOP, 1);
        assert_eq!(weight.unwrap(), 1 + 2 * 2 + 3 * 3);
    }

    /// Tells which files were inspected.
    #[cfg(target_os = "linux")]
    struct Knowing(BTreeSet<RepoPathBuf>);

    #[cfg(target_os = "linux")]
    impl Visitor for Knowing {
        type State = ();
        type Output = Vec<RepoPathBuf>;
        const LSTAT: Lstat = Lstat::AllButFolders;

        fn visit(&self, _: &Walk<Self>, _: &RepoPath, listing: Listing, (): ()) -> Result<Self::Output> {
            let listing = listing.unwrap();
            assert!(listing.iter().all(|entry| entry.is_unchanged == entry.metadata.is_err()));
            Ok(collect::sorted(listing.iter().filter(|it| !it.is_unchanged).map(|it| it.name().to_owned()).collect()))
        }

        fn changed_in(&self, _: &RepoPath) -> Option<&BTreeSet<RepoPathBuf>> {
            Some(&self.0)
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn only_the_changed_files_of_a_remembered_folder_are_inspected() {
        let top = folder_with(&[("a", ""), ("b", "")]);
        std::thread::sleep(Stamp::of(&fs::metadata(top.path()).unwrap()).tick() * 2);
        let inspected = |changed: &str| {
            let (call, visitor) = (Call::default(), Knowing([path(changed).to_owned()].into()));
            Walk::new(&call, top.path(), &visitor).remembering().enter(RepoPath::TOP, ()).unwrap()
        };
        let both = [path("a").to_owned(), path("b").to_owned()];
        assert_eq!(inspected("a"), both);
        assert_eq!(inspected("a"), both[..1]);
        assert_eq!(inspected("A"), both);
    }

    #[test]
    fn only_a_large_tree_gets_threads() {
        for (count, is_large) in [(3, false), (100, true)] {
            let names: Vec<_> = (0..count).map(|number| format!("{number}/file")).collect();
            let top = folder_with(&names.iter().map(|name| (&name[..], "")).collect::<Vec<_>>());
            let had_threads = AtomicBool::new(false);
            let found = paths(&Call::default(), top.path(), RepoPath::TOP, |_, is_folder| {
                had_threads.fetch_or(parallel::is_running(), Ordering::Relaxed);
                if is_folder { Choice::Enter } else { Choice::Take }
            });
            assert_eq!((found.unwrap().len(), had_threads.into_inner()), (count, is_large));
        }
    }

    #[test]
    fn an_abort_ends_the_walk_at_the_next_folder() {
        let (top, token) = (folder_with(&[("a/b", "")]), CancellationToken::new());
        let outcome = paths(&Call::default().aborted_by(token.clone()), top.path(), RepoPath::TOP, |seen, _| {
            assert_eq!(seen, path("a"));
            token.cancel();
            Choice::Enter
        });
        assert_eq!(outcome.unwrap_err().code, Code::Aborted);
    }
}
