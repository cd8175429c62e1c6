//! Reading what git prints.

use bstr::ByteSlice;

use crate::{
    error::{Error, Result, error},
    fs::{RepoPath, RepoPathBuf},
    git::{failure::unmerged, model::*},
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
    /// This line is there because of `--modified`.
    pub is_modified: bool,
    /// 0 unless it is a side of a conflict: 1 for the base, 2 for ours and 3 for theirs.
    pub stage: u8,
    /// It is such a side, remembered after someone staged a resolution.
    pub is_resolved: bool,
}

/// From `ls-files --stage -v -z`.
pub fn index_entries(output: &[u8]) -> Result<Vec<IndexEntry>> {
    let parse = |record: &[u8]| {
        let (summary, name) = record.split_once_str("\t").ok_or_else(|| unexpected(record))?;
        let [&[tag], mode, hex, &[stage @ b'0'..=b'3']] = summary.fields().collect::<Vec<_>>()[..] else {
            return Err(unexpected(record));
        };
        Ok(IndexEntry {
            path: path(name)?,
            entry: entry(mode, hex)?.ok_or_else(|| unexpected(record))?,
            is_assumed_unchanged: tag.is_ascii_lowercase(),
            skips_worktree: tag.eq_ignore_ascii_case(&b'S'),
            is_modified: tag == b'C',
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

/// From `status --porcelain=2 -z --no-renames`. `paths` are the edits that it does not show.
pub fn uncommitted(output: &[u8], mut paths: Vec<RepoPathBuf>) -> Result<Uncommitted> {
    let mut staged = Vec::new();
    for record in records(output) {
        let fields = |count| record.splitn_str(count, " ").collect::<Vec<_>>();
        match record[0] {
            b'1' => match fields(9)[..] {
                [_, [b'.', _], .., name] => paths.push(path(name)?),
                [_, _, _, _, mode, _, _, id, name] => staged.push((path(name)?, Vec::from_iter(entry(mode, id)?))),
                _ => return Err(unexpected(record)),
            },
            b'u' => {
                let [_, _, _, m1, m2, m3, _, h1, h2, h3, name] = fields(11)[..] else { return Err(unexpected(record)) };
                staged.push((
                    path(name)?,
                    [entry(m1, h1)?, entry(m2, h2)?, entry(m3, h3)?].into_iter().flatten().collect(),
                ));
            }
            b'?' => paths.push(path(record.get(2..).unwrap_or_default())?),
            _ => {}
        }
    }
    Ok(Uncommitted::new(paths, staged))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_gives_every_path_and_only_the_staged_blobs() {
        let [a, b, none] = ["a", "b", "0"].map(|digit| digit.repeat(40));
        let status = format!(
            "1 .M N... 100644 100644 100644 {a} {a} two words\0? app/\0# stash 1\0\
             1 A. N... 000000 100644 100644 {none} {b} new\x001 D. N... 100644 000000 000000 {a} {none} gone\0"
        );
        let found = uncommitted(status.as_bytes(), Vec::new()).unwrap();
        assert_eq!(
            found.paths.iter().map(ToString::to_string).collect::<Vec<_>>(),
            ["app", "gone", "new", "two words"]
        );
        assert_eq!(found.staged_blobs, Some(vec![id(b.as_bytes()).unwrap()]));
    }
}
