//! Files are saved byte for byte, but under `core.autocrlf` their CRLF belongs to the clone and not to the work. A clone
//! without that setting would commit a change to every line.

use bstr::ByteSlice;

use crate::{
    error::Result,
    fs::RepoPathBuf,
    git::{Change, Config, Convert, Drafts, Entry, ObjectKind, Repository, Status},
    tree::{Spelled, WorkState},
};

pub fn is_converting(config: &Config) -> bool {
    config.is_true("core.autocrlf") || config.get("core.autocrlf") == Some("input")
}

/// `None` unless the entry is a text file with CRLF.
fn without_crlf(tree: &Repository, entry: Entry) -> Result<Option<Vec<u8>>> {
    let text = if entry.mode.is_regular_file() { tree.text(entry.id)? } else { None };
    Ok(text.filter(|text| text.contains_str("\r\n")).map(|text| text.replace("\r\n", "\n")))
}

/// The state's files that this clone would commit with LF, although they have CRLF. Their blobs are stored.
pub fn made_by_settings(tree: &Repository, state: &WorkState, status: &Status) -> Result<Vec<RepoPathBuf>> {
    if !is_converting(&*tree.config()?) {
        return Ok(Vec::new());
    }
    let tree = &tree.reopened(&tree.call);
    let mut with_lf = Vec::new();
    for (path, entry) in state.files.iter().filter_map(|line| Some((&*line.path, line.entry()?))) {
        let Some(text) = without_crlf(tree, entry)? else { continue };
        // Git leaves the endings of a file that was committed with CRLF.
        let indexed = status.get(path).and_then(|listed| listed.index);
        if indexed.map(|indexed| without_crlf(tree, indexed)).transpose()?.flatten().is_none() {
            with_lf.push((path, Entry { id: tree.store(ObjectKind::Blob, &text)?, ..entry }));
        }
    }
    let unconverted = if with_lf.is_empty() { Vec::new() } else { tree.files_unlike(&with_lf)? };
    Ok(with_lf.into_iter().map(|(path, _)| path.to_owned()).filter(|path| !unconverted.contains(path)).collect())
}

/// Gives those files the endings that a checkout in `tree` would.
pub fn adapt(tree: &Repository, state: &mut WorkState, paths: &[RepoPathBuf]) -> Result<()> {
    let tree = &tree.reopened(&tree.call);
    let (mut lines, mut with_lf) = (Vec::new(), Vec::new());
    for line in state.files.iter_mut().filter(|line| paths.contains(&line.path)) {
        let Some(entry) = line.entry() else { continue };
        let Some(text) = without_crlf(tree, entry)? else { continue };
        let new = Entry { id: tree.store(ObjectKind::Blob, &text)?, ..entry };
        with_lf.push(Change { path: line.path.clone(), old: None, new: Some(new) });
        lines.push((line, entry));
    }
    let (drafts, reader) = (Drafts::of(&tree.layout), tree.content_reader()?);
    drafts.discard_converted()?;
    for ((line, entry), content) in lines.into_iter().zip(tree.convert(&with_lf, Convert::AsCheckout)?) {
        let mut bytes = Vec::new();
        reader.read(&content, &mut |piece| {
            bytes.extend_from_slice(piece);
            Ok(())
        })?;
        line.entry = Some(Spelled(Entry { id: tree.store(ObjectKind::Blob, &bytes)?, ..entry }));
    }
    drafts.discard_converted()
}
