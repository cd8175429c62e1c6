//! Reading what git prints.

use bstr::ByteSlice;

use crate::{
    error::{Code, Error, Result, fail},
    git::model::*,
};

pub fn unexpected(output: &[u8]) -> Error {
    Error::new(Code::GitFailed, format!("git printed something unexpected: {:?}", output.as_bstr()))
}

pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_str("\0").filter(|record| !record.is_empty())
}

pub fn id(output: &[u8]) -> Result<Id> {
    Id::from_hex(output.trim()).map_err(|_| unexpected(output))
}

pub fn text(output: &[u8]) -> String {
    output.trim_ascii().to_str_lossy().into_owned()
}

/// `None` for the mode 0, which git prints for the side that lacks the path.
fn entry(mode: &[u8], hex: &[u8]) -> Result<Option<Entry>> {
    let bits = u32::from_str_radix(&mode.to_str_lossy(), 8).map_err(|_| unexpected(mode))?;
    Ok((bits != 0).then_some(Entry { mode: Mode::from_bits(bits), id: id(hex)? }))
}

/// From `--raw -z --no-renames`.
pub fn changes(output: &[u8]) -> Result<Vec<Change>> {
    let fields: Vec<_> = records(output).collect();
    let parse = |[summary, path]: &[&[u8]; 2]| match summary[1..].fields().collect::<Vec<_>>()[..] {
        [.., b"U"] => fail!(MergeInProgress, "{} has an unresolved conflict. Resolve it first", path.as_bstr()),
        [old_mode, new_mode, old, new, _] => {
            Ok(Change { path: path.to_vec(), old: entry(old_mode, old)?, new: entry(new_mode, new)? })
        }
        _ => Err(unexpected(summary)),
    };
    fields.as_chunks().0.iter().map(parse).collect()
}

pub struct IndexEntry {
    pub path: RepoPath,
    pub entry: Entry,
    pub is_assumed_unchanged: bool,
    pub skips_worktree: bool,
    pub is_unmerged: bool,
}

/// From `ls-files --stage -v -z`.
pub fn index_entries(output: &[u8]) -> Result<Vec<IndexEntry>> {
    let parse = |record: &[u8]| {
        let (summary, path) = record.split_once_str("\t").ok_or_else(|| unexpected(record))?;
        let [&[tag], mode, hex, stage] = summary.fields().collect::<Vec<_>>()[..] else {
            return Err(unexpected(record));
        };
        Ok(IndexEntry {
            path: path.to_vec(),
            entry: entry(mode, hex)?.ok_or_else(|| unexpected(record))?,
            is_assumed_unchanged: tag.is_ascii_lowercase(),
            skips_worktree: tag.eq_ignore_ascii_case(&b'S'),
            is_unmerged: stage != b"0",
        })
    };
    records(output).map(parse).collect()
}

/// From `diff -z --numstat --stat --patch`: the counts as records, then the stat, a NUL, and the patch.
pub fn diff(mut output: &[u8]) -> Result<Diff> {
    let mut files = Vec::new();
    let take = |rest: &mut &[u8]| -> Vec<u8> {
        let (record, after) = rest.split_once_str("\0").unwrap_or((rest, b""));
        *rest = after;
        record.to_vec()
    };
    while output.first().is_some_and(|first| *first == b'-' || first.is_ascii_digit()) {
        let record = take(&mut output);
        let [added, removed, path] = record.splitn_str(3, "\t").collect::<Vec<_>>()[..] else {
            return Err(unexpected(&record));
        };
        let count = |digits: &[u8]| digits.to_str_lossy().parse().ok();
        let lines = count(added).zip(count(removed)).map(|(added, removed)| LineCounts { added, removed });
        // A rename has its old and its new name in records of their own.
        let path = if path.is_empty() { (take(&mut output), take(&mut output)).1 } else { path.to_vec() };
        files.push(ChangedFile { path, lines });
    }
    Ok(Diff { files, stat: take(&mut output), patch: output.to_vec() })
}
