//! Comparing HEAD, the index and the disk. Nothing here writes.

use super::{
    Native,
    allow::Topic,
    content::{Blobs, FileOnDisk},
    index::Index,
    refs, tree,
};
use crate::{error::Result, fs::confined, git::model::*};

pub fn staged_changes(native: &Native, index: &Index, head: Option<Id>) -> Result<Vec<Change>> {
    native.allow(&[Topic::History])?;
    let objects = &native.objects;
    let staged = index.peek_tree(|content| Ok(objects.imagine_tree(content)))?;
    if head.map(|head| objects.tree_of(head)).transpose()? == Some(staged) {
        return Ok(Vec::new());
    }
    tree::changes(objects, head, staged)
}

pub fn is_clean(native: &Native, index: &Index) -> Result<bool> {
    if !staged_changes(native, index, refs::head(&native.layout)?.commit)?.is_empty() {
        return Ok(false);
    }
    let suspects = native.scan(index, &Scope::everything())?;
    let mut files = Vec::new();
    for suspect in &suspects {
        match (suspect.tracked, &suspect.found) {
            (Some(at), Some(metadata)) if !index.has_other_size(at, metadata) => {
                files.push(FileOnDisk { path: &suspect.path, metadata, known: Some(index.entry(at)) });
            }
            _ => return Ok(false),
        }
    }
    let actual = native.entries_for(index, &files, Blobs::OnlyHash)?;
    Ok(files.iter().zip(actual).all(|(file, actual)| file.known == Some(actual)))
}

pub fn differing(native: &Native, index: &Index, entries: &[(&[u8], Entry)]) -> Result<Vec<RepoPath>> {
    let (mut found, mut doubtful) = (Vec::new(), Vec::new());
    for &(path, entry) in entries {
        let Some(metadata) = confined::inspect(&native.layout.top, path)? else { continue };
        match index.find(path).filter(|at| index.entry(*at) == entry) {
            Some(at) if index.is_fresh(at, &metadata) => {}
            Some(at) if index.has_other_size(at, &metadata) => found.push(path.to_vec()),
            _ if metadata.is_dir() => found.push(path.to_vec()),
            _ => doubtful.push((path, metadata, entry)),
        }
    }
    let files: Vec<_> =
        doubtful.iter().map(|(path, metadata, entry)| FileOnDisk { path, metadata, known: Some(*entry) }).collect();
    let actual = native.entries_for(index, &files, Blobs::OnlyHash)?;
    found.extend(
        files
            .iter()
            .zip(actual)
            .filter(|(file, actual)| file.known != Some(*actual))
            .map(|(file, _)| file.path.to_vec()),
    );
    found.sort();
    Ok(found)
}

pub fn standings(native: &Native, index: &Index, paths: &[RepoPath]) -> Result<Vec<Standing>> {
    let (top, outer) = (&native.layout.top, native.outer_rules()?);
    let standing = |path: &RepoPath| {
        if index.find(path).is_some() || !index.below(path).is_empty() {
            return Ok(Standing::Tracked);
        }
        if confined::parents(path)
            .filter_map(|above| index.find(above))
            .any(|at| index.entry(at).mode == Mode::Submodule)
        {
            return Ok(Standing::InSubmodule);
        }
        let Some(metadata) = confined::inspect(top, path)?.filter(|_| !path.is_empty()) else {
            return Ok(Standing::Other);
        };
        let is_ignored =
            outer.down_to(top, confined::parent(path))?.is_none_or(|rules| rules.excludes(path, metadata.is_dir()));
        Ok(if is_ignored { Standing::Ignored } else { Standing::Other })
    };
    paths.iter().map(standing).collect()
}
