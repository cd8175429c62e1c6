//! Reading what git prints.

use bstr::ByteSlice;

use crate::{
    error::{Error, Result, error},
    fs::{RepoPath, RepoPathBuf},
    git::{
        failure::unmerged,
        model::*,
        status::{Conflict, OnDisk, Stage, StatusBuilder},
    },
};

pub fn unexpected(output: &[u8]) -> Error {
    error!(GitFailed, "git printed something unexpected: {:?}", output[..output.len().min(1000)].as_bstr())
}

pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_str("\0").filter(|record| !record.is_empty())
}

pub fn id(output: &[u8]) -> Result<Id> {
    Id::from_hex(output.trim()).map_err(|_| unexpected(output))
}

/// Git lists a nested repository with a slash at its end.
pub fn path(name: &[u8]) -> Result<RepoPathBuf> {
    Ok(RepoPath::new(name.strip_suffix(b"/").unwrap_or(name))?.to_owned())
}

pub fn paths(output: &[u8]) -> Result<Vec<RepoPathBuf>> {
    records(output).map(path).collect()
}

pub fn text(output: &[u8]) -> String {
    output.trim_ascii().to_str_lossy().into_owned()
}

/// `None` for the mode 0, which git prints for the side that lacks the path.
pub fn entry(mode: &[u8], hex: &[u8]) -> Result<Option<Entry>> {
    let bits = u32::from_str_radix(&mode.to_str_lossy(), 8).map_err(|_| unexpected(mode))?;
    Ok((bits != 0).then_some(Entry { mode: Mode::from_bits(bits), id: id(hex)? }))
}

/// From `--raw -z --no-renames`.
pub fn changes(output: &[u8]) -> Result<Vec<Change>> {
    let fields: Vec<_> = records(output).collect();
    let parse = |[summary, name]: &[&[u8]; 2]| match summary[1..].fields().collect::<Vec<_>>()[..] {
        [.., b"U"] => Err(unmerged([name])),
        [old_mode, new_mode, old, new, _] => {
            Ok(Change { path: path(name)?, old: entry(old_mode, old)?, new: entry(new_mode, new)? })
        }
        _ => Err(unexpected(summary)),
    };
    fields.as_chunks().0.iter().map(parse).collect()
}

pub struct IndexEntry {
    pub path: RepoPathBuf,
    pub entry: Entry,
    pub is_assumed_unchanged: bool,
    pub skips_worktree: bool,
    /// 0 unless it is a side of a conflict: 1 for the base, 2 for ours and 3 for theirs.
    pub stage: u8,
    /// It is such a side, remembered after someone staged a resolution.
    pub is_resolved: bool,
}

/// For `update-index --index-info`.
pub fn index_line(path: &RepoPath, Entry { mode, id }: Entry, stage: u8) -> Vec<u8> {
    [format!("{:o} {id} {stage}\t", mode.bits()).as_bytes(), path.as_bytes()].concat()
}

/// From a listing of stages, as [`index_entries`] reads it.
pub fn conflicts(output: &[u8]) -> Result<Vec<Conflict>> {
    let conflict = |lines: &[IndexEntry]| Conflict {
        path: lines[0].path.clone(),
        stages: lines.iter().map(|line| Stage { number: line.stage, entry: line.entry }).collect(),
        is_resolved: lines[0].is_resolved,
    };
    let lines = index_entries(output)?;
    Ok(lines.chunk_by(|a, b| a.path == b.path && a.is_resolved == b.is_resolved).map(conflict).collect())
}

/// From `ls-files --stage -z`, with or without the tags of `-v`.
pub fn index_entries(output: &[u8]) -> Result<Vec<IndexEntry>> {
    let parse = |record: &[u8]| {
        let (summary, name) = record.split_once_str("\t").ok_or_else(|| unexpected(record))?;
        let [ref tag @ .., mode, hex, &[stage @ b'0'..=b'3']] = summary.fields().collect::<Vec<_>>()[..] else {
            return Err(unexpected(record));
        };
        let tag = tag.first().map_or(b'H', |tag| tag[0]);
        Ok(IndexEntry {
            path: path(name)?,
            entry: entry(mode, hex)?.ok_or_else(|| unexpected(record))?,
            is_assumed_unchanged: tag.is_ascii_lowercase(),
            skips_worktree: tag.eq_ignore_ascii_case(&b'S'),
            stage: stage - b'0',
            is_resolved: tag == b'U',
        })
    };
    records(output).map(parse).collect()
}

/// From `diff -z --numstat --stat --patch`: the counts as records, then the stat, a NUL, and the patch.
pub fn diff(mut whole: Vec<u8>) -> Result<Diff> {
    let (mut files, mut output) = (Vec::new(), &whole[..]);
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
        files.push(ChangedFile { path: self::path(&path)?, lines });
    }
    let stat = take(&mut output);
    whole.drain(..whole.len() - output.len());
    Ok(Diff { files, stat, patch: whole })
}

/// From `status --porcelain=2 -z --no-renames`.
pub fn status(output: &[u8], found: &mut StatusBuilder) -> Result<()> {
    for record in records(output) {
        let fields = |count| record.splitn_str(count, " ").collect::<Vec<_>>();
        match record[0] {
            b'1' => {
                let [_, &[_, on_disk], _, head_mode, index_mode, _, head_id, index_id, name] = fields(9)[..] else {
                    return Err(unexpected(record));
                };
                let disk = match on_disk {
                    b'.' => OnDisk::Unchanged,
                    b'A' => OnDisk::Intended,
                    b'D' => OnDisk::Deleted,
                    _ => OnDisk::Modified,
                };
                let indexed = entry(index_mode, index_id)?;
                found.add_staged(Change { path: path(name)?, old: entry(head_mode, head_id)?, new: indexed });
                found.add_file(path(name)?, indexed, disk, None);
            }
            b'u' => {
                let [_, _, _, m1, m2, m3, _, h1, h2, h3, name] = fields(11)[..] else { return Err(unexpected(record)) };
                let numbered = (1..).zip([entry(m1, h1)?, entry(m2, h2)?, entry(m3, h3)?]);
                let stages = numbered.filter_map(|(number, entry)| Some(Stage { number, entry: entry? })).collect();
                found.add_conflict(Conflict { path: path(name)?, stages, is_resolved: false });
            }
            b'?' => found.add_file(path(record.get(2..).unwrap_or_default())?, None, OnDisk::Untracked, None),
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::FileStatus;

    #[test]
    fn a_status_gives_every_path_once_and_only_the_staged_blobs() {
        let [a, b, none] = ["a", "b", "0"].map(|digit| digit.repeat(40));
        let printed = format!(
            "1 .M N... 100644 100644 100644 {a} {a} two words\0? app/\0# stash 1\0? gone\0\
             1 A. N... 000000 100644 100644 {none} {b} new\x001 D. N... 100644 000000 000000 {a} {none} gone\0"
        );
        let mut found = StatusBuilder::default();
        status(printed.as_bytes(), &mut found).unwrap();
        let found = found.finish(tempfile::tempdir().unwrap().path()).unwrap();
        assert_eq!(
            found.paths.iter().map(|listed| (listed.path.to_string(), listed.summary())).collect::<Vec<_>>(),
            [
                ("app".into(), FileStatus::Untracked),
                ("gone".into(), FileStatus::Deleted),
                ("new".into(), FileStatus::Added),
                ("two words".into(), FileStatus::Modified)
            ]
        );
        assert_eq!(found.staged_blobs(), Some(vec![id(b.as_bytes()).unwrap()]));
    }
}
