//! What differs between two captures, or between one and the workspace. A path that either side ignored or skipped is
//! left out, since nothing is known of it there.

use std::collections::BTreeSet;

use super::{
    intake::Contents,
    inventory::Inventory,
    loose::ObjectKind,
    patch::{self, LineCounts, Side},
    scope::Scope,
    selection::Selection,
    spellings::Spellings,
    store::{self, Objects},
    survey::Survey,
    tree::Content,
};
use crate::{
    call::Call,
    checkpoint::{Folder, conversation::document::MOST_BYTES},
    error::{IoContext, Result, fail},
    fs::{RepoPath, apply, body::Body},
    parallel,
};

#[derive(Default)]
pub struct Diff {
    /// In JavaScript's order.
    pub files: Vec<ChangedFile>,
    pub patch: String,
}

pub struct ChangedFile {
    pub path: String,
    pub status: &'static str,
    /// `None` for a binary file.
    pub lines: Option<LineCounts>,
}

/// Without `to`, up to the workspace as it is now.
pub fn diff(call: &Call, folder: &Folder, from: &str, to: Option<&str>, paths: Option<&[String]>) -> Result<Diff> {
    let workspace = folder.workspace();
    let selection = Selection::new(workspace, paths)?;
    let store = Objects::lock_existing(folder, call)?;
    let read = |id| super::find(folder, store.as_ref(), id).and_then(|(at, _, it)| Ok((at, Inventory::read(at, &it)?)));
    let (objects, old) = read(from)?;
    let new = match to {
        Some(id) => read(id)?.1,
        None => {
            let scope = Scope::like(call, workspace, &old)?;
            parallel::run(|| Survey::take(&scope, objects, Contents::OnlyHash))?.take_inventory()
        }
    };

    let selection = Spellings::new(objects, &old, &new).widen(&selection);
    let stored = |content: Content| Ok(Side { kind: content.kind, bytes: objects.get(&content.id, ObjectKind::Blob)? });
    let on_disk = |path: &RepoPath, Content { kind, .. }| {
        let full = path.under(workspace);
        let body = Body::open(&full, kind).unless_missing("read", &full)?.ok_or_else(|| apply::changed(path))?;
        Ok(Side { kind, bytes: store::in_memory(path, |sink| body.read(call, sink))? })
    };
    let changed: Vec<_> = changed(&old, &new, to.is_none()).into_iter().filter(|path| selection.holds(path)).collect();
    let (mut diff, phase) = (Diff::default(), call.phase("diff", Some(changed.len() as u64)));
    for path in changed {
        let [before, after] = [&old, &new].map(|side| side.files.get(path).map(|version| version.content));
        let status = before.map_or("added", |_| after.map_or("deleted", |_| "modified"));
        let after =
            after.map(|content| if to.is_some() { stored(content) } else { on_disk(path, content) }).transpose()?;
        let lines =
            patch::write(call, &mut diff.patch, path, before.map(stored).transpose()?.as_ref(), after.as_ref())?;
        if diff.patch.len() > MOST_BYTES {
            fail!(LimitExceeded, "The diff passes the size limit of {MOST_BYTES} bytes. Narrow `paths`");
        }
        diff.files.push(ChangedFile { path: path.to_string(), status, lines });
        phase.advance(1)?;
    }
    phase.finish();
    diff.files.sort_by(|one, other| one.path.encode_utf16().cmp(other.path.encode_utf16()));
    Ok(diff)
}

/// A survey of the workspace has looked for all of `old`'s files, whatever is ignored by now.
fn changed<'a>(old: &'a Inventory, new: &'a Inventory, new_is_survey: bool) -> BTreeSet<&'a RepoPath> {
    let (mut old_rules, mut new_rules) = (old.manifest.ignore.judge(), new.manifest.ignore.judge());
    let modified_or_deleted = old.files.iter().filter(|(path, version)| match new.files.get(*path) {
        Some(other) => other.content != version.content,
        None if new_is_survey => !new.manifest.skips(path),
        None => new.lacks(&mut new_rules, path),
    });
    let added = new.files.iter().filter(|(path, _)| old.lacks(&mut old_rules, path));
    modified_or_deleted.chain(added).map(|(path, _)| &**path).collect()
}
