//! What differs between two captures, or between one and the workspace. A path that either side ignored or skipped is
//! left out, since nothing is known of it there.

use std::{collections::BTreeSet, path::Path};

use bstr::ByteSlice;

use super::{
    commit,
    compare::{self, Extent},
    find::{self, Found},
    intake::{Contents, Intake},
    inventory::Inventory,
    scope::Scope,
    selection::Selection,
    spellings::Spellings,
    store,
    survey::Survey,
    tree::Content,
};
use crate::{
    call::Call,
    checkpoint::conversation::{document::MOST_BYTES, folder::Folder},
    error::{IoContext, Result, error, fail},
    fs::{RepoPath, apply, body::Body, confined::Kind},
    git::{self, Entry, FilePair, FileVersion, HashKind, LineCounts, Mode, ObjectKind},
    parallel,
};

pub struct Diff {
    /// These are in JavaScript's order.
    pub files: Vec<ChangedFile>,
    pub patch: String,
}

pub struct ChangedFile {
    pub path: String,
    pub status: &'static str,
    /// `None` for a binary file.
    pub lines: Option<LineCounts>,
}

/// Compares the checkpoint `from` with the checkpoint `to`, or else with the workspace as it is now.
pub fn diff(call: &Call, folder: &Folder, from: &str, to: Option<&str>, paths: Option<&[String]>) -> Result<Diff> {
    let workspace = folder.workspace();
    let selection = Selection::new(workspace, paths)?;
    let Found { store, capture, .. } = find::lock_to_read(call, folder, from)?;
    let old = commit::read(&store, capture)?;
    let (new, surveyed) = match to {
        Some(id) => (commit::read(&store, find::capture_of(folder, id)?)?, None),
        None => {
            let scope = Scope::to_compare_with(call, workspace, &store, &old)?;
            let intake = Intake::new(&scope, &store, Contents::OnlyHash)?;
            let mut survey = parallel::run(|| Survey::take(&scope, &intake, None))?;
            (survey.take_capture(), Some(survey.top))
        }
    };
    let extent = Extent::DifferencesIn(&selection);
    let [old, new] = parallel::run(|| compare::inventories(call, &store, [old, new], surveyed.as_deref(), extent))?;
    // `git apply` takes a binary file's patch only with ids of its own repository's kind.
    let hash_kind = folder.home()?.map_or(Ok(None), |home| home.hash_kind(call))?.unwrap_or(store::HASH_KIND);

    let selection = Spellings::new(&store, &old, &new).widen(&selection);
    let mut paths = changed(&old, &new, to.is_none());
    paths.retain(|path| selection.holds(path));
    let phase = call.phase("diff", Some(paths.len() as u64));
    let mut files = Vec::new();
    let mut patch = Vec::new();
    for path in paths {
        let [before, after] = [&old, &new].map(|side| side.files.get(path).map(|version| version.content));
        let status = before.map_or("added", |_| after.map_or("deleted", |_| "modified"));
        let stored = |content: Content| store.get(content.id, ObjectKind::Blob);
        let old = before.map(|old| Result::Ok(version_of(hash_kind, path, old.kind, stored(old)?)));
        let new = after.map(|new| {
            let content = if to.is_some() { stored(new)? } else { read_from_disk(call, workspace, path, new.kind)? };
            Result::Ok(version_of(hash_kind, path, new.kind, content))
        });
        let pair = FilePair { old: old.transpose()?, new: new.transpose()?, similarity: None };
        let lines = pair.write_full_patch(call, &mut patch)?;
        if patch.len() > MOST_BYTES {
            fail!(LimitExceeded, "The diff passes the size limit of {MOST_BYTES} bytes. Narrow `paths`");
        }
        files.push(ChangedFile { path: path.to_string(), status, lines });
        phase.advance(1)?;
    }
    phase.finish();
    files.sort_by(|a, b| a.path.encode_utf16().cmp(b.path.encode_utf16()));
    let patch = String::from_utf8(patch).map_err(|_| error!(Internal, "The patch is not UTF-8"))?;
    Ok(Diff { files, patch })
}

/// The patch reaches JavaScript as a string, so a content that is not UTF-8 counts as binary too.
fn version_of(hash_kind: HashKind, path: &RepoPath, kind: Kind, content: Vec<u8>) -> FileVersion {
    FileVersion {
        path: path.to_owned(),
        entry: Entry { mode: Mode::Blob(kind), id: git::id_of(hash_kind, ObjectKind::Blob, &content) },
        size: content.len() as u64,
        is_binary: !content.is_utf8() || content.find_byte(0).is_some(),
        content,
    }
}

fn read_from_disk(call: &Call, workspace: &Path, path: &RepoPath, kind: Kind) -> Result<Vec<u8>> {
    let full = path.under(workspace);
    let body = Body::open(&full, kind).unless_missing("read", &full)?.ok_or_else(|| apply::changed(path))?;
    store::in_memory(path, |sink| body.read(call, sink))
}

/// A survey of the workspace has looked for all of `old`'s files, whatever is ignored by now.
fn changed<'a>(old: &'a Inventory, new: &'a Inventory, new_is_survey: bool) -> BTreeSet<&'a RepoPath> {
    let mut old_rules = old.manifest.ignore.matcher();
    let mut new_rules = new.manifest.ignore.matcher();
    let modified_or_deleted = old.files.iter().filter(|(path, version)| match new.files.get(*path) {
        Some(other) => other.content != version.content,
        None if new_is_survey => !new.manifest.skips(path),
        None => new.lacks(&mut new_rules, path),
    });
    let added = new.files.iter().filter(|(path, _)| old.lacks(&mut old_rules, path));
    modified_or_deleted.chain(added).map(|(path, _)| &**path).collect()
}
