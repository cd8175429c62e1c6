//! One file's part of a patch. Worktrees and checkpoints both write theirs here.

use super::{binary, hunks, quote::quoted, xdiff};
use crate::{
    call::Call,
    error::{Result, error},
    fs::{RepoPath, RepoPathBuf},
    git::{
        model::{Entry, Id, LineCounts},
        native::{Attempt, Native, Stop},
    },
};

/// One side of a changed file.
pub struct FileVersion {
    pub path: RepoPathBuf,
    pub entry: Entry,
    pub size: u64,
    /// This is empty for a large binary file that the patch only mentions.
    pub content: Vec<u8>,
    pub is_binary: bool,
}

/// A changed file, before and after. It has at least one side.
pub struct FilePair {
    pub old: Option<FileVersion>,
    pub new: Option<FileVersion>,
    /// How alike the sides of a rename are, in percent.
    pub similarity: Option<u64>,
}

impl FilePair {
    pub(super) fn path(&self) -> &RepoPath {
        self.new.as_ref().or(self.old.as_ref()).map_or(RepoPath::TOP, |version| &version.path)
    }

    pub(super) fn contents_differ(&self) -> bool {
        self.sides().contents_differ()
    }

    /// Adds the file to a patch that `git apply` can apply in both directions, without a repository.
    /// Gives `None` for a binary file.
    pub fn write_full_patch(&self, call: &Call, out: &mut Vec<u8>) -> Result<Option<LineCounts>> {
        self.write(Style::Full(call), out).map_err(|stop| match stop {
            Stop::Failed(error) => error,
            Stop::Declined(reason) => {
                error!(LimitExceeded, "Cannot write the patch of {}: it is {reason}", self.path())
            }
        })
    }

    /// Adds the file to a patch as `git diff` prints it. Gives `None` for a binary file.
    pub(super) fn write_as_git(&self, native: &Native, out: &mut Vec<u8>) -> Attempt<Option<LineCounts>> {
        self.write(Style::AsGit(native), out)
    }

    /// As `git diff --numstat` counts them. Gives `None` for a binary file.
    pub(super) fn count_lines(&self, native: &Native) -> Attempt<Option<LineCounts>> {
        let sides = self.sides();
        if sides.is_binary() {
            return Ok(None);
        }
        let [before, after] = sides.contents();
        let edits = if sides.contents_differ() { xdiff::edits(before, after, &native.config)? } else { Vec::new() };
        Ok(Some(hunks::count(&edits)))
    }

    fn sides(&self) -> Sides<'_> {
        Sides { old: self.old.as_ref(), new: self.new.as_ref() }
    }

    fn write(&self, style: Style<'_>, out: &mut Vec<u8>) -> Attempt<Option<LineCounts>> {
        let sides = self.sides();
        let is_file = |version: &FileVersion| version.entry.mode.is_regular_file();
        if sides.old.zip(sides.new).is_none_or(|(old, new)| is_file(old) == is_file(new)) {
            return sides.write(style, self.similarity, out);
        }
        // A file that became a link, or the reverse, is printed as a deletion and an addition.
        let deleted = Sides { new: None, ..sides }.write(style, None, out)?;
        let added = Sides { old: None, ..sides }.write(style, None, out)?;
        match style {
            // Git still counts the lines as for one change.
            Style::AsGit(native) => self.count_lines(native),
            Style::Full(_) => {
                Ok(deleted.zip(added).map(|(deleted, added)| LineCounts { removed: deleted.removed, ..added }))
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Style<'a> {
    /// Ids are abbreviated, lines are matched as the settings say, and a binary file is only mentioned.
    AsGit(&'a Native),
    /// As under `--full-index --binary`, with git's default settings.
    Full(&'a Call),
}

impl Style<'_> {
    fn spell(self, id: Id) -> Attempt<String> {
        match self {
            Self::AsGit(native) => native.abbreviate(id),
            Self::Full(_) => Ok(id.to_string()),
        }
    }
}

/// What stands under one `diff --git` line.
#[derive(Clone, Copy)]
struct Sides<'a> {
    old: Option<&'a FileVersion>,
    new: Option<&'a FileVersion>,
}

impl<'a> Sides<'a> {
    /// The old content and the new. A file that is not there counts as empty.
    fn contents(self) -> [&'a [u8]; 2] {
        [self.old, self.new].map(|side| side.map_or(&[][..], |version| &version.content))
    }

    fn contents_differ(self) -> bool {
        let id = |side: Option<&FileVersion>| side.filter(|version| version.size > 0).map(|version| version.entry.id);
        id(self.old) != id(self.new)
    }

    fn write(self, style: Style<'_>, similarity: Option<u64>, out: &mut Vec<u8>) -> Attempt<Option<LineCounts>> {
        let (Some(from), Some(to)) = (self.old.or(self.new), self.new.or(self.old)) else { return Ok(None) };
        let old_name = quoted(&[b"a/", &from.path[..]].concat());
        let new_name = quoted(&[b"b/", &to.path[..]].concat());
        out.extend(format!("diff --git {old_name} {new_name}\n").bytes());
        out.extend(self.extended_header(style, from, to, similarity)?.bytes());

        let old_label = self.old.map_or("/dev/null", |_| &old_name);
        let new_label = self.new.map_or("/dev/null", |_| &new_name);
        let is_binary = self.is_binary();
        if !self.contents_differ() {
            return Ok((!is_binary).then(LineCounts::default));
        }
        match style {
            _ if !is_binary => {
                let end = |label: &str| if label.contains(' ') { "\t" } else { "" };
                out.extend(format!("--- {old_label}{}\n+++ {new_label}{}\n", end(old_label), end(new_label)).bytes());
            }
            Style::AsGit(_) => out.extend(format!("Binary files {old_label} and {new_label} differ\n").bytes()),
            Style::Full(call) => binary::write(call, self.contents(), out)?,
        }
        self.write_hunks(style, out)
    }

    /// The lines about modes, the rename and the ids. `from` and `to` are the sides, or twice the only side.
    fn extended_header(
        self,
        style: Style<'_>,
        from: &FileVersion,
        to: &FileVersion,
        similarity: Option<u64>,
    ) -> Attempt<String> {
        let old_mode = from.entry.mode.bits();
        let new_mode = to.entry.mode.bits();
        let mut header = match (self.old, self.new) {
            (None, _) => format!("new file mode {new_mode:o}\n"),
            (_, None) => format!("deleted file mode {old_mode:o}\n"),
            _ if old_mode != new_mode => format!("old mode {old_mode:o}\nnew mode {new_mode:o}\n"),
            _ => String::new(),
        };
        let unchanged_mode = if header.is_empty() { format!(" {old_mode:o}") } else { String::new() };
        if let Some(percent) = similarity {
            header += &format!("similarity index {percent}%\n");
            header += &format!("rename from {}\nrename to {}\n", quoted(&from.path), quoted(&to.path));
        }
        let null = from.entry.id.kind().null();
        let [old_id, new_id] = [self.old, self.new].map(|side| side.map_or(null, |version| version.entry.id));
        if old_id != new_id {
            header += &format!("index {}..{}{unchanged_mode}\n", style.spell(old_id)?, style.spell(new_id)?);
        }
        Ok(header)
    }

    fn is_binary(self) -> bool {
        self.old.iter().chain(&self.new).any(|version| version.is_binary)
    }

    /// Writes nothing for a binary file, and gives `None`.
    fn write_hunks(self, style: Style<'_>, out: &mut Vec<u8>) -> Attempt<Option<LineCounts>> {
        if self.is_binary() {
            return Ok(None);
        }
        let [before, after] = self.contents();
        let edits = match style {
            Style::AsGit(native) => xdiff::edits(before, after, &native.config)?,
            Style::Full(_) => xdiff::edits(before, after, &Default::default())?,
        };
        hunks::write(before, after, &edits, out);
        Ok(Some(hunks::count(&edits)))
    }
}

#[cfg(test)]
mod tests {
    use bstr::ByteSlice;

    use super::*;
    use crate::{
        fs::{confined::Kind, testing::path},
        git::{HashKind, Mode, ObjectKind, id_of},
    };

    #[test]
    fn a_change_of_mode_alone_has_no_hunk_and_an_unusual_name_is_quoted() {
        let [old, new] = [Kind::File, Kind::Executable].map(|kind| {
            let entry = Entry { mode: Mode::Blob(kind), id: id_of(HashKind::Sha1, ObjectKind::Blob, b"same\n") };
            let content = b"same\n".to_vec();
            Some(FileVersion { path: path("é\n").to_owned(), entry, size: 5, content, is_binary: false })
        });
        let mut out = Vec::new();
        let lines = FilePair { old, new, similarity: None }.write_full_patch(&Call::default(), &mut out).unwrap();
        let names = r#""a/\303\251\n" "b/\303\251\n""#;
        assert_eq!(out.as_bstr(), &format!("diff --git {names}\nold mode 100644\nnew mode 100755\n"));
        assert_eq!(lines.map(|lines| (lines.added, lines.removed)), Some((0, 0)));
    }
}
